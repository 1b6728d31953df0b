from dataclasses import replace
from itertools import combinations

import jax
import numpy as np
import pytest

from jaxnb import bayesnet
from jaxnb.bayesnet import Graph, Network
from jaxnb.bayesnet.inference.steps import each_variable, layout_for
from tests.networks import joint, marginal, random_network


def joint_where_it_agrees(network, observed):
    """P(x, e) of every combination x of states."""
    states = np.moveaxis(np.indices(network.graph.n_states), 0, -1)
    agrees = ((states == observed) | (observed < 0)).all(-1)
    return np.where(agrees, joint(network), 0)


@pytest.mark.parametrize("structure", range(3))
def test_inference_equals_enumeration(structure):
    rng = np.random.default_rng(0)
    n_impossible = 0
    for numbers in range(4):
        network = random_network(structure, numbers)
        is_unobserved = rng.random((12, 7)) < 0.5
        evidence = np.where(is_unobserved, -1, rng.integers(network.graph.n_states, size=(12, 7)))
        posteriors = bayesnet.posteriors(network, evidence)
        log_p = bayesnet.log_evidence(network, evidence)
        best, best_log_p = jax.vmap(bayesnet.most_probable, (None, 0))(network, evidence)

        for row, observed in enumerate(evidence):
            masses = joint_where_it_agrees(network, observed)
            np.testing.assert_allclose(np.exp(log_p[row]), masses.sum(), rtol=1e-4)
            np.testing.assert_allclose(np.exp(best_log_p[row]), masses.max(), rtol=1e-4)
            if not masses.any():
                n_impossible += 1
                assert np.isnan(posteriors[0][row]).all()
                continue
            assert masses[tuple(best[row])] == pytest.approx(masses.max(), rel=1e-5)
            expected = masses / masses.sum()
            for variable, posterior in enumerate(posteriors):
                np.testing.assert_allclose(posterior[row], marginal(expected, variable), atol=1e-5)
            pair = bayesnet.joint_posterior(network, observed, (4, 1))
            np.testing.assert_allclose(pair, marginal(expected, 4, 1), atol=1e-5)
    assert n_impossible


def test_ties_give_one_consistent_explanation():
    network = Network(([0.5, 0.5], [[0, 1], [1, 0]]), Graph.from_edges((2, 2), [(0, 1)]))
    best, _ = bayesnet.most_probable(network, np.array([-1, -1]))
    assert sorted(best.tolist()) == [0, 1]


@pytest.mark.optimised
def test_strong_evidence_in_both_directions_does_not_underflow():
    against = [[1e-20, 1], [1, 0]]
    towards = [[1, 0], [1e-20, 1]]
    graph = Graph.from_edges((2,) * 13, [(0, child) for child in range(1, 13)])
    network = Network(([0.3, 0.7], *[against] * 6, *[towards] * 6), graph)
    of_root, *_ = bayesnet.posteriors(network, np.array([-1] + [0] * 12))
    assert of_root[0] == pytest.approx(0.3, abs=1e-4)


def test_the_gradient_in_the_tables_equals_a_finite_difference():
    network = random_network(0, zeros=0)
    evidence = np.array([0, -1, -1, 1, -1, -1, -1])

    def moved(table, step):
        direction = np.cos(np.arange(table.size)).reshape(table.shape)
        return table + step * direction * table

    def posterior(step):
        tables = tuple(moved(table, step) for table in network.tables)
        return bayesnet.posteriors(replace(network, tables=tables), evidence)[1][0]

    expected = float(posterior(0.01) - posterior(-0.01)) / 0.02
    assert jax.grad(posterior)(0.0) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("structure", range(5))
def test_d_separation_agrees_with_numerical_independence(structure):
    network = random_network(structure, zeros=0)
    graph = network.graph
    in_float64 = [table.astype(float) for table in network.tables]
    normalised = tuple(table / table.sum(-1, keepdims=True) for table in in_float64)
    masses = joint(Network(normalised, graph))

    def are_independent(a, b, given):
        table = marginal(masses, a, b, *given)
        if_independent = table.sum(0) * table.sum(1)[:, None] / table.sum((0, 1))
        return np.abs(table - if_independent).max() < 1e-13

    for a, b in combinations(range(7), 2):
        others = set(range(7)) - {a, b}
        for size in range(3):
            for given in combinations(others, size):
                assert graph.d_separated({a}, {b}, given) == are_independent(a, b, given)
        blanket = graph.markov_blanket(a)
        assert graph.d_separated({a}, {b}, blanket - {b}) == (b not in blanket)


def test_samples_follow_the_joint():
    network = random_network(1)
    masses = joint(network)
    x = np.asarray(bayesnet.sample(network, jax.random.key(0), 50_000))
    seen = np.zeros_like(masses)
    np.add.at(seen, tuple(x.T), 1 / len(x))
    five_deviations = 5 * np.sqrt(masses / len(x))
    two_rows = np.where(masses > 0, 2 / len(x), 0)
    assert (np.abs(seen - masses) <= five_deviations + two_rows).all()
    found = np.exp(bayesnet.log_joint(network, x))
    np.testing.assert_allclose(found, masses[tuple(x.T)], rtol=1e-4)


def test_a_dense_network_is_refused_with_its_size():
    # Each pair of 30 roots has a child of its own.
    pairs = enumerate(combinations(range(30), 2), start=30)
    edges = [(parent, child) for child, parents in pairs for parent in parents]
    graph = Graph.from_edges((2,) * 465, edges)
    network = Network(tuple(np.full(shape, 0.5) for shape in graph.shapes), graph)
    with pytest.raises(ValueError, match=r"too dense.*1,073,7\d\d,\d\d\d numbers"):
        bayesnet.log_evidence(network, np.full(465, -1))


def hub(n_states, n_roots):
    """Each pair of roots has a child, so all the roots meet in one factor."""
    pairs = list(combinations(range(n_roots), 2))
    edges = [(parent, child) for child, pair in enumerate(pairs, n_roots) for parent in pair]
    return Graph.from_edges((n_states,) * n_roots + (2,) * len(pairs), edges)


@pytest.mark.parametrize("wide", ["0", "1"])
def test_factors_that_take_many_steps_equal_enumeration(wide, monkeypatch):
    monkeypatch.setenv("JAXNB_WIDE", wide)
    graph = hub(n_states=9 + int(wide), n_roots=4)
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in graph.shapes]
    network = Network(tuple(table.astype(np.float32) for table in tables), graph)
    evidence = np.array([-1, -1, -1, -1, 0, 1, -1, 1, -1, 0])

    masses = joint_where_it_agrees(network, evidence)
    for variable, posterior in enumerate(bayesnet.posteriors(network, evidence)):
        np.testing.assert_allclose(posterior, marginal(masses, variable) / masses.sum(), atol=1e-5)
    best, _ = bayesnet.most_probable(network, evidence)
    assert masses[tuple(best)] == pytest.approx(masses.max(), rel=1e-5)


def test_the_steps_of_a_network_near_the_limit_take_little_memory():
    graph = hub(n_states=2, n_roots=25)
    steps = layout_for(graph, each_variable(graph)).steps_for(n_rows=1)
    assert steps.n_cells > 2**27
    assert sum(np.asarray(array).nbytes for array in jax.tree.leaves(steps)) < 2**25


def test_forward_and_reverse_derivatives_agree_beside_an_impossible_row():
    graph = Graph.from_edges((2, 2, 2), [(0, 1), (1, 2)])
    evidence = np.array([[-1, -1, 1], [1, 0, -1]])

    def answers(p):
        first = jax.numpy.array([1 - p, p])
        network = Network((first, [[0.75, 0.25], [0, 1]], [[1, 0], [0, 1]]), graph)
        posterior = bayesnet.posteriors(network, evidence)[0][0, 1]
        log_p = bayesnet.log_evidence(network, evidence)[0]
        return jax.numpy.array([posterior, log_p, bayesnet.most_probable(network, evidence)[1][0]])

    # At p = ½: p / (¼ + ¾ p), ln(¼ + ¾ p) and ln p.
    expected = [0.25 / 0.625**2, 0.75 / 0.625, 2]
    np.testing.assert_allclose(jax.jacfwd(answers)(0.5), expected, rtol=1e-5)
    np.testing.assert_allclose(jax.jacrev(answers)(0.5), expected, rtol=1e-5)
