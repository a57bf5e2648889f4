"""The shared layout of comparisons: a row per data set, a column per method, and a verdict in each cell."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from fsopt.report.formatting import has_units
from fsopt.report.statistics import ALPHA
from fsopt.report.study import Scorecard, Study, by_dataset, group_by, unit
from fsopt.report.table import Best, Column, Table
from fsopt.report.verdict import LOWER_IS_BETTER, MARGIN, RELATIVE_MARGIN, Difference, Verdict, is_minimised

_MARKS = {Verdict.BETTER: "+", Verdict.AS_GOOD: "=", Verdict.CANNOT_TELL: "?", Verdict.WORSE: "-"}
NO_MARK = " "  # keeps a column's numbers aligned

Measures = Mapping[str, str]  # what to compare by, for each data set's label
Differences = Mapping[Scorecard, Difference]


def comparison_table(
    study: Study,
    cards: Sequence[Scorecard],
    measures: Measures,
    name: str,
    title: str,
    notes: Sequence[str],
    digits: int = 3,
) -> Table:
    """Mean ± standard deviation of a measure, with the best highlighted and a verdict's symbol after each."""
    diffs, cells, merits = against_baseline(study, cards, measures), {}, {}
    for card in cards:
        measure = measures[card.dataset.label]
        cells[card] = card.cell(measure, digits, spread=True)
        mean = round(card.mean(measure), study.digits(card.dataset) if has_units(measure) else digits)
        merits[card] = -mean if measure in LOWER_IS_BETTER else mean
    rows = dataset_rows(cards, with_marks(cells, diffs), merits) + totals_row(cards, diffs)
    spread = f"Mean ± one standard deviation over the {unit(cards)}s; the best on each data set is marked."
    return Table(name, title, method_columns(cards), rows, [spread, *legend(study, cards, diffs), *notes])


def against_baseline(study: Study, cards: Sequence[Scorecard], measures: Measures) -> Differences:
    """Each complete scorecard's difference from the baseline, with the same learner where possible."""
    baseline, diffs = study.baseline(cards).entry.algorithm, {}
    for group in by_dataset(cards):
        controls = {card.learner: card for card in group if card.entry.algorithm == baseline}
        for card in group if controls else ():
            control = controls.get(card.learner, next(iter(controls.values())))
            if card is not control and (diff := card.against(control, measures[card.dataset.label])):
                diffs[card] = diff
    return diffs


def count_verdicts(diffs: Iterable[Difference]) -> dict[Verdict, int]:
    counts = Counter(diff.verdict for diff in diffs)
    return {verdict: counts[verdict] for verdict in Verdict}


def with_marks(cells: dict[Scorecard, str], diffs: Differences) -> dict[Scorecard, str]:
    marks = {card: _MARKS[diff.verdict] for card, diff in diffs.items()}
    return {card: f"{cell} {marks.get(card, NO_MARK)}" for card, cell in cells.items()} if diffs else cells


def totals_row(cards: Sequence[Scorecard], diffs: Differences) -> list[list[str]]:
    """A row that counts each method's verdicts, if there are several data sets."""
    if not diffs or len(by_dataset(cards)) == 1:
        return []
    tallies = (
        count_verdicts(diffs[card] for card in group if card in diffs) for group in by_method(cards).values()
    )
    counts = ["/".join(map(str, counts.values())) if any(counts.values()) else "" for counts in tallies]
    return [["Total " + "/".join(_MARKS.values()), *counts]]


def legend(study: Study, cards: Sequence[Scorecard], diffs: Differences) -> list[str]:
    baseline, marks = study.baseline(cards).title, ", ".join(f"{m} {word}" for word, m in _MARKS.items())
    notes = [f"Against {baseline}: {marks}.", *notes_on_tests(diffs)] if diffs else []
    if any(card not in diffs and card.title != baseline for card in cards):
        notes.append(f"A verdict needs a result from every job of the method and of {baseline}.")
    return notes


def notes_on_tests(diffs: Differences) -> list[str]:
    """Notes that name the significance tests behind these verdicts, and their limits."""
    notes = []
    for card, diff in diffs.items():
        if not diff.interval:
            notes.append("Too few folds or runs for a test: add `repeats`, `folds` or `runs`.")
        elif diff.splits == 1:
            notes.append(
                f"Wilcoxon rank-sum test of the runs at {ALPHA}, each cell tested separately. It "
                "holds for this split alone: another split of the rows may give another verdict."
            )
        else:
            paired = "each split's mean over its runs" if card.dataset.runs > 1 else f"the {unit([card])}s"
            notes.append(f"Corrected resampled t-test on {paired} at {ALPHA}, each cell tested separately.")
    margins = [
        f"{RELATIVE_MARGIN:.0%}" if is_minimised(diff.measure) else f"{MARGIN}" for diff in diffs.values()
    ]
    notes += [f"As good: a loss of over {margin} is ruled out." for margin in margins]
    return list(dict.fromkeys(notes))


def by_method(cards: Sequence[Scorecard]) -> dict[str, list[Scorecard]]:
    return group_by(cards, [card.method for card in cards])


def method_columns(cards: Sequence[Scorecard]) -> list[Column]:
    return [Column(label) for label in ("Data set", *by_method(cards))]


def dataset_rows(
    cards: Sequence[Scorecard],
    cells: Mapping[Scorecard, str],
    merits: Mapping[Scorecard, float] | None = None,
) -> list[list[str]]:
    """A row per data set. Of the complete methods, those with the highest `merits` are highlighted."""
    methods, rows = by_method(cards), []
    for group in by_dataset(cards):
        row = {card.method: cells[card] for card in group}
        eligible = {
            card: merits[card] for card in group if merits and card.complete and not isnan(merits[card])
        }
        if len(methods) > 1:
            highest = max(eligible.values(), default=None)
            row |= {card.method: Best(cells[card]) for card, merit in eligible.items() if merit == highest}
        rows.append([group[0].dataset.title, *(row.get(method, "") for method in methods)])
    return rows
