"""k-NN by a k-d tree, for subsets with so few distinct rows that tied distances decide the neighbours.

scikit-learn then uses whichever tied rows its k-d tree visits first, so this tree visits rows in the same
order: median splits on the widest column, the nearer child first, and a max-heap of the best so far. Unlike
scikit-learn's, it prunes nodes that could only tie. The order within a leaf matches scikit-learn's Linux
builds. On other platforms the leaves are the same, but different rows of a leaf may vote.
"""

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.knn.vote import Votes, vote
from fsopt.learners.simd import WIDTH, absolute, any_lane, item, load, maximum, store, zeros
from fsopt.learners.structs import Doubles, Struct, inline_kernel, inner_kernel

RARE_DUPLICATES = 0.1  # fewer expected duplicates per row than this seldom matter
_TREE_COLUMNS = 15  # with more columns scikit-learn uses brute force, which like fsopt favours earlier rows
_LANES = 8
_INSERTION_SORT_SIZE = 3  # introselect finishes a range this short by insertion sort


class TieStats(Struct):
    """Statistics that predict how common tied distances are under a mask."""

    n_points: int
    p_equal: Doubles  # per column, the probability that two rows have the same value
    tree_limit: int  # scikit-learn uses its k-d tree only if k is below this


def new_tie_stats(X: np.ndarray, tree_limit: int) -> TieStats:
    p_equal = _equal_pairs(np.sort(X.T.copy())) / max(1, len(X) * (len(X) - 1) // 2)
    return TieStats(n_points=len(X), p_equal=p_equal, tree_limit=tree_limit)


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
def expected_duplicates(ties: TieStats, columns: np.ndarray) -> float:
    """The expected duplicates of a row if the columns were independent. Stops early once they are rare."""
    duplicates = float(ties.n_points)
    for i in range(len(columns)):
        duplicates *= ties.p_equal[columns[i]]
        if duplicates < RARE_DUPLICATES:
            break
    return duplicates


@inline_kernel
def ties_dominate(ties: TieStats, columns: np.ndarray, k: int) -> bool:
    return len(columns) <= _TREE_COLUMNS and k < ties.tree_limit and expected_duplicates(ties, columns) >= k


@kernel
def predict_kd_tree(
    train: np.ndarray, queries: np.ndarray, leaf_size: int, votes: Votes, k: int, output: np.ndarray
) -> None:
    """Fill `output` with the vote of each query's `k` neighbours."""
    rows, k = np.arange(len(train)), k + votes.n_extra
    n_nodes = 2 ** int(np.log2(max(1.0, (len(rows) - 1) / leaf_size)) + 1) - 1
    spans, boxes = np.empty((n_nodes, 2), np.int64), np.empty((n_nodes, 2, train.shape[1]))
    _build(train, rows, spans, boxes, np.empty(len(rows)))
    points = np.zeros((train.shape[1], len(rows) + _LANES))
    for i in range(len(rows)):
        for column in range(len(points)):
            points[column, i] = train[rows[i], column]
    nearest, heap = np.empty((k, 2, WIDTH)), np.empty((k, 2))
    stack, buffer = np.empty((n_nodes, 2)), np.empty(_LANES)
    for first in range(0, len(queries), WIDTH):
        for lane in range(min(WIDTH, len(queries) - first)):
            _search(points, spans, boxes, queries[first + lane], votes.squared, heap, stack, buffer)
            for rank in range(k - 1, -1, -1):  # the farthest is on top
                nearest[rank, 0, lane], nearest[rank, 1, lane] = heap[0, 0], rows[int(heap[0, 1])]
                _replace_top(heap, -1.0, 0.0)
        vote(votes, nearest, first, output[first : first + WIDTH])


@inner_kernel
def _build(X: np.ndarray, rows: np.ndarray, spans: np.ndarray, boxes: np.ndarray, values: np.ndarray) -> None:
    """Permute `rows`, and fill each node's span and bounding box. Node n has children 2n + 1 and 2n + 2."""
    spans[0, 0], spans[0, 1], width = 0, len(rows), X.shape[1]
    for node in range(len(spans)):
        start, stop, box, widest = spans[node, 0], spans[node, 1], boxes[node], 0
        for column in range(width):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                value = item(X, item(rows, i) * width + column)
                low, high = min(low, value), max(high, value)
            box[0, column], box[1, column] = low, high
            if high - low > box[1, widest] - box[0, widest]:
                widest = column
        if 2 * node + 1 < len(spans):
            middle = (start + stop) // 2
            for i in range(start, stop):
                values[i] = item(X, item(rows, i) * width + widest)
            _introselect(values, rows, start, stop, middle)
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop


@inner_kernel
def _introselect(values: np.ndarray, rows: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Partition around `middle` as C++'s `nth_element` does: quickselect, or heap select if that stalls."""
    rounds = 2 * int(np.log2(stop - start))
    while stop - start > _INSERTION_SORT_SIZE:
        if not rounds:
            _heap_select(values[start:stop], rows[start:stop], middle - start + 1)
            return
        rounds -= 1
        _swap(values, rows, start, _median_of_three(values, rows, start + 1, (start + stop) // 2, stop - 1))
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
def _heap_select(values: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Put the `count` smallest rows first, with the largest of them last."""
    top = np.int64(0)
    for parent in range(count // 2 - 1, -1, -1):
        _sift_down(values, rows, parent, count)
    for i in range(count, len(rows)):
        if _precedes(values, rows, i, top):
            _swap(values, rows, i, top)
            _sift_down(values, rows, top, count)
    _swap(values, rows, top, count - 1)


@inner_kernel
def _sift_down(values: np.ndarray, rows: np.ndarray, at: int, count: int) -> None:
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and _precedes(values, rows, child, child + 1)
        if _precedes(values, rows, child, at):
            return
        _swap(values, rows, at, child)
        at = child


@inner_kernel
def _median_of_three(values: np.ndarray, rows: np.ndarray, a: int, b: int, c: int) -> int:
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
    stack: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Fill `heap` with the distances and positions of the nearest points. `stack` holds nodes to visit."""
    heap[:] = np.inf
    stack[0, 0], stack[0, 1], depth = 0.0, 0.0, 1
    while depth:
        depth -= 1
        bound, node = stack[depth, 0], int(stack[depth, 1])
        while bound < heap[0, 0] and 2 * node + 1 < len(spans):
            left = _box_distance(query, boxes, 2 * node + 1, squared)
            right = _box_distance(query, boxes, 2 * node + 2, squared)
            stack[depth, 0], stack[depth, 1] = max(left, right), 2 * node + 2 - (right < left)
            bound, node, depth = min(left, right), 2 * node + 1 + (right < left), depth + 1
        for first in range(spans[node, 0], spans[node, 1], _LANES):
            if bound >= heap[0, 0]:
                break
            distances = zeros(np.float64, _LANES)
            for column in range(len(points)):
                differences = load(points, column * points.shape[1] + first, _LANES) - item(query, column)
                # `maximum` prevents a fused multiply-add, which would round unlike scikit-learn.
                distances += maximum(differences * differences, 0) if squared else absolute(differences)
            if any_lane(distances < heap[0, 0]):
                store(buffer, 0, distances)
                for i in range(min(_LANES, spans[node, 1] - first)):
                    if buffer[i] < heap[0, 0]:
                        _replace_top(heap, buffer[i], float(first + i))


@inline_kernel
def _box_distance(query: np.ndarray, boxes: np.ndarray, node: int, squared: int) -> float:
    """The distance to a node's box. It is summed in the same order as a point's, so that both round alike."""
    distance, box = 0.0, boxes[node]
    for column in range(len(query)):
        outside = max(box[0, column] - query[column], query[column] - box[1, column], 0.0)
        distance += outside * outside if squared else outside
    return distance


@inner_kernel
def _replace_top(heap: np.ndarray, distance: float, point: float) -> None:
    """Replace the farthest point in the max-heap with a nearer one. Of equal children, the left moves up."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1, 0] > heap[child, 0]:
            child += 1
        if heap[child, 0] <= distance:
            break
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    heap[at, 0], heap[at, 1] = distance, point
