from dataclasses import replace
from itertools import product

import jax
import numpy as np
import pytest
from scipy.special import gammaln, softmax, xlogy

from jaxnb import Dataset
from jaxnb import naive_bayes as nb
from tests import tables

LEVELS = (3, 2, 5, 4, 2, 3)
SUBSETS = np.array(list(product([False, True], repeat=6)))


def nominal(seed, **options):
    """A table of nominal columns, and its counts by column, level and class."""
    data = tables.dataset(seed, n_levels=LEVELS, **options)
    has_level = np.asarray(data.x)[..., None] == np.arange(5)
    has_class = np.asarray(data.y)[:, None] == np.arange(3)
    counts = np.einsum("r,rdv,rc->dvc", np.asarray(data.weight, float), has_level, has_class)
    return data, counts


@pytest.mark.parametrize("seed", range(4))
def test_the_prefix_is_the_best_of_all_subsets(seed):
    data, counts = nominal(seed)
    with_class = xlogy(counts, counts / counts.sum(1, keepdims=True)).sum((1, 2))
    without = xlogy(counts.sum(2), counts.sum(2) / counts.sum((1, 2))[:, None]).sum(1)
    for penalty in (0.1, 2, 5, 10, 100):
        lengths = -np.where(SUBSETS, with_class - penalty, without).sum(1)
        ours = jax.vmap(nb.description_length, (None, 0, None))(counts, SUBSETS, penalty)
        np.testing.assert_allclose(ours, lengths, rtol=1e-5)
        model = nb.fit(nb.Config(penalty=penalty), data)
        best = SUBSETS[lengths.argmin()]
        np.testing.assert_array_equal(model.inclusion, best)
        assert set(nb.ranking(model.gain)[: best.sum()].tolist()) == set(np.flatnonzero(best))


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_averaging_equals_the_sum_over_all_subsets(alpha):
    data, counts = nominal(1, missing=0)
    joint = 0
    log_weights = []
    for subset in SUBSETS:
        log_weight = -0.7 * subset.sum()
        factors = np.bincount(data.y, data.weight)
        for used, table, codes in zip(subset, counts, np.asarray(data.x, int).T, strict=True):
            seen = table.sum(1) > 0
            n = table if used else table.sum(1, keepdims=True)
            total = n.sum(0) + seen.sum() * alpha
            log_weight += (gammaln(n + alpha) - gammaln(alpha)).sum()
            log_weight -= (gammaln(total) - gammaln(seen.sum() * alpha)).sum()
            factors = factors * np.where(seen[:, None], (n + alpha) / total, 1)[codes]
        log_weights.append(log_weight)
        joint = joint + np.exp(log_weight + 700) * factors  # shifted, against underflow
    model = nb.fit(nb.Config(selection="average", penalty=0.7, alpha=alpha), data)
    np.testing.assert_allclose(model.inclusion, softmax(log_weights) @ SUBSETS, atol=1e-4)
    expected = joint / joint.sum(1, keepdims=True)
    np.testing.assert_allclose(nb.predict_proba(model, data.x), expected, atol=1e-4)


@pytest.mark.optimised
def test_log_odds_are_linear_and_xor_is_not_learnt():
    x = np.array(list(product([0, 1], repeat=2)))
    data = Dataset.from_arrays(x, [0, 1, 1, 0], n_classes=2, n_levels=(2, 2))
    xor = nb.fit(nb.Config(selection=None), data)
    np.testing.assert_allclose(nb.predict_proba(xor, x), 0.5, atol=1e-6)
    data = Dataset.from_arrays(x, [0, 1, 1, 1], [5, 2, 3, 1], n_classes=2, n_levels=(2, 2))
    model = nb.fit(nb.Config(selection=None), data)
    bias, theta = nb.log_odds(model)
    np.testing.assert_allclose(theta, np.log([(5 / 3) / (1 / 6), (4 / 4) / (1 / 6)]), rtol=1e-5)
    expected = nb.predict_proba(model, x)[:, 1]
    np.testing.assert_allclose(jax.nn.sigmoid(bias + x @ theta), expected, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"numeric": "gaussian", "selection": "average"}], ids=str)
def test_the_slope_in_alpha_equals_a_finite_difference(options):
    data = tables.dataset(0)

    @jax.jit
    def loss(alpha):
        model = nb.fit(nb.Config(alpha=alpha, **options), data)
        return nb.predict_proba(model, data.x)[:, 0].var()

    assert jax.grad(loss)(1.0) == pytest.approx(float(loss(1.05) - loss(0.95)) / 0.1, rel=0.03)


@pytest.mark.parametrize("numeric", ["discretize", "gaussian"])
def test_never_nan(numeric):
    data = tables.dataset(0)
    x = data.x.at[:, 0].set(0.1)  # a constant
    x = x.at[:, 1].set(data.y.astype(float))  # the class, as levels
    x = x.at[:, 2].set(data.y.astype(float))  # the class, as numbers
    x = x.at[:, 4].set(np.nan)
    rows = np.vstack([x, np.full(6, np.inf), np.full(6, -3e38), [0.1, 0, 2, 9, 1, 1]])
    for keep in (data.y >= 0, data.y != 1, data.y < 0):
        model = nb.fit(nb.Config(estimate="mle", numeric=numeric), replace(data, x=x).masked(keep))
        np.testing.assert_allclose(nb.predict_proba(model, rows).sum(1), 1, atol=1e-5)
        assert np.isfinite(model.gain).all()
        assert model.gain[0] == model.gain[4] == 0


def test_map_needs_a_mode():
    with pytest.raises(ValueError, match=r"at least 1.*no mode"):
        nb.Config(estimate="map", alpha=0.5)


def test_a_class_variance_is_drawn_towards_that_within_all_classes():
    """The classes have 2 rows of variance 1 and 4 of variance 4, so 3 within all classes."""
    data = Dataset.from_arrays(np.c_[[-1, 1, 8, 8, 12, 12]], [0, 0, 1, 1, 1, 1], n_classes=2)
    bayes, mle = (
        nb.fit(nb.Config(estimate, numeric="gaussian", selection=None), data)
        for estimate in ("bayes", "mle")
    )
    np.testing.assert_allclose(bayes.variance[:2, 0], [(2 + 12) / 6, (16 + 12) / 8], rtol=1e-6)
    np.testing.assert_allclose(mle.variance[:2, 0], [1, 4], rtol=1e-6)
    assert bayes.gain == mle.gain


def test_a_small_table_has_no_more_bins_than_rows():
    data = tables.dataset(0, rows=25, n_levels=(0, 0))
    assert nb.fit(nb.Config(), data).log_ratio.shape == (2 * 25 + 1, 3)
