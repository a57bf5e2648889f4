"""`format1` is a results folder as users have them. Never edit it: every release must open it whole."""

import json
import shutil
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

from fsopt.cli import main
from fsopt.experiment import store

FOLDER = Path(__file__).with_name("format1")


def holds(loaded, stored):
    """Whether nothing stored was lost. A later release may add fields."""
    if isinstance(stored, dict):
        return all(key in loaded and holds(loaded[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(map(holds, loaded, stored))
    return loaded == stored


def test_every_stored_value_is_read():
    results = store.load(FOLDER)
    files = {"manifest.json": results.manifest} | {f"jobs/{r.key}.json": r for r in results.records}
    assert len(files) == 9
    for name, loaded in files.items():
        assert holds(
            loaded.model_dump(mode="json", by_alias=True), json.loads((FOLDER / name).read_bytes())
        ), name


def test_its_report_can_be_rebuilt(tmp_path):
    copy = shutil.copytree(FOLDER, tmp_path / "copy", ignore=shutil.ignore_patterns("folds.csv"))
    assert CliRunner().invoke(main, ["report", str(copy)], catch_exceptions=False).exit_code == 0
    stored = pd.read_csv(FOLDER / "folds.csv")
    pd.testing.assert_frame_equal(pd.read_csv(copy / "folds.csv")[stored.columns], stored)
