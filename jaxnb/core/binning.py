"""Quantile bins for numeric columns. They use no labels or weights, so all folds can share them."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnb.core.arrays import DROP, IN_BOUNDS, fold_chunks, running_sum, take
from jaxnb.core.dataset import Spread
from jaxnb.core.platform import at_once
from jaxnb.core.sorting import argsort_columns

MOST_BINS = 2**16 - 1
ALL_ROWS_SORTED = 2**16  # up to this many rows, a column with at most n_bins values gets a bin for each
_SAMPLE_PER_BIN = 64
_CELLS_AT_ONCE = 2**18


class Bins(NamedTuple):
    """Each value's bin, with `n_bins` for a hole, and the least and greatest value that fell in each bin."""

    index: Annotated[Array, "uint16 rows columns"]  # type: ignore[assignment]
    low: Annotated[Array, "bins columns"]
    high: Annotated[Array, "bins columns"]


def quantile_bins(x: Annotated[Array, "rows columns"], n_bins: int, spread: Spread | None = None) -> Bins:
    rows, columns = x.shape
    edges = _upper_edges(_sample(x, n_bins, spread), n_bins)

    def add_chunk(bins: Bins, start: Array, size: int) -> Bins:
        values = lax.dynamic_slice_in_dim(x, start, size)
        index = jnp.where(jnp.isnan(values), n_bins, count_below(edges, values))
        cell = index * columns + jnp.arange(columns)
        return Bins(
            lax.dynamic_update_slice_in_dim(bins.index, index.astype(jnp.uint16), start, 0),
            bins.low.at[cell].min(values, **IN_BOUNDS),
            bins.high.at[cell].max(values, **IN_BOUNDS),
        )

    unbounded = jnp.full((n_bins + 1) * columns, jnp.inf, jnp.float32)
    empty = Bins(jnp.zeros(x.shape, jnp.uint16), unbounded, -unbounded)
    index, low, high = fold_chunks(add_chunk, empty, rows, max(1, at_once(_CELLS_AT_ONCE) // columns))
    if spread is not None:
        low, high = lax.pmin(low, spread.axis), lax.pmax(high, spread.axis)
    return Bins(index, low.reshape(-1, columns)[:n_bins], high.reshape(-1, columns)[:n_bins])


def count_below(
    edges: Annotated[Array, "edges columns"], values: Annotated[Array, "rows columns"]
) -> Annotated[Array, "int32 rows columns"]:
    """How many of its column's ascending edges lie below each value: `searchsorted`, five times faster."""
    n_edges, columns = edges.shape
    width = 2 ** n_edges.bit_length()
    flat = jnp.pad(edges, ((0, width - n_edges), (0, 0)), constant_values=jnp.inf).T.ravel()

    def halve(count: Array, step: Array) -> tuple[Array, None]:
        return count + jnp.where(take(flat, count + step - 1) < values, step, 0), None

    start = jnp.broadcast_to(jnp.arange(columns, dtype=jnp.int32) * width, values.shape)
    steps = width >> jnp.arange(1, n_edges.bit_length() + 1, dtype=jnp.int32)
    return lax.scan(halve, start, steps)[0] - start


def _sample(
    x: Annotated[Array, "rows columns"], n_bins: int, spread: Spread | None
) -> Annotated[Array, "sample columns"]:
    """The same rows, however they are sharded."""
    size, rows = max(_SAMPLE_PER_BIN * n_bins, ALL_ROWS_SORTED // 4), len(x) if spread is None else spread.n_rows
    if rows <= max(size, ALL_ROWS_SORTED):
        return x if spread is None else lax.all_gather(x, spread.axis, tiled=True)
    # Multiples of the golden ratio spread evenly, and unlike a fixed stride they never fall in step with a cycle.
    chosen = (np.arange(size) * (np.sqrt(5) - 1) / 2 % 1 * rows).astype(np.int64)
    if spread is None:
        return x[chosen.astype(np.int32)]
    device, row = (part.astype(np.int32) for part in np.divmod(chosen, len(x)))
    return lax.psum(jnp.where((device == lax.axis_index(spread.axis))[:, None], x[row], 0), spread.axis)


def _upper_edges(x: Annotated[Array, "rows columns"], n_bins: int) -> Annotated[Array, "bins-1 columns"]:
    """The greatest value of each bin but the last."""
    column = jnp.arange(x.shape[1])
    ordered = take(x, argsort_columns(x), column)
    present = ~jnp.isnan(ordered)
    position = jnp.arange(len(x))[:, None]
    is_new = present & ((position == 0) | (ordered != jnp.roll(ordered, 1, axis=0)))
    rank = running_sum(is_new.astype(jnp.int32)) - 1
    n_distinct = rank[-1] + 1
    # Half by rows and half by distinct values: plain quantiles, unless one frequent value would waste most bins.
    progress = (position / present.sum(0) + rank / n_distinct) / 2
    index = jnp.where(n_distinct <= n_bins, rank, (progress * n_bins).astype(jnp.int32))
    edges = jnp.full((n_bins - 1, x.shape[1]), -jnp.inf, jnp.float32)
    return lax.cummax(edges.at[jnp.where(is_new, index, n_bins), column].max(ordered, **DROP))
