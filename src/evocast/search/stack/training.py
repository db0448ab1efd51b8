"""Training one stack, with early stopping. The weights that did best on the validation rows are kept."""

import math
from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from evocast.kernels.optimiser import OUTLIER, Pace
from evocast.kernels.stack.running import forecast, windows_per_call
from evocast.kernels.stack.training import Trainer
from evocast.model.metrics import losses
from evocast.networks.stack import Stack
from evocast.search.contract import Timer
from evocast.search.problem import Problem, Score
from evocast.search.stack.windows import Table, spread, table_of

LEAST_STEPS, MOST_WINDOWS = 50, 40_000
"""A validation follows each epoch, within these bounds on the training between two."""
SLOWINGS, SLOWDOWN = 3, 4.0


class Course(msgspec.Struct, frozen=True):
    """How to train."""

    windows: int
    """How many to learn from at most, counting repeats."""
    validated: int
    """How many validation windows are scored. It is the same throughout a search, so that scores compare."""
    batch: int
    rate: float
    decay: float
    averaging: bool
    dropout: float
    patience: int
    anneal: bool
    inner_steps: bool


class Trained(msgspec.Struct, frozen=True):
    stack: Stack | None
    """None if the training diverged at once."""
    score: Score | None
    """None if it diverged, or if the time ran out before a validation."""
    cost: float


def train(
    stack: Stack, problem: Problem, course: Course, random: np.random.Generator, timer: Timer, until: float, warm: bool
) -> Trained:
    """Train at most until the share `until` of the time is spent. A `warm` stack also competes as it is."""
    table, sizes, began = table_of(problem), (stack.inputs, stack.outputs), timer.spent()
    scored = (stack.look_back + 1) // 2 if course.inner_steps else 1
    trainer, origins = Trainer(stack, problem.loss, course.batch, course.dropout, scored), table.training.origins
    period = min(max(len(origins), LEAST_STEPS * course.batch), MOST_WINDOWS)
    memory = 1 - 2 / (2 + min(period / course.batch, 400)) if course.averaging else 0.0
    per_call = min(windows_per_call(stack.architecture, stack.inputs, stack.outputs * scored) // 3, period // 4)
    calls = _shuffled(origins, max(1, per_call // course.batch) * course.batch, random)

    validate = partial(
        _validate, trainer, table, course, windows_per_call(stack.architecture, *sizes), problem.loss, timer
    )
    best = validate() if warm else None
    weights = trainer.adam.average.copy() if warm else None
    done, checked, checks, stale, slowings, progress = 0, 0, 0, 0, 0, 0.0
    while progress < 1 and len(origins):
        rate = course.rate * (1 + math.cos(math.pi * progress) if course.anneal else 1) / SLOWDOWN**slowings
        some = next(calls)[: course.windows - done]
        if not trainer.learn(table.rows, table.training.lessons, some, Pace(rate, course.decay, memory), random):
            break
        done += len(some)
        progress = (
            1.0 if timer.over() else max(done / course.windows, (timer.spent() - began) / max(until - began, 1e-9))
        )
        if done - checked < period and progress < 1:
            continue
        score, checked, checks = validate(), done, checks + 1
        stale = 0 if score and (best is None or score.fitness < best.fitness * (1 - 1e-4)) else stale + 1
        if (score and (best is None or score.fitness < best.fitness)) or (weights is None and timer.over()):
            best, weights = score, trainer.adam.average.copy()
        if stale >= course.patience:
            stale, slowings = 0, slowings + 1
            if slowings > SLOWINGS * course.anneal:
                break
    passes = 3.0 * done + checks * min(course.validated, len(table.validation.origins))
    cost = passes * stack.architecture.cost(*sizes)
    return Trained(None if weights is None else trainer.layout.stack(weights), best, cost)


def _shuffled(origins: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.split(random.permutation(origins), range(size, len(origins), size))


def _validate(trainer: Trainer, table: Table, course: Course, size: int, loss: str, timer: Timer) -> Score | None:
    origins, (wanted, swing, _), _, copies = table.validation
    chosen, totals = spread(len(origins), course.validated), np.zeros(3)
    for some in np.split(chosen, range(size, len(chosen), size)):
        if timer.over():
            return None
        counts = ~np.isnan(wanted[some])
        made = forecast(trainer.layout, trainer.adam.average, table.rows, origins[some])
        misses = np.where(counts, made - wanted[some], 0).astype(np.float64)
        limited = np.minimum(np.abs(misses), OUTLIER) * swing[some] if loss == "mse" else 1.0
        misses *= swing[some]
        in_units = losses(misses * table.scales[copies[some]], loss)
        totals += np.sum(np.abs(misses) * limited), in_units.sum(), counts.sum()
    return Score(*(totals[:2] / max(totals[2], 1)).tolist()) if np.isfinite(totals).all() else None
