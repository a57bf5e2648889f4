"""A selection's figures: the size curve, importances, discoveries and partial dependence."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from fsopt.experiment.inspection.record import PartialDependence
from fsopt.report.figures import canvas, plots
from fsopt.report.figures.canvas import COLOURS, GREY
from fsopt.report.formatting import ScoreFormat, capital, list_few
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.permutation_importance import importance_title
from fsopt.report.statistics import INTERVAL
from fsopt.report.table import Chart

_MAX_ROWS = 20
_PANEL_HEIGHT = 1.3  # inches


def size_figures(found: Findings) -> Iterator[Chart]:
    """The score against cost, if there are costs, and against the number of columns."""
    caption = f"The band is the {INTERVAL}." if found.sizes[0].low is not None else ""
    for amount in ("size",) if found.sizes[0].cost is None else ("cost", "size"):
        draw = partial(_size_curve, found, amount)
        yield Chart(f"score_by_{amount}", f"Score against {amount}", caption, draw, pdf=True)


def importance_figure(found: Findings) -> Iterator[Chart]:
    """Each column or group with its interval. Those that may be noise are grey."""
    items, grouped = {}, set[str]()
    for name in found.ranked_features:
        if (item := found.importance.get(name)) and item.value is not None and name not in grouped:
            items[f"{name} and {len(item.group) - 1} more" if item.group else name] = item
            grouped.update(item.group)
    if shown := dict(list(items.items())[:_MAX_ROWS]):
        rows = {name: (item.value, item.low, item.high) for name, item in shown.items()}
        label = capital(importance_title(next(iter(shown.values())).metric))
        draw = partial(_dots, rows, [item.noise for item in shown.values()], label, 0)
        caption = f"The bars are {INTERVAL}s. A grey column may be noise."
        yield Chart("importance", "Permutation importance", caption, draw, pdf=True)


def discovery_figure(found: Findings) -> Iterator[Chart]:
    """The lowest q-values, beside the stated error rate."""
    count = min(len(found.discoveries or ()) + _MAX_ROWS // 2, 2 * _MAX_ROWS)
    if found.rate and (shown := dict(list(found.q_values.items())[:count])):
        rows = {name: (-np.log10(max(q, 1e-12)), None, None) for name, q in shown.items()}
        rejected = [name not in (found.discoveries or ()) for name in shown]
        draw = partial(_dots, rows, rejected, "-log10 of the q-value", -np.log10(found.rate))
        caption = f"A discovery lies at or beyond the line, which is {found.stated_rate}."
        yield Chart("discoveries", "Discoveries", caption, draw, pdf=True)


def partial_dependence_panels(effects: Mapping[str, PartialDependence], target: str) -> Iterator[Chart]:
    """A partial dependence plot per column, all on one scale, so that a flat line means a small effect."""
    predictions = [value for effect in effects.values() for value in effect.predictions]
    for i, (name, effect) in enumerate(effects.items(), 1):
        label = effect.label
        caption = f"Predicted {target}" if label is None else f"Probability that {target} is {label}"
        caption += f", as this column moves together with {list_few(effect.group)}" if effect.group else ""
        caption += ", against the column's residual given collinear ones" if effect.collinear else ""
        draw = partial(_partial_dependence, effect, [min(predictions), max(predictions)])
        yield Chart(f"effect_{i}", name, f"{caption}.", draw)


def _size_curve(found: Findings, amount: str, plot: "canvas.Axes") -> None:
    scores, guessing = ScoreFormat(found.estimate.metric, 0), found.estimate.guessing
    sizes = sorted(found.sizes, key=lambda size: getattr(size, amount))
    xs = [getattr(size, amount) for size in sizes]
    ys, lows, highs = scores.sign * np.array([(s.score, s.low, s.high) for s in sizes], dtype=float).T
    kept = [size.features for size in sizes].index(found.features)
    canvas.xy_axes(plot, "Number of columns" if amount == "size" else "Cost", scores.name)
    plot.fill_between(xs, lows, highs, color=COLOURS[0], alpha=0.15, lw=0)
    plot.plot(xs, ys, "o-", color=COLOURS[0], ms=3)
    handles = {"Kept": plot.plot(xs[kept], ys[kept], "o", color=COLOURS[1], ms=7)[0]}
    handles["All columns"] = plot.axhline(scores.sign * found.sizes[-1].score, color=GREY, lw=1)
    if guessing is not None:
        handles["Guessing"] = plot.axhline(scores.sign * guessing, color=GREY, lw=1, ls="--")
    if min(xs) > 0:
        plots.logarithmic_x(plot)
    canvas.legend(plot, handles)


def _dots(rows: dict[str, tuple], grey: list[bool], label: str, line: float, plot: "canvas.Axes") -> None:
    """A row for each name, with its value and the ends of its interval, beside a vertical `line`."""
    canvas.row_axes(plot, list(rows), label)
    values, lows, highs = np.array(list(rows.values()), dtype=float).T
    colours = [GREY if is_grey else COLOURS[0] for is_grey in grey]
    plot.axvline(line, color="black", lw=0.8)
    plot.hlines(range(len(rows)), np.fmin(lows, values), np.fmax(highs, values), colours)
    plot.scatter(values, range(len(rows)), 18, colours)


def _partial_dependence(effect: PartialDependence, extent: list[float], plot: "canvas.Axes") -> None:
    if isinstance(effect.values[0], str):
        canvas.row_axes(plot, list(map(str, effect.values)))
        plot.plot(effect.predictions, range(len(effect.values)), "o", color=COLOURS[0])
        plot.update_datalim([(end, 0) for end in extent])
        plot.grid()
    else:
        canvas.xy_axes(plot, "", "")
        canvas.resize(plot, _PANEL_HEIGHT, below=0.25, right=0.4)
        plot.plot(effect.values, effect.predictions, "o-", color=COLOURS[0], ms=3)
        plot.update_datalim([(float(effect.values[0]), end) for end in extent])
        plot.locator_params(nbins=4)
    as_date = effect.dates  # a number gets no thousands separator, since it may be a year
    plot.xaxis.set_major_formatter(lambda x, _: str(np.datetime64(int(x), "D")) if as_date else f"{x:z.7g}")
