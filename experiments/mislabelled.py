"""Which training rows are mislabelled? Learn their weights by `jax.grad` through a whole fit."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import Figure, example, panels, print_table, run
from jaxtyping import Array, Float

from jaxnb import mlp

N_TRUSTED = 60
N_WRONG = 40


def experiment(figure: Figure, small: bool) -> None:
    _, data = example("penguins")
    trusted, wrong, right = np.split(
        np.random.default_rng(0).permutation(len(data.y)), [N_TRUSTED, N_TRUSTED + N_WRONG]
    )
    noisy = replace(data, y=jnp.asarray(data.y).at[wrong].set((data.y[wrong] + 1) % 3))
    config = mlp.Config(
        (16,), "tanh", protocol="batch", optimizer="sgd", learning_rate=0.5, max_epochs=60
    )

    def trusted_loss(logits: Float[Array, " rows"]) -> Float[Array, ""]:
        weight = jax.nn.sigmoid(logits).at[trusted].set(0)
        model = mlp.fit(config, replace(noisy, weight=weight), jax.random.key(0))
        logs = mlp.predict_log_proba(model, data.x[trusted])
        return -logs[jnp.arange(N_TRUSTED), data.y[trusted]].mean()

    adam = optax.adam(0.2)
    loss_and_gradient = jax.jit(jax.value_and_grad(trusted_loss))
    logits = jnp.zeros(len(data.y))
    state = adam.init(logits)
    losses = []
    for _ in range(8 if small else 40):
        loss, gradient = loss_and_gradient(logits)
        change, state = adam.update(gradient, state)
        logits += change
        losses.append(loss)

    weight = np.asarray(jax.nn.sigmoid(logits))
    suspects = [row for row in weight.argsort() if row not in trusted][:N_WRONG]
    print_table(
        ["Mislabelled", "Among as many lightest rows", "Trusted loss before", "After"],
        [(N_WRONG, np.isin(suspects, wrong).sum(), f"{losses[0]:.3f}", f"{losses[-1]:.3f}")],
    )
    curve, histogram = panels(figure, 2, width=4.5)
    curve.plot(losses)
    curve.set(xlabel="Steps on the row weights", ylabel="Log-loss of the trusted rows")
    histogram.hist([weight[right], weight[wrong]], 20, label=["label right", "label wrong"])
    histogram.set(xlabel="Learnt weight", ylabel="Rows")
    histogram.legend()


if __name__ == "__main__":
    run(experiment)
