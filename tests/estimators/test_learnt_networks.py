"""What a domain expert asks of a learnt network: measurements, tiers, strengths and samples."""

import numpy as np
import pandas as pd
import pytest

import jaxnb
from jaxnb import BayesNet

SKY = {"states": ["clear", "overcast"], "table": [0.6, 0.4]}
PLAN = {
    "states": ["read", "walk", "swim"],
    "parents": ["sky"],
    "table": [[0.34, 0.33, 0.33], [0.98, 0.02, 0]],
}


def patients():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 80, 2000)
    seen = pd.Timestamp("2020-01-01") + pd.to_timedelta(age * 9, "D")
    return pd.DataFrame({"age": age, "seen": seen, "ill": rng.random(2000) < age / 100})


@pytest.mark.parametrize("file", ["net.jaxnb", "net.bif"])
def test_measurements_are_cut_and_asked_by_value(file, tmp_path):
    table = patients()
    net = BayesNet.learn(table)
    net.write(tmp_path / file) if file.endswith("bif") else jaxnb.save(net, tmp_path / file)
    net = BayesNet.read(tmp_path / file)
    assert len(net.states["age"]) == len(net.states["seen"]) == 5
    assert max(map(len, net.states["age"])) <= len("30.5 to 42.5")
    for evidence in ({"age": [19, 79.5]}, {"seen": ["2020-01-01", "2030-01-01T10:00"]}):
        young, old = net.query_many(evidence)["ill"][:, 1]
        assert young < 0.35 < 0.65 < old
    by_interval = net.query_many(table[["age"]])["age"].mean(0)
    np.testing.assert_allclose(by_interval, 0.2, atol=0.03)


def test_one_frequent_value_and_declared_categories_keep_their_states():
    spent = np.r_[np.zeros(900), np.arange(1, 101)]
    net = BayesNet.learn(pd.DataFrame({"spent": spent, "code": pd.Categorical(spent % 25)}))
    assert net.states["spent"][0] == "≤ 0"
    assert (len(net.states["spent"]), len(net.states["code"])) == (4, 25)


def test_strengths_remember_the_method_and_its_limits(tmp_path):
    table = patients()
    net = BayesNet.learn(table, tiers=[["ill"], ["age", "seen"]], forbidden=[("ill", "seen")])
    jaxnb.save(net, tmp_path / "net")
    strengths = jaxnb.load(tmp_path / "net").edge_strengths(table, n_resamples=6)
    assert strengths["ill", "age"] == 1
    assert not {("ill", "seen"), ("age", "ill"), ("seen", "ill")} & {*strengths, *net.edges}
    of_trees = BayesNet.learn(table, method="chow-liu").edge_strengths(table, n_resamples=3)
    assert sum(of_trees.values()) == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"tiers": [["age"], ["age", "ill"]]}, "age is in two of the tiers"),
        ({"tiers": [["age"], ["ill"]], "required": [("ill", "age")]}, "to an earlier tier"),
        ({"tiers": [["agee"]]}, "no variable 'agee'"),
    ],
)
def test_tiers_are_checked(options, told):
    with pytest.raises(ValueError, match=told):
        BayesNet.learn(patients(), **options)


def test_the_likeliest_state_of_one_variable_sums_the_others_out():
    net = BayesNet.from_dict({"sky": SKY, "plan": PLAN})
    assert net.most_probable() == {"sky": "overcast", "plan": "read"}
    assert net.most_probable(variables="sky") == {"sky": "clear"}


def test_samples_given_evidence():
    net = BayesNet.from_dict({"sky": SKY, "plan": PLAN})
    rows = net.sample(4000, evidence={"plan": "read"})
    assert set(rows["plan"]) == {"read"}
    assert (rows["sky"] == "clear").mean() == pytest.approx(0.204 / 0.596, abs=0.025)
    with pytest.raises(ValueError, match="impossible"):
        net.sample(1, evidence={"plan": "swim", "sky": "overcast"})
