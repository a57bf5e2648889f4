"""Permutation importance: how far the score on held-out rows falls when a column of the model is shuffled.

The saved model has seen every row, so its columns and parameters are fitted again in cross-validation, and
the folds' predictions are pooled.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fsopt.algorithms.final_model import has_class_scores
from fsopt.data.dataset import Dataset
from fsopt.data.splits import cross_validation, sample_rows
from fsopt.experiment.inspection.collinearity import collinear_groups
from fsopt.experiment.inspection.model_probe import UNCHANGED, ModelProbe
from fsopt.experiment.inspection.record import MeasuredImportance
from fsopt.experiment.inspection.utils import balanced_rows, jackknife
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import METRICS, Metric

_FOLDS = 5
_ROWS = (200, 1000)  # the fewest and the most test rows of a fold; a tight budget measures fewer columns
_SHUFFLED_ROWS, _MAX_SHUFFLES = 600, 5  # a small fold is shuffled several times, to reduce the variance
_MAX_COLUMNS = 50  # nobody reads about more, one by one


def permutation_importance(
    fit: Callable[[np.ndarray], ModelProbe],
    data: Dataset,
    order: list[int],
    metric: Metric,
    rng: np.random.Generator,
) -> dict[str, MeasuredImportance]:
    """The importances of the first columns of `order`. `fit` fits a model of all of `data` to some rows."""
    folds = []
    for train, test in cross_validation(data, _FOLDS, int(rng.integers(2**32))):
        if len(test) and len(np.unique(data.y[train])) > 1:
            with suppress(ValueError):  # for example, k-NN with fewer training rows than neighbours
                folds.append((fit(train), test))
    if not folds:
        return {}
    probe, donors = folds[0][0], np.concatenate([test for _, test in folds])
    if data.n_classes == 2 and has_class_scores(probe.model):  # AUC also registers changes that flip no label
        metric = METRICS["roc_auc"]
    elif metric.name not in METRICS:
        metric = METRICS["accuracy" if data.n_classes else "r2"]
    budget, fold_rows = probe.budget(data), len(donors) // len(folds)
    columns = order[: np.clip(budget // min(fold_rows, _ROWS[0]), 1, _MAX_COLUMNS)]
    groups = list({group[0]: group for group in collinear_groups(data, columns)}.values())
    size = int(np.clip(budget // len(groups), *_ROWS))
    shuffles = np.clip(min(_SHUFFLED_ROWS, size) // fold_rows, 1, _MAX_SHUFFLES)

    samples, parts = [], []
    for probe, test in folds:
        samples.append(rows := test[_sample(data.rows(test), size, metric, rng)])
        shuffled = rng.choice(donors, (shuffles, len(rows)))
        changes = [(group, data.X[np.ix_(each, group)]) for group in groups for each in shuffled]
        parts.append(probe.perturbed_outputs(data, rows, [UNCHANGED, *changes], metric.response))
    sample, outputs = data.rows(np.concatenate(samples)), np.concatenate(parts, axis=1)

    def score_drops(rows: np.ndarray) -> np.ndarray:
        scores = metric(GroundTruth.of(sample, rows), outputs[:, rows])
        return np.asarray(scores[0] - scores[1:].reshape(len(groups), -1).mean(axis=1))

    values, errors, blocks = jackknife(score_drops, sample, metric)
    return {
        data.names[j]: MeasuredImportance(
            metric=metric.name,
            value=value,
            error=error if blocks > 1 and error > 1e-12 else None,
            blocks=blocks,
            group=[data.names[i] for i in group] if len(group) > 1 else [],
        )
        for group, value, error in zip(groups, values, errors, strict=True)
        for j in group[np.isin(group, columns)]
        if np.isfinite(value)
    }


def _sample(test: Dataset, size: int, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows, equally many of each class if the metric does not depend on class proportions."""
    if test.n_rows <= size or metric.name not in ("roc_auc", "balanced_accuracy"):
        return sample_rows(test, size, rng)
    return np.sort(balanced_rows(test, -(-size // test.n_classes), rng))
