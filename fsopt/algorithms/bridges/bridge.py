"""Wraps another library's optimiser class as an algorithm, with its parameters as settings.

Each library has a bridge module that defines `optimisers()`, `parameters(cls)` and `optimise(cls, search)`.
"""

import inspect
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, create_model

from fsopt.algorithms.continuous import ContinuousEncoding, ContinuousSettings
from fsopt.errors import InputError, suggestion
from fsopt.scoring.problem import Problem, Selection

# The type of a setting, from the type of the parameter's default. All other settings take a number.
_TYPES = {bool: bool, str: str, tuple: tuple[float, ...] | float}
_MIN_POPULATION = 10  # whatever the budget, as many optimisers draw five other candidates for each
_WORST_LOSS = 1e30  # the loss of a failed candidate; finite, because optimisers subtract losses


class BridgeSettings(ContinuousSettings):
    parameters: ClassVar[dict[str, str]]  # from the name of a setting to the optimiser's name for it

    def size(self, problem: Problem) -> int:
        return self.swarm_size or max(_MIN_POPULATION, super().size(problem))

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for the optimiser: the parameters that differ from its defaults."""
        return {name: getattr(self, key) for key, name in self.parameters.items() if not self.is_default(key)}


class StopSearch(Exception):
    """Raised from the objective function to stop an optimiser."""


class Search:
    """The state of one search. `losses` is the optimiser's objective, and raises `StopSearch` at the end."""

    def __init__(self, problem: Problem, settings: BridgeSettings, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.arguments = problem, rng, settings.arguments()
        self.size, self.positions = settings.size(problem), ContinuousEncoding(problem, settings, rng)
        self.initial = self.positions.sample(self.size)
        schedule = settings.schedule(problem, self.size)
        self.budget = int(min(schedule.total * self.size, problem.remaining))
        self.used_initial = True
        self.spent = self._improved_at = 0
        self._patience = schedule.patience * self.size

    def seed(self) -> int:
        return int(self.rng.integers(2**32))

    def losses(self, x: np.ndarray, *, multi_objective: bool = False) -> np.ndarray:
        """1 - fitness of each position or, if `multi_objective`, 1 - score and the share of total cost."""
        problem, before = self.problem, self.problem.best_fitness
        if not self.spent:
            self.used_initial = np.array_equal(x[0], self.initial[0])
        x = x[: self.budget - self.spent]
        particles = (self.spent + np.arange(len(x))) % self.size  # most optimisers move each in turn
        masks, genes = self.positions.decode(x, particles)
        result = problem.assess(masks, genes)
        self.spent += len(masks)
        if problem.best_fitness > before:
            self._improved_at = self.spent
        if self.spent >= self.budget or self.spent - self._improved_at >= self._patience:
            raise StopSearch
        if not multi_objective:
            return np.minimum(1 - result.fitness, _WORST_LOSS)
        shares = problem.constraints.cost(masks) / (problem.constraints.total_cost or 1)
        return np.column_stack([np.minimum(1 - result.score, _WORST_LOSS), shares])


def optimisers(library: str) -> dict[str, type]:
    """A library's optimiser classes, by name and abbreviation. Raises InputError if it is not installed."""
    try:
        import_module(library)
    except ImportError:
        raise InputError(f"{library} is not installed. Run: pip install {library}") from None
    return import_module(f"fsopt.algorithms.bridges.{library}").optimisers()


@cache
def bridge_algorithm(full_name: str) -> Callable[..., Selection]:
    """The algorithm function for `library:NAME`."""
    library, _, name = (part.strip() for part in full_name.partition(":"))
    known = optimisers(library := library.lower())
    if (cls := {_normalise(key): value for key, value in known.items()}.get(_normalise(name))) is None:
        raise InputError(f"{library} has no optimiser {name!r} that fsopt can run. {suggestion(name, known)}")
    module, full_name = import_module(f"fsopt.algorithms.bridges.{library}"), f"{library}:{cls.__name__}"

    def run(problem: Problem, settings: BridgeSettings, rng: np.random.Generator) -> Selection:
        search, starts = Search(problem, settings, rng), 0
        try:
            while True:  # restart an optimiser that stops by itself, until the budget is spent
                before, starts = search.spent, starts + 1
                with warnings.catch_warnings(action="ignore"):
                    module.optimise(cls, search)
                if search.spent == before:
                    raise InputError(f"{full_name} proposed no candidate. Check its settings.")
                search.initial = search.positions.sample(search.size)
        except StopSearch:
            if not search.used_initial and not settings.is_default("first_population"):
                problem.notes.append(f"{full_name} draws its own first population, not `first_population`.")
            return problem.best(starts=starts)
        except InputError:
            raise
        except Exception as error:  # the libraries have no specific exception for bad settings
            raise InputError(
                f"{full_name} failed with a swarm_size of {search.size} ({type(error).__name__}: {error}). "
                "Check its settings; some optimisers need a larger swarm_size, or more features."
            ) from error

    run.__name__, run.__doc__ = full_name, f"{cls.__name__}, from the library {library}."
    run.__annotations__["settings"] = _settings_class(cls, module)
    return run


def configurable_parameters(cls: type) -> dict[str, Any]:
    """The defaults of the constructor parameters, inherited ones too, that can be written in a config."""
    defaults = {}
    for parent in reversed(cls.__mro__[:-2]):  # all but the library's base class and `object`
        for name, parameter in inspect.signature(parent.__init__).parameters.items():  # type: ignore[misc]
            parts = parameter.default if isinstance(parameter.default, tuple) else [parameter.default]
            if all(isinstance(part, int | float | str) and part != np.inf for part in parts):
                defaults[name] = parameter.default
    return defaults


def _settings_class(cls: type, module: ModuleType) -> type[BridgeSettings]:
    fields, parameters = dict[str, Any](), {}
    for name, default in module.parameters(cls).items():
        if name not in BridgeSettings.model_fields:
            annotation = _TYPES.get(type(default), int | float | None)
            fields[name.lower()] = annotation, Field(default, description=f"The optimiser's `{name}`.")
            parameters[name.lower()] = name
    settings = create_model(f"{cls.__name__}Settings", __base__=BridgeSettings, **fields)
    settings.parameters = parameters
    return settings


def _normalise(name: str) -> str:
    """Ignore case and punctuation, so that `MOEA/D`, `moead` and `MOEAD` match."""
    return "".join(filter(str.isalnum, name)).lower()
