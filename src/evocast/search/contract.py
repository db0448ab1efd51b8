"""What the loop asks of a strategy and of its jobs."""

import enum
import hashlib
import time
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from evocast.model.networks import Network
from evocast.search.candidate import Candidate
from evocast.search.problem import Problem
from evocast.settings import Settings


@dataclass
class Timer:
    """The search's time limit, in seconds since the epoch so that it means the same on other machines."""

    start: float
    end: float | None
    stopped: bool = False

    def spent(self) -> float:
        """The share of the time that is gone: always 0 with no limit."""
        return 0.0 if self.end is None else (time.time() - self.start) / max(self.end - self.start, 1e-3)

    def stop(self) -> None:
        self.stopped = True

    def over(self) -> bool:
        return self.stopped or self.spent() >= 1


class Job(Protocol):
    """A tagged, frozen Struct that holds all it needs but the data, so that it can be sent, saved and done again."""

    @property
    def id(self) -> int: ...

    def run(self, problem: Problem, timer: Timer) -> Any:
        """Do the work on a worker. Look at `timer.over()` several times a second, and if so return what there is."""


class Idle(enum.Enum):
    WAIT = enum.auto()
    """Nothing to hand out until a pending job is told."""
    DONE = enum.auto()


class Strategy(Protocol):
    """Keeps and proposes candidates. It knows nothing of threads, files or clocks, and counts `candidates` itself."""

    State: ClassVar[Any]
    """The Struct type of `state`. It may hold NumPy arrays, but no NaN or infinity outside them."""
    Jobs: ClassVar[Any]
    """The union of its job types."""
    settings: Settings
    state: Any
    """All that a checkpoint must hold. Assigning it resumes the search."""

    def __init__(self, problem: Problem, settings: Settings, start: Network | None) -> None:
        """`settings.seed` and `settings.workers` are set. Raise InputError here if the search cannot work."""

    def warm_up(self) -> None:
        """Compile the kernels that the jobs will call. This is not charged to the time limit."""

    def ask(self, spent: float) -> Job | Idle:
        """`spent` is the share of the time limit that is gone, or always 0 if there is none."""

    def tell(self, job: Any, result: Any) -> Candidate | None:
        """Take in a result, in any order. Jobs that are not candidates, such as a final training, give None."""

    def best(self) -> Network | None:
        """The network to return if the run ended now. This must be quick."""

    def best_error(self) -> float | None:
        """The least validation error so far, in the data's units."""


class _Identity(ISeedSequence):
    """Seeds a generator from a hash, in a fraction of the time that NumPy's SeedSequence takes."""

    def __init__(self, *numbers: int) -> None:
        self._hash = hashlib.blake2b(b"%d " * len(numbers) % numbers).digest()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(self._hash, dtype, n_words)


def random_stream(seed: int, *identity: int) -> np.random.Generator:
    """Each candidate has its own, so that neither order nor place changes what it draws."""
    return np.random.Generator(np.random.PCG64(_Identity(seed, *identity)))  # type: ignore[arg-type]
