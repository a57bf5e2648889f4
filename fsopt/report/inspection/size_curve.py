"""The size curve: the score on unseen rows at each size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from fsopt.experiment.inspection.record import CurvePoint
from fsopt.report.formatting import capital, decimals, has_units, list_few, number, plural, unnegated_title
from fsopt.report.statistics import CONFIDENCE
from fsopt.report.study import Scorecard
from fsopt.report.table import Column, Table
from fsopt.report.verdict import Difference, SampleSizes, Verdict, compare, score_interval

_MAX_ROWS = 12
_MAX_NAMED = 4  # the most added columns that a row of the table names


class SizeScore(BaseModel):
    """The expected score at one size. Each fold chose its columns; `features` is the choice on all rows."""

    size: int
    features: list[str]
    score: float
    low: float | None  # the 95% interval; a single split gives none
    high: float | None
    cost: float | None = None  # only if `costs` is set; the folds are then compared at this cost, not size
    folds: list[float] = []


def size_curve(points: Sequence[CurvePoint], card: Scorecard, baseline: Scorecard) -> list[SizeScore]:
    """Interpolate each fold's curve at the final search's points. All columns get the baseline's score."""
    metric, costs, rows = card.entry.metric, [point.cost_or_size for point in points], []
    baseline_scores = {(r.repeat, r.fold): baseline.value_of(r, metric) for r in baseline.records}
    for record in card.records:
        all_columns = baseline_scores.get((record.repeat, record.fold))
        if record.inspection is None or all_columns is None or card.value_of(record, metric) is None:
            continue
        known = [(p.cost_or_size, p.score) for p in record.inspection.size_curve[:-1] if p.score is not None]
        known.append((costs[-1], all_columns))
        if known[0][0] > costs[0] and metric in card.dataset.guessing:  # below the fold's cheapest subset
            known.insert(0, (0, card.dataset.guessing[metric]))
        row = np.interp(costs, *np.array(known).T)
        if len(points) > 1 and costs[-2] == costs[-1]:  # the last columns cost nothing
            row[-2] = known[-2][1] if len(known) > 1 else all_columns
        rows.append(row)
    sizes = []
    for point, scores in zip(points, np.transpose(rows), strict=False):
        low, high = score_interval(metric, scores, card.sample_sizes) or (None, None)
        summary = {"score": scores.mean(), "low": low, "high": high, "folds": scores.tolist()}
        sizes.append(SizeScore(**point.model_dump() | summary))
    return sizes


@dataclass(frozen=True)
class SizeCurve:
    """A selection's size curve, with its table and advice for the terminal and the page."""

    sizes: Sequence[SizeScore]  # the cheapest first; the last is all columns
    features: Sequence[str]  # the kept ones
    metric: str
    headline: float  # the selection's estimated score
    design: SampleSizes

    @property
    def kept(self) -> SizeScore:
        return next(size for size in self.sizes if size.features == self.features)

    @property
    def has_costs(self) -> bool:
        return self.kept.cost is not None

    def format_score(self, score: float) -> str:
        """Format a score. An error metric, which the search negates, is shown as a positive number."""
        sign = -1 if has_units(self.metric) else 1
        return number(sign * score, decimals(self.metric, self.headline))

    def against_kept(self, size: SizeScore) -> Difference | None:
        return compare(self.metric, np.c_[size.folds], np.c_[self.kept.folds], self.design)

    def advice(self) -> list[str]:
        """Whether fewer columns would do, and whether more would help."""
        sizes = self._table_rows()
        kept_at, advice = sizes.index(self.kept), []
        diffs = [(size, self.against_kept(size)) for size in sizes]
        good = [diff is not None and diff.verdict in (Verdict.AS_GOOD, Verdict.BETTER) for _, diff in diffs]
        # Take the smallest size from which all sizes are as good, since a single one may be so by luck.
        if (fewest := next((i for i in range(kept_at) if all(good[i:kept_at])), None)) is not None:
            advice.append(f"{capital(self._label(sizes[fewest]))} would do about as well as those kept.")
        if better := [size for size, diff in diffs[kept_at + 1 :] if diff and diff.verdict is Verdict.BETTER]:
            best = max(better, key=lambda size: size.score)
            advice.append(f"{capital(self._label(best))} would do better: {self.format_score(best.score)}.")
        return advice

    def table(self) -> Table:
        title = capital(unnegated_title(self.metric))
        columns = [Column("Columns"), Column("Cost"), Column(title), Column(f"{CONFIDENCE} interval")]
        columns += [Column("Against those kept", text=True), Column("Added to the row above", text=True)]
        rows, before = list[list[str]](), list[str]()
        for size in self._table_rows():
            cost = "" if size.cost is None else f"{size.cost:,.10g}"
            ends = [] if size.low is None or size.high is None else [size.low, size.high]
            interval = " to ".join(map(self.format_score, ends[::-1] if has_units(self.metric) else ends))
            which = "all the rest" if size is self.sizes[-1] and rows else _changes(before, size.features)
            rows.append(
                [
                    f"{size.size:,}",
                    cost,
                    self.format_score(size.score),
                    interval,
                    self._comparison(size),
                    which,
                ]
            )
            before = size.features
        heading = f"Score on unseen rows at each {'cost' if self.has_costs else 'size'}"
        return Table(
            "sizes", heading, columns, rows, [*self.advice(), *self._notes()]
        ).without_empty_columns()

    def _comparison(self, size: SizeScore) -> str:
        if size is self.kept:
            return "kept"
        if (diff := self.against_kept(size)) is None:
            return ""
        costs_more = self.sizes.index(size) > self.sizes.index(self.kept)
        is_clear = diff.verdict in (Verdict.BETTER, Verdict.WORSE)
        return f"{diff.amount} {diff.verdict if is_clear or not costs_more else 'no clear gain'}"

    def _notes(self) -> list[str]:
        amount = "cost" if self.has_costs else "size"
        notes = [
            f"Each fold chose its own columns at each {amount}; those named are the choice from all rows."
        ]
        if self.format_score(self.kept.score) != self.format_score(self.headline):
            notes.append(
                f"The selection's score, {self.format_score(self.headline)}, differs from the kept row "
                f"because there each fold also chose its own {amount}."
            )
        return notes

    def _table_rows(self) -> list[SizeScore]:
        """The first five sizes, size ten, the kept one, the last, and evenly spaced others to fill up."""
        last = len(self.sizes) - 1
        ten = [i for i, size in enumerate(self.sizes) if size.size == 10][:1]
        places = {*range(min(5, last)), *ten, self.sizes.index(self.kept), last}
        others = [i for i in range(last) if i not in places]
        spread = np.linspace(0, len(others) - 1, min(len(others), _MAX_ROWS - len(places))).round()
        return [self.sizes[i] for i in sorted(places.union(others[int(k)] for k in spread))]

    def _label(self, size: SizeScore) -> str:
        columns = ("all " if size is self.sizes[-1] else "") + plural(size.size, "column")
        return columns if size.cost is None else f"{columns} at a cost of {size.cost:,.10g}"


def _changes(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = set(before), set(after)
    added, removed = [name for name in after if name not in old], [name for name in before if name not in new]
    parts = [list_few(added, _MAX_NAMED), f"without {list_few(removed, _MAX_NAMED // 2)}" if removed else ""]
    return "; ".join(filter(None, parts))
