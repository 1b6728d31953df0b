"""Work that is done for each column: all at once, or one by one so as to skip the padding."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Int, Num, Shaped

from jaxnb.core.precision import real

T = TypeVar("T")

Count = Int[Array, ""] | int  # an array if the table is Padded


def at(array: Shaped[ArrayLike, "..."], index: Any, axis: int = 0) -> Shaped[Array, "..."]:
    """One slice along an axis, in fewer operations than indexing takes."""
    operand: Any = array
    return lax.dynamic_index_in_dim(operand, index, axis, False, allow_negative_indices=False)


def put(
    array: Shaped[Array, "..."], index: Any, value: Shaped[Array, "..."], axis: int = 0
) -> Shaped[Array, "..."]:
    """With another slice `at` the index."""
    return lax.dynamic_update_index_in_dim(array, value, index, axis, allow_negative_indices=False)


def map_columns(
    function: Callable[[Int[Array, ""]], T], n_columns: int, n_used: Count, axis: int = 0
) -> T:
    """`function(column)` of the first `n_used` columns, and zeros for the others, along `axis`."""
    if isinstance(n_used, int):
        return jax.vmap(function, out_axes=axis)(lax.iota(np.int32, n_columns))
    function = jax.jit(function)  # traced once, though called twice

    def room_for(one: jax.ShapeDtypeStruct) -> Shaped[Array, "..."]:
        return lax.full((*one.shape[:axis], n_columns, *one.shape[axis:]), 0, one.dtype)

    def step(column: Int[Array, ""], results: T) -> T:
        return jax.tree.map(lambda all, one: put(all, column, one, axis), results, function(column))

    nothing = jax.tree.map(room_for, jax.eval_shape(function, np.int32(0)))
    return lax.fori_loop(np.int32(0), n_used, step, nothing)


def sum_columns(
    function: Callable[[Int[Array, ""]], Num[Array, "..."]], n_used: Count, shape: tuple[int, ...]
) -> Num[Array, "..."]:
    """Σ `function(column)`, which has this shape, over the first `n_used` columns."""
    if isinstance(n_used, int):
        return map_columns(function, n_used, n_used).sum(0)
    nothing = jnp.zeros(shape, real())
    return lax.fori_loop(0, n_used, lambda column, sums: sums + function(column), nothing)
