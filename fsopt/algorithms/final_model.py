"""The final model: the learner refitted to the selected features, with probability calibration for users."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.hashing import seeded_rng
from fsopt.learners.calibration import calibrate, with_thresholds
from fsopt.learners.recipe import Recipe, supports_class_weight
from fsopt.learners.spec import Learner
from fsopt.scoring.metrics import has_rare_class
from fsopt.scoring.settings import Settings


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
    return data.classes is not None and (settings.learner.name is not None or _is_reweighted(settings, data))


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
) -> tuple[Pipeline, int]:
    """As `refit`, but calibrated by cross-validation on `data` alone.

    It predicts the same labels, unless `decision_thresholds` gives it others.
    """
    model, n_rows = refit(settings, data, mask, params, seeded_rng(seed, "refit"), named=named)
    recipe = settings.recipe(data)
    if not (calibrated and has_class_scores(model)):
        return model, n_rows
    if is_calibrated(settings, data) and not recipe.kind.calibrated:
        rng, chosen = seeded_rng(seed, "calibration"), data.columns(mask)
        chosen, everything = chosen.rows(sample_rows(chosen, n_rows, rng)), np.ones(chosen.n_features, bool)
        model = calibrate(
            model,
            chosen,
            fit=lambda rows: refit(settings, rows, everything, params, rng, named=named)[0],
            inputs=Dataset.frame if named else recipe.inputs,
            seed=int(rng.integers(2**32)),
        )
    if (thresholds := decision_thresholds(settings, data)) is not None:
        model.steps[-1] = (model.steps[-1][0], with_thresholds(model[-1], thresholds))
    return model, n_rows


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


def _is_reweighted(settings: Settings, data: Dataset) -> bool:
    recipe = settings.recipe(data)
    return recipe.balanced and supports_class_weight(recipe.estimator)
