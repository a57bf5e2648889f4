"""Gaussian naive Bayes for a population of masks: scikit-learn's `GaussianNB`, compiled.

A column's means and variances do not depend on the mask, so they are fitted once. Only the smoothing does.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.naive_bayes import GaussianNB

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.lanes import WIDTH, load, maximum, spread, store, where
from fsopt.learners.masks import selected
from fsopt.learners.neighbors import tiled


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for `GaussianNB`, with `var_smoothing` tunable."""
    if type(estimator) is not GaussianNB or fold.classes is None or set(tuned) - {"var_smoothing"}:
        return None
    if not (isinstance(estimator.var_smoothing, int | float) and estimator.var_smoothing >= 0):
        return None
    try:
        fitted = GaussianNB(priors=estimator.priors, var_smoothing=0).fit(
            fold.X_train, fold.y_train, fold.weights
        )
    except ValueError:  # the priors do not suit this fold
        return None
    with np.errstate(divide="ignore"):
        log_priors = np.log(fitted.class_prior_)
    model = (fitted.classes_, log_priors, fitted.theta_, fitted.var_, fold.X_train.var(axis=0))
    tiles = tiled(fold.X_test)
    # A rank is the second class's probability, so that rows tie where scikit-learn's do.
    n_classes = 0 if response == "prediction" else len(fold.classes)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        smoothing = np.empty(len(masks))
        smoothing[:] = params.get("var_smoothing", estimator.var_smoothing)
        outputs = np.zeros((len(masks), len(fold.X_test), max(n_classes, 1)))
        _predict(*model, tiles, n_classes > 0, masks, smoothing, outputs)
        return outputs if response == "probability" else outputs[:, :, -1]

    return predict


@kernel
def _predict(
    labels: np.ndarray,
    log_priors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    overall_variances: np.ndarray,
    tiles: np.ndarray,
    probable: bool,
    masks: np.ndarray,
    smoothing: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs` with each row's likeliest of `labels` or, if `probable`, the probability of each."""
    room, factors, peaks = np.empty(masks.shape[1], np.uint32), np.empty_like(means), np.empty(len(labels))
    joint, winners = np.empty((len(labels), WIDTH)), np.empty((len(tiles), WIDTH))
    for candidate in range(len(masks)):
        columns = selected(masks[candidate], room)
        epsilon = 0.0
        for column in columns:
            epsilon = max(epsilon, smoothing[candidate] * overall_variances[column])
        for c in range(len(labels)):
            peaks[c] = log_priors[c] + _normalise(variances[c], epsilon, columns, factors[c])
        for tile in range(len(tiles)):
            _log_likelihoods(tiles[tile], columns, means, factors, peaks, joint)
            if probable:
                _probabilities(joint, labels, outputs[candidate, tile * WIDTH : (tile + 1) * WIDTH])
            else:
                _likeliest(joint, labels, winners[tile])
        if not probable:
            for row in range(outputs.shape[1]):
                outputs[candidate, row, 0] = winners.flat[row]


@kernel
def _normalise(variances: np.ndarray, epsilon: float, columns: np.ndarray, factors: np.ndarray) -> float:
    """The log of one class's density at its mean. Fills `factors` with -1 / (2 variance)."""
    total, product = 0.0, 1.0
    for i in range(len(columns)):
        variance = variances[columns[i]] + epsilon
        factors[i] = -0.5 / variance
        # Logarithms are slow, so take one of a product, as late as its range allows.
        if 1e-290 < product * variance < 1e290:
            product *= variance
        else:
            total, product = total + np.log(product), variance
    return -0.5 * (total + np.log(product) + len(columns) * np.log(2 * np.pi))


@kernel(forceinline=True)
def _log_likelihoods(
    tile: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    peaks: np.ndarray,
    joint: np.ndarray,
) -> None:
    """Fill `joint`, (classes, WIDTH), with the log-likelihoods of one tile of rows."""
    for c in range(len(joint)):
        total = spread(0, tile)
        for i in range(len(columns)):
            deviation = load(tile, columns[i] * WIDTH) - spread(means[c, columns[i]], tile)
            total = total + deviation * deviation * spread(factors[c, i], tile)
        store(joint, c * WIDTH, total + spread(peaks[c], tile))


@kernel(forceinline=True)
def _likeliest(joint: np.ndarray, labels: np.ndarray, output: np.ndarray) -> None:
    """Fill `output` with each lane's best label. As in `np.argmax`, the NaN of a zero variance wins."""
    best, winner = spread(-np.inf, joint), spread(labels[0], joint)
    for c in range(len(labels)):
        value = load(joint, c * WIDTH)
        value = where(value == value, value, spread(np.inf, joint))
        best, winner = maximum(best, value), where(best < value, spread(labels[c], joint), winner)
    store(output, 0, winner)


@kernel
def _probabilities(joint: np.ndarray, labels: np.ndarray, output: np.ndarray) -> None:
    """Fill `output`, (rows, classes), rounding as scikit-learn does: rows that it ties at 1 stay tied."""
    for row in range(len(output)):
        best, others = 0, 0.0
        for c in range(len(labels)):
            best = c if joint[c, row] > joint[best, row] else best
        for c in range(len(labels)):
            others += 0.0 if c == best else np.exp(joint[c, row] - joint[best, row])
        evidence = joint[best, row] + np.log1p(others)
        for c in range(len(labels)):
            output[row, labels[c]] = (
                1 / len(labels) if np.isnan(evidence) else np.exp(joint[c, row] - evidence)
            )
