"""Gathers what `select` found from its records. The terminal, the page and selection.json all show this."""

from typing import Self

from pydantic import BaseModel

from fsopt.report.inspection.estimate import Estimate, estimate
from fsopt.report.inspection.permutation_importance import Importance, importances, sort_by_importance
from fsopt.report.inspection.size_curve import SizeScore, size_curve
from fsopt.report.study import Study


class Findings(BaseModel):
    name: str
    target: str
    n_features: int  # of the table
    features: list[str]  # the kept columns, in the table's order
    estimate: Estimate
    frequency: dict[str, float]  # the share of the outer folds that chose each column, if any did
    sizes: list[SizeScore] = []  # the smallest or cheapest first, and last all columns
    stand_ins: dict[str, list[str]] = {}  # each kept column's substitutes, the most similar first
    importance: dict[str, Importance] = {}  # the permutation importance of the measured kept columns
    leaks: list[str] = []  # columns that probably leak the target
    split: str | None = None  # how the rows were divided into folds
    notes: list[str] = []
    # Only from an algorithm that states an error rate: the columns found at that rate, which may be none.
    discoveries: list[str] | None = None
    q_values: dict[str, float] = {}  # of every column that it tested, the lowest first
    rate: float | None = None
    error: str | None = None  # which error rate that is

    @property
    def ranked_features(self) -> list[str]:
        """The kept columns, the most important first."""
        return sort_by_importance(self.features, self.importance)

    @property
    def stated_rate(self) -> str:
        return f"a {self.error} of {100 * (self.rate or 0):g}%"

    @classmethod
    def of(cls, study: Study) -> Self | None:
        """None unless `select` wrote the folder, and its folds give a score."""
        if (final := study.manifest.final) is None:
            return None
        (card, baseline), measured = study.selection_cards(), final.final_inspection
        scored = estimate(card, baseline, measured.guessing_scores if measured else {}, final.search_score)
        if scored is None:
            return None
        stated = ("discoveries", "q_values", "rate", "error") if "discoveries" in final.details else ()
        shared = [note for note in card.records[0].notes if all(note in r.notes for r in card.records)]
        found = cls(
            notes=[*final.notes, *(f"In each fold: {note}" for note in shared if note not in final.notes)],
            name=card.dataset.label,
            target=card.dataset.target,
            n_features=len(card.dataset.features),
            features=final.features,
            estimate=scored,
            frequency={name: round(n / len(card.records), 4) for name, n in card.counts().most_common()},
            leaks=card.dataset.leaks,
            split=card.dataset.split,
            **{key: final.details[key] for key in stated if key in final.details},
        )
        if measured:
            found.sizes = size_curve(measured.size_curve, final.features, card, baseline)
            found.stand_ins = {name: list(others) for name, others in measured.substitutes.items()}
            has_signal = scored.beats_guessing or "guessing" not in scored.differences
            found.importance = importances(measured, card, found.discoveries or (), has_signal=has_signal)
        return found
