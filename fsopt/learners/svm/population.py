"""Fit and apply one SVM per candidate, for a whole population in one compiled call."""

import math

import numpy as np

from fsopt.learners.simd import offset
from fsopt.learners.structs import Ints, entry_kernel, inline_kernel, inner_kernel
from fsopt.learners.svm.memory import FoldState, Workspace
from fsopt.learners.svm.one_vs_one import (
    decision_function,
    load_start,
    match_libsvm_bias,
    save_start,
    set_up_dual,
)
from fsopt.learners.svm.points import merge_rows, pack_points
from fsopt.learners.svm.solver import solve
from fsopt.learners.svm.warm_starts import find_start

_MAX_SINGLE_FLOAT = 32.0  # a larger scaled coordinate needs more precision than one float32 has
_MAX_START_DISTANCE = 2.0  # a stored solution that is farther away is a worse warm start than zeros


@entry_kernel
def fit_predict(
    state: FoldState,
    work: Workspace,
    masks: np.ndarray,
    settings: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (candidates, outputs, test rows), taking the candidates in `order`.

    The rows of `settings` are C, gamma (NaN if it follows from the mask) and epsilon. Outputs per class are
    scikit-learn's one-vs-rest decision values: the votes, with ties broken by the confidences.
    """
    points, n_classes = state.points, state.points.n_classes
    for candidate in order:
        count, changed = 0, False
        for f in range(points.n_columns):
            changed |= masks[candidate, f] & (points.selected[count] != f)
            points.next_selected[count] = f
            count += masks[candidate, f]
        if changed or count != points.n_selected:
            points.selected, points.next_selected = points.next_selected, points.selected
            points.n_selected = count
            merge_rows(points)
        state.C, state.epsilon = settings[0, candidate], settings[2, candidate]
        _fit(state, work, _set_gamma(state, work, settings[1, candidate]))
        for k in range(points.n_tests):
            votes, confidences = offset(work.votes, k * n_classes), offset(work.confidences, k * n_classes)
            if state.vote:
                out[candidate, 0, k] = _first_argmax(votes, n_classes)
            elif n_classes == 2:
                out[candidate, 0, k] = work.decisions[k]
            else:
                for c in range(n_classes):
                    out[candidate, c, k] = votes[c] + confidences[c] / (3 * (abs(confidences[c]) + 1))


@inner_kernel
def _set_gamma(state: FoldState, work: Workspace, gamma: float) -> float:
    """Configure the RBF kernel for the current mask and gamma, and return the gamma used."""
    points, rbf, count = state.points, work.dual.kernel, state.points.n_selected
    centre = variance = between = farthest = radius_squared = 0.0
    for position in range(count):
        f = points.selected[position]
        deviation = points.mean[f] - centre  # Welford's method
        centre += deviation / (position + 1)
        between += deviation * (points.mean[f] - centre)
        variance += points.variance[f]
        farthest = max(farthest, points.max_abs[f])
        radius_squared += points.max_abs[f] ** 2
    if math.isnan(gamma):  # "scale" uses the variance of all the selected values taken together
        gamma = 1 / (variance + between if state.by_variance else count)
        gamma = gamma if math.isfinite(gamma) else 1.0
    rate = gamma / math.log(2)
    state.scale = math.sqrt(rate)
    rbf.split = int(farthest * state.scale > _MAX_SINGLE_FLOAT)
    rbf.depth = count << rbf.split
    rbf.shift = 1.0 if rate * variance < 0.5 else 0.0
    work.active.ridge = 1e-6 * min(max(rate * radius_squared, 0.01), 1.0)
    return gamma


@inner_kernel
def _fit(state: FoldState, work: Workspace, gamma: float) -> None:
    """Solve each one-vs-one problem. `work` gets the votes of all, and the decision values of the last."""
    points, starts, dual, n_classes = state.points, state.starts, work.dual, state.points.n_classes
    source, start_C, distance, target = find_start(starts, points.selected, points.n_selected, state.C, gamma)
    smo_share = 1.0 if distance > _MAX_START_DISTANCE else 0.4 * max(distance - 0.05, 0.0)
    pack_points(points, points.test_rows, points.n_tests, state.scale, dual.kernel, work.test_points)
    votes, confidences, decisions = work.votes, work.confidences, work.decisions
    for at in range(points.n_tests * n_classes):
        votes[at] = confidences[at] = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            set_up_dual(state, work, first, second)
            if distance <= _MAX_START_DISTANCE:
                load_start(state, dual, first, second, source, start_C / state.C)
            solve(work, int(smo_share * dual.size))
            if dual.n_free == 0:
                match_libsvm_bias(state, dual, first, second)
            length = save_start(state, dual, first, second, target)
            source, target = offset(source, length), offset(target, length)
            decision_function(work, points.n_tests)
            for k in range(points.n_tests):
                votes[k * n_classes + (first if decisions[k] > 0 else second)] += 1
                confidences[k * n_classes + first] += decisions[k]
                confidences[k * n_classes + second] -= decisions[k]


@inline_kernel
def _first_argmax(votes: Ints, n_classes: int) -> int:
    """The class that has most votes, or the first such, as in LIBSVM."""
    winner = 0
    for label in range(1, n_classes):
        winner = label if votes[label] > votes[winner] else winner
    return winner
