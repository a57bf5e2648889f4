"""Writes a table as LaTeX for a two-column paper: one column wide if it fits, else the full page."""

import re
import textwrap
from dataclasses import replace
from urllib.parse import quote

from fsopt.report.table import Best, Table
from fsopt.report.tables.formats import plain

# In points, for IEEEtran's 8-point Times. On a narrower page, graphicx shrinks what does not fit.
_COLUMN_WIDTH = 252
_PAGE_WIDTH = 516
_GAP = 5  # twice the \tabcolsep below
_POINTS = dict.fromkeys(" .,:()/ijlt", 2.2) | dict.fromkeys("±%mw+=", 6.2)
_CAPITAL, _OTHER = 5.6, 4.0
_PARAGRAPH = 40  # characters, past which a text column wraps
_PAGE_ROWS = 60
_MARK = re.compile(r" ([+=?\-≈− ])$")  # a verdict's symbol after a number

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}  # else read as arguments of \\ or ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
        "≈": r"$\approx$",
        "−": "$-$",
        "†": r"\dag{}",
        "²": r"$^2$",
    }
)
_PREAMBLE = """% Best with the packages booktabs and graphicx.
% Non-Latin names need XeLaTeX or LuaLaTeX, and a font that has them.
"""
_FLOAT = r"""\begin{{{environment}}}[tbp]
\providecommand{{\toprule}}{{\hline}}\providecommand{{\midrule}}{{\hline}}\providecommand{{\bottomrule}}{{\hline}}
\providecommand{{\resizebox}}[3]{{#3}}
\centering\footnotesize\setlength{{\tabcolsep}}{{2.5pt}}
\caption{{{title}}}
\label{{tab:{name}}}
{body}
\par\smallskip{{\raggedright {notes}\par}}
\end{{{environment}}}
"""


def as_latex(table: Table, study: str = "") -> str:
    """A table that is too wide continues below itself. One that is too long continues in another float."""
    label = re.sub("[%~]", "-", quote(f"{study}:{table.name}".lstrip(":"), safe=":"))
    parts = [
        replace(part, rows=part.rows[start : start + _PAGE_ROWS])
        for part in table.split([width + _GAP for width in _widths(table)], _PAGE_WIDTH)
        for start in range(0, len(part.rows), _PAGE_ROWS)
    ]
    floats = [parts] if sum(len(part.rows) for part in parts) <= _PAGE_ROWS else [[part] for part in parts]
    narrow = sum(width + _GAP for width in _widths(table)) <= _COLUMN_WIDTH
    title = re.sub(r"^(Table|Figure) \d+\. ", "", table.title)  # LaTeX numbers it
    return _PREAMBLE + "".join(
        _FLOAT.format(
            environment="table" if narrow else "table*",
            title=_escape(f"{title} (continued)" if i else title),
            name=f"{label}_{i + 1}" if i else label,
            body="\n\\par\\medskip\n".join(map(_tabular, stacked)),
            notes=" ".join(map(_escape, table.notes)),
        )
        for i, stacked in enumerate(floats)
    )


def _tabular(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    positions, widths = range(len(table.columns)), _widths(table)
    kinds = [r"p{0.5\linewidth}" if _wraps(table, i) else "l" if table.is_text(i) else "r" for i in positions]
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(kinds)}}}",
        r"\toprule",
    ]
    if groups := table.groups():
        first = next(i for i, column in enumerate(table.columns, 1) if column.group)
        lines.append(line([rf"\multicolumn{{{span}}}{{c}}{{{_escape(group)}}}" for group, span in groups]))
        lines.append(rf"\cline{{{first}-{len(table.columns)}}}")
    lines += [line([_heading(table, i, widths[i]) for i in positions]), r"\midrule"]
    for row in table.display_rows():
        cells = [_escape(row[i]) if table.is_text(i) else _numeric_cell(row[i]) for i in positions]
        lines.append(line(cells))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}"])


def _heading(table: Table, column: int, width: float) -> str:
    caption = plain(table.columns[column].label)
    if table.is_text(column) or _points(caption) <= width:
        return _escape(caption)
    lines = textwrap.wrap(caption, max(1, int(width / _OTHER)), break_long_words=False)
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(map(_escape, lines)) + r"\end{tabular}"


def _numeric_cell(cell: str) -> str:
    """A compact numeric cell. The verdict's symbol gets a fixed-width box, so that digits line up."""
    text = _escape(_MARK.sub("", cell).replace(" ± ", "±"))
    text = re.sub(r"(?<!\w)-(?=\d)", "$-$", text)
    if isinstance(cell, Best):
        text = rf"\textbf{{{text}}}"
    if mark := _MARK.search(cell):
        text += r"\makebox[0.9em][r]{$" + mark[1].replace("≈", r"\approx").replace("−", "-") + "$}"
    return text


def _escape(text: str) -> str:
    return re.sub(r"\{-\}(?!\{-\})", "-", plain(text).translate(_ESCAPES))


def _wraps(table: Table, column: int) -> bool:
    return table.columns[column].text and any(len(row[column]) > _PARAGRAPH for row in table.rows)


def _widths(table: Table) -> list[float]:
    """Approximate column widths in points. The heading of a numeric column may wrap."""
    widths = []
    for i, column in enumerate(table.columns):
        heading = [column.label] if table.is_text(i) else column.label.split()
        cells = [row[i].replace(" ± ", "±") for row in table.rows]
        widths.append(_PAGE_WIDTH / 2 if _wraps(table, i) else max(map(_points, heading + cells)))
    return widths


def _points(text: str) -> float:
    return sum(_POINTS.get(character, _CAPITAL if character.isupper() else _OTHER) for character in text)
