"""k-NN on subsets with so few distinct rows that ties pick the neighbours.

There scikit-learn's model is whatever its k-d tree meets first. So this is a k-d tree that meets the rows in
the same order: median splits of the widest column, the nearer child first, and a heap of the best so far.
Unlike that one, it passes over the nodes that could only tie. The order within a leaf is that of
scikit-learn's builds for Linux; elsewhere the leaves are the same, but other rows of a leaf may vote.
"""

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.lanes import WIDTH, item
from fsopt.learners.masks import selected
from fsopt.learners.structs import inline_kernel, inner_kernel
from fsopt.learners.vote import Ballot, vote

TREE_COLUMNS = 15  # above this, scikit-learn compares all pairs, and like fsopt favours the earlier rows
_SORTED_WHOLE = 3  # a selection ends by sorting this many rows


def repeat_chances(steps: np.ndarray) -> np.ndarray:
    """For each column, the chance that two different rows are equal in it, given its sorted values' steps."""
    position = np.arange(len(steps), dtype=np.int32)[:, None]
    first_equal = np.maximum.accumulate(np.where(steps > 0, position, 0))
    return (position - first_equal).sum(axis=0) / max(1, len(steps) * (len(steps) - 1) // 2)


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
    columns, k = selected(mask, np.empty(len(mask), np.uint32)), k + ballot.own
    n_nodes = 2 ** int(np.log2(max(1.0, (len(X_train) - 1) / leaf_size)) + 1) - 1
    rows, spans, boxes = (
        np.arange(len(X_train)),
        np.empty((n_nodes, 2), np.int64),
        np.empty((n_nodes, 2, len(columns))),
    )
    _build(_take(X_train, rows, columns), rows, spans, boxes, np.empty(len(rows)))
    points, queries = _take(X_train, rows, columns), _take(X_test, np.arange(len(X_test)), columns)
    nearest, heap, waiting = np.empty((k, 2, WIDTH)), np.empty((k, 2)), np.empty((n_nodes, 2))
    for first in range(0, len(queries), WIDTH):
        for lane in range(min(WIDTH, len(queries) - first)):
            _search(points, spans, boxes, queries[first + lane], ballot.squared, heap, waiting)
            for rank in range(k - 1, -1, -1):  # the farthest is on top
                nearest[rank, 0, lane], nearest[rank, 1, lane] = heap[0, 0], rows[int(heap[0, 1])]
                _replace_top(heap, -1.0, 0.0)
        vote(ballot, nearest, first, output[first : first + WIDTH])


@kernel
def _take(X: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for j in range(len(columns)):
            part[i, j] = X[rows[i], columns[j]]
    return part


@inner_kernel
def _build(X: np.ndarray, rows: np.ndarray, spans: np.ndarray, boxes: np.ndarray, values: np.ndarray) -> None:
    """Order `rows`, and fill each node's span and its box. Node n's children are 2n + 1 and 2n + 2."""
    spans[0, 0], spans[0, 1], width = 0, len(rows), X.shape[1]
    for node in range(len(spans)):
        start, stop, widest, most = spans[node, 0], spans[node, 1], 0, 0.0
        for column in range(width):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                value = item(X, item(rows, i) * width + column)
                low, high = min(low, value), max(high, value)
            boxes[node, 0, column], boxes[node, 1, column] = low, high
            if high - low > most:
                widest, most = column, high - low
        if 2 * node + 1 < len(spans):
            middle = (start + stop) // 2
            for i in range(start, stop):
                values[i] = item(X, item(rows, i) * width + widest)
            _select(values, rows, start, stop, middle)
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop


@inner_kernel
def _select(values: np.ndarray, rows: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Hoare's selection, with the median of three as the pivot: put the lesser rows before `middle`."""
    while stop - start > _SORTED_WHOLE:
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
) -> None:
    """Fill `heap` with the distances and positions of the nearest points. `waiting` is a stack of nodes."""
    heap[:] = np.inf
    waiting[0, 0], waiting[0, 1], depth, width = 0.0, 0.0, 1, len(query)
    while depth:
        depth -= 1
        least, node = waiting[depth, 0], int(waiting[depth, 1])
        if least >= heap[0, 0]:
            continue
        if 2 * node + 1 >= len(spans):
            for point in range(spans[node, 0], spans[node, 1]):
                distance = _gap(query, points, point * width, point * width, squared)
                if distance < heap[0, 0]:
                    _replace_top(heap, distance, float(point))
                    if least >= heap[0, 0]:
                        break
            continue
        near, far = 2 * node + 1, 2 * node + 2
        to_near = _gap(query, boxes, 2 * near * width, (2 * near + 1) * width, squared)
        to_far = _gap(query, boxes, 2 * far * width, (2 * far + 1) * width, squared)
        if to_far < to_near:
            near, far, to_near, to_far = far, near, to_far, to_near
        waiting[depth, 0], waiting[depth, 1] = to_far, far
        waiting[depth + 1, 0], waiting[depth + 1, 1] = to_near, near
        depth += 2


@inline_kernel
def _gap(query: np.ndarray, corners: np.ndarray, low: int, high: int, squared: int) -> float:
    """The distance to the box between the corners at two flat positions."""
    distance = 0.0
    for column in range(len(query)):
        value = item(query, column)
        gap = max(item(corners, low + column) - value, value - item(corners, high + column), 0.0)
        distance += gap * gap if squared else gap
    return distance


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
