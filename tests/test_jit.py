"""The cache of compiled kernels."""

import errno
import sys
from importlib import import_module, invalidate_caches

import numba
import pytest

import fsopt
from fsopt import jit

KERNEL = "from fsopt.jit import kernel\n@kernel\ndef {}():\n    return {}\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Imports `outer` as a new process would, with a callee in another file that returns `value`."""
    monkeypatch.setattr(fsopt, "__path__", [*fsopt.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("FSOPT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "caller.py").write_text(
        "from fsopt.callee import inner\n" + KERNEL.format("outer", "inner()")
    )

    def forget():
        for name in ("caller", "callee"):
            sys.modules.pop(f"fsopt.{name}", None)
            vars(fsopt).pop(name, None)
        jit._source_digest.cache_clear()
        invalidate_caches()

    def load(value):
        forget()
        (tmp_path / "callee.py").write_text(KERNEL.format("inner", value))
        return import_module("fsopt.caller").outer

    yield load
    forget()


def test_a_kernel_is_cached_until_its_callee_changes(fresh):
    assert fresh(1)() == 1
    again = fresh(1)
    assert (again(), sum(again.stats.cache_hits.values())) == (1, 1)
    assert fresh(2)() == 2


def test_kernels_run_with_nowhere_to_write(fresh, tmp_path, monkeypatch):
    for blocked in ("cache", "__pycache__"):  # a file in a folder's place stops even the superuser
        (tmp_path / blocked).touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    outer = fresh(3)
    assert outer() == 3


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_file_is_compiled_again(fresh, tmp_path, pattern, kept):
    fresh(1)()
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[:kept])
    assert fresh(1)() == 1
    again = fresh(1)
    assert (again(), sum(again.stats.cache_hits.values())) == (1, 1)


def test_a_full_disk_does_not_stop_a_kernel(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert fresh(4)() == 4
