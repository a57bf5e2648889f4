"""One pair of sides: its dual, the solution's stored form, and its decision values."""

import numpy as np

from fsopt.learners.lanes import offset, store, zeros
from fsopt.learners.structs import Doubles, inner_kernel
from fsopt.learners.svm.dual import Dual
from fsopt.learners.svm.machine import Machine, Workspace
from fsopt.learners.svm.points import lay_out
from fsopt.learners.svm.rbf import BLOCK, evaluate, reset_cache, subtract_rows, up_to_four


@inner_kernel
def pose(machine: Machine, work: Workspace, first: int, second: int) -> None:
    """Set up the dual of two sides, at beta = 0. The first side's variables are the positive ones."""
    points, dual = machine.points, work.dual
    size = 0
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit, margin = sign * machine.C * points.side_weight[side], sign * machine.epsilon
        for point in range(points.point_start[side], points.point_start[side + 1]):
            bound = unit * points.point_count[point]
            work.rows[size] = points.point_row[point]
            dual.low[size], dual.high[size] = min(bound, 0.0), max(bound, 0.0)
            dual.gradient[size] = points.target[points.point_row[point]] - margin
            size += 1
    width = size + -size % BLOCK
    for i in range(size, width):
        dual.low[i] = dual.high[i] = dual.gradient[i] = 0.0
    for k in range(0, width, 8):
        store(dual.beta, k, zeros(np.float64, 8))
        store(dual.applied, k, zeros(np.float64, 8))
    dual.size, dual.tolerance = size, machine.tolerance
    lay_out(points, work.rows, size, machine.scale, dual.kernel, dual.kernel.points)
    reset_cache(dual.kernel, width)


@inner_kernel
def recall(machine: Machine, dual: Dual, first: int, second: int, shares: Doubles, C_ratio: float) -> None:
    """Set `beta` from a stored solution, whose C was `C_ratio` times the current one."""
    points, beta = machine.points, dual.beta
    position = start = 0
    fullest = 0.0
    for side in (first, second):
        shift = start - points.point_start[side]
        for entry in range(points.side_start[side], points.side_start[side + 1]):
            beta[points.point_of[entry] + shift] += shares[position]
            fullest = max(fullest, shares[position])
            position += 1
        start = points.point_start[side + 1] + shift
    # Variables at their bounds follow C. Where there are none, C plays no part in the solution.
    factor = 1.0 if fullest == 1 or fullest == 0 else min(C_ratio, 1 / fullest)
    i = 0
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit = sign * machine.C * points.side_weight[side]
        for _ in range(points.point_start[side], points.point_start[side + 1]):
            beta[i] = min(max(unit * (factor * beta[i]), dual.low[i]), dual.high[i])
            i += 1


@inner_kernel
def remember(machine: Machine, dual: Dual, first: int, second: int, shares: Doubles) -> int:
    """Write the solution to `shares`, and return its length. A point fills its entries one by one."""
    points, left = machine.points, dual.applied  # free, now that the dual is solved
    position = start = 0
    for side in (first, second):
        shift = start - points.point_start[side]
        for point in range(points.point_start[side], points.point_start[side + 1]):
            i = point + shift
            left[i] = dual.beta[i] / (dual.low[i] + dual.high[i]) * points.point_count[point]
        for entry in range(points.side_start[side], points.side_start[side + 1]):
            i = points.point_of[entry] + shift
            shares[position] = min(left[i], 1.0)
            left[i] -= shares[position]
            position += 1
        start = points.point_start[side + 1] + shift
    return position


@inner_kernel
def settle_bias(machine: Machine, dual: Dual, first: int, second: int) -> None:
    """With every variable on a bound, any bias in an interval is optimal, and `assess` takes the middle.

    Under unequal class weights, though, rounding often leaves one of LIBSVM's variables a hair short of its
    bound, and that puts its bias at one end. Filling the variables with LIBSVM's arithmetic tells which.
    """
    first_bound = machine.C * machine.points.side_weight[first]
    second_bound = machine.C * machine.points.side_weight[second]
    if first_bound == second_bound:
        return
    first_left = second_left = lead = 0.0
    for i in range(dual.size):
        first_left += np.rint(max(dual.beta[i], 0.0) / first_bound)
        second_left += np.rint(max(-dual.beta[i], 0.0) / second_bound)
    while first_left and second_left:
        if lead > first_bound - second_bound:
            first_value, second_value = first_bound, first_bound - lead
        else:
            first_value, second_value = second_bound + lead, second_bound
        first_left -= first_value >= first_bound
        second_left -= second_value >= second_bound
        lead = first_value * (first_value < first_bound) - second_value * (second_value < second_bound)
    dual.bias -= np.sign(first_left - second_left) * dual.gap / 2


@inner_kernel
def decide(work: Workspace) -> None:
    """Set the test rows' decision values."""
    dual, decisions, support = work.dual, work.decisions, work.dual.moved
    width = work.test_width
    for k in range(0, width, 8):
        store(decisions, k, zeros(np.float64, 8) + dual.bias)
    count = 0
    for i in range(dual.size):
        support[count] = i
        count += dual.beta[i] != 0
    first = work.test_values
    rows = first, offset(first, width), offset(first, 2 * width), offset(first, 3 * width)
    for start in range(0, count, 4):
        a, b, c, d = up_to_four(support, start, count)
        evaluate(dual.kernel, (a, b, c, d), work.test_points, width, rows)
        weights = -dual.beta[a], -dual.beta[b] * (b > a), -dual.beta[c] * (c > b), -dual.beta[d] * (d > c)
        subtract_rows(decisions, width, weights, rows)
