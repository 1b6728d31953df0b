"""Adding up the statistics of a batch's rows, for each node and each bin of some columns."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Integer

from jaxnb.kernels.fixed_point import add_at, from_digits, no_sums, to_digits
from jaxnb.kernels.gathers import DROP, flat_index, take
from jaxnb.kernels.precision import real
from jaxnb.tree.batch import Batch, Chunk
from jaxnb.tree.criterion import Criterion, Terms


def histograms_of(
    batch: Batch,
    criterion: Criterion,
    weight: Float[Array, " rows"],
    bins_of: Callable[[Array, Array], list[Integer[Array, "chunk columns"]]],
    shapes: list[tuple[int, int]],
) -> list[Float[Array, "bins statistics slots columns"]]:
    """The statistics of each node's rows in each bin.

    `bins_of(slot, row)` gives the rows' bins in some groups of columns, and `shapes` has the
    numbers of bins and of columns in each group. A bin past the last counts nowhere.
    """
    is_exact = batch.sizes.sums_exactly
    n_slots = len(batch.size)
    width = criterion.width
    n_runs = criterion.n_statistics // width
    bounds = batch.bounds(criterion).reshape(n_slots, n_runs, width)

    def nothing(shape: tuple[int, int]) -> Array:
        size = math.prod(shape) * n_runs * n_slots
        return no_sums(size, width, batch.n_rows) if is_exact else jnp.zeros((size, width), real())

    def add(sums: list[Array], chunk: Chunk) -> list[Array]:
        row = batch.rows(chunk)

        def terms_of(row: Int[Array, " chunk"]) -> Terms:
            return criterion.terms(chunk.slot, row, jnp.where(chunk.valid, take(weight, row), 0))

        # Fused with the scatter, a real target's terms would be computed again for each column.
        run, amounts = batch.own_kernel(terms_of, row) if width > 1 else terms_of(row)
        if is_exact:
            amounts = to_digits(amounts, take(bounds, chunk.slot, run), batch.n_rows)

        def add_to_group(sums: Array, bins: Integer[Array, "chunk columns"]) -> Array:
            n_columns = bins.shape[1]
            index = (bins, run[:, None], chunk.slot[:, None], jnp.arange(n_columns))
            cell: Int[Array, "chunk columns"] = flat_index((0, n_runs, n_slots, n_columns), *index)
            if is_exact:
                return add_at(sums, cell, amounts[:, None])
            return sums.at[cell].add(amounts[:, None], **DROP)

        return list(map(add_to_group, sums, bins_of(chunk.slot, row)))

    def as_histogram(sums: Array, shape: tuple[int, int]) -> Array:
        n_bins, n_columns = shape
        layout = (n_bins, n_runs, n_slots, n_columns, width)
        if is_exact:
            digits = sums.sum(1, sums.dtype).reshape(*layout, 2)
            sums = from_digits(digits, bounds.swapaxes(0, 1)[:, :, None], batch.n_rows)
        return jnp.moveaxis(sums.reshape(layout), 4, 2).reshape(n_bins, -1, n_slots, n_columns)

    add_up = batch.stream if is_exact else batch.add_up
    return list(map(as_histogram, add_up(add, list(map(nothing, shapes))), shapes))
