"""k-NN on subsets with so few distinct rows that ties pick the neighbours.

There scikit-learn's model is whatever its k-d tree meets first. So this is a k-d tree that meets the rows in
the same order: median splits of the widest column, the nearer child first, and a heap of the best so far.
Unlike that one, it passes over the nodes that could only tie. The order within a leaf is that of
scikit-learn's builds for Linux; elsewhere the leaves are the same, but other rows of a leaf may vote.
"""

from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.knn.vote import Ballot, vote
from fsopt.learners.lanes import WIDTH, absolute, any_lane, item, load, maximum, minimum, store, zeros
from fsopt.learners.masks import selected
from fsopt.learners.structs import Doubles, Struct, inline_kernel, inner_kernel

RARE_EQUALS = 0.1  # so few equal rows, for each row, seldom matter
_TREE_COLUMNS = 15  # above this, scikit-learn compares all pairs, and like fsopt favours the earlier rows
_LANES = 8
_SORTED_WHOLE = 3  # a selection ends by sorting this many rows


class Ties(Struct):
    """What tells how much ties matter under a mask."""

    n_points: int
    repeats: Doubles  # per column, the chance that two rows are equal in it
    tree_limit: int  # scikit-learn builds its k-d tree for fewer neighbours than this


def new_ties(X: np.ndarray, tree_limit: int) -> Ties:
    repeats = _equal_pairs(np.sort(X.T.copy())) / max(1, len(X) * (len(X) - 1) // 2)
    return Ties(n_points=len(X), repeats=repeats, tree_limit=tree_limit)


@kernel
def _equal_pairs(ordered: np.ndarray) -> np.ndarray:
    """How many pairs of equal values each sorted row has."""
    pairs = np.zeros(len(ordered))
    for i in range(len(ordered)):
        run = 0
        for j in range(1, ordered.shape[1]):
            run = (run + 1) * (ordered[i, j] == ordered[i, j - 1])
            pairs[i] += run
    return pairs


@inner_kernel
def expected_equals(ties: Ties, columns: np.ndarray) -> float:
    """How many rows a row can expect to equal it, were the columns independent. Stops once they are rare."""
    equals = float(ties.n_points)
    for i in range(len(columns)):
        equals *= ties.repeats[columns[i]]
        if equals < RARE_EQUALS:
            break
    return equals


@inline_kernel
def is_tied(ties: Ties, columns: np.ndarray, k: int) -> bool:
    return len(columns) <= _TREE_COLUMNS and k < ties.tree_limit and expected_equals(ties, columns) >= k


@kernel
def predict_tied(
    X_train: np.ndarray,
    X_test: np.ndarray,
    leaf_size: int,
    ballot: Ballot,
    mask: np.ndarray,
    k: int,
    output: np.ndarray,
) -> None:
    """Fill `output` with the vote of each test row's `k` neighbours."""
    columns, k = selected(mask, np.empty(len(mask), np.uint32)), k + ballot.spare
    known, queries, rows = _take(X_train, columns), _take(X_test, columns), np.arange(len(X_train))
    n_nodes = 2 ** int(np.log2(max(1.0, (len(rows) - 1) / leaf_size)) + 1) - 1
    spans, boxes = np.empty((n_nodes, 2), np.int64), np.empty((n_nodes, 2, known.shape[1]))
    _build(known, rows, spans, boxes, np.empty(len(rows)))
    points = np.zeros((len(columns), len(rows) + _LANES))
    for i in range(len(rows)):
        for column in range(len(columns)):
            points[column, i] = known[rows[i], column]
    nearest, heap, waiting, room = (
        np.empty((k, 2, WIDTH)),
        np.empty((k, 2)),
        np.empty((n_nodes, 2)),
        np.empty(_LANES),
    )
    for first in range(0, len(queries), WIDTH):
        for lane in range(min(WIDTH, len(queries) - first)):
            _search(points, spans, boxes, queries[first + lane], ballot.squared, heap, waiting, room)
            for rank in range(k - 1, -1, -1):  # the farthest is on top
                nearest[rank, 0, lane], nearest[rank, 1, lane] = heap[0, 0], rows[int(heap[0, 1])]
                _replace_top(heap, -1.0, 0.0)
        vote(ballot, nearest, first, output[first : first + WIDTH])


@kernel
def _take(X: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Some columns, and zeros up to a whole vector."""
    part = np.zeros((len(X), len(columns) + -len(columns) % _LANES))
    for i in range(len(X)):
        for j in range(len(columns)):
            part[i, j] = X[i, columns[j]]
    return part


@inner_kernel
def _build(X: np.ndarray, rows: np.ndarray, spans: np.ndarray, boxes: np.ndarray, values: np.ndarray) -> None:
    """Order `rows`, and fill each node's span and its box. Node n's children are 2n + 1 and 2n + 2."""
    spans[0, 0], spans[0, 1], width = 0, len(rows), X.shape[1]
    for node in range(len(spans)):
        start, stop, box = spans[node, 0], spans[node, 1], boxes[node]
        for column in range(0, width, _LANES):
            low = high = load(X, rows[start] * width + column, _LANES)
            for i in range(start, stop):
                row = load(X, item(rows, i) * width + column, _LANES)
                low, high = minimum(low, row), maximum(high, row)
            store(box, column, low)
            store(box, width + column, high)
        if 2 * node + 1 < len(spans):
            middle, widest = (start + stop) // 2, 0
            for column in range(width):
                if box[1, column] - box[0, column] > box[1, widest] - box[0, widest]:
                    widest = column
            for i in range(start, stop):
                values[i] = item(X, item(rows, i) * width + widest)
            _select(values, rows, start, stop, middle)
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop


@inner_kernel
def _select(values: np.ndarray, rows: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Put the lesser rows before `middle`, by Musser's introselect: partitions, or a heap if those stall."""
    rounds = 2 * int(np.log2(stop - start))
    while stop - start > _SORTED_WHOLE:
        if not rounds:
            _select_by_heap(values[start:stop], rows[start:stop], middle - start + 1)
            return
        rounds -= 1
        _swap(values, rows, start, _median(values, rows, start + 1, (start + stop) // 2, stop - 1))
        left, right = start + 1, stop - 1
        while True:
            while _precedes(values, rows, left, start):
                left += 1
            while _precedes(values, rows, start, right):
                right -= 1
            if left >= right:
                break
            _swap(values, rows, left, right)
            left, right = left + 1, right - 1
        start, stop = (left, stop) if left <= middle else (start, left)
    for last in range(start + 1, stop):
        for i in range(last, start, -1):
            if _precedes(values, rows, i, i - 1):
                _swap(values, rows, i, i - 1)


@inner_kernel
def _select_by_heap(values: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Put the `count` least rows first, with the greatest of them last."""
    top = np.int64(0)
    for parent in range(count // 2 - 1, -1, -1):
        _sink(values, rows, parent, count)
    for i in range(count, len(rows)):
        if _precedes(values, rows, i, top):
            _swap(values, rows, i, top)
            _sink(values, rows, top, count)
    _swap(values, rows, top, count - 1)


@inner_kernel
def _sink(values: np.ndarray, rows: np.ndarray, at: int, count: int) -> None:
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and _precedes(values, rows, child, child + 1)
        if _precedes(values, rows, child, at):
            return
        _swap(values, rows, at, child)
        at = child


@inner_kernel
def _median(values: np.ndarray, rows: np.ndarray, a: int, b: int, c: int) -> int:
    if _precedes(values, rows, b, a):
        a, b = b, a
    if _precedes(values, rows, b, c):
        return b
    return c if _precedes(values, rows, a, c) else a


@inline_kernel
def _precedes(values: np.ndarray, rows: np.ndarray, a: int, b: int) -> bool:
    first, second = item(values, a), item(values, b)
    return (first < second) | ((first == second) & (item(rows, a) < item(rows, b)))


@inline_kernel
def _swap(values: np.ndarray, rows: np.ndarray, a: int, b: int) -> None:
    values[a], values[b] = values[b], values[a]
    rows[a], rows[b] = rows[b], rows[a]


@inner_kernel
def _search(
    points: np.ndarray,
    spans: np.ndarray,
    boxes: np.ndarray,
    query: np.ndarray,
    squared: int,
    heap: np.ndarray,
    waiting: np.ndarray,
    room: np.ndarray,
) -> None:
    """Fill `heap` with the distances and positions of the nearest points. `waiting` is a stack of nodes."""
    heap[:] = np.inf
    waiting[0, 0], waiting[0, 1], depth = 0.0, 0.0, 1
    while depth:
        depth -= 1
        least, node = waiting[depth, 0], int(waiting[depth, 1])
        while least < heap[0, 0] and 2 * node + 1 < len(spans):
            left, right = (
                _to_box(query, boxes, 2 * node + 1, squared, room),
                _to_box(query, boxes, 2 * node + 2, squared, room),
            )
            waiting[depth, 0], waiting[depth, 1] = max(left, right), 2 * node + 2 - (right < left)
            least, node, depth = min(left, right), 2 * node + 1 + (right < left), depth + 1
        for first in range(spans[node, 0], spans[node, 1], _LANES):
            if least >= heap[0, 0]:
                break
            distances = zeros(np.float64, _LANES)
            for column in range(len(points)):
                differences = load(points, column * points.shape[1] + first, _LANES) - item(query, column)
                distances += _shares(differences, squared)
            if any_lane(distances < heap[0, 0]):
                store(room, 0, distances)
                for i in range(min(_LANES, spans[node, 1] - first)):
                    if room[i] < heap[0, 0]:
                        _replace_top(heap, room[i], float(first + i))


@inline_kernel
def _to_box(query: np.ndarray, boxes: np.ndarray, node: int, squared: int, room: np.ndarray) -> float:
    """The least distance, summed in the same order as a point's so that rounding keeps them equal."""
    distance, width = 0.0, len(query)
    for column in range(0, width, _LANES):
        values, at = load(query, column, _LANES), 2 * node * width + column
        gaps = maximum(load(boxes, at, _LANES) - values, values - load(boxes, at + width, _LANES))
        store(room, 0, _shares(maximum(gaps, 0), squared))
        for i in range(_LANES):
            distance += room[i]
    return distance


@inline_kernel
def _shares(differences: Any, squared: int) -> Any:
    """What differences add to a distance. `maximum` has a square rounded before it is summed."""
    return maximum(differences * differences, 0) if squared else absolute(differences)


@inner_kernel
def _replace_top(heap: np.ndarray, distance: float, point: float) -> None:
    """Drop the farthest of a binary heap, for a nearer point. Of two equal children, the left one rises."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1, 0] > heap[child, 0]:
            child += 1
        if heap[child, 0] <= distance:
            break
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    heap[at, 0], heap[at, 1] = distance, point
