"""One flat table for all columns, with a cell for each level or bin.

So memory follows the levels that exist, and not the columns times the most levels of any.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real, Shaped, UInt

from jaxnb.core.binning.discretize import Grid, grid_of, intervals_of_columns
from jaxnb.core.binning.quantiles import count_below, quantile_bins
from jaxnb.core.dataset import Dataset, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import IN_BOUNDS, select_columns, take
from jaxnb.kernels.loops import map_chunks, sum_chunks
from jaxnb.kernels.precision import real

T = TypeVar("T")

_CELLS_AT_ONCE = 2**18
_COUNTS_AT_ONCE = 2**17
_WIDTHS_TOGETHER = 8  # columns whose widths are within this factor may be padded to one


class Rows(NamedTuple):
    """Each value's cell, and the values of the Gaussian columns."""

    cells: UInt[Array, "rows columns"]
    values: Float[Array, "rows gaussian_columns"]


@pytree
class Layout:
    """Which cell stands for which level or bin.

    The numeric columns' cells come first; a Gaussian column has one. After the last cell is one
    for all missing values.

    Attributes:
        grid: The bins of the numeric columns; None if they are Gaussian, or there are none.
        n_levels: For each column, its number of levels, or 0 if it is numeric.
    """

    grid: Grid | None
    n_levels: tuple[int, ...] = static()

    @property
    def numeric(self) -> Int[np.ndarray, " numeric_columns"]:
        """The numbers of the numeric columns."""
        return np.flatnonzero(np.equal(self.n_levels, 0))

    @property
    def gaussian(self) -> Int[np.ndarray, " gaussian_columns"]:
        """The numeric columns, unless they are binned."""
        return self.numeric if self.grid is None else self.numeric[:0]

    @property
    def n_bins(self) -> int:
        """How many cells a numeric column has."""
        return 1 if self.grid is None else self.grid.edges.shape[-2] + 1

    @property
    def widths(self) -> Int[np.ndarray, " columns"]:
        """How many cells each column has."""
        return np.where(self.n_levels, self.n_levels, self.n_bins).astype(np.int32)

    @property
    def column_of_cell(self) -> Int[np.ndarray, " cells"]:
        return np.repeat(self._numeric_first, self.widths[self._numeric_first])

    @property
    def first_cell(self) -> Int[np.ndarray, " columns"]:
        widths = self.widths[self._numeric_first]
        first = np.empty_like(widths)
        first[self._numeric_first] = np.cumsum(widths) - widths
        return first

    @property
    def n_cells(self) -> int:
        """Without the cell of the missing values, whose number this is."""
        return int(self.widths.sum())

    @property
    def within_column(self) -> Int[np.ndarray, " cells"]:
        """The number of each cell's level or bin."""
        return np.arange(self.n_cells, dtype=np.int32) - self.first_cell[self.column_of_cell]

    def traced_within_column(self) -> Int[Array, " cells"]:
        """`within_column`, computed in the program: a large constant takes minutes to compile."""
        widths = self.widths[self._numeric_first]
        n_alike = int((widths == widths[0]).cumprod().sum())
        alike = lax.broadcasted_iota(jnp.int32, (n_alike, int(widths[0])), 1).ravel()
        return jnp.concatenate([alike, self.within_column[len(alike) :]])

    @property
    def _numeric_first(self) -> Int[np.ndarray, " columns"]:
        return np.argsort(np.not_equal(self.n_levels, 0), kind="stable").astype(np.int32)

    @property
    def levels(self) -> Int[np.ndarray, " columns"]:
        """`n_levels` as an array."""
        return np.array(self.n_levels, np.int32)

    def rows(self, x: Float[Array, "rows columns"]) -> Rows:
        """Look up each value's cell."""
        chunk = len(x) if self.grid is None else max(1, _CELLS_AT_ONCE // x.shape[1])
        cells = map_chunks(self._cells, x, chunk)
        return Rows(cells, select_columns(x, self.gaussian))

    def count(
        self,
        cells: UInt[Array, "rows columns"],
        group: Int[Array, " rows"],
        weight: Float[Array, " rows"],
        n_groups: int,
    ) -> Float[Array, "groups cells"]:
        """The weight of each group of rows in each cell."""
        width = self.n_cells + 1  # with the cell of the missing values

        def count_chunk(
            weight: Float[Array, " chunk"],
            cells: UInt[Array, "chunk columns"],
            group: Int[Array, " chunk"],
        ) -> Float[Array, " counts"]:
            index = group[:, None] * width + cells.astype(jnp.int32)
            nothing = jnp.zeros(n_groups * width, real())
            return nothing.at[index].add(weight[:, None], **IN_BOUNDS)

        values_at_once = max(_COUNTS_AT_ONCE, 4 * n_groups * width)
        chunk = values_at_once // len(self.n_levels) + 1
        counts = sum_chunks(count_chunk, weight, cells, group, chunk=chunk)
        return counts.reshape(n_groups, width)[:, :-1]

    def intervals(
        self, counts: Float[Array, "classes cells"], price: ArrayLike = 1.0
    ) -> Int[Array, " cells"]:
        """The number of each cell's interval in its column. A level is one of its own."""
        if self.grid is None:
            return self.traced_within_column()
        n_binned = len(self.numeric) * self.n_bins
        histograms = counts[:, :n_binned].T.reshape(-1, self.n_bins, len(counts))
        of_bins = intervals_of_columns(histograms, self.grid, price)
        return jnp.concatenate([of_bins.ravel(), self.within_column[n_binned:]])

    def by_column(
        self, function: Callable[..., tuple[Array, T]], *arrays: Shaped[Array, "..."]
    ) -> tuple[Shaped[Array, "cells_and_missing ..."], T]:
        """Call `function(column, *parts)` with each column's part of arrays that end in the cells.

        A part may be padded with zeros. The function returns an array whose first axis is the
        part's cells, and anything about the column. Both are joined; a missing value gets 0.
        """
        numeric = self.numeric.astype(np.int32)
        nominal = np.flatnonzero(self.n_levels).astype(np.int32)
        n_binned = len(numeric) * self.n_bins

        def of_block(columns: Int[np.ndarray, " some"], part_of: Callable[[Array], Array]) -> Any:
            parts = (jnp.moveaxis(part_of(array), -2, 0) for array in arrays)
            of_cells, of_columns = jax.vmap(function)(columns, *parts)
            return lax.collapse(of_cells, 0, 2), of_columns

        def of_numeric(array: Array) -> Array:
            return array[..., :n_binned].reshape(*array.shape[:-1], len(numeric), self.n_bins)

        size = np.ceil(np.log2(self.widths[nominal]) / np.log2(_WIDTHS_TOGETHER)).clip(1)
        blocks = [nominal[size == one] for one in np.unique(size)]
        cells = [self._cells_of(columns) for columns in blocks]
        results = [
            of_block(columns, partial(jnp.take, indices=own, axis=-1, fill_value=0))
            for columns, own in zip(blocks, cells, strict=True)
        ]
        of_cells = []
        if blocks:
            _, place = np.unique(np.concatenate(cells, axis=None), return_index=True)
            of_levels = jnp.concatenate([result[0] for result in results])
            of_cells.append(take(of_levels, place[: self.n_cells - n_binned]))
        if len(numeric):
            results.insert(0, of_block(numeric, of_numeric))
            of_cells.insert(0, results[0][0])
        order = np.argsort(np.concatenate([numeric, *blocks]))
        of_blocks = (result[1] for result in results)
        of_columns = jax.tree.map(lambda *parts: take(jnp.concatenate(parts), order), *of_blocks)
        return jnp.concatenate([*of_cells, jnp.zeros_like(of_cells[0][:1])]), of_columns

    def _cells_of(self, columns: Int[np.ndarray, " columns"]) -> Int[np.ndarray, "columns width"]:
        """Padded with the cell of the missing values."""
        widths = self.widths[columns, None]
        within = np.arange(widths.max())
        return np.where(within < widths, self.first_cell[columns, None] + within, self.n_cells)

    def _cells(self, x: Float[Array, "rows columns"]) -> UInt[Array, "rows columns"]:
        codes = level_codes(self._binned(x), self.widths, missing=-1)
        return self._as_cells(codes, self.first_cell)

    def _as_cells(
        self, codes: Int[Array, " rows *columns"], first_cell: Int[Array | np.ndarray, "*columns"]
    ) -> UInt[Array, " rows *columns"]:
        cells = jnp.where(codes < 0, self.n_cells, codes + first_cell)
        return cells.astype(jnp.uint16 if self.n_cells < 2**16 else jnp.uint32)

    def _binned(self, x: Float[Array, "rows columns"]) -> Real[Array, "rows columns"]:
        """With each numeric value replaced by its bin, or by −1 if it is missing."""
        if not len(self.numeric):
            return x
        values = select_columns(x, self.numeric)
        if self.grid is None:
            bins = jnp.where(jnp.isfinite(values), 0, -1)
        else:
            bins = jnp.where(jnp.isnan(values), -1, count_below(self.grid.edges, values))
        if len(self.numeric) == x.shape[1]:
            return bins
        return x.at[:, self.numeric].set(bins.astype(x.dtype))


class Binned(NamedTuple):
    """A table's cells, and its rows in them. They use no labels, so folds share them."""

    layout: Layout
    rows: Rows


def binned(data: Dataset, max_bins: int | None) -> Binned:
    """With no `max_bins`, the numeric columns are Gaussian."""
    layout = Layout(None, data.n_levels)
    if max_bins is not None and len(layout.numeric):
        n_bins = min(max_bins, max(data.n_rows, 2))  # more would stay empty
        bins = quantile_bins(
            select_columns(data.x, layout.numeric), data.weight > 0, n_bins, data.sharding
        )
        layout = Layout(grid_of(bins), data.n_levels)
    return Binned(layout, layout.rows(data.x))
