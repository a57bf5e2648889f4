"""What goes into a paper: tables and figures for a two-column page."""

import re

import numpy as np
import pytest

from fsopt.report.figures import canvas
from fsopt.report.outputs import lay_out
from fsopt.report.study import Study
from fsopt.report.table import Chart, Table
from fsopt.report.tables.latex import as_latex

METHODS = [
    "all_features",
    "Confidence PSO",
    "NSGA-II",
    "SparseEA",
    "Mutual information",
    "BPSO",
    "SFE",
    "CSO",
]
SETS = [f"Ionosphere {i}" if i > 12 else f"Set {i}" for i in range(14)]


@pytest.fixture(scope="module")
def items(results):
    names = ["comparison", "sizes", "fitness", "differences", "box_plots", "convergence"]
    return {item.name: item for item in lay_out(Study(results(METHODS, SETS, tables=names)))}


def test_fourteen_sets_by_eight_methods_are_one_table(items):
    for name in ("comparison", "sizes", "fitness"):
        assert [column.label for column in items[name].columns[-8:]] == METHODS
        assert as_latex(items[name]).count(r"\toprule" + "\n") == 1
    assert [row[0] for row in items["comparison"].rows[:14]] == SETS
    assert sum(isinstance(item, Chart) for item in items.values()) == 2 * 14


def test_the_tables_fit_an_ieee_page_without_shrinking(items, pdflatex):
    tables = "\\clearpage\n".join(as_latex(item) for item in items.values() if isinstance(item, Table))
    # Without graphicx nothing can be shrunk, so what is too wide is reported.
    assert not re.search(r"Overfull \\hbox|Float too large", pdflatex(f"Text.{tables}", "IEEEtran"))


def test_the_fields_marks_compile(results, pdflatex):
    made = results(("a", "b"), ("x", "y"), marks="significance", tables=["comparison"])
    assert "Missing character" not in pdflatex(as_latex(lay_out(Study(made))[0], "my_study 2"))


@pytest.mark.parametrize("name", ["box_plot_1_set_0", "convergence_1_set_0"])
def test_a_pdf_is_a_column_wide_with_its_font_and_no_date(items, name):
    content = canvas.pdf(items[name])
    assert re.search(rb"/MediaBox \[ 0 0 250\.", content)
    assert b"/FontFile2" in content
    assert not re.search(rb"/Type3|CreationDate|Matplotlib", content)
    assert canvas.pdf(items[name]) == content


def test_lines_differ_in_more_than_colour_and_lie_in_bands(items, plot):
    items["convergence_1_set_0"].draw(plot)
    assert len({line.get_marker() for line in plot.lines}) == len(plot.collections) == len(METHODS) - 1


def test_the_fitness_table_has_the_best_mean_and_worst(results):
    made = results(("a", "b"), tables=["fitness"])
    for record, fitness in zip(
        made.records, [*np.linspace(0.5, 0.54, 5), 0.9, 0.91, 0.9, 0.94, 0.9], strict=True
    ):
        record.fitness = fitness
    (table,) = lay_out(Study(made))
    assert [(row[1], row[3].strip()) for row in table.rows] == [
        ("Best", "0.9400"),
        ("Mean", "0.9100 +"),
        ("SD", "0.0173"),
        ("Worst", "0.9000"),
    ]
    made.manifest.entries[1].settings = {"objective": "product"}
    (table,) = lay_out(Study(made))
    assert table.rows[1][3] == "0.9100"
    assert "cannot be compared: the methods differ in objective" in " ".join(table.notes)


def test_only_a_search_that_stopped_early_is_said_to(results):
    made = results(("a", "b"), settings={"max_evaluations": 30}, tables=["comparison"])
    assert "sooner" not in " ".join(lay_out(Study(made))[0].notes)
    made.records[-1].evaluations = 12
    assert "b stopped sooner." in lay_out(Study(made))[0].notes
