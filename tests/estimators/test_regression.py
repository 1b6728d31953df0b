"""TreeRegressor against rpart, scikit-learn and its own exports."""

import sqlite3

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import jaxnb
from jaxnb import TreeRegressor, tree

# The rows and mean of each leaf, from rpart 4.1.19 with method="anova" and cp=0.002.
RPART = {
    "body_mass_g": "30 3214.167 51 3442.647 8 3534.375 8 3618.75 20 3628.75 10 3692.5 44 3917.045 "
    "15 4180 33 4208.333 9 4266.667 13 4615.385 39 4782.051 14 5212.5 38 5498.026 10 5755",
    "bill_length_mm": "10 35.73 55 37.175 12 38.758 35 39.529 39 41.205 7 43.529 23 44.609 "
    "49 46.251 17 47.612 17 47.747 8 48.288 28 50.225 25 50.32 10 52.36 7 53.071",
}


def to_predict(penguins, target="body_mass_g"):
    X = penguins[0].assign(species=penguins[1]).dropna(subset=target)
    return X.drop(columns=target), X[target].to_numpy()


@pytest.mark.parametrize("target", RPART)
def test_the_leaves_are_rparts(penguins, target):
    X, y = to_predict(penguins, target)
    model = TreeRegressor(penalty=0.002 * y.var(), min_samples_split=20, min_samples_leaf=7)
    values, rows = np.unique(model.fit(X, y).predict(X), return_counts=True)
    expected = np.array(RPART[target].split(), float).reshape(-1, 2)
    np.testing.assert_allclose(np.c_[rows, values], expected, atol=2e-3)


def test_each_penalty_scores_what_refitting_does():
    rng = np.random.default_rng(0)
    x = rng.integers(30, size=(200, 1))
    y = np.sin(x[:, 0] / 4) + rng.normal(size=200) / 3
    folds = PredefinedSplit(np.arange(200) % 4)
    results = TreeRegressor(cv=folds).fit(x, y).cv_results_
    for penalty, score in list(zip(results["penalty"], results["mean_test_score"], strict=True))[
        ::9
    ]:
        predicted = cross_val_predict(TreeRegressor(penalty=penalty), x, y, cv=folds)
        assert score == pytest.approx(1 - np.mean((predicted - y) ** 2) / y.var(), abs=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-90, 0), (2.0**200, 0), (1, 2.0**45)])
def test_scale_and_offset_change_nothing_else(penguins, scale, shift, tmp_path):
    X, y = to_predict(penguins)
    plain = TreeRegressor().fit(X, y)
    jaxnb.save(TreeRegressor().fit(X, y * scale + shift), tmp_path / "m")
    model = jaxnb.load(tmp_path / "m")
    np.testing.assert_allclose((model.predict(X) - shift) / scale, plain.predict(X), atol=0.02)
    added = model.contributions(X[:9])
    np.testing.assert_allclose(added[:, :-1] / scale, plain.contributions(X[:9])[:, :-1], atol=0.02)
    np.testing.assert_allclose((added.sum(1) - model.predict(X[:9])) / scale, 0, atol=0.05)
    np.testing.assert_allclose(model.feature_importances_, plain.feature_importances_, atol=1e-4)


def test_sql_rules_and_the_core_predict_alike(penguins):
    X, y = to_predict(penguins)
    model = TreeRegressor(max_leaves=9, prune=None).fit(X, y)
    rows = X.replace("Dream", "Elba").mask(np.random.default_rng(0).random(X.shape) < 0.3)
    database = sqlite3.connect(":memory:")
    rows.to_sql("t", database, index=False)
    found = database.execute(f"SELECT {model.to_sql()} FROM t ORDER BY rowid").fetchall()
    np.testing.assert_allclose(np.ravel(found), model.predict(rows), rtol=1e-12)
    assert sorted(rule.label for rule in model.rules()) == np.unique(model.predict(X)).tolist()
    assert len(model.rules()) == 9
    assert model.to_dict()["nodes"][0]["value"] == pytest.approx(y.mean())
    assert model.plot(figure=Figure()).axes[0].texts

    of_core = tree.predict_values(model.model_, model.schema_.encode(rows))
    np.testing.assert_allclose(of_core[:, 0], model.predict(rows), rtol=1e-6)
    again = TreeRegressor.from_model(model.model_, model.schema_)
    assert again.predict(rows).tolist() == model.predict(rows).tolist()


def test_a_monotonic_tree_never_falls():
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    y = x[:, 0] + np.sin(12 * x[:, 0]) / 3 + x[:, 1]
    model = TreeRegressor(monotonic={0: 1}, prune=None).fit(x, y)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 40)] * 2), axis=-1)
    assert np.diff(model.predict(grid.reshape(-1, 2)).reshape(40, 40)).min() >= 0
    assert model.score(x, y) > 0.7


def test_counts_are_copies_and_noise_is_pruned():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=(150, 2))
    y = x[:, 0] + rng.normal(size=150)
    counts = rng.integers(4, size=150)
    weighted = TreeRegressor(penalty=0.02).fit(x, y, counts)
    repeated = TreeRegressor(penalty=0.02).fit(x.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict(x), repeated.predict(x), atol=1e-5)
    assert TreeRegressor().fit(x, rng.normal(size=150)).get_n_leaves() <= 2
    assert TreeRegressor().fit(x, np.full(150, 0.1)).predict(x[:1]).tolist() == [0.1]


@pytest.mark.parametrize("outlier", [1e4, 9_999_999, -1e12])
def test_an_outlier_spoils_no_node_that_lacks_it(outlier):
    x = np.arange(200.0)[:, None]
    y = np.append(x[:-1, 0] >= 100, outlier)
    model = TreeRegressor(prune=None, max_depth=2).fit(x, y)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-6, rtol=1e-6)
    leaves = [node for node in model.to_dict()["nodes"] if "children" not in node]
    assert max(leaf["deviation"] for leaf in leaves) < 1e-3


def test_a_constant_target_has_a_report(tmp_path):
    x = np.arange(30.0)[:, None]
    found = jaxnb.evaluate(TreeRegressor().fit(x, np.full(30, 5.0)), x, x[:, 0])
    found.to_html(tmp_path / "r.html")
    assert found.r2 < 0
