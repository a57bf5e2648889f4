"""The summary, and the tables that compare methods by score, size, fitness, cost and stability."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isnan, nan

from fsopt.report import statistics
from fsopt.report.figures import plots
from fsopt.report.formatting import capital, has_units, metric_title, number, p_value, slug, unnegated_title
from fsopt.report.statistics import INTERVAL
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, figure_note, group_by, score_title, unit
from fsopt.report.table import Cell, Cells, Chart, Column, Table, pivot
from fsopt.report.tables import grid
from fsopt.report.tables.comparability import comparability_notes, differing_settings


def summary(study: Study) -> Iterator[Table]:
    """Per data set and method: the subset size, the test score and the search score."""
    by_metric = group_by(study.cards, [card.metric for card in study.cards])
    for metric, cards in by_metric.items():
        cells = {}
        for card in cards:
            row = f"{card.dataset.title} ({len(card.dataset.features):,})", card.method
            cells[*row, Column("Features")] = card.cell("n_features", 1)
            cells[*row, Column(score_title(card, metric))] = card.cell(metric, spread=True)
            cells[*row, Column("Search score")] = card.cell("search_score")
            cells[*row, Column("Evaluations")] = card.cell("evaluations", 0)
            cells[*row, Column("CPU s")] = card.cell("seconds", 2)
        optimised = " or ".join(dict.fromkeys(metric_title(card.entry.metric) for card in cards))
        notes = [
            f"Means over the {unit(cards)}s, ± one standard deviation.",
            "The total number of features is in brackets.",
            f"The search score is the {optimised} on the rows that the search used, so it is optimistic.",
            *caveats(cards),
        ]
        name = f"summary{study.suffix}" + f"_{metric}" * (len(by_metric) > 1)
        yield pivot(name, f"Summary ({cards[0].entry.protocol})", ["Data set", "Method"], cells, notes)


def comparison(study: Study) -> Iterator[Table]:
    """Mean and standard deviation of the test score."""
    cards = study.cards
    notes = [*comparability_notes(cards), *caveats(cards)]
    if len(by_metric := group_by(cards, [card.metric for card in cards])) > 1:
        for metric, group in by_metric.items():
            datasets = ", ".join(dict.fromkeys(card.dataset.title for card in group))
            notes.append(f"{capital(metric_title(metric))}: {datasets}.")
    title = score_title(cards[0], cards[0].metric if len(by_metric) == 1 else "scores")
    yield grid.comparison_table(study, None, "comparison", title, notes)


def sizes(study: Study) -> Iterator[Table]:
    """Mean and standard deviation of the subset size."""
    notes = caveats(study.cards, scores=False)
    yield grid.comparison_table(study, "n_features", "sizes", "Features selected", notes)


def fitness(study: Study) -> Iterator[Table]:
    """The best, mean and worst final fitness of the searches, and its standard deviation."""
    cards, digits = study.cards, 4
    notes = [f"Over the {unit(cards)}s. Fitness is the search's objective, not a score on unseen rows."]
    diffs: grid.Differences = {}
    merits = {}
    if aspects := differing_settings(cards):
        notes.append(f"These fitnesses cannot be compared: the methods differ in {', '.join(aspects)}.")
    else:
        diffs = grid.against_baseline(study, "fitness")
        merits = {card: round(card.mean("fitness"), digits) for card in cards}
        notes += ["The highest mean on each data set is marked.", *grid.legend(study, diffs)]

    def line(name: str, value: Callable[[Scorecard], float]) -> Cells:
        cells = {card: card.mark_partial(number(value(card), digits)) for card in cards}
        if name == "Mean":
            return grid.by_method(grid.with_best(grid.with_marks(study, cells, diffs), merits), name)
        padding = f" {grid.NO_MARK}" if diffs else ""
        return grid.by_method({card: Cell(cell + padding, cell) for card, cell in cells.items()}, name)

    cells = {
        **line("Best", lambda card: max(card.values("fitness"), default=nan)),
        **line("Mean", lambda card: card.mean("fitness")),
        **line("SD", lambda card: card.sd("fitness")),
        **line("Worst", lambda card: min(card.values("fitness"), default=nan)),
        **grid.totals(study, diffs, ""),
    }
    notes += caveats(cards, scores=False)
    yield pivot(f"fitness{study.suffix}", "Fitness", ["Data set", "Fitness"], cells, notes)


def differences(study: Study) -> Iterator[Table]:
    """Each method's test score minus the baseline's, with its interval, p-value and verdict."""
    diffs = grid.against_baseline(study)
    rows = [
        [card.dataset.title, card.method, diff.amount, diff.interval, p_value(diff.p), diff.verdict.value]
        for card, diff in diffs.items()
    ]
    columns = [Column(label) for label in ("Data set", "Method", "Difference", INTERVAL, "p")]
    columns.append(Column("Verdict", text=True))
    metrics = " or ".join(dict.fromkeys(unnegated_title(diff.measure) for diff in diffs.values()))
    title = f"{capital(metrics)} against {study.baseline().title}"
    notes = [*grid.notes_on_tests(diffs), *caveats(study.cards)]
    if any(diff.splits == 1 and card.dataset.runs > 1 for card, diff in diffs.items()):
        notes.insert(0, "On one split, the difference is the median over all pairs of runs.")
    yield Table(f"differences{study.suffix}", title, columns, rows, notes, stubs=2)


def metrics(study: Study) -> Iterator[Table]:
    """Several metrics side by side: the config's `metrics`, or else all that were computed."""
    cards, cells = study.cards, {}
    computed = (name for card in cards for record in card.records for name in record.scores[card.learner])
    notes = [f"Mean ± one standard deviation over the {unit(cards)}s."]
    for name in dict.fromkeys(study.manifest.metrics or computed):
        diffs = grid.against_baseline(study, name)
        means = {card: card.cell(name, spread=True) for card in cards}
        for card, cell in grid.with_marks(study, means, diffs).items():
            cells[card.dataset.title, card.method, Column(capital(metric_title(name)))] = cell
        notes += grid.legend(study, diffs)
    title, notes = score_title(cards[0], "scores"), [*dict.fromkeys(notes), *caveats(cards)]
    yield pivot(f"metrics{study.suffix}", title, ["Data set", "Method"], cells, notes)


def box_plots(study: Study) -> Iterator[Chart]:
    """A box plot of each method's test scores, per data set."""
    for i, group in enumerate(by_dataset(study.cards), 1):
        dataset, metric = group[0].dataset, group[0].metric
        if samples := {card.method: card.values(metric) for card in group if not isnan(card.mean(metric))}:
            name = f"box_plot{study.suffix}_{slug(i, dataset.label)}"
            caption = (
                f"A box holds the middle half of the {unit(group)}s, with a line at their median. "
                "Whiskers reach the furthest point within 1.5 interquartile ranges."
            )
            draw = partial(plots.box_plot, samples, score_title(group[0], metric))
            yield Chart(name, f"Scores on {dataset.title}", caption, draw, figure_note(group))


def costs(study: Study) -> Iterator[Table]:
    """Each method's evaluations and CPU time beside its subset size and score, averaged over data sets."""
    cards, metrics = study.cards, {card.metric for card in study.cards}
    # Each column's value for one scorecard, and its decimals.
    measures: dict[str, tuple[Callable[[Scorecard], float], int]] = {}
    if scores := len(metrics) == 1 and not has_units(*metrics):
        measures[score_title(cards[0], *metrics)] = (lambda card: card.score, 3)
    measures |= {
        "Features kept, %": (lambda card: 100 * card.mean("n_features") / len(card.dataset.features), 0),
        "Evaluations": (lambda card: card.mean("evaluations"), 0),
        "Distinct evaluations": (lambda card: card.mean("distinct_evaluations"), 0),
        "CPU s": (lambda card: card.mean("seconds"), 2),
    }
    cells, sets = {}, len(by_dataset(cards))
    for title, group in group_by(cards, [card.title for card in cards]).items():
        finished = sum(card.complete for card in group) == sets
        for label, (value, digits) in measures.items():
            cells[title, Column(label)] = number(sum(map(value, group)) / sets if finished else nan, digits)
    notes = [
        f"Per search, as a mean over the {unit(cards)}s and then the data sets; NA unless a method "
        "finished them all.",
        "Evaluations are the candidates proposed; a repeated one is not fitted again.",
        *comparability_notes(cards),
        *caveats(cards, scores=scores),
    ]
    yield pivot(f"costs{study.suffix}", "Results and their cost", ["Method"], cells, notes)


def stability_of(card: Scorecard) -> float:
    return statistics.stability([record.features for record in card.records], len(card.dataset.features))


def stability(study: Study) -> Iterator[Table]:
    """Selection stability: how similar a method's subsets are across folds or runs."""
    values = {card: stability_of(card) for card in study.cards if card.selects}
    cells = {card: card.mark_partial(number(value, 2)) for card, value in values.items()}
    cells = grid.with_best(cells, {card: round(value, 2) for card, value in values.items()})
    each = unit(study.cards)
    notes = [
        f"Nogueira's measure: 1 when every {each} picks the same features, about 0 when they pick at "
        f"random; NA for a single {each}, or when all features are kept. The highest is marked.",
        *caveats(list(values), scores=False),
    ]
    title = "Stability of the selection"
    yield pivot(f"stability{study.suffix}", title, ["Data set"], grid.by_method(cells), notes)
