"""Stability selection (Meinshausen and Bühlmann 2010), with q-values from a permutation test.

Componentwise boosting runs on complementary halves of the rows (Hofner, Boccuto and Göker 2015), and a term
that many halves select is stable. The published bounds on false discoveries, even that of Melikechi and
Miller (2025), find little among few columns. So each stable term is tested given the other discoveries, by
permuting residuals (Freedman and Lane 1983), and the test is corrected for all terms, stable or not.
"""

from itertools import islice

import numpy as np
from pydantic import Field
from scipy.special import chdtri, expit, logsumexp, ndtri

from fsopt.algorithms.discoveries import DiscoverySettings, row_permutations, select_discoveries
from fsopt.data.correlation import centered_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.table import format_list
from fsopt.scoring.problem import Problem, Selection

_PAIRS = 25  # of complementary halves
_STABLE_ABOVE = 0.4  # the share of the halves that select a term
_LEARNING_RATE = 0.5
_MAX_STEPS = 500
_PERMUTATIONS = 499
_ADJUST_BELOW = 0.1  # the q-value at which a term is adjusted for. It is fixed, so `fdr` changes no q-value
_MAX_LEVELS = 32  # a categorical column's most frequent values, which get a term each
_MAX_CLASSES = 16  # more are merged at random, as time grows with their number
_MIN_NEW_SHARE = 0.05  # of a term's variance, that its column's earlier terms must leave unexplained
_TINY = 1e-6  # the sum of squares below which a term, which starts at 1, is only rounding error


class StabilitySettings(DiscoverySettings):
    fdr: float = Field(0.1, ge=0.01, le=0.5)
    """The false discovery rate: the expected share of the discoveries that are not real."""


def stability_selection(problem: Problem, settings: StabilitySettings, rng: np.random.Generator) -> Selection:
    """Keeps the features that are real, at a stated false discovery rate."""
    q, strength, unresolved = q_values(problem.data, rng)
    features = (unresolved & (q > settings.fdr)).nonzero()[0]
    if names := [problem.data.names[j] for j in features[np.argsort(-strength[features])]]:
        problem.notes.append(
            f"Not discovered, as correlated features could explain their effect: {format_list(names)}. "
            "`boruta` finds every feature that is related to the target."
        )
    return select_discoveries(problem, q, strength, settings.fdr, "false discovery rate", rng)


def q_values(data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's q-value, its largest statistic, and whether correlated features mask its effect."""
    data = data if data.weights is None else data.rows(data.weights.nonzero()[0])
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    root_w = np.sqrt(weights / weights.mean(), dtype=np.float32)
    (Z, feature_of), Y = _terms(data, root_w), _center(_targets(data, rng), root_w)
    if not len(Z):  # every column is constant
        return np.ones(data.n_features), np.zeros(data.n_features), np.zeros(data.n_features, bool)
    stable = _selection_frequencies(Z, Y, root_w, data.groups, rng) > _STABLE_ABOVE
    permutations = np.array(list(islice(row_permutations(data, rng), _PERMUTATIONS)))
    adjusted, strength = np.zeros(len(Z), bool), np.zeros(data.n_features)
    while True:
        statistics, n_false, risks = _test_terms(Z, Y, root_w, adjusted, permutations)
        np.maximum.at(strength, feature_of, statistics)
        best = stable.nonzero()[0][np.argsort((n_false + risks)[stable], kind="stable")]
        best = best[np.sort(np.unique(feature_of[best], return_index=True)[1])]  # one term for each feature
        n_found = (_step_up(np.sort(n_false[best])) <= _ADJUST_BELOW).sum()
        significant = stable & (n_false <= _ADJUST_BELOW * n_found)
        if not (significant & ~adjusted).any():
            break
        adjusted |= significant
    q = np.ones(data.n_features)
    q[feature_of[best]] = _step_up(np.maximum.accumulate(n_false[best]) + risks[best].cumsum())
    related = np.isin(np.arange(len(q)), feature_of[adjusted | (n_false <= 0.01)])
    return q, strength, related & (q > _ADJUST_BELOW)


def _terms(data: Dataset, root_w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred terms of unit length, as (terms, rows), and the feature behind each.

    A numeric column offers an indicator of missing values, its normal scores, a U shape and its values. Each
    becomes a term, less what the earlier ones explain, unless that leaves next to nothing.
    """
    numeric = (~data.categorical).nonzero()[0]
    X = data.X[:, numeric]
    ranks, missing = _ranks(X).T, np.isnan(X).T
    values = (X - np.fmin.reduce(X)) / (np.fmax.reduce(X) - np.fmin.reduce(X)).clip(1e-300)
    blocks: list[np.ndarray] = []
    for shape in (missing, ndtri(ranks + 0.5), ranks**2, np.nan_to_num(values.T)):
        block = _unit(_center(shape, root_w))
        for earlier in blocks:
            block -= earlier * (earlier * block).sum(axis=1, keepdims=True)
        blocks.append(_unit(block) * ((block**2).sum(axis=1, keepdims=True) > _MIN_NEW_SHARE))
    features = [numeric] * len(blocks)
    for j in data.categorical.nonzero()[0]:
        _, codes, counts = np.unique(data.X[:, j], return_inverse=True, return_counts=True)
        levels = np.argsort(-counts, kind="stable")[: _MAX_LEVELS if len(counts) > 2 else len(counts) - 1]
        blocks.append(_unit(_center(codes == levels[:, None], root_w)))
        features.append(np.full(len(levels), j))
    Z = np.concatenate([block[block.any(axis=1)] for block in blocks])
    return Z, np.concatenate(features)[np.concatenate([block.any(axis=1) for block in blocks])]


def _targets(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """The target as (outputs, rows): its normal scores, or indicators of the classes."""
    if data.task == "regression":
        Y = ndtri(_ranks(data.y[:, None]).T + 0.5)
    else:
        merged = (rng.permutation(data.n_classes) % _MAX_CLASSES)[data.y]
        Y = merged == np.unique(merged)[: 1 if data.n_classes == 2 else None, None]
    jitter = rng.normal(0, 1e-3, Y.shape)  # so that a perfect fit leaves noise, not rounding error
    return np.asarray(Y + jitter)


def _ranks(X: np.ndarray) -> np.ndarray:
    """Each column's ranks, between -0.5 and 0.5."""
    return (centered_ranks(X) / (~np.isnan(X)).sum(axis=0).clip(1)).astype(np.float32)


def _center(A: np.ndarray, root_w: np.ndarray) -> np.ndarray:
    """Subtract each row's weighted mean, and scale so that least squares is weighted least squares."""
    A = A.astype(np.float32)
    return np.asarray((A - (A @ root_w**2 / (root_w @ root_w))[:, None]) * root_w)


def _unit(A: np.ndarray) -> np.ndarray:
    return np.asarray(A / np.linalg.norm(A, axis=1, keepdims=True).clip(_TINY))


def _selection_frequencies(
    Z: np.ndarray, Y: np.ndarray, root_w: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """The share of the half-samples in which componentwise boosting selects each term.

    All halves take each step together, in one matrix product. A half stops when sqrt(m) of the m terms would
    gain as much as its best one by chance.
    """
    groups = np.arange(len(root_w)) if groups is None else np.unique(groups, return_inverse=True)[1]
    halves = np.array([rng.permutation(groups.max() + 1)[groups] % 2 for _ in range(_PAIRS)], np.float32)
    halves = np.concatenate([halves, 1 - halves])
    intercepts = _unit(halves * root_w)
    means = intercepts @ Z.T
    squares = halves @ (Z**2).T - means**2
    squares[squares < _TINY] = np.inf
    residuals = halves[:, None] * Y - (intercepts @ Y.T)[:, :, None] * intercepts[:, None]
    df = max(1, len(Y) - 1)
    min_share = chdtri(df, len(Z) ** -0.5) / df / halves.sum(axis=1)
    selected, active = np.zeros(means.shape, bool), np.arange(len(halves))
    for _ in range(min(_MAX_STEPS, len(groups) // 2)):
        products = (residuals.reshape(-1, len(groups)) @ Z.T).reshape(len(active), len(Y), len(Z))
        gains = np.einsum("hot,hot->ht", products, products) / squares[active]
        best, each = gains.argmax(axis=1), np.arange(len(active))
        goes_on = gains[each, best] > min_share[active] * (residuals**2).sum(axis=(1, 2))
        steps = _LEARNING_RATE * products[each, :, best] / squares[active, best, None]
        terms = halves[active] * Z[best] - means[active, best, None] * intercepts[active]
        residuals, active = (residuals - steps[:, :, None] * terms[:, None])[goes_on], active[goes_on]
        selected[active, best[goes_on]] = True
        if not len(active):
            break
    return np.asarray(selected.mean(axis=0))


def _test_terms(
    Z: np.ndarray, Y: np.ndarray, root_w: np.ndarray, adjusted: np.ndarray, permutations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Test each term given the other adjusted terms.

    Returns its statistic, how many terms reach that by chance, and the risk that a substitute is real.
    """
    duals = np.linalg.pinv(Z[adjusted].T, rtol=_TINY**0.5)  # each is orthogonal to the other adjusted terms
    residuals, partial = (A - A @ duals.T @ Z[adjusted] for A in (Y, Z))
    gains = _substitute_gains(Z, Y, partial, _unit(duals))
    partial[adjusted] = duals
    partial, rss = _unit(partial), (residuals**2).sum()
    null = np.zeros((len(permutations), len(Z)), np.float32)
    for r in residuals:
        null += (_unit((r / root_w)[permutations] * root_w) @ partial.T) ** 2 * (r @ r)
    chance, explained = null.mean(axis=0).clip(_TINY**2), ((Y @ partial.T) ** 2).sum(axis=0)
    # rss / chance is the effective number of rows: fewer for a term that is constant within groups.
    statistics = explained / (rss + explained * adjusted) * (rss / chance - adjusted.sum() + adjusted)
    risks = np.zeros(len(Z))  # gain * statistic / 2 is a substitute's log likelihood ratio
    risks[adjusted] = expit(logsumexp(gains * statistics[adjusted, None].clip(_TINY) / 2, axis=1))
    return statistics, _expected_false(statistics.clip(0) * chance, null), risks


def _expected_false(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """How many terms reach each observed statistic in an average permutation. Overwrites `null`.

    Each is first squared and divided by its term's sum of squares, or the heavy tails of rare values would
    hide every other term.
    """
    null **= 2
    totals = null.sum(axis=0).clip(_TINY**4)
    null /= -totals  # negative, so that the largest come first
    null.ravel().sort()
    shares = observed**2 / (observed**2 + totals * (1 - 1 / len(null)))  # as one of the permutations
    return np.asarray((1 + np.searchsorted(null.ravel(), -shares, side="right")) / (1 + len(null)))


def _substitute_gains(Z: np.ndarray, Y: np.ndarray, partial: np.ndarray, unique: np.ndarray) -> np.ndarray:
    """How much more each term would explain in each adjusted term's place, relative to what that explains.

    `unique` is the part of each adjusted term that the others lack, and `partial` the part of each term that
    they all lack. The result is -inf but for substitutes: terms that share most of that part, and not all.
    """
    a, b, c = Y @ partial.T, unique @ Z.T, Y @ unique.T
    squares, explained = (partial**2).sum(axis=1) + b**2, (c**2).sum(axis=0)[:, None]
    instead = ((a**2).sum(axis=0) + 2 * b * (c.T @ a) + b**2 * explained) / squares.clip(_TINY)
    is_substitute = (b**2 > 0.5 * squares + _TINY) & (b**2 < 0.999 * squares)
    return np.where(is_substitute, instead / explained - 1, -np.inf)


def _step_up(n_false: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg q-values, from the false discoveries expected among the best 1, 2, 3... features."""
    return np.minimum.accumulate((n_false / np.arange(1, len(n_false) + 1))[::-1])[::-1].clip(max=1)
