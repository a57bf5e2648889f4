"""A fold's rows, and the view of them under one mask."""

import numpy as np

from fsopt.learners.svm.lanes import convert, load, offset, store, zeros
from fsopt.learners.svm.rbf import BLOCK, Kernel
from fsopt.learners.svm.structs import Doubles, Floats, Ints, Struct, aligned_zeros, inner_kernel

_HASH_MULTIPLIER = -0x61C8864680B583EB  # 2**64 / golden ratio


class Table(Struct):
    """The training rows as *entries*, sorted into *sides*. Each pair of sides makes one dual.

    A side is a class. Regression has two sides that each hold every row: one pushes the fit up, one down.
    """

    n_columns: int
    n_rows: int  # training rows, which the test rows follow in `columns`
    n_tests: int
    columns: Doubles  # (n_columns, n_rows + n_tests), centred
    reach: Doubles  # per column: the largest magnitude among the training rows
    n_sides: int
    side_start: Ints  # (n_sides + 1,)
    side_weight: Doubles  # multiplies C
    row_of: Ints  # per entry
    target: Doubles  # per row; 0 for classes
    test_rows: Ints

    # Under the current mask. Entries of one side that it makes identical merge into one point.
    n_selected: int
    selected: Ints
    point_start: Ints  # (n_sides + 1,)
    point_of: Ints  # per entry
    point_row: Ints
    point_count: Doubles  # entries merged

    # Scratch.
    hashes: Ints  # per row
    buckets: Ints
    bucket_bits: int
    block: Doubles


def new_table(
    X_train: np.ndarray, X_test: np.ndarray, sides: list[np.ndarray], weights: np.ndarray, target: np.ndarray
) -> Table:
    n_rows, n_columns = X_train.shape
    n_tests, row_of = len(X_test), np.concatenate(sides)
    lowest, highest = X_train.min(axis=0), X_train.max(axis=0)
    columns = np.empty((n_columns, n_rows + n_tests))
    columns[:, :n_rows], columns[:, n_rows:] = X_train.T, X_test.T
    columns -= (lowest / 2 + highest / 2)[:, None]
    bucket_bits = (4 * max(map(len, sides))).bit_length()
    return Table(
        n_columns=n_columns,
        n_rows=n_rows,
        n_tests=n_tests,
        columns=columns,
        reach=highest / 2 - lowest / 2,
        n_sides=len(sides),
        side_start=np.cumsum([0, *map(len, sides)]),
        side_weight=weights,
        row_of=row_of,
        target=target,
        test_rows=n_rows + np.arange(n_tests),
        selected=np.zeros(n_columns + 1, np.int64),
        point_start=np.zeros(len(sides) + 1, np.int64),
        point_of=np.zeros_like(row_of),
        point_row=np.zeros_like(row_of),
        point_count=np.zeros(len(row_of)),
        hashes=np.zeros(n_rows, np.int64),
        buckets=np.zeros(2**bucket_bits, np.int64),
        bucket_bits=bucket_bits,
        block=aligned_zeros(BLOCK),
    )


@inner_kernel
def column(table: Table, position: int) -> Doubles:
    """The values of the mask's column number `position`."""
    return offset(table.columns, table.selected[position] * (table.n_rows + table.n_tests))


@inner_kernel
def merge_rows(table: Table) -> None:
    """Set the points for `selected`. A point's bound is the sum of its entries', so the model is the same."""
    hashes, buckets, last_bucket = table.hashes, table.buckets, (1 << table.bucket_bits) - 1
    for row in range(table.n_rows):
        hashes[row] = np.float64(table.target[row]).view(np.int64)
    for position in range(table.n_selected):
        values = column(table, position)
        for row in range(table.n_rows):
            mixed = hashes[row] ^ np.float64(values[row]).view(np.int64)
            hashes[row] = (mixed ^ mixed >> 32) * _HASH_MULTIPLIER
    for bucket in range(last_bucket + 1):
        buckets[bucket] = -1
    count = 0
    for side in range(table.n_sides):
        first = count  # a bucket that holds an earlier side's point counts as empty
        for entry in range(table.side_start[side], table.side_start[side + 1]):
            row = table.row_of[entry]
            bucket = hashes[row] >> (64 - table.bucket_bits) & last_bucket
            while buckets[bucket] >= first and not _same(table, row, table.point_row[buckets[bucket]]):
                bucket = (bucket + 1) & last_bucket
            if buckets[bucket] < first:
                buckets[bucket] = count
                table.point_row[count], table.point_count[count] = row, 0.0
                count += 1
            table.point_of[entry] = buckets[bucket]
            table.point_count[buckets[bucket]] += 1
        table.point_start[side + 1] = count


@inner_kernel
def _same(table: Table, row: int, other: int) -> bool:
    if table.hashes[row] != table.hashes[other]:
        return False
    for position in range(table.n_selected):
        values = column(table, position)
        if values[row] != values[other]:
            return False
    return table.target[row] == table.target[other]


@inner_kernel
def lay_out(table: Table, rows: Ints, count: int, scale: float, kernel: Kernel, out: Floats) -> None:
    """Write the selected columns of `rows`, times `scale`, in the layout of `kernel.points`."""
    block = table.block
    for start in range(0, count, BLOCK):
        store(block, 0, zeros(np.float64, BLOCK))
        store(out, (kernel.depth - 1) * BLOCK, zeros(np.float32, BLOCK))
        for position in range(table.n_selected):
            values = column(table, position)
            for k in range(min(BLOCK, count - start)):
                block[k] = values[rows[start + k]]
            exact = max(min(load(block, 0, BLOCK) * scale, 1e38), -1e38)
            rounded = convert(exact, np.float32)
            store(out, (position << kernel.split) * BLOCK, rounded)
            if kernel.split:
                store(
                    out, (2 * position + 1) * BLOCK, convert(exact - convert(rounded, np.float64), np.float32)
                )
        out = offset(out, kernel.depth * BLOCK)
