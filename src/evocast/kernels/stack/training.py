"""The training kernel: forward pass, loss, backpropagation through the window and Adam."""

from typing import NamedTuple

import numpy as np

from evocast.kernels.compiling import kernel
from evocast.kernels.lanes import FLUSH_DENORMALS, aligned, float_mode, item
from evocast.kernels.optimiser import OUTLIER, Adam, Pace, descend, start
from evocast.kernels.stack.layout import Layout
from evocast.kernels.stack.passes import Rows, backward, forward, head
from evocast.networks.stack import Stack


class Lessons(NamedTuple):
    """What the network should output at some rows."""

    wanted: np.ndarray
    """float32 [lesson, output]; NaN does not count."""
    swing: np.ndarray
    """float32 [lesson, output]: what a miss is multiplied by."""
    at_row: np.ndarray
    """int64 [row]: its lesson, or −1."""


@kernel
def _learn(
    plan: np.ndarray,
    work: np.ndarray,
    turn: np.ndarray,
    transposed: np.ndarray,
    adam: Adam,
    pace: Pace,
    rows: Rows,
    lessons: Lessons,
    origins: np.ndarray,
    masks: np.ndarray,
    sizes: tuple[int, int, int],
    absolute: bool,
    outlier: float,
) -> bool:
    """A step of Adam for each batch of origins. `masks` is [batch, window, unit], and is gone through in a ring."""
    mode, dense, sound = float_mode(FLUSH_DENORMALS), plan[len(plan) - 1], True
    (look_back, scored, kind), batch, outputs = sizes, masks.shape[1], lessons.wanted.shape[1]
    for first in range(0, len(origins), batch):
        some, mask = origins[first : first + batch], masks[first // batch % len(masks)]
        count = len(some)
        forward(plan, adam.weights, work, rows, some, look_back, scored, mask)
        share = np.float32(1 / (count * scored * outputs))
        for window in range(count):
            origin = item(some, window)
            for back in range(scored):
                lesson = item(lessons.at_row, origin - back) if origin - back >= item(rows.first, origin) else -1
                sums = dense.sums + ((look_back - 1 - back) * count + window) * dense.sum_stride
                for output in range(outputs):
                    (made, slope), at = head(kind, item(work, sums + output)), max(lesson, 0) * outputs + output
                    miss, swing = made - item(lessons.wanted, at), item(lessons.swing, at)
                    pull = np.sign(miss) if absolute else 2 * swing * min(max(miss, -outlier), outlier)
                    work[np.uintp(sums + output)] = pull * swing * slope * share if lesson >= 0 and miss == miss else 0
        for i in range(len(turn)):
            transposed[np.uintp(i)] = adam.weights[item(turn, i)]
        backward(plan, transposed, adam.gradient, work, count, look_back, scored, mask)
        sound &= descend(adam, pace)
    float_mode(mode)
    return sound


class Trainer:
    """One stack in training. The loss is taken at the last `scored` steps of each window."""

    def __init__(self, stack: Stack, loss: str, batch: int, dropout: float = 0.0, scored: int = 1) -> None:
        self.layout = Layout(stack, batch, learns=True)
        self.adam, self._transposed = start(self.layout.weights()), aligned(len(self.layout.turn))
        self._sizes, self._absolute, self._dropout = (stack.look_back, scored, self.layout.head), loss == "mae", dropout

    def learn(self, rows: Rows, lessons: Lessons, origins: np.ndarray, pace: Pace, random: np.random.Generator) -> bool:
        """Learn from these windows in this order. False if the training has diverged.

        Dropout silences a unit for the layer above it, throughout a window.
        """
        layout, masks = self.layout, self.layout.no_dropout[None]
        if self._dropout:
            draws = random.random((-(-len(origins) // layout.batch), *masks.shape[1:]), np.float32)
            masks = (draws >= self._dropout) * np.float32(1 / (1 - self._dropout))
        state = layout.plan, layout.work, layout.turn, self._transposed, self.adam
        return bool(_learn(*state, pace, rows, lessons, origins, masks, self._sizes, self._absolute, OUTLIER))
