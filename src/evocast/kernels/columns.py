"""The steps before and after the network, in float64, row after row."""

import numpy as np

from evocast.data.preparation import FEATURES, PREPARE, RATES, RESTORE, SWING, SWING_GAIN, TRACK, Preparation
from evocast.kernels.compiling import kernel
from evocast.kernels.formulas import lowered, lowered_on_tile
from evocast.kernels.lanes import item

LAST, SWINGS = 0, 1

# Columns are prepared in tiles, four at a time. A tile's rows are the arguments of PREPARE, and then the features.
TILE = 4
VALUE, STATE, NUMBERS, FEATURE = 0, 1, 1 + len(RATES), len(PREPARE.arguments)
ROWS = FEATURE + len(FEATURES)
TREND_GAIN = NUMBERS + SWING_GAIN

_prepare_tile = lowered_on_tile(PREPARE, TILE, [*range(STATE, NUMBERS), *range(FEATURE, ROWS)])
_swing_one, _restore_one, _track_one = map(lowered, (SWING, RESTORE, TRACK))


@kernel
def _prepare(
    rows: np.ndarray, tiles: np.ndarray, routes: np.ndarray, own: np.ndarray, features: np.ndarray, anchors: np.ndarray
) -> None:
    """`routes` and `own` are offsets into the tiles."""
    for t in range(len(rows)):
        for i in range(rows.shape[1]):
            tiles[i // TILE, VALUE, i % TILE] = rows[t, i]
        for offset in range(0, tiles.size, ROWS * TILE):
            _prepare_tile(tiles, offset)
        for copy in range(routes.shape[0]):
            for i in range(routes.shape[1]):
                features[t, copy, i] = item(tiles, routes[copy, i])
        for target in range(anchors.shape[2]):
            last, swing = np.nan, 1.0
            if len(own):
                last, fast = item(tiles, own[target] + STATE * TILE), item(tiles, own[target] + (STATE + 1) * TILE)
                swing = _swing_one(last, fast, item(tiles, own[target] + TREND_GAIN * TILE))[0]
            anchors[t, LAST, target], anchors[t, SWINGS, target] = last, swing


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
        inputs, self._preparation = preparation.numbers.shape[1], preparation
        table = np.zeros((ROWS, -(-inputs // TILE) * TILE))
        table[NUMBERS:FEATURE, :inputs] = preparation.numbers
        self._tiles = np.ascontiguousarray(table.reshape(ROWS, -1, TILE).transpose(1, 0, 2))
        self._state = self._tiles[:, STATE:NUMBERS]
        place, (kind, column) = (
            np.arange(inputs) // TILE * ROWS * TILE + np.arange(inputs) % TILE,
            np.divmod(preparation.routes, inputs),
        )
        self._routes, self._own = place[column] + (FEATURE + kind) * TILE, place[preparation.own]
        self.reset()

    def reset(self) -> None:
        self._state.fill(np.nan)

    def buffers(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for the features [row, copy, network input], and for the anchors [row, (LAST, SWINGS), target]."""
        preparation = self._preparation
        return np.empty((rows, *preparation.routes.shape), np.float32), np.empty((rows, 2, len(preparation.centre)))

    def run(self, rows: np.ndarray, features: np.ndarray, anchors: np.ndarray) -> None:
        _prepare(rows, self._tiles, self._routes, self._own, features, anchors)
