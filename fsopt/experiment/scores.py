"""Scores a chosen subset: refits each evaluating learner on it, and computes each metric."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from fsopt.algorithms.driver import Outcome, front_scores, subsample
from fsopt.algorithms.final_model import decision_thresholds, refit
from fsopt.algorithms.resolve import Setup
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, systematic_sample
from fsopt.experiment.inspection.driver import fit_subset, inspect_fold
from fsopt.experiment.inspection.record import FoldInspection
from fsopt.experiment.inspection.tally import Tally, is_pooled, tally
from fsopt.hashing import seeded_rng
from fsopt.learners.spec import Learner
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import find_metric, model_outputs, score_model, standard_metrics
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation


class Scored(NamedTuple):
    """The scores of one job. A score is None where the metric is undefined."""

    n_train: int
    n_test: int
    scores: dict[str, dict[str, float | None]]  # by learner and metric
    front: list[float | None]
    notes: list[str]
    inspection: FoldInspection | None = None
    tallies: dict[str, Tally] = {}  # noqa: RUF012


class Scorer:
    """Scores one search's outcome by the standard metrics, the search's metric and `metrics`."""

    def __init__(self, setup: Setup, data: Dataset, outcome: Outcome, metrics: Iterable[str]) -> None:
        self.data, self._outcome, self._settings, self._seed = data, outcome, setup.settings, setup.seed
        self._search_metric = setup.settings.find_metric(data)
        extra = [find_metric(name, data) for name in metrics]
        listed = [*standard_metrics(data), self._search_metric, *extra]
        self._metrics = list({metric.name: metric for metric in listed}.values())

    def on_test_rows(
        self, split: Split, repeat: int, fold: int, *, inspect: bool, pool: bool = False
    ) -> Scored:
        """Score on the test rows of an outer split, and inspect the model there if `inspect` is set.

        With `pool`, the predictions of the search's learner are also tallied.
        """
        settings, data, outcome, (train, test) = self._settings, self.data, self._outcome, split
        # The size curve takes the place of the front's scores.
        front = [np.nan] * len(outcome.front) if pool else front_scores(settings, data, split, outcome)
        notes: list[str] = []
        scores, inspection, tallies = {}, None, {}
        for label, learner in evaluators(settings).items():
            model = self._refit(learner, train, seeded_rng(self._seed, "refit", repeat, fold), notes)
            sample = self._test_sample(
                learner, test, seeded_rng(self._seed, "test rows", repeat, fold), notes
            )
            inputs = settings.recipe(data, learner).inputs(sample.columns(outcome.mask))
            truth = GroundTruth.of(sample)
            scores[label] = self._by_name(score_model(self._metrics, model, inputs, truth))
            if pool and learner == settings.learner:
                for response in sorted(
                    {m.response for m in self._metrics if is_pooled(m, data.classes is None)}
                ):
                    outputs = model_outputs(model, inputs, response, data.classes)
                    tallies[str(response)] = tally(truth, outputs, data.y.mean())
            if inspect and learner == settings.learner:
                rng = seeded_rng(self._seed, "questions", repeat, fold)
                inspection = inspect_fold(
                    settings, data, outcome, data.rows(train), sample, model, fold * len(test), rng
                )
        front_or_none = list(map(_finite, front))
        return Scored(len(train), len(test), _finite_all(scores), front_or_none, notes, inspection, tallies)

    def on_inner_splits(self, inner: list[Split]) -> Scored:
        """Score on the search's validation splits, for `protocol: all_rows`."""
        settings, data, outcome, scores = self._settings, self.data, self._outcome, {}
        for label, learner in evaluators(settings).items():
            recipe = settings.recipe(data, learner)
            chosen, splits = subsample(data.columns(outcome.mask), inner, settings.search_rows(data, recipe))
            params = outcome.params if learner == settings.learner else {}
            validation = Validation(chosen, splits, recipe, self._metrics[0])
            all_columns = np.ones(chosen.n_features, bool)
            scores[label] = self._by_name(validation.measure(self._metrics, all_columns, params))
        front = [_finite(point.score) for point in outcome.front]
        return Scored(data.n_rows, data.n_rows, _finite_all(scores), front, [])

    def _by_name(self, scores: Iterable[float]) -> dict[str, float]:
        return {metric.name: score for metric, score in zip(self._metrics, scores, strict=True)}

    def _refit(
        self, learner: Learner, train: np.ndarray, rng: np.random.Generator, notes: list[str]
    ) -> Pipeline:
        """Fit one learner to the chosen features of the training rows. Appends to `notes`."""
        settings, outcome = self._settings, self._outcome
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            if learner == settings.learner and decision_thresholds(settings, self.data) is not None:
                model, rows = fit_subset(settings, self.data.rows(train), outcome.mask, outcome.params, rng)
            else:
                model, rows = refit(
                    settings, self.data, outcome.mask, outcome.params, rng, learner, rows=train
                )
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            notes.append(f"The final {learner.label} model stopped before it converged.")
        if rows < len(train):
            limit = settings.refit_rows(settings.recipe(self.data, learner))
            notes.append(
                f"The final {learner.label} model learnt from a sample of about {limit:,} rows; "
                "a larger `max_rows` raises that."
            )
        return model

    def _test_sample(
        self, learner: Learner, test: np.ndarray, rng: np.random.Generator, notes: list[str]
    ) -> Dataset:
        """The test rows, or a sample if they exceed twice the learner's limit. Appends to `notes`."""
        default_limit = self._settings.recipe(self.data, learner).kind.test_rows or len(test)
        limit = max(default_limit, self._settings.max_rows or 0)
        if len(test) > 2 * limit:
            test = np.sort(test[systematic_sample(self.data.y[test], limit, rng)])
            notes.append(
                f"The {learner.label} model was scored on a sample of {limit:,} rows of each test fold; "
                "a larger `max_rows` raises that."
            )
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


def _finite_all(scores: dict[str, dict[str, float]]) -> dict[str, dict[str, float | None]]:
    return {label: {name: _finite(score) for name, score in row.items()} for label, row in scores.items()}


def _finite(score: float) -> float | None:
    return score if np.isfinite(score) else None
