"""Writes CSV that is safe from formula injection when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*([eE][+-]?\d+)?%?\s*")  # a lone sign is harmless too


def csv_text(frame: pd.DataFrame, sep: str = ",") -> str:
    """The frame as CSV, with an apostrophe before each header or cell that would start a formula."""
    safe = frame.copy()
    for i, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(i, frame.iloc[:, i].astype(object).map(_as_text))
    return safe.to_csv(index=False, sep=sep, header=[_as_text(name) for name in frame], lineterminator="\n")


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = re.sub("\r\n?", "\n", value)  # a bare CR is not always quoted, and would start a row
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
