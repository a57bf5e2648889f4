"""Fit and apply one SVM per candidate, for a whole population in one compiled call."""

import math
import threading

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.svm.active_set import ActiveSet, new_active_set
from fsopt.learners.svm.dual import Dual, new_dual
from fsopt.learners.svm.lanes import convert, load, offset, store, zeros
from fsopt.learners.svm.rbf import BLOCK, evaluate, new_kernel, reset_cache
from fsopt.learners.svm.smo import Smo, new_smo
from fsopt.learners.svm.solver import solve
from fsopt.learners.svm.starts import Starts, claim, nearest, new_starts, solution
from fsopt.learners.svm.structs import Doubles, Floats, Ints, Struct, aligned_zeros, inner_kernel
from fsopt.learners.svm.table import Table, lay_out, merge_rows

CACHE_BYTES = 96 * 2**20  # kernel rows, per thread
STARTS_BYTES = 16 * 2**20  # earlier solutions, per fold

_LARGEST_PLAIN = 16.0  # past this, a scaled coordinate needs more digits than one float32 has


class Machine(Struct):
    """All that lasts from one call to the next on a fold."""

    table: Table
    starts: Starts
    tolerance: float
    vote: int  # whether to output the winning side, or else the first dual's decision values
    words: Ints  # the current mask as bits
    # The current candidate.
    C: float
    epsilon: float
    scale: float  # of the coordinates
    source: int  # the slot to start from, or -1
    source_C: float
    distance: float
    steps: int


class Workspace(Struct):
    """Memory that every dual overwrites, and that the folds scored by one thread therefore share."""

    dual: Dual
    smo: Smo
    active: ActiveSet
    rows: Ints  # per variable
    test_points: Floats
    test_row: Floats
    decisions: Doubles
    votes: Ints  # (sides, test rows)


_thread = threading.local()


def new_machine(table: Table, tolerance: float, vote: bool) -> Machine:
    starts = new_starts(table.n_columns, (table.n_sides - 1) * len(table.row_of), STARTS_BYTES)
    words = np.zeros(starts.n_words, np.int64)
    return Machine(table=table, starts=starts, tolerance=tolerance, vote=vote, words=words)


def workspace_shape(table: Table) -> tuple[int, ...]:
    widest = int(np.sort(np.diff(table.side_start))[-2:].sum())
    return -(-widest // BLOCK) * BLOCK, -(-table.n_tests // BLOCK) * BLOCK, 2 * table.n_columns, table.n_sides


def workspace(width: int, test_width: int, depth: int, n_sides: int) -> Workspace:
    """This thread's workspace, replaced if it is too small."""
    shape = (width, test_width, depth, n_sides)
    held = getattr(_thread, "shape", (0, 0, 0, 0))
    if width > held[0] or test_width > held[1] or depth > held[2] or n_sides > held[3]:
        width, test_width, depth, n_sides = _thread.shape = tuple(map(max, shape, held))
        _thread.workspace = Workspace(
            dual=new_dual(new_kernel(width, depth, CACHE_BYTES), width),
            smo=new_smo(width),
            active=new_active_set(width),
            rows=np.zeros(width, np.int64),
            test_points=aligned_zeros(test_width * depth, np.float32),
            test_row=aligned_zeros(test_width, np.float32),
            decisions=aligned_zeros(test_width),
            votes=np.zeros(n_sides * test_width, np.int64),
        )
    return _thread.workspace


@kernel(_nrt=False, no_cfunc_wrapper=True)
def fit_predict(
    machine: Machine, work: Workspace, masks: np.ndarray, settings: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (candidates, test rows). The rows of `settings` are C, gamma and epsilon."""
    table, starts, rbf = machine.table, machine.starts, work.dual.kernel
    for candidate in range(len(masks)):
        count = 0
        for word in range(starts.n_words):
            machine.words[word] = 0
        changed = False
        for f in range(table.n_columns):
            if masks[candidate, f]:
                changed |= table.selected[count] != f
                table.selected[count] = f
                machine.words[f >> 6] |= 1 << (f & 63)
                count += 1
        if changed or count != table.n_selected:
            table.n_selected = count
            merge_rows(table)
        machine.C, machine.epsilon = settings[0, candidate], settings[2, candidate]
        gamma = settings[1, candidate]
        _scale_kernel(machine, work, gamma)
        log_C, log_gamma = math.log(machine.C), math.log(max(gamma, 1e-300))
        slot, machine.distance = nearest(starts, machine.words, log_C, log_gamma, 4.0 / count)
        machine.source = slot if machine.distance < 2.0 else -1
        machine.source_C = math.exp(starts.log_C[slot])
        source, target = (
            solution(starts, slot),
            solution(starts, claim(starts, machine.words, log_C, log_gamma)),
        )
        lay_out(table, table.test_rows, table.n_tests, machine.scale, rbf, work.test_points)
        for k in range(table.n_sides * table.n_tests):
            work.votes[k] = 0
        for first in range(table.n_sides):
            for second in range(first + 1, table.n_sides):
                _pose(machine, work, first, second)
                if machine.source >= 0:
                    _recall(machine, work.dual, first, second, source)
                machine.steps += solve(
                    work.dual, work.smo, work.active, 0 if machine.distance < 2.0 else work.dual.size
                )
                if work.dual.free == 0:
                    _settle_bias(machine, work.dual, first, second)
                length = _remember(machine, work.dual, first, second, target)
                source, target = offset(source, length), offset(target, length)
                _decide(work, table.n_tests)
                for k in range(table.n_tests):
                    work.votes[(first if work.decisions[k] > 0 else second) * table.n_tests + k] += 1
        for k in range(table.n_tests):
            winner = 0  # a tie goes to the first class, as in LIBSVM
            for side in range(1, table.n_sides):
                if work.votes[side * table.n_tests + k] > work.votes[winner * table.n_tests + k]:
                    winner = side
            out[candidate, k] = winner if machine.vote else work.decisions[k]


@inner_kernel
def _scale_kernel(machine: Machine, work: Workspace, gamma: float) -> None:
    table, rbf = machine.table, work.dual.kernel
    machine.scale = math.sqrt(gamma / math.log(2))
    farthest = radius_squared = 0.0
    for position in range(table.n_selected):
        reach = table.reach[table.selected[position]] * machine.scale
        farthest = max(farthest, reach)
        radius_squared += reach * reach
    rbf.split = int(farthest > _LARGEST_PLAIN)
    rbf.depth = 2 * table.n_selected if rbf.split else table.n_selected + table.n_selected % 2
    rbf.shift = 1.0 if radius_squared < 1 else 0.0
    work.active.ridge = 1e-6 * min(max(radius_squared, 0.01), 1.0)


@inner_kernel
def _pose(machine: Machine, work: Workspace, first: int, second: int) -> None:
    """Set up the dual of two sides, at beta = 0. The first side's variables are the positive ones."""
    table, dual = machine.table, work.dual
    size = 0
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit, margin = sign * machine.C * table.side_weight[side], sign * machine.epsilon
        for point in range(table.point_start[side], table.point_start[side + 1]):
            bound = unit * table.point_count[point]
            work.rows[size] = table.point_row[point]
            dual.low[size], dual.high[size] = min(bound, 0.0), max(bound, 0.0)
            dual.gradient[size] = table.target[table.point_row[point]] - margin
            size += 1
    width = (size + BLOCK - 1) // BLOCK * BLOCK
    for i in range(size, width):
        dual.low[i] = dual.high[i] = dual.gradient[i] = 0.0
    for k in range(0, width, 8):
        store(dual.beta, k, zeros(np.float64, 8))
        store(dual.applied, k, zeros(np.float64, 8))
    dual.size, dual.tolerance = size, machine.tolerance
    lay_out(table, work.rows, size, machine.scale, dual.kernel, dual.kernel.points)
    reset_cache(dual.kernel, width)


@inner_kernel
def _recall(machine: Machine, dual: Dual, first: int, second: int, shares: Doubles) -> None:
    """Set `beta` from a stored solution."""
    table, beta = machine.table, dual.beta
    position = start = 0
    fullest = 0.0
    for side in (first, second):
        shift = start - table.point_start[side]
        for entry in range(table.side_start[side], table.side_start[side + 1]):
            beta[table.point_of[entry] + shift] += shares[position]
            fullest = max(fullest, shares[position])
            position += 1
        start = table.point_start[side + 1] + shift
    # Variables at their bounds follow C. Where there are none, C plays no part in the solution.
    factor = 1.0 if fullest == 1 or fullest == 0 else min(machine.source_C / machine.C, 1 / fullest)
    i = 0
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit = sign * machine.C * table.side_weight[side]
        for _ in range(table.point_start[side], table.point_start[side + 1]):
            beta[i] = min(max(unit * (factor * beta[i]), dual.low[i]), dual.high[i])
            i += 1


@inner_kernel
def _remember(machine: Machine, dual: Dual, first: int, second: int, shares: Doubles) -> int:
    """Write the solution to `shares`, and return its length. A point fills its entries one by one."""
    table, left = machine.table, dual.applied
    position = start = 0
    for side in (first, second):
        shift = start - table.point_start[side]
        for point in range(table.point_start[side], table.point_start[side + 1]):
            i = point + shift
            left[i] = dual.beta[i] / (dual.low[i] + dual.high[i]) * table.point_count[point]
        for entry in range(table.side_start[side], table.side_start[side + 1]):
            i = table.point_of[entry] + shift
            shares[position] = min(left[i], 1.0)
            left[i] -= shares[position]
            position += 1
        start = table.point_start[side + 1] + shift
    return position


@inner_kernel
def _settle_bias(machine: Machine, dual: Dual, first: int, second: int) -> None:
    """With every variable on a bound, any bias in an interval is optimal, and `assess` takes the middle.

    But under unequal class weights the bounds, being rounded, seldom cancel exactly. LIBSVM then leaves one
    variable of the heavier side a hair short of its bound, and that puts its bias at one end.
    """
    coarse = fine = 0.0  # the excess of the first side, in two parts that are each exact
    for side, sign in ((first, 1.0), (second, -1.0)):
        unit = machine.C * machine.table.side_weight[side]
        count = 0.0
        for i in range(dual.size):
            count += np.rint(max(sign * dual.beta[i], 0.0) / unit)
        coarse += sign * count * np.float32(unit)
        fine += sign * count * (unit - np.float32(unit))
    dual.bias -= np.sign(coarse + fine) * dual.gap / 2


@inner_kernel
def _decide(work: Workspace, n_tests: int) -> None:
    """Set the test rows' decision values."""
    dual, decisions = work.dual, work.decisions
    width = (n_tests + BLOCK - 1) // BLOCK * BLOCK
    for k in range(0, width, 16):
        store(decisions, k, zeros(np.float64, 16) + dual.bias)
    for i in range(dual.size):
        if dual.beta[i] != 0:
            evaluate(dual.kernel, i, work.test_points, width, work.test_row)
            for k in range(0, width, 16):
                term = dual.beta[i] * convert(load(work.test_row, k, 16), np.float64)
                store(decisions, k, load(decisions, k, 16) + term)
