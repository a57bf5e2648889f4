"""One pair of sides: its dual, the solution's stored form, and its decision values."""

import numpy as np

from fsopt.learners.lanes import arange, largest, load, maximum, minimum, offset, store, where, zeros
from fsopt.learners.structs import Doubles, inline_kernel, inner_kernel
from fsopt.learners.svm.dual import Dual
from fsopt.learners.svm.machine import Machine, Workspace
from fsopt.learners.svm.points import Points, lay_out
from fsopt.learners.svm.rbf import BLOCK, evaluate, reset_cache, subtract_rows, up_to_four


@inner_kernel
def pose(machine: Machine, work: Workspace, first: int, second: int) -> None:
    """Set up the dual of two sides, at beta = 0. The first side's variables are the positive ones."""
    points, dual = machine.points, work.dual
    size = 0
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit, margin = sign * machine.C * points.side_weight[side], sign * machine.epsilon
        start, count = points.point_start[side], points.point_start[side + 1] - points.point_start[side]
        for k in range(0, count, 8):
            bound = unit * load(points.point_count, start + k, 8)
            store(work.rows, size + k, load(points.point_row, start + k, 8))
            store(dual.low, size + k, minimum(bound, 0))
            store(dual.high, size + k, maximum(bound, 0))
            store(dual.gradient, size + k, load(points.point_target, start + k, 8) - margin)
        size += count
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
    fullest = zeros(np.float64, 8)
    for side in (first, second):
        entries, point_of = _entries(points, side)
        for k in range(0, entries, 8):
            fullest = maximum(fullest, where(arange(np.int64, 8) < entries - k, load(shares, k, 8), 0))
        count = points.point_start[side + 1] - points.point_start[side]
        if count == entries:  # none merged
            for k in range(0, entries, 8):
                store(beta, k, where(arange(np.int64, 8) < entries - k, load(shares, k, 8), 0))
        else:
            by_point = offset(beta, -points.point_start[side])
            for k in range(entries):
                by_point[point_of[k]] += shares[k]
        beta, shares = offset(beta, count), offset(shares, entries)
    # Variables at their bounds follow C. Where there are none, C plays no part in the solution.
    most = largest(fullest)
    factor = 1.0 if most == 1 or most == 0 else min(C_ratio, 1 / most)
    rising, falling = machine.C * points.side_weight[first], -machine.C * points.side_weight[second]
    for k in range(0, dual.size, 8):
        share, low, high = factor * load(dual.beta, k, 8), load(dual.low, k, 8), load(dual.high, k, 8)
        store(dual.beta, k, where(high > 0, minimum(rising * share, high), maximum(falling * share, low)))


@inner_kernel
def remember(machine: Machine, dual: Dual, first: int, second: int, shares: Doubles) -> int:
    """Write the solution to `shares`, and return its length. A point fills its entries one by one."""
    points, left = machine.points, dual.applied  # free, now that the dual is solved
    for k in range(0, dual.size, 8):
        store(left, k, load(dual.beta, k, 8) / (load(dual.low, k, 8) + load(dual.high, k, 8)))
    length = 0
    for side in (first, second):
        entries, point_of = _entries(points, side)
        start, count = points.point_start[side], points.point_start[side + 1] - points.point_start[side]
        if count == entries:  # none merged
            for k in range(entries):
                shares[length + k] = left[k]
        else:
            for k in range(count):
                left[k] *= points.point_count[start + k]
            for k in range(entries):
                shares[length + k] = share = min(left[point_of[k] - start], 1.0)
                left[point_of[k] - start] -= share
        left = offset(left, count)
        length += entries
    return length


@inline_kernel
def _entries(points: Points, side: int) -> tuple:
    """How many entries a side has, and the point of each."""
    start = points.side_start[side]
    return points.side_start[side + 1] - start, offset(points.point_of, start)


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
        evaluate(dual.kernel, (a, b, c, d), work.test_points, width, rows, 4)
        weights = -dual.beta[a], -dual.beta[b] * (b > a), -dual.beta[c] * (c > b), -dual.beta[d] * (d > c)
        subtract_rows(decisions, width, weights, rows)
