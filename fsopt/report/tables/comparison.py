"""Tables that compare methods by test score, subset size, fitness, cost and stability."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import isnan

import numpy as np

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.formatting import capital, has_units, metric_title, number, slug, unnegated_title
from fsopt.report.statistics import CONFIDENCE
from fsopt.report.study import (
    Scorecard,
    Study,
    by_dataset,
    caveats,
    group_by,
    per_search,
    score_title,
    short_caveat,
    unit,
    warning_notes,
)
from fsopt.report.table import Chart, Column, Table
from fsopt.report.tables.comparability import comparability_notes, differing_settings
from fsopt.report.tables.grid import (
    NO_MARK,
    Differences,
    against_baseline,
    by_method,
    comparison_table,
    dataset_rows,
    legend,
    method_columns,
    notes_on_tests,
    totals_row,
    with_marks,
)


def comparison(study: Study) -> Iterator[Table]:
    """Mean and standard deviation of the test score."""
    for protocol, cards in study.by_protocol().items():
        scores = group_by(cards, [score_title(card, study.metric(card.dataset)) for card in cards])
        title, notes = next(iter(scores)), comparability_notes(cards) + caveats(cards)
        if len(scores) > 1:
            where = {
                name: dict.fromkeys(card.dataset.title for card in group) for name, group in scores.items()
            }
            title = "Scores on the test rows"
            notes = [f"{name}: {', '.join(sets)}." for name, sets in where.items()] + notes
        yield comparison_table(study, cards, study.metrics, study.stem("comparison", protocol), title, notes)


def sizes(study: Study) -> Iterator[Table]:
    """Mean and standard deviation of the subset size."""
    for protocol, all_cards in study.by_protocol().items():
        cards, stem = per_search(all_cards), study.stem("sizes", protocol)
        measures = dict.fromkeys(study.metrics, "n_features")
        table = comparison_table(study, cards, measures, stem, "Features selected", caveats(cards), 1)
        shares = [
            f"{np.mean(list(map(_share_kept, group))):.0%}" if all(card.complete for card in group) else "NA"
            for group in by_method(cards).values()
        ]
        yield replace(table, rows=[*table.rows, ["Mean share", *shares]])


def fitness(study: Study) -> Iterator[Table]:
    """The best, mean and worst final fitness of the searches, and its standard deviation."""
    for protocol, all_cards in study.by_protocol().items():
        cards, digits = per_search(all_cards), 4
        means = {card: card.cell("fitness", digits) for card in cards}
        notes = [f"Over the {unit(cards)}s. Fitness is the search's objective, not a score on unseen rows."]
        diffs: Differences = {}
        merits = None
        if aspects := differing_settings(cards):
            notes.append(f"These fitnesses cannot be compared: the methods differ in {', '.join(aspects)}.")
        else:
            diffs = against_baseline(study, cards, dict.fromkeys(study.metrics, "fitness"))
            merits = {card: round(card.mean("fitness"), digits) for card in cards}
            notes += ["The highest mean on each data set is marked.", *legend(study, cards, diffs)]

        lines: dict[str, dict[Scorecard, str]] = {
            "Best": {},
            "Mean": with_marks(means, diffs),
            "SD": {},
            "Worst": {},
        }
        for card in cards:
            ordered = np.sort(card.values("fitness")) if card.records else [np.nan]
            for name, value in {"Best": ordered[-1], "SD": card.sd("fitness"), "Worst": ordered[0]}.items():
                lines[name][card] = card.mark_partial(number(value, digits)) + (
                    f" {NO_MARK}" if diffs else ""
                )
        grids = [
            dataset_rows(cards, cells, merits if name == "Mean" else None) for name, cells in lines.items()
        ]
        rows = [
            [dataset, name, *cells]
            for same_set in zip(*grids, strict=True)
            for name, (dataset, *cells) in zip(lines, same_set, strict=True)
        ]
        rows += [[label, "", *cells] for label, *cells in totals_row(cards, diffs)]
        columns = method_columns(cards)
        columns.insert(1, Column("Fitness"))
        yield Table(
            study.stem("fitness", protocol), "Fitness", columns, rows, notes + warning_notes(cards), stubs=2
        )


def differences(study: Study) -> Iterator[Table]:
    """Each method's test score minus the baseline's, with its interval and verdict."""
    for protocol, cards in study.by_protocol().items():
        diffs = against_baseline(study, cards, study.metrics)
        rows = [
            [card.dataset.title, card.method, diff.amount, diff.interval, diff.verdict.value]
            for card, diff in diffs.items()
        ]
        columns = [Column(label) for label in ("Data set", "Method", "Difference", f"{CONFIDENCE} interval")]
        columns.append(Column("Verdict", text=True))
        metrics = " or ".join(dict.fromkeys(unnegated_title(diff.measure) for diff in diffs.values()))
        title = f"{capital(metrics)} against {study.baseline(cards).title}"
        notes = [*notes_on_tests(diffs), *caveats(cards)]
        if any(diff.splits == 1 and diff.interval for diff in diffs.values()):
            notes.insert(0, "On one split, the difference is the median over all pairs of runs.")
        yield Table(study.stem("differences", protocol), title, columns, rows, notes, stubs=2)


def metrics(study: Study) -> Iterator[Table]:
    """Several metrics side by side: the config's `metrics`, or else all that were computed."""
    for protocol, all_cards in study.by_protocol().items():
        cards = [card for group in by_dataset(all_cards) for card in group]
        computed = (name for card in cards for record in card.records for name in record.scores[card.learner])
        names = list(dict.fromkeys(study.manifest.metrics or computed))
        diffs = {name: against_baseline(study, cards, dict.fromkeys(study.metrics, name)) for name in names}
        columns = [
            with_marks({card: card.cell(name, spread=True) for card in cards}, diffs[name]) for name in names
        ]
        rows = [[card.dataset.title, card.method, *(cells[card] for cells in columns)] for card in cards]
        notes = [f"Mean ± one standard deviation over the {unit(cards)}s."]
        notes += [note for name in names for note in legend(study, cards, diffs[name])]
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
    """A box plot of each method's test scores, per data set."""
    for protocol, cards in study.by_protocol().items():
        for i, group in enumerate(by_dataset(cards), 1):
            dataset, metric = group[0].dataset, study.metric(group[0].dataset)
            samples = {card.method: card.values(metric) for card in group if not isnan(card.mean(metric))}
            if samples:
                name = f"{study.stem('box_plot', protocol)}_{slug(i, dataset.label)}"
                caption = (
                    f"A box holds the middle half of the {unit(group)}s, with a line at their median. "
                    "Whiskers reach the furthest point within 1.5 interquartile ranges."
                )
                draw = partial(plots.box_plot, samples, score_title(group[0], metric))
                yield Chart(name, f"Scores on {dataset.title}", caption, draw, short_caveat(group))


def costs(study: Study) -> Iterator[Table]:
    """Each method's evaluations and CPU time beside its subset size and score, averaged over data sets."""
    for protocol, all_cards in study.by_protocol().items():
        cards = [card for card in all_cards if card.is_primary]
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
        for title, group in group_by(cards, [card.title for card in cards]).items():
            whole = len(group) == sets and all(card.complete for card in group)
            cells = [number(float(np.mean([*map(of, group)])), digits) for of, digits in measures.values()]
            rows.append([title, *(cell if whole else "NA" for cell in cells)])
        notes = [
            f"Per search, as a mean over the {unit(cards)}s and then the data sets; NA unless a method "
            "finished them all.",
            "Evaluations are the candidates proposed; a repeated one is not fitted again.",
            *comparability_notes(cards),
            *caveats(cards),
        ]
        columns = [Column(label) for label in ("Method", *measures)]
        yield Table(study.stem("costs", protocol), "Results and their cost", columns, rows, notes)


def stability_of(card: Scorecard) -> float:
    return statistics.stability([record.features for record in card.records], len(card.dataset.features))


def stability(study: Study) -> Iterator[Table]:
    """Selection stability: how similar a method's subsets are across folds or runs."""
    for protocol, all_cards in study.by_protocol().items():
        if cards := [card for card in per_search(all_cards) if card.selects]:
            values = {card: round(stability_of(card), 2) for card in cards}
            cells = {card: card.mark_partial(number(value, 2)) for card, value in values.items()}
            each = unit(cards)
            notes = [
                f"Nogueira's measure: 1 when every {each} picks the same features, about 0 when they pick at "
                f"random; NA for a single {each}, or when all features are kept. The highest is marked.",
                *caveats(cards),
            ]
            stem, rows = study.stem("stability", protocol), dataset_rows(cards, cells, values)
            yield Table(stem, "Stability of the selection", method_columns(cards), rows, notes)


def _share_kept(card: Scorecard) -> float:
    return card.mean("n_features") / len(card.dataset.features)
