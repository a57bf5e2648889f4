"""The learner fitted to the chosen features: as it is scored, and calibrated as a user is handed it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.algorithms.resolve import has_rare_class
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.hashing import seeded
from fsopt.learners.blend.rules import describe
from fsopt.learners.calibration import calibrate
from fsopt.learners.recipe import Recipe, weights_classes
from fsopt.learners.spec import Learner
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
    """A scikit-learn pipeline fitted to the features of `mask`, and the number of rows that it learnt from.

    It learns from `rows`, by default all. `params` apply to the search's own learner only. The pipeline takes
    `recipe.inputs(...)` of the selected features or, if `named`, their `frame()`.
    """
    recipe = settings.recipe(data, learner)
    rows = np.arange(data.n_rows) if rows is None else rows
    targets = data.columns(np.zeros_like(mask)).rows(rows)  # so that a long table is copied only once
    chosen = data.columns(mask).rows(rows[sample_rows(targets, settings.refit_rows(recipe), rng)])
    own_params = params if learner in (None, settings.learner) else {}
    return recipe.fitted(chosen, own_params, named=named), chosen.n_rows


def model_notes(recipe: Recipe, params: Mapping[str, Any]) -> list[str]:
    """Sentences on what the final model is made of, where the learner's name does not tell."""
    return [describe(params)] if recipe.kind.blends else []


def is_calibrated(settings: Settings, data: Dataset) -> bool:
    """Named classifiers are. A user's own is left as it is, unless fsopt's class weights have skewed it."""
    return data.classes is not None and (settings.learner.name is not None or _skewed(settings, data))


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
    """As `refit`, and with the same labels; but calibrated, from folds of `data` alone."""
    model, n_rows = refit(settings, data, mask, params, seeded(seed, "refit"), named=named)
    recipe = settings.recipe(data)
    scores = hasattr(model, "decision_function") or hasattr(model, "predict_proba")
    if not (calibrated and scores and is_calibrated(settings, data)) or recipe.kind.calibrated:
        return model, n_rows

    rng, chosen = seeded(seed, "calibration"), data.columns(mask)
    chosen, everything = chosen.rows(sample_rows(chosen, n_rows, rng)), np.ones(chosen.n_features, bool)
    weighted = _skewed(settings, data) or settings.learner.params.get("class_weight") is not None
    model = calibrate(
        model,
        chosen,
        fit=lambda rows: refit(settings, rows, everything, params, rng, named=named)[0],
        inputs=Dataset.frame if named else recipe.inputs,
        move_thresholds=weighted or has_rare_class(data),
        seed=int(rng.integers(2**32)),
    )
    return model, n_rows


def _skewed(settings: Settings, data: Dataset) -> bool:
    recipe = settings.recipe(data)
    return recipe.balanced and weights_classes(recipe.estimator)
