"""Find typing errors and placeholders in a regression target, by extreme value theory.

The tail of almost any distribution is close to a generalised Pareto distribution. One is fitted to the values
below a gap, and the values above are errors if it makes so wide a gap all but impossible.
"""

import numpy as np
from scipy.special import softmax

_MAX_ERRORS = 5  # distinct values at each end
_MAX_SHARE = 0.25  # of the rows; more are a second mode
_MIN_VARIANCE = 0.08  # the errors' share of the variance, which is about how far they move R²
_TAIL_ROWS = 100
_ALPHA = 7e-4  # about one in a thousand samples of a heavy-tailed distribution then stops
# The tail's shape over its scale, from an exponential tail to one far heavier than Cauchy's.
_HEAVINESS = np.geomspace(0.01, 30, 30)


def find_outliers(y: np.ndarray) -> np.ndarray:
    """The mask of the values that lie too far beyond the rest to belong to their tail, and that matter."""
    judged = (y != 0) | (np.count_nonzero(y == 0) == 1)  # a zero that repeats is real
    errors = np.zeros(len(y), dtype=bool)
    for signed in (y, -y, y):  # an error at one end can hide a smaller one at the other
        centred = signed - signed[~errors].mean()
        limit = _largest_plausible(centred[judged & ~errors], np.square(centred[~errors]).sum())
        errors |= judged & (centred > limit)
    return errors


def _largest_plausible(values: np.ndarray, sum_of_squares: float) -> float:
    """The largest of the centred `values` that is no error."""
    levels, counts = np.unique(values, return_counts=True)
    for k in range(max(3, len(levels) - _MAX_ERRORS), len(levels)):
        if (
            levels[k] - levels[k - 1] > levels[k - 1] - np.median(levels[:k])
            and counts[k:].sum() <= _MAX_SHARE * len(values)
            and np.count_nonzero(counts[k:] > 1) <= 1  # only a placeholder repeats
            and counts[k:] @ levels[k:] ** 2 > _MIN_VARIANCE * sum_of_squares
            and _gap_probability(levels[:k], counts[:k], levels[k:]) < _ALPHA / (len(levels) - k) ** 2
        ):
            return float(levels[k - 1])
    return np.inf


def _gap_probability(levels: np.ndarray, counts: np.ndarray, beyond: np.ndarray) -> float:
    """The posterior predictive probability that the tail of `levels` leaves so wide a gap below `beyond`."""
    ends = counts.cumsum()
    n = min(_TAIL_ROWS, ends[-1] // 2, ends[-1] - ends[0])
    # Tied values, such as counts, are spread evenly down to the next lower value.
    top = np.interp(np.arange(ends[-1] - n, ends[-1] + 1), ends, levels)
    excess = np.append(top[1:], beyond[0]) - top[0]
    # For the right heaviness these are exponentially distributed, and their rate can be integrated out.
    logs = np.log1p(np.outer(_HEAVINESS, excess / np.median(excess)))
    tail, gap = logs[:, :-1], logs[:, -1] - logs[:, -2]
    total = tail.sum(axis=1) + len(beyond) * tail[:, -1]
    log_prior = -((total / n) ** 2)  # of the shape, which is seldom far above 1
    posterior = softmax(n * np.log(_HEAVINESS / total) - tail.sum(axis=1) + log_prior)
    return float(posterior @ (1 + len(beyond) * gap / total) ** -n)
