"""Weighted counts."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Integer, Shaped

from jaxnb.kernels.gathers import DROP
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.precision import real

_ROWS_PER_BLOCK = 4096
_MOST_COMPARED = 2**16
_CELLS_AT_ONCE = 2**17


def weighted_counts(
    index: Integer[Array, " rows"], weight: Float[Array, " rows"], size: int
) -> Float[Array, " size"]:
    """The weight of the rows with each index; an index out of range counts nowhere.

    Blocks of rows are summed apart, since a single float32 sum drifts, and stops growing at 2^24.
    """
    if size * len(index) <= _MOST_COMPARED:  # which compiles to far fewer kernels
        return jnp.where(index == jnp.arange(size)[:, None], weight, 0).sum(1)
    rows_per_block = max(_ROWS_PER_BLOCK, size)
    n_blocks = len(index) // rows_per_block + 1
    block = jnp.arange(len(index)) // rows_per_block
    by_block = jnp.zeros((n_blocks, size), weight.dtype).at[block, index].add(weight, **DROP)
    return by_block.sum(0)


def count_cells(
    cells: Callable[[Shaped[Array, "chunk columns"]], Int[Array, "chunk cells_per_row"]],
    size: int,
    x: Shaped[Array, "rows columns"],
    weight: Float[Array, " rows"],
    n_used: ArrayLike | None = None,
) -> Float[Array, " size"]:
    """Add each row's weight to each of its `cells`; one beyond `size` counts nowhere.

    Rows beyond the first `n_used` must have no weight, and may be skipped.
    """

    def count_chunk(
        weight: Float[Array, " chunk"], x: Shaped[Array, "chunk columns"]
    ) -> Float[Array, " size"]:
        return jnp.zeros(size, real()).at[cells(x)].add(weight[:, None], **DROP)

    # Each chunk makes a table of its own, so it should have more values than the table has cells.
    values_at_once = max(_CELLS_AT_ONCE, 4 * size)
    chunk = values_at_once // x.shape[1] + 1
    return sum_chunks(count_chunk, weight, x, chunk=chunk, n_used=n_used)
