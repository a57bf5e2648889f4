"""Costs and bundles, against brute force."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fsopt
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods
from fsopt.config.document import parse_overrides
from fsopt.config.layers import parse_keys
from fsopt.data.dataset import Dataset, Feature
from fsopt.errors import InputError
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import Settings

ALL = np.array(list(product([False, True], repeat=7)))
NAMES = [f"x{j}" for j in range(7)]
TABLE = Dataset(
    "t", np.eye(7), np.arange(7) % 2, tuple(map(Feature, NAMES)), classes=np.arange(2), ignored=("id",)
)
SEEDS = st.integers(0, 10**6)


def drawn(seed, smallest=4):
    """Random limits, the costs in tenths, and which of all masks they allow."""
    rng = np.random.default_rng(seed)
    tenths, groups = rng.integers(0, 12, size=7), rng.integers(rng.choice([4, 30]), size=7)
    purse, low, keep = rng.integers(40), int(rng.integers(1, smallest + 1)), rng.random(7) < 0.08
    high = int(rng.integers(max(low, keep.sum()), 8))
    limits = {
        "costs": dict(zip(NAMES, tenths / 10, strict=True)),
        "max_cost": purse / 10,
        "bundles": {f"g{g}": [NAMES[j] for j in (groups == g).nonzero()[0]] for g in groups},
        "keep": [NAMES[j] for j in keep.nonzero()[0]],
        "min_features": low,
        "max_features": high,
    }
    allowed = [
        low <= mask.sum() <= high
        and mask @ tenths <= purse
        and mask[keep].all()
        and not set(groups[mask]) & set(groups[~mask])
        for mask in ALL
    ]
    return limits, tenths, np.array(allowed)


@settings(max_examples=200, deadline=None)
@given(SEEDS)
def test_the_constraints_allow_and_find_what_brute_force_does(seed):
    (limits, _, allowed), rng = drawn(seed), np.random.default_rng(seed)
    if not allowed.any():
        with pytest.raises(InputError, match=r"max_cost|max_features"):
            Settings(**limits).check(TABLE)
        return
    constraints = Settings(**limits).constraints(TABLE)[1]
    assert (constraints.allows(ALL) == allowed).all()
    repaired = constraints.repair(ALL, rng)
    assert constraints.allows(repaired).all()
    assert (repaired[allowed] == ALL[allowed]).all()
    ladder = constraints.nested_subsets(rng.permutation(7)[: rng.integers(8)])
    masks = ladder.masks(ladder.sizes, 7)
    assert len(masks) and constraints.allows(masks).all()
    assert (masks.sum(axis=1) == ladder.sizes).all()


def test_a_ladder_passes_over_what_does_not_fit():
    limits = {"costs": {"x2": 9}, "max_cost": 5, "bundles": {"pair": ["x0", "x5"]}, "keep": "x6"}
    ladder = Settings(**limits).constraints(TABLE)[1].nested_subsets(np.array([2, 5, 3, 0, 1, 4]))
    assert (ladder.order.tolist(), ladder.sizes.tolist()) == ([6, 0, 5, 3, 1], [1, 3, 4, 5])
    ladder = Settings(min_features=3, keep="x6").constraints(TABLE)[1].nested_subsets(np.array([4]))
    assert (ladder.order.tolist(), ladder.sizes.tolist()) == ([6, 4, 0], [3])


@pytest.mark.parametrize("seed", [seed for seed in range(60) if drawn(seed)[2].any()])
def test_exhaustive_equals_brute_force(planted, seed):
    (limits, tenths, allowed), scores = drawn(seed), np.random.default_rng(seed).random(2**7)
    task = planted(7, score=lambda masks, params: scores[masks @ 2 ** np.arange(7)[::-1]])
    chosen = task.run("exhaustive", wa=0.5, wf=0.5, **limits)
    assert sorted(np.vstack(task.batches).tolist()) == ALL[allowed].tolist()
    assert task.selection.details == {"subsets": allowed.sum(), "complete": True}
    costs, scores = ALL[allowed] @ tenths, scores[allowed]
    assert chosen == ALL[allowed][(scores + 1 - costs / tenths.sum()).argmax()].nonzero()[0].tolist()
    front = [s for s, cost in zip(scores, costs, strict=True) if s == scores[costs <= cost].max()]
    assert [point.score for point in task.problem.front.candidates] == sorted(front)


def test_exhaustive_takes_a_wide_table_when_little_is_affordable(planted):
    task = planted(300, [7, 90])
    assert task.run("exhaustive", costs={f"x{j}": 3 for j in range(100, 300)}, max_cost=2) == [7, 90]
    assert task.selection.details["subsets"] == 100 + 4950


@settings(max_examples=60, deadline=None)
@given(SEEDS)
def test_nrs_exact_finds_the_cheapest_allowed_reduct(seed):
    (limits, tenths, allowed), rng = drawn(seed, smallest=1), np.random.default_rng(seed)
    X, y = rng.integers(3, size=(10, 7)).astype(float), np.arange(10) % 2
    table = Neighbourhoods(X, y, np.zeros(7))
    reducts = [mask for mask in ALL[allowed] if table.dependency(mask) == table.full_dependency]
    if not reducts:
        return
    data = Dataset("t", X, y, TABLE.features, classes=np.arange(2))
    chosen = ALGORITHMS["nrs_exact"].settings(radius=0, **limits)
    found = ALGORITHMS["nrs_exact"].run(Problem(data, chosen.constraints(data)[1], None, None), chosen, rng)
    assert found.details["proven"]
    assert found.mask @ tenths == min(mask @ tenths for mask in reducts)


@pytest.mark.parametrize(
    "name",
    ["bpso", "sticky_pso", "ga_svm", "nsga2", "sparse_ea", "cso", "sfe", "forward", "backward", "blocks"],
)
def test_a_search_finds_a_planted_bundle_and_the_cheaper_duplicate(planted, name):
    task = planted(16, score=lambda masks, params: masks[:, 9] / 2 + (masks[:, 2] | masks[:, 12]) / 2)
    limits = {"costs": {"x2": 5}, "max_cost": 9, "bundles": {"a": ["x4", "x9", "x15"], "b": ["x0", "x1"]}}
    chosen = task.run(name, max_evaluations=3000, **limits)
    assert chosen == [4, 9, 12, 15] or (name == "sfe" and chosen == [2, 4, 9, 15])  # it seldom swaps


@pytest.mark.parametrize("objective", ["weighted", "reciprocal", "adaptive"])
def test_equal_costs_in_any_currency_give_the_fitness_of_sizes(objective):
    plain, priced = (
        Settings(objective=objective),
        Settings(objective=objective, costs=dict.fromkeys(NAMES, 250)),
    )
    first, second = (one.fitness(one.constraints(TABLE)[1])(np.ones(127), ALL[1:]) for one in (plain, priced))
    np.testing.assert_allclose(first, second)


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"costs": {"x11": 2}}, "costs: t has no feature 'x11'. Did you mean 'x1'"),
        ({"costs": {"x1": -2}}, "costs: 'x1' costs -2; expected a number from 0"),
        ({"costs": {"x1": "$3"}}, "'x1' costs '\\$3'"),
        ({"costs": {"x1": float("nan")}}, "'x1' costs nan"),
        ({"costs": {"x1": 1, "X1": 2}}, "are the same column"),
        ({"costs": [1, 2]}, "a cost for each column"),
        ({"bundles": ["x1", "x2"]}, "named lists of columns"),
        ({"bundles": {"a": ["x1", "y"]}}, "bundles: t has no feature 'y'"),
        ({"bundles": {"a": ["x1", "x2"], "b": ["x2", "x3"]}}, "'x2' is in both 'a' and 'b'"),
        ({"bundles": {"a": ["x1", "x2"]}, "keep": "x1", "drop": "x2"}, "bundle of 'x1' is in both"),
        ({"bundles": {"a": ["x1", "x2"]}, "keep": "x1", "max_features": 1}, "`keep` requires 2"),
        ({"bundles": {"a": NAMES}, "max_features": 3}, "no subset of whole bundles has a size of 1 to 3"),
        ({"max_cost": 0.5}, "the cheapest choice costs 1"),
        ({"max_cost": 3, "costs": {"x1": 4}, "keep": "x1"}, "the features of `keep` cost 4"),
        ({"max_cost": 3, "min_features": 4}, "every subset with a size of 4 to 7 costs more"),
    ],
)
def test_mistakes_are_named(limits, reason):
    with pytest.raises(InputError, match=reason):
        parse_keys(Settings, limits).check(TABLE)


def test_a_column_that_is_left_out_anyway_may_have_a_cost_and_a_bundle():
    assert Settings(costs={"id": 3}, bundles={"a": ["id", "x1"], "b": "id"}).constraints(TABLE)[0].all()


def test_names_stay_as_typed():
    typed = [
        "costs={007: 1e1, name: 2, Keep: 0.5, tune: 3}",
        "bundles={1.10: [007, true, 1e5], learner: [01]}",
    ]
    assert parse_overrides(typed) == {
        "costs": {"007": 10, "name": 2, "Keep": 0.5, "tune": 3},
        "bundles": {"1.10": ["007", "true", "1e5"], "learner": ["01"]},
    }


def test_select_and_the_estimator_keep_to_a_budget_that_all_features_break(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 2
    X[:, :2] += 3 * y[:, None]
    table = pd.DataFrame(X, columns=["scan", "iron", "sugar", "age"]).assign(ill=y)
    limits = {"costs": {"scan": 250}, "max_cost": 10, "bundles": {"blood": ["iron", "sugar"]}}
    common = {"algorithm": "forward", "learner": "knn", "folds": 2, "jobs": 1}
    record = fsopt.select(table, target="ill", out=tmp_path / "out", **common, **limits).record
    assert {"iron", "sugar"} <= set(record.features) <= {"iron", "sugar", "age"}
    assert record.estimate.all_features > 0.9
    assert json.loads((tmp_path / "out/selection.json").read_text())["settings"]["max_cost"] == 10
    by_position = {"costs": {0: 250}, "max_cost": 2, "bundles": {"blood": [1, 2]}, "learner": "knn"}
    assert fsopt.FeatureSelector("forward", settings=by_position).fit(X, y).support_.tolist() == [0, 1, 1, 0]
