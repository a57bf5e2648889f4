"""How fast searches get where they get. All scores here are the searches' own."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.figures import plots
from fsopt.report.study import Scorecard, Study, by_dataset, cautions, metric_title, number, slug, stamp
from fsopt.report.table import Best, Chart, Column, Table

MAX_DATASETS = 12  # that get figures of their own
_POINTS = 80


def convergence(study: Study) -> Iterator[Chart]:
    """For each data set, the best fitness so far against the number of evaluations."""
    for protocol, cards in study.by_protocol().items():
        for i, own in enumerate(by_dataset(cards)[:MAX_DATASETS], 1):
            name = f"{study.stem('convergence', protocol)}_{slug(i, own[0].dataset.label)}"
            yield from progress(name, own, "fitness", f"Convergence on {own[0].dataset.title}")


def progress(name: str, cards: Sequence[Scorecard], field: str, title: str) -> Iterator[Chart]:
    """The `fitness` or `size` of the best candidate so far, as a mean over the folds, for each search."""
    lines = {card.title: _mean_curve(card.records, field) for card in searches(cards)}
    if lines:
        what = "Best fitness so far" if field == "fitness" else "Features in the best subset"
        caption = f"{what}, as a mean over the folds."
        if field == "fitness":
            caption += " Fitness is the search's own objective, not a score on unseen rows."
        draw = partial(plots.lines, lines, "Evaluations", what, log=True)
        yield Chart(name, title, caption, draw, stamp(cards))


def searches(cards: Sequence[Scorecard]) -> list[Scorecard]:
    """The scorecards that tried several subsets in every fold."""
    return [
        card
        for card in cards
        if card.leading and card.selects and card.records
        if all(record.history.steps and record.evaluations > 1 for record in card.records)
    ]


def evaluations_to_target(study: Study) -> Iterator[Table]:
    """The evaluations that each search needs to reach a search score that all of them reach."""
    for protocol, all_cards in study.by_protocol().items():
        planned = [card for card in all_cards if card.leading and card.selects]
        ready = [card for card in searches(planned) if card.complete]
        shown = [card for card in planned if card in ready or not card.complete]
        if not shown:
            continue
        baseline = study.baseline(shown)
        errors = all(card.entry.metric == "accuracy" for card in shown)
        word = "error" if errors else " or ".join(dict.fromkeys(metric_title(r.entry.metric) for r in shown))
        rows = [row for own in by_dataset(shown) for row in _race(own, ready, baseline, errors)]
        labels = ["Data set", "Method", f"Target {word}", "Median evaluations", "Mean evaluations"]
        labels += ["Faster/same/slower", f"Final search {word}"]
        notes = [
            f"In each fold the target is the worst final search {word} of the methods, so all of them "
            "reach it; the table gives its mean. The fewest median evaluations are marked. "
            f"Faster/same/slower counts folds against {baseline.title}.",
            "These are the searches' own scores, not scores on unseen rows.",
            *cautions(shown),
        ]
        stem, title = study.stem("evaluations_to_target", protocol), f"Evaluations to reach a given {word}"
        yield Table(stem, title, [Column(label) for label in labels], rows, notes, stubs=2)


def _race(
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
            yield [card.dataset.title, card.title, *[card.marked("NA")] * 5]
            continue
        median = float(np.median(needed[card]))
        signs = [] if control is None or control is needed[card] else np.sign(needed[card] - control).tolist()
        yield [
            card.dataset.title,
            card.title,
            number(1 - targets.mean() if errors else targets.mean()),
            (Best if median == fewest and len(needed) > 1 else str)(number(median, 0)),
            number(needed[card].mean(), 0),
            "/".join(str(signs.count(sign)) for sign in (-1, 0, 1)) if signs else "",
            number(1 - finals[card].mean() if errors else finals[card].mean()),
        ]


def _first_reaching(record: Record, target: float) -> int:
    return next(step.evaluations for step in record.history.steps if step.score >= target - 1e-10)


def _mean_curve(records: Sequence[Record], field: str) -> np.ndarray:
    """(2, points), from when every fold has a candidate. A fold that stops early holds its level."""
    start = max(record.history.steps[0].evaluations for record in records)
    grid = np.unique(np.geomspace(start, max(record.evaluations for record in records), _POINTS).round())
    curves = []
    for record in records:
        at, values = np.array([(step.evaluations, getattr(step, field)) for step in record.history.steps]).T
        curves.append(values[np.searchsorted(at, grid, side="right") - 1])
    return np.array([grid, np.mean(curves, axis=0)])
