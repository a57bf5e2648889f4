"""How a selection's scores are named and written."""

from dataclasses import dataclass

from fsopt.report import formatting
from fsopt.report.formatting import capital, decimals, has_units, unnegated_title
from fsopt.report.statistics import CONFIDENCE

INTERVAL = f"{CONFIDENCE} interval"


@dataclass(frozen=True)
class ScoreFormat:
    """Writes scores near `level`. An error, which the search negates, is shown as a positive number."""

    metric: str
    level: float

    @property
    def name(self) -> str:
        return capital(self.title)

    @property
    def title(self) -> str:
        return unnegated_title(self.metric)

    @property
    def sign(self) -> int:
        return -1 if has_units(self.metric) else 1

    def value(self, score: float | None, *, signed: bool = False) -> str:
        spell = formatting.signed if signed else formatting.number
        return "" if score is None else spell(self.sign * score, decimals(self.metric, self.level))

    def interval(self, ends: tuple[float | None, float | None] | None, *, signed: bool = False) -> str:
        if ends is None or None in ends:
            return ""
        return " to ".join(self.value(end, signed=signed) for end in ends[:: self.sign])
