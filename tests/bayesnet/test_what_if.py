"""Soft evidence, interventions and sampling as pure functions; and the searches for edges."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxnb import BayesNet, BayesNetClassifier, bayesnet
from tests.networks import joint, marginal, random_named, random_network

KEY = jax.random.key(0)
NOTHING = np.full(7, -1)


def test_the_slope_in_a_likelihood_is_that_of_enumeration():
    network = random_network(1, zeros=0)
    vector = np.linspace(0.5, 2, network.graph.n_states[3], dtype=np.float32)
    prior = marginal(joint(network), 3)

    def log_p(vector):
        return bayesnet.log_evidence(network, NOTHING, {3: vector})

    value, slope = jax.value_and_grad(log_p)(vector)
    assert value == pytest.approx(np.log(prior @ vector), abs=1e-5)
    np.testing.assert_allclose(slope, prior / (prior @ vector), atol=1e-5)
    found = bayesnet.posteriors(
        network, np.stack([NOTHING] * 2), {3: np.stack([vector, vector**0])}
    )
    np.testing.assert_allclose(found[3], [prior * vector / (prior @ vector), prior], atol=1e-5)


def test_interventions_under_vmap_follow_the_truncated_product():
    network = random_network(1, zeros=0)
    graph = network.graph
    cause = next(one for one in range(7) if graph.parents[one] and graph.children[one])
    effect = graph.children[cause][0]

    def after(state):
        return bayesnet.posteriors(bayesnet.do(network, {cause: state}), NOTHING)[effect]

    ones = [
        np.ones_like(table) if one == cause else table for one, table in enumerate(network.tables)
    ]
    expected = marginal(joint(bayesnet.Network(ones, graph)), cause, effect)
    found = jax.vmap(after)(jnp.arange(graph.n_states[cause]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("state", ["on", np.array(5), -1, np.array([0, 1])])
def test_an_intervention_needs_one_of_the_states(state):
    with pytest.raises(ValueError, match="the state of variable 1"):
        bayesnet.do(random_network(1), {1: state})


def test_sampling_under_vmap_is_within_its_own_error():
    network = random_network(2)
    rows = np.where(np.arange(7) % 3, -1, bayesnet.sample(network, KEY, 3))
    estimates = jax.vmap(lambda row: bayesnet.importance_sampling(network, row, KEY, 8000))(rows)
    error = 4 * np.sqrt(0.25 / estimates.effective_samples.min())
    assert error < 0.04
    for sampled, exact in zip(
        estimates.posteriors, bayesnet.posteriors(network, rows), strict=True
    ):
        np.testing.assert_allclose(sampled, exact, atol=error)


def description_length(net, rows):
    fitted = BayesNet.from_edges(net.edges, net.states).fit(rows, estimate="mle")
    n_free = sum(table.size - table[..., 0].size for table in fitted.network.tables)
    return n_free * np.log(len(rows)) / 2 - fitted.log_probability(rows).sum()


def test_tabu_search_is_never_worse_than_hill_climbing_and_sometimes_better():
    gains = []
    for structure in range(6, 12):
        rows = BayesNet(random_named(structure, n_variables=14, zeros=0.2)).sample(4000)
        climbed, tabu = (BayesNet.learn(rows, method=one) for one in ("hill-climb", "tabu"))
        gains.append(description_length(climbed, rows) - description_length(tabu, rows))
    assert min(gains) > -0.05
    assert max(gains) > 5


def test_tabu_search_keeps_to_its_limits_and_the_core_agrees():
    network = random_network(3)
    x = np.array(bayesnet.sample(network, KEY, 1000))
    x[np.random.default_rng(0).random(x.shape) < 0.05] = -1
    first, second = network.graph.edges[0]
    limits = {"required": [(second, first)], "forbidden": [network.graph.edges[1]]}
    edges = np.asarray(bayesnet.tabu_search(x, network.graph.n_states, max_parents=1, **limits))
    assert edges[second, first] and not edges[network.graph.edges[1]]
    assert edges.sum(0).max() == 1
    table = {str(one): np.where(column < 0, np.nan, column) for one, column in enumerate(x.T)}
    learnt = BayesNet.learn(table, method="tabu", max_parents=1, **limits)
    assert sorted(learnt.network.graph.edges) == list(map(tuple, np.argwhere(edges).tolist()))


def test_the_bootstrap_tells_a_sure_edge_from_a_doubtful_one():
    rng = np.random.default_rng(0)
    a = np.arange(200) % 2
    weak = np.where(np.arange(200) < 84, 1 - a, a)  # G = 5.1, and BIC asks for 5.3
    table = {"a": a, "copy": a, "noise": rng.integers(2, size=200), "weak": weak}
    net = BayesNet.from_edges([("a", "copy"), ("a", "weak"), ("a", "noise")])
    options = {"n_resamples": 40, "forbidden": [("copy", "weak"), ("weak", "copy")]}
    strengths = net.edge_strengths(table, **options)
    sure, doubtful, none = net._of_edges(strengths).values()
    assert sure == pytest.approx(1) and 0.25 < doubtful < 0.75 and none < 0.25
    assert 'label="100%"' in net.to_dot(strengths)
    arrows = net.plot(figure=Figure(), strengths=strengths).axes[0].patches[:3]
    assert max(arrow.get_linewidth() for arrow in arrows) == pytest.approx(2.5)


def test_too_many_variables_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 1,000 variables, not 1,001"):
        BayesNet.learn({f"v{one}": [0, 1] for one in range(1001)})
    with pytest.raises(ValueError, match="at most 10,000 variables, not 10,001"):
        BayesNetClassifier().fit(np.eye(2, 10_001), [0, 1])
