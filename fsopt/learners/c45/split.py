"""How C4.5 chooses a node's test by gain ratio, and partitions the node's rows among the branches.

`columns` is the training table, (features, rows). A categorical feature holds codes from 0 to `arity - 1`,
and a numeric one has arity 0. NaN is a missing value. Entropies are in bits, multiplied by the total weight.
"""

import numpy as np

from fsopt.jit import kernel

EPSILON = 1e-6  # weights and gains this close count as equal, so that rounding never decides a choice

_XLOGX = np.arange(4096) * np.log2(np.arange(4096).clip(1))


@kernel
def _xlogx(x: float) -> float:
    """x log2 x. Most weights are small integers, for which it uses a lookup table."""
    whole = int(x)
    if whole == x and 0 <= whole < len(_XLOGX):
        return _XLOGX[whole]
    return x * np.log2(x) if x > EPSILON else 0.0


@kernel
def _entropy(counts: np.ndarray) -> float:
    total = terms = 0.0
    for count in counts:
        total, terms = total + count, terms + _xlogx(count)
    return _xlogx(total) - terms


@kernel
def _numeric_test(
    values: np.ndarray, y: np.ndarray, weights: np.ndarray, rows: np.ndarray, total: float, min_leaf: float,
    counts: np.ndarray,
) -> tuple[float, float, float]:  # fmt: skip
    """The best cut's information gain, split information and midpoint. `rows` are sorted, none missing."""
    left, right = counts[0], counts[1]
    left[:], right[:] = 0.0, 0.0
    known = 0.0
    for row in rows:
        right[y[row]] += weights[row]
        known += weights[row]
    min_leaf = max(min_leaf, min(0.1 * known / len(right), 25.0)) - EPSILON
    before = _entropy(right)
    terms = _xlogx(known) - before  # the sum of x log x over the class counts of both branches
    below = 0.0  # the weight of the left branch
    cuts, best, best_below, midpoint = 0, 0.0, 0.0, 0.0
    for i in range(len(rows) - 1):
        label, weight, value, following = y[rows[i]], weights[rows[i]], values[rows[i]], values[rows[i + 1]]
        terms -= _xlogx(left[label]) + _xlogx(right[label])
        left[label], right[label], below = left[label] + weight, right[label] - weight, below + weight
        terms += _xlogx(left[label]) + _xlogx(right[label])
        if value < following and below >= min_leaf and known - below >= min_leaf:
            cuts += 1
            gain = before - (_xlogx(below) + _xlogx(known - below) - terms)
            if gain > best + EPSILON * total:
                best, best_below = gain, below
                midpoint = value + (following - value) * (0.5 + EPSILON)  # a value halfway goes left
                if midpoint >= following:  # adjacent floats
                    midpoint = value
    split_info = _xlogx(total) - _xlogx(best_below) - _xlogx(known - best_below) - _xlogx(total - known)
    gain = best - np.log2(max(cuts, 1))  # release 8's MDL penalty for choosing among many thresholds
    return gain if gain > EPSILON * total else np.nan, split_info, midpoint


@kernel
def _categorical_test(
    values: np.ndarray, y: np.ndarray, weights: np.ndarray, rows: np.ndarray, total: float, min_leaf: float,
    counts: np.ndarray,
) -> tuple[float, float, float]:  # fmt: skip
    """As `_numeric_test`, for one branch per category."""
    branch, overall = counts[0], counts[1]
    branch[:], overall[:] = 0.0, 0.0
    known, size, after, split_info, n_large = 0.0, 0.0, 0.0, _xlogx(total), 0
    for i, row in enumerate(rows):
        branch[y[row]] += weights[row]
        overall[y[row]] += weights[row]
        size += weights[row]
        if i + 1 == len(rows) or values[rows[i + 1]] != values[row]:
            known, after, split_info = known + size, after + _entropy(branch), split_info - _xlogx(size)
            n_large += size >= min_leaf - EPSILON
            branch[:], size = 0.0, 0.0
    return _entropy(overall) - after if n_large >= 2 else np.nan, split_info - _xlogx(total - known), 0.0


@kernel
def best_test(
    columns: np.ndarray, arity: np.ndarray, averaged: np.ndarray, y: np.ndarray, weights: np.ndarray,
    order: np.ndarray, n_classes: int, min_leaf: float,
) -> tuple[int, float]:  # fmt: skip
    """Return the feature to test, or -1, and the midpoint of its cut.

    `order` is the node's rows sorted by each feature, missing values last. `weights` is indexed by row. At
    least two branches must get a weight of `min_leaf`. The test with the highest gain ratio wins, among those
    with at least average gain. Only the features marked in `averaged` count towards that average.
    """
    total = 0.0
    for row in order[0]:
        total += weights[row]
    counts, tests = np.empty((2, n_classes)), np.empty((len(columns), 3))
    gains, usable = 0.0, 0
    for a in range(len(columns)):
        known = order.shape[1]
        while known and np.isnan(columns[a, order[a, known - 1]]):
            known -= 1
        if arity[a]:
            test = _categorical_test(columns[a], y, weights, order[a, :known], total, min_leaf, counts)
        else:
            test = _numeric_test(columns[a], y, weights, order[a, :known], total, min_leaf, counts)
        tests[a, 0], tests[a, 1], tests[a, 2] = test
        if averaged[a] and not np.isnan(test[0]):
            gains, usable = gains + test[0], usable + 1
    best, best_ratio = -1, 0.0
    for a in range(len(columns) if usable else 0):
        gain, split_info = tests[a, 0], tests[a, 1]
        if gain >= gains / usable - 1e-3 * total and gain > (best_ratio + EPSILON) * split_info:
            best, best_ratio = a, gain / split_info
    return best, tests[best, 2]


@kernel
def branch_rows(
    values: np.ndarray, threshold: float, branch: int, y: np.ndarray, rows: np.ndarray, weights: np.ndarray,
    n_classes: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """The rows that go down one branch, their weights, and the weight of each class.

    A categorical test has the threshold NaN. A row whose value is missing goes down every branch as a
    fractional case, in proportion to the branch's weight among the rows with known values.
    """
    taken = known = 0.0
    for i, row in enumerate(rows):
        if not np.isnan(values[row]):
            known += weights[i]
            taken += weights[i] * _follows(values[row], threshold, branch)
    share = taken / known if known else 1.0 * (branch == 0)
    kept, kept_weights, counts = np.empty(len(rows), rows.dtype), np.empty(len(rows)), np.zeros(n_classes)
    end = 0
    for i, row in enumerate(rows):
        weight = weights[i] * (share if np.isnan(values[row]) else _follows(values[row], threshold, branch))
        if weight > 0:
            kept[end], kept_weights[end], end = row, weight, end + 1
            counts[y[row]] += weight
    return kept[:end].copy(), kept_weights[:end].copy(), counts


@kernel
def _follows(value: float, threshold: float, branch: int) -> bool:
    return value == branch if np.isnan(threshold) else (value > threshold) == branch
