from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from jaxnb import tree
from tests import tables


def subtrees(nodes, node=0):
    """Every pruned subtree, as its list of leaves."""
    below = [subtrees(nodes, nodes.first_child[node] + b) for b in range(nodes.n_children[node])]
    return [[node], *([leaf for part in parts for leaf in part] for parts in (product(*below) if below else ()))]


def leaves(model):
    return np.flatnonzero(model.nodes.in_use & (model.nodes.n_children == 0)).tolist()


@pytest.mark.parametrize("fractional", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_cost_complexity_equals_brute_force(seed, fractional):
    config = tree.Config(prune=None, min_samples_leaf=8)
    grown = tree.fit(config, tables.dataset(seed, fractional=fractional))
    nodes = tree.compact(grown).nodes
    counts, candidates = nodes.counts.astype(float), subtrees(nodes)
    errors = counts.sum(1) - counts.max(1)
    assert len(candidates) > 10
    for rows_per_leaf in (0, 0.5, 1, 2, 3, 5, 10, 100):  # whole numbers make ties
        best = min(candidates, key=lambda s: (round(errors[s].sum() + rows_per_leaf * len(s), 4), len(s)))
        pruned = tree.prune(tree.Config(penalty=rows_per_leaf / counts[0].sum()), grown)
        assert leaves(pruned) == sorted(best)


def test_compact_keeps_the_predictions():
    data = tables.dataset(0)
    model = tree.fit(tree.Config(penalty=0.01), data)
    small = tree.compact(model)
    assert len(small.nodes.counts) == 2 * tree.n_leaves(model) - 1 < model.n_entries
    np.testing.assert_array_equal(tree.predict_proba(small, data.x), tree.predict_proba(model, data.x))


def test_importances_are_shares_of_the_gain_that_pruning_left():
    data = tables.dataset(0)
    config = tree.Config(penalty=0.02)
    questions = tree.compact(tree.fit(config, data)).nodes.questions
    asked = questions.column[:, 0] >= 0
    gains = np.bincount(questions.column[asked, 0], questions.score[asked, 0], 6)
    np.testing.assert_allclose(tree.feature_importances(tree.fit(config, data)), gains / gains.sum(), rtol=1e-5)
    assert not tree.feature_importances(tree.fit(replace(config, penalty=1), data)).any()
