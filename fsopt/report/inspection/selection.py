"""Gathers all inspection results of one selection from its records."""

from dataclasses import dataclass
from typing import Self

from fsopt.experiment.inspection.record import PartialDependence
from fsopt.report.inspection.permutation_importance import Importance, importances, sort_by_importance
from fsopt.report.inspection.size_curve import SizeCurve, size_curve
from fsopt.report.study import Scorecard, Study


@dataclass(frozen=True)
class Inspection:
    card: Scorecard  # the scores of the selection method
    baseline: Scorecard  # the scores with all columns
    curve: SizeCurve
    importance: dict[str, Importance]
    substitutes: dict[str, list[str]]
    partial_dependence: dict[str, PartialDependence]

    @property
    def frequency(self) -> dict[str, float]:
        """The share of the folds that chose each column."""
        return {name: count / len(self.card.records) for name, count in self.card.counts().most_common()}

    @property
    def ranked_features(self) -> list[str]:
        """The kept columns, the most important first."""
        return sort_by_importance(self.curve.features, self.importance, self.frequency)

    @classmethod
    def of(cls, study: Study) -> Self | None:
        """None unless `select` wrote the folder, in a version that measured these results."""
        final, card, baseline = study.manifest.final, study.cards[0], study.cards[-1]
        if final is None or (measured := final.final_inspection) is None:
            return None
        if not (sizes := size_curve(measured.size_curve, card, baseline)):
            return None
        curve = SizeCurve(
            sizes, final.features, card.entry.metric, card.mean(card.entry.metric), card.sample_sizes
        )
        substitutes = {name: list(measured.substitutes[name]) for name in final.features}
        importance = importances(substitutes, card)
        return cls(card, baseline, curve, importance, substitutes, measured.partial_dependence)
