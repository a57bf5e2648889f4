"""Find the columns that would flatter a model: identifiers, and copies of the target."""

import re
from collections.abc import Iterator

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.related import drift_notes, names_subjects
from fsopt.data.table import listed

MAX_CATEGORIES = 1000
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|row|row.?(num(ber)?|no)|unnamed: ?\d+|no\.?|nr\.?|#)"
    r"|.*[a-z](Id|ID)|.*(编号|序号)"
)
_NUMBERED = r"[\W_]*(id|no\.?|nr\.?|num|number|nummer|#)"
_SUBJECT_NAME = re.compile(
    rf"(patient|subject|participant|person|customer|user|client|employee|student)({_NUMBERED})?|mrn"
    rf"|(account|member|order|invoice|record|serial|kunden|patienten){_NUMBERED}",
    re.IGNORECASE,
)
REPEATING_ID = "looks like an identifier that repeats"
_SAMPLE = 2000  # rows that are enough to clear a column


def suspects(dataset: Dataset, nameless_first: bool = False) -> dict[int, str]:
    """The features that should be left out, each with the reason."""
    found = dict(_identifiers(dataset, nameless_first))
    if dataset.n_rows >= 10:  # in fewer, columns match by chance
        copies = _class_copies(dataset) if dataset.n_classes else _value_copies(dataset)
        found = dict(copies) | found
    return dict(sorted(found.items()))


def remarks(dataset: Dataset) -> list[str]:
    """Sentences on what works, but may surprise."""
    X, names, notes = dataset.X, np.array(dataset.names, dtype=object), []
    if (constant := ~(np.fmin.reduce(X) < np.fmax.reduce(X))).any():
        notes.append(f"Constant columns, which cannot help: {listed(names[constant])}.")
    if dataset.classes is not None and (tiny := np.bincount(dataset.y) < 5).any():
        notes.append(
            f"Classes of fewer than 5 rows are kept, but some folds lack them: "
            f"{listed(dataset.classes[tiny])}."
        )
    if dataset.n_classes and dataset.n_rows >= 30 and (perfect := _separates(dataset)).any():
        notes.append(
            f"Each of these alone gives every row's class: {listed(names[perfect])}. "
            "If it was made from the target, or the target from it, list it under `ignore`."
        )
    return notes + drift_notes(dataset)


def ends_in_totals(dataset: Dataset) -> bool:
    """Whether the last row holds the sums of the target and of most numeric features."""
    y, X = dataset.labels, dataset.X
    if y.dtype.kind not in "if" or len(y) < 5 or y[-1] <= y[:-1].max() or not np.isclose(y[-1], y[:-1].sum()):
        return False
    summed = np.isclose(X[-1], np.nansum(X[:-1], axis=0)) | np.isnan(X[-1]) | dataset.categorical
    return bool(summed.mean() > 0.5)


def _identifiers(dataset: Dataset, nameless_first: bool) -> Iterator[tuple[int, str]]:
    X, n = dataset.X, dataset.n_rows
    if n < 5:
        return
    head = np.sort(X[:_SAMPLE], axis=0)
    whole = ~(head % 1 > 0).any(axis=0)
    varied = (np.diff(head, axis=0) > 0).sum(axis=0) + 1 >= 0.5 * len(head)
    for j, feature in enumerate(dataset.features):
        subject = bool(_SUBJECT_NAME.fullmatch(feature.name))
        named = subject or bool(_ID_NAME.fullmatch(feature.name))
        if feature.kind == "date" or not whole[j] or not (varied[j] or named or feature.categories):
            continue
        values = X[~np.isnan(X[:, j]), j]
        distinct = len(feature.categories) or len(np.unique(values))
        repeats = named and (10 if subject else 21) <= distinct < 0.9 * len(values)
        if repeats or (len(feature.categories) >= 20 and names_subjects(dataset, j)):
            yield j, REPEATING_ID
        elif feature.categories and (distinct > max(20, len(values) / 2) or distinct == n):
            yield j, f"has {distinct:,} different texts in {n:,} rows, like an identifier"
        elif len(feature.categories) > MAX_CATEGORIES:
            yield j, f"has more than {MAX_CATEGORIES:,} categories"
        elif not feature.categories and distinct == n and _counts_rows(values, first=j == 0):
            yield j, "numbers the rows"
        elif distinct >= max(5, 0.9 * len(values)) and (
            named or (j == 0 and nameless_first and values.min() > 9999)
        ):
            yield j, "looks like an identifier"


def _counts_rows(values: np.ndarray, *, first: bool) -> bool:
    """Whether distinct whole numbers count the rows: in order, with some rows deleted, or shuffled."""
    steps, n = np.diff(values), len(values)
    ordered = (steps > 0).all() or (steps < 0).all()
    dense = np.ptp(values) < 2 * n if ordered else np.ptp(values) < n
    return bool((steps == steps[0]).all() or (n >= 20 and (dense or (ordered and first))))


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
        block = np.sort(X[rows[:: len(rows) * len(classes) // _SAMPLE + 1]], axis=0)
        present = (~np.isnan(block)).sum(axis=0)
        usual.append(block[present // 2 % len(block), np.arange(block.shape[1])])
        known = present >= len(block) / 2
        agree.append(known * (block == usual[-1]).sum(axis=0) / np.maximum(present, 1))
        blank.append(1 - present / len(block))
    coded = (np.diff(np.sort(usual, axis=0), axis=0) > 0).all(axis=0)
    for j in np.flatnonzero(coded & (np.mean(agree, axis=0) >= 0.98)):
        yield int(j), "copies the target"
    if len(classes) == 2:
        # A reason for leaving may be known for only some who left, but is known for none who stayed.
        filled, sizes = 1 - np.array(blank), np.bincount(dataset.y)
        most, least = filled.max(axis=0), filled.min(axis=0)
        beyond_chance = (most >= 0.25) & (most * sizes.prod() / sizes.sum() >= 10) & (least <= 0.02 * most)
        for j in np.flatnonzero(beyond_chance | (most - least >= 0.98)):
            yield int(j), "gives the target away, being filled for one class only"


def _value_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Columns that rise or fall with the target in every row, as its double or its logarithm does."""
    rows = np.argsort(dataset.y, kind="stable")[:: dataset.n_rows // _SAMPLE + 1]
    steps, rises = np.diff(dataset.X[rows], axis=0), np.diff(dataset.y[rows])[:, None] > 0
    up, down = ((steps > 0) & rises).sum(axis=0), ((steps < 0) & rises).sum(axis=0)
    slips = np.minimum(up, down) + ((np.abs(steps) > 0) & ~rises).sum(axis=0)
    moves = np.maximum(up, down)
    enough = max(rises.sum() / 4, min(rises.sum(), 15))
    for j in np.flatnonzero((slips <= 0.02 * moves) & (moves >= enough)):
        yield int(j), "copies the target"


def _separates(dataset: Dataset) -> np.ndarray:
    """The mask of features in which the classes' ranges do not overlap."""
    classes, mask = _by_class(dataset), np.ones(dataset.n_features, dtype=bool)
    if sorted(map(len, classes))[-2] < 10:
        return ~mask
    for limit in (20, None):  # a few rows clear most columns
        blocks = (dataset.X[np.ix_(rows[:limit], mask)] for rows in classes)
        low, high = np.array([(block.min(axis=0), block.max(axis=0)) for block in blocks]).swapaxes(0, 1)
        mask[mask] = (np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:]).all(axis=0)
    return mask
