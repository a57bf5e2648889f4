"""Weka's ARFF, dense or sparse, and KEEL's dialect of it."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.limits import check_shape
from fsopt.data.reading import Reading
from fsopt.data.table import RawTable, Row, listed, text_columns
from fsopt.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"((?:\s*(?:\d+\s+)?(?:{_QUOTED}))?[^,]*),")


def is_arff(head: list[str]) -> bool:
    first = next((line.strip() for line in head if line.strip()[:1] not in ("", "%")), "")
    return bool(re.match(r"@(relation|attribute)(\s|$)", first, re.IGNORECASE))


def read_arff(place: str, lines: Iterable[str], n_lines: int, reading: Reading) -> RawTable:
    stripped = ((number, line.strip()) for number, line in enumerate(lines, 1))
    content = (item for item in stripped if item[1][:1] not in ("", "%") and item[0] not in reading.skip_rows)
    names: list[str] = []
    nominal: dict[int, list[str]] = {}
    targets: list[str] = []
    for number, line in content:
        keyword = line.split()[0].lower()
        if keyword == "@data":
            break
        if keyword in ("@output", "@outputs"):
            targets = [_unquoted(name) for name in _cells(line[len(keyword) :])]
        elif match := _ATTRIBUTE.fullmatch(line):
            if match[2].startswith("{"):
                nominal[len(names)] = [_unquoted(value) for value in _cells(match[2][1:].rpartition("}")[0])]
            names.append(_unquoted(match[1]))
        elif keyword not in ("@relation", "@input", "@inputs"):
            raise InputError(f"{place}, row {number}: expected @attribute NAME TYPE or @data: {line[:60]!r}.")
    if not names:
        raise InputError(f"{place} declares no @attribute.")
    check_shape(place, n_lines - number, len(names))
    zeros = [nominal[i][0] if i in nominal else "0" for i in range(len(names))]
    columns, rows = text_columns(place, _rows(place, content, zeros), len(names))
    if not len(rows):
        raise InputError(f"{place} has no rows after @data.")
    table = RawTable(place, names, columns, rows, reading, targets=targets)
    for i, values in nominal.items():
        columns[i] = _declared(table, i, values)
    return table


def _cells(text: str) -> list[str]:
    return _CELL.findall(text + ",") if "'" in text or '"' in text else text.split(",")


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1]) if "\\" in cell else cell[1:-1]
    return cell


def _rows(place: str, lines: Iterable[tuple[int, str]], zeros: list[str]) -> Iterator[Row]:
    """`zeros` are the values that a sparse row leaves out."""
    for number, line in lines:
        if line.startswith("{"):
            cells = zeros.copy()
            for entry in filter(str.strip, _cells(line[1:].removesuffix("}"))):
                index, *value = entry.split(None, 1)
                if not (line.endswith("}") and value and index.isdecimal() and int(index[:9]) < len(cells)):
                    raise InputError(
                        f"{place}, row {number}: a sparse row is {{INDEX VALUE, ...}} with indices below "
                        f"{len(cells)}, but this one has {entry[:60]!r}."
                    )
                cells[int(index)] = _unquoted(value[0])
        else:
            cells = _cells(line if "," in line else line.replace("\t", ","))
            if len(cells) == len(zeros) + 1 and not cells[-1]:
                cells.pop()
            if len(cells) != len(zeros):
                raise InputError(
                    f"{place}, row {number} has {len(cells)} values for {len(zeros)} attributes. "
                    f"Correct it, or set `skip_rows: [{number}]`."
                )
            cells = [_unquoted(cell) for cell in cells]
        yield number, cells


def _declared(table: RawTable, i: int, values: list[str]) -> pa.Array:
    """A nominal attribute's cells, which must be among its declared values."""
    cells, known = table.columns[i].combine_chunks(), pa.array(values, pa.string())
    codes = pc.index_in(cells, known)
    unknown = pc.and_(codes.is_null(), table.nominal(i).combine_chunks().is_valid())
    if len(rows := np.flatnonzero(unknown.to_numpy(zero_copy_only=False))):
        raise InputError(
            f"{table.at(rows[0], i)}: {cells[int(rows[0])].as_py()!r} is not among the declared values "
            f"({listed(values)}). Correct it, or add it to the @attribute line."
        )
    return pa.DictionaryArray.from_arrays(codes, known)
