"""A worker's unit of work: one search, and a record for each job that uses its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from fsopt.algorithms import driver
from fsopt.algorithms.resolve import Setup
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, training_rows, validation_split
from fsopt.experiment.definition import Method
from fsopt.experiment.inspection.diagnostics import diagnose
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

    def split(self, data: Dataset) -> Split:
        return training_rows(data, self.test, all_others=self.as_given), self.test


@dataclass(frozen=True, eq=False)
class Assignment:
    """One search and the jobs that use it: usually one, but all folds of a run if `selects_once` holds."""

    method: Method
    seed: int  # the experiment's seed
    metrics: tuple[str, ...]  # in addition to the standard metrics and the search's
    cost: float  # a rough estimate of its running time, in arbitrary units
    jobs: tuple[Job, ...] = ()  # none for the final search of `select`
    diagnose: bool = False  # whether to add the diagnostics of the chosen subset to its first record
    inspect: bool = False  # whether to measure the size curve, permutation importance and so on
    pool: bool = False  # whether to record the tallies from which `select` pools the folds' predictions

    def run(self, data: Dataset) -> list[Record]:
        setup, first = self.method.setup(data, self.seed), self.jobs[0]
        visible, inner, where = self._search_inputs(setup, data, first)
        if record := first.searched:
            outcome = _saved_outcome(record, setup.settings, data)
        else:
            rng = setup.search_rng(*where, run=first.run)
            outcome = driver.search(setup.algorithm, setup.settings, visible, inner, rng)
            record = self.search_record(setup.settings, data, outcome)
            if self.diagnose:
                rng = seeded_rng(self.seed, "diagnostics")
                record.diagnostics = to_jsonable(diagnose(setup.settings, visible, inner, outcome, rng))
        del visible  # frees this copy of the training rows before the refit
        scorer = Scorer(setup, data, outcome, self.metrics)
        records = [self._job_record(record, scorer, inner, job) for job in self.jobs]
        for later in records[1:]:
            later.diagnostics = {}
        return records

    def _search_inputs(self, setup: Setup, data: Dataset, job: Job) -> tuple[Dataset, list[Split], tuple]:
        """The rows that the search sees, its validation splits, and the repeat and fold for its seed."""
        if self.method.selects_once:
            return data, setup.inner_splits(data), ()
        where, protocol = (job.repeat, job.fold), self.method.protocol
        if protocol == "paper":
            return data, [job.split(data)], where
        visible = data if protocol == "all_rows" else data.rows(job.split(data)[0])
        if protocol == "holdout":
            return visible, [validation_split(visible, len(job.test), setup.inner_seed(*where))], where
        return visible, setup.inner_splits(visible, *where), where

    def search_record(self, settings: Settings, data: Dataset, outcome: driver.Outcome) -> Record:
        """A record of the search's outcome, without any job's key or test scores."""
        names = np.array(data.names, dtype=object)
        front = [
            FrontPoint(size=mask.sum(), features=names[mask].tolist(), search_score=score, cost=cost)
            for mask, _, score, cost in outcome.front
        ]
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
            front=front,
            details=to_jsonable(dict(outcome.details)),
            notes=list(outcome.notes),
        )

    def _job_record(self, search: Record, scorer: Scorer, inner: list[Split], job: Job) -> Record:
        """A copy of the search's record with one job's key and test scores."""
        record, n_search_notes = search.model_copy(deep=True), len(search.notes) - search.scoring_notes
        record.key, record.repeat, record.fold, record.run = job.key, job.repeat, job.fold, job.run
        record.scores, record.tallies, record.notes = {}, {}, search.notes[:n_search_notes]
        if self.method.protocol == "all_rows":
            scorer.on_inner_splits(record, inner)
        else:
            scorer.on_test_rows(record, job.split(scorer.data), inspect=self.inspect, pool=self.pool)
        record.scoring_notes = len(record.notes) - n_search_notes
        return record


def _saved_outcome(record: Record, settings: Settings, data: Dataset) -> driver.Outcome:
    """What scoring needs of a saved search. Its front has been scored already, and is left out."""
    fixed, mask = to_jsonable(settings.learner.params), np.isin(data.names, record.features)
    params = {name: value for name, value in record.params.items() if (name, value) not in fixed.items()}
    fitness, score = record.fitness, record.search_score
    return driver.Outcome(mask, params, fitness, score, [], 0, 0, 0, 0, record.history, {}, ())


def to_jsonable(value: Any) -> Any:
    def from_numpy(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return to_jsonable_python(value, inf_nan_mode="null", fallback=from_numpy)
