"""The six hand-designed networks that EXAMM is compared with. Hidden layers are as wide as the input."""

from itertools import pairwise

import numpy as np

from evocast.networks.cells import CELLS
from evocast.networks.genome import Genome, blank, edge_genes, joined, node_genes, term_mask

LAYERS = {"ff1": 1, "ff2": 2, "jordan": 1, "elman": 1, "lstm1": 1, "lstm2": 2}


def fixed_network(name: str, inputs: int, outputs: int, rng: np.random.Generator, lstm: str = "lstm") -> Genome:
    count, first = LAYERS[name], inputs + outputs
    hidden = first + np.arange(count * inputs).reshape(count, inputs)
    depths = np.repeat(np.arange(1, count + 1) / (count + 1), inputs)
    layers = [np.arange(inputs), *hidden, np.arange(inputs, first)]
    edges = [edge_genes(before[:, None], after) for before, after in pairwise(layers)]
    if name in ("jordan", "elman"):
        edges.append(edge_genes(layers[-1 if name == "jordan" else 1][:, None], hidden[0], delay=1))
    ends = blank(inputs, outputs)
    nodes = joined(ends.nodes, node_genes(hidden.ravel(), depths, lstm if "lstm" in name else "simple"))
    return with_random_weights(ends.with_genes(nodes, joined(*edges)), rng)


def fixed_size(name: str, inputs: int, outputs: int) -> int:
    """How many weights the network has, without building it."""
    recurrent = {"jordan": outputs, "elman": inputs}.get(name, 0)
    per_node = inputs + CELLS["lstm" if "lstm" in name else "simple"].parameters
    return inputs * (LAYERS[name] * per_node + recurrent + outputs) + outputs


def with_random_weights(genome: Genome, rng: np.random.Generator, bound: float = 0.5) -> Genome:
    nodes, edges = joined(genome.nodes), joined(genome.edges)
    edges["weight"] = rng.uniform(-bound, bound, len(edges))
    own = nodes[genome.inputs :]
    own["parameters"] = rng.uniform(-bound, bound, own["parameters"].shape) * term_mask(own["terms"])
    return genome.with_genes(nodes, edges)
