"""Loops over chunks of rows, which bound memory and keep a CPU in its cache."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Shaped

from jaxnb.kernels.batching import map_in_groups
from jaxnb.kernels.gathers import put, take, zeros_like
from jaxnb.kernels.platform import STEPS_TOGETHER, by_platform

T = TypeVar("T")

ROWS_OF_A_PART = 2**21  # more are counted in parts, since float32 cannot count past 2^24
_ROWS_SUMMED_IN_A_ROW = 2**16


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

    `chunk` is the size that suits a CPU, which skips the chunks beyond the first `n_used` rows and
    gives zeros for them. An accelerator vmaps over several chunks.
    """
    if len(rows) <= chunk:
        return function(rows)
    function = jax.jit(function)  # traced once, though called several times

    def step(results: T, start: Array, size: int) -> T:
        write = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(write, results, function(lax.dynamic_slice_in_dim(rows, start, size)))

    def one_by_one() -> T:
        shapes = jax.eval_shape(function, rows[:chunk])
        zeros = jax.tree.map(lambda one: jnp.zeros((len(rows), *one.shape[1:]), one.dtype), shapes)
        return fold_chunks(step, zeros, len(rows), chunk, n_used)

    def of_chunk(number: Array) -> T:
        row = number * chunk + jnp.arange(chunk, dtype=jnp.int32)
        return function(take(rows, jnp.minimum(row, len(rows) - 1)))

    def together() -> T:
        results = map_in_groups(of_chunk, _n_chunks(len(rows), chunk), STEPS_TOGETHER)
        return jax.tree.map(lambda result: lax.collapse(result, 0, 2)[: len(rows)], results)

    return by_platform(cpu=one_by_one, accelerator=together)


def sum_chunks(
    function: Callable[..., T],
    weight: Float[Array, " rows"],
    *arrays: Shaped[Array, "rows ..."],
    chunk: int,
    n_used: ArrayLike | None = None,
) -> T:
    """`function(weight, *arrays)` for a weighted sum over rows, a chunk of rows at a time.

    That bounds memory, and keeps rounding errors from building up. `chunk` is as in `map_chunks`.
    Rows beyond the first `n_used` must have no weight, and may be skipped.
    """
    if len(weight) <= chunk:
        return function(weight, *arrays)
    function = jax.jit(function)  # traced once, though called several times
    zeros = zeros_like(jax.eval_shape(function, *(array[:chunk] for array in (weight, *arrays))))

    def of_chunk(number: Array) -> T:
        start = jnp.minimum(number * chunk, len(weight) - chunk)
        is_new = start + jnp.arange(chunk) >= number * chunk
        weights = jnp.where(is_new, lax.dynamic_slice_in_dim(weight, start, chunk), 0)
        return function(weights, *(lax.dynamic_slice_in_dim(one, start, chunk) for one in arrays))

    def one_by_one() -> T:
        def add(number: Array, sums: T) -> T:
            return jax.tree.map(jnp.add, sums, apart(of_chunk(number), len(weight)))

        n_chunks = _n_chunks(len(weight) if n_used is None else n_used, chunk)
        return lax.fori_loop(0, n_chunks, add, zeros)

    def together() -> T:
        n_steps = _n_chunks(len(weight), STEPS_TOGETHER * chunk)
        size = _n_chunks(len(weight), n_steps * chunk)

        def add(step: Array, sums: T) -> T:
            of_each = jax.vmap(of_chunk)(step * size + jnp.arange(size, dtype=jnp.int32))
            return jax.tree.map(lambda old, new: old + new.sum(0), sums, of_each)

        return repeat(n_steps, add, zeros)

    return by_platform(cpu=one_by_one, accelerator=together)


def apart(sums: T, n_rows: int) -> T:
    """A chunk's sums, which XLA would otherwise scatter straight into the running total."""
    return lax.optimization_barrier(sums) if n_rows > _ROWS_SUMMED_IN_A_ROW else sums


def _n_chunks(length: Any, chunk: int) -> Any:
    return (length + chunk - 1) // chunk


def map_first(function: Callable[[Int[Array, ""]], T], length: int, n_used: ArrayLike) -> T:
    """`function` of the first `n_used` numbers, one after another, and zeros for the rest."""
    function = jax.jit(function)  # traced once, though called twice
    shapes = jax.eval_shape(function, np.int32(0))

    def step(number: Int[Array, ""], results: T) -> T:
        return jax.tree.map(lambda all, one: put(all, number, one), results, function(number))

    zeros = jax.tree.map(lambda one: jnp.zeros((length, *one.shape), one.dtype), shapes)
    return lax.fori_loop(np.int32(0), n_used, step, zeros)
