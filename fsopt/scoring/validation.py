"""Inner cross-validation of candidates, with a compiled learner if there is one, or else scikit-learn."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator

from fsopt.data.dataset import Dataset, take_columns
from fsopt.data.splits import Split
from fsopt.errors import InputError
from fsopt.learners.external.input_formats import input_tags
from fsopt.learners.fold import Fold, Predictor, Tuner, as_response, in_batches
from fsopt.learners.global_config import default_sklearn_config
from fsopt.learners.introspection import param_error
from fsopt.learners.leave_one_out import left_out_groups, left_out_scaling
from fsopt.learners.recipe import Recipe
from fsopt.learners.support import Unsupported
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import Metric, call_scorer, model_outputs

Params = Mapping[str, np.ndarray]  # each tuned parameter's value per candidate
FAILED = -np.inf  # the score of a candidate whose fit raises
_MIN_FITS_TO_ABORT = 200  # until this many fits, the search may still move away from subsets that fail
_MAX_BATCH_OUTPUTS = 4_000_000  # candidates times test rows, times classes for probabilities
_MOST_PREPARED = 2**26  # cells over all leave-one-out splits; each copy takes half a gigabyte


class Validation:
    """Scores candidates on fixed splits. Preprocessing is fitted once per split, on its training rows."""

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
        self.fallback_note: str | None = None  # why the compiled learner, once asked for, is not used
        self._tried = self._failed = 0  # counts of candidates
        # Skip splits whose training target is constant, as can happen in early time-series folds.
        counted = np.ones(data.n_rows, dtype=bool) if data.weights is None else data.weights > 0
        self.splits = [(a, b) for a, b in splits if len(b) and np.diff(data.y[a[counted[a]]]).any()]
        if not self.splits:
            raise InputError(
                f"{data.name}: too few rows to cross-validate ({data.n_rows} samples); "
                "a fold's training rows would hold one class or value only."
                + ("" if counted.all() else " Rows of weight 0 do not count.")
            )
        self.fold_scorer = FoldScorer(metric, data, [test for _, test in self.splits])

    @default_sklearn_config()
    def __call__(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """Return (candidates, folds) scores: NaN where the metric is undefined, FAILED where a fit raises.

        If the splits are too small for the metric, their predictions are pooled and scored as one fold.
        """
        if self.compiled:
            # A metric may refuse some predictions, as Poisson deviance does negative ones. Scoring one
            # candidate at a time then tells which of them failed.
            with suppress(InputError):
                scores = self.score_compiled(masks, params)
                self._tried += len(masks)
                return scores
        return self.score_with_estimator(masks, params)

    def count_fit(self, error: Exception | None) -> None:
        """Count a fit that an algorithm ran itself, and the exception that it raised, if any."""
        self._tried, self._failed = self._tried + 1, self._failed + (error is not None)
        if error is not None:
            self.first_error = self.first_error or f"{type(error).__name__}: {error}"

    def columns(self, features: np.ndarray) -> "Validation":
        """A copy that is restricted to the features of this mask."""
        data = self.data.columns(features)
        return Validation(data, self.splits, self.recipe, self.metric, self.tuned, self.n_jobs)

    @property
    def compiled(self) -> bool:
        """Whether a compiled learner does the scoring."""
        return self.predictors is not None

    def score_compiled(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """Score candidates with the compiled learner, which must exist."""
        assert self.predictors is not None
        width = len(self.fold_scorer.pooled_truth.y) * (
            1 if self.metric.response == "prediction" else self.data.n_classes
        )
        if len(masks) > (step := max(1, _MAX_BATCH_OUTPUTS // width)):
            return in_batches(self.score_compiled, masks, params, step)
        if self.n_jobs == 1 or len(masks) == 1:
            return self.fold_scorer([predict(masks, params) for predict in self.predictors])
        tasks = (delayed(predict)(masks, params) for predict in self.predictors)
        # Threads, unlike processes, preserve the predictors' warm starts.
        return self.fold_scorer(Parallel(self.n_jobs, require="sharedmem")(tasks))

    def score_with_estimator(self, masks: np.ndarray, params: Params) -> np.ndarray:
        """Score candidates by fitting the scikit-learn estimator."""
        candidates = [
            (mask, {name: row[i].item() for name, row in params.items()}) for i, mask in enumerate(masks)
        ]
        chunks = np.array_split(np.arange(len(masks)), min(self.n_jobs, len(masks)))
        score = delayed(self._fitter.score_each)
        tasks = (score([candidates[i] for i in chunk], self.fold_scorer) for chunk in chunks)
        results = Parallel(self.n_jobs if len(chunks) > 1 else 1)(tasks)
        self.first_error = self.first_error or next((error for _, error in results if error), None)
        scores = np.concatenate([scores for scores, _ in results])
        self._tried, self._failed = self._tried + len(scores), self._failed + (scores[:, 0] == FAILED).sum()
        if self._tried >= _MIN_FITS_TO_ABORT:
            self.check_failure_rate()
        return scores

    def check_failure_rate(self) -> None:
        """Raise InputError if most fits have failed, as the best remaining subset would then mean little."""
        if self._failed > self._tried / 2:
            raise InputError(
                f"The learner could not be fitted to {self._failed:,} of {self._tried:,} subsets: "
                f"{self.first_error}\nIf it needs certain columns or a number of them, set `keep`, "
                "`drop` or `min_features`."
            )

    def measure(self, metrics: Sequence[Metric], mask: np.ndarray, params: Mapping[str, Any]) -> list[float]:
        """One candidate's mean score by each metric, from the scikit-learn estimator."""
        scorers = [FoldScorer(metric, self.data, [test for _, test in self.splits]) for metric in metrics]
        with ignore_warnings():
            return [float(np.nanmean(scores)) for scores in self._fitter.score(mask, params, scorers)]

    @cached_property
    def _fitter(self) -> "_Fitter":
        return _Fitter(self.data, self.splits, self.recipe)

    @cached_property
    def predictors(self) -> list[Predictor] | None:
        if self.recipe.kind.kernel is None:
            return None
        try:
            return self._predictors()
        except ValueError as error:  # scikit-learn's helpers raise it too, as for invalid class weights
            reason = error if isinstance(error, Unsupported) else f"these settings ({error})"
            self.fallback_note = (
                f"The compiled learner does not support {reason}, so the search fitted the estimator to "
                "each candidate, which is much slower."
            )
            return None

    def _predictors(self) -> list[Predictor]:
        """One predictor per split, or a single one for all if the learner has that path for leave-one-out."""
        if error := param_error(self.recipe.estimator):
            raise ValueError(error)
        if self.recipe.encoding == "native":
            raise Unsupported("an estimator object that does its own encoding")
        if self.metric.formula is None:
            raise Unsupported("a custom scorer")
        rows, tested = np.arange(self.data.n_rows), np.concatenate([test for _, test in self.splits])
        has_fast_path = hasattr(self.recipe.kind.module, "left_out_predictor")
        if has_fast_path and (groups := left_out_groups(self.splits, len(rows))) is not None:
            with suppress(Unsupported):
                predict = self._predictor(rows, rows, groups)
                return [lambda masks, params: predict(masks, params)[:, tested]]
        if not _fit_in_memory(self.data, self.splits):
            raise Unsupported("leave-one-out on a table this large")
        return [self._predictor(*split) for split in self.splits]

    @property
    def tunes_itself(self) -> bool:
        return hasattr(self.recipe.kind.module, "tuner")

    @cached_property
    def tuner(self) -> Tuner | None:
        """The learner's way to choose its parameters on these splits, if it has one in place of a grid."""
        if not self.tunes_itself:
            return None
        truth = self.fold_scorer.pooled_truth
        return self.recipe.kind.module.tuner(
            self.recipe.learner(self.data, {}),
            (self.fold(*split)[0] for split in self.splits),
            [fold.y for fold in self.fold_scorer.fold_truths],
            np.ones(len(truth.y)) if truth.weights is None else truth.weights,
        )

    def score_probabilities(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """One candidate's (1, folds) scores, from each fold's probabilities or predicted values."""
        # Calibrated probabilities are not skewed by class weights, which then move the thresholds.
        moved, responses = self.recipe.balanced and self.recipe.kind.calibrated, []
        for probabilities, (train, _) in zip(outputs, self.splits, strict=True):
            thresholds = GroundTruth.of(self.data, train).class_totals.clip(1e-9) if moved else 1
            responses.append(as_response(probabilities, self.metric.response, thresholds)[None])
        return self.fold_scorer(responses)

    def fold(self, train: np.ndarray, test: np.ndarray) -> tuple[Fold, np.ndarray]:
        """Preprocess a split for a compiled learner. Also return the feature index of each encoded column."""
        data, recipe = self.data, self.recipe
        X_train, X_test, feature_of = recipe.prepare(data, train, test)
        weights = data.weights[train] if data.weights is not None and recipe.takes_weights else None
        codes = data.categorical[feature_of] if recipe.encoding == "codes" else None
        groups = None if data.groups is None else data.groups[train]
        return Fold(X_train, data.y[train], X_test, data.classes, weights, codes, groups), feature_of

    def _predictor(self, train: np.ndarray, test: np.ndarray, groups: np.ndarray | None = None) -> Predictor:
        """Build the compiled predictor for one split, which maps masks to outputs in the target's units.

        With `groups`, both sides hold all rows, and each group is predicted from the other groups only.
        """
        data, recipe, y = self.data, self.recipe, self.data.y[train]
        fold, feature_of = self.fold(train, test)
        if not input_tags(recipe.estimator).allow_nan and np.isnan(fold.X_train.sum() + fold.X_test.sum()):
            raise Unsupported("missing values")
        mean, std = (y.mean(), y.std()) if recipe.scale_target else (0, 1)
        if recipe.scale_target:
            fold = replace(fold, y_train=(y - mean) / std)
        tuned = [name.removeprefix(recipe.prefix) for name in self.tuned]
        estimator = replace(recipe, scale_target=False).learner(replace(data, y=y), {})
        response = self.metric.response
        if response == "rank" and data.n_classes > 2 and hasattr(estimator, "predict_proba"):
            response = "probability"  # as in `model_outputs`
        if groups is None:
            compiled = self.recipe.kind.module.predictor(estimator, fold, response, tuned)
        else:
            left_out = left_out_scaling(recipe, fold.X_train, ~data.categorical[feature_of], groups)
            compiled = self.recipe.kind.module.left_out_predictor(estimator, fold, left_out, response, tuned)
        expand = not np.array_equal(feature_of, np.arange(data.n_features))
        if not (expand or recipe.prefix or recipe.scale_target):
            return compiled

        def predict(masks: np.ndarray, params: Params) -> np.ndarray:
            values = {name.removeprefix(recipe.prefix): row for name, row in params.items()}
            outputs = compiled(masks.take(feature_of, axis=1) if expand else masks, values)
            return outputs * std + mean if recipe.scale_target else outputs

        return predict


class FoldScorer:
    """Applies a metric to out-of-fold outputs: fold by fold, or pooled if the folds are too small."""

    def __init__(self, metric: Metric, data: Dataset, tests: Sequence[np.ndarray]) -> None:
        self.metric, self.pooled_truth = metric, GroundTruth.of(data, np.concatenate(tests))
        self.fold_truths = [GroundTruth.of(data, test) for test in tests]
        self._pooled = metric.needs_pooling(self.fold_truths)
        self._defined = np.array([metric.defined(truth) for truth in self.fold_truths])
        self._lengths = np.array([len(test) for test in tests])
        self._starts = self._lengths.cumsum() - self._lengths
        self.n_folds = 1 if self._pooled else len(tests)

    def __call__(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return (candidates, folds) scores, from the outputs of all test rows in any number of chunks.

        For a custom scorer, `outputs` already holds the scores, one array per split.
        """
        metric = self.metric
        if metric.formula is None:
            # A scorer cannot be pooled, so folds with a constant target are skipped, unless none varies.
            return np.where(self._defined | ~self._defined.any(), np.stack(outputs, axis=1), np.nan)
        joined = np.concatenate(outputs, axis=1)
        if self._pooled:
            return metric(self.pooled_truth, joined)[:, None]
        if metric.by_row and self.pooled_truth.weights is None:  # fast path for single candidates
            by_row = metric.formula(self.pooled_truth, joined)
            return np.add.reduceat(by_row, self._starts, axis=1) / self._lengths
        scores = np.full((len(outputs[0]), self.n_folds), np.nan)
        for k in self._defined.nonzero()[0].tolist():
            values = metric.formula(self.fold_truths[k], joined[:, self._starts[k] :][:, : self._lengths[k]])
            scores[:, k] = self.fold_truths[k].mean(values) if metric.by_row else values
        return scores


class _Fitter:
    """Fits the scikit-learn estimator on each split. Unlike a compiled predictor, it can be pickled."""

    def __init__(self, data: Dataset, splits: list[Split], recipe: Recipe) -> None:
        self.data, self.splits, self.recipe = data, splits, recipe
        self.prepared = [recipe.prepare(data, *s) for s in splits] if _fit_in_memory(data, splits) else None

    def score_each(
        self, candidates: list[tuple[np.ndarray, dict[str, Any]]], fold_scorer: FoldScorer
    ) -> tuple[np.ndarray, str | None]:
        """The candidates' scores, and the first error that a fit raised."""
        scores, first_error = np.empty((len(candidates), fold_scorer.n_folds)), None
        with ignore_warnings():
            for i, (mask, params) in enumerate(candidates):
                try:
                    (scores[i],) = self.score(mask, params, [fold_scorer])
                except Exception as error:  # an external estimator may raise anything
                    scores[i], first_error = FAILED, first_error or f"{type(error).__name__}: {error}"
        return scores, first_error

    def score(
        self, mask: np.ndarray, params: Mapping[str, Any], scorers: Sequence[FoldScorer]
    ) -> list[np.ndarray]:
        """One candidate's per-fold scores from each of the fold scorers."""
        outputs: list[list[np.ndarray]] = [[] for _ in scorers]
        for k, (model, X) in enumerate(self._models(mask, params)):
            for fold_scorer, collected in zip(scorers, outputs, strict=True):
                if scorer := fold_scorer.metric.scorer:
                    collected.append(np.array([call_scorer(scorer, model, X, fold_scorer.fold_truths[k])]))
                else:
                    collected.append(
                        model_outputs(model, X, fold_scorer.metric.response, self.data.classes)[None]
                    )
        return [fold_scorer(collected)[0] for fold_scorer, collected in zip(scorers, outputs, strict=True)]

    def _models(self, mask: np.ndarray, params: Mapping[str, Any]) -> Iterator[tuple[BaseEstimator, Any]]:
        """For each split, the fitted estimator and its test inputs."""
        data, chosen = self.data, self.data.rows(np.arange(0)).columns(mask)
        prepared: Iterable[tuple[Any, Any, np.ndarray]] | None = self.prepared
        if prepared is None:
            data, mask = data.columns(mask), mask[mask]
            prepared = (self.recipe.prepare(data, *split) for split in self.splits)
        for (train, _), (X_train, X_test, feature_of) in zip(self.splits, prepared, strict=True):
            columns = mask[feature_of].nonzero()[0]
            by_row = {key: getattr(data, key) for key in ("y", "weights", "groups", "times")}
            subset = replace(chosen, **{key: row[train] for key, row in by_row.items() if row is not None})
            model = self.recipe.learner(subset, params)
            self.recipe.fit(model, take_columns(X_train, columns), subset)
            yield model, take_columns(X_test, columns)


def _fit_in_memory(data: Dataset, splits: list[Split]) -> bool:
    """Whether every split's preprocessed data can be cached. Leave-one-out has a split for each row."""
    return 2 * len(splits) <= data.n_rows or len(splits) * data.X.size <= _MOST_PREPARED


def ignore_warnings() -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore")  # a convergence warning per fit would flood the output
