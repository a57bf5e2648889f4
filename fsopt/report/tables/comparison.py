"""Tables with a row per data set and a column per method, tested against the baseline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isnan

import numpy as np

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.statistics import ALPHA, CONFIDENCE
from fsopt.report.study import (
    Scorecard,
    Study,
    by_dataset,
    cautions,
    caveats,
    grouped,
    per_search,
    score_title,
    stamp,
    unit,
)
from fsopt.report.table import Best, Chart, Column, Table
from fsopt.report.tables.terms import differing, terms
from fsopt.report.verdict import LOWER_IS_BETTER, MARGIN, RELATIVE_MARGIN, Difference, Verdict, is_amount
from fsopt.report.words import capital, has_units, metric_title, number, slug, unnegated_title

_MARKS = {Verdict.BETTER: "+", Verdict.AS_GOOD: "=", Verdict.CANNOT_TELL: "?", Verdict.WORSE: "-"}
_NO_MARK = " "  # keeps the figures of a column in line

Measures = Mapping[str, str]  # what to compare by, for each data set's label
Differences = Mapping[Scorecard, Difference]


def comparison(study: Study) -> Iterator[Table]:
    """Mean and spread of the test score."""
    for protocol, cards in study.by_protocol().items():
        scores = grouped(cards, [score_title(card, study.metric(card.dataset)) for card in cards])
        title, notes = next(iter(scores)), terms(cards) + caveats(cards)
        if len(scores) > 1:
            where = {name: dict.fromkeys(card.dataset.title for card in own) for name, own in scores.items()}
            title = "Scores on the test rows"
            notes = [f"{name}: {', '.join(sets)}." for name, sets in where.items()] + notes
        yield tested(study, cards, study.metrics, study.stem("comparison", protocol), title, notes)


def sizes(study: Study) -> Iterator[Table]:
    """Mean and spread of the subset's size."""
    for protocol, all_cards in study.by_protocol().items():
        cards, stem = per_search(all_cards), study.stem("sizes", protocol)
        measures = dict.fromkeys(study.metrics, "n_features")
        table = tested(study, cards, measures, stem, "Features selected", caveats(cards), 1)
        shares = [
            f"{np.mean(list(map(_share_kept, own))):.0%}" if all(card.complete for card in own) else "NA"
            for own in _by_method(cards).values()
        ]
        yield replace(table, rows=[*table.rows, ["Mean share", *shares]])


def fitness(study: Study) -> Iterator[Table]:
    """The best, mean and worst fitness that the searches ended with, and its spread."""
    for protocol, all_cards in study.by_protocol().items():
        cards, digits = per_search(all_cards), 4
        means = {card: card.cell("fitness", digits) for card in cards}
        notes = [
            f"Over the {unit(cards)}s. Fitness is the search's own objective, not a score on unseen rows."
        ]
        found: Differences = {}
        merits = None
        if aspects := differing(cards):
            notes.append(f"These fitnesses cannot be compared: the methods differ in {', '.join(aspects)}.")
        else:
            found = against_baseline(study, cards, dict.fromkeys(study.metrics, "fitness"))
            merits = {card: round(card.mean("fitness"), digits) for card in cards}
            notes += ["The highest mean on each data set is marked.", *_legend(study, cards, found)]

        lines: dict[str, dict[Scorecard, str]] = {
            "Best": {},
            "Mean": _marked(means, found),
            "SD": {},
            "Worst": {},
        }
        for card in cards:
            ordered = np.sort(card.values("fitness")) if card.records else [np.nan]
            for name, value in {"Best": ordered[-1], "SD": card.sd("fitness"), "Worst": ordered[0]}.items():
                lines[name][card] = card.marked(number(value, digits)) + (f" {_NO_MARK}" if found else "")
        grids = [_rows(cards, cells, merits if name == "Mean" else None) for name, cells in lines.items()]
        rows = [
            [dataset, name, *cells]
            for same_set in zip(*grids, strict=True)
            for name, (dataset, *cells) in zip(lines, same_set, strict=True)
        ]
        rows += [[label, "", *cells] for label, *cells in _totals(cards, found)]
        columns = _columns(cards)
        columns.insert(1, Column("Fitness"))
        yield Table(
            study.stem("fitness", protocol), "Fitness", columns, rows, notes + cautions(cards), stubs=2
        )


def differences(study: Study) -> Iterator[Table]:
    """Each method's test score minus the baseline's, with its interval and verdict."""
    for protocol, cards in study.by_protocol().items():
        found = against_baseline(study, cards, study.metrics)
        rows = [
            [card.dataset.title, card.method, gap.amount, gap.interval, gap.verdict.value]
            for card, gap in found.items()
        ]
        columns = [Column(label) for label in ("Data set", "Method", "Difference", f"{CONFIDENCE} interval")]
        columns.append(Column("Verdict", text=True))
        metrics = " or ".join(dict.fromkeys(unnegated_title(gap.measure) for gap in found.values()))
        title = f"{capital(metrics)} against {study.baseline(cards).title}"
        notes = [*_test_notes(found), *caveats(cards)]
        if any(gap.splits == 1 and gap.interval for gap in found.values()):
            notes.insert(0, "On one split, the difference is the median over all pairs of runs.")
        yield Table(study.stem("differences", protocol), title, columns, rows, notes, stubs=2)


def metrics(study: Study) -> Iterator[Table]:
    """Several scores side by side: the config's `metrics`, or else all that were taken."""
    for protocol, all_cards in study.by_protocol().items():
        cards = [card for own in by_dataset(all_cards) for card in own]
        taken = (name for card in cards for record in card.records for name in record.scores[card.learner])
        names = list(dict.fromkeys(study.manifest.metrics or taken))
        found = {name: against_baseline(study, cards, dict.fromkeys(study.metrics, name)) for name in names}
        columns = [
            _marked({card: card.cell(name, spread=True) for card in cards}, found[name]) for name in names
        ]
        rows = [[card.dataset.title, card.method, *(cells[card] for cells in columns)] for card in cards]
        notes = [f"Mean ± one standard deviation over the {unit(cards)}s."]
        notes += [note for name in names for note in _legend(study, cards, found[name])]
        labels = ["Data set", "Method", *(capital(metric_title(name)) for name in names)]
        yield Table(
            study.stem("metrics", protocol),
            score_title(cards[0], "scores"),
            [Column(label) for label in labels],
            rows,
            [*dict.fromkeys(notes), *caveats(cards)],
            stubs=2,
        )


def box_plots(study: Study) -> Iterator[Chart]:
    """For each data set, the spread of each method's test scores."""
    for protocol, cards in study.by_protocol().items():
        for i, own in enumerate(by_dataset(cards), 1):
            dataset, metric = own[0].dataset, study.metric(own[0].dataset)
            samples = {card.method: card.values(metric) for card in own if not isnan(card.mean(metric))}
            if samples:
                name = f"{study.stem('box_plot', protocol)}_{slug(i, dataset.label)}"
                caption = (
                    f"A box holds the middle half of the {unit(own)}s, with a line at their median. "
                    "Whiskers reach the furthest within 1.5 box lengths."
                )
                draw = partial(plots.boxes, samples, score_title(own[0], metric))
                yield Chart(name, f"Scores on {dataset.title}", caption, draw, stamp(own))


def costs(study: Study) -> Iterator[Table]:
    """What each method's search took, beside what it kept and scored, as means over the data sets."""
    for protocol, all_cards in study.by_protocol().items():
        cards = [card for card in all_cards if card.leading]
        metrics = {study.metric(card.dataset) for card in cards}
        # Each column's value for one scorecard, and its decimals.
        measures: dict[str, tuple[Callable[[Scorecard], float], int]] = {}
        if len(metrics) == 1 and not has_units(*metrics):
            measures[score_title(cards[0], *metrics)] = (study.score, 3)
        measures |= {
            "Features kept, %": (lambda card: 100 * _share_kept(card), 0),
            "Evaluations": (lambda card: card.mean("evaluations"), 0),
            "Distinct evaluations": (lambda card: card.mean("distinct_evaluations"), 0),
            "CPU s": (lambda card: card.mean("seconds"), 2),
        }
        rows, sets = [], len(by_dataset(cards))
        for title, own in grouped(cards, [card.title for card in cards]).items():
            whole = len(own) == sets and all(card.complete for card in own)
            cells = [number(float(np.mean([*map(of, own)])), digits) for of, digits in measures.values()]
            rows.append([title, *(cell if whole else "NA" for cell in cells)])
        notes = [
            f"Per search, as a mean over the {unit(cards)}s and then the data sets; NA unless a method "
            "finished them all.",
            "Evaluations are the candidates proposed; a repeated one is not fitted again.",
            *terms(cards),
            *caveats(cards),
        ]
        columns = [Column(label) for label in ("Method", *measures)]
        yield Table(study.stem("costs", protocol), "Results and their cost", columns, rows, notes)


def stability_of(card: Scorecard) -> float:
    return statistics.stability([record.features for record in card.records], len(card.dataset.features))


def stability(study: Study) -> Iterator[Table]:
    """How alike a method's subsets are."""
    for protocol, all_cards in study.by_protocol().items():
        if cards := [card for card in per_search(all_cards) if card.selects]:
            values = {card: round(stability_of(card), 2) for card in cards}
            cells = {card: card.marked(number(value, 2)) for card, value in values.items()}
            each = unit(cards)
            notes = [
                f"Nogueira's measure: 1 when every {each} picks the same features, about 0 when they pick at "
                f"random; NA for a single {each}, or when all features are kept. The highest is marked.",
                *caveats(cards),
            ]
            stem, rows = study.stem("stability", protocol), _rows(cards, cells, values)
            yield Table(stem, "Stability of the selection", _columns(cards), rows, notes)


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
    rows = _rows(cards, _marked(cells, found), merits) + _totals(cards, found)
    spread = f"Mean ± one standard deviation over the {unit(cards)}s; the best on each data set is marked."
    return Table(name, title, _columns(cards), rows, [spread, *_legend(study, cards, found), *notes])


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


def _marked(cells: dict[Scorecard, str], found: Differences) -> dict[Scorecard, str]:
    marks = {card: _MARKS[gap.verdict] for card, gap in found.items()}
    return {card: f"{cell} {marks.get(card, _NO_MARK)}" for card, cell in cells.items()} if found else cells


def _totals(cards: Sequence[Scorecard], found: Differences) -> list[list[str]]:
    """A row that counts each method's verdicts, if there are several data sets."""
    if not found or len(by_dataset(cards)) == 1:
        return []
    tallies = (tally(found[card] for card in own if card in found) for own in _by_method(cards).values())
    counts = ["/".join(map(str, counts.values())) if any(counts.values()) else "" for counts in tallies]
    return [["Total " + "/".join(_MARKS.values()), *counts]]


def _legend(study: Study, cards: Sequence[Scorecard], found: Differences) -> list[str]:
    baseline, marks = study.baseline(cards).title, ", ".join(f"{m} {word}" for word, m in _MARKS.items())
    notes = [f"Against {baseline}: {marks}.", *_test_notes(found)] if found else []
    if any(card not in found and card.title != baseline for card in cards):
        notes.append(f"A verdict takes a figure from all jobs of a method and of {baseline}.")
    return notes


def _test_notes(found: Differences) -> list[str]:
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


def _by_method(cards: Sequence[Scorecard]) -> dict[str, list[Scorecard]]:
    return grouped(cards, [card.method for card in cards])


def _columns(cards: Sequence[Scorecard]) -> list[Column]:
    return [Column(label) for label in ("Data set", *_by_method(cards))]


def _rows(
    cards: Sequence[Scorecard],
    cells: Mapping[Scorecard, str],
    merits: Mapping[Scorecard, float] | None = None,
) -> list[list[str]]:
    """A row per data set, in which the finished methods of most merit are marked."""
    methods, rows = _by_method(cards), []
    for own in by_dataset(cards):
        placed = {card.method: cells[card] for card in own}
        rivals = {card: merits[card] for card in own if merits and card.complete and not isnan(merits[card])}
        if len(methods) > 1:
            most = max(rivals.values(), default=None)
            placed |= {card.method: Best(cells[card]) for card, merit in rivals.items() if merit == most}
        rows.append([own[0].dataset.title, *(placed.get(method, "") for method in methods)])
    return rows


def _share_kept(card: Scorecard) -> float:
    return card.mean("n_features") / len(card.dataset.features)
