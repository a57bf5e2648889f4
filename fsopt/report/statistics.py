"""Significance tests, intervals and selection stability. Higher scores are better; tests are two-sided."""

from collections.abc import Collection, Sequence
from math import comb, nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
INTERVAL = f"{1 - ALPHA:.0%} interval"
NORMAL_QUANTILE = NormalDist().inv_cdf(1 - ALPHA / 2)
MIN_SETS_FRIEDMAN = 5  # below this its chi-squared approximation is too rough
MIN_SETS_WILCOXON = 6  # below this no outcome reaches ALPHA
_DIGITS = 10
_MAX_ENUMERATED = 13  # data sets; SciPy too turns to the normal approximation past this


class Estimate(NamedTuple):
    """A difference, its confidence interval, and the p-value of the test that it is 0."""

    value: float
    low: float
    high: float
    p: float
    direction: int  # 1 or -1 if significant, else 0


def round_scores(scores: np.ndarray) -> np.ndarray:
    """Round off floating-point noise, so that the order of a summation cannot break a tie."""
    return scores.round(_DIGITS)


def corrected_t_test(gains: np.ndarray, test_to_train: float, min_std: float = 0) -> Estimate:
    """The corrected resampled t-test (Nadeau and Bengio, 2003), which allows for shared training rows.

    The interval and the p-value are at least as large as a known standard deviation of `min_std` makes them.
    """
    splits, mean, std = len(gains), float(gains.mean()), float(gains.std(ddof=1))
    factor = sqrt(1 / splits + test_to_train)
    half_width = factor * float(max(stats.t.ppf(1 - ALPHA / 2, splits - 1) * std, NORMAL_QUANTILE * min_std))
    t, z = (abs(mean) / max(factor * spread, 1e-100) for spread in (std, min_std))
    p = 2 * float(max(stats.t.sf(t, splits - 1), stats.norm.sf(z)))
    return Estimate(mean, mean - half_width, mean + half_width, p, int(np.sign(mean)) * (p < ALPHA))


def rank_sum(first: np.ndarray, second: np.ndarray, step: float = 0) -> Estimate:
    """Wilcoxon's rank-sum test, with Hodges and Lehmann's estimate of the shift and its interval.

    Values that come in multiples of `step` are often tied, so the interval spans at least one step.
    """
    m, n = len(first), len(second)
    shifts = np.sort(np.subtract.outer(first, second), axis=None)
    test, shift = stats.mannwhitneyu(first, second), float(np.median(shifts))
    p = float(test.pvalue) if shifts.any() else 1.0
    outside = int(m * n / 2 - NORMAL_QUANTILE * sqrt(m * n * (m + n + 1) / 12) + 0.5) - 1
    if outside < 0:  # too few runs for any ordering to be significant, whatever the correction for ties says
        return Estimate(shift, nan, nan, max(p, 2 / comb(m + n, m)), 0)
    direction = int(np.sign(test.statistic - m * n / 2)) * (p < ALPHA)
    low, high = float(shifts[outside]), float(shifts[-1 - outside])
    if low == high:
        low, high = shift - step / 2, shift + step / 2
    return Estimate(shift, low, high, p, direction)


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Each method's mean rank, from a row per data set and a column per method. 1 is the best."""
    return scores.round(_DIGITS).rank(axis=1, ascending=False).mean()


def friedman(scores: np.ndarray) -> float:
    """The p-value of Friedman's test that all methods rank alike."""
    scores = round_scores(scores)
    return float(stats.friedmanchisquare(*scores.T).pvalue) if np.ptp(scores, axis=1).any() else 1.0


def rank_tests(differences: np.ndarray, methods: int, sets: int) -> np.ndarray:
    """The unadjusted p-value of each difference between two mean ranks (Demšar 2006, section 3.2.2)."""
    return 2 * stats.norm.sf(np.abs(differences) / _rank_std_error(methods, sets))


def critical_difference(methods: int, sets: int) -> float:
    """Nemenyi's critical difference: the smallest gap in mean rank that is significant at ALPHA."""
    quantile = stats.studentized_range.ppf(1 - ALPHA, methods, np.inf)
    return float(quantile / sqrt(2) * _rank_std_error(methods, sets))


def wilcoxon(differences: np.ndarray) -> float:
    """The p-value of the signed-rank test; as in Demšar, ties count half to each side."""
    differences = round_scores(differences)
    if not differences.any():
        return 1.0
    if len(differences) > _MAX_ENUMERATED:
        return float(stats.wilcoxon(differences, zero_method="zsplit").pvalue)
    # The exact test, vectorised. With tied ranks, SciPy loops over the sign patterns: a second per method.
    ranks = stats.rankdata(np.abs(differences)) * np.sign(differences)
    signs = 1 - 2 * (np.arange(2 ** len(ranks))[:, None] >> np.arange(len(ranks)) & 1)
    return float(np.mean(np.abs(signs @ ranks) >= abs(ranks.sum())))


def holm(p_values: np.ndarray) -> np.ndarray:
    """The p-values, adjusted by Holm's step-down method."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def stability(subsets: Sequence[Collection[str]], n_features: int) -> float:
    """Selection stability (Nogueira et al., 2018): 1 for identical subsets, about 0 for random ones.

    NaN for a single subset, and where all features are always kept.
    """
    n, names = len(subsets), [name for subset in subsets for name in subset]
    if n < 2 or len(names) == n * n_features:
        return nan
    shares, density = np.unique(names, return_counts=True)[1] / n, len(names) / n / n_features
    return float(1 - n / (n - 1) * (shares @ (1 - shares)) / n_features / (density * (1 - density)))


def _rank_std_error(methods: int, sets: int) -> float:
    return sqrt(methods * (methods + 1) / (6 * sets))
