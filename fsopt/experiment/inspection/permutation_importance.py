"""Permutation importance: how far a fold's test score falls when one column is shuffled."""

import numpy as np

from fsopt.algorithms.final_model import has_class_scores
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.inspection.collinearity import Collinearity
from fsopt.experiment.inspection.model_probe import MAX_COLUMNS, Change, ModelProbe
from fsopt.experiment.inspection.record import FoldImportance
from fsopt.experiment.inspection.utils import balanced_rows
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import METRICS, Metric

_ROWS = (200, 4000)  # the fewest and most rows per column; a tight budget measures fewer columns instead
_SHUFFLED_ROWS, _MAX_SHUFFLES = 900, 5  # a small fold is shuffled several times, to reduce the variance
_BLOCKS = 12  # blocks of rows that the jackknife leaves out in turn


def importance_metric(metric: Metric, data: Dataset, probe: ModelProbe) -> Metric:
    """The search's metric, or for two classes AUC, which also registers changes that flip no label."""
    if data.n_classes == 2 and has_class_scores(probe.model):
        return METRICS["roc_auc"]
    return metric if metric.name in METRICS else METRICS["accuracy" if data.n_classes else "r2"]


def permutation_importance(
    probe: ModelProbe,
    train: Dataset,
    test: Dataset,
    order: np.ndarray,
    metric: Metric,
    rng: np.random.Generator,
) -> dict[str, FoldImportance]:
    """The importances of the first columns of `order`. `train` and `test` hold the model's columns."""
    budget = probe.budget(test)
    columns = order[: np.clip(budget // min(test.n_rows, _ROWS[0]), 1, MAX_COLUMNS)].tolist()
    sample = test.rows(_sample(test, int(np.clip(budget // len(columns), *_ROWS)), metric, rng))
    shuffles = np.clip(min(_SHUFFLED_ROWS, budget // len(columns)) // sample.n_rows, 1, _MAX_SHUFFLES)
    permutations = [rng.choice(test.n_rows, sample.n_rows, replace=False) for _ in range(shuffles)]
    changes: list[Change] = [(0, sample.X[:, 0])]
    collinearity = Collinearity(train, columns)
    for j in columns:
        residuals = collinearity.residual(test.X, j)
        changes += [(j, collinearity.with_residual(sample.X, j, residuals[rows])) for rows in permutations]
    outputs = probe.perturbed_outputs(sample, changes, metric.response)

    def score_drops(rows: np.ndarray) -> np.ndarray:
        scores = metric(GroundTruth.of(sample, rows), outputs[:, rows])
        return np.asarray(scores[0] - scores[1:].reshape(len(columns), -1).mean(axis=1))

    # A block jackknife gives a standard error for any metric.
    blocks = _jackknife_blocks(sample, rng)
    jackknife = np.array([score_drops((blocks != block).nonzero()[0]) for block in np.unique(blocks)])
    n_blocks = len(jackknife)
    values, errors = score_drops(np.arange(sample.n_rows)), np.sqrt((n_blocks - 1) * jackknife.var(axis=0))
    if metric.weighs_classes:  # then only the blocks that hold the rarest class are informative
        n_blocks = min(len(np.unique(blocks[sample.y == k])) for k in np.unique(sample.y))
    return {
        test.names[j]: FoldImportance(
            value=value,
            error=error if n_blocks > 1 and error >= 0 else None,
            blocks=n_blocks,
            collinear=j in collinearity,
        )
        for j, value, error in zip(columns, values, errors, strict=True)
        if np.isfinite(value)
    }


def _sample(test: Dataset, size: int, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows, equally many of each class if the metric does not depend on class proportions."""
    if test.n_rows <= size or metric.name not in ("roc_auc", "balanced_accuracy"):
        return sample_rows(test, size, rng)
    return np.sort(balanced_rows(test, -(-size // test.n_classes), rng))


def _jackknife_blocks(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Each row's block. Dependent rows, of one group or close in time, go into the same block."""
    if data.groups is not None and len(np.unique(data.groups)) > 1:
        return np.asarray(np.unique(data.groups, return_inverse=True)[1] % _BLOCKS)
    if data.times is not None:
        return np.asarray(data.times.argsort(kind="stable").argsort() * _BLOCKS // data.n_rows)
    shuffled = rng.permutation(data.n_rows)
    return np.asarray((np.lexsort((shuffled, data.y)).argsort() if data.n_classes else shuffled) % _BLOCKS)
