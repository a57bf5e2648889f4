"""The size curve: the score on unseen rows at each size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from fsopt.experiment.questions.record import Step
from fsopt.report.statistics import CONFIDENCE
from fsopt.report.study import Scorecard
from fsopt.report.table import Column, Table
from fsopt.report.verdict import Design, Difference, Verdict, compare, score_interval
from fsopt.report.words import capital, counted, decimals, has_units, number, some, unnegated_title

_MAX_ROWS = 12
_MAX_NAMED = 4  # columns that join, or leave, between two rows


class Size(BaseModel):
    """What to expect of so many columns. Each fold chose its own; these are the choice from all rows."""

    size: int
    features: list[str]
    score: float
    low: float | None  # the 95% interval; a single split gives none
    high: float | None
    cost: float | None = None  # under `costs`, where the folds are held to this and not to the size
    folds: list[float] = []


def size_curve(steps: Sequence[Step], card: Scorecard, baseline: Scorecard) -> list[Size]:
    """The final search's steps, scored by the folds' steps. All columns score as the baseline did."""
    metric, prices, rows = card.entry.metric, [step.price for step in steps], []
    full = {(record.repeat, record.fold): baseline.measured(record, metric) for record in baseline.records}
    for record in card.records:
        last = full.get((record.repeat, record.fold))
        if record.answers is None or last is None or card.measured(record, metric) is None:
            continue
        known = [(s.price, s.score) for s in record.answers.steps[:-1] if s.score is not None]
        known.append((prices[-1], last))
        if known[0][0] > prices[0] and metric in card.dataset.guessing:  # so little buys none of its subsets
            known.insert(0, (0, card.dataset.guessing[metric]))
        row = np.interp(prices, *np.array(known).T)
        if len(steps) > 1 and prices[-2] == prices[-1]:  # the last columns are free
            row[-2] = known[-2][1] if len(known) > 1 else last
        rows.append(row)
    sizes = []
    for step, scores in zip(steps, np.transpose(rows), strict=False):
        low, high = score_interval(metric, scores, card.design) or (None, None)
        own = {"score": scores.mean(), "low": low, "high": high, "folds": scores.tolist()}
        sizes.append(Size(**step.model_dump() | own))
    return sizes


@dataclass(frozen=True)
class Curve:
    """The sizes of one selection, as the terminal and the page tell of them."""

    sizes: Sequence[Size]  # the cheapest first; the last is all columns
    features: Sequence[str]  # the kept ones
    metric: str
    headline: float  # the selection's estimate
    design: Design

    @property
    def kept(self) -> Size:
        return next(size for size in self.sizes if size.features == self.features)

    @property
    def priced(self) -> bool:
        return self.kept.cost is not None

    def shown(self, score: float) -> str:
        """An error is shown as such, not negated as a search has it."""
        sign = -1 if has_units(self.metric) else 1
        return number(sign * score, decimals(self.metric, self.headline))

    def against_kept(self, size: Size) -> Difference | None:
        return compare(self.metric, np.c_[size.folds], np.c_[self.kept.folds], self.design)

    def advice(self) -> list[str]:
        """Whether fewer columns would do, and whether more would help."""
        sizes = self._listed()
        place, found = sizes.index(self.kept), []
        gaps = [(size, self.against_kept(size)) for size in sizes]
        good = [gap is not None and gap.verdict in (Verdict.AS_GOOD, Verdict.BETTER) for _, gap in gaps]
        # The fewest from which on all are as good, as one size alone may be so by luck.
        if (fewest := next((i for i in range(place) if all(good[i:place])), None)) is not None:
            found.append(f"{capital(self._amount(sizes[fewest]))} would do about as well as those kept.")
        if better := [size for size, gap in gaps[place + 1 :] if gap and gap.verdict is Verdict.BETTER]:
            best = max(better, key=lambda size: size.score)
            found.append(f"{capital(self._amount(best))} would do better: {self.shown(best.score)}.")
        return found

    def table(self) -> Table:
        title = capital(unnegated_title(self.metric))
        columns = [Column("Columns"), Column("Cost"), Column(title), Column(f"{CONFIDENCE} interval")]
        columns += [Column("Against those kept", text=True), Column("Added to the row above", text=True)]
        rows, before = list[list[str]](), list[str]()
        for size in self._listed():
            cost = "" if size.cost is None else f"{size.cost:,.10g}"
            ends = [] if size.low is None or size.high is None else [size.low, size.high]
            interval = " to ".join(map(self.shown, ends[::-1] if has_units(self.metric) else ends))
            which = "all the rest" if size is self.sizes[-1] and rows else _change(before, size.features)
            rows.append(
                [f"{size.size:,}", cost, self.shown(size.score), interval, self._against(size), which]
            )
            before = size.features
        heading = f"Score on unseen rows at each {'cost' if self.priced else 'size'}"
        return Table(
            "sizes", heading, columns, rows, [*self.advice(), *self._notes()]
        ).without_empty_columns()

    def _against(self, size: Size) -> str:
        if size is self.kept:
            return "kept"
        if (gap := self.against_kept(size)) is None:
            return ""
        is_dearer = self.sizes.index(size) > self.sizes.index(self.kept)
        is_clear = gap.verdict in (Verdict.BETTER, Verdict.WORSE)
        return f"{gap.amount} {gap.verdict if is_clear or not is_dearer else 'no clear gain'}"

    def _notes(self) -> list[str]:
        amount = "cost" if self.priced else "size"
        notes = [
            f"Each fold chose its own columns at each {amount}; those named are the choice from all rows."
        ]
        if self.shown(self.kept.score) != self.shown(self.headline):
            notes.append(
                f"The selection's score, {self.shown(self.headline)}, differs from the kept row because "
                f"there each fold also chose its own {amount}."
            )
        return notes

    def _listed(self) -> list[Size]:
        """At most _MAX_ROWS: the first five, ten columns, the kept ones, the last, and others evenly."""
        last = len(self.sizes) - 1
        ten = [i for i, size in enumerate(self.sizes) if size.size == 10][:1]
        places = {*range(min(5, last)), *ten, self.sizes.index(self.kept), last}
        others = [i for i in range(last) if i not in places]
        spread = np.linspace(0, len(others) - 1, min(len(others), _MAX_ROWS - len(places))).round()
        return [self.sizes[i] for i in sorted(places.union(others[int(k)] for k in spread))]

    def _amount(self, size: Size) -> str:
        columns = ("all " if size is self.sizes[-1] else "") + counted(size.size, "column")
        return columns if size.cost is None else f"{columns} at a cost of {size.cost:,.10g}"


def _change(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = set(before), set(after)
    joined, left = [name for name in after if name not in old], [name for name in before if name not in new]
    parts = [some(joined, _MAX_NAMED), f"without {some(left, _MAX_NAMED // 2)}" if left else ""]
    return "; ".join(filter(None, parts))
