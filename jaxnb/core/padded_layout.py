"""The cells of a Padded table, whose columns and their kinds are data."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped, UInt

from jaxnb.core.binning.discretize import Grid, grid_between, intervals_of
from jaxnb.core.binning.layout import Layout, Rows
from jaxnb.core.binning.quantiles import bin_of, bounds_of_bins
from jaxnb.core.dataset import Extent, Padded, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import DROP, at
from jaxnb.kernels.loops import Count, fold_chunks, map_chunks, map_columns
from jaxnb.kernels.precision import real

T = TypeVar("T")

_ROWS_AT_ONCE = 2**10


@pytree
class PaddedLayout(Layout):
    """Every column has `width` cells, and room for bins or a Gaussian, whatever its kind.

    So the static `n_levels` are all 0. Each method loops over the real columns alone.
    """

    extent: Extent
    width: int = static()

    @property
    def widths(self) -> Int[np.ndarray, " columns"]:
        return np.full(len(self.n_levels), self.width, np.int32)

    @property
    def n_columns(self) -> Count:
        return self.extent.n_columns

    @property
    def levels(self) -> Int[Array | np.ndarray, " columns"]:
        return self.extent.n_levels

    def rows(self, x: Float[Array, "rows columns"]) -> Rows:
        def cells_of(column: Int[Array, ""]) -> UInt[Array, " rows"]:
            values = at(x, column, 1)
            n_levels = at(self.levels, column)
            numeric = map_chunks(
                lambda values: self._bins(column, values),
                values,
                _ROWS_AT_ONCE,
                self.extent.n_rows * (n_levels == 0),
            )
            codes = jnp.where(n_levels > 0, level_codes(values, n_levels, missing=-1), numeric)
            return self._as_cells(codes, column * self.width)

        values = jnp.where(self._is_numeric, x, jnp.nan) if self.grid is None else x[:, :0]
        return Rows(self._map(cells_of, axis=1), values)

    def count(
        self,
        cells: UInt[Array, "rows columns"],
        group: Int[Array, " rows"],
        weight: Float[Array, " rows"],
        n_groups: int,
    ) -> Float[Array, "groups cells"]:
        assert len(weight) % _ROWS_AT_ONCE == 0, "chunks that overlap would count rows twice"
        size = n_groups * self.width

        def count_column(column: Int[Array, ""]) -> Float[Array, "groups width"]:
            def add_rows(
                counts: Float[Array, " counts"], start: Int[Array, ""], n_rows: int
            ) -> Float[Array, " counts"]:
                cell = lax.dynamic_slice(cells, (start, column), (n_rows, 1))[:, 0]
                within = cell.astype(jnp.int32) - column * self.width
                index = lax.dynamic_slice_in_dim(group, start, n_rows) * self.width + within
                index = jnp.where(within < self.width, index, size)
                return counts.at[index].add(lax.dynamic_slice_in_dim(weight, start, n_rows), **DROP)

            nothing = jnp.zeros(size, real())
            counts = fold_chunks(add_rows, nothing, len(weight), _ROWS_AT_ONCE, self.extent.n_rows)
            return counts.reshape(n_groups, self.width)

        return self._map(count_column, axis=1).reshape(n_groups, self.n_cells)

    def intervals(
        self, counts: Float[Array, "classes cells"], price: ArrayLike = 1.0
    ) -> Int[Array, " cells"]:
        grid = self.grid
        if grid is None:
            return super().intervals(counts)

        def of_column(column: Int[Array, ""]) -> Int[Array, " width"]:
            def cut() -> Int[Array, " width"]:
                histogram = self._window(counts, column).T
                low, high = (at(bound, column, 1) for bound in (grid.low, grid.high))
                return intervals_of(histogram, low, high, price)

            return lax.cond(
                at(self.levels, column) == 0, cut, lambda: lax.iota(np.int32, self.width)
            )

        return self._map(of_column).ravel()

    def by_column(
        self, function: Callable[..., tuple[Array, T]], *arrays: Shaped[Array, "..."]
    ) -> tuple[Shaped[Array, "cells_and_missing ..."], T]:
        def of_column(column: Int[Array, ""]) -> tuple[Array, T]:
            return function(column, *(self._window(array, column) for array in arrays))

        of_cells, of_columns = self._map(of_column)
        of_cells = lax.collapse(of_cells, 0, 2)
        return lax.concatenate([of_cells, jnp.zeros_like(of_cells[:1])], 0), of_columns

    def with_gaussian(
        self, of_all: Float[Array, " columns"], of_gaussian: Float[Array, " gaussian_columns"]
    ) -> Float[Array, " columns"]:
        return jnp.where(self._is_numeric, of_gaussian, of_all) if self.grid is None else of_all

    @property
    def _is_numeric(self) -> Bool[Array | np.ndarray, " columns"]:
        return self.levels == 0

    def _map(self, function: Callable[[Array], Any], axis: int = 0) -> Any:
        return map_columns(function, len(self.n_levels), self.n_columns, axis)

    def _window(
        self, array: Shaped[Array, "*batch cells"], column: Int[Array, ""]
    ) -> Shaped[Array, "*batch width"]:
        by_column = array.reshape(*array.shape[:-1], -1, self.width)
        return at(by_column, column, array.ndim - 1)

    def _bins(self, column: Int[Array, ""], values: Float[Array, " rows"]) -> Int[Array, " rows"]:
        """−1 for a missing value."""
        if self.grid is None:
            return jnp.isfinite(values).astype(jnp.int32) - 1
        return jnp.where(jnp.isnan(values), -1, bin_of(at(self.grid.edges, column, 1), values))


def padded_layout_for(data: Padded, max_bins: int | None) -> PaddedLayout:
    """`layout_for`. Bins beyond `max_bins` stay empty."""
    n_columns = len(data.n_levels)
    width = max(*data.n_levels, max_bins or 1)
    grid = None if max_bins is None else _grid_for(data, max_bins, width)
    return PaddedLayout(grid, (0,) * n_columns, data.extent, width)


def _grid_for(data: Padded, n_bins: int, width: int) -> Grid:
    is_numeric = data.extent.n_levels == 0

    def of_column(column: Int[Array, ""]) -> Float[Array, "2 width"]:
        return lax.cond(
            at(is_numeric, column),
            lambda: bounds_of_bins(at(data.x, column, 1), n_bins, width),
            lambda: jnp.zeros((2, width), real()),
        )

    low, high = map_columns(of_column, len(data.n_levels), data.extent.n_columns, axis=2)
    return grid_between(low, high)
