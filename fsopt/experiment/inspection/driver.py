"""Runs the inspection methods of `select` on an outer fold, on the final search or on the saved model."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.algorithms.driver import Outcome
from fsopt.algorithms.final_model import decision_thresholds, final_model, has_class_scores, refit
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.inspection.association import univariate_p_values
from fsopt.experiment.inspection.model_probe import ModelProbe
from fsopt.experiment.inspection.partial_dependence import partial_dependence
from fsopt.experiment.inspection.permutation_importance import permutation_importance
from fsopt.experiment.inspection.prediction_curves import binary_curves, prediction_histogram, weighted_sample
from fsopt.experiment.inspection.record import FinalInspection, FoldInspection, PartialDependence
from fsopt.experiment.inspection.size_curve import SubsetPath
from fsopt.experiment.inspection.substitutes import find_substitutes
from fsopt.experiment.inspection.tally import FoldScore, Tally, is_pooled, tally
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import model_outputs, score_model
from fsopt.scoring.settings import Settings

_MAX_ROWS = 30_000  # the most rows that one method has one model predict
_CALIBRATED_ROWS = 4000  # calibrating takes several fits, so folds skip it once this many rows are tested


def fit_subset(
    settings: Settings, train: Dataset, mask: np.ndarray, params: Mapping[str, Any], rng: np.random.Generator
) -> tuple[Pipeline, int]:
    """A model that predicts the final model's labels. It is calibrated only if its thresholds need that."""
    if decision_thresholds(settings, train) is None:
        return refit(settings, train, mask, params, rng)
    return final_model(settings, train, mask, params, int(rng.integers(2**32)))


def inspect_fold(
    settings: Settings,
    data: Dataset,
    outcome: Outcome,
    train: Dataset,
    test: Dataset,
    model: Pipeline,
    earlier_rows: int,
    rng: np.random.Generator,
) -> FoldInspection:
    """The size curve and the prediction curves of one outer fold, whose chosen subset has this `model`."""
    recipe, metric = settings.recipe(data), settings.find_metric(data)
    test = weighted_sample(test, _MAX_ROWS, rng)
    sample = train.rows(sample_rows(train, 2 * settings.search_rows(data, recipe), rng))

    def measure(mask: np.ndarray, params: dict[str, Any]) -> FoldScore:
        with suppress(Exception):  # an external estimator may refuse a subset in any way
            fitted, _ = fit_subset(settings, sample, mask, params, rng)
            X, truth, summary = recipe.inputs(test.columns(mask)), GroundTruth.of(test), Tally()
            if is_pooled(metric, data.classes is None):
                outputs = model_outputs(fitted, X, metric.response, data.classes)
                summary, score = tally(truth, outputs, data.y.mean()), metric(truth, outputs[None])[0]
            else:
                (score,) = score_model([metric], fitted, X, truth)
            return FoldScore(score=score if np.isfinite(score) else None, tally=summary)
        return FoldScore()

    with warnings.catch_warnings(action="ignore"):
        path = SubsetPath(settings, train, outcome, rng)
        # The fold's model and the baseline have measured the chosen subset and all columns, but on all rows.
        result = FoldInspection(size_curve=path.measured(measure, with_ends=sample.n_rows < train.n_rows))
        X = recipe.inputs(test.columns(outcome.mask))
        if data.classes is None:
            result.histogram = prediction_histogram(data, test, model_outputs(model, X, "prediction", None))
        elif data.n_classes == 2 and has_class_scores(model):
            calibrated = recipe.kind.calibrated or decision_thresholds(settings, train) is not None
            if not calibrated and (calibrated := earlier_rows < _CALIBRATED_ROWS):
                seed = int(rng.integers(2**32))
                model, _ = final_model(settings, train, outcome.mask, outcome.params, seed)
            proba = None
            if calibrated and hasattr(model, "predict_proba"):
                proba = model_outputs(model, X, "probability", data.classes)
            scores = model_outputs(model, X, "rank", data.classes) if proba is None else proba[:, 1]
            result.curves = binary_curves(test, scores, proba)
    return result


def inspect_final_search(
    settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator
) -> FinalInspection:
    """The columns at each point of the size curve, and each kept column's importance and substitutes."""
    recipe, kept = settings.recipe(data), data.columns(outcome.mask)
    kept = kept.rows(sample_rows(kept, 2 * settings.search_rows(data, recipe), rng))
    usable = settings.constraints(data)[0] & ~np.isin(data.names, data.leaks)

    def fit(rows: np.ndarray) -> ModelProbe:
        model, _ = refit(settings, kept, np.ones(kept.n_features, bool), outcome.params, rng, rows=rows)
        return ModelProbe(model, recipe.inputs, recipe.kind.test_rows or _MAX_ROWS)

    with warnings.catch_warnings(action="ignore"):
        path = SubsetPath(settings, data, outcome, rng)
        order = (outcome.mask.cumsum() - 1)[path.order[outcome.mask[path.order]]].tolist()  # among the kept
        substitutes = find_substitutes(data, outcome.mask, usable & ~outcome.mask, rng)
        return FinalInspection(
            size_curve=path.subsets(),
            substitutes=substitutes,
            importances=permutation_importance(fit, kept, order, settings.find_metric(data), rng),
            p_values=dict(zip(kept.names, univariate_p_values(kept), strict=True)),
        )


def inspect_model(
    settings: Settings, kept: Dataset, model: Pipeline, found: FinalInspection, rng: np.random.Generator
) -> dict[str, PartialDependence]:
    """The saved model's partial dependence on its most important columns. `kept` holds the model's columns.

    The columns of a group move together, so only the one that is most related to the target gets a curve.
    """
    by_importance = sorted(found.importances.items(), key=lambda item: -item[1].value)
    groups = dict.fromkeys(tuple(importance.group or [name]) for name, importance in by_importance)
    most_related_first = (sorted(group, key=found.p_values.__getitem__) for group in groups)
    members = [[kept.names.index(name) for name in group] for group in most_related_first]
    probe = ModelProbe(model, Dataset.frame, settings.recipe(kept).kind.test_rows or _MAX_ROWS)
    # CategoricalNB raises on a rounded grid value that it has not seen.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, IndexError):
        return partial_dependence(probe, kept, members, rng)
    return {}
