"""Small tables share the compiled programs of naive Bayes, and padding changes no model."""

import jax
import numpy as np
import pytest

from jaxnb import BayesNetClassifier, Dataset, NaiveBayesClassifier, bayesnet, naive_bayes
from jaxnb.models.bayesnet import tan_classifier
from jaxnb.models.naive_bayes import sizes as naive_bayes_sizes
from tests import tables

SHAPES = [
    {"rows": 150, "n_levels": (0, 3, 0, 5, 0, 2), "n_classes": 3},
    {"rows": 40, "n_levels": (0,), "n_classes": 2},
    {"rows": 300, "n_levels": (2,) * 9, "n_classes": 8},
    {"rows": 900, "n_levels": (0,) * 19 + (14, 3), "n_classes": 5},
]
MIDDLING = {"rows": 2500, "n_levels": (0, 7, 0), "n_classes": 10}


def table(shape):
    x, y, weight = tables.mixed(0, fractional=False, **shape)
    if not shape["n_levels"][0]:  # more values than bins
        x[:, 0] += np.random.default_rng(0).uniform(-0.1, 0.1, len(x))
    return x, y, weight


def fitted(kind, shape, **options):
    nominal = np.flatnonzero(shape["n_levels"]).tolist()
    return kind(categorical=nominal, **options).fit(*table(shape))


def test_new_tables_numbers_and_batches_compile_nothing(compilations):
    fitted(NaiveBayesClassifier, SHAPES[0]).predict(table(SHAPES[0])[0])
    compilations.clear()
    for shape in SHAPES[:3]:
        model = fitted(NaiveBayesClassifier, shape, alpha=3)
        for n_rows in (1, 7, 1000):
            model.predict(np.zeros((n_rows, len(shape["n_levels"]))))
    assert compilations == []


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (NaiveBayesClassifier, {}),
        (BayesNetClassifier, {}),
        (BayesNetClassifier, {"structure": [(0, 1)]}),
    ],
)
def test_a_large_batch_gets_the_same_answers_from_a_program_of_its_own(kind, options):
    x = table(SHAPES[0])[0]
    model = fitted(kind, SHAPES[0], **options)
    shares = model.predict_proba(x)
    np.testing.assert_allclose(
        model.predict_proba(np.tile(x, (60, 1)))[-len(x) :], shares, atol=1e-5
    )


@pytest.mark.parametrize("kind", [NaiveBayesClassifier, BayesNetClassifier])
def test_64_bit_numbers_change_nothing(kind):
    x = table(SHAPES[0])[0]
    shares = fitted(kind, SHAPES[0], penalty="cv").predict_proba(x)
    with jax.enable_x64(True):
        in_64_bits = fitted(kind, SHAPES[0], penalty="cv").predict_proba(x)
    np.testing.assert_allclose(in_64_bits, shares, atol=1e-5)


def assert_close(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-4)


def assert_padding_changes_nothing(fit, x, family, monkeypatch):
    padded = fit()
    shares = padded.predict_proba(x)
    monkeypatch.setattr(naive_bayes_sizes, "SIZE_CLASSES", {})
    plain = fit()
    jax.tree.map(assert_close, padded.model_, plain.model_)
    assert_close(
        shares, np.asarray(family.predict_proba(plain.model_, plain.schema_.encode(x)), float)
    )
    for name, values in getattr(plain, "cv_results_", {}).items():
        np.testing.assert_allclose(padded.cv_results_[name], values, rtol=2e-4, atol=2e-4)
    return plain


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (SHAPES[0], {}),
        (SHAPES[1], {"estimate": "mle"}),
        (SHAPES[2], {"selection": None}),
        (SHAPES[3], {"selection": "average", "numeric": "gaussian", "alpha": 2}),
        (MIDDLING, {"max_bins": 20, "penalty": 3}),
    ],
)
def test_padding_changes_no_naive_bayes(shape, options, monkeypatch):
    def fit():
        return fitted(NaiveBayesClassifier, shape, **options)

    assert_padding_changes_nothing(fit, table(shape)[0], naive_bayes, monkeypatch)


@pytest.mark.parametrize(
    ("shape", "options"),
    [(SHAPES[0], {"penalty": "cv", "cv": 3}), (SHAPES[2], {"estimate": "mle", "penalty": 0.1})],
)
def test_the_network_classifier_is_the_cores(shape, options):
    x, y, weight = table(shape)
    model = fitted(BayesNetClassifier, shape, **options)
    codes = model.schema_.encode(x)
    sizes = {"n_classes": shape["n_classes"], "n_levels": model.schema_.n_levels}
    expected = bayesnet.fit(model.config_, Dataset.from_arrays(codes, y, weight, **sizes))
    jax.tree.map(assert_close, model.model_.network, expected.network)
    np.testing.assert_allclose(
        model.predict_proba(x), bayesnet.predict_proba(expected, codes), atol=1e-5
    )


def test_tables_that_start_small_grow_for_a_column_of_many_intervals(monkeypatch):
    position = np.arange(1000.0)
    x = np.c_[position // 10, position // 100]
    y = (position // 50).astype(int) % 8
    expected = BayesNetClassifier().fit(x, y).model_
    monkeypatch.setattr(tan_classifier, "_COLUMNS_AT_FULL_CAPACITY", 0)
    jax.tree.map(assert_close, BayesNetClassifier().fit(x, y).model_, expected)
    assert expected.states.n_states[0] == 20


@pytest.mark.parametrize("structure", ["hill-climb", [(0, 1), (2, -1)]], ids=["climbed", "given"])
def test_a_classifier_with_a_graph_is_the_cores_and_new_graphs_share_their_programs(
    structure, compilations
):
    x, y, weight = table(SHAPES[0])
    model = fitted(BayesNetClassifier, SHAPES[0], structure=structure, estimate="map", alpha=2)
    codes = model.schema_.encode(x)
    data = Dataset.from_arrays(codes, y, weight, n_classes=3, n_levels=model.schema_.n_levels)
    expected = bayesnet.fit(model.config_, data)
    jax.tree.map(assert_close, model.model_.network, expected.network)
    shares = bayesnet.predict_proba(expected, codes)
    np.testing.assert_allclose(model.predict_proba(x), shares, atol=1e-5)

    compilations.clear()
    other = {"rows": 200, "n_levels": (2, 0, 3, 0), "n_classes": 2}
    fitted(BayesNetClassifier, other, structure=structure).predict(table(other)[0])
    # Only these see the columns or the classes.
    assert set(compilations) <= {"binned", "discretised", "states_of", "log_posterior"}


def test_climbing_is_tuned_on_the_folds_of_the_other_structures():
    """With so high a penalty that no edge pays, both are naive Bayes."""
    climbed, tan = (
        fitted(BayesNetClassifier, SHAPES[0], structure=structure, penalty="cv", cv=3).cv_results_
        for structure in ("hill-climb", "tan")
    )
    assert climbed["n_edges"][0] > climbed["n_edges"][-1] == tan["n_edges"][-1] == 6
    assert climbed["mean_test_score"][-1] == pytest.approx(tan["mean_test_score"][-1])
