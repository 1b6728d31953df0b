"""Ordinary tables that the defaults must get right: rare classes, far values, noise and zones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from jaxnb import (
    BayesNetClassifier,
    Dataset,
    MLPClassifier,
    NaiveBayesClassifier,
    TreeClassifier,
    naive_bayes,
    tree,
)


def noisy(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    return X, (2 * X.a + X.b + rng.logistic(size=n_rows) > 0).to_numpy(), rng


@pytest.mark.parametrize("sign", [1, -1])
def test_bins_tell_one_row_in_a_thousand_from_the_rest(sign):
    X = np.random.default_rng(0).normal(size=(120_000, 1))
    y = sign * X[:, 0] > 3.09
    model = TreeClassifier(prune=None, max_bins=256).fit(X[:70_000], y[:70_000])
    assert model.predict(X[70_000:][y[70_000:]]).mean() > 0.85


@pytest.mark.parametrize("kind", [NaiveBayesClassifier, BayesNetClassifier])
def test_a_rare_class_far_out_gets_an_interval(kind):
    X = np.random.default_rng(1).normal(size=(12_000, 2))
    y = np.arange(len(X)) % 1000 == 0
    X[y, 0] -= 7
    assert kind().fit(X, y).predict([[-7, 0], [-2, 0]]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("family", "config"),
    [(naive_bayes, naive_bayes.Config(max_bins=16)), (tree, tree.Config(max_bins=16, max_depth=3))],
)
def test_absent_rows_move_no_bin(family, config):
    X, y, _ = noisy(0, 600)
    data = Dataset.from_arrays(X.to_numpy(), y, np.arange(600) < 200, n_classes=2)
    moved = replace(data, x=data.x.at[200:].set(0.3))
    first, second = (family.predict_proba(family.fit(config, one), data.x) for one in (data, moved))
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(("far", "step"), [(5e4, 1000), (-9999, 100), (1e30, 20), (-3.4e38, 50)])
def test_far_values_do_not_spoil_a_perceptron(far, step):
    X, y, _ = noisy(0)
    spoilt = X.assign(a=X.a.where(X.index % step > 0, far))
    scores = [
        MLPClassifier(max_epochs=30).fit(rows[:900], y[:900]).score(X[900:], y[900:])
        for rows in (X, spoilt)
    ]
    assert scores[1] > scores[0] - 0.02


@pytest.mark.parametrize("kind", [TreeClassifier, NaiveBayesClassifier, BayesNetClassifier])
@pytest.mark.parametrize("n_levels", [30, 60, 150])
def test_a_noise_category_of_any_size_costs_little(kind, n_levels):
    X, y, rng = noisy(n_levels)
    with_noise = X.assign(branch=rng.integers(n_levels, size=len(y)).astype(str))
    clean, spoilt = (
        kind().fit(rows[:700], y[:700]).score(rows[700:], y[700:]) for rows in (X, with_noise)
    )
    assert spoilt > clean - 0.025


@pytest.mark.parametrize("kind", [TreeClassifier, NaiveBayesClassifier, BayesNetClassifier])
def test_a_category_of_many_levels_that_matters_is_kept(kind):
    rng = np.random.default_rng(0)
    branch = rng.integers(60, size=1400)
    X = pd.DataFrame({"branch": branch.astype(str), "other": rng.normal(size=1400)})
    y = (branch % 2 == 0) ^ (rng.random(1400) < 0.1)
    assert kind().fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.85


def test_an_exponent_undoes_repeated_columns_and_changes_no_label():
    X, y, rng = noisy(0)
    X = pd.DataFrame({f"a{copy}": X.a + rng.normal(0, 0.5, len(y)) for copy in range(8)})
    tuned = NaiveBayesClassifier().fit(X[:900], y[:900])
    plain = NaiveBayesClassifier(penalty=tuned.penalty_).fit(X[:900], y[:900])
    assert plain.exponent_ == 1
    assert tuned.exponent_ < 0.6
    assert (tuned.predict(X) == plain.predict(X)).all()
    losses = [log_loss(y[900:], one.predict_proba(X[900:])) for one in (tuned, plain)]
    assert losses[0] < 0.8 * losses[1]
    scores = np.exp(tuned.class_log_prior_ + tuned.contributions(X).sum(1))
    shares = scores / scores.sum(1, keepdims=True)
    np.testing.assert_allclose(shares, tuned.predict_proba(X), atol=1e-5)


def test_folds_that_choose_the_penalty_also_shrink(penguins):
    X, y = penguins
    assert TreeClassifier().fit(X, y).predict_proba(X).min() > 0
    assert TreeClassifier(penalty=0.0).fit(X, y).predict_proba(X).min() == 0


def test_a_budget_of_leaves_ranks_the_rows_of_a_lopsided_table():
    X, _, rng = noisy(0, 6000)
    risk = 0.4 / (1 + np.exp(-2 * X.a - X.b))
    y = rng.random(6000) < risk
    model = TreeClassifier(max_leaves=8, scoring="auc").fit(X[:3000], y[:3000])
    found = roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1])
    assert found > roc_auc_score(y[3000:], risk[3000:]) - 0.04


@pytest.mark.parametrize("zones", [("Asia/Tokyo", None), (None, "UTC")])
@pytest.mark.parametrize("kind", [TreeClassifier, NaiveBayesClassifier])
def test_a_zone_on_one_side_only_is_an_error(kind, zones):
    clock = pd.date_range("2024-03-01", periods=48, freq="h")
    then, now = (pd.DataFrame({"at": clock.tz_localize(zone)}) for zone in zones)
    model = kind().fit(then, np.arange(48) < 24)
    with pytest.raises(ValueError, match=r"column 'at' had .* time zone"):
        model.predict(now)
