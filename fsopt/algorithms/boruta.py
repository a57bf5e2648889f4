"""Boruta (Kursa and Rudnicki 2010): all-relevant feature selection with shadow features.

A shadow is a copy of a feature with its rows shuffled. A feature is relevant if it is more important than the
shadows. The paper counts the wins in a binomial test, but they are not independent: noise that correlates
with the target by chance wins every time. So we use a step-down permutation test (Westfall and Young 1993).
"""

from dataclasses import replace
from math import ceil

import numpy as np
from pydantic import Field

from fsopt.algorithms.discoveries import DiscoverySettings, row_permutations, select_discoveries
from fsopt.data.dataset import Dataset
from fsopt.learners.boosting import Booster
from fsopt.learners.boosting.bins import Bins
from fsopt.learners.fold import Fold
from fsopt.learners.recipe import make_recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection

# The model is kept far from overfitting, which would give the shadows importance. Each split considers only
# some of the columns, so that all columns that can substitute for each other get used.
_BOOSTING = {"learning_rate": 0.05, "max_leaf_nodes": 32, "max_features": 0.25, "early_stopping": False}
# Bounds for min_samples_leaf and max_bins, which are n_rows / 10. Finer trees are slower and find no more.
_LEAF_ROWS, _BINS = (3, 20), (8, 32)
_MIN_SHUFFLES = 19  # fewer would leave the mean importances noisy
_CHECK_EVERY = 10  # shuffles between checks of whether any column can still be confirmed


class BorutaSettings(DiscoverySettings):
    learner: Learner = Learner(name="boosting")
    """The model that scores the subset. Relevance is always tested with gradient boosting."""
    alpha: float = Field(0.05, ge=0.001, le=0.5)
    """The family-wise error rate: the probability of confirming any noise. Time grows with 1 / alpha."""
    trees: int = Field(25, ge=1, le=10_000)
    """The number of boosting iterations in each fit."""


def boruta(problem: Problem, settings: BorutaSettings, rng: np.random.Generator) -> Selection:
    """Keeps every feature that is more important than shuffled copies, even if it is redundant."""
    p_values, importances = relevant_features(problem.data, settings, rng)
    chosen = select_discoveries(problem, p_values, importances, settings.alpha, "family-wise error rate", rng)
    confirmed = [problem.data.names[j] for j in (p_values <= settings.alpha).nonzero()[0]]
    return replace(chosen, details={**chosen.details, "confirmed": confirmed})


def relevant_features(
    data: Dataset, settings: BorutaSettings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's adjusted p-value, and its importance in the model with all features.

    A confirmed feature can hide its substitutes, so the test is repeated on the rest until it confirms none.
    """
    booster, feature_of = _make_booster(data, settings.trees, rng)
    p_values, importances = np.ones(data.n_features), np.zeros(data.n_features)
    while len(columns := (p_values[feature_of] > settings.alpha).nonzero()[0]):
        new_p_values, new_importances = _permutation_test(booster, columns, data, settings.alpha, rng)
        if len(columns) == len(feature_of):
            importances[feature_of] = new_importances
        p_values[feature_of[columns]] = new_p_values
        if new_p_values.min() > settings.alpha:
            break
    return p_values, importances


def _make_booster(data: Dataset, trees: int, rng: np.random.Generator) -> tuple[Booster, np.ndarray]:
    """A gradient boosting model for all rows, and the index of the feature behind each of its columns."""
    recipe, rows = make_recipe(Learner(name="boosting"), data, None, False), np.arange(data.n_rows)
    X, _, feature_of = recipe.prepare(data, rows, rows[:1])
    estimator = recipe.estimator.set_params(
        **_BOOSTING,
        max_iter=trees,
        min_samples_leaf=int(np.clip(data.n_rows // 10, *_LEAF_ROWS)),
        max_bins=int(np.clip(data.n_rows // 10, *_BINS)),
        random_state=int(rng.integers(2**32)),
    )
    fold = Fold(X, data.y, X[:0], data.classes, data.weights, data.categorical[feature_of])
    return Booster(estimator, fold), feature_of


def _permutation_test(
    booster: Booster, columns: np.ndarray, data: Dataset, alpha: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The adjusted p-values of `columns` against the shadows, and their importances."""
    # A column is in the same fit as the shadows that it is compared with, which can double the error rate.
    shuffles, gains = max(_MIN_SHUFFLES, ceil(2 / alpha) - 1), []
    for n_done in range(1, shuffles + 1):
        gains.append(_gains_with_shadows(booster, columns, data, rng))
        if n_done % _CHECK_EVERY == 0 or n_done == shuffles:
            importances, shadows = _relative_importances(np.array(gains))
            counts = 2 * (1 + _count_exceedances(importances, shadows))
            if counts.min() / (1 + shuffles) > alpha:  # more shuffles could not confirm any column
                break
    return (counts / (1 + n_done)).clip(max=1), importances


def _gains_with_shadows(
    booster: Booster, columns: np.ndarray, data: Dataset, rng: np.random.Generator
) -> np.ndarray:
    """The total split gains of `columns`, followed by those of their shadows, from one fit."""
    table, order = booster.bins, rng.permutation(2 * len(columns))  # as equal gains favour the first column
    codes, sources = table.codes[columns], np.tile(columns, 2)[order]
    shadows = codes.take(next(row_permutations(data, rng)), axis=1)  # one permutation keeps correlations
    both = np.concatenate([codes, shadows])[order]
    counts = table.counts[sources] if data.groups is None else None  # groups of unequal size change them
    bins = Bins(both, table.n_train, table.categorical[sources], counts)
    return booster.fit(np.ones(len(order), bool), bins=bins).importances[order.argsort()]


def _relative_importances(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean importance, and its shadow's importance in each shuffle.

    A column with many distinct values gains more by chance, so gains are relative to its shadow's median.
    """
    real, shadows = np.hsplit(gains, 2)
    baseline = np.median(shadows, axis=0) + (shadows[shadows > 0].mean() if shadows.any() else 1)
    return real.mean(axis=0) / baseline, shadows / baseline


def _count_exceedances(importances: np.ndarray, shadows: np.ndarray) -> np.ndarray:
    """For each column, the number of shuffles in which some shadow was at least as important.

    Step-down maxT: shadows of more important columns are left out, and the counts are made monotone.
    """
    order = np.argsort(importances)
    counts = (np.maximum.accumulate(shadows[:, order], axis=1) >= importances[order]).sum(axis=0)
    return np.maximum.accumulate(counts[::-1])[::-1][order.argsort()]
