"""How a learner is fitted to a table: the preparation of its columns, then its estimator."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.data.dataset import Dataset, rows_of
from fsopt.errors import InputError
from fsopt.learners.own import boosters
from fsopt.learners.own.forms import Encoding, Form, encodes, input_tags, per_column_steps
from fsopt.learners.own.frames import TypedFrame, safe_name
from fsopt.learners.own.narrowing import CATEGORIES, View, listed_columns, names_columns, narrow
from fsopt.learners.parts import c_as_alpha, fresh, last_step, parts, weights_key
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
SCARCE_SHARE = 1 / 2000
# Trees take a variance under 2e-16, or lost beside the squared mean, for none. Boosting sums in float32.
_USUAL_SPREAD = 1e5
_BELOW_ALL = -1e300  # fills such a column's gaps, which a split can then still set apart


@dataclass(frozen=True, eq=False)
class Recipe:
    """A learner made ready for one table. Its methods take any of that table's rows and columns."""

    estimator: BaseEstimator
    numeric_steps: list[BaseEstimator]
    encoding: Encoding
    balanced: bool = False  # whether the classes have equal weight
    scale_target: bool = False
    prefix: str = ""  # what the user's pipeline puts before the names of the estimator's parameters
    typed: bool = False  # with the encoding "own": whether a `TypedFrame` prepares the table
    whole: View | None = None  # the table's columns, if the estimator's parameters speak of them

    @cached_property
    def kind(self) -> LearnerKind:
        return kind_of(self.estimator)

    @cached_property
    def takes_weights(self) -> bool:
        """Whether the estimator can weight its rows."""
        return weights_key(self.estimator) is not None

    def fit(self, model: BaseEstimator, X: Any, data: Dataset) -> None:
        """Fit what `pipeline` or `learner` gave to `X`, with the labels and the weights of `data`."""
        weights = data.weights if self.takes_weights else None
        if self.balanced and boosters.lacks_class_weights(model):
            weights = compute_sample_weight("balanced", data.y) * (1 if weights is None else weights)
        if weights is not None and isinstance(last_step(model), SVC | NuSVC):
            # libsvm garbles its model if it is given a class whose rows all have the weight 0.
            rows = np.bincount(data.y, weights)[data.y].nonzero()[0]
            X, data, weights = rows_of(X, rows), replace(data, y=data.y[rows]), weights[rows]
        with empty_columns_allowed():
            if boosters.stops_early(model):
                boosters.fit_stopping_early(model, X, replace(data, weights=weights))
            else:
                model.fit(X, data.labels, **{} if weights is None else {str(weights_key(model)): weights})

    def pipeline(self, data: Dataset, params: Mapping[str, Any]) -> Pipeline:
        """An unfitted scikit-learn pipeline for the features of `data`, to fit on `inputs(data)`.

        It fits on `data.frame()` as well, and is then a model that needs nothing from fsopt's readers.
        """
        return Pipeline([("prepare", self.preparation(data)), ("learner", self.learner(data, params))])

    def fitted(self, data: Dataset, params: Mapping[str, Any], *, named: bool = False) -> Pipeline:
        """The pipeline, fitted to `inputs(data)` or, if `named`, to `data.frame()`."""
        model = self.pipeline(data, params)
        X = data.frame() if named else self.inputs(data)
        if not self.kind.blends:
            self.fit(model, X, data)
            return model
        # The blend makes way for the plain scikit-learn model that it assembles, which takes no frame.
        if named and model[0] == "passthrough":
            model.set_params(prepare=make_column_transformer(("passthrough", list(range(data.n_features)))))
        self.fit(model, X, data)
        return model.set_params(learner=model[-1].plain_)

    def inputs(self, data: Dataset) -> Any:
        if self.encoding != "own":
            return data.X
        return data.frame() if self.typed or data.given is None else data.given

    def preparation(self, data: Dataset, train: np.ndarray | slice = slice(None)) -> BaseEstimator | str:
        """The unfitted transformer that imputes, scales and encodes, to fit on the rows `train`."""
        numeric = make_pipeline(*clone(self.numeric_steps)) if self.numeric_steps else "passthrough"
        if self.encoding == "own":
            return self._typed_frame(data, numeric) if self.typed else "passthrough"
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

    def _typed_frame(self, data: Dataset, numeric: BaseEstimator | str) -> TypedFrame:
        return TypedFrame(
            self._categories(data),
            None if isinstance(numeric, str) else numeric,
            most=getattr(self.estimator, "max_bins", None),
            as_text=boosters.booster_library(self.estimator) == "catboost",
            rename=self._renames,
        )

    def _categories(self, data: Dataset) -> list[str]:
        """The features that the table, or a parameter of the estimator, says are categories."""
        listed = listed_columns(self.estimator, CATEGORIES, self.whole.whole or ()) if self.whole else ()
        return [f.name for f in data.features if f.kind == "categorical" or f.name in listed]

    @cached_property
    def _renames(self) -> bool:
        return self.typed and boosters.booster_library(self.estimator) is not None

    def _scarce(self, data: Dataset, train: np.ndarray | slice) -> np.ndarray:
        """The numeric features with too few values among these rows for the estimator to take as they are."""
        if not self.kind.needs_values or self.encoding == "own" or any(map(_fills_nan, self.numeric_steps)):
            return np.zeros(data.n_features, bool)
        return np.asarray(~data.categorical & ((~np.isnan(data.X))[train].mean(axis=0) < SCARCE_SHARE))

    def prepare(self, data: Dataset, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any, np.ndarray]:
        """Both sides of a split, prepared from the training side, and the feature behind each column."""
        inputs, owners = self.inputs(data), np.lexsort((self._scarce(data, train), data.categorical))
        owners = np.arange(data.n_features) if self.encoding == "own" else owners
        X_train, X_test = rows_of(inputs, train), rows_of(inputs, test)
        complete = not np.isnan(data.X).any()  # then an imputer would only take time
        steps = [step for step in self.numeric_steps if not (complete and _fills_nan(step))]
        preparation = replace(self, numeric_steps=steps).preparation(data, train)
        if isinstance(preparation, str):
            return X_train, X_test, owners
        with empty_columns_allowed():
            X_train, X_test = preparation.fit_transform(X_train), preparation.transform(X_test)
        if self.encoding == "indicators" and data.categorical.any():
            found = preparation.named_transformers_["categorical"].categories_
            widths = [min(len(categories), MAX_CATEGORIES) for categories in found]
            owners = owners.repeat([1] * (data.n_features - len(widths)) + widths)
        return X_train, X_test, owners

    def learner(self, data: Dataset, params: Mapping[str, Any]) -> BaseEstimator:
        """The unfitted estimator for the prepared features of `data`, and the classes among its rows."""
        estimator = fresh(self.estimator)
        c_as_alpha(estimator)
        if params:
            estimator.set_params(**{name.removeprefix(self.prefix): value for name, value in params.items()})
            c_as_alpha(estimator)
        if self.balanced:
            _equalise_priors(estimator, data.y)
        if self.encoding == "codes":
            marked = np.sort(data.categorical).tolist()  # numeric columns lead
            estimator.set_params(**{str(self.kind.categories): marked})
        if self.whole is not None:
            absent = set(self.whole.absent).difference(data.names)
            rename = safe_name if self._renames else str
            narrow(estimator, replace(self.whole, subset=data.names, absent=absent, rename=rename))
        if self.typed:
            _declare_categories(estimator, self._categories(data), renamed=self._renames)
        if self.scale_target:
            scaler = preprocessing.StandardScaler()
            return TransformedTargetRegressor(estimator, transformer=scaler, check_inverse=False)
        return boosters.tamed(estimator, data.labels) if self._has_booster else estimator

    @cached_property
    def _has_booster(self) -> bool:
        return any(map(boosters.booster_library, parts(self.estimator)))


def make_recipe(learner: Learner, data: Dataset, scale: Scale | None, balanced: bool) -> Recipe:
    """Work out the preparation that `learner` needs and does not do for itself.

    A user's own estimator brings its form, from `own.trial.with_form`. With no `scale`, columns are
    standardised only for the named learners that need it. `balanced` weights the classes wherever the
    estimator can; `weights_classes` tells whether it could.
    """
    estimator = learner.estimator(data.task) if learner.form is None else fresh(learner.form.estimator)
    if not (is_regressor if data.classes is None else is_classifier)(estimator):
        raise InputError(
            f"learner {learner.label} cannot do {data.task}, the task of {data.name}. "
            "Choose another learner, or set `task`."
        )
    if learner.form is not None:
        recipe = _own_recipe(learner.form, estimator, scale or "none")
    else:
        kind = kind_of(estimator)
        imputer = [] if input_tags(estimator).allow_nan else [_imputer()]
        takes_codes = kind.categories is not None and kind.categories not in learner.chosen(estimator)
        recipe = Recipe(
            estimator,
            imputer + SCALERS[scale or ("standard" if kind.standardise else "none")],
            "codes" if takes_codes else "indicators",
            scale_target=data.classes is None and (kind.scale_target or _needs_other_unit(estimator, data.y)),
        )
    for part in parts(recipe.estimator) if balanced else ():
        if getattr(part, "class_weight", ...) is None and not boosters.booster_library(part):
            part.set_params(class_weight="balanced")
    return replace(recipe, balanced=balanced)


def _needs_other_unit(estimator: BaseEstimator, y: np.ndarray) -> bool:
    usual = max(1, abs(y.mean())) / _USUAL_SPREAD < y.std() < _USUAL_SPREAD**3
    return hasattr(estimator, "min_samples_leaf") and not usual


def _own_recipe(form: Form, estimator: BaseEstimator, scale: Scale) -> Recipe:
    steps = [_imputer()] * form.filled + ([] if encodes(estimator) else SCALERS[scale])
    whole = View(form.columns, None, (*form.columns, *form.ignored)) if names_columns(estimator) else None
    if form.encoding == "own":
        return Recipe(estimator, steps, "own", typed=form.typed or bool(steps), whole=whole)
    front, last = per_column_steps(estimator)
    for step in front:
        steps.append(step.set_params(keep_empty_features=True) if type(step) is SimpleImputer else step)
    prefix = "" if last is estimator else f"{estimator.steps[-1][0]}__"
    return Recipe(last, steps, form.encoding, prefix=prefix, whole=whole)


def _declare_categories(estimator: BaseEstimator, names: list[str], *, renamed: bool) -> None:
    """Have the estimator take the category columns of a `TypedFrame` as such."""
    if names and hasattr(estimator, "categorical_features"):
        estimator.set_params(categorical_features=names)
    elif names:
        boosters.declare_categories(estimator, list(map(safe_name, names)) if renamed else names)


@contextmanager
def empty_columns_allowed() -> Iterator[None]:
    """Silences the scalers about a column with no value among the training rows. It stays empty."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice|invalid value", RuntimeWarning, "sklearn")
        yield


def weights_classes(estimator: BaseEstimator) -> bool:
    """Whether `class_weight: balanced` has a meaning for this estimator."""
    return boosters.final_booster(estimator) is not None or any(
        isinstance(part, GaussianNB) or hasattr(part, "class_weight") for part in parts(estimator)
    )


def _equalise_priors(estimator: BaseEstimator, y: np.ndarray) -> None:
    """For naive Bayes, equal weight is an equal prior for each class that it is fitted to."""
    for part in parts(estimator):
        if isinstance(part, GaussianNB) and part.priors is None:
            present = np.count_nonzero(np.bincount(y))
            part.set_params(priors=[1 / present] * present)


def _imputer() -> SimpleImputer:
    return SimpleImputer(keep_empty_features=True)


def _fills_nan(step: BaseEstimator) -> bool:
    return isinstance(step, SimpleImputer) and step.missing_values is np.nan
