"""Tables as HTML for Jupyter notebooks."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from fsopt.report.table import Table


def as_html(tables: Iterable[Table], sentences: Iterable[str] = ()) -> str:
    parts = [f"<p><b>{escape(sentence)}</b></p>" for sentence in sentences]
    for table in tables:
        frame = pd.DataFrame(table.display_rows(), columns=[column.heading for column in table.columns])
        notes = escape(" ".join(table.notes))
        parts.append(f"<h4>{escape(table.title)}</h4>{frame.to_html(index=False, border=0)}<p>{notes}</p>")
    # These classes keep MathJax from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
