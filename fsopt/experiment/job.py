"""The work that a worker does: search the training rows, refit, and score on the test rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from sklearn.exceptions import ConvergenceWarning

from fsopt.algorithms import driver
from fsopt.algorithms.registry import Algorithm
from fsopt.data import splits
from fsopt.data.dataset import Dataset
from fsopt.experiment.code import digest
from fsopt.experiment.diagnostics import diagnose
from fsopt.experiment.record import Protocol, Record
from fsopt.learners.spec import Learner
from fsopt.scoring.formulas import Truth
from fsopt.scoring.metrics import measure, standard_metrics
from fsopt.scoring.settings import Settings


@dataclass(frozen=True, eq=False)
class Job:
    """One outer fold of one entry. It ends as one record."""

    key: str
    repeat: int
    fold: int
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Assignment:
    """One search and the jobs that it serves: one, or all of an entry's if selection sees every row.

    With no jobs, it is a search of all rows for its own sake. A task holds nothing from the user's own
    modules, so that it can reach a worker before they do.
    """

    dataset: str
    label: str
    algorithm: Algorithm
    given: dict[str, Any]  # the settings that the config sets
    protocol: Protocol
    seed: int  # the run's
    cost: float  # a guess at its time, in no unit
    jobs: tuple[Job, ...] = ()
    diagnose: bool = False  # whether its first record gets the report's checks of the subset

    @property
    def entry(self) -> tuple[str, str, Protocol]:
        return self.dataset, self.label, self.protocol

    def run(self, data: Dataset) -> list[Record]:
        """The jobs' records or, with no jobs, one record without scores."""
        settings = self.algorithm.settings.model_validate(self.given)
        whole = not self.jobs or selects_once(self.algorithm, self.protocol)
        seen, inner, where = self._view(settings, data, None if whole else self.jobs[0])
        # Neither label is in the seed: renaming a file or an entry changes no result.
        rng = seeded(self.seed, "search", self.algorithm.name, *where)
        outcome = driver.search(self.algorithm, settings, seen, inner, rng)
        found = Record(
            key="",
            dataset=self.dataset,
            algorithm=self.label,
            protocol=self.protocol,
            repeat=0,
            fold=0,
            n_train=data.n_rows,
            n_test=0,
            features=[data.names[i] for i in outcome.mask.nonzero()[0]],
            params=plain(settings.learner.params | outcome.params),
            fitness=outcome.fitness,
            search_score=outcome.score,
            evaluations=outcome.evaluations,
            distinct_evaluations=outcome.distinct_evaluations,
            failed_evaluations=outcome.failed_evaluations,
            seconds=outcome.seconds,
            scores={},
            history=outcome.history,
            details=plain(dict(outcome.details)),
            notes=list(dict.fromkeys(outcome.notes)),
        )
        records = [self._tested(found, settings, data, seen, outcome, job) for job in self.jobs] or [found]
        if self.diagnose:
            records[0].diagnostics = plain(
                diagnose(settings, seen, inner, outcome, seeded(self.seed, "diagnostics"))
            )
        return records

    def _view(
        self, settings: Settings, data: Dataset, job: Job | None
    ) -> tuple[Dataset, list[splits.Split], tuple[int, ...]]:
        """The rows that selection sees, the splits that it scores on, and the job's part of a seed."""
        where: tuple[int, ...] = ()
        if job is not None:
            where, train = (job.repeat, job.fold), splits.training_rows(data, job.test)
            if self.protocol == "paper":
                return data, [(train, job.test)], where
            data = data.rows(train)
        seed = inner_seed(self.seed, *where)
        if job is not None and self.protocol == "holdout":
            return data, [splits.validation_split(data, len(job.test), seed)], where
        return data, settings.inner_splits(data, seed), where

    def _tested(
        self,
        found: Record,
        settings: Settings,
        data: Dataset,
        seen: Dataset,
        outcome: driver.Outcome,
        job: Job,
    ) -> Record:
        """The search's record, with what is particular to one job."""
        train = data.rows(splits.training_rows(data, job.test)) if self.protocol == "paper" else seen
        notes = list(found.notes)
        scores = {
            label: self._scores(settings, learner, train, data.rows(job.test), outcome, job, notes)
            for label, learner in evaluators(settings).items()
        }
        place = {"key": job.key, "repeat": job.repeat, "fold": job.fold}
        sizes = {"n_train": train.n_rows, "n_test": len(job.test)}
        return found.model_copy(update=place | sizes | {"scores": scores, "notes": notes})

    def _scores(
        self,
        settings: Settings,
        learner: Learner,
        train: Dataset,
        test: Dataset,
        outcome: driver.Outcome,
        job: Job,
        notes: list[str],
    ) -> dict[str, float | None]:
        """Refit one learner and score it on the test rows. Adds to `notes`."""
        metrics = {metric.name: metric for metric in (*standard_metrics(train), settings.find_metric(train))}
        recipe, rng = settings.recipe(train, learner), seeded(self.seed, "refit", job.repeat, job.fold)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model, rows = driver.refit(settings, train, outcome.mask, outcome.params, rng, learner)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            notes.append(f"The final {learner.label} model stopped before it converged.")
        if rows < train.n_rows:
            notes.append(
                f"The final {learner.label} model learnt from a sample of about "
                f"{settings.refit_rows(recipe):,} rows; a larger `max_rows` raises that."
            )
        limit = max(recipe.kind.test_rows or test.n_rows, settings.max_rows or 0)
        if test.n_rows > 2 * limit:
            test = test.rows(
                _even_sample(test.y, limit, seeded(self.seed, "test rows", job.repeat, job.fold))
            )
            notes.append(
                f"The {learner.label} model was scored on a sample of {limit:,} rows of each test fold; "
                "a larger `max_rows` raises that."
            )
        inputs = recipe.inputs(test.columns(outcome.mask))
        scores = measure(list(metrics.values()), model, inputs, Truth.of(test))
        return {name: s if np.isfinite(s) else None for name, s in zip(metrics, scores, strict=True)}


def seeded(seed: int, *names: Any) -> np.random.Generator:
    """A generator of its own for each purpose and job of a run."""
    return np.random.default_rng(int(digest(seed, *names), 16))


def inner_seed(seed: int, *where: int) -> int:
    """The seed of the inner folds: the same for every algorithm of a repeat and fold."""
    return int(seeded(seed, "inner folds", *where).integers(2**32))


def selects_once(algorithm: Algorithm, protocol: Protocol) -> bool:
    """Whether one selection, made on all rows, serves every fold."""
    return protocol == "paper" and algorithm.kind in ("filter", "reduct")


def evaluators(settings: Settings) -> dict[str, Learner]:
    """The learners that score the chosen subset, by label. Namesakes are told apart by their parameters."""
    learners = sorted(settings.evaluate_with or [settings.learner], key=lambda one: one != settings.learner)
    labels = [learner.label for learner in learners]
    return {
        " ".join(
            [label, *(f"{k}={v}" for k, v in learner.params.items() if labels.count(label) > 1)]
        ): learner
        for label, learner in zip(labels, learners, strict=True)
    }


def _even_sample(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows at even steps through the sorted target, so that each class keeps its share."""
    return np.sort(np.lexsort((rng.random(len(y)), y))[np.linspace(0, len(y) - 1, size).astype(int)])


def plain(value: Any) -> Any:
    """A value as JSON holds it, NumPy's types included."""
    return to_jsonable_python(
        value,
        inf_nan_mode="null",
        fallback=lambda item: item.tolist() if hasattr(item, "tolist") else repr(item),
    )
