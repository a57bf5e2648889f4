"""Find the date or counter along which the target drifts.

A model that is tested on shuffled rows of such a table has seen each test row's neighbours in time.
A series *drifts* if each value is like the one before. It *wanders* if that still holds once a smooth
curve is taken out: a dose moves its effect along a curve, but only time makes a series wander.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.roles.clocks import LEAST_MOMENTS, is_clock, is_regular, possible_times
from fsopt.data.roles.names import names_identifier, names_row
from fsopt.data.roles.pairs import (
    CLEAR,
    is_sorted,
    other_columns,
    sorts_target,
    target_columns,
    trend,
)

Verdict = Literal["time", "open", "feature"]  # the surest first

_DRIFTS = 0.1  # the correlation between neighbours, which is about the R2 that knowing them would add
_WANDERS = 0.3  # above what a curve that is fitted imperfectly leaves behind
_CURVE = 5  # the degree of a polynomial that follows a threshold, a plateau or a peak
_FAR_APART = 50  # rows from all over the table, which show whether a likeness lasts
_SERIES = 20_000  # rows of a long table that are looked at
_SHORTLIST = 10  # columns that get the full test
_SORT_KEYS = 2  # quantities that a table is sorted by; the curves of more could fit any drift
_RESTARTS = 0.1  # of the steps, in which a column that is sorted within blocks may turn back


@dataclass(frozen=True)
class Drift:
    """A column along which the target drifts: as time, as an ordinary feature, or as either."""

    column: int
    verdict: Verdict


def find_drift(data: Dataset, spared: Collection[int]) -> Drift | None:
    """The column that is most surely time, of those that are not `spared`. Rows of one group count as one."""
    axes = islice((j for j in possible_times(data) if j not in spared), _SHORTLIST)
    found = [drift for j in axes if (drift := _Axis(data, j).drift()) and drift.column not in spared]

    def doubt(drift: Drift) -> tuple[object, ...]:
        # The years come before a population that grows with them, and the days before the months.
        j, feature = drift.column, data.features[drift.column]
        signs = (feature.kind == "date", is_clock(data, j), is_regular(data.X[:, j]))
        moments = len(pd.unique(data.X[:, j]))
        return get_args(Verdict).index(drift.verdict), *(not sign for sign in signs), -moments, feature.name

    return min(found, key=doubt, default=None)


class _Axis:
    """The rows in the order of one column. Ties are in random order, so the file's own order has no say."""

    def __init__(self, data: Dataset, j: int) -> None:
        self.table, self.j, self.values = data, j, data.X[:, j]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(self.values)))
        self.order = rows[np.argsort(self.values[rows], kind="stable")]
        rows = self.order[_stretches(len(rows))]
        self.others = other_columns(data, j)
        self.X, self.target = data.X[np.ix_(rows, self.others)], target_columns(data)[rows]
        self.y = data.y[rows]
        self.groups = np.arange(len(rows)) if data.groups is None else data.groups[rows]
        self.moment = pd.factorize(self.values[rows])[0]
        self.tied = self.moment[-1] + 1 < len(self.moment)
        self.clock = is_clock(data, j)

    def drift(self) -> Drift | None:
        """What the column is, if the target drifts along it."""
        data = self.table
        # No order of folds can score classes that each have their own stretch of time.
        if sorts_target(data, self.order) and (data.n_classes or not self.clock):
            return Drift(self.j, "feature") if not data.n_classes and self._is_curve() else None
        if self.tied and not self.clock and names_identifier(data.names[self.j]):
            return None
        key = self._series_key()
        if key is not None and is_clock(data, key):  # months within years: the years are the larger numbers
            years = max(self.j, key, key=lambda j: np.nanmin(data.X[:, j]))
            return Drift(years, "time") if self.clock else None
        if key is not None:
            return Drift(self.j, "time" if self.clock or self._counts() else "open")
        if not self._drifts(self.target, _DRIFTS, pooled=True):
            return None
        verdict = self._as_clock() if self.clock else self._as_number()
        return Drift(self.j, verdict) if verdict else None

    def _as_clock(self) -> Verdict | None:
        """The verdict on a date, or on a number that is named like a time."""
        date, wanders = self.table.features[self.j].kind == "date", self.target_wanders
        # Classes also seem to wander about a sharp threshold, which the curve cannot follow.
        if (wanders and not self.table.n_classes) or self._wandering_features():
            return "time"
        # A date of birth is neither evenly spread nor sorted. A year of building may be, but repeats.
        if (date or not self.tied) and (is_regular(self.values) or is_sorted(self.values)):
            return "time"
        return "feature" if date else None

    def _as_number(self) -> Verdict | None:
        """The verdict on a number whose name does not say that it is time."""
        if self._follows_a_feature():
            return None
        wanders, share = self.target_wanders, self._wandering_features()
        # Fractions in even steps are more often a function's argument than a clock's.
        time: Verdict = "open" if (self.values % 1 > 0).any() and not wanders else "time"
        if share >= 0.5:
            return time
        if self.tied or not is_regular(self.values):
            return "open" if wanders and share and not self.tied else None
        company = self._drifts(self.features, _WANDERS)
        # Classes in batches are no danger while no feature tells a row's batch.
        if self.table.n_classes and not company:
            return None
        # Neighbouring houses are alike too, but only time keeps rows alike that are far apart.
        apart = self.target[:: max(1, len(self.target) // _FAR_APART)]
        lasts = _persists(apart, np.ones(len(apart) - 1, dtype=bool), _WANDERS, pooled=True).any()
        if names_row(self.table.names[self.j]):
            return "time" if lasts else None
        if lasts and (share or (self._counts() and (wanders or company))):
            return time
        return "open" if self._counts() or wanders else None

    def _is_curve(self) -> bool:
        """Whether a quantity is a line or a parabola in the column. Sorted values would wander about one."""
        y = self.table.y[self.order]
        rest = np.round((y - trend(y, degree=2)) / np.ptp(y), 9)  # an exact curve leaves rounding errors
        wanders = rest[1:] @ rest[:-1] > _WANDERS * (rest @ rest)
        return not (wanders or names_row(self.table.names[self.j]))

    def _counts(self) -> bool:
        """Whether the column goes up by 1 from 0 or 1, further than a rating would."""
        levels = np.unique(self.values[self.order])
        return bool(levels[0] in (0, 1) and levels[1] == levels[0] + 1 and len(levels) >= 2 * LEAST_MOMENTS)

    def _drifts(self, series: np.ndarray, least: float, *, pooled: bool = False) -> bool:
        return bool(_persists(series, self.groups[1:] != self.groups[:-1], least, pooled=pooled).any())

    @cached_property
    def target_wanders(self) -> bool:
        return bool(self._wanders(self.target, pooled=True).any())

    def _wandering_features(self) -> float:
        """The share of the features that wander. With ties, as in a year, the target must too."""
        if self.tied and not self.target_wanders:
            return 0
        varied = self.features[:, self.features.std(axis=0) > 1e-9]
        return float(self._wanders(varied).mean()) if varied.size else 0

    @cached_property
    def features(self) -> np.ndarray:
        """The ranks of other features, less their class's mean: classes in batches move no feature."""
        ranks = percentile_ranks(self.X)
        return _centred(ranks, self.y) if self.table.n_classes else ranks

    def _follows_a_feature(self) -> bool:
        """Whether the rows were sorted by features before they were numbered, and that is all the drift."""
        blocks, curves, keys = np.zeros(len(self.X), dtype=np.int64), [], []
        for i, (k, values) in enumerate(zip(self.others, self.X.T, strict=True)):
            level, steps = pd.factorize(values, use_na_sentinel=False)[0], np.diff(values)
            if is_clock(self.table, k) or names_row(self.table.names[k]) or not level.any():
                continue
            if level.max() < len(level) / 3 and is_sorted(level):  # such as sites, in any order
                blocks += level
                keys.append(i)
            elif min((steps > 0).sum(), (steps < 0).sum()) < _RESTARTS * np.count_nonzero(steps):
                curves.append(np.polynomial.legendre.legvander(2 * percentile_ranks(values) - 1, _CURVE))
                keys.append(i)
        if not keys:
            return False
        rest = _centred(np.c_[self.target, np.delete(self.features, keys, axis=1)], blocks)
        if curves:
            basis = _centred(np.hstack(curves[:_SORT_KEYS]), blocks)
            rest -= basis @ np.linalg.lstsq(basis, rest, rcond=None)[0]
        return not self._drifts(rest, _WANDERS)

    def _wanders(self, series: np.ndarray, *, pooled: bool = False) -> np.ndarray:
        means = pd.DataFrame(series).groupby(self.moment).mean().to_numpy()
        groups = pd.Series(self.groups).groupby(self.moment).agg(["min", "max"]).to_numpy()
        apart = (groups[1:] != groups[:-1, ::-1]).any(axis=1)
        rest = means - trend(means, _CURVE)
        # Of a feature that rises with the column, only the error of the curve is left.
        rest[:, is_sorted(means)] = 0
        return _persists(rest, apart, _WANDERS, pooled=pooled)

    def _series_key(self) -> int | None:
        """The column, such as a shop's name, that parts the rows into series which drift their own ways."""
        counts = np.bincount(self.moment)
        fullest = np.sort(self.X[self.moment == counts.argmax()], axis=0)
        keys = (
            (np.diff(fullest, axis=0) > 0).all(axis=0) & (counts.max() > 1) & ~(fullest % 1 > 0).any(axis=0)
        )
        for key, values in zip(self.others[keys], self.X.T[keys], strict=True):
            series = pd.factorize(values, use_na_sentinel=False)[0]
            if series.max() >= 2 * counts.max():
                continue
            order = np.argsort(series, kind="stable")
            pairs = (np.diff(series[order]) == 0) & (np.diff(self.groups[order]) != 0)
            pairs &= np.diff(self.moment[order]) > 0
            # What all series share is judged as one series is.
            target, features = (
                _centred(_centred(v, series), self.moment)[order] for v in (self.target, self.features)
            )
            if _persists(target, pairs, _WANDERS, pooled=True).any() and (
                self.clock or _persists(features, pairs, _WANDERS).any()
            ):
                return int(key)
        return None


def _stretches(n_rows: int) -> np.ndarray:
    """At most `_SERIES` positions from start to end, in stretches of 20 so that most have a neighbour."""
    if n_rows <= _SERIES:
        return np.arange(n_rows)
    return (np.linspace(0, n_rows - 20, _SERIES // 20, dtype=int)[:, None] + np.arange(20)).ravel()


def _centred(series: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return series - pd.DataFrame(series).groupby(keys).transform("mean").to_numpy()


def _persists(series: np.ndarray, pairs: np.ndarray, least: float, *, pooled: bool = False) -> np.ndarray:
    """For each column, or for all as one, whether the masked pairs of neighbouring rows clearly correlate."""
    centred = np.round(series - series.mean(axis=0), 12)  # a constant leaves rounding errors
    before, after = centred[:-1][pairs], centred[1:][pairs]
    axis = None if pooled else 0
    products, squares = (before * after).sum(axis=axis), (before**2 + after**2).sum(axis=axis) / 2
    return np.asarray(products > max(least, CLEAR / np.sqrt(max(len(before), 1))) * squares)
