"""A worker's unit of work: one search, and a record for each job that uses its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from fsopt.algorithms import driver
from fsopt.algorithms.resolve import Setup
from fsopt.data import splits
from fsopt.data.dataset import Dataset
from fsopt.experiment.definition import Method
from fsopt.experiment.inspection.diagnostics import diagnose
from fsopt.experiment.inspection.driver import inspect_final_search
from fsopt.experiment.record import FrontPoint, Record
from fsopt.experiment.scores import Scorer
from fsopt.hashing import seeded_rng
from fsopt.scoring.settings import Settings

SEARCH_DIGITS = 16  # the keys of jobs that differ only in how the subset is scored start with the same digits


@dataclass(frozen=True, eq=False)
class Job:
    """One run of one entry on one outer fold. It produces one record."""

    key: str
    repeat: int
    fold: int
    run: int
    test: np.ndarray  # empty under `protocol: all_rows`
    as_given: bool  # whether it trains on all other rows, whatever their groups and times
    searched: Record | None = None  # a saved record of the same search, scored with other learners or metrics

    def split(self, data: Dataset) -> splits.Split:
        return splits.training_rows(data, self.test, all_others=self.as_given), self.test


@dataclass(frozen=True, eq=False)
class Assignment:
    """One search and the jobs that use it: usually one, but all folds of a run if `selects_once` holds.

    With no jobs, it is the final search of `select`, on all rows.
    """

    method: Method
    seed: int  # the experiment's seed
    metrics: tuple[str, ...]  # in addition to the standard metrics and the search's
    cost: float  # a rough estimate of its running time, in arbitrary units
    jobs: tuple[Job, ...] = ()
    diagnose: bool = False  # whether to add the diagnostics of the chosen subset to its first record
    inspect: bool = False  # whether to measure the size curve, permutation importance and so on
    pool: bool = False  # whether to record the tallies from which `select` pools the folds' predictions

    def run(self, data: Dataset) -> list[Record]:
        """The jobs' records or, with no jobs, one record without scores."""
        return self._run(self.method.setup(data, self.seed), data)

    def _run(self, setup: Setup, data: Dataset) -> list[Record]:
        job = self.jobs[0] if self.jobs else None
        visible, inner, where = self._search_inputs(setup, data, None if selects_once(self.method) else job)
        if job and job.searched:
            scorer = Scorer(setup, data, _saved_outcome(job.searched, setup.settings, data), self.metrics)
            return [self._job_record(job.searched, scorer, inner, job)]
        rng = setup.search_rng(*where, run=job.run if job else 0)
        outcome = driver.search(setup.algorithm, setup.settings, visible, inner, rng)
        record = self._search_record(setup.settings, data, outcome)
        checks = {}
        if self.diagnose:
            checks = diagnose(setup.settings, visible, inner, outcome, seeded_rng(self.seed, "diagnostics"))
        del visible  # frees this copy of the training rows before the refit
        scorer = Scorer(setup, data, outcome, self.metrics)
        records = [self._job_record(record, scorer, inner, job) for job in self.jobs] or [record]
        records[0].diagnostics = to_jsonable(checks)
        if self.inspect and not self.jobs:
            rng = seeded_rng(self.seed, "questions")
            record.final_inspection = inspect_final_search(setup.settings, data, outcome, rng)
        return records

    def _search_inputs(
        self, setup: Setup, data: Dataset, job: Job | None
    ) -> tuple[Dataset, list[splits.Split], tuple[int, ...]]:
        """The rows that the search sees, its validation splits, and the repeat and fold for its seed."""
        if job is None:
            return data, setup.inner_splits(data), ()
        where, protocol = (job.repeat, job.fold), self.method.protocol
        if protocol == "paper":
            return data, [job.split(data)], where
        visible = data if protocol == "all_rows" else data.rows(job.split(data)[0])
        if protocol == "holdout":
            return visible, [splits.validation_split(visible, len(job.test), setup.inner_seed(*where))], where
        return visible, setup.inner_splits(visible, *where), where

    def _search_record(self, settings: Settings, data: Dataset, outcome: driver.Outcome) -> Record:
        """A record of the search's outcome, without any job's key or test scores."""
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
            params=to_jsonable(settings.learner.params | outcome.params),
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
            details=to_jsonable(dict(outcome.details)),
            notes=list(outcome.notes),
        )

    def _job_record(self, record: Record, scorer: Scorer, inner: list[splits.Split], job: Job) -> Record:
        """A copy of the search's record with one job's key and test scores."""
        if self.method.protocol == "all_rows":
            scored = scorer.on_inner_splits(inner)
        else:
            scored = scorer.on_test_rows(
                job.split(scorer.data), job.repeat, job.fold, inspect=self.inspect, pool=self.pool
            )
        scores = [point.score for point in record.front] if job.searched else scored.front
        front = zip(record.front, scores, strict=True)
        return record.model_copy(
            update={
                "key": job.key,
                "repeat": job.repeat,
                "fold": job.fold,
                "run": job.run,
                "n_train": scored.n_train,
                "n_test": scored.n_test,
                "scores": scored.scores,
                "front": [point.model_copy(update={"score": score}) for point, score in front],
                "tallies": scored.tallies,
                "inspection": scored.inspection,
                "notes": [*record.notes[: len(record.notes) - record.scoring_notes], *scored.notes],
                "scoring_notes": len(scored.notes),
            }
        )


def _saved_outcome(record: Record, settings: Settings, data: Dataset) -> driver.Outcome:
    """What scoring needs of a saved search. Its front has been scored already, so one point stands for it."""
    fixed, mask = to_jsonable(settings.learner.params), np.isin(data.names, record.features)
    params = {name: value for name, value in record.params.items() if (name, value) not in fixed.items()}
    front = [driver.Point(mask, params, record.search_score, None)]
    return driver.Outcome(
        mask, params, record.fitness, record.search_score, front, 0, 0, 0, 0, record.history, {}, ()
    )


def job_key(search_hash: str, scoring_hash: str) -> str:
    return (search_hash[:SEARCH_DIGITS] + scoring_hash)[: len(search_hash)]


def selects_once(method: Method) -> bool:
    """Whether a single selection, made on all rows, is used for every fold."""
    return method.protocol == "paper" and method.algorithm.kind in ("filter", "reduct")


def to_jsonable(value: Any) -> Any:
    """Convert a value, which may hold NumPy types, to plain JSON types."""
    return to_jsonable_python(
        value,
        inf_nan_mode="null",
        fallback=lambda item: item.tolist() if hasattr(item, "tolist") else repr(item),
    )
