"""Tests for comparing methods. Scores are higher-is-better; every p-value is two-sided."""

from collections.abc import Collection, Sequence
from math import nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import stats

ALPHA = 0.05
CONFIDENCE = f"{1 - ALPHA:.0%}"
NORMAL_QUANTILE = NormalDist().inv_cdf(1 - ALPHA / 2)
MIN_SETS_FRIEDMAN = 5  # below this its chi-squared approximation is too rough
MIN_SETS_WILCOXON = 6  # below this no outcome reaches ALPHA
_DIGITS = 10
_MAX_ENUMERATED = 13  # data sets; SciPy too turns to the normal approximation past this


class Shift(NamedTuple):
    """How far one sample lies above another."""

    value: float
    low: float
    high: float
    direction: int  # 1 or -1 if significant, else 0


def rounded(scores: np.ndarray) -> np.ndarray:
    """Without the last bits, so that the order of a sum cannot break a tie."""
    return scores.round(_DIGITS)


def corrected_interval(
    gains: np.ndarray, test_to_train: float, least_spread: float = 0
) -> tuple[float, float]:
    """The interval of the splits' mean by Nadeau and Bengio (2003), who allow for shared training rows.

    It is no narrower than a known standard deviation of `least_spread` would make it.
    """
    splits, mean = len(gains), float(gains.mean())
    observed = stats.t.ppf(1 - ALPHA / 2, splits - 1) * gains.std(ddof=1)
    reach = float(max(observed, NORMAL_QUANTILE * least_spread)) * sqrt(1 / splits + test_to_train)
    return mean - reach, mean + reach


def wilson_interval(shares: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of shares that were each counted among so many rows."""
    extra = NORMAL_QUANTILE**2 / rows
    centre, reach = shares + extra / 2, np.sqrt(extra * (shares * (1 - shares) + extra / 4))
    return (centre - reach) / (1 + extra), (centre + reach) / (1 + extra)


def rank_sum(first: np.ndarray, second: np.ndarray) -> Shift:
    """Wilcoxon's rank-sum test, with Hodges and Lehmann's estimate of the shift and its interval."""
    m, n = len(first), len(second)
    test = stats.mannwhitneyu(first, second)
    direction = int(np.sign(test.statistic - m * n / 2)) if test.pvalue < ALPHA else 0
    shifts = np.sort(np.subtract.outer(first, second), axis=None)
    outside = int(m * n / 2 - NORMAL_QUANTILE * sqrt(m * n * (m + n + 1) / 12) + 0.5) - 1
    if outside < 0:  # so few runs that no order of them is significant
        return Shift(float(np.median(shifts)), nan, nan, direction)
    return Shift(float(np.median(shifts)), float(shifts[outside]), float(shifts[-1 - outside]), direction)


def mean_ranks(scores: np.ndarray) -> np.ndarray:
    """Per method, from (sets, methods) scores. Rank 1 is the best; ties share their mean rank."""
    return stats.rankdata(-rounded(scores), axis=1).mean(axis=0)


def friedman(scores: np.ndarray) -> float:
    """The p-value of Friedman's test that all methods rank alike."""
    scores = rounded(scores)
    return float(stats.friedmanchisquare(*scores.T).pvalue) if np.ptp(scores, axis=1).any() else 1.0


def rank_tests(ranks: np.ndarray, control: int, sets: int) -> np.ndarray:
    """The unadjusted p-value of each mean rank against the control's (Demšar 2006, section 3.2.2)."""
    return 2 * stats.norm.sf(np.abs(ranks - ranks[control]) / _rank_error(len(ranks), sets))


def critical_difference(methods: int, sets: int) -> float:
    """Nemenyi's least difference between two mean ranks that is significant at ALPHA."""
    return float(
        stats.studentized_range.ppf(1 - ALPHA, methods, np.inf) / sqrt(2) * _rank_error(methods, sets)
    )


def wilcoxon(differences: np.ndarray) -> float:
    """The p-value of the signed-rank test; as in Demšar, ties count half to each side."""
    differences = rounded(differences)
    if not differences.any():
        return 1.0
    if len(differences) > _MAX_ENUMERATED:
        return float(stats.wilcoxon(differences, zero_method="zsplit").pvalue)
    # SciPy enumerates the same sign patterns, but one call at a time: a second per method where ranks tie.
    ranks = stats.rankdata(np.abs(differences)) * np.sign(differences)
    signs = 1 - 2 * (np.arange(2 ** len(ranks))[:, None] >> np.arange(len(ranks)) & 1)
    return float(np.mean(np.abs(signs @ ranks) >= abs(ranks.sum())))


def holm(p_values: np.ndarray) -> np.ndarray:
    """The p-values, adjusted by Holm's step-down method."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def stability(subsets: Sequence[Collection[str]], n_features: int) -> float:
    """Nogueira, Sechidis and Brown (2018): 1 for equal subsets, about 0 for random ones.

    NaN for a single subset, and where all features are always kept.
    """
    cards, names = len(subsets), [name for subset in subsets for name in subset]
    if cards < 2 or len(names) == cards * n_features:
        return nan
    shares, density = np.unique(names, return_counts=True)[1] / cards, len(names) / cards / n_features
    return float(1 - cards / (cards - 1) * (shares @ (1 - shares)) / n_features / (density * (1 - density)))


def _rank_error(methods: int, sets: int) -> float:
    return sqrt(methods * (methods + 1) / (6 * sets))
