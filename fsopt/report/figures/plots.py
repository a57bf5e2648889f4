"""One function per kind of figure. Each takes plain numbers and names, and last the axes to draw on."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from fsopt.report.figures import canvas
from fsopt.report.figures.canvas import COLOURS, line_style, shorten, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Series = Mapping[str, np.ndarray]  # each of shape (2, n_points): x, then y
CELLS: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}  # draws an array as sharp cells
_MARKERS_PER_LINE = 5
_DENSEST_AREA = 250  # square points: about a cell of the boundary plot


def convergence(series: Series, bands: Series, y: str, log: bool, plot: "Axes") -> None:
    """Curves against the number of evaluations, in `bands` of these half-widths."""
    canvas.xy_axes(plot, "Evaluations", y)
    handles = {}
    for i, (name, (xs, ys)) in enumerate(series.items()):
        step, style = max(1, len(xs) // _MARKERS_PER_LINE), line_style(i)
        marked = slice(i * step // len(series), None, step)  # staggered, so that coinciding lines both show
        (handles[name],) = plot.plot(xs, ys, **style, markevery=marked, lw=1.2, ms=3.5)
        plot.fill_between(xs, ys - bands[name], ys + bands[name], color=style["color"], alpha=0.15, lw=0)
    if log:
        logarithmic_x(plot)
    canvas.legend(plot, handles)


def lines(series: Series, x: str, y: str, ticks: Sequence[str], plot: "Axes") -> None:
    """A line plot. Any `ticks` label x = 0, 1, 2..."""
    canvas.xy_axes(plot, x, y)
    for i, points in enumerate(series.values()):
        plot.plot(*points, **line_style(i), lw=1.2, ms=3.5)
    if ticks:
        shown = range(0, len(ticks), ceil(len(ticks) / 6))
        plot.set_xticks(shown, [shorten(ticks[i], 38 // len(shown)) for i in shown])
    if list(series) != [y]:
        canvas.legend(plot, dict(zip(series, plot.lines, strict=True)))


def fronts(series: Series, y: str, plot: "Axes") -> None:
    """Points against subset size, and Pareto fronts as the staircases that bound what they dominate."""
    canvas.xy_axes(plot, "Features", y)
    for i, (sizes, ys) in enumerate(series.values()):
        look = {"lw": 0.8, "ms": 4.5, "mfc": "none"} if len(sizes) > 1 else {"lw": 0, "ms": 6}
        plot.step(sizes, ys, where="post", **line_style(i), **look)
    logarithmic_x(plot)
    canvas.legend(plot, dict(zip(series, plot.lines, strict=True)))


def box_plot(samples: Mapping[str, np.ndarray], x: str, plot: "Axes") -> None:
    canvas.row_axes(plot, list(samples), x)
    finite, rows = [values[np.isfinite(values)] for values in samples.values()], range(len(samples))
    plot.boxplot(finite, positions=rows, orientation="horizontal", widths=0.6, manage_ticks=False)
    plot.grid(axis="x")


def bars(shares: Mapping[str, float], x: str, plot: "Axes") -> None:
    canvas.row_axes(plot, list(shares), x)
    plot.hlines(range(len(shares)), 0, list(shares.values()), color=COLOURS[0], lw=9)
    plot.set(xlim=(0, 1), xticks=[0, 0.5, 1], xticklabels=["0%", "50%", "100%"])
    plot.grid(axis="x")


def heat_map(shares: Mapping[str, Sequence[float]], ends: Sequence[int], plot: "Axes") -> None:
    """A row per feature and a column per period of the search. `ends` are cumulative evaluations."""
    canvas.row_axes(plot, list(shares), "Evaluations")
    plot.imshow(list(shares.values()), cmap="Blues", vmin=0, vmax=1, **CELLS)
    marked = sorted({0, len(ends) // 2, len(ends) - 1})
    plot.set_xticks(marked, [tick(ends[i]) for i in marked])


def arc_diagram(names: Sequence[str], links: Sequence[tuple[int, int, float]], plot: "Axes") -> None:
    """An arc diagram, with the nodes in a column so that no labels collide. Link weights are in (0, 1]."""
    canvas.row_axes(plot, names)
    angles = np.linspace(0, np.pi, 25)
    for a, b, weight in sorted(links, key=lambda link: link[2]):
        radius = abs(a - b) / 2
        arc = radius * np.sin(angles), (a + b) / 2 + radius * np.cos(angles)
        plot.plot(*arc, color=COLOURS[0], lw=0.3 + 3 * weight**2, alpha=0.15 + 0.65 * weight)
    plot.plot(np.zeros(len(names)), range(len(names)), "o", color=COLOURS[-1], ms=5, clip_on=False)
    plot.set(xticks=[], xlim=(-len(names) / 100, len(names) / 2), frame_on=False)


def boundary(diagnostic: Mapping[str, Any], target: str, plot: "Axes") -> None:
    """A decision boundary from a record's diagnostics: predictions as colour, row density as markers."""
    from matplotlib.colors import to_rgba_array

    canvas.xy_axes(plot, *diagnostic["features"])
    plot.grid(False)
    image = {"extent": diagnostic["extent"], "origin": "lower", **CELLS}
    if classes := diagnostic["classes"]:
        colours = [line_style(i)["color"] for i in range(len(classes))]
        plot.imshow(to_rgba_array(colours, alpha=0.2)[np.array(diagnostic["grid"], int)], **image)
        canvas.legend(plot, {c: _density(diagnostic, i, colours[i], plot) for i, c in enumerate(classes)})
    else:
        surface = plot.imshow(diagnostic["grid"], cmap="cividis", alpha=0.8, **image)
        _density(diagnostic, 0, "white", plot)
        canvas.resize(plot, right=0.9)
        plot.figure.colorbar(surface, plot.inset_axes((1.03, 0, 0.03, 1)), label=shorten(target, 33))


def critical_difference(ranks: Mapping[str, float], cd: float, plot: "Axes") -> None:
    """Demšar's critical difference diagram. Bars join the maximal groups of ranks within `cd`."""
    names = sorted(ranks, key=ranks.__getitem__)
    values = np.array([ranks[name] for name in names])
    last_within = np.searchsorted(values, values + cd) - 1
    reaches_further = np.diff(last_within, prepend=-1) > 0
    groups = [(i, last) for i, last in enumerate(last_within) if last > i and reaches_further[i]]
    canvas.row_axes(plot, [*names, "Critical difference"], "Mean rank (1 is the best)", right=0.8)
    plot.hlines(range(len(names)), 0.5, values, color="#d5dae0", lw=0.8)
    plot.plot(values, range(len(names)), "o", color=COLOURS[0])
    plot.plot([1, 1 + cd], [len(names)] * 2, "|-", color=COLOURS[1])
    for k, span in enumerate(groups, 1):
        x = [1.02 + 0.3 * k / max(len(groups), 6)] * 2  # to the right of the axes
        plot.plot(x, span, color=COLOURS[-1], lw=2.5, transform=plot.get_yaxis_transform(), clip_on=False)
    plot.set_xlim(0.5, max(len(names), 1 + cd) + 0.5)
    plot.locator_params(axis="x", integer=True)


def logarithmic_x(plot: "Axes") -> None:
    """Make the x axis logarithmic, unless the data span less than a factor of ten."""
    from matplotlib.ticker import LogLocator

    low, high = max(plot.dataLim.x0, 1), plot.dataLim.x1
    if high >= 10 * low:
        plot.set_xscale("log", subs=[])
        plot.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        plot.xaxis.set_major_formatter(tick)
    else:
        plot.locator_params(axis="x", integer=True)


def _density(diagnostic: Mapping[str, Any], label: int, edge: str, plot: "Axes") -> Any:
    """Draw one class's row count per grid cell as marker area. Returns a handle for the legend."""
    (left, right, bottom, top), marker = diagnostic["extent"], line_style(label)["marker"]
    if "density" in diagnostic:
        counts = np.array(diagnostic["density"][label])
        rows, columns = counts.nonzero()
        xs = left + (columns + 0.5) / len(counts) * (right - left)
        ys = bottom + (rows + 0.5) / len(counts) * (top - bottom)
        areas = _DENSEST_AREA * counts[rows, columns] / max(1, np.max(diagnostic["density"]))
        plot.scatter(xs, ys, areas, marker=marker, facecolors="none", edgecolors=edge, linewidths=1.3)
    plot.set(xlim=(left, right), ylim=(bottom, top))
    return plot.plot([], [], marker, color=edge, mfc="none")[0]
