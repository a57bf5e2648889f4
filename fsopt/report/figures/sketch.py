"""Plain plots written straight as SVG, for the page of a selection.

Importing Matplotlib and drawing a dozen figures with it takes longer than selecting from a small table.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from math import ceil, floor, log10
from typing import Self

import numpy as np
from rich.cells import cell_len

from fsopt.report.figures.canvas import COLOURS, GREY, tick
from fsopt.report.tables.formats import plain

Numbers = Sequence[float] | np.ndarray
BLUE, ORANGE = COLOURS[:2]
_FONT = 12  # pixels
_LETTER = 0.58 * _FONT  # a little more than the usual width of one
_INK, _GRID = "#17212b", "#e6e9ed"


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]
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
        """With at most so many round ticks."""
        low, high = float(np.min(values)), float(np.max(values))
        room = margin * (high - low) if high > low else abs(low) / 20 or 0.05
        low, high = low - room, high + room
        power = 10.0 ** floor(log10((high - low) / most))
        for step in (times * power for times in (1, 2, 5, 10, 20)):
            places = range(ceil(low / step - 1e-9), floor(high / step + 1e-9) + 1)
            if len(places) <= most:
                break
        return cls(low, high, {i * step: spell(float(f"{i * step:.12g}")) for i in places}, title)

    @classmethod
    def of_amounts(cls, values: Numbers, title: str, *, whole: bool) -> Self:
        """For sizes or costs: logarithmic if they span a wide range."""
        low, high = float(np.min(values)), float(np.max(values))
        if not 0 < 12 * low < high:
            axis = cls.over(values, title, most=8)
            ticks = {at: text for at, text in axis.ticks.items() if not whole or abs(at - round(at)) < 1e-9}
            return cls(axis.low, axis.high, ticks, title)
        steps = (1, 2, 5) if high < 500 * low else (1,)
        rounds = (m * 10.0**e for e in range(floor(log10(low)), ceil(log10(high)) + 1) for m in steps)
        room = (high / low) ** 0.04
        return cls(low / room, high * room, {at: tick(at) for at in rounds if low <= at <= high}, title, True)

    @classmethod
    def of_names(cls, names: Sequence[str], letters: int) -> Self:
        """The names at 0, 1, 2 and so on, the first at the top."""
        return cls(len(names) - 0.5, -0.5, {i: shortened(name, letters) for i, name in enumerate(names)})

    def share(self, values: Numbers) -> np.ndarray:
        """How far along it each value lies, from 0 to 1."""
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(np.asarray(values, dtype=float)) - low) / (high - low)).clip(0, 1)


class Plot:
    """One pair of axes. Marks are given in the axes' units, and lie over the earlier ones."""

    def __init__(self, x: Axis, y: Axis, width: int = 460, height: int = 290) -> None:
        self._x, self._y, self._size = x, y, (width, height)
        self._left = max(map(_width, y.ticks.values()), default=0) + 10 + 20 * bool(y.title)
        self._right = width - max(8, _width([*x.ticks.values(), ""][len(x.ticks) - 1]) / 2)
        self._top, self._bottom = 10, height - 22 - 20 * bool(x.title)
        self._parts: list[str] = []
        free = -np.inf  # where the next label may start
        for at, label in x.ticks.items():
            self.line([at, at], [y.low, y.high], _GRID, 1)
            if (across := self._across([at])[0]) - _width(label) / 2 >= free:
                self._text(across, self._bottom + 16, label)
                free = across + _width(label) / 2 + _LETTER
        for at, label in y.ticks.items():
            self.line([x.low, x.high], [at, at], _GRID, 1)
            self._text(self._left - 6, self._up([at])[0] + 4, label, "end")
        self.line([x.low, x.low, x.high], [y.high, y.low, y.low], GREY, 1)
        self._text((self._left + self._right) / 2, height - 5, shortened(x.title, int(width / _LETTER) - 8))
        title = shortened(y.title, int(height / _LETTER) + 4)
        self._text(-height / 2 + 8, 13, title, extra='transform="rotate(-90)"')

    def line(
        self, xs: Numbers, ys: Numbers, colour: str = BLUE, width: float = 2, *, dashed: bool = False
    ) -> None:
        dashes = ' stroke-dasharray="5 4"' * dashed
        self._parts.append(
            f'<polyline points="{self._points(xs, ys)}" fill="none" stroke="{colour}" stroke-width="{width}" '
            f'stroke-linejoin="round"{dashes}/>'
        )

    def band(self, xs: Numbers, lows: Numbers, highs: Numbers) -> None:
        self.area([*xs, *xs[::-1]], [*lows, *highs[::-1]], 0.15)

    def area(self, xs: Numbers, ys: Numbers, opacity: float) -> None:
        self._parts.append(
            f'<polygon points="{self._points(xs, ys)}" fill="{BLUE}" opacity="{opacity:.2f}"/>'
        )

    def dots(self, xs: Numbers, ys: Numbers, colour: str = BLUE, radius: float = 3) -> None:
        for x, y in zip(self._across(xs), self._up(ys), strict=True):
            self._parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>')

    def label(self, x: float, y: float, text: str, colour: str = _INK, *, below: bool = False) -> None:
        """Just above or below a place, and moved so far as to stay within the axes."""
        half = _width(text) / 2 + 4
        across = np.clip(self._across([x])[0], self._left + half, self._right - half)
        up = np.clip(self._up([y])[0] + (19 if below else -8), _FONT, self._bottom - 5)
        self._text(
            across, up, text, extra=f'fill="{colour}" stroke="#fff" stroke-width="3" paint-order="stroke"'
        )

    def svg(self) -> str:
        width, height = self._size
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
            f'height="{height}" font-family="Helvetica, Arial, sans-serif" font-size="{_FONT}" '
            f'fill="{_INK}">\n' + "\n".join(self._parts) + "\n</svg>\n"
        )

    def _text(self, x: float, y: float, text: str, anchor: str = "middle", extra: str = "") -> None:
        if text:
            self._parts.append(
                f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {extra}>{escape(plain(text))}</text>'
            )

    def _points(self, xs: Numbers, ys: Numbers) -> str:
        pairs: Iterable[tuple[float, float]] = zip(self._across(xs), self._up(ys), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    def _across(self, xs: Numbers) -> np.ndarray:
        return self._left + (self._right - self._left) * self._x.share(xs)

    def _up(self, ys: Numbers) -> np.ndarray:
        return self._bottom + (self._top - self._bottom) * self._y.share(ys)


def shortened(text: str, letters: int) -> str:
    """Cut in the middle if it is wider than so many letters; names often differ at their ends."""
    label = text = plain(text)
    kept = min(len(text), letters)
    while cell_len(label) > letters:
        kept -= 1
        label = f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
    return label


def _width(text: str) -> float:
    return cell_len(text) * _LETTER
