"""Algorithms made of others: one after another, on blocks of features, or voting."""

from dataclasses import replace
from math import ceil, inf
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fsopt.algorithms.combined.stage import Stage
from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.scan import tuning_budget
from fsopt.data.dataset import Dataset
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import OneOrMany, Settings

Stages = Annotated[tuple[Stage, ...], OneOrMany, Field(min_length=1, max_length=100)]
_MAX_LISTED = 100  # features whose votes go into the record


def _stages(*entries: Any) -> Any:
    """Entries as a config writes them. Validation turns a default into stages too."""
    return entries


def _share(budget: float, parts: int) -> float:
    return budget if budget == inf else max(budget, 0) // parts


class ChainSettings(Settings):
    stages: Stages = _stages({"name": "anova", "size": 100}, "sticky_pso")
    """Algorithms, each of which chooses among what the one before it kept."""

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        return {"stages": tuple(stage.with_defaults(self, data) for stage in self.stages)}

    def check(self, data: Dataset) -> None:
        super().check(data)
        self.stages[0].check(self, data, capped=len(self.stages) == 1)


def chain(problem: Problem, settings: ChainSettings, rng: np.random.Generator) -> Selection:
    """Runs algorithms one after another, such as a filter and then a search."""
    mask, stages = np.ones(problem.n_features, dtype=bool), []
    for i, stage in enumerate(settings.stages):
        left = len(settings.stages) - i
        # Only the last stage is capped, or it would have nothing to choose from.
        uncapped = replace(problem.constraints, largest=problem.n_features, max_cost=inf)
        limits = problem.constraints if left == 1 else uncapped
        chosen = stage.run(problem, settings, mask, limits, _share(problem.remaining, left), rng)
        mask = chosen.mask
        stages.append({"name": stage.name, "size": int(mask.sum())})
    return replace(chosen, details={**chosen.details, "stages": stages})


class BlocksSettings(Settings):
    search: Stage = _stages("sticky_pso")[0]
    """The algorithm that runs on each block, and then on what the blocks kept."""
    block_size: int | None = Field(None, ge=2)
    """The most features in a block. Unset: a tenth of them, and at least 10."""

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        return {"search": self.search.with_defaults(self, data)}


def blocks(problem: Problem, settings: BlocksSettings, rng: np.random.Generator) -> Selection:
    """Searches random blocks of the features apart, and then all that they kept."""
    constraints, merged = problem.constraints, problem.constraints.keep.copy()
    free = rng.permutation((constraints.leads & ~constraints.keep).nonzero()[0])
    count = ceil(len(free) / (settings.block_size or max(10, len(free) / 10)))
    budget = _share(problem.remaining, 2 * max(count, 1))  # the other half is for the last search
    any_size = replace(constraints, smallest=1)
    for block in np.array_split(free, count) if count > 1 else ():
        features = np.isin(np.arange(problem.n_features), block)
        merged |= settings.search.run(problem, settings, features, any_size, budget, rng).mask
    # With one block, or too few survivors to choose among, the last search gets every feature.
    merged |= count < 2 or merged.sum() < constraints.smallest
    chosen = settings.search.run(problem, settings, merged, constraints, problem.remaining, rng)
    return replace(chosen, details={**chosen.details, "blocks": count, "merged": int(merged.sum())})


class VoteSettings(Settings):
    voters: Stages = _stages("sticky_pso", "forest", "l1")
    """Algorithms that each choose a subset."""
    runs: int = Field(1, ge=1, le=1000)
    """Times that each voter runs."""
    quorum: float = Field(0.5, gt=0, le=1)
    """The share of the votes that a feature needs. If none has it, those with the most votes stay."""

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        return {"voters": tuple(voter.with_defaults(self, data) for voter in self.voters)}

    def check(self, data: Dataset) -> None:
        super().check(data)
        for voter in self.voters:
            voter.check(self, data)


def vote(problem: Problem, settings: VoteSettings, rng: np.random.Generator) -> Selection:
    """Keeps the features that enough algorithms, or enough runs of one, agree on."""
    constraints, everything = problem.constraints, np.ones(problem.n_features, dtype=bool)
    # Searches go last, to share what the others leave of the budget.
    voters = sorted(
        settings.voters * settings.runs, key=lambda voter: find_algorithm(voter.name).kind == "search"
    )
    reserved, ballots = tuning_budget(problem), np.zeros(problem.n_features)
    for i, voter in enumerate(voters):
        budget = _share(problem.remaining - reserved, len(voters) - i)
        ballots += voter.run(problem, settings, everything, constraints, budget, rng).mask
    shares = ballots / len(voters)
    mask = problem.repair((shares >= min(settings.quorum, shares.max()))[None], rng, shares)[0]
    leading = np.argsort(-shares, kind="stable")[:_MAX_LISTED]
    votes = {problem.data.names[j]: float(shares[j]) for j in leading if shares[j]}
    return Selection(mask, details={"votes": votes})
