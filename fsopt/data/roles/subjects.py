"""Find the columns that say whose row it is: a patient's, a customer's, a machine's.

The rows of one subject are alike in the target and in most features, so a model can recognise the subject and
learn nothing. The rows of one shop differ in most features. Those of one dose resemble those of the next too.
"""

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.roles import statistics
from fsopt.data.roles.identifiers import MOSTLY_DISTINCT
from fsopt.data.roles.names import CATEGORY, SUBJECT, names_identifier
from fsopt.data.roles.statistics import MAX_GROUP_SHARE, pair_correlation, sample_columns, subsample

Pairs = tuple[np.ndarray, np.ndarray]

_MIN_SUBJECTS = 20  # fewer are categories; a subject's name halves this, and so does a fixed target
_FIXED = 0.9  # the share of pairs with the same target, if each subject has one but for slips
_ALIKE = 0.5  # a feature's intraclass correlation
_MIN_ALIKE = 3  # features; the rows of one place are alike in two coordinates
_MAX_CODES = 200  # more columns of integers are measurements, such as pixels or counts


def find_subjects(data: Dataset, columns: np.ndarray, *, group_given: bool) -> list[int]:
    """The masked columns that name subjects, the surest first, and patients before their hospitals."""
    # So many rows hold about a thousand pairs, even if each subject has only two rows.
    rows = np.random.default_rng(0).permutation(subsample(data.n_rows, int((2000 * data.n_rows) ** 0.5)))
    sample, named = data.rows(rows), np.array([names_identifier(name) for name in data.names])
    whole = columns & ~(sample.X % 1 > 0).any(axis=0)
    target, found = statistics.target_matrix(sample), []
    for j in np.flatnonzero(whole & (named | data.categorical | (whole.sum() <= _MAX_CODES))).tolist():
        if (levels := _n_levels(data, j)) < _MIN_SUBJECTS / 4:
            continue
        name, values = data.names[j], sample.X[:, j]
        equal, adjacent = _pairs(values)
        agreement = pair_correlation(target, *equal).mean()
        fixed = agreement > 0.8 and np.mean(sample.y[equal[0]] == sample.y[equal[1]]) > _FIXED
        is_person = bool(SUBJECT.fullmatch(name))
        is_code = named[j] or data.categorical[j] or np.median(np.diff(np.unique(data.X[:, j]))) == 1
        by_name = is_person or (named[j] and not (group_given or CATEGORY.search(name)))
        if not (agreement or by_name) or levels * (1 + is_person) * (1 + fixed) < _MIN_SUBJECTS:
            continue
        # A number must have one target, or its rows together, to be a label. Otherwise it may be an age.
        is_label = data.categorical[j] or fixed or np.count_nonzero(np.diff(data.X[:, j])) < levels
        if not (is_person or (is_label and is_code)) and statistics.has_trend(target, values):
            continue  # a measurement
        is_testable = bool(agreement and (is_label or named[j]))
        shown = is_testable and _are_alike(sample, j, equal, adjacent, fixed, is_code)
        if by_name or shown:
            found.append((not is_person, not shown, not by_name, not is_code, -levels, name, j))
    # Of the columns without such a name, only the surest counts: the others are its subjects' ages and so on.
    return [j for k, (*_, j) in enumerate(sorted(found)) if named[j] or not k]


def _n_levels(data: Dataset, j: int) -> int:
    """The number of values of a column of labels; 0 if they are too distinct or too uneven to be groups."""
    counts = pd.Series(data.X[:, j]).value_counts()
    if data.features[j].kind == "date" or (counts.index % 1 > 0).any():
        return 0
    usable = len(counts) < MOSTLY_DISTINCT * counts.sum() and counts.max() <= MAX_GROUP_SHARE * counts.sum()
    return len(counts) if usable else 0


def _pairs(values: np.ndarray) -> list[Pairs]:
    """Pairs of rows with equal values, and pairs with adjacent values."""
    order = np.argsort(values, kind="stable")
    steps = np.diff(values[order])
    return [(order[:-1][pairs], order[1:][pairs]) for pairs in (steps == 0, steps > 0)]


def _are_alike(data: Dataset, j: int, equal: Pairs, adjacent: Pairs, fixed: bool, is_code: bool) -> bool:
    """Whether rows that share a value of column `j` are alike in other features, and adjacent values not."""
    ranks = percentile_ranks(data.X[:, sample_columns(data, np.arange(data.n_features) != j, 100)])
    varying = (ranks[equal[0]] != ranks[equal[1]]).any(axis=0)
    ranks = statistics.demean(ranks, data.strata)
    spread = [np.square(ranks[a] - ranks[b]).mean(axis=0) / 2 for a, b in (equal, adjacent)]
    alike = (pair_correlation(ranks, *equal) > _ALIKE) & (spread[1] > _ALIKE * ranks.var(axis=0))
    alike &= spread[0] < _ALIKE * spread[1]
    if fixed:
        return bool((alike & (varying | is_code)).any())
    # A feature that never varies within a value describes a shop as well as it does a patient.
    return bool((alike & varying).sum() >= max(varying.sum() / 2, _MIN_ALIKE))
