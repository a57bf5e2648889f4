"""Leaf-wise (best-first) growth of one tree. Test rows are partitioned with it, so it need not be kept."""

import numpy as np

from fsopt.learners.boosting.bins import MISSING_BIN, Bins
from fsopt.learners.boosting.histograms import (
    CELL,
    GRADIENT,
    HESSIAN,
    PREFETCH,
    Histograms,
    accumulate_block,
    block_n_bins,
    flush_block,
    get_block,
    new_histograms,
    sum_rows,
)
from fsopt.learners.boosting.splits import (
    Splitter,
    scan_categorical,
    scan_numeric,
    set_goes_left,
)
from fsopt.learners.simd import WIDTH, load, offset, reduce_max, store
from fsopt.learners.structs import Bytes, Doubles, Ints, Ints32, Struct, inline_kernel, inner_kernel

# Knuth's 64-bit linear congruential generator, which samples the features for each split (`max_features`).
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407
# The parent leaf, the column, the last bin on the left, whether missing values go left, and whether the new
# leaf is the left one.
SPLIT_FIELDS = 5


class Tree(Struct):
    histograms: Histograms
    splitter: Splitter
    max_leaves: int
    max_depth: int
    gain_unit: float  # converts a gain from quantised units to real ones

    codes: Bytes  # (columns, rows)
    n_rows: int
    categorical: Bytes  # per column, as are the next three
    n_bins: Ints
    n_missing: Ints
    importances: Doubles  # the total gain of all splits so far

    n_features: int  # columns in the mask, including those that are too constant to split and have no lane
    n_sampled: int  # how many of them are sampled for each leaf
    rng_state: int
    sampled: Bytes  # (2, lanes): the mask of sampled features for each of the two leaves being searched

    rows: Ints32  # training row indices grouped by leaf, then validation and test rows grouped likewise
    right_rows: Ints32
    n_leaves: int
    n_slots: int  # histograms in use

    # Per leaf.
    starts: Ints  # (leaves, 2): where its training rows and its other rows start in `rows`
    stops: Ints
    depths: Ints
    slots: Ints
    sums: Ints32  # (leaves, CELL)
    scores: Doubles  # of its best split, or 0 if it has none. The next three fields describe that split
    gains: Doubles
    lanes: Ints
    thresholds: Ints
    splits: Ints32  # (leaves, SPLIT_FIELDS): the split that made it


def new_tree(
    bins: Bins,
    mask: np.ndarray,
    max_leaves: int,
    max_depth: int,
    splitter: Splitter,
    max_features: float,
    seed: int,
) -> Tree:
    """Allocate a tree for the columns of `mask`. Each split considers a fraction `max_features` of them."""
    features = mask.nonzero()[0]
    splittable = features[bins.n_other_rows[features] >= splitter.min_samples_leaf]
    histograms = new_histograms(bins, splittable if len(splittable) else features[:1], max_leaves)
    n_rows = bins.codes.shape[1]
    return Tree(
        histograms=histograms,
        splitter=splitter,
        max_leaves=max_leaves,
        max_depth=max_depth,
        codes=bins.codes,
        n_rows=n_rows,
        categorical=bins.categorical,
        n_bins=bins.n_bins,
        n_missing=bins.n_missing,
        importances=np.zeros(len(mask)),
        n_features=len(features),
        n_sampled=np.ceil(max_features * len(features)),
        rng_state=seed,
        sampled=np.ones(2 * histograms.n_lanes, np.uint8),
        rows=np.zeros(n_rows + PREFETCH, np.int32),
        right_rows=np.empty(n_rows, np.int32),
        sums=np.zeros(max_leaves * CELL),
        splits=np.zeros(max_leaves * SPLIT_FIELDS),
        **{name: np.zeros(2 * max_leaves) for name in ("starts", "stops")},
        **{
            name: np.zeros(max_leaves)
            for name in ("depths", "slots", "scores", "gains", "lanes", "thresholds")
        },
    )


@inline_kernel
def reset_tree(tree: Tree) -> None:
    """Reset the tree to a single leaf that contains every row."""
    rows, n_train = tree.rows, tree.histograms.n_train
    for row in range(tree.n_rows):
        rows[row] = row
    tree.starts[0], tree.stops[0], tree.starts[1], tree.stops[1] = 0, n_train, n_train, tree.n_rows
    tree.depths[0] = tree.scores[0] = tree.gains[0] = tree.n_slots = 0
    tree.n_leaves = 1


@inline_kernel
def grow_tree(tree: Tree) -> None:
    """Split the best leaf until there are `max_leaves` or no split has a positive gain."""
    large = small = 0  # the two children of the last split; at first, both are the root
    while tree.n_leaves < tree.max_leaves:
        if _may_split(tree, large):
            _find_best_splits(tree, large, small)
        large, small = 0, tree.n_leaves
        for leaf in range(1, tree.n_leaves):
            large = leaf if tree.gains[leaf] > tree.gains[large] else large
        if tree.gains[large] <= 0:
            break
        _apply_split(tree, large, small)


@inline_kernel
def _may_split(tree: Tree, leaf: int) -> bool:
    n_rows = tree.stops[2 * leaf] - tree.starts[2 * leaf]
    return (n_rows >= 2 * tree.splitter.min_samples_leaf) & (tree.depths[leaf] < tree.max_depth)  # type: ignore[no-any-return]


@inner_kernel
def _find_best_splits(tree: Tree, large: int, small: int) -> None:
    """Find the best splits of two siblings. `large` starts with the parent's sums and histogram."""
    histograms, l2 = tree.histograms, tree.splitter.l2
    rows, count = offset(tree.rows, tree.starts[2 * small]), tree.stops[2 * small] - tree.starts[2 * small]
    small_sums, large_sums = offset(tree.sums, small * CELL), offset(tree.sums, large * CELL)
    sum_rows(histograms, rows, count, small_sums)
    tree.slots[small] = tree.n_slots
    is_root = small == large
    if not is_root:
        store(large_sums, 0, load(large_sums, 0, CELL) - load(small_sums, 0, CELL))
    n_searched = 2 if _may_split(tree, small) and not is_root else 1
    if tree.n_sampled < tree.n_features:
        for side in range(n_searched):
            _sample_features(tree, offset(tree.sampled, side * histograms.n_lanes))
    for block in range(histograms.n_blocks):  # finish one block at a time, while it is in the cache
        accumulate_block(histograms, block, rows, count)
        child = get_block(histograms, tree.slots[small], block)
        flush_block(histograms, block, small_sums, child, get_block(histograms, tree.slots[large], block))
        for side in range(n_searched):
            _search_block(
                tree, small if side else large, block, offset(tree.sampled, side * histograms.n_lanes)
            )
    for side in range(n_searched):
        leaf = small if side else large
        g, h = float(tree.sums[leaf * CELL + GRADIENT]), float(tree.sums[leaf * CELL + HESSIAN])
        unsplit = 0.0 if is_root else g * g / (h + l2)  # scikit-learn takes the root's value to be 0
        if tree.scores[leaf] > 0:
            tree.gains[leaf] = (h + 2 * l2) * tree.scores[leaf] + (g * g / (h + 2 * l2) - unsplit)
    tree.n_slots += tree.gains[small] > 0  # else its histogram is not needed again


@inline_kernel
def _sample_features(tree: Tree, sampled: Bytes) -> None:
    """Sample `n_sampled` features uniformly without replacement, and mark those that have a lane."""
    n_needed, state = tree.n_sampled, tree.rng_state
    for lane in range(tree.histograms.n_lanes):
        state = state * _MULTIPLIER + _INCREMENT
        uniform = (state >> 32) & 0xFFFFFFFF
        sampled[lane] = uniform * (tree.n_features - lane) < n_needed << 32
        n_needed -= sampled[lane]
    tree.rng_state = state


@inline_kernel
def _search_block(tree: Tree, leaf: int, block: int, sampled: Bytes) -> None:
    """Record the best split in this block of features, if it beats the leaf's best so far."""
    histograms, splitter, sums = tree.histograms, tree.splitter, offset(tree.sums, leaf * CELL)
    lines, first = get_block(histograms, tree.slots[leaf], block), block * WIDTH
    scan_numeric(splitter, lines, block_n_bins(histograms, block), sums)
    best_score = reduce_max(load(splitter.scores, 0))
    if not histograms.has_categories[block] and (best_score == 0 or best_score < tree.scores[leaf]):
        return
    for lane in range(first, min(first + WIDTH, histograms.n_lanes)):
        if not sampled[lane]:
            continue
        column = histograms.columns[lane]
        score, threshold = splitter.scores[lane - first], splitter.thresholds[lane - first]
        if tree.categorical[column]:
            score, threshold = scan_categorical(
                splitter, offset(lines, lane - first), tree.n_bins[column], sums
            )
        tied = score == tree.scores[leaf] and column < histograms.columns[tree.lanes[leaf]]
        if score > tree.scores[leaf] or tied:
            tree.scores[leaf], tree.lanes[leaf], tree.thresholds[leaf] = score, lane, threshold


@inner_kernel
def _apply_split(tree: Tree, leaf: int, new: int) -> None:
    """Apply a leaf's best split. `leaf` becomes the child with more training rows, and `new` the other."""
    lane, goes_left = tree.lanes[leaf], tree.splitter.goes_left
    column = tree.histograms.columns[lane]
    lines = offset(get_block(tree.histograms, tree.slots[leaf], lane // WIDTH), lane % WIDTH)
    sums = offset(tree.sums, leaf * CELL)
    set_goes_left(
        tree.splitter, lines, tree.n_bins[column], sums, tree.categorical[column], tree.thresholds[leaf]
    )
    left_is_larger = False
    for part in range(2):  # the training rows, then the others
        kept, moved = 2 * leaf + part, 2 * new + part
        start, stop = tree.starts[kept], tree.stops[kept]
        middle = _partition(tree, offset(tree.codes, column * tree.n_rows), start, stop)
        if part == 0:
            left_is_larger = middle - start > stop - middle
            if tree.n_missing[column] == 0:
                goes_left[MISSING_BIN] = left_is_larger
        if left_is_larger:
            tree.stops[kept], tree.starts[moved], tree.stops[moved] = middle, middle, stop
        else:
            tree.starts[kept], tree.starts[moved], tree.stops[moved] = middle, start, middle
    split = offset(tree.splits, new * SPLIT_FIELDS)
    split[0], split[1], split[2] = leaf, column, abs(tree.thresholds[leaf])
    split[3], split[4] = goes_left[MISSING_BIN], not left_is_larger
    tree.importances[column] += tree.gains[leaf] * tree.gain_unit
    tree.depths[leaf] = tree.depths[new] = tree.depths[leaf] + 1
    tree.scores[leaf] = tree.scores[new] = tree.gains[leaf] = tree.gains[new] = 0
    tree.n_leaves += 1


@inline_kernel
def _partition(tree: Tree, codes: Bytes, start: int, stop: int) -> int:
    """Stably move the rows that go left to the front, and return where the right child's rows begin."""
    rows, right_rows, goes_left = tree.rows, tree.right_rows, tree.splitter.goes_left
    middle, n_right = start, 0
    for k in range(start, stop):
        row = rows[k]
        left = goes_left[codes[row]]
        rows[middle] = right_rows[n_right] = row
        middle, n_right = middle + left, n_right + 1 - left
    for k in range(n_right):
        rows[middle + k] = right_rows[k]
    return middle
