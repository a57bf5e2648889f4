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
from fsopt.learners.neighbors import selected, tiled


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for `GaussianNB`, with `var_smoothing` tunable."""
    if type(estimator) is not GaussianNB or fold.classes is None or set(tuned) - {"var_smoothing"}:
        return None
    if fold.weights is not None or response == "probability":
        return None
    if not (isinstance(estimator.var_smoothing, int | float) and estimator.var_smoothing >= 0):
        return None
    try:
        fitted = GaussianNB(priors=estimator.priors, var_smoothing=0).fit(fold.X_train, fold.y_train)
    except ValueError:  # the priors do not suit this fold
        return None
    with np.errstate(divide="ignore"):
        log_priors = np.log(fitted.class_prior_)
    model = (fitted.classes_, log_priors, fitted.theta_, fitted.var_, fold.X_train.var(axis=0))
    tiles, rank = tiled(fold.X_test), response == "rank"

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        smoothing = np.empty(len(masks))
        smoothing[:] = params.get("var_smoothing", estimator.var_smoothing)
        outputs = np.empty((len(masks), len(fold.X_test)))
        _predict(*model, tiles, rank, masks, smoothing, outputs)
        return outputs

    return predict


@kernel
def _predict(
    labels: np.ndarray,
    log_priors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    overall_variances: np.ndarray,
    tiles: np.ndarray,
    rank: bool,
    masks: np.ndarray,
    smoothing: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs` with the likeliest of `labels` or, if `rank`, the probability of label 1."""
    room, factors, peaks = np.empty(masks.shape[1], np.uint32), np.empty_like(means), np.empty(len(labels))
    joint, padded = np.empty((len(labels), WIDTH)), np.empty((len(tiles), WIDTH))
    for candidate in range(len(masks)):
        columns = selected(masks[candidate], room)
        epsilon = 0.0
        for column in columns:
            epsilon = max(epsilon, smoothing[candidate] * overall_variances[column])
        for c in range(len(labels)):
            peaks[c] = log_priors[c] + _normalise(variances[c], epsilon, columns, factors[c])
        for tile in range(len(tiles)):
            _log_likelihoods(tiles[tile], columns, means, factors, peaks, joint)
            if rank and len(labels) == 2:
                _probabilities(joint, padded[tile])
            else:
                _likeliest(joint, labels, padded[tile])
        for row in range(outputs.shape[1]):
            outputs[candidate, row] = padded.flat[row]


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
def _probabilities(joint: np.ndarray, output: np.ndarray) -> None:
    """The second class's probability, rounded as scikit-learn's is: rows that it ties at 1 stay tied."""
    for row in range(len(output)):
        first, second = joint[0, row], joint[1, row]
        evidence = max(first, second) + np.log1p(np.exp(-abs(first - second)))
        output[row] = 0.5 if np.isnan(evidence) else np.exp(second - evidence)
