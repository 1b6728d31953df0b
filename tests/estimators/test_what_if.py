"""Networks written by hand, asked what-if, and too dense for exact inference."""

import copy
import re
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jaxnb import BayesNet
from tests.networks import joint, marginal, random_named

LAWN = {
    "season": {"states": ["dry", "wet"], "table": [0.6, 0.4]},
    "hose": {"states": ["off", "on"], "parents": ["season"], "table": [[0.25, 0.75], [1, 0]]},
    "lawn": {
        "states": ["brown", "green"],
        "parents": ["season", "hose"],
        "table": [[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.1, 0.9]]],
    },
}


def shares_of(answer, name):
    return list(answer[name].values())


def test_a_dict_comes_back_as_it_was_written():
    written = BayesNet.from_dict(LAWN).to_dict()
    assert written == {name: {"parents": [], **entry} for name, entry in LAWN.items()}
    bare = BayesNet.from_edges([("a", "b")], {"b": [1, 2]}).to_dict()
    assert BayesNet.from_dict(bare).to_dict() == bare


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("hose", {"table": [0.5, 0.5]}, "table of hose has the shape (2,), not (2, 2)"),
        ("hose", {"table": [[1, 0], [0.5, 0.4]]}, "but has 0.5, 0.4 for season = wet"),
        ("hose", {"table": [[1, 0], [1.5, -0.5]]}, "table of hose must hold probabilities"),
        ("hose", {"table": [[1, 0], [np.nan, 1]]}, "table of hose must hold probabilities"),
        ("hose", {"table": [[1, 0], [1]]}, "table of hose must hold numbers"),
        ("hose", {"table": None}, "hose has no table"),
        ("hose", {"parents": ["seasn"]}, "hose has the parent 'seasn', which is no variable; did"),
        ("hose", {"parent": []}, "hose has the key 'parent'; did you mean 'parents'"),
        ("hose", {"states": "ab"}, "states of hose must be a list"),
        ("hose", {"states": ["a", "a"]}, "states of hose must differ"),
        ("season", {"parents": "hose"}, "cycle: season → hose → season"),
    ],
)
def test_a_mistake_names_its_variable(name, change, message):
    variables = copy.deepcopy(LAWN)
    variables[name] |= change
    with pytest.raises(ValueError, match=re.escape(message)):
        BayesNet.from_dict(variables)


def test_seeing_is_not_doing():
    net = BayesNet.from_dict(LAWN)
    assert net.query({"hose": "on"})["lawn"]["green"] == pytest.approx(0.6)
    forced = net.do({"hose": "on"})
    assert forced.query()["lawn"]["green"] == pytest.approx(0.6 * 0.6 + 0.4 * 0.9)
    assert (len(forced.edges), len(net.edges)) == (2, 3)
    with pytest.raises(ValueError, match="needs a state for hose"):
        net.do({"hose": None})

    rows = {"hose": ["on", None, "off", "on"], "lawn": [None, "green", "green", "brown"]}
    answers = net.query_many(rows, do="hose")
    for row, (hose, lawn) in enumerate(zip(*rows.values(), strict=True)):
        alone = net.do({"hose": hose} if hose else {})
        np.testing.assert_allclose(
            answers["season"][row], shares_of(alone.query({"lawn": lawn}), "season"), atol=1e-6
        )
        assert answers.log_probability[row] == pytest.approx(
            alone.log_probability({"lawn": lawn}), abs=1e-6
        )


@pytest.mark.parametrize("structure", range(4))
def test_soft_evidence_and_few_variables_against_enumeration(structure):
    net = BayesNet(random_named(structure, zeros=0))
    rng = np.random.default_rng(structure)
    likelihoods = rng.random((5, len(net.states["v2"]))) * 1e-60
    likelihoods[4] = np.nan
    answers = net.query_many({"v5": ["a"] * 5}, likelihoods={"v2": likelihoods}, variables=["v1"])
    assert list(answers) == ["v1"]
    for row, vector in enumerate(np.nan_to_num(likelihoods, nan=1)):
        masses = marginal(joint(net.network), 1, 2, 5)[..., 0] * vector
        expected = masses / masses.sum()
        np.testing.assert_allclose(answers["v1"][row], expected.sum(1), atol=1e-5)
        assert answers.log_probability[row] == pytest.approx(np.log(masses.sum()), abs=1e-4)
    by_state = {"v2": dict(zip(net.states["v2"][::-1], likelihoods[0, ::-1], strict=True))}
    alone = net.query({"v5": "a"}, likelihoods=by_state)
    np.testing.assert_allclose(shares_of(alone, "v1"), answers["v1"][0], atol=1e-5)
    pairs = net.query_joint(["v1"], {"v5": "a"}, likelihoods=by_state)
    np.testing.assert_allclose(list(pairs.values()), answers["v1"][0], atol=1e-5)
    assert net.query_many(None, likelihoods={"v2": likelihoods})["v0"].shape[0] == 5


def test_soft_evidence_moves_the_explanation_and_is_checked():
    net = BayesNet.from_dict(LAWN)
    assert net.most_probable()["season"] == "wet"
    assert net.most_probable(likelihoods={"hose": [1, 2]})["season"] == "dry"
    mistakes = {
        "each of 'off', 'on'": {"on": 1},
        "shape": [1, 2, 3],
        "at least 0": [-1, 1],
        "impossible": [0, 0],
    }
    for message, given in mistakes.items():
        with pytest.raises(ValueError, match=message):
            net.query(likelihoods={"hose": given})


@pytest.fixture
def dense():
    """Twelve causes of six states, and an effect of each pair, likelier if both are in state 0."""
    variables = {f"c{one}": {"states": range(6), "table": [1 / 6] * 6} for one in range(12)}
    table = np.tile([0.5, 0.5], (6, 6, 1))
    table[0, 0] = 0.4, 0.6
    for pair in combinations(list(variables), 2):
        variables["&".join(pair)] = {"states": [False, True], "parents": pair, "table": table}
    return BayesNet.from_dict(variables)


def test_a_dense_network_answers_small_questions_without_compiling_again(dense, compilations):
    assert dense.query({"c0": 0}, variables="c0&c1")["c0&c1"][True] == pytest.approx(0.5 + 0.1 / 6)
    compilations.clear()
    answer = dense.query({"c3&c4": True, "c4": 0}, variables=["c3", "c7"])
    assert answer["c3"][0] == pytest.approx(0.6 / 3.1)
    assert compilations == []
    assert dense.log_probability({"c2&c9": True}) == pytest.approx(np.log(0.5 + 0.1 / 36))
    with pytest.raises(ValueError, match=r"too dense.*method='sample'"):
        dense.query()


def test_sampling_answers_the_rest(dense):
    evidence = {name: True for name in dense.states if "&" in name}
    k = np.arange(13)
    masses = np.array([comb(12, n) for n in k]) * 5.0 ** (12 - k) * 1.2 ** (k * (k - 1) / 2)
    answer = dense.query(evidence, method="sample", n_samples=20_000)
    assert answer["c0"][0] == pytest.approx(masses @ k / 12 / masses.sum(), abs=0.015)
    assert 5_000 < answer.effective_samples < 20_000
    assert answer == dense.query(evidence, method="sample", n_samples=20_000)
    with pytest.warns(UserWarning, match="effective number of samples"):
        assert answer != dense.query(evidence, method="sample", n_samples=100, seed=1)


@pytest.mark.parametrize("structure", range(3))
def test_sampled_rows_agree_with_exact_ones_where_tables_have_zeros(structure):
    net = BayesNet(random_named(structure, n_variables=12, zeros=0.4))
    rows = net.sample(4, seed=structure).select("v0", "v3", "v7", "v9")
    soft = {"v1": np.arange(1, 1 + len(net.states["v1"]))}
    exact = net.query_many(rows, likelihoods=soft)
    sampled = net.query_many(rows, likelihoods=soft, method="sample")
    np.testing.assert_allclose(sampled.log_probability, exact.log_probability, atol=0.05)
    for name in exact:
        np.testing.assert_allclose(sampled[name], exact[name], atol=0.03)
    evidence = rows.row(0, named=True)
    pairs = net.query_joint(["v1", "v2"], evidence, method="sample")
    assert pairs == pytest.approx(net.query_joint(["v1", "v2"], evidence), abs=0.03)


def test_sampling_finds_evidence_that_likelihood_weighting_never_would():
    """The alarm rings only if all eight faults occur, or else by a mishap that is as rare."""
    variables = {f"f{one}": {"states": [0, 1], "table": [0.99, 0.01]} for one in range(8)}
    variables["mishap"] = {"states": [0, 1], "table": [1, 3e-16]}
    rings = np.zeros((2,) * 9)
    rings[(1,) * 8] = rings[..., 1] = 1
    table = np.stack([1 - rings, rings], -1)
    net = BayesNet.from_dict(
        variables | {"alarm": {"states": [0, 1], "parents": list(variables), "table": table}}
    )
    answers = net.query_many({"alarm": [1]}, method="sample", n_samples=100_000)
    assert answers["mishap"][0, 1] == pytest.approx(0.75, abs=0.03)
    assert answers.log_probability[0] == pytest.approx(np.log(4e-16), abs=0.1)
    with pytest.raises(ValueError, match="no sample agreed"):
        net.query({"alarm": 0, "mishap": 1}, method="sample", n_samples=100)


@pytest.mark.parametrize(
    ("wind", "states"),
    [
        (pd.Categorical(["calm", "fresh"], ["gale", "calm", "fresh"]), ("calm", "fresh", "gale")),
        (pd.Categorical([3, 1], [3, 2, 1], ordered=True), (3, 2, 1)),
        (pd.cut([1, 2], [0, 5, 10, 20]), ("(0, 5]", "(5, 10]", "(10, 20]")),
        (pl.Series(["b", "c"], dtype=pl.Enum(["c", "b", "a"])), ("c", "b", "a")),
        (pa.chunked_array([pa.DictionaryArray.from_arrays([0, 1], ["x", "y", "z"])]), tuple("xyz")),
    ],
)
def test_a_declared_category_without_rows_is_a_state(wind, states):
    wind = pd.Series(wind) if isinstance(wind, pd.Categorical) else wind
    net = BayesNet.from_edges([("wind", "sail")]).fit({"wind": wind, "sail": [0, 1]})
    assert net.states["wind"] == states


def test_labelled_likelihoods_go_by_their_labels():
    net = BayesNet.from_dict(LAWN)
    expected = shares_of(net.query(likelihoods={"lawn": [1, 4]}), "season")
    by_series = net.query(likelihoods={"lawn": pd.Series({"green": 4, "brown": 1})})
    assert shares_of(by_series, "season") == expected
    for frame in (pd.DataFrame, pl.DataFrame):
        rows = net.query_many(
            None, likelihoods={"lawn": frame({"green": [4] * 3, "brown": [1] * 3})}
        )
        np.testing.assert_allclose(rows["season"], [expected] * 3, atol=1e-6)
    assert net.query_many([{"hose": "on"}, {}])["season"][:, 0] == pytest.approx([1, 0.6])
    with pytest.raises(TypeError, match="lists columns"):
        net.query_many({"hose": ["on"]}, do={"hose": "off"})
