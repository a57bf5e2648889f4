"""The cross-validated scores of candidates: by a compiled learner if there is one, else by scikit-learn."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed, effective_n_jobs

from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.errors import InputError
from fsopt.learners.compiled import compiled_predictor, has_compiled
from fsopt.learners.fold import Fold, Predictor
from fsopt.learners.recipe import Recipe
from fsopt.scoring.metrics import Metric, measure

Params = Mapping[str, np.ndarray]  # each tuned parameter's value per candidate
FAILED = -np.inf  # the score of a candidate whose fit raises
_OUTPUTS_AT_ONCE = 4_000_000  # candidates times test rows


class Validation:
    """Scores candidates on fixed splits, each prepared once from its own training side."""

    def __init__(
        self,
        data: Dataset,
        splits: list[Split],
        recipe: Recipe,
        metric: Metric,
        tuned: Collection[str] = (),
        n_jobs: int | None = None,
    ) -> None:
        self.data, self.recipe, self.metric, self.tuned = data, recipe, metric, tuned
        self.n_jobs = effective_n_jobs(n_jobs or 1)
        self.first_error: str | None = None
        # A split that trains on one class, as the first ones in time order can, tells nothing about features.
        self.splits = [(a, b) for a, b in splits if len(a) > 1 and len(b) and np.ptp(data.y[a])]
        if not self.splits:
            raise InputError(
                f"{data.name}: too few rows to cross-validate ({data.n_rows} samples); "
                "a fold's training rows would hold one class or value only."
            )

    def __call__(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """The (candidates, splits) scores: NaN where the metric is undefined, FAILED where a fit raises."""
        return self.by_estimator(masks, params) if self._predictors is None else self.by_kernel(masks, params)

    def by_kernel(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """The scores from the compiled learner, where there is one."""
        predictors, formula, (truth, starts, lengths) = self._predictors, self.metric.formula, self._tested
        assert predictors is not None and formula is not None
        if len(masks) > (step := max(1, _OUTPUTS_AT_ONCE // len(truth))):
            parts = (slice(start, start + step) for start in range(0, len(masks), step))
            return np.concatenate(
                [self.by_kernel(masks[s], {name: row[s] for name, row in params.items()}) for s in parts]
            )
        if self.n_jobs == 1 or len(masks) == 1:
            outputs = [predict(masks, params) for predict in predictors]
        else:  # in threads, as predictors keep their warm starts
            tasks = (delayed(predict)(masks, params) for predict in predictors)
            outputs = Parallel(self.n_jobs, require="sharedmem")(tasks)
        if self.metric.name == "accuracy":  # all splits at once, which counts when candidates come singly
            return np.add.reduceat(np.concatenate(outputs, axis=1) == truth, starts, axis=1) / lengths
        scores = np.empty((len(masks), len(outputs)))
        for k, start in enumerate(starts.tolist()):
            scores[:, k] = formula(truth[start : start + lengths[k]], outputs[k], self.data)
        return scores

    def by_estimator(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """The same scores, from scikit-learn's own estimator."""
        candidates = [
            (mask, {name: row[i].item() for name, row in params.items()}) for i, mask in enumerate(masks)
        ]
        shares = np.array_split(np.arange(len(masks)), min(self.n_jobs, len(masks)))
        fixed = (self.data, self.splits, self._prepared, self.recipe, self.metric)
        if len(shares) == 1:
            results = [_fit_and_score(candidates, *fixed)]
        else:
            tasks = (delayed(_fit_and_score)([candidates[i] for i in share], *fixed) for share in shares)
            results = Parallel(self.n_jobs)(tasks)
        self.first_error = self.first_error or next((error for _, error in results if error), None)
        return np.concatenate([scores for scores, _ in results])

    @property
    def compiled(self) -> bool:
        """Whether a compiled learner does the scoring."""
        return self._predictors is not None

    @cached_property
    def _tested(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The targets of all splits' test rows, end to end, and each split's start and length there."""
        lengths = np.array([len(test) for _, test in self.splits])
        return self.data.y[np.concatenate([b for _, b in self.splits])], lengths.cumsum() - lengths, lengths

    @cached_property
    def _prepared(self) -> list[tuple[Any, Any, np.ndarray]]:
        return [self.recipe.prepare(self.data, *split) for split in self.splits]

    @cached_property
    def _predictors(self) -> list[Predictor] | None:
        if not has_compiled(self.recipe.estimator) or self.recipe.encoding != "indicators":
            return None
        if self.metric.formula is None or (self.metric.response == "rank" and self.data.n_classes > 2):
            return None
        predictors = []
        for k in range(len(self.splits)):
            if (predictor := self._predictor(k)) is None:
                return None
            predictors.append(predictor)
        return predictors

    def _predictor(self, k: int) -> Predictor | None:
        """A compiled predictor for split `k`, from masks of features to outputs in the target's units."""
        recipe, (X_train, X_test, owners) = self.recipe, self.recipe.prepare(self.data, *self.splits[k])
        y = self.data.y[self.splits[k][0]]
        mean, spread = (y.mean(), y.std()) if recipe.scale_target else (0, 1)
        fold = Fold(X_train, (y - mean) / spread if recipe.scale_target else y, X_test, self.data.classes)
        tuned = [name.removeprefix(recipe.prefix) for name in self.tuned]
        if not (np.isfinite(X_train).all() and np.isfinite(X_test).all()):
            return None
        estimator = replace(recipe, scale_target=False).learner(replace(self.data, y=y), {})
        compiled = compiled_predictor(estimator, fold, self.metric.response, tuned)
        expand = self.data.categorical.any()
        if compiled is None or not (expand or recipe.prefix or recipe.scale_target):
            return compiled

        def predict(masks: np.ndarray, params: Params) -> np.ndarray:
            values = {name.removeprefix(recipe.prefix): row for name, row in params.items()}
            outputs = compiled(masks.take(owners, axis=1) if expand else masks, values)
            return outputs * spread + mean if recipe.scale_target else outputs

        return predict


def _fit_and_score(
    candidates: list[tuple[np.ndarray, dict[str, Any]]],
    data: Dataset,
    splits: list[Split],
    prepared: list[tuple[Any, Any, np.ndarray]],
    recipe: Recipe,
    metric: Metric,
) -> tuple[np.ndarray, str | None]:
    """The candidates' scores, and the first error that a fit raised."""
    scores, first_error = np.empty((len(candidates), len(splits))), None
    labels, no_rows = data.labels, data.rows(np.arange(0))
    with warnings.catch_warnings(), sklearn.config_context(enable_metadata_routing=False):
        warnings.simplefilter("ignore")  # one line per fit that stops early would drown everything else
        for i, (mask, params) in enumerate(candidates):
            try:
                chosen = no_rows.columns(mask)
                for k, (train, test) in enumerate(splits):
                    X_train, X_test, owners = prepared[k]
                    columns = mask[owners].nonzero()[0]
                    model = recipe.learner(replace(chosen, y=data.y[train]), params)
                    model.fit(X_train.take(columns, axis=1), labels[train])
                    X = X_test.take(columns, axis=1)
                    (scores[i, k],) = measure([metric], model, X, data.y[test], data)
            except Exception as error:
                scores[i], first_error = FAILED, first_error or f"{type(error).__name__}: {error}"
    return scores, first_error
