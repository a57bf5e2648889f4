"""Helpers of the inspection methods. Stored values are trimmed and rounded, so that they reveal no row."""

from collections.abc import Callable

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.scoring.metrics import Metric

MIN_COUNT = 5  # a value or a cell with fewer rows than this could identify one of them
_BLOCKS, _TIME_BLOCKS = 30, 10


def trim_extremes(values: np.ndarray) -> np.ndarray:
    """The sorted values, without those at each end that fewer than `MIN_COUNT` rows reach."""
    return np.sort(values)[MIN_COUNT - 1 : 1 - MIN_COUNT]


def round_to_step(values: np.ndarray, step: float) -> np.ndarray:
    """Round to the largest power of ten that is at most `step`, or not at all if `step` is 0."""
    return values.round(-int(np.floor(np.log10(step)))) + 0.0 if step > 0 else values


def balanced_rows(data: Dataset, per_class: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of up to `per_class` random rows of each class."""
    shuffled = [rng.permutation((data.y == k).nonzero()[0]) for k in range(data.n_classes)]
    return np.concatenate([rows[:per_class] for rows in shuffled])


def jackknife(
    statistic: Callable[[np.ndarray], np.ndarray], data: Dataset, metric: Metric
) -> tuple[np.ndarray, np.ndarray, int]:
    """A statistic of the rows, its standard error by the block jackknife, and the blocks behind that error.

    Dependent rows, of one group or close in time, go into the same block.
    """
    if data.groups is not None and len(np.unique(data.groups)) > 1:
        blocks = np.unique(data.groups, return_inverse=True)[1] % _BLOCKS
    elif data.times is not None:
        blocks = data.times.argsort(kind="stable").argsort() * _TIME_BLOCKS // data.n_rows
    else:
        places = data.y.argsort(kind="stable").argsort() if data.n_classes else np.arange(data.n_rows)
        blocks = places % _BLOCKS
    left_out = np.array([statistic(np.flatnonzero(blocks != block)) for block in np.unique(blocks)])
    count = len(left_out)
    errors = np.sqrt((count - 1) * left_out.var(axis=0))
    if metric.weighs_classes:  # then only the blocks that hold the rarest class are informative
        count = min(len(np.unique(blocks[data.y == k])) for k in np.unique(data.y))
    return statistic(np.arange(data.n_rows)), errors, count
