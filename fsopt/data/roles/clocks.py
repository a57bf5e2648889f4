"""Which columns could be time, by their names and values alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fsopt.data.dataset import Dataset
from fsopt.data.roles.names import names_time
from fsopt.data.roles.pairs import SAMPLE, is_sorted, spread_rows

LEAST_MOMENTS = 10  # fewer are batches, too few to cut into folds
_UNIX_TIME = 1e9  # seconds, reached in 2001; no duration is as long


def possible_times(data: Dataset) -> Iterator[int]:
    """The columns that could be time: dates, then numbers that are named so, sorted or evenly spaced."""
    sample = data.X[spread_rows(data.n_rows, SAMPLE)]
    in_order = is_sorted(sample)
    sample.sort(axis=0)
    steps = np.diff(sample, axis=0)
    distinct = (steps > 0).sum(axis=0) + 1
    usable = (distinct >= LEAST_MOMENTS) & ~data.categorical & (np.isnan(sample).mean(axis=0) < 0.1)
    dates = np.array([feature.kind == "date" for feature in data.features])
    named = np.array([_tells_time(*column) for column in zip(data.names, sample.T, strict=True)])
    whole = ~(sample % 1 > 0).any(axis=0)
    yield from np.flatnonzero(usable & dates).tolist()
    yield from np.flatnonzero(usable & ~dates & named).tolist()
    usable &= ~dates & ~named & ~np.isnan(sample).any(axis=0)
    yield from np.flatnonzero(usable & in_order).tolist()
    spread = np.flatnonzero(usable & ~in_order & whole & _evenly_filled(sample)).tolist()
    yield from (j for j in spread if is_regular(data.X[:, j]))
    yield from (j for j in spread if distinct[j] > 0.9 * len(sample) and not is_regular(data.X[:, j]))


def _evenly_filled(ordered: np.ndarray) -> np.ndarray:
    """For each sorted column, whether its quartiles lie within a tenth of its range of even steps."""
    quartiles = ordered[np.arange(5) * (len(ordered) - 1) // 4]
    even = np.linspace(quartiles[0], quartiles[-1], 5)
    return (np.abs(quartiles - even) < (quartiles[-1] - quartiles[0]) / 10).all(axis=0)


def is_regular(values: np.ndarray) -> bool:
    """Whether most values are one step apart and equally frequent, as a calendar's are."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    steps = np.diff(levels)
    even = np.isclose(steps, np.median(steps), rtol=0.11)  # months have 28 to 31 days
    return bool(even.mean() >= 0.75 and (counts == np.median(counts)).mean() >= 0.75)


def is_clock(data: Dataset, j: int) -> bool:
    return data.features[j].kind == "date" or (
        not data.categorical[j] and _tells_time(data.names[j], data.X[:, j])
    )


def _tells_time(name: str, values: np.ndarray) -> bool:
    """Whether numbers are named like a time, are Unix time called `log_time` or so, or spell dates."""
    least = np.fmin.reduce(values)
    if names_time(name) or (least > _UNIX_TIME and name.lower().endswith("time")):
        return True
    if not 1900_01_01 <= least < 2100_01_01:
        return False
    days = pd.Series(values).dropna().drop_duplicates().map("{:.10g}".format)
    return bool(pd.to_datetime(days, format="%Y%m%d", errors="coerce").notna().all())
