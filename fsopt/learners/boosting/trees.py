"""One tree, grown best leaf first. It is never stored: the rows to predict are sorted into its leaves too."""

import numpy as np

from fsopt.learners.boosting.bins import GAP, Bins
from fsopt.learners.boosting.histograms import (
    AHEAD,
    CELL,
    GRADIENT,
    HESSIAN,
    Histograms,
    block_of,
    drain_block,
    height_of,
    new_histograms,
    sum_rows,
    tally_block,
)
from fsopt.learners.boosting.splits import Splitter, new_splitter, route, scan_categories, scan_numbers
from fsopt.learners.lanes import WIDTH, largest, load, offset, store
from fsopt.learners.structs import Bytes, Doubles, Ints, Ints32, Struct, inline_kernel, inner_kernel

# Knuth's 64-bit linear congruential generator, for the columns that each leaf may use.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


class Tree(Struct):
    histograms: Histograms
    splitter: Splitter
    max_leaves: int
    max_depth: int
    gain_unit: float  # what a gain of 1 in the histograms' integers is worth

    codes: Bytes  # (columns, rows)
    n_rows: int
    categorical: Bytes  # per column, as are the next three
    heights: Ints
    gaps: Ints
    importances: Doubles  # the gains of all splits so far

    n_offered: int  # columns, with those that have no lane as no leaf could split on them
    n_drawn: int  # of those, for each leaf
    random: int
    drawn: Bytes  # (2, lanes): for each of the leaves being searched

    rows: Ints32  # the training rows, leaf by leaf, and then the others likewise
    spare: Ints32
    n_leaves: int
    n_slots: int  # histograms in use

    # Per leaf.
    starts: Ints  # (leaves, 2): in `rows`, of its training rows and of its others
    stops: Ints
    depths: Ints
    slots: Ints
    sums: Ints32  # (leaves, CELL)
    merits: Doubles  # of its best split, which the next three describe; 0 if it has none
    gains: Doubles
    lanes: Ints
    cuts: Ints


def new_tree(
    bins: Bins, mask: np.ndarray, max_leaves: int, max_depth: int, least_rows: int, share: float, seed: int
) -> Tree:
    """What is needed to grow trees on the columns of `mask`, each leaf choosing among a `share` of them."""
    offered = mask.nonzero()[0]
    useful = offered[bins.uncommon[offered] >= least_rows]
    histograms = new_histograms(bins, useful if len(useful) else offered[:1], max_leaves)
    n_rows = bins.codes.shape[1]
    return Tree(
        histograms=histograms,
        splitter=new_splitter(least_rows),
        max_leaves=max_leaves,
        max_depth=max_depth,
        codes=bins.codes,
        n_rows=n_rows,
        categorical=bins.categorical,
        heights=bins.heights,
        gaps=bins.gaps,
        importances=np.zeros(len(mask)),
        n_offered=len(offered),
        n_drawn=np.ceil(share * len(offered)),
        random=seed,
        drawn=np.ones(2 * histograms.n_lanes, np.uint8),
        rows=np.zeros(n_rows + AHEAD, np.int32),
        spare=np.empty(n_rows, np.int32),
        sums=np.zeros(max_leaves * CELL),
        **{name: np.zeros(2 * max_leaves) for name in ("starts", "stops")},
        **{name: np.zeros(max_leaves) for name in ("depths", "slots", "merits", "gains", "lanes", "cuts")},
    )


@inline_kernel
def plant(tree: Tree) -> None:
    """Start again from one leaf that holds every row."""
    rows, n_train = tree.rows, tree.histograms.n_train
    for row in range(tree.n_rows):
        rows[row] = row
    tree.starts[0], tree.stops[0], tree.starts[1], tree.stops[1] = 0, n_train, n_train, tree.n_rows
    tree.depths[0] = tree.merits[0] = tree.gains[0] = tree.n_slots = 0
    tree.n_leaves = 1


@inline_kernel
def grow(tree: Tree) -> None:
    """Split a planted tree until it is full or no split gains, by the gradients in its histograms' cells."""
    large = small = 0  # the leaves last made; the root stands for both
    while tree.n_leaves < tree.max_leaves:
        if _may_split(tree, large):
            _search(tree, large, small)
        large, small = 0, tree.n_leaves
        for leaf in range(1, tree.n_leaves):
            large = leaf if tree.gains[leaf] > tree.gains[large] else large
        if tree.gains[large] <= 0:
            break
        _split(tree, large, small)


@inline_kernel
def _may_split(tree: Tree, leaf: int) -> bool:
    n_rows = tree.stops[2 * leaf] - tree.starts[2 * leaf]
    return (n_rows >= 2 * tree.splitter.least_rows) & (tree.depths[leaf] < tree.max_depth)  # type: ignore[no-any-return]


@inner_kernel
def _search(tree: Tree, large: int, small: int) -> None:
    """Find the best splits of two new leaves. `large` holds their parent's sums and histogram."""
    histograms, l2 = tree.histograms, tree.splitter.l2
    rows, count = offset(tree.rows, tree.starts[2 * small]), tree.stops[2 * small] - tree.starts[2 * small]
    small_sums, large_sums = offset(tree.sums, small * CELL), offset(tree.sums, large * CELL)
    sum_rows(histograms, rows, count, small_sums)
    tree.slots[small] = tree.n_slots
    is_root = small == large
    if not is_root:
        store(large_sums, 0, load(large_sums, 0, CELL) - load(small_sums, 0, CELL))
    n_searched = 2 if _may_split(tree, small) and not is_root else 1
    if tree.n_drawn < tree.n_offered:
        for side in range(n_searched):
            _draw_columns(tree, offset(tree.drawn, side * histograms.n_lanes))
    for block in range(histograms.n_blocks):  # each from start to finish, while it is in the cache
        tally_block(histograms, block, rows, count)
        child = block_of(histograms, tree.slots[small], block)
        drain_block(histograms, block, small_sums, child, block_of(histograms, tree.slots[large], block))
        for side in range(n_searched):
            _search_block(
                tree, small if side else large, block, offset(tree.drawn, side * histograms.n_lanes)
            )
    for side in range(n_searched):
        leaf = small if side else large
        g, h = float(tree.sums[leaf * CELL + GRADIENT]), float(tree.sums[leaf * CELL + HESSIAN])
        unsplit = 0.0 if is_root else g * g / (h + l2)  # scikit-learn takes the root's value to be 0
        if tree.merits[leaf] > 0:
            tree.gains[leaf] = (h + 2 * l2) * tree.merits[leaf] + (g * g / (h + 2 * l2) - unsplit)
    tree.n_slots += tree.gains[small] > 0  # else its histogram is not needed again


@inline_kernel
def _draw_columns(tree: Tree, drawn: Bytes) -> None:
    """Choose `n_drawn` of the offered columns, each with the same chance, and mark those that have lanes."""
    wanted, state = tree.n_drawn, tree.random
    for lane in range(tree.histograms.n_lanes):
        state = state * _MULTIPLIER + _INCREMENT
        uniform = (state >> 32) & 0xFFFFFFFF
        drawn[lane] = uniform * (tree.n_offered - lane) < wanted << 32
        wanted -= drawn[lane]
    tree.random = state


@inline_kernel
def _search_block(tree: Tree, leaf: int, block: int, drawn: Bytes) -> None:
    """Note a split in this block if it beats the leaf's best so far."""
    histograms, splitter, sums = tree.histograms, tree.splitter, offset(tree.sums, leaf * CELL)
    lines, first = block_of(histograms, tree.slots[leaf], block), block * WIDTH
    scan_numbers(splitter, lines, height_of(histograms, block), sums)
    top = largest(load(splitter.merits, 0))
    if not histograms.has_categories[block] and (top == 0 or top < tree.merits[leaf]):
        return
    for lane in range(first, min(first + WIDTH, histograms.n_lanes)):
        if not drawn[lane]:
            continue
        column, merit, cut = (
            histograms.columns[lane],
            splitter.merits[lane - first],
            splitter.cuts[lane - first],
        )
        if tree.categorical[column]:
            merit, cut = scan_categories(splitter, offset(lines, lane - first), tree.heights[column], sums)
        tied = merit == tree.merits[leaf] and column < histograms.columns[tree.lanes[leaf]]
        if merit > tree.merits[leaf] or tied:
            tree.merits[leaf], tree.lanes[leaf], tree.cuts[leaf] = merit, lane, cut


@inner_kernel
def _split(tree: Tree, leaf: int, new: int) -> None:
    """Apply a leaf's best split. It keeps the side with more training rows, and `new` gets the other."""
    lane, goes_left = tree.lanes[leaf], tree.splitter.goes_left
    column = tree.histograms.columns[lane]
    lines = offset(block_of(tree.histograms, tree.slots[leaf], lane // WIDTH), lane % WIDTH)
    sums = offset(tree.sums, leaf * CELL)
    route(tree.splitter, lines, tree.heights[column], sums, tree.categorical[column], tree.cuts[leaf])
    left_is_larger = False
    for part in range(2):  # the training rows, then the others
        kept, given = 2 * leaf + part, 2 * new + part
        start, stop = tree.starts[kept], tree.stops[kept]
        middle = _partition(tree, offset(tree.codes, column * tree.n_rows), start, stop)
        if part == 0:
            left_is_larger = middle - start > stop - middle
            if tree.gaps[column] == 0:
                goes_left[GAP] = left_is_larger
        if left_is_larger:
            tree.stops[kept], tree.starts[given], tree.stops[given] = middle, middle, stop
        else:
            tree.starts[kept], tree.starts[given], tree.stops[given] = middle, start, middle
    tree.importances[column] += tree.gains[leaf] * tree.gain_unit
    tree.depths[leaf] = tree.depths[new] = tree.depths[leaf] + 1
    tree.merits[leaf] = tree.merits[new] = tree.gains[leaf] = tree.gains[new] = 0
    tree.n_leaves += 1


@inline_kernel
def _partition(tree: Tree, codes: Bytes, start: int, stop: int) -> int:
    """Put the rows that go left first, keeping their order, and tell where the others begin."""
    rows, spare, goes_left = tree.rows, tree.spare, tree.splitter.goes_left
    middle, n_right = start, 0
    for k in range(start, stop):
        row = rows[k]
        left = goes_left[codes[row]]
        rows[middle] = spare[n_right] = row
        middle, n_right = middle + left, n_right + 1 - left
    for k in range(n_right):
        rows[middle + k] = spare[k]
    return middle
