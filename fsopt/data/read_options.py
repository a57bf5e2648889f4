"""The dataset keys of a config: how to parse a file, how to read its cells, and the roles of its columns."""

from typing import Annotated, Any, Literal

from pandas.api.types import is_list_like
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PositiveInt, StrictBool

_CHARS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


def _as_text(value: Any) -> Any:
    """Turn a name or a label that was given as a number, a boolean or a date into text."""
    return value if is_list_like(value) or value is None else str(value)


def _as_list(value: Any) -> Any:
    return value if is_list_like(value) else [value]


def _as_char(value: Any) -> Any:
    return _CHARS.get(value, value) if isinstance(value, str) else value


def _check_separator(value: str) -> str:
    if len(value) != 1 or value in '"\r\n':
        raise ValueError("give one character, or comma, semicolon, tab, space or pipe")
    return value


def _check_encoding(value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError(f"{value!r} is not a text encoding; try utf-8, cp1252 or gbk") from None
    return value


Task = Literal["classification", "regression"]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class CellOptions(BaseModel):
    """How to read the cells of any table, in a file or in memory."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    decimal: Annotated[Literal[".", ","], BeforeValidator(_as_char)] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Texts = ()  # additional words or numbers that mark a missing value
    not_missing: Texts = ()  # default markers that are real values here, such as NA for North America
    outliers: Literal["keep"] | None = None  # accept target values that look like typing errors


class TableOptions(CellOptions):
    """The keys that hold for any table, in a file or in memory."""

    task: Annotated[Task | None, BeforeValidator(lambda task: task and str(task).lower())] = None
    positive: Text | None = None
    ignore: Texts = ()
    include: Texts = ()  # features, even if they look like identifiers or copy the target
    categorical: Texts = ()  # features, unless they copy the target
    group: Text | None = None
    time: Text | None = None  # or "none": infer neither a time order nor blocks
    weight: Text | None = None
    duplicates: Literal["together", "split"] | None = None  # by default, together unless equal by chance


class ReadOptions(CellOptions):
    """How to read a file. Options that are not set are inferred from it."""

    header: StrictBool | PositiveInt | None = None  # whether there is one, or its row, counted from 1
    skip_rows: Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_list)] = ()
    sheet: Text | None = None
    encoding: Annotated[Text, AfterValidator(_check_encoding)] | None = None
    separator: Annotated[str, BeforeValidator(_as_char), AfterValidator(_check_separator)] | None = None
    case: Literal["merge", "keep"] | None = None  # for labels and categories that differ only by case
