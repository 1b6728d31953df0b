"""Trees to defend: a budget of leaves, monotonic columns, lookahead and Shapley values."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from math import comb

import jax
import numpy as np
import pytest

from jaxnb import Dataset, tree
from jaxnb.tree.predict import every_answer
from jaxnb.tree.prune.budget import within_budget
from tests import tables
from tests.tree import reference

GROWN = tree.Config(prune=None)


def errors_of(model):
    nodes = tree.compact(model).nodes
    return (nodes.counts.sum(1) - nodes.counts.max(1))[nodes.n_children == 0].sum()


def test_a_budget_keeps_the_subtree_with_the_fewest_errors():
    for seed in range(3):
        grown = tree.fit(GROWN, tables.dataset(seed, fractional=False))
        nodes = jax.device_get(grown.nodes)

        @cache
        def least(node, leaves, nodes=nodes):
            own = nodes.counts[node].sum() - nodes.counts[node].max()
            child = int(nodes.first_child[node])
            shares = range(1, leaves) if nodes.n_children[node] else ()
            return min([own, *(least(child, n) + least(child + 1, leaves - n) for n in shares)])

        for leaves in (1, 2, 3, 5, 8, 13, 16):
            model = jax.jit(within_budget, static_argnums=1)(grown, leaves)
            assert tree.n_leaves(model) <= leaves
            assert errors_of(model) == least(0, leaves)


def test_monotonic_columns_hold_after_pruning_and_shrinkage():
    config = replace(GROWN, monotonic={0: 1, 2: -1})
    grid = np.linspace(-5, 5, 41)
    for seed in range(6):
        grown = tree.fit(config, tables.dataset(seed, n_classes=2))
        pruned = tree.prune(tree.Config(penalty=0.005), grown)
        rows = np.repeat(tables.mixed(seed + 9, missing=0)[0], len(grid), axis=0)
        for model in (grown, pruned, tree.shrink(pruned, 5.0), tree.shrink(grown, 50.0)):
            for column, sign in config.monotonic:
                x = rows.copy()
                x[:, column] = np.tile(grid, 120)
                shares = tree.predict_proba(model, x)[:, 1].reshape(120, -1)
                assert (sign * np.diff(shares) >= -1e-6).all()
        assert tree.n_leaves(grown) > 5


def fewest_errors(x, y, w, n_levels, depth):
    counts = np.bincount(y, w)
    best = counts.sum() - counts.max()
    for column, levels in enumerate(n_levels if depth else ()):
        for split in reference.splits_on(x, column, levels):
            sides = [split.branches(x) == branch for branch in (0, 1)]
            best = min(
                best, sum(fewest_errors(x[s], y[s], w[s], n_levels, depth - 1) for s in sides)
            )
    return best


def test_lookahead_comes_close_to_the_best_trees_and_beats_greedy_ones():
    n_levels = (0, 3, 0, 2)
    for depth in (2, 3):
        totals = np.zeros(3)
        for seed in range(3):
            rng = np.random.default_rng(seed)
            x = rng.integers([4, 3, 3, 2], size=(150, 4)).astype(float)
            y = rng.integers(3, size=(4, 3, 3, 2))[tuple(x.T.astype(int))]
            data = Dataset.from_arrays(x, y, n_classes=3, n_levels=n_levels)
            config = replace(GROWN, max_depth=depth, max_surrogates=0)
            ours = errors_of(tree.fit(replace(config, search="lookahead"), data))
            greedy = reference.grow(x, y, np.ones(150), 3, n_levels, config)
            best = fewest_errors(x, y, np.ones(150), n_levels, depth)
            totals += (best, ours, (greedy.shares(x).argmax(1) != y).sum())
        assert totals[0] <= totals[1] <= 1.01 * totals[0] < totals[2]


def test_lookahead_finds_xor_of_a_number_and_levels_among_noise_with_missing_values():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(800, 14)), rng.integers(7, size=(800, 6))]
    y = (x[:, 5] > 0.3) ^ np.isin(x[:, 16], [1, 2, 5])
    x[rng.random(x.shape) < 0.05] = np.nan
    data = Dataset.from_arrays(x, y.astype(int), n_classes=2, n_levels=[0] * 14 + [7] * 6)
    config = tree.Config(search="lookahead", missing="informative", penalty=0.03, max_depth=3)
    model = tree.compact(tree.fit(config, data))
    assert set(model.nodes.splits.column[:, 0]) == {5, 16, -1}
    is_complete = ~np.isnan(x[:, [5, 16]]).any(1)
    assert (tree.predict(model, x) == y)[is_complete].mean() > 0.995


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"max_features": 1}, (9, 2), "all columns"),
        ({"max_bins": None}, (9, 2), "binned"),
        ({}, (9, 2000), "at most 1,000 columns"),
        ({}, (10**7, 40), "multiplications"),
    ],
)
def test_what_lookahead_refuses(options, shape, message):
    def fit(x):
        data = Dataset.from_arrays(x, x[:, 0] > 0, n_classes=2)
        return tree.fit(tree.Config(search="lookahead", **options), data)

    with pytest.raises(ValueError, match=message):
        jax.eval_shape(fit, jax.ShapeDtypeStruct(shape, np.float32))


def shapley_values(model, row):
    """Over every coalition. A column outside it sends the row down all branches, by weight."""
    nodes = model.nodes
    answers = np.asarray(every_answer(model, row))
    weight = nodes.counts.sum(1).astype(float)

    def value(known, node=0):
        children = nodes.first_child[node] + np.arange(nodes.n_children[node])
        if not len(children):
            return nodes.counts[node] / weight[node]
        if nodes.splits.column[node, 0] in known:
            branch = next((one for one in answers[node] if one >= 0), nodes.majority[node])
            return value(known, children[branch])
        return sum(weight[child] * value(known, child) for child in children) / weight[node]

    def of_column(column):
        others = set(range(len(row))) - {column}
        coalitions = (one for size in range(len(row)) for one in combinations(others, size))
        return sum(
            (value({*known, column}) - value(known)) / len(row) / comb(len(others), len(known))
            for known in coalitions
        )

    return [*map(of_column, range(len(row))), value(())]


@pytest.mark.parametrize("options", [{}, {"splits": "multiway", "criterion": "entropy"}], ids=str)
def test_contributions_are_the_shapley_values_of_brute_force(options):
    model = tree.compact(tree.fit(replace(GROWN, **options), tables.dataset(0)))
    x = tables.mixed(99, rows=4, missing=0.3)[0]
    expected = [shapley_values(model, row) for row in x]
    np.testing.assert_allclose(tree.contributions(model, x), expected, atol=1e-5)
