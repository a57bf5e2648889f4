"""Scores a chosen subset: refits each evaluating learner on it, and computes each metric."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from fsopt.algorithms.driver import Outcome, front_scores, subsample
from fsopt.algorithms.final_model import decision_thresholds, refit
from fsopt.algorithms.resolve import Setup
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, systematic_sample
from fsopt.experiment.inspection.driver import fit_subset, inspect_fold
from fsopt.experiment.inspection.tally import is_pooled, tally
from fsopt.experiment.record import Record
from fsopt.hashing import seeded_rng
from fsopt.learners.spec import Learner
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import find_metric, model_outputs, score_model, standard_metrics
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation

_MORE_ROWS = "a larger `max_rows` raises that"


class Scorer:
    """Fills in records of one search with the standard metrics, the search's metric and `metrics`."""

    def __init__(self, setup: Setup, data: Dataset, outcome: Outcome, metrics: Iterable[str]) -> None:
        self.data, self._outcome, self._settings, self._seed = data, outcome, setup.settings, setup.seed
        extra = [find_metric(name, data) for name in metrics]
        listed = [*standard_metrics(data), setup.settings.find_metric(data), *extra]
        self._metrics = list({metric.name: metric for metric in listed}.values())

    def on_test_rows(self, record: Record, split: Split, *, inspect: bool, pool: bool) -> None:
        """For the search's learner, `inspect` adds the inspection, and `pool` tallies the predictions."""
        settings, data, outcome, (train, test) = self._settings, self.data, self._outcome, split
        record.n_train, record.n_test, where = len(train), len(test), (record.repeat, record.fold)
        if outcome.front and not pool:  # when pooling, the size curve takes the place of the front's scores
            for point, score in zip(record.front, front_scores(settings, data, split, outcome), strict=True):
                point.score = _finite(score)
        pooled = sorted({m.response for m in self._metrics if pool and is_pooled(m, data.classes is None)})
        for label, learner in evaluators(settings).items():
            model = self._refit(record, learner, train)
            sample = self._test_sample(record, learner, test)
            inputs = settings.recipe(data, learner).inputs(sample.columns(outcome.mask))
            truth, responses = GroundTruth.of(sample), pooled if learner == settings.learner else []
            outputs = {name: model_outputs(model, inputs, name, data.classes) for name in responses}
            record.scores[label] = self._by_name(score_model(self._metrics, model, inputs, truth, **outputs))
            record.tallies |= {name: tally(truth, each, data.y.mean()) for name, each in outputs.items()}
            if inspect and learner == settings.learner:
                rng, earlier_rows = seeded_rng(self._seed, "questions", *where), record.fold * len(test)
                record.inspection = inspect_fold(
                    settings, data, outcome, data.rows(train), sample, model, earlier_rows, rng
                )

    def on_inner_splits(self, record: Record, inner: list[Split]) -> None:
        """Score on the search's validation splits, for `protocol: all_rows`."""
        settings, data, outcome = self._settings, self.data, self._outcome
        record.n_test = data.n_rows
        for point in record.front:
            point.score = _finite(point.search_score)
        for label, learner in evaluators(settings).items():
            recipe = settings.recipe(data, learner)
            chosen, splits = subsample(data.columns(outcome.mask), inner, settings.search_rows(data, recipe))
            params = outcome.params if learner == settings.learner else {}
            validation = Validation(chosen, splits, recipe, self._metrics[0])
            all_columns = np.ones(chosen.n_features, bool)
            record.scores[label] = self._by_name(validation.measure(self._metrics, all_columns, params))

    def _by_name(self, scores: Iterable[float]) -> dict[str, float | None]:
        return {metric.name: _finite(score) for metric, score in zip(self._metrics, scores, strict=True)}

    def _refit(self, record: Record, learner: Learner, train: np.ndarray) -> Pipeline:
        settings, data, mask, params = self._settings, self.data, self._outcome.mask, self._outcome.params
        rng = seeded_rng(self._seed, "refit", record.repeat, record.fold)
        with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
            if learner == settings.learner and decision_thresholds(settings, data) is not None:
                model, rows = fit_subset(settings, data.rows(train), mask, params, rng)
            else:
                model, rows = refit(settings, data, mask, params, rng, learner, rows=train)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            record.notes.append(f"The final {learner.label} model stopped before it converged.")
        if rows < len(train):
            sample = f"a sample of about {settings.refit_rows(settings.recipe(data, learner)):,} rows"
            record.notes.append(f"The final {learner.label} model learnt from {sample}; {_MORE_ROWS}.")
        return model

    def _test_sample(self, record: Record, learner: Learner, test: np.ndarray) -> Dataset:
        """The test rows, or a sample if they exceed twice the learner's limit."""
        default_limit = self._settings.recipe(self.data, learner).kind.test_rows or len(test)
        limit = max(default_limit, self._settings.max_rows or 0)
        if len(test) > 2 * limit:
            rng = seeded_rng(self._seed, "test rows", record.repeat, record.fold)
            test = np.sort(test[systematic_sample(self.data.y[test], limit, rng)])
            sample = f"a sample of {limit:,} rows of each test fold"
            record.notes.append(f"The {learner.label} model was scored on {sample}; {_MORE_ROWS}.")
        return self.data.rows(test)


def evaluators(settings: Settings) -> dict[str, Learner]:
    """The learners that score the chosen subset, by label. Equal labels get parameters or a number added."""
    learners = sorted(settings.evaluate_with or [settings.learner], key=lambda one: one != settings.learner)
    labels, by_label = [learner.label for learner in learners], dict[str, Learner]()
    for label, learner in zip(labels, learners, strict=True):
        params = "".join(f" {key}={value}" for key, value in learner.params.items())
        name = label + params if labels.count(label) > 1 else label
        if by_label.get(name, learner) != learner:  # estimators passed as objects have no listed parameters
            name = f"{name} {len(by_label) + 1}"
        by_label[name] = learner
    return by_label


def _finite(score: float) -> float | None:
    return score if np.isfinite(score) else None
