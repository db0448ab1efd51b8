"""Where jobs run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from evocast.search.contract import Job, Timer
    from evocast.search.problem import Problem


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def submit(self, job: Job, problem: Problem, timer: Timer) -> Future[Any]: ...


@dataclass
class Threads:
    executor: Executor
    count: int

    def submit(self, job: Job, problem: Problem, timer: Timer) -> Future[Any]:
        return self.executor.submit(job.run, problem, timer)


@contextlib.contextmanager
def workers_for(cluster: Any, count: int | None) -> Iterator[Workers]:
    count = count or available_cpus()
    with threadpool_limits(1), ThreadPoolExecutor(count, "evocast") as executor:
        yield Threads(executor, count)


def available_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
