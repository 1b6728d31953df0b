"""The random order in which each node considers the columns, `max_features` to a round."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, UInt

from jaxnb.core.dataset import NO_COLUMN, Dataset
from jaxnb.core.pytree import pytree, static

_MOST_RANKED_IN_PAIRS = 512


@pytree
class Draw:
    """Which columns each node considers. That follows from the seed and the node's number."""

    seed: UInt[Array, ""]
    n_columns: int = static()

    def places(self, data: Dataset, node: Int[Array, " slots"]) -> Int[Array, "slots columns"]:
        """Each column's place in the order. Padding comes last."""
        is_real = data.extent.n_levels != NO_COLUMN
        column = (is_real.cumsum() - 1).astype(jnp.uint32)
        of_node = _scrambled(self.seed + _scrambled(node.astype(jnp.uint32)))
        lots = _scrambled(of_node[:, None] + column[None])  # no two of a node's are equal
        lots = jnp.where(is_real[None], lots, ~np.uint32(0))
        if len(column) > _MOST_RANKED_IN_PAIRS:
            return lots.argsort(1).argsort(1).astype(jnp.int32)
        return (lots[:, :, None] < lots[:, None]).sum(1, dtype=jnp.int32)


def seed_of(key: Array | None) -> UInt[Array, ""]:
    return jax.random.bits(jax.random.key(0) if key is None else key, (), jnp.uint32)


def _scrambled(number: UInt[Array, "*shape"]) -> UInt[Array, "*shape"]:
    """MurmurHash3's finaliser: one to one, and far cheaper than a key for each node."""
    number = (number ^ (number >> 16)) * np.uint32(0x85EBCA6B)
    number = (number ^ (number >> 13)) * np.uint32(0xC2B2AE35)
    return number ^ (number >> 16)
