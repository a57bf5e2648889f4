"""The size curve: the score on unseen rows at each size."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fsopt.experiment.inspection.record import CurvePoint
from fsopt.experiment.inspection.tally import FoldScore
from fsopt.report.formatting import ScoreFormat, list_few, signed
from fsopt.report.inspection.estimate import Interval, fold_scores, interval, judge, pseudo_values
from fsopt.report.statistics import INTERVAL
from fsopt.report.study import Scorecard
from fsopt.report.table import Column, Table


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
        if record.inspection:
            fold.update({_match_key(point): point for point in record.inspection.size_curve})
    reference = pseudo_values(card, metric, [fold["kept"] for fold in folds])
    for point in points:
        key = "kept" if point.features == kept else "all" if point is points[-1] else _match_key(point)
        measured = [fold.get(key, FoldScore()) for fold in folds]
        if any(_is_known(fold["kept"]) > _is_known(each) for fold, each in zip(folds, measured, strict=True)):
            continue
        values = pseudo_values(card, metric, measured)
        low, high = interval(metric, values, card.sample_sizes) or (None, None)
        size = SizeScore(**dict(point) | {"score": np.nanmean(values)}, low=low, high=high)
        size.folds = [fold.score for fold in measured if fold.score is not None]
        if key != "kept":
            size.against_kept, size.difference = judge(metric, values, reference, card.sample_sizes)
        sizes.append(size)
    return sizes


def size_table(sizes: Sequence[SizeScore], scores: ScoreFormat, notes: list[str]) -> Table:
    kept = next(size for size in sizes if size.against_kept is None)
    columns = [Column("Columns"), Column("Cost"), Column(scores.name), Column("Against those kept")]
    columns += [Column(INTERVAL), Column("Verdict", text=True), Column("Added to the row above", text=True)]
    rows, before = [], list[str]()
    for size in sizes:
        cost = "" if size.cost is None else f"{size.cost:,.10g}"
        gain = "" if size is kept else scores.value(size.score - kept.score, signed)
        against_kept = [gain, scores.interval(size.difference, signed), size.against_kept or "kept"]
        added = "all the rest" if size is sizes[-1] else _changes(before, size.features)
        rows.append([f"{size.size:,}", cost, scores.value(size.score), *against_kept, added])
        before = size.features
    title = f"Score on unseen rows at each {'size' if kept.cost is None else 'cost'}"
    return Table("sizes", title, columns, rows, notes).without_empty_columns()


def _match_key(point: CurvePoint) -> object:
    earlier = point.size if point.cost is None else point.cost
    return earlier if point.match_key is None else point.match_key


def _is_known(fold: FoldScore) -> bool:
    return bool(fold.tally) or fold.score is not None


def _changes(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = set(before), set(after)
    added, removed = [name for name in after if name not in old], [name for name in before if name not in new]
    parts = [list_few(added), f"without {list_few(removed, 2)}" if removed else ""]
    return "; ".join(filter(None, parts))
