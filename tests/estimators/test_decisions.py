"""Tuning for probabilities, on the user's own folds and weights."""

import sqlite3
import warnings
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score

import jaxnb
from jaxnb import BayesNetClassifier, MLPClassifier, NaiveBayesClassifier, TreeClassifier
from jaxnb.models.folds import grouped_masks

ESTIMATORS = [TreeClassifier, NaiveBayesClassifier, MLPClassifier, BayesNetClassifier]
PEERS_NAME = {
    "log-loss": "neg_log_loss",
    "auc": "roc_auc",
    "balanced-accuracy": "balanced_accuracy",
}


def diagonal(n_rows=200):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    return X, (X.sum(1) > 0).astype(int)


def lopsided(n_rows=600):
    """The rarer class is nowhere the likelier one."""
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(n_rows, 3))
    return X, (rng.random(n_rows) < 0.02 + 0.1 * X[:, 0]).astype(int)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (TreeClassifier(max_depth=4), "log-loss"),
        (TreeClassifier(max_depth=4), "auc"),
        (NaiveBayesClassifier(), "log-loss"),
        (NaiveBayesClassifier(), "balanced-accuracy"),
        (BayesNetClassifier(penalty="cv"), "auc"),
        (BayesNetClassifier(penalty="cv", structure="hill-climb"), "log-loss"),
    ],
    ids=str,
)
def test_the_folds_score_what_refitting_on_the_past_alone_would(model, scoring):
    X, y = lopsided()
    splitter = TimeSeriesSplit(3, gap=20)
    model = clone(model).set_params(scoring=scoring, cv=splitter, categorical=[0, 1, 2]).fit(X, y)
    results = model.cv_results_
    best = np.flatnonzero(results["penalty"] == (-1 if model.penalty_ is None else model.penalty_))[
        0
    ]
    assert results["mean_test_score"][best] == pytest.approx(results["mean_test_score"].max())

    names = {"penalty", "prune", "shrinkage"} & model.get_params().keys()
    chosen = clone(model).set_params(**{name: getattr(model.config_, name) for name in names})
    expected = cross_val_score(chosen, X, y, cv=splitter, scoring=PEERS_NAME[scoring])
    found = [results[f"split{fold}_test_score"][best] for fold in range(3)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(chosen.fit(X, y).predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_splits_that_change_no_label_stay_if_they_tell_risks_apart():
    X, y = lopsided()
    assert TreeClassifier(max_depth=2).fit(X, y).get_n_leaves() == 1
    model = TreeClassifier(max_depth=2, scoring="log-loss").fit(X, y)
    assert model.config_.prune_by == "log-loss"
    low, high = model.predict_proba([[0, 1, 1], [3, 1, 1]])[:, 1]
    assert 0 < low < 0.1 < 0.25 < high
    assert f"P(1) = {high:.1%}" in model.to_text()


@pytest.mark.parametrize("cv", [GroupKFold(3), 3])
def test_groups_see_through_repeated_rows(cv, tmp_path):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 5)
    X = rng.normal(size=(100, 3))[groups]
    y = rng.integers(2, size=100)[groups]
    grouped = TreeClassifier(cv=cv).fit(X, y, np.arange(500) >= 7, groups=groups.astype(str))
    assert grouped.cv_results_["mean_test_score"].max() < 0.7
    assert TreeClassifier().fit(X, y).cv_results_["mean_test_score"].max() > 0.9
    jaxnb.save(grouped, tmp_path / "tree.jaxnb")
    assert jaxnb.load(tmp_path / "tree.jaxnb").cv == 3


def test_grouped_folds_are_whole_and_even():
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=2000)
    y = np.zeros(2000, int)
    y[np.unique(groups, return_index=True)[1][:20]] = 1  # one row in each of twenty groups
    masks = grouped_masks(groups, y, 4, 0)
    assert (masks.sum(0) == 1).all()
    assert sum(len(set(groups[mask == 1])) for mask in masks) == 200
    np.testing.assert_allclose([masks.sum(1) / 500, masks @ y / y.sum() * 4], 1, atol=0.06)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"scoring": "roc_auc"}, None, "scoring='roc_auc' is not known"),
        ({"cv": [([0, 1], [1, 2])]}, None, "lists row 1 more than once"),
        ({"cv": [([0], [200])]}, None, "row numbers below 200"),
        ({"cv": [0, 1] * 100}, None, "two lists of row numbers"),
        ({"cv": [([], [1])]}, None, "no split that has both"),
        ({}, [1] * 200, "all rows are in one of the groups"),
        ({}, [1, 2], "groups has 2"),
        ({}, [None] + [1] * 199, "groups is missing in 1 of 200"),
    ],
)
def test_bad_folds_are_named(options, groups, message):
    with pytest.raises(ValueError, match=message):
        TreeClassifier(**options).fit(*diagonal(), groups=groups)


@pytest.mark.parametrize(
    "model",
    [
        NaiveBayesClassifier(selection=None),
        MLPClassifier(),
        BayesNetClassifier(),
        BayesNetClassifier(structure="aode"),
        BayesNetClassifier(structure=[(0, 1)]),
    ],
    ids=str,
)
def test_log_probabilities_outlast_the_probabilities(model):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = y[:, None] + rng.random((400, 30)) / 2
    is_mlp = isinstance(model, MLPClassifier)
    model = clone(model).set_params(**{} if is_mlp else {"alpha": 1e-6}).fit(X, y)
    if is_mlp:  # its inputs are clipped, so only large weights can make it so sure
        params = jax.tree.map(lambda array: 10 * array, model.model_.params)
        model = model.from_model(replace(model.model_, params=params), model.schema_)
    rows = X[:2].copy()
    rows[1, 0] = np.nan
    if getattr(model, "structure", None) in ("tan", "aode"):
        rows[:, 1::2] = np.nan  # or each column would only repeat its parent
    logs = model.predict_log_proba(rows)
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(np.exp(logs), model.predict_proba(rows), atol=1e-6)
    assert logs.min() < (-10 if getattr(model, "structure", None) == "tan" else -110)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_shares_are_weights_of_mean_one_and_wrappers_work(estimator):
    X, y = diagonal()
    weight = np.tile([0.5, 1.5], 100)
    expected = estimator().fit(X, y, weight).predict_proba(X)
    np.testing.assert_allclose(
        estimator().fit(X, y, weight / 200).predict_proba(X), expected, atol=1e-4
    )
    weak = estimator(max_depth=1, prune=None) if estimator is TreeClassifier else estimator()
    for wrapper, least in (
        (AdaBoostClassifier(weak, n_estimators=6, random_state=0), 0.85),
        (BaggingClassifier(weak, n_estimators=2, random_state=0), 0.7),
        (CalibratedClassifierCV(weak, cv=KFold(2)), 0.7),
    ):
        assert wrapper.fit(X, y).score(X, y) > least, wrapper


@pytest.mark.parametrize("scoring", ["accuracy", "log-loss"])
@pytest.mark.parametrize("is_typical", [True, False])
def test_one_heavy_row_leaves_the_tree_of_the_rest(scoring, is_typical):
    X, y = diagonal(1000)
    y[0] = y[0] if is_typical else 1 - y[0]
    weight = np.r_[1e7, np.ones(399)]
    model = TreeClassifier(scoring=scoring).fit(X[:400], y[:400], weight)
    assert model.predict(X[:1]) == y[0]
    assert model.score(X[400:], y[400:]) > 0.9


def test_weights_that_mislead_are_remarked_on():
    X, y = diagonal()
    with pytest.warns(UserWarning, match="min_samples_leaf counts weight.* 10% of them, give 20"):
        TreeClassifier(min_samples_leaf=0.1).fit(X, y)
    with warnings.catch_warnings(action="error"):
        NaiveBayesClassifier().fit(X, y, 1 + 999 * y)
        NaiveBayesClassifier().fit(X, y, np.ceil(1e5 / np.arange(1, 201) ** 2))  # frequencies


def test_explanations_tell_rows_from_weight():
    X = {"size": [1, 2, 3, 4, 5, 6]}
    model = TreeClassifier(max_depth=1, prune=None).fit(X, list("aabbab"), [1, 1, 5, 5, 1, 5])
    assert model.to_text().splitlines() == [
        "all rows (6; weight 18; 50.0% b)",
        "├─ size ≤ 2 → a (2 of 2; 0.0% b)",
        "└─ size > 2 → b (3 of 4; weight 15 of 16; 75.0% b)",
    ]
    assert str(model.rules()[1]).endswith("(covers 66.7%, 75.0% pure; by weight 88.9%, 93.8% pure)")
    assert model.to_dict()["nodes"][2]["rows"] == [1, 3]
    assert "6; weight 18" in model.to_dot()


def test_reshaping_a_shrunk_tree_keeps_its_predictions(penguins):
    X, y = penguins
    X = X[["island", "sex"]]
    options = {"splits": "multiway", "shrinkage": 50, "prune": None, "class_weight": "balanced"}
    model = TreeClassifier(**options).fit(X, y)
    np.testing.assert_array_equal(model.to_binary().predict_proba(X), model.predict_proba(X))
    merged = TreeClassifier(**options, merge_leaves=True).fit(X, y)
    assert merged.get_n_leaves() < model.get_n_leaves()
    np.testing.assert_array_equal(merged.predict(X), model.predict(X))
    for one in (model.to_binary(), merged):
        assert sum(rule.rows for rule in one.rules()) == len(y)


def test_sql_gives_a_probability_with_and_without_surrogates(penguins):
    X, y = penguins
    model = TreeClassifier(scoring="log-loss").fit(X, y)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3).replace("Dream", "Atlantis")
    database = sqlite3.connect(":memory:")
    X.to_sql("birds", database)

    def in_database(**options):
        query = f'SELECT {model.to_sql("Gentoo", **options)} FROM birds ORDER BY "index"'
        return pd.read_sql(query, database).to_numpy().ravel()

    np.testing.assert_allclose(in_database(), model.predict_proba(X)[:, 2], atol=1e-12)
    without = jaxnb.TreeClassifier.from_model(model.model_, model.schema_)
    without.model_.nodes.splits.column[:, 1:] = -1
    np.testing.assert_allclose(in_database(surrogates=False), without.predict_proba(X)[:, 2])
    assert "NULL" in model.to_sql(surrogates=False).splitlines()[0]
    with pytest.raises(ValueError, match="no class 'gentoo'; did you mean 'Gentoo'"):
        model.to_sql("gentoo")


def test_a_light_chunk_stays_light():
    model = NaiveBayesClassifier(selection=None).partial_fit([["a"], ["b"]], [0, 1])
    model.partial_fit([["a"]] * 4, [1] * 4, sample_weight=[0.01] * 4)
    np.testing.assert_allclose(model.model_.statistics.classes, [1, 1.04])


def test_forward_selection_follows_the_given_folds_however_few():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    is_early = np.arange(200) < 100
    steady = np.where(rng.random(200) < 0.8, y, 1 - y)
    turning = np.where(is_early | (rng.random(200) < 0.4), y, 1 - y)
    halves = [(np.flatnonzero(is_early), np.flatnonzero(~is_early))]
    model = NaiveBayesClassifier(selection="forward", cv=halves)
    assert model.fit(steady[:, None], y).get_support().tolist() == [True]
    model.set_params(penalty=1).fit(np.c_[steady, turning], y)
    assert model.get_support().tolist() == [True, False]
