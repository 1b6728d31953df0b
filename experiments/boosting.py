"""Gradient boosting is a scan of `tree.fit_values`. Is it as good as scikit-learn's?"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import Figure, curves_beside_peer, run
from jaxtyping import Array, Float
from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import GradientBoostingClassifier

from jaxnb import Dataset, tree

RATE = 0.3
DEPTH = 3


def boost(data: Dataset, n_rounds: int) -> tree.Model:
    """Newton's step is a regression on −gradient / curvature, weighted by the curvature."""
    config = tree.Config(max_depth=DEPTH, prune=None, min_samples_leaf=0.1, max_surrogates=0)
    slope = jax.grad(optax.sigmoid_binary_cross_entropy)

    def one_round(logits: Float[Array, " rows"], _: None) -> tuple[Array, tree.Model]:
        gradient, curvature = jax.vmap(jax.value_and_grad(slope))(logits, data.y)
        rows = Dataset.from_arrays(data.x, weight=curvature)
        model = tree.fit_values(config, rows, -(gradient / curvature)[:, None])
        return logits + RATE * tree.predict_values(model, data.x)[:, 0], model

    return jax.lax.scan(one_round, jnp.zeros(len(data.y)), length=n_rounds)[1]


def staged_logits(trees: tree.Model, x: np.ndarray) -> Float[Array, "rounds rows"]:
    return RATE * jax.vmap(tree.predict_values, (0, None))(trees, x)[..., 0].cumsum(0)


def experiment(figure: Figure, small: bool) -> None:
    x, signs = make_hastie_10_2(6000, random_state=0)
    x, x_test = np.split(x, [2000])
    y, y_test = np.split(signs > 0, [2000])
    n_rounds = 20 if small else 200
    ours = staged_logits(boost(Dataset.from_arrays(x, y, n_classes=2), n_rounds), x_test) > 0
    peer = GradientBoostingClassifier(n_estimators=n_rounds, learning_rate=RATE, max_depth=DEPTH)
    peers = np.array(list(peer.fit(x, y).staged_predict(x_test)))
    curves_beside_peer(figure, "Rounds", *((one == y_test).mean(1) for one in (ours, peers)))


if __name__ == "__main__":
    run(experiment)
