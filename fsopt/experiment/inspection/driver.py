"""Runs the inspection methods of `select` on an outer fold, on the final search or on the saved model."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.algorithms.driver import Outcome
from fsopt.algorithms.final_model import final_model, has_class_scores, is_calibrated
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.experiment.inspection.model_probe import ModelProbe
from fsopt.experiment.inspection.partial_dependence import partial_dependence
from fsopt.experiment.inspection.permutation_importance import importance_metric, permutation_importance
from fsopt.experiment.inspection.prediction_curves import binary_curves, prediction_histogram, weighted_sample
from fsopt.experiment.inspection.record import (
    BinaryCurves,
    FinalInspection,
    FoldInspection,
    PartialDependence,
)
from fsopt.experiment.inspection.size_curve import SubsetPath
from fsopt.experiment.inspection.substitutes import find_substitutes
from fsopt.scoring.settings import Settings

# The most rows to predict for a fold's permutation importance, for its curves, and for partial dependence.
_IMPORTANCE_ROWS, _CURVE_ROWS, _DEPENDENCE_ROWS = 30_000, 20_000, 12_000
# Calibrating a fold's model takes several fits, so later folds skip it once this many rows have been tested.
_CALIBRATED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class ScoredFold:
    """The model of an outer fold's chosen subset, and its test scores."""

    split: Split
    rows: Dataset  # the test rows that were scored, which may be a sample
    model: Pipeline
    score: float
    front: list[float]  # the test score of each point of the search's front
    earlier_rows: int  # about how many rows the earlier folds of this repeat tested


def inspect_fold(
    settings: Settings, data: Dataset, outcome: Outcome, fold: ScoredFold, rng: np.random.Generator
) -> FoldInspection:
    """The size curve, permutation importance and prediction curves of one outer fold."""
    recipe, test = settings.recipe(data), fold.rows.columns(outcome.mask)
    max_rows = min(_IMPORTANCE_ROWS, recipe.kind.test_rows or _IMPORTANCE_ROWS)
    probe = ModelProbe(fold.model, recipe.inputs, max_rows)
    metric = importance_metric(settings.find_metric(data), data, probe)
    with warnings.catch_warnings(action="ignore"):
        path = SubsetPath(settings, train := data.rows(fold.split[0]), outcome, rng)
        order = (outcome.mask.cumsum() - 1)[path.order()]  # as positions among the chosen columns
        result = FoldInspection(
            size_curve=path.test_scores(data, fold.split, fold.front, fold.score),
            metric=metric.name,
            importances=permutation_importance(probe, train.columns(outcome.mask), test, order, metric, rng),
        )
        if data.classes is None:
            test = test.rows(rng.permutation(test.n_rows)[:_CURVE_ROWS])
            result.histogram = prediction_histogram(data, test, probe.outputs(test, "prediction"))
        elif data.n_classes == 2 and has_class_scores(probe.model):
            test = weighted_sample(test, _CURVE_ROWS, rng)
            if not is_calibrated(settings, data) or recipe.kind.calibrated:
                result.curves = _curves(probe, test, hasattr(probe.model, "predict_proba"))
            elif fold.earlier_rows < _CALIBRATED_ROWS:
                seed = int(rng.integers(2**32))
                model, _ = final_model(settings, train, outcome.mask, outcome.params, seed)
                result.curves = _curves(replace(probe, model=model), test, with_calibration=True)
            else:
                result.curves = _curves(probe, test, with_calibration=False)
    return result


def inspect_final_search(
    settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator
) -> FinalInspection:
    """The columns at each point of the size curve, and the substitutes for each kept column."""
    usable = settings.constraints(data)[0] & ~np.isin(data.names, data.leaks)
    with warnings.catch_warnings(action="ignore"):
        path = SubsetPath(settings, data, outcome, rng)
        substitutes = find_substitutes(data, outcome.mask, usable & ~outcome.mask, rng)
    names = [data.names[j] for j in path.order()]
    return FinalInspection(size_curve=path.subsets(), substitutes={name: substitutes[name] for name in names})


def inspect_model(
    settings: Settings, data: Dataset, model: Pipeline, names: list[str], rng: np.random.Generator
) -> dict[str, PartialDependence]:
    """The saved model's partial dependence on its columns, or on the first of `names` if they are many."""
    kept = data.columns(np.isin(data.names, names))
    positions = {name: j for j, name in enumerate(kept.names)}
    max_rows = min(_DEPENDENCE_ROWS, settings.recipe(data).kind.test_rows or _DEPENDENCE_ROWS)
    probe = ModelProbe(model, Dataset.frame, max_rows)
    # CategoricalNB raises on a rounded grid value that it has not seen.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, IndexError):
        return partial_dependence(probe, kept, [positions[name] for name in names], rng)
    return {}


def _curves(probe: ModelProbe, test: Dataset, with_calibration: bool) -> BinaryCurves | None:
    if not with_calibration:
        return binary_curves(test, probe.outputs(test, "rank"), None)
    probabilities = probe.outputs(test, "probability")
    return binary_curves(test, probabilities[:, 1], probabilities)
