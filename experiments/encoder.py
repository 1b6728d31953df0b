"""An encoder that is trained through a network's `log_evidence`, beside the same one without it.

Three hidden switches, each of which tends to follow the one before, are seen only as noisy
vectors. No switch is ever labelled: training sees only the vectors, and how many switches are on.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import panels, print_table, run
from matplotlib.figure import Figure

from jaxnb import bayesnet, mlp

WIDTH = 30
GRAPH = bayesnet.Graph.from_edges((2, 2, 2, 4), [(0, 1), (1, 2), (0, 3), (1, 3), (2, 3)])
FOLLOWS = np.array([[0.8, 0.2], [0.2, 0.8]], np.float32)
COUNT = np.eye(4, dtype=np.float32)[np.indices((2, 2, 2)).sum(0)]
NETWORK = bayesnet.Network(([0.5, 0.5], FOLLOWS, FOLLOWS, COUNT), GRAPH)


def rows(key: jax.Array, n_rows: int) -> tuple[jax.Array, jax.Array]:
    """The vectors, and the states of the switches and of their count."""
    of_states, of_noise = jax.random.split(key)
    states = bayesnet.sample(NETWORK, of_states, n_rows)
    noise = jax.random.normal(of_noise, (n_rows, 3, WIDTH))
    return noise + 0.5 * (states[:, :3, None] - 0.5), states


def encoded(params: tuple, seen: jax.Array) -> jax.Array:
    """Scores for each state of each switch, as [rows, switches, 4]."""
    hidden, last = params
    return jnp.tanh(seen @ hidden.weights + hidden.bias) @ last.weights + last.bias


def through_the_network(params: tuple, seen: jax.Array) -> jax.Array:
    """ln P(count | vectors), for each count."""
    logs = jnp.pad(encoded(params, seen), ((0, 0), (0, 1), (0, 0)))

    def given(count: jax.Array) -> jax.Array:
        evidence = jnp.full(4, -1).at[3].set(count)
        return bayesnet.log_evidence(NETWORK, evidence, log_likelihoods=logs)

    return jax.nn.log_softmax(jax.vmap(given, out_axes=1)(jnp.arange(4)))


def alone(params: tuple, seen: jax.Array) -> jax.Array:
    """The encoder's four scores, added up over the switches, stand for the four counts."""
    return jax.nn.log_softmax(encoded(params, seen).sum(1))


def accuracies(model: Callable[..., jax.Array], n_steps: int) -> jax.Array:
    """On test rows, before each step of training on 200 others."""
    of_training, of_test, of_weights = jax.random.split(jax.random.key(0), 3)
    seen, states = rows(of_training, 200)
    test_seen, test_states = rows(of_test, 500)
    optimizer = optax.adamw(0.01, weight_decay=1.0)

    def loss(params: tuple) -> jax.Array:
        return -jnp.take_along_axis(model(params, seen), states[:, 3:], 1).mean()

    def step(state: tuple, _: None) -> tuple:
        params, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(params), moments, params)
        accuracy = (model(params, test_seen).argmax(1) == test_states[:, 3]).mean()
        return (optax.apply_updates(params, updates), moments), accuracy

    start = mlp.init(of_weights, (WIDTH, 4, 4))
    return jax.lax.scan(step, (start, optimizer.init(start)), length=n_steps)[1]


def experiment(figure: Figure, small: bool) -> None:
    (axes,) = panels(figure, 1, width=6)
    table = []
    for name, model in (("through the network", through_the_network), ("alone", alone)):
        curve = accuracies(model, 60 if small else 300)
        axes.plot(curve, label=name)
        table.append((name, f"{curve.max():.1%}", f"{curve[-1]:.1%}"))
    axes.set(xlabel="Step", ylabel="Test accuracy of the count")
    axes.legend()
    print_table(["Encoder", "Best test accuracy", "At the end"], table)


if __name__ == "__main__":
    run(experiment)
