"""The bridge to NiaPy's optimisers, which evaluate one candidate at a time."""

import inspect
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from niapy.algorithms import Algorithm, basic, modified, other
from niapy.algorithms.algorithm import default_individual_init, default_numpy_init
from niapy.problems import Problem
from niapy.task import Task
from niapy.util.array import objects_to_array

from fsopt.algorithms.bridges.bridge import Search, configurable_parameters

_FIXED_SIZE = "ParameterFreeBatAlgorithm"  # left out: it takes no population size
_MAX_IDLE = 100  # an optimiser has stopped after this many iterations without an evaluation


@cache
def optimisers() -> dict[str, type]:
    """The optimiser classes by name, and by NiaPy's abbreviation where that is unique."""
    families = (basic, modified, other)
    found = (pair for family in families for pair in inspect.getmembers(family, inspect.isclass))
    classes = {name: cls for name, cls in found if issubclass(cls, Algorithm) and name != _FIXED_SIZE}
    named: list[Any] = [cls for cls in classes.values() if "Name" in vars(cls)]
    abbreviations = [(cls.Name[-1], cls) for cls in named if "(" not in cls.Name[-1]]
    names = [name.lower() for name, _ in abbreviations]
    return classes | {name: cls for name, cls in abbreviations if names.count(name.lower()) == 1}


def parameters(cls: type) -> dict[str, Any]:
    return {name: value for name, value in configurable_parameters(cls).items() if name != "population_size"}


def optimise(cls: type, search: Search) -> None:
    optimiser, task = cls(seed=search.seed(), population_size=search.size, **search.arguments), _Task(search)

    def init_array(**_: Any) -> tuple[np.ndarray, np.ndarray]:
        x = search.initial[: optimiser.population_size]
        task.evals += len(x)
        return x, search.losses(x)

    def init_individuals(individual_type: Any, rng: Any, **_: Any) -> tuple[np.ndarray, np.ndarray]:
        members = [individual_type(x=x, task=task, rng=rng, e=True) for x in search.initial]
        return objects_to_array(members), np.array([member.f for member in members])

    initialisers = {default_numpy_init: init_array, default_individual_init: init_individuals}
    if replacement := initialisers.get(optimiser.initialization_function):
        optimiser.initialization_function = replacement
    optimiser.run(task)
    if optimiser.exception is not None:  # outside the main process, NiaPy stores exceptions
        raise optimiser.exception


class _UnitCube(Problem):
    def __init__(self, search: Search) -> None:
        super().__init__(search.positions.length, lower=0, upper=1)
        self._search = search

    def _evaluate(self, x: np.ndarray) -> float:
        return float(self._search.losses(x[None])[0])


class _Task(Task):
    """Derives the iteration from the evaluations, so that parameter schedules end with the budget."""

    def __init__(self, search: Search) -> None:
        remaining = search.budget - search.spent
        super().__init__(_UnitCube(search), max_evals=remaining, max_iters=ceil(remaining / search.size))
        self._size, self._idle = search.size, 0

    def eval(self, x: np.ndarray) -> float:
        self._idle = 0
        return super().eval(np.asarray(x, dtype=float))

    def next_iter(self) -> None:
        self.iters, self._idle = max(0, self.evals // self._size - 1), self._idle + 1

    def stopping_condition(self) -> bool:
        """Stop only an idle optimiser. One that keeps evaluating is stopped by `StopSearch`."""
        return self._idle > _MAX_IDLE
