"""A table of counts, most of which are 0, as a list of the others."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.platform import at_once

T = TypeVar("T")

Count = Int[Array, ""] | int

_ENTRIES_AT_ONCE = 2**13


@pytree
class Sparse:
    """Entries in any order. Padding has the value 0.

    Attributes:
        n_entries, n_columns: The true numbers, where there is padding.
        shape: The rows and columns, with their padding.
    """

    row: Int[Array, " entries"]
    column: Int[Array, " entries"]
    value: Float[Array, " entries"]
    n_entries: Count
    n_columns: Count
    shape: tuple[int, int] = static()


def as_sparse(x: "Sparse | Float[Array, 'rows columns']") -> Sparse:
    """Every cell of an array is an entry. One that is missing or negative counts as 0."""
    if isinstance(x, Sparse):
        return x
    n_rows, n_columns = x.shape
    row, column = (lax.broadcasted_iota(jnp.int32, x.shape, axis).ravel() for axis in (0, 1))
    return Sparse(
        row, column, jnp.where(x > 0, x, 0).ravel(), x.size, n_columns, (n_rows, n_columns)
    )


def fold_entries(step: Callable[[T, Array, Array, Array], T], state: T, x: Sparse) -> T:
    """Call `step(state, row, column, value)` on one chunk of the entries after another."""
    size = min(at_once(_ENTRIES_AT_ONCE), len(x.value))
    if not size:
        return state

    def one_chunk(number: Array, state: T) -> T:
        start = jnp.minimum(number * size, len(x.value) - size)
        row, column, value = (
            lax.dynamic_slice_in_dim(one, start, size) for one in (x.row, x.column, x.value)
        )
        is_new = start + jnp.arange(size) >= number * size
        return step(state, row, column, jnp.where(is_new, value, 0))

    return lax.fori_loop(0, (x.n_entries + size - 1) // size, one_chunk, state)
