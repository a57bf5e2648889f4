"""A fold's rows for the SVM. Rows that are duplicates under the current mask merge into weighted points."""

import numpy as np

from fsopt.learners.simd import (
    aligned_zeros,
    any_lane,
    arange,
    bitcast,
    convert,
    load,
    maximum,
    minimum,
    offset,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Floats, Ints, Struct, inner_kernel
from fsopt.learners.svm.rbf import BLOCK, Kernel

_HASH_MULTIPLIER = -0x61C8864680B583EB  # 2**64 / golden ratio


class Points(Struct):
    """The training rows, sorted by class. An *entry* is one row in one class.

    In classification each row has one entry. Regression has two classes that both hold every row, for the
    variables alpha and alpha* of LIBSVM's epsilon-SVR. Each pair of classes makes one dual problem.
    """

    n_columns: int
    n_rows: int  # training rows, which the test rows follow in `columns`
    n_tests: int
    columns: Doubles  # (n_columns, n_rows + n_tests), centred
    max_abs: Doubles  # per column, over the training rows: the largest magnitude after centring
    mean: Doubles  # before centring
    variance: Doubles
    n_classes: int
    class_start: Ints  # (n_classes + 1,): the first entry of each class
    class_weight: Doubles  # multiplies C
    row_of: Ints  # the row of each entry
    weight: Doubles  # the sample weight of each entry, which multiplies C too
    target: Doubles  # per row; 0 in classification
    test_rows: Ints

    # Under the current mask. Entries of one class that are equal in its columns merge into one point.
    n_selected: int
    selected: Ints
    point_start: Ints  # (n_classes + 1,): the first point of each class
    point_of: Ints  # the point of each entry
    point_row: Ints
    point_weight: Doubles  # the total weight of each point's entries
    point_target: Doubles

    # Scratch.
    next_selected: Ints  # for the next mask's columns
    hashes: Ints  # per row
    buckets: Ints
    bucket_bits: int
    block: Doubles


def new_points(
    X_train: np.ndarray,
    X_test: np.ndarray,
    class_rows: list[np.ndarray],
    class_weights: np.ndarray,
    row_weights: np.ndarray,
    target: np.ndarray,
) -> Points:
    n_rows, n_columns = X_train.shape
    n_tests, row_of = len(X_test), np.concatenate(class_rows)
    storage = np.zeros(n_columns * (n_rows + n_tests) + BLOCK)  # whole blocks are read, also at the end
    columns = storage[:-BLOCK].reshape(n_columns, -1)
    columns[:, :n_rows], columns[:, n_rows:] = X_train.T, X_test.T
    columns -= np.median(X_train[:: 1 + n_rows // 32], axis=0)[:, None]  # a median is robust to outliers
    bucket_bits = (4 * max(map(len, class_rows))).bit_length()
    return Points(
        n_columns=n_columns,
        n_rows=n_rows,
        n_tests=n_tests,
        columns=storage,
        max_abs=np.abs(columns[:, :n_rows]).max(axis=1),
        mean=X_train.mean(axis=0),
        variance=columns[:, :n_rows].var(axis=1),
        n_classes=len(class_rows),
        class_start=np.cumsum([0, *map(len, class_rows)]),
        class_weight=class_weights,
        row_of=row_of,
        weight=np.pad(row_weights[row_of], (0, BLOCK)),
        target=np.pad(target, (0, BLOCK)),
        test_rows=n_rows + np.arange(n_tests + BLOCK),
        selected=np.zeros(n_columns + 1, np.int64),
        point_start=np.zeros(len(class_rows) + 1, np.int64),
        point_of=np.zeros_like(row_of),
        point_row=np.zeros(len(row_of) + BLOCK, np.int64),
        point_weight=np.zeros(len(row_of) + BLOCK),
        point_target=np.zeros(len(row_of) + BLOCK),
        next_selected=np.zeros(n_columns + 1, np.int64),
        hashes=np.zeros(n_rows + BLOCK, np.int64),
        buckets=np.zeros(2**bucket_bits, np.int64),
        bucket_bits=bucket_bits,
        block=aligned_zeros(BLOCK),
    )


@inner_kernel
def column(points: Points, position: int) -> Doubles:
    """The values of the selected column at index `position`."""
    return offset(points.columns, points.selected[position] * (points.n_rows + points.n_tests))


@inner_kernel
def merge_rows(points: Points) -> None:
    """Merge duplicate entries by hashing. A point's bound is the sum of theirs, so the SVM is unchanged."""
    hashes, buckets, last_bucket = points.hashes, points.buckets, (1 << points.bucket_bits) - 1
    for k in range(0, points.n_rows, BLOCK):
        mixed = bitcast(load(points.target, k, BLOCK))
        for position in range(points.n_selected):
            mixed = mixed ^ bitcast(load(column(points, position), k, BLOCK))
            mixed = (mixed ^ mixed >> 32) * _HASH_MULTIPLIER
        store(hashes, k, mixed)
    for bucket in range(0, last_bucket, 8):
        store(buckets, bucket, zeros(np.int64, 8) - 1)
    # Read the fields once, or the compiler would reload them after every store.
    row_of, point_of, target, weight = points.row_of, points.point_of, points.target, points.weight
    unused_bits = 64 - points.bucket_bits
    point_row, point_weight, point_target = points.point_row, points.point_weight, points.point_target
    count = 0
    for label in range(points.n_classes):
        first = count  # a bucket that holds an earlier class's point counts as empty
        for entry in range(points.class_start[label], points.class_start[label + 1]):
            row = row_of[entry]
            bucket = hashes[row] >> unused_bits & last_bucket
            while buckets[bucket] >= first and not _rows_equal(points, row, point_row[buckets[bucket]]):
                bucket = (bucket + 1) & last_bucket
            point = buckets[bucket]
            if point < first:
                point = buckets[bucket] = count
                point_row[point], point_weight[point], point_target[point] = row, weight[entry], target[row]
                count += 1
            else:
                point_weight[point] += weight[entry]
            point_of[entry] = point
        points.point_start[label + 1] = count


@inner_kernel
def _rows_equal(points: Points, row: int, other: int) -> bool:
    if points.hashes[row] != points.hashes[other]:
        return False
    for position in range(points.n_selected):
        values = column(points, position)
        if values[row] != values[other]:
            return False
    return points.target[row] == points.target[other]


@inner_kernel
def pack_points(points: Points, rows: Ints, count: int, scale: float, kernel: Kernel, out: Floats) -> None:
    """Write the selected columns of `rows`, times `scale`, in the layout of `kernel.points`."""
    block, split = points.block, kernel.split
    for start in range(0, count, BLOCK):
        first = rows[start]
        present = arange(np.int64, BLOCK) < count - start
        jumps = where(present, load(rows, start, BLOCK) - arange(np.int64, BLOCK) ^ first, 0)
        scattered = any_lane(jumps > 0) or any_lane(jumps < 0)
        for position in range(points.n_selected):
            values = column(points, position)
            if scattered:
                for k in range(min(BLOCK, count - start)):
                    block[k] = values[rows[start + k]]
            exact = where(present, load(block if scattered else offset(values, first), 0, BLOCK) * scale, 0)
            exact = maximum(minimum(exact, 1e38), -1e38)
            rounded = convert(exact, np.float32)
            store(out, 0, rounded)
            if split:
                store(out, BLOCK, convert(exact - convert(rounded, np.float64), np.float32))
            out = offset(out, BLOCK << split)
