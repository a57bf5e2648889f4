"""The manual's own algorithm."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

from fsopt.cli import main

ROOT = Path(__file__).parents[2]


def test_a_researchers_own_algorithm_runs_from_the_manual(tmp_path, monkeypatch):
    section = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8").partition("## Your own algorithm")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    assert len(blocks["python"].splitlines()) <= 20
    (tmp_path / "climb.py").write_text(blocks["python"])
    (tmp_path / "own.yaml").write_text(blocks["yaml"])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    result = CliRunner().invoke(
        main, ["run", str(tmp_path / "own.yaml"), "--jobs=1", f"--out={tmp_path}/out"]
    )
    sys.modules.pop("climb", None)
    assert result.exit_code == 0, result.output
    own = pd.read_csv(tmp_path / "out/folds.csv").query("algorithm == 'climb'")
    assert own.evaluations.tolist() == [300] * 3
    assert all(1 <= len(json.loads(names)) <= 6 for names in own.features)
    assert own.accuracy.mean() > 0.7
