"""Read Weka's ARFF format, dense or sparse, and its KEEL dialect."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.limits import check_shape
from fsopt.data.read_options import ReadOptions
from fsopt.data.table import Declared, RawTable, Row, format_list, text_columns
from fsopt.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"((?:\s*(?:\d+\s+)?(?:{_QUOTED}))?[^,]*),")
_SPACED_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|\d%|[^%])*+")  # 40% is a value
_WEIGHT = re.compile(r"(.*[\s,}])\{\s*([\d.]+(?:[eE][-+]?\d+)?)\s*\}")
_TYPES: dict[str, Declared] = {
    "numeric": "numeric",
    "real": "numeric",
    "integer": "numeric",
    "string": "text",
    "date": "date",
}
# ARFF declares date formats as Java's SimpleDateFormat patterns. These are the `strptime` equivalents.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"}
_DATE_FIELDS |= {"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f"}
_DATE_FIELDS |= {"a": "%p", "EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z", "DDD": "%j"}
_DATE_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*")
WEIGHTS = "instance_weight"  # the column that holds the rows' weights, where they differ


def is_arff(head: list[str]) -> bool:
    first = next((line.strip() for line in head if line.strip()[:1] not in ("", "%")), "")
    return bool(re.match(r"@(relation|attribute)(\s|$)", first, re.IGNORECASE))


def read_arff(place: str, lines: Iterable[str], n_lines: int, options: ReadOptions) -> RawTable:
    stripped = ((number, line.strip()) for number, line in enumerate(lines, 1))
    content = (item for item in stripped if item[1][:1] not in ("", "%") and item[0] not in options.skip_rows)
    names: list[str] = []
    types: list[str] = []
    targets: list[str] = []
    for number, line in content:
        keyword = line.split()[0].lower()
        if keyword == "@data":
            break
        if keyword in ("@output", "@outputs"):
            targets = [_unquote(name) for name in _split_cells(line[len(keyword) :])]
        elif match := _ATTRIBUTE.fullmatch(line):
            types.append(_strip_comment(match[2]))
            names.append(_unquote(match[1]))
        elif keyword not in ("@relation", "@input", "@inputs"):
            raise InputError(f"{place}, row {number}: expected @attribute NAME TYPE or @data: {line[:60]!r}.")
    if not names:
        raise InputError(f"{place} declares no @attribute.")
    check_shape(place, n_lines - number, len(names))
    nominal = {i: _nominal_values(text) for i, text in enumerate(types) if text.startswith("{")}
    zeros = [nominal[i][0] if i in nominal else "0" for i in range(len(names))]
    (*columns, weights), rows = text_columns(place, _parse_rows(place, content, zeros), len(names) + 1)
    if not len(rows):
        raise InputError(f"{place} has no rows after @data.")
    table = RawTable(place, names, columns, rows, options, targets=targets)
    if len(weights.unique()) > 1:
        table.unused.add(len(names))
        names.append(WEIGHTS)
        columns.append(weights)
        table.notes.append(f"The file has row weights, which are used only if you set `weight: {WEIGHTS}`.")
    for i, text in enumerate(types):
        word, *pattern = text.replace("[", " [").split(None, 1)  # KEEL adds a range, as in real[0, 9]
        if i in nominal:
            columns[i], table.declared[i] = _categories(table, i, nominal[i]), "categorical"
        elif word.lower() in _TYPES:
            table.declared[i] = _TYPES[word.lower()]
        if word.lower() == "date" and pattern:
            columns[i] = _parse_dates(table, i, _unquote(pattern[0]))
    return table


def _strip_comment(line: str) -> str:
    return _BEFORE_COMMENT.findall(line)[0].rstrip() or line if "%" in line else line


def _nominal_values(declaration: str) -> list[str]:
    """The values of {a, b} or {a b}."""
    inside = declaration[1:].rpartition("}")[0]
    cells = _split_cells(inside)
    return [_unquote(cell) for cell in (cells if len(cells) > 1 else _SPACED_CELL.findall(inside) or cells)]


def _split_cells(text: str) -> list[str]:
    return _CELL.findall(text + ",") if "'" in text or '"' in text else text.split(",")


def _unquote(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1]) if "\\" in cell else cell[1:-1]
    return cell


def _parse_rows(place: str, lines: Iterable[tuple[int, str]], zeros: list[str]) -> Iterator[Row]:
    """Yield the rows, each with its weight appended. `zeros` are the values that a sparse row omits."""
    for number, line in lines:
        line, weight = _strip_comment(line), "1"
        if line.endswith("}") and (weighted := _WEIGHT.fullmatch(line)):
            line, weight = weighted[1].rstrip(", \t"), weighted[2]
        if line.startswith("{"):
            cells = zeros.copy()
            for entry in filter(str.strip, _split_cells(line[1:].removesuffix("}"))):
                index, *value = entry.split(None, 1)
                if not (line.endswith("}") and value and index.isdecimal() and int(index[:9]) < len(cells)):
                    raise InputError(
                        f"{place}, row {number}: a sparse row is {{INDEX VALUE, ...}} with indices below "
                        f"{len(cells)}, but this one has {entry[:60]!r}."
                    )
                cells[int(index)] = _unquote(value[0])
        else:
            cells = _split_cells(line if "," in line else line.replace("\t", ","))
            if len(cells) == len(zeros) + 1 and not cells[-1]:
                cells.pop()
            if len(cells) < len(zeros) and len(spaced := _SPACED_CELL.findall(line)) == len(zeros):
                cells = spaced
            if len(cells) != len(zeros):
                raise InputError(
                    f"{place}, row {number} has {len(cells)} values for {len(zeros)} attributes. "
                    f"Correct it, or set `skip_rows: [{number}]`."
                )
            cells = [_unquote(cell) for cell in cells]
        yield number, [*cells, weight]


def _categories(table: RawTable, i: int, values: list[str]) -> pa.Array:
    """A nominal attribute's cells, which must be among its declared values."""
    cells, known = table.columns[i].combine_chunks(), pa.array(values, pa.string())
    codes = pc.index_in(cells, known)
    unknown = pc.and_(codes.is_null(), table.as_categorical(i).combine_chunks().is_valid())
    if len(rows := np.flatnonzero(unknown.to_numpy(zero_copy_only=False))):
        raise InputError(
            f"{table.cell_place(rows[0], i)}: {cells[int(rows[0])].as_py()!r} is not among the declared "
            f"values ({format_list(values)}). Correct it, or add it to the @attribute line."
        )
    return pa.DictionaryArray.from_arrays(codes, known)


def _parse_dates(table: RawTable, i: int, pattern: str) -> pa.Array:
    """Parse a date attribute by its declared format. If `strptime` cannot express it, keep the text."""
    parts = [part[0] for part in _DATE_PART.finditer(pattern) if part[2]]
    if not _DATE_FIELDS.keys() >= set(parts):
        return table.columns[i]
    strptime_format = _DATE_PART.sub(lambda part: _DATE_FIELDS[part[0]] if part[2] else part[1], pattern)
    texts = table.as_categorical(i).cast(pa.string()).to_pandas()
    try:
        timestamps = pd.to_datetime(texts, format=strptime_format, errors="coerce", utc=True)
    except (ValueError, re.error):
        return table.columns[i]
    if len(rows := np.flatnonzero(timestamps.isna() & texts.notna())):
        raise InputError(
            f"{table.cell_place(rows[0], i)}: {texts[rows[0]]!r} is not a date in the declared format, "
            f"{pattern}. Correct one of them."
        )
    return pa.array(timestamps.dt.tz_localize(None))
