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


# The config that names a user's own module runs beside that module, in the next test.
@pytest.mark.parametrize("config", [one for one in examples("yaml") if "climb:climb" not in one.values[0]])
def test_config_example_runs(config):
    Path("example.yaml").write_text(config, encoding="utf-8")
    result = CliRunner().invoke(main, ["run", "example.yaml", "--jobs=1"])
    assert result.exit_code == 0, result.output
    assert pd.read_csv("results/example/summary.csv").accuracy.min() > 0.55


def test_the_guide_leads_from_an_algorithm_in_a_file_to_checked_tables():
    guide = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    first = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL)))
    assert len(first["python"].splitlines()) <= 20
    Path("climb.py").write_text(first["python"], encoding="utf-8")
    Path("paper.toml").write_text(first["toml"], encoding="utf-8")
    Path("study.yaml").write_text(first["yaml"] + "published: paper.toml\n", encoding="utf-8")
    ran = CliRunner().invoke(main, ["run", "study.yaml", "--jobs=1"])
    sys.modules.pop("climb", None)
    assert ran.exit_code == 0, ran.output

    own = pd.read_csv("results/study/folds.csv").query("algorithm == 'climb'")
    assert own.evaluations.tolist() == [200] * 10
    assert own.accuracy.mean() > 0.7
    included = re.findall(r"results/[^}]+", first["latex"])
    assert [Path(path).is_file() for path in included] == [True, True]
    checked = CliRunner().invoke(main, ["check", "results/study"])
    assert checked.exit_code == 0, checked.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
