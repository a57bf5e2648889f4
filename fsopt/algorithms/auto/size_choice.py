"""Chooses a size from the sizes' cross-validated scores.

The best score is largely luck, and moves a long way with the folds. So each size gets a weight, as in a
posterior distribution, and the choice is their weighted geometric mean.
"""

import numpy as np
from scipy.special import softmax

_NEAR_BEST = 5  # the noise is measured on this many of the best steps between sizes
_WIDE_NOISE = 8  # the wider the table, the more the folds' subsets differ, which the rows' noise leaves out
_WIDE_PRIOR = 0.3  # how firmly a wide table is held to its number of significant features
_CLEAR_STEP = 3.5  # standard errors


def choose_size(
    sizes: np.ndarray, values: np.ndarray, deviations: np.ndarray, width: float, n_significant: int
) -> int:
    """The position of the size to keep, among increasing `sizes` whose penalised scores are `values`.

    `deviations` has a row for each size, whose length is the standard error of its score; the same holds for
    the difference of two rows. `width` is the number of features per row of the table, up to 1.
    """
    if len(sizes) == 1:
        return 0
    step_errors = np.linalg.norm(np.diff(deviations, axis=0), axis=1)
    noise = np.median(step_errors[np.argsort(-np.minimum(values[1:], values[:-1]))[:_NEAR_BEST]])
    # A clear step up, after which no size gains, marks the last feature that matters.
    is_last = (np.diff(values) > _CLEAR_STEP * step_errors) & (values[1:] >= values.max() - noise / 2)
    if is_last.any() and width < 0.5:
        return int(is_last.argmax()) + 1
    temperature = noise * (1 + _WIDE_NOISE * width) + 1e-12
    logs = np.log(sizes)
    log_prior = np.log(np.gradient(logs)) - _WIDE_PRIOR * width * sizes / max(2, n_significant)
    return int(np.abs(logs - softmax(values / temperature + log_prior) @ logs).argmin())
