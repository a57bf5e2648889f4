"""A selection's figures: size curve, partial dependence, ROC, precision-recall and calibration curves."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fsopt.experiment.inspection.record import (
    FALSE_POSITIVE_RATES,
    RECALLS,
    BinaryCurves,
    PartialDependence,
    PredictionHistogram,
)
from fsopt.report.figures.canvas import GREY, tick
from fsopt.report.figures.panel import ORANGE, Axis, Plot, shorten
from fsopt.report.formatting import capital, has_units, unnegated_title
from fsopt.report.inspection.permutation_importance import Importance
from fsopt.report.inspection.scores import explain_metric
from fsopt.report.inspection.size_curve import SizeCurve
from fsopt.report.statistics import CONFIDENCE, wilson_interval
from fsopt.report.study import Scorecard
from fsopt.report.table import RenderedChart

_PANEL = (250, 150)  # pixels
_PANEL_LETTERS = 18  # the longest category name that is shown whole
_LABEL_LETTERS = 20  # the same for a class's name
_MIN_BIN = (20, 1 / 50)  # the fewest rows, and the smallest share of rows, in a calibration bin
_LABEL_COLOUR = "#55616e"


def size_figures(curve: SizeCurve, guessing: float | None) -> Iterator[RenderedChart]:
    """The score against cost, if there are costs, and against the number of columns."""
    if len(curve.sizes) < 2:
        return
    if curve.has_costs:
        yield _size_figure(curve, guessing, by_cost=True)
    yield _size_figure(curve, guessing, by_cost=False)


def _size_figure(curve: SizeCurve, guessing: float | None, *, by_cost: bool) -> RenderedChart:
    sign, kept = -1 if has_units(curve.metric) else 1, curve.kept
    sizes = curve.sizes if by_cost else sorted(curve.sizes, key=lambda size: (size.size, size.score))
    xs = [size.cost or 0 if by_cost else size.size for size in sizes]
    scores = sign * np.array([size.score for size in sizes])
    ends = sign * np.array([(size.low, size.high) for size in sizes], dtype=float)
    banded = not np.isnan(ends).any()
    extent = [*scores, *ends.ravel()] if banded else [*scores]
    # A very wide interval, as one poor fold can cause, must not flatten the curve.
    spread = max(np.ptp(scores), abs(ends[sizes.index(kept)] - sign * kept.score).max() if banded else 0)
    worst = min(*(sign * scores), guessing) if guessing is not None else -np.inf
    extent = [value for value in extent if sign * value >= worst - spread / 4]
    extent = np.clip(extent, scores.min() - 2 * spread, scores.max() + 2 * spread).tolist()
    show_chance = guessing is not None and min(abs(np.array(extent) - sign * guessing)) <= np.ptp(extent) / 2
    title = capital(unnegated_title(curve.metric))
    x = Axis.of_amounts(xs, "Cost of the columns" if by_cost else "Number of columns", whole=not by_cost)
    y = Axis.over(
        [*extent, sign * guessing] if show_chance and guessing is not None else extent, title, margin=0.08
    )
    plot = Plot(x, y, height=330)
    if show_chance and guessing is not None:
        plot.line([x.low, x.high], [sign * guessing] * 2, GREY, 1.2, dashed=True)
        plot.label(x.high, sign * guessing, "Guessing", _LABEL_COLOUR)
    if banded:
        plot.band(xs, *ends.T)
    plot.line([x.low, x.high], [sign * curve.sizes[-1].score] * 2, GREY, 1.2)
    plot.label(x.low, sign * curve.sizes[-1].score, f"All {curve.sizes[-1].size:,} columns", _LABEL_COLOUR)
    plot.line(xs, scores)
    plot.dots(xs, scores)
    place = xs[sizes.index(kept)], sign * kept.score
    plot.dots([place[0]], [place[1]], ORANGE, 6)
    plot.label(*place, "Kept" if by_cost else f"Kept: {kept.size:,}", ORANGE, below=sign > 0)
    caption = explain_metric(curve.metric) or f"{'Lower' if sign < 0 else 'Higher'} is better."
    caption += f" The band is the {CONFIDENCE} interval." if banded else " One split gives no interval."
    amount = "cost" if by_cost else "size"
    return RenderedChart(f"score_by_{amount}", f"Score against {amount}", caption, plot.svg())


def partial_dependence_panels(
    effects: Mapping[str, PartialDependence], importance: Mapping[str, Importance], target: str
) -> Iterator[RenderedChart]:
    """A partial dependence plot per column, all on one scale, so that a flat line means a small effect."""
    extent = [value for effect in effects.values() for value in effect.predictions]
    for i, (name, effect) in enumerate(effects.items()):
        format_y = _short_number if effect.label is None else _percent
        if isinstance(effect.values[0], str):
            order = np.argsort(effect.predictions, kind="stable")[::-1]
            names = Axis.of_names([str(effect.values[k]) for k in order], _PANEL_LETTERS)
            plot = Plot(Axis.over(extent, spell=format_y, most=3), names, *_PANEL)
            plot.dots(np.take(effect.predictions, order), range(len(order)), radius=4.5)
        else:
            values = np.array(effect.values, dtype=float)
            format_x = _date if effect.dates else _short_number
            x = Axis.over(values, spell=format_x, most=2 if effect.dates else 5)
            if len(values) <= 3 or len(x.ticks) < 2:
                x = Axis(x.low, x.high, {at: format_x(at) for at in values[[0, -1]]})
            plot = Plot(x, Axis.over(extent, spell=format_y, most=5), *_PANEL)
            plot.line(values, effect.predictions)
            plot.dots(values, effect.predictions, radius=2.5)
        label = effect.label
        subject = f"Predicted {target}" if label is None else f"Probability that {target} is {label}"
        subject += ", against the column's residual given collinear ones" if effect.collinear else ""
        mark = importance[name].mark if name in importance else ""
        caption = f"{subject} ({mark})" if mark else subject
        yield RenderedChart(f"effect_{i + 1}", name, caption, plot.svg(), small=True)


def prediction_figures(card: Scorecard) -> Iterator[RenderedChart]:
    """The figures of the folds' predictions for their test rows."""
    folds = [record.inspection for record in card.records if record.inspection]
    if curves := [fold.curves for fold in folds if fold.curves]:
        positive = card.dataset.positive or ""
        label = f"'{shorten(positive, _LABEL_LETTERS)}'"
        share = card.dataset.classes[positive] / card.dataset.rows
        yield _roc(curves, label, card.cell("roc_auc"))
        yield _precision_recall(curves, label, share, card.cell("average_precision"))
        if bins := [each.calibration for each in curves if each.calibration]:
            scale = min(
                1, card.dataset.rows / (len(bins) * card.sample_sizes.test_rows)
            )  # repeats reuse the rows
            yield _calibration(scale * np.sum(bins, axis=0), label)
    if histograms := [fold.histogram for fold in folds if fold.histogram]:
        yield _against_actual(histograms, card.dataset.target)


def _roc(curves: Sequence[BinaryCurves], label: str, auc: str) -> RenderedChart:
    tpr = np.mean([each.true_positive_rates for each in curves], axis=0)
    plot = _square_plot("False positive rate", f"{label} rows found (true positive rate)")
    plot.line([0, 1], [0, 1], GREY, 1.2, dashed=True)
    plot.line([0, *FALSE_POSITIVE_RATES], [0, *tpr])
    example = tpr[FALSE_POSITIVE_RATES.index(0.1)]
    plot.dots([0.1], [example], ORANGE, 4.5)
    caption = (
        f"Flag the likeliest rows until 10% of the others are flagged, and you find {example:.0%} of the "
        f"{label} rows. The dashed line is guessing. The area under the curve (AUC) is {auc}."
    )
    return RenderedChart("roc", "How many are found? (ROC)", caption, plot.svg())


def _precision_recall(
    curves: Sequence[BinaryCurves], label: str, share: float, average: str
) -> RenderedChart:
    precision = np.mean([each.precision for each in curves], axis=0)
    plot = _square_plot(f"{label} rows found (recall)", "Flags that are right (precision)")
    plot.line([0, 1], [share, share], GREY, 1.2, dashed=True)
    plot.line(RECALLS, precision)
    example = precision[RECALLS.index(0.5)]
    plot.dots([0.5], [example], ORANGE, 4.5)
    caption = (
        f"Flag enough rows to find half of the {label} ones, and {example:.0%} of the flags are right; "
        f"guessing, the dashed line, gets {_percent(round(share, 3))}. The average precision is {average}."
    )
    return RenderedChart(
        "precision_recall", "How many flags are right? (precision-recall)", caption, plot.svg()
    )


def _calibration(bins: np.ndarray, label: str) -> RenderedChart:
    """`bins` holds rows, positive rows and summed probabilities. A small bin is merged with the next."""
    min_rows, merged = max(_MIN_BIN[0], _MIN_BIN[1] * bins[:, 0].sum()), [np.zeros(3)]
    for sums in bins:
        merged += [np.zeros(3)] if merged[-1][0] >= min_rows else []
        merged[-1] += sums
    if len(merged) > 1 and merged[-1][0] < min_rows:
        merged[-2:] = [merged[-2] + merged[-1]]
    rows, positives, proba_sums = np.transpose(merged)
    predicted, observed = proba_sums / rows, positives / rows
    lows, highs = wilson_interval(observed, rows)
    top = min(1, 1.1 * max(predicted.max(), highs.max()))
    plot = _square_plot(f"Predicted probability of {label}", f"Share that was {label}", top)
    plot.line([0, top], [0, top], GREY, 1.2, dashed=True)
    for x, low, high in zip(predicted, lows, highs, strict=True):
        plot.line([x, x], [low, high], width=1.2)
    plot.dots(predicted, observed, radius=4)
    caption = (
        "Rows are grouped by predicted probability. On the dashed line, a probability of 30% comes true 30% "
        f"of the time; the bars are {CONFIDENCE} intervals. The mean probability was "
        f"{proba_sums.sum() / rows.sum():.1%}, and {positives.sum() / rows.sum():.1%} of rows were {label}."
    )
    return RenderedChart(
        "calibration", "Can the probabilities be trusted? (calibration)", caption, plot.svg()
    )


def _against_actual(histograms: Sequence[PredictionHistogram], target: str) -> RenderedChart:
    first = histograms[0]
    counts, edges = np.zeros((first.side, first.side)), np.linspace(first.low, first.high, first.side + 1)
    for actual, predicted, rows in (cell for each in histograms for cell in each.counts):
        counts[actual, predicted] += rows
    x, y = (Axis.over(edges, f"{side} {target}", _short_number, margin=0) for side in ("Actual", "Predicted"))
    plot = Plot(x, y, height=380)
    for i, j in np.argwhere(counts):
        shade = 0.1 + 0.9 * np.sqrt(counts[i, j] / counts.max())
        plot.area(edges[[i, i + 1, i + 1, i]], edges[[j, j, j + 1, j + 1]], shade)
    plot.line(edges[[0, -1]], edges[[0, -1]], ORANGE, 1.2, dashed=True)
    caption = (
        "The darker a cell, the more rows are in it. On the dashed line the prediction is right; above it, "
        "too high. The outermost cells also hold the few rows beyond them."
    )
    return RenderedChart("predicted_against_actual", "Predicted against actual", caption, plot.svg())


def _square_plot(x: str, y: str, top: float = 1) -> Plot:
    across, up = (Axis.over([0, top], title, _percent, margin=0.01) for title in (x, y))
    return Plot(across, up, 350, 300)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _short_number(value: float) -> str:
    """A short tick label. It has no thousands separator, since the number may be a year."""
    if abs(value) >= 1e15:
        return tick(value)
    for start, unit, suffix in ((1e9, 1e9, "bn"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if abs(value) >= start:
            return f"{value / unit:.6g}{suffix}"
    return f"{value:z.6g}"


def _date(days: float) -> str:
    return str(np.datetime64(int(days), "D"))
