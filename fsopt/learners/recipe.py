"""The preprocessing (imputation, encoding, scaling) and the estimator that make up a learner's pipeline."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.data.dataset import Dataset, take_rows
from fsopt.errors import InputError
from fsopt.learners.external import boosters
from fsopt.learners.external.column_remapping import (
    CATEGORICAL_PARAMS,
    ColumnView,
    listed_columns,
    refers_to_columns,
    remap_columns,
)
from fsopt.learners.external.frames import TypedFrame, safe_name
from fsopt.learners.external.input_formats import (
    Encoding,
    InputFormat,
    has_encoder,
    input_tags,
    per_column_steps,
)
from fsopt.learners.introspection import (
    convert_c_to_alpha,
    last_step,
    safe_clone,
    sample_weight_key,
    use_ovr_decisions,
    walk_estimators,
)
from fsopt.learners.registry import LearnerKind, kind_of
from fsopt.learners.spec import Learner

Scale = Literal["standard", "unit", "symmetric", "none"]
SCALERS = {
    "standard": [preprocessing.StandardScaler()],
    "unit": [preprocessing.MinMaxScaler()],
    "symmetric": [preprocessing.MinMaxScaler((-1, 1))],
    "none": [],
}
_IMPUTER = SimpleImputer(keep_empty_features=True)
MAX_CATEGORIES = 50  # one-hot columns per feature; the least frequent categories share the last one
# Gradient boosting computes its bins from a sample of a large table's rows. If a column has a smaller share
# of non-missing values than this, the sample may contain none of them, and the fit would fail.
MIN_OBSERVED_SHARE = 1 / 2000
_BELOW_ALL = -1e300  # imputed in such a column, so that a split can still isolate the missing values
# A target outside the scales that this sets is standardised for trees. They treat a variance under 2e-16, or
# negligible next to the squared mean, as zero; and gradient boosting's float32 sums can overflow.
_SAFE_SCALE = 1e5


@dataclass(frozen=True, eq=False)
class Recipe:
    """A learner's preprocessing and estimator for one table. Methods accept any of its rows and columns."""

    estimator: BaseEstimator
    numeric_steps: list[BaseEstimator]
    encoding: Encoding
    balanced: bool = False  # whether the classes are weighted equally
    scale_target: bool = False
    prefix: str = ""  # the `step__` prefix of the estimator's parameters in the user's pipeline
    typed_frame: bool = False  # with the encoding "native": whether a `TypedFrame` converts the table
    column_view: ColumnView | None = None  # the table's columns, if the estimator's parameters refer to any

    @cached_property
    def kind(self) -> LearnerKind:
        return kind_of(self.estimator)

    @cached_property
    def takes_weights(self) -> bool:
        """Whether the estimator accepts sample weights."""
        return sample_weight_key(self.estimator) is not None

    def fit(self, model: BaseEstimator, X: Any, data: Dataset) -> None:
        """Fit a model from `pipeline` or `learner` to `X`, with the labels and sample weights of `data`."""
        weights = data.weights if self.takes_weights else None
        if self.balanced and boosters.lacks_class_weights(model):
            weights = compute_sample_weight("balanced", data.y) * (1 if weights is None else weights)
        if weights is not None and isinstance(last_step(model), SVC | NuSVC):
            # libsvm builds a corrupt model if all rows of a class have weight 0, so drop such classes.
            rows = np.bincount(data.y, weights)[data.y].nonzero()[0]
            X, data, weights = take_rows(X, rows), replace(data, y=data.y[rows]), weights[rows]
        with ignore_empty_column_warnings():
            if boosters.uses_early_stopping(model):
                boosters.fit_with_early_stopping(model, X, replace(data, weights=weights))
            else:
                by_row: dict[str, Any] = {} if weights is None else {str(sample_weight_key(model)): weights}
                if self.kind.takes_raw_table:  # it cross-validates within `fit`
                    prefix = "learner__" if isinstance(model, Pipeline) else ""
                    by_row |= {f"{prefix}groups": data.groups, f"{prefix}times": data.times}
                model.fit(X, data.labels, **by_row)

    def pipeline(self, data: Dataset, params: Mapping[str, Any]) -> Pipeline:
        """An unfitted scikit-learn pipeline for the features of `data`, to be fitted on `inputs(data)`.

        It can also be fitted on `data.frame()`, which gives a model that works without fsopt's file readers.
        """
        return Pipeline([("prepare", self.preprocessor(data)), ("learner", self.learner(data, params))])

    def fitted(self, data: Dataset, params: Mapping[str, Any], *, named: bool = False) -> Pipeline:
        """Build the pipeline and fit it on `inputs(data)`, or on the DataFrame `data.frame()` if `named`."""
        model = self.pipeline(data, params)
        self.fit(model, data.frame() if named else self.inputs(data), data)
        return model

    def inputs(self, data: Dataset) -> Any:
        if self.encoding != "native":
            return data.X
        return data.frame() if self.typed_frame or data.original_X is None else data.original_X

    def preprocessor(self, data: Dataset, train: np.ndarray | slice = slice(None)) -> BaseEstimator | str:
        """The unfitted transformer that imputes, scales and encodes. It is to be fitted on rows `train`."""
        numeric = make_pipeline(*clone(self.numeric_steps)) if self.numeric_steps else "passthrough"
        if self.typed_frame:
            return TypedFrame(
                self._categorical_names(data),
                None if isinstance(numeric, str) else numeric,
                most=getattr(self.estimator, "max_bins", None),
                as_text=boosters.booster_library(self.estimator) == "catboost",
                rename=self._needs_safe_names,
            )
        if self.encoding == "native" or self.kind.takes_raw_table:
            return "passthrough"
        nearly_empty = self._nearly_empty(data, train)
        if not (data.categorical | nearly_empty).any():
            return numeric
        if self.encoding == "codes":
            encoder = preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value",
                unknown_value=np.nan,
                max_categories=getattr(self.estimator, "max_bins", None),  # rarer categories share a code
            )
        else:
            encoder = preprocessing.OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False
            )
        imputer = SimpleImputer(strategy="constant", fill_value=_BELOW_ALL, keep_empty_features=True)
        steps = [
            ("numeric", numeric, ~data.categorical & ~nearly_empty),
            ("scarce", imputer, nearly_empty),
            ("categorical", encoder, data.categorical),
        ]
        return ColumnTransformer(
            [(name, step, columns.nonzero()[0].tolist()) for name, step, columns in steps if columns.any()]
        )

    def _categorical_names(self, data: Dataset) -> list[str]:
        """The features that are categorical in the table, or that the estimator's parameters declare so."""
        listed = (
            listed_columns(self.estimator, CATEGORICAL_PARAMS, self.column_view.whole or ())
            if self.column_view
            else ()
        )
        return [f.name for f in data.features if f.kind == "categorical" or f.name in listed]

    @cached_property
    def _needs_safe_names(self) -> bool:
        return self.typed_frame and boosters.booster_library(self.estimator) is not None

    def _nearly_empty(self, data: Dataset, train: np.ndarray | slice) -> np.ndarray:
        """Mask of the numeric features that have too few non-missing training values for the estimator."""
        if not self.kind.rejects_all_nan or any(map(_fills_nan, self.numeric_steps)):
            return np.zeros(data.n_features, bool)
        return np.asarray(~data.categorical & ((~np.isnan(data.X))[train].mean(axis=0) < MIN_OBSERVED_SHARE))

    def prepare(self, data: Dataset, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any, np.ndarray]:
        """Fit the preprocessing on `train`. Returns X_train, X_test and each column's feature index."""
        inputs = self.inputs(data)
        if self.encoding == "native" or self.kind.takes_raw_table:
            feature_of = np.arange(data.n_features)
        else:
            feature_of = np.lexsort((self._nearly_empty(data, train), data.categorical))
        X_train, X_test = take_rows(inputs, train), take_rows(inputs, test)
        complete = not np.isnan(data.X).any()  # then the imputer is skipped, to save time
        steps = [step for step in self.numeric_steps if not (complete and _fills_nan(step))]
        preparation = replace(self, numeric_steps=steps).preprocessor(data, train)
        if isinstance(preparation, str):
            return X_train, X_test, feature_of
        with ignore_empty_column_warnings():
            X_train, X_test = preparation.fit_transform(X_train), preparation.transform(X_test)
        if self.encoding == "indicators" and data.categorical.any():
            all_categories = preparation.named_transformers_["categorical"].categories_
            widths = [min(len(categories), MAX_CATEGORIES) for categories in all_categories]
            feature_of = feature_of.repeat([1] * (data.n_features - len(widths)) + widths)
        return X_train, X_test, feature_of

    def learner(self, data: Dataset, params: Mapping[str, Any]) -> BaseEstimator:
        """The unfitted estimator, set up for the preprocessed features and the classes of `data`."""
        estimator = safe_clone(self.estimator)
        convert_c_to_alpha(estimator)
        if params:
            estimator.set_params(**{name.removeprefix(self.prefix): value for name, value in params.items()})
            convert_c_to_alpha(estimator)
        if self.balanced:
            _equalise_priors(estimator, data.y)
        if self.encoding == "codes":
            # Preprocessing puts the numeric columns first.
            categorical = data.categorical if self.kind.takes_raw_table else np.sort(data.categorical)
            estimator.set_params(**{str(self.kind.categories): categorical.tolist()})
        rename = safe_name if self._needs_safe_names else str
        if self.column_view is not None:
            absent = set(self.column_view.absent).difference(data.names)
            remap_columns(
                estimator, replace(self.column_view, subset=data.names, absent=absent, rename=rename)
            )
        if self.typed_frame and (names := self._categorical_names(data)):
            if hasattr(estimator, "categorical_features"):
                estimator.set_params(categorical_features=names)
            else:
                boosters.declare_categories(estimator, list(map(rename, names)))
        if self.scale_target:
            scaler = preprocessing.StandardScaler()
            return TransformedTargetRegressor(estimator, transformer=scaler, check_inverse=False)
        if not self._has_booster:
            return estimator
        boosters.limit_threads_and_output(estimator)
        return boosters.with_label_encoding(estimator, data.labels)

    @cached_property
    def _has_booster(self) -> bool:
        return any(map(boosters.booster_library, walk_estimators(self.estimator)))


def make_recipe(learner: Learner, data: Dataset, scale: Scale | None, balanced: bool) -> Recipe:
    """Work out which preprocessing `learner` needs and does not do itself.

    An external estimator needs its input format set first, by `with_input_format`. If `scale` is None, only
    the named learners that need it get standardised columns. `balanced` weights the classes equally if the
    estimator supports that, which `supports_class_weight` tells.
    """
    fmt = learner.input_format
    estimator = learner.estimator(data.task) if fmt is None else safe_clone(fmt.estimator)
    if not (is_regressor if data.classes is None else is_classifier)(estimator):
        raise InputError(
            f"learner {learner.label} cannot do {data.task}, the task of {data.name}. "
            "Choose another learner, or set `task`."
        )
    use_ovr_decisions(estimator)
    if fmt is not None:
        recipe = _external_recipe(fmt, estimator, scale or "none")
    else:
        kind = kind_of(estimator)
        imputer = [] if input_tags(estimator).allow_nan else [_IMPUTER]
        takes_codes = kind.categories is not None and kind.categories not in learner.explicit_params(
            estimator
        )
        recipe = Recipe(
            estimator,
            imputer + SCALERS[scale or ("standard" if kind.standardise else "none")],
            "codes" if takes_codes else "indicators",
            scale_target=data.classes is None
            and (kind.scale_target or _has_extreme_scale(estimator, data.y)),
        )
    for part in walk_estimators(recipe.estimator) if balanced else ():
        if getattr(part, "class_weight", ...) is None and not boosters.booster_library(part):
            part.set_params(class_weight="balanced")
    return replace(recipe, balanced=balanced)


def _has_extreme_scale(estimator: BaseEstimator, y: np.ndarray) -> bool:
    is_safe = max(1, abs(y.mean())) / _SAFE_SCALE < y.std() < _SAFE_SCALE**3
    return hasattr(estimator, "min_samples_leaf") and not is_safe


def _external_recipe(fmt: InputFormat, estimator: BaseEstimator, scale: Scale) -> Recipe:
    steps = [_IMPUTER] * fmt.impute + ([] if has_encoder(estimator) else SCALERS[scale])
    view = (
        ColumnView(fmt.columns, None, (*fmt.columns, *fmt.ignored)) if refers_to_columns(estimator) else None
    )
    if fmt.encoding == "native":
        return Recipe(
            estimator, steps, "native", typed_frame=fmt.typed_frame or bool(steps), column_view=view
        )
    leading, last = per_column_steps(estimator)
    for step in leading:
        steps.append(step.set_params(keep_empty_features=True) if type(step) is SimpleImputer else step)
    prefix = "" if last is estimator else f"{estimator.steps[-1][0]}__"
    return Recipe(last, steps, fmt.encoding, prefix=prefix, column_view=view)


@contextmanager
def ignore_empty_column_warnings() -> Iterator[None]:
    """Silence the scalers' warnings about a column that is all NaN in the training rows. It stays NaN."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice|invalid value", RuntimeWarning, "sklearn")
        yield


def supports_class_weight(estimator: BaseEstimator) -> bool:
    """Whether `class_weight: balanced` can be applied to this estimator."""
    return boosters.final_booster(estimator) is not None or any(
        isinstance(part, GaussianNB) or hasattr(part, "class_weight") for part in walk_estimators(estimator)
    )


def _equalise_priors(estimator: BaseEstimator, y: np.ndarray) -> None:
    """Balance the classes for naive Bayes, by giving each class in `y` the same prior."""
    for part in walk_estimators(estimator):
        if isinstance(part, GaussianNB) and part.priors is None:
            present = np.count_nonzero(np.bincount(y))
            part.set_params(priors=[1 / present] * present)


def _fills_nan(step: BaseEstimator) -> bool:
    return isinstance(step, SimpleImputer) and step.missing_values is np.nan
