"""Find the columns that tell most rows apart and measure nothing, such as a row number or a name."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.roles import statistics
from fsopt.data.roles.names import ROW_NUMBER, names_identifier
from fsopt.data.roles.statistics import detrend, pair_correlation, subsample, target_matrix

MOSTLY_DISTINCT = 0.9  # distinct values per row


def find_identifiers(data: Dataset, first_is_unnamed: bool, as_features: bool) -> dict[int, str]:
    """The positions of the identifiers, each with the reason."""
    if data.n_rows < 5:
        return {}
    sample = np.sort(data.X[subsample(data.n_rows, 2000)], axis=0)
    distinct, present = (np.diff(sample, axis=0) > 0).sum(axis=0) + 1, (~np.isnan(sample)).sum(axis=0)
    unique_integers = ~(sample % 1 > 0).any(axis=0) & (distinct >= np.maximum(5, MOSTLY_DISTINCT * present))
    reasons = {}
    for j in np.flatnonzero(unique_integers | data.categorical).tolist():
        feature, values = data.features[j], data.X[:, j]
        n_present = (~np.isnan(values)).sum()
        if feature.kind == "categorical":
            texts = len(feature.categories)
            if texts == data.n_rows or texts > max(20, n_present / 2):
                reasons[j] = f"has {texts:,} different texts in {data.n_rows:,} rows, like an identifier"
        elif feature.kind == "numeric" and len(np.unique(values)) >= MOSTLY_DISTINCT * n_present:
            unnamed = first_is_unnamed and j == 0
            if _numbers_rows(data, values, unnamed or bool(ROW_NUMBER.fullmatch(feature.name)), as_features):
                reasons[j] = "numbers the rows"
            elif names_identifier(feature.name) or (unnamed and np.nanmin(values) > 9999):
                reasons[j] = "looks like an identifier"
    return reasons


def _numbers_rows(data: Dataset, values: np.ndarray, named: bool, as_features: bool) -> bool:
    """Whether distinct integers are row numbers, not ranks or a measurement that the table is sorted by."""
    n, in_order = data.n_rows, statistics.is_sorted(values)
    dense = np.ptp(values) < (2 * n if n >= 20 else n)  # some rows may have been deleted
    if not (dense or (in_order and n >= 20)) or len(np.unique(values)) < n:
        return False
    class_changes = np.count_nonzero(np.diff(data.y[np.argsort(values)]))
    if n >= 20 and class_changes < 2 * data.n_classes:  # numbered class by class
        return True
    from_start = dense and values.min() < 10
    if not in_order:
        return named and from_start
    target, rows = target_matrix(data), np.arange(n)
    if from_start:  # a caller may pass 0, 1, 2 as an argument, of which the target is then a smooth function
        is_autocorrelated = pair_correlation(detrend(target, values, degree=5), rows[:-1], rows[1:]).any()
        if named or is_autocorrelated or data.n_classes or not as_features:
            return True
    return not statistics.has_trend(target, values)
