"""Permutation importance pooled over the outer folds, and the table of the kept columns."""

from collections.abc import Mapping, Sequence
from math import sqrt

import numpy as np
from pydantic import BaseModel
from scipy import stats

from fsopt.data.table import format_list
from fsopt.experiment.inspection.record import FoldImportance
from fsopt.report.formatting import decimals, has_units, list_few, number, unnegated_title
from fsopt.report.statistics import ALPHA, CONFIDENCE
from fsopt.report.study import Scorecard
from fsopt.report.table import Bar, Column, Table

CHOSEN = "Chosen: the share of folds whose own search kept the column. A low share means luck, or a stand-in."
_SMALL = 0.01  # importances below this are shown with a fourth decimal
_MARKS = {
    "may be noise": "its part is too small to tell from chance here, though many such parts can add up",
    "may be redundant": "it nearly repeats another kept column, and what it adds cannot be told from chance",
}


class Importance(BaseModel):
    """Permutation importance: how far the score on unseen rows falls when a column is shuffled."""

    metric: str
    value: float | None = None  # None if too few folds chose the column or a substitute for it
    low: float | None = None  # a 95% interval, Bonferroni-corrected for the number of columns in the table
    high: float | None = None
    noise: bool = True  # True unless the interval lies above zero
    tied: bool = False  # whether it is collinear with another column, so that only its residual was shuffled

    @property
    def mark(self) -> str:
        return list(_MARKS)[self.tied] if self.noise else ""


def importances(substitutes: Mapping[str, Sequence[str]], card: Scorecard) -> dict[str, Importance]:
    """The importance of each kept column (the keys of `substitutes`), unless it was never measured.

    It is the mean over the folds whose model had the column, or else one of its substitutes. The kept columns
    were chosen on all rows, so the luckiest of many noise columns would look real in every fold. The interval
    is therefore Bonferroni-corrected for the number of columns that there were to choose from.
    """
    folds = [(set(record.features), record.inspection) for record in card.records if record.inspection]
    if not folds:
        return {}
    metric, design, result = folds[0][1].metric, card.sample_sizes, {}
    independent_share = min(1, design.rows / (design.test_rows * len(folds)))  # repeats reuse the rows
    for name, others in substitutes.items():
        used = [next((n for n in (name, *others) if n in chosen), "") for chosen, _ in folds]
        measured = [
            fold.importances[n] for n, (_, fold) in zip(used, folds, strict=True) if n in fold.importances
        ]
        if pooled := _pool_folds(measured, independent_share, ALPHA / len(card.dataset.features)):
            value, low, high = pooled
            collinear = any(each.collinear for each in measured)
            result[name] = Importance(
                metric=metric, value=value, low=low, high=high, noise=not low > 0, tied=collinear
            )
        elif measured or not any(used):
            result[name] = Importance(metric=metric)
    return result


def sort_by_importance(
    features: Sequence[str], importance: Mapping[str, Importance], frequency: Mapping[str, float]
) -> list[str]:
    """Sort the features: significant ones first, then the others that were measured, then the rest."""

    def sort_key(name: str) -> tuple[bool, bool, float, float]:
        item = importance.get(name, Importance(metric=""))
        return item.noise, item.value is None, -(item.value or 0), -frequency.get(name, 0)

    return sorted(features, key=sort_key)


def columns_table(
    title: str,
    features: Sequence[str],
    importance: Mapping[str, Importance],
    frequency: Mapping[str, float],
    substitutes: Mapping[str, Sequence[str]],
    limit: int,
    max_substitutes: int = 3,
) -> Table:
    """A row for each of up to `limit` columns: its importance, selection frequency and substitutes."""
    names = sort_by_importance(features, importance, frequency)
    metric = next((item.metric for item in importance.values()), "")
    top = max((item.value or 0 for item in importance.values()), default=0)
    median = np.median([item.value or 0 for item in importance.values()] or 0)
    digits, rows = decimals(metric, top / 10, 4 if median < _SMALL else 3), []
    for name in names[:limit]:
        item, value, interval = importance.get(name), "", ""
        if item and item.value is not None and item.low is not None and item.high is not None:
            value = Bar(number(item.value, digits), max(item.value, 0) / top if top > 0 else 0)
            interval = f"{number(item.low, digits)} to {number(item.high, digits)}"
        mark, chosen = item.mark if item else "", f"{frequency.get(name, 0):.0%}"
        rows.append(
            [name, value, interval, mark, chosen, list_few(substitutes.get(name, ()), max_substitutes)]
        )
    columns = [
        Column("Column"),
        Column("Importance"),
        Column(f"{CONFIDENCE} interval"),
        Column("", text=True),
    ]
    table = Table("columns", title, [*columns, Column("Chosen"), Column("Stand-ins", text=True)], rows)

    notes = [f"{len(names) - limit:,} more are listed in selection.json."] if len(names) > limit else []
    if any(row[1] for row in rows):
        change = f"{unnegated_title(metric)} on unseen rows {'rises' if has_units(metric) else 'falls'}"
        notes.append(f"Importance: how far the {change} when the column is shuffled.")
    if any(item.tied for item in importance.values()):
        notes.append("Of a column that nearly repeats another, only the difference is shuffled.")
    notes += [
        f"{mark.capitalize()}: {why}." for mark, why in _MARKS.items() if any(row[3] == mark for row in rows)
    ]
    if importance and any(name not in importance for name in names[:limit]):
        notes.append("Those without a figure or a mark were not measured, to bound the time.")
    notes.append(CHOSEN)
    if any(row[5] for row in rows):
        notes.append("Stand-ins: dropped columns that are much like it, and could take its place.")
    elif substitutes:
        notes.append("No dropped column can stand in for one of these.")
    mentioned = {*names, *(other for others in substitutes.values() for other in others)}
    if frequent := [
        f"{name} ({share:.0%})" for name, share in frequency.items() if share >= 0.5 and name not in mentioned
    ]:
        notes.append(f"Not kept, but often chosen: {format_list(frequent)}.")
    table.notes.extend(notes)
    return table.without_empty_columns()


def _pool_folds(
    folds: Sequence[FoldImportance], independent_share: float, alpha: float
) -> tuple[float, float, float] | None:
    """The mean and its t interval. Under repeats, only a share of the folds counts as independent."""
    values, independent = np.array([fold.value for fold in folds]), max(1, independent_share * len(folds))
    errors = [fold.error for fold in folds if fold.error is not None]
    if errors and len(errors) == len(folds):
        variance, df = np.mean(np.square(errors)), independent * np.mean([x.blocks - 1 for x in folds])
    elif independent >= 2:  # the folds are too small for standard errors, so use the variance between them
        variance, df = values.var(ddof=1), independent - 1
    else:
        return None
    mean, half_width = values.mean(), stats.t.isf(alpha / 2, df) * sqrt(variance / independent)
    return mean, mean - half_width, mean + half_width
