"""The swarms' rules and settings, seen in the candidates that they propose."""

import numpy as np
import pytest

from fsopt.algorithms.population import BinaryEncoding
from fsopt.algorithms.swarm.loop import Swarm, SwarmSettings, run_swarm
from fsopt.algorithms.swarm.pso import AdaptiveSettings, PsoSvmSettings, VelocityUpdate
from fsopt.data.dataset import Dataset, Feature
from fsopt.learners.ranges import Range

# No pull, and velocities so large that a particle proposes the same mask again and again.
FROZEN = {"c1": 0, "c2": 0, "max_velocity": 80, "initial_velocity": 80, "inertia": 100, "swarm_size": 20}


def test_bit_fields_decode_as_in_the_paper(planted):
    task = planted(3, [0])
    task.run("pso_svm", iterations=1, ranges={"C": Range(low=2, high=500), "gamma": Range(low=0, high=1)})
    bits = np.array([[int(bit) for bit in f"{123456:020b}{2**20 - 1:020b}101"]], dtype=bool)
    masks, genes = BinaryEncoding(task.problem, 20).decode(bits)
    assert masks.tolist() == [[True, False, True]]
    assert genes.tolist() == [[123456 / (2**20 - 1), 1]]


def test_velocity_update_has_the_guides_mean():
    """Halfway, inertia is 0.3 and the temperature 2.5; each pull averages half its factor."""
    x = np.tile([False, True], (20_000, 1))
    swarm = Swarm(x, *np.zeros((2, len(x))), 50)
    swarm.pbest[:], swarm.gbest = [True, True], np.array([True, False])
    rule = VelocityUpdate(swarm, AdaptiveSettings(), np.random.default_rng(0))
    rule.v[:] = 1
    probability = rule.update_velocities(slice(None), 0.5)
    assert rule.v.mean(axis=0) == pytest.approx([0.3 + 0.6 + 0.75, 0.3 - 0.75], abs=0.02)
    np.testing.assert_allclose(probability, 1 / (1 + np.exp(-rule.v / 2.5)), rtol=1e-5)


def test_each_particle_follows_the_best_as_it_is_when_it_moves():
    swarm = Swarm(np.zeros((3, 2), bool), *np.zeros((2, 3)), 50)
    rule = VelocityUpdate(swarm, AdaptiveSettings(initial_velocity=0), np.random.default_rng(0))
    for i, best in enumerate([[True, False], [False, True], [False, False]]):
        swarm.gbest = np.array(best)
        assert (rule.update_velocities(slice(i, i + 1), 0.5) > 0.5).tolist() == [best]
    assert (rule.v > 0).tolist() == [[True, False], [False, True], [False, False]]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("pso_svm", {4: 50, 8: 100, 13: 100, 18: 150, 34: 200, 60: 300}), ("bpso", {19: 30, 20: 50, 101: 100})],
)
def test_default_size_follows_the_feature_count(planted, name, sizes):
    for n_features, size in sizes.items():
        task = planted(n_features, [0])
        task.run(name, iterations=1)
        assert task.problem.evaluations == size


def test_the_papers_ranges_give_way_on_wide_tables_and_to_other_learners(planted):
    def ranges(data, **given):
        settings = PsoSvmSettings(**given)
        return settings.ranges(data, settings.recipe(data))

    narrow, wide = planted(100, [0]), planted(101, [0])
    assert ranges(narrow.data) == {"C": Range(low=2, high=500), "gamma": Range(low=2**-15, high=1)}
    assert ranges(wide.data)["gamma"].log and ranges(wide.data)["gamma"].per_feature
    assert list(ranges(narrow.data, learner="knn")) == ["n_neighbors"]
    for task in (narrow, wide):
        task.run("pso_svm", iterations=1, ranges=ranges(task.data))
    assert not narrow.problem.notes
    assert "log scale" in wide.problem.notes[0]


def test_batch_size(planted):
    task = planted(30, [0])
    task.run("adaptive_pso", swarm_size=4, iterations=2)
    assert [len(batch) for batch in task.batches] == [4, 1, 1, 1, 1]
    task.run("bpso", swarm_size=5, iterations=2, batch_size=3)
    assert [len(batch) for batch in task.batches] == [5, 3, 2]


def graded(planted):
    worth = np.random.default_rng(1).random(100) / 100
    return planted(100, score=lambda masks, params: masks @ worth), worth


def test_only_the_worst_mutate(planted):
    task, worth = graded(planted)
    task.run("bpso", iterations=4, **FROZEN)
    *_, before, plain = task.batches
    assert (before == plain).all()
    task.run("bpso", iterations=2, objective="score", mutation=0.25, mutation_flips=30, **FROZEN)
    first, second = task.batches
    changed = ((second != plain).sum(axis=1) > 10).nonzero()[0]
    assert sorted(changed) == sorted((first @ worth).argsort()[:5])


def test_the_elite_stay(planted):
    task, worth = graded(planted)
    task.run("bpso", iterations=2, objective="score", elitism=0.25, swarm_size=20)
    first, second = task.batches
    assert sorted((first == second).all(axis=1).nonzero()[0]) == sorted((first @ worth).argsort()[-5:])


def test_crossover_comes_at_its_period(planted):
    task, _ = graded(planted)
    task.run("bpso", iterations=8, crossover_every=3, **FROZEN)
    assert [t for t in range(2, 8) if (task.batches[t] != task.batches[-1]).any()] == [3, 6]


def test_annealing_accepts_a_loss_with_the_boltzmann_probability(planted):
    task, swarms = planted(2, score=lambda masks, params: 1 - 0.1 * masks.all(axis=1)), []
    task.run("random", iterations=1, objective="score")

    def fill(swarm):
        swarms.append((swarm, ~swarm.x.all(axis=1)))
        return lambda rows, progress: np.ones_like(swarm.x)

    settings = SwarmSettings(swarm_size=10_000, iterations=2, annealing=0.2, cooling=0.5)
    run_swarm(task.problem, settings, np.random.default_rng(0), fill)
    swarm, losers = swarms[0]
    assert swarm.x[losers].all(axis=1).mean() == pytest.approx(np.exp(-0.1 / (0.2 * 0.5)), abs=0.02)


@pytest.mark.parametrize("rule", ["shift", "product"])
def test_confidence_draws_the_swarm_to_what_relieff_trusts(planted, rule):
    task, y = planted(20, score=lambda masks, params: np.zeros(len(masks))), np.arange(80) % 2
    X = np.random.default_rng(0).normal(size=(80, 20))
    X[:, 7] += 6 * y
    task.data = Dataset("t", X, y, tuple(Feature(f"x{j}") for j in range(20)), classes=np.arange(2))
    task.run(
        "confidence_pso", rule=rule, alpha=1, c1=0, c2=0, initial_velocity=0, swarm_size=500, iterations=2
    )
    shares = task.batches[1].mean(axis=0)
    assert shares[7] == pytest.approx(1 if rule == "shift" else 0.5, abs=0.07)
    assert np.delete(shares, 7).max() < 0.2
