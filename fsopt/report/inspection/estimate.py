"""A selection's score on unseen rows, pooled over the outer folds, and its verdicts."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from fsopt.experiment.inspection.tally import FoldScore, is_pooled, pooled_score
from fsopt.report.formatting import has_units
from fsopt.report.statistics import corrected_t_test
from fsopt.report.study import Scorecard
from fsopt.report.verdict import SampleSizes, Verdict, compare, is_minimised
from fsopt.scoring.metrics import METRICS, get_metric

Interval = tuple[float, float]


class Score(BaseModel):
    """One metric on unseen rows. Errors are negated, so higher is better. One split gives no intervals."""

    metric: str
    score: float
    low: float | None = None  # the 95% interval
    high: float | None = None
    all_features: float  # the same learner, tuned in the same way, on the same folds
    guessing: float | None = None  # the best constant prediction; None for a custom scorer
    against_all_features: str = Verdict.CANNOT_TELL.value
    against_guessing: str = Verdict.CANNOT_TELL.value
    differences: dict[str, Interval] = {}  # the intervals of the score less `all_features` and `guessing`

    @property
    def half_width(self) -> float:
        """Half of the interval's width, before `interval` skewed or clipped it."""
        if self.low is None or self.high is None:
            return 0
        if limits(self.metric)[0] == -np.inf:
            return (self.high - self.low) / 2
        return max(self.score - self.low, self.high - self.score)

    @classmethod
    def of(cls, metric: str, ours: np.ndarray, others: Mapping[str, np.ndarray], sizes: SampleSizes) -> Self:
        """Judge the folds' `pseudo_values` against those of `all_features` and `guessing`."""
        low, high = interval(metric, ours, sizes) or (None, None)
        fields: dict[str, object] = {"metric": metric, "score": np.nanmean(ours), "low": low, "high": high}
        differences: dict[str, Interval] = {}
        for name, reference in others.items():
            fields[name] = level = np.nanmean(reference)
            fields[f"against_{name}"], ends = judge(metric, ours, reference, sizes)
            if ends and name == "guessing":  # its score is all but exact, so it leaves only so much room
                ends = tuple(np.clip(ends, *np.subtract(limits(metric), level)))
            differences |= {name: ends} if ends else {}
        return cls.model_validate(fields | {"differences": differences})


class Estimate(Score):
    """The nested cross-validation estimate, in which each outer fold ran its own search."""

    search_score: float  # the final search's score on its inner folds, which is optimistic
    folds: list[float]  # the score of each fold that has one by itself
    all_features_folds: list[float]
    fold_rows: float = Field(gt=0)  # test rows in a fold, on average
    others: dict[str, tuple[float, float]] = {}  # by metric: the score, and that of all features
    auc: Score | None = None  # for two classes, if the metric is another
    rmse: Score | None = None  # for R²

    @property
    def beats_guessing(self) -> bool:
        return any(score and score.against_guessing == Verdict.BETTER for score in (self, self.auc))

    @property
    def only_ranks(self) -> bool:
        """Whether the AUC beats guessing and the metric does not, as with accuracy on a rare class."""
        return self.beats_guessing and self.against_guessing != Verdict.BETTER

    @property
    def is_promising(self) -> bool:
        """Whether the gain over guessing is untested, or over half of what the test asks for."""
        if self.guessing is None or "guessing" not in self.differences or self.only_ranks:
            return True
        return self.differences["guessing"][0] + self.score - self.guessing > 0


def estimate(
    card: Scorecard, baseline: Scorecard, guesses: Mapping[str, Mapping[str, FoldScore]], search_score: float
) -> Estimate | None:
    """The estimate from the folds that both scorecards finished, or None if they give no score."""
    scores, metric = {}, card.entry.metric
    for name in card.records[0].scores[card.learner] if card.records else ():
        ours, full = (pseudo_values(card, name, fold_scores(each, name)) for each in (card, baseline))
        others = {"all_features": full}
        if name in guesses:
            others["guessing"] = pseudo_values(card, name, [guesses[name][r.key] for r in card.records])
        elif name in card.dataset.guessing:  # an earlier release stored only the mean
            others["guessing"] = np.full(len(ours), card.dataset.guessing[name])
        if np.isfinite(ours + full).any():
            scores[name] = Score.of(name, ours, others, card.sample_sizes)
    if metric not in scores:
        return None
    main, defined = scores.pop(metric), np.isfinite(card.values(metric) + baseline.values(metric))
    return Estimate(
        **dict(main),
        search_score=search_score,
        folds=card.values(metric)[defined].tolist(),
        all_features_folds=baseline.values(metric)[defined].tolist(),
        fold_rows=card.sample_sizes.test_rows,
        others={name: (score.score, score.all_features) for name, score in scores.items()},
        auc=scores.get("roc_auc"),
        rmse=scores.get("neg_root_mean_squared_error") if metric == "r2" else None,
    )


def fold_scores(card: Scorecard, metric: str) -> list[FoldScore]:
    pooled = metric != "score" and is_pooled(get_metric(metric), not card.dataset.classes)
    key = get_metric(metric).response if pooled else ""
    return [FoldScore(score=card.value_of(r, metric), tally=r.tallies.get(key, [])) for r in card.records]


def pseudo_values(card: Scorecard, metric: str, folds: Sequence[FoldScore]) -> np.ndarray:
    """Jackknife pseudo-values: one for each of the scorecard's folds, whose mean is the pooled score.

    Where the pooled score is the mean of the folds' scores, they are those scores. So tests made for a mean
    of folds apply to any pooled score.
    """
    labels, tallies = list(card.dataset.classes), [fold.tally for fold in folds]
    if not any(tallies):
        scores = np.array([fold.score for fold in folds], dtype=float)
        rows = np.array([record.n_test for record in card.records]) * np.isfinite(scores)
        if not rows.any():
            return scores
        mean = np.nansum(scores * rows) / rows.sum()
        return np.asarray(mean + (scores - mean) * rows / rows[rows > 0].mean())
    positive = labels.index(card.dataset.positive) if card.dataset.positive in labels else 1
    subsets = [tallies, *(tallies[:k] + tallies[k + 1 :] for k in range(len(tallies)))]
    whole, *rest = (pooled_score(get_metric(metric), each, len(labels), positive) for each in subsets)
    left_out = np.nan_to_num(rest, nan=whole)
    return np.asarray(whole + (len(folds) - 1) * (left_out.mean() - left_out))


def judge(
    metric: str, ours: np.ndarray, other: np.ndarray, sizes: SampleSizes
) -> tuple[str, Interval | None]:
    """The verdict on `ours` against `other`, and the interval of the difference that it judges."""
    diff, span = compare(metric, np.c_[ours], np.c_[other], sizes), float(np.ptp(limits(metric)))
    if diff is None or np.isnan(diff.low):
        return Verdict.CANNOT_TELL.value, None
    low, high = (-diff.high, -diff.low) if is_minimised(metric) else (diff.low, diff.high)
    return diff.verdict.value, (max(low, -span), min(high, span))


def interval(metric: str, values: np.ndarray, sizes: SampleSizes) -> Interval | None:
    """The t interval of a score.

    For R² or an error, whose noise is skewed, it is the inverse sinh interval (Newcombe, 2001): as wide as
    the t interval, but symmetric about the error on a log scale.
    """
    values, (lowest, best) = values[np.isfinite(values)], limits(metric)
    if len(values) < 2:
        return None
    min_std = sizes.min_std(metric, 1 - values.mean(), len(values))
    mean, low, high, *_ = corrected_t_test(values, sizes.test_to_train, min_std)
    if lowest == -np.inf and 0 < (error := best - mean) < np.inf:
        factor = np.exp(np.arcsinh((mean - low) / error))
        return best - error * factor, best - error / factor
    return max(low, lowest), min(high, best, max(1, values.max()))  # a custom scorer may well end at 1


def limits(metric: str) -> Interval:
    """The lowest and the highest score that the metric can give."""
    if metric in METRICS and METRICS[metric].counts:
        return -1.0 if METRICS[metric].signed else 0.0, 1.0
    if metric.startswith(("f1", "jaccard", "precision", "recall", "roc_auc")):  # scikit-learn's variants
        return 0.0, 1.0
    return -np.inf, 0.0 if has_units(metric) else np.inf if metric == "score" else 1.0
