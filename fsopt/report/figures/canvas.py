"""What all figures share: size, colours, labels that fit, and files with repeatable bytes.

Margins are worked out here, not by Matplotlib's layout engines, which triple the time per figure. Text stays
text in the SVG, so the viewer's own fonts draw any script. Matplotlib is imported when the first figure is.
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
DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
)  # with markers, for print in grey
_PAGE_WIDTH = 4.6  # inches: half of report.html, and still readable at a phone's width
_COLUMN_WIDTH = 3.48  # inches: just within a column of IEEE's two
ROW = 0.19  # inches per line of labels
_FONT_SIZE = 8  # points: a journal's captions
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


def svg(chart: Chart) -> bytes:
    """For the page."""
    return _saved(chart, "svg", _PAGE_WIDTH, {"Date": None, "Creator": None})


def pdf(chart: Chart) -> bytes:
    """For a paper: to be set at its own size, with its font embedded."""
    return _saved(chart, "pdf", _COLUMN_WIDTH, {"CreationDate": None, "Creator": None, "Producer": None})


def _saved(chart: Chart, kind: str, inches: float, unstamped: dict[str, None]) -> bytes:
    import matplotlib

    style: dict[Any, Any] = {key: v for key, v in matplotlib.rcParamsDefault.items() if key != "backend"}
    style |= _STYLE | {"figure.figsize": (inches, inches)}
    with warnings.catch_warnings(), matplotlib.rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the viewer's fonts have it
        figure, file = chart.draw(), BytesIO()
        if chart.caveat:
            figure.text(0.99, 1 - 0.03 / figure.get_figheight(), chart.caveat, ha="right", va="top", size=7.5)
        figure.savefig(file, format=kind, metadata={**unstamped, "Title": plain(chart.title)})
    return file.getvalue()


def width() -> float:
    """Of the figure that is being drawn, in inches."""
    import matplotlib

    return matplotlib.rcParams["figure.figsize"][0]


def axes(
    height: float, *, left: float = 0.65, below: float = 0.45, right: float = 0.2
) -> tuple["Figure", "Axes"]:
    """A figure around one plot of this height, with these margins, all in inches."""
    from matplotlib.figure import Figure

    total = height + below + 0.2
    figure = Figure((width(), total))
    box = (left / width(), below / total, 1 - (left + right) / width(), height / total)
    return figure, figure.add_axes(box)


def xy_axes(x: str, y: str, names: Sequence[str] = ()) -> tuple["Figure", "Axes"]:
    """A plot of one number against another, with room below for a `legend` of these names."""
    rows = -(-len(names[:_MAX_LEGEND]) // _legend_columns(names))
    figure, plot = axes(width() / 2, below=0.45 + ROW * rows + 0.08 * bool(rows))
    for axis, label, room in ((plot.xaxis, x, width() - 0.8), (plot.yaxis, y, width() / 2 + 0.35)):
        axis.set_label_text(fitted(label, room))
        axis.set_major_formatter(tick)
    plot.locator_params(nbins=6, steps=[1, 2, 5, 10])
    plot.grid()
    return figure, plot


def row_axes(names: Sequence[str], *, below: float = 0.45, right: float = 0.2) -> tuple["Figure", "Axes"]:
    """A plot with a labelled row per name, the first at the top, at y = 0."""
    labels = [fitted(name, 0.4 * width()) for name in names]
    height = max(ROW * len(names), 0.5)
    figure, plot = axes(height, left=max(0.3, max(map(_inches, labels)) + 0.15), below=below, right=right)
    plot.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    for row, label in enumerate(labels):  # plain texts: a tick costs five times as much
        plot.text(-0.02, row, label, ha="right", va="center", transform=plot.get_yaxis_transform())
    return figure, plot


def legend(figure: "Figure", handles: Sequence[Any], names: Sequence[str]) -> None:
    """Call this with the names that `xy_axes` was given."""
    columns = _legend_columns(names)
    labels = [fitted(name, (width() - 0.2) / columns - 0.5) for name in names[:_MAX_LEGEND]]
    if labels:
        figure.legend(
            handles[:_MAX_LEGEND], labels, loc="lower center", ncols=columns, frameon=False, columnspacing=1
        )


def colour(i: int) -> str:
    """The colour of the i-th name of a legend; grey for those that it has no room for."""
    return COLOURS[i % len(COLOURS)] if i < _MAX_LEGEND else GREY


def dashes(i: int) -> Any:
    return DASHES[i % len(DASHES)]


def marker(i: int) -> str:
    return MARKERS[i % len(MARKERS)]


def tick(value: float, _: object = None) -> str:
    return (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e6 and value == round(value)
        else f"{value:z.{3 if abs(value) >= 1e6 else 5}g}"
    )


def fitted(text: str, inches: float) -> str:
    """The text, shortened in the middle if it is wider than this; names often differ at their ends."""
    label = text = plain(text)
    kept = min(len(text), 80)
    while kept > 2 and (len(label) > 80 or _inches(label) > inches):
        kept -= 2
        label = f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
    return label


def _legend_columns(names: Sequence[str]) -> int:
    widest = max((_inches(plain(name)[:80]) for name in names[:_MAX_LEGEND]), default=0)
    return max(1 + (len(names) > 6), min(3, int((width() - 0.2) / (widest + 0.5))))


def _inches(text: str) -> float:
    return sum(map(_character_inches, text))


@lru_cache(4096)
def _character_inches(character: str) -> float:
    """As DejaVu Sans sets it, which is wider than most fonts; a full em where that font may lack it."""
    from matplotlib.font_manager import findfont, get_font

    font = get_font(findfont("DejaVu Sans"))
    if not font.get_char_index(ord(character)):
        return _FONT_SIZE / 72 * (1.05 if cell_len(character) else 0)
    font.set_size(_FONT_SIZE, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 72 / getattr(font, "_hinting_factor", 1)
