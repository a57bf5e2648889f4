"""The loop of every binary particle swarm. The variants differ by the rule that moves a particle."""

from collections.abc import Callable
from math import inf

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import PopulationSettings, chance, worst_first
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


class Swarm:
    """The particles, as (particles, bits) arrays, with the best position of each and of all."""

    def __init__(self, x: np.ndarray, fitness: np.ndarray, costs: np.ndarray, iterations: int) -> None:
        self.x, self.fitness, self.costs, self.iterations = x, fitness, costs, iterations
        self.pbest, self._pbest_fitness, self._pbest_costs = x.copy(), fitness.copy(), costs.copy()
        self._gbest_merit = (-inf, -inf)
        self._follow_best(np.arange(len(x)))

    def settle(self, rows: slice, x: np.ndarray, fitness: np.ndarray, costs: np.ndarray) -> None:
        """Put some of the particles in new positions, and update the bests."""
        self.x[rows], self.fitness[rows], self.costs[rows] = x, fitness, costs
        smaller, before = costs < self._pbest_costs[rows], self._pbest_fitness[rows]
        better = rows.start + np.where(smaller, fitness >= before, fitness > before).nonzero()[0]
        if len(better):
            self.pbest[better] = self.x[better]
            self._pbest_fitness[better], self._pbest_costs[better] = self.fitness[better], self.costs[better]
            self._follow_best(better)

    def _follow_best(self, among: np.ndarray) -> None:
        top = among[np.lexsort((self.costs[among], -self.fitness[among]))[0]]
        if (merit := (self.fitness[top], -self.costs[top])) > self._gbest_merit:
            self.gbest, self._gbest_merit = self.x[top].copy(), merit


# Gives the next positions of some of the particles, when this share of the iterations has passed.
Move = Callable[[slice, float], np.ndarray]


def fly(
    problem: Problem, settings: SwarmSettings, rng: np.random.Generator, rule: Callable[[Swarm], Move]
) -> Selection:
    """Run a swarm. `rule` is called once, with the swarm as it starts."""
    encoding, x, schedule = settings.begin(problem, rng)
    size = len(x)
    swarm = Swarm(x, *encoding.evaluate(x), schedule.total)
    move, batch = rule(swarm), settings.batch_size or size
    n_mutants, n_elite = round(settings.mutation * size), round(settings.elitism * size)
    for t in schedule:
        if n_mutants or n_elite:
            rank = worst_first(swarm.fitness, swarm.costs).argsort()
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
            fitness, costs = encoding.evaluate(x)
            if settings.annealing:
                tolerated = settings.annealing * settings.cooling**t * rng.exponential(size=len(x))
                refused = fitness < swarm.fitness[rows] - tolerated
                for new, old in ((x, swarm.x), (fitness, swarm.fitness), (costs, swarm.costs)):
                    new[refused] = old[rows][refused]
            swarm.settle(rows, x, fitness, costs)
    return problem.best()
