"""Shrinkage against its recursion, and the sweep against pruning and predicting each candidate."""

import jax
import numpy as np
import pytest
from sklearn import metrics

from jaxnb import tree
from jaxnb.tree.paths import passing_counts
from jaxnb.tree.prune.costs import PruningRule, spans_of
from jaxnb.tree.prune.sweep import PruningGrid, sweep
from tests import tables


@pytest.fixture(scope="module")
def grown():
    return tree.fit(tree.Config(), tables.dataset(0))


def test_shares_follow_the_recursion_and_its_derivative(grown):
    nodes = tree.compact(grown).nodes
    weight = nodes.counts.sum(1, dtype=float)
    raw = nodes.counts / weight[:, None]

    def by_recursion(shrinkage):
        shares = raw.copy()
        for node, parent in list(enumerate(nodes.parent))[1:]:
            step = (raw[node] - raw[parent]) / (1 + shrinkage / weight[parent])
            shares[node] = shares[parent] + step
        return shares

    kept = np.flatnonzero(grown.nodes.in_use)
    shrinkages = np.array([0, 3, 1e4], np.float32)
    found = jax.vmap(tree.shrink, (None, 0))(grown, shrinkages).nodes.shares[:, kept]
    assert nodes.depth.max() > 4
    np.testing.assert_allclose(found, list(map(by_recursion, shrinkages)), atol=1e-6)
    slope = jax.grad(lambda value: tree.shrink(grown, value).nodes.shares[kept[-1], 0])(3.0)
    expected = (by_recursion(3.001) - by_recursion(2.999))[-1, 0] / 0.002
    assert slope == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("scoring", "by_peer"),
    [
        ("log-loss", lambda y, p, w: -metrics.log_loss(y, p, sample_weight=w)),
        ("auc", lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w, multi_class="ovr")),
    ],
)
def test_one_sweep_scores_every_pair_of_penalty_and_shrinkage(scoring, by_peer, grown):
    rows = tables.dataset(1)
    grid = PruningGrid(np.array([0.02, 0, 1, 0.005], np.float32), np.array([1, 30], np.float32))
    rule = PruningRule.for_model("cost-complexity", grown)
    counts = passing_counts(grown, rows)
    spans = spans_of(rule, grown, grid.penalties)
    swept = jax.jit(sweep, static_argnames="scoring")(grown, spans, grid, counts, scoring=scoring)
    n_leaves = spans.n_leaves(grid.penalties)
    for column, penalty in enumerate(grid.penalties):
        pruned = tree.prune(tree.Config(penalty=penalty), grown)
        assert n_leaves[column] == tree.n_leaves(pruned)
        for row, shrinkage in enumerate(grid.shrinkages):
            shares = tree.predict_proba(tree.shrink(pruned, shrinkage), rows.x)
            score = -swept.scores.loss[row, column] / rows.weight.sum()
            assert score == pytest.approx(by_peer(rows.y, shares, rows.weight), abs=1e-4)
