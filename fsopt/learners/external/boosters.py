"""Adapters for where LightGBM, XGBoost and CatBoost differ from scikit-learn. All three are optional."""

import inspect
import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from fsopt.data.dataset import Dataset, take_rows
from fsopt.data.splits import validation_split
from fsopt.learners.introspection import last_step, safe_clone, walk_estimators

_VALIDATION_FRACTION = 0.2  # for early stopping; 0.1 is too noisy on small tables


@dataclass(frozen=True)
class Library:
    """A boosting library's parameter names. Each tuple lists alternatives, and fsopt sets the first."""

    threads: tuple[str, ...]
    verbosity: tuple[str, ...]
    silent: Any  # the value of the first verbosity parameter that turns output off
    early_stopping: tuple[str, ...]
    class_weights: tuple[str, ...]


LIBRARIES = {
    "lightgbm": Library(
        ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads"),
        ("verbose", "verbosity"),
        -1,
        ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
        ("class_weight", "scale_pos_weight", "is_unbalance"),
    ),
    "xgboost": Library(
        ("n_jobs", "nthread"), ("verbosity",), 0, ("early_stopping_rounds",), ("scale_pos_weight",)
    ),
    "catboost": Library(
        ("thread_count",),
        ("logging_level", "verbose", "silent", "verbose_eval"),
        "Silent",
        ("early_stopping_rounds", "od_wait", "od_pval", "use_best_model"),
        ("class_weights", "auto_class_weights", "scale_pos_weight"),
    ),
}


class CodedLabels(ClassifierMixin, BaseEstimator):
    """Label-encodes the target for a classifier that accepts only the labels 0, 1, 2 and so on."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if "eval_set" in params:
            params["eval_set"] = [(Xv, self.classes_.searchsorted(yv)) for Xv, yv in params["eval_set"]]
        self.estimator_ = safe_clone(self.estimator).fit(X, codes, **params)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[np.ravel(self.estimator_.predict(X)).astype(np.intp)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)


def booster_library(estimator: BaseEstimator) -> str | None:
    """The name of the boosting library that defines the estimator's class or a base class, or None."""
    modules = (cls.__module__.partition(".")[0] for cls in type(estimator).__mro__)
    return next((module for module in modules if module in LIBRARIES), None)


def final_booster(model: BaseEstimator) -> BaseEstimator | None:
    """The model's final estimator if that is from a boosting library, else None."""
    last = last_step(model)
    last = getattr(last, "estimator_", last.estimator) if isinstance(last, CodedLabels) else last
    return last if booster_library(last) else None


def limit_threads_and_output(estimator: BaseEstimator, *, one_thread: bool = False) -> None:
    """Make all nested boosters silent, single-threaded and write no files, unless the user set otherwise.

    With `one_thread`, or in a worker process (which has one core), the user's thread count is overridden too.
    """
    one_thread = one_thread or os.environ.get("OMP_NUM_THREADS") == "1"
    for part in walk_estimators(estimator):
        if (name := booster_library(part)) is None:
            continue
        library = LIBRARIES[name]
        if not (threads := _set_keys(part, library.threads)) or one_thread:
            part.set_params(**dict.fromkeys(threads or library.threads[:1], 1))
        if not _set_keys(part, library.verbosity):
            part.set_params(**{library.verbosity[0]: library.silent})
        if name == "catboost" and not _set_keys(part, ("allow_writing_files",)):
            part.set_params(allow_writing_files=False)


def declare_categories(estimator: BaseEstimator, names: list[str]) -> None:
    """Tell the final booster, if any, to treat these columns of category dtype as categorical."""
    booster = final_booster(estimator)
    if booster is None or not names:
        return
    if booster_library(booster) == "xgboost":
        booster.set_params(enable_categorical=True)
    if booster_library(booster) == "lightgbm" and "categorical_feature" in booster.get_params():
        booster.set_params(categorical_feature=None)  # it detects the dtype, and rejects names here
    if booster_library(booster) == "catboost" and booster is estimator:
        texts = booster.get_params().get("text_features") or ()
        booster.set_params(cat_features=tuple(name for name in names if name not in texts))


def with_label_encoding(estimator: BaseEstimator, labels: np.ndarray) -> BaseEstimator:
    """Wrap the last step in `CodedLabels` if it contains XGBoost and the labels are not 0, 1, 2, etc."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        estimator.steps = [*estimator.steps[:-1], (name, with_label_encoding(step, labels))]
        return estimator
    if not (
        is_classifier(estimator) and any(booster_library(p) == "xgboost" for p in walk_estimators(estimator))
    ):
        return estimator
    coded = labels.dtype.kind in "iu" and np.array_equal(known := np.unique(labels), np.arange(len(known)))
    return estimator if coded else CodedLabels(estimator)


def uses_early_stopping(model: BaseEstimator) -> bool:
    """Whether the model ends in a booster that uses early stopping, and so needs a validation set."""
    if (booster := final_booster(model)) is None:
        return False
    params = booster.get_params()
    callbacks = [type(callback).__name__ for callback in params.get("callbacks") or ()]
    keys = LIBRARIES[str(booster_library(booster))].early_stopping
    return "EarlyStopping" in callbacks or any(params.get(key) for key in keys)


def lacks_class_weights(model: BaseEstimator) -> bool:
    """Whether the model ends in a booster that has no class weights set."""
    if (booster := final_booster(model)) is None:
        return False
    return not _set_keys(booster, LIBRARIES[str(booster_library(booster))].class_weights)


def fit_with_early_stopping(model: BaseEstimator, X: Any, data: Dataset) -> None:
    """Fit with a validation set for early stopping. It is split off by group or by time, if there are any."""
    split = validation_split(data, max(1, round(_VALIDATION_FRACTION * data.n_rows)), seed=0)
    unknown = ~np.isin(data.y[split[1]], data.y[split[0]]) & (data.classes is not None)
    train, val = np.union1d(split[0], split[1][unknown]), split[1][~unknown]
    X_train, X_val, y_train = take_rows(X, train), take_rows(X, val), data.labels[train]
    while isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if hasattr(step, "fit_resample"):  # imbalanced-learn's samplers change the training rows only
                X_train, y_train = step.fit_resample(X_train, y_train)
            elif step not in (None, "passthrough"):
                X_train, X_val = step.fit_transform(X_train, y_train), step.transform(X_val)
        model = model.steps[-1][1]
    weights = (None, None) if data.weights is None else (data.weights[train], data.weights[val])
    arguments = _eval_args(final_booster(model), X_val, data.labels[val], weights[1])
    model.fit(X_train, y_train, sample_weight=weights[0], **arguments)


def _eval_args(booster: BaseEstimator, X: Any, y: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """The keyword arguments that pass a validation set to this library's `fit`."""
    name = booster_library(booster)
    if name == "xgboost":
        eval_weights = None if weights is None else [weights]
        return {"eval_set": [(X, y)], "sample_weight_eval_set": eval_weights, "verbose": False}
    if name == "lightgbm":
        has_eval_X = "eval_X" in inspect.signature(booster.fit).parameters  # it deprecates `eval_set`
        rows = {"eval_X": X, "eval_y": y} if has_eval_X else {"eval_set": [(X, y)]}
        return rows | {"eval_sample_weight": None if weights is None else [weights]}
    from catboost import Pool

    types = {k: v for k, v in booster.get_params().items() if k in ("cat_features", "text_features") and v}
    return {"eval_set": Pool(X, y, weight=weights, **types)}


def gain_importances(booster: BaseEstimator) -> np.ndarray:
    """The total split gain per column. By default the libraries count splits or average the gain instead."""
    name = booster_library(booster)
    if name == "lightgbm":
        return np.asarray(booster.booster_.feature_importance("gain"))
    if name == "xgboost" and booster.booster != "gblinear":
        booster.importance_type = "total_gain"
    return np.abs(np.nan_to_num(booster.feature_importances_))


def _set_keys(booster: BaseEstimator, keys: tuple[str, ...]) -> list[str]:
    params = booster.get_params()
    return [key for key in keys if params.get(key) is not None]
