"""Find the date, or the column named like a time, along which the target is autocorrelated.

Shuffled folds would test a model on rows whose neighbours in time it has seen.
"""

import numpy as np
import pandas as pd

from fsopt.data.dataset import Dataset
from fsopt.data.roles.names import TIME
from fsopt.data.roles.statistics import demean, detrend, is_sorted, pair_correlation, target_matrix

_MIN_TIMES = 10  # fewer are batches, too few to cut into folds
_AUTOCORRELATION = 0.1  # about the R² that knowing a row's neighbours would add
_STRONG = 0.3  # above what an imperfect fit of a trend leaves behind
_MAX_TESTS = 10  # of time columns, and of columns that may name a series
_LONGEST_CYCLE = 53  # numbers up to this may be the weeks of any year, or the visits of any patient


def find_time(data: Dataset, columns: np.ndarray) -> int | None:
    """The masked column that is the time, if there is one. Dates come first, and days before months."""
    candidates = sorted(
        (data.features[j].kind != "date", -len(pd.unique(data.X[:, j])), data.names[j], j)
        for j in np.flatnonzero(columns & ~data.categorical).tolist()
        if _may_be_time(data, j)
    )
    return next((j for *_, j in candidates[:_MAX_TESTS] if _is_autocorrelated(data, j)), None)


def _may_be_time(data: Dataset, j: int) -> bool:
    values, name = data.X[:, j], data.names[j]
    least = np.fmin.reduce(values)
    if data.features[j].kind == "date" or (least > 1e9 and name.lower().endswith("time")):  # Unix time
        return True
    if 1900_01_01 <= least < 2100_01_01:
        days = pd.Series(values).dropna().drop_duplicates().map("{:.10g}".format)
        return bool(pd.to_datetime(days, format="%Y%m%d", errors="coerce").notna().all())
    return bool(TIME.fullmatch(name)) and (np.fmax.reduce(values) > _LONGEST_CYCLE or is_sorted(values))


def _is_autocorrelated(data: Dataset, j: int) -> bool:
    """Whether rows that are neighbours in column `j`, overall or within a series, have alike targets."""
    times, target = data.X[:, j], target_matrix(data)
    levels, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(levels) < _MIN_TIMES or counts.sum() < 0.9 * data.n_rows:
        return False
    # A calendar is sorted or evenly filled. A trend along a date of birth is an ordinary effect.
    steps = np.diff(levels)
    is_regular = np.median(steps) < 1.11 * steps.min()
    even = is_regular and counts.var() < 0.4 * counts.mean()  # random times would vary more
    ordered = is_sorted(times) and (data.features[j].kind == "date" or counts.max() == 1)
    least = _AUTOCORRELATION if even or ordered else _STRONG
    target = target if even or ordered else detrend(target, times, degree=5)
    ties = np.random.default_rng(0).permutation(data.n_rows)  # so that the file's order has no say
    groups = ties if data.groups is None else data.groups
    for k, series in enumerate([np.zeros(data.n_rows), *_series_keys(data, j, counts.max())]):
        order = np.lexsort((ties, times, series))
        pairs = (np.diff(series[order]) == 0) & (np.diff(groups[order]) != 0)
        correlation = pair_correlation(demean(target, series), order[:-1][pairs], order[1:][pairs])
        if correlation.mean() > (_STRONG if k else least):
            return True
    return False


def _series_keys(data: Dataset, j: int, rows_per_time: int) -> list[np.ndarray]:
    """The columns that may name the series of a panel, such as shop and product: each, and all combined."""
    keys: list[np.ndarray] = []
    time_codes, times = pd.factorize(data.X[:, j])
    for values in data.X.T[:100] if rows_per_time > 1 else ():
        codes, levels = pd.factorize(values)
        # Every series is present at most times, as a month or a holiday is not.
        pairs = len(pd.unique(codes * len(times) + time_codes)) if 1 < len(levels) <= rows_per_time else 0
        if pairs > len(levels) * len(times) / 2:
            keys.append(codes)
    combined = [pd.MultiIndex.from_arrays(keys).factorize()[0]] if len(keys) > 1 else []
    return [*combined, *keys[:_MAX_TESTS]]
