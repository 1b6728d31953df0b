"""One update of the weights, and the loss that it brings down."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Shaped

from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.precision import real
from jaxnb.mlp.config import Config, learning_rate_for
from jaxnb.mlp.inputs import Encoded, Inputs
from jaxnb.mlp.model import rows_at_once
from jaxnb.mlp.network import Dropout, ForwardPass, Layer, Params, feed

# optax is imported where it is used: it is slow to import, and `jaxnb fit` reads every Config.
if TYPE_CHECKING:
    import optax

T = TypeVar("T")

_EPS_ROOT = 1e-30  # too small to change a step, but √ has no derivative at 0
_PADDED_ROWS_AT_ONCE = 128  # few, so that most of the padding is skipped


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

    def patterns(
        self, data: Dataset, rows: Float[Array, "rows columns"]
    ) -> Float[Array, "rows inputs"]:
        """The network's inputs, for some rows of `data.x`."""
        return rows if isinstance(data, Encoded) else self.inputs.encode(rows)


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
    assert decay is not None  # the Run has settled it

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
    data: Dataset,
    x: Float[Array, "*patterns inputs"],
    y: Int[Array, "*patterns"],
    weight: Float[ArrayLike, "#*patterns"],
    key: Array | None,
    params: Params,
) -> Evaluation:
    """Of some patterns from `data`. The key draws the units that drop out."""
    dropout = None if config.dropout is None or key is None else Dropout(config.dropout, key)
    forward = _feed(config, data, x, params, dropout)
    t = _targets(y, data)
    return Evaluation(forward.gradient(t, weight), forward.loss(t, weight))


def loss_of(
    config: Config,
    data: Dataset,
    x: Float[Array, "*patterns inputs"],
    y: Int[Array, "*patterns"],
    weight: Float[ArrayLike, "#*patterns"],
    params: Params,
) -> Float[Array, ""]:
    """J of some patterns from `data`."""
    return _feed(config, data, x, params).loss(_targets(y, data), weight)


def mean_loss(config: Config, learner: Learner, data: Dataset) -> Float[Array, ""]:
    """The weighted mean of J over the rows; NaN if none has weight."""

    def of_chunk(
        weight: Float[Array, " chunk"], x: Float[Array, "chunk columns"], y: Int[Array, " chunk"]
    ) -> Float[Array, ""]:
        return loss_of(config, data, learner.patterns(data, x), y, weight, learner.params)

    return sum_rows(of_chunk, data, learner.params) / data.summed(data.weight.sum())


def sum_rows(of_chunk: Callable[..., T], data: Dataset, params: Params) -> T:
    """The sum of `of_chunk(weight, x, y)`, over chunks that suit the network."""
    chunk = _PADDED_ROWS_AT_ONCE if isinstance(data, Padded) else rows_at_once(params)
    n_rows = extent_of(data).n_rows
    sums = sum_chunks(of_chunk, data.weight, data.x, data.y, chunk=chunk, n_used=n_rows)
    return data.summed(sums)


def _feed(
    config: Config,
    data: Dataset,
    x: Float[Array, "*patterns inputs"],
    params: Params,
    dropout: Dropout | None = None,
) -> ForwardPass:
    n_classes = data.extent.n_classes if isinstance(data, Padded) else None
    return feed(params, x, config.activation, config.loss, n_classes, dropout)


def _targets(y: Int[Array, "*patterns"], data: Dataset) -> Float[Array, "*patterns classes"]:
    return jax.nn.one_hot(y, data.n_classes, dtype=real())
