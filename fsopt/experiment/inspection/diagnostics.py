"""Diagnostics of a chosen subset: drop-one and add-one scores, redundancy and the decision boundary.

They use only the rows that the search saw.
"""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import svdvals

from fsopt.algorithms.driver import Outcome, subsample
from fsopt.algorithms.filters.rankings import standardise
from fsopt.algorithms.final_model import refit
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.errors import InputError
from fsopt.experiment.inspection.association import MAX_LEVELS, basis
from fsopt.experiment.inspection.utils import MIN_COUNT
from fsopt.scoring.problem import assess_scores
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation

_MAX_ROWS = 1000
_MAX_SPLITS = 5  # or more, if small splits need that to test _MIN_TESTED rows
_MIN_TESTED = 100
_MAX_CHECKED = 25  # the most features that are dropped in turn, and the most that are added
_MAX_COLUMNS = 200  # a larger subset is slow to score, and no single feature shows in its score
_MIN_CHECKED = 3
_GRID = 40
# The boundary plot must not reveal a row, so it shows counts in coarse cells, and omits small counts.
_CELLS = 8
_SHADES = 12  # a regression is quantised, since a tree or k-NN may predict one row's exact target
_BULK = (0.1, 0.9)  # the quantiles that set the plot's extent, so that it does not reveal the extremes


def diagnose(
    settings: Settings, data: Dataset, splits: list[Split], outcome: Outcome, rng: np.random.Generator
) -> dict[str, Any]:
    """JSON values under `drop_one`, `add_one`, `redundancy` and `boundary`, wherever each applies."""
    tested = np.cumsum([len(test) for _, test in splits])
    splits = splits[: max(_MAX_SPLITS, int(tested.searchsorted(_MIN_TESTED)) + 1)]
    data, splits = subsample(data, splits, _MAX_ROWS)
    order = np.argsort(-_relevance(data), kind="stable")
    chosen = order[outcome.mask[order]][:_MAX_CHECKED].tolist()
    checks: dict[str, Any] = {"rows": data.n_rows, "redundancy": _redundancy(data, chosen)}
    with warnings.catch_warnings(action="ignore"), suppress(InputError):  # a fold may have one class only
        if outcome.mask.sum() <= _MAX_COLUMNS:
            checks |= _drop_one_add_one(settings, data, splits, outcome, order)
        changes = checks.get("drop_one", {})
        chosen.sort(key=lambda i: changes.get(data.names[i], np.inf))
        pair = [i for i in chosen if data.features[i].kind == "numeric" and _extent(data.X[:, i])][:2]
        if len(pair) == 2 and data.n_classes <= MAX_LEVELS:
            with suppress(ValueError, IndexError):  # PCA(3) refuses two columns, and CategoricalNB the grid
                checks["boundary"] = _decision_boundary(settings, data, sorted(pair), outcome, rng)
    return checks


def _drop_one_add_one(
    settings: Settings, data: Dataset, splits: list[Split], outcome: Outcome, order: np.ndarray
) -> dict[str, dict[str, float]]:
    """The change in the search score when one chosen feature is dropped, or one other is added."""
    addable = settings.constraints(data)[0] & ~outcome.mask
    chosen, others = (order[mask[order]][:_MAX_CHECKED].tolist() for mask in (outcome.mask, addable))
    used = outcome.mask.copy()
    used[others] = True
    part = data.columns(used)
    validation = Validation(part, splits, settings.recipe(part), settings.find_metric(data), outcome.params)
    limit = _MAX_CHECKED if validation.compiled else max(_MIN_CHECKED, outcome.distinct_evaluations // 20)
    changed = (chosen[:limit] if len(chosen) > 1 else []) + others[:limit]
    masks = np.tile(outcome.mask, (len(changed) + 1, 1))
    masks[np.arange(1, len(masks)), changed] ^= True
    params = {name: np.full(len(masks), value) for name, value in outcome.params.items()}
    split_scores = validation(np.ascontiguousarray(masks[:, used]), params)
    base, *scores = assess_scores(split_scores, masks, lambda score, _: score).score.tolist()
    changes: dict[str, dict[str, float]] = {"drop_one": {}, "add_one": {}}
    for i, score in zip(changed, scores, strict=True):
        if np.isfinite(score - base):
            changes["drop_one" if outcome.mask[i] else "add_one"][data.names[i]] = _five_digits(score - base)
    return changes


def _relevance(data: Dataset) -> np.ndarray:
    """The share of each feature's variance that the target explains: a cheap way to order the checks."""
    target = basis(data.y.astype(float), data.n_classes > 0)
    return (np.square(target.T @ standardise(data.X)).sum(axis=0) / data.n_rows).round(9)


def _redundancy(data: Dataset, chosen: list[int]) -> dict[str, tuple[str, float]]:
    """For each chosen feature, the other one that it is most associated with, and how strongly (0 to 1).

    The measure is the first canonical correlation between ranks or category indicators. For two numeric
    features that is the absolute Spearman correlation.
    """
    bases = {data.names[i]: basis(data.X[:, i], data.categorical[i]) for i in chosen}
    bases = {name: block for name, block in bases.items() if block.size}
    closest = {}
    for name, block in bases.items() if len(bases) > 1 else ():
        strengths = {b: _five_digits(svdvals(block.T @ bases[b])[0]) for b in bases if b != name}
        closest[name] = max(strengths.items(), key=lambda item: item[1])
    return closest


def _decision_boundary(
    settings: Settings, data: Dataset, pair: list[int], outcome: Outcome, rng: np.random.Generator
) -> dict[str, Any]:
    """The learner's predictions over the plane of two features, when fitted to those two alone."""
    mask = np.isin(np.arange(data.n_features), pair)
    model, _ = refit(settings, data, mask, outcome.params, rng)
    plane = data.columns(mask)
    extents = [ends for column in plane.X.T if (ends := _extent(column))]
    axes = [np.linspace(low, high, _GRID) for low, high in extents]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    predicted = np.ravel(model.predict(settings.recipe(data).inputs(replace(plane, X=grid))))
    if data.classes is not None:
        predicted = np.searchsorted(data.classes, predicted)
        groups = [plane.X[plane.y == label] for label in range(data.n_classes)]
    else:
        low, high = _extent(data.y) or _extent(predicted) or (0, 1)
        shades = np.linspace(low, high, _SHADES)
        predicted, groups = shades[np.abs(predicted[:, None] - shades).argmin(axis=1)], [plane.X]
    counts = np.array([np.histogramdd(rows, _CELLS, extents)[0].T for rows in groups]).astype(np.int64)
    return {
        "features": plane.names,
        "classes": [] if data.classes is None else [str(label) for label in data.classes],
        "extent": [*extents[0], *extents[1]],
        "grid": [[_five_digits(value) for value in row] for row in predicted.reshape(_GRID, _GRID).tolist()],
        "density": np.where(counts < MIN_COUNT, 0, counts).tolist(),  # by class, from the bottom left
    }


def _extent(values: np.ndarray) -> tuple[float, float] | None:
    """Round axis limits that reach well past the central 80% of the values; None if those are all equal."""
    present = values[np.isfinite(values)]
    low, high = np.quantile(present, _BULK) if len(present) >= 2 * MIN_COUNT else (0, 0)
    if not high > low:
        return None
    margin = (high - low) / 3
    step = 10 ** np.floor(np.log10(margin))
    # The limits are offset by half a step from round numbers, so that no row lies exactly on one.
    first, last = np.floor((low - margin) / step) - 0.5, np.ceil((high + margin) / step) + 0.5
    return float(f"{first * step:.12g}"), float(f"{last * step:.12g}")


def _five_digits(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.5g}")
