import re
from collections import Counter
from xml.etree import ElementTree

import pygraphviz
import pytest
from export_models import KINDS, case, graph, model_on, plant_data, stack, with_network
from hypothesis import given
from hypothesis import strategies as st

from evocast.export import drawing
from evocast.networks.cells import CELLS

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = ["</script><b>x", "\"q\" 'r' */", "a\\N\\l\\", "$x$ &amp; %{y}", "温度 Ж", "outlet_temp"]


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_is_drawn_without_a_warning(kind, capfd):
    model, _ = case(kind)
    assert pygraphviz.AGraph(string=drawing.dot(model)).number_of_nodes() >= model.network.outputs
    assert {model.targets[0], "each target"} & set(texts(drawing.svg(model)))
    assert capfd.readouterr().err == ""


def test_dot_holds_every_edge_and_cell_of_a_large_graph_and_svg_says_that_it_is_condensed():
    model = with_network(case("every cell")[0], graph(list(CELLS)[1:11] * 50, edges=9000))
    parsed, edges = pygraphviz.AGraph(string=drawing.dot(model)), model.network.edges
    found = [(int((edge.attr["label"] or "t-0")[2:]), float(edge.attr["tooltip"][7:])) for edge in parsed.edges()]
    assert Counter(delay for delay, _ in found) == Counter(edges["delay"].tolist())
    assert sorted(weight for _, weight in found) == pytest.approx(sorted(edges["weight"]), rel=1e-5)
    assert Counter(node.attr["label"] for node in parsed.nodes()) >= Counter(model.network.cell_counts())
    words = texts(svg := drawing.svg(model))
    assert sum(int(word.split()[0]) for word in words if re.fullmatch(r"\d+ nodes?", word)) == 500
    assert any(word.startswith("Condensed from 500 hidden nodes") for word in words)
    assert len(svg) < 80_000


@given(st.integers(0, 10_000), st.lists(st.sampled_from(list(CELLS)), max_size=6), st.integers(1, 12))
def test_a_small_graph_shows_each_node_and_delay(seed, cells, edges):
    model = with_network(case("one edge")[0], graph(cells, edges, seed, feedback=True))
    genome, words = model.network, texts(drawing.svg(model))
    assert Counter(word for word in words if word in CELLS) == genome.cell_counts()
    delays = [int(delay) for word in words if word.startswith("t−") for delay in word[2:].split(",")]
    assert sorted(delays) == sorted(filter(None, genome.edges["delay"][genome.reach[1]].tolist()))


def test_a_stack_shows_its_layers_and_look_back():
    words = texts(drawing.svg(case("stack")[0]))
    assert [word for word in words if word.endswith("units")] == ["5 units", "3 units"]
    assert any("last 6 rows" in word for word in words)


@pytest.mark.parametrize("network", [graph(("gru",), 60), graph(("gru",) * 60, 600), stack("2:2")])
def test_names_stay_text(network):
    model = model_on(plant_data(300, 0, names=AWKWARD), network, target=AWKWARD[0], derived=False)
    assert set(AWKWARD) <= set(texts(drawing.svg(model)))
    if model.network.weights < 200:
        rendered = pygraphviz.AGraph(string=drawing.dot(model)).draw(format="svg", prog="dot")
        assert set(AWKWARD) <= set(texts(rendered))


def test_a_control_character_leaves_the_svg_well_formed():
    model = model_on(plant_data(300, 0, names=["a\x01b", *AWKWARD[1:]]), stack("2:2"), derived=False)
    assert "a b" in texts(drawing.svg(model))
