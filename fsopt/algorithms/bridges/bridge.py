"""What both bridges share: an optimiser's class as an algorithm, with its parameters as settings.

A bridge is a module of `optimisers()`, `parameters(kind)` and `optimise(kind, search)`.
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

from fsopt.algorithms.positions import Positions, PositionSettings
from fsopt.errors import InputError, suggestion
from fsopt.scoring.problem import Problem, Selection

# A setting's type, by that of the parameter's default. Any other takes a number.
_TYPES = {bool: bool, str: str, tuple: tuple[float, ...] | float}
_FEWEST = 10  # candidates by default, however small the budget: many optimisers draw five others for each
_WORST = 1e30  # the loss of a candidate without a score: optimisers subtract losses, so it is finite


class BridgeSettings(PositionSettings):
    called: ClassVar[str]
    parameters: ClassVar[dict[str, str]]  # the optimiser's own names, by ours

    def size(self, problem: Problem) -> int:
        return self.swarm_size or max(_FEWEST, super().size(problem))

    def arguments(self) -> dict[str, Any]:
        """For the optimiser, those of its parameters that differ from its defaults."""
        return {name: getattr(self, key) for key, name in self.parameters.items() if not self.is_default(key)}

    def __reduce__(self) -> tuple[Any, ...]:
        """The class is made on demand, so another process cannot import it."""
        return _blank_settings, (self.called,), self.__getstate__()


class Finished(Exception):
    """Raised through an optimiser to stop it."""


class Search:
    """Scores an optimiser's positions until the budget, the iterations or the patience run out."""

    def __init__(self, problem: Problem, settings: BridgeSettings, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.arguments = problem, rng, settings.arguments()
        self.size, self.positions = settings.size(problem), Positions(problem, settings, rng)
        self.first = self.positions.sample(self.size)
        schedule = settings.schedule(problem, self.size)
        self.total = int(min(schedule.total * self.size, problem.remaining))  # candidates
        self.took_first = True  # whether the optimiser started from `first`
        self.spent = self._gained_at = 0
        self._patience = schedule.patience * self.size

    def seed(self) -> int:
        return int(self.rng.integers(2**32))

    def losses(self, x: np.ndarray, *, two: bool = False) -> np.ndarray:
        """1 - fitness for each position; with `two` objectives, 1 - score and the share of the total cost."""
        problem, before = self.problem, self.problem.best_fitness
        if not self.spent:
            self.took_first = np.array_equal(x[0], self.first[0])
        masks, genes = self.positions.decode(x[: self.total - self.spent])
        found = problem.assess(masks, genes)
        self.spent += len(masks)
        if problem.best_fitness > before:
            self._gained_at = self.spent
        if self.spent >= self.total or self.spent - self._gained_at >= self._patience:
            raise Finished
        if not two:
            return np.minimum(1 - found.fitness, _WORST)
        shares = problem.constraints.cost(masks) / (problem.constraints.total_cost or 1)
        return np.column_stack([np.minimum(1 - found.score, _WORST), shares])


def optimisers(library: str) -> dict[str, type]:
    """A library's optimisers, by each of their names. Raises InputError if it is not installed."""
    try:
        import_module(library)
    except ImportError:
        raise InputError(f"{library} is not installed. Run: pip install {library}") from None
    return import_module(f"fsopt.algorithms.bridges.{library}").optimisers()


@cache
def bridged(called: str) -> Callable[..., Selection]:
    """The algorithm `library:NAME`."""
    library, _, name = (part.strip() for part in called.partition(":"))
    known = optimisers(library := library.lower())
    if (kind := {_plain(key): one for key, one in known.items()}.get(_plain(name))) is None:
        raise InputError(f"{library} has no optimiser {name!r} that fsopt can run. {suggestion(name, known)}")
    module, called = import_module(f"fsopt.algorithms.bridges.{library}"), f"{library}:{kind.__name__}"

    def run(problem: Problem, settings: BridgeSettings, rng: np.random.Generator) -> Selection:
        search, starts = Search(problem, settings, rng), 0
        try:
            while True:  # one that ends by a rule of its own starts again, to spend the budget
                before, starts = search.spent, starts + 1
                with warnings.catch_warnings(action="ignore"):
                    module.optimise(kind, search)
                if search.spent == before:
                    raise InputError(f"{called} proposed no candidate. Check its settings.")
                search.first = search.positions.sample(search.size)
        except Finished:
            if not search.took_first and not settings.is_default("first_population"):
                problem.notes.append(f"{called} draws its own first population, not `first_population`.")
            return problem.best(starts=starts)
        except InputError:
            raise
        except Exception as error:  # the libraries raise plain ones for bad settings
            raise InputError(
                f"{called} failed with a swarm_size of {search.size} ({type(error).__name__}: {error}). "
                "Check its settings; some optimisers need a larger swarm_size, or more features."
            ) from error

    run.__name__, run.__doc__ = called, f"{kind.__name__}, from the library {library}."
    run.__annotations__["settings"] = _settings(called, kind, module)
    return run


def plain_parameters(kind: type) -> dict[str, Any]:
    """The defaults of those parameters of a class and its parents that a config can spell."""
    found = {}
    for parent in reversed(kind.__mro__[:-2]):  # all but the library's base class and `object`
        for name, parameter in inspect.signature(parent.__init__).parameters.items():  # type: ignore[misc]
            parts = parameter.default if isinstance(parameter.default, tuple) else [parameter.default]
            if all(isinstance(part, int | float | str) and part != np.inf for part in parts):
                found[name] = parameter.default
    return found


@cache
def _settings(called: str, kind: type, module: ModuleType) -> type[BridgeSettings]:
    """A setting for each of the optimiser's own parameters."""
    own = {
        name: value
        for name, value in module.parameters(kind).items()
        if name not in BridgeSettings.model_fields
    }
    fields: dict[str, Any] = {
        name.lower(): (
            _TYPES.get(type(default), int | float | None),
            Field(default, description=f"Its `{name}`."),
        )
        for name, default in own.items()
    }
    settings = create_model(f"{kind.__name__}Settings", __base__=BridgeSettings, **fields)
    settings.called, settings.parameters = called, {name.lower(): name for name in own}
    return settings


def _blank_settings(called: str) -> BridgeSettings:
    kind = bridged(called).__annotations__["settings"]
    return kind.__new__(kind)


def _plain(name: str) -> str:
    """`MOEA/D`, `moead` and `MOEAD` are one name."""
    return "".join(filter(str.isalnum, name)).lower()
