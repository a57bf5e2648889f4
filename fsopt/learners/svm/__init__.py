"""Support vector machines with the RBF kernel: scikit-learn's `SVC` and `SVR`, compiled. See docs/svm.md."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.support import Unsupported, by_class, check_support
from fsopt.learners.svm.memory import new_fold_state, workspace, workspace_shape
from fsopt.learners.svm.points import new_points
from fsopt.learners.svm.population import fit_predict

_MAX_TOLERANCE = 1e-3
_WORK_PER_CALL = 2 * 10**9  # a fraction of a second, because Ctrl-C cannot interrupt compiled code
_PARAMETERS = ("C", "gamma", "epsilon")
_MIN_VALUE = 1e-30  # replaces a tuned value of 0 or less
_SVC_EPSILON = -1.0  # classification is solved as regression on a target of 0 with an epsilon of -1


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """See `fsopt.learners.fold`. The predictor stores warm starts between calls, so it is not thread-safe."""
    multiclass = fold.classes is not None and len(fold.classes) > 2
    vote = fold.classes is not None and response == "prediction"
    check_support(
        tuned,
        _PARAMETERS,
        kernel=estimator.kernel == "rbf",
        max_iter=estimator.max_iter == -1,
        C=np.isfinite(estimator.C),
        probability=response != "probability",
        break_ties=not (multiclass and estimator.break_ties),
        decision_function_shape=not (multiclass and estimator.decision_function_shape == "ovo" and not vote),
    )
    X, y = fold.X_train, fold.y_train
    weights = np.ones(len(y)) if fold.weights is None else fold.weights
    if fold.classes is None:
        target, class_weights, class_rows = y, np.ones(2), [np.flatnonzero(weights)] * 2
    else:
        order = np.argsort(y, kind="stable")  # a class's rows are read faster when adjacent
        order = order[np.bincount(y, weights)[y[order]] > 0]  # `Recipe.fit` drops a class of no weight too
        X, y, weights, codes = X[order], y[order], weights[order], np.unique(y[order])
        class_weights = compute_class_weight(
            estimator.class_weight, classes=fold.classes[codes], y=fold.classes[y]
        )
        if len(codes) < 2 or not np.all(np.isfinite(class_weights) & (class_weights > 0)):
            raise Unsupported("a class weight of 0, or a single class")
        target, class_rows = np.zeros(len(y)), [np.flatnonzero((y == code) & (weights > 0)) for code in codes]
    points = new_points(X, fold.X_test, class_rows, class_weights, weights, target)
    state = new_fold_state(points, min(estimator.tol, _MAX_TOLERANCE), vote, estimator.gamma == "scale")
    n_outputs = 1 if vote or len(class_rows) == 2 else len(class_rows)
    shape = workspace_shape(points)
    batch = max(1, _WORK_PER_CALL // (len(points.row_of) ** 2 * (points.n_columns + 20)))
    gamma = np.nan if isinstance(estimator.gamma, str) else estimator.gamma
    epsilon = estimator.epsilon if fold.classes is None else _SVC_EPSILON
    fixed = np.array([[estimator.C], [gamma], [epsilon]], np.float64)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        settings = fixed.repeat(len(masks), axis=1)
        for name, values in params.items():
            settings[_PARAMETERS.index(name)] = np.maximum(values, _MIN_VALUE)
        order = settings[0].argsort(kind="stable")  # small C is fastest to solve, and warm-starts larger C
        out = np.empty((len(masks), n_outputs, points.n_tests))
        with workspace(shape) as work:
            for start in range(0, len(order), batch):
                fit_predict(state, work, masks, settings, order[start : start + batch], out)
        if fold.classes is None:
            return out[:, 0]
        if vote:
            return codes[out[:, 0].astype(np.intp)]
        return by_class(-out if n_outputs == 1 else out, codes, len(fold.classes))

    return predict
