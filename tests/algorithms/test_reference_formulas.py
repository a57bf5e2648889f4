"""mRMR, JMI, CFS, RFE, CSO, SparseEA, transfer functions and initialisation, against their references."""

import math
from itertools import combinations

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE
from sklearn.metrics import mutual_info_score as information
from sklearn.metrics import normalized_mutual_info_score as uncertainty
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import fsopt
from fsopt.algorithms.continuous import ContinuousEncoding
from fsopt.algorithms.evolution.operators import ParetoPopulation
from fsopt.algorithms.evolution.sparse_ea import _flip_one
from fsopt.algorithms.population import BinaryEncoding
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.algorithms.swarm.cso import CsoSettings
from fsopt.algorithms.swarm.loop import Swarm
from fsopt.algorithms.swarm.pso import BpsoSettings, VelocityUpdate
from fsopt.data.source import load


def coded(seed):
    """Ten features of three values, some of them near copies, and three classes."""
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(200, 10))
    X[:, 5:8] = np.where(rng.random((200, 3)) < 0.8, X[:, :3], X[:, 5:8])
    return X, np.where(rng.random(200) < 0.8, (X[:, 0] + X[:, 1] + X[:, 3]) // 3, X[:, 2])


def chosen(name, X, y, **given):
    shared = {key: value for key, value in given.items() if key in ("learner", "keep")}
    problem, algorithm = fsopt.problem(X, y, **shared), ALGORITHMS[name]
    return algorithm.run(problem, algorithm.settings(**given), np.random.default_rng(0))


def greedy(merit, steps, order=()):
    order = list(order)
    while len(order) < steps:
        order.append(max((j for j in range(10) if j not in order), key=lambda j: merit(j, order)))
    return order


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["mrmr", "jmi"])
def test_the_order_is_that_of_the_papers_criterion(name, seed):
    (X, y), keep = coded(seed), [9] * (seed == 2)

    def merit(j, before):
        if not before:
            return information(X[:, j], y)
        if name == "jmi":
            return sum(information(3 * X[:, j] + X[:, s], y) for s in before)
        return information(X[:, j], y) - np.mean([information(X[:, j], X[:, s]) for s in before])

    found, order = chosen(name, X, y, size=6, keep=[f"x{j}" for j in keep]), greedy(merit, 6, keep)
    assert list(found.details["weights"])[:6] == [f"x{j}" for j in order]
    assert found.mask.nonzero()[0].tolist() == sorted(order)


@pytest.mark.parametrize("seed", range(3))
def test_cfs_keeps_the_subset_of_highest_merit(seed):
    X, y = coded(seed)
    relevance = [uncertainty(x, y) for x in X.T]
    redundancy = {(a, b): uncertainty(X[:, a], X[:, b]) for a, b in combinations(range(10), 2)}

    def merit(subset):
        among = sum(redundancy[pair] for pair in combinations(sorted(subset), 2))
        return sum(relevance[j] for j in subset) / math.sqrt(len(subset) + 2 * among)

    order = greedy(lambda j, before: merit([*before, j]), 10)
    best = max((order[:size] for size in range(1, 11)), key=merit)
    assert chosen("cfs", X, y).mask.nonzero()[0].tolist() == sorted(best)
    assert len(best) > 1
    assert chosen("cfs", X, y, size=9).mask.nonzero()[0].tolist() == sorted(order[:9])


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize(
    ("learner", "ranker"),
    [
        ({"name": "svm", "kernel": "linear"}, SVC(kernel="linear")),
        ("knn", LinearSVC(dual=False)),
        ({"name": "forest", "n_estimators": 5, "random_state": 0}, RandomForestClassifier(5, random_state=0)),
    ],
    ids=["svm", "no weights", "forest"],
)
def test_rfe_agrees_with_scikit_learn(learner, ranker, step):
    data = load("wine")
    theirs = RFE(ranker, n_features_to_select=3, step=step).fit(scale(data.X), data.y).support_
    assert (chosen("rfe", data.X, data.y, learner=learner, size=3, step=step).mask == theirs).all()


TABLE_OF_MIRJALILI_AND_LEWIS = {
    "s1": lambda v: 1 / (1 + math.exp(-2 * v)),
    "s2": lambda v: 1 / (1 + math.exp(-v)),
    "s3": lambda v: 1 / (1 + math.exp(-v / 2)),
    "s4": lambda v: 1 / (1 + math.exp(-v / 3)),
    "v1": lambda v: abs(math.erf(math.sqrt(math.pi) / 2 * v)),
    "v2": lambda v: abs(math.tanh(v)),
    "v3": lambda v: abs(v / math.sqrt(1 + v * v)),
    "v4": lambda v: abs(2 / math.pi * math.atan(math.pi / 2 * v)),
}


@pytest.mark.parametrize(("transfer", "formula"), TABLE_OF_MIRJALILI_AND_LEWIS.items())
def test_s_shapes_set_a_bit_and_v_shapes_flip_it(transfer, formula):
    swarm, speeds = Swarm(np.array([[False] * 3, [True] * 3]), *np.zeros((2, 2)), 10), [-1.5, 0, 0.4]
    rule = VelocityUpdate(swarm, BpsoSettings(c1=0, c2=0, transfer=transfer), np.random.default_rng(0))
    rule.v[:] = speeds
    values = np.array([formula(v) for v in speeds])
    expected = [values, values if transfer[0] == "s" else 1 - values]
    np.testing.assert_allclose(rule.update_velocities(slice(0, 2), 0), expected, atol=1e-6)


@pytest.mark.parametrize("transfer", ["v1", "v2", "v3", "v4"])
@pytest.mark.parametrize("position", [0, 0.3, 1])
def test_a_v_shape_flips_a_continuous_particles_bit_by_its_step(planted, transfer, position):
    task, particle = planted(20_000, [0]), np.arange(1)
    task.run("all_features")
    encoding = ContinuousEncoding(task.problem, CsoSettings(transfer=transfer), np.random.default_rng(0))
    (before,), _ = encoding.decode(encoding.sample(1), particle)
    (after,), _ = encoding.decode(np.full((1, 20_000), position), particle)
    expected = [TABLE_OF_MIRJALILI_AND_LEWIS[transfer](position - bit) for bit in (0, 1)]
    assert [after[~before].mean(), 1 - after[before].mean()] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("distinct", "survivor"), [(True, 0), (False, 1)])
def test_among_equals_sparse_ea_keeps_the_parent_and_nsga2_the_child(planted, distinct, survivor):
    task = planted(4, [3])
    task.run("all_features")
    population = ParetoPopulation(BinaryEncoding(task.problem, 8), 1, distinct=distinct)
    for mask in np.eye(4, dtype=bool)[:2]:
        population.add_offspring(mask[None])
    assert population.x.nonzero()[1].tolist() == [survivor]


def test_in_cso_only_the_loser_moves_and_towards_the_winner(planted, monkeypatch):
    seen, decode = [], ContinuousEncoding.decode
    monkeypatch.setattr(
        ContinuousEncoding, "decode", lambda self, x, rows: seen.append(x.copy()) or decode(self, x, rows)
    )
    task = planted(5000, score=lambda masks, params: masks.mean(axis=1))
    task.run("cso", swarm_size=2, iterations=2, phi=0, objective="score")
    first, (moved,) = seen
    loser, winner = first[task.batches[0].sum(axis=1).argsort()]
    way = ((moved - loser) / (winner - loser))[winner != loser]
    assert np.quantile(way, [0, 0.25, 0.5, 1]) == pytest.approx([0, 0.25, 0.5, 1], abs=0.03)


def test_sparse_ea_flips_one_bit_by_binary_tournament():
    """Of two options, the favoured one wins three times in four."""
    masks = np.tile([True, True, False, False, False], (20_000, 1))
    before, options = masks.copy(), np.array([True, True, True, True, False])
    _flip_one(masks, options, np.array([1, 2, 3, 4, 5]), np.random.default_rng(0))
    assert ((masks ^ before).sum(axis=1) == 1).all()
    assert (masks ^ before).mean(axis=0) == pytest.approx([3 / 8, 1 / 8, 1 / 8, 3 / 8, 0], abs=0.015)


@pytest.mark.parametrize(
    "name", ["bpso", "ga_svm", "nsga2", "cso", "random", "niapy:GWO", "niapy:DE", "pymoo:GA"]
)
@pytest.mark.parametrize(
    ("rule", "quartiles"),
    [("half", [489.5, 500, 510.5]), ("spread", [250, 500, 750]), ("sparse", [5.6, 32, 178])],
)
def test_every_population_starts_by_the_rule(planted, name, rule, quartiles):
    task = planted(1000, [0])
    task.run(name, first_population=rule, swarm_size=400, iterations=1)
    sizes = np.vstack(task.batches).sum(axis=1)
    assert [(sizes < size).mean() for size in quartiles] == pytest.approx([0.25, 0.5, 0.75], abs=0.1)


def test_a_ranked_start_holds_features_as_often_as_tournaments_would(planted):
    worth, rng = np.random.default_rng(0).permutation(20) / 20, np.random.default_rng(0)
    task = planted(20, score=lambda masks, params: masks @ worth)
    task.run("bpso", first_population="ranked", swarm_size=4000, iterations=1)
    singles, first = task.batches
    assert sorted(singles.argmax(axis=1)) == list(range(20)) and singles.sum() == 20
    drawn = np.zeros((4000, 20), bool)
    for mask in drawn:
        a, b = rng.integers(20, size=(2, rng.integers(1, 21)))
        mask[np.where(worth[a] > worth[b], a, b)] = True
    assert first.mean(axis=0) == pytest.approx(drawn.mean(axis=0), abs=0.04)
