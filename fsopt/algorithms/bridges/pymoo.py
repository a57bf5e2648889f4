"""The bridge to pymoo. Multi-objective optimisers trade score against cost; the others maximise fitness."""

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

from fsopt.algorithms.bridges.bridge import Search, configurable_parameters

# Left out: optimisers that need preferences or a dynamic problem, or that a seed does not make repeatable.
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
_SET_BY_FSOPT = {"pop_size", "max_iteration", "verbose", "advance_after_initial_infill", "rule"}

Config.warnings["not_compiled"] = False


@cache
def optimisers() -> dict[str, type]:
    modules = {name: module for module, names in _MODULES.items() for name in names.split()}
    return {name: pkgutil.resolve_name(f"pymoo.algorithms.{modules[name]}:{name}") for name in modules}


def parameters(cls: type) -> dict[str, Any]:
    """The optimiser's parameters, including those of its operator objects. None keeps pymoo's default."""
    hidden = _SET_BY_FSOPT | _BRKGA_SHARES.keys()
    defaults = {name: value for name, value in configurable_parameters(cls).items() if name not in hidden}
    if "variant" in defaults:  # differential evolution
        return {"F": None, "CR": None} | defaults
    parents = (inspect.signature(parent).parameters for parent in cls.__mro__[:-2])
    if any(getattr(accepted.get("crossover"), "default", None) for accepted in parents):
        defaults |= {"crossover_rate": None, "mutation_rate": None}
    return defaults


def optimise(cls: type, search: Search) -> None:
    remaining = search.budget - search.spent
    size_arguments = _population_arguments(cls, search.size, ceil(remaining / search.size))
    arguments = {"sampling": search.initial, **size_arguments, **search.arguments}
    crossover_rate, mutation_rate = (arguments.pop(key, None) for key in ("crossover_rate", "mutation_rate"))
    optimiser = copy.deepcopy(cls(**arguments))  # its default operators are shared, and some hold state
    if crossover_rate is not None:
        optimiser.mating.crossover.prob = crossover_rate
    if mutation_rate is not None:
        optimiser.mating.mutation.prob_var = mutation_rate
    problem = _UnitCube(search, multi_objective=".moo." in cls.__module__)
    optimiser.setup(problem, seed=search.seed(), termination=("n_eval", remaining))
    while optimiser.has_next():
        optimiser.next()


def _population_arguments(cls: type, size: int, generations: int) -> dict[str, Any]:
    """The arguments that give an optimiser a population of this size."""
    accepted = inspect.signature(cls).parameters
    if "ref_dirs" in accepted:  # one candidate for each reference direction
        weights = np.linspace(0, 1, size)
        return {"ref_dirs": np.column_stack([weights, 1 - weights])}
    if issubclass(cls, ES):
        return {"n_offsprings": size, "pop_size": max(1, size // _CHILDREN_PER_PARENT)}
    if "n_elites" in accepted:
        return {name: max(1, round(share * size)) for name, share in _BRKGA_SHARES.items()}
    return {"pop_size": size} | ({"max_iteration": generations} if "max_iteration" in accepted else {})


class _UnitCube(Problem):
    def __init__(self, search: Search, multi_objective: bool) -> None:
        super().__init__(n_var=search.positions.length, n_obj=2 if multi_objective else 1, xl=0.0, xu=1.0)
        self._search = search

    def _evaluate(self, x: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        out["F"] = self._search.losses(x, multi_objective=self.n_obj == 2)
