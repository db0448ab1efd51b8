import numpy as np
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st
from making import HIDDEN_CELLS, minimal, random_genome

from evocast.networks.fixed import with_random_weights
from evocast.networks.surgery import feeds_back, without_weakest
from evocast.search.graph.breeding import adapted, mutation_rates
from evocast.search.graph.crossover import crossover, part_way
from evocast.search.graph.genes import Genes
from evocast.search.graph.islands import Member, admit, extinguish
from evocast.search.graph.mutations import MUTATIONS
from evocast.settings import resolve

CELL_RATES = dict.fromkeys(HIDDEN_CELLS, 1.0)


def mutated(name, genome, seed=0, **options):
    return MUTATIONS[name].apply(genome, Genes(np.random.default_rng(seed), 10**7 + seed, CELL_RATES, **options))


def links(genome):
    edges, names = genome.edges[genome.reach[1]], genome.nodes["innovation"]
    return {(names[s], names[t], d): w for s, t, w, d, _ in edges.tolist()}


@settings(max_examples=80)
@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from([*MUTATIONS, "cross", "cross"]), min_size=10, max_size=50),
    st.booleans(),
)
def test_any_chain_of_mutations_and_crossovers_leaves_a_valid_genome(seed, names, ours):
    rng = np.random.default_rng(seed)
    pool = [minimal(3, 2, rng)]
    for number, name in enumerate(names):
        before = pool[-1].nodes.tobytes(), pool[-1].edges.tobytes()
        if name == "cross":
            child = crossover(pool[-1], pool[rng.integers(len(pool))], rng, -0.5, 1.5)
        else:
            child = MUTATIONS[name].apply(pool[-1], Genes(rng, number, CELL_RATES, ours, ours, 400))
        assert before == (pool[-1].nodes.tobytes(), pool[-1].edges.tobytes())
        if child is not None:
            child.check()
            assert tuple(set(np.flatnonzero(mask)) for mask in child.reach) == truth.reachable(child)
            assert child.weights == child.with_genes().weights
            assert len(set(child.nodes["innovation"])) == len(child.nodes)
            assert len(set(child.edges[["source", "target", "delay"]].tolist())) == len(child.edges)
            assert len(set(child.edge_innovations)) == len(child.edges)
            assert not (ours and feeds_back(child))
            pool += [child] * child.is_connected


@pytest.mark.parametrize(
    ("name", "nodes", "enabled_nodes"),
    [
        ("split_edge", 1, 1),
        ("add_node", 1, 1),
        ("split_node", 2, 1),
        ("merge_node", 1, -1),
        ("disable_node", 0, -1),
        ("enable_node", 0, 1),
    ],
)
def test_node_mutations_change_the_counts_that_the_talk_shows(name, nodes, enabled_nodes):
    parent = mutated("disable_node", random_genome(3, mutations=40))
    child = mutated(name, parent)
    assert len(child.nodes) - len(parent.nodes) == nodes
    assert child.nodes["enabled"].sum() - parent.nodes["enabled"].sum() == enabled_nodes


def test_recurrent_edges_have_delays_of_1_to_10():
    parent = minimal(3, 1, np.random.default_rng(0))
    assert {mutated("add_recurrent_edge", parent, seed).edges["delay"][-1] for seed in range(200)} == set(range(1, 11))


def test_a_child_inherits_weights_and_draws_new_ones_like_its_parents():
    parent = with_random_weights(minimal(40, 1, np.random.default_rng(0)), np.random.default_rng(0), bound=3.0)
    children = [mutated("add_recurrent_edge", parent, seed) for seed in range(400)]
    assert all((child.edges[:40] == parent.edges).all() for child in children)
    drawn, own = [child.edges["weight"][-1] for child in children], parent.edges["weight"]
    assert (np.mean(drawn), np.std(drawn)) == pytest.approx((own.mean(), own.std()), abs=0.25)


@pytest.mark.parametrize("name", ["add_edge", "add_recurrent_edge", "add_node", "add_layer", "add_delay_line"])
def test_a_gentle_addition_leaves_the_outputs_as_they_were(name):
    parent = without_weakest(random_genome(2, stable=True), 6)  # so that some pairs have no edge yet
    features = np.random.default_rng(0).normal(size=(30, 1, 3))
    child = next(filter(None, (mutated(name, parent, seed, gentle=True, stable=True) for seed in range(20))))
    assert child.weights > parent.weights
    np.testing.assert_allclose(truth.evaluate(child, features), truth.evaluate(parent, features), atol=1e-12)


def test_crossover_takes_the_reachable_genes_of_both_and_blends_the_shared_ones():
    base, rng = random_genome(4), np.random.default_rng(0)
    fitter, other = mutated("add_node", base, 1), with_random_weights(mutated("split_edge", base, 2), rng)
    ours, theirs, child = links(fitter), links(other), links(crossover(fitter, other, rng, 0.25, 0.25))
    assert set(child) == set(ours) | set(theirs) != set(ours)
    for key, weight in child.items():
        first, second = ours.get(key, theirs.get(key)), theirs.get(key, ours.get(key))
        assert weight == pytest.approx(first + 0.25 * (second - first), abs=1e-6)


def member(seed, fitness):
    return Member(seed, random_genome(seed, mutations=3), None, fitness, fitness)


def test_a_full_island_takes_only_what_beats_its_worst_and_one_of_each_structure():
    island = []
    offers = [(1, 0.5), (2, 0.3), (3, 0.6), (4, 0.4), (2, 0.35), (2, 0.1)]
    statuses = [admit(island, 2, member(*offer)) for offer in offers]
    assert statuses == ["kept", "kept", "rejected", "kept", "duplicate", "kept"]
    assert [(m.id, m.fitness) for m in island] == [(2, 0.1), (4, 0.4)]


def test_extinction_empties_the_island_with_the_worst_best():
    islands = [[member(1, 0.2), member(2, 0.9)], [member(3, 0.5)], [member(4, 0.3)]]
    extinguish(islands)
    assert list(map(len, islands)) == [2, 0, 1]


def test_the_paper_has_eleven_equally_likely_mutations_and_rates_can_be_set():
    assert list(mutation_rates(resolve({"preset": "paper"})).values()) == [1.0] * 11
    rates = mutation_rates(resolve({"mutations": ["clone=0", "add-node=7"]}))
    assert "clone" not in rates
    assert rates["add_node"] == 7


def test_rates_adapt_toward_credit_within_bounds():
    rates = adapted({"a": 1.0, "b": 1.0, "untried": 2.0}, {"a": 0.5, "b": 0.0})
    assert rates == pytest.approx({"a": 2.0, "b": 1 / 3, "untried": 2.0})


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_the_way_to_a_descendant_runs_from_the_ancestors_outputs_to_its_own(seed):
    ancestor = descendant = random_genome(seed, stable=True)
    rng = np.random.default_rng(seed)
    for number, name in enumerate(["add_node", "disable_node", "split_edge", "disable_edge", "add_layer"]):
        child = MUTATIONS[name].apply(descendant, Genes(rng, 10**10 + number, {"gru": 1.0}, stable=True))
        descendant = child if child is not None and child.is_connected else descendant
    descendant, features = with_random_weights(descendant, rng), rng.normal(size=(30, 1, 3))
    for share, end in ((0.0, ancestor), (1.0, descendant)):
        mixed = part_way(ancestor, descendant, share)
        mixed.check()
        np.testing.assert_allclose(truth.evaluate(mixed, features), truth.evaluate(end, features), atol=1e-5)
