"""The kinds of network that a model can hold, and what runs each."""

from typing import Protocol

import numpy as np

from evocast.kernels.graph.running import GraphRunner
from evocast.networks.genome import Genome

# Each kind is a tagged Struct with `inputs`, `outputs`, `weights`, `used_inputs()` and `check()`.
Network = Genome


class Runner(Protocol):
    """Copies of one network, each with its own state. How the rows are divided among calls changes no output."""

    def reset(self) -> None:
        """Begin a new series."""

    def run(self, features: np.ndarray, outputs: np.ndarray) -> None:
        """Go on through float32 `features` [row, copy, input], filling float32 `outputs` [row, copy, output]."""


def runner(network: Network, copies: int) -> Runner:
    return GraphRunner(network, copies)
