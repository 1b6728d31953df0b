from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxnb
from jaxnb import BayesNet, BayesNetClassifier, NaiveBayesClassifier
from tests.networks import SPRINKLER, parsed


@pytest.fixture
def net():
    return BayesNet(parsed(SPRINKLER))


def test_queries_by_hand(net):
    wet = {"lawn": "table"}
    masses = {
        ("<5", "switched on"): 0.08,
        ("<5", "off"): 0,
        (">=5", "switched on"): 0.0005,
        (">=5", "off"): 0.1386,
    }
    assert net.log_probability(wet) == pytest.approx(np.log(0.2191), rel=1e-5)
    assert net.query(wet)["rain"]["<5"] == pytest.approx(0.08 / 0.2191, rel=1e-5)
    assert net.query_joint(["rain", "sprinkler"], wet) == pytest.approx(
        {k: p / 0.2191 for k, p in masses.items()}, abs=1e-6
    )
    assert net.most_probable(wet) == {"rain": ">=5", "sprinkler": "off", "lawn": "table"}
    assert net.markov_blanket("rain") == ["sprinkler", "lawn"]


def test_impossible_evidence_is_an_error_or_a_flag(net):
    impossible = {"rain": "<5", "sprinkler": "off", "lawn": "table"}
    for ask in (net.query, net.most_probable, lambda evidence: net.query_joint(["rain"], evidence)):
        with pytest.raises(ValueError, match="impossible"):
            ask(impossible)
    answers = net.query_many(pd.DataFrame([impossible, {"lawn": "table"}] * 400))
    assert answers.impossible.tolist() == [True, False] * 400
    np.testing.assert_allclose(answers["rain"][-2:, 0], [np.nan, 0.08 / 0.2191], rtol=1e-5)


def test_mistakes_get_the_nearest_name(net):
    with pytest.raises(ValueError, match="did you mean 'sprinkler'"):
        net.query({"sprinkle": "off"})
    with pytest.raises(ValueError, match="'of', as in row 1; did you mean 'off'"):
        net.query_many({"sprinkler": ["off", "of"]})
    with pytest.raises(ValueError, match="cycle: a → b → c → a"):
        BayesNet.from_edges([("a", "b"), ("b", "c"), ("c", "a")])
    with pytest.raises(ValueError, match="no variable 'Rain'; did you mean 'rain'"):
        net.fit(net.sample(9).rename({"rain": "Rain"}))
    with pytest.raises(ValueError, match="no tables yet"):
        BayesNet.from_edges([("a", "b")]).query()


def test_learning_from_samples_with_missing_values_and_a_model_file(net, tmp_path):
    rows = net.sample(5000, seed=1).to_pandas()
    learnt = BayesNet.learn(rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2))
    assert set(map(frozenset, learnt.edges)) == set(map(frozenset, net.edges))
    assert learnt.log_probability(rows).mean() == pytest.approx(
        net.log_probability(rows).mean(), abs=0.01
    )
    jaxnb.save(learnt, tmp_path / "m")
    assert (
        jaxnb.load(tmp_path / "m").query()
        == BayesNet.read(tmp_path / "m").query()
        == learnt.query()
    )


def test_em_finds_a_hidden_cause(votes):
    X, y = votes[0].iloc[:, 2:9], votes[1]
    net = BayesNet.from_edges([("bloc", column) for column in X], states={"bloc": ["a", "b"]}).fit(
        X
    )
    assert abs(np.mean((net.query_many(X)["bloc"][:, 0] > 0.5) == (y == "democrat")) - 0.5) > 0.33


def test_the_classifiers_network_answers_as_it_predicts(votes, penguins):
    X, y = votes[0].iloc[:, :6], pd.Series(votes[1], name="party")
    model = BayesNetClassifier().fit(X, y)
    np.testing.assert_allclose(
        model.network_.query_many(X)["party"], model.predict_proba(X), atol=1e-5
    )
    naive = BayesNetClassifier(structure=[("species", column) for column in penguins[0]]).fit(
        *penguins
    )
    expected = NaiveBayesClassifier(selection=None).fit(*penguins).predict_proba(penguins[0])
    np.testing.assert_allclose(naive.predict_proba(penguins[0]), expected, atol=1e-5)
    assert naive.network_.states["flipper_length_mm"] == ("≤ 192", "192 to 206", "> 206")
    with pytest.raises(ValueError, match="did you mean 'island'"):
        BayesNetClassifier(structure=[("islnd", "sex")]).fit(*penguins)


def test_rare_levels_share_a_state():
    level = np.repeat(np.arange(100), np.where(np.arange(100) % 2, 2, 3))
    model = BayesNetClassifier().fit({"c": level.astype(str)}, level % 2)
    assert model.network_.states["c"][-1] == "(rarer levels)"
    assert model.score({"c": level.astype(str)}, level % 2) == 1


def test_no_labels_overlap_in_the_drawing(net):
    boxes = [
        text.get_window_extent()
        for text in net.plot({"lawn": "table"}, Figure()).axes[0].texts
        if text.get_text()
    ]
    assert len(boxes) == 3 + 2 * 7
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
