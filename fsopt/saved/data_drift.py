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

_EMPTY, _COMMONEST, _OUTSIDE = 0, 1, 2  # the first bins; outside means far out of range, or a new category
_MAX_CATEGORIES = 20  # only the most frequent have a bin each
_MIN_SHARE = 0.03  # an emptier bin counts as this full, so that a few odd rows prove nothing
_DRIFT_ODDS = 3
_BROKEN_ODDS, _BROKEN_EMPTY_ODDS = 20, 4  # values wander with time much more than the share of empty cells
_BROKEN_SHARE = 1 / 3  # a fault touches at least this share of the rows
_MIN_RISE = 0.05  # in the share of the rows
_ALPHA = 0.001  # the family-wise error rate over all bins of all columns
_RUNS, _SHORTEST_RUN = 16, 10  # the longest run is this part of the table; each next one is a quarter as long
_YEARS = (1900, 2100)


class ReferenceProfile(BaseModel):
    """A summary of one training column that reveals no row."""

    rows: int
    edges: list[float] = []  # of numbers: limits far beyond their range, and about the deciles between those
    categories: list[str] = []
    shares: list[float]  # of the rows in each bin
    peaks: dict[int, list[float]] = {}  # by the length of a run of consecutive rows, each bin's largest share

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, old: Any) -> Any:
        """Format 1 stored the share of empty cells and a range. It did not say how many rows they had."""
        if not isinstance(old, dict) or "gaps" not in old:
            return old
        if (band := old.get("range")) is None:
            return {"rows": 100, "shares": [old["gaps"], 1, old["gaps"]]}
        margin = (band["high"] - band["low"]) / 4
        edges = [band["low"] - margin, band["high"] + margin]
        return {"rows": 100, "edges": edges, "shares": [old["gaps"], 1, old["grows"] or band["beyond"]]}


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
    pairs = [
        (feature, column) for feature, column in zip(features, X.T, strict=True) if feature.name in profiles
    ]
    return [
        drift for f, column in pairs if len(X) and (drift := _compare(profiles[f.name], f, column, alpha))
    ]


def without_rare_categories(data: Dataset) -> tuple[Feature, ...]:
    """The features with only those categories that a saved file may name."""
    return tuple(
        replace(feature, categories=tuple(sorted(_frequent_categories(feature, column))))
        if feature.categories
        else feature
        for feature, column in zip(data.features, data.X.T, strict=True)
    )


def _frequent_categories(feature: Feature, column: np.ndarray) -> list[str]:
    """The categories that enough rows have for none of those to be identified, the most frequent first."""
    counts = np.bincount(column[~np.isnan(column)].astype(np.intp))
    return [feature.categories[k] for k in np.argsort(-counts, kind="stable") if counts[k] >= MIN_COUNT]


def _profile(feature: Feature, column: np.ndarray) -> ReferenceProfile:
    profile, n_rows = ReferenceProfile(rows=len(column), shares=[]), len(column)
    if feature.kind == "categorical":
        frequent = _frequent_categories(feature, column)
        profile.categories = frequent[:_MAX_CATEGORIES]
        codes = {text: code for code, text in enumerate(feature.categories)}
        is_rare = ~np.isnan(column) & ~np.isin(column, [codes[text] for text in frequent])
        column = np.where(is_rare, column + len(codes), column)  # as a new category is coded
    else:
        profile.edges = _edges(column[~np.isnan(column)])
    members = _bin_members(profile, feature, column)
    shares, totals = members.mean(axis=1), np.c_[np.zeros(len(members)), members.cumsum(axis=1)]
    length = max(n_rows // _RUNS, _SHORTEST_RUN)
    while _SHORTEST_RUN <= length <= n_rows:
        peaks = (totals[:, length:] - totals[:, :-length]).max(axis=1)
        runs = np.sort(column[: n_rows // length * length].reshape(-1, length))
        peaks[_COMMONEST] = max(peaks[_COMMONEST], _longest_repeat(runs))
        beyond_chance = _p_values(peaks, length, shares, n_rows) < 0.1 * length / n_rows
        profile.peaks[length] = np.where(beyond_chance, peaks / length, shares).round(3).tolist()
        length //= 4
    profile.shares = shares.round(3).tolist()
    if profile.edges and _keeps_rising(feature, column):
        for row in profile.peaks.values():
            row[_COMMONEST] = row[-1] = row[-2] = 1
        profile.edges[-1] = np.finfo(float).max
    return profile


def _edges(values: np.ndarray) -> list[float]:
    """Bin edges that lie halfway between round numbers, so that none is a value of the column."""
    if len(inner := trim_extremes(values)) < 2 or not np.ptp(inner):
        return []
    points = np.unique([inner[0], *np.quantile(inner, np.arange(0.05, 1, 0.1), method="nearest"), inner[-1]])
    points = points[1:-1] if len(points) == 12 else points
    points = np.r_[inner[0] - 2 * np.ptp(inner), points, inner[-1] + 2 * np.ptp(inner)]
    steps = 10 ** np.floor(np.log10(np.diff(points) / 4))
    return [float(f"{edge:.15g}") for edge in ((points[:-1] + points[1:]) / 2 // steps + 0.5) * steps]


def _keeps_rising(feature: Feature, column: np.ndarray) -> bool:
    """Whether later rows are expected to have higher values, as dates, years and counters do."""
    values = column[~np.isnan(column)]
    are_years = not (values % 1).any() and _YEARS[0] <= np.median(values) <= _YEARS[1] > values.max()
    return feature.kind == "date" or are_years or np.corrcoef(values, np.arange(len(values)))[0, 1] > 0.8


def _bin_members(profile: ReferenceProfile, feature: Feature, column: np.ndarray) -> np.ndarray:
    """A mask of the rows in each bin. Each range spans two deciles, and so overlaps its neighbours."""
    values, counts = np.unique(column, return_counts=True, equal_nan=False)
    members = [np.isnan(column), column == values[counts.argmax()]]
    if feature.kind == "categorical":
        codes = {text: code for code, text in enumerate(feature.categories)}
        members.append(column >= len(feature.categories))
        members += [column == codes.get(text, -1) for text in profile.categories]
    else:
        low, *_, high = profile.edges or (-np.inf, np.inf)
        members.append((column < low) | (column > high))
        members += [(a < column) & (column < b) for a, b in _ranges(profile.edges)]
    return np.array(members)


def _ranges(edges: list[float]) -> list[tuple[float, float]]:
    return list(zip(edges, edges[2:], strict=False))


def _longest_repeat(sorted_runs: np.ndarray) -> int:
    """The most equal values in any one of the runs."""
    differs = np.c_[sorted_runs[:, 1:] != sorted_runs[:, :-1], np.ones(len(sorted_runs), bool)]
    return int(np.diff(np.flatnonzero(differs), prepend=-1).max())


def _p_values(counts: np.ndarray, n_rows: int, shares: np.ndarray, reference_rows: int) -> np.ndarray:
    """Fisher's exact test that each count of `n_rows` is a larger share than in the reference rows."""
    total = counts + np.ceil(shares * reference_rows)
    return np.asarray(hypergeom.sf(counts - 1, n_rows + reference_rows, total, n_rows))


def _compare(profile: ReferenceProfile, feature: Feature, column: np.ndarray, alpha: float) -> Drift | None:
    counts, n_rows = _bin_members(profile, feature, column).sum(axis=1), len(column)
    length = max((n for n in profile.peaks if n <= n_rows), default=min(profile.peaks, default=0))

    def odds_exceed(shares: list[float], factor: np.ndarray | float) -> np.ndarray:
        usual = np.clip(shares, _MIN_SHARE, 1)
        is_higher = counts * (1 - usual) > factor * usual * (n_rows - counts)
        is_higher &= counts > (usual + _MIN_RISE) * n_rows
        return is_higher & (_p_values(counts, n_rows, usual, profile.rows) < alpha)

    factors = np.where(np.arange(len(counts)) == _EMPTY, _BROKEN_EMPTY_ODDS, _BROKEN_ODDS)
    broken = odds_exceed(profile.peaks.get(length, profile.shares), factors) & (
        counts > _BROKEN_SHARE * n_rows
    )
    if not (flagged := broken if broken.any() else odds_exceed(profile.shares, _DRIFT_ODDS)).any():
        return None
    rises = np.where(flagged, counts / n_rows - profile.shares, 0)
    k = int(flagged.argmax() if flagged[: _OUTSIDE + 1].any() else rises.argmax())
    change = f"in {counts[k] / n_rows:.0%} of the rows, against {profile.shares[k]:.0%} in training"
    return Drift(
        f"{feature.name!r} {_bin_names(profile, feature)[k]} {change}.",
        bool(broken.any()),
        bool(broken[_COMMONEST]),
    )


def _bin_names(profile: ReferenceProfile, feature: Feature) -> list[str]:
    def spell(edge: float) -> str:
        return str(np.datetime64(int(edge), "D")) if feature.kind == "date" else f"{edge:.6g}"

    outside = "is a rare or new category" if feature.kind == "categorical" else "is far outside its range"
    names = ["is empty", "has one value", outside, *(f"is {text!r}" for text in profile.categories)]
    for low, high in _ranges(profile.edges):
        ends = [f"over {spell(low)}"] if low > profile.edges[0] else []
        ends += [f"under {spell(high)}"] if high < profile.edges[-1] else []
        names.append(f"is {' and '.join(ends) or 'in its range'}")
    return names
