"""Find target leakage in its plainest form: columns that copy the target."""

from collections.abc import Iterator

import numpy as np

from fsopt.data.dataset import Dataset

_SLIPS = 0.02  # the share of rows in which a copy may differ, as one made by hand does
_SAMPLE = 2000  # rows


def target_copies(dataset: Dataset) -> dict[int, str]:
    """The positions of the copies, each with the reason."""
    if dataset.n_rows < 10:  # columns match by chance
        return {}
    return dict(sorted(_class_copies(dataset) if dataset.n_classes else _value_copies(dataset)))


def _class_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Columns that hold the classes in any coding, or that are filled for only one of two classes."""
    X, classes = dataset.X, [np.flatnonzero(dataset.y == k) for k in range(dataset.n_classes)]
    if sorted(map(len, classes))[-2] < 4:
        return
    medians, agree, missing = [], [], []
    for rows in classes:
        block = np.sort(X[rows[:: len(rows) * len(classes) // _SAMPLE + 1]], axis=0)
        present = (~np.isnan(block)).sum(axis=0)
        medians.append(block[present // 2 % len(block), np.arange(block.shape[1])])
        known = present >= len(block) / 2
        agree.append(known * (block == medians[-1]).sum(axis=0) / np.maximum(present, 1))
        missing.append(1 - present / len(block))
    coded = (np.diff(np.sort(medians, axis=0), axis=0) > 0).all(axis=0)
    for j in np.flatnonzero(coded & (np.mean(agree, axis=0) >= 1 - _SLIPS)):
        yield int(j), "copies the target"
    if len(classes) == 2:
        # A reason for leaving may be known for only some who left, but is known for none who stayed.
        filled, sizes = 1 - np.array(missing), np.bincount(dataset.y)
        most, least = filled.max(axis=0), filled.min(axis=0)
        beyond_chance = (most >= 0.25) & (most * sizes.prod() / sizes.sum() >= 10) & (least <= _SLIPS * most)
        for j in np.flatnonzero(beyond_chance | (most - least >= 1 - _SLIPS)):
            yield int(j), "gives the target away, being filled for one class only"


def _value_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Columns that are a monotonic function of the target, such as its double or its logarithm."""
    rows = np.argsort(dataset.y, kind="stable")[:: dataset.n_rows // _SAMPLE + 1]
    steps, rises = np.diff(dataset.X[rows], axis=0), np.diff(dataset.y[rows])[:, None] > 0
    up, down = ((steps > 0) & rises).sum(axis=0), ((steps < 0) & rises).sum(axis=0)
    slips = np.minimum(up, down) + ((np.abs(steps) > 0) & ~rises).sum(axis=0)
    moves = np.maximum(up, down)
    enough = max(rises.sum() / 4, min(rises.sum(), 15))
    for j in np.flatnonzero((slips <= _SLIPS * moves) & (moves >= enough)):
        yield int(j), "copies the target"
