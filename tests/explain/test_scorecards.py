"""Naive Bayes without JAX: the scorecard, its JSON and its SQL give `predict_proba`."""

import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from jaxnb import NaiveBayesClassifier

OPTIONS = [
    {"selection": selection, "numeric": numeric}
    for selection in ("mdl", "weights", "average", None)
    for numeric in ("discretize", "gaussian")
] + [{"selection": None, "estimate": "mle"}]


def damaged(X):
    rows = X.replace("Dream", "Elba").mask(np.random.default_rng(0).random(X.shape) < 0.25)
    rows.loc[0, "body_mass_g"] = 40_000
    return rows


def in_databases(expression, rows):
    lite = sqlite3.connect(":memory:")
    rows.to_sql("rows", lite, index=False)
    duck = duckdb.connect()
    duck.register("rows", rows)
    query = f'SELECT {expression} FROM "rows"'
    return [np.ravel(database.execute(query).fetchall()) for database in (lite, duck)]


def by_the_manual(card, row):
    points = np.array(card["base"])
    for term in card["columns"]:
        value = row[term["column"]]
        table = np.array(term["points"])
        if pd.isna(value):
            continue
        if term["kind"] == "intervals":
            points += table[np.searchsorted(term["cuts"], value)]
        elif term["kind"] == "formula":
            q = (value - term["centre"]) ** np.arange(3) @ table
            share = term["inclusion"]
            points += (
                term["exponent"] * np.logaddexp(q + np.log(share), np.log1p(-share))
                if share < 1
                else q
            )
        elif value in term["levels"]:
            points += table[term["levels"].index(value)]
    return points


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_export_gives_the_probabilities(penguins, options):
    X, y = penguins
    X = X.assign(noise=np.random.default_rng(1).normal(size=len(y)) + 0.3 * (y == "Adelie"))
    model = NaiveBayesClassifier(**options).fit(X, y)
    rows = damaged(X)
    expected = model.predict_proba(rows)
    for found in in_databases(model.to_sql(probability_of="Chinstrap"), rows):
        np.testing.assert_allclose(found, expected[:, 1], atol=1e-4)
    for found in in_databases(model.to_sql(), rows):
        assert found.tolist() == model.predict(rows).tolist()
    card = json.loads(json.dumps(model.to_dict(), allow_nan=False))
    points = np.array([by_the_manual(card, row) for row in rows.to_dict("records")])
    is_possible = points.max(1) > -1e8
    np.testing.assert_allclose(softmax(points, 1)[is_possible], expected[is_possible], atol=1e-4)


def test_points_by_hand_and_text_that_stays_text():
    X = pd.DataFrame({'a"; --': ["it's", "it's", "it's", "b"], "points_0": [1.0, 2, 3, 4]})
    model = NaiveBayesClassifier(selection=None).fit(X, ["value", "value", "o'x", "o'x"])
    card = model.scorecard()
    assert card.columns == ["column", "value", "o'x", "value (class)"]
    *_, against, in_favour = next(row for row in card.rows() if row[1] == "it's")
    assert in_favour - against == pytest.approx(np.log((3 / 4) / (2 / 4)))
    for found in in_databases(model.to_sql(), X):
        assert found.tolist() == model.predict(X).tolist()


def test_word_counts_have_a_scorecard_too():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (40, 3)), columns=list("abc"))
    model = NaiveBayesClassifier(numeric="multinomial", selection=None)
    model.fit(counts, counts["a"] > counts["b"])
    for found in in_databases(model.to_sql(probability_of=True), counts):
        np.testing.assert_allclose(found, model.predict_proba(counts)[:, 1], atol=1e-5)


def test_weighted_columns_are_ranked_by_effect_and_not_by_exponent():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    strong, weak = (np.where(rng.random(2000) < right, y, 1 - y) == 1 for right in (0.95, 0.6))
    model = NaiveBayesClassifier(selection="weights")
    model.fit({"weak": weak, "a": strong, "b": strong, "c": strong}, y)
    assert model.column_weights_.argmax() == model.ranked_columns_[-1] == 0


@pytest.mark.parametrize("selection", ["average", None])
def test_a_value_too_far_from_every_class_adds_nothing_in_sql_either(selection):
    y = np.arange(200) % 4 == 0
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(2 * y, 1 + y)})
    model = NaiveBayesClassifier(numeric="gaussian", selection=selection, penalty=1.0)
    model.fit(X, y)
    rows = pd.DataFrame({"a": [np.inf, -np.inf, 1e300, -1e30, 1e10]})
    expected = [0.25, 0.25, 0.25, 0.25, 1]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected, atol=1e-5)
    for found in in_databases(model.to_sql(probability_of=True), rows):
        np.testing.assert_allclose(found, expected, atol=1e-5)
