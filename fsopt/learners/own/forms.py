"""The forms in which a table could reach a user's estimator, the least altered first."""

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
from fsopt.learners.own.boosters import booster_library
from fsopt.learners.own.narrowing import CATEGORIES, column_params, listed_columns, names_columns
from fsopt.learners.parts import fresh, inner, last_step, library_of, parts
from fsopt.learners.registry import kind_of

# "indicators": a column per category. "codes": the estimator takes a mask of the columns of codes.
# "own": the estimator encodes for itself, and gets the table as it came.
Encoding = Literal["indicators", "codes", "own"]

# Steps that treat each column alone, so that one fit per fold serves every subset.
_PER_COLUMN = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    SimpleImputer,
)


@dataclass(frozen=True, eq=False)
class Form:
    """An estimator, and what is done to a table for it."""

    estimator: BaseEstimator
    encoding: Encoding
    filled: bool = False  # whether gaps in numbers are filled
    typed: bool = False  # with "own": whether a `TypedFrame` stands in for the table as it came
    columns: Sequence[str] = ()  # those that the estimator's positions count
    ignored: Sequence[str] = ()  # others that it may name


def possible_forms(estimator: BaseEstimator, data: Dataset, columns: Sequence[str]) -> list[Form]:
    """One form where scikit-learn's tags tell what the estimator takes; else those to try in turn."""
    as_given = Form(estimator, "own", columns=columns, ignored=data.ignored)
    matrix = replace(as_given, encoding="indicators", filled=not _takes_gaps(estimator))
    if coded := _with_codes(as_given, data):
        return [coded]
    front, last = per_column_steps(estimator)
    sparse = issparse(data.given) and input_tags(estimator).sparse
    if kind_of(last).kernel and not column_params(last) and (front or not data.categorical.any()):
        return [matrix]
    if not inner(last) and not _reads_frames(last):  # scikit-learn's own, for which a matrix is as good
        return [as_given if sparse and not front and kind_of(last).kernel is None else matrix]

    fillings = [False, True] if np.isnan(data.X).any() else [matrix.filled]
    matrices = [replace(matrix, filled=filled) for filled in fillings]
    typed = [replace(as_given, typed=True, filled=filled) for filled in fillings]
    if not any(map(_reads_frames, parts(estimator))):
        return [as_given, *matrices] if sparse else matrices
    by_column = names_columns(estimator) or encodes(estimator)
    if by_column and data.categorical.any():
        matrices = []  # indicators would not be the columns that it counts on
    # LightGBM's constructor cannot take categories by name, and prints as much whatever its verbosity.
    listed = np.ravel(getattr(estimator, "categorical_feature", ())).tolist()
    if data.given is not None and not any(isinstance(name, str) and name != "auto" for name in listed):
        frames = typed if isinstance(data.given, pd.DataFrame) or data.categorical.any() else []
        return [as_given, *frames, *matrices]
    if booster_library(estimator):
        return typed[:1]
    if any(map(booster_library, parts(estimator))) or _selects_category_type(estimator):
        return [*typed, as_given, *matrices]
    return [as_given, *typed, *matrices] if by_column or data.categorical.any() else matrices


def per_column_steps(estimator: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """A pipeline's leading steps and its last, if the former treat each column alone; else none and all."""
    if type(estimator) is not Pipeline:
        return [], estimator
    *front, last = (step for _, step in estimator.steps)
    alone = all(type(step) in _PER_COLUMN and not getattr(step, "add_indicator", False) for step in front)
    return (front, last) if alone else ([], estimator)


def encodes(estimator: BaseEstimator) -> bool:
    """Whether it has a step for categories."""
    return any(
        isinstance(p, ColumnTransformer) or type(p).__name__.endswith("Encoder") for p in parts(estimator)
    )


def input_tags(estimator: BaseEstimator) -> InputTags:
    try:
        return get_tags(estimator).input_tags
    except AttributeError:  # a part that predates tags
        return InputTags()


def _with_codes(form: Form, data: Dataset) -> Form | None:
    """The compiled form, if the estimator takes codes and its categories are just the table's."""
    key, given = kind_of(form.estimator).categories, column_params(form.estimator)
    if key is None or given.keys() - {key}:
        return None
    default = type(form.estimator)().get_params()[key]
    if given:
        listed = set(listed_columns(form.estimator, CATEGORIES, form.columns))
        if [name in listed for name in data.names] != data.categorical.tolist():
            return None
    elif form.estimator.get_params()[key] != default:
        return None
    return replace(form, estimator=fresh(form.estimator).set_params(**{key: default}), encoding="codes")


def _takes_gaps(estimator: BaseEstimator) -> bool:
    """A pipeline's or a wrapper's own tags do not say."""
    if any(type(part).__name__.endswith("Imputer") for part in parts(estimator)):
        return True
    return input_tags(last_step(estimator)).allow_nan and all(
        input_tags(part).allow_nan or inner(part) for part in parts(estimator)
    )


def _reads_frames(part: BaseEstimator) -> bool:
    """Whether names or types of columns may matter to it."""
    return (
        library_of(part) not in ("sklearn", "fsopt")
        or isinstance(part, ColumnTransformer | preprocessing.FunctionTransformer)
        or input_tags(part).categorical
        or kind_of(part).categories is not None
        or bool(column_params(part))
    )


def _selects_category_type(estimator: BaseEstimator) -> bool:
    transformers = (part for part in parts(estimator) if isinstance(part, ColumnTransformer))
    selectors = (columns for transformer in transformers for *_, columns in transformer.transformers)
    return any("category" in str(getattr(selector, "dtype_include", "")) for selector in selectors)
