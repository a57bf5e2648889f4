"""Constraints, the cache, the budget and ties, on scores that need no learner."""

from itertools import product
from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsopt.data.dataset import Dataset, Feature
from fsopt.learners.ranges import Range
from fsopt.scoring import cache
from fsopt.scoring.cache import ScoreCache
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.problem import NoCandidate, Problem, assess_scores
from fsopt.scoring.settings import Settings

ALL = np.array(list(product([False, True], repeat=6)))


def bits(*rows):
    return np.array([[digit == "1" for digit in row] for row in rows])


def problem_of(score, largest=4, **more):
    data = Dataset("t", np.zeros((2, 4)), np.zeros(2), tuple(map(Feature, "abcd")))
    constraints = Constraints(np.zeros(4, bool), 1, largest)
    objective = Settings(objective="score").fitness(constraints)
    return Problem(data, constraints, lambda m, p: score(m, p)[:, None] * 1.0, objective, **more)


@given(st.integers(0, 999))
def test_repair_gives_a_nearest_allowed_mask(seed):
    rng = np.random.default_rng(seed)
    keep = rng.random(6) < 0.2
    low, high = np.sort(rng.integers(max(1, keep.sum()), 7, size=2))
    constraints = Constraints(keep, low, high)
    allowed = np.array([low <= mask.sum() <= high and mask[keep].all() for mask in ALL])
    assert (constraints.allows(ALL) == allowed).all()
    priority = [None, rng.normal(size=6), rng.random(ALL.shape) < 0.5][seed % 3]
    repaired = constraints.repair(ALL, rng, priority)
    assert constraints.allows(repaired).all()
    assert ((repaired ^ ALL).sum(axis=1) == (ALL[:, None] ^ ALL[allowed]).sum(axis=2).min(axis=1)).all()


def test_repair_follows_priority_even_beside_infinities():
    constraints, priority = Constraints(np.zeros(4, bool), 2, 2), np.array([-inf, 0.1, 0.2, inf])
    repaired = constraints.repair(bits("0000", "1110", "1000"), np.random.default_rng(0), priority)
    assert (repaired == bits("0011", "0110", "1001")).all()


@pytest.mark.parametrize("room", [2**20, 3000])
def test_the_cache_changes_no_score_and_stays_within_its_bound(monkeypatch, room):
    monkeypatch.setattr(cache, "_MAX_BYTES", room)

    def score(masks, params):
        return np.c_[masks @ 2.0 ** np.arange(6), params["C"]]

    rng, cached, seen = np.random.default_rng(0), ScoreCache(score), set()
    for count in [1, 5, 3] * 40:
        masks, params = ALL[rng.integers(20, size=count)], {"C": rng.integers(2, size=count) * 1.0}
        np.testing.assert_array_equal(cached(masks, params), score(masks, params))
        seen |= set(map(tuple, score(masks, params)))
        assert len(cached._cache) * cache._BYTES_PER_ENTRY <= room
    assert (cached.n_distinct == len(seen)) == (room == 2**20)


@pytest.mark.parametrize("batch", [1, 5])
def test_ties_go_to_fewer_features_and_then_to_the_earlier(batch):
    problem = problem_of(lambda masks, _: np.where(masks[:, 0], 0.1 + 0.2, 0.3))
    masks = bits("1110", "0011", "1100", "0000", "1111")
    for start in range(0, 5, batch):
        problem.evaluate(masks[start : start + batch])
    history = problem.recorder.history(list("abcd"), problem.best().mask, [])
    assert (problem.best().mask == masks[1]).all()
    assert [step.evaluations for step in history.steps] == [1, 2]
    assert problem.front.candidates[0].mask.sum() == 2


def test_candidates_past_the_budget_or_the_cap_never_win():
    problem = problem_of(lambda masks, _: masks.sum(axis=1), largest=3, budget=3)
    assert problem.evaluate(bits("1000", "1111", "1100", "1110")).tolist() == [1, -inf, 2, -inf]
    assert problem.evaluate(bits("1110")).tolist() == [-inf]
    assert (problem.evaluations, problem.best_fitness, problem.exhausted) == (3, 2, True)


def test_a_narrowed_problem_spends_the_whole_ones_budget_and_keeps_its_cap():
    problem = problem_of(lambda masks, _: masks @ [1, 2, 4, 8], largest=1, budget=3)
    part, widen = problem.subproblem(bits("0111")[0], Constraints(np.zeros(4, bool), 1, 3))
    assert part.evaluate(bits("100", "011", "010", "001")).tolist() == [2, 12, 4, -inf]
    assert (widen(part.best().mask) == bits("0011")).all()
    assert (problem.best().mask == bits("0010")).all()
    assert problem.evaluations == 3


def test_failed_candidates_are_never_best():
    problem = problem_of(lambda masks, _: np.full(len(masks), -inf))
    problem.evaluate(bits("1000"))
    with pytest.raises(NoCandidate):
        problem.best()


def test_splits_without_a_score_are_left_out_of_the_mean():
    scores = np.array([[0.2, np.nan, 0.4], [np.nan] * 3, [-inf] * 3])
    assert assess_scores(
        scores, np.ones((3, 4), bool), lambda score, masks: score.round(9)
    ).fitness.tolist() == [
        0.3,
        -inf,
        -inf,
    ]


@pytest.mark.parametrize(("budget", "best"), [(1, 4), (3, 5), (inf, 8)])
def test_a_short_budget_tunes_from_the_middle_outwards(budget, best):
    problem = problem_of(lambda _, params: params["C"], ranges={"C": Range(low=0, high=8)}, budget=budget)
    problem.tune(bits("1000")[0])
    assert problem.params(problem.best()) == {"C": best}
