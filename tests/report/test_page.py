import re
import subprocess
import sys
from base64 import b64decode
from functools import partial
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from fsopt.experiment.record import Results
from fsopt.report.figures import canvas, plots
from fsopt.report.outputs import write_outputs
from fsopt.report.table import Chart
from fsopt.report.tables.formats import plain


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def selection(results, awkward, tmp_path_factory):
    """The folder of a selection in which every name is awkward."""
    made = results(
        ("=1+1 <i>", "all_features"), ("../x",), features=awkward, size=lambda *_: 6, name="<script>"
    )
    made.manifest.config = {"name": "</pre><script>"}
    boundary = {
        "features": awkward[1:3],
        "classes": ["_no", "$yes$"],
        "extent": [0, 1, 0, 1],
        "grid": [[0, 1], [1, 1]],
        "density": [[[9, 0], [0, 0]], [[0, 5], [0, 7]]],
    }
    diagnostics = {
        "rows": 100,
        "drop_one": {awkward[0]: -0.01, awkward[1]: -0.25},
        "add_one": {awkward[2]: 0.02},
        "redundancy": {awkward[0]: [awkward[1], 0.93]},
        "boundary": boundary,
    }
    final = {"features": awkward[:2], "scores": {}, "diagnostics": diagnostics}
    made.manifest.final = made.records[0].model_copy(update=final)
    folder = tmp_path_factory.mktemp("page") / "selection"
    write_outputs(made, folder)
    return folder


def test_the_chosen_columns_lead_and_every_part_follows(selection):
    page = (selection / "report.html").read_text(encoding="utf-8")
    assert re.search("<h1>(.*)</h1>", page)[1] == "Keep 2 of 9 columns to predict class"
    assert re.findall("<figure.*?<h3>(.*?)</h3>", page) == [
        "Score against size",
        "Selection frequency",
        "Convergence",
        "Subset size during the search",
        "Selection over iterations",
        "Co-selection network",
        "Decision boundary",
    ]
    cells = [
        unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?</td>", page.split("What =1+1")[-1])
    ]
    assert [cells[0], cells[2], cells[8], *cells[10:13], cells[15]] == [
        "a_b & 50%",
        "-0.250",
        "-0.010",
        "0.93",
        "a_b & 50%",
        "$x$",
        "+0.020",
    ]
    assert "fsopt run rerun.yaml" in page


def test_the_page_needs_no_network_and_names_stay_text(selection):
    page = (selection / "report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<b>x|<i>[^<]|\x1b", page)
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    embedded = {b64decode(data) for data in re.findall('base64,(.*?)"', page)}
    assert embedded == {path.read_bytes() for path in selection.rglob("*.svg")}


def test_names_stay_text_in_figures_and_out_of_paths(selection, awkward):
    figures = selection / "figures/details"
    assert set(map(plain, awkward)) <= set(texts((figures / "1_x_frequency.svg").read_bytes()))
    assert {"a_b & 50%", "$x$", "_no", "$yes$"} <= set(texts((figures / "1_x_boundary.svg").read_bytes()))
    assert list(selection.parent.iterdir()) == [selection]
    assert "'=1+1 <i>" in (selection / "folds.csv").read_text(encoding="utf-8")


def test_a_figure_has_the_same_bytes_whatever_the_users_style():
    ranks = {"a": 1.2, "b": 2.0, "c": 2.8}
    chart = Chart("c", "Title", "", partial(plots.critical_difference, ranks, 1), "Partial results.")
    first = canvas.svg(chart)
    with matplotlib.rc_context({"lines.linewidth": 9}):
        assert canvas.svg(chart) == first
        assert matplotlib.rcParams["lines.linewidth"] == 9
    assert b"dc:date" not in first
    assert "Partial results." in texts(first)


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_a_fork_finds_the_early_import_complete():
    script = """
import os, sys, threading
from fsopt.report.figures import canvas
assert "matplotlib" not in sys.modules
canvas.preload()
canvas.preload()
if os.fork() == 0:
    os._exit(not hasattr(sys.modules.get("matplotlib.figure"), "Figure"))
assert os.wait()[1] == 0 and threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_critical_difference_joins_the_largest_groups(plot):
    plots.critical_difference({"a": 1.0, "b": 1.5, "c": 1.9, "d": 2.7, "e": 4.5}, 1, plot)
    assert [tuple(line.get_ydata()) for line in plot.lines[2:]] == [(0, 2), (2, 3)]


def test_the_rows_in_an_old_record_are_not_drawn():
    old = {"features": ["a", "b"], "classes": ["x", "y"], "extent": [0, 1, 0, 1], "grid": [[0, 1], [1, 1]]}
    for classes in (["x", "y"], []):
        drawn = {
            canvas.svg(
                Chart("c", "Title", "", partial(plots.boundary, old | more | {"classes": classes}, "t"))
            )
            for more in ({}, {"points": [[0.2, 0.2, 0], [0.8, 0.8, 1]]})
        }
        assert len(drawn) == 1


def test_only_a_swarm_gets_plots_of_its_progress(results, tmp_path):
    write_outputs(results(settings={"size": 3}), tmp_path)
    names = {path.stem.removeprefix("1_sonar_") for path in tmp_path.rglob("figures/**/*.*")}
    assert "frequency" in names
    assert not names & {"convergence", "feature_count", "heat_map"}
    assert not list(tmp_path.rglob("*.pdf"))


def test_long_names_are_shortened_in_the_middle():
    assert canvas.shorten("age", 3) == "age"
    assert re.fullmatch("列+…列*_17", canvas.shorten("列" * 5000 + "_17", 24))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [[[1], [0.5]], [[1, 2], [np.nan, np.nan]], [[1, 1e6], [-1e12, 0]]])
def test_curves_of_one_point_or_none_are_drawn(points):
    series = {"only": np.array(points)}
    curve = partial(plots.convergence, series, {"only": np.zeros(1)}, "y", True)
    for draw in (curve, partial(plots.lines, series, "x", "y", [])):
        assert "only" in texts(canvas.svg(Chart("c", "Title", "", draw)))


def test_failures_head_the_page_and_what_does_not_apply_is_left_out(results, tmp_path):
    made = results()
    made.manifest.failures = dict.fromkeys(made.manifest.entries[1].jobs, "ValueError: <boom>")
    write_outputs(Results(made.manifest, made.records[:5]), tmp_path)
    header, body = (tmp_path / "report.html").read_text(encoding="utf-8").split("</header>")
    assert "Partial results: 5 of 10 jobs finished, 5 failed." in header
    assert "bpso on sonar, 5 failed: ValueError: &lt;boom&gt;" in header
    assert "<figure" not in body
