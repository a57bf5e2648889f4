"""Builds a dataset and its setup from arrays and settings, for `FeatureSelector` and `fsopt.problem`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor

from fsopt.algorithms.registry import Algorithm
from fsopt.algorithms.resolve import Setup, resolve
from fsopt.config.layers import keys_of, parse_keys, sort_keys
from fsopt.data.arrays import check_size, column_names, from_arrays, with_column_names
from fsopt.data.dataset import Dataset, take_columns
from fsopt.data.frames import as_pandas
from fsopt.data.read_options import TableOptions, Task
from fsopt.data.table import name_finder
from fsopt.errors import InputError
from fsopt.learners.external.column_remapping import CATEGORICAL_PARAMS, COLUMN_LIST_PARAMS, listed_columns
from fsopt.scoring.settings import one_or_many


def read_arguments(
    X: Any,
    y: Any,
    algorithm: Algorithm,
    keys: Mapping[str, Any],
    seed: int,
    *,
    splits_given: bool = False,
    **by_row: Any,
) -> tuple[Dataset, Setup]:
    """Validate the settings, and build the dataset without non-feature columns such as identifiers.

    `by_row` holds `groups`, `times` and `weights`. With `splits_given`, groups and times are not inferred.
    """
    table_keys, given = sort_keys(keys, keys_of(TableOptions))
    check_size(X)
    X, y = as_pandas(X), as_pandas(y)
    names = column_names(X)
    table_keys = {"task": _task_of(given.get("learner"))} | with_column_names(table_keys, names)
    table = parse_keys(TableOptions, table_keys)
    for key in given.keys() & {"keep", "drop"}:
        given[key] = _as_names(given[key], names)
    if isinstance(costs := given.get("costs"), dict | pd.Series):
        given["costs"] = {_as_name(column, names): cost for column, cost in costs.items()}
    if isinstance(bundles := given.get("bundles"), dict):
        given["bundles"] = {name: _as_names(columns, names) for name, columns in bundles.items()}
    settings = parse_keys(algorithm.settings, given)
    external = [learner.estimator("classification") for learner in settings.learners if learner.is_external]
    # Columns that an external estimator refers to are always features, and categorical if it declares so.
    listed, declared = (
        [name for estimator in external for name in listed_columns(estimator, params, names)]
        for params in (COLUMN_LIST_PARAMS, CATEGORICAL_PARAMS)
    )
    source = table.model_dump()
    source |= {"include": [*table.include, *listed], "categorical": [*table.categorical, *declared]}
    read = partial(from_arrays, X, y, fixed_splits=splits_given, **by_row)
    data, _ = read_with_keep(read, source, settings.keep)
    if external and not table.missing:
        data = _attach_original(data, X, names, declared)
    return data, resolve(algorithm, settings, data, seed, names)


def read_with_keep(read: Callable[..., Dataset], source: dict, keep: Iterable[str]) -> tuple[Dataset, dict]:
    """Call `read(**source)`. Columns in `keep` that it left out are added to `include` and read after all."""
    data = read(**source)
    columns = [*data.names, *data.ignored]
    positions = map(name_finder(columns), keep)
    if left_out := [columns[i] for i in positions if i is not None and i >= data.n_features]:
        source = source | {"include": [*one_or_many(source.get("include", ())), *left_out]}
        data = read(**source)
    return data, source


def _attach_original(data: Dataset, X: Any, names: list[str], declared: list[str]) -> Dataset:
    """Attach the original columns of `X`, to be passed to an external estimator unchanged.

    This is skipped if a numeric column holds category codes that the estimator was not told about.
    """
    X = X if isinstance(X, pd.DataFrame) else X.tocsr() if issparse(X) else np.asarray(X)
    given = X if data.n_features == len(names) else take_columns(X, np.isin(names, data.names).nonzero()[0])
    types = given.dtypes if isinstance(given, pd.DataFrame) else [given.dtype] * data.n_features
    numeric = (feature for feature, dtype in zip(data.features, types, strict=True) if dtype.kind in "iuf")
    has_codes = any(feature.kind == "categorical" and feature.name not in declared for feature in numeric)
    return data if has_codes else replace(data, original_X=given)


def _task_of(estimator: Any) -> Task | None:
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else None


def _as_names(columns: Any, names: list[str]) -> list[str]:
    """Convert column names, positions or a boolean mask to names."""
    columns = one_or_many(columns)
    if not any(isinstance(column, bool | np.bool_) for column in columns):
        return [_as_name(column, names) for column in columns]
    if len(columns) != len(names):
        raise InputError(f"a mask needs a value for each of the {len(names)} columns; got {len(columns)}.")
    return list(compress(names, columns))


def _as_name(column: Any, names: list[str]) -> str:
    """An integer is taken as a column name if such a column exists, and otherwise as a position."""
    is_position = isinstance(column, Integral) and -len(names) <= int(column) < len(names)
    return names[column] if is_position and str(column) not in names else str(column)
