"""Stable bucketing and sorting. On a CPU, a radix sort in JAX loops is ten times XLA's own."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.platform import by_platform
from jaxnb.kernels.scans import running_sum

_DIGIT_BITS = 8
_LEAST_FOR_RADIX = 2**13  # below this many rows, compiling it takes longer than XLA's sort runs
_LEAST_IN_A_LOOP = 192  # and below this many, XLA's runs as fast

Places = tuple[Int[Array, " items"], Int[Array, " buckets"]]


def take_places(
    bucket: Int[Array, " items"], next_place: Int[Array, " buckets"], stride: int
) -> Places:
    """Give each item, in turn, the next place of its bucket, `stride` after the last.

    Returns the items' places, and each bucket's next place after them.
    """
    cpu = partial(_places_one_by_one, stride=stride)
    accelerator = partial(_places_at_once, stride=stride)
    return by_platform(bucket, next_place, cpu=cpu, accelerator=accelerator)


def _places_one_by_one(
    bucket: Int[Array, " items"], next_place: Int[Array, " buckets"], stride: int = 1
) -> Places:
    def step(next_place: Array, bucket: Array) -> tuple[Array, Array]:
        # Write first and read back: using the value from before the write makes XLA copy the array
        # at every step.
        moved_on = lax.dynamic_slice(next_place, [bucket], [1]) + stride
        next_place = lax.dynamic_update_slice(next_place, moved_on, [bucket])
        return next_place, lax.dynamic_index_in_dim(next_place, bucket, keepdims=False) - stride

    next_place, places = lax.scan(step, next_place, bucket.astype(jnp.uint32))
    return places, next_place


def _places_at_once(
    bucket: Int[Array, " items"], next_place: Int[Array, " buckets"], stride: int = 1
) -> Places:
    sizes = jnp.zeros_like(next_place).at[bucket].add(1)
    order = jnp.argsort(bucket, stable=True)
    rank = jnp.zeros(len(bucket), jnp.int32).at[order].set(jnp.arange(len(bucket), dtype=jnp.int32))
    rank_in_bucket = rank - (jnp.cumsum(sizes) - sizes)[bucket]
    return next_place[bucket] + rank_in_bucket * stride, next_place + sizes * stride


def argsort_columns(
    x: Float[Array, "rows columns"], is_in_a_loop: bool = False
) -> Int[Array, "rows columns"]:
    """The rows in each column's ascending order; stable, with NaN last."""
    keys = _ordered_bits(x)
    if len(x) < (_LEAST_IN_A_LOOP if is_in_a_loop else _LEAST_FOR_RADIX):
        return _compare_sort(keys)
    return by_platform(keys, cpu=_radix_sort_each, accelerator=_compare_sort)


def sort_columns(x: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Each column ascending, with NaN last. XLA sorts a lone array of integers much the fastest."""
    keys = lax.sort(_ordered_bits(x).T, is_stable=False).T
    sign = ~(~keys.dtype.type(0) >> 1)
    return lax.bitcast_convert_type(jnp.where(keys >= sign, keys ^ sign, ~keys), x.dtype)


def sort_present(
    x: Float[Array, "rows columns"], is_present: Bool[Array, " rows"]
) -> Float[Array, "rows columns"]:
    """`sort_columns`, with NaN for each absent row. A `vmap` over `is_present` sorts only once."""
    order = argsort_columns(x)
    column = jnp.arange(x.shape[1], dtype=jnp.int32)
    is_kept = take(is_present, order)
    place = running_sum(is_kept.astype(jnp.int32)) - 1
    cell = jnp.where(is_kept, place * x.shape[1] + column, -1)
    blank = jnp.full(x.size, jnp.nan, x.dtype)
    return blank.at[cell].set(take(x, order, column), **DROP).reshape(x.shape)


def _ordered_bits(x: Float[Array, "rows columns"]) -> UInt[Array, "rows columns"]:
    """Unsigned integers in the order of the floats."""
    x = lax.optimization_barrier(x)  # XLA would take seconds to sort a constant while compiling
    unsigned = jnp.uint64 if x.dtype == jnp.float64 else jnp.uint32
    bits = lax.bitcast_convert_type(jnp.where(x == 0, 0, x), unsigned)
    ordered = jnp.where(x < 0, ~bits, bits | unsigned(1 << (8 * x.dtype.itemsize - 1)))
    return jnp.where(jnp.isnan(x), ~unsigned(0), ordered)


def _compare_sort(keys: UInt[Array, "rows columns"]) -> Int[Array, "rows columns"]:
    return jnp.argsort(keys, axis=0, stable=True).astype(jnp.int32)


def _radix_sort_each(keys: UInt[Array, "rows columns"]) -> Int[Array, "rows columns"]:
    return lax.map(_radix_sort, keys.T).T


def _radix_sort(keys: UInt[Array, " rows"]) -> Int[Array, " rows"]:
    def by_digit(order: Array, shift: Array) -> tuple[Array, None]:
        digit = ((take(keys, order) >> shift) & (2**_DIGIT_BITS - 1)).astype(jnp.int32)
        sizes = jnp.zeros(2**_DIGIT_BITS, jnp.int32).at[digit].add(1, **IN_BOUNDS)
        places, _ = _places_one_by_one(digit, jnp.cumsum(sizes) - sizes)
        return jnp.zeros_like(order).at[places].set(order, **IN_BOUNDS), None

    shifts = jnp.arange(0, 8 * keys.dtype.itemsize, _DIGIT_BITS, dtype=keys.dtype)
    return lax.scan(by_digit, jnp.arange(len(keys), dtype=jnp.int32), shifts)[0]
