"""The `@kernel` decorator for Numba functions, their disk cache, and a CPU timer that excludes compiling."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from fsopt import folders


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function with Numba on its first call, release the GIL, and cache the code on disk.

    Use as `@kernel` or `@kernel(fastmath=True)`; options go to `numba.njit`.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    # Numba invalidates its cache only when the kernel's file changes. Naming the cache folder after a hash of
    # every file that the kernel can call into also invalidates it when a callee changes.
    configured = numba.config.CACHE_DIR
    root = Path(configured or folders.cache_folder())
    numba.config.CACHE_DIR = str(root / "kernels" / _source_digest(function.__module__))
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # no cache folder is writable, so each process compiles again
        pass
    finally:
        numba.config.CACHE_DIR = configured
    return compiled


class _Cache(FunctionCache):
    """Numba's disk cache, but a damaged file or a full disk only causes recompiling, never an error."""

    def load_overload(self, *signature: Any) -> Any:
        try:
            return super().load_overload(*signature)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(*compiled)


@cache
def _source_digest(module: str) -> str:
    """Hash the source of `module` and of every fsopt module that it imports from, directly or not."""
    visited, stack = {module}, [module]
    while stack:
        for value in list(vars(sys.modules[stack.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(name, str) and name.startswith("fsopt.") and name not in visited:
                visited.add(name)
                if not hasattr(sys.modules[name], "__path__"):  # a package's members vary with import order
                    stack.append(name)
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(visited))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


class _CompileClock(event.Listener):
    """Adds up the CPU time spent holding Numba's compiler lock, which covers loading from its cache too."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0

    def on_start(self, _: event.Event) -> None:
        self.seconds -= 0 if self._depth else time.thread_time()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else time.thread_time()


@contextmanager
def cpu_seconds() -> Iterator[list[float]]:
    """Yields a list that holds, afterwards, this thread's CPU time in the block, less compiling."""
    elapsed: list[float] = []
    compiling, start = _CompileClock(), time.thread_time()
    with event.install_listener("numba:compiler_lock", compiling):
        yield elapsed
    elapsed.append(time.thread_time() - start - compiling.seconds)
