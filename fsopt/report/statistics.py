"""Tests for comparing methods. Scores are higher-is-better; every p-value is two-sided."""

from collections.abc import Collection, Sequence
from math import nan, sqrt

import numpy as np
from scipy import stats

ALPHA = 0.05
MIN_FOLDS = 3  # for the t-test
MIN_SETS_FRIEDMAN = 5  # below this its chi-squared approximation is too rough
MIN_SETS_WILCOXON = 6  # below this no outcome reaches ALPHA
_DIGITS = 10  # so that the order of a sum cannot break a tie


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    """The p-value of Nadeau and Bengio's (2003) t-test, which allows for the folds' shared training rows."""
    differences = differences.round(_DIGITS)
    if not np.ptp(differences):
        return float(differences[0] == 0)
    folds = len(differences)
    t = differences.mean() / sqrt((1 / folds + test_to_train) * differences.var(ddof=1))
    return float(2 * stats.t.sf(abs(t), folds - 1))


def mean_ranks(scores: np.ndarray) -> np.ndarray:
    """Per method, from (sets, methods) scores. Rank 1 is the best; ties share their mean rank."""
    return stats.rankdata(-scores.round(_DIGITS), axis=1).mean(axis=0)


def friedman(scores: np.ndarray) -> float:
    """The p-value of Friedman's test that all methods rank alike."""
    scores = scores.round(_DIGITS)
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
    differences = differences.round(_DIGITS)
    if not differences.any():
        return 1.0
    if len(differences) > 13:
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
