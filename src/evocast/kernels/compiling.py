"""How kernels are compiled and cached."""

import contextlib
import hashlib
import inspect
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import numba
import platformdirs
from numba.core import caching

PACKAGE = Path(__file__).parent.parent
# Kernels allocate nothing, so they run without reference counts. NaN and infinity keep their meaning: divergence shows.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp", "nsz"}, "_nrt": False}

log = logging.getLogger("evocast")
_announced = threading.Event()
_spent = [0.0]


def seconds_compiling() -> float:
    """How long this process has spent compiling kernels."""
    return _spent[0]


def part(function: Callable[..., Any]) -> Any:
    """A function that kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL, and is compiled once for each install and kind of CPU."""
    compiled = numba.njit(function, no_cfunc_wrapper=True, **OPTIONS)
    with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
        compiled._cache = _Cache(function, _folder(Path(inspect.getfile(function)).parent))
    return compiled


@cache
def _folder(sources: Path) -> Path:
    """Numba notices edits only in a kernel's own file, so the folder is named after all that a kernel is made from."""
    files = {PACKAGE / "arithmetic.py", PACKAGE / "data/preparation.py"}
    files |= {*PACKAGE.glob("kernels/*.py"), *PACKAGE.glob("networks/*.py"), *sources.glob("*.py")}
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]
    folder = Path(os.environ.get("EVOCAST_CACHE") or platformdirs.user_cache_dir("evocast"), digest)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(folder)
    return folder


class _Cache(caching.FunctionCache):
    """Numba's cache, which keeps CPUs and signatures apart, made safe for processes that write to it at once."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = previous
        self._lock = filelock.FileLock(folder / "lock")

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._alone():
            if (loaded := super().load_overload(signature, context)) is not None:
                return loaded
        self._began = time.monotonic()
        if not _announced.is_set():
            _announced.set()
            log.info("Compiling kernels for this CPU. This takes some seconds, once.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        _spent[0] += time.monotonic() - self._began
        with self._alone():
            super().save_overload(signature, compiled)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with contextlib.suppress(OSError), self._lock:  # a full disk costs a compilation, not the run
            yield
