"""Valid data that is rare, tiny, huge, ordered or very long."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxnb
from jaxnb import BayesNetClassifier, MLPClassifier, NaiveBayesClassifier, TreeClassifier
from jaxnb.core.binning.quantiles import quantile_bins
from jaxnb.kernels.loops import sum_chunks

FAMILIES = [TreeClassifier, NaiveBayesClassifier, BayesNetClassifier, MLPClassifier]
WINDS = ["calm", "light", "fresh", "gale", "storm"]


def with_rare_rows(n_rows):
    """They lie above all others, below, between two clusters, and in a column of two values."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 4))
    x[:, 2] += 100 * (rng.random(n_rows) < 0.3)
    x[:, 3] = 2 * (x[:, 3] > 0)
    x[7, 0] = 1e6
    rare = 11 + 97 * np.arange(6)
    x[rare] = np.array([30, -30, 50, 1]) + np.arange(6)[:, None] * [1, 1, 1, 0]
    return x.astype(np.float32), rare


@pytest.mark.parametrize("n_rows", [3000, 150_000])
def test_rare_rows_far_from_the_rest_share_no_bin_with_it(n_rows):
    x, rare = with_rare_rows(n_rows)
    index = np.asarray(
        jax.jit(quantile_bins, static_argnums=2)(x, np.ones(len(x), bool), 256).index
    )
    for column in index.T:
        assert not np.isin(np.delete(column, rare), column[rare]).any()


@pytest.mark.parametrize("family", FAMILIES[1:3])
def test_rare_rows_get_their_class(family):
    x, rare = with_rare_rows(8000)
    y = np.isin(np.arange(len(x)), rare)
    assert family().fit(x[:, :1], y).predict([[32], [3]]).tolist() == [True, False]


@pytest.mark.parametrize("unit", [1e-25, 1e25])
@pytest.mark.parametrize("as_table", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("model", [NaiveBayesClassifier(numeric="gaussian"), MLPClassifier()])
def test_the_unit_of_a_float32_column_does_not_matter(model, as_table, unit):
    x = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
    y = x[:, 0] > 0.3
    expected = model.fit(x, y).predict_proba(x)
    scaled = as_table(x * np.float32([unit, 1]))
    np.testing.assert_allclose(model.fit(scaled, y).predict_proba(scaled), expected, atol=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_ordered_category_keeps_its_order(family, tmp_path):
    winds = pd.Categorical(WINDS[:4] * 20, WINDS, ordered=True)
    model = family().fit(pd.DataFrame({"wind": winds}), np.where(winds >= "gale", "stay", "sail"))
    jaxnb.save(model, tmp_path / "m")
    for new in ({"wind": ["storm", "light"]}, pl.DataFrame({"wind": ["storm", "light"]})):
        assert jaxnb.load(tmp_path / "m").predict(new).tolist() == ["stay", "sail"]
    if family is TreeClassifier:
        assert "wind ≤ fresh" in model.to_text()
        assert model.rules()[1].conditions[0].levels == ("gale", "storm")
    if family is BayesNetClassifier:
        assert model.network_.states["wind"] == ("calm | light | fresh", "gale | storm")
        assert model.network_.query({"wind": "storm"})["class"]["stay"] > 0.9


def test_an_ordered_category_can_be_declared_nominal():
    winds = pd.DataFrame({"wind": pd.Categorical(WINDS, WINDS, ordered=True)})
    assert jaxnb.encode(winds, [0, 1, 0, 1, 0], categorical="wind")[0].n_levels == (5,)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(np.arange(30), [-np.inf, 9.5, 20, 40]),
        pd.cut(pd.date_range("2024", periods=30, tz="Asia/Tokyo"), 3),
        pd.cut(pd.to_timedelta(np.arange(30), "h"), 3),
    ],
)
def test_labels_from_pandas_cut_are_saved(labels, tmp_path):
    x = np.arange(30.0)[:, None]
    model = TreeClassifier(prune=None).fit(x, labels)
    jaxnb.save(model, tmp_path / "m")
    assert jaxnb.load(tmp_path / "m").predict(x).tolist() == model.predict(x).tolist()


@pytest.mark.parametrize("numeric", ["discretize", "multinomial"])
def test_small_chunks_still_count_after_a_huge_one(numeric, tmp_path):
    x = np.array([[1.0, 0], [0, 1]])
    model = NaiveBayesClassifier(selection=None, numeric=numeric, weight_kind="counts")
    model.partial_fit(x, [0, 1], sample_weight=[2**25, 2**25])
    for _ in range(9):
        model.partial_fit(x[:1], [0])
    jaxnb.save(model, tmp_path / "m")
    fitted = jaxnb.load(tmp_path / "m").partial_fit(x, [0, 1]).model_
    classes = fitted.classes if numeric == "multinomial" else fitted.statistics.classes
    assert classes.tolist() == [2**25 + 10, 2**25 + 1]


def test_chunks_are_summed_apart_so_that_small_weights_still_count():
    weight = np.r_[2.0**24, np.ones(2**17)].astype(np.float32)

    def count(weight):
        return jax.numpy.zeros(2).at[(weight > 0).astype(int)].add(weight)

    counts = jax.jit(lambda weight: sum_chunks(count, weight, chunk=256))(weight)
    assert counts[1] == pytest.approx(2**24 + 2**17, abs=256)


def test_a_tree_that_counts_in_parts_is_the_same(monkeypatch):
    x, _ = with_rare_rows(3000)
    data = jaxnb.Dataset.from_arrays(x, (x[:, 0] > x[:, 1] ** 2).astype(int), n_classes=2)
    config = jaxnb.tree.Config(max_depth=3, max_bins=16, max_surrogates=0)
    whole = jaxnb.tree.fit(config, data)
    monkeypatch.setattr("jaxnb.tree.batch.ROWS_OF_A_PART", 700)
    wider = replace(data, x=np.c_[x, 0 * x[:, :1]], n_levels=(0,) * 5)  # so that it is traced anew
    in_parts = jaxnb.tree.fit(config, wider)
    np.testing.assert_array_equal(in_parts.nodes.counts[:15], whole.nodes.counts[:15])


@pytest.mark.parametrize("options", [{}, {"scoring": "log-loss", "selection": "average"}])
def test_a_wide_table_is_tuned_fold_by_fold_to_the_same_model(options, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 600))
    y = x[:, :3].sum(1) > 0
    together = NaiveBayesClassifier(cv=3, max_bins=8, **options).fit(x, y)
    monkeypatch.setattr("jaxnb.naive_bayes.task._COUNTS_TOGETHER", 0)
    apart = NaiveBayesClassifier(cv=3, max_bins=8, **options).fit(x, y)
    for name in ("penalty", "mean_test_score"):
        np.testing.assert_allclose(apart.cv_results_[name], together.cv_results_[name], rtol=1e-3)
    assert apart.penalty_ == pytest.approx(together.penalty_)


def test_nodes_that_count_only_their_own_classes_split_as_the_exact_sweep_does():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 80
    x = rng.integers(14, size=(80, 3))[y] + rng.integers(2, size=(400, 3))
    data = jaxnb.Dataset.from_arrays(x, y, n_classes=80)
    configs = (
        jaxnb.tree.Config(max_bins=bins, max_depth=5, max_surrogates=0) for bins in (16, None)
    )
    binned, exact = (jaxnb.tree.fit(config, data) for config in configs)
    np.testing.assert_array_equal(binned.nodes.counts, exact.nodes.counts)
