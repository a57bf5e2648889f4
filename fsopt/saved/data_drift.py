"""Data drift: compares the distribution of a column in new rows with its reference profile from training.

A profile holds the share of the training rows in each of a few overlapping bins: empty cells, the commonest
value, and ranges or categories. One test serves every bin, on the odds of a row being in it. Odds that have
clearly risen are drift. Odds far above those of any run of consecutive training rows mean a broken feed. So a
season or a trend, which such runs show too, is drift but no fault.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, model_validator
from scipy.stats import hypergeom

from fsopt.data.dataset import Dataset, Feature
from fsopt.experiment.inspection.utils import MIN_COUNT, trim_extremes

_EMPTY, _COMMONEST, _OUTSIDE = 0, 1, 2  # the first of `_bins`
_MAX_CATEGORIES = 20  # only the most frequent have a bin each
_MIN_SHARE = 0.03  # an emptier bin counts as this full, so that a few odd rows prove nothing
_DRIFT_ODDS = 3
_BROKEN_ODDS, _BROKEN_EMPTY_ODDS = 20, 4  # values change with time much more than the share of empty cells
_BROKEN_SHARE = 1 / 3  # a fault touches at least this share of the rows
_MIN_RISE = 0.05  # in the share of the rows
_ALPHA = 0.001  # the family-wise error rate over all bins of all columns
_RUNS, _SHORTEST_RUN = 16, 10  # the longest run is this part of the table; each next one is a quarter as long
_YEARS = (1900, 2100)


class ReferenceProfile(BaseModel):
    """A summary of one training column that reveals no row."""

    edges: list[float] = []  # of numbers: limits far beyond their range, and about the deciles between those
    categories: list[str] = []
    rows: list[int] = []  # for each bin, the rows that could be in it
    shares: list[float] = []  # the share of those that are
    peaks: dict[int, list[float]] = {}  # by the length of a run of consecutive rows, each bin's largest share

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, old: Any) -> Any:
        """Format 1 stored the share of empty cells and a range. It did not say how many rows they had."""
        if not isinstance(old, dict) or "gaps" not in old:
            return old
        edges, outside = [], old["gaps"]
        if band := old.get("range"):
            margin = (band["high"] - band["low"]) / 4
            edges, outside = [band["low"] - margin, band["high"] + margin], old["grows"] or band["beyond"]
        return {"edges": edges, "rows": [100] * 3, "shares": [old["gaps"], 1, outside]}


class Drift(NamedTuple):
    message: str
    broken: bool  # whether it is more than the passing of time explains
    frozen: bool  # whether it is broken by having one value


def reference_profiles(data: Dataset) -> dict[str, ReferenceProfile]:
    order = np.arange(data.n_rows) if data.times is None else data.times.argsort(kind="stable")
    return {feature.name: _profile(feature, data.X[order, j]) for j, feature in enumerate(data.features)}


def detect_drift(
    profiles: Mapping[str, ReferenceProfile], features: Sequence[Feature], X: np.ndarray
) -> list[Drift]:
    """The columns of `X` that differ from their profiles. Codes past a feature's categories are new ones."""
    alpha = _ALPHA / (sum(len(profile.shares) for profile in profiles.values()) or 1)
    known = [(f, column) for f, column in zip(features, X.T, strict=True) if f.name in profiles and len(X)]
    return [drift for f, column in known if (drift := _compare(profiles[f.name], f, column, alpha))]


def without_rare_categories(data: Dataset) -> tuple[Feature, ...]:
    """The features with only those categories that a saved file may name."""
    return tuple(
        replace(f, categories=tuple(sorted(_frequent_categories(f, column)))) if f.categories else f
        for f, column in zip(data.features, data.X.T, strict=True)
    )


def _frequent_categories(feature: Feature, column: np.ndarray) -> list[str]:
    """The categories that enough rows have for none of those to be identified, the most frequent first."""
    counts = np.bincount(column[~np.isnan(column)].astype(np.intp))
    return [feature.categories[k] for k in np.argsort(-counts, kind="stable") if counts[k] >= MIN_COUNT]


def _profile(feature: Feature, column: np.ndarray) -> ReferenceProfile:
    profile, n_rows = ReferenceProfile(), len(column)
    if feature.kind == "categorical":
        frequent = _frequent_categories(feature, column)
        profile.categories = frequent[:_MAX_CATEGORIES]
        codes = {text: code for code, text in enumerate(feature.categories)}
        is_rare = ~np.isnan(column) & ~np.isin(column, [codes[text] for text in frequent])
        column = np.where(is_rare, column + len(codes), column)  # as a new category is coded
    else:
        profile.edges = _edges(column[~np.isnan(column) & (column != 0)])
    bins = [members for _, members in _bins(profile, feature, column)]
    rows = np.array([len(members) for members in bins])
    shares = np.array([members.sum() for members in bins]) / rows.clip(1)
    profile.rows, profile.shares = rows.tolist(), shares.round(3).tolist()
    totals = [np.r_[0, members.cumsum()] for members in bins]
    length = max(n_rows // _RUNS, _SHORTEST_RUN)
    while length >= _SHORTEST_RUN:
        peaks = np.array([(total[length:] - total[:-length]).max(initial=0) for total in totals])
        peaks[_COMMONEST] = max(peaks[_COMMONEST], _longest_repeat(column, length))
        beyond_chance = _p_values(peaks, length, shares, rows) < _ALPHA * length / n_rows
        profile.peaks[length] = np.where(beyond_chance, peaks / length, shares).round(3).tolist()
        length //= 4
    if (longest := max(profile.peaks)) > _SHORTEST_RUN:  # a short outage in training excuses no long one
        length = 4 * longest
        empty = (totals[_EMPTY][length:] - totals[_EMPTY][:-length]).max(initial=0) / length
        profile.peaks[length] = [round(max(empty, shares[_EMPTY]), 3), *profile.peaks[longest][1:]]
    if profile.edges and _keeps_rising(feature, column):
        for row in profile.peaks.values():
            row[_COMMONEST] = 1
            row[-2:] = [1, 1] if len(profile.edges) > 3 else row[-2:]  # the bins of the highest values
        profile.edges[-1] = np.finfo(float).max
    return profile


def _edges(values: np.ndarray) -> list[float]:
    """Bin edges that lie halfway between round numbers, so that none is a value of the column."""
    if len(inner := trim_extremes(values)) < 2:
        return []
    points = np.unique(np.quantile(inner, np.arange(0.05, 1, 0.1), method="nearest"))
    width = np.ptp(inner) or abs(inner[0])
    points = np.r_[2 * (inner[0] - width) - points[0], points, 2 * (inner[-1] + width) - points[-1]]
    steps = 10 ** np.floor(np.log10(np.diff(points) / 4))
    return [float(f"{edge:.15g}") for edge in ((points[:-1] + points[1:]) / 2 // steps + 0.5) * steps]


def _keeps_rising(feature: Feature, column: np.ndarray) -> bool:
    """Whether later rows are expected to have higher values, as dates, years and counters do."""
    values = column[~np.isnan(column)]
    are_years = not (values % 1).any() and _YEARS[0] <= np.median(values) <= _YEARS[1] > values.max()
    trend = np.corrcoef(values, np.arange(len(values)))[0, 1] if np.ptp(values) else 0
    return bool(feature.kind == "date" or are_years or trend > 0.8)


def _bins(profile: ReferenceProfile, feature: Feature, column: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each bin's description, and its mask over the rows that could be in it.

    Each range spans two deciles, and so overlaps its neighbours. Ranges leave out 0, which no unit changes.
    """
    present = column[~np.isnan(column)]
    values, counts = np.unique(present, return_counts=True)
    is_commonest = np.isin(present, values[np.argsort(-counts)[:1]])
    bins = [("is empty", np.isnan(column)), ("has one value", is_commonest)]
    if feature.kind == "categorical":
        codes = {text: code for code, text in enumerate(feature.categories)}
        bins.append(("is a rare or new category", present >= len(codes)))
        return bins + [(f"is {text!r}", present == codes.get(text, -1)) for text in profile.categories]
    x, (lowest, *inner, highest) = present[present != 0], profile.edges or (-np.inf, np.inf)
    bins += [("is far outside its range", (x < lowest) | (x > highest)), ("is not 0", present != 0)]
    if len(inner) > 1:
        names = [np.datetime64(int(edge), "D") if feature.kind == "date" else edge for edge in inner]
        bins.append((f"is under {names[1]}", x < inner[1]))
        for i in range(len(inner) - 2):
            bins.append((f"is between {names[i]} and {names[i + 2]}", (inner[i] < x) & (x < inner[i + 2])))
        bins.append(("is at the ends of its range", (x < inner[0]) | (x > inner[-1])))
        bins.append((f"is over {names[-2]}", x > inner[-2]))
    return bins


def _longest_repeat(column: np.ndarray, length: int) -> int:
    """The most equal values in any one run of this length."""
    runs = np.sort(column[: len(column) // length * length].reshape(-1, length))
    differs = np.c_[runs[:, 1:] != runs[:, :-1], np.ones(len(runs), bool)]
    return int(np.diff(np.flatnonzero(differs), prepend=-1).max(initial=0))


def _p_values(counts: np.ndarray, rows: Any, shares: np.ndarray, reference_rows: Any) -> np.ndarray:
    """Fisher's exact test that each count among `rows` is a larger share than in the reference rows."""
    total = counts + np.ceil(shares * reference_rows)
    return np.asarray(hypergeom.sf(counts - 1, rows + reference_rows, total, rows))


def _compare(profile: ReferenceProfile, feature: Feature, column: np.ndarray, alpha: float) -> Drift | None:
    bins = _bins(profile, feature, column)[: len(profile.shares)]
    counts, rows = np.array([(members.sum(), len(members)) for _, members in bins]).T
    length = max((n for n in profile.peaks if n <= len(column)), default=min(profile.peaks, default=0))

    def odds_exceed(shares: list[float], factor: np.ndarray | float) -> np.ndarray:
        expected = np.clip(shares, _MIN_SHARE, 1)
        is_higher = counts * (1 - expected) > factor * expected * (rows - counts)
        is_higher &= counts > (expected + _MIN_RISE) * rows
        return is_higher & (_p_values(counts, rows, expected, np.array(profile.rows)) < alpha)

    factors = np.where(np.arange(len(bins)) == _EMPTY, _BROKEN_EMPTY_ODDS, _BROKEN_ODDS)
    broken = odds_exceed(profile.peaks.get(length, profile.shares), factors) & (counts > _BROKEN_SHARE * rows)
    if not (flagged := broken if broken.any() else odds_exceed(profile.shares, _DRIFT_ODDS)).any():
        return None
    shares = counts / rows.clip(1)
    k = int(np.argmax(flagged if flagged[: _OUTSIDE + 1].any() else flagged * (shares - profile.shares)))
    message = f"{feature.name!r} {bins[k][0]} in {shares[k]:.0%} of the rows, against {profile.shares[k]:.0%}"
    return Drift(f"{message} in training.", bool(broken.any()), bool(broken[_COMMONEST]))
