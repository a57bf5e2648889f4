"""NiaPy's optimisers. They ask for one candidate's fitness at a time."""

import inspect
from functools import cache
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
    def _evaluate(self, x: np.ndarray) -> float:
        raise NotImplementedError  # the task scores


class _Task(Task):
    """Counts iterations by candidates, so that an optimiser's schedules end as the budget does."""

    def __init__(self, search: Search) -> None:
        left = search.total - search.spent
        super().__init__(
            _Cube(search.positions.length, 0, 1), max_evals=left, max_iters=-(-left // search.size)
        )
        self._search, self._idle = search, 0

    def eval(self, x: np.ndarray) -> float:
        self.evals += 1
        self._idle = 0
        loss = float(self._search.losses(np.asarray(x, dtype=float)[None])[0])
        self.x_f: float = min(self.x_f, loss)
        return loss

    def next_iter(self) -> None:
        self.iters, self._idle = max(0, self.evals // self._search.size - 1), self._idle + 1

    def stopping_condition(self) -> bool:
        return self._idle > _MAX_IDLE
