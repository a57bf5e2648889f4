"""Shared Matplotlib set-up: sizes, colours, labels that fit, and byte-for-byte reproducible files.

Margins are computed here, because Matplotlib's layout engines triple the time per figure. Text stays text in
the SVG, so the viewer's fonts can draw any script. Matplotlib is slow to import, so it is imported lazily.
"""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from fsopt.report.table import Chart
from fsopt.report.tables.formats import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe palette, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
MARKERS = "osD^vPX<>p*"
GREY = "#8a929c"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))  # to tell lines apart in greyscale
_PAGE_WIDTH = 4.6  # inches: half of report.html, and still readable at a phone's width
_COLUMN_WIDTH = 3.48  # inches: just within one column of a two-column IEEE page
ROW = 0.19  # inches per line of labels
_FONT_SIZE = 8  # points: the size of a journal's captions
_MAX_LEGEND = 22
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fsopt",
    "pdf.fonttype": 42,  # TrueType, as publishers refuse Type 3
    "text.parse_math": False,
    "font.size": _FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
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
    import matplotlib.backends.backend_svg
    import matplotlib.figure  # noqa: F401


def svg(chart: Chart) -> bytes:
    return _render(chart, "svg", _PAGE_WIDTH)


def pdf(chart: Chart) -> bytes:
    """The chart at the width of a paper's column, with its font embedded."""
    return _render(chart, "pdf", _COLUMN_WIDTH)


def _render(chart: Chart, kind: str, inches: float) -> bytes:
    """Draw a figure of this width in fsopt's style, ignoring the user's rcParams, and return its file."""
    import matplotlib

    style: dict[Any, Any] = {key: v for key, v in matplotlib.rcParamsDefault.items() if key != "backend"}
    style |= _STYLE | {"figure.figsize": (inches, inches)}
    with warnings.catch_warnings(), matplotlib.rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the viewer's fonts have it
        figure, file = chart.draw(), BytesIO()
        if caveat := chart.caveat:
            figure.text(0.99, 1 - 0.03 / figure.get_figheight(), caveat, ha="right", va="top", size=7.5)
        figure.savefig(file, format=kind, metadata={**_NO_METADATA[kind], "Title": plain(chart.title)})
    return file.getvalue()


def width() -> float:
    """The width of the figure that is being drawn, in inches."""
    import matplotlib

    return matplotlib.rcParams["figure.figsize"][0]


def axes(
    height: float, *, left: float = 0.65, below: float = 0.45, right: float = 0.2, above: float = 0.2
) -> tuple["Figure", "Axes"]:
    """A figure with one pair of axes of this height and these margins, all in inches."""
    from matplotlib.figure import Figure

    total = height + below + above
    figure = Figure((width(), total))
    box = (left / width(), below / total, 1 - (left + right) / width(), height / total)
    return figure, figure.add_axes(box)


def xy_axes(x: str, y: str, names: Sequence[str] = ()) -> tuple["Figure", "Axes"]:
    """Two numeric axes, with room below them for a `legend` of these names."""
    rows = -(-len(names[:_MAX_LEGEND]) // _legend_columns(names))
    figure, plot = axes(width() / 2, below=0.45 + ROW * rows + 0.08 * bool(rows))
    for axis, label, room in ((plot.xaxis, x, width() - 0.8), (plot.yaxis, y, width() / 2 + 0.35)):
        axis.set_label_text(fit_text(label, room))
        axis.set_major_formatter(tick)
    plot.locator_params(nbins=6, steps=[1, 2, 5, 10])
    plot.grid()
    return figure, plot


def row_axes(names: Sequence[str], *, below: float = 0.45, right: float = 0.2) -> tuple["Figure", "Axes"]:
    """Axes with one labelled row per name. The first row is at the top, at y = 0."""
    labels = [fit_text(name, 0.4 * width()) for name in names]
    height = max(ROW * len(names), 0.5)
    figure, plot = axes(height, left=max(0.3, max(map(text_width, labels)) + 0.15), below=below, right=right)
    plot.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    for row, label in enumerate(labels):  # tick labels take five times as long to draw
        plot.text(-0.02, row, label, ha="right", va="center", transform=plot.get_yaxis_transform())
    return figure, plot


def label_values(plot: "Axes", label: str) -> None:
    """Label and format the x axis of `row_axes`."""
    plot.set_xlabel(fit_text(label, plot.get_position().width * width() + 0.3))
    plot.xaxis.set_major_formatter(tick)


def legend(figure: "Figure", handles: Sequence[Any], names: Sequence[str]) -> None:
    """Draw the legend below the axes. Pass the same names as to `xy_axes`."""
    columns, handles = _legend_columns(names), handles[:_MAX_LEGEND]
    if labels := [fit_text(name, (width() - 0.2) / columns - 0.5) for name in names[:_MAX_LEGEND]]:
        figure.legend(handles, labels, loc="lower center", ncols=columns, frameon=False, columnspacing=1)


def colour(i: int) -> str:
    """The colour of the i-th series, or grey if the legend has no room for it."""
    return COLOURS[i % len(COLOURS)] if i < _MAX_LEGEND else GREY


def dashes(i: int) -> Any:
    return DASHES[i % len(DASHES)]


def marker(i: int) -> str:
    return MARKERS[i % len(MARKERS)]


def tick(value: float, _: object = None) -> str:
    if abs(value) >= 1e6:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 and value == round(value) else f"{value:z.5g}"


def fit_text(text: str, inches: float) -> str:
    """Cut out the middle of the text until it fits. The ends stay, because names often differ only there."""
    label = text = plain(text)
    kept = min(len(text), 80)
    while kept > 2 and (len(label) > 80 or text_width(label) > inches):
        kept -= 2
        label = f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
    return label


def _legend_columns(names: Sequence[str]) -> int:
    widest = max((text_width(plain(name)[:80]) for name in names[:_MAX_LEGEND]), default=0)
    return max(1 + (len(names) > 6), min(3, int((width() - 0.2) / (widest + 0.5))))


def text_width(text: str) -> float:
    return sum(map(_character_inches, text))


@lru_cache(4096)
def _character_inches(character: str) -> float:
    """The width in DejaVu Sans, which is wider than most fonts, or a full em if it lacks the glyph."""
    from matplotlib.font_manager import findfont, get_font

    font = get_font(findfont("DejaVu Sans"))
    if not font.get_char_index(ord(character)):
        return _FONT_SIZE / 72 * (1.05 if cell_len(character) else 0)
    font.set_size(_FONT_SIZE, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 72 / getattr(font, "_hinting_factor", 1)
