"""How a learner is fitted to a table: the preparation of its columns, then its estimator."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.learners.registry import LearnerKind, kind_of
from fsopt.learners.spec import Learner

Scale = Literal["standard", "unit", "symmetric", "none"]
SCALERS = {
    "standard": [preprocessing.StandardScaler()],
    "unit": [preprocessing.MinMaxScaler()],
    "symmetric": [preprocessing.MinMaxScaler((-1, 1))],
    "none": [],
}
MAX_CATEGORIES = 50  # the rarer categories of a column share one indicator
# Boosting bins a sample of a long table's rows, which may hold no value of a column that is this scarce.
_SCARCE_SHARE = 1 / 2000
_BELOW_ALL = -1e300  # fills such a column's gaps, which a split can then still set apart

# Steps that treat each column alone, so that one fit per fold serves every subset.
_PER_COLUMN = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    SimpleImputer,
)


@dataclass(frozen=True, eq=False)
class Recipe:
    """A learner made ready for one table. Its methods take any of that table's rows and columns."""

    estimator: BaseEstimator
    numeric_steps: list[BaseEstimator]
    # "indicators": a column per category. "codes": the estimator takes a mask of the columns of codes.
    # "own": the estimator is a pipeline that encodes for itself, and gets a DataFrame untouched.
    encoding: Literal["indicators", "codes", "own"]
    balanced: bool = False  # whether the classes have equal weight
    scale_target: bool = False
    prefix: str = ""  # what the user's pipeline puts before the names of the estimator's parameters

    @cached_property
    def kind(self) -> LearnerKind:
        return kind_of(self.estimator)

    @cached_property
    def takes_weights(self) -> bool:
        """Whether the estimator can weight its rows."""
        return has_fit_parameter(_last_step(self.estimator)[1], "sample_weight")

    def fit(self, model: BaseEstimator, X: Any, data: Dataset) -> None:
        """Fit what `pipeline` or `learner` gave to `X`, with the labels and the weights of `data`."""
        weighted = data.weights is not None and self.takes_weights
        weights = {f"{_last_step(model)[0]}sample_weight": data.weights} if weighted else {}
        with empty_columns_allowed():
            model.fit(X, data.labels, **weights)

    def pipeline(self, data: Dataset, params: Mapping[str, Any]) -> Pipeline:
        """An unfitted scikit-learn pipeline for the features of `data`, to fit on `inputs(data)`.

        It fits on `data.frame()` as well, and is then a model that needs nothing from fsopt's readers.
        """
        return Pipeline([("prepare", self.preparation(data)), ("learner", self.learner(data, params))])

    def inputs(self, data: Dataset) -> np.ndarray | pd.DataFrame:
        return data.frame() if self.encoding == "own" else data.X

    def preparation(self, data: Dataset, train: np.ndarray | slice = slice(None)) -> BaseEstimator | str:
        """The unfitted transformer that imputes, scales and encodes, to fit on the rows `train`."""
        if self.encoding == "own":
            return "passthrough"
        numeric = make_pipeline(*clone(self.numeric_steps)) if self.numeric_steps else "passthrough"
        scarce = self._scarce(data, train)
        if not (data.categorical | scarce).any():
            return numeric
        if self.encoding == "codes":
            encoder = preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value",
                unknown_value=np.nan,
                max_categories=getattr(self.estimator, "max_bins", None),  # the rarer ones share a code
            )
        else:
            encoder = preprocessing.OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False
            )
        filler = SimpleImputer(strategy="constant", fill_value=_BELOW_ALL, keep_empty_features=True)
        parts = [
            ("numeric", numeric, ~data.categorical & ~scarce),
            ("scarce", filler, scarce),
            ("categorical", encoder, data.categorical),
        ]
        return ColumnTransformer(
            [(name, step, columns.nonzero()[0].tolist()) for name, step, columns in parts if columns.any()]
        )

    def _scarce(self, data: Dataset, train: np.ndarray | slice) -> np.ndarray:
        """The numeric features with too few values among these rows for the estimator to take as they are."""
        if not self.kind.needs_values or any(map(_fills_nan, self.numeric_steps)):
            return np.zeros(data.n_features, bool)
        return np.asarray(~data.categorical & ((~np.isnan(data.X))[train].mean(axis=0) < _SCARCE_SHARE))

    def prepare(self, data: Dataset, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any, np.ndarray]:
        """Both sides of a split, prepared from the training side, and the feature behind each column."""
        inputs, owners = self.inputs(data), np.lexsort((self._scarce(data, train), data.categorical))
        if self.encoding == "own":
            return inputs.take(train), inputs.take(test), np.arange(data.n_features)
        complete = not np.isnan(data.X).any()  # then an imputer would only take time
        steps = [step for step in self.numeric_steps if not (complete and _fills_nan(step))]
        preparation = replace(self, numeric_steps=steps).preparation(data, train)
        if isinstance(preparation, str):
            return inputs[train], inputs[test], owners
        with empty_columns_allowed():
            X_train, X_test = preparation.fit_transform(inputs[train]), preparation.transform(inputs[test])
        if self.encoding == "indicators" and data.categorical.any():
            found = preparation.named_transformers_["categorical"].categories_
            widths = [min(len(categories), MAX_CATEGORIES) for categories in found]
            owners = owners.repeat([1] * (data.n_features - len(widths)) + widths)
        return X_train, X_test, owners

    def learner(self, data: Dataset, params: Mapping[str, Any]) -> BaseEstimator:
        """The unfitted estimator for the prepared features of `data`, and the classes among its rows."""
        estimator = clone(self.estimator)
        _c_as_alpha(estimator)
        if params:
            estimator.set_params(**{name.removeprefix(self.prefix): value for name, value in params.items()})
            _c_as_alpha(estimator)
        if self.balanced:
            _equalise_priors(estimator, data.y)
        if self.encoding == "codes":
            marked = np.sort(data.categorical).tolist()  # numeric columns lead
            estimator.set_params(**{str(self.kind.categories): marked})
        if self.encoding == "own":
            _narrow(estimator, data.names)
        if self.scale_target:
            scaler = preprocessing.StandardScaler()
            return TransformedTargetRegressor(estimator, transformer=scaler, check_inverse=False)
        return estimator


def make_recipe(learner: Learner, data: Dataset, scale: Scale | None, balanced: bool) -> Recipe:
    """Work out the preparation that `learner` needs and does not do for itself.

    With no `scale`, columns are standardised unless the learner is a pipeline or boosting. `balanced`
    weights the classes wherever the estimator can; `weights_classes` tells whether it could.
    """
    estimator = learner.estimator(data.task)
    if not (is_regressor if data.classes is None else is_classifier)(estimator):
        raise InputError(
            f"learner {learner.label} cannot do {data.task}, the task of {data.name}. "
            "Choose another learner, or set `task`."
        )
    if balanced:
        for part in _parts(estimator):
            if getattr(part, "class_weight", ...) is None:
                part.set_params(class_weight="balanced")
    if not isinstance(estimator, Pipeline):
        imputer = [] if get_tags(estimator).input_tags.allow_nan else [_imputer()]
        kind = kind_of(estimator)
        takes_codes = kind.categories is not None and kind.categories not in learner.chosen(estimator)
        return Recipe(
            estimator,
            imputer + SCALERS[scale or ("standard" if kind.standardise else "none")],
            "codes" if takes_codes else "indicators",
            balanced,
            scale_target=learner.name is not None and data.classes is None and kind.scale_target,
        )
    parts = [type(part).__name__ for part in _parts(estimator)]
    if any(name == "ColumnTransformer" or name.endswith("Encoder") for name in parts):
        _name_columns(estimator, data.names)
        return Recipe(estimator, [], "own", balanced)
    imputer = [] if any(name.endswith("Imputer") for name in parts) else [_imputer()]
    steps = imputer + SCALERS[scale or "none"]
    *front, (last_name, last) = estimator.steps
    if any(type(step) not in _PER_COLUMN or getattr(step, "add_indicator", False) for _, step in front):
        return Recipe(estimator, steps, "indicators", balanced)
    for _, step in front:
        steps.append(step.set_params(keep_empty_features=True) if type(step) is SimpleImputer else step)
    return Recipe(last, steps, "indicators", balanced, prefix=f"{last_name}__")


@contextmanager
def empty_columns_allowed() -> Iterator[None]:
    """Silences the scalers about a column with no value among the training rows. It stays empty."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice|invalid value", RuntimeWarning, "sklearn")
        yield


def weights_classes(estimator: BaseEstimator) -> bool:
    """Whether `class_weight: balanced` has a meaning for this estimator."""
    return any(isinstance(part, GaussianNB) or hasattr(part, "class_weight") for part in _parts(estimator))


def _equalise_priors(estimator: BaseEstimator, y: np.ndarray) -> None:
    """For naive Bayes, equal weight is an equal prior for each class that it is fitted to."""
    for part in _parts(estimator):
        if isinstance(part, GaussianNB) and part.priors is None:
            present = np.count_nonzero(np.bincount(y))
            part.set_params(priors=[1 / present] * present)


def _c_as_alpha(estimator: BaseEstimator) -> None:
    """From 1.10 on, scikit-learn warns of logistic regression's `C`, and wants `alpha`, its inverse."""
    for part in _parts(estimator):
        if hasattr(part, "alpha") and isinstance(getattr(part, "C", None), Real) and part.C > 0:
            declared = inspect.signature(type(part)).parameters.get("C")
            if declared is not None and declared.default == "deprecated":
                part.set_params(alpha=1 / part.C, C="deprecated")


def _last_step(model: BaseEstimator) -> tuple[str, BaseEstimator]:
    """The estimator at the end of any pipelines, and what goes before the names of its parameters."""
    if not isinstance(model, Pipeline):
        return "", model
    name, step = model.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last


def _imputer() -> SimpleImputer:
    return SimpleImputer(keep_empty_features=True)


def _fills_nan(step: BaseEstimator) -> bool:
    return isinstance(step, SimpleImputer) and step.missing_values is np.nan


def _parts(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """The estimator and every estimator inside it."""
    yield estimator
    yield from (value for value in estimator.get_params().values() if isinstance(value, BaseEstimator))


def first_column_transformer(estimator: BaseEstimator) -> ColumnTransformer | None:
    """The ColumnTransformer that sees the table's own columns; later ones see its output."""
    return next((part for part in _parts(estimator) if isinstance(part, ColumnTransformer)), None)


def _name_columns(estimator: BaseEstimator, names: list[str]) -> None:
    """Rewrite a ColumnTransformer's positions, slices and masks as names, which hold in any subset."""
    if (transformer := first_column_transformer(estimator)) is None:
        return
    table = pd.Series(names, index=names)

    def named(columns: Any) -> Any:
        if callable(columns):
            return columns
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns).tolist()
        try:
            found = (table.loc if any(isinstance(key, str) for key in keys) else table.iloc)[columns]
        except (KeyError, IndexError) as error:
            raise InputError(f"the learner's ColumnTransformer asks for a missing column: {error}") from error
        return found if isinstance(found, str) else found.tolist()

    transformer.transformers = [
        (name, step, named(columns)) for name, step, columns in transformer.transformers
    ]


def _narrow(estimator: BaseEstimator, names: list[str]) -> None:
    """Take the columns that are not in `names` out of the estimator's ColumnTransformer."""
    if (transformer := first_column_transformer(estimator)) is None:
        return
    present = set(names)

    def narrowed(columns: Any) -> Any:
        if isinstance(columns, str):
            return columns if columns in present else []
        return columns if callable(columns) else [name for name in columns if name in present]

    transformer.transformers = [(name, step, narrowed(cols)) for name, step, cols in transformer.transformers]
