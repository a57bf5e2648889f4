"""k-NN's quick search on large tables: Euclidean distances between rows that are rounded to 16-bit integers.

A processor multiplies twice as many of those at once. Integer sums are exact, so |q - p|² can be had as
|q|² + |p|² - 2 q·p, and from a reference mask's (see `masks`), at no loss. Where the rounding leaves in doubt
which point is a query's k-th, the points in question are measured again from the table itself.
"""

from functools import partial
from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.knn.floats import Search, State
from fsopt.learners.knn.ties import Ties, is_tied
from fsopt.learners.knn.vote import Ballot, vote
from fsopt.learners.lanes import (
    WIDTH,
    aligned_zeros,
    cycle,
    item,
    load,
    minimum,
    pair_products,
    paired,
    recast,
    repeat,
    spread,
    store,
    strided,
)
from fsopt.learners.masks import (
    new_reference,
    reference_columns,
    revise,
    room_needed,
    route,
    selected,
)
from fsopt.learners.neighbors import BLOCK, MOST_KEPT, SLOTS, rank_nearest
from fsopt.learners.structs import inline_kernel, inner_kernel

_WIDE, _LONG = 100, 1000  # columns and rows. Smaller tables spend their time on ranking
_LEAST_COLUMNS = 12  # with fewer, neighbours are too close for the rounding
_ALIKE = 0.25  # masks that differ from their majority by this share of their size are quicker in floats
# Distances are ranked as the floats that have their bits. Adding `_NORMAL` keeps those from being subnormal.
_NORMAL = 2**23
_LONGEST_ROW = 22_900  # so the greatest distance is still a finite float,
_LARGEST_VALUE = 16_000  # and twice a value is an int16
_LEAST_SPREAD = 16  # units in a column's standard deviation, so that rounding errors are as if random
# Rounding then moves the difference between two distances by a standard deviation of about 0.5 units,
# however many columns there are. Beyond six of those, their order is certain.
_DOUBT = 3.0
_PAIRS_PER_RECHECK = 32  # past one recheck for so many pairs of rows, floats are quicker


def integer_search(fold: Fold, ballot: Ballot, ties: Ties, ranks: int) -> Search | None:
    """A search that leaves the masks which it does not suit, or None if it does not suit the table."""
    (n_points, n_columns), n_queries = fold.X_train.shape, len(fold.X_test)
    if (n_columns < _WIDE and n_points < _LONG) or (table := _rounded(fold.X_train, fold.X_test)) is None:
        return None
    is_kept = n_columns >= _WIDE and n_points * n_queries <= MOST_KEPT
    n_tiles, n_blocks = -(-n_queries // WIDTH), -(-n_points // BLOCK)
    sums = aligned_zeros((1 + n_tiles * is_kept, n_blocks, SLOTS, WIDTH), np.float32)
    pairs = aligned_zeros(table.shape[1] * (n_columns // 2 + 2), np.int32)
    room = (
        pairs,
        aligned_zeros(table.shape[1], np.int32),
        sums[0],
        aligned_zeros((ranks + 1, 2, WIDTH), np.float32),
    )
    exact = np.ascontiguousarray(fold.X_train), np.ascontiguousarray(fold.X_test)
    state = State(ballot=ballot, ties=ties, reference=new_reference(np.ones(n_columns)))
    search = partial(_predict, table, *exact, state, sums[1:], *room)
    if is_kept:
        return search
    return lambda masks, ks, outputs: list(range(len(masks))) if _alike(masks) else search(masks, ks, outputs)


def _alike(masks: np.ndarray) -> bool:
    majority = masks.mean(axis=0) > 0.5
    return majority.sum() + (masks ^ majority).sum() < _ALIKE * masks.sum()


def _rounded(train: np.ndarray, test: np.ndarray) -> np.ndarray | None:
    """(columns and one of zeros, points and then queries), each in whole tiles. None if too coarse."""
    sides = [np.minimum(np.arange(len(X) + -len(X) % WIDTH), len(X) - 1) for X in (train, test)]
    rows = np.vstack([train, test]) - train.mean(axis=0)
    with np.errstate(all="ignore"):
        longest = np.sqrt(np.einsum("ij,ij->i", rows, rows).max())
        rows *= min(_LONGEST_ROW / longest, _LARGEST_VALUE / max(rows.max(), -rows.min()))
        variances = np.einsum("ij,ij->j", rows[: len(train)], rows[: len(train)]) / len(train)
    varying = (train != train[0]).any(axis=0)
    if not (varying.any() and (variances[varying] >= _LEAST_SPREAD**2).all()):
        return None
    table = aligned_zeros((train.shape[1] + 1, len(sides[0]) + len(sides[1])), np.int16)
    table[:-1] = np.rint(rows, out=rows).astype(np.int16)[np.r_[sides[0], len(train) + sides[1]]].T
    return table


@kernel
def _predict(
    table: np.ndarray,
    X_train: np.ndarray,
    X_test: np.ndarray,
    state: State,
    kept: np.ndarray,
    pairs: np.ndarray,
    norms: np.ndarray,
    sums: np.ndarray,
    nearest: np.ndarray,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> list[int]:
    """Fill `outputs`, but for the masks whose positions it returns.

    `kept` holds the reference's distances, if it has room. The four arrays after it are workspace.
    """
    ballot, ties, reference = state.ballot, state.ties, state.reference
    n_points, n_tiles, left = len(X_train), -(-len(X_test) // WIDTH), []
    first_query = table.shape[1] - n_tiles * WIDTH
    room, chosen_room = np.empty(room_needed(reference), np.uint32), np.empty(masks.shape[1], np.uint32)
    shortlist, exact = np.empty(2 * n_points, np.uint32), np.empty(len(nearest))
    if len(kept) and revise(reference, masks, True):
        count = _pack(table, first_query, reference_columns(reference, room), room[:0], pairs, norms)
        for tile in range(n_tiles):
            _measure(pairs, count, norms, first_query + tile * WIDTH, sums[:0], kept[tile])
    for i in range(len(masks)):
        chosen, k = selected(masks[i], chosen_room), ks[i]
        if len(chosen) < _LEAST_COLUMNS or k >= n_points or is_tied(ties, chosen, k):
            left.append(i)
            continue
        from_reference, added, removed = route(reference, masks[i], True, room)
        count = _pack(table, first_query, added, removed, pairs, norms)
        rechecks = len(X_test) * max(n_points // _PAIRS_PER_RECHECK, 1)
        for tile in range(n_tiles):
            first = tile * WIDTH
            _measure(
                pairs, count, norms, first_query + first, kept[tile] if from_reference else sums[:0], sums
            )
            rank_nearest(sums, n_points, k + 1, nearest, shortlist)
            queries = X_test[first : first + WIDTH]
            rechecks -= _settle(nearest, k, sums, ballot, X_train, queries, chosen, shortlist, exact)
            if rechecks < 0:
                left.append(i)
                break
            vote(ballot, nearest[:k], first, outputs[i, first : first + WIDTH])
    return left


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

    Queries are multiplied by -2. A removed column counts against both the products and the norms.
    """
    count, n_rows, pair = (len(added) + 1) // 2 + (len(removed) + 1) // 2, table.shape[1], 0
    norms[:] = 0
    for columns, sign in ((added, 1), (removed, -1)):
        for i in range(0, len(columns), 2):
            one = item(columns, i) * n_rows
            other = (item(columns, i + 1) if i + 1 < len(columns) else len(table) - 1) * n_rows
            for row in range(0, n_rows, WIDTH):
                first, second = load(table, one + row), load(table, other + row)
                values = paired(first, second)
                squares = pair_products(values, values)
                store(norms, row, load(norms, row) + squares if sign > 0 else load(norms, row) - squares)
                if row >= first_query:
                    values = paired(first * (-2 * sign), second * (-2 * sign))
                store(pairs, row * count + pair * WIDTH, values)
            pair += 1
    return count


@inner_kernel
def _measure(
    pairs: np.ndarray, count: int, norms: np.ndarray, query: int, start: np.ndarray, sums: np.ndarray
) -> None:
    """As `neighbors.measure`, for the tile of rows from `query` on. A vector serves two points in turn."""
    own = repeat(load(norms, query) + (0 if len(start) else _NORMAL), 2)
    for block in range(len(sums)):
        point, at = block * BLOCK, block * SLOTS * WIDTH
        first = (point - point % WIDTH) * count + point % WIDTH
        d0, d1 = own + _two(norms, point), own + _two(norms, point + 2)
        d2, d3 = own + _two(norms, point + 4), own + _two(norms, point + 6)
        for i in range(0, count * WIDTH, WIDTH):
            queries = repeat(load(pairs, query * count + i), 2)
            d0 += pair_products(queries, _two(pairs, first + i))
            d1 += pair_products(queries, _two(pairs, first + i + 2))
            d2 += pair_products(queries, _two(pairs, first + i + 4))
            d3 += pair_products(queries, _two(pairs, first + i + 6))
        least = spread(np.inf, sums)
        for both in (d0, d1, d2, d3):
            for part in (strided(both, 0, 2), strided(both, 1, 2)):
                distances = recast(part + recast(load(start, at)) if len(start) else part)
                store(sums, at, distances)
                least, at = minimum(least, distances), at + WIDTH
        store(sums, at, least)


@inline_kernel
def _two(numbers: np.ndarray, at: int) -> Any:
    return cycle(load(numbers, at, 2), WIDTH)


@inner_kernel
def _settle(
    nearest: np.ndarray,
    k: int,
    sums: np.ndarray,
    ballot: Ballot,
    points: np.ndarray,
    queries: np.ndarray,
    columns: np.ndarray,
    doubtful: np.ndarray,
    exact: np.ndarray,
) -> int:
    """Make sure of the first `k` ranks' vote, given one more rank. Returns how many points it rechecked."""
    rechecks, ranked, measured = 0, nearest.view(np.int32), sums.view(np.int32)
    for lane in range(len(queries)):
        last, following = _length(ranked[k - 1, 0, lane]), _length(ranked[k, 0, lane])
        if following - last > _DOUBT or (
            last == 0 and _are_copies(queries[lane], points, nearest[:k, 1, lane], columns)
        ):
            continue
        near, far = _squared(following - _DOUBT), _squared(last + _DOUBT) + 1
        count, differ, sure = 0, False, 0
        for block in range(len(sums)):
            if item(measured, (block * SLOTS + BLOCK) * WIDTH + lane) <= far:
                for point in range(block * BLOCK, min((block + 1) * BLOCK, len(points))):
                    if near <= item(measured, (point + block) * WIDTH + lane) <= far:
                        doubtful[count], count = point, count + 1
                        differ |= ballot.y[point] != ballot.y[doubtful[0]]
        if not differ:
            continue
        while sure < k and ranked[sure, 0, lane] < near:
            sure += 1
        exact[sure:k], rechecks = np.inf, rechecks + count
        for i in range(count):
            distance, rank = _distance(queries[lane], points[doubtful[i]], columns), k
            while rank > sure and distance < exact[rank - 1]:  # an insertion; rank k is spare
                exact[rank], nearest[rank, 1, lane] = exact[rank - 1], nearest[rank - 1, 1, lane]
                rank -= 1
            exact[rank], nearest[rank, 1, lane] = distance, doubtful[i]
    return rechecks


@inner_kernel
def _are_copies(query: np.ndarray, points: np.ndarray, found: np.ndarray, columns: np.ndarray) -> bool:
    distances = 0.0
    for rank in range(len(found)):
        distances += _distance(query, points[int(found[rank])], columns)
    return distances == 0


@inline_kernel
def _length(distance: int) -> float:
    return np.sqrt(np.float64(distance - _NORMAL))


@inline_kernel
def _squared(length: float) -> int:
    return int(max(length, 0.0) ** 2) + _NORMAL


@kernel(fastmath={"reassoc"}, _nrt=False)
def _distance(query: np.ndarray, point: np.ndarray, columns: np.ndarray) -> float:
    distance = 0.0
    for i in range(len(columns)):
        distance += (query[columns[i]] - point[columns[i]]) ** 2
    return distance
