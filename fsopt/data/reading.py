"""The settings that resolve what a file leaves ambiguous."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PositiveInt, StrictBool

SIGNS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


def _text(value: Any) -> Any:
    """YAML makes numbers and booleans of names such as 2024 and true."""
    return str(value).lower() if isinstance(value, int | float) else value


def _several(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _sign(value: Any) -> Any:
    return SIGNS.get(value, value) if isinstance(value, str) else value


def _separator(value: str) -> str:
    if len(value) != 1 or value in '"\r\n':
        raise ValueError("give one character, or comma, semicolon, tab, space or pipe")
    return value


def _encoding(value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError(f"{value!r} is not a text encoding; try utf-8, cp1252 or gbk") from None
    return value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_several)]


class Reading(BaseModel):
    """How to read a table's cells. Left alone, each is found from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    header: StrictBool | PositiveInt | None = None  # whether there is one, or its row, counted from 1
    skip_rows: Annotated[tuple[PositiveInt, ...], BeforeValidator(_several)] = ()
    sheet: Text | None = None
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    separator: Annotated[str, BeforeValidator(_sign), AfterValidator(_separator)] | None = None
    decimal: Annotated[Literal[".", ","], BeforeValidator(_sign)] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Texts = ()  # more words or numbers that mean "no value"
    not_missing: Texts = ()  # usual markers that are values here, such as NA for North America
    case: Literal["merge", "keep"] | None = None  # for labels and categories that differ only by case
