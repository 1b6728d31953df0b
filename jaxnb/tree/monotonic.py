"""Monotonic constraints. The splitters refuse a split whose sides are in the wrong order; here each
side's descendants are kept on their side of the midpoint.
"""

from numbers import Integral
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.kernels.gathers import take
from jaxnb.tree.config import Config
from jaxnb.tree.model import Model
from jaxnb.tree.paths import along_paths


def directions_for(config: Config, data: Dataset) -> Int[Any, " columns"] | None:
    if config.monotonic is None:
        return None
    option = spelt("monotonic")
    n_columns = len(data.n_levels)
    directions = np.zeros(n_columns, np.int32)
    for column, sign in dict(config.monotonic).items():
        if not isinstance(column, Integral) or not 0 <= int(column) < n_columns:
            raise ValueError(f"{option} takes column numbers below {n_columns}, not {column!r}")
        if data.n_levels[column]:
            raise ValueError(f"{option} needs numeric columns, and column {column} is nominal")
        directions[int(column)] = sign
    return directions


def shares_in_order(
    model: Model, shares: Float[Array, "nodes classes"]
) -> Float[Array, "nodes classes"]:
    """The shares of two classes, held monotonic. Any further classes are padding."""
    if model.monotonic is None:
        return shares
    second = in_order(model, shares[:, 1])
    return jnp.zeros_like(shares).at[:, :2].set(jnp.stack([1 - second, second], axis=1))


def in_order(model: Model, response: Float[Array, " nodes"]) -> Float[Array, " nodes"]:
    """Each node's response, within the bounds that the splits above it set.

    The bounds hold for inner nodes too, so any pruning keeps the tree monotonic.
    """
    assert model.monotonic is not None
    nodes = model.nodes
    splits = nodes.splits
    node = jnp.arange(len(response), dtype=jnp.int32)
    direction = take(model.monotonic, jnp.maximum(splits.column[:, 0], 0))
    if splits.on_missing is not None:
        direction = jnp.where(splits.on_missing[:, 0], 0, direction)
    first = take(nodes.first_child, nodes.parent)
    side = jnp.where(node == first, -1, 1) * take(direction, nodes.parent)
    side = jnp.where(nodes.in_use & (node > 0), side, 0)

    second = jnp.minimum(first + 1, len(node) - 1)
    middle = (take(response, first) + take(response, second)) / 2
    least = jnp.where(side > 0, middle, -jnp.inf)
    most = jnp.where(side < 0, middle, jnp.inf)

    def within(own: Float[Array, "nodes 2"], above: Float[Array, "nodes 2"]) -> Array:
        return jnp.clip(own, above[:, :1], above[:, 1:])

    bounds = along_paths(within, jnp.stack([least, most], axis=1), nodes.parent)
    return jnp.clip(response, bounds[:, 0], bounds[:, 1])
