"""The grid that comparisons share: a row per data set, a column per method, and a verdict in each cell."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from fsopt.report.statistics import ALPHA
from fsopt.report.study import (
    Scorecard,
    Study,
    by_dataset,
    grouped,
    unit,
)
from fsopt.report.table import Best, Column, Table
from fsopt.report.verdict import LOWER_IS_BETTER, MARGIN, RELATIVE_MARGIN, Difference, Verdict, is_amount
from fsopt.report.words import has_units

_MARKS = {Verdict.BETTER: "+", Verdict.AS_GOOD: "=", Verdict.CANNOT_TELL: "?", Verdict.WORSE: "-"}
NO_MARK = " "  # keeps the figures of a column in line

Measures = Mapping[str, str]  # what to compare by, for each data set's label
Differences = Mapping[Scorecard, Difference]


def tested(
    study: Study,
    cards: Sequence[Scorecard],
    measures: Measures,
    name: str,
    title: str,
    notes: Sequence[str],
    digits: int = 3,
) -> Table:
    """Mean and spread of a measure, the best marked, each with the mark of its verdict."""
    found, cells, merits = against_baseline(study, cards, measures), {}, {}
    for card in cards:
        measure = measures[card.dataset.label]
        cells[card] = card.cell(measure, digits, spread=True)
        mean = round(card.mean(measure), study.digits(card.dataset) if has_units(measure) else digits)
        merits[card] = -mean if measure in LOWER_IS_BETTER else mean
    rows = dataset_rows(cards, with_marks(cells, found), merits) + totals_row(cards, found)
    spread = f"Mean ± one standard deviation over the {unit(cards)}s; the best on each data set is marked."
    return Table(name, title, method_columns(cards), rows, [spread, *legend(study, cards, found), *notes])


def against_baseline(study: Study, cards: Sequence[Scorecard], measures: Measures) -> Differences:
    """Wherever both have finished. The baseline is taken with the same learner if it has that one."""
    baseline, found = study.baseline(cards).entry.algorithm, {}
    for own in by_dataset(cards):
        controls = {card.learner: card for card in own if card.entry.algorithm == baseline}
        for card in own if controls else ():
            control = controls.get(card.learner, next(iter(controls.values())))
            if card is not control and (gap := card.against(control, measures[card.dataset.label])):
                found[card] = gap
    return found


def tally(found: Iterable[Difference]) -> dict[Verdict, int]:
    counts = Counter(gap.verdict for gap in found)
    return {verdict: counts[verdict] for verdict in Verdict}


def with_marks(cells: dict[Scorecard, str], found: Differences) -> dict[Scorecard, str]:
    marks = {card: _MARKS[gap.verdict] for card, gap in found.items()}
    return {card: f"{cell} {marks.get(card, NO_MARK)}" for card, cell in cells.items()} if found else cells


def totals_row(cards: Sequence[Scorecard], found: Differences) -> list[list[str]]:
    """A row that counts each method's verdicts, if there are several data sets."""
    if not found or len(by_dataset(cards)) == 1:
        return []
    tallies = (tally(found[card] for card in own if card in found) for own in by_method(cards).values())
    counts = ["/".join(map(str, counts.values())) if any(counts.values()) else "" for counts in tallies]
    return [["Total " + "/".join(_MARKS.values()), *counts]]


def legend(study: Study, cards: Sequence[Scorecard], found: Differences) -> list[str]:
    baseline, marks = study.baseline(cards).title, ", ".join(f"{m} {word}" for word, m in _MARKS.items())
    notes = [f"Against {baseline}: {marks}.", *notes_on_tests(found)] if found else []
    if any(card not in found and card.title != baseline for card in cards):
        notes.append(f"A verdict takes a figure from all jobs of a method and of {baseline}.")
    return notes


def notes_on_tests(found: Differences) -> list[str]:
    """Which tests gave these verdicts, and what they can speak of."""
    notes = []
    for card, gap in found.items():
        if not gap.interval:
            notes.append("Too few folds or runs for a test: add `repeats`, `folds` or `runs`.")
        elif gap.splits == 1:
            notes.append(
                f"Wilcoxon rank-sum test of the runs at {ALPHA}, each cell on its own. It speaks of this "
                "split alone: another split of the rows may give another verdict."
            )
        else:
            paired = "each split's mean over its runs" if card.dataset.runs > 1 else f"the {unit([card])}s"
            notes.append(f"Corrected resampled t-test on {paired} at {ALPHA}, each cell on its own.")
    margins = [f"{RELATIVE_MARGIN:.0%}" if is_amount(gap.measure) else f"{MARGIN}" for gap in found.values()]
    notes += [f"As good: a loss of over {margin} is ruled out." for margin in margins]
    return list(dict.fromkeys(notes))


def by_method(cards: Sequence[Scorecard]) -> dict[str, list[Scorecard]]:
    return grouped(cards, [card.method for card in cards])


def method_columns(cards: Sequence[Scorecard]) -> list[Column]:
    return [Column(label) for label in ("Data set", *by_method(cards))]


def dataset_rows(
    cards: Sequence[Scorecard],
    cells: Mapping[Scorecard, str],
    merits: Mapping[Scorecard, float] | None = None,
) -> list[list[str]]:
    """A row per data set, in which the finished methods of most merit are marked."""
    methods, rows = by_method(cards), []
    for own in by_dataset(cards):
        placed = {card.method: cells[card] for card in own}
        rivals = {card: merits[card] for card in own if merits and card.complete and not isnan(merits[card])}
        if len(methods) > 1:
            most = max(rivals.values(), default=None)
            placed |= {card.method: Best(cells[card]) for card, merit in rivals.items() if merit == most}
        rows.append([own[0].dataset.title, *(placed.get(method, "") for method in methods)])
    return rows
