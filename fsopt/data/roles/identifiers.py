"""Find the columns that tell most rows apart and measure nothing, such as a row number or a name."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.roles.names import names_identifier, names_row
from fsopt.data.roles.pairs import SAMPLE, follows_size, is_sorted, sorts_target, spread_rows

MAX_CATEGORIES = 1000


def find_identifiers(dataset: Dataset, nameless_first: bool = False) -> dict[int, str]:
    """The features that tell most rows apart and measure nothing, each with the reason."""
    if dataset.n_rows < 5:
        return {}
    sample = np.sort(dataset.X[spread_rows(dataset.n_rows, SAMPLE)], axis=0)
    distinct = (np.diff(sample, axis=0) > 0).sum(axis=0) + 1
    varied = ~(sample % 1 > 0).any(axis=0) & (distinct >= 0.9 * (~np.isnan(sample)).sum(axis=0))
    reasons = {
        j: _text_identifies(dataset, j) or _number_identifies(dataset, j, nameless_first and j == 0)
        for j in np.flatnonzero(varied | dataset.categorical).tolist()
    }
    return {j: reason for j, reason in reasons.items() if reason}


def _text_identifies(dataset: Dataset, j: int) -> str | None:
    distinct, n = len(dataset.features[j].categories), dataset.n_rows
    if distinct == n or (distinct > 20 and distinct > (~np.isnan(dataset.X[:, j])).sum() / 2):
        return f"has {distinct:,} different texts in {n:,} rows, like an identifier"
    return f"has more than {MAX_CATEGORIES:,} categories" if distinct > MAX_CATEGORIES else None


def _number_identifies(dataset: Dataset, j: int, nameless: bool) -> str | None:
    name, column = dataset.names[j], dataset.X[:, j]
    values = column[~np.isnan(column)]
    distinct = len(np.unique(values))
    if dataset.features[j].kind == "date" or distinct < max(5, 0.9 * len(values)):
        return None
    if distinct == dataset.n_rows and not dataset.categorical[j] and _counts_rows(dataset, values, name):
        return "numbers the rows"
    if names_identifier(name) or (nameless and values.min() > 9999):
        return "looks like an identifier"
    return "looks like an identifier" if names_row(name) and not follows_size(dataset, column) else None


def _counts_rows(dataset: Dataset, values: np.ndarray, name: str) -> bool:
    """Whether distinct whole numbers count the rows: in order, with some rows deleted, or shuffled."""
    n, in_order = len(values), is_sorted(values)
    dense = np.ptp(values) < (2 * n if in_order and n >= 20 else n) and (in_order or n >= 20)
    if not (dense or in_order):
        return False
    if names_row(name) or (dense and values.min() <= 1):
        return True
    # What is left may be a quantity that the table was sorted by, or ages one year apart.
    if sorts_target(dataset, np.argsort(values)):
        return bool(dense or dataset.n_classes)
    return bool(dense and not follows_size(dataset, values))
