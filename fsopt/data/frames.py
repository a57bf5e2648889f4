"""Conversions between pandas DataFrames, polars and Arrow tables, and NumPy arrays."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd


def as_pandas(X: Any) -> Any:
    """Convert a polars or Arrow table or column to pandas. Anything else is returned unchanged."""
    return X.to_pandas(date_as_object=False) if hasattr(X, "to_pandas") else X


def as_array(frame: pd.DataFrame) -> np.ndarray:
    """The frame as an array, with NaN for `pd.NA`. The dtype is numeric if every column is."""
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in frame.dtypes):
        return frame.to_numpy()
    if not all(dtype.kind in "biuf" for dtype in frame.dtypes):
        values = frame.to_numpy(dtype=object, copy=True)
        values[pd.isna(values)] = np.nan
        return values
    if frame.isna().to_numpy().any():
        return frame.to_numpy(dtype=float, na_value=np.nan)
    return frame.to_numpy(dtype=np.result_type(*(getattr(d, "numpy_dtype", d) for d in frame.dtypes)))


def as_frame_like(X: Any, example: pd.DataFrame) -> pd.DataFrame:
    """`X` with the column names of `example`. An array also gets its dtypes, where the values allow."""
    if isinstance(X, pd.DataFrame):
        return X.set_axis(example.columns, axis=1)
    frame = pd.DataFrame(X).infer_objects()
    for j, dtype in enumerate(example.dtypes):
        column = frame[j]
        if isinstance(dtype, pd.CategoricalDtype):
            column = column.where(column.isin(dtype.categories))
        with suppress(TypeError, ValueError):
            typed = column.astype(dtype)
            if dtype.kind not in "biu" or (typed == column)[column.notna()].all():
                frame[j] = typed
    return frame.set_axis(example.columns, axis=1)
