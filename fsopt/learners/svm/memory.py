"""The SVM solver's memory: the state of each fold, and a pool of workspaces that all folds share."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fsopt.learners.simd import aligned_zeros
from fsopt.learners.structs import Doubles, Floats, Ints, Struct
from fsopt.learners.svm.active_set import ActiveSet, new_active_set
from fsopt.learners.svm.dual import Dual, new_dual
from fsopt.learners.svm.points import Points
from fsopt.learners.svm.rbf import BLOCK, new_kernel
from fsopt.learners.svm.smo import Smo, new_smo
from fsopt.learners.svm.warm_starts import WarmStarts, new_warm_starts

Shape = tuple[int, ...]  # the arguments of `_new_workspace`

CACHE_BYTES = 80 * 2**20  # for kernel rows, per workspace; the shrunk problem gets a further quarter of this
STARTS_BYTES = 16 * 2**20  # for warm starts, per fold

_idle: list[tuple[Shape, "Workspace"]] = []  # the pool: one workspace for each thread that ran concurrently


class FoldState(Struct):
    """What persists between calls on one fold."""

    points: Points
    starts: WarmStarts
    tolerance: float
    vote: int  # whether to output the predicted class instead of the decision value
    by_variance: int  # whether a gamma of NaN means "scale" instead of "auto"

    # The current candidate.
    C: float
    epsilon: float
    scale: float  # sqrt(gamma / ln 2), which multiplies the coordinates; see `Kernel`


class Workspace(Struct):
    """Scratch memory. Each problem overwrites it, so no result depends on which workspace a call gets."""

    dual: Dual
    shrunk: Dual  # the subproblem that remains after shrinking
    smo: Smo
    active: ActiveSet
    rows: Ints  # the training row of each dual variable
    test_points: Floats  # in the layout of `Kernel.points`
    test_values: Floats  # (4, padded test rows): kernel values between four support vectors and the test rows
    decisions: Doubles
    votes: Ints  # (test rows, classes)
    confidences: Doubles  # (test rows, classes): the sum of the decision values in each class's favour


def new_fold_state(points: Points, tolerance: float, vote: bool, by_variance: bool) -> FoldState:
    starts = new_warm_starts(points.n_columns, (points.n_classes - 1) * len(points.row_of), STARTS_BYTES)
    return FoldState(points=points, starts=starts, tolerance=tolerance, vote=vote, by_variance=by_variance)


def workspace_shape(points: Points) -> Shape:
    width = int(np.sort(np.diff(points.class_start))[-2:].sum()) + 8  # padding for whole-vector stores
    return (
        width + -width % BLOCK,
        points.n_tests + -points.n_tests % BLOCK,
        2 * points.n_columns,
        points.n_classes,
    )


@contextmanager
def workspace(shape: Shape) -> Iterator[Workspace]:
    """Borrow a workspace of at least `shape` from the pool."""
    try:
        allocated, work = _idle.pop()
    except IndexError:
        allocated, work = shape, _new_workspace(*shape)
    if any(map(operator.gt, shape, allocated)):
        # Cover both shapes if they are similar, or alternating folds would reallocate on every call.
        similar = all(before <= 2 * now for before, now in zip(allocated, shape, strict=True))
        allocated = tuple(map(max, allocated, shape)) if similar else shape
        work = _new_workspace(*allocated)
    yield work
    _idle.append((allocated, work))


def _new_workspace(width: int, test_width: int, depth: int, n_classes: int) -> Workspace:
    return Workspace(
        dual=new_dual(new_kernel(width, depth, CACHE_BYTES), width),
        shrunk=new_dual(new_kernel(width, depth, CACHE_BYTES // 4), width),
        smo=new_smo(width),
        active=new_active_set(width),
        rows=np.zeros(width, np.int64),
        test_points=aligned_zeros(test_width * depth, np.float32),
        test_values=aligned_zeros(4 * test_width, np.float32),
        decisions=aligned_zeros(test_width),
        votes=aligned_zeros(n_classes * test_width, np.int64),
        confidences=aligned_zeros(n_classes * test_width),
    )
