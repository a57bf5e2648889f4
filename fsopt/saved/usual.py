"""What a kept column held in training, and whether new rows clearly depart from it. No labels are needed."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import bdtrc

from fsopt.data.dataset import Dataset, Feature

_ENDS = 5  # the range leaves out this many rows at each end, so that it shows no one's record value
_MARGIN = 0.25  # of the range's width: values this near to it are no clear departure
_GROWING_MARGIN = 1  # the year before the first one is as ordinary as the year after the last
_SIZE_FACTOR = 5  # beyond the quartiles by this factor is another unit, even within a wide range
_LEAST_SHARE = 0.01  # however rare something was in training, one or two new rows prove nothing
_CHANCE = 1e-5  # of a false alarm in one check, as a selection may have hundreds of them
_YEARS = (1900, 2100)
_RISING = 0.9  # a counter or a time stamp rises in more than this share of the steps

Sides = tuple[np.ndarray, np.ndarray]  # the masks of the values that are too low, and too high


class Band(BaseModel):
    """Where most values lay, rounded outwards; and the share that did not."""

    low: float
    high: float
    beyond: float = Field(ge=0, le=1)


class Usual(BaseModel):
    """A summary of a column that gives away no row."""

    gaps: float = Field(ge=0, le=1)  # the share to expect of empty cells and new categories
    range: Band | None = None
    sizes: Band | None = None  # the quartiles of the values that are not zero, without their signs
    whole: bool = False
    grows: bool = False  # as dates, years and counters do, so that higher values are to be expected


def usual_values(data: Dataset) -> dict[str, Usual]:
    return {
        feature.name: _usual(feature, data.X[:, j], data.times) for j, feature in enumerate(data.features)
    }


def departures(usual: Mapping[str, Usual], features: Sequence[Feature], X: np.ndarray) -> list[str]:
    """A sentence for each column of `X` that is clearly unlike what the model learnt from."""
    found = []
    for feature, column in zip(features, X.T, strict=True):
        if feature.name in usual and (how := next(_departures(usual[feature.name], feature, column), None)):
            found.append(f"{feature.name!r} {how}.")
    return found


def _usual(feature: Feature, column: np.ndarray, times: np.ndarray | None) -> Usual:
    column = column if times is None else column[np.argsort(times, kind="stable")]
    values = column[~np.isnan(column)]
    gaps = len(column) - len(values)
    if feature.kind == "categorical":  # new categories turn up as often as those seen once did (Good-Turing)
        gaps += int((np.bincount(values.astype(np.intp)) == 1).sum())
    usual = Usual(gaps=round(gaps / len(column), 3))
    if feature.kind == "categorical" or len(values) < 2 * _ENDS:
        return usual
    ordered, steps = np.sort(values), np.diff(values)
    low, high = ordered[_ENDS - 1], ordered[-_ENDS]
    usual.whole = not (values % 1).any()
    years = usual.whole and _YEARS[0] <= low and high <= _YEARS[1]
    rising = len(np.unique(values)) > 2 and (steps > 0).sum() > _RISING * np.count_nonzero(steps)
    usual.grows = bool(feature.kind == "date" or years or rising)
    usual.range = _band(low, high)
    usual.range.beyond = _larger_share(_outside_range(usual, usual.range, values))
    if feature.kind == "numeric" and len(sizes := np.abs(values[values != 0])) >= 2 * _ENDS:
        lower, upper = np.quantile(sizes, [0.25, 0.75])
        usual.sizes = Band(low=float(f"{lower:.1e}"), high=float(f"{upper:.1e}"), beyond=0)
        usual.sizes.beyond = _larger_share(_other_sizes(usual, usual.sizes, sizes))
    return usual


def _band(low: float, high: float) -> Band:
    """The ends, rounded outwards to one or two digits of their distance."""
    if low == high:  # a value that most rows share
        return Band(low=low, high=high, beyond=0)
    digits = -int(np.floor(np.log10((high - low) / 5)))
    step = 10.0**-digits
    low, high = (round(float(end * step), digits) for end in (np.floor(low / step), np.ceil(high / step)))
    return Band(low=low, high=high, beyond=0)


def _larger_share(sides: Sides) -> float:
    return round(max(float(side.mean()) for side in sides), 3)


def _outside_range(usual: Usual, band: Band, values: np.ndarray) -> Sides:
    margin = (_GROWING_MARGIN if usual.grows else _MARGIN) * (band.high - band.low)
    return values < band.low - margin, (values > band.high + margin) & (not usual.grows)


def _other_sizes(usual: Usual, band: Band, sizes: np.ndarray) -> Sides:
    """Small whole numbers are ordinary among whole numbers, as the 1 in January's file is."""
    smaller = (sizes < band.low / _SIZE_FACTOR) & ((sizes % 1 > 0) | (not usual.whole))
    return smaller, (sizes > band.high * _SIZE_FACTOR) & (not usual.grows)


def _departures(usual: Usual, feature: Feature, column: np.ndarray) -> Iterator[str]:
    gaps = np.isnan(column)
    if _mostly(gaps, usual.gaps):
        what = "is empty or a new category" if feature.kind == "categorical" else "is empty"
        yield f"{what} in {gaps.mean():.0%} of the rows, against {usual.gaps:.0%} in training"
    if usual.range is None:
        return
    values = column[~gaps]
    sizes = np.abs(values[values != 0])
    checks = [(side, usual.range.beyond) for side in _outside_range(usual, usual.range, values)]
    if usual.sizes is not None:
        checks += [(side, usual.sizes.beyond) for side in _other_sizes(usual, usual.sizes, sizes)]
    if any(_mostly(side, expected) for side, expected in checks):
        now = _span(feature, values.min(), values.max())
        before = _span(feature, usual.range.low, usual.range.high)
        yield f"has left its range: it runs {now}, but in training mostly {before}"


def _mostly(mask: np.ndarray, expected: float) -> bool:
    """Whether the mask holds in most of the rows where training would not expect it, and not by chance."""
    expected, count = max(expected, _LEAST_SHARE), int(mask.sum())
    return count > len(mask) * (1 + expected) / 2 and bool(bdtrc(count - 1, len(mask), expected) < _CHANCE)


def _span(feature: Feature, *ends: float) -> str:
    texts = [np.datetime64(int(end), "D") if feature.kind == "date" else f"{end:.6g}" for end in ends]
    return f"from {texts[0]} to {texts[1]}"
