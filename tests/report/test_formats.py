import csv
import io
import re
from html import unescape

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from fsopt.report.table import Best, Column, Table
from fsopt.report.tables import formats, latex
from fsopt.report.tables.formats import csv_text

TEXT = st.text(st.sampled_from([*"ab1 _*`~|\\<>&#[]()!$=+-@;,\"'\t\r\n\x1b", "列"]), max_size=12)


def table_of(names):
    columns = [Column("Name"), *(Column(name, name) for name in names)]
    return Table("t", "Title", columns, [[name, *[Best(name)] * len(names)] for name in names], [*names])


@given(st.lists(TEXT.map("x{}".format), min_size=1, max_size=3))
def test_markdown_renders_back_to_the_same_text(names):
    page = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(formats.as_markdown(table_of(names)))
    )
    assert set(re.findall(r"<(\w+)", page)) == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    cells = [unescape(cell) for cell in re.findall("<td[^>]*>(?:<strong>)?(.*?)(?:</strong>)?</td>", page)]
    assert cells == [formats.plain(name).strip() for name in names for _ in range(len(names) + 1)]


@given(st.lists(st.one_of(TEXT, st.sampled_from(["列" * 90, "long name " * 20])), min_size=1, max_size=9))
def test_terminal_tables_fit_and_hold_no_control_characters(names):
    for line in formats.as_terminal(table_of(names)).splitlines():
        assert cell_len(line) <= 100
        assert line.isprintable()


def test_a_wide_table_continues_below_and_loses_no_cell():
    cells = [f"{i}.0000" for i in range(30)]
    columns = [Column("Set"), *(Column("x", f"group {i // 3}") for i in range(30))]
    text = formats.as_terminal(Table("t", "Title", columns, [["sonar", *cells]]))
    assert re.findall(r"\d+\.0000", text) == cells
    assert re.findall(r"group \d", text) == [f"group {i}" for i in range(10)]


def test_columns_line_up_with_chinese_names():
    table = Table("t", "Title", [Column("Name"), Column("N")], [["年龄", "1"], ["age", "22"]])
    assert formats.as_terminal(table).splitlines()[-2:] == ["年龄   1", "age   22"]


def test_markdown_source_lines_up_with_chinese_names():
    table = Table("t", "Title", [Column("Name"), Column("N")], [["年龄", "1"], ["age", "22"]])
    assert len(set(map(cell_len, formats.as_markdown(table).splitlines()[2:]))) == 1


def test_cells_that_look_like_numbers_are_not_reformatted():
    rows = [["007", "0.500"], ["1e5", "+1.10"], ["1,200", "nan"]]
    table = Table("t", "Title", [Column("Name"), Column("N")], rows)
    for write in (formats.as_terminal, formats.as_markdown):
        assert [line.replace("|", "").split() for line in write(table).splitlines()[-3:]] == rows


@given(st.lists(TEXT, min_size=1, max_size=4))
def test_no_csv_cell_starts_a_formula(texts):
    rows = list(csv.reader(io.StringIO(csv_text(pd.DataFrame([texts], columns=texts)), newline="")))
    assert [len(row) for row in rows] == [len(texts)] * 2
    for cell in rows[0] + rows[1]:
        assert not cell.lstrip().startswith(("=", "@", "+", "-")) or re.fullmatch(r"\s*[+-][\d,]*\s*", cell)


def test_csv_leaves_numbers_and_duplicate_headers_alone():
    frame = pd.DataFrame(
        [["-3.5", -2, "=1+1", None, "-1+2", "+1,5"]], columns=["a", "a", "@b", "c", "d", "e"]
    )
    frame["f"] = pd.Categorical(["=x"])
    assert csv_text(frame, sep=";") == "a;a;'@b;c;d;e;f\n-3.5;-2;'=1+1;;'-1+2;+1,5;'=x\n"


def test_latex_escapes_its_special_characters():
    row = ["a_b & 50%", "$x$ <b>|", r"\input{x}", "[1] --", Best("1 ± 2")]
    text = latex.as_latex(Table("t", "Title", [Column("c")] * 5, [row]))
    assert (
        r"a\_b \& 50\% & \$x\$ \textless{}b\textgreater{}\textbar{} & \textbackslash{}input\{x\} & "
        r"{[}1{]} {-}- & \textbf{1$\pm$2} \\"
    ) in text


def test_latex_compiles_without_any_package(pdflatex, awkward):
    names = [name for name in awkward if name.isascii()] + ['~^#{}\\"`', "†1 ± 2", "R²"]
    pdflatex(latex.as_latex(table_of(names)))
