"""Counts are copies, and relative weights have no scale."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnb
from jaxnb import BayesNetClassifier, MLPClassifier, NaiveBayesClassifier, TreeClassifier

COUNTING = [TreeClassifier, NaiveBayesClassifier, BayesNetClassifier]
WITHOUT_FOLDS = {
    "tree": lambda: TreeClassifier(penalty=0.01, min_samples_leaf=3),
    "naive-bayes": lambda: NaiveBayesClassifier(penalty=1.0),
    "gaussian": lambda: NaiveBayesClassifier(selection=None, numeric="gaussian"),
    "bayes-net": lambda: BayesNetClassifier(penalty=0.5),
}
TRIAL = {"arm": ["control", "control", "treated", "treated"]}, ["ill", "well"] * 2
ARMS = {"arm": ["control", "treated"]}
COUNTS = [900, 100, 200, 800]
SEEDS = st.integers(0, 2**16)


def table(seed, n_rows=90):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.integers(12, size=n_rows), "b": rng.choice([*"pqr"], n_rows)})
    y = X.a + 4 * (X.b == "p") + rng.normal(0, 2, n_rows) > 7
    return X, y.to_numpy(), rng


@pytest.mark.parametrize("name", WITHOUT_FOLDS)
@settings(max_examples=6)
@given(seed=SEEDS)
def test_counts_give_the_model_of_the_expanded_rows(name, seed):
    X, y, rng = table(seed)
    counts = rng.integers(0, 4, len(y))
    counts[:2] = 1, 150
    weighted = WITHOUT_FOLDS[name]().fit(X, y, counts)
    expanded = WITHOUT_FOLDS[name]().fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert weighted.weight_kind_ == "counts"
    np.testing.assert_allclose(weighted.predict_proba(X), expanded.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kind", [*COUNTING, MLPClassifier])
@settings(max_examples=4)
@given(seed=SEEDS, scale=st.sampled_from([1e-12, 1e-3, 0.37, 4096.0, 1e9]))
def test_relative_weights_have_no_scale(kind, seed, scale):
    X, y, rng = table(seed)
    weight = rng.lognormal(0, 1, len(y))
    plain, scaled = (kind().fit(X, y, weight * factor) for factor in (1, scale))
    assert scaled.weight_kind_ == "relative"
    np.testing.assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("kind", [*COUNTING, MLPClassifier])
def test_a_frequency_table_gives_its_shares(kind):
    model = kind().fit(*TRIAL, COUNTS)
    assert model.weight_kind_ == "counts"
    assert model.predict_proba(ARMS)[:, 1] == pytest.approx([0.1, 0.8], abs=0.04)


@pytest.mark.parametrize("kind", COUNTING)
def test_a_frequency_table_across_devices(kind):
    model = kind(devices=2).fit(*TRIAL, COUNTS)
    assert model.predict_proba(ARMS)[:, 1] == pytest.approx([0.1, 0.8], abs=0.025)


def test_a_frequency_table_in_chunks():
    model = NaiveBayesClassifier().partial_fit(*TRIAL, sample_weight=COUNTS)
    model.partial_fit({"arm": ["control"]}, ["well"], sample_weight=[800])
    assert model.predict_proba(ARMS)[:, 1] == pytest.approx([0.5, 0.8], abs=0.025)


def test_later_chunks_keep_the_scale_of_the_first():
    model = NaiveBayesClassifier(selection=None, estimate="mle")
    model.partial_fit(*TRIAL, sample_weight=[0.09, 0.01, 0.02, 0.08])
    model.partial_fit({"arm": ["control"]}, ["well"], sample_weight=[0.08])
    assert model.predict_proba(ARMS)[:, 1] == pytest.approx([0.5, 0.8], abs=1e-5)


def test_whole_survey_weights_are_relative_unless_called_counts():
    X, y, rng = table(0)
    weight = rng.integers(1000, 3000, len(y))
    assert NaiveBayesClassifier().fit(X, y, weight).weight_kind_ == "relative"
    assert NaiveBayesClassifier(weight_kind="counts").fit(X, y, weight).weight_kind_ == "counts"


def test_a_large_count_is_never_lowered():
    X, y, _ = table(0)
    model = NaiveBayesClassifier(selection=None).fit(X, y, [5000] + [1] * 89)
    own = (5000 + np.sum(y[1:] == y[0])) / 5089
    assert np.exp(model.class_log_prior_[int(y[0])]) == pytest.approx(own, rel=1e-5)


def test_class_weights_have_no_scale():
    X, y = {"amount": list(range(100))}, ["fine"] * 90 + ["fraud"] * 10
    model = TreeClassifier(class_weight={"fine": 1 / 90, "fraud": 1 / 10}).fit(X, y)
    assert model.score(X, y) == 1


def test_a_network_takes_distinct_rows_for_a_frequency_table():
    cells = TRIAL[0] | {"outcome": TRIAL[1]}
    counted = jaxnb.BayesNet.learn(cells, sample_weight=COUNTS)
    assert (counted.weight_kind_, len(counted.edges)) == ("counts", 1)
    shares = jaxnb.BayesNet.learn(cells, sample_weight=np.divide(COUNTS, 2000))
    assert shares.weight_kind_ == "relative"
