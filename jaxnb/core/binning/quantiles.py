"""Quantile bins for numeric columns. They use no labels, so all folds can share them.

Most bins hold equally many rows. But a rare class would be lost in such a bin, and it tends to lie
in a tail or beyond a gap. So bins shrink towards a column's ends, and where values are sparse.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Sharding
from jaxnb.core.statistics.sample import sample_rows
from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.loops import fold_chunks, map_chunks
from jaxnb.kernels.platform import STEPS_TOGETHER, by_platform
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.scans import running_sum, sum_over
from jaxnb.kernels.sorting import sort_columns, sort_present

MOST_BINS = 2**16 - 1
ALL_ROWS_SORTED = 2**16  # up to this many rows, a column of few values gets a bin for each
_SAMPLE_PER_BIN = 64
_STRETCHES = 16  # the central rows are all but a sixteenth at each end
_USUAL_BINS = 256  # with fewer, the shares below are smaller in proportion
_SHARE_OF_TAILS = 1 / 4
_SHARE_OF_GAPS = 1 / 8  # at most
_STEPS_OF_A_GAP = 64  # gaps are added up as whole numbers, which no platform rounds differently
_ROWS_OF_A_GLANCE = 2**10
_GROUPS = 2**8  # of rows, each of which adds its extremes to the sample
_CHUNKS_FUSED = 4
_SIGNS = (1, -1, 1, -1)
_EDGES_COMPARED = 32
_CELLS_AT_ONCE = 2**18


class Bins(NamedTuple):
    """Each value's bin, or `n_bins` if it is missing; and each bin's least and greatest value."""

    index: UInt[Array, "rows columns"]  # type: ignore[assignment]
    low: Float[Array, "bins columns"]
    high: Float[Array, "bins columns"]


def quantile_bins(
    x: Float[Array, "rows columns"],
    is_present: Bool[Array, " rows"],
    n_bins: int,
    sharding: Sharding | None = None,
    shares_its_sort: bool = False,
) -> Bins:
    """Each column's bins. In a large table, their edges come from a sample of the rows.

    An absent row moves no edge, but is put in a bin like any other. `shares_its_sort` suits a
    `vmap` over the present rows of one table, on one device.
    """
    present = jnp.where(is_present[:, None], x, jnp.nan)
    chunk = max(1, _CELLS_AT_ONCE // x.shape[1])
    if not _is_sampled(x, n_bins, sharding):
        everything = (
            present if sharding is None else lax.all_gather(present, sharding.axis, tiled=True)
        )
        ordered = sort_present(x, is_present) if shares_its_sort else sort_columns(everything)
        low, high = _bounds(ordered, n_bins)
        return Bins(map_chunks(partial(_bins_of, lax.cummax(high[:-1])), x, chunk), low, high)

    sample = sample_rows(present, is_present, _sample_size(n_bins), sharding)
    sample = jnp.concatenate([sample, _extremes(sample, present, sharding)])
    _, high = _bounds(sort_columns(sample), n_bins)
    in_chunks = partial(_bins_and_least_values, chunk=chunk)
    together = partial(_bins_and_least_values, chunk=chunk * STEPS_TOGETHER**2)
    edges = lax.cummax(high[:-1])
    index, low = by_platform(edges, x, is_present, cpu=in_chunks, accelerator=together)
    return Bins(index, low if sharding is None else lax.pmin(low, sharding.axis), high)


def _bins_of(
    edges: Float[Array, "edges columns"], values: Float[Array, "rows columns"]
) -> UInt[Array, "rows columns"]:
    bins = count_below(edges, values)
    return jnp.where(jnp.isnan(values), len(edges) + 1, bins).astype(jnp.uint16)


def _bins_and_least_values(
    edges: Float[Array, "edges columns"],
    x: Float[Array, "rows columns"],
    is_present: Bool[Array, " rows"],
    chunk: int,
) -> tuple[UInt[Array, "rows columns"], Float[Array, "edges+1 columns"]]:
    """An edge is the greatest value of its bin, but the sample may lack the least."""
    width = _width(edges)
    n_bins = len(edges) + 1

    def add_chunk(state: tuple[Array, Array], start: Array, size: int) -> tuple[Array, Array]:
        index, low = state
        values = lax.dynamic_slice_in_dim(x, start, size)
        is_missing = jnp.isnan(values)
        values = jnp.where(is_missing, jnp.inf, values)  # which lowers no bin's least value
        place = _places(edges, values)
        bins = jnp.where(is_missing, n_bins, place % width).astype(jnp.uint16)
        index = lax.dynamic_update_slice_in_dim(index, bins, start, 0)
        counts = lax.dynamic_slice_in_dim(is_present, start, size)[:, None]
        return index, low.at[place].min(jnp.where(counts, values, jnp.inf), **IN_BOUNDS)

    empty = (jnp.zeros(x.shape, jnp.uint16), jnp.full(x.shape[1] * width, jnp.inf, real()))
    index, low = fold_chunks(add_chunk, empty, len(x), chunk)
    return index, low.reshape(-1, width).T[:n_bins]


def count_below(
    edges: Float[Array, "edges columns"], values: Float[Array, "rows columns"]
) -> Int[Array, "rows columns"]:
    """How many of its column's ascending edges lie below each value: a faster `searchsorted`."""
    return (_places(edges, values) % _width(edges)).astype(jnp.int32)


def _width(edges: Float[Array, "edges columns"]) -> int:
    return 2 ** len(edges).bit_length()


def _places(
    edges: Float[Array, "edges columns"], values: Float[Array, "rows columns"]
) -> UInt[Array, "rows columns"]:
    """`count_below`, plus `_width` for each column before.

    It compares with a few edges, and then halves what is left.
    """
    width = _width(edges)
    n_edges, n_columns = edges.shape
    edges = jnp.pad(edges, ((0, width - n_edges), (0, 0)), constant_values=jnp.inf)
    span = max(width // _EDGES_COMPARED, 1)

    def halve(place: Array, step: Array) -> tuple[Array, None]:
        is_beyond = take(edges.T.ravel(), place + step - 1) < values
        return place + jnp.where(is_beyond, step, 0), None

    coarse = sum_over(lambda edge: (edge < values).astype(jnp.uint32), edges[span - 1 : -1 : span])
    start = jnp.arange(n_columns, dtype=jnp.uint32) * width + coarse * span
    steps = span >> jnp.arange(1, span.bit_length(), dtype=jnp.uint32)
    in_a_loop = partial(lax.scan, halve, start, steps)
    return by_platform(cpu=in_a_loop, accelerator=partial(in_a_loop, unroll=True))[0]


def _sample_size(n_bins: int) -> int:
    return max(_SAMPLE_PER_BIN * n_bins, ALL_ROWS_SORTED // 4)


def _is_sampled(x: Float[Array, "rows columns"], n_bins: int, sharding: Sharding | None) -> bool:
    n_rows = len(x) if sharding is None else sharding.n_rows
    return n_rows > max(_sample_size(n_bins), ALL_ROWS_SORTED)


def _extremes(
    sample: Float[Array, "sample columns"],
    x: Float[Array, "rows columns"],
    sharding: Sharding | None,
) -> Float[Array, "extremes columns"]:
    """What a sample would miss: values in the tails, or in its widest gap. NaN fills the rest.

    Rows are dealt into groups. Each gives its extremes, and what lies nearest the gap's middle.
    """
    middle = (_widest_gap(sample[:_ROWS_OF_A_GLANCE]) / 2).sum(0)

    def signed(rows: Float[Array, "*some columns"]) -> list[Float[Array, "*some columns"]]:
        """In four ways, each of which makes the value that it looks for the greatest."""
        is_present = ~jnp.isnan(rows)
        wanted = (is_present, is_present, rows <= middle, rows > middle)
        pairs = zip(wanted, _SIGNS, strict=True)
        return [jnp.where(is_wanted, sign * rows, -jnp.inf) for is_wanted, sign in pairs]

    def with_rows(found: list[Array], rows: Float[Array, "some columns"]) -> list[Array]:
        by_group = signed(rows.reshape(-1, *found[0].shape))
        pairs = zip(found, by_group, strict=True)
        return [jnp.where(new.max(0) > old, new.max(0), old) for old, new in pairs]

    n_chunks = len(x) // _GROUPS
    rest = jnp.pad(
        x[n_chunks * _GROUPS :], ((0, _GROUPS - len(x) % _GROUPS), (0, 0)), constant_values=jnp.nan
    )
    of_rest = with_rows([jnp.full((_GROUPS, x.shape[1]), -jnp.inf, x.dtype)] * 4, rest)

    def with_chunk(number: Int[Array, ""], found: list[Array]) -> list[Array]:
        return with_rows(found, lax.dynamic_slice_in_dim(x, number * _GROUPS, _GROUPS))

    of_groups = of_rest
    if n_chunks:
        of_groups = by_platform(
            cpu=lambda: lax.fori_loop(0, n_chunks, with_chunk, of_rest, unroll=_CHUNKS_FUSED),
            accelerator=lambda: with_rows(of_rest, x[: n_chunks * _GROUPS]),
        )
    found = jnp.stack(of_groups)
    if sharding is not None:
        first_group = lax.axis_index(sharding.axis) * (len(x) % _GROUPS)
        found = lax.pmax(jnp.roll(found, first_group, axis=1), sharding.axis)
    values = np.array(_SIGNS, np.float32)[:, None, None] * found
    return lax.collapse(jnp.where(found > -jnp.inf, values, jnp.nan), 0, 2)


def _widest_gap(x: Float[Array, "rows columns"]) -> Float[Array, "2 columns"]:
    """The values on its two sides; NaN unless it is wide beside the spread of the column."""
    column = jnp.arange(x.shape[1])
    ordered = sort_columns(x)
    n_present = (~jnp.isnan(ordered)).sum(0)
    margin = n_present // _STRETCHES**2
    position = jnp.arange(1, len(x))[:, None]
    is_inside = (position > margin) & (position < n_present - margin)
    gaps = jnp.where(is_inside, ordered[1:] - ordered[:-1], 0)
    ends = take(ordered, gaps.argmax(0) + np.arange(2)[:, None], column)
    return jnp.where(gaps.max(0) > _least_gap(ordered, n_present), ends, jnp.nan)


def _least_gap(
    ordered: Float[Array, " rows *columns"], n_present: Int[Array, "*columns"]
) -> Float[Array, "*columns"]:
    """A gap is wide if it is over an eighth of the range of the central rows."""
    stretch = n_present // _STRETCHES
    low, high = _at(ordered, jnp.stack([stretch, n_present - 1 - stretch]), n_present)
    return (high - low) / 8


def _at(
    ordered: Float[Array, " rows *columns"],
    position: Int[Array, " some *columns"],
    n_present: Int[Array, "*columns"],
) -> Float[Array, " some *columns"]:
    """The nearest value that is present."""
    position = jnp.clip(position, 0, jnp.maximum(n_present - 1, 0))
    return take(ordered, position, *map(jnp.arange, ordered.shape[1:]))


def _bounds(
    ordered: Float[Array, "rows columns"], n_bins: int
) -> tuple[Float[Array, "bins columns"], Float[Array, "bins columns"]]:
    """The least and the greatest value in each bin; +∞ and −∞ in an empty one."""
    n_columns = ordered.shape[1]
    n_present = (~jnp.isnan(ordered)).sum(0)
    bins = _bins_of_first_values(ordered, n_present, n_bins, otherwise=n_bins)
    cell = bins * n_columns + jnp.arange(n_columns, dtype=jnp.int32)
    beyond = jnp.full(n_bins * n_columns, jnp.inf, real())
    low = beyond.at[cell].min(ordered, **DROP)
    high = (-beyond).at[cell].max(ordered, **DROP)
    return low.reshape(n_bins, n_columns), high.reshape(n_bins, n_columns)


def _bins_of_first_values(
    ordered: Float[Array, " rows *columns"],
    n_present: Int[Array, "*columns"],
    n_bins: int,
    otherwise: int,
) -> Int[Array, " rows *columns"]:
    """The bin of each sorted value; `otherwise` where it repeats the last, or is missing."""
    position = lax.broadcasted_iota(np.int32, ordered.shape, 0)
    previous = lax.concatenate([jnp.full_like(ordered[:1], jnp.nan), ordered[:-1]], 0)
    is_new = (position < n_present) & (ordered != previous)
    gap = jnp.where(is_new & (position > 0), ordered - previous, 0)
    gap = jnp.where(gap > 0, jnp.minimum(gap / _least_gap(ordered, n_present), 1), 0)
    steps = (_STEPS_OF_A_GAP * gap).astype(jnp.int32)
    counts = running_sum(jnp.stack([is_new.astype(jnp.int32), steps], axis=1))
    rank = counts[:, 0] - 1
    n_distinct = rank[-1] + 1
    spare = min(n_bins / _USUAL_BINS, 1)

    # Half by rows and half by distinct values, so that one frequent value cannot waste most bins.
    evenly = (position / n_present + rank / n_distinct) / 2
    # The log-odds of a row's place rise as fast from the first row to the second as further in.
    log_odds = jnp.log((position + 0.5) / (n_present - position - 0.5))
    by_tails = (1 + log_odds / jnp.log(2.0 * n_present)) / 2
    progress = evenly + spare * _SHARE_OF_TAILS * (by_tails - evenly)
    # A wide gap takes a whole bin, as far as there are enough.
    for_gaps = counts[:, 1] / _STEPS_OF_A_GAP
    for_gaps *= jnp.minimum(ratio(as_real(_SHARE_OF_GAPS * n_bins), for_gaps[-1]), 1)
    by_quantile = (progress * (n_bins - for_gaps[-1]) + for_gaps).astype(jnp.int32)
    bins = jnp.where(n_distinct <= n_bins, rank, jnp.minimum(by_quantile, n_bins - 1))
    return jnp.where(is_new, bins, otherwise)
