"""The steps before and after the network, in float64, row after row."""

import numpy as np

from evocast.data.preparation import FEATURES, PREPARE, RESTORE, TRACK, Preparation
from evocast.kernels.compiling import kernel
from evocast.kernels.formulas import lowered
from evocast.kernels.lanes import item

_prepare_one, _restore_one, _track_one = lowered(PREPARE), lowered(RESTORE), lowered(TRACK)
STATES = 2


@kernel
def _prepare(
    rows: np.ndarray,
    numbers: np.ndarray,
    routes: np.ndarray,
    own: np.ndarray,
    state: np.ndarray,
    features: np.ndarray,
    last: np.ndarray,
) -> None:
    """`state` is [(last, slow, each feature), input]."""
    inputs = rows.shape[1]
    for t in range(len(rows)):
        for i in range(inputs):
            gains = numbers[1, i], numbers[2, i], numbers[3, i]
            made = _prepare_one(rows[t, i], state[0, i], state[1, i], numbers[0, i], *gains, numbers[4, i])
            state[0, i], state[1, i], state[2, i], state[3, i], state[4, i] = made
        for copy in range(routes.shape[0]):
            for i in range(routes.shape[1]):
                features[t, copy, i] = item(state, STATES * inputs + routes[copy, i])
        for target in range(last.shape[1]):
            last[t, target] = item(state, own[target]) if len(own) else np.nan


@kernel
def restore(
    rows: np.ndarray,
    outputs: np.ndarray,
    last: np.ndarray,
    relative: bool,
    own: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    typical: np.ndarray,
    state: np.ndarray,
    forecast: np.ndarray,
    width: np.ndarray,
) -> None:
    """Fill `forecast` [row, step, target] and `width` [row, target]. `state` is [(last forecast, noise), target]."""
    (steps, targets), copies = scale.shape, outputs.shape[1]
    across, along = (steps, 1) if copies > 1 else (1, targets)
    for t in range(len(rows)):
        for k in range(targets):
            base = last[t, k] if relative else np.nan
            for step in range(steps):
                output = np.float64(item(outputs, t * steps * targets + k * across + step * along))
                forecast[t, step, k] = _restore_one(output, base, centre[k], scale[step, k])[0]
            actual = rows[t, own[k]] if len(own) else np.nan
            state[1, k], width[t, k] = _track_one(actual, state[0, k], state[1, k], typical[k])
            state[0, k] = forecast[t, 0, k]


class Preparer:
    """Turns the rows of one series into network inputs, keeping state between calls."""

    def __init__(self, preparation: Preparation) -> None:
        self._preparation = preparation
        self._state = np.full((STATES + len(FEATURES), preparation.numbers.shape[1]), np.nan)

    def reset(self) -> None:
        self._state.fill(np.nan)

    def buffers(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for the features [row, copy, network input], and for each target's last value [row, target]."""
        preparation = self._preparation
        return np.empty((rows, *preparation.routes.shape), np.float32), np.empty((rows, len(preparation.centre)))

    def run(self, rows: np.ndarray, features: np.ndarray, last: np.ndarray) -> None:
        preparation = self._preparation
        _prepare(rows, preparation.numbers, preparation.routes, preparation.own, self._state, features, last)
