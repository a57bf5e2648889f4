"""The searches on scores whose optimum is known."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.naive_bayes import GaussianNB

from fsopt.algorithms.driver import search
from fsopt.algorithms.evolution.operators import crowding_distance
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.data.source import load
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError
from fsopt.learners.ranges import Range
from fsopt.scoring.pareto import pareto_fronts

POPULATIONS = ["pso_svm", "bpso", "confidence_pso", "adaptive_pso", "sticky_pso", "ga_svm", "nsga2"]
# auto fits the learner itself, so it cannot run on a made-up score.
SEARCHES = [name for name, algorithm in ALGORITHMS.items() if algorithm.kind == "search" and name != "auto"]
# The made-up score has nothing to do with the table, so a filter would only mislead.
BLIND = {"vote": {"voters": ["sticky_pso", "forward", "nsga2"]}, "chain": {"stages": ["forward", "bpso"]}}


@pytest.mark.parametrize("name", SEARCHES)
def test_finds_a_planted_optimum(planted, name):
    problem = planted(12, [2, 5, 11])
    assert problem.run(name, max_evaluations=4095, **BLIND.get(name, {})) == [2, 5, 11]


@pytest.mark.parametrize("name", [name for name in SEARCHES if name != "exhaustive"])
@pytest.mark.parametrize(
    "limits", [{"max_features": 5}, {"min_features": 6, "max_features": 6, "keep": "x0"}]
)
def test_searches_well_under_a_small_cap(planted, name, limits):
    """Random search would need over 100,000 candidates on average."""
    chosen = planted(200, [7, 90, 199]).run(name, max_evaluations=3000, **limits, **BLIND.get(name, {}))
    assert {7, 90, 199} <= set(chosen)


@pytest.mark.parametrize("name", [name for name in SEARCHES if name != "vote"])
def test_carries_the_learners_parameters(planted, name):
    task = planted(5, score=lambda masks, params: masks[:, 3] - 0.5 * abs(params["C"] - 8) / 10)
    # A spare feature must cost more than a slightly worse C, or which of the two wins is luck.
    given = {"wf": 0.5, "max_evaluations": 1000} | BLIND.get(name, {})
    assert task.run(name, ranges={"C": Range(low=0, high=10)}, **given) == [3]
    assert task.problem.params(task.selection)["C"] == pytest.approx(8, abs=0.7)


@pytest.mark.parametrize("name", [*POPULATIONS, "sfe", "random"])
def test_a_budget_replaces_the_default_stop_rules_but_not_given_ones(planted, name):
    task, size = planted(6, [1]), 1 if name == "sfe" else 2
    small = {} if name == "sfe" else {"swarm_size": size}
    task.run(name, max_evaluations=451, **small)
    assert task.problem.evaluations == 451
    task.run(name, max_evaluations=451, iterations=7, **small)
    assert task.problem.evaluations == 7 * size
    flat = planted(1, [0])
    flat.run(name, max_evaluations=451, patience=4, **small)
    assert flat.problem.evaluations == 5 * size


@pytest.mark.parametrize("name", [*POPULATIONS, "cso", "sparse_ea", "sfe", "forward", "random", "blocks"])
def test_twenty_thousand_features(planted, name):
    task = planted(20_000, [5])
    assert len(task.run(name, max_evaluations=40, max_features=10)) <= 10
    assert task.problem.evaluations == 40


@pytest.mark.parametrize(
    ("name", "given", "reason"),
    [
        ("exhaustive", {}, "at most 1,048,576 subsets"),
        ("backward", {}, "at most 1,000 features"),
        ("bpso", {"swarm_size": 20_000}, "Set at most 10,000"),
        ("chain", {"stages": ["exhaustive", "anova"]}, "subsets"),
        ("vote", {"voters": ["anova", "backward"]}, "at most 1,000 features"),
    ],
)
def test_what_does_not_suit_a_wide_table_is_refused_before_any_work(planted, name, given, reason):
    with pytest.raises(InputError, match=reason):
        ALGORITHMS[name].settings(**given).check(planted(2000).data)


@pytest.mark.parametrize("name", [*POPULATIONS, "cso", "sparse_ea", "sfe", "forward", "backward"])
def test_candidates_that_fail_do_not_stop_a_search(planted, name):
    task = planted(6, score=lambda masks, params: np.where(masks[:, 0], -np.inf, masks[:, 4] - 2.0))
    assert task.run(name, max_evaluations=400) == [4]


def test_exhaustive_tries_each_allowed_subset_once(planted):
    scores = np.random.default_rng(0).random(2**7)
    task = planted(7, score=lambda masks, params: scores[masks @ 2 ** np.arange(7)])
    chosen = task.run("exhaustive", objective="score", keep="x2", min_features=2, max_features=4)
    allowed = [mask for mask in product([0, 1], repeat=7) if mask[2] and 2 <= sum(mask) <= 4]
    assert sorted(map(tuple, np.vstack(task.batches).tolist())) == allowed
    assert chosen == np.flatnonzero(max(allowed, key=lambda mask: scores[mask @ 2 ** np.arange(7)])).tolist()
    assert task.selection.details == {"subsets": len(allowed), "complete": True}


def test_exhaustive_says_when_the_budget_cut_it_short(planted):
    task = planted(7, [1])
    task.run("exhaustive", max_evaluations=100)
    assert not task.selection.details["complete"]
    assert "100 of 127" in task.problem.notes[0]


@pytest.mark.parametrize(("name", "size"), [("forward", 3), ("backward", 11)])
def test_sequential_selection_agrees_with_scikit_learn(name, size):
    data = load("heart")
    splits = cross_validation(data, 2, 0)
    settings = ALGORITHMS[name].settings(
        learner="bayes", scale="none", metric="roc_auc", min_features=size, max_features=size
    )
    ours = search(ALGORITHMS[name], settings, data, splits, np.random.default_rng(0))
    theirs = SequentialFeatureSelector(
        GaussianNB(), n_features_to_select=size, direction=name, scoring="roc_auc", cv=splits
    )
    assert ours.mask.tolist() == theirs.fit(data.X, data.y).support_.tolist()


@pytest.mark.parametrize("name", ["forward", "backward"])
def test_floating_undoes_a_greedy_first_step(planted, name):
    """The best first move is feature 0, but the best two moves are 1 and 2."""
    gains = {(0,): 0.5, (0, 1): 0.6, (0, 1, 2): 0.7, (1, 2): 0.9}

    def score(masks, params):
        moved = masks if name == "forward" else ~masks
        return np.array([gains.get(tuple(row.nonzero()[0]), 0.1) for row in moved])

    plain, floating = (planted(5, score=score).run(name, floating=flag) for flag in (False, True))
    assert (plain, floating) == (([0, 1, 2], [1, 2]) if name == "forward" else ([3, 4], [0, 3, 4]))


def test_nsga2_reports_the_true_front(planted):
    worth = np.array([0.05, 0.4, 0, 0.2, 0, 0.1, 0, 0])
    task = planted(8, score=lambda masks, params: masks @ worth)
    task.run("nsga2", iterations=30)
    front = task.selection.details["front"]
    assert [point["features"] for point in front] == [
        ["x1"],
        ["x1", "x3"],
        ["x1", "x3", "x5"],
        ["x0", "x1", "x3", "x5"],
    ]
    assert [point["score"] for point in front] == pytest.approx([0.4, 0.6, 0.7, 0.75])


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), min_size=1, max_size=25, unique=True))
def test_fronts_are_those_of_repeated_peeling(points):
    scores, sizes = np.array(points).T
    left, expected = set(points), {}
    for front in range(len(points)):
        free = {p for p in left if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in left)}
        expected |= dict.fromkeys(free, front)
        left -= free
    assert pareto_fronts(scores.astype(float), sizes).tolist() == [expected[p] for p in points]


def test_crowding_distance_by_hand():
    scores, sizes = np.array([0.5, 0.9, 0.6, 0.8, 0.1]), np.array([1, 9, 2, 5, 9])
    distances = crowding_distance(scores, sizes, np.array([0, 0, 0, 0, 1]))
    assert distances == pytest.approx([np.inf, np.inf, 4 / 8 + 0.3 / 0.4, 7 / 8 + 0.3 / 0.4, np.inf])


def test_ga_children_come_from_two_point_crossover(planted):
    task = planted(60, [0])
    task.run("ga_svm", swarm_size=10, iterations=2, mutation_rate=0, crossover_rate=1)
    parents, children = task.batches

    def explained(child, outer, inner):
        differs = (child != outer).nonzero()[0]
        return not len(differs) or (child == inner)[differs[0] : differs[-1] + 1].all()

    assert all(any(explained(child, a, b) for a, b in product(parents, parents)) for child in children)
    assert not all((child == parents).all(axis=1).any() for child in children)
