"""Shared Matplotlib set-up: sizes, colours, labels that fit, and byte-for-byte reproducible files.

Margins are set here, because Matplotlib's layout engines measure every label, which is slow. Text stays text
in the SVG, so the viewer's fonts can draw any script. Matplotlib is slow to import, so it is imported lazily.
"""

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil
from typing import TYPE_CHECKING, Any, cast

from rich.cells import cell_len

from fsopt.report.table import Chart
from fsopt.report.tables.formats import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe palette, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_MARKERS = "osD^vPX<>p*"
GREY = "#8a929c"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))  # to tell lines apart in greyscale
_PAGE_WIDTH = 4.6  # inches: half of report.html, and still readable at a phone's width
_COLUMN_WIDTH = 3.48  # inches: just within one column of a two-column IEEE page
_ROW = 0.19  # inches per line of labels
_CHARACTER = 0.072  # inches: the width of a digit or an average capital
_MAX_LEGEND = 22
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fsopt",
    "pdf.fonttype": 42,  # TrueType, as publishers refuse Type 3
    "text.parse_math": False,
    "font.size": 8,  # points: the size of a journal's captions
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "boxplot.medianprops.color": "black",
    "grid.color": "#e6e9ed",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "black",
    "ytick.labelcolor": "black",
}
_NO_METADATA = {  # dates and versions would change a file's bytes from run to run
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def preload() -> None:
    """Import Matplotlib ahead of time, while there is nothing to do but wait for the workers."""
    import matplotlib.backends.backend_pdf
    import matplotlib.backends.backend_svg
    import matplotlib.figure  # noqa: F401


def svg(chart: Chart) -> bytes:
    return _render(chart, "svg", _PAGE_WIDTH)


def pdf(chart: Chart) -> bytes:
    """The chart at the width of a paper's column, with its font embedded."""
    return _render(chart, "pdf", _COLUMN_WIDTH)


def _render(chart: Chart, kind: str, width: float) -> bytes:
    """Draw a figure of this width in fsopt's style, ignoring the user's rcParams, and return its file."""
    import matplotlib
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {key: v for key, v in matplotlib.rcParamsDefault.items() if key != "backend"}
    style |= _STYLE
    with warnings.catch_warnings(), matplotlib.rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the viewer's fonts have it
        figure, file = Figure((width, width)), BytesIO()
        chart.draw(figure.add_subplot())
        figure.text(0.99, 1 - 0.03 / figure.get_figheight(), chart.caveat, ha="right", va="top", size=7.5)
        figure.savefig(file, format=kind, metadata={**_NO_METADATA[kind], "Title": plain(chart.title)})
    return file.getvalue()


def resize(
    plot: "Axes", height: float = 0, *, left: float = 0.7, below: float = 0.45, right: float = 0.3
) -> None:
    """Give the axes this height, by default half of the figure's width, and these margins, in inches."""
    figure = cast("Figure", plot.figure)
    width = figure.get_figwidth()
    height = height or width / 2
    figure.set_figheight(total := height + below + 0.2)
    plot.set_position((left / width, below / total, 1 - (left + right) / width, height / total))


def xy_axes(plot: "Axes", x: str, y: str) -> None:
    """Set up two numeric axes with these labels."""
    resize(plot)
    plot.set(xlabel=shorten(x, 44), ylabel=shorten(y, 33))
    plot.xaxis.set_major_formatter(tick)
    plot.yaxis.set_major_formatter(tick)
    plot.locator_params(nbins=5, steps=[1, 2, 5, 10])
    plot.grid()


def row_axes(plot: "Axes", names: Sequence[str], x: str = "", right: float = 0.3) -> None:
    """Set up a numeric x axis, and a labelled row for each name. The first row is at the top, at y = 0."""
    labels = [shorten(name, 24) for name in names]
    resize(plot, _ROW * max(len(names), 3), left=_CHARACTER * max(map(cell_len, labels)) + 0.2, right=right)
    plot.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    for row, label in enumerate(labels):  # tick labels take five times as long to draw
        plot.text(-0.02, row, label, ha="right", va="center", transform=plot.get_yaxis_transform())
    plot.set_xlabel(shorten(x, 48), loc="right")  # so that a long label runs on below the names
    plot.xaxis.set_major_formatter(tick)
    plot.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])


def legend(plot: "Axes", handles: Mapping[str, Any]) -> None:
    """Add a legend of these artists, by name, below `xy_axes`."""
    figure, names = cast("Figure", plot.figure), list(handles)[:_MAX_LEGEND]
    labels = [shorten(name, 40) for name in names]
    columns = max(1, int(figure.get_figwidth() / (_CHARACTER * max(map(cell_len, labels)) + 0.35)))
    resize(plot, below=0.55 + _ROW * ceil(len(names) / columns))
    shown = [handles[name] for name in names]
    figure.legend(shown, labels, loc="lower center", ncols=columns, frameon=False, columnspacing=1)


def line_style(i: int) -> dict[str, Any]:
    """The colour, marker and dashes of the i-th series. It is grey if the legend has no room for it."""
    colour = COLOURS[i % len(COLOURS)] if i < _MAX_LEGEND else GREY
    return {"color": colour, "marker": _MARKERS[i % len(_MARKERS)], "linestyle": _DASHES[i % len(_DASHES)]}


def tick(value: float, _: object = None) -> str:
    if abs(value) >= 1e6:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 and value == round(value) else f"{value:z.5g}"


def shorten(text: str, limit: int) -> str:
    """Cut out the middle of a text of over `limit` cells. Its ends stay, as names often differ only there."""
    if cell_len(text := plain(text)) <= limit:
        return text
    kept = max(limit * len(text) // cell_len(text) - 1, 1)
    return f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
