"""An active-set method: Newton steps on the free variables, with the others held at their bounds.

Its work depends on how many variables change status, not on conditioning. From a similar problem's
solution it needs a few rounds where SMO needs thousands of steps.
"""

import numpy as np

from fsopt.learners.lanes import (
    absolute,
    aligned_zeros,
    arange,
    largest,
    load,
    maximum,
    offset,
    recast,
    store,
    total,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Ints, Struct, inner_kernel
from fsopt.learners.svm.dual import Dual, place
from fsopt.learners.svm.inverse import Inverse, grow, multiply, new_inverse, shrink
from fsopt.learners.svm.rbf import deliver, request

MOST_MEMBERS = 1000
_FIRM_SHARE = 0.4  # of the members' mean distance from a bound; few that are further off are dismissed
# A search for the largest value carries each index in the value's lowest bits.
_MEMBER_MASK = 1023
_INDEX_MASK = 2**32 - 1


class ActiveSet(Struct):
    """The members are the variables allowed to move. H is their kernel matrix plus a ridge.

    The ridge outweighs the kernel's rounding, which could make H indefinite. It only damps the steps:
    each round starts from the true gradient, so the solution is that of the problem without it.
    """

    inverse: Inverse
    ridge: float
    # Per member.
    members: Ints
    value: Doubles
    low: Doubles
    high: Doubles
    ascent: Doubles  # H⁻¹ · gradient
    balance: Doubles  # H⁻¹ · 1, of which a step takes enough to keep sum(beta) at 0
    # Scratch.
    column: Doubles
    product: Doubles
    violation: Doubles  # per variable
    entrants: Ints  # the worst violator among every eighth variable, as violation bits and index
    border: Doubles


def new_active_set(width: int) -> ActiveSet:
    capacity = min(width, MOST_MEMBERS)
    names = ("value", "low", "high", "ascent", "balance", "column", "product")
    return ActiveSet(
        inverse=new_inverse(capacity),
        members=aligned_zeros(capacity + 16, np.int64),
        violation=aligned_zeros(width),
        border=aligned_zeros(8 * (capacity + 16)),
        entrants=aligned_zeros(8, np.int64),
        **{name: aligned_zeros(capacity + 16) for name in names},
    )


@inner_kernel
def admit_free(active: ActiveSet, dual: Dual) -> None:
    """Start afresh with the free variables, which must fit, as members."""
    active.inverse.size = count = 0
    for i in range(dual.size):
        active.members[count] = i
        count += (dual.low[i] < dual.beta[i]) & (dual.beta[i] < dual.high[i])
    _put_firm_first(active, dual, count)
    while active.inverse.size < count:
        _admit(active, dual, min(8, count - active.inverse.size))


@inner_kernel
def _put_firm_first(active: ActiveSet, dual: Dual, count: int) -> None:
    """Members near a bound are the likeliest to be dismissed, which costs less the later they stand."""
    members, room, summed = active.members, active.column, 0.0
    for a in range(count):
        i = members[a]
        room[a] = min(dual.beta[i] - dual.low[i], dual.high[i] - dual.beta[i])
        summed += room[a]
    least, firm = _FIRM_SHARE * summed / count, 0
    for a in range(count):
        members[a], members[firm] = members[firm], members[a]  # harmless if neither is firm
        firm += room[a] >= least


@inner_kernel
def admit_violators(active: ActiveSet, dual: Dual) -> bool:
    """Admit up to 8 of the variables that most want to leave their bounds. False if there is no room."""
    size, violation = active.inverse.size, active.violation
    if size + 8 > MOST_MEMBERS:
        return False
    bias = dual.gradient[active.members[0]] if size else dual.bias
    for k in range(0, dual.kernel.width, 8):
        beta, excess = load(dual.beta, k, 8), load(dual.gradient, k, 8) - bias
        rise = where(beta < load(dual.high, k, 8), excess, 0)
        store(violation, k, maximum(rise, where(beta > load(dual.low, k, 8), 0 - excess, 0)))
    for a in range(size):
        violation[active.members[a]] = 0.0
    best = zeros(np.int64, 8)
    for k in range(0, dual.kernel.width, 8):
        best = maximum(best, recast(load(violation, k, 8)) & ~_INDEX_MASK | arange(np.int64, 8) + k)
    store(active.entrants, 0, best)
    least = max(0.05 * violation[largest(best) & _INDEX_MASK], 0.25 * dual.tolerance)
    count = 0
    for lane in range(8):
        i = active.entrants[lane] & _INDEX_MASK
        if active.entrants[lane] > _INDEX_MASK and violation[i] > least:
            active.members[size + count] = i
            count += 1
    if count:
        _admit(active, dual, count)
    return True


@inner_kernel
def _admit(active: ActiveSet, dual: Dual, count: int) -> None:
    """Admit the next `count` variables listed in `members`, at most 8."""
    inverse, kernel, members = active.inverse, dual.kernel, active.members
    size, border, balance = inverse.size, active.border, active.balance
    for a in range(size, size + count):
        request(kernel, members[a])
    deliver(kernel)
    for a in range(size + count):
        store(border, 8 * a, zeros(np.float64, 8))
    for j in range(count):
        a, lift = size + j, kernel.shift
        i = members[a]
        row = request(kernel, i)
        for b in range(a + 1):
            border[8 * b + j] = row[members[b]] + lift
        border[8 * a + j] += active.ridge
        active.value[a], active.low[a], active.high[a] = dual.beta[i], dual.low[i], dual.high[i]
    grow(inverse, border, count, active.ridge / 2)
    # Each new row adds one term to H⁻¹ · 1.
    store(balance, size, zeros(np.float64, 16))
    for a in range(size, size + count):
        row_a, summed = offset(inverse.rows, a * inverse.stride), zeros(np.float64, 8)
        for k in range(0, a + 1, 8):
            summed += load(row_a, k, 8)
        share = inverse.weight[a] * total(summed)
        for k in range(0, a + 1, 8):
            store(balance, k, load(balance, k, 8) + share * load(row_a, k, 8))


@inner_kernel
def optimise_members(active: ActiveSet, dual: Dual) -> None:
    """Move to the optimum over the members, dismissing each that meets a bound on the way."""
    inverse, members = active.inverse, active.members
    store(active.column, inverse.size, zeros(np.float64, 8))
    for a in range(inverse.size):
        active.column[a] = dual.gradient[members[a]] - dual.bias
    multiply(inverse, active.column, active.ascent)
    while inverse.size > 1:
        blocked = _advance(active)
        if blocked < 0:
            break
        place(dual, members[blocked], active.value[blocked])
        _dismiss(active, blocked)
    for a in range(inverse.size):
        place(dual, members[a], active.value[a])


@inner_kernel
def _advance(active: ActiveSet) -> int:
    """Take as much of the Newton step as the bounds allow. Returns the member that stops it, or -1."""
    size, value, ascent, balance = active.inverse.size, active.value, active.ascent, active.balance
    direction = active.product
    ascent_sum = balance_sum = zeros(np.float64, 8)
    for k in range(0, size, 8):
        ascent_sum += load(ascent, k, 8)
        balance_sum += load(balance, k, 8)
    bias = total(ascent_sum) / total(balance_sum)
    tightest = zeros(np.int64, 8)
    for k in range(0, size, 8):
        index, start = arange(np.int64, 8) + k, load(value, k, 8)
        move = load(ascent, k, 8) - bias * load(balance, k, 8)
        store(direction, k, move)
        room = where(move > 0, load(active.high, k, 8) - start, start - load(active.low, k, 8))
        overshoot = absolute(move) / maximum(room, 1e-100)
        tightest = maximum(tightest, where(index < size, recast(overshoot) & ~_MEMBER_MASK | index, 0))
    p = largest(tightest) & _MEMBER_MASK
    bound = active.high[p] if direction[p] > 0 else active.low[p]
    blocked = abs(direction[p]) > abs(bound - value[p])
    length = (bound - value[p]) / direction[p] if blocked else 1.0
    for k in range(0, size, 8):
        move = load(direction, k, 8)
        store(value, k, load(value, k, 8) + length * move)
        store(ascent, k, (1 - length) * move)
    if not blocked:
        return -1
    value[p] = bound
    return p


@inner_kernel
def _dismiss(active: ActiveSet, p: int) -> None:
    """Remove member p, close the gap in each array, and correct `ascent` and `balance` for the smaller H."""
    column = active.product
    diagonal = shrink(active.inverse, p, column)
    size = active.inverse.size
    ascent_share, balance_share = active.ascent[p] / diagonal, active.balance[p] / diagonal
    for k in range(0, size + 1, 8):
        index, part = arange(np.int64, 8) + k, load(column, k, 8)
        for values, share in ((active.ascent, ascent_share), (active.balance, balance_share)):
            closed = where(index < p, load(values, k, 8), load(values, k + 1, 8))
            store(values, k, where(index < size, closed - share * part, 0))
        for values in (active.value, active.low, active.high):
            store(values, k, where(index < p, load(values, k, 8), load(values, k + 1, 8)))
        store(active.members, k, where(index < p, load(active.members, k, 8), load(active.members, k + 1, 8)))
