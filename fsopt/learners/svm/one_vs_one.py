"""One problem of one-vs-one: setting up its dual, loading and saving warm starts, and decision values."""

import numpy as np

from fsopt.learners.simd import arange, load, maximum, minimum, offset, reduce_max, store, where, zeros
from fsopt.learners.structs import Doubles, inline_kernel, inner_kernel
from fsopt.learners.svm.dual import ROUNDING, Dual
from fsopt.learners.svm.memory import FoldState, Workspace
from fsopt.learners.svm.points import Points, pack_points
from fsopt.learners.svm.rbf import BLOCK, evaluate, reset_cache, subtract_rows, up_to_four


@inner_kernel
def set_up_dual(state: FoldState, work: Workspace, first: int, second: int) -> None:
    """Set up the dual of two classes, at beta = 0. The first class has the positive variables."""
    points, dual = state.points, work.dual
    size = 0
    for label, sign in ((first, 1.0), (second, -1.0)):
        unit, margin = sign * state.C * points.class_weight[label], sign * state.epsilon
        start, count = points.point_start[label], points.point_start[label + 1] - points.point_start[label]
        for k in range(0, count, 8):
            bound = unit * load(points.point_weight, start + k, 8)
            store(work.rows, size + k, load(points.point_row, start + k, 8))
            store(dual.lower, size + k, minimum(bound, 0))
            store(dual.upper, size + k, maximum(bound, 0))
            store(dual.gradient, size + k, load(points.point_target, start + k, 8) - margin)
        size += count
    width = size + -size % BLOCK
    for i in range(size, width):
        dual.lower[i] = dual.upper[i] = dual.gradient[i] = 0.0
    for k in range(0, width, 8):
        store(dual.beta, k, zeros(np.float64, 8))
        store(dual.applied, k, zeros(np.float64, 8))
    dual.size, dual.tolerance = size, state.tolerance
    pack_points(points, work.rows, size, state.scale, dual.kernel, dual.kernel.points)
    reset_cache(dual.kernel, width)


@inner_kernel
def load_start(
    state: FoldState, dual: Dual, first: int, second: int, ratios: Doubles, C_ratio: float
) -> None:
    """Initialise `beta` from a stored solution, whose C was `C_ratio` times the current one."""
    points, beta = state.points, dual.beta
    max_ratios = zeros(np.float64, 8)
    for label in (first, second):
        entries, point_of, weight = _entries(points, label)
        for k in range(0, entries, 8):
            max_ratios = maximum(max_ratios, where(arange(np.int64, 8) < entries - k, load(ratios, k, 8), 0))
        count = points.point_start[label + 1] - points.point_start[label]
        if count == entries:  # none merged
            for k in range(0, entries, 8):
                weighted = load(ratios, k, 8) * load(weight, k, 8)
                store(beta, k, where(arange(np.int64, 8) < entries - k, weighted, 0))
        else:
            by_point = offset(beta, -points.point_start[label])
            for k in range(entries):
                by_point[point_of[k]] += ratios[k] * weight[k]
        beta, ratios = offset(beta, count), offset(ratios, entries)
    # Variables at their upper bound scale with C. If there are none, the solution does not depend on C.
    max_ratio = reduce_max(max_ratios)
    factor = 1.0 if max_ratio == 1 or max_ratio == 0 else min(C_ratio, 1 / max_ratio)
    positive_C, negative_C = state.C * points.class_weight[first], -state.C * points.class_weight[second]
    for k in range(0, dual.size, 8):
        ratio, lower, upper = factor * load(dual.beta, k, 8), load(dual.lower, k, 8), load(dual.upper, k, 8)
        values = where(upper > 0, minimum(positive_C * ratio, upper), maximum(negative_C * ratio, lower))
        store(dual.beta, k, values)


@inner_kernel
def save_start(state: FoldState, dual: Dual, first: int, second: int, ratios: Doubles) -> int:
    """Write the solution to `ratios`, and return its length. A merged point fills its entries in turn."""
    points, unsaved = state.points, dual.applied  # reused as scratch, now that the dual is solved
    for k in range(0, dual.size, 8):
        store(unsaved, k, load(dual.beta, k, 8) / (load(dual.lower, k, 8) + load(dual.upper, k, 8)))
    length = 0
    for label in (first, second):
        entries, point_of, weight = _entries(points, label)
        start, count = points.point_start[label], points.point_start[label + 1] - points.point_start[label]
        if count == entries:  # none merged
            for k in range(entries):
                ratios[length + k] = unsaved[k]
        else:
            for k in range(count):
                unsaved[k] *= points.point_weight[start + k]
            for k in range(entries):
                left = unsaved[point_of[k] - start]
                ratios[length + k] = 1.0 if left >= (1 - ROUNDING) * weight[k] else left / weight[k]
                unsaved[point_of[k] - start] = max(left - weight[k], 0.0)
        unsaved = offset(unsaved, count)
        length += entries
    return length


@inline_kernel
def _entries(points: Points, label: int) -> tuple:
    """The number of entries in a class, and the point and the weight of each."""
    start = points.class_start[label]
    return points.class_start[label + 1] - start, offset(points.point_of, start), offset(points.weight, start)


@inner_kernel
def match_libsvm_bias(state: FoldState, dual: Dual, first: int, second: int) -> None:
    """Reproduce LIBSVM's bias when no variable is free, so that any bias in an interval is optimal.

    `update_kkt` takes the midpoint. With unequal class weights, however, rounding often leaves one of
    LIBSVM's variables just short of its bound, which puts the bias at one end. Replaying its updates shows
    which end.
    """
    first_bound = state.C * state.points.class_weight[first]
    second_bound = state.C * state.points.class_weight[second]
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
def decision_function(work: Workspace, n_tests: int) -> None:
    """Compute the decision function on the test rows, into `work.decisions`."""
    dual, decisions, support = work.dual, work.decisions, work.dual.moved
    width = n_tests + -n_tests % BLOCK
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
