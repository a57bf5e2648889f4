"""Data drift: each kept column's reference profile from training, and checks of new rows against it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import bdtrc

from fsopt.data.dataset import Dataset, Feature

_TRIMMED = 5  # the range starts at the fifth value from each end, so that it reveals no one's extreme
_MARGIN = 0.25  # values within this share of the range's width beyond its ends do not count as drift
_GROWING_MARGIN = 1  # the margin below a growing column, where an earlier year is nothing unusual
_UNIT_FACTOR = 5  # values beyond the quartiles by this factor suggest another unit, even within the range
_MIN_SHARE = 0.01  # the least share that is expected, so that one or two odd rows prove nothing
_ALPHA = 1e-5  # the false alarm rate per check; low, as a selection may have hundreds of checks
_YEARS = (1900, 2100)
_RISING = 0.9  # a counter or a time stamp rises between more than this share of consecutive rows

Tails = tuple[np.ndarray, np.ndarray]  # the masks of the values that are too low, and too high


class Band(BaseModel):
    """An interval that held most training values, and the larger share that lay well beyond either end."""

    low: float
    high: float
    beyond: float = Field(ge=0, le=1)


class ReferenceProfile(BaseModel, populate_by_name=True):
    """A summary of one training column that reveals no row."""

    missing: float = Field(ge=0, le=1, alias="gaps")  # the expected share of missing and unseen values
    range: Band | None = None
    sizes: Band | None = None  # the quartiles of the absolute values, leaving out zeros
    whole: bool = False
    grows: bool = False  # as dates, years and counters do, so that higher values are to be expected


def reference_profiles(data: Dataset) -> dict[str, ReferenceProfile]:
    return {
        feature.name: _profile(feature, data.X[:, j], data.times) for j, feature in enumerate(data.features)
    }


def detect_drift(
    profiles: Mapping[str, ReferenceProfile], features: Sequence[Feature], X: np.ndarray
) -> list[str]:
    """A sentence for each column of `X` that has clearly drifted from its reference profile."""
    messages = []
    for feature, column in zip(features, X.T, strict=True):
        if feature.name in profiles and (how := next(_drifts(profiles[feature.name], feature, column), None)):
            messages.append(f"{feature.name!r} {how}.")
    return messages


def _profile(feature: Feature, column: np.ndarray, times: np.ndarray | None) -> ReferenceProfile:
    column = column if times is None else column[np.argsort(times, kind="stable")]
    values = column[~np.isnan(column)]
    n_missing = len(column) - len(values)
    if feature.kind == "categorical":  # Good-Turing: unseen categories are as frequent as singletons were
        n_missing += int((np.bincount(values.astype(np.intp)) == 1).sum())
    profile = ReferenceProfile(missing=round(n_missing / len(column), 3))
    if feature.kind == "categorical" or len(values) < 2 * _TRIMMED:
        return profile
    ordered, steps = np.sort(values), np.diff(values)
    low, high = ordered[_TRIMMED - 1], ordered[-_TRIMMED]
    profile.whole = not (values % 1).any()
    years = profile.whole and _YEARS[0] <= low and high <= _YEARS[1]
    rising = len(np.unique(values)) > 2 and (steps > 0).sum() > _RISING * np.count_nonzero(steps)
    profile.grows = bool(feature.kind == "date" or years or rising)
    profile.range = _band(low, high)
    profile.range.beyond = _larger_share(_outside_range(profile, profile.range, values))
    if feature.kind == "numeric" and len(magnitudes := np.abs(values[values != 0])) >= 2 * _TRIMMED:
        lower, upper = np.quantile(magnitudes, [0.25, 0.75])
        profile.sizes = Band(low=float(f"{lower:.1e}"), high=float(f"{upper:.1e}"), beyond=0)
        profile.sizes.beyond = _larger_share(_other_unit(profile, profile.sizes, magnitudes))
    return profile


def _band(low: float, high: float) -> Band:
    """Round the ends outwards, to one or two significant digits of the interval's width."""
    if low == high:  # a value that most rows share
        return Band(low=low, high=high, beyond=0)
    digits = -int(np.floor(np.log10((high - low) / 5)))
    step = 10.0**-digits
    low, high = (round(float(end * step), digits) for end in (np.floor(low / step), np.ceil(high / step)))
    return Band(low=low, high=high, beyond=0)


def _larger_share(tails: Tails) -> float:
    return round(max(float(tail.mean()) for tail in tails), 3)


def _outside_range(profile: ReferenceProfile, band: Band, values: np.ndarray) -> Tails:
    margin = (_GROWING_MARGIN if profile.grows else _MARGIN) * (band.high - band.low)
    return values < band.low - margin, (values > band.high + margin) & (not profile.grows)


def _other_unit(profile: ReferenceProfile, band: Band, magnitudes: np.ndarray) -> Tails:
    """The values that suggest another unit. Small integers in an integer column, such as month 1, do not."""
    smaller = (magnitudes < band.low / _UNIT_FACTOR) & ((magnitudes % 1 > 0) | (not profile.whole))
    return smaller, (magnitudes > band.high * _UNIT_FACTOR) & (not profile.grows)


def _drifts(profile: ReferenceProfile, feature: Feature, column: np.ndarray) -> Iterator[str]:
    missing = np.isnan(column)
    if _is_excessive(missing, profile.missing):
        what = "is empty or a new category" if feature.kind == "categorical" else "is empty"
        yield f"{what} in {missing.mean():.0%} of the rows, against {profile.missing:.0%} in training"
    if profile.range is None:
        return
    values = column[~missing]
    magnitudes = np.abs(values[values != 0])
    checks = [(tail, profile.range.beyond) for tail in _outside_range(profile, profile.range, values)]
    if profile.sizes is not None:
        checks += [(tail, profile.sizes.beyond) for tail in _other_unit(profile, profile.sizes, magnitudes)]
    if any(_is_excessive(tail, expected) for tail, expected in checks):
        now = _format_range(feature, values.min(), values.max())
        before = _format_range(feature, profile.range.low, profile.range.high)
        yield f"has left its range: it runs {now}, but in training mostly {before}"


def _is_excessive(mask: np.ndarray, expected: float) -> bool:
    """Whether over half of the rows that should pass are flagged, and a binomial test rules out chance."""
    expected, count = max(expected, _MIN_SHARE), int(mask.sum())
    return count > len(mask) * (1 + expected) / 2 and bool(bdtrc(count - 1, len(mask), expected) < _ALPHA)


def _format_range(feature: Feature, *ends: float) -> str:
    texts = [np.datetime64(int(end), "D") if feature.kind == "date" else f"{end:.6g}" for end in ends]
    return f"from {texts[0]} to {texts[1]}"
