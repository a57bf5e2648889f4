"""The manual's examples run, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from fsopt.cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = ((page, pattern.findall(page.read_text(encoding="utf-8"))) for page in PAGES)
    return [
        pytest.param(text, id=f"{page.stem}-{i}") for page, texts in found for i, text in enumerate(texts)
    ]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.mark.parametrize("code", examples("python"))
def test_python_example_runs_and_leaves_no_file(code, tmp_path):
    exec(code, {"__name__": "example"})
    assert not list(tmp_path.iterdir())


# The config that names a user's own module runs beside that module, in algorithms/test_examples.py.
@pytest.mark.parametrize("config", [one for one in examples("yaml") if "climb:climb" not in one.values[0]])
def test_config_example_runs(config):
    Path("example.yaml").write_text(config, encoding="utf-8")
    result = CliRunner().invoke(main, ["run", "example.yaml", "--jobs=1"])
    assert result.exit_code == 0, result.output
    assert pd.read_csv("results/example/summary.csv").accuracy.min() > 0.55


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
