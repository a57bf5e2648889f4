"""What every registered algorithm promises."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fsopt.algorithms.driver import search
from fsopt.algorithms.final_model import refit
from fsopt.algorithms.registry import ALGORITHMS, find_algorithm
from fsopt.data.arrays import from_arrays
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError

pytestmark = pytest.mark.parametrize("name", [*ALGORITHMS, "niapy:GWO", "pymoo:SPEA2"])

SCORING = {
    "learner": "knn",
    "scale": "standard",
    "metric": "accuracy",
    "objective": "weighted",
    "wa": 0.9,
    "wf": 0.1,
    "tune": False,
    "max_evaluations": 60,
}
QUICK = {
    "niapy:GWO": {"swarm_size": 6},
    "forest": {"trees": 10},
    "vote": {"voters": ["sticky_pso", "anova", "l1"]},
}


def table(columns=12, rows=60):
    """Two classes that the first two columns tell apart."""
    X, y = np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % 2
    X[:, :2] += 1.5 * y[:, None]
    return from_arrays(X, y)


def settings(name, **given):
    return find_algorithm(name).settings(**SCORING | QUICK.get(name, {}) | given)


def run(name, data, seed=0, **given):
    splits = cross_validation(data, 2, 0)
    outcome = search(find_algorithm(name), settings(name, **given), data, splits, np.random.default_rng(seed))
    json.dumps(outcome.details, allow_nan=False)
    assert outcome.mask.any()
    assert outcome.evaluations <= (SCORING | given)["max_evaluations"]
    return outcome


def test_a_seed_decides_the_result_and_the_global_generator_is_untouched(name):
    before = np.random.get_state()  # noqa: NPY002
    first, second = run(name, table()), run(name, table())
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    assert first.mask.tolist() == second.mask.tolist()
    assert (first.fitness, first.evaluations, first.history) == (
        second.fitness,
        second.evaluations,
        second.history,
    )


@pytest.mark.parametrize("tune", [False, {"n_neighbors": [6, 15]}], ids=["plain", "tuned"])
def test_the_subset_has_the_reported_fitness(name, tune):
    data = table(6)
    outcome = run(name, data, tune=tune)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(**outcome.params))
    score = cross_val_score(model, data.X[:, outcome.mask], data.y, cv=cross_validation(data, 2, 0)).mean()
    assert outcome.score == pytest.approx(score)
    assert outcome.fitness == pytest.approx(0.9 * score + 0.1 * (1 - outcome.mask.mean()))
    if tune:
        pipeline, _ = refit(
            settings(name, tune=tune), data, outcome.mask, outcome.params, np.random.default_rng(0)
        )
        assert 6 <= pipeline[-1].n_neighbors == outcome.params["n_neighbors"] <= 15


@pytest.mark.parametrize("budget", [1, 7])
def test_a_tiny_budget_is_kept(name, budget):
    run(name, table(), max_evaluations=budget, tune=True)


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_few_columns_and_a_heavy_penalty_never_give_an_empty_subset(name, columns):
    outcome = run(name, table(columns), wa=0.01, wf=10, max_evaluations=40)
    if find_algorithm(name).kind != "reduct" and name not in (
        "all_features",
        "boruta",
        "stability_selection",
        "cfs",
        "vote",
    ):
        assert outcome.mask.sum() == 1


@pytest.mark.parametrize(
    "limits",
    [
        {"keep": ["x7"], "drop": ["x0"], "max_features": 3},
        {"min_features": 5, "max_features": 5},
        {"keep": ["x7", "x8"], "max_features": 2},
        {"min_features": 11, "drop": ["x1"]},
    ],
    ids=["forced", "exactly five", "only the kept", "all that is left"],
)
def test_constraints_are_obeyed(name, limits):
    data = table()
    if name == "all_features" and "max_features" in limits:
        with pytest.raises(InputError, match="max_features"):
            settings(name, **limits).check(data)
        return
    chosen = set(np.array(data.names)[run(name, data, **limits).mask])
    assert set(limits.get("keep", ())) <= chosen
    assert not set(limits.get("drop", ())) & chosen
    assert limits.get("min_features", 1) <= len(chosen) <= limits.get("max_features", 12)


PRICES = {"x0": 6, "x1": 2.5, "x2": 0, "x3": 0.1, "x4": 0.2, "x9": 40}
BUNDLES = {"a": ["x5", "x1", "x10"], "b": ["x6", "x7"]}


@pytest.mark.parametrize(
    "limits",
    [
        {"costs": PRICES, "max_cost": 5},
        {"costs": PRICES, "max_cost": 0.3, "min_features": 3},
        {"bundles": BUNDLES, "drop": ["x7"]},
        {"bundles": BUNDLES, "keep": ["x7"], "min_features": 5, "max_features": 5},
        {"bundles": BUNDLES, "costs": PRICES, "max_cost": 4.6, "min_features": 4, "max_evaluations": 3},
    ],
    ids=["capped", "only the cheapest", "bundled", "bundled to a size", "both"],
)
def test_costs_and_bundles_are_obeyed(name, limits):
    data, prices = table(), np.array([limits.get("costs", {}).get(f"x{j}", 1) for j in range(12)])
    if name == "all_features" and limits.keys() & {"max_cost", "max_features"}:
        with pytest.raises(InputError, match="other algorithms' entries"):
            settings(name, **limits).check(data)
        return
    outcome = run(name, data, **limits)
    for mask in [outcome.mask, *(point.mask for point in outcome.front)]:
        chosen = set(np.array(data.names)[mask])
        assert prices @ mask <= limits.get("max_cost", np.inf) + 1e-9
        assert all(set(one) <= chosen or not set(one) & chosen for one in limits.get("bundles", {}).values())
        assert set(limits.get("keep", ())) <= chosen and not set(limits.get("drop", ())) & chosen
        assert limits.get("min_features", 1) <= len(chosen) <= limits.get("max_features", 12)
    if "drop" not in limits:
        share = prices @ outcome.mask / prices.sum()
        assert outcome.fitness == pytest.approx(0.9 * outcome.score + 0.1 * (1 - share))
    if "costs" in limits:
        costs = [point.cost for point in outcome.front]
        assert costs == sorted(costs) == pytest.approx([prices @ point.mask for point in outcome.front])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_missing_values_categories_and_constants(name, task):
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=60)
    frame = pd.DataFrame(
        {
            "gaps": np.where(rng.random(60) < 0.3, np.nan, rng.normal(size=60)),
            "constant": 0.1,
            "colour": np.array(["red", "green", "blue"])[level],
        }
    )
    y = level == 1 if task == "classification" else (level == 1) + rng.normal(0, 0.1, 60)
    data = from_arrays(frame, y, task=task)
    if task == "regression" and find_algorithm(name).kind == "reduct":
        with pytest.raises(InputError, match="classes"):
            settings(name).check(data)
        return
    outcome = run(name, data, metric=None)
    assert outcome.mask[2]
    assert outcome.score > 0.8
