"""The boosting loop: each round fits a tree per class to the gradients of the squared error or log loss."""

from typing import Any

import numpy as np

from fsopt.learners.boosting.histograms import CELL, COUNT, GRADIENT, HESSIAN
from fsopt.learners.boosting.splits import set_units
from fsopt.learners.boosting.trees import Tree, grow, plant
from fsopt.learners.lanes import WIDTH, absolute, load, maximum, offset, store, total, where, zeros
from fsopt.learners.structs import Doubles, Struct, entry_kernel, inline_kernel, inner_kernel

STEP = WIDTH // 2  # doubles in a register
_LEAST_HESSIAN = 1e-3  # scikit-learn's, on each side of a split
_TINY = 1e-15  # scikit-learn adds it to a leaf's hessian
_UNITS = 2**30  # in the sum of all rows' hessians, and of their gradients' sizes: half of what int32 holds
_LOWEST_EXPONENT = -128  # exp of it is nothing beside 1, and _exp is good to 7 digits down to here
_SQUARINGS = 10


class Ensemble(Struct):
    """Rows come in the order: training, validation, test. Arrays of rows have room for a last whole STEP."""

    tree: Tree
    learning_rate: float
    l2: float
    max_rounds: int
    n_classes: int  # 1 for regression. With two, the first one's raw score stays 0.

    stride: int  # from one class's rows to the next one's
    raw: Doubles  # (classes, stride): the sums of the trees so far
    expected: Doubles  # (classes, stride): probabilities; for regression, the same array as `raw`
    y: Doubles
    weights: Doubles  # of the training rows, and 0 after them
    gradients: Doubles
    hessians: Doubles

    # Early stopping watches the loss on some rows, if any: it has to fall by `tolerance` within `patience`.
    watched_start: int
    watched_stop: int
    watched_weights: Doubles  # from the first watched row on; they sum to 1
    losses: Doubles  # before each round
    patience: int
    tolerance: float

    stage_rounds: int  # the test rows' raw scores are kept after each so many rounds
    stages: Doubles  # (stages, classes, test rows)
    n_test: int


@entry_kernel
def boost(ensemble: Ensemble) -> int:
    """Add trees to `raw` and their gains to the tree's `importances`, and count the rounds."""
    for done in range(ensemble.max_rounds):
        if ensemble.n_classes > 1:
            _set_probabilities(ensemble)
        if ensemble.watched_stop and _has_stalled(ensemble, done):
            return done
        for k in range(ensemble.n_classes == 2, ensemble.n_classes):
            plant(ensemble.tree)
            if _set_gradients(ensemble, k):
                grow(ensemble.tree)
            _add_leaves(ensemble, offset(ensemble.raw, k * ensemble.stride))
        if (done + 1) % ensemble.stage_rounds == 0:
            _keep_stage(ensemble, done // ensemble.stage_rounds)
    return ensemble.max_rounds


@inline_kernel
def _keep_stage(ensemble: Ensemble, stage: int) -> None:
    n_test = ensemble.n_test
    for k in range(ensemble.n_classes):
        raw = offset(ensemble.raw, k * ensemble.stride + ensemble.tree.n_rows - n_test)
        kept = offset(ensemble.stages, (stage * ensemble.n_classes + k) * n_test)
        for row in range(n_test):
            kept[row] = raw[row]


@inline_kernel
def _exp(x: Any) -> Any:
    """For x <= 0: the Taylor series of a small fraction of x, squared back up."""
    x = maximum(x, _LOWEST_EXPONENT) * 0.5**_SQUARINGS
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(_SQUARINGS):
        power = power * power
    return power


@inner_kernel
def _set_probabilities(ensemble: Ensemble) -> None:
    raw, expected, stride, n_classes = ensemble.raw, ensemble.expected, ensemble.stride, ensemble.n_classes
    for row in range(0, max(ensemble.tree.histograms.n_train, ensemble.watched_stop), STEP):
        top, whole = load(raw, row, STEP), zeros(np.float64, STEP)
        for k in range(1, n_classes):
            top = maximum(top, load(raw, k * stride + row, STEP))
        for k in range(n_classes):
            odds = _exp(load(raw, k * stride + row, STEP) - top)
            store(expected, k * stride + row, odds)
            whole += odds
        scale = 1 / whole
        for k in range(n_classes):
            store(expected, k * stride + row, load(expected, k * stride + row, STEP) * scale)


@inner_kernel
def _has_stalled(ensemble: Ensemble, done: int) -> bool:
    """Note the watched rows' loss after `done` rounds, and tell whether to stop."""
    loss, expected, y = 0.0, ensemble.expected, ensemble.y
    for row in range(ensemble.watched_start, ensemble.watched_stop):
        if ensemble.n_classes > 1:
            own = -np.log(expected[int(y[row]) * ensemble.stride + row])
        else:
            own = (expected[row] - y[row]) ** 2 / 2
        loss += own * ensemble.watched_weights[row - ensemble.watched_start]
    ensemble.losses[done] = loss
    before = done - ensemble.patience
    if before < 0:
        return False
    for since in range(before + 1, done + 1):
        if ensemble.losses[since] < ensemble.losses[before] - ensemble.tolerance:
            return False
    return True


@inner_kernel
def _set_gradients(ensemble: Ensemble, k: int) -> bool:
    """Set the gradients and hessians for class k, also as integers, and tell whether a split could gain."""
    tree, gradients, hessians, y = ensemble.tree, ensemble.gradients, ensemble.hessians, ensemble.y
    expected, weights = offset(ensemble.expected, k * ensemble.stride), ensemble.weights
    n_train, cells, classifies = tree.histograms.n_train, tree.histograms.cells, ensemble.n_classes > 1
    all_g = all_h = zeros(np.float64, STEP)
    for row in range(0, n_train, STEP):
        p, truth, weight = load(expected, row, STEP), load(y, row, STEP), load(weights, row, STEP)
        g = weight * (where(truth == k, p - 1, p) if classifies else p - truth)
        h = weight * p * (1 - p) if classifies else weight
        store(gradients, row, g)
        store(hessians, row, h)
        all_g, all_h = all_g + absolute(g), all_h + h
    if not (total(all_h) >= _LEAST_HESSIAN and 0 < total(all_g) < np.inf):  # a fit that diverges gives NaN
        return False
    g_scale, h_scale = _UNITS / total(all_g), _UNITS / total(all_h)
    for row in range(n_train):
        cells[row * CELL + GRADIENT] = np.int32(np.rint(gradients[row] * g_scale))
        cells[row * CELL + HESSIAN] = np.int32(np.rint(hessians[row] * h_scale))
        cells[row * CELL + COUNT] = 1
        cells[row * CELL + CELL - 1] = 0  # with the spare, whole vectors can be written
    set_units(tree.splitter, 1 / h_scale, _LEAST_HESSIAN, ensemble.l2)
    tree.gain_unit = h_scale / (g_scale * g_scale)
    return True


@inner_kernel
def _add_leaves(ensemble: Ensemble, raw: Doubles) -> None:
    """Add each leaf's Newton step, from the unrounded gradients, to its rows."""
    tree, gradients, hessians = ensemble.tree, ensemble.gradients, ensemble.hessians
    rows = tree.rows
    for leaf in range(tree.n_leaves):
        g = h = 0.0
        for k in range(tree.starts[2 * leaf], tree.stops[2 * leaf]):
            g, h = g + gradients[rows[k]], h + hessians[rows[k]]
        # As in scikit-learn, a tree that is only a root adds nothing.
        step = -ensemble.learning_rate * g / (h + ensemble.l2 + _TINY) if tree.n_leaves > 1 else 0.0
        for part in range(2 * leaf, 2 * leaf + 2):
            for k in range(tree.starts[part], tree.stops[part]):
                raw[rows[k]] += step
