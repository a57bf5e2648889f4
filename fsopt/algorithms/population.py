"""What the searches over bit strings share: their size, their stop rule and their encoding."""

from collections.abc import Iterator
from math import ceil, inf
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from fsopt.algorithms.resolve import FEWEST_ITERATIONS
from fsopt.algorithms.start import FirstPopulation, Start
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import Settings

MAX_CELLS = 20_000_000  # candidates times features in one population
_BARE_SHARE = 0.15  # of the masks over a cap, those that are not filled up to it again

Size = Annotated[int | None, Field(ge=2, le=100_000)]
Iterations = Annotated[int, Field(ge=1, le=10**9)]
Patience = Annotated[int | None, Field(ge=1)]
GeneBits = Annotated[int, Field(ge=1, le=32)]


class IterativeSettings(Settings):
    iterations: Iterations = 100
    """The most iterations, the first draw included. If only max_evaluations is set, that decides."""
    patience: Patience = None
    """Stop after this many iterations without gain. With max_evaluations, only if you set it."""
    first_population: Start = "half"
    """half of the features each, sizes that are spread evenly, mostly sparse, or ranked by scores alone."""

    def schedule(self, problem: Problem, size: int) -> "Schedule":
        """The iterations of a search that is about to start, and proposes `size` candidates in each."""
        total = self.iterations
        if problem.remaining < inf:
            total = min(total, max(1, ceil(problem.remaining / size)))
        return Schedule(problem, total, self.patience or total)


class Schedule:
    """Yields the number, from 1, of each iteration after the first draw, until a stop rule holds."""

    def __init__(self, problem: Problem, total: int, patience: int) -> None:
        self.problem, self.total, self.patience = problem, total, patience

    def __iter__(self) -> Iterator[int]:
        best, gained = self.problem.best_fitness, 0
        for iteration in range(1, self.total):
            if self.problem.exhausted or iteration - gained > self.patience:
                return
            yield iteration
            if self.problem.best_fitness > best:
                best, gained = self.problem.best_fitness, iteration


class PopulationSettings(IterativeSettings):
    # The default size for tables of at most so many features.
    sizes: ClassVar[dict[float, int]] = {19: 30, 100: 50, inf: 100}

    swarm_size: Size = None
    """Candidates in each iteration. Unset: by the number of features."""
    gene_bits: GeneBits = 8
    """Bits for each tuned parameter of the learner."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        if self.swarm_size and self.swarm_size * data.n_features > MAX_CELLS:
            raise InputError(
                f"swarm_size {self.swarm_size:,} is too large for the {data.n_features:,} features of "
                f"{data.name}. Set at most {MAX_CELLS // data.n_features:,}."
            )

    def begin(self, problem: Problem, rng: np.random.Generator) -> tuple["Encoding", np.ndarray, Schedule]:
        """The encoding, the first population, yet to be scored, and the iterations after it."""
        size, encoding = self.size(problem), Encoding(problem, self.gene_bits)
        x = encoding.sample(size, FirstPopulation(problem, self.first_population, rng))
        return encoding, x, self.schedule(problem, size)

    def size(self, problem: Problem) -> int:
        if self.swarm_size:
            return self.swarm_size
        return int(max(2, min(self._usual_size(problem.n_features), problem.remaining / FEWEST_ITERATIONS)))

    def proposals(self) -> int | None:
        planned = self.swarm_size and self.swarm_size * self.iterations
        return min(filter(None, (planned, self.max_evaluations)), default=None)

    def work(self, data: Dataset) -> float:
        return self.proposals() or self._usual_size(data.n_features) * self.iterations

    def _usual_size(self, n_features: int) -> int:
        usual = next(size for widest, size in self.sizes.items() if n_features <= widest)
        return min(usual, MAX_CELLS // n_features)


class Encoding:
    """A candidate as one bit string: a binary number for each tuned parameter, then the mask."""

    def __init__(self, problem: Problem, gene_bits: int) -> None:
        self.problem = problem
        self.start = problem.n_genes * gene_bits  # of the mask
        self.length = self.start + problem.n_features
        places = 2.0 ** np.arange(gene_bits)[::-1]
        self._places, self._top = np.kron(np.eye(problem.n_genes), places[:, None]), places.sum()

    def sample(self, count: int, first: FirstPopulation) -> np.ndarray:
        """Random genes, and masks by the rule of `first`."""
        return np.hstack([chance(0.5, (count, self.start), first.rng), first.draw(count)])

    def decode(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The masks and genes. Ren et al., equation 11."""
        genes = bits[:, : self.start] @ self._places / self._top if self.start else None
        return np.ascontiguousarray(bits[:, self.start :]), genes

    def evaluate(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitness of each candidate, and its cost, which settles ties."""
        masks, genes = self.decode(bits)
        return self.problem.evaluate(masks, genes), self.problem.constraints.cost(masks)

    def repair(self, bits: np.ndarray, guides: np.ndarray, rng: np.random.Generator) -> None:
        """Make `bits` allowed, in place.

        Under a small cap, cutting at random would lose all that the search has learnt. So a mask that is too
        large holds on to the features that it shares with its row of `guides`, but for one on average. Most
        then fill up to the cap from their other features; a few do not, or no subset could ever shrink.
        """
        masks, constraints = bits[:, self.start :], self.problem.constraints
        masks[:] = constraints.led(masks) | constraints.keep
        wrong = (~constraints.allow(masks)).nonzero()[0]
        if len(wrong):
            shared = masks[wrong] & guides[wrong, self.start :] & ~constraints.keep
            rows, columns = shared.nonzero()
            shared[rows, columns] = rng.random(len(rows)) >= 1 / np.bincount(rows)[rows].clip(2)
            bare = constraints.exceed(masks[wrong]) & chance(_BARE_SHARE, wrong.shape, rng)
            masks[wrong[bare]] = shared[bare]
            masks[wrong] = self.problem.repair(masks[wrong], rng, shared)


def worst_first(fitness: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return np.lexsort((-costs, fitness))


def chance(probability: float | np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Bits that are each set with this probability."""
    return rng.random(shape, dtype=np.float32) < probability
