"""Groups saved job records by data set, algorithm, protocol and learner, for the tables to read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import TypeVar

import numpy as np

from fsopt.experiment.record import DatasetInfo, Entry, Record, Results
from fsopt.report.formatting import capital, decimals, has_units, learner_title, metric_title, number
from fsopt.report.fronts import FRONT_MEASURES, Fronts
from fsopt.report.table import Cell
from fsopt.report.verdict import Difference, SampleSizes, compare, leak_warning

T = TypeVar("T")
Key = TypeVar("Key")

PARTIAL = "†"
SAW_TEST_ROWS = "Selection saw the test rows"
SEARCH_MEASURES = ("fitness", "search_score", "evaluations", "distinct_evaluations", "seconds")

_SELECTION_ROWS = {
    "holdout": "Subsets were chosen on one split of the training rows",
    "nested": "Selection saw only each split's training rows",
}


@dataclass(frozen=True, eq=False)
class Scorecard:
    """The finished jobs of one entry (a data set, algorithm and protocol), scored with one learner."""

    entry: Entry
    dataset: DatasetInfo
    title: str  # unique to the algorithm
    learner: str
    metric: str  # what the methods on its data set are compared by
    records: list[Record]  # by repeat, fold and run
    failed: int
    fronts: Fronts | None  # None for unbounded errors such as RMSE: hypervolume needs a reference point

    @property
    def complete(self) -> bool:
        return len(self.records) == len(self.entry.jobs)

    @property
    def unseen(self) -> bool:
        """Whether its scores come from rows that selection never saw."""
        return self.entry.protocol not in ("paper", "all_rows")

    @property
    def selects(self) -> bool:
        return self.entry.selects

    @property
    def is_primary(self) -> bool:
        """True for an entry's first learner. Learner-independent results are read from this scorecard."""
        return self.learner == self.entry.learners[0]

    @property
    def method(self) -> str:
        """The algorithm's title, followed by the learner's if the entry has several."""
        return f"{self.title} ({learner_title(self.learner)})" if len(self.entry.learners) > 1 else self.title

    @property
    def score(self) -> float:
        """The mean test score."""
        return self.mean(self.metric)

    @property
    def unswept_title(self) -> str:
        """The title without the values that a sweep adds to it."""
        first_key = next(iter(self.entry.swept), None)
        return self.title.partition(f" {first_key}=")[0]

    def without_learner(self) -> "Scorecard":
        """A copy with only this learner in its entry, so that `method` is just the algorithm's title."""
        return replace(self, entry=self.entry.model_copy(update={"learners": [self.learner]}))

    def on_folds_of(self, other: "Scorecard") -> "Scorecard":
        """A copy restricted to the folds and runs that `other` has also finished."""
        shared = {(record.repeat, record.fold, record.run) for record in other.records}
        records = [record for record in self.records if (record.repeat, record.fold, record.run) in shared]
        entry = self.entry.model_copy(update={"jobs": [record.key for record in records]})
        return replace(self, entry=entry, records=records)

    def values(self, measure: str) -> np.ndarray:
        """The measure for each record; NaN where it is undefined."""
        return np.array([self.value_of(record, measure) for record in self.records], dtype=float)

    def value_of(self, record: Record, measure: str) -> float | None:
        if measure == "n_features":
            return len(record.features)
        if measure in FRONT_MEASURES:
            return self.fronts.measure(record, measure) if self.fronts else None
        if measure in SEARCH_MEASURES:
            return getattr(record, measure)
        if measure == "full_dependency":
            return record.details.get(measure)
        return record.scores[self.learner].get(measure)

    def by_split(self, measure: str) -> np.ndarray:
        """A complete scorecard's values, of shape (n_splits, n_runs). `all_rows` counts as one split."""
        runs = len(self.records) if self.entry.protocol == "all_rows" else self.dataset.runs
        return self.values(measure).reshape(-1, runs)

    @property
    def sample_sizes(self) -> SampleSizes:
        test_rows = float(np.mean([record.n_test for record in self.records]))
        return SampleSizes(self.dataset.rows, test_rows, list(self.dataset.classes.values()))

    def against(self, other: "Scorecard", measure: str) -> Difference | None:
        """The difference from `other`, or None unless both are complete and the measure is defined."""
        if not (self.complete and other.complete):
            return None
        return compare(measure, self.by_split(measure), other.by_split(measure), self.sample_sizes)

    def mean(self, measure: str) -> float:
        values = self.values(measure)
        return float(np.nanmean(values)) if np.isfinite(values).any() else nan

    def sd(self, measure: str) -> float:
        values = self.values(measure)
        values = values[np.isfinite(values)]
        return float(np.std(values - values[0], ddof=1)) if len(values) > 1 else nan  # exactly 0 if all equal

    def cell(self, measure: str, digits: int = 3, *, spread: bool = False) -> str:
        """The mean, formatted for a table. `spread` adds the standard deviation."""
        metric = self.entry.metric if measure == "search_score" else measure
        digits = decimals(metric, self.mean(measure), digits)
        text = number(self.mean(measure), digits)
        if spread and not isnan(sd := self.sd(measure)):
            text = Cell(f"{text} ± {number(sd, digits)}", text, SD=sd)
        return self.mark_partial(text)

    def mark_partial(self, text: str) -> str:
        """The text, with a dagger if some jobs are missing; 'failed' or 'pending' if all are."""
        if not self.records:
            return Cell(status := "failed" if self.failed else "pending", "", status=status)
        return text if self.complete else Cell(PARTIAL + text, text, status="partial")

    def kept_leaks(self) -> list[str]:
        """The columns suspected of target leakage that any search kept."""
        return [name for name in self.dataset.leaks if any(name in r.features for r in self.records)]

    def counts(self) -> Counter[str]:
        """In how many jobs each feature was chosen."""
        return Counter(name for record in self.records for name in record.features)


class Study:
    """The scorecards of a results folder, in the config's order."""

    def __init__(self, results: Results) -> None:
        self.manifest = manifest = results.manifest
        self.suffix = ""  # tells the files of a part of the study from those of the other parts
        titles = Counter(dataset.title for dataset in manifest.datasets)
        datasets = {
            info.label: info if titles[info.title] == 1 else info.model_copy(update={"title": info.label})
            for info in manifest.datasets
        }
        records = defaultdict(list)
        for record in sorted(results.records, key=lambda record: (record.repeat, record.fold, record.run)):
            records[record.dataset, record.algorithm, record.protocol].append(record)
        shared = Counter(title for title, _ in {(entry.title, entry.algorithm) for entry in manifest.entries})
        comparable: dict[tuple[str, str, str], Fronts] = {}
        self.cards = []
        for entry in manifest.entries:
            done, info = records[entry.dataset, entry.algorithm, entry.protocol], datasets[entry.dataset]
            failed = len(manifest.failures.keys() & set(entry.jobs).difference(record.key for record in done))
            title = learner_title(entry.title if shared[entry.title] == 1 else entry.algorithm)
            fronts = None
            if not has_units(entry.metric):
                key = entry.dataset, entry.protocol, entry.metric
                fronts = comparable.setdefault(key, Fronts(len(info.features)))
                fronts.records += done
            metric = _common_metric(info, manifest.entries)
            for learner in entry.learners:
                self.cards.append(Scorecard(entry, info, title, learner, metric, done, failed, fronts))

    def by_protocol(self, *, sweeps: bool = True) -> dict[str, list[Scorecard]]:
        """Without `sweeps`, swept entries are left out unless all are swept."""
        cards = self.cards if sweeps else [card for card in self.cards if not card.entry.swept] or self.cards
        return group_by(cards, [card.entry.protocol for card in cards])

    def part(self, cards: list[Scorecard], suffix: str = "") -> "Study":
        """A copy with only these scorecards, whose file names get `suffix` too."""
        part = copy(self)
        part.cards, part.suffix = cards, self.suffix + suffix
        return part

    def headline_cards(self) -> list[Scorecard]:
        """The scorecards that the page summarises: the first protocol with results, preferably held-out."""
        protocols = self.by_protocol(sweeps=False).values()
        best = max(protocols, key=lambda cards: (any(card.records for card in cards), cards[0].unseen))
        return next(iter(by_learner(best).values()))

    def selection_cards(self) -> tuple[Scorecard, Scorecard]:
        """The scorecards of a selection and of all features, on the folds that both finished."""
        method, baseline = self.cards[0], self.cards[-1]
        return method.on_folds_of(baseline), baseline.on_folds_of(method)

    def baseline(self) -> Scorecard:
        """The method to compare with: the config's `baseline`, else all features, else the first."""
        return min(self.cards, key=lambda c: (c.entry.algorithm != self.manifest.baseline, c.selects))


def _common_metric(dataset: DatasetInfo, entries: Sequence[Entry]) -> str:
    """The metric that all methods optimise on this data set, else accuracy or R²."""
    optimised = {entry.metric for entry in entries if entry.dataset == dataset.label}
    if len(optimised) == 1 and optimised != {"hit_product"}:  # only a search objective, never reported
        return optimised.pop()
    return "accuracy" if dataset.task == "classification" else "r2"


def group_by(items: Iterable[T], keys: Iterable[Key]) -> dict[Key, list[T]]:
    """The items by their keys, in order of first appearance."""
    groups: dict[Key, list[T]] = {}
    for item, key in zip(items, keys, strict=True):
        groups.setdefault(key, []).append(item)
    return groups


def by_dataset(cards: Sequence[Scorecard]) -> list[list[Scorecard]]:
    return list(group_by(cards, [card.entry.dataset for card in cards]).values())


def by_learner(cards: Sequence[Scorecard]) -> dict[str, list[Scorecard]]:
    """The scorecards to compare under each learner of `evaluate_with`, or all under "" if none has several.

    A method with a single learner that is not among those takes part in every comparison.
    """
    learners = dict.fromkeys(card.learner for card in cards if len(card.entry.learners) > 1)
    return {
        name: [card for card in cards if card.learner == name or card.learner not in learners]
        for name in learners or [""]
    }


def protocol_heading(card: Scorecard) -> str:
    protocol = card.entry.protocol
    if protocol == "paper":
        return SAW_TEST_ROWS
    return f"{'Unseen rows' if card.unseen else SAW_TEST_ROWS} ({protocol})"


def unit(cards: Sequence[Scorecard]) -> str:
    """The word for one of the jobs behind a mean: 'run', 'split' or 'fold'."""
    if any(card.dataset.runs > 1 or card.entry.protocol == "all_rows" for card in cards):
        return "run"
    return "split" if all(card.dataset.folds == 1 for card in cards) else "fold"


def caveats(cards: Sequence[Scorecard], *, scores: bool = True) -> list[str]:
    """The notes under a table: the protocol, target leakage and unfinished jobs.

    `scores` says whether the table holds test scores. The notes of other tables do not speak of any.
    """
    notes = []
    for card in cards:
        rows = _SELECTION_ROWS.get(card.entry.protocol, SAW_TEST_ROWS)
        optimistic = ", so its scores are optimistic" if scores and not card.unseen else ""
        notes.append(f"{rows} (protocol: {card.entry.protocol}){optimistic}.")
    notes += leak_warning([name for card in cards for name in card.kept_leaks()], scores=scores)
    if note := partial_results_note(cards):
        notes.append(f"{note} {PARTIAL} marks a mean over some {unit(cards)}s only.")
    return list(dict.fromkeys(notes))


def figure_note(cards: Sequence[Scorecard]) -> str:
    """The caveats in a few words, to print on a figure."""
    seen = "" if all(card.unseen for card in cards) else f"{SAW_TEST_ROWS}."
    return f"{seen} Partial results.".strip() if partial_results_note(cards) else seen


def partial_results_note(cards: Sequence[Scorecard]) -> str:
    """A sentence that counts the finished and failed jobs; empty if all have finished."""
    entries = {id(card.entry): card for card in cards}.values()
    jobs, failed = sum(len(card.entry.jobs) for card in entries), sum(card.failed for card in entries)
    done = sum(len(card.records) for card in entries)
    if done == jobs:
        return ""
    return f"Partial results: {done:,} of {jobs:,} jobs finished{f', {failed:,} failed' if failed else ''}."


def score_title(card: Scorecard, metric: str) -> str:
    """A test score's name, which says whether selection saw those rows."""
    rows = "unseen rows" if card.unseen else "rows that selection saw"
    return f"{capital(metric_title(metric))} on {rows}"
