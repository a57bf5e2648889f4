"""Find the columns that say whose row it is: a patient's, a customer's, a machine's.

The rows of one subject are alike in the target and in most features, so a model can recognise the subject and
learn nothing. The rows of one shop differ in most features. Those of one dose resemble those of the next too.
"""

from typing import NamedTuple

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


class _Evidence(NamedTuple):
    """Why a column may name subjects. The strongest reason comes first, so that the tuples can be sorted."""

    has_person_name: bool  # such as `patient`
    has_alike_rows: bool
    has_identifier_name: bool  # that, or such as `shop_id`
    is_code: bool  # it is named like one, or holds text or consecutive integers
    n_levels: int


def find_subjects(data: Dataset, columns: np.ndarray, *, group_given: bool) -> list[int]:
    """The masked columns that name subjects, the surest first, and patients before their hospitals."""
    # So many rows hold about a thousand pairs, even if each subject has only two rows.
    rows = np.random.default_rng(0).permutation(subsample(data.n_rows, int((2000 * data.n_rows) ** 0.5)))
    sample, named = data.rows(rows), np.array([names_identifier(name) for name in data.names])
    integers = columns & ~(sample.X % 1 > 0).any(axis=0)
    candidates = np.flatnonzero(integers & (named | data.categorical | (integers.sum() <= _MAX_CODES)))
    target = statistics.target_matrix(sample)
    in_order = sorted(candidates.tolist(), key=data.names.__getitem__)  # the names break ties
    found = {j: evidence for j in in_order if (evidence := _evidence(data, sample, target, j, group_given))}
    surest_first = sorted(found, key=found.__getitem__, reverse=True)
    # Of the columns without such a name, only the surest counts: the others are its subjects' ages and so on.
    return surest_first[:1] + [j for j in surest_first[1:] if named[j]]


def _evidence(
    data: Dataset, sample: Dataset, target: np.ndarray, j: int, group_given: bool
) -> _Evidence | None:
    """What shows that column `j` names subjects; None if neither its name nor its rows do."""
    if (n_levels := _n_levels(data, j)) < _MIN_SUBJECTS / 4:
        return None
    name, values = data.names[j], sample.X[:, j]
    equal, adjacent = _pairs(values)
    agreement = pair_correlation(target, *equal).mean()
    has_fixed_target = agreement > 0.8 and np.mean(sample.y[equal[0]] == sample.y[equal[1]]) > _FIXED
    is_named, is_person = names_identifier(name), bool(SUBJECT.fullmatch(name))
    is_code = bool(is_named or data.categorical[j] or np.median(np.diff(np.unique(data.X[:, j]))) == 1)
    by_name = is_person or (is_named and not (group_given or CATEGORY.search(name)))
    if not (agreement or by_name) or n_levels * (1 + is_person) * (1 + has_fixed_target) < _MIN_SUBJECTS:
        return None
    # A number must have one target, or its rows together, to be a label. Otherwise it may be an age.
    is_label = data.categorical[j] or has_fixed_target or np.count_nonzero(np.diff(data.X[:, j])) < n_levels
    if not (is_person or (is_label and is_code)) and statistics.has_trend(target, values):
        return None  # a measurement
    is_testable = bool(agreement and (is_label or is_named))
    are_alike = is_testable and _are_alike(sample, j, equal, adjacent, has_fixed_target, is_code)
    return _Evidence(is_person, are_alike, by_name, is_code, n_levels) if by_name or are_alike else None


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
