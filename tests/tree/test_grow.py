from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnb import Dataset, tree
from jaxnb.kernels.platform import in_form
from tests import tables
from tests.tree import reference

GROWN = tree.Config(prune=None)


def assert_same_as_reference(config, data):
    x, y, w = map(np.asarray, (data.x, data.y, data.weight))
    expected = reference.grow(x, y, w, data.n_classes, data.n_levels, config)
    model = tree.fit(config, data)
    nodes, wanted = tree.compact(model).nodes, expected.breadth_first()
    columns = [[column for column in row if column >= 0] for row in nodes.splits.column.tolist()]
    assert columns == [[split.column for split in node.splits] for node in wanted]
    np.testing.assert_allclose(nodes.counts, [node.counts for node in wanted], rtol=1e-5)
    scores = [split.score for node in wanted for split in node.splits]
    np.testing.assert_allclose(nodes.splits.score[nodes.splits.column >= 0], scores, atol=2e-4)
    if not isinstance(
        config.max_bins, int
    ):  # bins know their own extremes, not each node's neighbours
        x = tables.mixed(99, n_levels=data.n_levels, missing=0.4)[0]
        np.testing.assert_allclose(tree.predict_proba(model, x), expected.shares(x), atol=1e-5)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "variance"])
def test_agrees_with_the_reference_on_missing_values_levels_and_fractional_weights(criterion):
    for seed in range(8):
        config = replace(
            GROWN, criterion=criterion, min_samples_leaf=1 + seed % 3, min_samples_split=2 + seed
        )
        assert_same_as_reference(config, tables.dataset(seed))


@pytest.mark.parametrize(
    "options",
    [
        {"splits": "multiway", "criterion": "entropy"},
        {
            "splits": "multiway",
            "criterion": "gain-ratio",
            "missing": "informative",
            "significance": 0.3,
        },
        {"criterion": "gain-ratio", "missing": "informative"},
    ],
    ids=str,
)
def test_every_variant_agrees_with_the_reference(options):
    for seed in range(6):
        assert_same_as_reference(
            replace(GROWN, min_samples_leaf=1 + seed % 3, **options), tables.dataset(seed)
        )


def test_surrogates_of_many_branches_lead_to_the_heaviest():
    level = np.repeat(np.arange(40), np.arange(40) + 2)
    x = np.c_[np.where(np.arange(len(level)) % 9, level, np.nan), level >= 39]
    data = Dataset.from_arrays(x, level % 3, n_classes=3, n_levels=(40, 0))
    model = tree.fit(replace(GROWN, splits="multiway", max_depth=1), data)
    np.testing.assert_array_equal(tree.apply(model, [[7, 1], [np.nan, 1]]), [8, 40])
    assert model.nodes.splits.branches[0, 1, 0] in (37, 38)
    np.testing.assert_array_equal(
        np.bincount(tree.apply(model, x))[1:], model.nodes.counts[1:41].sum(1)
    )


@pytest.mark.parametrize(
    "options", [{"min_gain": 0.8}, {"min_impurity": 0.35}, {"min_samples_leaf": 12}]
)
def test_stopping_rules(options):
    assert_same_as_reference(replace(GROWN, **options), tables.dataset(0))


@pytest.mark.parametrize("criterion", ["gini", "misclassification"])
def test_ties_go_to_the_first_column_and_the_lowest_threshold(criterion):
    for seed in range(6):
        data = tables.dataset(seed, n_levels=(0, 2, 0, 2), fractional=False)
        assert_same_as_reference(replace(GROWN, criterion=criterion, max_surrogates=2), data)


@pytest.mark.optimised
def test_two_classes_find_the_best_subset_by_ordering_levels():
    for seed in range(5):
        config = replace(GROWN, max_depth=4, min_samples_leaf=0, min_gain=0.01)
        assert_same_as_reference(config, tables.dataset(seed, n_classes=2, n_levels=(7, 0, 4)))


def test_a_few_of_many_levels_are_searched_as_if_they_were_all():
    x, y, weight = tables.mixed(0, n_classes=2, n_levels=(7, 0, 4))
    spread = x * np.float32([45, 1, 70])
    data = Dataset.from_arrays(spread, y, weight, n_classes=2, n_levels=(300, 0, 300))
    assert_same_as_reference(replace(GROWN, max_depth=4, min_samples_leaf=0, min_gain=0.01), data)


def test_lists_of_levels_of_any_length_give_the_tree_of_whole_histograms():
    rng = np.random.default_rng(0)
    x = rng.integers(300, size=(600, 2))
    y = (x[:, 0] % 7 + rng.integers(4, size=600) > 4).astype(int)
    data = Dataset.from_arrays(x, y, n_classes=2, n_levels=(300, 300))
    listed = tree.compact(tree.fit(GROWN, data)).nodes
    with in_form(True):
        whole = tree.compact(tree.fit(GROWN, data)).nodes
    n_seen = np.bitwise_count(listed.splits.seen_levels[listed.n_children > 0, 0]).sum(1)
    assert np.histogram(n_seen, [1, 33, 129, 301])[0].all()
    for name in ("column", "yes_levels", "seen_levels"):
        np.testing.assert_array_equal(getattr(listed.splits, name), getattr(whole.splits, name))


def test_folds_that_skip_idle_surrogates_score_as_whole_trees_do():
    x, y, weight = tables.mixed(3)
    x[:, 1:] = tables.mixed(3, missing=0)[0][:, 1:]  # only the first column has missing values
    data = Dataset.from_arrays(x, y, weight, n_classes=3, n_levels=tables.N_LEVELS)
    masks = np.arange(len(y)) % 4 == np.arange(4)[:, None]
    hits = tree.penalty_hits(GROWN, np.zeros(1, np.float32), data, masks)[0]
    for of_fold, held_out in zip(hits, masks, strict=True):
        is_right = np.asarray(tree.predict(tree.fit(GROWN, data.masked(~held_out)), x)) == y
        assert of_fold == pytest.approx(weight[held_out & is_right].sum(), rel=1e-5)


def test_a_bin_for_each_value_is_exact():
    for seed in range(4):
        data = tables.dataset(seed, n_levels=(0, 0, 3), missing=0)
        assert_same_as_reference(replace(GROWN, max_bins=64, max_surrogates=0), data)


@pytest.mark.optimised
def test_binned_surrogates_at_the_root():
    for seed in range(4):
        assert_same_as_reference(
            replace(GROWN, max_bins=64, max_depth=1), tables.dataset(seed, n_levels=(0, 0, 0))
        )


def test_many_rows_give_one_tree_whether_sorted_or_counted_by_difference():
    data = tables.dataset(0, rows=40_000, n_levels=(0, 0, 0), missing=0, fractional=False)
    config = replace(GROWN, max_depth=7, max_surrogates=0)
    exact, binned = (
        tree.compact(tree.fit(replace(config, max_bins=bins), data)).nodes for bins in (None, 128)
    )
    np.testing.assert_array_equal(exact.counts, binned.counts)
    assert len(exact.counts) > 200


@pytest.mark.optimised
def test_long_chunks_and_differences_of_histograms_change_nothing():
    data, config = tables.dataset(0, rows=70_000, fractional=False), replace(GROWN, max_depth=5)
    binned, exact = (
        tree.compact(tree.fit(replace(config, max_bins=bins), data)).nodes for bins in (128, None)
    )
    np.testing.assert_array_equal(binned.counts, exact.counts)
    np.testing.assert_array_equal(binned.splits.column, exact.splits.column)
    assert len(exact.counts) > 50


def test_the_principal_component_is_found_when_two_classes_mirror_each_other():
    data = Dataset.from_arrays(
        np.arange(13.0)[:, None], np.array([0, 2] * 6 + [1]), n_classes=3, n_levels=(13,)
    )
    children = tree.fit(replace(GROWN, max_depth=1), data).nodes.counts[1:3]
    assert sorted(children[:, 0]) == sorted(children[:, 2]) == [0, 6]


def test_many_levels_and_classes_are_scanned_along_their_principal_component():
    level = np.arange(400) % 40
    group = np.random.default_rng(0).permutation(40)[level] % 4
    data = Dataset.from_arrays(level[:, None], np.minimum(group, 2), n_classes=3, n_levels=[40])
    model = tree.fit(GROWN, data)
    assert tree.n_leaves(model) == 3
    assert sorted(model.nodes.counts[1:3].tolist()) == [[0, 0, 200], [100, 100, 0]]


def test_weight_zero_is_an_absent_row():
    data = tables.dataset(1)
    other = tables.dataset(2)
    absent = np.asarray(data.weight) == 0
    swapped = replace(
        data, x=np.where(absent[:, None], other.x, data.x), y=np.where(absent, other.y, data.y)
    )
    without = jax.tree.map(lambda array: array[~absent], data)
    first, *rest = (tree.compact(tree.fit(GROWN, table)) for table in (data, swapped, without))
    for model in rest:
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5), first, model
        )


def test_weight_three_is_three_copies():
    data = tables.dataset(3, n_levels=(0, 2, 0, 2), fractional=False)
    copies = jax.tree.map(
        lambda array: np.repeat(array, np.asarray(data.weight, int), axis=0), data
    )
    config = replace(GROWN, max_surrogates=2, min_samples_leaf=4)
    weighted, repeated = (
        tree.fit(config, data),
        tree.fit(config, replace(copies, weight=np.ones_like(copies.weight))),
    )
    jax.tree.map(np.testing.assert_array_equal, tree.compact(weighted), tree.compact(repeated))


def test_depth_has_no_limit_and_memory_follows_the_rows():
    data = Dataset.from_arrays(np.arange(1100.0)[:, None], np.arange(1100) % 2, n_classes=2)
    model = tree.fit(GROWN, data)
    assert (tree.depth(model), tree.n_leaves(model), len(model.nodes.counts)) == (1099, 1100, 2200)
    np.testing.assert_array_equal(tree.predict_proba(model, data.x).argmax(1), data.y)


def test_a_full_node_table_is_reported_and_leaves_a_sound_tree():
    data = tables.dataset(0)
    model = tree.fit(replace(GROWN, max_nodes=10), data)
    assert (bool(model.overflowed), int(model.n_entries), int(tree.n_leaves(model))) == (True, 9, 5)
    assert not tree.fit(GROWN, data).overflowed


def test_no_weight_at_all_gives_equal_shares():
    data = tables.dataset(0).masked(np.zeros(120, bool))
    np.testing.assert_allclose(tree.predict_proba(tree.fit(GROWN, data), data.x), 1 / 3)
