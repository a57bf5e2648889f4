"""Split finding: scan a leaf's histogram for the split with the largest gain.

With gradient sum G, hessian sum H, a = H_left + l2 and b = H_right + l2, a split's gain is
(a + b) * score + G² / (a + b) - G² / (H + l2), where score = (G_left - a * G / (a + b))² / (a * b).
Only the score differs between the splits of a leaf, and this form of it avoids cancellation in float32.
"""

from typing import Any

import numpy as np

from fsopt.learners.boosting.bins import MAX_BINS, MISSING_BIN
from fsopt.learners.boosting.histograms import COUNT, GRADIENT, HESSIAN, LINE
from fsopt.learners.simd import WIDTH, any_lane, broadcast, convert, load, maximum, store, where, zeros
from fsopt.learners.structs import Bytes, Doubles, Floats, Ints32, Struct, inline_kernel, inner_kernel

_MIN_CATEGORY_SUPPORT = 10  # scikit-learn's: the rows a category needs to go left, and the smoothing term


class Splitter(Struct):
    """The limits on a split, in quantised units that are set for each tree, and the scans' workspace."""

    min_samples_leaf: int
    lowest_threshold: int  # see `Booster`
    min_hessian: int
    l2: float
    smoothing: float

    # The best split per lane in the block last scanned. A numeric threshold is the last bin that goes left,
    # negated if missing values go left too. A categorical threshold is the number of categories that go left:
    # those with the lowest keys or, if it is negative, the highest.
    scores: Floats
    thresholds: Ints32

    keys: Doubles  # the smoothed gradient / hessian of each category with enough support
    supported: Ints32  # the bins of those categories
    ranked: Ints32  # the same bins, sorted by key
    goes_left: Bytes  # per bin


def new_splitter(min_samples_leaf: int, lowest_threshold: bool) -> Splitter:
    return Splitter(
        min_samples_leaf=min_samples_leaf,
        lowest_threshold=lowest_threshold,
        scores=np.zeros(WIDTH),
        thresholds=np.zeros(WIDTH),
        **{name: np.zeros(MAX_BINS) for name in ("keys", "supported", "ranked", "goes_left")},
    )


@inline_kernel
def set_units(splitter: Splitter, hessian_unit: float, min_hessian: float, l2: float) -> None:
    splitter.min_hessian = int(min_hessian / hessian_unit) + 1
    splitter.l2, splitter.smoothing = l2 / hessian_unit, _MIN_CATEGORY_SUPPORT / hessian_unit


@inner_kernel
def scan_numeric(splitter: Splitter, lines: Ints32, n_bins: int, sums: Ints32) -> None:
    """Find the best score and threshold of every lane in a block, treating each column as numeric."""
    min_n, max_n = splitter.min_samples_leaf, sums[COUNT] - splitter.min_samples_leaf
    min_h, max_h = splitter.min_hessian, sums[HESSIAN] - splitter.min_hessian
    l2, sum_h = splitter.l2, sums[HESSIAN]
    mean = sums[GRADIENT] / (sum_h + 2 * l2)
    missing_g, missing_h, missing_n = _load_line(lines, MISSING_BIN)
    best, threshold = zeros(np.float32, WIDTH), zeros(np.int32, WIDTH)
    # Missing values go right, then left. Of equal scores, the first that a scan meets wins.
    for missing_left in range(2 if any_lane(missing_n > 0) else 1):
        line, step = (n_bins - 1, -1) if missing_left and not splitter.lowest_threshold else (1, 1)
        for _ in range(n_bins - 1):
            g, h, n = _load_line(lines, line)
            g, h, n = g - missing_g, h - missing_h, n - missing_n
            a, b = convert(h, np.float32) + l2, convert(sum_h - h, np.float32) + l2
            excess = convert(g, np.float32) - a * mean
            allowed = (min_n <= n) & (n <= max_n) & (min_h <= h) & (h <= max_h)
            score = where(allowed, excess * excess / (a * b), 0)
            threshold = where(score > best, broadcast(-line if missing_left else line, threshold), threshold)
            best = maximum(score, best)
            line += step
        missing_g = missing_h = missing_n = zeros(np.int32, WIDTH)
    store(splitter.scores, 0, best)
    store(splitter.thresholds, 0, threshold)


@inline_kernel
def _load_line(lines: Ints32, line: int) -> tuple[Any, Any, Any]:
    at = line * LINE
    return (
        load(lines, at + GRADIENT * WIDTH),
        load(lines, at + HESSIAN * WIDTH),
        load(lines, at + COUNT * WIDTH),
    )


@inline_kernel
def _bin_sums(lane: Ints32, line: int) -> tuple[int, int, int]:
    """One bin's gradient, hessian and count, from the cumulative histogram that starts at `lane`."""
    at, before = line * LINE, max(line - 1, 0) * LINE
    has_before = line > 0
    return (
        lane[at + GRADIENT * WIDTH] - has_before * lane[before + GRADIENT * WIDTH],
        lane[at + HESSIAN * WIDTH] - has_before * lane[before + HESSIAN * WIDTH],
        lane[at + COUNT * WIDTH] - has_before * lane[before + COUNT * WIDTH],
    )


@inner_kernel
def rank_categories(splitter: Splitter, lane: Ints32, n_bins: int, sums: Ints32) -> int:
    """Sort the bins with enough support into `ranked` by gradient / hessian, and return their number."""
    keys, smoothing = splitter.keys, splitter.smoothing
    supported, ranked = splitter.supported, splitter.ranked
    count, n_rows, needed = 0, sums[COUNT], _MIN_CATEGORY_SUPPORT * sums[HESSIAN]
    for k in range(n_bins):
        line = MISSING_BIN if k == 0 else n_bins - k  # scikit-learn's order among equal keys
        g, h, _ = _bin_sums(lane, line)
        keys[count], supported[count] = g / (h + smoothing), line
        count += h * n_rows >= needed
    for k in range(count):  # branch-free sort: a rank is the count of smaller keys
        rank = 0
        for other in range(count):
            rank += (keys[other] < keys[k]) | ((keys[other] == keys[k]) & (other < k))
        ranked[rank] = supported[k]
    return count


@inner_kernel
def scan_categorical(splitter: Splitter, lane: Ints32, n_bins: int, sums: Ints32) -> tuple[float, int]:
    """The best score and threshold of a categorical lane. Up to half of the bins go left, from either end."""
    count = rank_categories(splitter, lane, n_bins, sums)
    min_n, max_n = splitter.min_samples_leaf, sums[COUNT] - splitter.min_samples_leaf
    min_h, max_h = splitter.min_hessian, sums[HESSIAN] - splitter.min_hessian
    l2, sum_h, ranked = splitter.l2, sums[HESSIAN], splitter.ranked
    mean = sums[GRADIENT] / (sum_h + 2 * l2)
    best, threshold, half = 0.0, 0, (count + 1) // 2 if count > 1 else 0
    for from_top in range(2):
        g = h = n = 0
        for k in range(half - from_top):
            bin_g, bin_h, bin_n = _bin_sums(lane, ranked[count - 1 - k if from_top else k])
            g, h, n = g + bin_g, h + bin_h, n + bin_n
            a, b = h + l2, sum_h - h + l2
            allowed = (min_n <= n) & (n <= max_n) & (min_h <= h) & (h <= max_h)
            score = (g - a * mean) ** 2 / (a * b)
            if allowed & (score > best):
                best, threshold = score, -(k + 1) if from_top else k + 1
    return best, threshold


@inner_kernel
def set_goes_left(
    splitter: Splitter, lane: Ints32, n_bins: int, sums: Ints32, categorical: bool, threshold: int
) -> None:
    """Write to `goes_left` which bins a threshold in this lane sends to the left child."""
    goes_left, last_left = splitter.goes_left, -1 if categorical else abs(threshold)
    for line in range(n_bins):
        goes_left[line] = line <= last_left
    if categorical:
        count = rank_categories(splitter, lane, n_bins, sums)
        for k in range(abs(threshold)):
            goes_left[splitter.ranked[k if threshold > 0 else count - 1 - k]] = True
    else:
        goes_left[MISSING_BIN] = threshold < 0
