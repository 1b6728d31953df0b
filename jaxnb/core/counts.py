"""Weighted counts."""

from typing import Annotated

import jax.numpy as jnp
from jax import Array

_ROWS_PER_BLOCK = 4096


def weighted_counts(
    index: Annotated[Array, "int rows"], weight: Annotated[Array, "rows"], size: int
) -> Annotated[Array, "size"]:
    """The weight of the rows with each index; an index out of range counts nowhere.

    Blocks of rows are summed apart, since a single float32 sum drifts, and stops growing at 2^24.
    """
    block = jnp.arange(len(index)) // max(_ROWS_PER_BLOCK, size)
    blocks = jnp.zeros((len(index) // max(_ROWS_PER_BLOCK, size) + 1, size), weight.dtype)
    return blocks.at[block, index].add(weight, mode="drop", wrap_negative_indices=False).sum(0)
