"""A researcher's own parts: criteria, real targets, drawn columns and gradients."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from sklearn.tree import DecisionTreeRegressor

from jaxnb import Dataset, tree
from tests import tables

GROWN = tree.Config(prune=None)


def tsallis(q, counts):
    """Gini at q = 2. It is NaN for no rows, and wrong for a batch."""
    return (1 - ((counts / counts.sum()) ** q).sum()) / (q - 1)


def test_gain_calls_an_impurity_on_one_node_at_a_time():
    branches = jnp.array([[3.0, 1], [1, 5], [0, 0]])
    assert tree.gain(branches, partial(tsallis, 2.0)) == pytest.approx(4.8 - 1.5 - 10 / 6)
    with pytest.raises(ValueError, match="one number"):
        tree.gain(branches, lambda counts: counts)


def test_a_criterion_of_ones_own_is_swept_and_its_trees_compacted_as_a_batch():
    data = tables.dataset(0)
    swept = jax.vmap(lambda q: tree.fit(replace(GROWN, criterion=Partial(tsallis, q)), data))
    models = tree.compact(swept(jnp.array([2.0, 0.3])))
    gini = tree.compact(tree.fit(GROWN, data))
    assert models.nodes.parent.shape == (2, models.n_entries.max())
    first, second = jax.vmap(tree.predict_proba, (0, None))(models, tables.mixed(9)[0])
    np.testing.assert_allclose(first, tree.predict_proba(gini, tables.mixed(9)[0]), atol=1e-6)
    assert not np.allclose(first, second)


def test_shares_have_the_gradient_of_a_weighted_mean():
    data = tables.dataset(1)

    def share(weight):
        return tree.predict_proba(tree.fit(GROWN, replace(data, weight=weight)), data.x).sum(0)[0]

    model = tree.fit(GROWN, data)
    leaf = np.asarray(tree.apply(model, data.x))

    def by_hand(weight):
        together = (leaf[:, None] == leaf) * weight
        return (together @ (data.y == 0) / together.sum(1)).sum()

    np.testing.assert_allclose(*(jax.grad(f)(data.weight) for f in (share, by_hand)), atol=1e-4)


@pytest.mark.parametrize("max_bins", [None, 64])
def test_nodes_draw_their_columns_and_take_more_only_if_they_must(max_bins):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    x = np.c_[y, y ^ (rng.random(60) < 0.2), y ^ (rng.random(60) < 0.4), np.zeros((60, 3))]
    data = Dataset.from_arrays(x, y, n_classes=2)
    config = replace(GROWN, max_features=2, max_bins=max_bins, max_surrogates=0)
    models = jax.vmap(partial(tree.fit, config, data))(jax.random.split(jax.random.key(0), 600))
    assert (jax.vmap(tree.predict, (0, None))(models, x) == y).all()
    # Of 15 pairs, 5 have the best column, 4 more the second, 3 the third, and 3 draw again.
    expected = np.array([5, 4, 3]) / 15 + 3 / 15 * np.array([3, 2, 1]) / 6
    roots = np.bincount(models.nodes.splits.column[:, 0, 0]) / 600
    np.testing.assert_allclose(roots, expected, atol=0.05)


def regression(seed, n_targets, n_levels=(0, 0, 0), missing=0):
    x, _, weight = tables.mixed(seed, n_levels=n_levels, missing=missing)
    rng = np.random.default_rng(seed)
    targets = np.nan_to_num(x[:, :n_targets]) ** 2 + rng.normal(size=(len(x), n_targets))
    data = Dataset.from_arrays(x, np.zeros(len(x), int), weight, n_classes=1, n_levels=n_levels)
    return data, targets.astype(np.float32)


def test_real_targets_match_scikit_learn_even_far_from_zero():
    config = replace(GROWN, min_samples_leaf=0, min_samples_split=0, max_depth=6)
    for seed, offset in enumerate([0, 0, 1e4]):
        data, targets = regression(seed, 2)
        targets += offset
        rows = np.asarray(data.weight) > 0
        x = np.asarray(data.x)[rows]
        peer = DecisionTreeRegressor(max_depth=6).fit(x, targets[rows], data.weight[rows])
        ours = tree.predict_values(tree.fit_values(config, data, targets), x)
        np.testing.assert_allclose(ours, peer.predict(x), atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("steps", [[0.1], [0, 1], [0.1, 0.7, -3.3, 1e4]])
def test_a_node_of_equal_targets_is_a_leaf(steps):
    data = Dataset.from_arrays(np.arange(1000)[:, None], np.zeros(1000, int), n_classes=1)
    targets = np.repeat(np.float32(steps), 1000 // len(steps))[:, None]
    assert tree.n_leaves(tree.fit_values(GROWN, data, targets)) == len(steps)


def test_one_hot_targets_give_the_gini_tree_with_its_subsets_and_surrogates():
    for seed in range(3):
        data = tables.dataset(seed)
        config = replace(GROWN, min_samples_leaf=4, min_gain=0.01)
        model = tree.fit_values(config, data, np.eye(3)[data.y])
        x = tables.mixed(99, missing=0.4)[0]
        expected = tree.predict_proba(tree.fit(config, data), x)
        np.testing.assert_allclose(tree.predict_values(model, x), expected, atol=1e-5)


def test_values_are_differentiable_in_weights_and_targets():
    data = Dataset.from_arrays([[0], [0], [1]], [0, 0, 0], [1, 3, 1], n_classes=1)

    def first(weight, targets):
        model = tree.fit_values(replace(GROWN, max_depth=1), replace(data, weight=weight), targets)
        return tree.predict_values(model, data.x)[0, 0]

    by_weight, by_target = jax.grad(first, (0, 1))(data.weight, jnp.array([[0.0], [4], [20]]))
    np.testing.assert_allclose(by_weight, [-3 / 4, 1 / 4, 0], atol=1e-6)
    np.testing.assert_allclose(by_target[:, 0], [1 / 4, 3 / 4, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [({}, (120,), "shape"), ({"criterion": "entropy"}, (120, 1), "for classes")],
)
def test_what_real_targets_refuse(options, shape, message):
    with pytest.raises(ValueError, match=message):
        tree.fit_values(tree.Config(**options), tables.dataset(0), np.zeros(shape))


def test_leaf_l2_is_added_to_each_weight_and_needs_no_labels():
    data = Dataset.from_arrays([[0], [0], [1]], weight=[1, 3, 1])
    targets = np.float32([[0], [4], [20]])

    def values(leaf_l2):
        config = replace(GROWN, max_depth=1, leaf_l2=leaf_l2)
        return tree.fit_values(config, data, targets).nodes.values[:3, 0]

    np.testing.assert_allclose(values(2.0), [32 / 7, 12 / 6, 20 / 3], rtol=1e-6)
    np.testing.assert_allclose(jax.jacfwd(values)(2.0), [-32 / 49, -12 / 36, -20 / 9], rtol=1e-5)
    with pytest.raises(ValueError, match="real targets"):
        tree.fit(tree.Config(leaf_l2=1), tables.dataset(0))


def test_a_criterion_may_close_over_a_traced_value():
    data = tables.dataset(0)

    def n_leaves(q):
        config = replace(GROWN, criterion=lambda counts: tsallis(q, counts), max_surrogates=0)
        return tree.n_leaves(tree.fit(config, data))

    expected = tree.n_leaves(tree.fit(replace(GROWN, max_surrogates=0), data))
    assert jax.vmap(n_leaves)(jnp.array([0.3, 2.0]))[1] == expected
