"""A sample of a table's rows that takes no key, and is the same however they are sharded."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, Real, Shaped

from jaxnb.core.dataset import Sharding
from jaxnb.kernels.gathers import take
from jaxnb.kernels.platform import by_platform


def sampled(
    weight: Float[Array, " rows"], size: int
) -> tuple[Int[Array, " size"], Float[Array, " size"]]:
    """Numbers of this device's rows, and the weight that each stands for.

    They are all its rows that are present, if those fit; and else drawn in proportion to weight.
    """
    n_up_to = _laid_end_to_end(weight > 0)
    turn = jnp.arange(size, dtype=jnp.int32)
    every_row = _row_at(n_up_to, turn)
    own = jnp.where(turn < n_up_to[-1], take(weight, every_row), 0)
    all_fit = n_up_to[-1] <= size
    drawn = _drawn(weight, size)
    return jnp.where(all_fit, every_row, drawn), jnp.where(all_fit, own, weight.sum() / size)


def _drawn(weight: Shaped[Array, " rows"], size: int) -> Int[Array, " size"]:
    ends = _laid_end_to_end(weight)
    return _row_at(ends, _places(ends[-1], size))


def sample_rows(
    x: Float[Array, "rows columns"],
    weight: Shaped[Array, " rows"],
    size: int,
    sharding: Sharding | None,
) -> Float[Array, "size columns"]:
    """Rows from all devices, in proportion to their weight, which may be boolean."""
    if sharding is None:
        return take(x, _drawn(weight, size))
    ends = _laid_end_to_end(weight)
    of_devices = lax.all_gather(ends[-1], sharding.axis).cumsum(dtype=ends.dtype)
    place = _places(of_devices[-1], size)
    device = lax.axis_index(sharding.axis)
    rows = take(x, _row_at(ends, place - (of_devices[device] - ends[-1])))
    is_here = _row_at(of_devices, place) == device
    return lax.psum(jnp.where(is_here[:, None], rows, 0), sharding.axis)


def _laid_end_to_end(weight: Shaped[Array, " rows"]) -> Real[Array, " rows"]:
    return jnp.cumsum(weight, dtype=jnp.int32 if weight.dtype == bool else None)


def _places(total: Real[Array, ""], size: int) -> Real[Array, " size"]:
    """Multiples of the golden ratio spread evenly, and keep step with no cycle in the rows."""
    shares = ((np.arange(size) + 0.5) * (np.sqrt(5) - 1) / 2 % 1).astype(np.float32)
    return (shares * total).astype(total.dtype)


def _row_at(ends: Real[Array, " rows"], place: Real[Array, " size"]) -> Int[Array, " size"]:
    in_a_loop = partial(jnp.searchsorted, side="right")
    unrolled = partial(in_a_loop, method="scan_unrolled")  # a loop launches kernels at each turn
    row = by_platform(ends, place, cpu=in_a_loop, accelerator=unrolled)
    return jnp.minimum(row, len(ends) - 1).astype(jnp.int32)
