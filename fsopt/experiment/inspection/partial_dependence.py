"""Partial dependence: the saved model's mean prediction as one column varies and the others stay fixed."""

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.data.splits import systematic_sample
from fsopt.experiment.inspection.model_probe import UNCHANGED, Change, ModelProbe
from fsopt.experiment.inspection.record import PartialDependence
from fsopt.experiment.inspection.utils import MIN_COUNT, round_to_step, trim_extremes

_POINTS = 9
_CATEGORIES = 6  # only the most frequent are shown
_TAIL = 0.03  # the share of the values that lies beyond each end of the grid
_ROWS = (30, 1000)  # the fewest and the most rows that a prediction is averaged over
_TABLE_ROWS = 2000  # those rows are picked from this many
_MAX_COLUMNS = 12
_NEAR = 25  # a group takes its values from one row in this many: those nearest to the grid value


def partial_dependence(
    probe: ModelProbe, data: Dataset, groups: list[list[int]], rng: np.random.Generator
) -> dict[str, PartialDependence]:
    """A curve for the first column of each of the first `groups`. `data` holds the model's columns."""
    if not groups:
        return {}
    groups, curves = groups[:_MAX_COLUMNS], {}
    data = data.rows(rng.permutation(data.n_rows)[:_TABLE_ROWS])
    soft = data.n_classes and hasattr(probe.model, "predict_proba")

    def predict(rows: np.ndarray, changes: list[Change]) -> np.ndarray:
        """The outputs, with shape (changes, rows, classes)."""
        if soft:
            return probe.perturbed_outputs(data, rows, changes, "probability")
        outputs = probe.perturbed_outputs(data, rows, changes, "prediction")[..., None]
        return outputs == np.arange(data.n_classes) if data.n_classes else outputs

    # Rows that are evenly spread over the predictions have nearly the whole table's mean.
    size = int(np.clip(probe.budget(data) // (_POINTS * len(groups)), *_ROWS))
    rows = systematic_sample(predict(np.arange(data.n_rows), [UNCHANGED])[0, :, -1], size, rng)
    weights = data.weights[rows] if data.weights is not None and data.weights[rows].any() else None
    for group in map(np.array, groups):
        j = group[0]
        if len(grid := _grid(data.X[:, j], data.categorical[j])) < 2:
            continue
        changes = []
        for value in grid:
            near = np.abs(data.X[:, j] - value).argsort(kind="stable")[: max(MIN_COUNT, data.n_rows // _NEAR)]
            donors = rng.permutation(np.resize(near, len(rows)))
            changes.append((group, data.X[np.ix_(donors, group)] if len(group) > 1 else value))
        if not np.isfinite(means := np.average(predict(rows, changes), axis=1, weights=weights)).all():
            continue
        # Of many classes, the one that varies most is kept.
        k = data.positive if data.n_classes == 2 else int(np.ptp(means, axis=0).argmax())
        feature = data.features[j]
        curves[feature.name] = PartialDependence(
            values=[feature.categories[int(code)] for code in grid] if data.categorical[j] else grid.tolist(),
            dates=feature.kind == "date",
            group=[data.names[i] for i in group[1:]],
            predictions=round_to_step(means[:, k], 1e-4 if data.n_classes else data.y.std() / 200).tolist(),
            label=None if data.classes is None else str(data.classes[k]),
        )
    return curves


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
