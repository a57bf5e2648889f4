"""The size curve: the score on unseen rows at each size."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fsopt.experiment.inspection.record import CurvePoint
from fsopt.experiment.inspection.tally import FoldScore
from fsopt.report.formatting import capital, list_few, plural
from fsopt.report.inspection.estimate import Interval, fold_scores, interval, judge, pseudo_values
from fsopt.report.inspection.wording import INTERVAL, ScoreFormat
from fsopt.report.study import Scorecard
from fsopt.report.table import Column, Table
from fsopt.report.verdict import Verdict

_MAX_NAMED = 3  # the most added columns that a row of the table names


class SizeScore(BaseModel):
    """The score at one size. Each fold chose its columns; `features` is the choice on all rows."""

    size: int
    features: list[str]
    score: float
    low: float | None  # the 95% interval; a single split gives none
    high: float | None
    cost: float | None = None  # only if `costs` is set; the folds are then compared at this cost, not size
    folds: list[float] = []  # the score of each fold that has one by itself
    against_kept: str | None = None  # the verdict
    difference: Interval | None = None  # the interval of this score less that of the kept columns


def size_curve(
    points: Sequence[CurvePoint], kept: list[str], card: Scorecard, baseline: Scorecard
) -> list[SizeScore]:
    """The final search's points that every fold measured. At the kept one, each fold chose its own size."""
    metric, sizes = card.entry.metric, []
    ends = zip(fold_scores(card, metric), fold_scores(baseline, metric), strict=True)
    folds: list[dict[object, FoldScore]] = [{"kept": ours, "all": full} for ours, full in ends]
    for fold, record in zip(folds, card.records, strict=True):
        fold.update(
            {_place(point): point for point in record.inspection.size_curve} if record.inspection else {}
        )
    reference = pseudo_values(card, metric, [fold["kept"] for fold in folds])
    for point in points:
        place = "kept" if point.features == kept else "all" if point is points[-1] else _place(point)
        measured = [fold.get(place, FoldScore()) for fold in folds]
        if any(_is_known(fold["kept"]) > _is_known(each) for fold, each in zip(folds, measured, strict=True)):
            continue
        values = pseudo_values(card, metric, measured)
        low, high = interval(metric, values, card.sample_sizes) or (None, None)
        size = SizeScore(**dict(point) | {"score": np.nanmean(values)}, low=low, high=high)
        size.folds = [fold.score for fold in measured if fold.score is not None]
        if place != "kept":
            size.against_kept, size.difference = judge(metric, values, reference, card.sample_sizes)
        sizes.append(size)
    return sizes


def advice(sizes: Sequence[SizeScore], scores: ScoreFormat) -> list[str]:
    """Whether fewer columns would do, and whether more would help."""
    kept_at, sentences = next(i for i, size in enumerate(sizes) if size.against_kept is None), []
    good = [size.against_kept in (Verdict.AS_GOOD, Verdict.BETTER) for size in sizes]
    # Take the smallest size from which all sizes are as good, since a single one may be so by luck.
    if fewest := next((sizes[i] for i in range(kept_at) if all(good[i:kept_at])), None):
        sentences.append(f"{capital(_label(fewest))} would do about as well as those kept.")
    if better := [size for size in sizes[kept_at + 1 :] if size.against_kept == Verdict.BETTER]:
        best = max(better, key=lambda size: size.score)
        sentences.append(f"{capital(_label(best))} would do better: {scores.value(best.score)}.")
    return sentences


def size_table(sizes: Sequence[SizeScore], scores: ScoreFormat, notes: list[str]) -> Table:
    kept = next(size for size in sizes if size.against_kept is None)
    columns = [Column("Columns"), Column("Cost"), Column(scores.name), Column("Against those kept")]
    columns += [Column(INTERVAL), Column("Verdict", text=True), Column("Added to the row above", text=True)]
    rows = [
        [
            f"{size.size:,}",
            "" if size.cost is None else f"{size.cost:,.10g}",
            scores.value(size.score),
            "" if size is kept else scores.value(size.score - kept.score, signed=True),
            scores.interval(size.difference, signed=True),
            size.against_kept or "kept",
            "all the rest" if size is sizes[-1] else _changes(before, size.features),
        ]
        for before, size in zip([[], *(size.features for size in sizes)], sizes, strict=False)
    ]
    title = f"Score on unseen rows at each {'size' if kept.cost is None else 'cost'}"
    return Table("sizes", title, columns, rows, notes).without_empty_columns()


def _place(point: CurvePoint) -> object:
    return point.place if point.place is not None else point.size if point.cost is None else point.cost


def _is_known(fold: FoldScore) -> bool:
    return bool(fold.tally) or fold.score is not None


def _label(size: SizeScore) -> str:
    return plural(size.size, "column") + ("" if size.cost is None else f" at a cost of {size.cost:,.10g}")


def _changes(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = set(before), set(after)
    added, removed = [name for name in after if name not in old], [name for name in before if name not in new]
    parts = [list_few(added, _MAX_NAMED), f"without {list_few(removed, _MAX_NAMED - 1)}" if removed else ""]
    return "; ".join(filter(None, parts))
