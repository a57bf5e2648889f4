"""Fills in the settings that depend on the table or the budget. Every entry point calls `resolve` once."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from fsopt.algorithms import plugin
from fsopt.algorithms.registry import Algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.errors import InputError
from fsopt.hashing import seeded_rng
from fsopt.learners.external.trial_fit import with_input_format
from fsopt.learners.recipe import supports_class_weight
from fsopt.scoring.metrics import has_rare_class
from fsopt.scoring.settings import Settings

MIN_ITERATIONS = 10  # a default population is shrunk until the budget allows this many iterations


@dataclass(frozen=True, eq=False)
class Setup:
    """An algorithm and its settings for one table. `where` is a job's repeat and fold; empty for all rows."""

    algorithm: Algorithm
    settings: Settings
    seed: int
    added: dict[str, str]  # the settings that were added because the classes are imbalanced
    notes: tuple[str, ...]  # tell the user of any resolved setting that may surprise

    def inner_seed(self, *where: int) -> int:
        """The seed of the inner folds. All algorithms and runs share it, and so one fitness function."""
        return int(seeded_rng(self.seed, "inner folds", *where).integers(2**32))

    def inner_splits(self, data: Dataset, *where: int) -> list[Split]:
        return self.settings.inner_splits(data, self.inner_seed(*where))

    def search_rng(self, *where: int, run: int = 0) -> np.random.Generator:
        """The search's random generator. Renaming a file or a config entry does not change its seed."""
        return seeded_rng(self.seed, "search", self.algorithm.name, *where, *(["run", run] if run else []))


def resolve(
    algorithm: Algorithm, settings: Settings, data: Dataset, seed: int, columns: Sequence[str] = ()
) -> Setup:
    """Fill in the settings for this table, or raise InputError if they do not suit it.

    `columns` are the names that column indices in an external estimator refer to; by default the features.
    """
    _check_class_weights(data)
    settings = settings.model_copy(update=settings.defaults_for(data))
    added, notes = _imbalance_defaults(settings, data)
    settings = settings.model_copy(update=added)
    metric = settings.find_metric(data)
    settings = settings.model_copy(update={"metric": metric.scorer or metric.name})
    settings = within_budget(settings, settings.max_evaluations or inf)
    settings = with_input_formats(settings, data, columns or data.names)
    settings.check(data)
    if data.weights is not None and not settings.recipe(data).takes_weights:
        notes += (
            f"Learner {settings.learner.label} takes no row weights, so they count in its scores only.",
        )
    return Setup(algorithm, settings, seed, added, notes)


def with_input_formats(settings: Settings, data: Dataset, columns: Sequence[str]) -> Settings:
    """The settings, with the input format that each external estimator needs for this table."""
    if not any(learner.is_external for learner in settings.learners):
        return settings
    main = with_input_format(settings.learner, data, settings.scale, columns)
    others = tuple(
        main if learner == settings.learner else with_input_format(learner, data, settings.scale, columns)
        for learner in settings.evaluate_with
    )
    return settings.model_copy(update={"learner": main, "evaluate_with": others})


def within_budget(settings: Settings, budget: float) -> Settings:
    """The settings with their default `iterations`, `patience` and `swarm_size` fitted to the budget.

    A value that the user set is never changed, nor are the iterations of a plug-in without a `swarm_size`.
    """
    if budget == inf:
        return settings
    unset, limits = type(settings).model_fields.keys() - settings.model_fields_set, {}
    size = getattr(settings, "swarm_size", None)
    if size and "swarm_size" in unset:
        limits["swarm_size"] = size = min(size, max(2, int(budget) // MIN_ITERATIONS))
    limits |= {"iterations": max(1, ceil(budget / (size or 1))), "patience": max(1, int(budget))}
    if isinstance(settings, plugin.Settings) and not size:
        del limits["iterations"]
    return settings.model_copy(update={key: value for key, value in limits.items() if key in unset})


def _check_class_weights(data: Dataset) -> None:
    """Refuse a class of total weight 0: some learners drop such a class, some keep it, and an SVM fails."""
    if data.classes is None or data.weights is None:
        return
    if not (totals := np.bincount(data.y, data.weights)).all():
        raise InputError(
            f"{data.name}: every row of the class {str(data.classes[totals.argmin()])!r} has the weight 0. "
            "Remove those rows, or give them weight."
        )


def _imbalance_defaults(settings: Settings, data: Dataset) -> tuple[dict[str, str], tuple[str, ...]]:
    """For imbalanced classes, balanced accuracy and class weights where they are unset, and a note on that.

    An estimator instance that the user passed is not changed.
    """
    if data.classes is None or not has_rare_class(data):
        return {}, ()
    counts = np.bincount(data.y, data.weights)
    added = {"metric": "balanced_accuracy"} if settings.metric is None else {}
    metric_is_balanced = bool(added) or settings.find_metric(data).weighs_classes
    if (
        metric_is_balanced
        and settings.class_weight is None
        and settings.learner.instance is None
        and supports_class_weight(settings.learner.estimator(data.task))
    ):
        added["class_weight"] = "balanced"
    rarest = f" and {counts.min() / counts.sum():.1%} are {str(data.classes[counts.argmin()])!r}"
    rarest = rarest if data.n_classes > 2 else ""
    keys = ", ".join(f"{key}={value}" for key, value in added.items())
    note = (
        f"{counts.max() / counts.sum():.0%} of the rows are {str(data.classes[counts.argmax()])!r}{rarest}, "
        f"so each class is given equal weight ({keys})."
    )
    return added, (note,) if added else ()
