"""Small Matplotlib plots with explicit axis limits and ticks, for the page of a selection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from rich.cells import cell_len

from fsopt.report.figures import canvas
from fsopt.report.figures.canvas import COLOURS, GRID_COLOUR, tick
from fsopt.report.tables.formats import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Numbers = Sequence[float] | np.ndarray
BLUE, ORANGE = COLOURS[:2]
_DPI = 96  # CSS pixels per inch
_POINTS = 72 / _DPI  # per pixel


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]  # labels by position
    title: str = ""
    log: bool = False

    @classmethod
    def over(
        cls,
        values: Numbers,
        title: str = "",
        spell: Callable[[float], str] = tick,
        *,
        most: int = 6,
        margin: float = 0.04,
    ) -> Self:
        """A linear axis that covers the values, with up to `most` ticks that `spell` formats."""
        from matplotlib.ticker import MaxNLocator

        low, high = float(np.min(values)), float(np.max(values))
        padding = margin * (high - low) if high > low else abs(low) / 20 or 0.05
        low, high = low - padding, high + padding
        ticks = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)
        return cls(low, high, {at: spell(float(f"{at:.12g}")) for at in ticks if low <= at <= high}, title)

    @classmethod
    def of_amounts(cls, values: Numbers, title: str, *, whole: bool) -> Self:
        """An axis for sizes or costs, logarithmic if they span a wide range. `whole` keeps integer ticks."""
        low, high = float(np.min(values)), float(np.max(values))
        if 0 < 12 * low < high:
            padding = (high / low) ** 0.04
            return cls(low / padding, high * padding, canvas.log_ticks(low, high, 500), title, log=True)
        axis = cls.over(values, title, most=8)
        ticks = {at: text for at, text in axis.ticks.items() if not whole or abs(at - round(at)) < 1e-9}
        return replace(axis, ticks=ticks)

    @classmethod
    def of_names(cls, names: Sequence[str], letters: int) -> Self:
        """A categorical axis with the names at 0, 1, 2 and so on, the first at the top."""
        return cls(len(names) - 0.5, -0.5, {i: shorten(name, letters) for i, name in enumerate(names)})


class Plot:
    """A figure with one pair of axes. Positions are in data units, and sizes in pixels."""

    def __init__(self, x: Axis, y: Axis, width: int = 460, height: int = 290) -> None:
        self._x, self._y, self._width, self._height = x, y, width / _DPI, height / _DPI
        # Drawing waits for `svg`, because Matplotlib reads its style when an artist is created.
        self._layers: list[Callable[[Axes], object]] = []

    def line(
        self, xs: Numbers, ys: Numbers, colour: str = BLUE, width: float = 2, *, dashed: bool = False
    ) -> None:
        self._add("plot", xs, ys, "--" if dashed else "-", color=colour, lw=width * _POINTS)

    def band(self, xs: Numbers, lows: Numbers, highs: Numbers) -> None:
        self._add("fill_between", xs, lows, highs, color=BLUE, alpha=0.15, lw=0)

    def area(self, xs: Numbers, ys: Numbers, opacity: float) -> None:
        self._add("fill", xs, ys, color=BLUE, alpha=opacity, lw=0)

    def dots(self, xs: Numbers, ys: Numbers, colour: str = BLUE, radius: float = 3) -> None:
        self._add("plot", xs, ys, "o", color=colour, ms=2 * radius * _POINTS, mew=0, clip_on=False)

    def label(self, x: float, y: float, text: str, colour: str = "black", *, below: bool = False) -> None:
        """Write just above or below a point. Near an edge, the text extends towards the middle."""
        scale = np.log if self._x.log else float
        position = (scale(x) - scale(self._x.low)) / (scale(self._x.high) - scale(self._x.low))
        align = "left" if position < 0.1 else "right" if position > 0.9 else "center"
        offset = {"left": 3, "center": 0, "right": -3}[align], -14 if below else 6
        style = {"color": colour, "ha": align, "bbox": {"color": "white", "alpha": 0.7, "pad": 0.5}}
        self._add("annotate", plain(text), (x, y), offset, textcoords="offset points", **style)

    def svg(self) -> str:
        return canvas.render(self._draw, "svg", self._width).decode()

    def _add(self, method: str, *args: Any, **style: Any) -> None:
        self._layers.append(lambda axes: getattr(axes, method)(*args, **style))

    def _draw(self) -> "Figure":
        x, y = self._x, self._y
        left = max(map(canvas.text_width, y.ticks.values()), default=0) + 0.12 + 0.2 * bool(y.title)
        right = max(0.1, canvas.text_width(["", *x.ticks.values()][-1]) / 2)
        below = 0.25 + 0.2 * bool(x.title)
        figure, axes = canvas.axes(self._height - below - 0.1, left=left, below=below, right=right, above=0.1)
        axes.set(xscale="log" if x.log else "linear", xlim=(x.low, x.high), ylim=(y.low, y.high))
        # A page has dozens of these plots, and plain lines and texts draw far faster than tick artists.
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        annotate = partial(axes.annotate, textcoords="offset points")
        crowding = canvas.text_width("  ".join(x.ticks.values())) / (self._width - left - right)
        for at, text in list(x.ticks.items())[:: 1 + int(crowding)]:
            axes.plot([at, at], [y.low, y.high], color=GRID_COLOUR, lw=0.8, zorder=0)
            annotate(text, (at, y.low), (0, -5), ha="center", va="top", annotation_clip=False)
        for at, text in y.ticks.items():
            axes.plot([x.low, x.high], [at, at], color=GRID_COLOUR, lw=0.8, zorder=0)
            annotate(text, (x.low, at), (-4, 0), ha="right", va="center", annotation_clip=False)
        for layer in self._layers:
            layer(axes)
        x_middle, y_middle = axes.get_position().get_points().mean(axis=0)
        figure.text(x_middle, 0.02, canvas.fit_text(x.title, self._width - left - right), ha="center")
        figure.text(0.01, y_middle, canvas.fit_text(y.title, self._height - below), va="center", rotation=90)
        return figure


def shorten(text: str, letters: int) -> str:
    """The text, cut in the middle if it is wider than this many letters."""
    return canvas.elide(text, lambda label: cell_len(label) <= letters)
