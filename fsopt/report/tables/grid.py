"""The shared layout of comparisons: a row per data set, a column per method, and a verdict in each cell."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import isnan

from fsopt.report.formatting import decimals
from fsopt.report.statistics import ALPHA
from fsopt.report.study import Scorecard, Study, by_dataset, group_by, unit
from fsopt.report.table import Best, Cell, Cells, Column, Table, pivot
from fsopt.report.verdict import LOWER_IS_BETTER, MARGIN, RELATIVE_MARGIN, Difference, Verdict, is_minimised

# By the config's `marks`, the symbols of the verdicts better, as good, cannot tell and worse.
_MARKS = {"verdicts": "+=?-", "significance": "+≈≈−"}
NO_MARK = " "  # keeps a column's numbers aligned

Differences = Mapping[Scorecard, Difference]


def comparison_table(study: Study, measure: str | None, name: str, title: str, notes: list[str]) -> Table:
    """Mean ± standard deviation of a measure, or else of the score. The best and the verdicts are marked."""
    diffs, cells, merits = against_baseline(study, measure), {}, {}
    digits = 1 if measure == "n_features" else 3
    for card in study.cards:
        shown = measure or card.metric
        cells[card], mean = card.cell(shown, digits, spread=True), card.mean(shown)
        merits[card] = round(-mean if shown in LOWER_IS_BETTER else mean, decimals(shown, mean, digits))
    grid = {**by_method(with_best(with_marks(study, cells, diffs), merits)), **totals(study, diffs)}
    each = unit(study.cards)
    spread = f"Mean ± one standard deviation over the {each}s; the best on each data set is marked."
    return pivot(name + study.suffix, title, ["Data set"], grid, [spread, *legend(study, diffs), *notes])


def against_baseline(study: Study, measure: str | None = None) -> Differences:
    """Each complete scorecard's difference from the baseline, in a measure or else in the score."""
    baseline = study.baseline().entry.algorithm
    controls = {card.entry.dataset: card for card in study.cards if card.entry.algorithm == baseline}
    pairs = [(card, controls.get(card.entry.dataset, card)) for card in study.cards]
    diffs = {card: card.against(other, measure or card.metric) for card, other in pairs if card is not other}
    return {card: diff for card, diff in diffs.items() if diff}


def count_verdicts(diffs: Iterable[Difference]) -> str:
    counts = Counter(diff.verdict for diff in diffs)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)


def with_marks(study: Study, cells: dict[Scorecard, str], diffs: Differences) -> dict[Scorecard, str]:
    """The cells, each followed by the symbol of its verdict."""
    marked = {card: Cell(f"{cell} {NO_MARK}", cell) for card, cell in cells.items()}
    for card, diff in diffs.items():
        text = f"{cells[card]} {_mark(study, diff)}"
        marked[card] = Cell(text, cells[card], verdict=diff.verdict.value, p=diff.p)
    return {**marked} if diffs else cells


def _mark(study: Study, diff: Difference) -> str:
    """Without a test there is no `≈`, which would claim that one found no difference."""
    mark = _MARKS[study.manifest.marks][list(Verdict).index(diff.verdict)]
    return NO_MARK if mark == "≈" and not diff.interval else mark


def totals(study: Study, diffs: Differences, *labels: str) -> Cells:
    """A row that counts each method's marks, if there are several data sets. `labels` follow its name."""
    marks, cells = dict.fromkeys(_MARKS[study.manifest.marks]), {}
    for method, group in group_by(diffs.values(), [card.method for card in diffs]).items():
        counts = Counter(_mark(study, diff) for diff in group)
        cell = Cell("/".join(str(counts[mark]) for mark in marks), "", verdict=count_verdicts(group))
        cells["Total " + "/".join(marks), *labels, Column(method)] = cell
    return cells if len(by_dataset(study.cards)) > 1 else {}


def legend(study: Study, diffs: Differences) -> list[str]:
    baseline, marks = study.baseline().title, "+ better, = as good, ? cannot tell, - worse"
    if not (verdicts := study.manifest.marks == "verdicts"):
        marks = "+ significantly better, ≈ no significant difference, − significantly worse"
    notes = [f"Against {baseline}: {marks}.", *notes_on_tests(diffs, margins=verdicts)] if diffs else []
    if any(card not in diffs and card.title != baseline for card in study.cards):
        notes.append(f"A verdict needs a result from every job of the method and of {baseline}.")
    return notes


def notes_on_tests(diffs: Differences, *, margins: bool = True) -> list[str]:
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
    for diff in diffs.values() if margins else ():
        margin = f"{RELATIVE_MARGIN:.0%}" if is_minimised(diff.measure) else MARGIN
        notes.append(f"As good: a loss of over {margin} is ruled out.")
    return list(dict.fromkeys(notes))


def with_best(cells: Mapping[Scorecard, str], merits: Mapping[Scorecard, float]) -> dict[Scorecard, str]:
    """The cells, with those highlighted that have the highest merit among a data set's complete methods."""
    marked = dict(cells)
    for group in by_dataset(list(merits)) if len({card.method for card in cells}) > 1 else ():
        eligible = {card: merits[card] for card in group if card.complete and not isnan(merits[card])}
        highest = max(eligible.values(), default=None)
        marked |= {card: Best(cells[card]) for card, merit in eligible.items() if merit == highest}
    return marked


def by_method(cells: Mapping[Scorecard, str], *labels: str) -> Cells:
    """The cells in a row per data set and a column per method. `labels` follow the data set's name."""
    return {(card.dataset.title, *labels, Column(card.method)): cell for card, cell in cells.items()}
