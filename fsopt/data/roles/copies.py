"""Find rows that are in a table more than once, exactly or but for a stamp such as the date of an export."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsopt.data.dataset import Dataset
from fsopt.data.roles.pairs import SAMPLE, spread_rows, target_kinship

_BLOCKS = 8  # of columns, each set aside in turn; a narrow table has one column in each
_LEAST_SHARE = 0.02  # of a class, or of a quantity's variance; less cannot move a score by much
_BEYOND_CHANCE = 10  # times the copies that unrelated rows would give
_FEW_VALUES = 0.1  # the chance that two rows agree in a column of ten values, such as a file's name
_CHUNK = 100_000  # cells that are hashed at once; they stay in the CPU's cache


@dataclass(frozen=True)
class Copies:
    groups: np.ndarray  # (rows,) equal for a row and its copies
    stamps: tuple[str, ...] = ()  # the columns in which copies differ

    @property
    def count(self) -> int:
        """The rows that repeat an earlier one."""
        return len(self.groups) - int(self.groups.max()) - 1


def equal_rows(data: Dataset, features: np.ndarray) -> Copies:
    """Rows that are equal in the masked features, be it by chance."""
    return Copies(_matching(data.X, [features])[0])


def find_copies(data: Dataset, features: np.ndarray) -> Copies | None:
    """Copies in the masked features that chance does not explain, if they are enough to flatter a score."""
    agreement = _agreement(data.X)
    dates = np.array([feature.kind == "date" for feature in data.features])
    stamps = [*_blocks(features), features & dates, features & (dates | (agreement >= _FEW_VALUES))]
    compared = [features, *(features & ~stamp for stamp in stamps if 0 < stamp.sum() <= features.sum() / 2)]
    exact, *near = map(Copies, _matching(data.X, compared))
    for copies, columns in sorted(zip(near, compared[1:], strict=True), key=lambda pair: -pair[0].count):
        later = _later(copies.groups) & ~_later(exact.groups)
        rows, originals = later.nonzero()[0], _originals(copies.groups)[later]
        if (
            _matter(data, later)
            and target_kinship(data, originals, rows).shared
            and _beyond_chance(data.X, columns, agreement, copies.count, found=len(rows))
        ):
            first, second = data.X[originals[:SAMPLE]], data.X[rows[:SAMPLE]]
            differ = features & ((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=0)
            return Copies(copies.groups, tuple(data.names[j] for j in differ.nonzero()[0]))
    if _matter(data, _later(exact.groups)):
        return exact if _beyond_chance(data.X, features, agreement, exact.count, exact.count) else None
    return None


def _later(groups: np.ndarray) -> np.ndarray:
    """The mask of rows that repeat an earlier one, where groups are numbered as they first appear."""
    return np.r_[False, groups[1:] <= np.maximum.accumulate(groups)[:-1]]


def _originals(groups: np.ndarray) -> np.ndarray:
    """For each row, the first one of its group."""
    return np.flatnonzero(~_later(groups))[groups]


def _matter(data: Dataset, rows: np.ndarray) -> bool:
    """Whether the masked rows hold enough of some class, or of the target's variance, to move a score."""
    if rows.sum() < 2:
        return False
    if data.n_classes:
        counts = np.bincount(data.y[rows], minlength=data.n_classes)
        return bool((counts >= np.maximum(1, _LEAST_SHARE * np.bincount(data.y))).any())
    squares = ((data.y - data.y.mean()) / np.abs(data.y).max()) ** 2
    return bool(max(rows.mean(), squares[rows].sum() / squares.sum()) >= _LEAST_SHARE)


def _beyond_chance(X: np.ndarray, columns: np.ndarray, agreement: np.ndarray, count: int, found: int) -> bool:
    """Whether `found` of the `count` rows that repeat another in the masked columns are too many for chance.

    Chance is reckoned twice: from independent columns, and from the rows that miss by one block of columns.
    Those abound where columns depend on each other, as the answers in a survey do.
    """
    if found < _BEYOND_CHANCE * agreement[columns].prod() * len(X) ** 2 / 2:
        return False
    blocks = _blocks(columns & (agreement < 1))
    misses = [Copies(groups).count - count for groups in _matching(X, [columns & ~b for b in blocks])]
    chances = np.array([agreement[block].prod() for block in blocks])
    return bool(found >= _BEYOND_CHANCE * (misses @ (chances / (1 - chances))))


def _blocks(columns: np.ndarray) -> list[np.ndarray]:
    """The masked columns, dealt into a few masks."""
    turn = columns.cumsum() % _BLOCKS
    return [block for k in range(_BLOCKS) if (block := columns & (turn == k)).any()]


def _agreement(X: np.ndarray) -> np.ndarray:
    """For each column, the chance that two rows hold the same value, or none."""
    values = np.sort(np.nan_to_num(X[spread_rows(len(X), SAMPLE)], nan=np.inf), axis=0)
    n = len(values)
    position = np.arange(1, n)[:, None]
    run_start = np.maximum.accumulate(np.where(values[1:] == values[:-1], 0, position), axis=0)
    equal_pairs = (position - run_start).sum(axis=0)
    return (equal_pairs + 1) / (n * (n - 1) / 2 + 1)  # never 0: a sample misses rare ties


def _matching(X: np.ndarray, masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each mask of columns, a number for each row that is equal where the rows are equal in them."""
    salts = np.random.default_rng(0).integers(2**64, size=(X.shape[1], 1), dtype=np.uint64)
    salts |= np.uint64(1)  # an odd factor loses no bit
    hashes = np.empty((len(masks), len(X)), dtype=np.uint64)
    step = _CHUNK // X.shape[1] + 1
    for start in range(0, len(X), step):
        chunk = X[start : start + step].T + 0.0  # so that -0 is 0
        cells = np.ascontiguousarray(np.where(np.isnan(chunk), np.inf, chunk)).view(np.uint64)
        for _ in range(2):  # until each bit of a cell moves every bit of its hash
            cells ^= cells >> np.uint64(32)
            cells *= salts
        total = cells.sum(axis=0)
        for k, mask in enumerate(masks):
            hashes[k, start : start + step] = total - cells[~mask].sum(axis=0)
    return [pd.factorize(row_hashes)[0].astype(np.int32) for row_hashes in hashes]
