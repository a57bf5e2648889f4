"""An active-set method: Newton steps on the free variables, with the others fixed at their bounds.

Its cost depends on how many variables enter or leave the free set, not on the conditioning. Warm-started from
a similar problem's solution, it needs a few iterations where SMO needs thousands of steps.
"""

import numpy as np

from fsopt.learners.simd import (
    absolute,
    aligned_zeros,
    arange,
    bitcast,
    load,
    maximum,
    offset,
    reduce_max,
    reduce_sum,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inner_kernel
from fsopt.learners.svm.dual import Dual, set_variable
from fsopt.learners.svm.inverse import Inverse, append_rows, multiply, new_inverse, remove_row
from fsopt.learners.svm.rbf import compute_rows, request_row

MAX_MEMBERS = 1000
_INTERIOR_FRACTION = 0.4  # a member beyond this fraction of the mean distance to a bound is seldom removed
# A SIMD argmax stores each index in the lowest bits of its value.
_MEMBER_MASK = 1023
_INDEX_MASK = 2**32 - 1


class ActiveSet(Struct):
    """The *members* are the variables allowed to move. The Hessian H is their Gram matrix plus a ridge.

    The ridge outweighs rounding errors in the kernel values, which could make H indefinite. It only damps the
    steps: each iteration starts from the true gradient, so the solution is that of the problem without it.
    """

    inverse: Inverse
    ridge: float
    # Per member.
    members: Ints
    value: Doubles
    lower: Doubles
    upper: Doubles
    newton: Doubles  # H⁻¹ · gradient
    balance: Doubles  # H⁻¹ · 1; a step subtracts the multiple of it that keeps sum(beta) at 0
    # Scratch.
    column: Doubles
    product: Doubles
    violation: Doubles  # per variable
    violators: Ints  # the worst KKT violator in each of 8 lanes, as the violation's bits and the index
    border: Doubles


def new_active_set(width: int) -> ActiveSet:
    capacity = min(width, MAX_MEMBERS)
    names = ("value", "lower", "upper", "newton", "balance", "column", "product")
    return ActiveSet(
        inverse=new_inverse(capacity),
        members=aligned_zeros(capacity + 16, np.int64),
        violation=aligned_zeros(width),
        border=aligned_zeros(8 * (capacity + 16)),
        violators=aligned_zeros(8, np.int64),
        **{name: aligned_zeros(capacity + 16) for name in names},
    )


@inner_kernel
def start_from_free(active: ActiveSet, dual: Dual) -> None:
    """Restart with the free variables as members. There must be at most MAX_MEMBERS of them."""
    active.inverse.size = count = 0
    for i in range(dual.size):
        active.members[count] = i
        count += (dual.lower[i] < dual.beta[i]) & (dual.beta[i] < dual.upper[i])
    _put_interior_first(active, dual, count)
    while active.inverse.size < count:
        _add_members(active, dual, min(8, count - active.inverse.size))


@inner_kernel
def _put_interior_first(active: ActiveSet, dual: Dual, count: int) -> None:
    """Put members near a bound last: they are the likeliest to be removed, which is cheaper at the end."""
    members, slack, summed = active.members, active.column, 0.0
    for a in range(count):
        i = members[a]
        slack[a] = min(dual.beta[i] - dual.lower[i], dual.upper[i] - dual.beta[i])
        summed += slack[a]
    threshold, n_interior = _INTERIOR_FRACTION * summed / count, 0
    for a in range(count):
        members[a], members[n_interior] = members[n_interior], members[a]  # harmless if both are near a bound
        n_interior += slack[a] >= threshold


@inner_kernel
def add_violators(active: ActiveSet, dual: Dual) -> bool:
    """Add up to 8 of the variables that violate the KKT conditions most. Return False if the set is full."""
    size, violation = active.inverse.size, active.violation
    if size + 8 > MAX_MEMBERS:
        return False
    bias = dual.gradient[active.members[0]] if size else dual.bias
    for k in range(0, dual.kernel.width, 8):
        beta, excess = load(dual.beta, k, 8), load(dual.gradient, k, 8) - bias
        rise = where(beta < load(dual.upper, k, 8), excess, 0)
        store(violation, k, maximum(rise, where(beta > load(dual.lower, k, 8), 0 - excess, 0)))
    for a in range(size):
        violation[active.members[a]] = 0.0
    best = zeros(np.int64, 8)
    for k in range(0, dual.kernel.width, 8):
        best = maximum(best, bitcast(load(violation, k, 8)) & ~_INDEX_MASK | arange(np.int64, 8) + k)
    store(active.violators, 0, best)
    threshold = max(0.05 * violation[reduce_max(best) & _INDEX_MASK], 0.25 * dual.tolerance)
    count = 0
    for lane in range(8):
        i = active.violators[lane] & _INDEX_MASK
        if active.violators[lane] > _INDEX_MASK and violation[i] > threshold:
            active.members[size + count] = i
            count += 1
    if count:
        _add_members(active, dual, count)
    return True


@inner_kernel
def _add_members(active: ActiveSet, dual: Dual, count: int) -> None:
    """Add the next `count` variables listed in `members`, at most 8."""
    inverse, kernel, members = active.inverse, dual.kernel, active.members
    size, border, balance = inverse.size, active.border, active.balance
    for a in range(size, size + count):
        request_row(kernel, members[a])
    compute_rows(kernel)
    for a in range(size + count):
        store(border, 8 * a, zeros(np.float64, 8))
    for j in range(count):
        a, shift = size + j, kernel.shift
        i = members[a]
        row = request_row(kernel, i)
        for b in range(a + 1):
            border[8 * b + j] = row[members[b]] + shift
        border[8 * a + j] += active.ridge
        active.value[a], active.lower[a], active.upper[a] = dual.beta[i], dual.lower[i], dual.upper[i]
    append_rows(inverse, border, count, active.ridge / 2)
    # Each new row adds one term to H⁻¹ · 1.
    store(balance, size, zeros(np.float64, 16))
    for a in range(size, size + count):
        row_a, summed = offset(inverse.rows, a * inverse.stride), zeros(np.float64, 8)
        for k in range(0, a + 1, 8):
            summed += load(row_a, k, 8)
        factor = inverse.weight[a] * reduce_sum(summed)
        for k in range(0, a + 1, 8):
            store(balance, k, load(balance, k, 8) + factor * load(row_a, k, 8))


@inner_kernel
def optimise_members(active: ActiveSet, dual: Dual) -> None:
    """Move to the optimum over the members, removing each one that reaches a bound on the way."""
    inverse, members = active.inverse, active.members
    store(active.column, inverse.size, zeros(np.float64, 8))
    for a in range(inverse.size):
        active.column[a] = dual.gradient[members[a]] - dual.bias
    multiply(inverse, active.column, active.newton)
    while inverse.size > 1:
        blocked = _newton_step(active)
        if blocked < 0:
            break
        set_variable(dual, members[blocked], active.value[blocked])
        _remove_member(active, blocked)
    for a in range(inverse.size):
        set_variable(dual, members[a], active.value[a])


@inner_kernel
def _newton_step(active: ActiveSet) -> int:
    """Take the longest feasible part of the Newton step (ratio test). Return the blocking member, or -1."""
    size, value, newton, balance = active.inverse.size, active.value, active.newton, active.balance
    direction = active.product
    newton_sum = balance_sum = zeros(np.float64, 8)
    for k in range(0, size, 8):
        newton_sum += load(newton, k, 8)
        balance_sum += load(balance, k, 8)
    bias = reduce_sum(newton_sum) / reduce_sum(balance_sum)
    tightest = zeros(np.int64, 8)
    for k in range(0, size, 8):
        index, start = arange(np.int64, 8) + k, load(value, k, 8)
        move = load(newton, k, 8) - bias * load(balance, k, 8)
        store(direction, k, move)
        slack = where(move > 0, load(active.upper, k, 8) - start, start - load(active.lower, k, 8))
        overshoot = absolute(move) / maximum(slack, 1e-100)
        tightest = maximum(tightest, where(index < size, bitcast(overshoot) & ~_MEMBER_MASK | index, 0))
    p = reduce_max(tightest) & _MEMBER_MASK
    bound = active.upper[p] if direction[p] > 0 else active.lower[p]
    blocked = abs(direction[p]) > abs(bound - value[p])
    length = (bound - value[p]) / direction[p] if blocked else 1.0
    for k in range(0, size, 8):
        move = load(direction, k, 8)
        store(value, k, load(value, k, 8) + length * move)
        store(newton, k, (1 - length) * move)
    if not blocked:
        return -1
    value[p] = bound
    return p


@inner_kernel
def _remove_member(active: ActiveSet, p: int) -> None:
    """Remove member p from each array, and update `newton` and `balance` for the smaller H."""
    column = active.product
    diagonal = remove_row(active.inverse, p, column)
    size = active.inverse.size
    newton_factor, balance_factor = active.newton[p] / diagonal, active.balance[p] / diagonal
    for k in range(0, size + 1, 8):
        index, part = arange(np.int64, 8) + k, load(column, k, 8)
        for values, factor in ((active.newton, newton_factor), (active.balance, balance_factor)):
            shifted = where(index < p, load(values, k, 8), load(values, k + 1, 8))
            store(values, k, where(index < size, shifted - factor * part, 0))
        for values in (active.value, active.lower, active.upper):
            store(values, k, where(index < p, load(values, k, 8), load(values, k + 1, 8)))
        store(active.members, k, where(index < p, load(active.members, k, 8), load(active.members, k + 1, 8)))
