"""Convergence curves and evaluations to reach a target. These use search scores, not test scores."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.formatting import metric_title, number, slug
from fsopt.report.study import Scorecard, Study, by_dataset, caveats, short_caveat, unit
from fsopt.report.table import Best, Cell, Chart, Column, Table

_POINTS = 80
_WARM_UP = 0.02  # share of a search that is not drawn: its first random candidates would dominate the scale
_LOG_AXIS_RATIO = 10  # the x axis is logarithmic if one search is this many times longer than another


def convergence(study: Study) -> Iterator[Chart]:
    """For each data set, the best fitness so far against the number of evaluations."""
    for i, group in enumerate(by_dataset(study.cards), 1):
        name = f"convergence{study.suffix}_{slug(i, group[0].dataset.label)}"
        yield from progress_chart(
            name, searches(group), "fitness", f"Convergence on {group[0].dataset.title}"
        )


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
    draw = partial(plots.lines, lines, "Evaluations", what, log=log, bands=bands)
    yield Chart(name, title, caption, draw, short_caveat(cards))


def swarms(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """The population-based searches."""
    return [card for card in searches(cards) if "swarm_size" in card.entry.settings]


def searches(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """The scorecards whose algorithm evaluated more than one subset in every fold."""
    return [
        card
        for card in cards
        if card.is_primary and card.selects and card.records
        if all(record.history.steps and record.evaluations > 1 for record in card.records)
    ]


def evaluations_to_target(study: Study) -> Iterator[Table]:
    """The evaluations that each search needs to reach a search score that all of them reach."""
    planned = [card for card in study.cards if card.selects]
    ready = [card for card in searches(planned) if card.complete]
    shown = [card for card in planned if card in ready or not card.complete]
    if not shown:
        return
    baseline = study.baseline(shown)
    errors = all(card.entry.metric == "accuracy" for card in shown)
    word = "error" if errors else " or ".join(dict.fromkeys(metric_title(r.entry.metric) for r in shown))
    rows = [row for group in by_dataset(shown) for row in _dataset_rows(group, ready, baseline, errors)]
    labels = ["Data set", "Method", f"Target {word}", "Median evaluations", "Mean evaluations"]
    labels += ["Faster/same/slower", f"Final search {word}"]
    notes = [
        f"In each {unit(shown)} the target is the worst final search {word} of the methods, so all "
        "reach it; the table gives its mean. The fewest median evaluations are marked. "
        f"Faster/same/slower counts {unit(shown)}s against {baseline.title}.",
        "These are search scores, not scores on unseen rows.",
        *caveats(shown, scores=False),
    ]
    stem, title = f"evaluations_to_target{study.suffix}", f"Evaluations to reach a given {word}"
    yield Table(stem, title, [Column(label) for label in labels], rows, notes, stubs=2)


def _dataset_rows(
    cards: Sequence[Scorecard], ready: Sequence[Scorecard], baseline: Scorecard, errors: bool
) -> Iterator[list[str]]:
    """The rows of one data set. Only finished methods take part."""
    finals = {
        card: np.array([r.history.steps[-1].score for r in card.records]) for card in cards if card in ready
    }
    targets = np.min(list(finals.values()), axis=0) if finals else np.empty(0)
    needed = {card: np.array(list(map(_first_reaching, card.records, targets))) for card in finals}
    fewest = min(map(np.median, needed.values()), default=inf)
    control = next((needed[card] for card in needed if card.title == baseline.title), None)
    for card in cards:
        if card not in needed:
            yield [card.dataset.title, card.title, *[card.mark_partial("NA")] * 5]
            continue
        median = float(np.median(needed[card]))
        signs = [] if control is None or control is needed[card] else np.sign(needed[card] - control).tolist()
        counts = {name: signs.count(sign) for name, sign in (("faster", -1), ("same", 0), ("slower", 1))}
        yield [
            card.dataset.title,
            card.title,
            number(1 - targets.mean() if errors else targets.mean()),
            (Best if median == fewest and len(needed) > 1 else Cell)(number(median, 0)),
            number(needed[card].mean(), 0),
            Cell("/".join(map(str, counts.values())), "", **counts) if signs else "",
            number(1 - finals[card].mean() if errors else finals[card].mean()),
        ]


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
