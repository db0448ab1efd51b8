"""The genome that a search starts from."""

import numpy as np

from evocast.data.split import Role
from evocast.networks.fixed import with_random_weights
from evocast.networks.genome import Genome, blank, edge_genes, joined
from evocast.search.linear import MOST_INPUTS, Sample, relevance, ridge, sample
from evocast.search.problem import Problem


def first_genome(problem: Problem, max_weights: int, rng: np.random.Generator | None) -> Genome:
    """Every input joined to every output or, if that leaves no room to grow, each target's most relevant inputs.

    The weights are random with a generator, as published, and otherwise those of ridge regression.
    """
    inputs, outputs, targets = problem.inputs, problem.outputs, problem.outputs // len(problem.steps)
    ends = blank(inputs, outputs)
    if rng is not None and (inputs + 1) * outputs <= max_weights:
        every = edge_genes(np.arange(inputs)[:, None], inputs + np.arange(outputs))
        return with_random_weights(ends.with_genes(edges=every), rng)
    count = int(np.clip(max_weights // (3 * outputs), 1, min(inputs, MOST_INPUTS)))
    training, validation = sample(problem, Role.TRAINING), sample(problem, Role.VALIDATION)
    scores = relevance(training).reshape(inputs, -1, targets).sum(axis=1)
    nodes, edges = joined(ends.nodes), []
    for target in range(targets):
        chosen, own = np.sort(np.argsort(-scores[:, target])[:count]), np.arange(target, outputs, targets)
        weights, biases = ridge(*(Sample(x[:, chosen], y[:, own]) for x, y in (training, validation)))
        edges.append(edge_genes(chosen[:, None], inputs + own, weight=weights))
        nodes["parameters"][inputs + own, 0] = biases
    genome = ends.with_genes(nodes, joined(*edges))
    return genome if rng is None else with_random_weights(genome, rng)
