"""The chance level: the score of the best constant prediction. In time order, that may be a recent value."""

from collections.abc import Iterator, Sequence

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.experiment.inspection.tally import FoldScore, is_pooled, pooled_score, tally
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import Metric


def best_guess(metric: Metric, data: Dataset, splits: Sequence[Split], *, pool: bool) -> list[FoldScore]:
    """Each fold's score for the way of guessing that does best overall. Empty for a custom scorer."""
    if metric.formula is None:
        return []
    pool, centre, by_fold = pool and is_pooled(metric, data.classes is None), data.y.mean(), []
    for train, test in splits:
        truth, scores = GroundTruth.of(data, test), []
        for constant in (c for rows in _spans(data, train) for c in constants(metric, rows)):
            outputs = np.broadcast_to(constant, (len(test), *np.shape(constant)))
            score = float(metric(truth, outputs[None])[0])
            summary = tally(truth, outputs, centre) if pool else []
            scores.append(FoldScore(score=score if np.isfinite(score) else None, tally=summary))
        by_fold.append(scores)

    def overall(folds: Sequence[FoldScore]) -> float:
        if pool:
            return pooled_score(metric, [fold.tally for fold in folds], data.n_classes, data.positive)
        return sum(fold.score or 0 for fold in folds)

    return list(max(zip(*by_fold, strict=True), key=overall))


def constants(metric: Metric, rows: GroundTruth) -> list[np.ndarray]:
    """The constant outputs that may score best on rows like these."""
    if rows.classes is None:
        return [rows.mean(rows.y), *([np.median(rows.y)] if "absolute" in metric.name else [])]
    prior = rows.class_totals / rows.class_totals.sum()
    if metric.response == "prediction":  # F1 and recall favour the positive class, even if it is rare
        return [prior.argmax(), *([np.array(rows.positive)] if len(prior) == 2 else [])]
    return [prior[1] if metric.response == "rank" and len(prior) == 2 else prior]


def _spans(data: Dataset, train: np.ndarray) -> Iterator[GroundTruth]:
    """The rows that a guess may be learnt from: in time order, the latest 1, 4, 16 and so on."""
    if data.times is None or not len(train):
        # Setting a fold aside can turn the largest class into the second, so classes are counted in all rows.
        yield GroundTruth.of(data, train if len(train) and data.classes is None else slice(None))
        return
    counted = train[data.weights[train] > 0] if data.weights is not None else train
    counted = counted if len(counted) else train
    times = np.sort(data.times[counted])
    for power in range(data.n_rows.bit_length() // 2 + 2):
        yield GroundTruth.of(data, counted[data.times[counted] >= times[-min(4**power, len(times))]])
