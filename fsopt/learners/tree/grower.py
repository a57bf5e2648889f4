"""Grows CART trees by Gini impurity or squared error. Test rows move down as it grows, so no tree is stored.

Nothing is sorted: a node's rows go into a histogram with a bin per distinct value, and a bitset gives the
occupied bins in order. A node's best split on a column does not depend on the subset, so it is cached.
"""

import numpy as np

from fsopt.learners.simd import load, lowest_bit, movemask, offset, reduce_sum, store, zeros
from fsopt.learners.structs import Doubles, Floats, Ints, Ints32, Struct, entry_kernel, inner_kernel

LANES = 4  # classes that are summed at once
_RESOLUTION = np.float32(1e-7)  # scikit-learn does not split between values that are this close


class Grower(Struct):
    """One fold. Regression is treated as a single class, whose sums are those of the target."""

    n_train: int
    n_all: int  # the training rows, then the test rows
    gini: int  # 0 for squared error
    width: int  # the number of classes, rounded up to a multiple of LANES
    X: Floats  # (columns, all rows), with inf for a missing value
    bins: Ints32  # (columns, training rows), dense ranks from 1. Bin 0 tries missing values on the left
    labels: Ints
    targets: Doubles  # 1 for classification
    hashes: Ints  # a random number per row. Their sum identifies a node
    forest: Doubles  # (trees, training rows) weights
    weights: Doubles  # the current tree's
    min_leaf: int
    random_state: int
    rows: Ints  # each node is a range in here, in ascending order
    buffer: Ints
    ends: Ints  # by depth, where the ranges of the current node and its ancestors end
    columns: Ints  # the candidate's, which each node shuffles
    n_constant: Ints  # by depth, how many columns are known to be constant
    constant: Ints  # those columns
    total: Doubles  # the current node's sum per class, then its weight
    left: Doubles  # the sum per class below the threshold
    histogram: Doubles  # per bin: the sum per class, the weight, the number of rows and the value
    occupied: Ints  # a bit per bin
    ordered: Floats  # the node's sorted values, set only at both ends of each run of equal ones
    n_slots: int  # of the cache, a power of 2
    keys: Ints  # per slot: a node's hash plus a column. A new split replaces the one in its slot
    splits: Doubles  # per slot: the gain (NaN for a constant column), the threshold, whether NaN goes left


@entry_kernel
def grow_trees(
    grower: Grower, seeds: np.ndarray, columns: np.ndarray, limits: np.ndarray, outputs: np.ndarray
) -> None:
    """Add each tree's leaf values to `outputs`, (candidates, test rows, classes).

    A candidate's `limits` are its size, `max_features`, `max_depth`, `min_samples_split` and
    `min_samples_leaf`. `columns` lists the columns of one candidate after another.
    """
    for tree in range(len(seeds)):  # the outer loop, so that the tree's splits stay in the cache
        grower.weights, first = offset(grower.forest, tree * grower.n_train), 0
        for c in range(len(limits)):
            for k in range(limits[c, 0]):
                grower.columns[k] = columns[first + k]
            first, grower.random_state, grower.min_leaf = first + limits[c, 0], seeds[tree], limits[c, 4]
            _grow(grower, 2 * (tree << 32 | grower.min_leaf) + 1, limits[c], outputs[c])


@inner_kernel
def _grow(grower: Grower, salt: int, limits: np.ndarray, outputs: np.ndarray) -> None:
    """Grow one tree, depth first. `salt` keeps its cached splits apart from other trees' and leaf sizes'."""
    rows, ends, total, depth, start = grower.rows, grower.ends, grower.total, 0, 0
    ends[0] = 0
    for row in range(grower.n_all):
        rows[ends[0]] = row
        ends[0] += row >= grower.n_train or grower.weights[row] > 0
    while start < ends[0]:
        node, size, column = offset(rows, start), ends[depth] - start, -1
        count, row_hash, pure = _sum_node(grower, node, size)
        if not pure and depth < limits[2] and count >= max(limits[3], 2 * grower.min_leaf):
            column, threshold, nan_left = _best_split(grower, node, count, row_hash * salt, depth, limits)
        if column >= 0:
            depth += 1
            ends[depth] = start + _partition(grower, node, size, column, threshold, nan_left)
            continue
        for i in range(count, size):
            for k in range(outputs.shape[1]):
                outputs[node[i] - grower.n_train, k] += total[k] / total[grower.width]
        start += size
        while depth > 1 and ends[depth - 1] == start:  # climb to a left child, and go on with its sibling
            depth -= 1
        ends[depth] = ends[max(depth - 1, 0)]


@inner_kernel
def _sum_node(grower: Grower, rows: Ints, size: int) -> tuple[int, int, bool]:
    """Fill `total`. Return the number of training rows, their hash, and whether their targets are equal."""
    total, labels, targets, weights = grower.total, grower.labels, grower.targets, grower.weights
    count, row_hash, pure, first = 0, 0, True, rows[0]
    for k in range(grower.width + 1):
        total[k] = 0
    while count < size and rows[count] < grower.n_train:
        row = rows[count]
        count, row_hash = count + 1, row_hash + grower.hashes[row]
        pure &= (labels[row] == labels[first]) & (targets[row] == targets[first])
        total[labels[row]] += weights[row] * targets[row]
        total[grower.width] += weights[row]
    return count, row_hash, pure


@inner_kernel
def _best_split(
    grower: Grower, rows: Ints, count: int, node_hash: int, depth: int, limits: np.ndarray
) -> tuple[int, float, bool]:
    """The best column of a random draw (or -1), its threshold, and whether missing values go left.

    The draw is scikit-learn's, number for number, as its order breaks ties: a Fisher-Yates shuffle that keeps
    the constant columns at the front, and goes past `max_features` until it has found one that is not.
    """
    columns, constant, known = grower.columns, grower.constant, grower.n_constant[depth]
    undrawn, visited, redrawn, found = limits[0], 0, 0, 0
    best, chosen = -np.inf, (-1, 0.0, False)
    while undrawn > known + found and (visited < limits[1] or visited <= redrawn + found):
        visited, k = visited + 1, redrawn + _random_below(grower, undrawn - found - redrawn)
        if k < known:
            columns[k], columns[redrawn], redrawn = columns[redrawn], columns[k], redrawn + 1
            continue
        column = columns[k + found]
        slot = (node_hash + column) & (grower.n_slots - 1)
        split = offset(grower.splits, 3 * slot)
        if grower.keys[slot] != node_hash + column:
            grower.keys[slot], split[0] = node_hash + column, -np.inf
            if _improve_split(grower, rows, count, column, np.inf, split):
                _improve_split(grower, rows, count, column, -np.inf, split)
        if np.isnan(split[0]):
            columns[k + found], constant[known + found], found = columns[known + found], column, found + 1
        else:
            columns[k + found], columns[undrawn - 1], undrawn = columns[undrawn - 1], column, undrawn - 1
        if split[0] > best:
            best, chosen = split[0], (column, split[1], split[2] > 0)
    for k in range(known + found):
        columns[k] = constant[k]
    grower.n_constant[depth + 1] = known + found
    return chosen


@inner_kernel
def _improve_split(grower: Grower, rows: Ints, count: int, column: int, nan: float, split: Doubles) -> bool:
    """Update `split` by each threshold, taking missing values as `nan`. Return whether any is missing."""
    x, bins = offset(grower.X, column * grower.n_all), offset(grower.bins, column * grower.n_train)
    histogram, occupied, width = grower.histogram, grower.occupied, grower.width
    labels, targets, weights = grower.labels, grower.targets, grower.weights
    for i in range(count):
        row = rows[i]
        index, value = (0, nan) if x[row] == -nan else (bins[row], x[row])
        sums = offset(histogram, index * (width + 3))
        sums[labels[row]] += weights[row] * targets[row]
        sums[width] += weights[row]
        sums[width + 1], sums[width + 2] = sums[width + 1] + 1, value
        occupied[index >> 6] |= 1 << (index & 63)
    left, total, ordered = grower.left, grower.total, grower.ordered
    best, best_n_left, gain, n_left, weight = split[0], 0, -np.inf, 0, 0.0
    for k in range(width):
        left[k] = 0
    for first in range(0, (grower.n_train >> 6) + 1, 64):
        words = ~movemask(load(occupied, first, 64) == 0)
        while words:
            word = first + lowest_bit(words)
            sums = offset(histogram, (64 * word + lowest_bit(occupied[word])) * (width + 3))
            occupied[word] &= occupied[word] - 1
            words &= words - (occupied[word] == 0)
            ordered[n_left] = upper = np.float32(sums[width + 2])
            if min(n_left, count - n_left) >= grower.min_leaf and upper > ordered[n_left - 1] + _RESOLUTION:
                best_n_left, best = max(best_n_left, n_left * (gain > best)), max(best, gain)  # no branch
            weight, n_left = weight + sums[width], n_left + int(sums[width + 1])
            ordered[n_left - 1], sums[width], sums[width + 1] = upper, 0, 0
            on_left, on_right = _move_left(sums, left, total, width)
            gain = _gain(on_left, weight, grower.gini) + _gain(on_right, total[width] - weight, grower.gini)
    any_missing = bool(ordered[count - 1] == np.inf)
    split[0] = best if ordered[count - 1] > ordered[0] + _RESOLUTION else np.nan
    if best_n_left:  # if the node has no missing value, a test row with one follows the majority
        split[1] = ordered[best_n_left - 1] / 2.0 + ordered[best_n_left] / 2.0
        split[2] = nan < 0 or (not any_missing and 2 * best_n_left > count)
    return any_missing


@inner_kernel
def _move_left(sums: Doubles, left: Doubles, total: Doubles, width: int) -> tuple[float, float]:
    """Empty a bin's class sums into `left`, and return each side's sum of their squares."""
    on_left = on_right = zero = zeros(np.float64, LANES)
    for k in range(0, width, LANES):
        moved = load(left, k, LANES) + load(sums, k, LANES)
        rest = load(total, k, LANES) - moved
        store(left, k, moved)
        store(sums, k, zero)
        on_left, on_right = on_left + moved * moved, on_right + rest * rest
    return reduce_sum(on_left), reduce_sum(on_right)


@inner_kernel
def _gain(squares: float, weight: float, gini: int) -> float:
    """Minus a child's weighted impurity, up to a constant. It rounds as in scikit-learn, to tie as there."""
    return -weight * (1 - squares / (weight * weight)) if gini else squares / weight


@inner_kernel
def _partition(grower: Grower, rows: Ints, size: int, column: int, threshold: float, nan_left: bool) -> int:
    """Move the left child's rows to the front, and return their number. Both sides keep their order."""
    x, right, n_right = offset(grower.X, column * grower.n_all), grower.buffer, 0
    for i in range(size):
        rows[i - n_right] = right[n_right] = row = rows[i]
        n_right += not nan_left if x[row] == np.inf else x[row] > threshold
    for i in range(n_right):
        rows[size - n_right + i] = right[i]
    return size - n_right


@inner_kernel
def _random_below(grower: Grower, limit: int) -> int:
    """Draw from a 32-bit xorshift generator."""
    state = grower.random_state ^ (grower.random_state << 13 & 0xFFFFFFFF)
    state ^= state >> 17
    grower.random_state = state ^ (state << 5 & 0xFFFFFFFF)
    return int(np.uint32(grower.random_state & 0x7FFFFFFF) % np.uint32(limit))
