"""Finds a node's best threshold on one column, by Gini impurity or squared error.

Nothing is sorted. The rows at or above each threshold are summed, and a vector of thresholds is scored at
once. A threshold is a rank: the lowest one that goes to the right.
"""

import numpy as np

from fsopt.learners import simd
from fsopt.learners.simd import load, maximum, offset, store, where
from fsopt.learners.structs import Doubles, Ints, Numbers, Struct, inline_kernel, inner_kernel

MAX_BLOCK = 32  # the most thresholds whose sums are taken at once
_LANES = 8  # thresholds that are scored at once


class Splitter(Struct):
    """A fold's training rows, sorted by class, and the current node. Regression has a single class.

    `Numbers` other than `ranks` are float64, or int16 where that is exact, which is faster.
    """

    n_train: int
    gini: int  # 0 for squared error
    min_leaf: int
    max_compared: int  # with more thresholds than this, rows are summed in a histogram
    ranks: Numbers  # (columns, training rows), dense ranks from 1
    targets: Numbers  # per row, the weight times the target, or the weight for classification
    weights: Numbers
    ones: Numbers
    all_ranks: Numbers  # 0, 1, 2 and so on
    # The current node:
    rows: Ints  # in ascending order, so by class
    count: int  # of its training rows, which come before its test rows
    weight: float
    n_classes: int  # those that occur in it
    starts: Ints  # where each begins in `rows`, and where the last ends
    totals: Doubles  # the sum of `targets` in each
    # The current column:
    listed: Ints  # `rows` without those that are known to go left
    listed_starts: Ints
    listed_ranks: Numbers
    occupied: Ints  # a bit per rank
    n_before: Ints  # per word of `occupied`, the bits that are set in earlier words
    right: Numbers  # (classes + 2, `stride`) sums from index 1 on: `targets` by class, `weights`, `ones`
    stride: int
    gains: Doubles  # per threshold


@inner_kernel
def best_threshold(node: Splitter, column: int, left_rank: int) -> tuple[float, int]:
    """The best gain (NaN for a constant column), and the lowest threshold that gives it.

    The rows of `left_rank` always go left, so they need not be summed. No row has the rank 0.
    """
    ranks, rows, starts = offset(node.ranks, column * node.n_train), node.rows, node.starts
    if left_rank:
        rows, starts = _without_rank(node, ranks, left_rank)
    n_classes, n_rows, lowest, highest = node.n_classes, starts[node.n_classes], node.stride, 0
    for i in range(n_rows):
        node.listed_ranks[i] = rank = ranks[rows[i]]
        lowest, highest = min(lowest, rank), max(highest, rank)
    if lowest + (n_rows == node.count) > highest:
        return np.nan, 0

    # Comparing each row with each threshold is faster for small nodes, and a histogram for large ones.
    by_histogram = min(highest - lowest, n_rows) > node.max_compared
    renumbered = by_histogram and highest - lowest > 2 * n_rows
    if renumbered:
        lowest, highest = 1, _renumber(node, ranks, rows, n_rows, highest)
    lowest += n_rows == node.count  # some row must go left
    thresholds, n = offset(node.all_ranks, lowest), highest - lowest + 1
    if n_rows < n and not by_histogram:
        thresholds, n = node.listed_ranks, n_rows
    for k in range(n_classes):
        _sum_right(node, k, node.targets, rows, starts[k], starts[k + 1], thresholds, n, by_histogram)
    if not node.gini:
        _sum_right(node, n_classes, node.weights, rows, 0, n_rows, thresholds, n, by_histogram)
    if node.min_leaf > 1:
        _sum_right(node, n_classes + 1, node.ones, rows, 0, n_rows, thresholds, n, by_histogram)

    best = negated = simd.zeros(np.float64, _LANES) - np.inf
    for t in range(0, n, _LANES):
        allowed = (simd.arange(np.float64, _LANES) < n - t) & (lowest <= _load_floats(thresholds, t))
        gains = where(allowed, _gains(node, t), -np.inf)
        store(node.gains, t, gains)
        best = maximum(gains, best)
    gain = simd.reduce_max(best)
    for t in range(0, n, _LANES):
        is_best = load(node.gains, t, _LANES) == gain
        negated = maximum(negated, where(is_best, 0 - _load_floats(thresholds, t), -np.inf))
    threshold = -int(simd.reduce_max(negated))
    for i in range(n_rows if renumbered else 0):
        if node.listed_ranks[i] == threshold:
            return gain, ranks[rows[i]]
    return gain, threshold


@inline_kernel
def binary_gain(node: Splitter, column: int) -> float:
    """The gain of `best_threshold` for regression on a column of two values, in a single pass."""
    ranks, count, total, weight = offset(node.ranks, column * node.n_train), 0, 0.0, 0.0
    for i in range(node.count):
        row = node.rows[i]
        goes_right = ranks[row] - 1
        count += goes_right
        total, weight = total + goes_right * node.targets[row], weight + goes_right * node.weights[row]
    if not 0 < count < node.count:
        return np.nan
    gain = total**2 / weight + (node.totals[0] - total) ** 2 / (node.weight - weight)
    return gain if min(count, node.count - count) >= node.min_leaf else -np.inf


@inline_kernel
def unsplit_gain(node: Splitter) -> float:
    """What a split's gain would be if it left the node's impurity unchanged."""
    squares = 0.0
    for k in range(node.n_classes):
        squares += node.totals[k] ** 2
    return squares / node.weight - node.gini * node.weight


@inline_kernel
def _renumber(node: Splitter, ranks: Numbers, rows: Ints, n_rows: int, highest: int) -> int:
    """Make `listed_ranks` dense ranks within the node, and return the highest."""
    occupied, n_ranks = node.occupied, 0
    for word in range((highest >> 6) + 1):
        occupied[word] = 0
    for i in range(n_rows):
        occupied[ranks[rows[i]] >> 6] |= 1 << (ranks[rows[i]] & 63)
    for word in range((highest >> 6) + 1):
        node.n_before[word], n_ranks = n_ranks, n_ranks + simd.popcount(occupied[word])
    for i in range(n_rows):
        word, bit = ranks[rows[i]] >> 6, ranks[rows[i]] & 63
        node.listed_ranks[i] = node.n_before[word] + simd.popcount(occupied[word] << (63 - bit))
    return n_ranks


@inline_kernel
def _without_rank(node: Splitter, ranks: Numbers, rank: int) -> tuple[Ints, Ints]:
    """The node's `rows` and `starts`, without the rows that have this rank."""
    rows, listed, n_listed = node.rows, node.listed, 0
    for k in range(node.n_classes):
        for i in range(node.starts[k], node.starts[k + 1]):
            listed[n_listed] = row = rows[i]
            n_listed += ranks[row] != rank
        node.listed_starts[k + 1] = n_listed
    return listed, node.listed_starts


@inline_kernel
def _sum_right(
    node: Splitter,
    k: int,
    amounts: Numbers,
    rows: Ints,
    start: int,
    end: int,
    thresholds: Numbers,
    n: int,
    by_histogram: bool,
) -> None:
    """Fill `right[k]`: for `n` thresholds, the sum of `amounts` over the `rows[start:end]` that go right."""
    ranks, sums = node.listed_ranks, offset(node.right, k * node.stride + 1)
    for t in range(0, n, simd.line_length(thresholds)):
        block = load(thresholds, t, simd.line_length(thresholds))
        total = simd.broadcast(0, block)
        for i in range(start, start if by_histogram else end):
            total += where(block <= ranks[i], simd.broadcast(amounts[rows[i]], block), 0)
        store(sums, t, total)
    if by_histogram:  # the thresholds are consecutive. `sums[-1]` takes the rows below the first
        by_rank, running = offset(sums, -int(thresholds[0])), 0
        for i in range(start, end):
            by_rank[int(ranks[i])] += amounts[rows[i]]
        for t in range(n - 1, -1, -1):
            sums[t] = running = running + sums[t]


@inline_kernel
def _gains(node: Splitter, t: int) -> Doubles:
    """A vector from threshold `t` on: minus the children's weighted impurities, up to a constant.

    It rounds as in scikit-learn, so that splits tie as they do there.
    """
    sums = offset(node.right, t + 1)
    left_squares = right_squares = weight = simd.zeros(np.float64, _LANES)
    for k in range(node.n_classes):
        right = _load_floats(sums, k * node.stride)
        left = node.totals[k] - right
        left_squares, right_squares = left_squares + left * left, right_squares + right * right
        weight += right
    if node.gini:
        gains = 0 - _weighted_gini(right_squares, weight) - _weighted_gini(left_squares, node.weight - weight)
    else:
        weight = _load_floats(sums, node.stride)
        gains = right_squares / weight + left_squares / (node.weight - weight)
    if node.min_leaf > 1:
        count = _load_floats(sums, (node.n_classes + 1) * node.stride)
        gains = where(node.min_leaf <= simd.minimum(count, node.count - count), gains, -np.inf)
    return gains


@inline_kernel
def _weighted_gini(squares: Doubles, weight: Doubles) -> Doubles:
    # `maximum` also keeps the product from being fused with the caller's sum, which would round otherwise.
    return maximum(weight * (1 - squares / (weight * weight)), 0)


@inline_kernel
def _load_floats(memory: Numbers, start: int) -> Doubles:
    return simd.convert(load(memory, start, _LANES), np.float64)
