"""A model's network as a diagram: complete in DOT, and in SVG as much of it as can be read."""

import html
import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from evocast.data.inputs import WAVES
from evocast.data.preparation import FEATURES
from evocast.model.model import Model
from evocast.networks.cells import CELLS
from evocast.networks.genome import Genome
from evocast.networks.stack import Stack

# The most that a picture holds. More cannot be read, and Graphviz takes minutes over thousands of links.
FULL_BOXES, FULL_LINKS = 36, 110
INPUT_BOXES, OUTPUT_BOXES, LAYERS, FORWARD_LINKS, DELAYED_LINKS = 9, 5, 3, 30, 7
OWN_PAST = "each target's own past"
FILLS = {"input": "#eef1f5", "output": "#d8e6fb", "lstm": "#fde3c8", "gru": "#d3f0df", "mgu": "#f9d9e6"}
FILLS |= {"ugrnn": "#e5dcf8", "delta": "#cfeef3", "gated": "#e3efc4", "lstm-unbounded": FILLS["lstm"]}
PLAIN_FILL, INK, FORWARD, DELAYED = "#fbf3cf", "#1c2430", "#64748b", "#c2570c"


class Box(NamedTuple):
    label: str
    detail: str
    kind: str
    """input, output or a cell type."""
    layer: int


class Link(NamedTuple):
    source: int
    target: int
    weight: float
    delay: str
    """In rows: one number or a range; empty for none."""


class Diagram(NamedTuple):
    boxes: list[Box]
    links: list[Link]
    notes: Sequence[str] = ()


def dot(model: Model) -> str:
    """Every node and edge that a graph computes with, or every input, layer and output of a stack."""
    boxes, links, notes = _complete(model)
    lines = [
        "digraph evocast {",
        f'  rankdir=LR; label={_quoted(" ".join(notes))}; node [shape=box, style="rounded,filled"];',
    ]
    for at, box in enumerate(boxes):
        label = _quoted(*filter(None, [box.label, box.detail]))
        lines.append(f'  n{at} [label={label}, fillcolor="{FILLS.get(box.kind, PLAIN_FILL)}"];')
    for link in links:
        weight = f'tooltip="weight {link.weight:.6g}"' * isinstance(model.network, Genome)
        delay = f'label="t-{link.delay}" style=dashed color="{DELAYED}" constraint=false ' * bool(link.delay)
        lines.append(f"  n{link.source} -> n{link.target} [{delay}{weight}];")
    return "\n".join([*lines, "}", ""])


def svg(model: Model) -> str:
    """A small network in full. A large one is condensed, and the picture says so."""
    return picture(readable(model))


def readable(model: Model) -> Diagram:
    network = model.network
    if isinstance(network, Genome):
        nodes = int(network.used_inputs().sum()) + len(network.computed)
        small = nodes <= FULL_BOXES and int(network.reach[1].sum()) <= FULL_LINKS
    else:
        small = network.inputs <= INPUT_BOXES and network.outputs <= OUTPUT_BOXES
    boxes, links, notes = _complete(model) if small else _condensed(model)
    links = _merged(links)
    key = "A dashed line carries a value from an earlier row: t−3 is three rows ago."
    return Diagram(boxes, links, [*notes, *[key] * any(link.delay for link in links)])


def input_sources(model: Model) -> tuple[list[str], np.ndarray]:
    """The columns and cycles that the inputs come from, and [input]: which of them."""
    inputs = model.inputs
    origins = [*inputs.columns, *(name for name in inputs.known for _ in range(inputs.horizon))]
    keys = [(name, False) for name in origins] + [(cycle, True) for cycle in inputs.cycles for _ in WAVES]
    for at in model.preparation.own if model.preparation.copies > 1 else ():
        keys[at] = OWN_PAST, True
    place = {key: at for at, key in enumerate(dict.fromkeys(keys))}
    return [name for name, _ in place], np.array([place[key] for key in keys])


def source_strengths(model: Model) -> np.ndarray:
    """[source]: the sum of the squares of the weights that read it."""
    network, (names, sources) = model.network, input_sources(model)
    if isinstance(network, Stack):
        squares = np.square(network.matrices()[0][: network.inputs], dtype=float).sum(axis=1)
    else:
        edges = network.edges[network.reach[1]]
        squares = np.bincount(edges["source"], edges["weight"].astype(float) ** 2, network.inputs)[: network.inputs]
    return np.bincount(sources[model.preparation.routes[0] % model.inputs.count], squares, len(names))


def shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _targets(model: Model) -> Sequence[str]:
    return ["each target"] if model.preparation.copies > 1 else model.targets


def _ahead(steps: Sequence[int]) -> str:
    return "now" if not steps[0] else f"t+{steps[0]}" + f" to t+{steps[-1]}" * (len(steps) > 1)


def _shared(model: Model) -> list[str]:
    copies = model.preparation.copies
    return [f"The {copies:,} targets share this network."] * (copies > 1)


def _complete(model: Model) -> Diagram:
    network, preparation, names = model.network, model.preparation, model.inputs.names
    if preparation.copies > 1:
        names[preparation.own[0]] = OWN_PAST
    kinds, columns = np.divmod(preparation.routes[0], len(names))
    inputs = [
        Box(names[at], FEATURES[kind] if kind else "", "input", 0) for kind, at in zip(kinds, columns, strict=True)
    ]
    outputs = [(name, _ahead([step])) for step in model.steps for name in _targets(model)]
    if isinstance(network, Stack):
        return _stack(model, network, inputs, outputs)
    layers, cells = _layers(network), list(CELLS)
    boxes = {at: inputs[at] for at in np.flatnonzero(network.used_inputs()).tolist()}
    for at in network.computed.tolist():
        cell, layer = cells[network.nodes["cell"][at]], int(layers[at])
        hidden = at >= network.first_hidden
        label, detail = (cell, "") if hidden else outputs[at - network.inputs]
        boxes[at] = Box(label, detail, cell if hidden else "output", layer)
    place, edges = {node: at for at, node in enumerate(boxes)}, network.edges[network.reach[1]]
    links = [
        Link(place[source], place[target], weight, str(delay or ""))
        for source, target, weight, delay in edges[["source", "target", "weight", "delay"]].tolist()
    ]
    empty = [f"The network has no links: the forecast is {model.baseline}."] * (not links)
    return Diagram(list(boxes.values()), links, _shared(model) + empty)


def _stack(model: Model, stack: Stack, inputs: list[Box], outputs: list[tuple[str, str]]) -> Diagram:
    layers = [Box("lstm", f"{width:,} units", "lstm", at) for at, width in enumerate(stack.layers, 1)]
    first, dense = len(inputs), len(inputs) + len(layers)
    boxes = [*inputs, *layers, Box("dense", stack.head, "linear", len(layers) + 1)]
    boxes += [Box(*output, "output", len(layers) + 2) for output in outputs]
    links = [Link(at, first, 1.0, "") for at in range(first)]
    links += [link for at in range(first, dense) for link in (Link(at, at, 1.0, "1"), Link(at, at + 1, 1.0, ""))]
    links += [Link(dense, at, 1.0, "") for at in range(dense + 1, len(boxes))]
    window = f"Each forecast reads the last {stack.look_back:,} rows. Linked boxes are fully connected."
    return Diagram(boxes, links, [window, *_shared(model)])


def _layers(genome: Genome) -> np.ndarray:
    """[node]: the longest chain of forward edges that leads to it. Outputs come last."""
    edges = genome.edges[genome.reach[1] & (genome.edges["delay"] == 0)]
    sources, targets = edges["source"].astype(np.intp), edges["target"].astype(np.intp)
    layers, total = (np.arange(len(genome.nodes)) >= genome.inputs).astype(int), -1
    while total != (total := layers.sum()):
        np.maximum.at(layers, targets, layers[sources] + 1)
    layers[genome.inputs : genome.first_hidden] = layers[genome.hidden].max(initial=0) + 1
    return layers


def _input_boxes(model: Model) -> tuple[list[Box], np.ndarray]:
    """A box for each of the strongest sources and one for the rest, and [network input]: its box."""
    (names, sources), routes = input_sources(model), model.preparation.routes[0]
    sources, used = sources[routes % model.inputs.count], model.network.used_inputs()
    order = np.argsort(-source_strengths(model), kind="stable")
    order = order[np.isin(order, sources[used])]
    named = order if len(order) <= INPUT_BOXES else order[: INPUT_BOXES - 1]
    boxes, places = [], np.full(len(names), len(named))
    places[named] = np.arange(len(named))
    for source in named:
        kinds = np.unique(routes[used & (sources == source)] // model.inputs.count)
        detail = ", ".join(FEATURES[kind] for kind in kinds) if kinds.any() else ""
        boxes.append(Box(names[source], detail, "input", 0))
    if rest := len(order) - len(named):
        boxes.append(Box(f"{rest:,} other inputs", "", "input", 0))
    return boxes, places[sources]


def _condensed(model: Model) -> Diagram:
    network, targets = model.network, _targets(model)
    boxes, input_places = _input_boxes(model)
    groups = targets if len(targets) <= OUTPUT_BOXES else [f"{len(targets):,} targets"]
    outputs = [(name, _ahead(model.steps.tolist())) for name in groups]
    if isinstance(network, Stack):
        return _stack(model, network, boxes, outputs)
    places, hidden, cells = np.zeros(len(network.nodes), int), network.hidden, list(CELLS)
    depths = _layers(network)[hidden]
    bands = (depths - 1) * LAYERS // max(depths.max(initial=0), LAYERS) + 1
    kinds, members, counts = np.unique(
        bands * len(cells) + network.nodes["cell"][hidden], return_inverse=True, return_counts=True
    )
    places[: network.inputs], places[hidden] = input_places, len(boxes) + members
    for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
        cell = cells[kind % len(cells)]
        boxes.append(Box(cell, f"{count:,} node{'s' * (count > 1)}", cell, kind // len(cells)))
    places[network.inputs : network.first_hidden] = len(boxes) + np.arange(network.outputs) % len(outputs)
    boxes += [Box(*output, "output", LAYERS + 1) for output in outputs]
    links, total = _bundles(network.edges[network.reach[1]], places, np.array([box.layer for box in boxes]))
    notes = [
        f"Condensed from {len(hidden):,} hidden nodes and {np.count_nonzero(network.reach[1]):,} edges: "
        "a box holds the nodes of one cell type at a like depth.",
        "A line stands for all edges between two boxes."
        + f" Of {total:,} such lines, {len(links):,} strong ones are drawn." * (len(links) < total),
    ]
    return Diagram(boxes, links, notes + _shared(model))


def _bundles(edges: np.ndarray, places: np.ndarray, layers: np.ndarray) -> tuple[list[Link], int]:
    """The strongest links between boxes, each box's best way in and out among them, and how many there are."""
    keys = (places[edges["source"]] * len(layers) + places[edges["target"]]) * 2 + (edges["delay"] > 0)
    keys, members = np.unique(keys, return_inverse=True)
    strengths = np.sqrt(np.bincount(members, edges["weight"].astype(float) ** 2, len(keys)))
    (sources, targets), delayed = np.divmod(keys // 2, len(layers)), keys % 2 == 1
    # Links within a layer would be drawn across its boxes, so they come last.
    level = layers[sources] == layers[targets]
    order = np.lexsort([-strengths, delayed, level & (sources != targets)])
    kept = {*order[(~delayed & ~level)[order]][:FORWARD_LINKS], *order[delayed[order]][:DELAYED_LINKS]}
    across = order[(sources != targets)[order]]
    for ends in (sources, targets):
        kept.update(across[np.unique(ends[across], return_index=True)[1]])
    links = []
    for at in sorted(kept):
        delays = edges["delay"][members == at]
        text = "…".join(map(str, sorted({delays.min(), delays.max()}))) if delayed[at] else ""
        links.append(Link(int(sources[at]), int(targets[at]), float(strengths[at]), text))
    return links, len(keys)


def _merged(links: list[Link]) -> list[Link]:
    """Delayed links with the same ends become one, which names each delay."""
    alike: dict[tuple[int, int, bool], list[Link]] = {}
    for link in sorted(links, key=lambda link: (len(link.delay), link.delay)):
        alike.setdefault((link.source, link.target, bool(link.delay)), []).append(link)
    return [
        Link(
            source,
            target,
            math.hypot(*(link.weight for link in group)),
            ",".join(link.delay for link in group).strip(","),
        )
        for (source, target, _), group in alike.items()
    ]


def _legible(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)


def _quoted(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities in a label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(_legible(line).translate(escapes) for line in lines) + '"'


def _sizes(boxes: list[Box]) -> np.ndarray:
    """[box, (width, height)]. The boxes of a layer are equally wide."""
    layers = np.array([box.layer for box in boxes])
    widths = np.zeros(layers.max() + 1)
    np.maximum.at(
        widths, layers, [max(7.4 * cell_len(shortened(box.label, 28)), 5.6 * len(box.detail)) for box in boxes]
    )
    return np.column_stack([20 + widths[layers], [38 if box.detail else 24 for box in boxes]])


def _laid_out(boxes: list[Box], links: list[Link]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each box's centre, and each link's spline from its source to its target, in points.

    Graphviz is given no text: it would scan the system's fonts, which is slow and prints warnings.
    """
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.15, nslimit=2, mclimit=0.5)
    layers: dict[int, list[int]] = {}
    for at, (box, (width, height)) in enumerate(zip(boxes, _sizes(boxes), strict=True)):
        graph.add_node(at, label="", shape="box", fixedsize=True, width=width / 72, height=height / 72)
        layers.setdefault(box.layer, []).append(at)
    graph.graph_attr["ranksep"] = np.clip(8.5 / len(layers) - 0.3, 0.5, 2 if len(links) > 12 else 0.9)
    for members in layers.values():
        graph.add_subgraph(members, rank="same")
    for before, after in pairwise(sorted(layers)):
        graph.add_edge(layers[before][0], layers[after][0], key="order", style="invis", weight=0)
    turned = [boxes[link.source].layer > boxes[link.target].layer for link in links]
    ends = [link[:2][:: -1 if back else 1] for link, back in zip(links, turned, strict=True)]
    for at, pair in enumerate(ends):
        graph.add_edge(*pair, key=str(at), dir="none")
    graph.layout("dot")

    def points(text: str) -> np.ndarray:
        return np.array([point.split(",") for point in text.split()], float) * [1, -1]

    splines = [points(graph.get_edge(*pair, key=str(at)).attr["pos"]) for at, pair in enumerate(ends)]
    centres = [points(graph.get_node(at).attr["pos"])[0] for at in range(len(boxes))]
    return centres, [spline[::-1] if back else spline for spline, back in zip(splines, turned, strict=True)]


def picture(diagram: Diagram) -> str:
    """SVG, with the notes beneath."""
    boxes, links, notes = diagram
    centres, splines = _laid_out(boxes, links)
    strongest = max([abs(link.weight) for link in links], default=0.0) or 1.0
    lines, labels, shapes = [], list[tuple[tuple[float, float], str]](), []
    for link, spline in zip(links, splines, strict=True):
        share, (start, *rest) = (abs(link.weight) / strongest) ** 0.7, (f"{x:.1f},{y:.1f}" for x, y in spline)
        style = f'stroke="{DELAYED}" stroke-dasharray="5 3"' if link.delay else f'stroke="{FORWARD}"'
        lines.append(
            f'<path d="M{start}C{" ".join(rest)}" {style} stroke-width="{0.7 + 1.6 * share:.2f}" '
            f'opacity="{0.35 + 0.55 * share:.2f}" marker-end="url(#evocast-{"delayed" if link.delay else "forward"})"/>'
        )
        if link.delay:
            x, y = _free_spot(spline, [spot for spot, _ in labels])
            labels.append(((x, y), f'<text x="{x:.1f}" y="{y + 4:.1f}">t−{link.delay}</text>'))
    for box, (x, y), (width, height) in zip(boxes, centres, sizes := _sizes(boxes), strict=True):
        label = _legible(box.label)
        shapes.append(
            f'<g class="{box.kind}"><title>{html.escape(shortened(label, 300))}</title>'
            f'<rect x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" height="{height}" rx="6" '
            f'fill="{FILLS.get(box.kind, PLAIN_FILL)}" stroke="#0003"/>'
            f'<text x="{x:.1f}" y="{y + (-2 if box.detail else 4.5):.1f}">{html.escape(shortened(label, 28))}</text>'
            + f'<text x="{x:.1f}" y="{y + 12:.1f}" font-size="11" fill="#566173">{box.detail}</text>' * bool(box.detail)
            + "</g>"
        )
    corners = np.vstack([centres - sizes / 2, centres + sizes / 2, *splines])
    (left, top), (right, bottom) = corners.min(axis=0) - 14, corners.max(axis=0) + 14
    width, height = max([right - left, *(6 * len(note) for note in notes)]), bottom - top + 18 * len(notes)
    middle = (left + right) / 2
    captions = [
        f'<text x="{middle:.1f}" y="{bottom + 12 + 18 * at:.1f}">{note}</text>' for at, note in enumerate(notes)
    ]
    markers = [
        f'<marker id="evocast-{name}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" '
        f'markerUnits="userSpaceOnUse" orient="auto"><path d="M0,0L8,4L0,8z" fill="{colour}"/></marker>'
        for name, colour in (("forward", FORWARD), ("delayed", DELAYED))
    ]
    frame = f'x="{middle - width / 2:.0f}" y="{top:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" role="img" '
            f'viewBox="{middle - width / 2:.0f} {top:.0f} {width:.0f} {height:.0f}" aria-label="The network" '
            f'font-family="Helvetica, Arial, sans-serif" font-size="13" text-anchor="middle" fill="{INK}">',
            f'<defs>{"".join(markers)}</defs><rect {frame} fill="#fff"/>',
            f'<g class="links" fill="none">{"".join(lines)}</g>',
            *shapes,
            f'<g font-size="11" fill="{DELAYED}" stroke="#fff" stroke-width="4" paint-order="stroke">',
            *(text for _, text in labels),
            f'</g><g font-size="12" fill="#566173">{"".join(captions)}</g></svg>\n',
        ]
    )


def _free_spot(spline: np.ndarray, taken: list[tuple[float, float]]) -> np.ndarray:
    """A point near the middle of a cubic spline, clear of the labels already placed if that can be."""
    pieces, along = (len(spline) - 1) // 3, np.array([0.5, 0.38, 0.62, 0.26, 0.74])
    first, t = np.divmod(along * pieces, 1)
    basis = np.column_stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    spots = np.einsum("sk,skd->sd", basis, spline[3 * first.astype(int)[:, None] + np.arange(4)])
    room = (np.abs(spots[:, None] - np.reshape(taken, (-1, 2))) / [40, 13]).max(axis=2).min(axis=1, initial=1.0)
    return spots[room.argmax()]
