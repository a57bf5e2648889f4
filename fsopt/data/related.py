"""Find rows that belong together. On both sides of a split, they would flatter every score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fsopt.data.dataset import Dataset

_SAMPLE = 2000  # rows
_COLUMNS = 100  # that are compared
_LEAST_COPIES = 0.02  # of the rows; fewer cannot move a score by much
_CHANCE = 0.01  # pairs of equal rows that unrelated columns would give


def with_copies_grouped(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """The dataset with equal rows as its groups, if there are too many for chance; and a note on that."""
    if dataset.groups is not None or dataset.times is not None:
        return dataset, []
    groups, distinct = pd.factorize(np.array([hash(row.tobytes()) for row in dataset.X]))
    copies = dataset.n_rows - len(distinct)
    if len(distinct) < 20 or copies < max(3, _LEAST_COPIES * dataset.n_rows):
        return dataset, []
    rows = np.unique(groups, return_index=True)[1][:: len(distinct) // _SAMPLE + 1]
    counts = (np.unique(column, return_counts=True)[1] for column in dataset.X[rows, :_COLUMNS].T)
    agreement = np.prod([(count @ (count - 1) + 1) / len(rows) ** 2 for count in counts])  # of two rows
    if agreement * dataset.n_rows**2 / 2 > _CHANCE:  # as in a survey of a few yes-or-no questions
        return dataset, []
    note = (
        f"{copies:,} rows repeat an earlier one, so equal rows stay on one side of each split. "
        "`duplicates: split` treats them as unrelated."
    )
    return replace(dataset, groups=groups.astype(np.int64)), [note]


def names_subjects(dataset: Dataset, j: int) -> bool:
    """Whether rows that share a value of column `j` share the target, and are alike in another column too.

    So are a patient's visits, whatever the column is called.
    """
    rows = np.argsort(dataset.X[:, j], kind="stable")
    pairs = np.flatnonzero(np.diff(dataset.X[rows, j]) == 0)
    if len(pairs) < 20:
        return False
    pairs = pairs[:: len(pairs) // _SAMPLE + 1]
    first, second = rows[pairs], rows[pairs + 1]
    y, strangers = dataset.y, np.random.default_rng(0).permutation(second)
    by_chance = (y[first] != y[strangers]).sum()
    if by_chance < 10 or (y[first] != y[second]).sum() > 0.02 * by_chance:
        return False
    X = dataset.X[:, :_COLUMNS]
    near, far = (np.nansum((X[first] - X[other]) ** 2, axis=0) for other in (second, strangers))
    return bool(((near < far / 4) & (np.arange(X.shape[1]) != j)).any())


def drift_notes(dataset: Dataset) -> list[str]:
    """A note if, in the order of a date, each row's target is much like that of the row before."""
    if dataset.times is not None or dataset.n_rows < 30 or dataset.n_classes > 2:
        return []
    for feature, days in zip(dataset.features, dataset.X.T, strict=True):
        if feature.kind == "date":
            shuffled = np.random.default_rng(0).permutation(dataset.n_rows)  # or ties keep the file's order
            y = (dataset.y - dataset.y.mean())[np.lexsort((shuffled, days))]
            if y[1:] @ y[:-1] > 0.5 * (y @ y):
                return [
                    f"The target drifts with {feature.name!r}. If you will predict later rows, set "
                    f"`time: {feature.name}`: scores from shuffled rows would run high."
                ]
    return []
