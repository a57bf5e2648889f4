"""The memory that the solver works in: what a fold keeps, and what all folds share."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fsopt.learners.lanes import aligned_zeros
from fsopt.learners.structs import Doubles, Floats, Ints, Struct
from fsopt.learners.svm.active_set import ActiveSet, new_active_set
from fsopt.learners.svm.dual import Dual, new_dual
from fsopt.learners.svm.points import Points
from fsopt.learners.svm.rbf import BLOCK, new_kernel
from fsopt.learners.svm.smo import Smo, new_smo
from fsopt.learners.svm.starts import Starts, new_starts

Shape = tuple[int, ...]  # the arguments of `_new_workspace`

CACHE_BYTES = 80 * 2**20  # kernel rows, per workspace; a shrunk dual gets a quarter as much again
STARTS_BYTES = 16 * 2**20  # earlier solutions, per fold

_idle: list[tuple[Shape, "Workspace"]] = []  # as many as threads have used at once


class Machine(Struct):
    """All that lasts from one call to the next on a fold."""

    points: Points
    starts: Starts
    tolerance: float
    vote: int  # whether to output the winning side, and not the decision value
    by_variance: int  # whether an unset gamma means "scale", and not "auto"

    # The current candidate.
    C: float
    epsilon: float
    scale: float  # turns coordinates into the kernel's


class Workspace(Struct):
    """Memory that every dual overwrites, so that no result depends on which workspace a call gets."""

    dual: Dual
    part: Dual  # what shrinking leaves of it
    smo: Smo
    active: ActiveSet
    rows: Ints  # per variable
    test_width: int  # test rows, with padding
    test_points: Floats  # laid out like the kernel's
    test_values: Floats  # (4, test_width)
    decisions: Doubles
    votes: Ints  # (sides, test_width)


def new_machine(points: Points, tolerance: float, vote: bool, by_variance: bool) -> Machine:
    starts = new_starts(points.n_columns, (points.n_sides - 1) * len(points.row_of), STARTS_BYTES)
    return Machine(points=points, starts=starts, tolerance=tolerance, vote=vote, by_variance=by_variance)


def workspace_shape(points: Points) -> Shape:
    width = int(np.sort(np.diff(points.side_start))[-2:].sum()) + 8  # a side is written in whole vectors
    return (
        width + -width % BLOCK,
        points.n_tests + -points.n_tests % BLOCK,
        2 * points.n_columns,
        points.n_sides,
    )


@contextmanager
def workspace(shape: Shape) -> Iterator[Workspace]:
    """Borrow a workspace that `shape` fits in."""
    try:
        held, work = _idle.pop()
    except IndexError:
        held, work = shape, _new_workspace(*shape)
    if any(map(operator.gt, shape, held)):
        # Folds that differ a little would otherwise take turns to replace it.
        similar = all(before <= 2 * now for before, now in zip(held, shape, strict=True))
        held = tuple(map(max, held, shape)) if similar else shape
        work = _new_workspace(*held)
    yield work
    _idle.append((held, work))


def _new_workspace(width: int, test_width: int, depth: int, n_sides: int) -> Workspace:
    return Workspace(
        dual=new_dual(new_kernel(width, depth, CACHE_BYTES), width),
        part=new_dual(new_kernel(width, depth, CACHE_BYTES // 4), width),
        smo=new_smo(width),
        active=new_active_set(width),
        rows=np.zeros(width, np.int64),
        test_points=aligned_zeros(test_width * depth, np.float32),
        test_values=aligned_zeros(4 * test_width, np.float32),
        decisions=aligned_zeros(test_width),
        votes=aligned_zeros(n_sides * test_width, np.int64),
    )
