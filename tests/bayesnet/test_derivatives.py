"""A network as a layer: its derivatives equal those of a sum over all combinations of states."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnb import BayesNet, bayesnet
from jaxnb.bayesnet import Graph, Network
from tests.networks import joint, random_named, random_network

KEY = jax.random.key(0)
PAIR = Graph.from_edges((2, 2), [(0, 1)])
NETWORK = random_network(3, n_variables=4, zeros=0.25)
SHAPE = NETWORK.graph.n_states
EVIDENCE = np.array([[-1, -1, -1, -1], [-1, joint(NETWORK).sum((0, 2, 3)).argmax(), -1, -1]])


def masses(tables, likelihood, logs, row):
    operands = [likelihood, [2]]
    for variable, table in enumerate(tables):
        agrees = (row[variable] < 0) | (np.arange(SHAPE[variable]) == row[variable])
        operands += [table, [*NETWORK.graph.parents[variable], variable]]
        operands += [agrees * jnp.exp(logs[variable, : SHAPE[variable]]), [variable]]
    return jnp.einsum(*operands, range(4))


def by_enumeration(*factors):
    rows = jnp.stack([masses(*factors, row) for row in EVIDENCE])
    total = rows.sum((1, 2, 3, 4))
    shares = rows / total[:, None, None, None, None]
    return jnp.log(total), shares.sum((1, 2, 3)), shares[1].sum((1, 3))


def by_inference(tables, likelihood, logs):
    network = Network(tables, NETWORK.graph)
    soft = {"likelihoods": {2: likelihood}, "log_likelihoods": logs}
    return (
        bayesnet.log_evidence(network, EVIDENCE, **soft),
        bayesnet.posteriors(network, EVIDENCE, **soft)[3],
        bayesnet.joint_posterior(network, EVIDENCE[1], (0, 2), **soft),
    )


@pytest.mark.parametrize(
    ("jacobian", "wide"), [(jax.jacrev, "0"), (jax.jacrev, "1"), (jax.jacfwd, "0")]
)
def test_derivatives_are_right_even_at_zeros(jacobian, wide, monkeypatch):
    monkeypatch.setenv("JAXNB_WIDE", wide)
    jax.clear_caches()
    assert any((table == 0).any() for table in NETWORK.tables)
    likelihood = np.arange(SHAPE[2], dtype=np.float32)
    logs = jax.random.normal(KEY, (4, max(SHAPE)))
    found, expected = (
        jax.tree.leaves(jax.jit(jacobian(one, (0, 1, 2)))(NETWORK.tables, likelihood, logs))
        for one in (by_inference, by_enumeration)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_second_derivatives(outer):
    def ours(logits):
        network = Network.from_logits((jnp.zeros(2), logits), PAIR)
        evidence = np.array([-1, 1])
        return bayesnet.posteriors(network, evidence)[0][0] + bayesnet.log_evidence(
            network, evidence
        )

    def by_hand(logits):
        both = jax.nn.softmax(logits)[:, 1] / 2
        return both[0] / both.sum() + jnp.log(both.sum())

    logits = jax.random.normal(KEY, (2, 2))
    found, expected = (jax.jit(outer(jax.grad(one)))(logits) for one in (ours, by_hand))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_evidence_against_a_zero_of_a_table_spoils_no_other_gradient():
    def log_p(tables, logs):
        return bayesnet.log_evidence(Network(tables, PAIR), np.array([0, -1]), None, logs)

    tables = (jnp.array([0.5, 0.5]), jnp.array([[1.0, 0], [0.5, 0.5]]))
    value, slopes = jax.value_and_grad(log_p, (0, 1))(tables, jnp.array([[0.0, 0], [-500, 0]]))
    assert value == pytest.approx(-500 + np.log(0.5))
    np.testing.assert_allclose(slopes[1], [[1, 0], [1, 0]], atol=1e-6)
    np.testing.assert_allclose(slopes[0][0], [2, 0], atol=1e-5)


def test_logits_stay_in_logs_through_surgery():
    network = Network.from_logits(([0.0, 0], [[0, -300], [1, 2]]), PAIR)
    part, _ = bayesnet.subnetwork(bayesnet.do(network, {0: 0}), [1])
    assert bayesnet.log_evidence(part, np.array([-1, 1])) == pytest.approx(-300)
    np.testing.assert_allclose(network.tables[1][0], [1, 0])


def test_nan_shows_in_every_answer():
    network = Network(([0.5, 0.5], [[np.nan, 0.5], [0.5, 0.5]]), PAIR)
    row = np.array([-1, 1])
    answers = [
        bayesnet.log_evidence(network, row),
        bayesnet.log_joint(network, np.array([0, 0])),
        bayesnet.posteriors(network, row)[0],
        bayesnet.most_probable(network, row)[1],
        bayesnet.importance_sampling(network, row, KEY, 100).log_evidence,
    ]
    assert all(np.isnan(answer).all() for answer in answers)
    assert (bayesnet.sample(network, KEY, 2) == -1).all()


def test_samples_given_evidence_follow_the_posterior():
    logs = jax.random.normal(KEY, (4, max(SHAPE)))
    expected = masses(NETWORK.tables, np.ones(SHAPE[2]), logs, EVIDENCE[1])
    for evidence in (EVIDENCE[1], np.tile(EVIDENCE[1], (20_000, 1))):
        seen = np.zeros(SHAPE)
        np.add.at(
            seen, tuple(np.asarray(bayesnet.sample(NETWORK, KEY, 20_000, evidence, logs)).T), 1
        )
        np.testing.assert_allclose(seen / 20_000, expected / expected.sum(), atol=0.012)
        assert not seen[np.asarray(expected) == 0].any()


@pytest.mark.parametrize("function", [bayesnet.posteriors, bayesnet.most_probable])
def test_inference_is_exported_for_any_number_of_rows(function):
    def answer(evidence, logs):
        return function(NETWORK, evidence, log_likelihoods=logs)

    (n_rows,) = jax.export.symbolic_shape("rows")
    logs = jax.random.normal(KEY, (2, 4, max(SHAPE)))
    given = (EVIDENCE.astype(np.int32), logs)
    shapes = [jax.ShapeDtypeStruct((n_rows, *one.shape[1:]), one.dtype) for one in given]
    exported = jax.export.export(jax.jit(answer))(*shapes)
    for found, expected in zip(exported.call(*given), answer(*given), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_under_x64_a_network_from_a_file_is_float64(tmp_path):
    BayesNet(random_named(0)).write(tmp_path / "n.bif")
    net = BayesNet.read(tmp_path / "n.bif")
    with jax.enable_x64():
        assert bayesnet.log_evidence(net.network, np.full(7, -1)).dtype == np.float64
    assert net.network.tables[0].dtype == np.float32
