"""All the answers about one selection, from its records."""

from dataclasses import dataclass
from typing import Self

from fsopt.experiment.questions.record import Effect
from fsopt.report.answers.columns import Importance, by_importance, importances
from fsopt.report.answers.sizes import Curve, size_curve
from fsopt.report.study import Scorecard, Study


@dataclass(frozen=True)
class Answers:
    card: Scorecard  # of the method
    baseline: Scorecard  # of all columns
    curve: Curve
    importance: dict[str, Importance]
    stand_ins: dict[str, list[str]]
    effects: dict[str, Effect]

    @property
    def frequency(self) -> dict[str, float]:
        """The share of the folds that chose each column."""
        return {name: count / len(self.card.records) for name, count in self.card.counts().most_common()}

    @property
    def ranked(self) -> list[str]:
        """The kept columns, the most important first."""
        return by_importance(self.curve.features, self.importance, self.frequency)

    @classmethod
    def of(cls, study: Study) -> Self | None:
        """None but for a folder that `select` wrote, and for one from before it measured these."""
        final, card, baseline = study.manifest.final, study.cards[0], study.cards[-1]
        if final is None or (found := final.final_answers) is None:
            return None
        if not (sizes := size_curve(found.steps, card, baseline)):
            return None
        curve = Curve(sizes, final.features, card.entry.metric, card.mean(card.entry.metric), card.design)
        stand_ins = {name: list(found.stand_ins[name]) for name in final.features}
        return cls(card, baseline, curve, importances(stand_ins, card), stand_ins, found.effects)
