"""The work that a worker does: one search, and a record for each job that it serves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from fsopt.algorithms import driver
from fsopt.algorithms.resolve import Setup
from fsopt.data import splits
from fsopt.data.dataset import Dataset
from fsopt.experiment.definition import Method
from fsopt.experiment.diagnostics import diagnose
from fsopt.experiment.questions import ask
from fsopt.experiment.record import FrontPoint, Record
from fsopt.experiment.scores import Scorer
from fsopt.hashing import seeded
from fsopt.scoring.settings import Settings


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

    def run(self, data: Dataset) -> list[Record]:
        """The jobs' records or, with no jobs, one record without scores."""
        setup = self.method.setup(data, self.seed)
        job = self.jobs[0] if self.jobs else None
        seen, inner, where = self._view(setup, data, None if selects_once(self.method) else job)
        rng = setup.search_rng(*where, run=job.run if job else 0)
        outcome = driver.search(setup.algorithm, setup.settings, seen, inner, rng)
        found = self._record(setup.settings, data, outcome)
        checks = {}
        if self.diagnose:
            checks = diagnose(setup.settings, seen, inner, outcome, seeded(self.seed, "diagnostics"))
        del seen  # a copy of the training rows, whose room the refit needs
        scorer = Scorer(setup, data, outcome, self.metrics)
        records = [self._tested(found, scorer, inner, job) for job in self.jobs] or [found]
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
            notes=list(outcome.notes),
        )

    def _tested(self, found: Record, scorer: Scorer, inner: list[splits.Split], job: Job) -> Record:
        """The search's record, with what is particular to one job."""
        if self.method.protocol == "all_rows":
            scored = scorer.on_own_splits(inner)
        else:
            scored = scorer.on_test_rows(job.split(scorer.data), job.repeat, job.fold, asks=self.asks)
        front = zip(found.front, scored.front, strict=True)
        return found.model_copy(
            update={
                "key": job.key,
                "repeat": job.repeat,
                "fold": job.fold,
                "run": job.run,
                "n_train": scored.n_train,
                "n_test": scored.n_test,
                "scores": scored.scores,
                "front": [point.model_copy(update={"score": score}) for point, score in front],
                "answers": scored.answers,
                "notes": [*found.notes, *scored.notes],
            }
        )


def selects_once(method: Method) -> bool:
    """Whether one selection, made on all rows, serves every fold."""
    return method.protocol == "paper" and method.algorithm.kind in ("filter", "reduct")


def plain(value: Any) -> Any:
    """A value as JSON holds it, NumPy's types included."""
    return to_jsonable_python(
        value,
        inf_nan_mode="null",
        fallback=lambda item: item.tolist() if hasattr(item, "tolist") else repr(item),
    )
