"""Stochastic, batch and online backpropagation by the plain rule, from many starts at once."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from common import Figure, panels, print_table, run
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.ticker import NullFormatter

from jaxnb import Dataset, mlp

ROWS = 200


def clouds(key: PRNGKeyArray, rows: int = ROWS) -> Dataset:
    """XOR with Gaussian noise."""
    for_corner, for_noise = jax.random.split(key)
    corner = jax.random.bernoulli(for_corner, shape=(rows, 2))
    x = corner + 0.2 * jax.random.normal(for_noise, (rows, 2))
    y = corner[:, 0] ^ corner[:, 1]
    return Dataset.from_arrays(x, y, n_classes=2)


def experiment(figure: Figure, small: bool) -> None:
    starts = 4 if small else 100
    epochs = 10 if small else 150
    config = mlp.Config(
        hidden_layer_sizes=(6,),
        activation="tanh",
        loss="squared",
        optimizer="sgd",
        weight_decay=0,
        max_epochs=epochs,
        early_stopping=False,
    )
    training = clouds(jax.random.key(1))
    test = clouds(jax.random.key(2), 1000)

    def online(key: PRNGKeyArray) -> Float[Array, " epochs"]:
        """Each "epoch" is as many new patterns, seen once and never stored."""
        settings = replace(config, protocol="online", learning_rate=0.02)

        def next_chunk(model: mlp.Model, key: PRNGKeyArray) -> tuple[mlp.Model, Float[Array, ""]]:
            model = mlp.update(settings, model, clouds(key), key)
            x = model.inputs.encode(test.x)
            t = jax.nn.one_hot(test.y, 2)
            return model, mlp.loss(model.params, x, t, "tanh") / len(t)

        untrained = mlp.fit(settings, training.masked(jnp.zeros(ROWS, bool)), key)
        _, losses = jax.lax.scan(next_chunk, untrained, jax.random.split(key, epochs))
        return losses

    def curves(key: PRNGKeyArray) -> dict[str, Float[Array, " epochs"]]:
        stochastic = replace(config, protocol="stochastic", learning_rate=0.02)
        batch = replace(config, protocol="batch", learning_rate=0.5)
        return {
            "stochastic": mlp.fit(stochastic, training, key, test).validation_curve,
            "batch": mlp.fit(batch, training, key, test).validation_curve,
            "online": online(key),
        }

    results = jax.jit(jax.vmap(curves))(jax.random.split(jax.random.key(0), starts))
    shown = [1, epochs // 5, epochs]
    print_table(
        ["Median test J after", *(f"{epoch * ROWS:,} patterns" for epoch in shown)],
        [
            (name, *(f"{np.median(losses[:, epoch - 1]):.3f}" for epoch in shown))
            for name, losses in results.items()
        ],
    )
    for axes, (name, losses) in zip(panels(figure, 3, sharey=True), results.items(), strict=True):
        patterns = ROWS * np.arange(1, epochs + 1)
        axes.plot(patterns, losses.T, color="C0", alpha=0.12, linewidth=0.8)
        axes.plot(patterns, np.median(losses, axis=0), color="black")
        axes.set(title=f"{name}, {starts} starts", xlabel="Patterns presented", xscale="log")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_ylabel("Test J")
        axes.label_outer()


if __name__ == "__main__":
    run(experiment)
