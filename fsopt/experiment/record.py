"""What a results folder stores. Tables and reports read this and nothing else."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from fsopt.experiment.inspection.record import FinalInspection, FoldInspection
from fsopt.scoring.history import History

FORMAT = 1

Protocol = Literal["nested", "holdout", "paper", "all_rows"]
Marks = Literal["verdicts", "significance"]  # the symbols in the cells of a comparison


class FrontPoint(BaseModel):
    """The best subset of its size that a search evaluated, provided that no smaller one was as good."""

    size: int
    features: list[str]
    search_score: float
    score: float | None = None  # on the test rows, by the search's learner and metric
    cost: float | None = None  # only if `costs` is set; the front then trades score against cost, not size


class Record(BaseModel, populate_by_name=True):
    """One finished job."""

    key: str  # a hash of everything that the search depends on, then one of how its subset is scored
    dataset: str  # the entry's label
    algorithm: str  # the entry's label
    protocol: Protocol
    repeat: int  # from 0
    fold: int  # from 0
    run: int = 0  # from 0
    n_train: int
    n_test: int
    features: list[str]
    params: dict[str, Any]  # the learner's set and tuned parameters, by scikit-learn's names
    fitness: float
    search_score: float  # the validation score on the search's inner splits
    evaluations: int
    distinct_evaluations: int
    failed_evaluations: int
    seconds: float
    scores: dict[str, dict[str, float | None]]  # on the test rows, by learner label, then metric
    history: History
    front: list[FrontPoint] = []  # the smallest first
    details: dict[str, Any] = {}  # what the algorithm adds, such as a reduct's dependency
    diagnostics: dict[str, Any] = {}  # drop-one and add-one scores, redundancy and the decision boundary
    inspection: FoldInspection | None = Field(None, alias="answers")  # only in a fold of `select`
    final_inspection: FinalInspection | None = Field(None, alias="final_answers")  # only in its final search
    tallies: dict[str, list[tuple[float, float, float]]] = {}  # only in a fold of `select`; see tally.py
    notes: list[str] = []
    scoring_notes: int = 0  # how many of the notes, at the end, are on scoring and not on the search


class DatasetInfo(BaseModel):
    label: str
    title: str
    source: str  # a bundled name, `uci:ID`, `openml:ID` or a path from the working folder
    rows: int
    features: list[str]
    target: str
    task: Literal["classification", "regression"]
    classes: dict[str, int]  # rows per label
    positive: str | None
    data_hash: str
    folds_hash: str  # equal when every repeat and fold has the same test rows
    split: str | None = None  # how the rows were divided into folds
    folds: int
    repeats: int
    runs: int = 1  # searches on each fold
    guessing: dict[str, float] = {}  # by metric, the chance level: the score of a constant prediction
    leaks: list[str] = []  # features that probably leak the target
    notes: list[str] = []


class Entry(BaseModel):
    """One algorithm on one dataset under one protocol: a job per repeat and fold."""

    dataset: str
    algorithm: str  # the label
    name: str  # in the registry, or an import path
    title: str  # for tables
    kind: str  # as in the registry
    selects: bool = Field(default_factory=lambda entry: entry["name"] != "all_features")  # for older folders
    remark: str = ""  # a caveat that comparison tables print after its title
    protocol: Protocol
    learners: list[str]  # the labels of the evaluating learners
    metric: str
    swept: dict[str, Any] = {}  # this entry's values from a `sweep`
    settings: dict[str, Any]  # all of them, resolved
    jobs: list[str]  # the keys of its jobs, finished or not


class Manifest(BaseModel):
    format: int = FORMAT
    name: str
    config: dict[str, Any]  # resolved: running it again gives the same jobs
    seed: int
    tables: list[str]
    metrics: list[str] = []  # further metrics, which are shown together in one table
    published: str | None  # a shipped paper's name, or the name of the user's file
    paper: dict[str, Any] | None = None  # the content of that file
    baseline: str | None = None  # the label of the entry that the others are compared with
    marks: Marks = "verdicts"
    datasets: list[DatasetInfo]
    entries: list[Entry]
    failures: dict[str, str] = {}  # the cause, by job key
    final: Record | None = None  # only from `select`: the final search on all rows, which has no test scores
    versions: dict[str, str]  # of Python, fsopt and the libraries

    @property
    def jobs(self) -> list[str]:
        """The keys of all jobs, finished or not."""
        return [key for entry in self.entries for key in entry.jobs]


@dataclass(frozen=True)
class Results:
    """A results folder: its manifest, and the records of those of its jobs that have finished."""

    manifest: Manifest
    records: list[Record]
