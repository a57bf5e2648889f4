"""From arrays and plain settings to a dataset and its setup, for `FeatureSelector` and `fsopt.problem`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel
from sklearn.base import is_classifier, is_regressor

from fsopt.algorithms.registry import Algorithm
from fsopt.algorithms.resolve import Setup, resolve
from fsopt.config.document import plain_key
from fsopt.config.layers import checked
from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset
from fsopt.data.related import with_copies_grouped
from fsopt.data.target import Task
from fsopt.scoring.settings import AnyCase, OneOrMany


class _TableKeys(BaseModel):
    """Those of a config's dataset keys that apply to arrays."""

    task: Annotated[Task | None, AnyCase] = None
    positive: Any = None
    categorical: Annotated[tuple[int | str, ...], OneOrMany] = ()
    duplicates: Literal["together", "split"] = "together"


def read_arguments(
    X: Any,
    y: Any,
    algorithm: Algorithm,
    keys: Mapping[str, Any],
    seed: int,
    *,
    own_splits: bool = False,
    **by_row: Any,
) -> tuple[Dataset, Setup]:
    """`by_row` holds the rows' `groups` and `times`. With `own_splits`, neither is inferred."""
    given = {plain_key(str(key)): value for key, value in keys.items()}
    table_keys = {key: given.pop(key) for key in _TableKeys.model_fields if key in given}
    table = checked(_TableKeys, {"task": _task_of(given.get("learner"))} | table_keys)
    data = from_arrays(X, y, **by_row, **table.model_dump(exclude={"duplicates"}))
    if table.duplicates == "together" and not own_splits:
        data, copies = with_copies_grouped(data)
        data = replace(data, notes=(*data.notes, *copies))
    for key in given.keys() & {"keep", "drop"}:
        given[key] = _as_names(given[key], data.names)
    return data, resolve(algorithm, checked(algorithm.settings, given), data, seed)


def _task_of(estimator: Any) -> Task | None:
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else None


def _as_names(columns: Any, names: list[str]) -> list[str]:
    """A whole number is a column's name if one has that name, and otherwise its position."""

    def named(column: Any) -> str:
        is_position = isinstance(column, Integral) and -len(names) <= int(column) < len(names)
        return names[column] if is_position and str(column) not in names else str(column)

    return [named(column) for column in np.ravel(np.asarray(columns, dtype=object)).tolist()]
