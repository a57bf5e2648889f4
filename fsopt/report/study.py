"""Saved records, grouped the way that tables read them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import TypeVar

import numpy as np

from fsopt.experiment.record import DatasetInfo, Entry, Record, Results
from fsopt.report.fronts import FRONT_MEASURES, Fronts
from fsopt.report.verdict import Design, Difference, compare, leak_warning
from fsopt.report.words import capital, decimals, has_units, learner_title, metric_title, number

T = TypeVar("T")

PARTIAL = "†"
SAW_TEST_ROWS = "Selection saw the test rows"
SEARCH_MEASURES = ("fitness", "search_score", "evaluations", "distinct_evaluations", "seconds")

_PROTOCOL_NOTES = {
    "paper": f"{SAW_TEST_ROWS} (protocol: paper), so its scores are optimistic.",
    "all_rows": f"{SAW_TEST_ROWS} (protocol: all_rows), so its scores are optimistic.",
    "holdout": "Unseen rows (protocol: holdout): selection scored on one split of the training rows.",
    "nested": "Unseen rows (protocol: nested): selection saw only each split's training rows.",
}


@dataclass(frozen=True, eq=False)
class Scorecard:
    """One entry's finished jobs, as one learner scored them."""

    entry: Entry
    dataset: DatasetInfo
    title: str  # no other algorithm has it
    learner: str
    records: list[Record]  # by repeat, fold and run
    failed: int
    fronts: Fronts | None  # None for an error in the target's units, which has no bound to measure up to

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
    def leading(self) -> bool:
        """True for one scorecard of each entry; what does not depend on the learner is read from that one."""
        return self.learner == self.entry.learners[0]

    @property
    def method(self) -> str:
        """The name of the algorithm and its learner, where there are several."""
        return f"{self.title} ({learner_title(self.learner)})" if len(self.entry.learners) > 1 else self.title

    @property
    def unswept_title(self) -> str:
        """The title without the values that a sweep adds to it."""
        first_key = next(iter(self.entry.swept), None)
        return self.title.partition(f" {first_key}=")[0]

    def without_learner(self) -> "Scorecard":
        """The same, as if its learner were the entry's only one, so that its name is the algorithm's."""
        return replace(self, entry=self.entry.model_copy(update={"learners": [self.learner]}))

    def on_folds_of(self, other: "Scorecard") -> "Scorecard":
        """The same, as if its only jobs were those that `other` has finished too."""
        shared = {(record.repeat, record.fold, record.run) for record in other.records}
        records = [record for record in self.records if (record.repeat, record.fold, record.run) in shared]
        entry = self.entry.model_copy(update={"jobs": [record.key for record in records]})
        return replace(self, entry=entry, records=records)

    def values(self, measure: str) -> np.ndarray:
        """Per record; NaN where the measure is undefined."""
        return np.array([self.measured(record, measure) for record in self.records], dtype=float)

    def measured(self, record: Record, measure: str) -> float | None:
        if measure == "n_features":
            return len(record.features)
        if measure in FRONT_MEASURES:
            return self.fronts.measure(record, measure) if self.fronts else None
        if measure in SEARCH_MEASURES:
            return getattr(record, measure)
        return record.scores[self.learner].get(measure)

    def by_split(self, measure: str) -> np.ndarray:
        """The (splits, runs) values, if it is complete. With no row held out, there is one split."""
        runs = len(self.records) if self.entry.protocol == "all_rows" else self.dataset.runs
        return self.values(measure).reshape(-1, runs)

    @property
    def design(self) -> Design:
        test_rows = float(np.mean([record.n_test for record in self.records]))
        return Design(self.dataset.rows, test_rows, list(self.dataset.classes.values()))

    def against(self, other: "Scorecard", measure: str) -> Difference | None:
        """None unless both have finished, and have a figure."""
        if not (self.complete and other.complete):
            return None
        return compare(measure, self.by_split(measure), other.by_split(measure), self.design)

    def mean(self, measure: str) -> float:
        values = self.values(measure)
        return float(np.nanmean(values)) if np.isfinite(values).any() else nan

    def sd(self, measure: str) -> float:
        values = self.values(measure)
        return float(np.nanstd(values, ddof=1)) if np.isfinite(values).sum() > 1 else nan

    def cell(self, measure: str, digits: int = 3, *, spread: bool = False) -> str:
        """The mean, for a table."""
        metric = self.entry.metric if measure == "search_score" else measure
        digits = decimals(metric, self.mean(measure), digits)
        text = number(self.mean(measure), digits)
        if spread and not isnan(sd := self.sd(measure)):
            text += f" ± {number(sd, digits)}"
        return self.marked(text)

    def marked(self, text: str) -> str:
        """The text, marked if some jobs are missing, or a gap if all are."""
        if not self.records:
            return "failed" if self.failed else "pending"
        return text if self.complete else PARTIAL + text

    def kept_leaks(self) -> list[str]:
        """The likely leaks that any of its searches kept."""
        return [name for name in self.dataset.leaks if any(name in r.features for r in self.records)]

    def counts(self) -> Counter[str]:
        """In how many jobs each feature was chosen."""
        return Counter(name for record in self.records for name in record.features)


class Study:
    """The scorecards of a results folder, in the config's order."""

    def __init__(self, results: Results) -> None:
        self.manifest = manifest = results.manifest
        datasets = {dataset.label: dataset for dataset in manifest.datasets}
        records = defaultdict(list)
        for record in sorted(results.records, key=lambda record: (record.repeat, record.fold, record.run)):
            records[record.dataset, record.algorithm, record.protocol].append(record)
        shared = Counter(title for title, _ in {(entry.title, entry.algorithm) for entry in manifest.entries})
        rivals: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for entry in manifest.entries:
            rivals[_contest(entry)] += records[entry.dataset, entry.algorithm, entry.protocol]
        fronts = {
            (label, protocol, metric): Fronts(found, len(datasets[label].features))
            for (label, protocol, metric), found in rivals.items()
            if not has_units(metric)
        }
        self.cards = []
        for entry in manifest.entries:
            own = records[entry.dataset, entry.algorithm, entry.protocol]
            failed = len(set(entry.jobs).difference(record.key for record in own) & manifest.failures.keys())
            title = entry.title if shared[entry.title] == 1 else entry.algorithm
            title = learner_title(title)
            self.cards += [
                Scorecard(
                    entry, datasets[entry.dataset], title, name, own, failed, fronts.get(_contest(entry))
                )
                for name in entry.learners
            ]
        self._by_dataset = grouped(self.cards, [card.entry.dataset for card in self.cards])
        self.metrics = {label: self.metric(datasets[label]) for label in self._by_dataset}

    def by_protocol(self, *, sweeps: bool = True) -> dict[str, list[Scorecard]]:
        """Without `sweeps`, swept entries are left out unless all are swept."""
        cards = self.cards if sweeps else [card for card in self.cards if not card.entry.swept] or self.cards
        return grouped(cards, [card.entry.protocol for card in cards])

    def stem(self, name: str, protocol: str) -> str:
        """The file name of a table that is laid out once per protocol."""
        return f"{name}_{protocol}" if len(self.by_protocol()) > 1 else name

    def metric(self, dataset: DatasetInfo) -> str:
        """The score that methods are compared by: the one that all of them pursue, else the usual one."""
        pursued = {card.entry.metric for card in self._by_dataset[dataset.label]}
        if len(pursued) == 1 and pursued != {"hit_product"}:  # that one steers a search, and is no result
            return pursued.pop()
        return "accuracy" if dataset.task == "classification" else "r2"

    def score(self, card: Scorecard) -> float:
        return card.mean(self.metric(card.dataset))

    def digits(self, dataset: DatasetInfo) -> int:
        """The decimals that tell the scores on a data set apart."""
        metric = self.metric(dataset)
        return max(decimals(metric, card.mean(metric)) for card in self._by_dataset[dataset.label])

    def selection_cards(self) -> tuple[Scorecard, Scorecard]:
        """A selection's method and all features, on the folds that both finished, as in its estimate."""
        method, baseline = self.cards[0], self.cards[-1]
        paired = method.on_folds_of(baseline)
        return paired, paired if baseline is method else baseline.on_folds_of(method)

    def baseline(self, cards: Sequence[Scorecard]) -> Scorecard:
        """The one to set the others against: the config's `baseline`, else all features, else the first."""
        return min(cards, key=lambda card: (card.entry.algorithm != self.manifest.baseline, card.selects))


def _contest(entry: Entry) -> tuple[str, str, str]:
    """What entries share if their fronts lie in one plane."""
    return entry.dataset, entry.protocol, entry.metric


def grouped(items: Iterable[T], keys: Iterable[str]) -> dict[str, list[T]]:
    """The items by their keys, in order of first appearance."""
    groups: dict[str, list[T]] = {}
    for item, key in zip(items, keys, strict=True):
        groups.setdefault(key, []).append(item)
    return groups


def by_dataset(cards: Sequence[Scorecard]) -> list[list[Scorecard]]:
    return list(grouped(cards, [card.entry.dataset for card in cards]).values())


def per_search(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """One scorecard per entry, for what does not depend on the evaluating learner."""
    return [card.without_learner() for card in cards if card.leading]


def protocol_heading(card: Scorecard) -> str:
    protocol = card.entry.protocol
    if protocol == "paper":
        return SAW_TEST_ROWS
    return f"{'Unseen rows' if card.unseen else SAW_TEST_ROWS} ({protocol})"


def unit(cards: Sequence[Scorecard]) -> str:
    """What to call one of the jobs that a mean is taken over."""
    if any(card.dataset.runs > 1 or card.entry.protocol == "all_rows" for card in cards):
        return "run"
    return "split" if all(card.dataset.folds == 1 for card in cards) else "fold"


def caveats(cards: Sequence[Scorecard]) -> list[str]:
    """The notes that any table of these test scores must carry: the protocol, and what is missing."""
    notes = [_PROTOCOL_NOTES[card.entry.protocol] for card in cards]
    return list(dict.fromkeys(notes + cautions(cards)))


def cautions(cards: Sequence[Scorecard]) -> list[str]:
    """The notes that even a table without test scores must carry."""
    notes = [_PROTOCOL_NOTES[card.entry.protocol] for card in cards if not card.unseen]
    notes += leak_warning([name for card in cards for name in card.kept_leaks()])
    if gaps := missing(cards):
        notes.append(f"{gaps} {PARTIAL} marks a mean over some {unit(cards)}s only.")
    return list(dict.fromkeys(notes))


def stamp(cards: Sequence[Scorecard]) -> str:
    """The caveats in a few words, to print on a figure."""
    seen = "" if all(card.unseen for card in cards) else f"{SAW_TEST_ROWS}."
    return f"{seen} Partial results.".strip() if missing(cards) else seen


def missing(cards: Sequence[Scorecard]) -> str:
    """A sentence on the jobs that have no result, or nothing."""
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
