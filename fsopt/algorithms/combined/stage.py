"""An algorithm inside another: an entry of `stages`, `search` or `voters`."""

from dataclasses import replace
from math import inf
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, SerializationInfo, model_serializer, model_validator

from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.resolve import within_budget
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.limits import as_settings
from fsopt.scoring.problem import NoCandidate, Problem, Selection, as_masks
from fsopt.scoring.settings import Settings

# All stages share one memo and one history, so they must score alike.
_SHARED = [
    key for key in Settings.model_fields if key not in ("min_features", "max_features", "max_evaluations")
]


class Stage(BaseModel):
    """A name, or a mapping of `name` and that algorithm's own settings."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    settings: Settings

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, value: Any) -> Any:
        given = dict(value) if isinstance(value, dict) else {"name": value}
        if not isinstance(name := given.pop("name", None), str):
            raise InputError("expected an algorithm's name, or a mapping such as {name: anova, size: 100}.")
        kind = find_algorithm(name).settings
        for key in given:
            if key in _SHARED:
                raise InputError(f"`{key}` cannot be set for {name} alone. Set it in the entry around it.")
            if key not in kind.model_fields:
                own = [known for known in kind.model_fields if known not in _SHARED]
                raise InputError(f"{name} takes no {key!r}. {suggestion(str(key), own)}")
        return {"name": name, "settings": kind.model_validate(given)}

    @model_serializer
    def _as_written(self, info: SerializationInfo) -> dict[str, Any]:
        return {"name": self.name, **self.settings.model_dump(mode=info.mode, exclude_unset=True)}

    def with_defaults(self, outer: Settings, data: Dataset) -> Self:
        """The stage with the values of its own that it would derive from the table if it ran alone."""
        derived = self.settings.model_copy(update=_shared(outer)).defaults_for(data)
        own = {key: value for key, value in derived.items() if key not in _SHARED}
        return self.model_copy(update={"settings": self.settings.model_copy(update=own)})

    def check(self, outer: Settings, data: Dataset, *, capped: bool = True) -> None:
        """Raise InputError if this stage cannot run on all of the table."""
        available, constraints = outer.constraints(data)
        data = data.columns(available)
        limits = constraints if capped else replace(constraints, largest=data.n_features, max_cost=inf)
        self._within(outer, data, self._limited(limits)).check(data)

    def run(
        self,
        problem: Problem,
        outer: Settings,
        features: np.ndarray,
        limits: Constraints,
        budget: float,
        rng: np.random.Generator,
    ) -> Selection:
        """Choose among `features`. The stage's own max_evaluations replaces `budget`."""
        part, widen = problem.narrow(features, self._limited(limits), self.settings.max_evaluations or budget)
        settings = within_budget(self._within(outer, part.data, part.constraints), part.remaining)
        settings.check(part.data)
        self._note_presets(problem, outer)
        try:
            chosen = find_algorithm(self.name).run(part, settings, rng)
        except NoCandidate:
            if part.evaluations or part.remaining == inf:
                raise
            chosen = Selection(part.repair(np.ones((1, part.n_features), dtype=bool), rng)[0])  # no budget
        return replace(chosen, mask=widen(as_masks(chosen.mask)), front=())

    def _limited(self, limits: Constraints) -> Constraints:
        """With the stage's own sizes, as far as they lie within these limits."""
        own = [self.settings.min_features, self.settings.max_features or limits.largest]
        smallest, largest = np.clip(own, limits.smallest, limits.largest).tolist()
        return replace(limits, smallest=smallest, largest=largest)

    def _within(self, outer: Settings, data: Dataset, limits: Constraints) -> Settings:
        """The stage's settings, with those that it takes from around it."""
        return self.settings.model_copy(update=_shared(outer) | as_settings(limits, data.names))

    def _note_presets(self, problem: Problem, outer: Settings) -> None:
        presets = (
            key for key in _SHARED if getattr(self.settings, key) != Settings.model_fields[key].default
        )
        if lapsed := [key for key in presets if getattr(self.settings, key) != getattr(outer, key)]:
            note = f"{self.name}'s defaults for {', '.join(lapsed)} do not apply inside another algorithm."
            if note not in problem.notes:
                problem.notes.append(note)


def _shared(outer: Settings) -> dict[str, Any]:
    return {key: getattr(outer, key) for key in _SHARED}
