"""A compiled stand-in for scikit-learn's SVC and SVR with the RBF kernel. docs/svm.md explains it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_class_weight

from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.svm.machine import new_machine, workspace, workspace_shape
from fsopt.learners.svm.points import new_points
from fsopt.learners.svm.population import fit_predict

_LOOSEST_TOLERANCE = 1e-3
_WORK_PER_CALL = 2 * 10**9  # a fraction of a second, as compiled code does not see Ctrl-C
_PARAMETERS = ("C", "gamma", "epsilon")
_LEAST_VALUE = 1e-30  # stands in for a tuned value of 0 or less
_MARGIN = -1.0  # a class is a target of 0 that must be cleared by 1, where regression may miss by epsilon


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """See `fsopt.learners.fold`. A predictor keeps its warm starts, so one thread at a time may call it."""
    if not _is_supported(estimator, tuned) or fold.weights is not None or response == "probability":
        return None
    regression = type(estimator) is SVR
    if regression:
        sides, weights, target = [np.arange(len(fold.y_train))] * 2, np.ones(2), fold.y_train
    else:
        codes = np.unique(fold.y_train)
        weights = _class_weights(estimator.class_weight, fold, codes)
        if len(codes) < 2 or not np.all(np.isfinite(weights) & (weights > 0)):
            return None
        if len(codes) > 2 and (response == "rank" or estimator.break_ties):
            return None
        order = np.argsort(fold.y_train, kind="stable")  # a class's rows are read faster when adjacent
        fold = Fold(fold.X_train[order], fold.y_train[order], fold.X_test, fold.classes)
        sides, target = [np.flatnonzero(fold.y_train == code) for code in codes], np.zeros(len(fold.y_train))
    vote = not regression and response == "prediction"
    points = new_points(fold.X_train, fold.X_test, sides, weights, target)
    machine = new_machine(points, min(estimator.tol, _LOOSEST_TOLERANCE), vote, estimator.gamma == "scale")
    shape = workspace_shape(points)
    batch = max(1, _WORK_PER_CALL // (len(points.row_of) ** 2 * (points.n_columns + 20)))
    gamma = np.nan if isinstance(estimator.gamma, str) else estimator.gamma
    fixed = np.array([[estimator.C], [gamma], [estimator.epsilon if regression else _MARGIN]], np.float64)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        settings = fixed.repeat(len(masks), axis=1)
        for name, values in params.items():
            settings[_PARAMETERS.index(name)] = np.maximum(values, _LEAST_VALUE)
        order = settings[0].argsort(kind="stable")  # a small C is solved fastest, and starts the larger ones
        out = np.empty((len(masks), points.n_tests))
        with workspace(shape) as work:
            for start in range(0, len(order), batch):
                fit_predict(machine, work, masks, settings, order[start : start + batch], out)
        if vote:
            return codes[out.astype(np.intp)]
        return out if regression else -out

    return predict


def _is_supported(estimator: Any, tuned: Collection[str]) -> bool:
    if type(estimator) not in (SVC, SVR) or estimator.kernel != "rbf" or estimator.max_iter != -1:
        return False
    try:
        estimator._validate_params()
    except ValueError:  # scikit-learn's own fit will say what is wrong
        return False
    tunable = _PARAMETERS if type(estimator) is SVR else _PARAMETERS[:2]
    return set(tuned) <= set(tunable) and np.isfinite(estimator.C)


def _class_weights(class_weight: Any, fold: Fold, codes: np.ndarray) -> np.ndarray:
    """The weight of each class present, or NaN where scikit-learn refuses `class_weight`."""
    assert fold.classes is not None
    try:
        return compute_class_weight(class_weight, classes=fold.classes[codes], y=fold.classes[fold.y_train])
    except ValueError:
        return np.full(len(codes), np.nan)
