"""A trained network, and its predictions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real, Shaped

from jaxnb.core.conventions import row_kernel
from jaxnb.core.dataset import as_rows
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.precision import is_float
from jaxnb.mlp.inputs import Inputs
from jaxnb.mlp.layers import Activation, Params, responses

CURVES = ("loss_curve", "validation_curve")
_UNITS_AT_ONCE = 2**19
_LEAST_ROWS_AT_ONCE = 64


class _Curve:
    """A field that reads NaN where it has no value, and keeps −∞ there.

    A NaN among a Model's arrays would set off `jax_debug_nans` on every fit.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, model: object, owner: type) -> Any:
        if model is None:
            return self
        return _with(vars(model)[self.name], np.nan, where=lambda curve: curve == -np.inf)

    def __set__(self, model: object, curve: Any) -> None:
        vars(model)[self.name] = _with(curve, -np.inf, where=lambda curve: curve != curve)


def _with(curve: Any, value: float, where: Callable[[Any], Any]) -> Any:
    if not is_float(curve):
        return curve
    with jax.debug_nans(False):
        return (np if isinstance(curve, np.ndarray) else jnp).where(where(curve), value, curve)


@pytree
class Model:
    """A trained network.

    Attributes:
        params: The weights after `best_epoch`. Always finite.
        inputs: How a table's row becomes the network's inputs, by `inputs.encode(x)`.
        optimizer_state: The arrays of the optimizer's state, from which `update` goes on.
        loss_curve: The mean J of each epoch's patterns as they were presented; NaN from
            `n_epochs` on.
        validation_curve: The mean J of the validation rows after each epoch; NaN if there are none.
        n_epochs: How many epochs were run.
        best_epoch: The last sound epoch, or with early stopping the best. Counted from 1.
        diverged: Whether training stopped because the loss blew up. Lower the learning rate.
        activation: That of the Config.
        loss: That of the Config.

    Example:
        >>> model = mlp.fit(mlp.Config(), data, key)
        >>> int(model.n_epochs), bool(model.diverged)
        (200, False)
    """

    params: Params
    inputs: Inputs
    optimizer_state: tuple[Shaped[Array, "..."], ...]
    loss_curve: Float[Array, " epochs"]
    validation_curve: Float[Array, " epochs"]
    n_epochs: Int[Array, ""]
    best_epoch: Int[Array, ""]
    diverged: Bool[Array, ""]
    activation: Activation = static()
    loss: str = static()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty, unless this is a batch of models from `vmap`."""
        return np.shape(self.n_epochs)


for _name in CURVES:
    setattr(Model, _name, _Curve(_name))


@jax.jit
@row_kernel
def predict_proba(model: Model, x: Real[ArrayLike, "rows columns"]) -> Float[Array, "rows classes"]:
    """The softmax outputs; or under squared error, each output's share of their positive parts.

    Args:
        model: From `fit`.
        x: Rows, coded as in the Dataset. NaN is a missing value.

    Returns:
        Each class's probability.

    Example:
        >>> model = mlp.fit(mlp.Config(), data, key)
        >>> print(np.asarray(mlp.predict_proba(model, data.x[:1])).round(1))
        [[1. 0. 0.]]
    """
    return _outputs(model, x, in_logs=False)


@jax.jit
@row_kernel
def predict_log_proba(
    model: Model, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows classes"]:
    """The logarithm of `predict_proba`, which stays finite where a softmax output rounds to 0.

    Args:
        model: From `fit`.
        x: Rows, coded as in the Dataset. NaN is a missing value.

    Returns:
        ln P of each class.

    Example:
        >>> model = mlp.fit(mlp.Config(), data, key)
        >>> bool(np.isfinite(mlp.predict_log_proba(model, 100 * data.x)).all())
        True
    """
    return _outputs(model, x, in_logs=True)


def _outputs(
    model: Model, x: Real[ArrayLike, "rows columns"], in_logs: bool
) -> Float[Array, "rows classes"]:
    x = as_rows(x, len(model.inputs.n_levels))

    def shares(x: Float[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
        net, z, _ = responses(model.params, model.inputs.encode(x), model.activation, model.loss)[
            -1
        ]
        if in_logs and model.loss != "squared":
            return jax.nn.log_softmax(net)
        if model.loss == "squared":
            # The small second term keeps the outputs' order where none is positive.
            z = jnp.maximum(z, 0) + 1e-6 * jax.nn.softmax(z)
        z /= z.sum(1, keepdims=True)
        return jnp.log(z) if in_logs else z

    return map_chunks(shares, x, rows_at_once(model.params))


def rows_at_once(params: Params) -> int:
    """How many patterns to send through the network together."""
    units_per_row = sum(sum(layer.weights.shape) for layer in params)
    return max(_LEAST_ROWS_AT_ONCE, _UNITS_AT_ONCE // units_per_row)
