"""Crossover: the reachable genes of both parents, aligned by innovation number."""

import numpy as np

from evocast.networks.genome import Genome, joined, renumbered


def crossover(fitter: Genome, other: Genome, rng: np.random.Generator, low: float, high: float) -> Genome:
    """A weight that both parents have becomes w1 + r·(w2 − w1), with w1 the fitter one's and r in low..high."""
    own, theirs = (np.append(np.arange(parent.first_hidden), parent.hidden) for parent in (fitter, other))
    nodes, their_nodes = fitter.nodes.take(own), other.nodes.take(theirs)
    at, shared = _aligned(nodes["innovation"], their_nodes["innovation"])
    # Parameters mean the same in both parents only while the cell and its terms are the same.
    alike = shared & (nodes["cell"][at] == their_nodes["cell"]) & (nodes["terms"][at] == their_nodes["terms"])
    _blend(nodes["parameters"], at[alike], their_nodes["parameters"][alike], rng, low, high)

    own_position, their_position = np.zeros(len(fitter.nodes), int), np.zeros(len(other.nodes), int)
    own_position[own] = np.arange(len(own))
    their_position[theirs] = np.where(shared, at, len(own) + np.cumsum(~shared) - 1)
    nodes = joined(nodes, their_nodes.compress(~shared))

    edges = renumbered(fitter.edges.compress(fitter.reach[1]), own_position)
    their_edges = renumbered(other.edges.compress(other.reach[1]), their_position)
    at, shared = _aligned(fitter.edge_innovations[fitter.reach[1]], other.edge_innovations[other.reach[1]])
    _blend(edges["weight"], at[shared], their_edges["weight"][shared], rng, low, high)
    return fitter.with_genes(nodes, joined(edges, their_edges.compress(~shared)))


def _aligned(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of their innovations, where it is among ours, and whether it is there at all."""
    order = np.argsort(ours)
    at = order[np.minimum(np.searchsorted(ours[order], theirs), len(ours) - 1)]
    return at, ours[at] == theirs


def _blend(
    weights: np.ndarray, at: np.ndarray, theirs: np.ndarray, rng: np.random.Generator, low: float, high: float
) -> None:
    weights[at] += rng.uniform(low, high, theirs.shape) * (theirs - weights[at])
