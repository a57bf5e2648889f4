"""Permutation importance with its interval, and whether a column may be noise."""

from collections.abc import Collection, Mapping, Sequence
from math import sqrt

import numpy as np
from pydantic import BaseModel
from scipy import stats

from fsopt.experiment.inspection.record import FinalInspection, MeasuredImportance
from fsopt.report.formatting import has_units, unnegated_title
from fsopt.report.inspection.estimate import limits
from fsopt.report.statistics import ALPHA
from fsopt.report.study import Scorecard


class Importance(BaseModel):
    """Permutation importance: how far the score on held-out rows falls when a column is shuffled."""

    metric: str
    value: float | None = None
    low: float | None = None  # a 95% interval, Bonferroni-corrected for the number of columns in the table
    high: float | None = None
    noise: bool = True  # True unless that lies above zero, or the column is significant alone or a discovery
    p_value: float | None = None  # of its association with the target, taken alone and uncorrected
    tied: bool = False  # whether it is collinear with another kept column
    group: list[str] = []  # the collinear columns, with this one, whose joint importance this is

    @property
    def is_clear(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def mark(self) -> str:
        return "may be noise" if self.noise else "" if self.is_clear else "may be redundant"


def importance_title(metric: str) -> str:
    return f"{'rise' if has_units(metric) else 'fall'} in {unnegated_title(metric)} when shuffled"


def importances(
    final: FinalInspection, card: Scorecard, discoveries: Collection[str], *, has_signal: bool
) -> dict[str, Importance]:
    """The importance of each kept column that was measured.

    The columns were chosen on all rows, so the luckiest of many noise columns looks real on any of those. The
    tests are therefore Bonferroni-corrected for the number of columns that there were to choose from. That a
    model relies on a column is evidence for the column only if the model `has_signal`.
    """
    alpha, result = ALPHA / len(card.dataset.features), {}
    folds = [record.inspection for record in card.records if record.inspection]
    for name in final.substitutes:
        earlier = [fold.importances[name] for fold in folds if name in fold.importances]  # from 0.2.0
        if measured := [final.importances[name]] if name in final.importances else earlier:
            item = result[name] = _with_interval(measured, measured[0].metric or folds[0].metric, alpha)
            item.p_value = final.p_values.get(name)
            is_related = final.p_values.get(name, 1) < alpha or name in discoveries
            item.noise = not (is_related or (item.is_clear and has_signal))
    return result


def sort_by_importance(features: Sequence[str], importance: Mapping[str, Importance]) -> list[str]:
    """Sort the features: those of clear importance by that, then the others by their association alone."""

    def sort_key(name: str) -> tuple[float, ...]:
        item = importance.get(name, Importance(metric=""))
        p_value, value = 1 if item.p_value is None else item.p_value, item.value or 0
        return item.noise, name not in importance, -value * item.is_clear, p_value, -value

    return sorted(features, key=sort_key)


def _with_interval(measured: Sequence[MeasuredImportance], metric: str, alpha: float) -> Importance:
    """The mean of measurements on different rows, with a t interval if they all have a standard error."""
    group, value = measured[0].group, float(np.mean([each.value for each in measured]))
    item = Importance(metric=metric, value=value, tied=bool(group), group=group)
    if np.isfinite(errors := np.array([each.error for each in measured], dtype=float)).all():
        df, span = sum(each.blocks - 1 for each in measured), np.ptp(limits(metric))
        half_width = stats.t.isf(alpha / 2, df) * sqrt(errors @ errors) / len(errors)
        item.low, item.high = np.clip([value - half_width, value + half_width], -span, span).tolist()
    return item
