"""The input formats in which a table can be passed to an external estimator, such as DataFrame or matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import InputTags, get_tags

from fsopt.data.dataset import Dataset
from fsopt.learners.external.boosters import booster_library
from fsopt.learners.external.column_remapping import (
    CATEGORICAL_PARAMS,
    column_params,
    listed_columns,
    refers_to_columns,
)
from fsopt.learners.introspection import last_step, library_of, safe_clone, sub_estimators, walk_estimators
from fsopt.learners.registry import kind_of

# "indicators": one-hot encoding. "codes": ordinal encoding, and the estimator gets a mask of those columns.
# "native": no encoding. The estimator gets the table as the user gave it, and handles categories itself.
Encoding = Literal["indicators", "codes", "native"]

# Transformers that treat each column independently, so that one fit per fold serves every subset.
_PER_COLUMN = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    SimpleImputer,
)


@dataclass(frozen=True, eq=False)
class InputFormat:
    """An external estimator, and how a table is converted before it is passed to that estimator."""

    estimator: BaseEstimator
    encoding: Encoding
    impute: bool = False  # whether missing numeric values are imputed
    typed_frame: bool = False  # with the encoding "native": whether a `TypedFrame` converts the table
    columns: Sequence[str] = ()  # the columns that indices in the estimator's parameters refer to
    ignored: Sequence[str] = ()  # columns that fsopt ignores, but which its parameters may name


def candidate_formats(estimator: BaseEstimator, data: Dataset, columns: Sequence[str]) -> list[InputFormat]:
    """The formats to try, least converted first. There is only one if the estimator's tags settle it."""
    as_given = InputFormat(estimator, "native", columns=columns, ignored=data.ignored)
    matrix = replace(as_given, encoding="indicators", impute=not _allows_nan(estimator))
    if ordinal := _ordinal_format(as_given, data):
        return [ordinal]
    leading, last = per_column_steps(estimator)
    sparse = issparse(data.original_X) and input_tags(estimator).sparse
    if kind_of(last).kernel and not column_params(last) and (leading or not data.categorical.any()):
        return [matrix]
    if not sub_estimators(last) and not _may_need_dataframe(last):  # plain scikit-learn: a matrix will do
        return [as_given if sparse and not leading and kind_of(last).kernel is None else matrix]

    impute_options = [False, True] if np.isnan(data.X).any() else [matrix.impute]
    matrices = [replace(matrix, impute=impute) for impute in impute_options]
    typed_formats = [replace(as_given, typed_frame=True, impute=impute) for impute in impute_options]
    if not any(map(_may_need_dataframe, walk_estimators(estimator))):
        return [as_given, *matrices] if sparse else matrices
    by_column = refers_to_columns(estimator) or has_encoder(estimator)
    if by_column and data.categorical.any():
        matrices = []  # one-hot encoding would replace the columns that the estimator refers to
    # LightGBM's constructor does not accept categorical columns by name, and warns even when silenced.
    listed = np.ravel(getattr(estimator, "categorical_feature", ())).tolist()
    if data.original_X is not None and not any(isinstance(name, str) and name != "auto" for name in listed):
        frames = typed_formats if isinstance(data.original_X, pd.DataFrame) or data.categorical.any() else []
        return [as_given, *frames, *matrices]
    if booster_library(estimator):
        return typed_formats[:1]
    if any(map(booster_library, walk_estimators(estimator))) or _selects_category_type(estimator):
        return [*typed_formats, as_given, *matrices]
    return [as_given, *typed_formats, *matrices] if by_column or data.categorical.any() else matrices


def per_column_steps(estimator: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """Split a pipeline into its per-column transformers and last step, or else return `[], estimator`."""
    if type(estimator) is not Pipeline:
        return [], estimator
    *leading, last = (step for _, step in estimator.steps)
    can_split = all(
        type(step) in _PER_COLUMN and not getattr(step, "add_indicator", False) for step in leading
    )
    return (leading, last) if can_split else ([], estimator)


def has_encoder(estimator: BaseEstimator) -> bool:
    """Whether the estimator contains a step that may encode categories."""
    return any(
        isinstance(p, ColumnTransformer) or type(p).__name__.endswith("Encoder")
        for p in walk_estimators(estimator)
    )


def input_tags(estimator: BaseEstimator) -> InputTags:
    try:
        return get_tags(estimator).input_tags
    except AttributeError:  # a nested estimator was written before scikit-learn had tags
        return InputTags()


def _ordinal_format(fmt: InputFormat, data: Dataset) -> InputFormat | None:
    """The format for a compiled learner, if it accepts ordinal codes for exactly the table's categories."""
    key, given = kind_of(fmt.estimator).categories, column_params(fmt.estimator)
    if key is None or given.keys() - {key}:
        return None
    default = type(fmt.estimator)().get_params()[key]
    if given:
        listed = set(listed_columns(fmt.estimator, CATEGORICAL_PARAMS, fmt.columns))
        if [name in listed for name in data.names] != data.categorical.tolist():
            return None
    elif fmt.estimator.get_params()[key] != default:
        return None
    return replace(fmt, estimator=safe_clone(fmt.estimator).set_params(**{key: default}), encoding="codes")


def _allows_nan(estimator: BaseEstimator) -> bool:
    """Whether it accepts missing values. Nested estimators are checked, as a wrapper's tags do not tell."""
    if any(type(part).__name__.endswith("Imputer") for part in walk_estimators(estimator)):
        return True
    return input_tags(last_step(estimator)).allow_nan and all(
        input_tags(part).allow_nan or sub_estimators(part) for part in walk_estimators(estimator)
    )


def _may_need_dataframe(part: BaseEstimator) -> bool:
    """Whether the estimator may depend on column names or dtypes."""
    return (
        library_of(part) not in ("sklearn", "fsopt")
        or isinstance(part, ColumnTransformer | preprocessing.FunctionTransformer)
        or input_tags(part).categorical
        or kind_of(part).categories is not None
        or bool(column_params(part))
    )


def _selects_category_type(estimator: BaseEstimator) -> bool:
    transformers = (part for part in walk_estimators(estimator) if isinstance(part, ColumnTransformer))
    selectors = (columns for transformer in transformers for *_, columns in transformer.transformers)
    return any("category" in str(getattr(selector, "dtype_include", "")) for selector in selectors)
