"""k-NN's fast search for large tables: Euclidean distances between rows quantised to 16-bit integers.

SIMD multiplies twice as many int16 as float32 at once. Integer sums are exact, so |q - p|² can be computed as
|q|² + |p|² - 2 q·p, and updated from a reference mask (see `masks`), without error. If quantisation makes a
query's k-th neighbour uncertain, the points in question are re-ranked by their float64 distances.
"""

from functools import partial
from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.knn.floats import Search
from fsopt.learners.knn.kd_tree import TieStats, ties_dominate
from fsopt.learners.knn.vote import Votes, vote
from fsopt.learners.masks import (
    Reference,
    buffer_length,
    column_changes,
    new_reference,
    reference_columns,
    selected_columns,
    update_reference,
)
from fsopt.learners.neighbors import BLOCK, MAX_CACHED_DISTANCES, SLOTS, rank_nearest
from fsopt.learners.simd import (
    WIDTH,
    aligned_zeros,
    bitcast,
    broadcast,
    cycle,
    dot_pairs,
    interleave,
    item,
    load,
    minimum,
    repeat,
    store,
    strided,
)
from fsopt.learners.structs import inline_kernel, inner_kernel

_WIDE, _LONG = 100, 1000  # columns or rows needed; on smaller tables, ranking takes most of the time
_MIN_COLUMNS = 12  # with fewer, neighbours are too close for the quantisation
_SIMILAR = 0.25  # `floats` is faster if masks differ from their majority by less than this fraction
# Distances are bitcast to float32 for ranking. Adding `_NORMAL` keeps those floats from being subnormal.
_NORMAL = 2**23
_MAX_NORM = 22_900  # keeps the largest distance a finite float after the bitcast
_MAX_VALUE = 16_000  # keeps twice a value within int16
_MIN_STD = 16  # quantisation steps per standard deviation of a column, so that the errors act as noise
# Quantisation then perturbs the difference between two distances with a standard deviation of about 0.5
# steps, for any number of columns. Beyond six standard deviations, their order is taken as certain.
_ERROR_BOUND = 3.0
_PAIRS_PER_RECHECK = 32  # `floats` is faster if more than one in this many pairs of rows needs a recheck


def integer_search(fold: Fold, votes: Votes, ties: TieStats, ranks: int) -> Search | None:
    """Build a search that skips the masks it is unsuited to, or return None if the table is unsuitable."""
    (n_points, n_columns), n_queries = fold.X_train.shape, len(fold.X_test)
    if (n_columns < _WIDE and n_points < _LONG) or (table := _quantise(fold.X_train, fold.X_test)) is None:
        return None
    use_cache = n_columns >= _WIDE and n_points * n_queries <= MAX_CACHED_DISTANCES
    n_tiles, n_blocks = -(-n_queries // WIDTH), -(-n_points // BLOCK)
    sums = aligned_zeros((1 + n_tiles * use_cache, n_blocks, SLOTS, WIDTH), np.float32)
    pairs = aligned_zeros(table.shape[1] * (n_columns // 2 + 2), np.int32)
    norms = aligned_zeros(table.shape[1], np.int32)
    nearest = aligned_zeros((ranks + 1, 2, WIDTH), np.float32)
    exact = np.ascontiguousarray(fold.X_train), np.ascontiguousarray(fold.X_test)
    reference = new_reference(np.ones(n_columns))
    search = partial(
        _predict, table, *exact, votes, ties, reference, sums[1:], pairs, norms, sums[0], nearest
    )
    if use_cache:
        return search
    return lambda masks, ks, outputs: (
        list(range(len(masks))) if _similar(masks) else search(masks, ks, outputs)
    )


def _similar(masks: np.ndarray) -> bool:
    majority = masks.mean(axis=0) > 0.5
    return majority.sum() + (masks ^ majority).sum() < _SIMILAR * masks.sum()


def _quantise(train: np.ndarray, test: np.ndarray) -> np.ndarray | None:
    """Quantise to int16, or return None if that is too coarse.

    The shape is (columns + 1, points + queries). The extra column is zero, and both sets fill whole tiles.
    """
    padded = [np.minimum(np.arange(len(X) + -len(X) % WIDTH), len(X) - 1) for X in (train, test)]
    rows = np.vstack([train, test]) - train.mean(axis=0)
    with np.errstate(all="ignore"):
        longest = np.sqrt(np.einsum("ij,ij->i", rows, rows).max())
        rows *= min(_MAX_NORM / longest, _MAX_VALUE / max(rows.max(), -rows.min()))
        variances = np.einsum("ij,ij->j", rows[: len(train)], rows[: len(train)]) / len(train)
    varying = (train != train[0]).any(axis=0)
    if not (varying.any() and (variances[varying] >= _MIN_STD**2).all()):
        return None
    table = aligned_zeros((train.shape[1] + 1, len(padded[0]) + len(padded[1])), np.int16)
    table[:-1] = np.rint(rows, out=rows).astype(np.int16)[np.r_[padded[0], len(train) + padded[1]]].T
    return table


@kernel
def _predict(
    table: np.ndarray,
    X_train: np.ndarray,
    X_test: np.ndarray,
    votes: Votes,
    ties: TieStats,
    reference: Reference,
    cached: np.ndarray,
    pairs: np.ndarray,
    norms: np.ndarray,
    sums: np.ndarray,
    nearest: np.ndarray,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> list[int]:
    """Fill `outputs`, except for the skipped masks, and return the indices of those.

    `cached` holds the reference's distances, unless it is empty. The four arrays after it are scratch.
    """
    n_points, n_tiles, skipped = len(X_train), -(-len(X_test) // WIDTH), []
    first_query = table.shape[1] - n_tiles * WIDTH
    buffer, mask_buffer = np.empty(buffer_length(reference), np.uint32), np.empty(masks.shape[1], np.uint32)
    shortlist, exact = np.empty(2 * n_points, np.uint32), np.empty(len(nearest))
    if len(cached) and update_reference(reference, masks, True):
        count = _pack(table, first_query, reference_columns(reference, buffer), buffer[:0], pairs, norms)
        for tile in range(n_tiles):
            _distances(pairs, count, norms, first_query + tile * WIDTH, sums[:0], cached[tile])
    for i in range(len(masks)):
        chosen, k = selected_columns(masks[i], mask_buffer), ks[i]
        if len(chosen) < _MIN_COLUMNS or k >= n_points or ties_dominate(ties, chosen, k):
            skipped.append(i)
            continue
        from_reference, added, removed = column_changes(reference, masks[i], True, buffer)
        count = _pack(table, first_query, added, removed, pairs, norms)
        rechecks = len(X_test) * max(n_points // _PAIRS_PER_RECHECK, 1)
        for tile in range(n_tiles):
            first = tile * WIDTH
            start = cached[tile] if from_reference else sums[:0]
            _distances(pairs, count, norms, first_query + first, start, sums)
            rank_nearest(sums, n_points, k + 1, nearest, shortlist)
            queries = X_test[first : first + WIDTH]
            rechecks -= _rerank(nearest, k, sums, votes, X_train, queries, chosen, shortlist, exact)
            if rechecks < 0:
                skipped.append(i)
                break
            vote(votes, nearest[:k], first, outputs[i, first : first + WIDTH])
    return skipped


@inner_kernel
def _pack(
    table: np.ndarray,
    first_query: int,
    added: np.ndarray,
    removed: np.ndarray,
    pairs: np.ndarray,
    norms: np.ndarray,
) -> int:
    """Fill `pairs`, (tiles of rows, pairs of columns, WIDTH), and `norms`. Returns how many pairs.

    Queries are multiplied by -2. A removed column enters both the products and the norms with a minus sign.
    """
    count, n_rows, pair = (len(added) + 1) // 2 + (len(removed) + 1) // 2, table.shape[1], 0
    norms[:] = 0
    for columns, sign in ((added, 1), (removed, -1)):
        for i in range(0, len(columns), 2):
            one = item(columns, i) * n_rows
            other = (item(columns, i + 1) if i + 1 < len(columns) else len(table) - 1) * n_rows
            for row in range(0, n_rows, WIDTH):
                first, second = load(table, one + row), load(table, other + row)
                values = interleave(first, second)
                squares = dot_pairs(values, values)
                store(norms, row, load(norms, row) + squares if sign > 0 else load(norms, row) - squares)
                if row >= first_query:
                    values = interleave(first * (-2 * sign), second * (-2 * sign))
                store(pairs, row * count + pair * WIDTH, values)
            pair += 1
    return count


@inner_kernel
def _distances(
    pairs: np.ndarray, count: int, norms: np.ndarray, query: int, start: np.ndarray, sums: np.ndarray
) -> None:
    """As `neighbors.tile_distances`, for the tile that starts at row `query`. A vector covers two points."""
    query_norms = repeat(load(norms, query) + (0 if len(start) else _NORMAL), 2)
    for block in range(len(sums)):
        point, at = block * BLOCK, block * SLOTS * WIDTH
        first = (point - point % WIDTH) * count + point % WIDTH
        d0, d1 = query_norms + _load_two(norms, point), query_norms + _load_two(norms, point + 2)
        d2, d3 = query_norms + _load_two(norms, point + 4), query_norms + _load_two(norms, point + 6)
        for i in range(0, count * WIDTH, WIDTH):
            queries = repeat(load(pairs, query * count + i), 2)
            d0 += dot_pairs(queries, _load_two(pairs, first + i))
            d1 += dot_pairs(queries, _load_two(pairs, first + i + 2))
            d2 += dot_pairs(queries, _load_two(pairs, first + i + 4))
            d3 += dot_pairs(queries, _load_two(pairs, first + i + 6))
        smallest = broadcast(np.inf, sums)
        for both in (d0, d1, d2, d3):
            for part in (strided(both, 0, 2), strided(both, 1, 2)):
                distances = bitcast(part + bitcast(load(start, at)) if len(start) else part)
                store(sums, at, distances)
                smallest, at = minimum(smallest, distances), at + WIDTH
        store(sums, at, smallest)


@inline_kernel
def _load_two(numbers: np.ndarray, at: int) -> Any:
    return cycle(load(numbers, at, 2), WIDTH)


@inner_kernel
def _rerank(
    nearest: np.ndarray,
    k: int,
    sums: np.ndarray,
    votes: Votes,
    points: np.ndarray,
    queries: np.ndarray,
    columns: np.ndarray,
    uncertain: np.ndarray,
    exact: np.ndarray,
) -> int:
    """Re-rank the points near the k-th by exact distance, if they could change the vote. Return how many."""
    rechecks, ranked, measured = 0, nearest.view(np.int32), sums.view(np.int32)
    for lane in range(len(queries)):
        last, following = _decode(ranked[k - 1, 0, lane]), _decode(ranked[k, 0, lane])
        if following - last > _ERROR_BOUND:
            continue
        near, far = _encode(following - _ERROR_BOUND), _encode(last + _ERROR_BOUND) + 1
        count, differ, n_certain = 0, False, 0
        for block in range(len(sums)):
            if item(measured, (block * SLOTS + BLOCK) * WIDTH + lane) <= far:
                for point in range(block * BLOCK, min((block + 1) * BLOCK, len(points))):
                    if near <= item(measured, (point + block) * WIDTH + lane) <= far:
                        uncertain[count], count = point, count + 1
                        differ |= votes.y[point] != votes.y[uncertain[0]]
        if not differ:
            continue
        while n_certain < k and ranked[n_certain, 0, lane] < near:
            n_certain += 1
        exact[n_certain:k], rechecks = np.inf, rechecks + count
        for i in range(count):
            distance, rank = _exact_distance(queries[lane], points[uncertain[i]], columns), k
            while rank > n_certain and distance < exact[rank - 1]:  # insertion sort; rank k is scratch
                exact[rank], nearest[rank, 1, lane] = exact[rank - 1], nearest[rank - 1, 1, lane]
                rank -= 1
            exact[rank], nearest[rank, 1, lane] = distance, uncertain[i]
    return rechecks


@inline_kernel
def _decode(distance: int) -> float:
    """The Euclidean distance, from its square plus `_NORMAL`."""
    return np.sqrt(np.float64(distance - _NORMAL))


@inline_kernel
def _encode(length: float) -> int:
    return int(max(length, 0.0) ** 2) + _NORMAL


@kernel(fastmath={"reassoc"}, _nrt=False)
def _exact_distance(query: np.ndarray, point: np.ndarray, columns: np.ndarray) -> float:
    distance = 0.0
    for i in range(len(columns)):
        distance += (query[columns[i]] - point[columns[i]]) ** 2
    return distance
