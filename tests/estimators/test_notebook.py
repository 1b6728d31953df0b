"""What a notebook shows, and what a service may send."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import jaxnb
from jaxnb.models.registry import FAMILIES, estimator_type


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fitted_model_shows_itself_and_draws_in_given_axes(penguins, family):
    model = estimator_type(family)()
    assert 'class="jaxnb"' not in model._repr_mimebundle_()["text/html"]
    assert 'class="jaxnb"' in model.fit(*penguins)._repr_mimebundle_()["text/html"]
    figure = Figure((7, 3))
    left, right = figure.subplots(1, 2)
    assert model.plot(ax=right) is figure
    assert right.has_data() and not left.has_data()
    assert figure.get_size_inches().tolist() == [7, 3]


def test_networks_and_rules_show_themselves():
    network = jaxnb.BayesNet.from_edges([("rain", "lawn")])
    assert "<img" in network._repr_html_()
    axes = Figure().subplots()
    network.plot(ax=axes)
    assert {"rain", "lawn"} < {text.get_text() for text in axes.texts}
    rules = jaxnb.TreeClassifier(prune=None).fit({"<i>": [0, 1]}, ["a", "b"]).rules()
    assert "&lt;i&gt;" in rules._repr_html_()


def test_evaluate_takes_weights_and_costs(penguins, tmp_path):
    X, y = penguins
    model = jaxnb.NaiveBayesClassifier().fit(X[["island", "sex"]], y)
    weight = np.arange(len(y)) % 3
    losses = np.array([[0, 1, 1], [9, 0, 9], [1, 1, 0]])
    found = jaxnb.evaluate(model, X, y, weight, loss_matrix=losses)
    shares = model.predict_proba(X)
    decided = (shares @ losses).argmin(1)
    assert found.cost == pytest.approx(
        np.average(losses[np.searchsorted(model.classes_, y), decided], weights=weight)
    )
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares, sample_weight=weight))
    assert "Chinstrap" in repr(found)
    assert "<dd>island" in found._repr_html_()
    found.to_html(tmp_path / "r.html")
    assert jaxnb.__version__ in (tmp_path / "r.html").read_text()
    with pytest.raises(ValueError, match="from 0 to 1"):
        jaxnb.evaluate(model, X, y, threshold={"Adelie": 20})


def test_records_are_rows_and_a_changed_column_is_named_once(votes):
    X, y = votes
    model = jaxnb.TreeClassifier(penalty=0.05).fit(X, y)
    records = [row.dropna().to_dict() for _, row in X[:30].iterrows()]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.predict(records).tolist() == model.predict(X[:30]).tolist()
        assert model.predict([{"physician-fee-freeze": "y", "meta": {}}]) == ["republican"]
        assert len(model.predict([])) == 0
        model.predict(X.assign(immigration=None))  # which the tree does not use
        model.predict(X[:3].assign(**{"physician-fee-freeze": None}))  # too few to tell
    for changed in (None, X["physician-fee-freeze"].str.upper()):
        with pytest.warns(UserWarning, match="physician-fee-freeze") as heard:
            model.predict(X.assign(**{"physician-fee-freeze": changed}))
        assert len(heard) == 1


def test_a_path_is_true_of_values_between_the_training_ones():
    model = jaxnb.TreeClassifier(prune=None).fit({"x": [900.0, 915.2, 923.0, 940.0]}, list("aabb"))
    for value in np.arange(915, 924, 0.25):
        _, sign, bound = str(model.path({"x": [value]})[0]).split()
        assert (value > float(bound)) == (sign == ">")


def test_short_rules_count_the_rows_that_they_decide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(600, 5)), columns=list("abcde"))
    y = (X @ [2, 1.5, 1, 1, 0] + rng.normal(size=600) > 3).to_numpy()
    rules = jaxnb.TreeClassifier(penalty=0.003).fit(X, y).rules(simplify=True)
    assert len(rules) > 3
    is_left = np.ones(600, bool)
    for rule in rules:
        query = " and ".join(str(one).replace("=", "==") for one in rule.conditions) or "a == a"
        decided = is_left & X.eval(query).to_numpy()
        is_left &= ~decided
        assert rule.weight == decided.sum()
        assert f"{np.mean(y[decided] == rule.label):.1%}" in str(rule)


def test_a_comparison_can_be_kept_and_its_winner_has_the_users_options(penguins):
    found = pickle.loads(pickle.dumps(jaxnb.compare(*penguins, models="naive-bayes", cv=2)))
    assert found.best.get_params() == jaxnb.NaiveBayesClassifier().get_params()
    assert "Best model" in found._repr_html_()
