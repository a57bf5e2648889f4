import io
import sys
from types import SimpleNamespace

from fsopt.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = Terminal()
    monkeypatch.setenv("TERM", "xterm")
    for name in ("stderr", "__stderr__"):
        monkeypatch.setattr(sys, name, terminal)
    with Progress() as progress:
        method = SimpleNamespace(entry=("forward",), cost=1.0)
        progress.started([SimpleNamespace(jobs=[1, 2], method=method, cost=1.0)], 0, 1)
    assert "0/2 jobs" in terminal.getvalue()
