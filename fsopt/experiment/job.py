"""The work that a worker does: search the training rows, refit, and score on the test rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from sklearn.exceptions import ConvergenceWarning

from fsopt.algorithms import driver
from fsopt.algorithms.resolve import Setup, resolve
from fsopt.data import splits
from fsopt.data.dataset import Dataset
from fsopt.experiment.definition import Method
from fsopt.experiment.diagnostics import diagnose
from fsopt.experiment.questions import ask
from fsopt.experiment.record import FrontPoint, Record
from fsopt.hashing import seeded
from fsopt.learners.spec import Learner
from fsopt.scoring.formulas import Truth
from fsopt.scoring.metrics import Metric, find_metric, measure, standard_metrics
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation


@dataclass(frozen=True, eq=False)
class Job:
    """One run on one outer fold of one entry. It ends as one record."""

    key: str
    repeat: int
    fold: int
    run: int
    test: np.ndarray  # empty under `protocol: all_rows`
    as_given: bool  # whether it trains on all other rows, whatever their groups and times

    def split(self, data: Dataset) -> splits.Split:
        return splits.training_rows(data, self.test, all_others=self.as_given), self.test


@dataclass(frozen=True, eq=False)
class Assignment:
    """One search and the jobs that it serves: one, or all folds of a run if selection sees every row.

    With no jobs, it is a search of all rows for its own sake.
    """

    method: Method
    seed: int  # the experiment's
    metrics: tuple[str, ...]  # to score by, besides the usual ones and the search's own
    cost: float  # a guess at its time, in no unit
    jobs: tuple[Job, ...] = ()
    diagnose: bool = False  # whether its first record gets the report's checks of the subset
    asks: bool = False  # whether its records answer the questions that follow a selection

    def setup(self, data: Dataset) -> Setup:
        return resolve(self.method.algorithm, self.method.settings, data, self.seed)

    def run(self, data: Dataset) -> list[Record]:
        """The jobs' records or, with no jobs, one record without scores."""
        setup, job = self.setup(data), self.jobs[0] if self.jobs else None
        seen, inner, where = self._view(setup, data, None if selects_once(self.method) else job)
        rng = setup.search_rng(*where, run=job.run if job else 0)
        outcome = driver.search(setup.algorithm, setup.settings, seen, inner, rng)
        found = self._record(setup.settings, data, outcome)
        records = [self._tested(found, setup.settings, data, inner, outcome, job) for job in self.jobs] or [
            found
        ]
        if self.diagnose:
            checks = diagnose(setup.settings, seen, inner, outcome, seeded(self.seed, "diagnostics"))
            records[0].diagnostics = plain(checks)
        if self.asks and not self.jobs:
            found.final_answers = ask.of_all_rows(
                setup.settings, data, outcome, seeded(self.seed, "questions")
            )
        return records

    def _view(
        self, setup: Setup, data: Dataset, job: Job | None
    ) -> tuple[Dataset, list[splits.Split], tuple[int, ...]]:
        """The rows that selection sees, the splits that it scores on, and the job's part of a seed."""
        if job is None:
            return data, setup.inner_splits(data), ()
        where, protocol = (job.repeat, job.fold), self.method.protocol
        if protocol == "paper":
            return data, [job.split(data)], where
        seen = data if protocol == "all_rows" else data.rows(job.split(data)[0])
        if protocol == "holdout":
            return seen, [splits.validation_split(seen, len(job.test), setup.inner_seed(*where))], where
        return seen, setup.inner_splits(seen, *where), where

    def _record(self, settings: Settings, data: Dataset, outcome: driver.Outcome) -> Record:
        """What the search found, as of no job."""
        names = np.array(data.names, dtype=object)
        return Record(
            key="",
            dataset=self.method.dataset,
            algorithm=self.method.label,
            protocol=self.method.protocol,
            repeat=0,
            fold=0,
            n_train=data.n_rows,
            n_test=0,
            features=names[outcome.mask].tolist(),
            params=plain(settings.learner.params | outcome.params),
            fitness=outcome.fitness,
            search_score=outcome.score,
            evaluations=outcome.evaluations,
            distinct_evaluations=outcome.distinct_evaluations,
            failed_evaluations=outcome.failed_evaluations,
            seconds=outcome.seconds,
            scores={},
            history=outcome.history,
            front=[
                FrontPoint(
                    size=int(p.mask.sum()), features=names[p.mask].tolist(), search_score=p.score, cost=p.cost
                )
                for p in outcome.front
            ],
            details=plain(dict(outcome.details)),
            notes=list(dict.fromkeys(outcome.notes)),
        )

    def _tested(
        self,
        found: Record,
        settings: Settings,
        data: Dataset,
        inner: list[splits.Split],
        outcome: driver.Outcome,
        job: Job,
    ) -> Record:
        """The search's record, with what is particular to one job."""
        wanted = [
            *standard_metrics(data),
            settings.find_metric(data),
            *(find_metric(m, data) for m in self.metrics),
        ]
        metrics, learners = {metric.name: metric for metric in wanted}, evaluators(settings)
        notes, scores, answers = list(found.notes), {}, None
        if self.method.protocol == "all_rows":
            sizes, front = (data.n_rows, data.n_rows), [point.score for point in outcome.front]
            for label, learner in learners.items():
                scores[label] = _cross_validated(settings, learner, data, inner, outcome, [*metrics.values()])
        else:
            train, test = split = job.split(data)
            sizes, front = (len(train), len(test)), driver.front_scores(settings, data, split, outcome)
            for label, learner in learners.items():
                model = self._refitted(settings, learner, data, train, outcome, job, notes)
                shown = self._test_rows(settings, learner, data, data.rows(test), job, notes)
                inputs = settings.recipe(data, learner).inputs(shown.columns(outcome.mask))
                scores[label] = measure([*metrics.values()], model, inputs, Truth.of(shown))
                if self.asks and learner == settings.learner:
                    score = scores[label][list(metrics).index(settings.find_metric(data).name)]
                    rng = seeded(self.seed, "questions", job.repeat, job.fold)
                    tested = ask.Tested(split, shown, model, score, front, job.fold * len(test))
                    answers = ask.of_fold(settings, data, outcome, tested, rng)
        return found.model_copy(
            update={
                "key": job.key,
                "repeat": job.repeat,
                "fold": job.fold,
                "run": job.run,
                "n_train": sizes[0],
                "n_test": sizes[1],
                "scores": {
                    label: dict(zip(metrics, map(_finite, values), strict=True))
                    for label, values in scores.items()
                },
                "front": [
                    point.model_copy(update={"score": _finite(score)})
                    for point, score in zip(found.front, front, strict=True)
                ],
                "answers": answers,
                "notes": notes,
            }
        )

    def _refitted(
        self,
        settings: Settings,
        learner: Learner,
        data: Dataset,
        train: np.ndarray,
        outcome: driver.Outcome,
        job: Job,
        notes: list[str],
    ) -> Any:
        """One learner, fitted to the chosen features of the training rows. Adds to `notes`."""
        rng = seeded(self.seed, "refit", job.repeat, job.fold)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model, rows = driver.refit(settings, data.rows(train), outcome.mask, outcome.params, rng, learner)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            notes.append(f"The final {learner.label} model stopped before it converged.")
        if rows < len(train):
            notes.append(
                f"The final {learner.label} model learnt from a sample of about "
                f"{settings.refit_rows(settings.recipe(data, learner)):,} rows; "
                "a larger `max_rows` raises that."
            )
        return model

    def _test_rows(
        self, settings: Settings, learner: Learner, data: Dataset, test: Dataset, job: Job, notes: list[str]
    ) -> Dataset:
        """The test rows, or a sample if they are over twice what the learner scores. Adds to `notes`."""
        limit = max(settings.recipe(data, learner).kind.test_rows or test.n_rows, settings.max_rows or 0)
        if test.n_rows <= 2 * limit:
            return test
        notes.append(
            f"The {learner.label} model was scored on a sample of {limit:,} rows of each test fold; "
            "a larger `max_rows` raises that."
        )
        return test.rows(_even_sample(test.y, limit, seeded(self.seed, "test rows", job.repeat, job.fold)))


def selects_once(method: Method) -> bool:
    """Whether one selection, made on all rows, serves every fold."""
    return method.protocol == "paper" and method.algorithm.kind in ("filter", "reduct")


def evaluators(settings: Settings) -> dict[str, Learner]:
    """The learners that score the chosen subset, by label. Namesakes are told apart by their parameters."""
    learners = sorted(settings.evaluate_with or [settings.learner], key=lambda one: one != settings.learner)
    labels, by_label = [learner.label for learner in learners], {}
    for label, learner in zip(labels, learners, strict=True):
        params = "".join(f" {key}={value}" for key, value in learner.params.items())
        by_label[label + params if labels.count(label) > 1 else label] = learner
    return by_label


def plain(value: Any) -> Any:
    """A value as JSON holds it, NumPy's types included."""
    return to_jsonable_python(
        value,
        inf_nan_mode="null",
        fallback=lambda item: item.tolist() if hasattr(item, "tolist") else repr(item),
    )


def _cross_validated(
    settings: Settings,
    learner: Learner,
    data: Dataset,
    inner: list[splits.Split],
    outcome: driver.Outcome,
    metrics: list[Metric],
) -> list[float]:
    """The chosen subset's scores on the search's own splits."""
    recipe = settings.recipe(data, learner)
    chosen, inner = driver.sampled(data.columns(outcome.mask), inner, settings.search_rows(data, recipe))
    params = outcome.params if learner == settings.learner else {}
    return Validation(chosen, inner, recipe, metrics[0]).measure(
        metrics, np.ones(chosen.n_features, bool), params
    )


def _finite(score: float) -> float | None:
    return score if np.isfinite(score) else None


def _even_sample(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows at even steps through the sorted target, so that each class keeps its share."""
    return np.sort(np.lexsort((rng.random(len(y)), y))[np.linspace(0, len(y) - 1, size).astype(int)])
