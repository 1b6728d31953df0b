"""Batches of fits, as pure functions of a table: the work that an accelerator is for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from benchmark import TEST_ROWS, clusters

from jaxnb import Dataset, mlp, naive_bayes, selection, tree

KEPT = 2000  # test rows


class Batch(NamedTuple):
    """`function(x, y, x_test)` fits, and returns the models and a score for each class of `x_test`.

    Attributes:
        depth: Of its trees, and so how often a loop over their levels turns.
        xgboost: The options of the XGBClassifier that does the same.
    """

    function: Callable[..., tuple[Any, jax.Array]]
    table: tuple[np.ndarray, np.ndarray]
    depth: int = 1
    xgboost: dict[str, Any] | None = None

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, y = self.table
        return x[TEST_ROWS:], y[TEST_ROWS:].astype(np.int32), x[:KEPT]

    def accuracy(self, scores: Any) -> float:
        return float(np.mean(np.argmax(scores, axis=1) == self.table[1][:KEPT]))


BATCHES: dict[str, Callable[[float], Batch]] = {}


def batch(make: Callable[[float], Batch]) -> Callable[[float], Batch]:
    BATCHES[make.__name__.replace("_", "-")] = make
    return make


def bagged(config: tree.Config, n_trees: int, n_classes: int) -> Callable[..., Any]:
    def function(x: jax.Array, y: jax.Array, x_test: jax.Array) -> tuple[Any, jax.Array]:
        def one_tree(key: jax.Array) -> tuple[Any, jax.Array]:
            for_rows, for_columns = jax.random.split(key)
            drawn = jax.random.randint(for_rows, y.shape, 0, len(y))
            data = Dataset.from_arrays(
                x, y, jnp.bincount(drawn, length=len(y)), n_classes=n_classes
            )
            model = tree.fit(config, data, for_columns)
            return model.nodes.counts, tree.predict_proba(model, x_test)

        counts, shares = jax.vmap(one_tree)(jax.random.split(jax.random.key(0), n_trees))
        return counts, shares.mean(0)

    return function


@batch
def one_tree(scale: float) -> Batch:
    """One tree of depth 10 on 1,000,000 × 28."""
    config = tree.Config(max_depth=10, prune=None, max_surrogates=0)

    def function(x: jax.Array, y: jax.Array, x_test: jax.Array) -> tuple[Any, jax.Array]:
        model = tree.fit(config, Dataset.from_arrays(x, y, n_classes=2))
        return model.nodes.counts, tree.predict_proba(model, x_test)

    return Batch(function, clusters(1e6 * scale), 10, {"n_estimators": 1, "learning_rate": 1})


@batch
def tiny_trees(scale: float) -> Batch:
    """1,000 bootstrap trees of depth 4 on 500 × 8, by vmap."""
    n_trees = max(2, int(1000 * scale))
    config = tree.Config(max_depth=4, max_bins=32, prune=None, max_surrogates=0)
    peer = {"n_estimators": 1, "num_parallel_tree": n_trees, "subsample": 0.63, "max_bin": 32}
    return Batch(bagged(config, n_trees, 2), clusters(500, 8), 4, peer)


@batch
def forest(scale: float) -> Batch:
    """50 fully grown bootstrap trees on 16,000 × 16, with 4 columns to a node, by vmap."""
    config = tree.Config(max_features=4, max_bins=16, max_nodes=8192, prune=None, max_surrogates=0)
    peer = {"n_estimators": 1, "num_parallel_tree": 50, "subsample": 0.63, "max_bin": 16}
    return Batch(
        bagged(config, 50, 2), clusters(16e3 * scale, 16), 30, peer | {"colsample_bynode": 0.25}
    )


@batch
def boosting(scale: float) -> Batch:
    """100 rounds of depth 6 on 1,000,000 × 28, by scan."""
    config = tree.Config(max_depth=6, prune=None, max_surrogates=0, leaf_l2=1.0)

    def function(x: jax.Array, y: jax.Array, x_test: jax.Array) -> tuple[Any, jax.Array]:
        def one_round(logits: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            p = jax.nn.sigmoid(logits)
            curvature = p * (1 - p)
            rows = Dataset.from_arrays(x, weight=curvature)
            model = tree.fit_values(config, rows, ((y - p) / curvature)[:, None])
            of_training, of_test = (tree.predict_values(model, one)[:, 0] for one in (x, x_test))
            return logits + 0.1 * of_training, (model.nodes.values, of_test)

        values, of_test = jax.lax.scan(one_round, jnp.zeros(len(y)), length=100)[1]
        return values, jnp.outer(of_test.sum(0), jnp.array([-1, 1]))

    return Batch(function, clusters(1e6 * scale), 6, {"n_estimators": 100, "learning_rate": 0.1})


def searched(family: Any, config: Any, penalties: np.ndarray, **table: Any) -> Callable[..., Any]:
    def function(x: jax.Array, y: jax.Array, x_test: jax.Array) -> tuple[Any, jax.Array]:
        data = Dataset.from_arrays(x, y, **table)
        masks = selection.fold_masks(jax.random.key(0), y, 10)
        found = selection.search(family, config, {"penalty": penalties}, data, masks)
        return found.scores, family.predict_proba(family.fit(found.best, data), x_test)

    return function


@batch
def tree_search(scale: float) -> Batch:
    """32 penalties on 10 folds of 20,000 × 16 at depth 8, and the tree of the best."""
    config = tree.Config(max_depth=8, max_bins=64)
    function = searched(tree, config, np.geomspace(1e-5, 0.1, 32), n_classes=4)
    return Batch(function, clusters(2e4 * scale, 16, 4), 8)


@batch
def bayes_search(scale: float) -> Batch:
    """32 values of λ on 10 folds of 1,000,000 × 100 nominal columns, and the model of the best."""
    x, y = clusters(1e6 * scale, 100, 4)
    table = {"n_classes": 4, "n_levels": (8,) * 100}
    function = searched(naive_bayes, naive_bayes.Config(), np.geomspace(1, 1e5, 32), **table)
    return Batch(function, (np.clip(np.round(x + 3.5), 0, 7), y))


@batch
def mlp_epoch(scale: float) -> Batch:
    """One epoch of a 784-128-10 perceptron on 60,000 rows, in batches of 128."""
    config = mlp.Config(batch_size=128, max_epochs=1, early_stopping=False, flag_holes=False)

    def function(x: jax.Array, y: jax.Array, x_test: jax.Array) -> tuple[Any, jax.Array]:
        model = mlp.fit(config, Dataset.from_arrays(x, y, n_classes=10), jax.random.key(0))
        return model.params, mlp.predict_proba(model, x_test)

    return Batch(function, clusters(6e4 * scale, 784, 10))
