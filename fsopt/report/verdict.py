"""How one method stands against another. The terminal, the page and the tables all take it from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import isnan, nan, sqrt

import numpy as np

from fsopt.report import statistics
from fsopt.report.statistics import CONFIDENCE, NORMAL_QUANTILE
from fsopt.report.words import decimals, has_units, signed, some, unnegated_title
from fsopt.scoring.metrics import METRICS

# The most that a method may lose and still be as good: two points of a score, or a twentieth of an amount.
MARGIN = 0.02
RELATIVE_MARGIN = 0.05
LOWER_IS_BETTER = ("n_features", "igd", "training_igd", "evaluations", "distinct_evaluations", "seconds")


class Verdict(StrEnum):
    BETTER = "better"
    AS_GOOD = "as good"
    CANNOT_TELL = "cannot tell"
    WORSE = "worse"


@dataclass(frozen=True)
class Design:
    """The sizes on which the noise of a test score depends."""

    rows: int  # of the table
    test_rows: float  # of a split, on average
    class_rows: Sequence[int] = ()  # of the table; none for a quantity

    @property
    def test_to_train(self) -> float:
        return self.test_rows / max(self.rows - self.test_rows, 1)

    def step(self, measure: str) -> float:
        """What one test row can add to a split's score; 0 for a measure that does not move in steps."""
        counts = METRICS[measure].counts if measure in METRICS else None
        if counts == "all rows":
            return 1 / self.test_rows
        if counts is None:
            return 0
        rarest = min(self.class_rows, default=self.rows) / self.rows * self.test_rows
        averaged = counts == "each class" or len(self.class_rows) > 2
        return 1 / max(rarest, 1) / (max(len(self.class_rows), 1) if averaged else 1)

    def least_spread(self, measure: str, gain: float, splits: int) -> float:
        """The least standard deviation that sampling the test rows gives to a split's difference.

        Splits can agree by luck, above all where scores move in steps. But two models that differ by `n`
        rows disagree on at least `n`, and such a count has a binomial's variance. One more row allows for a
        disagreement that did not show: in each split or, where the models tie, in the whole table.
        """
        if not (step := self.step(measure)):
            return 0
        gained = abs(gain) / step
        disjoint_splits = min(splits, self.rows / self.test_rows)
        return step * sqrt(gained * max(1 - abs(gain), 0) + np.clip(gained, 1 / disjoint_splits, 1))


@dataclass(frozen=True)
class Difference:
    """A method's figure minus a reference's. An error counts as such, not negated as a search has it."""

    verdict: Verdict
    measure: str
    value: float
    low: float  # the interval; NaN where a single figure gives none
    high: float
    digits: int
    splits: int
    always_behind: bool  # in each of three or more splits

    @property
    def amount(self) -> str:
        return signed(self.value, self.digits)

    @property
    def interval(self) -> str:
        return (
            "" if isnan(self.low) else f"{signed(self.low, self.digits)} to {signed(self.high, self.digits)}"
        )

    def sentence(self, reference: str) -> str:
        title = unnegated_title(self.measure)
        spread = (
            f"{CONFIDENCE} interval {self.interval}"
            if self.interval
            else "too few splits or runs for an interval"
        )
        sentence = f"Against {reference}: {self.verdict} ({title} {self.amount}; {spread})."
        if self.verdict is Verdict.CANNOT_TELL and self.always_behind:
            return f"{sentence} It is behind in every fold, so the loss may well be real."
        if self.splits == 1 and self.interval:
            return f"{sentence} That speaks of this split alone."
        return sentence


def compare(measure: str, scores: np.ndarray, reference: np.ndarray, design: Design) -> Difference | None:
    """From two methods' (splits, runs) figures. Splits that leave any undefined are left out; None if all."""
    defined = np.isfinite(scores).all(axis=1) & np.isfinite(reference).all(axis=1)
    if not defined.any():
        return None
    sign = -1 if measure in LOWER_IS_BETTER else 1
    level = abs(float(reference[defined].mean()))
    scale = level if has_units(measure) and level else 1
    own, other = (scale * statistics.rounded(sign * both[defined] / scale) for both in (scores, reference))
    gains = scale * statistics.rounded((own.mean(axis=1) - other.mean(axis=1)) / scale)
    gain, (splits, runs) = float(gains.mean()), own.shape
    least_spread = design.least_spread(measure, gain, splits)

    if splits > 1:
        low, high = statistics.corrected_interval(gains, design.test_to_train, least_spread)
        direction = (low > 0) - (high < 0)
    elif np.ptp(own) or np.ptp(other):
        gain, low, high, direction = statistics.rank_sum(own[0], other[0])
    elif runs > 1:  # copies of one figure each, which a rank-sum test would take for as many witnesses
        low, high = gain - NORMAL_QUANTILE * least_spread, gain + NORMAL_QUANTILE * least_spread
        direction = (low > 0) - (high < 0)
    else:
        low, high, direction = nan, nan, 0

    margin = RELATIVE_MARGIN * level if is_amount(measure) else MARGIN
    if direction:
        verdict = Verdict.BETTER if direction > 0 else Verdict.WORSE
    else:
        verdict = Verdict.AS_GOOD if low >= -margin else Verdict.CANNOT_TELL
    if is_amount(measure):
        gain, low, high = -gain, -high, -low
    digits = 1 if measure == "n_features" else decimals(measure, level)
    return Difference(
        verdict, measure, gain, low, high, digits, splits, splits > 2 and bool((gains < 0).all())
    )


def score_interval(metric: str, scores: np.ndarray, design: Design) -> tuple[float, float] | None:
    """Of the mean of the splits' scores, within what the metric can reach. None for a single split."""
    if len(scores) < 2:
        return None
    least_spread = design.least_spread(metric, 1 - scores.mean(), len(scores))
    low, high = statistics.corrected_interval(scores, design.test_to_train, least_spread)
    if design.step(metric) and not METRICS[metric].signed:
        low = max(low, 0)
    return low, min(high, 0 if has_units(metric) else max(1, scores.max()))


def is_amount(measure: str) -> bool:
    """Whether it is shown as something to have less of, such as an error or a size."""
    return has_units(measure) or measure in LOWER_IS_BETTER


def against_guessing(metric: str, scores: np.ndarray, guessing: float | None, design: Design) -> list[str]:
    """`guessing` is the score of one answer for all rows, where the metric has one."""
    if guessing is None or not (found := compare(metric, scores, np.full_like(scores, guessing), design)):
        return []
    if found.splits == 1:  # the runs share the luck of its test rows
        return [f"Against guessing: {Verdict.CANNOT_TELL} from one split; add `repeats` to test the gap."]
    sentence = found.sentence("guessing")
    if found.verdict is Verdict.BETTER:
        return [sentence]
    doubt = "The score is not clearly better than guessing: these columns may say nothing of the target."
    return [f"{sentence} {doubt}"]


def leak_warning(kept_leaks: Sequence[str]) -> list[str]:
    if not (kept_leaks := list(dict.fromkeys(kept_leaks))):
        return []
    what = "is kept, and is a likely leak" if len(kept_leaks) == 1 else "are kept, and are likely leaks"
    return [
        f"Do not trust these scores yet: {some(map(repr, kept_leaks))} {what}. Name under `drop` any column "
        "that is filled in only once the target is known."
    ]
