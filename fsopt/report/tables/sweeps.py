"""Parameter sweeps: a result against the values of one setting, as a table and as curves."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import nan

import numpy as np

from fsopt.report.figures import plots
from fsopt.report.formatting import learner_title, number
from fsopt.report.published import paper_of
from fsopt.report.study import Scorecard, Study, caveats, group_by, score_title, short_caveat
from fsopt.report.table import Chart, Column, Table

_MAX_SWEEPS = 12
_MAX_LISTED = 20


def sweep(study: Study) -> Iterator[Table | Chart]:
    """Each learner's test score against each swept setting."""
    cards = [card for card in study.cards if card.entry.swept and not on_dependency_curve(study, card)]
    for stem, key, group in _sweeps("sweep", cards):
        measure = score_title(group[0], study.metric(group[0].dataset))
        yield from _curves(
            study, "sweep", stem, key, group, measure, study.score, lambda card: learner_title(card.learner)
        )


def dependency_curve(study: Study) -> Iterator[Table | Chart]:
    """The rough-set dependency degree of all candidate attributes, against the neighbourhood radius."""

    def dependency(card: Scorecard) -> float:
        values = [record.details.get("full_dependency", nan) for record in card.records]
        return float(np.mean(values)) if values else nan

    cards = [card for card in study.cards if card.is_primary and on_dependency_curve(study, card)]
    for stem, key, group in _sweeps("dependency_curve", cards):
        yield from _curves(
            study, "dependency_curve", stem, key, group, "Dependency", dependency, lambda _: "Dependency"
        )


def on_dependency_curve(study: Study, card: Scorecard) -> bool:
    asked = "dependency_curve" in study.manifest.tables
    return asked and card.entry.kind == "reduct" and list(card.entry.swept) == ["radius"]


def _sweeps(name: str, cards: Sequence[Scorecard]) -> list[tuple[str, str, list[Scorecard]]]:
    """Each sweep's file name, first swept setting and scorecards, per data set, algorithm and protocol."""
    keys = [repr((r.entry.dataset, r.entry.name, r.entry.protocol, list(r.entry.swept))) for r in cards]
    groups = list(group_by(cards, keys).values())[:_MAX_SWEEPS]
    return [
        (f"{name}_{i}" if len(groups) > 1 else name, next(iter(group[0].entry.swept)), group)
        for i, group in enumerate(groups, 1)
    ]


def _curves(
    study: Study,
    layout: str,
    stem: str,
    key: str,
    cards: Sequence[Scorecard],
    measure: str,
    value: Callable[[Scorecard], float],
    name: Callable[[Scorecard], str],
) -> Iterator[Table | Chart]:
    """A table and a plot against `key`, with a curve per combination of the other swept settings."""

    def cell(card: Scorecard) -> str:
        return card.mark_partial(number(value(card), study.digits(card.dataset) if layout == "sweep" else 3))

    curves: dict[str, dict[str, Scorecard]] = {}
    for card in cards:
        label = ", ".join([name(card), *(f"{k}={v}" for k, v in card.entry.swept.items() if k != key)])
        while str(card.entry.swept[key]) in curves.get(label, {}):
            label += "'"
        curves.setdefault(label, {})[str(card.entry.swept[key])] = card
    points = {str(card.entry.swept[key]): card.entry.swept[key] for card in cards}
    rows = [[at, *(cell(group[at]) if at in group else "" for group in curves.values())] for at in points]
    first = cards[0]
    title = paper_of(study).title(
        layout,
        f"{measure.partition(' on ')[0]} against {key}: {first.unswept_title} on {first.dataset.title}",
    )
    notes = caveats(cards)
    if dropped := first.entry.settings.get("drop"):
        kept = [str(i) for i, feature in enumerate(first.dataset.features, 1) if feature not in dropped]
        if len(kept) <= _MAX_LISTED:
            notes.insert(0, f"Only attributes {', '.join(kept)} are candidates.")
    yield Table(stem, title, [Column(key), *map(Column, curves)], rows, notes)
    numeric = all(type(point) in (int, float) for point in points.values())
    xs = points if numeric else {point: i for i, point in enumerate(points)}
    lines = {
        label: np.array(sorted((xs[point], value(card)) for point, card in group.items())).T
        for label, group in curves.items()
    }
    draw = partial(plots.lines, lines, key, measure, markers=True, ticks=None if numeric else list(points))
    yield Chart(stem, title, " ".join(notes), draw, short_caveat(cards))
