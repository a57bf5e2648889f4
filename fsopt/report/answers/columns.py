"""Each kept column: how much it matters on unseen rows, how often it was chosen, and its stand-ins."""

from collections.abc import Mapping, Sequence
from math import sqrt

import numpy as np
from pydantic import BaseModel
from scipy import stats

from fsopt.data.table import listed
from fsopt.experiment.questions.record import Loss
from fsopt.report.statistics import ALPHA, CONFIDENCE
from fsopt.report.study import Scorecard
from fsopt.report.table import Bar, Column, Table
from fsopt.report.words import decimals, has_units, number, some, unnegated_title

CHOSEN = "Chosen: the share of folds whose own search kept the column. A low share means luck, or a stand-in."
_SMALL = 0.01  # a loss that takes a fourth decimal to show
_MARKS = {
    "may be noise": "its part is too small to tell from chance here, though many such parts can add up",
    "may be redundant": "it nearly repeats another kept column, and what it adds cannot be told from chance",
}


class Importance(BaseModel):
    """How far the score on unseen rows falls when a column is shuffled."""

    metric: str
    value: float | None = None  # None where no fold chose the column or a stand-in, or too few to tell
    low: float | None = None  # a 95% interval that holds for all of the table's columns at once
    high: float | None = None
    noise: bool = True  # whether it cannot be told from noise
    tied: bool = False  # whether it nearly repeats another column, so that only its own part was shuffled

    @property
    def mark(self) -> str:
        return list(_MARKS)[self.tied] if self.noise else ""


def importances(stand_ins: Mapping[str, Sequence[str]], card: Scorecard) -> dict[str, Importance]:
    """For the kept columns, which are the keys. One that folds chose but did not measure is left out.

    A column's loss is the mean over the folds whose own model had it, or else one of its stand-ins. The kept
    columns were chosen with all rows, so among many columns of noise the luckiest would look real in every
    fold. The interval is therefore widened for the number of columns that there were to choose from.
    """
    folds = [(set(record.features), record.answers) for record in card.records if record.answers]
    if not folds:
        return {}
    metric, design, found = folds[0][1].metric, card.design, {}
    fresh = min(1, design.rows / (design.test_rows * len(folds)))  # repeats test the same rows again
    for name, others in stand_ins.items():
        used = [next((n for n in (name, *others) if n in chosen), "") for chosen, _ in folds]
        losses = [fold.losses[n] for n, (_, fold) in zip(used, folds, strict=True) if n in fold.losses]
        if pooled := _pooled(losses, fresh, ALPHA / len(card.dataset.features)):
            value, low, high = pooled
            tied = any(loss.tied for loss in losses)
            found[name] = Importance(
                metric=metric, value=value, low=low, high=high, noise=not low > 0, tied=tied
            )
        elif losses or not any(used):
            found[name] = Importance(metric=metric)
    return found


def by_importance(
    features: Sequence[str], found: Mapping[str, Importance], frequency: Mapping[str, float]
) -> list[str]:
    """The clear ones first, then the others that were measured."""

    def place(name: str) -> tuple[bool, bool, float, float]:
        own = found.get(name, Importance(metric=""))
        return own.noise, own.value is None, -(own.value or 0), -frequency.get(name, 0)

    return sorted(features, key=place)


def columns_table(
    title: str,
    features: Sequence[str],
    found: Mapping[str, Importance],
    frequency: Mapping[str, float],
    stand_ins: Mapping[str, Sequence[str]],
    limit: int,
    named: int = 3,
) -> Table:
    """With a row for up to `limit` columns, and the names of so many stand-ins for each."""
    names = by_importance(features, found, frequency)
    metric = next((own.metric for own in found.values()), "")
    top = max((own.value or 0 for own in found.values()), default=0)
    middle = np.median([own.value or 0 for own in found.values()] or 0)
    digits, rows = decimals(metric, top / 10, 4 if middle < _SMALL else 3), []
    for name in names[:limit]:
        own, value, interval = found.get(name), "", ""
        if own and own.value is not None and own.low is not None and own.high is not None:
            value = Bar(number(own.value, digits), max(own.value, 0) / top if top > 0 else 0)
            interval = f"{number(own.low, digits)} to {number(own.high, digits)}"
        mark, chosen = own.mark if own else "", f"{frequency.get(name, 0):.0%}"
        rows.append([name, value, interval, mark, chosen, some(stand_ins.get(name, ()), named)])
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
    if any(own.tied for own in found.values()):
        notes.append("Of a column that nearly repeats another, only the difference is shuffled.")
    notes += [
        f"{mark.capitalize()}: {why}." for mark, why in _MARKS.items() if any(row[3] == mark for row in rows)
    ]
    if found and any(name not in found for name in names[:limit]):
        notes.append("Those without a figure or a mark were not measured, to bound the time.")
    notes.append(CHOSEN)
    if any(row[5] for row in rows):
        notes.append("Stand-ins: dropped columns that are much like it, and could take its place.")
    elif stand_ins:
        notes.append("No dropped column can stand in for one of these.")
    told = {*names, *(other for others in stand_ins.values() for other in others)}
    if near := [
        f"{name} ({share:.0%})" for name, share in frequency.items() if share >= 0.5 and name not in told
    ]:
        notes.append(f"Not kept, but often chosen: {listed(near)}.")
    table.notes.extend(notes)
    return table.without_empty_columns()


def _pooled(losses: Sequence[Loss], fresh: float, alpha: float) -> tuple[float, float, float] | None:
    """The mean and its interval. `fresh` is the share of the folds that count as new rows."""
    values, independent = np.array([loss.value for loss in losses]), max(1, fresh * len(losses))
    errors = [loss.error for loss in losses if loss.error is not None]
    if errors and len(errors) == len(losses):
        variance, freedom = np.mean(np.square(errors)), independent * np.mean([x.blocks - 1 for x in losses])
    elif independent >= 2:  # the folds are too small to tell their own errors
        variance, freedom = values.var(ddof=1), independent - 1
    else:
        return None
    mean, reach = values.mean(), stats.t.isf(alpha / 2, freedom) * sqrt(variance / independent)
    return mean, mean - reach, mean + reach
