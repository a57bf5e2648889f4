"""The main loop of binary PSO. The variants differ only in the rule that updates a particle's position."""

from collections.abc import Callable
from math import inf

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import PopulationSettings, argsort_worst_first, bernoulli
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share


class SwarmSettings(PopulationSettings):
    batch_size: int | None = Field(None, ge=1)
    """The number of particles that move between updates of the global best. Unset: all."""
    mutation: Share = 0
    """The share of the particles, those of lowest fitness, that are mutated in each iteration."""
    mutation_flips: float = Field(2, gt=0)
    """The mean number of bits that a mutation flips."""
    elitism: Share = 0
    """The share of the particles, those of highest fitness, that do not move in each iteration."""
    crossover_every: int | None = Field(None, ge=1)
    """Iterations between uniform crossovers of each particle with a random particle's personal best."""
    annealing: float | None = Field(None, gt=0)
    """The initial annealing temperature T. A move that loses d is accepted with probability exp(-d / T)."""
    cooling: float = Field(0.95, gt=0, le=1)
    """The factor by which the annealing temperature is multiplied in each iteration."""


class Swarm:
    """The (particles, bits) positions `x`, their personal bests `pbest`, and the global best `gbest`."""

    def __init__(self, x: np.ndarray, fitness: np.ndarray, costs: np.ndarray, iterations: int) -> None:
        self.x, self.fitness, self.costs, self.iterations = x, fitness, costs, iterations
        self.pbest, self._pbest_fitness, self._pbest_costs = x.copy(), fitness.copy(), costs.copy()
        self._gbest_key = (-inf, -inf)
        self._update_gbest(np.arange(len(x)))

    def update(self, rows: slice, x: np.ndarray, fitness: np.ndarray, costs: np.ndarray) -> None:
        """Move the particles of `rows` to new positions, and update the personal and global bests."""
        self.x[rows], self.fitness[rows], self.costs[rows] = x, fitness, costs
        cheaper, before = costs < self._pbest_costs[rows], self._pbest_fitness[rows]
        better = rows.start + np.where(cheaper, fitness >= before, fitness > before).nonzero()[0]
        if len(better):
            self.pbest[better] = self.x[better]
            self._pbest_fitness[better], self._pbest_costs[better] = self.fitness[better], self.costs[better]
            self._update_gbest(better)

    def _update_gbest(self, among: np.ndarray) -> None:
        top = among[np.lexsort((self.costs[among], -self.fitness[among]))[0]]
        if (key := (self.fitness[top], -self.costs[top])) > self._gbest_key:
            self.gbest, self._gbest_key = self.x[top].copy(), key


# A position update: from a slice of the particles and the share of iterations done, to their new positions.
Move = Callable[[slice, float], np.ndarray]


def run_swarm(
    problem: Problem, settings: SwarmSettings, rng: np.random.Generator, make_move: Callable[[Swarm], Move]
) -> Selection:
    """Run binary PSO. `make_move` is called once, with the initial swarm, and returns the position update."""
    encoding, x, schedule = settings.initialise(problem, rng)
    size = len(x)
    swarm = Swarm(x, *encoding.evaluate(x), schedule.total)
    move, batch = make_move(swarm), settings.batch_size or size
    n_mutants, n_elite = round(settings.mutation * size), round(settings.elitism * size)
    for t in schedule:
        if n_mutants or n_elite:
            rank = argsort_worst_first(swarm.fitness, swarm.costs).argsort()
        for start in range(0, size, batch):
            rows = slice(start, start + batch)
            x = move(rows, t / schedule.total)
            if settings.crossover_every and t % settings.crossover_every == 0:
                np.copyto(x, swarm.pbest[rng.integers(size, size=len(x))], where=bernoulli(0.5, x.shape, rng))
            if n_mutants:
                mutants = (rank[rows] < n_mutants).nonzero()[0]
                x[mutants] ^= bernoulli(settings.mutation_flips / x.shape[1], (len(mutants), x.shape[1]), rng)
            if n_elite:
                np.copyto(x, swarm.x[rows], where=rank[rows, None] >= size - n_elite)
            encoding.repair(x, swarm.pbest[rows] | swarm.gbest, rng)
            fitness, costs = encoding.evaluate(x)
            if settings.annealing:
                tolerated = settings.annealing * settings.cooling**t * rng.exponential(size=len(x))
                rejected = fitness < swarm.fitness[rows] - tolerated
                for new, old in ((x, swarm.x), (fitness, swarm.fitness), (costs, swarm.costs)):
                    new[rejected] = old[rows][rejected]
            swarm.update(rows, x, fitness, costs)
    return problem.best()
