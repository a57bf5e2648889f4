"""Partial dependence: the saved model's mean prediction as one column varies and the others stay fixed."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.experiment.inspection.collinearity import Collinearity
from fsopt.experiment.inspection.model_probe import MAX_COLUMNS, ModelProbe
from fsopt.experiment.inspection.record import PartialDependence
from fsopt.experiment.inspection.utils import MIN_COUNT, round_to_step, trim_extremes

_POINTS = 9
_CATEGORIES = 6  # only the most frequent are shown
_TAIL = 0.03  # the share of the values that lies beyond each end of the grid
_ROWS = (30, 150)  # the fewest and the most rows that a prediction is averaged over


def partial_dependence(
    probe: ModelProbe, data: Dataset, order: list[int], rng: np.random.Generator
) -> dict[str, PartialDependence]:
    """The curves of as many columns of `order` as the budget allows. `data` holds the model's columns."""
    budget = probe.budget(data)
    columns = order[: np.clip(budget // (_POINTS * _ROWS[0]), 1, MAX_COLUMNS)]
    collinearity = Collinearity(data, columns)
    grids = {j: _grid(collinearity.residual(data.X, j), data.categorical[j]) for j in columns}
    grids = {j: grid for j, grid in grids.items() if len(grid) > 1}
    if not grids:
        return {}
    size = int(np.clip(budget // sum(map(len, grids.values())), *_ROWS))
    sample = data.rows(rng.permutation(data.n_rows)[:size])
    changes = [
        (j, collinearity.with_residual(sample.X, j, value)) for j, grid in grids.items() for value in grid
    ]
    if data.n_classes and hasattr(probe.model, "predict_proba"):
        outputs = probe.perturbed_outputs(sample, changes, "probability")
    else:
        outputs = probe.perturbed_outputs(sample, changes, "prediction")[..., None]
        outputs = outputs == np.arange(data.n_classes) if data.n_classes else outputs
    weights = sample.weights if sample.weights is not None and sample.weights.any() else None
    means = np.average(outputs, axis=1, weights=weights)
    parts = np.split(means, np.cumsum([len(grid) for grid in grids.values()])[:-1])
    return {
        data.names[j]: _curve(data, j, grid, part, collinear=j in collinearity)
        for (j, grid), part in zip(grids.items(), parts, strict=True)
        if np.isfinite(part).all()
    }


def _grid(column: np.ndarray, is_category: bool) -> np.ndarray:
    """The values to evaluate: frequent ones, or rounded quantiles, so that none identifies a row."""
    column = column[~np.isnan(column)]
    values, counts = np.unique(column, return_counts=True)
    if is_category:
        common = np.argsort(-counts, kind="stable")[:_CATEGORIES]
        return values[common[counts[common] >= MIN_COUNT]]
    if len(values) <= _POINTS and (counts >= MIN_COUNT).sum() > 1:
        return values[counts >= MIN_COUNT]
    if len(inner := trim_extremes(column)) < 2:
        return inner[:0]
    quantiles = np.linspace(_TAIL, 1 - _TAIL, _POINTS)
    points = np.unique(np.quantile(inner, quantiles, method="nearest"))
    if len(points) < _POINTS // 2:  # most rows have one value, such as 0
        points = np.union1d(points, np.quantile(np.unique(inner), quantiles, method="nearest"))
    return np.unique(round_to_step(points, np.ptp(points) / 20))


def _curve(
    data: Dataset, j: int, grid: np.ndarray, means: np.ndarray, *, collinear: bool
) -> PartialDependence:
    """`means` has shape (grid values, classes). Of many classes, the one that varies most is kept."""
    feature = data.features[j]
    k = data.positive if data.n_classes == 2 else int(np.ptp(means, axis=0).argmax())
    return PartialDependence(
        values=[feature.categories[int(code)] for code in grid] if data.categorical[j] else grid.tolist(),
        dates=feature.kind == "date" and not collinear,
        collinear=collinear,
        predictions=round_to_step(means[:, k], 1e-4 if data.n_classes else data.y.std() / 200).tolist(),
        label=None if data.classes is None else str(data.classes[k]),
    )
