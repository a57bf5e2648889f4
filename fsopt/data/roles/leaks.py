"""Find the columns that give the target away."""

from collections.abc import Iterator

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.roles.pairs import SAMPLE, spread_rows
from fsopt.data.table import format_list

_SLIPS = 0.02  # of the rows, which may break a rule that was kept by hand


def target_copies(dataset: Dataset) -> dict[int, str]:
    """The features that give the target away, each with the reason."""
    if dataset.n_rows < 10:  # columns match by chance
        return {}
    return dict(sorted(_class_copies(dataset) if dataset.n_classes else _value_copies(dataset)))


def placeholders(dataset: Dataset) -> dict[int, str]:
    """The features that are filled for one class and hold one value, such as 0 or "none", for the rest.

    Such a column is often filled in after the event. But so may a real cause look, as a dose does beside
    untreated controls, so it is only named.
    """
    if dataset.classes is None:
        return {}
    found = {}
    samples = [rows[spread_rows(len(rows), SAMPLE)] for rows in _by_class(dataset)]
    # The placeholder is the usual value of all classes but one, so of one of the two largest.
    for rows in sorted(samples, key=len)[-2:]:
        block = np.sort(dataset.X[rows], axis=0)
        usual = block[(~np.isnan(block)).sum(axis=0) // 2 % len(block), np.arange(dataset.n_features)]
        for j in np.flatnonzero(((block != usual) & ~np.isnan(block)).mean(axis=0) <= _SLIPS).tolist():
            if reason := _filled_for_one(dataset, j, usual[j]):
                found[j] = reason
    return dict(sorted(found.items()))


def _filled_for_one(dataset: Dataset, j: int, placeholder: float) -> str | None:
    """In words, for which class alone column `j` mostly holds something other than `placeholder`."""
    values, feature, sizes = dataset.X[:, j], dataset.features[j], np.bincount(dataset.y)
    filled = (values != placeholder) & ~np.isnan(values)
    counts = np.bincount(dataset.y[filled], minlength=len(sizes))
    k = int((counts / sizes).argmax())
    share, rest = counts[k] / sizes[k], dataset.n_rows - sizes[k]
    if share < 0.5 or share * sizes[k] * rest / dataset.n_rows < 5 or np.isnan(placeholder):
        return None
    if counts.sum() - counts[k] > _SLIPS * min(rest, 5 * counts[k]):  # a rare class must make up most of them
        return None
    # A sign that only one class shows, such as a symptom, is a finding. What is filled in has many values.
    if len(np.unique(values[filled])) < (2 if len(sizes) == 2 else 3) or dataset.classes is None:
        return None
    shown = repr(feature.categories[int(placeholder)]) if feature.categories else f"{placeholder:g}"
    shown = "one date" if feature.kind == "date" else shown
    return f"it is filled for the class {format_list([dataset.classes[k]])} and holds {shown} otherwise"


def _by_class(dataset: Dataset) -> list[np.ndarray]:
    """For each class, its rows."""
    return np.split(np.argsort(dataset.y, kind="stable"), np.bincount(dataset.y).cumsum()[:-1])


def _class_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Columns with one value for each class, in any coding, a few slips apart."""
    X, classes = dataset.X, _by_class(dataset)
    if sorted(map(len, classes))[-2] < 4:
        return
    usual, agree, blank = [], [], []
    for rows in classes:
        block = np.sort(X[rows[:: len(rows) * len(classes) // SAMPLE + 1]], axis=0)
        present = (~np.isnan(block)).sum(axis=0)
        usual.append(block[present // 2 % len(block), np.arange(block.shape[1])])
        known = present >= len(block) / 2
        agree.append(known * (block == usual[-1]).sum(axis=0) / np.maximum(present, 1))
        blank.append(1 - present / len(block))
    coded = (np.diff(np.sort(usual, axis=0), axis=0) > 0).all(axis=0)
    for j in np.flatnonzero(coded & (np.mean(agree, axis=0) >= 1 - _SLIPS)):
        yield int(j), "copies the target"
    if len(classes) == 2:
        # A reason for leaving may be known for only some who left, but is known for none who stayed.
        filled, sizes = 1 - np.array(blank), np.bincount(dataset.y)
        most, least = filled.max(axis=0), filled.min(axis=0)
        beyond_chance = (most >= 0.25) & (most * sizes.prod() / sizes.sum() >= 10) & (least <= _SLIPS * most)
        for j in np.flatnonzero(beyond_chance | (most - least >= 1 - _SLIPS)):
            yield int(j), "gives the target away, being filled for one class only"


def _value_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Columns that rise or fall with the target in every row, as its double or its logarithm does."""
    rows = np.argsort(dataset.y, kind="stable")[:: dataset.n_rows // SAMPLE + 1]
    steps, rises = np.diff(dataset.X[rows], axis=0), np.diff(dataset.y[rows])[:, None] > 0
    up, down = ((steps > 0) & rises).sum(axis=0), ((steps < 0) & rises).sum(axis=0)
    slips = np.minimum(up, down) + ((np.abs(steps) > 0) & ~rises).sum(axis=0)
    moves = np.maximum(up, down)
    enough = max(rises.sum() / 4, min(rises.sum(), 15))
    for j in np.flatnonzero((slips <= _SLIPS * moves) & (moves >= enough)):
        yield int(j), "copies the target"


def separates(dataset: Dataset) -> np.ndarray:
    """The mask of features in which the classes' ranges do not overlap."""
    classes, mask = _by_class(dataset), np.ones(dataset.n_features, dtype=bool)
    if sorted(map(len, classes))[-2] < 10:
        return ~mask
    for limit in (20, None):  # a few rows clear most columns
        blocks = (dataset.X[np.ix_(rows[:limit], mask)] for rows in classes)
        low, high = np.array([(block.min(axis=0), block.max(axis=0)) for block in blocks]).swapaxes(0, 1)
        mask[mask] = (np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:]).all(axis=0)
    return mask
