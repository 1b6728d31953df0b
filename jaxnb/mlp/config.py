"""The options of a perceptron."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.options.checks import alternatives, check_integer
from jaxnb.core.options.declarations import (
    Check,
    Choice,
    Integer,
    Number,
    Options,
    OrFunction,
    Switch,
    option,
)
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import is_name_or_function
from jaxnb.kernels.precision import as_real
from jaxnb.mlp.layers import ACTIVATIONS, LOSSES, Activation

UNSAVED = "optax"  # what stands for an optax optimizer in a model file
MOST_HELD_OUT = 0.9
_ROWS_TO_SPARE_SOME = 1000
_LEARNING_RATES = {
    "minibatch": {"adam": 0.002, "sgd": 0.05},
    "stochastic": {"adam": 0.001, "sgd": 0.01},
    "batch": {"adam": 0.01, "sgd": 0.2},
    "online": {"adam": 0.002, "sgd": 0.02},
}


class _LayerSizes(Check):
    syntax = "Written as 64,32 or as none."

    def checked(self, name: str, value: Any) -> Any:
        sizes = tuple(value) if isinstance(value, Iterable) else (value,)
        for size in sizes:
            check_integer(name, size, 1)
        return sizes

    def parsed(self, text: str) -> object:
        sizes = map(super().parsed, text.replace(",", " ").split())
        return tuple(size for size in sizes if size)


class _Optimizer(Choice):
    """A name, an optax transformation, or a function that makes one."""

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value == UNSAVED:
            raise ValueError(
                "a model file cannot hold an optax optimizer; "
                "to train further, set the optimizer again"
            )
        is_transformation = hasattr(value, "init") and hasattr(value, "update")
        return value if is_transformation or callable(value) else super().checked(name, value)


class _Columns(Check):
    """All columns or none, or the numbers of some."""

    def checked(self, name: str, value: Any) -> Any:
        if not isinstance(value, Iterable):
            return value
        columns = tuple(value)
        for column in columns:
            check_integer(name, column, 0)
        return columns


class Config(Options):
    """The shape of a network, and how it is trained.

    Example:
        >>> mlp.Config(hidden_layer_sizes=[64, 32], activation="tanh").hidden_layer_sizes
        (64, 32)
    """

    hidden_layer_sizes: tuple[int, ...] = option(
        (128,),
        _LayerSizes(),
        "The units in each hidden layer. With no layer, the network is a linear classifier.",
        static=True,
    )
    activation: Activation = option(
        "relu",
        OrFunction(Choice(ACTIVATIONS)),
        f"Of the hidden units: {alternatives(ACTIVATIONS)}. In Python also a function, such as "
        "`jax.nn.gelu`, that acts on each unit alone.",
        static=True,
    )
    loss: str = option(
        "cross-entropy",
        Choice(LOSSES),
        '"cross-entropy" on softmax outputs, or "squared" error on outputs with the activation.',
        static=True,
    )
    protocol: str = option(
        "minibatch",
        Choice(_LEARNING_RATES),
        f"How the patterns are presented: {alternatives(_LEARNING_RATES)}.",
        static=True,
    )
    optimizer: Any = option(
        "adam",
        _Optimizer(("adam", "sgd")),
        '"adam", or "sgd" for the plain rule Δw = −η ∂J/∂w. In Python also an optax '
        "transformation, which brings its own learning rate, or a function such as "
        "`optax.rmsprop` that makes one from the learning rate.",
        static=True,
    )
    learning_rate: ArrayLike | Callable[[Array], ArrayLike] | None = option(
        None,
        OrFunction(Number(also=(None,))),
        "η. None picks one to suit the protocol and the optimizer. In Python also an optax "
        "schedule, which is given the number of updates so far.",
        static=is_name_or_function,
    )
    momentum: ArrayLike | None = option(
        0.0,
        Number(0, 1, also=(None,)),
        'For "sgd", the share of the last update that is repeated. None is 0, but is not traced.',
    )
    weight_decay: ArrayLike | None = option(
        None,
        Number(also=(None,)),
        "This much of each weight, but not of the biases, is added to its gradient. None takes "
        "8 / (classes · rows), counting at least 500 rows; or 0.0001 where more rows may come.",
    )
    batch_size: int | str = option(
        "auto",
        Integer(1, also=("auto",)),
        'The patterns in a minibatch; "auto" takes from 16 to 512, as the table grows.',
        static=True,
    )
    max_epochs: int = option(
        200, Integer(1), "The most passes over the rows. Online training makes one.", static=True
    )
    early_stopping: bool | str = option(
        "auto",
        Switch(also=("auto",)),
        "Whether to stop once the validation loss no longer falls, and restore the best weights. "
        f'"auto" does so given validation rows, or at least {_ROWS_TO_SPARE_SOME:,} rows.',
        static=True,
    )
    validation_fraction: float = option(
        0.1,
        Number(0.001, MOST_HELD_OUT),
        "The share of the rows that early stopping holds out, if it is given none.",
        static=True,
    )
    patience: int = option(
        20, Integer(1), "Early stopping waits this many epochs for a lower loss.", static=True
    )
    flag_holes: bool | tuple[int, ...] = option(
        True,
        _Columns(),
        "Whether columns get one more input that marks their missing values, or the numbers of "
        "those that do.",
        static=True,
        flag=False,
    )
    dropout: ArrayLike | None = option(
        None,
        Number(0, 0.99, also=(None,)),
        "The chance that a hidden unit is silenced, for each pattern in training. None is 0, but "
        "is not traced.",
    )

    def _overruled(self) -> dict[str, str]:
        overruled = {}
        if not isinstance(self.optimizer, str) and not callable(self.optimizer):
            overruled["learning_rate"] = "an optax optimizer that has its own"
        if self.optimizer != "sgd":
            overruled["momentum"] = f"any optimizer but {spelt('optimizer', 'sgd')}"
        if not self.hidden_layer_sizes:
            overruled["dropout"] = "no hidden layer"
        return overruled


def learning_rate_for(config: Config) -> Any:
    if config.learning_rate is not None:
        return config.learning_rate
    optimizer = "sgd" if config.optimizer == "sgd" else "adam"
    return _LEARNING_RATES[config.protocol][optimizer]


def for_chunks(config: Config) -> Config:
    """Where more rows may come, the default weight decay cannot follow their number."""
    return config if config.weight_decay is not None else replace(config, weight_decay=1e-4)


def default_weight_decay(rows: Int[Array, ""], n_classes: Int[ArrayLike, ""]) -> Float[Array, ""]:
    """A prior that more rows outweigh."""
    return as_real(8 / n_classes) / jnp.maximum(rows, 500)


def batch_size_for(config: Config, rows: int) -> int:
    """For "auto", a power of two near √rows."""
    if not isinstance(config.batch_size, str):
        return config.batch_size
    half_the_bits = ((rows - 1).bit_length() + 1) // 2
    return min(max(16, 2**half_the_bits), 512)


def stops_early(config: Config, rows: int, has_validation: bool) -> bool:
    if config.protocol == "online":
        return False
    if config.early_stopping == "auto":
        return has_validation or rows >= _ROWS_TO_SPARE_SOME
    return bool(config.early_stopping)


def most_epochs(config: Config) -> int:
    return 1 if config.protocol == "online" else config.max_epochs
