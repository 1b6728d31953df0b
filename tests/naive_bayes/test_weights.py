"""Column weights, against SciPy's optimum for factors that are counted afresh without each row."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import norm

from jaxnb import Dataset, NaiveBayesClassifier, naive_bayes
from tests import tables

N_LEVELS = (3, 0, 5, 0, 2, 5)


def terms_without(row, x, y, weight):
    """ln P(x_i | y) of one row, from the table with one copy of it fewer."""
    weight = weight - (np.arange(len(y)) == row) * min(weight[row], 1)
    terms = np.zeros((len(N_LEVELS), 3))
    for column, value in enumerate(x[row]):
        present = weight * ~np.isnan(x[:, column])
        values = np.nan_to_num(x[:, column])
        for label in range(3) if not np.isnan(value) else ():
            own = present * (y == label)
            if not N_LEVELS[column]:
                mean = np.average(values, weights=own)
                deviation = np.average((values - mean) ** 2, weights=own) ** 0.5
                terms[column, label] = norm.logpdf(value, mean, deviation)
            elif present @ (values == value):
                n_seen = len(set(values[present > 0]))
                terms[column, label] = np.log((own @ (values == value) + 1) / (own.sum() + n_seen))
    return terms


def test_weights_are_the_optimum_in_the_core_and_in_the_estimator():
    x, y, weight = tables.mixed(0, n_levels=N_LEVELS, fractional=False)
    x[:, 5] = x[:, 2]
    weight = weight.astype(float)
    terms = np.array([terms_without(row, x, y, weight) for row in range(len(y))])
    log_prior = np.log(np.bincount(y, weight) / weight.sum())

    def loss(weights):
        logs = log_softmax(log_prior + weights @ terms, axis=1)
        return weights @ weights - weight @ logs[np.arange(len(y)), y]

    expected = minimize(loss, np.ones(6), bounds=[(0, None)] * 6, tol=1e-12).x
    options = {"selection": "weights", "numeric": "gaussian", "estimate": "map"}
    data = Dataset.from_arrays(x, y, weight, n_classes=3, n_levels=N_LEVELS)
    alphas = np.array([2, 9], np.float32)
    configs = jax.vmap(lambda alpha: naive_bayes.Config(alpha=alpha, **options))(alphas)
    of_core = jax.vmap(naive_bayes.fit, (0, None))(configs, data).inclusion
    np.testing.assert_allclose(of_core[0], expected, atol=2e-3)
    assert not np.allclose(of_core[0], of_core[1], atol=0.01)

    model = NaiveBayesClassifier(categorical=[0, 2, 4, 5], alpha=2, **options).fit(x, y, weight)
    np.testing.assert_allclose(model.column_weights_, expected, atol=2e-3)
    assert model.column_weights_[2] == pytest.approx(model.column_weights_[5], abs=2e-3)
    scores = model.class_log_prior_ + model.contributions(x).sum(1)
    np.testing.assert_allclose(model.predict_log_proba(x), log_softmax(scores, axis=1), atol=1e-4)
    assert model.penalty_ is None
    assert "Weight" in model.to_text()


def test_a_column_that_only_names_its_rows_gets_little_weight():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120)
    X = {"name": (np.arange(120) // 2).astype(str), "hint": np.where(rng.random(120) < 0.8, y, 2)}
    name, hint = NaiveBayesClassifier(selection="weights").fit(X, y).column_weights_
    assert name < 0.4 < 0.8 < hint
