"""Convergence curves and evaluations to reach a target. These use search scores, not test scores."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import number, slug
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, figure_note, unit
from fsopt.report.table import Cell, Chart, Column, Table
from fsopt.report.tables.grid import with_best

_POINTS = 80
_WARM_UP = 0.02  # share of a search that is not drawn: its first random candidates would dominate the scale
_LOG_AXIS_RATIO = 10  # the x axis is logarithmic if one search is this many times longer than another


def convergence(study: Study) -> Iterator[Chart]:
    """For each data set, the best fitness so far against the number of evaluations."""
    for i, group in enumerate(by_dataset(study.cards), 1):
        name = f"convergence{study.suffix}_{slug(i, group[0].dataset.label)}"
        title = f"Convergence on {group[0].dataset.title}"
        yield from progress_chart(name, searches(group), "fitness", title)


def progress_chart(name: str, cards: Sequence[Scorecard], field: str, title: str) -> Iterator[Chart]:
    """The `fitness` or `size` of the best candidate so far, for each of these `searches`."""
    if not cards:
        return
    lengths = [card.values("evaluations").max() for card in cards]
    log = max(lengths) >= _LOG_AXIS_RATIO * min(lengths)
    lines, bands = {}, {}
    for card in cards:
        evaluations, curves = _curves(card.records, field, log)
        lines[card.title] = np.array([evaluations, curves.mean(axis=0)])
        bands[card.title] = curves.std(axis=0) / np.sqrt(max(len(curves) - 1, 1))
    what = "Best fitness so far" if field == "fitness" else "Features in the best subset"
    caption = f"{what}, as a mean over the {unit(cards)}s, in a band of ± one standard error."
    if field == "fitness":
        caption += " Fitness is the search's objective, not a score on unseen rows."
    draw = partial(plots.convergence, lines, bands, what, log)
    yield Chart(name, title, caption, draw, figure_note(cards))


def swarms(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """The population-based searches."""
    return [card for card in searches(cards) if "swarm_size" in card.entry.settings]


def searches(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """The scorecards whose algorithm evaluated more than one subset in every fold."""
    selecting = (card for card in cards if card.is_primary and card.selects and card.records)
    return [card for card in selecting if all(r.history.steps and r.evaluations > 1 for r in card.records)]


def evaluations_to_target(study: Study) -> Iterator[Table]:
    """The evaluations that each search needs to reach a search score that all of them reach."""
    if not (cards := [card for card in searches(study.cards) if card.complete]):
        return
    baseline, rows = study.part(cards).baseline().title, []
    errors = all(card.entry.metric == "accuracy" for card in cards)
    for group in by_dataset(cards):
        finals = {card: np.array([r.history.steps[-1].score for r in card.records]) for card in group}
        targets = np.min(list(finals.values()), axis=0)
        needed = {card.title: np.array(list(map(_first_reaching, card.records, targets))) for card in group}
        medians = {card: float(np.median(needed[card.title])) for card in group}
        marked = with_best({c: number(medians[c], 0) for c in group}, {c: -medians[c] for c in group})
        for card in group:
            race, own = "", needed[card.title]
            if card.title != baseline and (other := needed.get(baseline)) is not None:
                counts = {"faster": sum(own < other), "same": sum(own == other), "slower": sum(own > other)}
                race = Cell("/".join(map(str, counts.values())), "", **counts)
            target, final = (number(1 - s.mean() if errors else s.mean()) for s in (targets, finals[card]))
            cells = [target, marked[card], number(own.mean(), 0), race, final]
            rows.append([card.dataset.title, card.title, *cells])
    word = "error" if errors else "score"
    labels = ["Data set", "Method", f"Target {word}", "Median evaluations", "Mean evaluations"]
    labels += ["Faster/same/slower", f"Final search {word}"]
    notes = [
        f"In each {unit(cards)} the target is the worst final search {word} of the finished methods, so all "
        "reach it; the table gives its mean. The fewest median evaluations are marked. "
        f"Faster/same/slower counts {unit(cards)}s against {baseline}.",
        "These are search scores, not scores on unseen rows.",
        *caveats(study.cards, scores=False),
    ]
    name, title = f"evaluations_to_target{study.suffix}", f"Evaluations to reach a given {word}"
    yield Table(name, title, [Column(label) for label in labels], rows, notes, stubs=2)


def _first_reaching(record: Record, target: float) -> int:
    return next(step.evaluations for step in record.history.steps if step.score >= target - 1e-10)


def _curves(records: Sequence[Record], field: str, log: bool) -> tuple[np.ndarray, np.ndarray]:
    """A grid of evaluation counts, and each search's value at them. One that stopped keeps its last."""
    end = max(record.evaluations for record in records)
    start = max(_WARM_UP * end, *(record.history.steps[0].evaluations for record in records))
    grid = np.unique((np.geomspace if log else np.linspace)(start, end, _POINTS).round())
    curves = []
    for record in records:
        at, values = np.array([(step.evaluations, getattr(step, field)) for step in record.history.steps]).T
        curves.append(values[np.searchsorted(at, grid, side="right") - 1])
    return grid, np.array(curves)
