"""A result against a swept setting, as a table and as curves."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import nan

import numpy as np

from fsopt.report.figures import plots
from fsopt.report.published import source_of
from fsopt.report.study import Run, Study, caveats, grouped, learner_title, number, score_title, stamp
from fsopt.report.table import Chart, Column, Table

_MAX_SWEEPS = 12


def sweep(study: Study) -> Iterator[Table | Chart]:
    """Each learner's test score against each swept setting."""
    runs = [run for run in study.runs if run.entry.swept and not on_dependency_curve(study, run)]
    for stem, key, own in _sweeps("sweep", runs):
        measure = score_title(own[0], study.metric(own[0].dataset))
        yield from _curves(
            study, "sweep", stem, key, own, measure, study.score, lambda run: learner_title(run.learner)
        )


def dependency_curve(study: Study) -> Iterator[Table | Chart]:
    """The rough-set dependency of all the attributes in play, against a swept radius."""

    def dependency(run: Run) -> float:
        values = [record.details.get("full_dependency", nan) for record in run.records]
        return float(np.mean(values)) if values else nan

    runs = [run for run in study.runs if run.leading and on_dependency_curve(study, run)]
    for stem, key, own in _sweeps("dependency_curve", runs):
        yield from _curves(
            study, "dependency_curve", stem, key, own, "Dependency", dependency, lambda _: "Dependency"
        )


def on_dependency_curve(study: Study, run: Run) -> bool:
    asked = "dependency_curve" in study.manifest.tables
    return asked and run.entry.kind == "reduct" and list(run.entry.swept) == ["radius"]


def _sweeps(name: str, runs: Sequence[Run]) -> list[tuple[str, str, list[Run]]]:
    """The file stem, first setting and runs of each sweep of a data set, algorithm and protocol."""
    keys = [repr((r.entry.dataset, r.entry.name, r.entry.protocol, list(r.entry.swept))) for r in runs]
    groups = list(grouped(runs, keys).values())[:_MAX_SWEEPS]
    return [
        (f"{name}_{i}" if len(groups) > 1 else name, next(iter(own[0].entry.swept)), own)
        for i, own in enumerate(groups, 1)
    ]


def _curves(
    study: Study,
    layout: str,
    stem: str,
    key: str,
    runs: Sequence[Run],
    measure: str,
    value: Callable[[Run], float],
    name: Callable[[Run], str],
) -> Iterator[Table | Chart]:
    """Each value of any other swept setting gets a curve, as does a second entry on the same values."""

    def cell(run: Run) -> str:
        return run.marked(number(value(run), study.digits(run.dataset) if layout == "sweep" else 3))

    curves: dict[str, dict[str, Run]] = {}
    for run in runs:
        label = ", ".join([name(run), *(f"{k}={v}" for k, v in run.entry.swept.items() if k != key)])
        while str(run.entry.swept[key]) in curves.get(label, {}):
            label += "'"
        curves.setdefault(label, {})[str(run.entry.swept[key])] = run
    points = {str(run.entry.swept[key]): run.entry.swept[key] for run in runs}
    rows = [
        [
            point,
            *(cell(own[point]) if point in own else "" for own in curves.values()),
        ]
        for point in points
    ]
    first = runs[0]
    title = source_of(study).title(
        layout,
        f"{measure.partition(' on ')[0]} against {key}: {first.unswept_title} on {first.dataset.title}",
    )
    notes = caveats(runs)
    if dropped := first.entry.settings.get("drop"):
        kept = [str(i) for i, feature in enumerate(first.dataset.features, 1) if feature not in dropped]
        notes[:0] = [f"Only attributes {', '.join(kept)} are in play."] if len(kept) <= 20 else []
    yield Table(stem, title, [Column(key), *map(Column, curves)], rows, notes)
    numeric = all(type(point) in (int, float) for point in points.values())
    xs = points if numeric else {point: i for i, point in enumerate(points)}
    lines = {
        label: np.array(sorted((xs[point], value(run)) for point, run in own.items())).T
        for label, own in curves.items()
    }
    draw = partial(plots.lines, lines, key, measure, markers=True, ticks=None if numeric else list(points))
    yield Chart(stem, title, " ".join(notes), draw, stamp(runs))
