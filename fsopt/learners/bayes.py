"""Gaussian naive Bayes for a population of masks: scikit-learn's `GaussianNB`, compiled.

A column's means and variances do not depend on the mask, so they are fitted once. Only the smoothing term,
`var_smoothing` times the largest variance among the selected columns, is computed for each mask.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.naive_bayes import GaussianNB

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.masks import selected_columns
from fsopt.learners.neighbors import to_tiles
from fsopt.learners.simd import WIDTH, broadcast, load, maximum, store, where
from fsopt.learners.support import check_support


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """The compiled learner for `GaussianNB` (see `fsopt.learners.fold`). `var_smoothing` may be tuned."""
    check_support(tuned, ["var_smoothing"])
    fitted = GaussianNB(priors=estimator.priors, var_smoothing=0)
    fitted.fit(fold.X_train, fold.y_train, fold.weights)
    with np.errstate(divide="ignore"):
        log_priors = np.log(fitted.class_prior_)
    model = (fitted.classes_, log_priors, fitted.theta_, fitted.var_, fold.X_train.var(axis=0))
    tiles = to_tiles(fold.X_test)
    # The ranking score is the second class's probability, so that rows tie exactly as in scikit-learn.
    n_classes = 0 if response == "prediction" or fold.classes is None else len(fold.classes)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        smoothing = np.empty(len(masks))
        smoothing[:] = params.get("var_smoothing", estimator.var_smoothing)
        padded = np.zeros((len(masks), len(tiles), WIDTH, max(n_classes, 1)))
        _predict(*model, tiles, n_classes > 0, masks, smoothing, padded)
        outputs = padded.reshape(len(masks), len(tiles) * WIDTH, -1)[:, : len(fold.X_test)]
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
    proba: bool,
    masks: np.ndarray,
    smoothing: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs` with each row's most probable label or, if `proba`, the probability of each label."""
    buffer = np.empty(masks.shape[1], np.uint32)
    factors, intercepts = np.empty_like(means), np.empty(len(labels))
    joint = np.empty((len(labels), WIDTH))  # the joint log-likelihoods of one tile of rows
    for candidate in range(len(masks)):
        columns = selected_columns(masks[candidate], buffer)
        epsilon = 0.0
        for column in columns:
            epsilon = max(epsilon, smoothing[candidate] * overall_variances[column])
        for c in range(len(labels)):
            intercepts[c] = log_priors[c] + _log_normaliser(variances[c], epsilon, columns, factors[c])
        for tile in range(len(tiles)):
            for c in range(len(labels)):
                total = broadcast(0, joint)
                for i in range(len(columns)):
                    deviation = load(tiles[tile], columns[i] * WIDTH) - means[c, columns[i]]
                    total += deviation * deviation * factors[c, i]
                store(joint, c * WIDTH, total + intercepts[c])
            if proba:
                _probabilities(joint, labels, outputs[candidate, tile])
            else:
                _argmax_labels(joint, labels, outputs[candidate, tile])


@kernel
def _log_normaliser(variances: np.ndarray, epsilon: float, columns: np.ndarray, factors: np.ndarray) -> float:
    """The log of one class's Gaussian normalising constant. Also fills `factors` with -1 / (2 variance)."""
    total, product = 0.0, 1.0
    for i in range(len(columns)):
        variance = variances[columns[i]] + epsilon
        factors[i] = -0.5 / variance
        # Logarithms are slow, so multiply the variances until the product would overflow or underflow.
        if 1e-290 < product * variance < 1e290:
            product *= variance
        else:
            total, product = total + np.log(product), variance
    return -0.5 * (total + np.log(product) + len(columns) * np.log(2 * np.pi))


@kernel(forceinline=True)
def _argmax_labels(joint: np.ndarray, labels: np.ndarray, output: np.ndarray) -> None:
    """Fill `output` with each lane's best label. As in `np.argmax`, NaN (from a zero variance) wins."""
    best, winner = broadcast(-np.inf, joint), broadcast(labels[0], joint)
    for c in range(len(labels)):
        value = load(joint, c * WIDTH)
        value = where(value == value, value, np.inf)
        best, winner = maximum(best, value), where(best < value, broadcast(labels[c], joint), winner)
    store(output, 0, winner)


@kernel
def _probabilities(joint: np.ndarray, labels: np.ndarray, output: np.ndarray) -> None:
    """Fill `output`, (rows, classes), by softmax. It rounds like scikit-learn, so the same rows tie at 1."""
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
