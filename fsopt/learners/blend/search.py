"""The blend's entry points for a search, as `learners.fold` describes them.

They run the code that `fit` and `predict` run, but encode each fold only once.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fsopt.learners.blend.estimator import class_thresholds
from fsopt.learners.blend.members import EncodedFold
from fsopt.learners.blend.params import with_defaults
from fsopt.learners.blend.tuning import Tuner
from fsopt.learners.fold import Fold, Predictor, Response, as_response


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """Candidates are compared at the default of each parameter that has no value."""
    training, given = EncodedFold(fold, estimator.random_state), estimator.get_params()
    thresholds = class_thresholds(training.prior, estimator.class_weight)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        outputs = []
        for i, mask in enumerate(masks):
            values = given | {name: row[i].item() for name, row in params.items()}
            blend = training.fit(mask, with_defaults(values, len(training.y), int(mask.sum())))
            outputs.append(as_response(blend.predict(training.test_rows(mask)), response, thresholds))
        return np.stack(outputs)

    return predict


def tuner(
    estimator: Any, folds: Iterable[Fold], y_tests: Sequence[np.ndarray], test_weights: np.ndarray
) -> Tuner:
    trainings = [EncodedFold(fold, estimator.random_state) for fold in folds]
    return Tuner(trainings, y_tests, test_weights, estimator.get_params())
