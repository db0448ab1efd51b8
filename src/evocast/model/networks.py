"""The kinds of network that a model can hold, and what runs each."""

from typing import Protocol

import numpy as np

from evocast.kernels.graph.running import GraphRunner
from evocast.networks.genome import Genome
from evocast.networks.stack import Stack

# Each kind is a tagged Struct with `inputs`, `outputs`, `weights`, `used_inputs()` and `check()`.
Network = Genome | Stack


class Runner(Protocol):
    """Copies of one network, each with its own state. How the rows are divided among calls changes no output."""

    def run(self, features: np.ndarray, begins: np.ndarray, outputs: np.ndarray) -> None:
        """Go on through float32 `features` [row, copy, input], filling float32 `outputs` [row, copy, output].

        The state is forgotten before each row that `begins` [row] marks.
        """


def runner(network: Network, copies: int) -> Runner:
    if isinstance(network, Stack):
        from evocast.kernels.stack.running import StackRunner

        return StackRunner(network, copies)
    return GraphRunner(network, copies)
