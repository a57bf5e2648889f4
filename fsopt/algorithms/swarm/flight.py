"""The loop of every binary particle swarm. The variants differ by the rule that moves a particle."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import Encoding, PopulationSettings, chance
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share


class SwarmSettings(PopulationSettings):
    batch_size: int | None = Field(None, ge=1)
    """Particles that move between updates of the swarm's best. Unset: all."""
    mutation: Share = 0
    """The share of the particles, the worst ones, that mutate in each iteration."""
    mutation_flips: float = Field(2, gt=0)
    """Bits that a mutation flips, on average."""
    elitism: Share = 0
    """The share of the particles, the best ones, that stay where they are in each iteration."""
    crossover_every: int | None = Field(None, ge=1)
    """Every so many iterations, each particle takes half of its bits from the best of a random one."""
    annealing: float | None = Field(None, gt=0)
    """A starting temperature: a move that loses d is accepted with probability exp(-d / temperature)."""
    cooling: float = Field(0.95, gt=0, le=1)
    """What that temperature is multiplied by in each iteration."""


@dataclass(eq=False)
class Swarm:
    """The particles, as (particles, bits) arrays, and their merits; see `Encoding.merit`."""

    encoding: Encoding
    iterations: int
    x: np.ndarray
    merit: np.ndarray
    pbest: np.ndarray = field(init=False)
    pbest_merit: np.ndarray = field(init=False)
    gbest: np.ndarray = field(init=False)
    gbest_merit: complex = field(init=False)

    def __post_init__(self) -> None:
        self.pbest, self.pbest_merit = self.x.copy(), self.merit.copy()
        self.gbest, self.gbest_merit = self.x[self.merit.argmax()].copy(), self.merit.max()

    def remember(self, rows: slice) -> None:
        """Update the bests from the particles of `rows`."""
        better = rows.start + (self.merit[rows] > self.pbest_merit[rows]).nonzero()[0]
        if len(better):
            self.pbest[better], self.pbest_merit[better] = self.x[better], self.merit[better]
            top = better[self.merit[better].argmax()]
            if self.merit[top] > self.gbest_merit:
                self.gbest, self.gbest_merit = self.x[top].copy(), self.merit[top]


# Gives the next positions of some of the particles, when this share of the iterations has passed.
Move = Callable[[slice, float], np.ndarray]


def fly(
    problem: Problem, settings: SwarmSettings, rng: np.random.Generator, rule: Callable[[Swarm], Move]
) -> Selection:
    """Run a swarm. `rule` is called once, with the swarm as it starts."""
    size, encoding = settings.size(problem), Encoding(problem, settings.gene_bits)
    schedule, x = settings.schedule(problem, size), encoding.sample(size, rng)
    swarm = Swarm(encoding, schedule.total, x, encoding.merit(x))
    move, batch = rule(swarm), settings.batch_size or size
    n_mutants, n_elite = round(settings.mutation * size), round(settings.elitism * size)
    for t in schedule:
        rank = swarm.merit.argsort(kind="stable").argsort()  # 0 is the worst
        for start in range(0, size, batch):
            rows = slice(start, start + batch)
            x = move(rows, t / schedule.total)
            if settings.crossover_every and t % settings.crossover_every == 0:
                np.copyto(x, swarm.pbest[rng.integers(size, size=len(x))], where=chance(0.5, x.shape, rng))
            if n_mutants:
                mutants = (rank[rows] < n_mutants).nonzero()[0]
                x[mutants] ^= chance(settings.mutation_flips / x.shape[1], (len(mutants), x.shape[1]), rng)
            if n_elite:
                np.copyto(x, swarm.x[rows], where=rank[rows, None] >= size - n_elite)
            encoding.repair(x, swarm.pbest[rows] | swarm.gbest, rng)
            merit = encoding.merit(x)
            if settings.annealing:
                tolerated = settings.annealing * settings.cooling**t * rng.exponential(size=len(x))
                refused = merit.real < swarm.merit[rows].real - tolerated
                x[refused], merit[refused] = swarm.x[rows][refused], swarm.merit[rows][refused]
            swarm.x[rows], swarm.merit[rows] = x, merit
            swarm.remember(rows)
    return problem.best()
