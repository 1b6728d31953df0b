"""A toy family's package: the nearest class mean wins. tests/cli/test_new_family.py adds it."""

import jax
import jax.numpy as jnp

from jaxnb.core.options.declarations import Number, Options, option
from jaxnb.core.pytree import pytree


class Config(Options):
    """How sure the model is."""

    sharpness: float = option(1.0, Number(), "The factor on each squared distance.")


@pytree
class Model:
    means: jax.Array
    sharpness: jax.Array


@jax.jit
def fit(config, data, key=None):
    weight = jax.nn.one_hot(data.y, data.n_classes).T * data.weight
    means = weight @ jnp.nan_to_num(data.x) / weight.sum(1, keepdims=True)
    return Model(means, config.sharpness)


@jax.jit
def predict_proba(model, x):
    distances = jnp.nansum((x[:, None] - model.means) ** 2, axis=2)
    return jax.nn.softmax(-model.sharpness * distances)
