from functools import cache
from itertools import combinations, permutations, product

import jax
import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy
from sklearn.metrics import mutual_info_score

from jaxnb import BayesNet, bayesnet, naive_bayes
from jaxnb.bayesnet import Graph
from jaxnb.bayesnet.classifiers.model import as_network
from tests import tables
from tests.networks import joint, marginal, random_network


def rows(network, missing=0):
    x = np.asarray(bayesnet.sample(network, jax.random.key(0), 2000))
    return np.where(np.random.default_rng(0).random(x.shape) < missing, -1, x)


@pytest.mark.parametrize(
    ("estimate", "expected"), [("mle", 3 / 4), ("map", 4 / 6), ("bayes", 5 / 8)]
)
def test_estimates_by_hand(estimate, expected):
    graph = Graph((2, 2), ((), (0,)))
    x = [[0, 0], [0, 1], [0, -1]]
    network = bayesnet.fit_tables(graph, x, weight=[3, 1, 9], estimate=estimate, alpha=2)
    np.testing.assert_allclose(network.tables[1], [[expected, 1 - expected], [0.5, 0.5]], rtol=1e-6)


def test_em_never_lowers_the_likelihood_and_finds_the_truth():
    truth = random_network(0)
    x = rows(truth, missing=0.3)
    for seed in range(1, 4):
        start = random_network(0, seed, zeros=0)
        network, curve = bayesnet.expectation_maximization(start, x, estimate="mle")
        curve = curve[~np.isnan(curve)]
        assert len(curve) > 4
        assert (np.diff(curve) >= 1e-6 * curve[-1]).all()
        at_start = float(bayesnet.log_evidence(start, x).sum())
        assert float(curve[0]) == pytest.approx(at_start, rel=1e-5)
        assert np.abs(joint(network) - joint(truth)).sum() < 0.25


def test_em_has_a_forward_derivative_in_its_prior():
    graph = Graph((2,), ((),))
    x = np.array([[0], [0], [1], [-1]])
    start = bayesnet.fit_tables(graph, x)

    def share(alpha):
        network, _ = bayesnet.expectation_maximization(start, x, alpha=alpha, max_steps=1)
        return network.tables[0][0]

    # The last row counts 0.6, so the share is (2.6 + α) / (4 + 2 α).
    assert jax.jacfwd(share)(1.0) == pytest.approx((6 - 2 * 3.6) / 6**2, rel=1e-4)


SCREENING = Graph.from_edges((2, 2), [(0, 1)])
# A disease and a screen for it. Few of the negatives are verified.
SCREENED = np.array([[1, 1], [0, 1], [1, 0], [0, 0], [-1, 0]])
COUNTS = np.array([120, 80, 2, 98, 9700], np.float32)


def share_with_the_disease(weight):
    start = bayesnet.fit_tables(SCREENING, SCREENED, weight)
    network, _ = bayesnet.expectation_maximization(start, SCREENED, weight, estimate="mle")
    return network.tables[0][1]


def closed_form(w):
    """Σ P(screen) P(disease | screen), each from the rows that have it."""
    return (w[0] + w[2] / (w[2] + w[3]) * w[2:].sum()) / w.sum()


def test_em_reaches_the_maximum_where_it_creeps_and_has_its_gradient():
    found = jax.value_and_grad(share_with_the_disease)(COUNTS)
    expected = jax.value_and_grad(closed_form)(COUNTS)
    np.testing.assert_allclose(found[0], expected[0], atol=1e-4)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.02, atol=1e-7)


def test_em_finds_a_hidden_class_with_weak_signs_from_any_seed():
    x = np.array(list(product([0, 1], repeat=4)))
    counts = 0.3 * np.where(x, 0.62, 0.38).prod(1) + 0.7 * np.where(x, 0.38, 0.62).prod(1)
    table = dict(zip("abcd", x.T, strict=True))
    for seed in range(2):
        net = BayesNet.from_edges([("kind", sign) for sign in table], {"kind": [0, 1]})
        net.fit(table, sample_weight=counts, estimate="mle", random_state=seed)
        assert min(net.query()["kind"].values()) == pytest.approx(0.3, abs=0.01)
    with pytest.warns(UserWarning, match="ran out of steps at max_steps=5"):
        net.fit({"a": [0, 1, 1], "b": [0, 1, None]}, max_steps=5)


@pytest.mark.parametrize("seed", range(6))
def test_both_searches_find_the_best_of_all_graphs_in_any_order(seed):
    truth = random_network(seed, seed, n_variables=5)
    x = rows(truth).copy()
    n_states = np.array(truth.graph.n_states)
    if seed % 2:  # no single edge shows a parity
        x[:, 4] = (x[:, 0] + x[:, 1]) % n_states[4]

    @cache
    def score(child, parents):
        return bic(x, n_states, [(parent, child) for parent in parents]) - bic(x, n_states, [])

    def best_among(child, earlier):
        sets = (one for size in range(5) for one in combinations(sorted(earlier), size))
        return max(score(child, parents) for parents in sets)

    # Every graph has an order in which parents come first.
    orders = permutations(range(5))
    best = max(sum(best_among(one, order[:k]) for k, one in enumerate(order)) for order in orders)
    for method in ("hill-climb", "tabu"):
        found = []
        for order in (range(5), np.random.default_rng(seed).permutation(5)):
            net = BayesNet.learn({f"{one}": x[:, one] for one in order}, method=method)
            found.append(sorted((int(parent), int(child)) for parent, child in net.edges))
        assert found[0] == found[1]
        assert bic(x, n_states, found[0]) - bic(x, n_states, []) == pytest.approx(best, abs=0.05)


@pytest.mark.parametrize("search", [bayesnet.hill_climb, bayesnet.tabu_search])
def test_colliders_are_found_among_many_variables_in_any_order(search):
    causes = np.random.default_rng(0).integers(4, size=(2, 4, 4000))
    x = np.concatenate([*causes, causes.prod(0)]).T
    n_states = np.array([4] * 8 + [10] * 4)
    expected = [[cause, 8 + cause % 4] for cause in range(8)]
    for order in (np.arange(12), np.arange(12)[::-1]):
        edges = order[np.argwhere(search(x[:, order], n_states[order].tolist()))]
        assert sorted(edges.tolist()) == expected


def bic(x, n_states, edges):
    graph = Graph.from_edges(n_states, edges)
    score = 0
    for variable, (parents, shape) in enumerate(zip(graph.parents, graph.shapes, strict=True)):
        counts = np.zeros(shape)
        np.add.at(counts, tuple(x[:, [*parents, variable]].T), 1)
        score += xlogy(counts, counts / np.maximum(counts.sum(-1, keepdims=True), 1)).sum()
        score -= np.log(len(x)) / 2 * np.prod(shape[:-1]) * (shape[-1] - 1)
    return score


def is_acyclic(edges):
    matrix = np.zeros((7, 7))
    for parent, child in edges:
        matrix[parent, child] = 1
    return not np.linalg.matrix_power(matrix, 7).any()


@pytest.mark.parametrize("structure", range(3))
def test_hill_climbing_ends_where_no_allowed_move_helps(structure):
    truth = random_network(structure)
    x = rows(truth)
    n_states = truth.graph.n_states
    required = {(0, 1)}
    forbidden = {truth.graph.edges[-1]} - required
    found = bayesnet.hill_climb(x, n_states, required=list(required), forbidden=list(forbidden))
    edges = set(map(tuple, np.argwhere(found).tolist()))
    assert required < edges
    assert not edges & forbidden
    for edge in permutations(range(7), 2):
        added_or_removed = edges ^ {edge}
        turned_round = edges - {edge} | {edge[::-1]}
        for candidate in (added_or_removed, turned_round):
            if required <= candidate and not candidate & forbidden and is_acyclic(candidate):
                assert bic(x, n_states, candidate) < bic(x, n_states, edges) + 0.02


def test_chow_liu_is_the_heaviest_spanning_tree():
    truth = random_network(2)
    x = rows(truth)
    information = np.triu([[mutual_info_score(a, b) for a in x.T] for b in x.T], 1)
    expected = minimum_spanning_tree(-information).toarray() < 0
    found = np.asarray(bayesnet.chow_liu(x, truth.graph.n_states))
    np.testing.assert_array_equal(found | found.T, expected | expected.T)
    assert found.sum(0).tolist() == [0] + [1] * 6


def test_the_class_as_every_columns_only_parent_is_naive_bayes():
    data = tables.dataset(0)
    naive = naive_bayes.fit(naive_bayes.Config(selection=None, alpha=0.5), data)
    expected = naive_bayes.predict_proba(naive, data.x)
    for options in ({"structure": [(-1, column) for column in range(6)]}, {"penalty": 1e6}):
        model = bayesnet.fit(bayesnet.Config(alpha=0.5, **options), data)
        np.testing.assert_allclose(bayesnet.predict_proba(model, data.x), expected, atol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("structure", ["tan", "hill-climb"])
def test_the_classifier_sums_missing_values_out(structure, missing):
    model = bayesnet.fit(bayesnet.Config(structure, penalty=0.1), tables.dataset(0))
    network = as_network(model)
    assert len(network.graph.edges) > 8

    masses = joint(network)
    x = tables.dataset(1, missing=missing).x
    states = np.asarray(model.states.encode(x))
    for row, shares in zip(states, bayesnet.predict_proba(model, x), strict=True):
        observed = np.flatnonzero(row >= 0).tolist()
        expected = marginal(masses, *observed, 6)[tuple(row[observed])]
        np.testing.assert_allclose(shares, expected / expected.sum(), atol=1e-5)


@pytest.mark.parametrize("structure", ["hill-climb", [(0, 1)]], ids=str)
def test_a_classifier_with_a_static_graph_is_not_fitted_under_a_trace(structure):
    with pytest.raises(
        ValueError, match=r"only structure='tan' and .*'aode' can be fitted under jit"
    ):
        jax.jit(bayesnet.fit)(bayesnet.Config(structure), tables.dataset(0))


def test_a_classifier_with_a_static_graph_predicts_under_a_trace():
    data = tables.dataset(0)
    model = bayesnet.fit(bayesnet.Config("hill-climb", penalty=0.1), data)
    assert jax.eval_shape(bayesnet.predict_proba, model, data.x).shape == (120, 3)


@pytest.mark.parametrize("search", [bayesnet.hill_climb, bayesnet.chow_liu])
def test_the_searches_for_edges_can_be_traced(search):
    def edges(x, weight, penalty):
        return search(x, (2, 2, 2), weight, penalty)

    x = np.array([[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]])
    found = jax.vmap(edges, (None, None, 0))(x, np.ones(4), np.array([1.0, 100.0]))
    assert found.sum((1, 2)).tolist() == [1, 0]
