"""The steps before and after the network, in float64, row after row."""

import numpy as np

from evocast.data.preparation import FEATURES, PREPARE, RATES, RESTORE, SWING, TRACK, Preparation
from evocast.kernels.compiling import kernel
from evocast.kernels.formulas import lowered
from evocast.kernels.lanes import item

_prepare_one, _swing_one, _restore_one, _track_one = map(lowered, (PREPARE, SWING, RESTORE, TRACK))
STATES = len(RATES)
LAST, SWINGS = 0, 1


@kernel
def _prepare(
    rows: np.ndarray,
    numbers: np.ndarray,
    routes: np.ndarray,
    own: np.ndarray,
    state: np.ndarray,
    features: np.ndarray,
    anchors: np.ndarray,
) -> None:
    """`state` is [(last, fast, slow, each feature), input]."""
    inputs = rows.shape[1]
    for t in range(len(rows)):
        for i in range(inputs):
            given = rows[t, i], state[0, i], state[1, i], state[2, i]
            made = _prepare_one(
                *given, numbers[0, i], numbers[1, i], numbers[2, i], numbers[3, i], numbers[4, i], numbers[5, i]
            )
            for j in range(len(made)):
                state[j, i] = made[j]
        for copy in range(routes.shape[0]):
            for i in range(routes.shape[1]):
                features[t, copy, i] = item(state, STATES * inputs + routes[copy, i])
        for target in range(anchors.shape[2]):
            anchors[t, LAST, target], anchors[t, SWINGS, target] = np.nan, 1.0
            if len(own):
                i = own[target]
                anchors[t, LAST, target] = state[0, i]
                anchors[t, SWINGS, target] = _swing_one(state[0, i], state[1, i], numbers[3, i])[0]


@kernel
def restore(
    rows: np.ndarray,
    outputs: np.ndarray,
    anchors: np.ndarray,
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
            last, swing = (anchors[t, LAST, k], anchors[t, SWINGS, k]) if relative else (np.nan, 1.0)
            for step in range(steps):
                output = np.float64(item(outputs, t * steps * targets + k * across + step * along))
                forecast[t, step, k] = _restore_one(output, last, swing, centre[k], scale[step, k])[0]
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
        """Room for the features [row, copy, network input], and for the anchors [row, (LAST, SWINGS), target]."""
        preparation = self._preparation
        return np.empty((rows, *preparation.routes.shape), np.float32), np.empty((rows, 2, len(preparation.centre)))

    def run(self, rows: np.ndarray, features: np.ndarray, anchors: np.ndarray) -> None:
        preparation = self._preparation
        _prepare(rows, preparation.numbers, preparation.routes, preparation.own, self._state, features, anchors)
