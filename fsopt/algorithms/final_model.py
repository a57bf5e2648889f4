"""The final model: the learner refitted to the selected features, with probability calibration for users."""

from collections.abc import Mapping
from functools import partial
from math import comb, log
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from fsopt.algorithms.filters.rankings import anova
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.hashing import seeded_rng
from fsopt.learners.calibration import (
    fit_calibration,
    out_of_fold,
    score_method,
    with_calibration,
    with_thresholds,
)
from fsopt.learners.recipe import Recipe, supports_class_weight
from fsopt.learners.spec import Learner
from fsopt.scoring.metrics import has_rare_class
from fsopt.scoring.settings import Settings

_HARMLESS_SHARE = 0.9  # if this much of a calibration's slope is certain to be real, all of it is kept


def refit(
    settings: Settings,
    data: Dataset,
    mask: np.ndarray,
    params: Mapping[str, Any],
    rng: np.random.Generator,
    learner: Learner | None = None,
    *,
    rows: np.ndarray | None = None,
    named: bool = False,
) -> tuple[Pipeline, int]:
    """A scikit-learn pipeline fitted to the features of `mask`, and its number of training rows.

    It is trained on `rows`, by default all. `params` apply only if `learner` is the one that the search used.
    The pipeline takes `recipe.inputs(...)` of the selected features or, if `named`, their `frame()`.
    """
    recipe = settings.recipe(data, learner)
    rows = np.arange(data.n_rows) if rows is None else rows
    targets = data.columns(np.zeros_like(mask)).rows(rows)  # so that a long table is copied only once
    chosen = data.columns(mask).rows(rows[sample_rows(targets, settings.refit_rows(recipe), rng)])
    tuned_params = params if learner in (None, settings.learner) else {}
    return recipe.fitted(chosen, tuned_params, named=named), chosen.n_rows


def model_notes(recipe: Recipe, params: Mapping[str, Any]) -> list[str]:
    """Notes that describe the final model, where the learner's name is not enough."""
    return [recipe.estimator.describe(params)] if hasattr(recipe.estimator, "describe") else []


def is_calibrated(settings: Settings, data: Dataset) -> bool:
    """Built-in classifiers are calibrated. An external one is only if fsopt gave it class weights."""
    recipe = settings.recipe(data)
    is_reweighted = recipe.balanced and supports_class_weight(recipe.estimator)
    return data.classes is not None and (settings.learner.name is not None or is_reweighted)


def has_class_scores(model: BaseEstimator) -> bool:
    """Whether a classifier gives decision values or probabilities, as ROC curves and calibration need."""
    return hasattr(model, "decision_function") or hasattr(model, "predict_proba")


def final_model(
    settings: Settings,
    data: Dataset,
    mask: np.ndarray,
    params: Mapping[str, Any],
    seed: int,
    *,
    named: bool = False,
    calibrated: bool = True,
    max_slope: float | None = None,
) -> tuple[Pipeline, int]:
    """As `refit`, but calibrated by cross-validation on `data` alone.

    It predicts the same labels, unless `decision_thresholds` gives it others. A calibrated model has the
    attribute `max_slope_`. Pass that on to get the same model from a table that lacks the dropped features.
    """
    model, n_rows = refit(settings, data, mask, params, seeded_rng(seed, "refit"), named=named)
    recipe = settings.recipe(data)
    if not (calibrated and has_class_scores(model)):
        return model, n_rows
    if is_calibrated(settings, data) and not recipe.kind.calibrated:
        rng = seeded_rng(seed, "calibration")
        sample = data.rows(sample_rows(data, n_rows, rng)) if n_rows < data.n_rows else data
        model = _calibrated(model, settings, sample, mask, params, rng, named, max_slope)
    if (thresholds := decision_thresholds(settings, data)) is not None:
        model.steps[-1] = (model.steps[-1][0], with_thresholds(model[-1], thresholds))
    return model, n_rows


def _calibrated(
    model: Pipeline,
    settings: Settings,
    data: Dataset,
    mask: np.ndarray,
    params: Mapping[str, Any],
    rng: np.random.Generator,
    named: bool,
    max_slope: float | None,
) -> Pipeline:
    """Calibrate the model on out-of-fold scores, allowing for the optimism of having chosen its features."""
    inputs, method = Dataset.frame if named else settings.recipe(data).inputs, score_method(model)
    chosen, seed = data.columns(mask), int(rng.integers(2**32))

    def scores(train: Dataset, test: Dataset, subset: np.ndarray) -> np.ndarray:
        return getattr(refit(settings, train, subset, params, rng, named=named)[0], method)(
            inputs(test.columns(subset))
        )

    def scores_after_selecting(train: Dataset, test: Dataset) -> np.ndarray:
        return scores(train, test, np.argsort(np.argsort(-anova(train, rng))) < chosen.n_features)

    rows, outputs = out_of_fold(chosen, partial(scores, subset=mask[mask]), seed)
    if not len(rows):  # every training fold lacks a class, so fall back on in-sample scores
        rows, outputs = np.arange(data.n_rows), getattr(model, method)(inputs(chosen))
    calibration = fit_calibration(data, rows, outputs, method)
    # The luckiest of all subsets of this size gains at most about the logarithm of their number. The rest of
    # the gain is real, and so is that share of the slope (van Houwelingen's heuristic shrinkage).
    real_share = 1 - log(comb(data.n_features, chosen.n_features)) / max(calibration.gain, 1e-9)
    if max_slope is None and real_share < _HARMLESS_SHARE and settings.learner.name is not None:
        # That bound is severe. The slope that holds when each fold selects anew is real too.
        reselected = out_of_fold(data, scores_after_selecting, seed)
        honest = fit_calibration(data, *reselected, method).slope if len(reselected[0]) else 0
        max_slope = max(real_share * calibration.slope, honest)
    if max_slope is not None and max_slope < calibration.slope:
        calibration = fit_calibration(data, rows, outputs, method, max_slope)
    examples = chosen.rows(np.unique(data.y, return_index=True)[1])
    model = with_calibration(model, calibration, inputs(examples), examples.labels)
    model.max_slope_ = max_slope
    return model


def decision_thresholds(settings: Settings, data: Dataset) -> np.ndarray | None:
    """A threshold for each class with rows, if the final model is not to predict the learner's own labels.

    That is when `threshold` is set, or when a class is rare and the metric takes no notice of labels. The
    classes' shares are then the thresholds, which gives the best balanced accuracy.
    """
    if threshold := settings.decision_threshold:
        return np.where(np.arange(2) == data.positive, threshold, 1 - threshold)
    if (
        is_calibrated(settings, data)
        and has_rare_class(data)
        and settings.find_metric(data).response != "prediction"
    ):
        return np.asarray(np.bincount(data.y, data.weights)[np.unique(data.y)].clip(1e-9))
    return None
