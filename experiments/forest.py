"""A random forest is a vmap of `tree.fit` over keys. Is it as good as scikit-learn's?"""

from dataclasses import replace

import jax
import numpy as np
from common import Figure, curves_beside_peer, run
from jaxtyping import Array, Float, PRNGKeyArray
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from jaxnb import Dataset, tree


def forest(data: Dataset, keys: PRNGKeyArray) -> tree.Model:
    config = tree.Config(prune=None, max_features=8, max_bins=32, max_surrogates=0)

    def one_tree(data: Dataset, key: PRNGKeyArray) -> tree.Model:
        for_rows, for_columns = jax.random.split(key)
        drawn = jax.random.randint(for_rows, data.y.shape, 0, len(data.y))
        times_drawn = (0 * data.weight).at[drawn].add(1)
        return tree.fit(config, replace(data, weight=times_drawn), for_columns)

    # As a constant, the table would be sorted by the compiler, which is slow at it.
    return tree.compact(jax.jit(jax.vmap(one_tree, (None, 0)))(data, keys))


def votes(trees: tree.Model, x: np.ndarray) -> Float[Array, "trees rows classes"]:
    return jax.vmap(tree.predict_proba, (0, None))(trees, x)


def experiment(figure: Figure, small: bool) -> None:
    x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    n_trees = 15 if small else 200
    keys = jax.random.split(jax.random.key(0), n_trees)
    ours = votes(forest(Dataset.from_arrays(x, y, n_classes=10), keys), x_test)
    peer = RandomForestClassifier(n_trees, max_features=8, random_state=0).fit(x, y)
    peers = [one.predict_proba(x_test) for one in peer.estimators_]
    curves = [(np.cumsum(one, 0).argmax(2) == y_test).mean(1) for one in (ours, peers)]
    curves_beside_peer(figure, "Trees", *curves)


if __name__ == "__main__":
    run(experiment)
