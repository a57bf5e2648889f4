"""Fit and apply one SVM per candidate, for a whole population in one compiled call."""

import math

import numpy as np

from fsopt.learners.lanes import load, maximum, offset, store, where, zeros
from fsopt.learners.structs import entry_kernel, inner_kernel
from fsopt.learners.svm.machine import Machine, Workspace
from fsopt.learners.svm.pair import decide, pose, recall, remember, settle_bias
from fsopt.learners.svm.points import lay_out, merge_rows
from fsopt.learners.svm.rbf import BLOCK
from fsopt.learners.svm.solver import solve
from fsopt.learners.svm.starts import claim, describe, nearest, solution

_LARGEST_PLAIN = 32.0  # past this, a scaled coordinate needs more digits than one float32 has
_FARTHEST_START = 2.0  # a stored solution further away than this is a worse start than zeros


@entry_kernel
def fit_predict(
    machine: Machine,
    work: Workspace,
    masks: np.ndarray,
    settings: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (candidates, test rows), taking the candidates in `order`.

    The rows of `settings` are C, gamma (NaN if it follows from the mask) and epsilon.
    """
    points = machine.points
    work.test_width = points.n_tests + -points.n_tests % BLOCK
    for candidate in order:
        count, changed = 0, False
        for f in range(points.n_columns):
            changed |= masks[candidate, f] & (points.selected[count] != f)
            points.spare[count] = f
            count += masks[candidate, f]
        if changed or count != points.n_selected:
            points.selected, points.spare, points.n_selected = points.spare, points.selected, count
            merge_rows(points)
        machine.C, machine.epsilon = settings[0, candidate], settings[2, candidate]
        _fit(machine, work, _set_gamma(machine, work, settings[1, candidate]))
        if machine.vote:
            _elect(work, points.n_sides)
        for k in range(points.n_tests):
            out[candidate, k] = work.decisions[k]


@inner_kernel
def _set_gamma(machine: Machine, work: Workspace, gamma: float) -> float:
    """Set up the kernel for the mask and gamma, and return the gamma used."""
    points, rbf, count = machine.points, work.dual.kernel, machine.points.n_selected
    centre = variance = between = farthest = radius_squared = 0.0
    for position in range(count):
        f = points.selected[position]
        deviation = points.mean[f] - centre  # Welford's method
        centre += deviation / (position + 1)
        between += deviation * (points.mean[f] - centre)
        variance += points.variance[f]
        farthest = max(farthest, points.reach[f])
        radius_squared += points.reach[f] ** 2
    if math.isnan(gamma):  # "scale" uses the variance of all the selected values taken together
        gamma = 1 / (variance + between if machine.by_variance else count)
        gamma = gamma if math.isfinite(gamma) else 1.0
    rate = gamma / math.log(2)
    machine.scale = math.sqrt(rate)
    rbf.split = int(farthest * machine.scale > _LARGEST_PLAIN)
    rbf.depth = count << rbf.split
    rbf.shift = 1.0 if rate * variance < 0.5 else 0.0
    work.active.ridge = 1e-6 * min(max(rate * radius_squared, 0.01), 1.0)
    return gamma


@inner_kernel
def _fit(machine: Machine, work: Workspace, gamma: float) -> None:
    """Solve each pair of sides. Leaves the votes of all, and the decision values of the last."""
    points, starts, dual, width = machine.points, machine.starts, work.dual, work.test_width
    describe(starts, points.selected, points.n_selected, machine.C, gamma)
    slot, distance = nearest(starts, points.n_selected)
    C_ratio = math.exp(starts.log_C[slot]) / machine.C
    source, target = solution(starts, slot), solution(starts, claim(starts, slot, distance))
    smo_share = 1.0 if distance > _FARTHEST_START else 0.4 * max(distance - 0.05, 0.0)
    lay_out(points, points.test_rows, points.n_tests, machine.scale, dual.kernel, work.test_points)
    for k in range(0, points.n_sides * width, 8):
        store(work.votes, k, zeros(np.int64, 8))
    for first in range(points.n_sides):
        for second in range(first + 1, points.n_sides):
            pose(machine, work, first, second)
            if distance <= _FARTHEST_START:
                recall(machine, dual, first, second, source, C_ratio)
            solve(work, int(smo_share * dual.size))
            if dual.free == 0:
                settle_bias(machine, dual, first, second)
            length = remember(machine, dual, first, second, target)
            source, target = offset(source, length), offset(target, length)
            decide(work)
            for k in range(0, width, 8):
                won = where(load(work.decisions, k, 8) > 0, zeros(np.int64, 8) + 1, 0)
                store(work.votes, first * width + k, load(work.votes, first * width + k, 8) + won)
                store(work.votes, second * width + k, load(work.votes, second * width + k, 8) + 1 - won)


@inner_kernel
def _elect(work: Workspace, n_sides: int) -> None:
    """Replace the decision values by the side with most votes. A tie goes to the first, as in LIBSVM."""
    for k in range(0, work.test_width, 8):
        most, winner = load(work.votes, k, 8), zeros(np.float64, 8)
        for side in range(1, n_sides):
            votes = load(work.votes, side * work.test_width + k, 8)
            winner = where(votes <= most, winner, side)
            most = maximum(most, votes)
        store(work.decisions, k, winner)
