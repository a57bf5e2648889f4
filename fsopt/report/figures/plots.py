"""One function per kind of figure. Each takes plain numbers and names rather than records."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import TYPE_CHECKING, Any

import numpy as np

from fsopt.report.figures import canvas
from fsopt.report.figures.canvas import COLOURS, GREY, ROW, colour, dashes, marker, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Series = Mapping[str, np.ndarray]  # each of shape (2, n_points): x, then y
CELLS: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}  # draws an array as sharp cells
_MARKERS_PER_LINE = 5
_DENSEST_AREA = 250  # square points: about a cell of the boundary plot


def lines(
    series: Series,
    x: str,
    y: str,
    *,
    log: bool = False,
    markers: bool = False,
    ticks: list[str] | None = None,
    bands: Mapping[str, np.ndarray] | None = None,
) -> "Figure":
    """A line plot. `markers` marks every point, `ticks` label x = 0, 1, 2..., `bands` are half-widths."""
    names = [name for name in series if name != y]
    figure, plot = canvas.xy_axes(x, y, names)
    handles = []
    for i, (name, (xs, ys)) in enumerate(series.items()):
        step = 1 if markers else max(1, len(xs) // _MARKERS_PER_LINE)
        marked = slice(i * step // len(series), None, step)  # staggered, so that coinciding lines both show
        style = {"color": colour(i), "linestyle": dashes(i), "marker": marker(i), "markevery": marked}
        handles += plot.plot(xs, ys, **style, lw=1.2, ms=3.5)
        if bands:
            plot.fill_between(xs, ys - bands[name], ys + bands[name], color=colour(i), alpha=0.15, lw=0)
    if log:
        logarithmic_x(plot)
    if ticks:
        step = -(-len(ticks) // 6)
        room = (canvas.width() - 1.1) / len(ticks[::step])
        plot.set_xticks(range(0, len(ticks), step), [canvas.fit_text(name, room) for name in ticks[::step]])
        plot.set_xlim(-step / 2, len(ticks) - 1 + step / 2)
    canvas.legend(figure, handles, names)
    return figure


def scatter(series: Series, x: str, y: str, references: Series, *, log: bool = False) -> "Figure":
    """A scatter plot over grey reference lines, the first solid and the second dashed."""
    names = [*references, *series]
    figure, plot = canvas.xy_axes(x, y, names)
    handles = []
    for i, points in enumerate(references.values()):
        handles += plot.plot(*points, linestyle=dashes(i), color=GREY, lw=1.2)
    for i, points in enumerate(series.values()):
        size = 7 if points.shape[1] == 1 else 5
        handles += plot.plot(*points, marker(i), color=colour(i), ms=size, mec="white", mew=0.4, alpha=0.9)
    plot.margins(0.07)
    if log:
        logarithmic_x(plot)
    canvas.legend(figure, handles, names)
    return figure


def fronts(series: Series, x: str, y: str) -> "Figure":
    """Pareto fronts, each drawn as the staircase that bounds the region it dominates."""
    figure, plot = canvas.xy_axes(x, y, list(series))
    handles = []
    for i, points in enumerate(series.values()):
        style = {"color": colour(i), "linestyle": dashes(i), "marker": marker(i)}
        handles += plot.plot(*points, **style, drawstyle="steps-post", lw=0.8, ms=4.5, mfc="none")
    logarithmic_x(plot)
    canvas.legend(figure, handles, list(series))
    return figure


def box_plot(samples: Mapping[str, np.ndarray], x: str) -> "Figure":
    figure, plot = canvas.row_axes(list(samples))
    plot.boxplot(
        [values[np.isfinite(values)] for values in samples.values()],
        positions=range(len(samples)),
        orientation="horizontal",
        widths=0.6,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": "#cfe3f1", "linewidth": 0.7},
        medianprops={"color": "black", "linewidth": 1.4},
        flierprops={"markersize": 2.5, "markeredgewidth": 0.6},
    )
    canvas.label_values(plot, x)
    plot.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    plot.grid(axis="x")
    return figure


def bars(shares: Mapping[str, float], x: str) -> "Figure":
    figure, plot = canvas.row_axes(list(shares))
    plot.hlines(range(len(shares)), 0, list(shares.values()), color=COLOURS[0], lw=9)
    plot.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
    plot.set(xlim=(0, 1), xlabel=x)
    plot.grid(axis="x")
    return figure


def heat_map(shares: Mapping[str, Sequence[float]], ends: Sequence[int]) -> "Figure":
    """A row per feature and a column per period of the search. `ends` are cumulative evaluations."""
    figure, plot = canvas.row_axes(list(shares), right=0.75)
    plot.imshow(list(shares.values()), cmap="Blues", vmin=0, vmax=1, **CELLS)
    marked = sorted({0, len(ends) // 2, len(ends) - 1})
    plot.set_xticks(marked, [tick(ends[i]) for i in marked])
    plot.set_xlabel("Evaluations")
    _colour_key(plot, "Blues", "0%", "100%")
    return figure


def arc_diagram(names: Sequence[str], links: Sequence[tuple[int, int, float]]) -> "Figure":
    """An arc diagram, with the nodes in a column so that no labels collide. Link weights are in (0, 1]."""
    figure, plot = canvas.row_axes(names, below=0.15)
    angles = np.linspace(0, np.pi, 25)
    for a, b, weight in sorted(links, key=lambda link: link[2]):
        radius = abs(a - b) / 2
        arc = radius * np.sin(angles), (a + b) / 2 + radius * np.cos(angles)
        plot.plot(*arc, color=COLOURS[0], lw=0.3 + 3 * weight**2, alpha=0.15 + 0.65 * weight)
    plot.plot(np.zeros(len(names)), range(len(names)), "o", color=COLOURS[-1], ms=5, clip_on=False)
    plot.set(xticks=[], xlim=(-len(names) / 100, len(names) / 2), frame_on=False)
    return figure


def boundary(diagnostic: Mapping[str, Any], target: str) -> "Figure":
    """A decision boundary from a record's diagnostics: predictions as colour, row density as markers."""
    from matplotlib.colors import ListedColormap

    classes, grid = diagnostic["classes"], np.array(diagnostic["grid"])
    x, y = diagnostic["features"]
    figure, plot = canvas.xy_axes(x, y, classes)
    plot.grid(False)
    image = {"extent": diagnostic["extent"], "origin": "lower", **CELLS}
    if classes:
        colour_map = ListedColormap([colour(i) for i in range(len(classes))])
        plot.imshow(grid, cmap=colour_map, vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.2, **image)
        handles = [_density(plot, diagnostic, i, colour(i)) for i in range(len(classes))]
        canvas.legend(figure, handles, classes)
    else:
        low, high = grid.min(), grid.max()
        plot.imshow(grid, cmap="cividis", alpha=0.8, **image)
        _density(plot, diagnostic, 0, "white")
        box = plot.get_position()
        plot.set_position((box.x0, box.y0, box.width - 0.6 / canvas.width(), box.height))
        _colour_key(plot, "cividis", tick(float(f"{low:.3g}")), tick(float(f"{high:.3g}")), target)
    plot.locator_params(axis="x", nbins=4)
    return figure


def critical_difference(ranks: Mapping[str, float], cd: float) -> "Figure":
    """Demšar's critical difference diagram. Bars join the maximal groups of ranks within `cd`."""
    names = sorted(ranks, key=ranks.__getitem__)
    values = np.array([ranks[name] for name in names])
    last_within = np.searchsorted(values, values + cd) - 1
    reaches_further = np.diff(last_within, prepend=-1) > 0
    groups = [(i, last) for i, last in enumerate(last_within) if last > i and reaches_further[i]]
    figure, plot = canvas.row_axes([*names, "Critical difference"], right=0.3 + min(0.08 * len(groups), 1))
    plot.hlines(range(len(names)), 0.5, values, color="#d5dae0", lw=0.8)
    plot.plot(values, range(len(names)), "o", color=COLOURS[0])
    plot.plot([1, 1 + cd], [len(names)] * 2, "|-", color=COLOURS[1])
    spacing = min(0.08, 1 / max(len(groups), 1)) / (plot.get_position().width * canvas.width())
    for k, span in enumerate(groups, 1):
        x = [1.02 + k * spacing] * 2
        plot.plot(x, span, color=COLOURS[-1], lw=2.5, transform=plot.get_yaxis_transform(), clip_on=False)
    plot.set(xlim=(0.5, max(len(names), 1 + cd) + 0.5), xlabel="Mean rank (1 is the best)")
    plot.locator_params(axis="x", nbins=6, integer=True)
    return figure


def _density(plot: "Axes", diagnostic: Mapping[str, Any], label: int, edge: str) -> Any:
    """Draw one class's row count per grid cell as marker area. Returns a handle for the legend."""
    left, right, bottom, top = diagnostic["extent"]
    if "density" in diagnostic:
        counts = np.array(diagnostic["density"][label])
        rows, columns = counts.nonzero()
        xs = left + (columns + 0.5) / len(counts) * (right - left)
        ys = bottom + (rows + 0.5) / len(counts) * (top - bottom)
        areas = _DENSEST_AREA * counts[rows, columns] / max(1, np.max(diagnostic["density"]))
        plot.scatter(xs, ys, areas, marker=marker(label), facecolors="none", edgecolors=edge, linewidths=1.3)
    plot.set(xlim=(left, right), ylim=(bottom, top))
    return plot.plot([], [], marker(label), color=edge, mfc="none")[0]


def logarithmic_x(plot: "Axes") -> None:
    """Make the x axis logarithmic, unless the data span less than a factor of ten."""
    low, high = max(plot.dataLim.x0, 1), plot.dataLim.x1
    if not high >= 10 * low:
        plot.locator_params(axis="x", integer=True)
        return
    plot.set_xscale("log")
    steps = (1, 2, 5) if high < 100 * low else (1,)
    grid = (step * 10.0**power for power in range(floor(log10(low)), ceil(log10(high)) + 1) for step in steps)
    ticks = [at for at in grid if low <= at <= high]
    plot.minorticks_off()
    plot.set_xticks(ticks, list(map(tick, ticks)))


def _colour_key(plot: "Axes", colours: str, low: str, high: str, label: str = "") -> None:
    """A minimal colour bar on the right, ten times faster to draw than Matplotlib's."""
    figure = plot.figure
    box = plot.get_position()
    height = min(box.height, 8 * ROW / figure.get_figheight())  # type: ignore[union-attr]
    key = figure.add_axes((box.x1 + 0.02, box.y1 - height, 0.02, height))
    key.imshow(np.arange(32)[:, None], cmap=colours, origin="lower", **CELLS)
    key.set_axis_off()
    for y, text, align in ((0, low, "bottom"), (1, high, "top")):
        key.text(1.4, y, text, va=align, transform=key.transAxes)
    key.text(1.6, 0.5, canvas.fit_text(label, 1.1), va="center", rotation=90, transform=key.transAxes)
