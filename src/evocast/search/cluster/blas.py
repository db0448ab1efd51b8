"""One BLAS thread a worker: more would fight over the cores, and change the order of sums."""

import contextlib
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

_lock = threading.RLock()
_limit = contextlib.ExitStack()
_holders = 0


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last of any overlapping runs has ended."""
    global _holders
    _hold()
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def one_blas_thread_for_good() -> None:
    """For a worker's process. If it is the master's too, the master's limit is enough."""
    with _lock:
        if not _holders:
            _hold()


def _hold() -> None:
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_limited())
        _holders += 1


@contextlib.contextmanager
def _limited() -> Iterator[None]:
    """A library that is loaded is told directly. One that is loaded later, as SciPy's is, reads the environment."""
    loaded, variables = ThreadpoolController().select(user_api="blas"), {name: os.getenv(name) for name in VARIABLES}
    usual = {library.filepath: library.num_threads for library in loaded.lib_controllers}
    os.environ.update(dict.fromkeys(VARIABLES, "1"))
    loaded.limit(limits=1)
    try:
        yield
    finally:
        for name, value in variables.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(usual.get(library.filepath) or max(usual.values(), default=1))
