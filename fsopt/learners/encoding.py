"""Robust preprocessing, which turns any table into numbers that a model can trust.

Numbers are winsorised to the range that the training rows support, and standardised. A feature with few
categories is one-hot encoded, and one with many is target encoded. The fitted encoder gives no row away:
order statistics are rounded, and it keeps the names of frequent categories only.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fsopt.errors import InputError

MIN_CATEGORY_ROWS = 5  # a category with fewer rows is treated as missing, and a column as empty
MIN_FOLD_CATEGORY_ROWS = 3  # the same within a search, whose folds have only some of the rows and store none
_MAX_ONE_HOT = 32  # a feature with more categories is target encoded
_MAX_ENCODED_CLASSES = 8  # target encoding gives a column for each of the most frequent classes
_ENCODING_FOLDS = 10
_TRIMMED_ROWS, _TRIMMED_SHARE = 2, 0.002  # at each end of a column, these values do not count to its range
_MARGIN = 0.5  # values are clipped this far outside that range, as a share of its width
_FEW_BINS, _MANY_BINS, _MANY_ROWS = 63, 255, 5_000  # a shorter table loses nothing with the faster, few bins
_CHUNK_CELLS = 2_000_000  # bounds the temporary copies


class Encoded(NamedTuple):
    """Three forms of the same rows. Each has the shape (rows, encoded columns)."""

    standardised: np.ndarray  # float32, with 0 for a missing value
    compressed: np.ndarray  # the same, with long tails drawn in by arcsinh
    binned: np.ndarray  # uint8: bins of equal width on the compressed scale, from 1 up, and 0 if missing

    def take(self, columns: np.ndarray) -> "Encoded":
        return Encoded(*(form[:, columns] for form in self))


class Scaling(NamedTuple):
    """What is learnt about each encoded column. After `mean` and `scale`, all is in standardised units."""

    mean: np.ndarray
    scale: np.ndarray  # infinite for a constant column
    low: np.ndarray
    high: np.ndarray
    median: np.ndarray
    spread: np.ndarray  # arcsinh is about linear up to this far from the median
    arcsinh_mean: np.ndarray
    arcsinh_scale: np.ndarray
    first_bin: np.ndarray  # its centre
    bin_width: np.ndarray
    n_bins: np.ndarray

    def transform(self, values: np.ndarray) -> Encoded:
        z = ((values - self.mean) / self.scale).clip(self.low, self.high).astype(np.float32)
        compressed = (_arcsinh((z - self.median) / self.spread) - self.arcsinh_mean) / self.arcsinh_scale
        binned = np.rint((compressed - self.first_bin) / self.bin_width).clip(0, self.n_bins - 1) + 1
        missing = np.isnan(z)
        z[missing] = compressed[missing] = binned[missing] = 0
        return Encoded(z, compressed, binned.astype(np.uint8))

    def limits(self) -> Encoded:
        """Two rows: what the lowest and the highest possible values are winsorised to."""
        return self.transform(np.array([[-1e150], [1e150]]))


@dataclass(frozen=True, eq=False)
class Encoder:
    """A fitted encoder. `X` is an array or a frame, whose categorical features may hold codes or text."""

    categorical: np.ndarray  # the mask of such features
    categories: list[np.ndarray]  # for each of them, its frequent categories
    encodings: list[np.ndarray]  # and a row of numbers for each category, then one for any other value
    order: np.ndarray  # of the encoded columns. It follows their contents, so the features' order is moot
    feature_of: np.ndarray  # the feature behind each encoded column
    scaling: Scaling

    def transform(self, X: Any) -> Encoded:
        numbers, columns = _split_by_kind(X, self.categorical)
        lookups = zip(columns, self.categories, self.encodings, strict=True)
        blocks = [encoding[_positions(column, known)] for column, known, encoding in lookups]
        return _scale(np.hstack([numbers, *blocks]), self.order, self.scaling)


def fit_encoder(
    X: Any,
    categorical: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    min_rows: int = MIN_CATEGORY_ROWS,
) -> tuple[Encoder, Encoded]:
    """The encoder, and the training rows as it encodes them. `targets` is one column, or one per class.

    The training rows' target encodings are cross-fitted, so that no row's encoding knows its group's targets.
    A feature is encoded alike whichever other features `X` has.
    """
    numbers, columns = _split_by_kind(X, categorical)
    units = np.arange(len(numbers)) if groups is None else pd.factorize(groups)[0]
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _ENCODING_FOLDS
    blocks, categories, encodings, is_indicator = [numbers], [], [], [False] * numbers.shape[1]
    for column in columns:
        codes, levels = pd.factorize(column, sort=True)
        known = np.array(levels[np.bincount(codes[codes >= 0]) >= min_rows].tolist())
        codes = _positions(column, known)
        if is_one_hot := len(known) <= _MAX_ONE_HOT:
            has_other = np.count_nonzero(codes == len(known)) >= min_rows
            encoding = np.eye(len(known) + 1)[:, : max(1, len(known) + has_other)]
            blocks.append(encoding[codes])
        else:
            encoding, cross_fitted = _target_encoding(codes, len(known), targets, weights, folds)
            blocks.append(cross_fitted)
        categories.append(known)
        encodings.append(encoding)
        is_indicator += [is_one_hot] * encoding.shape[1]
    values, indicators = np.hstack(blocks), np.array(is_indicator)
    widths = [encoding.shape[1] for encoding in encodings]
    feature_of = np.concatenate([np.flatnonzero(~categorical), np.flatnonzero(categorical).repeat(widths)])

    fits = [_fit_scaling(values[:, chunk], indicators[chunk]) for chunk in _column_chunks(values)]
    scalings, fingerprints = zip(*fits, strict=True)
    order = np.argsort(np.concatenate(fingerprints), kind="stable")
    scaling = Scaling(*(np.concatenate(parts)[order] for parts in zip(*scalings, strict=True)))
    encoder = Encoder(categorical, categories, encodings, order, feature_of[order], scaling)
    return encoder, _scale(values, order, scaling)


def supported_range(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds that winsorising clips to, for (columns, rows) values that are sorted with NaN last."""
    columns, n_known = np.arange(len(ordered)), np.count_nonzero(~np.isnan(ordered), axis=1)

    def trimmed(count: np.ndarray) -> np.ndarray:
        count = np.minimum(count, n_known // 20).astype(int)
        return ordered[columns, [count, n_known - 1 - count]]

    ends = trimmed(_TRIMMED_ROWS + _TRIMMED_SHARE * n_known)
    # A rare flag in a long table is no outlier.
    low, high = np.where(ends[0] < ends[1], ends, trimmed(np.array(_TRIMMED_ROWS)))
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def _fit_scaling(values: np.ndarray, is_indicator: np.ndarray) -> tuple[Scaling, np.ndarray]:
    """The scaling of these columns, and a fingerprint of each that no change of unit affects."""
    values = np.ascontiguousarray(values.T)
    values[np.count_nonzero(~np.isnan(values), axis=1) < min(MIN_CATEGORY_ROWS, values.shape[1])] = 0
    low, high = supported_range(np.sort(values))
    low[is_indicator], high[is_indicator] = 0, 1
    clipped = values.clip(low[:, None], high[:, None])
    mean, std = _mean_and_std(clipped)
    varies = (high > low) & (std > 0)
    # An indicator is only centred, or rare categories would count as much as frequent ones.
    mean, scale = np.where(varies, mean, 0), np.where(varies, np.where(is_indicator, 1, std), np.inf)
    z = ((clipped - mean[:, None]) / scale[:, None]).astype(np.float32)

    columns, n_known = np.arange(len(z)), np.count_nonzero(~np.isnan(z), axis=1)
    median = np.sort(z)[columns, n_known // 2]
    distances = np.sort(np.abs(z - median[:, None]))
    n_at_median = np.count_nonzero(distances == 0, axis=1)
    typical = distances[columns, np.minimum((n_at_median + n_known) // 2, n_known - 1)]
    spread = 2 ** (np.rint(4 * np.log2(np.where(typical > 0, typical, 1))) / 4 + 1)  # about twice that
    median = np.rint(4 * median / spread) * spread / 4
    compressed = _arcsinh((z - median[:, None]) / spread[:, None])
    arcsinh_mean, arcsinh_std = _mean_and_std(compressed)
    arcsinh_scale = np.divide(arcsinh_std, std / scale, out=np.ones(len(z)), where=varies & (arcsinh_std > 0))
    compressed = (compressed - arcsinh_mean[:, None]) / arcsinh_scale[:, None]

    first, last = round_outwards(np.fmin.reduce(compressed, axis=1), np.fmax.reduce(compressed, axis=1))
    n_bins = np.full(len(z), _MANY_BINS if z.shape[1] > _MANY_ROWS else _FEW_BINS)
    bounds = round_outwards((low - mean) / scale, (high - mean) / scale)
    bin_width = (last - first) / (n_bins - 1)
    rest = (*bounds, median, spread, arcsinh_mean, arcsinh_scale, first, bin_width, n_bins)
    fingerprints = np.nansum(z * np.sin(np.arange(z.shape[1]) ** 2.0), axis=1)
    return Scaling(mean, scale, *(part.astype(np.float32) for part in rest)), fingerprints


def _mean_and_std(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if np.isnan(values).any():
        return np.nanmean(values, axis=1), np.nanstd(values, axis=1)
    return values.mean(axis=1), values.std(axis=1)  # several times faster


def _arcsinh(x: np.ndarray) -> np.ndarray:
    """As `np.arcsinh`, which is several times slower on a processor without AVX-512."""
    return np.asarray(np.copysign(np.log(np.abs(x) + np.sqrt(x * x + 1)), x))


def round_outwards(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """To the next tenth of a standard deviation, so that a stored bound gives no cell away."""
    return np.rint(10 * low - 1) / 10, np.rint(10 * high + 1) / 10


def _scale(values: np.ndarray, order: np.ndarray, scaling: Scaling) -> Encoded:
    encoded = Encoded(*(np.empty(values.shape, dtype, "F") for dtype in (np.float32, np.float32, np.uint8)))
    for chunk in _column_chunks(values):
        parts = Scaling(*(part[chunk] for part in scaling)).transform(values[:, order[chunk]])
        for whole, part in zip(encoded, parts, strict=True):
            whole[:, chunk] = part
    return encoded


def _column_chunks(values: np.ndarray) -> list[slice]:
    step = max(1, _CHUNK_CELLS // max(1, len(values)))
    return [slice(start, start + step) for start in range(0, values.shape[1], step)]


def _split_by_kind(X: Any, categorical: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The numeric features as a matrix, and each categorical feature's values."""
    cells = X.iloc if isinstance(X, pd.DataFrame) else np.asarray(X)
    numbers = np.asarray(cells[:, ~categorical], dtype=float)
    if np.isinf(numbers).any():
        raise InputError("X has infinite values. Replace them, for example by NaN.")
    return numbers, [np.asarray(cells[:, j]) for j in np.flatnonzero(categorical)]


def _positions(column: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Each value's position among the categories, or the one after the last if it is none of them."""
    return np.asarray(pd.Index(categories).get_indexer(column) % (len(categories) + 1))


def _target_encoding(
    codes: np.ndarray, n_categories: int, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each category's mean target, shrunk by empirical Bayes; and each row's, from the other folds."""
    if (n_classes := targets.shape[1]) > 1:
        frequent = np.argsort(-weights @ targets, kind="stable")
        targets = targets[:, frequent[: min(n_classes - 1, _MAX_ENCODED_CLASSES)]]
    centred = targets - np.average(targets, axis=0, weights=weights)
    weights = weights * (codes < n_categories)  # any other value is encoded as the overall mean
    sums = np.zeros((_ENCODING_FOLDS, n_categories + 1, targets.shape[1]))
    counts = np.zeros((_ENCODING_FOLDS, n_categories + 1, 1))
    np.add.at(sums, (folds, codes), weights[:, None] * centred)
    np.add.at(counts, (folds, codes), weights[:, None])
    total_sums, total_counts = sums.sum(axis=0), counts.sum(axis=0)

    # One-way analysis of variance gives the ratio of the variance within categories to that between them.
    between = (np.square(total_sums[:-1]) / total_counts[:-1]).sum()
    within = (weights @ np.square(centred).sum(axis=1) - between) / (np.count_nonzero(weights) - n_categories)
    excess = (between - n_categories * within) / weights.sum()
    smoothing = np.clip(within / excess, 0.1, 100) if excess > 0 else 100
    out_of_fold = (total_sums - sums) / (total_counts - counts + smoothing)
    return total_sums / (total_counts + smoothing), out_of_fold[folds, codes]
