"""Support vector machines with the RBF kernel: scikit-learn's `SVC` and `SVR`, compiled. See docs/svm.md."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_class_weight

from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.svm.memory import new_fold_state, workspace, workspace_shape
from fsopt.learners.svm.points import new_points
from fsopt.learners.svm.population import fit_predict

_MAX_TOLERANCE = 1e-3
_WORK_PER_CALL = 2 * 10**9  # a fraction of a second, because Ctrl-C cannot interrupt compiled code
_PARAMETERS = ("C", "gamma", "epsilon")
_MIN_VALUE = 1e-30  # replaces a tuned value of 0 or less
_SVC_EPSILON = -1.0  # classification is solved as regression on a target of 0 with an epsilon of -1


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """See `fsopt.learners.fold`. The predictor stores warm starts between calls, so it is not thread-safe."""
    if not _is_supported(estimator, tuned) or fold.weights is not None or response == "probability":
        return None
    regression = type(estimator) is SVR
    if regression:
        class_rows, weights, target = [np.arange(len(fold.y_train))] * 2, np.ones(2), fold.y_train
    else:
        codes = np.unique(fold.y_train)
        weights = _class_weights(estimator.class_weight, fold, codes)
        if len(codes) < 2 or not np.all(np.isfinite(weights) & (weights > 0)):
            return None
        if len(codes) > 2 and (response == "rank" or estimator.break_ties):
            return None
        order = np.argsort(fold.y_train, kind="stable")  # a class's rows are read faster when adjacent
        fold = Fold(fold.X_train[order], fold.y_train[order], fold.X_test, fold.classes)
        class_rows = [np.flatnonzero(fold.y_train == code) for code in codes]
        target = np.zeros(len(fold.y_train))
    vote = not regression and response == "prediction"
    points = new_points(fold.X_train, fold.X_test, class_rows, weights, target)
    state = new_fold_state(points, min(estimator.tol, _MAX_TOLERANCE), vote, estimator.gamma == "scale")
    shape = workspace_shape(points)
    batch = max(1, _WORK_PER_CALL // (len(points.row_of) ** 2 * (points.n_columns + 20)))
    gamma = np.nan if isinstance(estimator.gamma, str) else estimator.gamma
    epsilon = estimator.epsilon if regression else _SVC_EPSILON
    fixed = np.array([[estimator.C], [gamma], [epsilon]], np.float64)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        settings = fixed.repeat(len(masks), axis=1)
        for name, values in params.items():
            settings[_PARAMETERS.index(name)] = np.maximum(values, _MIN_VALUE)
        order = settings[0].argsort(kind="stable")  # small C is fastest to solve, and warm-starts larger C
        out = np.empty((len(masks), points.n_tests))
        with workspace(shape) as work:
            for start in range(0, len(order), batch):
                fit_predict(state, work, masks, settings, order[start : start + batch], out)
        if vote:
            return codes[out.astype(np.intp)]
        return out if regression else -out

    return predict


def _is_supported(estimator: Any, tuned: Collection[str]) -> bool:
    if type(estimator) not in (SVC, SVR) or estimator.kernel != "rbf" or estimator.max_iter != -1:
        return False
    try:
        estimator._validate_params()
    except ValueError:  # scikit-learn's fit will report the error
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
