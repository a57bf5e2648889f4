"""An algorithm nested in another: an entry of `stages`, `search` or `voters`."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, SerializationInfo, model_serializer, model_validator

from fsopt.algorithms import plugin
from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.resolve import within_budget
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.limits import as_settings, size_limit
from fsopt.scoring.problem import NoCandidate, Problem, Selection, as_masks
from fsopt.scoring.settings import Settings

# All stages share one cache of scores and one history, so these scoring settings must be the same for all.
_PER_STAGE = ("min_features", "max_features", "max_evaluations", "threshold")
_SHARED = [key for key in Settings.model_fields if key not in _PER_STAGE]


class Stage(BaseModel):
    """Written as an algorithm's name, or as a mapping of `name` and settings specific to that algorithm."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    settings: Settings

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        given = dict(value) if isinstance(value, dict) else {"name": value}
        if not isinstance(name := given.pop("name", None), str):
            raise InputError("expected an algorithm's name, or a mapping such as {name: anova, size: 100}.")
        settings_class = find_algorithm(name).settings
        for key in given:
            if key in _SHARED:
                raise InputError(f"`{key}` cannot be set for {name} alone. Set it in the enclosing entry.")
            if key not in settings_class.model_fields:
                valid = [known for known in settings_class.model_fields if known not in _SHARED]
                raise InputError(f"{name} takes no {key!r}. {suggestion(str(key), valid)}")
        return {"name": name, "settings": settings_class.model_validate(given)}

    @model_serializer
    def _serialise(self, info: SerializationInfo) -> dict[str, Any]:
        return {"name": self.name, **self.settings.model_dump(mode=info.mode, exclude_unset=True)}

    def check(self, outer: Settings, data: Dataset, *, capped: bool = True) -> None:
        """Raise InputError if this stage cannot run on the whole table."""
        available, constraints = outer.constraints(data)
        data = data.columns(available)
        limits = constraints if capped else replace(constraints, largest=data.n_features, max_cost=inf)
        self._merged_settings(outer, data, self._tighten(limits)).check(data)

    def run(
        self,
        problem: Problem,
        outer: Settings,
        features: np.ndarray,
        limits: Constraints,
        budget: float,
        rng: np.random.Generator,
    ) -> Selection:
        """Select from `features`. If the stage sets max_evaluations, that replaces `budget`."""
        budget = self.settings.max_evaluations or budget
        inner, widen = problem.subproblem(features, self._tighten(limits), budget)
        settings = within_budget(self._merged_settings(outer, inner.data, inner.constraints), inner.remaining)
        settings.check(inner.data)
        plugin.prepare(inner, settings)
        self._note_ignored_defaults(problem, outer)
        try:
            chosen = find_algorithm(self.name).run(inner, settings, rng)
        except NoCandidate:
            if inner.evaluations or inner.remaining == inf:
                raise
            chosen = Selection(inner.repair(np.ones((1, inner.n_features), dtype=bool), rng)[0])  # no budget
        if "discoveries" in chosen.details and not features.all():
            problem.notes.append(
                f"{self.name} saw only features that were chosen on the same rows, so its error rate does "
                "not hold and no discoveries are stated. Run it alone for those."
            )
            chosen = replace(chosen, details={})
        order = widen(np.ones(inner.n_features, dtype=bool)).nonzero()[0][list(chosen.order)]
        return replace(chosen, mask=widen(as_masks(chosen.mask)), front=(), order=order)

    def _tighten(self, limits: Constraints) -> Constraints:
        """`limits`, tightened by the stage's min_features and max_features."""
        sizes = [self.settings.min_features, size_limit(self.settings.max_features, len(limits.keep))]
        smallest, largest = np.clip(sizes, limits.smallest, limits.largest).tolist()
        return replace(limits, smallest=smallest, largest=largest)

    def _merged_settings(self, outer: Settings, data: Dataset, limits: Constraints) -> Settings:
        """The stage's settings, with the scoring settings of the outer algorithm and these limits."""
        settings = self.settings.model_copy(update=_shared_settings(outer) | as_settings(limits, data.names))
        return settings.model_copy(update=settings.defaults_for(data))

    def _note_ignored_defaults(self, problem: Problem, outer: Settings) -> None:
        own = _shared_settings(self.settings)
        presets = [key for key in _SHARED if own[key] != Settings.model_fields[key].default]
        if ignored := ", ".join(key for key in presets if own[key] != getattr(outer, key)):
            note = f"{self.name}'s defaults for {ignored} do not apply inside another algorithm."
            if note not in problem.notes:
                problem.notes.append(note)


def _shared_settings(outer: Settings) -> dict[str, Any]:
    return {key: getattr(outer, key) for key in _SHARED}
