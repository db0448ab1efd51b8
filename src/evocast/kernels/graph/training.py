"""The training kernel: forward pass, loss, backpropagation through time and Adam, on all lanes at once."""

from typing import NamedTuple

import numpy as np

from evocast.arithmetic import Value as V
from evocast.arithmetic import clip, trace, where_less, where_present
from evocast.kernels.compiling import kernel, part
from evocast.kernels.formulas import lowered
from evocast.kernels.graph.cell_steps import GRADIENT, Shape, shape_for, sizes
from evocast.kernels.graph.packs import LANES, STEPS, Packs
from evocast.kernels.graph.passes import CHUNK, backward, carry, forward
from evocast.kernels.graph.plan import PLACE, Layout, Plan
from evocast.kernels.lanes import FLUSH_DENORMALS, NATIVE, aligned, float_mode, load, splat, store, total
from evocast.kernels.optimiser import OUTLIER, Adam, Pace, descend, start
from evocast.networks.genome import Genome

WORK_PER_CALL = 2e8
"""Weights times rows in one call of the kernel: some hundredths of a second, so that a stop is soon heard."""


DRAWS = 8192
_DRAWS = np.random.default_rng(0).standard_normal(DRAWS + LANES, np.float32)
_STILL = Pace(0.0)


def _miss(output: V, actual: V, base: V, swing: V, scale: V, absolute: V) -> tuple[V, ...]:
    """An output's gradient, its loss with outliers limited, its exact loss in the data's units, and 1 if it counts."""
    wanted = (actual - base) / (scale * swing)
    error = where_present(wanted, output - wanted, 0.0)
    limited, weight, miss = clip(error, -OUTLIER, OUTLIER), clip(swing, 1.0, 4.0), error * scale * swing
    slope = where_less(0.0, absolute, clip(error * 1e6, -1.0, 1.0), limited * weight) * weight
    return slope, slope * limited, where_less(0.0, absolute, abs(miss), miss * miss), where_present(wanted, 1.0, 0.0)


_miss_in_lanes = lowered(trace(_miss))


class Noise(NamedTuple):
    """What is done to the inputs in training, against learning one series by heart. All is float32."""

    draws: np.ndarray
    """[DRAWS + LANES] from the standard normal distribution."""
    gain: float
    """The deviation of a factor on each input, drawn for each block."""
    offsets: np.ndarray
    """[input]: the deviation of an offset, drawn for each segment."""


@part
def _fetch(
    shape: Shape, plan: Plan, work: np.ndarray, features: np.ndarray, block: int, noise: Noise, turn: int, share: float
) -> None:
    """Copy a block's inputs into the work array, with this share of the noise."""
    lanes, floats, _ = sizes(shape)
    for used in range(len(plan.inputs)):
        feature, place = plan.inputs[used, 0], plan.inputs[used, 1]
        source, draw = (block * features.shape[1] + feature) * floats, turn * 7919 + feature * 613
        gain = splat(1, shape) + splat(share * noise.gain, shape) * load(
            noise.draws, (draw + (block + 1) * 2731) % DRAWS, shape
        )
        offset = splat(share * noise.offsets[feature], shape) * load(noise.draws, draw % DRAWS, shape)
        for at in range(0, floats, lanes):
            store(work, place + at, load(features, source + at, shape) * gain + offset)


@part
def _compare(
    shape: Shape, plan: Plan, work: np.ndarray, packs: Packs, pack: int, block: int, absolute: bool, totals: np.ndarray
) -> float:
    """Add a block's loss to the totals and set the gradients at all nodes' outputs. Returns how many values counted."""
    lanes, floats, stride = sizes(shape)
    targets, times, _ = packs.base.shape
    outputs = targets * len(packs.steps)
    hidden = len(plan.nodes) - outputs
    for node in range(hidden):
        gradient = plan.nodes[node, PLACE] + GRADIENT * stride
        for at in range(gradient, gradient + floats, CHUNK):
            store(work, at, splat(0, CHUNK))
    is_absolute = splat(absolute, shape)
    loss = in_units = count = splat(0, shape)
    for number in range(outputs):
        place, ahead = plan.nodes[hidden + number, PLACE], packs.steps[number // targets] * lanes
        origin = (number % targets * times + pack * packs.steps[-1]) * lanes + block * floats
        scale = load(packs.scale, (pack * outputs + number) * lanes, shape)
        for at in range(0, floats, lanes):
            actual, base = load(packs.actual, origin + at + ahead, shape), load(packs.base, origin + at, shape)
            output, swing = load(work, place + at, shape), load(packs.swing, origin + at, shape)
            slope, limited, exact, counts = _miss_in_lanes(output, actual, base, swing, scale, is_absolute)
            store(work, place + GRADIENT * stride + at, slope)
            loss, in_units, count = loss + limited, in_units + exact, count + counts
    totals[0] += total(loss)
    totals[1] += total(in_units)
    totals[2] += total(count)
    return total(count)


@kernel
def _sweep(
    shape: Shape,
    plan: Plan,
    work: np.ndarray,
    sums: np.ndarray,
    trainable: np.ndarray,
    adam: Adam,
    pace: Pace,
    noise: Noise,
    packs: Packs,
    chosen: np.ndarray,
    absolute: bool,
    learn: bool,
    totals: np.ndarray,
) -> None:
    """Go through the chosen packs, with a step of Adam after each block, or else with the averaged weights."""
    mode = float_mode(FLUSH_DENORMALS)
    _, floats, _ = sizes(shape)
    weights = adam.weights if learn else adam.average
    share = np.float32((1 if absolute else 2) / (floats * packs.scale.shape[1]))
    for pack in chosen:
        turn = int(adam.steps[0])
        for block in range(packs.first_block[pack], packs.first_block[pack + 1]):
            carry(shape, plan, work, floats, block > packs.first_block[pack])
            _fetch(shape, plan, work, packs.features, block, noise, turn, 1.0 if learn else 0.0)
            forward(shape, plan, weights, work, floats)
            if _compare(shape, plan, work, packs, pack, block, absolute, totals) > 0 and learn:
                backward(shape, plan, weights, work, sums)
                for i in range(len(weights)):
                    adam.gradient[i] = total(load(sums, i * NATIVE, NATIVE)) * share * trainable[i]
                    store(sums, i * NATIVE, splat(0, NATIVE))
                if not descend(adam, pace):
                    totals[0] = np.nan
    float_mode(mode)


class Trainer:
    """One genome in training."""

    def __init__(self, genome: Genome, loss: str, gain: float = 0.0, offsets: np.ndarray | float = 0.0) -> None:
        self._noise = Noise(_DRAWS, gain, np.zeros(genome.inputs, np.float32) + np.float32(offsets))
        self._shape = shape_for(LANES, STEPS, learns=True)
        self.layout = Layout(genome, self._shape)
        self.adam = start(self.layout.weights())
        self._buffers = self.layout.work(), aligned(len(self.adam.weights), NATIVE), self.layout.trainable()
        self._absolute = loss == "mae"

    def batches(self, packs: Packs, chosen: np.ndarray) -> list[np.ndarray]:
        """The chosen packs in groups that are each a bounded amount of work."""
        rows = packs.first_block.item(1) * STEPS * LANES
        size = max(1, int(WORK_PER_CALL / (rows * (len(self.adam.weights) + 20))))
        return (
            [chosen]
            if 0 < len(chosen) <= size
            else [chosen[first : first + size] for first in range(0, len(chosen), size)]
        )

    def sweep(self, packs: Packs, chosen: np.ndarray, pace: Pace | None = None) -> tuple[float, float, float]:
        """Learn from the chosen packs, or only score them if there is no pace.

        Returns the summed loss in scaled units and in the data's, and the number of values. NaN means divergence.
        """
        totals, learn = np.zeros(3), pace is not None
        arguments = self.adam, pace or _STILL, self._noise, packs, chosen, self._absolute, learn, totals
        _sweep(self._shape, self.layout.plan, *self._buffers, *arguments)
        loss, in_units, values = totals.tolist()
        return loss, in_units * (packs.unit if self._absolute else packs.unit * packs.unit), values
