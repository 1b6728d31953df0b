"""Loops over chunks of rows, which bound memory and keep a CPU in its cache."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Num, Shaped

from jaxnb.kernels.gathers import put, zeros_like
from jaxnb.kernels.precision import real

T = TypeVar("T")

ROWS_OF_A_PART = 2**21  # more are counted in parts, since float32 cannot count past 2^24
_ROWS_SUMMED_IN_A_ROW = 2**16
Count = Int[Array, ""] | int  # an array if the table is Padded


def when(condition: ArrayLike, then: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """`lax.cond`. If the condition is known already, only one branch is traced."""
    if isinstance(condition, bool | np.bool_):
        return then() if condition else otherwise()
    return lax.cond(condition, then, otherwise)


def repeat(times: ArrayLike, step: Callable[[Any, T], T], state: T) -> T:
    """`lax.fori_loop` from 0. A loop that is known to run once is no loop."""
    if isinstance(times, int) and times == 1:
        return step(0, state)
    return lax.fori_loop(0, times, step, state)


def fold_chunks(
    step: Callable[[T, Int[Array, ""], int], T],
    state: T,
    length: int,
    chunk: int,
    n_used: ArrayLike | None = None,
) -> T:
    """Call `step(state, start, size)` on chunks that cover `length` positions, or just `n_used`.

    The last chunk overlaps the one before, so that all have one size and nothing is padded: `step`
    must not mind seeing a position twice.
    """
    size = min(chunk, length)

    def one_chunk(number: Array, state: T) -> T:
        return step(state, jnp.minimum(number * size, length - size), size)

    return lax.fori_loop(0, _n_chunks(length if n_used is None else n_used, size), one_chunk, state)


def map_chunks(
    function: Callable[[Array], T],
    rows: Shaped[Array, "rows ..."],
    chunk: int,
    n_used: ArrayLike | None = None,
) -> T:
    """`function(rows)` for a function that treats each row alone, a chunk of rows at a time.

    Chunks beyond the first `n_used` rows are skipped, and give zeros.
    """
    if len(rows) <= chunk:
        return function(rows)
    function = jax.jit(function)  # traced once, though called twice
    shapes = jax.eval_shape(function, rows[:chunk])

    def step(results: T, start: Array, size: int) -> T:
        write = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(write, results, function(lax.dynamic_slice_in_dim(rows, start, size)))

    nothing = jax.tree.map(lambda one: jnp.zeros((len(rows), *one.shape[1:]), one.dtype), shapes)
    return fold_chunks(step, nothing, len(rows), chunk, n_used)


def sum_chunks(
    function: Callable[..., T],
    weight: Float[Array, " rows"],
    *arrays: Shaped[Array, "rows ..."],
    chunk: int,
    n_used: ArrayLike | None = None,
) -> T:
    """`function(weight, *arrays)` for a weighted sum over rows, a chunk of rows at a time.

    That bounds memory, and keeps rounding errors from building up. Rows beyond the first `n_used`
    must have no weight, and may be skipped.
    """
    if len(weight) <= chunk:
        return function(weight, *arrays)
    function = jax.jit(function)

    def step(number: Array, sums: T) -> T:
        start = jnp.minimum(number * chunk, len(weight) - chunk)
        is_new = start + jnp.arange(chunk) >= number * chunk
        weights = jnp.where(is_new, lax.dynamic_slice_in_dim(weight, start, chunk), 0)
        parts = (lax.dynamic_slice_in_dim(array, start, chunk) for array in arrays)
        return jax.tree.map(jnp.add, sums, apart(function(weights, *parts), len(weight)))

    shapes = jax.eval_shape(function, *(array[:chunk] for array in (weight, *arrays)))
    n_chunks = _n_chunks(len(weight) if n_used is None else n_used, chunk)
    return lax.fori_loop(0, n_chunks, step, zeros_like(shapes))


def apart(sums: T, n_rows: int) -> T:
    """A chunk's sums, which XLA would otherwise scatter straight into the running total."""
    return lax.optimization_barrier(sums) if n_rows > _ROWS_SUMMED_IN_A_ROW else sums


def _n_chunks(length: Any, chunk: int) -> Any:
    return (length + chunk - 1) // chunk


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
