"""Combinations of algorithms: in sequence (`chain`), on blocks of features (`blocks`) or by `vote`."""

from dataclasses import replace
from math import ceil, inf
from typing import Annotated

import numpy as np
from pydantic import Field

from fsopt.algorithms.combined.stage import Stage
from fsopt.algorithms.fixed_params import tuning_budget
from fsopt.algorithms.registry import find_algorithm
from fsopt.data.dataset import Dataset
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import OneOrMany, Settings

Stages = Annotated[tuple[Stage, ...], OneOrMany, Field(min_length=1, max_length=100)]
_MAX_LISTED = 100  # features whose votes go into the record


def _split_budget(budget: float, parts: int) -> float:
    return budget if budget == inf else max(budget, 0) // parts


class ChainSettings(Settings):
    stages: Stages = Field(({"name": "anova", "size": 100}, "sticky_pso"), validate_default=True)
    """The algorithms to run in order. Each selects from the features that the previous one kept."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        self.stages[0].check(self, data, capped=len(self.stages) == 1)


def chain(problem: Problem, settings: ChainSettings, rng: np.random.Generator) -> Selection:
    """Runs algorithms one after another, such as a filter and then a search."""
    mask, stages = np.ones(problem.n_features, dtype=bool), []
    for i, stage in enumerate(settings.stages):
        n_left = len(settings.stages) - i
        # The size and cost limits apply to the last stage only, or it would have nothing to choose from.
        uncapped = replace(problem.constraints, largest=problem.n_features, max_cost=inf)
        limits = problem.constraints if n_left == 1 else uncapped
        chosen = stage.run(problem, settings, mask, limits, _split_budget(problem.remaining, n_left), rng)
        mask = chosen.mask
        stages.append({"name": stage.name, "size": int(mask.sum())})
    return replace(chosen, details={**chosen.details, "stages": stages})


class BlocksSettings(Settings):
    search: Stage = Field("sticky_pso", validate_default=True)
    """The algorithm that runs on each block, and then on the union of the features selected from them."""
    block_size: int | None = Field(None, ge=2)
    """The maximum number of features in a block. Unset: a tenth of the features, and at least 10."""


def blocks(problem: Problem, settings: BlocksSettings, rng: np.random.Generator) -> Selection:
    """Searches random blocks of features separately, and then the union of what they selected."""
    constraints, merged = problem.constraints, problem.constraints.keep.copy()
    free = rng.permutation((constraints.is_head & ~constraints.keep).nonzero()[0])
    count = ceil(len(free) / (settings.block_size or max(10, len(free) / 10)))
    budget = _split_budget(problem.remaining, 2 * max(count, 1))  # the other half is for the last search
    any_size = replace(constraints, smallest=1)
    for block in np.array_split(free, count) if count > 1 else ():
        features = np.isin(np.arange(problem.n_features), block)
        merged |= settings.search.run(problem, settings, features, any_size, budget, rng).mask
    # With one block, or too few survivors to choose among, the last search gets every feature.
    merged |= count < 2 or merged.sum() < constraints.smallest
    chosen = settings.search.run(problem, settings, merged, constraints, problem.remaining, rng)
    return replace(chosen, details={**chosen.details, "blocks": count, "merged": int(merged.sum())})


class VoteSettings(Settings):
    voters: Stages = Field(("sticky_pso", "forest", "l1"), validate_default=True)
    """The algorithms that vote. Each votes for the features that it selects."""
    runs: int = Field(1, ge=1, le=1000)
    """The number of times that each voter runs."""
    quorum: float = Field(0.5, gt=0, le=1)
    """The share of the votes that a feature needs. If none reaches it, those with the most are kept."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        for voter in self.voters:
            voter.check(self, data)


def vote(problem: Problem, settings: VoteSettings, rng: np.random.Generator) -> Selection:
    """Ensemble selection: keeps the features that enough algorithms, or runs of one, vote for."""
    constraints, everything = problem.constraints, np.ones(problem.n_features, dtype=bool)
    # Searches run last, so that they share the budget that the other voters leave.
    voters = settings.voters * settings.runs
    voters = tuple(sorted(voters, key=lambda voter: find_algorithm(voter.name).kind == "search"))
    reserved, counts = tuning_budget(problem), np.zeros(problem.n_features)
    for i, voter in enumerate(voters):
        budget = _split_budget(problem.remaining - reserved, len(voters) - i)
        counts += voter.run(problem, settings, everything, constraints, budget, rng).mask
    shares = counts / len(voters)
    mask = problem.repair((shares >= min(settings.quorum, shares.max()))[None], rng, shares)[0]
    top = np.argsort(-shares, kind="stable")[:_MAX_LISTED]
    votes = {problem.data.names[j]: float(shares[j]) for j in top if shares[j]}
    return Selection(mask, details={"votes": votes})
