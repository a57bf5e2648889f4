import sys
import tempfile
from functools import partial
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fsopt import api
from fsopt.cli import main
from fsopt.config.document import read_config
from fsopt.config.interpret import plan_config
from fsopt.experiment import runner, store

# Algorithms that score nothing, so that a job takes milliseconds.
OWN = """\
import ctypes, os, signal, time
from pathlib import Path

import numpy as np
from fsopt import Selection, Settings

class Options(Settings):
    pause: float = 0

def draw(problem, settings: Options, rng):
    time.sleep(settings.pause)
    details = {"rows": np.int64(problem.data.n_rows), "drawn": rng.random(2)}
    return Selection(problem.sample(1, rng)[0], details=details)

def raises(problem, settings, rng):
    return 1 / 0

def crashes(problem, settings, rng):
    os.kill(os.getpid(), signal.SIGKILL)

def hangs(problem, settings, rng):
    Path(f"{os.getpid()}.hung").touch()
    while True:  # native code that keeps the interpreter's lock, as a fit that never converges may
        ctypes.PyDLL(None).sleep(600)
"""


class Lab:
    """A working folder with `mine.py`, a two-class `table.csv` and a config."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        (folder / "mine.py").write_text(OWN)
        rng = np.random.default_rng(0)
        self.table = pd.DataFrame(rng.normal(size=(60, 6)).round(3), columns=list("abcdef"))
        self.table["class"] = np.where(self.table.a + self.table.b + rng.normal(size=60) > 0, "yes", "no")
        self.table.to_csv(folder / "table.csv", index=False)

    def write(self, text):
        Path(self.folder, "config.yaml").write_text(dedent(text).lstrip("\n"), encoding="utf-8")

    def plan(self, text=None, *overrides):
        if text is not None:
            self.write(text)
        return plan_config(read_config("config.yaml", overrides), tables=["summary"], published=["ren2007"])

    def execute(self, text=None, *overrides, out="out", workers=1):
        plan = self.plan(text, *overrides)
        with store.lock_folder(self.folder / out):
            return runner.execute(plan, self.folder / out, workers=workers)[0]

    def cli(self, *options):
        command = ["run", "config.yaml", "--out", "out", "--jobs", "1", *options]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    @staticmethod
    def timeless(results):
        return [record.model_dump(exclude={"seconds"}) for record in results.records]

    @staticmethod
    def forget():
        """Drop the user's modules, as a new process would."""
        for name in ("mine", "helper"):
            sys.modules.pop(name, None)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # a killed run cannot tidy up
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(api, "write_outputs", partial(api.write_outputs, page=False))
    yield Lab(tmp_path)
    Lab.forget()
