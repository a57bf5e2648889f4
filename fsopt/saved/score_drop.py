"""Performance monitoring: whether a model scores clearly worse on new rows than was estimated."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.saved.record import Estimate
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import find_metric, model_outputs, score_model

MIN_ROWS = 10
MAX_ROWS = 20_000  # more would cost time and hardly narrow the margin
_STANDARD_ERRORS = 3
_MIN_DROP = 0.02  # the smallest drop that counts, for a score whose maximum is 1
_MIN_ERROR_RISE = 0.05  # the smallest relative rise that counts, for an error metric
_RESAMPLES = 200
_FEW_ROWS = 30


@dataclass(frozen=True)
class NewScore:
    score: float  # NaN if the metric is undefined on these rows
    rows: int
    floor: float  # a score below this counts as a drop; NaN if there are too few rows to tell

    @property
    def dropped(self) -> bool:
        return self.score < self.floor


def check_drop(estimate: Estimate, model: Pipeline, data: Dataset) -> NewScore:
    """Score the model on labelled rows, allowing for sampling noise in that score and in the estimate."""
    rng = np.random.default_rng(0)
    if data.n_rows > MAX_ROWS:
        data = data.rows(rng.choice(data.n_rows, MAX_ROWS, replace=False))
    metric, X = find_metric(estimate.metric, data), data.frame()
    if data.classes is not None and (unknown := data.y == data.n_classes).any():
        if unknown.all():
            raise InputError(f"{data.name}: no label is one that the model knows. Spell them as in training.")
        # The model cannot predict a label that it never saw, so relabel such a row to count as an error.
        wrong = (model_outputs(model, X, "prediction", data.classes) + 1) % data.n_classes
        data = replace(data, y=np.where(unknown, wrong, data.y))

    fold_variance = np.var(estimate.folds, ddof=1) if len(estimate.folds) > 1 else 0.0
    variance = fold_variance * estimate.fold_rows / data.n_rows
    if metric.formula is None:
        (score,) = score_model([metric], model, X, GroundTruth.of(data))
    else:
        outputs = model_outputs(model, X, metric.response, data.classes)[None]
        score = metric(GroundTruth.of(data), outputs)[0]
        draws = (rng.integers(data.n_rows, size=data.n_rows) for _ in range(_RESAMPLES))
        resampled = np.array([metric(GroundTruth.of(data, rows), outputs[:, rows])[0] for rows in draws])
        if (defined := np.isfinite(resampled)).any():
            # The bootstrap understates the variance of a few rows, which may be all right or all wrong.
            rarest = np.unique(data.y, return_counts=True)[1].min() if data.n_classes else data.n_rows
            too_few = (data.n_rows if estimate.metric == "accuracy" else rarest) < _FEW_ROWS
            variance = max(variance if too_few else 0, resampled[defined].var())
    standard_error = np.sqrt(variance + fold_variance / len(estimate.folds))
    min_drop = _MIN_ERROR_RISE * abs(estimate.score) if estimate.metric.startswith("neg_") else _MIN_DROP
    # Of the standard metrics, only accuracy keeps its meaning when a class is absent.
    comparable = estimate.metric == "accuracy" or np.ptp(data.y) > 0
    floor = estimate.score - max(_STANDARD_ERRORS * standard_error, min_drop)
    return NewScore(float(score), data.n_rows, floor if comparable and data.n_rows >= MIN_ROWS else np.nan)
