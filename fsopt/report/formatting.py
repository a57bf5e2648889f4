"""Formats numbers and names for reports."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import floor, isfinite, isnan, log10

from fsopt.learners.registry import LEARNERS
from fsopt.report.table import Cell
from fsopt.scoring.metrics import METRICS

_MEASURES = {"n_features": "features", "igd": "IGD", "training_igd": "training IGD"}


def slug(position: int, name: str) -> str:
    """A string that is safe in a file name. The position makes it unique."""
    return "_".join([str(position), *re.findall("[a-z0-9]+", name.lower())])[:40]


def number(value: float, digits: int = 3) -> str:
    spec = f"z.{digits}f" if abs(value) < 1000 else ",.0f" if abs(value) < 1e9 else ".3g"
    return Cell("NA", "") if isnan(value) else Cell(format(value, spec), value)


def signed(value: float, digits: int = 3) -> str:
    return Cell(f"+{number(value, digits)}", value) if round(value, digits) > 0 else number(value, digits)


def p_value(value: float) -> str:
    return Cell("< 0.001", value) if value < 0.001 else number(value)


def has_units(metric: str) -> bool:
    """Whether it is a negated error in the target's units, which cannot be averaged over data sets."""
    return metric.startswith("neg_")


def decimals(metric: str, value: float, default: int = 3) -> int:
    """The default decimals or, for an error in the target's units, enough for three significant digits."""
    if not has_units(metric):
        return default
    return min(12, max(0, 2 - floor(log10(abs(value))))) if value and isfinite(value) else 0


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else _MEASURES.get(name, name.replace("_", " "))


def unnegated_title(name: str) -> str:
    """The title of a metric, or of the error that it negates."""
    return re.sub("^neg(ative)? ", "", metric_title(name)) if has_units(name) else metric_title(name)


def learner_title(name: str) -> str:
    return LEARNERS[name].title if name in LEARNERS else name


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def list_few(names: Iterable[str], most: int = 3) -> str:
    """The first few distinct names, as in 'a, b, c and 2 more'."""
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - most
    return ", ".join(distinct[:most]) + (f" and {more} more" if more > 0 else "")


@dataclass(frozen=True)
class ScoreFormat:
    """Writes scores near `level`. An error, which the search negates, is shown as a positive number."""

    metric: str
    level: float

    @property
    def name(self) -> str:
        return capital(unnegated_title(self.metric))

    @property
    def sign(self) -> int:
        return -1 if has_units(self.metric) else 1

    def value(self, score: float | None, spell: Callable[[float, int], str] = number) -> str:
        return "" if score is None else spell(self.sign * score, decimals(self.metric, self.level))

    def interval(self, ends: tuple | None, spell: Callable[[float, int], str] = number) -> str:
        if ends is None or None in ends:
            return ""
        return " to ".join(self.value(end, spell) for end in ends[:: self.sign])
