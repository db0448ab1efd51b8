"""Crossover: the reachable genes of both parents, aligned by innovation number."""

import numpy as np

from evocast.networks.genome import Genome, joined, renumbered


def crossover(fitter: Genome, other: Genome, rng: np.random.Generator, low: float, high: float) -> Genome:
    """A weight that both parents have becomes w1 + r·(w2 − w1), with w1 the fitter one's and r in low..high."""
    ours, theirs = fitter.trimmed(), other.trimmed()
    position = {innovation: at for at, innovation in enumerate(ours.nodes["innovation"].tolist())}
    at = np.array(
        [position.setdefault(innovation, len(position)) for innovation in theirs.nodes["innovation"].tolist()]
    )
    nodes = joined(ours.nodes, theirs.nodes.compress(at >= len(ours.nodes)))
    # Parameters mean the same in both parents only while the cell and its terms are the same.
    twins = nodes.take(at)
    alike = (twins["cell"] == theirs.nodes["cell"]) & (twins["terms"] == theirs.nodes["terms"])
    _blend(nodes["parameters"], at[alike], theirs.nodes["parameters"][alike], rng, low, high)

    order, innovations = ours.edges_by_innovation
    found = np.minimum(innovations.searchsorted(theirs.edge_innovations), len(order) - 1)
    shared = innovations[found] == theirs.edge_innovations
    edges = joined(ours.edges, renumbered(theirs.edges.compress(~shared), at))
    _blend(edges["weight"], order[found[shared]], theirs.edges["weight"][shared], rng, low, high)

    reached = np.ones(len(nodes), bool)
    reached[: ours.first_hidden] = ours.reach[0][: ours.first_hidden] | theirs.reach[0][: ours.first_hidden]
    return fitter.with_genes(nodes, edges).with_reach(reached, np.ones(len(edges), bool))


def part_way(ancestor: Genome, descendant: Genome, share: float) -> Genome:
    """The genome that lies this share of the way from one to the other. An edge that only one has fades in or out."""
    ends = ancestor.trimmed(), descendant.trimmed()
    faded = _faded(*ends, 1 - share), _faded(*ends[::-1], share)
    return crossover(*faded, np.random.default_rng(0), share, share)


def _faded(genome: Genome, other: Genome, share: float) -> Genome:
    """A node that the other lacks keeps its inputs, so that only what it passes on is scaled."""
    edges, shared_nodes = joined(genome.edges), np.isin(genome.nodes["innovation"], other.nodes["innovation"])
    edges["weight"][~np.isin(genome.edge_innovations, other.edge_innovations) & shared_nodes[edges["target"]]] *= share
    return genome.with_genes(edges=edges)


def _blend(
    weights: np.ndarray, at: np.ndarray, theirs: np.ndarray, rng: np.random.Generator, low: float, high: float
) -> None:
    own = weights[at]
    weights[at] = own + rng.uniform(low, high, theirs.shape) * (theirs - own)
