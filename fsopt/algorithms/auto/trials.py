"""Scores one size: each split's own subset, on that split's test rows."""

from functools import cached_property
from math import copysign, sqrt
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.algorithms.auto.ranking import Ranking
from fsopt.learners.blend import as_response
from fsopt.learners.blend.members import as_targets
from fsopt.learners.fold import Predictor
from fsopt.scoring import search_space
from fsopt.scoring.metrics import METRICS, Metric, call_scorer, model_outputs
from fsopt.scoring.problem import Problem, mean_scores
from fsopt.scoring.validation import FAILED, Validation, ignore_warnings

_MEMORY = 0.5  # the weight of earlier sizes in a grid point's record, so that one lucky score does not win


class Trial(NamedTuple):
    """How one size did. `masks` has a row for each split, and last the subset that all rows gave."""

    masks: np.ndarray
    genes: np.ndarray | None
    params: dict[str, Any]  # the blend's
    score: float  # by the metric
    guide: float  # what the size is chosen by: that score, or the smooth one
    error: float  # the guide's standard error


class _Outputs:
    """The learner's outputs for each split's test rows, in the form that a metric takes."""

    def __init__(self, validation: Validation, metric: Metric) -> None:
        self._validation, self.metric = validation, metric

    @cached_property
    def predictors(self) -> list[Predictor] | None:
        """A compiled one for each split, if there is such a thing."""
        whole, predictors = self._validation, []
        for split in whole.splits:
            if (
                own := Validation(whole.data, [split], whole.recipe, self.metric, whole.tuned).predictors
            ) is None:
                return None
            predictors += own
        return predictors

    def __call__(self, masks: np.ndarray, params: dict[str, Any]) -> list[np.ndarray] | None:
        """For a mask per split. None if a fit fails."""
        if self.predictors is not None:
            values = {name: np.array([value]) for name, value in params.items()}
            return [
                predict(mask[None], values)[0] for predict, mask in zip(self.predictors, masks, strict=True)
            ]
        try:
            with ignore_warnings():
                outputs = [self._fitted(k, mask, params) for k, mask in enumerate(masks)]
        except Exception as error:  # whatever the user's estimator raises
            self._validation.count_fit(error)
            return None
        self._validation.count_fit(None)
        return outputs

    def _fitted(self, k: int, mask: np.ndarray, params: dict[str, Any]) -> np.ndarray:
        validation, recipe = self._validation, self._validation.recipe
        train, test = (validation.data.columns(mask).rows(rows) for rows in validation.splits[k])
        model = recipe.pipeline(train, params)
        recipe.fit(model, recipe.inputs(train), train)
        if self.metric.scorer:
            return np.array(
                call_scorer(
                    self.metric.scorer, model, recipe.inputs(test), validation.fold_scorer.fold_truths[k]
                )
            )
        return model_outputs(model, recipe.inputs(test), self.metric.response, train.classes)


class Trials:
    """With `smooth`, the guide is the squared error of the learner's predictions or probabilities."""

    def __init__(self, problem: Problem, validation: Validation, ranking: Ranking, *, smooth: bool) -> None:
        self._problem, self._validation, self._ranking = problem, validation, ranking
        recipe, data = validation.recipe, validation.data
        self._source, self._smooth = _Outputs(validation, validation.metric), smooth
        if smooth and data.classes is not None:
            source = _Outputs(validation, METRICS["neg_brier_score"])
            self._smooth = hasattr(recipe.estimator, "predict_proba") and (
                recipe.kind.kernel is None or recipe.kind.blends or source.predictors is not None
            )  # a compiled learner that gives no probabilities is worth more than they are
            self._source = source if self._smooth else self._source
        self._grid, self._point = search_space.grid(problem.n_genes), 0
        self._shortfalls, self._tries = np.zeros((2, len(self._grid)))

        truth = validation.fold_scorer.pooled_truth
        self._targets = as_targets(truth.y, data.classes)
        self._weights = np.ones(len(truth.y)) if truth.weights is None else truth.weights
        if recipe.balanced and not recipe.kind.blends:  # its probabilities are those of equal classes
            self._weights = self._weights * compute_sample_weight("balanced", truth.y)
        mean = np.average(self._targets, axis=0, weights=self._weights)
        self._spread = float(self._weights @ np.square(self._targets - mean).sum(axis=1)) or 1
        self._n_tested = len(np.unique(np.concatenate([test for _, test in validation.splits])))

    def run(self, masks: np.ndarray, allowance: float) -> Trial | None:
        """The best of at most `allowance` values of the learner's parameters. None if it fails with all."""
        params = self._ranking.blended(masks).params if self._validation.recipe.kind.blends else {}
        tried: dict[int, Trial] = {}
        while points := self._untried_neighbours(tried)[: int(min(len(self._grid), allowance - len(tried)))]:
            tried |= zip(points, self._trials(masks, params, self._grid[points]), strict=True)
            if self._tries.any():  # only the first size climbs far; the others go one step
                break
            self._point = max(tried, key=lambda point: tried[point].guide)
        scored = [point for point, trial in tried.items() if trial.guide > FAILED]
        if not scored:
            return None
        guides = np.array([tried[point].guide for point in scored])
        self._shortfalls, self._tries = _MEMORY * self._shortfalls, _MEMORY * self._tries
        self._shortfalls[scored] += guides.max() - guides
        self._tries[scored] += 1
        self._point = scored[int(np.argmin(self._shortfalls[scored] / self._tries[scored]))]
        return tried[self._point]

    def _untried_neighbours(self, tried: dict[int, Trial]) -> list[int]:
        """The present point of the grid, and those a step from it along one parameter."""
        distances = np.abs(self._grid - self._grid[self._point]).sum(axis=1).round(9)
        step = distances[distances > 0].min(initial=np.inf)
        near = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= step)]
        return [point for point in near.tolist() if point not in tried]

    def _trials(self, masks: np.ndarray, params: dict[str, Any], genes: np.ndarray) -> list[Trial]:
        problem, judge = self._problem, self._validation.fold_scorer
        tuned = search_space.decode(problem.ranges, genes, masks[-1].sum())
        trials = []
        for i, point in enumerate(genes if problem.n_genes else [None]):
            values = {name: row[i].item() for name, row in tuned.items()}
            score, guide, error = FAILED, FAILED, 0.0
            if (outputs := self._outputs(masks, params, values)) is not None:
                folds = judge([self._judged(each)[None] for each in outputs])
                score = float(mean_scores(folds)[0])
                guide, error = (
                    self._closeness(np.concatenate(outputs)) if self._smooth else (score, self._error(folds))
                )
            problem.record(masks[-1], point, score)
            trials.append(Trial(masks, point, params, score, guide, error))
        return trials

    def _outputs(
        self, masks: np.ndarray, params: dict[str, Any], values: dict[str, Any]
    ) -> list[np.ndarray] | None:
        """The learner's outputs for each split's test rows."""
        if not params or values or self._source.metric.formula is None:
            return self._source(masks[:-1], params | values)
        blending, predictions = self._ranking.blending, self._ranking.blended(masks).predictions
        assert blending is not None
        thresholds = blending.priors if self._validation.recipe.balanced else None
        ends = np.cumsum([len(test) for _, test in self._validation.splits])
        return np.split(as_response(predictions, self._source.metric.response, thresholds), ends[:-1])

    def _judged(self, outputs: np.ndarray) -> np.ndarray:
        """One split's outputs in the form that the metric takes."""
        if self._source.metric is self._validation.metric:
            return outputs
        recipe, counts = self._validation.recipe, self._validation.fold_scorer.pooled_truth.class_totals
        thresholds = counts if recipe.balanced and recipe.kind.blends else None
        return as_response(outputs, self._validation.metric.response, thresholds)

    def _closeness(self, predictions: np.ndarray) -> tuple[float, float]:
        """The smooth score, and the standard error of a share of that size.

        For a quantity that is R2. For classes it is the predictions' correlation with them, stretched to run
        from guessing to 1: about the accuracy or AUC, so that a price per feature means the same for all.
        """
        misses = np.square(predictions.reshape(self._targets.shape) - self._targets).sum(axis=1)
        score = 1 - float(self._weights @ misses) / self._spread
        if not np.isfinite(score):
            return FAILED, 0.0
        if n_classes := self._validation.data.n_classes:
            score = (1 + (n_classes - 1) * copysign(sqrt(abs(score)), score)) / n_classes
        return score, sqrt(max(0, score * (1 - score)) / self._n_tested)

    def _error(self, folds: np.ndarray) -> float:
        """The standard error of the mean of the folds' scores. Repeats draw on the same rows."""
        scores = folds[np.isfinite(folds)]
        independent = len(scores) * self._n_tested / len(self._targets)
        return float(scores.std() / np.sqrt(independent - 1)) if independent > 1 else 0.0
