"""From a row to the network's inputs, and from its outputs back to the data's units.

The equations are formulas, so kernels and exports share them. Their numbers are fitted on training rows only.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from evocast.arithmetic import Value, clip, sqrt, trace, where_present

FEATURES = ("level", "change", "trend")
TREND_RATE = 0.15
NOISE_RATE = 0.06

V = Value


def _prepare(value: V, last: V, slow: V, centre: V, level: V, change: V, trend: V, softness: V) -> tuple[V, ...]:
    """One column, one row. `last` and `slow` are its state, and NaN until it has had a value."""
    now = where_present(value, value, last)
    lag = now - where_present(slow, slow, now)

    def feature(x: V, gain: V) -> V:
        # Sensors have heavy tails: beyond a few deviations a feature grows as a square root, and then not at all.
        z = clip(where_present(x, x * gain, 0.0), -100.0, 100.0)
        return z / sqrt(sqrt(1.0 + softness * z * z))

    features = feature(now - centre, level), feature(now - last, change), feature(lag, trend)
    return now, now - (1.0 - TREND_RATE) * lag, *features


def _restore(output: V, last: V, centre: V, scale: V) -> V:
    """One forecast. `last` is the target's state, or NaN where outputs are not changes from it."""
    return where_present(last, last, centre) + output * scale


def _track(actual: V, forecast: V, noise: V, typical: V) -> tuple[V, V]:
    """One target's running one-step error, which starts at `typical`, and the width that its intervals scale with."""
    miss = abs(actual - forecast)
    noise = where_present(miss, noise + NOISE_RATE * (clip(miss, 0.0, 20.0 * (noise + typical)) - noise), noise)
    return noise, noise + 0.1 * typical


PREPARE, RESTORE, TRACK = trace(_prepare), trace(_restore), trace(_track)


class Preparation(msgspec.Struct, frozen=True, eq=False):
    """The network runs as one copy for all targets, or as one copy for each. All floats are float64."""

    numbers: np.ndarray
    """[(centre, gain of each feature, softness), input]: the last arguments of PREPARE."""
    routes: np.ndarray
    """[copy, network input]: which feature it reads, as kind × inputs + input."""
    own: np.ndarray
    """[target]: the input that is its own past; empty at horizon 0."""
    relative: bool
    """Whether outputs are changes from the target's last value. If so, the zero network is persistence."""
    centre: np.ndarray
    """[target]."""
    scale: np.ndarray
    """[step, target]."""

    @property
    def copies(self) -> int:
        return len(self.routes)

    @property
    def network_inputs(self) -> int:
        return int(self.routes.shape[1])

    @property
    def network_outputs(self) -> int:
        """A copy's outputs are [step, its targets], flattened."""
        return int(self.scale.size) // self.copies

    def check(self, inputs: int, steps: int, targets: int) -> None:
        """Raise ValueError unless the arrays fit each other and these sizes. Kernels trust them."""
        floats = (self.numbers, (len(FEATURES) + 2, inputs)), (self.centre, (targets,)), (self.scale, (steps, targets))
        if not all(a.dtype == np.float64 and a.shape == shape and np.isfinite(a).all() for a, shape in floats):
            raise ValueError("the scaling does not fit the columns")
        if self.routes.ndim != 2 or self.copies not in (1, targets) or self.own.shape not in ((0,), (targets,)):
            raise ValueError("the routes do not fit the targets")
        for indices, size in ((self.routes, len(FEATURES) * inputs), (self.own, inputs)):
            if indices.dtype != np.int64 or not np.all((indices >= 0) & (indices < size)):
                raise ValueError("a route leads outside the columns")
        if self.relative and not len(self.own):
            raise ValueError("a soft sensor has no last value")


def feature_names(inputs: Sequence[str]) -> list[str]:
    """What each number in `routes` stands for."""
    return [name if kind == "level" else f"{name} ({kind})" for kind in FEATURES for name in inputs]
