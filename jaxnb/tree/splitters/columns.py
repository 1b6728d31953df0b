"""Making a table ready for growing: its columns in groups, each searched in its own way.

A group's columns lie side by side, one to a *lane*. Each group is one *block* of lanes, unless
the table's columns are padded. It then has narrow blocks, and those of padding are never searched.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped, UInt

from jaxnb.core.binning.quantiles import Bins, quantile_bins
from jaxnb.core.dataset import NO_COLUMN, Dataset, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.batching import holds_for_all
from jaxnb.kernels.gathers import at, select_columns, take
from jaxnb.kernels.loops import map_first
from jaxnb.kernels.platform import by_platform
from jaxnb.kernels.sorting import argsort_columns

MOST_ENUMERATED = 12  # levels, whose subsets are all tried
LANES_PER_BLOCK = 8
_WASTE_THAT_PAYS_FOR_A_GROUP = 256


class SortedColumns(NamedTuple):
    """Numeric columns, each with a lane of `Batch.order` that keeps it sorted."""

    values: Float[Array, "blocks_of_rows lanes"]
    column: Int[Array, "blocks lanes"]
    has_missing: Bool[Array, ""]
    n_blocks: Int[Array, ""] | None


@pytree
class Group:
    """Columns that share a histogram. Codes lie below `width`, which marks a missing value."""

    column: Int[Array, "blocks lanes"]
    width: int = static()


@pytree
class NominalGroup(Group):
    n_levels: Int[Array, "blocks lanes"]


@pytree
class BinnedGroup(Group):
    """Numeric columns in bins, with the least and greatest value in each."""

    low: Float[Array, "bins lanes"]
    high: Float[Array, "bins lanes"]


class CodedColumns(NamedTuple):
    """The codes of all groups lie side by side, so that a row is fetched from memory once."""

    codes: UInt[Array, "blocks_of_rows lanes"]
    groups: tuple[Group, ...]
    n_blocks: Int[Array, ""] | None

    @property
    def n_cells(self) -> int:
        return sum(group.width * group.column.shape[1] for group in self.groups)


class Columns(NamedTuple):
    """A table made ready for growing. It uses no labels, so all folds share it.

    Attributes:
        order: The rows in the order of each sorted column; or in one lane, as they come.
    """

    sorted: SortedColumns | None
    coded: CodedColumns | None
    order: Int[Array, "blocks rows lanes"]

    @property
    def n_blocks_of_order(self) -> ArrayLike:
        if self.sorted is None or self.sorted.n_blocks is None:
            return 1
        return jnp.maximum(self.sorted.n_blocks, 1)


def prepare(data: Dataset, n_bins: int | None, absent_rows_are_blank: bool = False) -> Columns:
    """Bin the numeric columns, or without bins sort them; and group the nominal ones."""
    x = lax.stop_gradient(data.x)
    numeric = np.flatnonzero(np.equal(data.n_levels, 0))
    in_order = None
    order = jnp.arange(len(x), dtype=jnp.int32)[None, :, None]
    n_blocks = None
    codes = []
    groups: list[Group] = []
    if len(numeric) and n_bins is None:
        blocks = _blocks_of(data, numeric)
        values = blocks.of(x)
        order = blocks.map(argsort_columns, values)
        is_present = (data.extent.n_levels == 0) & (
            jnp.arange(len(x))[:, None] < data.extent.n_rows
        )
        has_missing = (jnp.isnan(x) & is_present).any()
        in_order = SortedColumns(
            lax.collapse(values, 0, 2), blocks.column, has_missing, blocks.n_used
        )
    elif len(numeric) and n_bins:
        assert data.extent.is_static, "padded columns are sorted, not binned"
        bins = _bins(select_columns(x, numeric), data, n_bins, absent_rows_are_blank)
        codes.append(bins.index)
        groups.append(BinnedGroup(_blocks_of(data, numeric).column, n_bins, bins.low, bins.high))
    for columns in _nominal_groups(data.n_levels):
        blocks = _blocks_of(data, np.array(columns))
        n_blocks = blocks.n_used
        n_levels = jnp.maximum(take(data.extent.n_levels, blocks.column), 0)
        width = max(data.n_levels[column] for column in columns)
        codes.append(lax.collapse(level_codes(blocks.of(x), n_levels[:, None], width), 0, 2))
        groups.append(NominalGroup(blocks.column, width, n_levels))
    if not groups:
        return Columns(in_order, None, order)
    code_type = jnp.uint16 if max(data.n_levels) < 2**16 else jnp.uint32
    coded = CodedColumns(jnp.concatenate(codes, axis=1, dtype=code_type), tuple(groups), n_blocks)
    return Columns(in_order, coded, order)


def _bins(
    x: Float[Array, "rows columns"], data: Dataset, n_bins: int, absent_rows_are_blank: bool
) -> Bins:
    """Bins that no absent row has moved."""
    is_present = data.weight > 0
    own = partial(quantile_bins, x, is_present, n_bins, data.sharding)
    if absent_rows_are_blank or data.sharding is not None:
        return own()

    def shared_if_the_same() -> Bins:
        """Bins that do not depend on the weights are found once, for a whole `vmap` or `scan`."""
        of_all = quantile_bins(x, lax.optimization_barrier(jnp.ones(len(x), bool)), n_bins)
        has_a_bin_per_value = (of_all.low >= of_all.high).all()
        is_the_same = holds_for_all(has_a_bin_per_value | is_present.all())
        return lax.cond(is_the_same, lambda: of_all, partial(own, shares_its_sort=True))

    return by_platform(cpu=shared_if_the_same, accelerator=own)


class _Blocks(NamedTuple):
    """The columns in each block; and how many blocks have real ones, or None if all do."""

    column: Int[Array, "blocks lanes"]
    n_used: Int[Array, ""] | None

    def of(self, x: Float[Array, "rows columns"]) -> Float[Array, "blocks rows lanes"]:
        if self.column.size == x.shape[1]:
            return x[None]
        return take(x.T, self.column).swapaxes(1, 2)

    def map(
        self, function: Callable[[Array], Array], values: Float[Array, "blocks rows lanes"]
    ) -> Shaped[Array, "blocks rows lanes"]:
        """Of the blocks in use, and always of the first."""
        if self.n_used is None:
            return function(values[0])[None]
        n_wanted = jnp.maximum(self.n_used, 1)
        return map_first(lambda block: function(at(values, block)), len(values), n_wanted)


def _blocks_of(data: Dataset, columns: Int[np.ndarray, " some"]) -> _Blocks:
    """Padding comes last, and columns of few levels first, so that a block's are alike."""
    if data.extent.is_static:
        return _Blocks(jnp.asarray(columns, jnp.int32)[None], None)
    n_levels = take(data.extent.n_levels, columns)
    is_real = n_levels != NO_COLUMN
    listed = take(columns.astype(np.int32), jnp.where(is_real, n_levels, 2**30).argsort())
    n_used = (is_real.sum(dtype=jnp.int32) + LANES_PER_BLOCK - 1) // LANES_PER_BLOCK
    return _Blocks(listed.reshape(-1, LANES_PER_BLOCK), n_used)


def _nominal_groups(n_levels: tuple[int, ...]) -> list[list[int]]:
    """Nominal columns of like width, which are searched together.

    Each group costs compile time, but in a group every column runs as long as the widest.
    """

    def cost(column: int) -> int:
        is_enumerated = n_levels[column] <= MOST_ENUMERATED
        return 2 ** (n_levels[column] - 1) if is_enumerated else n_levels[column]

    def belongs_with(widest: int, column: int, n_left: int) -> bool:
        if n_levels[column] <= MOST_ENUMERATED < n_levels[widest]:
            return False
        return (
            cost(widest) < 8 * cost(column) or cost(widest) * n_left <= _WASTE_THAT_PAYS_FOR_A_GROUP
        )

    columns = sorted(np.flatnonzero(n_levels).tolist(), key=lambda column: -n_levels[column])
    groups: list[list[int]] = []
    for n_done, column in enumerate(columns):
        if not (groups and belongs_with(groups[-1][0], column, len(columns) - n_done)):
            groups.append([])
        groups[-1].append(column)
    return [sorted(group) for group in groups]
