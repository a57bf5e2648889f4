"""What population searches share: the population size, the stopping rules and the binary encoding."""

from collections.abc import Iterator
from math import ceil, inf
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from fsopt.algorithms.initialisation import InitialRule, InitialSampler
from fsopt.algorithms.resolve import MIN_ITERATIONS
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import Settings

MAX_CELLS = 20_000_000  # candidates times features in one population
_UNFILLED_SHARE = 0.15  # the share of oversized masks that `repair` does not fill up to the limit again

Size = Annotated[int | None, Field(ge=2, le=100_000)]
Iterations = Annotated[int, Field(ge=1, le=10**9)]
Patience = Annotated[int | None, Field(ge=1)]
GeneBits = Annotated[int, Field(ge=1, le=32)]


class IterativeSettings(Settings):
    iterations: Iterations = 100
    """The maximum number of iterations, including the first. max_evaluations replaces the default."""
    patience: Patience = None
    """Stop after this many iterations without improvement. With max_evaluations, it applies only if set."""
    first_population: InitialRule = "half"
    """The initial subsets: half (of the features), spread (all sizes), sparse, or ranked (best features)."""

    def schedule(self, problem: Problem, size: int) -> "Schedule":
        """The iterations for a search that starts now and evaluates `size` candidates in each."""
        total = self.iterations
        if problem.remaining < inf:
            total = min(total, max(1, ceil(problem.remaining / size)))
        return Schedule(problem, total, self.patience or total)


class Schedule:
    """Yields 1, 2, ... for the iterations after the initial population, until a stopping rule is met."""

    def __init__(self, problem: Problem, total: int, patience: int) -> None:
        self.problem, self.total, self.patience = problem, total, patience

    def __iter__(self) -> Iterator[int]:
        best, improved_at = self.problem.best_fitness, 0
        for iteration in range(1, self.total):
            if self.problem.exhausted or iteration - improved_at > self.patience:
                return
            yield iteration
            if self.problem.best_fitness > best:
                best, improved_at = self.problem.best_fitness, iteration


class PopulationSettings(IterativeSettings):
    # The default population size, keyed by the largest number of features that it applies to.
    sizes: ClassVar[dict[float, int]] = {19: 30, 100: 50, inf: 100}

    swarm_size: Size = None
    """The population size: candidates in each iteration. Unset: chosen from the number of features."""
    gene_bits: GeneBits = 8
    """The number of bits that encode each tuned parameter of the learner."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        if self.swarm_size and self.swarm_size * data.n_features > MAX_CELLS:
            raise InputError(
                f"swarm_size {self.swarm_size:,} is too large for the {data.n_features:,} features of "
                f"{data.name}. Set at most {MAX_CELLS // data.n_features:,}."
            )

    def initialise(
        self, problem: Problem, rng: np.random.Generator
    ) -> tuple["BinaryEncoding", np.ndarray, Schedule]:
        """The encoding, the initial population (not yet evaluated), and the schedule of later iterations."""
        size, encoding = self.size(problem), BinaryEncoding(problem, self.gene_bits, self.first_population)
        return encoding, encoding.sample(size, rng), self.schedule(problem, size)

    def size(self, problem: Problem) -> int:
        if self.swarm_size:
            return self.swarm_size
        return int(max(2, min(self._default_size(problem.n_features), problem.remaining / MIN_ITERATIONS)))

    def proposals(self) -> int | None:
        planned = self.swarm_size and self.swarm_size * self.iterations
        return min(filter(None, (planned, self.max_evaluations)), default=None)

    def work(self, data: Dataset) -> float:
        return self.proposals() or self._default_size(data.n_features) * self.iterations

    def _default_size(self, n_features: int) -> int:
        default = next(size for max_features, size in self.sizes.items() if n_features <= max_features)
        return min(default, MAX_CELLS // n_features)


class BinaryEncoding:
    """A candidate as one bit string: a binary number (gene) for each tuned parameter, then the mask."""

    def __init__(self, problem: Problem, gene_bits: int, first_population: InitialRule = "half") -> None:
        self.problem, self.sampler = problem, InitialSampler(problem, first_population)
        self.mask_start = problem.n_genes * gene_bits
        self.length = self.mask_start + problem.n_features
        places = 2.0 ** np.arange(gene_bits)[::-1]
        self._place_values, self._max_value = np.kron(np.eye(problem.n_genes), places[:, None]), places.sum()

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Uniformly random genes, followed by masks from `sampler`."""
        return np.hstack([bernoulli(0.5, (count, self.mask_start), rng), self.sampler.draw(count, rng)])

    def decode(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The masks, and the genes scaled to [0, 1] (Ren et al., equation 11)."""
        genes = bits[:, : self.mask_start] @ self._place_values / self._max_value if self.mask_start else None
        return np.ascontiguousarray(bits[:, self.mask_start :]), genes

    def evaluate(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitness of each candidate, and its cost, which breaks ties in fitness."""
        masks, genes = self.decode(bits)
        return self.problem.evaluate(masks, genes), self.problem.constraints.cost(masks)

    def repair(self, bits: np.ndarray, references: np.ndarray, rng: np.random.Generator) -> None:
        """Change `bits` in place so that they meet the constraints.

        Under a tight size limit, dropping features at random would undo the search's progress. So an
        oversized mask keeps the features that it shares with its row of `references` (parents or best
        positions), less one on average. Most masks are then filled up to the limit from their other features.
        A few are not, or no subset could ever shrink.
        """
        masks, constraints = bits[:, self.mask_start :], self.problem.constraints
        masks[:] = constraints.follow_heads(masks) | constraints.keep
        invalid = (~constraints.allows(masks)).nonzero()[0]
        if len(invalid):
            shared = masks[invalid] & references[invalid, self.mask_start :] & ~constraints.keep
            rows, columns = shared.nonzero()
            shared[rows, columns] = rng.random(len(rows)) >= 1 / np.bincount(rows)[rows].clip(2)
            oversized = constraints.exceeds_limits(masks[invalid])
            unfilled = oversized & bernoulli(_UNFILLED_SHARE, invalid.shape, rng)
            masks[invalid[unfilled]] = shared[unfilled]
            masks[invalid] = self.problem.repair(masks[invalid], rng, shared)


def argsort_worst_first(fitness: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return np.lexsort((-costs, fitness))


def bernoulli(p: float | np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Random booleans, each true with probability `p`."""
    return rng.random(shape, dtype=np.float32) < p
