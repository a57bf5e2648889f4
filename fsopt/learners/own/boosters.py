"""LightGBM, XGBoost and CatBoost, where they depart from scikit-learn's habits. None is imported here."""

import inspect
import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from fsopt.data.dataset import Dataset, rows_of
from fsopt.data.splits import validation_split
from fsopt.learners.parts import fresh, last_step, parts

_WATCHED_SHARE = 0.2  # of the training rows; a tenth is too noisy to stop by on small tables


@dataclass(frozen=True)
class Library:
    """A library's names for the same few parameters. Of several for one, fsopt sets the first."""

    threads: tuple[str, ...]
    verbosity: tuple[str, ...]
    silent: Any  # the value of the first of those that prints nothing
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
    """A classifier for any labels, from one that takes only 0, 1, 2 and so on."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if "eval_set" in params:
            params["eval_set"] = [(rows, self.classes_.searchsorted(b)) for rows, b in params["eval_set"]]
        self.estimator_ = fresh(self.estimator).fit(X, codes, **params)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[np.ravel(self.estimator_.predict(X)).astype(np.intp)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)


def booster_library(estimator: BaseEstimator) -> str | None:
    """The library that an estimator's class, or one of its bases, comes from."""
    modules = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((module for module in modules if module in LIBRARIES), None)


def final_booster(model: BaseEstimator) -> BaseEstimator | None:
    """The booster that ends a model, if one does."""
    last = last_step(model)
    last = getattr(last, "estimator_", last.estimator) if isinstance(last, CodedLabels) else last
    return last if booster_library(last) else None


def tamed(estimator: BaseEstimator, labels: np.ndarray) -> BaseEstimator:
    """The estimator, ready to be fitted to these labels many times over."""
    rein_in(estimator)
    return _with_any_labels(estimator, labels)


def rein_in(estimator: BaseEstimator, *, one_thread: bool = False) -> None:
    """Make its boosters print nothing, write no files and use one thread, unless they were told otherwise.

    A worker process, which has one core, grants no more threads even then.
    """
    one_thread = one_thread or os.environ.get("OMP_NUM_THREADS") == "1"
    for part in parts(estimator):
        if (name := booster_library(part)) is None:
            continue
        library = LIBRARIES[name]
        if not (threads := _set_among(part, library.threads)) or one_thread:
            part.set_params(**dict.fromkeys(threads or library.threads[:1], 1))
        if not _set_among(part, library.verbosity):
            part.set_params(**{library.verbosity[0]: library.silent})
        if name == "catboost" and not _set_among(part, ("allow_writing_files",)):
            part.set_params(allow_writing_files=False)


def declare_categories(estimator: BaseEstimator, names: list[str]) -> None:
    """Have a final booster take these columns, of pandas' category type, as categories."""
    booster = final_booster(estimator)
    if booster is None or not names:
        return
    if booster_library(booster) == "xgboost":
        booster.set_params(enable_categorical=True)
    if booster_library(booster) == "lightgbm" and "categorical_feature" in booster.get_params():
        booster.set_params(categorical_feature=None)  # it goes by the type, and cannot take names
    if booster_library(booster) == "catboost" and booster is estimator:
        texts = booster.get_params().get("text_features") or ()
        booster.set_params(cat_features=tuple(name for name in names if name not in texts))


def _with_any_labels(estimator: BaseEstimator, labels: np.ndarray) -> BaseEstimator:
    """The estimator, with its last step wrapped if that holds a booster which cannot take these labels."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        estimator.steps = [*estimator.steps[:-1], (name, _with_any_labels(step, labels))]
        return estimator
    if not (is_classifier(estimator) and any(booster_library(p) == "xgboost" for p in parts(estimator))):
        return estimator
    coded = labels.dtype.kind in "iu" and np.array_equal(known := np.unique(labels), np.arange(len(known)))
    return estimator if coded else CodedLabels(estimator)


def stops_early(model: BaseEstimator) -> bool:
    """Whether the model ends in a booster that needs rows to watch while it is fitted."""
    if (booster := final_booster(model)) is None:
        return False
    params = booster.get_params()
    callbacks = [type(callback).__name__ for callback in params.get("callbacks") or ()]
    keys = LIBRARIES[str(booster_library(booster))].early_stopping
    return "EarlyStopping" in callbacks or any(params.get(key) for key in keys)


def lacks_class_weights(model: BaseEstimator) -> bool:
    """Whether the model ends in a booster that has been given no weights for the classes."""
    booster = final_booster(model)
    return booster is not None and not _set_among(
        booster, LIBRARIES[str(booster_library(booster))].class_weights
    )


def fit_stopping_early(model: BaseEstimator, X: Any, data: Dataset) -> None:
    """Fit on most of the rows, and stop by the rest: whole groups, or the latest rows, as in any split."""
    split = validation_split(data, max(1, round(_WATCHED_SHARE * data.n_rows)), seed=0)
    unknown = ~np.isin(data.y[split[1]], data.y[split[0]]) & (data.classes is not None)
    train, watched = np.union1d(split[0], split[1][unknown]), split[1][~unknown]
    X_train, X_watched, y_train = rows_of(X, train), rows_of(X, watched), data.labels[train]
    while isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if hasattr(step, "fit_resample"):  # imbalanced-learn's samplers change the training rows only
                X_train, y_train = step.fit_resample(X_train, y_train)
            elif step not in (None, "passthrough"):
                X_train, X_watched = step.fit_transform(X_train, y_train), step.transform(X_watched)
        model = model.steps[-1][1]
    weights = (None, None) if data.weights is None else (data.weights[train], data.weights[watched])
    arguments = _watching(final_booster(model), X_watched, data.labels[watched], weights[1])
    model.fit(X_train, y_train, sample_weight=weights[0], **arguments)


def _watching(booster: BaseEstimator, X: Any, y: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """The arguments of `fit` that give it rows to stop early by."""
    name = booster_library(booster)
    if name == "xgboost":
        each = None if weights is None else [weights]
        return {"eval_set": [(X, y)], "sample_weight_eval_set": each, "verbose": False}
    if name == "lightgbm":
        newer = "eval_X" in inspect.signature(booster.fit).parameters  # which warns of `eval_set`
        rows = {"eval_X": X, "eval_y": y} if newer else {"eval_set": [(X, y)]}
        return rows | {"eval_sample_weight": None if weights is None else [weights]}
    from catboost import Pool

    kinds = {k: v for k, v in booster.get_params().items() if k in ("cat_features", "text_features") and v}
    return {"eval_set": Pool(X, y, weight=weights, **kinds)}


def gains(booster: BaseEstimator) -> np.ndarray:
    """What each column's splits are worth. The libraries' defaults count splits, or average over them."""
    name = booster_library(booster)
    if name == "lightgbm":
        return np.asarray(booster.booster_.feature_importance("gain"))
    if name == "xgboost" and booster.booster != "gblinear":
        booster.importance_type = "total_gain"
    return np.abs(np.nan_to_num(booster.feature_importances_))


def _set_among(booster: BaseEstimator, keys: tuple[str, ...]) -> list[str]:
    params = booster.get_params()
    return [key for key in keys if params.get(key) is not None]
