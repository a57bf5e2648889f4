"""Scores one size by cross-validation, in which each fold has the subset that its own training rows gave."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.algorithms.auto.importances import compress
from fsopt.learners.fold import Predictor
from fsopt.scoring import search_space
from fsopt.scoring.metrics import METRICS, Metric, call_scorer, model_outputs
from fsopt.scoring.problem import Problem, mean_scores
from fsopt.scoring.validation import FAILED, Validation, ignore_warnings

_MEMORY = 0.5  # the weight of earlier sizes in a grid point's record, so that one lucky score does not win


class SizeScore(NamedTuple):
    mask: np.ndarray  # the subset of this size that all rows gave
    fold_masks: np.ndarray
    genes: np.ndarray | None
    params: dict[str, Any]  # those that the learner chose itself
    score: float  # by the metric
    # The size criterion is the mean of these: one for each row if it is smooth, else the folds' scores.
    parts: np.ndarray


class SizeScorer:
    """With `smooth`, the size criterion is R²: of the predictions or, for classes, of the probabilities."""

    def __init__(self, problem: Problem, validation: Validation, *, smooth: bool) -> None:
        self._problem, self._validation, self._metric = problem, validation, validation.metric
        self.smooth = smooth and validation.metric.formula is not None
        if self.smooth and validation.data.classes is not None:
            brier, recipe = METRICS["neg_brier_score"], validation.recipe
            # A compiled learner without probabilities is worth more than they are.
            is_fast = recipe.kind.kernel is None or validation.tunes_itself or _predictors(validation, brier)
            self.smooth = hasattr(recipe.estimator, "predict_proba") and bool(is_fast)
            self._metric = brier if self.smooth else validation.metric
        self._grid, self._point = search_space.grid(problem.n_genes), 0
        self._shortfalls, self._tries = np.zeros((2, len(self._grid)))

    def __call__(self, mask: np.ndarray, fold_masks: np.ndarray, budget: float) -> SizeScore | None:
        """The best of at most `budget` points on the grid of the learner's parameters. None if all fail."""
        tuner, tried = self._validation.tuner, dict[int, SizeScore]()
        params, outputs = ({}, None) if tuner is None else tuner(fold_masks, thorough=False)
        while points := self._untried_neighbours(tried)[: int(min(len(self._grid), budget - len(tried)))]:
            for point in points:
                genes = self._grid[point] if self._problem.n_genes else None
                unscored = SizeScore(mask, fold_masks, genes, params, FAILED, np.array([FAILED]))
                tried[point] = self._score(unscored, outputs)
                self._problem.record(mask, genes, tried[point].score)
            if self._tries.any():  # only the first size climbs far; the others take one step
                break
            self._point = max(tried, key=lambda point: tried[point].parts.mean())
        if not (scored := [point for point, each in tried.items() if each.parts.mean() > FAILED]):
            return None
        criteria = np.array([tried[point].parts.mean() for point in scored])
        self._shortfalls, self._tries = _MEMORY * self._shortfalls, _MEMORY * self._tries
        self._shortfalls[scored] += criteria.max() - criteria
        self._tries[scored] += 1
        self._point = scored[int(np.argmin(self._shortfalls[scored] / self._tries[scored]))]
        return tried[self._point]

    def _untried_neighbours(self, tried: dict[int, SizeScore]) -> list[int]:
        """The present point of the grid, and those that are one step from it along one parameter."""
        distances = np.abs(self._grid - self._grid[self._point]).sum(axis=1).round(9)
        step = distances[distances > 0].min(initial=np.inf)
        near = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= step)]
        return [point for point in near.tolist() if point not in tried]

    def _score(self, unscored: SizeScore, outputs: list[np.ndarray] | None) -> SizeScore:
        """`outputs` are the probabilities or predictions that the learner's tuner gave, if it has one."""
        validation, genes = self._validation, unscored.genes
        has_probabilities = self.smooth
        if outputs is None or genes is not None or validation.metric.formula is None:
            batch = None if genes is None else genes[None]
            tuned = search_space.decode(self._problem.ranges, batch, unscored.mask.sum())
            params = unscored.params | {name: row[0].item() for name, row in tuned.items()}
            if (outputs := self._outputs(unscored.fold_masks, params)) is None:
                return unscored
        else:
            has_probabilities = True
        if has_probabilities:
            folds = validation.score_probabilities(outputs)
        else:
            folds = validation.fold_scorer([each[None] for each in outputs])
        score = float(mean_scores(folds)[0])
        parts = self._r2_by_row(np.concatenate(outputs)) if self.smooth else folds[np.isfinite(folds)]
        is_defined = len(parts) and np.isfinite(parts).all()
        return unscored._replace(score=score, parts=parts) if is_defined else unscored

    def _r2_by_row(self, outputs: np.ndarray) -> np.ndarray:
        """Numbers whose mean is R². For classes that is the Brier skill score."""
        truth, recipe = self._validation.fold_scorer.pooled_truth, self._validation.recipe
        weights = np.ones(len(truth.y)) if truth.weights is None else truth.weights
        if truth.classes is None:
            targets, outputs = compress(truth.y)[:, None], compress(outputs, truth.y)[:, None]
        else:
            targets = np.eye(len(truth.classes))[truth.y]
        if recipe.balanced and not recipe.kind.calibrated:  # its probabilities are those of equal classes
            weights = weights * compute_sample_weight("balanced", truth.y)
        variances = weights @ np.square(targets - np.average(targets, axis=0, weights=weights))
        if recipe.balanced:  # each class counts the same, however rare
            variances = np.where(variances > 0, variances * np.count_nonzero(variances), np.inf)
        else:
            variances = variances.sum() or 1
        return np.asarray(1 - len(weights) * weights * (np.square(outputs - targets) / variances).sum(axis=1))

    def _outputs(self, fold_masks: np.ndarray, params: dict[str, Any]) -> list[np.ndarray] | None:
        """The learner's outputs for each fold's test rows, or None if a fit fails."""
        if self._predictors:
            values = {name: np.array([value]) for name, value in params.items()}
            pairs = zip(self._predictors, fold_masks, strict=True)
            return [predict(mask[None], values)[0] for predict, mask in pairs]
        try:
            with ignore_warnings():
                outputs = [self._estimator_outputs(k, mask, params) for k, mask in enumerate(fold_masks)]
        except Exception as error:  # an external estimator may raise anything
            self._validation.count_fit(error)
            return None
        self._validation.count_fit(None)
        return outputs

    def _estimator_outputs(self, k: int, mask: np.ndarray, params: dict[str, Any]) -> np.ndarray:
        validation, recipe = self._validation, self._validation.recipe
        train, test = (validation.data.columns(mask).rows(rows) for rows in validation.splits[k])
        model, X = recipe.fitted(train, params), recipe.inputs(test)
        if scorer := self._metric.scorer:
            return np.array(call_scorer(scorer, model, X, validation.fold_scorer.fold_truths[k]))
        return model_outputs(model, X, self._metric.response, train.classes)

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return _predictors(self._validation, self._metric)


def _predictors(whole: Validation, metric: Metric) -> list[Predictor]:
    """A compiled predictor for each fold, or none at all."""
    folds = [Validation(whole.data, [split], whole.recipe, metric, whole.tuned) for split in whole.splits]
    predictors = [fold.predictors[0] for fold in folds if fold.predictors]
    whole.fallback_note = next((fold.fallback_note for fold in folds if fold.fallback_note), None)
    return predictors if len(predictors) == len(folds) else []
