"""A leaf's best split, from its histogram.

With sums G and H, and a = H_left + l2, b = H_right + l2, a split's gain is
(a + b) * merit + G² / (a + b) - G² / (H + l2), where merit = (G_left - a * G / (a + b))² / (a * b).
Only the merit varies within a leaf, and in this form it keeps its digits in float32.
"""

from typing import Any

import numpy as np

from fsopt.learners.boosting.bins import GAP, MOST_BINS
from fsopt.learners.boosting.histograms import COUNT, GRADIENT, HESSIAN, LINE
from fsopt.learners.lanes import WIDTH, any_lane, arange, convert, load, maximum, spread, store, where, zeros
from fsopt.learners.structs import Bytes, Doubles, Floats, Ints, Ints32, Struct, inline_kernel, inner_kernel

_CATEGORY_SUPPORT = 10  # scikit-learn's: the rows that a category needs to go left, and its smoothing
_DOUBLES = WIDTH // 2  # in a register


class Splitter(Struct):
    """Its limits are in the histograms' integer units, which each tree sets anew."""

    least_rows: int
    least_hessian: int
    l2: float
    smoothing: float

    # The best split in each lane of the block last scanned. For numbers, a cut is the last bin on the left,
    # negated if gaps go left too. For categories it counts those on the left: the lowest, or if negative
    # the highest.
    merits: Floats
    cuts: Ints32

    keys: Doubles  # of the categories with enough support
    supported: Ints32  # their bins
    ranks: Ints  # of a vector of them
    ranked: Ints32  # the same bins, by ascending key
    goes_left: Bytes  # per bin


def new_splitter(least_rows: int) -> Splitter:
    return Splitter(
        least_rows=least_rows,
        merits=np.zeros(WIDTH),
        cuts=np.zeros(WIDTH),
        keys=np.zeros(MOST_BINS + _DOUBLES),
        **{name: np.zeros(MOST_BINS) for name in ("supported", "ranks", "ranked", "goes_left")},
    )


@inline_kernel
def set_units(splitter: Splitter, hessian_unit: float, least_hessian: float, l2: float) -> None:
    splitter.least_hessian = int(least_hessian / hessian_unit) + 1
    splitter.l2, splitter.smoothing = l2 / hessian_unit, _CATEGORY_SUPPORT / hessian_unit


@inner_kernel
def scan_numbers(splitter: Splitter, lines: Ints32, height: int, sums: Ints32) -> None:
    """Set the merit and cut of all lanes in a block, taking each for a column of numbers."""
    least_n, most_n = splitter.least_rows, sums[COUNT] - splitter.least_rows
    least_h, most_h = splitter.least_hessian, sums[HESSIAN] - splitter.least_hessian
    l2, whole_h = splitter.l2, sums[HESSIAN]
    mean = sums[GRADIENT] / (whole_h + 2 * l2)
    gap_g, gap_h, gap_n = _line(lines, GAP)
    best, cut = zeros(np.float32, WIDTH), zeros(np.int32, WIDTH)
    # Gaps go right, then left. The second pass runs downwards, for ties to fall as in scikit-learn.
    for gaps_left in range(2 if any_lane(gap_n > 0) else 1):
        line, step = (height - 1, -1) if gaps_left else (1, 1)
        for _ in range(height - 1):
            g, h, n = _line(lines, line)
            g, h, n = g - gap_g, h - gap_h, n - gap_n
            a, b = convert(h, np.float32) + l2, convert(whole_h - h, np.float32) + l2
            excess = convert(g, np.float32) - a * mean
            allowed = (least_n <= n) & (n <= most_n) & (least_h <= h) & (h <= most_h)
            merit = where(allowed, excess * excess / (a * b), 0)
            cut = where(merit > best, spread(line * step, cut), cut)
            best = maximum(merit, best)
            line += step
        gap_g = gap_h = gap_n = zeros(np.int32, WIDTH)
    store(splitter.merits, 0, best)
    store(splitter.cuts, 0, cut)


@inline_kernel
def _line(lines: Ints32, line: int) -> tuple[Any, Any, Any]:
    at = line * LINE
    return (
        load(lines, at + GRADIENT * WIDTH),
        load(lines, at + HESSIAN * WIDTH),
        load(lines, at + COUNT * WIDTH),
    )


@inline_kernel
def _bin(lane: Ints32, line: int) -> tuple[int, int, int]:
    """The sums of one bin alone, given where its lane starts."""
    at, before = line * LINE, max(line - 1, 0) * LINE
    has_before = line > 0
    return (
        lane[at + GRADIENT * WIDTH] - has_before * lane[before + GRADIENT * WIDTH],
        lane[at + HESSIAN * WIDTH] - has_before * lane[before + HESSIAN * WIDTH],
        lane[at + COUNT * WIDTH] - has_before * lane[before + COUNT * WIDTH],
    )


@inner_kernel
def rank_categories(splitter: Splitter, lane: Ints32, height: int, sums: Ints32) -> int:
    """Fill `ranked` with the bins that have enough support, by their mean gradient, and count them."""
    keys, supported, ranked, smoothing = (
        splitter.keys,
        splitter.supported,
        splitter.ranked,
        splitter.smoothing,
    )
    count, n_rows, needed = 0, sums[COUNT], _CATEGORY_SUPPORT * sums[HESSIAN]
    for k in range(height):
        line = GAP if k == 0 else height - k  # scikit-learn's order among equal keys
        g, h, _ = _bin(lane, line)
        keys[count], supported[count] = g / (h + smoothing), line
        count += h * n_rows >= needed
    for first in range(0, count, _DOUBLES):  # a rank is a count of the keys before it: no branch to guess
        own, places = load(keys, first, _DOUBLES), arange(np.int64, _DOUBLES) + first
        ranks = zeros(np.int64, _DOUBLES)
        for k in range(count):
            ranks = where((keys[k] < own) | ((keys[k] == own) & (k < places)), ranks + 1, ranks)
        store(splitter.ranks, 0, ranks)
        for k in range(first, min(first + _DOUBLES, count)):
            ranked[splitter.ranks[k - first]] = supported[k]
    return count


@inner_kernel
def scan_categories(splitter: Splitter, lane: Ints32, height: int, sums: Ints32) -> tuple[float, int]:
    """The best merit and cut of one lane: up to half of its categories go left, from either end."""
    count = rank_categories(splitter, lane, height, sums)
    least_n, most_n = splitter.least_rows, sums[COUNT] - splitter.least_rows
    least_h, most_h = splitter.least_hessian, sums[HESSIAN] - splitter.least_hessian
    l2, whole_h, ranked = splitter.l2, sums[HESSIAN], splitter.ranked
    mean = sums[GRADIENT] / (whole_h + 2 * l2)
    best, cut, half = 0.0, 0, (count + 1) // 2 if count > 1 else 0
    for from_top in range(2):
        g = h = n = 0
        for k in range(half - from_top):
            bin_g, bin_h, bin_n = _bin(lane, ranked[count - 1 - k if from_top else k])
            g, h, n = g + bin_g, h + bin_h, n + bin_n
            a, b = h + l2, whole_h - h + l2
            allowed = (least_n <= n) & (n <= most_n) & (least_h <= h) & (h <= most_h)
            merit = (g - a * mean) ** 2 / (a * b)
            if allowed & (merit > best):
                best, cut = merit, -(k + 1) if from_top else k + 1
    return best, cut


@inner_kernel
def route(splitter: Splitter, lane: Ints32, height: int, sums: Ints32, categorical: bool, cut: int) -> None:
    """Fill `goes_left` for a cut in one lane."""
    goes_left, last_left = splitter.goes_left, -1 if categorical else abs(cut)
    for line in range(height):
        goes_left[line] = line <= last_left
    if categorical:
        count = rank_categories(splitter, lane, height, sums)
        for k in range(abs(cut)):
            goes_left[splitter.ranked[k if cut > 0 else count - 1 - k]] = True
    else:
        goes_left[GAP] = cut < 0
