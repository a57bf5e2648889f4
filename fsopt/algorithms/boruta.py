"""Boruta (Kursa and Rudnicki 2010): a feature is relevant if it beats shuffled copies, its shadows.

The paper counts a feature's wins as independent trials. They are not: noise that resembles the target by
chance wins every time. Here the shadows serve a permutation test instead (Westfall and Young 1993).
"""

from math import ceil

import numpy as np
from pydantic import Field

from fsopt.data.dataset import Dataset
from fsopt.learners.boosting import Booster
from fsopt.learners.boosting.bins import Bins
from fsopt.learners.fold import Fold
from fsopt.learners.recipe import make_recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

# Boosting that stops well short of fitting the noise, which would credit the shadows. Each leaf sees only
# some columns, so that those which stand in for each other all get a turn.
_MODEL = {
    "learning_rate": 0.05,
    "max_leaf_nodes": 32,
    "max_features": 0.25,
    "early_stopping": False,
}
# Each is a tenth of the rows, within these limits. Anything finer costs time and finds no more.
_LEAF_ROWS, _BINS = (3, 20), (8, 32)
_FEWEST_SHUFFLES = 19  # fewer would leave the mean importances noisy
_LOOK_EVERY = 10  # shuffles, to see whether any column can still be confirmed


class BorutaSettings(Settings):
    learner: Learner = Learner(name="boosting")
    """The model that scores the subset. Relevance is always judged by boosting."""
    alpha: float = Field(0.05, ge=0.001, le=0.5)
    """The chance of confirming any feature that is noise. Time grows with 1 / alpha."""
    trees: int = Field(25, ge=1, le=10_000)
    """Rounds of boosting in each fit."""


def boruta(problem: Problem, settings: BorutaSettings, rng: np.random.Generator) -> Selection:
    """Keeps every feature that tells more about the target than noise does, stand-ins included."""
    data = problem.data
    confirmed, importances = relevant_features(data, settings, rng)
    (mask,) = problem.repair(problem.constraints.whole(confirmed[None]), rng, importances)
    if not confirmed.any():
        problem.notes.append("boruta confirmed no feature: those that it kept cannot be told from noise.")
    elif (confirmed & ~mask).any():
        problem.notes.append("boruta confirmed more features than the constraints allow it to keep.")
    if data.groups is not None or data.times is not None:
        problem.notes.append("boruta takes the rows to be independent, so here it may confirm noise.")
    return Selection(mask, details={"confirmed": [data.names[j] for j in confirmed.nonzero()[0]]})


def relevant_features(
    data: Dataset, settings: BorutaSettings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the confirmed features, and every feature's importance beside all the others.

    Confirmed features can hide their stand-ins, so the rest are tried again without them until none is added.
    """
    booster, owners = _booster(data, settings.trees, rng)
    confirmed, importances = np.zeros(data.n_features, bool), np.zeros(data.n_features)
    while len(columns := (~confirmed[owners]).nonzero()[0]):
        beats, found = _test(booster, columns, settings.alpha, rng)
        if not confirmed.any():
            importances[owners] = found
        if not beats.any():
            break
        confirmed[owners[columns[beats]]] = True
    return confirmed, importances


def _booster(data: Dataset, trees: int, rng: np.random.Generator) -> tuple[Booster, np.ndarray]:
    """Boosting on all rows, and the feature behind each of its columns."""
    recipe, rows = make_recipe(Learner(name="boosting"), data, None, False), np.arange(data.n_rows)
    X, _, owners = recipe.prepare(data, rows, rows[:1])
    estimator = recipe.estimator.set_params(
        **_MODEL,
        max_iter=trees,
        min_samples_leaf=int(np.clip(data.n_rows // 10, *_LEAF_ROWS)),
        max_bins=int(np.clip(data.n_rows // 10, *_BINS)),
        random_state=int(rng.integers(2**32)),
    )
    return Booster(
        estimator, Fold(X, data.y, X[:0], data.classes, data.weights, data.categorical[owners])
    ), owners


def _test(
    booster: Booster, columns: np.ndarray, alpha: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Which of some columns beat their shadows, and their importances."""
    # A column is fitted beside the shadows that it is compared with, which can double the rate of errors.
    level = alpha / 2
    shuffles, gains = max(_FEWEST_SHUFFLES, ceil(1 / level) - 1), []
    for done in range(1, shuffles + 1):
        gains.append(_gains_beside_shadows(booster, columns, rng))
        if done % _LOOK_EVERY == 0 or done == shuffles:
            importances, shadows = _scaled(np.array(gains))
            beats = (1 + _times_matched(importances, shadows)) / (1 + shuffles) <= level
            if not beats.any():  # further shuffles could only match them more often
                break
    return beats, importances


def _gains_beside_shadows(booster: Booster, columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The gains of some columns and then of their shadows, in one fit."""
    table, order = booster.bins, rng.permutation(2 * len(columns))  # shuffled, as ties go to the first column
    codes, sources = table.codes[columns], np.tile(columns, 2)[order]
    shadows = codes.take(rng.permutation(table.n_train), axis=1)  # together, to keep their correlations
    both = np.concatenate([codes, shadows])[order]
    bins = Bins(both, table.n_train, table.categorical[sources], table.counts[sources])
    return booster.fit(np.ones(len(order), bool), bins=bins).importances[order.argsort()]


def _scaled(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean importance, and its shadow's in each shuffle.

    A column of many values gains more by chance, so gains are divided by what the shadow usually gets.
    """
    real, shadows = np.hsplit(gains, 2)
    usual = np.median(shadows, axis=0) + (shadows[shadows > 0].mean() if shadows.any() else 1)
    return real.mean(axis=0) / usual, shadows / usual


def _times_matched(importances: np.ndarray, shadows: np.ndarray) -> np.ndarray:
    """In how many shuffles a shadow matched each column, leaving out those of more important columns.

    No column is counted as matched less often than a more important one.
    """
    rising = np.argsort(importances)
    matched = (np.maximum.accumulate(shadows[:, rising], axis=1) >= importances[rising]).sum(axis=0)
    return np.maximum.accumulate(matched[::-1])[::-1][rising.argsort()]
