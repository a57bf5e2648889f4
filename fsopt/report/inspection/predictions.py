"""How good a selection's predictions are: ROC, precision-recall and calibration curves, and the errors."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import stats

from fsopt.experiment.inspection.record import FALSE_POSITIVE_RATES, RECALLS, PredictionHistogram
from fsopt.report.figures import canvas, plots
from fsopt.report.figures.canvas import COLOURS, GREY
from fsopt.report.statistics import ALPHA, INTERVAL
from fsopt.report.study import Scorecard
from fsopt.report.table import Chart

_MIN_BIN_ROWS, _MAX_BINS = 25, 50  # in the calibration plot
_MAX_CLASSES = 15  # the confusion matrix shows the largest classes
_MAX_TICK_CHARACTERS = 36  # if their names need more room, its columns are numbered


def prediction_figures(card: Scorecard) -> Iterator[Chart]:
    """The figures of the folds' predictions for their test rows."""
    folds, dataset = [record.inspection for record in card.records if record.inspection], card.dataset
    if curves := [fold.curves for fold in folds if fold.curves]:
        label, share = repr(dataset.positive), dataset.classes[dataset.positive or ""] / dataset.rows
        found = np.mean([each.true_positive_rates for each in curves], axis=0)
        caption = (
            f"Flag the likeliest rows until 10% of the others are flagged, and you find "
            f"{found[FALSE_POSITIVE_RATES.index(0.1)]:.0%} of the {label} rows. The dashed line is guessing."
        )
        points = [0, *FALSE_POSITIVE_RATES], [0, *found]
        draw = partial(_curve, "False positive rate", "True positive rate", points, [0, 1])
        yield Chart("roc", "How many are found? (ROC)", caption, draw)

        precision = np.mean([each.precision for each in curves], axis=0)
        caption = (
            f"Flag enough rows to find half of the {label} ones, and {precision[RECALLS.index(0.5)]:.0%} of "
            f"the flags are right. Guessing, the dashed line, gets {share:.1%}."
        )
        draw = partial(_curve, "Recall", "Precision", (RECALLS, precision), [share, share])
        yield Chart("precision_recall", "How many flags are right? (precision-recall)", caption, draw)
    if bins := [each.calibration for each in curves if each.calibration]:
        scale = min(1, dataset.rows / (len(bins) * card.sample_sizes.test_rows))  # repeats reuse the rows
        caption = (
            f"Rows are grouped by their predicted probability of {dataset.positive!r}. On the dashed line, a "
            f"probability of 30% comes true 30% of the time. The bars are {INTERVAL}s."
        )
        draw = partial(_calibration, scale * np.sum(bins, axis=0))
        yield Chart("calibration", "Can the probabilities be trusted? (calibration)", caption, draw)
    if histograms := [fold.histogram for fold in folds if fold.histogram]:
        caption = (
            "The darker a cell, the more rows are in it. On the dashed line the prediction is right. The "
            "outermost cells also hold the few rows beyond them."
        )
        draw = partial(_against_actual, histograms, dataset.target)
        yield Chart("predicted_against_actual", "Predicted against actual", caption, draw)
    pairs = [pair for record in card.records for pair in record.tallies.get("prediction", ())]
    if pairs and len(dataset.classes) > 2:
        caption = "A row shows, in percent, what the rows of one class were predicted to be."
        if len(dataset.classes) > _MAX_CLASSES:
            caption += f" These are the {_MAX_CLASSES} largest classes."
        draw = partial(_confusion_matrix, np.array(pairs), dataset.classes)
        yield Chart("confusion_matrix", "Confusion matrix", caption, draw)


def _curve(x: str, y: str, points: Sequence[Sequence], chance: list[float], plot: "canvas.Axes") -> None:
    canvas.xy_axes(plot, x, y)
    plot.plot([0, 1], chance, "--", color=GREY, lw=1)
    plot.plot(*points, color=COLOURS[0])
    plot.set(xlim=(0, 1), ylim=(0, 1.02))


def _calibration(bins: np.ndarray, plot: "canvas.Axes") -> None:
    """`bins` holds rows, positive rows and summed probabilities. They are merged by quantiles of the rows."""
    ends = bins[:, 0].cumsum()
    count = int(np.clip(ends[-1] / _MIN_BIN_ROWS, 1, _MAX_BINS))
    merged = np.zeros((count + 1, 3))
    np.add.at(merged, ((ends - bins[:, 0] / 2) / ends[-1] * count).astype(int), bins)
    rows, positives, proba_sums = merged[merged[:, 0] > 0].T
    lows, highs = stats.beta.interval(1 - ALPHA, positives + 0.5, rows - positives + 0.5)  # Jeffreys interval
    canvas.xy_axes(plot, "Predicted probability", "Observed share")
    plot.axline((0, 0), slope=1, color=GREY, lw=1, ls="--")
    plot.vlines(proba_sums / rows, lows, highs, COLOURS[0], lw=1)
    plot.plot(proba_sums / rows, positives / rows, "o", color=COLOURS[0], ms=4)


def _against_actual(histograms: Sequence[PredictionHistogram], target: str, plot: "canvas.Axes") -> None:
    first = histograms[0]
    counts, ends = np.zeros((first.side, first.side)), (first.low, first.high)
    for actual, predicted, rows in (cell for each in histograms for cell in each.counts):
        counts[predicted, actual] += rows
    canvas.xy_axes(plot, f"Actual {target}", f"Predicted {target}")
    plot.imshow(np.sqrt(counts), "Blues", extent=(*ends, *ends), origin="lower", **plots.CELLS)
    plot.plot(ends, ends, "--", color=COLOURS[1], lw=1)


def _confusion_matrix(pairs: np.ndarray, classes: dict[str, int], plot: "canvas.Axes") -> None:
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, tuple(pairs[:, :2].astype(int).T), pairs[:, 2])
    shown = np.sort(np.argsort([-rows for rows in classes.values()], kind="stable")[:_MAX_CLASSES])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1e-12))[np.ix_(shown, shown)]
    names = np.array(list(classes))[shown]
    ticks = rows = [canvas.shorten(name, 16) for name in names]
    if len(ticks) * max(map(len, ticks)) > _MAX_TICK_CHARACTERS:
        ticks = [f"({i + 1})" for i in range(len(shown))]
        rows = [f"{name} {tick}" for name, tick in zip(names, ticks, strict=True)]
    canvas.row_axes(plot, rows, "Predicted class")
    plot.imshow(shares, "Blues", vmin=0, vmax=1, **plots.CELLS)
    plot.set_xticks(range(len(shown)), ticks, size=7)
    for i, j in np.argwhere(shares >= 0.005):
        colour = "white" if shares[i, j] > 0.5 else "black"
        plot.text(j, i, f"{100 * shares[i, j]:.0f}", ha="center", va="center", color=colour, size=7)
