"""A fold's predictions for its test rows, as curves and counts."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from fsopt.data.dataset import Dataset
from fsopt.experiment.questions.record import CHANCES, FALSE_ALARMS, RECALLS, Density, Ranking
from fsopt.experiment.questions.values import bulk

_SIDE = (12, 30)  # cells along an axis: about the root of the table's rows, within these limits
_TAIL = 0.005  # the share of a long table's values that may lie beyond each end of the axes


def sample(test: Dataset, size: int, rng: np.random.Generator) -> Dataset:
    """At most `size` rows, half from each of two classes, weighted to stand for all."""
    if test.n_rows <= size:
        return test
    rows = np.concatenate([rng.permutation((test.y == k).nonzero()[0])[: size // 2] for k in range(2)])
    test, counts = test.rows(rows), np.bincount(test.y, minlength=2)
    weights = (counts / counts.clip(1, size // 2))[test.y]
    return replace(test, weights=weights if test.weights is None else weights * test.weights)


def ranking(test: Dataset, ranks: np.ndarray, chances: np.ndarray | None) -> Ranking | None:
    """From scores that rise with class 1, and (rows, 2) probabilities. None unless both classes are there."""
    positive, ranks = test.y == test.positive, ranks if test.positive else -ranks
    weights = np.ones(test.n_rows) if test.weights is None else test.weights
    if not (weights[positive].any() and weights[~positive].any() and np.isfinite(ranks).all()):
        return None
    alarms, found, _ = roc_curve(positive, ranks, sample_weight=weights)
    precision, recall, _ = precision_recall_curve(positive, ranks, sample_weight=weights)
    reached = recall[::-1].searchsorted(np.array(RECALLS) - 1e-12)
    return Ranking(
        found=np.interp(FALSE_ALARMS, alarms, found).round(4).tolist(),
        precision=precision[::-1][reached].round(4).tolist(),
        calibration=[] if chances is None else _calibration(positive, chances[:, test.positive], weights),
    )


def density(table: Dataset, test: Dataset, predictions: np.ndarray) -> Density | None:
    """The axes come from the whole table, so that the folds' counts add up. None if it is too short."""
    if len(inner := bulk(table.y)) < 2 or not np.ptp(ends := np.quantile(inner, [_TAIL, 1 - _TAIL])):
        return None
    step = 10 ** np.floor(np.log10(np.ptp(ends) / 15))
    low, high = (float(f"{end * step:.12g}") for end in (ends[0] // step - 0.5, ends[1] // step + 1.5))
    side = int(np.clip(np.sqrt(table.n_rows), *_SIDE))
    pairs = np.c_[test.y, predictions][np.isfinite(predictions)]
    cells = ((pairs - low) / (high - low) * side).clip(0, side - 1).astype(int)
    counts = np.column_stack(np.unique(cells, axis=0, return_counts=True))
    return Density(low=low, high=high, side=side, counts=counts.tolist())


def _calibration(
    positive: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> list[tuple[float, float, float]]:
    """The weights count as so many rows as would be equally precise."""
    weights = weights * weights.sum() / (weights @ weights)
    bins = np.searchsorted(CHANCES[1:-1], chances, "right")
    sums = [np.bincount(bins, weights * each, len(CHANCES) - 1) for each in (1, positive, chances)]
    return list(map(tuple, np.round(sums, 2).T.tolist()))
