"""The boosting loop. Each iteration fits one tree per class to the gradients of squared error or log loss."""

from typing import Any

import numpy as np

from fsopt.learners.boosting.histograms import CELL, COUNT, GRADIENT, HESSIAN
from fsopt.learners.boosting.splits import set_units
from fsopt.learners.boosting.trees import SPLIT_FIELDS, Tree, grow_tree, reset_tree
from fsopt.learners.simd import WIDTH, absolute, load, maximum, offset, reduce_sum, store, where, zeros
from fsopt.learners.structs import Doubles, Ints32, Struct, entry_kernel, inline_kernel, inner_kernel

STEP = WIDTH // 2  # float64 values per SIMD register
_MIN_HESSIAN = 1e-3  # scikit-learn's `min_hessian_to_split`, required on each side of a split
_TINY = 1e-15  # scikit-learn adds this to a leaf's hessian to avoid dividing by zero
_QUANTISED_SUM = 2**30  # hessians and |gradients| are quantised to sum to this, half the range of int32
_LOWEST_EXPONENT = -128  # its exp is negligible next to 1, and `_exp` has 7 correct digits down to here
_SQUARINGS = 10


class Ensemble(Struct):
    """The state of one fit. Rows are ordered training, validation, test, and padded to a multiple of STEP."""

    tree: Tree
    learning_rate: float
    l2: float
    n_classes: int  # 1 for regression. If binary, the first class's raw prediction stays 0

    stride: int  # the padded number of rows
    raw: Doubles  # (classes, stride): raw predictions, the sum of the trees so far
    predictions: Doubles  # (classes, stride): probabilities; for regression, the same array as `raw`
    y: Doubles
    weights: Doubles  # sample weights of the training rows, padded with 0
    gradients: Doubles
    hessians: Doubles

    # Early stopping, if `val_stop` > 0: the validation loss must fall by `tol` within `n_iter_no_change`.
    val_start: int
    val_stop: int
    val_weights: Doubles  # of the validation rows, normalised to sum to 1
    losses: Doubles  # the validation loss before each iteration
    n_iter_no_change: int
    tol: float

    n_stored: int  # leaves in `splits` and `leaf_values`, which hold the trees. 0 if those are not wanted
    first_leaf: int  # of the next tree
    splits: Ints32  # (trees, leaves, SPLIT_FIELDS)
    leaf_values: Doubles  # (trees, leaves)


@entry_kernel
def boost(ensemble: Ensemble, start: int, stop: int) -> int:
    """Run these iterations, which add to `raw` and `tree.importances`. Return the number done so far."""
    for iteration in range(start, stop):
        if ensemble.n_classes > 1:
            _set_probabilities(ensemble)
        if ensemble.val_stop and _should_stop(ensemble, iteration):
            return iteration
        for k in range(ensemble.n_classes == 2, ensemble.n_classes):
            reset_tree(ensemble.tree)
            if _set_gradients(ensemble, k):
                grow_tree(ensemble.tree)
            _add_leaf_values(ensemble, offset(ensemble.raw, k * ensemble.stride))
            ensemble.first_leaf += ensemble.tree.max_leaves
    return stop


@inline_kernel
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0, by scaling and squaring with a Taylor series."""
    x = maximum(x, _LOWEST_EXPONENT) * 0.5**_SQUARINGS
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(_SQUARINGS):
        power = power * power
    return power


@inner_kernel
def _set_probabilities(ensemble: Ensemble) -> None:
    raw, predictions = ensemble.raw, ensemble.predictions
    stride, n_classes = ensemble.stride, ensemble.n_classes
    for row in range(0, max(ensemble.tree.histograms.n_train, ensemble.val_stop), STEP):
        max_raw, exp_sum = load(raw, row, STEP), zeros(np.float64, STEP)
        for k in range(1, n_classes):
            max_raw = maximum(max_raw, load(raw, k * stride + row, STEP))
        for k in range(n_classes):
            exp_raw = _exp(load(raw, k * stride + row, STEP) - max_raw)
            store(predictions, k * stride + row, exp_raw)
            exp_sum += exp_raw
        scale = 1 / exp_sum
        for k in range(n_classes):
            store(predictions, k * stride + row, load(predictions, k * stride + row, STEP) * scale)


@inner_kernel
def _should_stop(ensemble: Ensemble, iteration: int) -> bool:
    """Record the validation loss after `iteration` iterations, and return whether to stop early."""
    loss, predictions, y = 0.0, ensemble.predictions, ensemble.y
    for row in range(ensemble.val_start, ensemble.val_stop):
        if ensemble.n_classes > 1:
            row_loss = -np.log(predictions[int(y[row]) * ensemble.stride + row])
        else:
            row_loss = (predictions[row] - y[row]) ** 2 / 2
        loss += row_loss * ensemble.val_weights[row - ensemble.val_start]
    ensemble.losses[iteration] = loss
    before = iteration - ensemble.n_iter_no_change
    if before < 0:
        return False
    for later in range(before + 1, iteration + 1):
        if ensemble.losses[later] < ensemble.losses[before] - ensemble.tol:
            return False
    return True


@inner_kernel
def _set_gradients(ensemble: Ensemble, k: int) -> bool:
    """Compute and quantise the gradients and hessians of class k. Returns False if no split is possible."""
    tree, gradients, hessians, y = ensemble.tree, ensemble.gradients, ensemble.hessians, ensemble.y
    predictions, weights = offset(ensemble.predictions, k * ensemble.stride), ensemble.weights
    n_train, cells, is_classifier = tree.histograms.n_train, tree.histograms.cells, ensemble.n_classes > 1
    sum_g = sum_h = zeros(np.float64, STEP)
    for row in range(0, n_train, STEP):
        p, y_true, weight = load(predictions, row, STEP), load(y, row, STEP), load(weights, row, STEP)
        g = weight * (where(y_true == k, p - 1, p) if is_classifier else p - y_true)
        h = weight * p * (1 - p) if is_classifier else weight
        store(gradients, row, g)
        store(hessians, row, h)
        sum_g, sum_h = sum_g + absolute(g), sum_h + h
    if not (reduce_sum(sum_h) >= _MIN_HESSIAN and 0 < reduce_sum(sum_g) < np.inf):
        return False  # this covers the NaN of a diverging fit
    g_scale, h_scale = _QUANTISED_SUM / reduce_sum(sum_g), _QUANTISED_SUM / reduce_sum(sum_h)
    for row in range(n_train):
        cells[row * CELL + GRADIENT] = np.int32(np.rint(gradients[row] * g_scale))
        cells[row * CELL + HESSIAN] = np.int32(np.rint(hessians[row] * h_scale))
        cells[row * CELL + COUNT] = 1
        cells[row * CELL + CELL - 1] = 0  # writing the padding too lets the compiler use SIMD stores
    set_units(tree.splitter, 1 / h_scale, _MIN_HESSIAN, ensemble.l2)
    tree.gain_unit = h_scale / (g_scale * g_scale)
    return True


@inner_kernel
def _add_leaf_values(ensemble: Ensemble, raw: Doubles) -> None:
    """Add each leaf's value, a Newton step from the unquantised gradients, to its rows' raw predictions."""
    tree, gradients, hessians = ensemble.tree, ensemble.gradients, ensemble.hessians
    rows, first_leaf = tree.rows, ensemble.first_leaf
    for leaf in range(tree.n_leaves):
        g = h = 0.0
        for k in range(tree.starts[2 * leaf], tree.stops[2 * leaf]):
            g, h = g + gradients[rows[k]], h + hessians[rows[k]]
        # As in scikit-learn, a tree that is only a root adds nothing.
        step = -ensemble.learning_rate * g / (h + ensemble.l2 + _TINY) if tree.n_leaves > 1 else 0.0
        if first_leaf < ensemble.n_stored:
            ensemble.leaf_values[first_leaf + leaf] = step
            for at in range(leaf * SPLIT_FIELDS, (leaf + 1) * SPLIT_FIELDS):
                ensemble.splits[first_leaf * SPLIT_FIELDS + at] = tree.splits[at]
        for part in range(2 * leaf, 2 * leaf + 2):
            for k in range(tree.starts[part], tree.stops[part]):
                raw[rows[k]] += step
