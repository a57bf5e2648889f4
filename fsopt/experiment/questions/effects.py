"""Partial dependence: how the saved model's prediction moves with one column, the others as they are."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.experiment.questions.probes import MAX_COLUMNS, Probe
from fsopt.experiment.questions.record import Effect
from fsopt.experiment.questions.ties import Ties
from fsopt.experiment.questions.values import FEW_ROWS, bulk, rounded

_POINTS = 9
_CATEGORIES = 6  # the commonest
_REACH = 0.03  # the share of the values that lies beyond each end of the plot
_ROWS = (30, 150)  # that a prediction is averaged over


def effects(probe: Probe, data: Dataset, order: list[int], rng: np.random.Generator) -> dict[str, Effect]:
    """For the first columns of `order`. `data` holds the model's columns."""
    budget = probe.budget(data)
    columns = order[: np.clip(budget // (_POINTS * _ROWS[0]), 1, MAX_COLUMNS)]
    ties = Ties(data, columns)
    grids = {
        j: grid for j in columns if len(grid := _grid(ties.own_part(data.X, j), data.categorical[j])) > 1
    }
    if not grids:
        return {}
    size = int(np.clip(budget // sum(map(len, grids.values())), *_ROWS))
    sample = data.rows(rng.permutation(data.n_rows)[:size])
    changes = [(j, ties.with_part(sample.X, j, value)) for j, grid in grids.items() for value in grid]
    if data.n_classes and hasattr(probe.model, "predict_proba"):
        outputs = probe.altered(sample, changes, "probability")
    else:
        outputs = probe.altered(sample, changes, "prediction")[..., None]
        outputs = outputs == np.arange(data.n_classes) if data.n_classes else outputs
    weights = sample.weights if sample.weights is not None and sample.weights.any() else None
    means = np.average(outputs, axis=1, weights=weights)
    parts = np.split(means, np.cumsum([len(grid) for grid in grids.values()])[:-1])
    return {
        data.names[j]: _effect(data, j, grid, part, tied=j in ties)
        for (j, grid), part in zip(grids.items(), parts, strict=True)
        if np.isfinite(part).all()
    }


def _grid(column: np.ndarray, is_category: bool) -> np.ndarray:
    """The values to try. None is a value that only a few rows hold, unless by the chance of being round."""
    column = column[~np.isnan(column)]
    values, counts = np.unique(column, return_counts=True)
    if is_category:
        common = np.argsort(-counts, kind="stable")[:_CATEGORIES]
        return values[common[counts[common] >= FEW_ROWS]]
    if len(values) <= _POINTS and (counts >= FEW_ROWS).sum() > 1:
        return values[counts >= FEW_ROWS]
    if len(inner := bulk(column)) < 2:
        return inner[:0]
    shares = np.linspace(_REACH, 1 - _REACH, _POINTS)
    points = np.unique(np.quantile(inner, shares, method="nearest"))
    if len(points) < _POINTS // 2:  # most rows have one value, such as 0
        points = np.union1d(points, np.quantile(np.unique(inner), shares, method="nearest"))
    return np.unique(rounded(points, np.ptp(points) / 20))


def _effect(data: Dataset, j: int, grid: np.ndarray, means: np.ndarray, *, tied: bool) -> Effect:
    """From (values, classes) means. Of many classes it follows the one that moves most."""
    feature = data.features[j]
    k = data.positive if data.n_classes == 2 else int(np.ptp(means, axis=0).argmax())
    return Effect(
        values=[feature.categories[int(code)] for code in grid] if data.categorical[j] else grid.tolist(),
        dates=feature.kind == "date" and not tied,
        tied=tied,
        predictions=rounded(means[:, k], 1e-4 if data.n_classes else data.y.std() / 200).tolist(),
        label=None if data.classes is None else str(data.classes[k]),
    )
