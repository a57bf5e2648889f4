"""Parameter sweeps: a result against the values of one setting, as a table and as curves."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fsopt.report.figures import plots
from fsopt.report.formatting import capital, learner_title, list_few, metric_title
from fsopt.report.published import paper_of
from fsopt.report.study import Scorecard, Study, caveats, figure_note, group_by, unit
from fsopt.report.table import Chart, Column, Table, pivot

_MAX_FIGURES = 12


def sweep(study: Study) -> Iterator[Table | Chart]:
    """For each swept setting, a table of data sets by its values, and a figure per data set."""
    cards = [card for card in study.cards if card.entry.swept and not on_dependency_curve(study, card)]
    for name, key, group in _sweeps("sweep", cards, per_dataset=False):
        series, cells = _series(group, key), {}
        stubs = ["Data set", "Method"] if len(set(series.values())) > 1 else ["Data set"]
        for card in group:
            row = (card.dataset.title, series[card])[: len(stubs)]
            column = Column(f"{key}={card.entry.swept[key]}")
            cells[*row, capital(metric_title(card.metric)), column] = card.cell(card.metric, spread=True)
            cells[*row, "Features", column] = card.cell("n_features", 1, spread=True)
        title = f"Score and size against {key}: {list_few(c.unswept_title for c in group)}"
        notes = [f"Mean ± one standard deviation over the {unit(group)}s.", *caveats(group)]
        yield pivot(name, title, [*stubs, "Measure"], cells, notes)
    for name, key, group in _sweeps("sweep", cards, per_dataset=True)[:_MAX_FIGURES]:
        label = capital(metric_title(group[0].metric))
        title = paper_of(study).title("sweep", _title(label, key, group))
        draw = _curves(_series(group, key), key, group[0].metric, label)
        yield Chart(name, title, " ".join(caveats(group)), draw, figure_note(group))


def dependency_curve(study: Study) -> Iterator[Table | Chart]:
    """The rough-set dependency degree of all candidate attributes, against the neighbourhood radius."""
    cards = [card for card in study.cards if card.is_primary and on_dependency_curve(study, card)]
    for name, key, group in _sweeps("dependency_curve", cards, per_dataset=True)[:_MAX_FIGURES]:
        series = _series([card.without_learner() for card in group], key, "Dependency")
        cells = {(str(c.entry.swept[key]), Column(series[c])): c.cell("full_dependency") for c in series}
        title = paper_of(study).title("dependency_curve", _title("Dependency", key, group))
        notes, dropped = caveats(group, scores=False), group[0].entry.settings.get("drop") or ()
        kept = [str(i) for i, feature in enumerate(group[0].dataset.features, 1) if feature not in dropped]
        if dropped:
            notes.insert(0, f"Only attributes {list_few(kept, 20)} are candidates.")
        yield pivot(name, title, [key], cells, notes)
        draw = _curves(series, key, "full_dependency", "Dependency")
        yield Chart(name, title, " ".join(notes), draw, figure_note(group))


def on_dependency_curve(study: Study, card: Scorecard) -> bool:
    asked = "dependency_curve" in study.manifest.tables
    return asked and card.entry.kind == "reduct" and list(card.entry.swept) == ["radius"]


def _sweeps(name: str, cards: list[Scorecard], per_dataset: bool) -> list[tuple[str, str, list[Scorecard]]]:
    """Each sweep's file name, first swept setting and scorecards. Protocols are kept apart."""
    keys = [(per_dataset and c.entry.dataset, c.entry.protocol, next(iter(c.entry.swept))) for c in cards]
    groups = group_by(cards, keys)
    names = [f"{name}_{i + 1}" for i in range(len(groups))] if len(groups) > 1 else [name]
    return [(name, key, group) for name, ((*_, key), group) in zip(names, groups.items(), strict=False)]


def _series(cards: Sequence[Scorecard], key: str, measure: str = "") -> dict[Scorecard, str]:
    """Each scorecard's curve: its method if there are several, `measure` or its learner, and other values."""
    several, series = len({card.unswept_title for card in cards}) > 1, {}
    for card in cards:
        others = [f"{name}={value}" for name, value in card.entry.swept.items() if name != key]
        method = [card.unswept_title] if several else []
        series[card] = ", ".join([*method, measure or learner_title(card.learner), *others])
    return series


def _title(measure: str, key: str, cards: Sequence[Scorecard]) -> str:
    return f"{measure} against {key}: {list_few(c.unswept_title for c in cards)} on {cards[0].dataset.title}"


def _curves(series: dict[Scorecard, str], key: str, measure: str, label: str) -> Callable[[Any], None]:
    """A function that plots each series' mean of the measure against the swept setting."""
    points = {str(card.entry.swept[key]): card.entry.swept[key] for card in series}
    numeric = all(type(point) in (int, float) for point in points.values())
    xs = points if numeric else {point: i for i, point in enumerate(points)}
    lines = {
        name: np.array(sorted((xs[str(card.entry.swept[key])], card.mean(measure)) for card in group)).T
        for name, group in group_by(series, series.values()).items()
    }
    return partial(plots.lines, lines, key, label, [] if numeric else list(points))
