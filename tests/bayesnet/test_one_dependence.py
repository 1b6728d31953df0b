"""AODE, against its formula in plain loops."""

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import mutual_info_score

from jaxnb import BayesNetClassifier, Dataset, bayesnet
from tests import tables

N_LEVELS = (3, 5, 2, 4)


def by_the_formula(row, x, y, weight):
    observed = np.flatnonzero(~np.isnan(row))
    joint = np.bincount(y, weight) / weight.sum()
    for label in range(3) if len(observed) else ():
        own = weight * (y == label)
        present = ~np.isnan(x)
        naive = (own @ (x == row) + 1) / (own @ present + N_LEVELS)
        terms = []
        for parent in observed:
            given = own * (x[:, parent] == row[parent])
            factors = (given @ (x == row) + 5 * naive) / (given @ present + 5)
            terms.append(naive[parent] * factors[observed[observed != parent]].prod())
        joint[label] *= sum(terms)
    return joint / joint.sum()


def test_the_core_and_the_estimator_follow_the_formula():
    x, y, weight = tables.mixed(0, n_levels=N_LEVELS)
    x[0] = np.nan
    expected = [by_the_formula(row, x, y, weight) for row in x]
    data = Dataset.from_arrays(x, y, weight, n_classes=3, n_levels=N_LEVELS)
    config = bayesnet.Config(structure="aode")

    def fitted_on(keep):
        return bayesnet.predict_proba(bayesnet.fit(config, data.masked(keep)), x)

    of_all, of_half = jax.jit(jax.vmap(fitted_on))(np.arange(120) < np.array([[120], [60]]))
    np.testing.assert_allclose(of_all, expected, atol=1e-5)
    assert not np.allclose(of_half, expected, atol=0.01)

    with_an_empty_column = np.c_[x, np.full(120, np.nan)]
    model = BayesNetClassifier(structure="aode", categorical=range(4), weight_kind="counts")
    model.fit(with_an_empty_column, y, weight)
    np.testing.assert_allclose(model.predict_proba(with_an_empty_column), expected, atol=1e-5)


def test_it_shows_what_columns_tell_of_each_other():
    x, y, _ = tables.mixed(0, n_levels=N_LEVELS, missing=0)
    x[:, 3] = x[:, 1]
    model = BayesNetClassifier(structure="aode", categorical=range(4), weight_kind="counts").fit(
        x, y
    )
    expected = sum(np.mean(y == one) * mutual_info_score(*x[y == one, 1::2].T) for one in range(3))
    assert model.model_.network.information[1, 3] == pytest.approx(expected, rel=1e-4)
    assert model.to_text().splitlines()[4].split()[:3] == ["x1", "x3", f"{expected:.4f}"]
    assert "Mutual information" in model.plot(figure=Figure()).axes[1].get_ylabel()
    assert not hasattr(model, "network_")


def test_more_intervals_than_were_expected_get_room():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=400)
    X = y[:, None] + rng.random((400, 20))
    model = BayesNetClassifier(structure="aode").fit(X, y)
    assert model.model_.states.n_states.sum() == 160
    assert model.score(X, y) == 1
