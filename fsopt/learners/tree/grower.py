"""Grows CART trees. Test rows move down a tree as it grows, so no tree is stored.

A node's best split on a column does not depend on the subset, so it is cached.
"""

import numpy as np

from fsopt.learners.simd import offset, prefetch
from fsopt.learners.structs import Doubles, Floats, Ints, Struct, entry_kernel, inline_kernel, inner_kernel
from fsopt.learners.tree.splitter import Splitter, best_threshold, binary_gain, unsplit_gain


class Grower(Struct):
    """One fold, and the tree that is being grown."""

    splitter: Splitter
    n_all: int  # the training rows, then the test rows
    X: Floats  # (columns, all rows), with inf for a missing value
    missing_ranks: Ints  # per column, the rank of a missing value, or 0
    sparse: Ints  # per column, 1 if many rows have its lowest value
    binary: Ints  # per column, 1 if `binary_gain` applies
    labels: Ints  # -1 for the test rows
    y: Doubles  # 1 for classification
    hashes: Ints  # a random number per row. Their sum identifies a node
    forest: Doubles  # (trees, training rows) weights
    decreases: Doubles  # (trees, columns), in impurity. They are summed only if there are no test rows
    random_state: int
    lazy: int  # 1 if nodes without a test row are not split, and no random number is drawn needlessly
    rows: Ints  # each node is a range in here, in ascending order
    buffer: Ints
    ends: Ints  # by depth, where the ranges of the current node and its ancestors end
    columns: Ints  # the candidate's, which each node shuffles
    n_constant: Ints  # by depth, how many columns are known to be constant
    constant: Ints  # those columns
    n_slots: int  # of the cache, a power of 2. A new split replaces the one in its slot
    cache: Ints  # three words per slot: a node's hash plus a column, the gain, and the threshold
    cached_gains: Doubles  # the same memory


@entry_kernel
def grow_trees(
    grower: Grower, seeds: np.ndarray, columns: np.ndarray, limits: np.ndarray, outputs: np.ndarray
) -> None:
    """Add each tree's leaf values to `outputs`, (candidates, test rows, classes).

    A candidate's `limits` are its size, `max_features`, `max_depth`, `min_samples_split` and
    `min_samples_leaf`. `columns` lists the columns of one candidate after another.
    """
    node = grower.splitter
    for tree in range(len(seeds)):  # the outer loop, so that the tree's splits stay in the cache
        weights, first = offset(grower.forest, tree * node.n_train), 0
        for row in range(node.n_train):
            node.weights[row], node.targets[row] = weights[row], weights[row] * grower.y[row]
        for c in range(len(limits)):
            for k in range(limits[c, 0]):
                grower.columns[k] = columns[first + k]
            first, grower.random_state, node.min_leaf = first + limits[c, 0], seeds[tree], limits[c, 4]
            # A regression tree has many tiny nodes. If it draws every column, chance only breaks its ties.
            grower.lazy = not node.gini and limits[c, 1] >= limits[c, 0] and grower.n_all > node.n_train
            _grow(grower, tree, limits[c], outputs[c])


@inner_kernel
def _grow(grower: Grower, tree: int, limits: np.ndarray, outputs: np.ndarray) -> None:
    """Grow one tree, depth first."""
    node, ends, depth, start = grower.splitter, grower.ends, 0, 0
    salt = 2 * (tree << 32 | node.min_leaf) + 1  # keeps the cached splits of trees and leaf sizes apart
    ends[0] = 0
    for row in range(grower.n_all):
        grower.rows[ends[0]] = row
        ends[0] += row >= node.n_train or node.weights[row] > 0
    while start < ends[0]:
        node.rows, size, column = offset(grower.rows, start), ends[depth] - start, -1
        row_hash = _sum_node(grower, size)
        may_split = depth < limits[2] and node.count >= max(limits[3], 2 * node.min_leaf)
        if may_split and (size > node.count or not grower.lazy) and not _is_pure(grower):
            gain, column, threshold = _best_split(grower, row_hash * salt, depth, limits)
        if column >= 0:
            if grower.n_all == node.n_train:
                grower.decreases[tree * limits[0] + column] += gain - unsplit_gain(node)
            depth += 1
            ends[depth] = start + _partition(grower, size, column, threshold)
            continue
        for k in range(node.n_classes):
            label, value = grower.labels[node.rows[node.starts[k]]], node.totals[k] / node.weight
            for i in range(node.count, size):
                outputs[node.rows[i] - node.n_train, label] += value
        start += size
        while depth > 1 and ends[depth - 1] == start:  # climb to a left child, and go on with its sibling
            depth -= 1
        ends[depth] = ends[max(depth - 1, 0)]


@inline_kernel
def _sum_node(grower: Grower, size: int) -> int:
    """Describe the current node in the splitter, from its `size` rows. Return its training rows' hash."""
    node, rows, labels = grower.splitter, grower.splitter.rows, grower.labels
    count, n_classes, weight, row_hash = 0, 0, 0, 0
    while count < size and rows[count] < node.n_train:
        node.starts[n_classes], label, total = count, labels[rows[count]], 0
        while count < size and labels[rows[count]] == label:
            row = rows[count]
            total, weight = total + node.targets[row], weight + node.weights[row]
            count, row_hash = count + 1, row_hash + grower.hashes[row]
        node.totals[n_classes], n_classes = total, n_classes + 1
    node.starts[n_classes], node.count, node.n_classes, node.weight = count, count, n_classes, weight
    return row_hash


@inline_kernel
def _is_pure(grower: Grower) -> bool:
    node, i = grower.splitter, 1
    while not node.gini and i < node.count and grower.y[node.rows[i]] == grower.y[node.rows[0]]:
        i += 1
    return node.n_classes == 1 if node.gini else i == node.count


@inner_kernel
def _best_split(grower: Grower, node_hash: int, depth: int, limits: np.ndarray) -> tuple[float, int, int]:
    """The best gain of a random draw, its column (or -1), and its threshold, negated if missing goes left.

    The draw is a Fisher-Yates shuffle that keeps the constant columns at the front, and goes past
    `max_features` until it has found one that is not. Its order breaks ties, as in scikit-learn.
    """
    node, columns, constant = grower.splitter, grower.columns, grower.constant
    known = grower.n_constant[depth]
    undrawn, visited, redrawn, found = limits[0], 0, known if grower.lazy else 0, 0
    best, chosen, perfect = -np.inf, (-1, 0), False
    if limits[1] >= undrawn:  # every column will be drawn
        for k in range(known, undrawn):
            prefetch(offset(grower.cache, _slot(grower, node_hash + columns[k])))
    while undrawn > known + found and (visited < limits[1] or visited <= redrawn + found):
        visited, k = visited + 1, redrawn + _random_below(grower, undrawn - found - redrawn)
        if k < known:
            columns[k], columns[redrawn], redrawn = columns[redrawn], columns[k], redrawn + 1
            continue
        column = columns[k + found]
        ranks = offset(node.ranks, column * node.n_train)
        if perfect and ranks[node.rows[0]] != ranks[node.rows[node.count - 1]]:
            gain, threshold = -np.inf, 0  # it cannot win, and is not constant
        else:
            gain, threshold = _column_split(grower, node_hash + column, column)
        if np.isnan(gain):
            columns[k + found], constant[known + found], found = columns[known + found], column, found + 1
        else:
            columns[k + found], columns[undrawn - 1], undrawn = columns[undrawn - 1], column, undrawn - 1
        if gain > best:
            best, chosen = gain, (column, threshold)
            perfect = node.count == 2 or (node.gini > 0 and gain == 0)
        if perfect and grower.lazy:
            break
    for k in range(known + found):
        columns[k] = constant[k]
    grower.n_constant[depth + 1] = known + found
    return best, chosen[0], chosen[1]


@inline_kernel
def _column_split(grower: Grower, key: int, column: int) -> tuple[float, int]:
    """The node's best gain on a column and its threshold, from the cache if they are there."""
    node, slot = grower.splitter, _slot(grower, key)
    if grower.cache[slot] != key:
        if grower.binary[column]:
            gain, threshold = binary_gain(node, column), 2
        else:
            gain, threshold = best_threshold(node, column, grower.sparse[column])
        if grower.missing_ranks[column]:
            other_gain, other_threshold = best_threshold(node, column, grower.missing_ranks[column])
            if other_gain > gain:
                gain, threshold = other_gain, -other_threshold
        grower.cache[slot], grower.cached_gains[slot + 1], grower.cache[slot + 2] = key, gain, threshold
    return grower.cached_gains[slot + 1], grower.cache[slot + 2]


@inline_kernel
def _slot(grower: Grower, key: int) -> int:
    return 3 * (key & (grower.n_slots - 1))


@inner_kernel
def _partition(grower: Grower, size: int, column: int, threshold: int) -> int:
    """Move the left child's rows to the front, and return their number. Both sides keep their order."""
    node, rows, right = grower.splitter, grower.splitter.rows, grower.buffer
    x, ranks = offset(grower.X, column * grower.n_all), offset(node.ranks, column * node.n_train)
    missing, n_missing, n_right = grower.missing_ranks[column], 0, 0
    below, above = 0, node.stride << 32  # the nearest row on each side, with its rank in the high bits
    for i in range(node.count):
        rows[i - n_right] = right[n_right] = row = rows[i]
        rank = 0 if threshold < 0 and ranks[row] == missing else int(ranks[row])
        goes_right = rank >= abs(threshold)
        below = max(below, (rank << 32 | row) * (1 - goes_right))
        above = min(above, (rank << 32 | row) + ((1 - goes_right) << 62))
        n_right, n_missing = n_right + goes_right, n_missing + (ranks[row] == missing)
    value = x[below & 0xFFFFFFFF] / 2.0 + x[above & 0xFFFFFFFF] / 2.0 if below >> 32 else -np.inf
    # If the node has no missing value, a test row with one follows the majority.
    missing_left = threshold < 0 if n_missing else 2 * n_right < node.count
    for i in range(node.count, size):
        rows[i - n_right] = right[n_right] = row = rows[i]
        n_right += not missing_left if x[row] == np.inf else x[row] > value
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
