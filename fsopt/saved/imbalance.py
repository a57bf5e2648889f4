"""Defaults for a table on which always guessing one class would score well."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.learners.recipe import weights_classes
from fsopt.scoring.metrics import find_metric
from fsopt.scoring.settings import Settings


def imbalance_defaults(settings: Settings, data: Dataset) -> tuple[dict[str, str], list[str]]:
    """The settings to add if one class has over twice the rows of the next, and a sentence that says so.

    Whatever the user or a preset has set stands, and an estimator that the user built is not altered.
    """
    if data.classes is None:
        return {}, []
    counts = np.bincount(data.y, minlength=2)
    second, largest = np.sort(counts)[-2:]
    if largest <= 2 * second:
        return {}, []
    added = {"metric": "balanced_accuracy"} if settings.metric is None else {}
    learners = (settings.learner, *settings.evaluate_with)
    if (
        settings.class_weight is None
        and find_metric(settings.metric or added["metric"], data).weighs_classes
        and settings.learner.instance is None
        and all(weights_classes(learner.estimator(data.task)) for learner in learners)
    ):
        added["class_weight"] = "balanced"
    note = (
        f"{largest / data.n_rows:.0%} of the rows are {str(data.classes[counts.argmax()])!r}, so each "
        f"class is given equal weight ({', '.join(f'{key}={value}' for key, value in added.items())})."
    )
    return added, [note] if added else []
