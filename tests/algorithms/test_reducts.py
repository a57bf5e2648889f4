from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

from fsopt.algorithms.driver import search
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.algorithms.rough_sets import hitting_set
from fsopt.algorithms.rough_sets.construction import Pheromone
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods
from fsopt.data.arrays import from_arrays
from fsopt.data.source import load
from fsopt.errors import InputError
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem

every_method = pytest.mark.parametrize("name", ["nrs_greedy", "nrs_aco", "nrs_exact"])


def reduce(name, data, seed=0, **given):
    """The positions of the chosen features, the details, and the problem."""
    chosen = ALGORITHMS[name].settings(**given)
    problem = Problem(data, chosen.constraints(data)[1], None, None, budget=chosen.max_evaluations or np.inf)
    selection = ALGORITHMS[name].run(problem, chosen, np.random.default_rng(seed))
    return selection.mask.nonzero()[0].tolist(), selection.details, problem


def small_table(seed):
    """Numbers and categories, with missing values and often a pair of rows that differ in class alone."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 6), (rng.integers(6, 30), rng.integers(2, 10))).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    X[-1] = X[0]
    return from_arrays(X, rng.permutation(len(X)) % rng.integers(2, 4), categorical=[0])


def with_constants(data, positions, width):
    X = np.zeros((data.n_rows, width))
    X[:, positions] = data.X
    return from_arrays(X, data.y, categorical=[int(positions[0])])


@pytest.mark.parametrize(
    ("table", "n", "greedy", "ants", "smallest"),
    [
        ("ionosphere", 2.8, {12, 13, 14}, {6, 7}, 6),
        ("sonar", 2.2, {7}, {5, 6}, 5),
        ("soybean", 2.0, {2}, {2}, 2),
        ("wine", 2.0, {6}, {5}, 5),
    ],
)
def test_sizes_on_the_papers_tables(table, n, greedy, ants, smallest):
    data = load(table)
    assert len(reduce("nrs_greedy", data)[0]) in greedy
    assert {len(reduce("nrs_aco", data, seed, n=n)[0]) for seed in range(5)} <= ants
    features, details, _ = reduce("nrs_exact", data, n=n)
    assert (len(features), details["proven"]) == (smallest, True)


@every_method
@pytest.mark.parametrize("learner", ["c45", "bayes"])
def test_soybean_reducts_classify_perfectly(name, learner):
    data = load("soybean")
    data = data.columns(np.isin(np.arange(35), reduce(name, data)[0]))
    pipeline = ALGORITHMS[name].settings().recipe(data, Learner(name=learner)).pipeline(data, {})
    assert cross_val_score(pipeline, data.X, data.y, cv=5).mean() == 1


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_exact_equals_brute_force(seed, keep, forgetful):
    data = small_table(seed)
    table = Neighbourhoods(data.X, data.y, ALGORITHMS["nrs_exact"].settings().radii(data))
    smallest = next(
        size
        for size in range(1, data.n_features + 1)
        for subset in combinations(range(data.n_features), size)
        if (1 in subset or not keep)
        and table.dependency(np.isin(np.arange(data.n_features), subset)) == table.full_dependency
    )
    positions = np.random.default_rng(seed).permutation(150)[: data.n_features]
    for spread, kept in ((data, 1), (with_constants(data, positions, 150), positions[1])):
        with patch.object(hitting_set, "_MAX_WORDS", 3 if forgetful else 2**21):
            features, details, _ = reduce("nrs_exact", spread, keep=[f"x{kept}"] * keep)
        assert len(features) == smallest
        assert details == {"proven": True} | dict.fromkeys(
            ["dependency", "full_dependency"], table.full_dependency
        )


@every_method
@given(seed=st.integers(0, 10**6), least=st.integers(1, 2))
def test_every_answer_is_a_reduct_within_the_constraints(name, seed, least):
    features, details, _ = reduce(name, small_table(seed), seed, keep="x1", min_features=least)
    assert details["dependency"] == details["full_dependency"]
    assert 1 in features
    assert len(features) >= least


@pytest.mark.parametrize(
    ("name", "given"),
    [("nrs_greedy", {}), ("nrs_aco", {}), ("nrs_aco", {"choice": "roulette"}), ("nrs_exact", {})],
)
def test_a_plateau_is_crossed(name, given):
    """No one or two of the three bits say anything of their parity."""
    bits = np.arange(8)[:, None] >> np.arange(3) & 1
    X = np.zeros((8, 200))
    X[:, [5, 70, 199]] = bits
    assert reduce(name, from_arrays(X, bits.sum(axis=1) % 2), **given)[0] == [5, 70, 199]


@every_method
def test_a_wide_table(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 5000)), np.arange(30) % 2
    X[:, 4321] = y
    features, details, _ = reduce(name, from_arrays(X, y), max_evaluations=200)
    assert 4321 in features
    assert len(features) <= (2 if name == "nrs_aco" else 1)  # an ant keeps its random start
    assert details["dependency"] == 1


@every_method
def test_with_nothing_to_discern_one_varying_feature_is_kept_and_the_user_is_told(name):
    X = np.zeros((6, 9))
    X[:2, 4] = 1
    features, details, problem = reduce(name, from_arrays(X, np.arange(6) % 2))
    assert (features, details["dependency"]) == ([4], 0)
    assert "says little" in problem.notes[0]


@every_method
def test_max_features_below_the_smallest_reduct(name):
    features, details, problem = reduce(name, load("wine"), max_features=3)
    assert len(features) == 3
    assert 0.5 < details["dependency"] < details["full_dependency"]
    assert "not a reduct" in problem.notes[0]
    assert not details.get("proven")


def test_exact_finds_a_reduct_within_max_features_where_greedy_does_not():
    features, details, _ = reduce("nrs_exact", load("sonar"), n=2.2, max_features=5)
    assert (len(features), details["dependency"], details["proven"]) == (5, 1, True)


@every_method
@pytest.mark.parametrize("budget", [1, 5])
def test_the_budget_is_kept(name, budget):
    features, details, problem = reduce(name, load("sonar"), max_evaluations=budget)
    assert features
    assert problem.evaluations == budget
    assert not details.get("proven")


def test_out_of_time_exact_returns_an_unproven_reduct():
    _, details, problem = reduce("nrs_exact", load("sonar"), time_limit=1e-9)
    assert (details["dependency"], details["proven"]) == (1, False)
    assert "time_limit" in problem.notes[0]


def test_pheromone_equals_a_plain_matrix():
    pheromone, matrix = Pheromone(4, 0.5), np.full((4, 4), 0.5)
    for path in [(0, 1, 2), (), (3, 1, 0)]:
        pheromone.evaporate(0.2)
        pheromone.reinforce(path, 0.3)
        matrix *= 0.8
        matrix[path[:-1], path[1:]] += 0.3
        matrix[path[1:], path[:-1]] += 0.3
    assert np.exp([pheromone.log_levels(a) for a in range(4)]) * 0.8**3 == pytest.approx(matrix)


@every_method
def test_regression_is_refused(name):
    data = from_arrays(np.eye(12), np.linspace(0, 1, 12), task="regression")
    with pytest.raises(InputError, match="need classes"):
        ALGORITHMS[name].settings().check(data)


def test_a_long_table_is_sampled_and_dropped_features_are_left_out():
    rng = np.random.default_rng(0)
    y = np.arange(5000) % 2
    data = from_arrays(np.column_stack([y, rng.random(5000), y]), y)
    algorithm, rows = ALGORITHMS["nrs_greedy"], np.arange(5000)
    chosen = algorithm.settings(learner="bayes", drop="x0")
    outcome = search(algorithm, chosen, data, [(rows[:2500], rows[2500:])], rng)
    assert outcome.mask.tolist() == [False, False, True]
    assert "4,096 rows" in outcome.notes[0]
