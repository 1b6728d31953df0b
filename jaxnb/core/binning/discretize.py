"""Cutting a numeric column into intervals by Fayyad and Irani's MDL rule.

The cuts are chosen among the edges of shared bins, so a fold needs only its own histogram: its
class counts in those bins.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import midpoint, ratio
from jaxnb.core.binning.quantiles import Bins
from jaxnb.core.pytree import exportable
from jaxnb.core.statistics.information import entropy
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.gathers import at
from jaxnb.kernels.loops import repeat
from jaxnb.kernels.platform import on_accelerator
from jaxnb.kernels.scans import running_sum

_CUTS_AT_ONCE = 32
_COPIES_OF_A_HISTOGRAM = 8
_TIE_TOLERANCE = 2e-6  # as a share of the best gain


@exportable
class Grid(NamedTuple):
    """The bins of numeric columns, or of one.

    Attributes:
        edges: One fewer than the bins. A value falls in the first bin whose edge it does not
            exceed. Infinite where no values lie beyond.
        low: The least training value in the bin or after it.
        high: The greatest training value in the bin or before it.
    """

    edges: Float[Array, " edges *columns"]
    low: Float[Array, " edges+1 *columns"]
    high: Float[Array, " edges+1 *columns"]


def grid_of(bins: Bins) -> Grid:
    """Put each edge midway between the training values on its two sides."""
    low = lax.cummin(bins.low, reverse=True)
    high = lax.cummax(bins.high)
    has_values_beyond = low[1:] < jnp.inf
    edges = jnp.where(has_values_beyond, midpoint(high[:-1], low[1:]), jnp.inf)
    return Grid(edges, low, high)


def intervals_of_columns(
    histograms: Float[Array, "columns bins classes"], grid: Grid, price: ArrayLike = 1.0
) -> Int[Array, "columns bins"]:
    """`intervals_of` each column. On a CPU they take turns, so none waits for another's cuts."""
    of_one = partial(in_groups, intervals_of, n_bytes=_bytes_of_cutting)
    price = jnp.asarray(price, histograms.dtype)
    return jax.vmap(of_one, (0, 1, 1, None))(histograms, grid.low, grid.high, price)


def _bytes_of_cutting(histogram: Float[Array, "bins classes"], *_: object) -> int:
    return _COPIES_OF_A_HISTOGRAM * histogram.nbytes


class _Cutting(NamedTuple):
    """The interval of each bin so far. Those before the bin `start` will not be cut again."""

    interval: Int[Array, " bins"]
    start: Int[Array, ""]


def intervals_of(
    histogram: Float[Array, "bins classes"],
    low: Float[Array, " bins"],
    high: Float[Array, " bins"],
    price: ArrayLike = 1.0,
) -> Int[Array, " bins"]:
    """The number of each bin's interval. A cut must save `price` times its description length.

    The rule is recursive. Here each step cuts the first open interval, or closes it.
    """
    n_bins = len(histogram)
    index = np.arange(n_bins, dtype=np.int32)
    occupied = histogram.sum(1) > 0
    limit = _last(occupied) + 1
    counts_before = lax.pad(running_sum(histogram), histogram.dtype.type(0), [(1, 0, 0), (0, 0, 0)])

    def cut_or_close(state: _Cutting) -> _Cutting:
        is_later = state.interval > at(state.interval, state.start)
        next_start = _first(is_later)
        end = lax.select(next_start > 0, next_start, limit)
        best, pays = _best_cut(counts_before, occupied, state.start, end, price)

        # A cut belongs midway between two values: empty bins past that join the next interval.
        previous = _last(occupied & (index < best))
        middle = midpoint(at(high, previous), at(low, best))
        is_beyond = (index >= best) | ((index > previous) & (low > middle))
        return _Cutting(state.interval + (pays & is_beyond), lax.select(pays, state.start, end))

    uncut = _Cutting(jnp.zeros_like(histogram, np.int32, n_bins), jnp.zeros_like(limit))
    return lax.while_loop(lambda state: state.start < limit, cut_or_close, uncut).interval


def _first(mask: Bool[Array, " bins"]) -> Int[Array, ""]:
    return lax.argmax(mask, 0, np.int32)


def _last(mask: Bool[Array, " bins"]) -> Int[Array, ""]:
    return len(mask) - 1 - _first(lax.rev(mask, [0]))


def _best_cut(
    counts_before: Float[Array, "bins_and_end classes"],
    occupied: Bool[Array, " bins_and_end-1"],
    start: Int[Array, ""],
    end: Int[Array, ""],
    price: ArrayLike,
) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """The bin before which an interval is best cut, the first on a tie; and whether that pays."""
    n_bins = len(occupied)
    chunk = n_bins if on_accelerator() else min(_CUTS_AT_ONCE, n_bins)
    rounding_error = 1e-6 * counts_before[-1]
    at_start = at(counts_before, start)
    at_end = at(counts_before, end)

    def try_cuts(number: Int[Array, ""], found: Float[Array, "2 bins"]) -> Float[Array, "2 bins"]:
        first = lax.min(start + number * chunk, np.int32(n_bins - chunk))
        at_cut = lax.dynamic_slice_in_dim(counts_before, first, chunk, allow_negative_indices=False)
        parts = jnp.concatenate([(at_end - at_start)[None], at_cut - at_start, at_end - at_cut])
        tried = jnp.stack(_gain_and_cost(jnp.where(parts > rounding_error, parts, 0)))
        return lax.dynamic_update_slice_in_dim(found, tried, first, 1, allow_negative_indices=False)

    n_chunks = 1 if chunk == n_bins else lax.div(end - start + (chunk - 1), np.int32(chunk))
    nothing = jnp.full_like(counts_before, -jnp.inf, shape=(2, n_bins))
    gain, cost = repeat(n_chunks, try_cuts, nothing)
    gain = jnp.where(occupied, gain, -jnp.inf)
    best = _first(gain >= gain.max() * (1 - _TIE_TOLERANCE))
    return best, at(gain > price * cost, best)


def _gain_and_cost(
    parts: Float[Array, "parts classes"],
) -> tuple[Float[Array, " cuts"], Float[Array, " cuts"]]:
    """N · gain, and the ln(N − 1) + ln(3^k − 2) − (k H − k₁ H₁ − k₂ H₂) that it must exceed.

    N is the weight, H the entropy, and k the number of classes that are present. `parts` has the
    counts of the interval, then those to the left of each cut, and then those to the right.
    """
    sizes = [1, len(parts) // 2, len(parts) // 2]
    n, n_left, n_right = lax.split(parts.sum(1), sizes)
    h, h_left, h_right = lax.split(jax.vmap(entropy)(parts), sizes)
    k, k_left, k_right = lax.split((parts > 0).sum(1, dtype=parts.dtype), sizes)

    gain = n_left * (h - h_left) + n_right * (h - h_right)
    gain = jnp.where((n_left > 0) & (n_right > 0), gain, -jnp.inf)

    cost_of_position = jnp.log(jnp.maximum(n - 1, 1))
    # ln(3^k − 2), in a form that cannot overflow.
    cost_of_classes = k * math.log(3) + jnp.log1p(-2 * 3.0 ** -jnp.maximum(k, 1))
    saved_on_codes = k * h - k_left * h_left - k_right * h_right
    cost = cost_of_position + cost_of_classes - saved_on_codes
    rounding_error = 1e-6 * ratio(n, k)
    return gain, jnp.maximum(cost, rounding_error)
