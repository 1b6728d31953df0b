"""Small array operations, in the forms that XLA runs fastest."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Inexact, Int, Num, Shaped

from jaxnb.core.platform import by_platform, on_accelerator

T = TypeVar("T")

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
ROWS_OF_A_PART = 2**21  # more are counted in parts, since float32 cannot count past 2^24
_MOST_UNROLLED = 32
_BLOCK = 16
_FEW = 256
_MOST_ON_ONE_THREAD = 2**11  # rows of a gather; more repay waking the other threads
_ROWS_SUMMED_IN_A_ROW = 2**16


def take(array: Shaped[ArrayLike, "..."], *index: Any) -> Shaped[Array, "..."]:
    """`array[index]`, for an index known to be in bounds. It traces faster than indexing does."""
    array = jnp.asarray(array)
    if not 0 < array.size < 2**31 or (len(index) == 1 and isinstance(index[0], int)):
        return array.at[index].get(**IN_BOUNDS)
    rest = array.shape[len(index) :]
    place = flat_index(array.shape, *index) if len(index) > 1 else jnp.asarray(index[0])
    axes = lax.GatherDimensionNumbers(tuple(range(place.ndim, place.ndim + len(rest))), (0,), (0,))
    flat = lax.collapse(array, 0, len(index))
    places = lax.expand_dims(place, [place.ndim])
    return lax.gather(flat, places, axes, (1, *rest), mode="promise_in_bounds")


def flat_index(shape: tuple[int, ...], *index: Any) -> Int[Array, "..."]:
    """One index in place of several, which XLA would first interleave, slowly."""
    flat = jnp.asarray(index[0], jnp.int32)
    for size, position in zip(shape[1:], index[1:], strict=False):
        flat = flat * size + jnp.asarray(position, jnp.int32)
    return flat


def own_kernel(function: Callable[[Array], T], nonnegative: Num[Array, "..."]) -> T:
    """`function(nonnegative)`, kept from fusing with what uses it.

    On a CPU, a fused gather stalls the arithmetic at each cache miss, and a fused reshape or
    reduction keeps it from being vectorised. Nothing fuses across a `cond` whose outcome XLA cannot
    know.
    """

    def never(array: Array) -> T:
        return zeros_like(jax.eval_shape(function, array))

    def unfused(array: Array) -> T:
        return lax.cond(array.ravel()[0] >= 0, function, never, array)

    return by_platform(nonnegative, cpu=unfused, accelerator=function)


def on_one_thread(
    gathered: Shaped[Array, " rows *rest"], index: Int[Array, "..."]
) -> Shaped[Array, " rows *rest"]:
    """`gathered`, which was taken from a large array at an index that is nowhere negative.

    On a CPU, XLA shares a gather among threads by the size of the array, however little it takes,
    and waking them costs more than the gather. It leaves alone one that writes in place.
    """
    if len(gathered) > _MOST_ON_ONE_THREAD:
        return gathered

    def in_place(gathered: Array, index: Array) -> Array:
        zero = (index.ravel()[0] < 0).astype(jnp.uint32)  # which XLA cannot know
        room = jnp.zeros((len(gathered) + 1, *gathered.shape[1:]), gathered.dtype)
        return lax.dynamic_update_slice_in_dim(room, gathered, zero, 0)[:-1]

    return by_platform(gathered, index, cpu=in_place, accelerator=lambda gathered, _: gathered)


def zeros_like(shapes: T) -> T:
    """Zeros for each array, or each description of one, in a pytree."""
    return jax.tree.map(lambda one: jnp.zeros(one.shape, one.dtype), shapes)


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


def select_columns(
    x: Shaped[Array, "rows columns"], columns: Sequence[int] | np.ndarray
) -> Shaped[Array, "rows selected"]:
    """`x[:, columns]` for ascending columns, without a copy if that is all of them."""
    if len(columns) in (0, x.shape[1]):
        return x[:, : len(columns)]
    return x[:, np.asarray(columns)]


def as_floats(values: Any) -> Inexact[Array, "..."]:
    """An array of floats; floats keep their precision."""
    values = jnp.asarray(values)
    return values if jnp.issubdtype(values.dtype, jnp.floating) else values.astype(float)


def sum_over(term: Callable[..., Array], *arrays: Shaped[Array, "terms ..."]) -> Num[Array, "..."]:
    """Σ term(a[i], b[i], ...) over a short first axis. Unrolled, it fuses into one loop."""
    if len(arrays[0]) > _MOST_UNROLLED or arrays[0].ndim == 1:
        return term(*arrays).sum(0)
    return reduce(lax.add, map(term, *map(jnp.unstack, arrays)))


def total(array: Num[Array, " terms *rest"]) -> Num[Array, "*rest"]:
    return sum_over(lambda term: term, array)


def ratio(above: Num[Array, "..."], below: Num[Array, "..."]) -> Float[Array, "..."]:
    """`above / below`, taking 0 / 0 as 0, with finite gradients."""
    return above / jnp.where(below > 0, below, 1)


def midpoint(lower: Float[Array, "*#shape"], upper: Float[Array, "*#shape"]) -> Float[Array, "..."]:
    """A threshold that separates the two even if they are adjacent floats, huge or infinite."""
    middle = lower / 2 + upper / 2
    return jnp.where((lower <= middle) & (middle < upper), middle, lower)


def first_best(
    scores: Float[Array, " candidates *rest"], tolerance: Float[Array, "..."]
) -> Int[Array, "*rest"]:
    """An argmax over the first axis, in which scores within `tolerance` of the best are tied."""
    index = lax.broadcasted_iota(jnp.int32, scores.shape, 0)
    return jnp.where(scores >= scores.max(0) - tolerance, index, len(scores) - 1).min(0)


def small_cumsum(values: Shaped[Array, " few"]) -> Int[Array, " few"]:
    """One small kernel, where `jnp.cumsum` compiles to several."""
    if len(values) > _FEW:
        return jnp.cumsum(values, dtype=jnp.int32)
    index = jnp.arange(len(values))
    return jnp.where(index[:, None] <= index, values[:, None], 0).sum(0, dtype=jnp.int32)


def count_reached(ends: Int[Array, " few"], index: Int[Array, " many"]) -> Int[Array, " many"]:
    """How many of the ascending `ends` each index has reached."""
    if len(ends) > 2 * _MOST_UNROLLED:
        return jnp.searchsorted(ends, index, side="right", method="scan_unrolled").astype(jnp.int32)
    # XLA would write out all the terms of a longer sum before it adds them.
    parts = jnp.split(ends, [_MOST_UNROLLED]) if len(ends) > _MOST_UNROLLED else [ends]
    return reduce(lax.add, ((index[None] >= part[:, None]).sum(0, jnp.int32) for part in parts))


def running_sum(values: Num[Array, " steps *rest"]) -> Num[Array, " steps *rest"]:
    """`cumsum` over the first axis. On a CPU a loop is five times faster."""

    def add_previous(step: Array, sums: Array) -> Array:
        step = step.astype(jnp.uint32)  # a signed index would be checked for wrapping round
        previous = lax.dynamic_index_in_dim(sums, step - 1, keepdims=False)
        own = lax.dynamic_index_in_dim(sums, step, keepdims=False)
        return lax.dynamic_update_index_in_dim(sums, previous + own, step, 0)

    def on_a_cpu(values: Array) -> Array:
        if len(values) == 1:
            return values
        return lax.fori_loop(1, len(values), add_previous, values)

    return by_platform(values, cpu=on_a_cpu, accelerator=lax.cumsum)


def sum_before_in_segment(
    values: Float[Array, " steps *rest"],
    within: Int[Array, " steps"],
    carried: Float[Array, "*rest"],
) -> Float[Array, " steps *rest"]:
    """For each step, the sum of the earlier values in its segment.

    It is summed in blocks, then across blocks, so that rounding errors do not build up.

    Args:
        values: Their number must be a multiple of 16.
        within: Each step's rank in its segment.
        carried: The sum so far of a segment that began before the first step.
    """
    if on_accelerator():
        return _segments_at_once(values, within, carried)

    within = within.reshape(-1, _BLOCK, 1)
    blocks = values.reshape(len(within), _BLOCK, -1)
    place = jnp.arange(_BLOCK)[:, None]
    in_reach = (place > place.T) & (place - place.T <= within)
    in_block = jnp.matmul(in_reach.astype(values.dtype), blocks, precision=lax.Precision.HIGHEST)

    from_before = within > place
    block_sums = in_block[:, -1] + blocks[:, -1]
    block = jnp.arange(len(within))[:, None]
    is_reached = (block > block.T) & (_BLOCK * (block - block.T - 1) < within[:, 0])
    before_block = jnp.matmul(
        is_reached.astype(values.dtype), block_sums, precision=lax.Precision.HIGHEST
    )
    began_earlier = within[:, 0] > _BLOCK * block
    before_block += jnp.where(began_earlier, carried.ravel(), 0)
    return (in_block + jnp.where(from_before, before_block[:, None], 0)).reshape(values.shape)


def _segments_at_once(
    values: Float[Array, " steps *rest"],
    within: Int[Array, " steps"],
    carried: Float[Array, "*rest"],
) -> Float[Array, " steps *rest"]:
    def join(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        earlier_sum, earlier_restarts = earlier
        later_sum, later_restarts = later
        joined = jnp.where(later_restarts, later_sum, earlier_sum + later_sum)
        return joined, earlier_restarts | later_restarts

    restarts = (within == 0).reshape(-1, *[1] * carried.ndim)
    previous = jnp.where(restarts, 0, jnp.concatenate([carried[None], values[:-1]]))
    return lax.associative_scan(join, (previous, restarts))[0]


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
