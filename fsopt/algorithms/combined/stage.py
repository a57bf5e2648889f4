"""An algorithm inside another: an entry of `stages`, `search` or `voters`."""

from math import inf
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, SerializationInfo, model_serializer, model_validator

from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.resolve import within_budget
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion
from fsopt.scoring.problem import NoCandidate, Problem, Selection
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

    def check(self, outer: Settings, data: Dataset, *, capped: bool = True) -> None:
        """Raise InputError if this stage cannot run on all of the table."""
        available, constraints = outer.constraints(data)
        sizes = self._sizes(constraints.smallest, constraints.largest if capped else int(available.sum()))
        self._within(outer, data.columns(available), constraints.keep, sizes).check(data.columns(available))

    def run(
        self,
        problem: Problem,
        outer: Settings,
        features: np.ndarray,
        sizes: tuple[int, int],
        budget: float,
        rng: np.random.Generator,
    ) -> Selection:
        """Choose among `features`. The stage's own max_evaluations replaces `budget`."""
        part, widen = problem.narrow(
            features, sizes=self._sizes(*sizes), budget=self.settings.max_evaluations or budget
        )
        allowed = part.constraints
        settings = self._within(outer, part.data, allowed.keep, (allowed.smallest, allowed.largest))
        settings = within_budget(settings, part.remaining)
        settings.check(part.data)
        self._note_presets(problem, outer)
        try:
            chosen = find_algorithm(self.name).run(part, settings, rng)
        except NoCandidate:
            if part.evaluations or part.remaining == inf:
                raise
            chosen = Selection(part.repair(np.ones((1, part.n_features), dtype=bool), rng)[0])  # no budget
        return Selection(widen(np.asarray(chosen.mask, dtype=bool)), chosen.genes, chosen.details)

    def _sizes(self, smallest: int, largest: int) -> tuple[int, int]:
        """The stage's own limits, as far as they lie within these."""
        low, high = np.clip(
            [self.settings.min_features, self.settings.max_features or largest], smallest, largest
        )
        return int(low), int(high)

    def _within(self, outer: Settings, data: Dataset, keep: np.ndarray, sizes: tuple[int, int]) -> Settings:
        """The stage's settings, with those that it takes from around it."""
        kept = tuple(data.names[j] for j in keep.nonzero()[0])
        limits = {"keep": kept, "drop": (), "min_features": sizes[0], "max_features": sizes[1]}
        return self.settings.model_copy(update={key: getattr(outer, key) for key in _SHARED} | limits)

    def _note_presets(self, problem: Problem, outer: Settings) -> None:
        presets = (
            key for key in _SHARED if getattr(self.settings, key) != Settings.model_fields[key].default
        )
        if lapsed := [key for key in presets if getattr(self.settings, key) != getattr(outer, key)]:
            note = f"{self.name}'s defaults for {', '.join(lapsed)} do not apply inside another algorithm."
            if note not in problem.notes:
                problem.notes.append(note)
