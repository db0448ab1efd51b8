"""A genome laid out for the kernel."""

from typing import NamedTuple

import numpy as np

from evocast.kernels.compiling import kernel
from evocast.kernels.graph.cell_steps import OUTPUT, PAST, STATE, Shape
from evocast.kernels.lanes import aligned
from evocast.networks.cells import CELLS, MAX_PARAMETERS
from evocast.networks.genome import Genome, joined, term_mask

# Columns of Plan.nodes. A node's edges come in three runs: from inputs, from earlier stages, and from its own stage.
# A node that is not STEPPED does a whole block before the other nodes of its stage begin.
KIND, PLACE, PARAMETERS, FROM_INPUTS, FROM_EARLIER, FROM_STAGE, END, STEPPED, COLUMNS = range(9)


class Plan(NamedTuple):
    """Offsets into the work array and the weights. Edge e has weight e; the cells' parameters follow the edges."""

    nodes: np.ndarray
    """[node, column] in the order of computing, outputs last."""
    stages: np.ndarray
    """The first node of each stage, then the number of nodes. Only the edges within a stage are taken step by step."""
    reads: np.ndarray
    """[edge]: where its source's output is, the delay included."""
    inputs: np.ndarray
    """[used input, (feature, place)]."""
    carries: np.ndarray
    """[row, (place, floats)]: how much of which rows the next block reads."""


class Layout:
    """A genome's plan, and the way from its genes to a flat vector of weights and back."""

    def __init__(self, genome: Genome, shape: Shape) -> None:
        self.genome, computed = genome, genome.computed
        used, live = np.flatnonzero(genome.used_inputs()), np.flatnonzero(genome.reach[1])
        kinds = genome.nodes["cell"][computed]
        facts = [(shape.rows(c), c.parameters, c.has_memory, len(c.formula.results)) for c in CELLS.values()]
        rows, parameters, has_memory, results = np.array(facts)[kinds].T

        place, rank = np.zeros(len(genome.nodes), np.int64), np.full(len(genome.nodes), -1)
        place[used], place[computed] = np.arange(len(used)), len(used) + np.cumsum(rows) - rows
        place = place * shape.stride + PAST * shape.lanes
        rank[computed] = np.arange(len(computed))
        self._size = (len(used) + int(rows.sum())) * shape.stride

        edges = genome.edges.take(live)
        source, target, delay = edges["source"], edges["target"], edges["delay"].astype(np.int64)
        stage, scratch = np.empty(len(computed), np.int64), np.full((2, len(computed)), -1)
        _assign_stages(rank[source], rank[target], genome.outputs, stage, scratch)
        run = np.where(source < genome.inputs, 0, np.where(stage[rank[source]] < stage[rank[target]], 1, 2))
        runs = rank[target] * 3 + run
        order = np.argsort(runs, kind="stable")
        bounds = np.searchsorted(runs[order], np.arange(3 * len(computed) + 1))

        nodes = np.empty((len(computed), COLUMNS), np.int64)
        nodes[:, KIND], nodes[:, PLACE] = kinds, place[computed]
        nodes[:, PARAMETERS] = len(live) + np.cumsum(parameters) - parameters
        nodes[:, FROM_INPUTS:END], nodes[:, END] = bounds[:-1].reshape(-1, 3), bounds[3::3]
        # A single lane would wait for each step of a memory cell, unless several cells take turns.
        nodes[:, STEPPED] = (nodes[:, FROM_STAGE] < nodes[:, END]) | ((has_memory > 0) & (shape.lanes == 1))

        past = np.zeros(self._size // shape.stride, np.int64)
        past[(place[computed] // shape.stride + np.where(results > 1, STATE, OUTPUT))[has_memory > 0]] = 1
        np.maximum.at(past, place[source] // shape.stride, delay)
        carried = np.flatnonzero(past)

        self.plan = Plan(
            nodes,
            np.searchsorted(stage, np.arange(stage[-1] + 2)),
            (place[source] - delay * shape.lanes)[order].astype(np.int32),
            np.column_stack([used, place[used]]),
            np.column_stack([carried * shape.stride + PAST * shape.lanes, past[carried] * shape.lanes]),
        )
        self._edges = live[order]
        self._slots = np.arange(MAX_PARAMETERS) < parameters[:, None]

    def work(self, *copies: int) -> np.ndarray:
        return aligned(*copies, self._size)

    def weights(self, edges: np.ndarray | None = None) -> np.ndarray:
        """The genome's weights, or those it would have with this edge table."""
        edges = self.genome.edges if edges is None else edges
        parameters = self.genome.nodes["parameters"][self.genome.computed][self._slots]
        return np.concatenate([edges["weight"][self._edges], parameters])

    def trainable(self) -> np.ndarray:
        """1 for each weight, or 0 where it belongs to a term that is switched off."""
        terms = term_mask(self.genome.nodes["terms"][self.genome.computed])[self._slots]
        return np.concatenate([np.ones(len(self._edges), np.float32), terms])

    def genome_with(self, weights: np.ndarray) -> Genome:
        nodes, edges = joined(self.genome.nodes), joined(self.genome.edges)
        edges["weight"][self._edges] = weights[: len(self._edges)]
        parameters = np.zeros(self._slots.shape, np.float32)
        parameters[self._slots] = weights[len(self._edges) :]
        nodes["parameters"][self.genome.computed] = parameters
        return self.genome.with_genes(nodes, edges)


@kernel
def _assign_stages(
    source: np.ndarray, target: np.ndarray, outputs: int, stage: np.ndarray, scratch: np.ndarray
) -> None:
    """Cut the nodes into stages: after any node that a later one reads, unless an edge leads back across the cut."""
    latest_before, latest_after = scratch[0], scratch[1]
    for e in range(len(source)):
        latest = latest_before if source[e] < target[e] else latest_after
        latest[target[e]] = max(latest[target[e]], source[e])
    number, first, held = 0, 0, -1
    for k in range(len(stage)):
        if k > held and k > first and (latest_before[k] >= first or k == len(stage) - outputs):
            number, first = number + 1, k
        stage[k] = number
        held = max(held, latest_after[k])
