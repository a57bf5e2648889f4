"""Settles, once, what settings leave to the table or the budget. Every entry point comes through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from fsopt.algorithms.registry import Algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.errors import InputError
from fsopt.hashing import seeded
from fsopt.learners.own.trial import with_form
from fsopt.learners.recipe import weights_classes
from fsopt.learners.registry import LEARNERS
from fsopt.scoring.settings import Settings

_IMBALANCE = 2  # a class with over this many times the rows of the next is hard to beat by accuracy
FEWEST_ITERATIONS = 10  # that a default population leaves room for in a budget


@dataclass(frozen=True, eq=False)
class Setup:
    """An algorithm made ready for one table. `where` is a job's repeat and fold, or nothing for all rows."""

    algorithm: Algorithm
    settings: Settings
    seed: int
    added: dict[str, str]  # the settings that a rare class called for
    notes: tuple[str, ...]  # sentences on what was settled, where that may surprise

    def inner_seed(self, *where: int) -> int:
        """The same for every algorithm and run, so that all are given one fitness function."""
        return int(seeded(self.seed, "inner folds", *where).integers(2**32))

    def inner_splits(self, data: Dataset, *where: int) -> list[Split]:
        return self.settings.inner_splits(data, self.inner_seed(*where))

    def search_rng(self, *where: int, run: int = 0) -> np.random.Generator:
        """No label is in the seed: renaming a file or an entry changes no result."""
        return seeded(self.seed, "search", self.algorithm.name, *where, *(["run", run] if run else []))


def resolve(
    algorithm: Algorithm, settings: Settings, data: Dataset, seed: int, columns: Sequence[str] = ()
) -> Setup:
    """Spell out the settings for this table, or raise InputError if they do not suit it.

    `columns` are those that the positions in a user's estimator count; by default the features.
    """
    _check_classes_count(data)
    settings = settings.model_copy(update=settings.defaults_for(data))
    settings = _with_blend_tuned(settings)
    fair, notes = _for_rare_classes(settings, data)
    settings = settings.model_copy(update=fair)
    metric = settings.find_metric(data)
    settings = settings.model_copy(update={"metric": metric.scorer or metric.name})
    settings = within_budget(settings, settings.max_evaluations or inf)
    settings = with_forms(settings, data, columns or data.names)
    settings.check(data)
    if data.weights is not None and not settings.recipe(data).takes_weights:
        notes += (
            f"Learner {settings.learner.label} takes no row weights, so they count in its scores only.",
        )
    return Setup(algorithm, settings, seed, fair, notes)


def with_forms(settings: Settings, data: Dataset, columns: Sequence[str]) -> Settings:
    """The settings, with the form in which each of the user's own estimators takes this table."""
    if not any(learner.is_own for learner in settings.learners):
        return settings
    own = with_form(settings.learner, data, settings.scale, columns)
    others = tuple(
        own if learner == settings.learner else with_form(learner, data, settings.scale, columns)
        for learner in settings.evaluate_with
    )
    return settings.model_copy(update={"learner": own, "evaluate_with": others})


def has_rare_class(data: Dataset) -> bool:
    second, largest = np.sort(np.bincount(data.y, data.weights, minlength=2))[-2:]
    return bool(largest > _IMBALANCE * second)


def within_budget(settings: Settings, budget: float) -> Settings:
    """The settings with the budget in place of their default limits, for any algorithm that has such keys.

    Only this module asks whether a value was typed: as the manual says, a limit that the user sets holds.
    """
    if budget == inf:
        return settings
    unset, limits = type(settings).model_fields.keys() - settings.model_fields_set, {}
    size = getattr(settings, "swarm_size", None)
    if size and "swarm_size" in unset:
        limits["swarm_size"] = size = min(size, max(2, int(budget) // FEWEST_ITERATIONS))
    limits |= {"iterations": max(1, ceil(budget / (size or 1))), "patience": max(1, int(budget))}
    return settings.model_copy(update={key: value for key, value in limits.items() if key in unset})


def _check_classes_count(data: Dataset) -> None:
    """Learners disagree on a class that weighs nothing: some leave it out, some keep it, and an SVM fails."""
    if data.classes is None or data.weights is None:
        return
    if not (totals := np.bincount(data.y, data.weights)).all():
        raise InputError(
            f"{data.name}: every row of the class {str(data.classes[totals.argmin()])!r} has the weight 0. "
            "Remove those rows, or give them weight."
        )


def _with_blend_tuned(settings: Settings) -> Settings:
    """The blend is tuned unless the user says no: that costs little more than weighing its members."""
    kind = LEARNERS.get(settings.learner.name or "")
    is_open = kind is not None and kind.blends and "tune" not in settings.model_fields_set
    return settings.model_copy(update={"tune": True}) if is_open else settings


def _for_rare_classes(settings: Settings, data: Dataset) -> tuple[dict[str, str], tuple[str, ...]]:
    """A fair metric and class weights, where one class dwarfs the next and neither is set; and a note.

    An estimator that the user built is not altered.
    """
    if data.classes is None or not has_rare_class(data):
        return {}, ()
    counts = np.bincount(data.y, data.weights)
    added = {"metric": "balanced_accuracy"} if settings.metric is None else {}
    fair = bool(added) or settings.find_metric(data).weighs_classes
    if (
        fair
        and settings.class_weight is None
        and settings.learner.instance is None
        and _all_weigh_classes(settings, data)
    ):
        added["class_weight"] = "balanced"
    note = (
        f"{counts.max() / counts.sum():.0%} of the rows are {str(data.classes[counts.argmax()])!r}, so each "
        f"class is given equal weight ({', '.join(f'{key}={value}' for key, value in added.items())})."
    )
    return added, (note,) if added else ()


def _all_weigh_classes(settings: Settings, data: Dataset) -> bool:
    return all(weights_classes(learner.estimator(data.task)) for learner in settings.learners)
