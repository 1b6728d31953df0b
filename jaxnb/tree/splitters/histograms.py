"""The histograms of binned and nominal columns.

Of two large siblings only the smaller is counted: the other has their parent's, minus that.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.core.dataset import Dataset
from jaxnb.kernels.gathers import on_one_thread, take
from jaxnb.kernels.precision import real
from jaxnb.tree.batch import Batch
from jaxnb.tree.counting import histograms_of
from jaxnb.tree.criterion import Criterion, Target
from jaxnb.tree.splitters.columns import CodedColumns, Columns
from jaxnb.tree.splitters.search import Histogram

_LEAST_FILED = 40  # with fewer parents to keep, the saving does not repay the compile time


def count(
    coded: CodedColumns,
    batch: Batch,
    criterion: Criterion,
    weight: Float[Array, " rows"],
    block: ArrayLike = 0,
    drawn: Int[Array, "slots some"] | None = None,
) -> list[Histogram]:
    """The histogram of each group, over this device's rows; or of some columns of the only one."""
    n_columns = [(group.column if drawn is None else drawn).shape[1] for group in coded.groups]

    def codes_of(slot: Array, row: Array) -> list[UInt[Array, "chunk _"]]:
        def gathered(row: Array) -> Array:
            if drawn is None:
                return on_one_thread(take(coded.codes, row), row)
            return on_one_thread(take(coded.codes, row[:, None], take(drawn, slot)), row)

        codes = batch.own_kernel(gathered, block * batch.n_rows + row)
        return jnp.split(codes, np.cumsum(n_columns)[:-1], axis=1)

    shapes = [(group.width, size) for group, size in zip(coded.groups, n_columns, strict=True)]
    histograms = histograms_of(batch, criterion, weight, codes_of, shapes)
    return [lax.collapse(histogram, 2) for histogram in histograms]


class Parents(NamedTuple):
    """The histograms of large nodes, indexed by where their rows start, which is far apart.

    Attributes:
        is_exact: Whether subtraction leaves no rounding errors in empty bins. If it does, every
            node is counted.
    """

    histograms: list[Float[Array, "entries bins statistics columns"]]
    is_exact: Bool[Array, ""]


class Siblings(NamedTuple):
    """What subtracting needs: the parents' histograms, and the slot of each node's only sibling.

    A node without one in the batch has its own slot there.
    """

    parents: Parents
    sibling: Int[Array, " slots"]

    def of_slots(self, slots: Int[Array, " some"], are_used: Bool[Array, " some"]) -> "Siblings":
        place = jnp.arange(len(slots), dtype=jnp.int32)
        is_sibling = (take(self.sibling, slots)[:, None] == slots[None]) & are_used[None]
        sibling = jnp.where(is_sibling, place[None], 0).max(1)
        return Siblings(self.parents, jnp.where(is_sibling.any(1) & are_used, sibling, place))

    def is_large(self, coded: CodedColumns, batch: Batch) -> Bool[Array, " slots"]:
        """Whether a node's parent is large enough for its histogram to be kept."""
        n_statistics = self.parents.histograms[0].shape[2]
        return batch.size + take(batch.size, self.sibling) >= _rows_per_entry(coded, n_statistics)


def no_parents(columns: Columns, data: Dataset, target: Target) -> Parents | None:
    """An empty store of parents' histograms; None where subtracting would not pay."""
    if (
        columns.sorted is not None
        or columns.coded is None
        or target.adds_exactly(data.weight) is False
    ):
        return None
    n_entries = len(data.y) // _rows_per_entry(columns.coded, target.n_statistics) + 1
    if n_entries < _LEAST_FILED:
        return None
    histograms = [
        jnp.zeros((n_entries, group.width, target.n_statistics, group.column.size), real())
        for group in columns.coded.groups
    ]
    return Parents(histograms, jnp.asarray(target.adds_exactly(data.weight)))


def count_or_subtract(
    coded: CodedColumns,
    batch: Batch,
    target: Criterion,
    weight: Float[Array, " rows"],
    siblings: Siblings,
) -> tuple[list[Histogram], Parents]:
    """What `count` gives, but the larger sibling's histogram is its parent's minus the other's."""
    parents, sibling = siblings
    n_slots = len(sibling)
    least = _rows_per_entry(coded, target.n_statistics)
    start = batch.start % batch.n_rows
    sibling_size = take(batch.size, sibling)
    is_later = jnp.arange(n_slots) > sibling
    is_larger = (batch.size > sibling_size) | ((batch.size == sibling_size) & is_later)
    is_subtracted = parents.is_exact & is_larger & (batch.size + sibling_size >= least)

    def subtract(histogram: Array, filed: Array) -> Array:
        of_parent = take(filed, jnp.minimum(start, take(start, sibling)) // least)
        difference = jnp.moveaxis(of_parent, 0, 2) - histogram[:, :, sibling]
        return jnp.where(is_subtracted[:, None], difference, histogram)

    counted = [
        histogram.reshape(*histogram.shape[:2], n_slots, -1)
        for histogram in count(coded, batch.only(~is_subtracted), target, weight)
    ]
    by_slot = lax.cond(
        is_subtracted.any(),
        lambda: list(map(subtract, counted, parents.histograms)),
        lambda: counted,
    )

    is_filed = parents.is_exact & (batch.size >= least)
    filed_slots = jnp.argsort(~is_filed)

    def file_one(number: Array, filed: list[Array]) -> list[Array]:
        slot = filed_slots[number]
        return [
            old.at[start[slot] // least].set(lax.dynamic_index_in_dim(new, slot, 2, keepdims=False))
            for old, new in zip(filed, by_slot, strict=True)
        ]

    filed = lax.fori_loop(0, is_filed.sum(), file_one, parents.histograms)
    histograms = [histogram.reshape(*histogram.shape[:2], -1) for histogram in by_slot]
    return histograms, Parents(filed, parents.is_exact)


def _rows_per_entry(coded: CodedColumns, n_statistics: int) -> int:
    """Enough that counting them costs more than moving a histogram; a byte per cell of x in all."""
    return max(2048, 4 * coded.n_cells * n_statistics // coded.codes.shape[1])
