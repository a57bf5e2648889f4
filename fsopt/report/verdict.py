"""Tests whether a method is better than, as good as (non-inferior to) or worse than a reference.

The terminal, the page and the tables all take their verdicts from here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import isnan, sqrt

import numpy as np

from fsopt.report import statistics
from fsopt.report.formatting import decimals, has_units, list_few, signed, unnegated_title
from fsopt.report.statistics import INTERVAL
from fsopt.report.table import Cell
from fsopt.scoring.metrics import METRICS

# Non-inferiority margins: absolute for a score, and relative for a measure to minimise, such as an error.
MARGIN = 0.02
RELATIVE_MARGIN = 0.05
LOWER_IS_BETTER = ("n_features", "igd", "training_igd", "evaluations", "distinct_evaluations", "seconds")


class Verdict(StrEnum):
    BETTER = "better"
    AS_GOOD = "as good"
    CANNOT_TELL = "cannot tell"
    WORSE = "worse"


@dataclass(frozen=True)
class SampleSizes:
    """The sample sizes that determine the sampling noise of a test score."""

    rows: int  # in the whole table
    test_rows: float  # per split, on average
    class_rows: Sequence[int] = ()  # rows per class in the table; empty for regression

    @property
    def test_to_train(self) -> float:
        return self.test_rows / max(self.rows - self.test_rows, 1)

    def score_step(self, measure: str) -> float:
        """How much one test row can change a split's score; 0 for a measure that does not count rows."""
        counts = METRICS[measure].counts if measure in METRICS else None
        if counts == "all rows":
            return 1 / self.test_rows
        if counts is None:
            return 0
        rarest = min(self.class_rows, default=self.rows) / self.rows * self.test_rows
        averaged = counts == "each class" or len(self.class_rows) > 2
        return 1 / max(rarest, 1) / (max(len(self.class_rows), 1) if averaged else 1)

    def min_std(self, measure: str, gain: float, splits: int) -> float:
        """A lower bound on the standard deviation of a split's score difference, from sampling test rows.

        The observed deviation can be too small by chance, above all for scores that count rows. But two
        models whose scores differ by `n` rows disagree on at least `n` rows, and that count has a binomial
        variance. One extra row allows for unobserved disagreement: per split or, if the models tie, in the
        whole table.
        """
        if not (step := self.score_step(measure)):
            return 0
        gained = abs(gain) / step
        disjoint_splits = min(splits, self.rows / self.test_rows)
        return step * sqrt(gained * max(1 - abs(gain), 0) + np.clip(gained, 1 / disjoint_splits, 1))


@dataclass(frozen=True)
class Difference:
    """A method's value minus a reference's. Errors are not negated here, so a positive one is worse."""

    verdict: Verdict
    measure: str
    value: float
    low: float  # the confidence interval; NaN if there is only one value
    high: float
    p: float
    digits: int
    splits: int

    @property
    def amount(self) -> str:
        return signed(self.value, self.digits)

    @property
    def interval(self) -> str:
        text = f"{signed(self.low, self.digits)} to {signed(self.high, self.digits)}"
        return "" if isnan(self.low) else Cell(text, "", low=self.low, high=self.high)

    def sentence(self, reference: str) -> str:
        title = unnegated_title(self.measure)
        spread = f"{INTERVAL} {self.interval}" if self.interval else "too few splits or runs for an interval"
        sentence = f"Against {reference}: {self.verdict} ({title} {self.amount}; {spread})."
        if self.splits == 1 and self.interval:
            return f"{sentence} That holds for this split alone."
        return sentence


def compare(measure: str, scores: np.ndarray, reference: np.ndarray, sizes: SampleSizes) -> Difference | None:
    """Compare two (n_splits, n_runs) arrays by the corrected t-test, or one split by the rank-sum test.

    Splits with an undefined value are left out. Returns None if no split remains.
    """
    defined = np.isfinite(scores).all(axis=1) & np.isfinite(reference).all(axis=1)
    if not defined.any():
        return None
    sign = -1 if measure in LOWER_IS_BETTER else 1
    level = abs(float(reference[defined].mean()))
    scale = level if has_units(measure) and level else 1

    def rounded(values: np.ndarray) -> np.ndarray:
        return scale * statistics.round_scores(values / scale)

    ours, other = rounded(sign * scores[defined]), rounded(sign * reference[defined])
    gains = rounded(ours.mean(axis=1) - other.mean(axis=1))
    if (splits := len(gains)) > 1:
        min_std = sizes.min_std(measure, float(gains.mean()), splits)
        gain, low, high, p, direction = statistics.corrected_t_test(gains, sizes.test_to_train, min_std)
    else:
        gain, low, high, p, direction = statistics.rank_sum(ours[0], other[0], sizes.score_step(measure))

    margin = margin_for(measure, level)
    if direction:
        verdict = Verdict.BETTER if direction > 0 else Verdict.WORSE
    else:
        verdict = Verdict.AS_GOOD if low >= -margin else Verdict.CANNOT_TELL
    if is_minimised(measure):
        gain, low, high = -gain, -high, -low
    digits = 1 if measure == "n_features" else decimals(measure, level)
    return Difference(verdict, measure, gain, low, high, p, digits, splits)


def is_minimised(measure: str) -> bool:
    """Whether reports show the measure as lower-is-better, like an error or a subset size."""
    return has_units(measure) or measure in LOWER_IS_BETTER


def margin_for(measure: str, level: float) -> float:
    """The largest loss that counts as none, for a measure at about this level."""
    return RELATIVE_MARGIN * abs(level) if is_minimised(measure) else MARGIN


def against_guessing(metric: str, scores: np.ndarray, level: float | None, sizes: SampleSizes) -> list[str]:
    """The verdict against the chance `level`, the score of a constant prediction, if the metric has one."""
    if level is None or not (difference := compare(metric, scores, np.full_like(scores, level), sizes)):
        return []
    if difference.splits == 1:  # all runs share the same test rows, so they are not independent
        return [f"Against guessing: {Verdict.CANNOT_TELL} from one split; add `repeats` for a test."]
    doubt = " The score is not clearly better than guessing: these columns may not predict the target."
    return [difference.sentence("guessing") + ("" if difference.verdict is Verdict.BETTER else doubt)]


def leak_warning(kept_leaks: Sequence[str], *, scores: bool = True) -> list[str]:
    if not (kept_leaks := list(dict.fromkeys(kept_leaks))):
        return []
    what = "is kept, and is a likely leak" if len(kept_leaks) == 1 else "are kept, and are likely leaks"
    return [
        f"Do not trust these {'scores' if scores else 'results'} yet: {list_few(map(repr, kept_leaks))} "
        f"{what}. Name under `drop` any column that is filled in only once the target is known."
    ]
