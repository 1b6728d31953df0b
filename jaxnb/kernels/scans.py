"""Sums, running sums and maxima along the first axis."""

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Num, Shaped

from jaxnb.kernels.gathers import take
from jaxnb.kernels.platform import by_platform

_MOST_UNROLLED = 32
_BLOCK = 16
_FEW = 256


def sum_over(term: Callable[..., Array], *arrays: Shaped[Array, "terms ..."]) -> Num[Array, "..."]:
    """Σ term(a[i], b[i], ...) over a short first axis. Unrolled, it fuses into one loop."""
    if len(arrays[0]) > _MOST_UNROLLED or arrays[0].ndim == 1:
        return term(*arrays).sum(0)
    return reduce(lax.add, map(term, *map(jnp.unstack, arrays)))


def total(array: Num[Array, " terms *rest"]) -> Num[Array, "*rest"]:
    return sum_over(lambda term: term, array)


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
    """For each step, the sum of the earlier values in its segment, which is a run of steps.

    It is summed in blocks, then across blocks, so that rounding errors do not build up.

    Args:
        values: Their number must be a multiple of 16.
        within: Each step's rank in its segment.
        carried: The sum so far of a segment that began before the first step.
    """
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


def exact_sum_before_in_segment(
    values: Int[Array, " steps *rest"], within: Int[Array, " steps"], carried: Int[Array, "*rest"]
) -> Int[Array, " steps *rest"]:
    """`sum_before_in_segment` of integers. A total that wraps round leaves differences right."""
    before = lax.cumsum(values) - values
    first = jnp.arange(len(within), dtype=within.dtype) - within
    began_earlier = (first < 0).reshape(-1, *[1] * carried.ndim)
    return before - jnp.where(began_earlier, -carried, take(before, jnp.maximum(first, 0)))
