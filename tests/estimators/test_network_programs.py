"""Networks share padded programs, which answer as the core does on the plain network."""

from collections import OrderedDict

import jax
import numpy as np
import pytest

from jaxnb import BayesNet, bayesnet
from jaxnb.runtime import programs
from jaxnb.table.variables import NamedNetwork
from tests.networks import random_network


def named(network):
    graph = network.graph
    names = tuple(f"v{variable}" for variable in range(len(graph.n_states)))
    states = tuple(tuple(range(count)) for count in graph.n_states)
    return BayesNet(NamedNetwork(names, states, graph.parents, network.tables))


def as_columns(x):
    return {f"v{number}": np.where(column < 0, np.nan, column) for number, column in enumerate(x.T)}


def with_missing_values(x, share):
    return np.where(np.random.default_rng(0).random(x.shape) < share, -1, x)


def chain(n_variables):
    graph = bayesnet.Graph((3,) * n_variables, ((), *zip(range(n_variables - 1))))
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.ones(3), shape[:-1]).tolist() for shape in graph.shapes]
    return bayesnet.Network(tuple(tables), graph)


@pytest.mark.parametrize(
    ("network", "n_rows"),
    [(random_network(1, n_variables=9), 1100), (chain(140), 3)],
    ids=["small", "middling"],
)
def test_padding_changes_no_answer(network, n_rows):
    net = named(network)
    x = np.asarray(bayesnet.sample(network, jax.random.key(3), n_rows))
    np.testing.assert_array_equal(net.sample(n_rows, seed=3).to_numpy(), x)
    expected = bayesnet.log_joint(network, x)
    np.testing.assert_allclose(net.log_probability(as_columns(x)), expected, rtol=1e-5)

    x = with_missing_values(x, 0.6)
    answers = net.query_many(as_columns(x))
    for found, expected in zip(answers.values(), bayesnet.posteriors(network, x), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(net.log_probability(as_columns(x)), answers.log_probability)
    evidence = {f"v{number}": state for number, state in enumerate(x[0]) if state >= 0}
    best, _ = bayesnet.most_probable(network, x[0])
    assert list(net.most_probable(evidence).values()) == best.tolist()


@pytest.mark.parametrize("missing", [0, 0.2])
def test_padding_changes_nothing_that_is_learnt(missing):
    truth = random_network(2, zeros=0)
    n_states = truth.graph.n_states
    x = with_missing_values(named(truth).sample(700).to_numpy(), missing)
    weight = np.random.default_rng(0).random(len(x)) + 0.5
    weight /= weight.mean()
    for method, search in {
        "chow-liu": bayesnet.chow_liu,
        "hill-climb": bayesnet.hill_climb,
    }.items():
        net = BayesNet.learn(as_columns(x), method=method, sample_weight=weight)
        edges = np.argwhere(search(x, n_states, weight)).tolist()
        assert net.network.graph == bayesnet.Graph.from_edges(n_states, edges)

    expected = bayesnet.fit_tables(net.network.graph, x, weight)
    if missing:
        expected, _ = bayesnet.expectation_maximization(expected, x, weight)
    for found, table in zip(net.network.tables, expected.tables, strict=True):
        np.testing.assert_allclose(found, table, atol=1e-5)


@pytest.mark.parametrize("likelihoods", [None, {"v3": [0.2, 0.5, 0.3]}])
def test_the_program_compiled_ahead_is_the_one_that_runs(compilations, monkeypatch, likelihoods):
    monkeypatch.setattr(programs, "_programs", OrderedDict())
    named(chain(130)).query({"v1": 0}, likelihoods=likelihoods)
    assert compilations.count("posteriors_of") == 1


@pytest.mark.filterwarnings("ignore:EM ran out")
def test_a_second_network_compiles_nothing(compilations):
    def use(network, n_rows):
        net = named(network)
        complete = net.sample(n_rows)
        rows = as_columns(with_missing_values(complete.to_numpy(), 0.2))
        net.query({"v1": 0})
        net.query_many(rows)
        net.query_joint(["v0", "v2"], {"v1": 0})
        net.most_probable({"v1": 0})
        for table in (complete, rows, {"v1": 0}):
            net.log_probability(table)
        net.fit(rows, estimate="map", alpha=1 + n_rows / 100, max_steps=n_rows // 50)
        BayesNet.learn(complete, max_parents=n_rows // 100)
        BayesNet.learn(complete, method="chow-liu", penalty=n_rows / 100)

    use(random_network(0, zeros=0), 100)
    compilations.clear()
    use(random_network(1, n_variables=20, zeros=0), 1500)
    assert compilations == []
