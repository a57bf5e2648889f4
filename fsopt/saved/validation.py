"""Validation on new labelled rows: the saved model's scores, beside guessing and the saved estimate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.experiment.inspection.guessing import constants
from fsopt.experiment.inspection.utils import jackknife
from fsopt.report.formatting import unnegated_title
from fsopt.report.inspection.estimate import Interval, Score, limits
from fsopt.report.inspection.summary import comparison_row, comparison_table
from fsopt.report.statistics import ALPHA, NORMAL_QUANTILE
from fsopt.report.tables.formats import wrap
from fsopt.report.verdict import SampleSizes, Verdict, margin_for
from fsopt.saved.folder import SavedSelection
from fsopt.saved.text import compact
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import get_metric, model_outputs

MIN_ROWS = 10
_MAX_ROWS = 20_000  # more would cost time and hardly narrow the intervals


@dataclass(frozen=True)
class Validation:
    rows: int
    scores: list[Score]  # with the saved estimate in the place of `all_features`; empty if none is defined
    failed: bool  # whether the score has clearly dropped, or has lost its lead over guessing
    calibration: str

    def report(self) -> str:
        where = f"{self.rows:,} labelled rows"
        if not self.scores:
            return f"The score is not defined on these {where}.\n"
        first, parts = self.scores[0], []
        if first.low is None:
            sentence = "Telling a drop takes 10 rows or more, with more than one label among them."
        elif Verdict.WORSE in (score.against_all_features for score in self.scores):
            spread = "No clear drop: R² and RMSE disagree, as the target's spread has changed."
            sentence = "This is a clear drop from the saved estimate." if self.failed else spread
        elif first.guessing is not None and first.against_guessing != Verdict.BETTER:
            name = unnegated_title(first.metric)
            sentence = f"On these rows the model's {name} is not clearly better than guessing."
            sentence += " This is a clear drop from its lead in training." * self.failed
        else:
            sentence = "No clear drop from the saved estimate."
        for score in self.scores:
            is_comparable = "all_features" in score.differences or score.low is None
            rows = [comparison_row("The saved estimate", score, "all_features")] if is_comparable else []
            rows += [] if score.guessing is None else [comparison_row("Guessing", score, "guessing")]
            parts.append(compact(comparison_table(score, where, rows)))
        return "\n".join([*wrap(sentence), "", *parts, *wrap(self.calibration)]).rstrip() + "\n"


def validate(saved: SavedSelection, data: Dataset, threshold: float | None) -> Validation:
    """Score the model on rows whose unknown labels are coded `n_classes`."""
    if data.n_rows > _MAX_ROWS:
        data = data.rows(np.sort(np.random.default_rng(0).choice(data.n_rows, _MAX_ROWS, replace=False)))
    if saved.record.split not in (None, "shuffled"):  # neighbouring rows are then likely to be related
        data = replace(data, times=np.arange(data.n_rows))
    labels = saved.predictions(data, threshold)
    labels = labels if data.classes is None else np.searchsorted(data.classes, labels)
    if data.classes is not None and (unknown := data.y == data.n_classes).any():
        if unknown.all():
            raise InputError(f"{data.name}: no label is one that the model knows. Spell them as in training.")
        # The model cannot predict a label that it never saw, so relabel such a row to count as an error.
        data = replace(data, y=np.where(unknown, (labels + 1) % data.n_classes, data.y))

    estimate, scores = saved.estimate, []
    expectations = [each for each in (estimate, estimate.auc, estimate.rmse) if each]
    for expected in (each for each in expectations if each.metric != "score"):
        response = get_metric(expected.metric).response
        if response == "prediction":
            score = _score(expected, data, labels, comparable=threshold in (None, saved.threshold))
        else:
            outputs = model_outputs(saved.model, saved.inputs(data), response, data.classes)
            score = _score(expected, data, outputs)
        scores += [score] if score else []
    failed = any(score.against_all_features == Verdict.WORSE for score in scores)
    if estimate.rmse:  # R² falls if the target varies less, RMSE rises if it varies more; a drop moves both
        failed &= all(s.all_features - s.score > margin_for(s.metric, s.all_features) for s in scores)
    if data.n_classes and scores and len(scores[0].differences) == 2 and scores[0].metric == estimate.metric:
        low, high = scores[0].differences["guessing"]
        failed |= low <= 0 and max(high, 0) < estimate.differences.get("guessing", (0, 0))[0]
    has_proba = data.n_classes == 2 and data.n_rows >= MIN_ROWS and hasattr(saved.model, "predict_proba")
    calibration = _calibration(data, saved.outputs(data, "predict_proba")) if has_proba and scores else ""
    return Validation(data.n_rows, scores, failed, calibration)


def _score(expected: Score, data: Dataset, outputs: np.ndarray, *, comparable: bool = True) -> Score | None:
    """The score of `outputs`. An interval allows for these rows' sampling noise, and for the estimate's."""
    metric, truth = get_metric(expected.metric), GroundTruth.of(data)
    guesses = np.array([np.broadcast_to(constant, outputs.shape) for constant in constants(metric, truth)])
    both = np.array([outputs, guesses[np.nan_to_num(metric(truth, guesses)).argmax()]])

    def score_and_gain(rows: np.ndarray) -> np.ndarray:
        ours, guessing = metric(GroundTruth.of(data, rows), both[:, rows])
        return np.array([ours, ours - guessing])

    if not np.isfinite(whole := score_and_gain(np.arange(data.n_rows))).all():
        return None
    (value, gain), varies = whole, bool(np.ptp(data.y))
    score = Score(metric=metric.name, score=value, all_features=expected.score)
    score.guessing = value - gain if varies else None
    if data.n_rows < MIN_ROWS:
        return score
    _, errors, blocks = jackknife(score_and_gain, data, metric)
    if blocks < 2 or not np.isfinite(errors).all():
        return score
    # A few rows may be all right or all wrong, and then their spread understates the noise.
    class_rows = np.bincount(data.y).clip(1).tolist() if data.n_classes else ()
    sizes = SampleSizes(data.n_rows, data.n_rows, class_rows)
    least = NORMAL_QUANTILE * sizes.min_std(metric.name, 1 - value, 1)
    half, gain_half = np.maximum(stats.t.isf(ALPHA / 2, blocks - 1) * errors, least)
    score.low, score.high = np.clip([value - half, value + half], *limits(metric.name)).tolist()
    if varies:
        ends = np.clip([gain - gain_half, gain + gain_half], *np.subtract(limits(metric.name), value - gain))
        score.differences["guessing"] = ends = tuple(ends.tolist())
        score.against_guessing = _verdict(ends, 0, 0)
    if comparable:
        difference, half = value - expected.score, np.hypot(half, expected.half_width)
        score.differences["all_features"] = ends = difference - half, difference + half
        score.against_all_features = _verdict(ends, difference, margin_for(metric.name, expected.score))
    return score


def _verdict(ends: Interval, difference: float, margin: float) -> str:
    """As between methods, but a loss within the margin is no drop, however many rows show it."""
    if ends[0] > 0:
        return Verdict.BETTER.value
    if ends[1] < 0 and difference <= -margin:
        return Verdict.WORSE.value
    return (Verdict.AS_GOOD if ends[0] >= -margin else Verdict.CANNOT_TELL).value


def _calibration(data: Dataset, proba: np.ndarray) -> str:
    """The predicted against the observed share of the positive class, and the Brier score."""
    positive, proba = data.y == data.positive, proba[:, data.positive]
    predicted, share, brier = GroundTruth.of(data).mean(np.array([proba, positive, (proba - positive) ** 2]))
    return (
        f"Calibration: the positive class has a mean probability of {predicted:.1%} and a share of "
        f"{share:.1%}. The Brier score is {brier:.4f}, against {share * (1 - share):.4f} for guessing."
    )
