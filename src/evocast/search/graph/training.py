"""Training one genome on a worker."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from evocast.data.split import Examples, Role, Span
from evocast.kernels.graph.packs import Packs, pack
from evocast.kernels.graph.training import Trainer
from evocast.kernels.optimiser import Pace
from evocast.networks.genome import Genome, blank
from evocast.search.contract import Timer
from evocast.search.problem import Problem, Score
from evocast.settings import Settings

ROUND_STEPS = 150
"""The least optimiser steps between looks at the validation rows, unless whole epochs are asked for."""
ROUNDS = 4
REFIT_ROUNDS, MOST_REFIT_ROUNDS = 2, 12
PATIENCE = 60
"""Rounds without a new best after which a long training ends."""
SCORING_CALLS = 40
"""Calls of the kernel that scoring may still make once the time is up."""
LEAST_NORM = 0.05
MANY_INPUTS, ROWS_PER_INPUT = 50, 150


class Recipe(msgspec.Struct, frozen=True):
    """How a genome is trained."""

    rate: float
    decay: float
    noise: float
    rounds: int
    whole_epochs: bool
    """Whether a round is exactly one pass over the training rows."""
    averaging: bool


class Trained(NamedTuple):
    genome: Genome
    score: Score | None
    """None if it diverged, or was stopped before its first score."""
    cost: float
    stopped: bool = False


def recipe_for(settings: Settings) -> Recipe:
    rounds, whole = settings.epochs or ROUNDS, settings.epochs is not None
    return Recipe(
        settings.learning_rate, settings.weight_decay, settings.input_noise, rounds, whole, settings.averaging
    )


def packs_of(problem: Problem, role: Role) -> Packs:
    def make() -> Packs:
        stretches = problem.around(role)
        spans = [stretch.spans for stretch in stretches for _ in range(problem.preparation.copies)]
        return pack(problem.examples(stretches), spans, problem.steps, role)

    return problem.once(("packs", role), make)


def compile_kernels(loss: str) -> None:
    """Call each kernel once, on next to nothing."""
    ones, spans = np.ones((2, 1)), (Span(0, 2, Role.TRAINING),)
    rows = Examples(ones.astype(np.float32), ones, ones, ones, ones[:1], spans)
    Trainer(blank(1, 1), loss).sweep(pack([rows], [spans], np.ones(1, np.int64), Role.TRAINING), np.arange(1))


def _fitness_of_nothing(problem: Problem) -> float:
    """The zero network's, or 1 if that is less. It is far below 1 where the scaling comes from wilder data."""

    def make() -> float:
        packs, nothing = packs_of(problem, Role.VALIDATION), blank(problem.inputs, problem.outputs)
        loss, _, values = Trainer(nothing, problem.loss).sweep(packs, np.arange(len(packs.scale)))
        return min(loss / values, 1.0) if loss > 0 else 1.0

    return problem.once("fitness of nothing", make)


def _share_of_decay(problem: Problem) -> float:
    """A network of few inputs needs large weights to bend sharply, and may have them where rows are plenty."""
    scarcity = math.sqrt(ROWS_PER_INPUT * problem.inputs / problem.rows(Role.TRAINING))
    return min(max(problem.inputs / MANY_INPUTS, scarcity), 1.0)


class Training:
    """Rounds of training, each followed by a score on the validation rows. The best round's weights are kept."""

    def __init__(
        self, problem: Problem, genome: Genome, recipe: Recipe, rng: np.random.Generator, timer: Timer, fitness: float
    ) -> None:
        """`fitness` is what the genome is expected to have. The lower it is, the less the genome is regularised."""
        unexplained = min(fitness / _fitness_of_nothing(problem), 1.0)
        self.recipe, self.rng, self.timer = recipe, rng, timer
        self.training, self.validation = packs_of(problem, Role.TRAINING), packs_of(problem, Role.VALIDATION)
        noise, levels = recipe.noise * unexplained, problem.once("levels", lambda: problem.preparation.sensor_levels)
        self.trainer = Trainer(genome, problem.loss, noise, noise * levels)
        decay = recipe.decay * unexplained * _share_of_decay(problem)
        self.pace = Pace(recipe.rate, decay, (1 - 1 / ROUND_STEPS) * recipe.averaging, LEAST_NORM)
        self.best: Score | None = None
        self.weights, self.values, self.stopped = self.trainer.adam.average.copy(), 0.0, False
        self._validated = np.arange(len(self.validation.scale))
        self._outputs, self._queue = problem.outputs, np.zeros(0, np.int64)

    def run(self, rounds: int) -> None:
        idle = 0
        for _ in range(rounds):
            if (idle == PATIENCE and not self.recipe.whole_epochs) or not self.learn(self.training, self.next_packs()):
                break
            idle = 0 if self.judge() else idle + 1
        if self.stopped and self.best is None and self.trainer.adam.steps[0] > ROUND_STEPS / 3:
            self.judge()  # what one slow candidate has learnt is better than nothing

    def next_packs(self) -> np.ndarray:
        """The packs of one round, from an endless sequence of shuffled epochs."""
        count, steps = len(self.training.scale), max(ROUND_STEPS, self.validation.first_block.item(-1))
        wanted = count if self.recipe.whole_epochs else math.ceil(steps * count / self.training.first_block.item(-1))
        if len(self._queue) < wanted:
            epochs = self.rng.random((math.ceil(wanted * min(max(self.recipe.rounds, 1), 10) / count), count)).argsort()
            self._queue = np.concatenate([self._queue, epochs.ravel()])
        chosen, self._queue = self._queue[:wanted], self._queue[wanted:]
        return chosen

    def learn(self, packs: Packs, chosen: np.ndarray) -> bool:
        """False if the training diverged or the time is up."""
        for batch in self.trainer.batches(packs, chosen):
            if self.timer.over():
                self.stopped = True
                return False
            loss, in_units, values = self.trainer.sweep(packs, batch, self.pace)
            self.values += 3 * values
            if not math.isfinite(loss + in_units):
                return False
        return True

    def score(self) -> Score | None:
        loss = in_units = values = 0.0
        for number, batch in enumerate(self.trainer.batches(self.validation, self._validated)):
            if number > SCORING_CALLS and self.timer.over():
                self.stopped = True
                return None
            more = self.trainer.sweep(self.validation, batch)
            loss, in_units, values = loss + more[0], in_units + more[1], values + more[2]
        self.values += values
        return Score(loss / values, in_units / values) if values and math.isfinite(loss + in_units) else None

    def judge(self) -> bool:
        """Score the weights, and keep them if they are the best so far."""
        if (score := self.score()) is None or (self.best is not None and score.fitness >= self.best.fitness):
            return False
        self.best, self.weights = score, self.trainer.adam.average.copy()
        return True

    def refitted(self, rounds: int) -> Genome | None:
        """The genome after more training, with the validation packs dealt evenly among the training packs.

        A winner owes some of its fitness to luck on the validation rows. Larger steps shake that out, and a longer
        average of the weights smooths them again.
        """
        length = rounds / REFIT_ROUNDS
        memory = self.pace.memory and 1 - (1 - self.pace.memory) / length
        self.pace = self.pace._replace(rate=self.pace.rate * min(length**0.5, 2.0 if memory else 1.0), memory=memory)
        ratio, turn = len(self.validation.scale) / len(self.training.scale), 0
        for _ in range(rounds):
            for chosen in self.next_packs()[:, None]:
                extra = np.arange(int(turn * ratio), int((turn := turn + 1) * ratio)) % len(self.validation.scale)
                if not (self.learn(self.validation, extra) and self.learn(self.training, chosen)):
                    return self._averaged() if self.stopped and self.trainer.adam.steps[0] > ROUND_STEPS else None
        return self._averaged()

    def _averaged(self) -> Genome:
        return self.trainer.layout.genome_with(self.trainer.adam.average)

    @property
    def cost(self) -> float:
        return self.values / self._outputs * len(self.weights)

    def result(self) -> Trained:
        return Trained(self.trainer.layout.genome_with(self.weights), self.best, self.cost, self.stopped)
