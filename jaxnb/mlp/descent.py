"""One update of the weights, and the loss that it brings down."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Shaped

from jaxnb.core.dataset import Dataset
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.precision import real
from jaxnb.mlp.config import Config, learning_rate_for
from jaxnb.mlp.inputs import Inputs
from jaxnb.mlp.layers import Layer, Params, backprop, loss
from jaxnb.mlp.model import rows_at_once

# optax is imported where it is used: it is slow to import, and `jaxnb fit` reads every Config.
if TYPE_CHECKING:
    import optax


T = TypeVar("T")

_EPS_ROOT = 1e-30  # too small to change a step, but √ has no derivative at 0


class Learner(NamedTuple):
    """What training changes.

    Attributes:
        optimizer_state: Its arrays.
        loss: The weighted sum of J over this epoch's patterns so far.
    """

    params: Params
    optimizer_state: tuple[Shaped[Array, "..."], ...]
    inputs: Inputs
    loss: Float[Array, ""]


class Evaluation(NamedTuple):
    """∂J/∂w and J of an update's patterns."""

    gradient: Params
    loss: Float[Array, ""]


def optimizer_for(config: Config) -> "optax.GradientTransformationExtraArgs":
    """The optax transformation that turns a gradient into a change of the weights."""
    import optax

    rate = learning_rate_for(config)
    if config.optimizer == "sgd":
        return optax.sgd(rate, momentum=config.momentum)
    if config.optimizer == "adam":
        return optax.adam(rate, eps_root=_EPS_ROOT)
    custom = config.optimizer(rate) if callable(config.optimizer) else config.optimizer
    return optax.with_extra_args_support(custom)


def descend(
    config: Config,
    learner: Learner,
    evaluate: Callable[[Params], Evaluation],
    weight: Float[ArrayLike, ""] | None = None,
) -> Learner:
    """One update. If the `weight` that `evaluate` divides by is given, J joins the epoch's loss."""
    import optax

    decay = config.weight_decay
    assert decay is not None  # `training.init` has settled it

    def objective(params: Params) -> Float[Array, ""]:
        squares = sum((layer.weights**2).sum() for layer in params)
        return evaluate(params).loss + decay / 2 * squares

    evaluation = evaluate(learner.params)
    gradient = tuple(
        Layer(slope.weights + decay * layer.weights, slope.bias)
        for slope, layer in zip(evaluation.gradient, learner.params, strict=True)
    )
    extras = {}
    if not isinstance(config.optimizer, str):
        # Line searches and plateau rules want these. For the others, XLA never computes them.
        extras = {"value": objective(learner.params), "grad": gradient, "value_fn": objective}

    optimizer = optimizer_for(config)
    structure = jax.tree.structure(optimizer.init(learner.params))
    state = jax.tree.unflatten(structure, learner.optimizer_state)
    change, state = optimizer.update(gradient, state, learner.params, **extras)
    params = optax.apply_updates(learner.params, change)
    epoch_loss = learner.loss if weight is None else learner.loss + evaluation.loss * weight
    return Learner(params, tuple(jax.tree.leaves(state)), learner.inputs, epoch_loss)


def evaluate(
    config: Config,
    x: Float[Array, "*patterns inputs"],
    y: Int[Array, "*patterns"],
    weight: Float[ArrayLike, "#*patterns"],
    key: Array | None,
    params: Params,
) -> Evaluation:
    """Backpropagate some patterns. The key draws the units that drop out."""
    t = jax.nn.one_hot(y, len(params[-1].bias), dtype=real())
    dropout = None
    if config.dropout is not None and key is not None:
        shapes = ((*y.shape, len(layer.bias)) for layer in params[:-1])
        dropout = [_dropout(config.dropout, key, *pair) for pair in enumerate(shapes)]
    arguments = (params, x, t, config.activation, config.loss, weight, dropout)
    # XLA notices that the two share their forward pass.
    return Evaluation(backprop(*arguments), loss(*arguments))


def _dropout(
    rate: ArrayLike, key: Array, layer: int, shape: tuple[int, ...]
) -> Float[Array, "..."]:
    """Each unit is silenced with the chance `rate`, and the others make up for it."""
    draws = jax.random.uniform(jax.random.fold_in(key, layer), shape, real())
    return jnp.where(draws < rate, 0, 1 / (1 - rate)).astype(real())


def loss_of(
    config: Config,
    x: Float[Array, "*patterns inputs"],
    y: Int[Array, "*patterns"],
    weight: Float[ArrayLike, "#*patterns"],
    params: Params,
) -> Float[Array, ""]:
    """J of some patterns, without dropout."""
    t = jax.nn.one_hot(y, len(params[-1].bias), dtype=real())
    return loss(params, x, t, config.activation, config.loss, weight)


def mean_loss(config: Config, learner: Learner, data: Dataset) -> Float[Array, ""]:
    """The weighted mean of J over the rows; NaN if none has weight."""

    def of_chunk(
        weight: Float[Array, " chunk"], x: Float[Array, "chunk columns"], y: Int[Array, " chunk"]
    ) -> Float[Array, ""]:
        return loss_of(config, learner.inputs.encode(x), y, weight, learner.params)

    return sum_rows(of_chunk, data, learner.params) / data.summed(data.weight.sum())


def sum_rows(of_chunk: Callable[..., T], data: Dataset, params: Params) -> T:
    """The sum of `of_chunk(weight, x, y)`, over chunks that suit the network."""
    return data.summed(
        sum_chunks(of_chunk, data.weight, data.x, data.y, chunk=rows_at_once(params))
    )
