"""The figures of a selection's page."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fsopt.experiment.questions.record import FALSE_ALARMS, RECALLS, Density, Effect, Ranking
from fsopt.report.answers.columns import Importance
from fsopt.report.answers.scores import meaning
from fsopt.report.answers.sizes import Curve
from fsopt.report.figures.canvas import GREY, tick
from fsopt.report.figures.sketch import ORANGE, Axis, Plot, shortened
from fsopt.report.statistics import CONFIDENCE, wilson_interval
from fsopt.report.study import Scorecard
from fsopt.report.table import Sketch
from fsopt.report.words import capital, has_units, unnegated_title

_PANEL = (250, 150)  # pixels
_PANEL_LETTERS = 18  # of a category's name
_LABEL_LETTERS = 20  # of a class's name
_LEAST_BIN = (20, 1 / 50)  # rows, and share of the rows, behind a point of the calibration plot
_SOFT = "#55616e"


def size_figures(curve: Curve, guessing: float | None) -> Iterator[Sketch]:
    """Against cost first, if there are costs."""
    if len(curve.sizes) < 2:
        return
    if curve.priced:
        yield _size_figure(curve, guessing, by_cost=True)
    yield _size_figure(curve, guessing, by_cost=False)


def _size_figure(curve: Curve, guessing: float | None, *, by_cost: bool) -> Sketch:
    sign, kept = -1 if has_units(curve.metric) else 1, curve.kept
    sizes = curve.sizes if by_cost else sorted(curve.sizes, key=lambda size: (size.size, size.score))
    xs = [size.cost or 0 if by_cost else size.size for size in sizes]
    scores = sign * np.array([size.score for size in sizes])
    ends = sign * np.array([(size.low, size.high) for size in sizes], dtype=float)
    banded = not np.isnan(ends).any()
    reach = [*scores, *ends.ravel()] if banded else [*scores]
    # A wild interval, as of one poor fold, must not flatten the curve.
    room = max(np.ptp(scores), abs(ends[sizes.index(kept)] - sign * kept.score).max() if banded else 0)
    worst = min(*(sign * scores), guessing) if guessing is not None else -np.inf
    reach = [value for value in reach if sign * value >= worst - room / 4]
    reach = np.clip(reach, scores.min() - 2 * room, scores.max() + 2 * room).tolist()
    near = guessing is not None and min(abs(np.array(reach) - sign * guessing)) <= np.ptp(reach) / 2
    title = capital(unnegated_title(curve.metric))
    x = Axis.of_amounts(xs, "Cost of the columns" if by_cost else "Number of columns", whole=not by_cost)
    y = Axis.over([*reach, sign * guessing] if near and guessing is not None else reach, title, margin=0.08)
    plot = Plot(x, y, height=330)
    if near and guessing is not None:
        plot.line([x.low, x.high], [sign * guessing] * 2, GREY, 1.2, dashed=True)
        plot.label(x.high, sign * guessing, "Guessing", _SOFT)
    if banded:
        plot.band(xs, *ends.T)
    plot.line([x.low, x.high], [sign * curve.sizes[-1].score] * 2, GREY, 1.2)
    plot.label(x.low, sign * curve.sizes[-1].score, f"All {curve.sizes[-1].size:,} columns", _SOFT)
    plot.line(xs, scores)
    plot.dots(xs, scores)
    place = xs[sizes.index(kept)], sign * kept.score
    plot.dots([place[0]], [place[1]], ORANGE, 6)
    plot.label(*place, "Kept" if by_cost else f"Kept: {kept.size:,}", ORANGE, below=sign > 0)
    caption = meaning(curve.metric) or f"{'Lower' if sign < 0 else 'Higher'} is better."
    caption += f" The band is the {CONFIDENCE} interval." if banded else " One split gives no interval."
    amount = "cost" if by_cost else "size"
    return Sketch(f"score_by_{amount}", f"Score against {amount}", caption, plot.svg())


def effect_panels(
    effects: Mapping[str, Effect], found: Mapping[str, Importance], target: str
) -> Iterator[Sketch]:
    """A small plot for each, all on one scale, so that a flat line means a small effect."""
    reach = [value for effect in effects.values() for value in effect.predictions]
    for i, (name, effect) in enumerate(effects.items()):
        spell = _short if effect.label is None else _percent
        if isinstance(effect.values[0], str):
            order = np.argsort(effect.predictions, kind="stable")[::-1]
            names = Axis.of_names([str(effect.values[k]) for k in order], _PANEL_LETTERS)
            plot = Plot(Axis.over(reach, spell=spell, most=3), names, *_PANEL)
            plot.dots(np.take(effect.predictions, order), range(len(order)), radius=4.5)
        else:
            values = np.array(effect.values, dtype=float)
            x = Axis.over(values, spell=_date if effect.dates else _short, most=2 if effect.dates else 5)
            if len(values) <= 3 or len(x.ticks) < 2:
                x = Axis(
                    x.low, x.high, {at: (_date if effect.dates else _short)(at) for at in values[[0, -1]]}
                )
            plot = Plot(x, Axis.over(reach, spell=spell, most=5), *_PANEL)
            plot.line(values, effect.predictions)
            plot.dots(values, effect.predictions, radius=2.5)
        what = f"Predicted {target}" if effect.label is None else f"Chance that {target} is {effect.label}"
        what += ", as it departs from what like columns imply" if effect.tied else ""
        caption = f"{what} ({found[name].mark})" if name in found and found[name].noise else what
        yield Sketch(f"effect_{i + 1}", name, caption, plot.svg(), small=True)


def prediction_figures(card: Scorecard) -> Iterator[Sketch]:
    """What the folds' models predicted for their test rows."""
    answers = [record.answers for record in card.records if record.answers]
    if rankings := [fold.ranking for fold in answers if fold.ranking]:
        positive = card.dataset.positive or ""
        label, share = (
            f"'{shortened(positive, _LABEL_LETTERS)}'",
            card.dataset.classes[positive] / card.dataset.rows,
        )
        yield _roc(rankings, label, card.cell("roc_auc"))
        yield _precision(rankings, label, share, card.cell("average_precision"))
        if bins := [each.calibration for each in rankings if each.calibration]:
            fresh = min(1, card.dataset.rows / (len(bins) * card.design.test_rows))  # repeats add no rows
            yield _calibration(fresh * np.sum(bins, axis=0), label)
    if densities := [fold.density for fold in answers if fold.density]:
        yield _against_actual(densities, card.dataset.target)


def _roc(rankings: Sequence[Ranking], label: str, auc: str) -> Sketch:
    found = np.mean([each.found for each in rankings], axis=0)
    plot = _square("Other rows flagged by mistake", f"{label} rows found")
    plot.line([0, 1], [0, 1], GREY, 1.2, dashed=True)
    plot.line([0, *FALSE_ALARMS], [0, *found])
    example = found[FALSE_ALARMS.index(0.1)]
    plot.dots([0.1], [example], ORANGE, 4.5)
    caption = (
        f"Flag the likeliest rows until 10% of the others are flagged, and you find {example:.0%} of the "
        f"{label} rows. The dashed line is guessing. The area under the curve (AUC) is {auc}."
    )
    return Sketch("roc", "How many are found? (ROC)", caption, plot.svg())


def _precision(rankings: Sequence[Ranking], label: str, share: float, average: str) -> Sketch:
    precision = np.mean([each.precision for each in rankings], axis=0)
    plot = _square(f"{label} rows found (recall)", "Flags that are right (precision)")
    plot.line([0, 1], [share, share], GREY, 1.2, dashed=True)
    plot.line(RECALLS, precision)
    example = precision[RECALLS.index(0.5)]
    plot.dots([0.5], [example], ORANGE, 4.5)
    caption = (
        f"Flag enough rows to find half of the {label} ones, and {example:.0%} of the flags are right; "
        f"guessing, the dashed line, gets {_percent(round(share, 3))}. The average precision is {average}."
    )
    return Sketch("precision_recall", "How many flags are right? (precision-recall)", caption, plot.svg())


def _calibration(bins: np.ndarray, label: str) -> Sketch:
    """From each bin's rows, positive rows and summed chances. A bin with few rows joins the next."""
    least, merged = max(_LEAST_BIN[0], _LEAST_BIN[1] * bins[:, 0].sum()), [np.zeros(3)]
    for sums in bins:
        merged += [np.zeros(3)] if merged[-1][0] >= least else []
        merged[-1] += sums
    if len(merged) > 1 and merged[-1][0] < least:
        merged[-2:] = [merged[-2] + merged[-1]]
    rows, positives, chances = np.transpose(merged)
    said, seen = chances / rows, positives / rows
    lows, highs = wilson_interval(seen, rows)
    top = min(1, 1.1 * max(said.max(), highs.max()))
    plot = _square(f"Predicted chance of {label}", f"Share that was {label}", top)
    plot.line([0, top], [0, top], GREY, 1.2, dashed=True)
    for x, low, high in zip(said, lows, highs, strict=True):
        plot.line([x, x], [low, high], width=1.2)
    plot.dots(said, seen, radius=4)
    caption = (
        "Rows are grouped by their predicted chance. On the dashed line, a chance of 30% comes true 30% of "
        f"the time; the bars are {CONFIDENCE} intervals. The mean chance was "
        f"{chances.sum() / rows.sum():.1%}, and {positives.sum() / rows.sum():.1%} of the rows were {label}."
    )
    return Sketch("calibration", "Can the chances be trusted? (calibration)", caption, plot.svg())


def _against_actual(densities: Sequence[Density], target: str) -> Sketch:
    first = densities[0]
    counts, edges = np.zeros((first.side, first.side)), np.linspace(first.low, first.high, first.side + 1)
    for actual, predicted, rows in (cell for each in densities for cell in each.counts):
        counts[actual, predicted] += rows
    x, y = (Axis.over(edges, f"{side} {target}", _short, margin=0) for side in ("Actual", "Predicted"))
    plot = Plot(x, y, height=380)
    for i, j in np.argwhere(counts):
        shade = 0.1 + 0.9 * np.sqrt(counts[i, j] / counts.max())
        plot.area(edges[[i, i + 1, i + 1, i]], edges[[j, j, j + 1, j + 1]], shade)
    plot.line(edges[[0, -1]], edges[[0, -1]], ORANGE, 1.2, dashed=True)
    caption = (
        "The darker a cell, the more rows are in it. On the dashed line the prediction is right; above it, "
        "too high. The outermost cells also hold the few rows beyond them."
    )
    return Sketch("predicted_against_actual", "Predicted against actual", caption, plot.svg())


def _square(x: str, y: str, top: float = 1) -> Plot:
    across, up = (Axis.over([0, top], title, _percent, margin=0.01) for title in (x, y))
    return Plot(across, up, 350, 300)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _short(value: float) -> str:
    """Without the comma that would spoil a year."""
    for size, suffix in ((1e15, None), (1e9, "bn"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return (
                tick(value) if suffix is None else f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
            )
    return f"{value:z.6g}"


def _date(days: float) -> str:
    return str(np.datetime64(int(days), "D"))
