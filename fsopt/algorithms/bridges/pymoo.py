"""pymoo's optimisers. Those of several objectives pursue score against cost, and the others the fitness."""

import copy
import inspect
import pkgutil
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.es import ES
from pymoo.config import Config
from pymoo.core.problem import Problem

from fsopt.algorithms.bridges.bridge import Search, plain_parameters

# Left out: those that need a user's preferences or a changing problem, or that a seed does not decide.
_MODULES = {
    "moo.nsga2": "NSGA2",
    "moo.nsga3": "NSGA3",
    "moo.unsga3": "UNSGA3",
    "moo.moead": "MOEAD ParallelMOEAD",
    "moo.spea2": "SPEA2",
    "moo.sms": "SMSEMOA",
    "moo.age": "AGEMOEA",
    "moo.age2": "AGEMOEA2",
    "moo.rvea": "RVEA",
    "moo.ctaea": "CTAEA",
    "moo.gde3": "GDE3",
    "moo.nsde": "NSDE",
    "moo.omni": "OmniOptimizer",
    "soo.nonconvex.ga": "GA",
    "soo.nonconvex.ga_niching": "NicheGA",
    "soo.nonconvex.brkga": "BRKGA",
    "soo.nonconvex.de": "DE",
    "soo.nonconvex.es": "ES",
    "soo.nonconvex.sres": "SRES",
    "soo.nonconvex.isres": "ISRES",
    "soo.nonconvex.g3pcx": "G3PCX",
    "soo.nonconvex.pso": "PSO",
    "soo.nonconvex.pso_ep": "EPPSO",
    "soo.nonconvex.nrbo": "NRBO",
}
_BRKGA_SHARES = {"n_elites": 0.2, "n_offsprings": 0.7, "n_mutants": 0.1}  # of its population, as in pymoo
_CHILDREN_PER_PARENT = 7  # in an evolution strategy, as in pymoo
_OURS = {"pop_size", "max_iteration", "verbose", "advance_after_initial_infill", "rule", *_BRKGA_SHARES}

Config.warnings["not_compiled"] = False


@cache
def optimisers() -> dict[str, type]:
    paths = {
        name: f"pymoo.algorithms.{module}:{name}"
        for module, names in _MODULES.items()
        for name in names.split()
    }
    return {name: pkgutil.resolve_name(path) for name, path in paths.items()}


def parameters(kind: type) -> dict[str, Any]:
    """With those of the operators, which pymoo takes as objects. None leaves one to pymoo."""
    found = {name: value for name, value in plain_parameters(kind).items() if name not in _OURS}
    if "variant" in found:  # differential evolution
        return {"F": None, "CR": None} | found
    parents = (inspect.signature(parent).parameters for parent in kind.__mro__[:-2])
    if any(getattr(takes.get("crossover"), "default", None) for takes in parents):
        found |= {"crossover_rate": None, "mutation_rate": None}
    return found


def optimise(kind: type, search: Search) -> None:
    two, generations = ".moo." in kind.__module__, ceil((search.total - search.spent) / search.size)
    arguments = {"sampling": search.first, **_population(kind, search.size, generations), **search.arguments}
    crossover_rate, mutation_rate = (arguments.pop(key, None) for key in ("crossover_rate", "mutation_rate"))
    optimiser = copy.deepcopy(kind(**arguments))  # its default operators are shared, and some hold state
    if crossover_rate is not None:
        optimiser.mating.crossover.prob = crossover_rate
    if mutation_rate is not None:
        optimiser.mating.mutation.prob_var = mutation_rate
    optimiser.setup(
        _Cube(search, two), seed=search.seed(), termination=("n_eval", search.total - search.spent)
    )
    while optimiser.has_next():
        optimiser.next()


def _population(kind: type, size: int, generations: int) -> dict[str, Any]:
    """The arguments that give an optimiser a population of this size."""
    takes = inspect.signature(kind).parameters
    if "ref_dirs" in takes:  # one candidate for each weighting of the two objectives
        weights = np.linspace(0, 1, size)
        return {"ref_dirs": np.column_stack([weights, 1 - weights])}
    if issubclass(kind, ES):
        return {"n_offsprings": size, "pop_size": max(1, size // _CHILDREN_PER_PARENT)}
    if "n_elites" in takes:
        return {name: max(1, round(share * size)) for name, share in _BRKGA_SHARES.items()}
    return {"pop_size": size} | ({"max_iteration": generations} if "max_iteration" in takes else {})


class _Cube(Problem):
    def __init__(self, search: Search, two: bool) -> None:
        super().__init__(n_var=search.positions.length, n_obj=2 if two else 1, xl=0.0, xu=1.0)
        self._search = search

    def _evaluate(self, x: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        out["F"] = self._search.losses(x, two=self.n_obj == 2)
