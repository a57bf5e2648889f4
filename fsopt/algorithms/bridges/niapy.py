"""NiaPy's optimisers. They ask for one candidate's fitness at a time."""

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

from fsopt.algorithms.bridges.bridge import Search, plain_parameters

_FIXED_SIZE = "ParameterFreeBatAlgorithm"  # left out: it takes no population size
_MAX_IDLE = 100  # iterations without a candidate, after which an optimiser counts as ended


@cache
def optimisers() -> dict[str, type]:
    """By class name, and by NiaPy's abbreviation where only one optimiser has it."""
    members = (
        member
        for family in (basic, modified, other)
        for member in inspect.getmembers(family, inspect.isclass)
    )
    kinds: dict[str, Any] = {
        name: kind for name, kind in members if issubclass(kind, Algorithm) and name != _FIXED_SIZE
    }
    short = [
        (kind.Name[-1], kind) for kind in kinds.values() if "Name" in vars(kind) and "(" not in kind.Name[-1]
    ]
    names = [name.lower() for name, _ in short]
    return kinds | {name: kind for name, kind in short if names.count(name.lower()) == 1}


def parameters(kind: type) -> dict[str, Any]:
    return {name: value for name, value in plain_parameters(kind).items() if name != "population_size"}


def optimise(kind: type, search: Search) -> None:
    optimiser, task = kind(seed=search.seed(), population_size=search.size, **search.arguments), _Task(search)

    def points(**_: Any) -> tuple[np.ndarray, np.ndarray]:
        x = search.first[: optimiser.population_size]
        task.evals += len(x)
        return x, search.losses(x)

    def individuals(
        individual_type: Any, rng: np.random.Generator, **_: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        members = [individual_type(x=x, task=task, rng=rng, e=True) for x in search.first]
        return objects_to_array(members), np.array([member.f for member in members])

    ours = {default_numpy_init: points, default_individual_init: individuals}
    optimiser.initialization_function = ours.get(
        optimiser.initialization_function, optimiser.initialization_function
    )
    optimiser.run(task)
    if optimiser.exception is not None:  # outside the main process, NiaPy keeps what was raised
        raise optimiser.exception


class _Cube(Problem):
    def __init__(self, search: Search) -> None:
        super().__init__(search.positions.length, lower=0, upper=1)
        self._search = search

    def _evaluate(self, x: np.ndarray) -> float:
        return float(self._search.losses(x[None])[0])


class _Task(Task):
    """Counts iterations by candidates, so that an optimiser's schedules end as the budget does."""

    def __init__(self, search: Search) -> None:
        left = search.total - search.spent
        super().__init__(_Cube(search), max_evals=left, max_iters=ceil(left / search.size))
        self._size, self._idle = search.size, 0

    def eval(self, x: np.ndarray) -> float:
        self._idle = 0
        return super().eval(np.asarray(x, dtype=float))

    def next_iter(self) -> None:
        self.iters, self._idle = max(0, self.evals // self._size - 1), self._idle + 1

    def stopping_condition(self) -> bool:
        """The search itself stops an optimiser that goes on proposing."""
        return self._idle > _MAX_IDLE
