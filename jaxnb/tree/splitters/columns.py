"""Making a table ready for growing: its columns in groups, each searched in its own way.

A group's columns lie side by side, one to a *lane*. An ordinary table has one block of lanes in
each group. A Padded one has many narrow blocks, of which only as many are searched as it fills.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped, UInt

from jaxnb.core.binning.quantiles import quantile_bins
from jaxnb.core.dataset import NO_COLUMN, Dataset, Padded, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import select_columns, take
from jaxnb.kernels.precision import real
from jaxnb.kernels.sorting import argsort_columns

MOST_ENUMERATED = 12  # levels, whose subsets are all tried
LANES_PER_BLOCK = 8
_WASTE_WORTH_A_GROUP = 256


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
    """A table made ready for growing. It depends on `x` alone, so that all folds share it.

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


def prepare(data: Dataset, *, n_bins: int | None) -> Columns:
    """Without bins, the numeric columns are sorted."""
    x = lax.stop_gradient(data.x)
    if isinstance(data, Padded):
        assert n_bins is None, "bins need a program of their own"
        return _in_blocks(x, data)

    numeric = np.flatnonzero(np.equal(data.n_levels, 0))
    values = select_columns(x, numeric)
    in_order = None
    order = jnp.arange(len(x), dtype=jnp.int32)[:, None]
    codes = []
    groups: list[Group] = []
    if len(numeric) and n_bins is None:
        in_order = SortedColumns(values, _one_block(numeric), jnp.isnan(values).any(), None)
        order = argsort_columns(values)
    elif len(numeric) and n_bins:
        bins = quantile_bins(values, n_bins, data.sharding)
        codes.append(bins.index)
        groups.append(BinnedGroup(_one_block(numeric), n_bins, bins.low, bins.high))
    for columns in _nominal_groups(data.n_levels):
        n_levels = np.take(data.n_levels, columns)
        width = int(n_levels.max())
        codes.append(level_codes(select_columns(x, columns), n_levels, missing=width))
        groups.append(NominalGroup(_one_block(columns), width, _one_block(n_levels)))
    if not groups:
        return Columns(in_order, None, order[None])
    code_type = jnp.uint16 if max(data.n_levels) < 2**16 else jnp.uint32
    coded = CodedColumns(jnp.concatenate(codes, axis=1, dtype=code_type), tuple(groups), None)
    return Columns(in_order, coded, order[None])


def _one_block(numbers: np.ndarray | list[int]) -> Int[Array, "1 lanes"]:
    return jnp.array(numbers, jnp.int32)[None]


def _nominal_groups(n_levels: tuple[int, ...]) -> list[list[int]]:
    """Each group costs compile time, but in a group every column runs as long as the widest."""

    def cost(column: int) -> int:
        is_enumerated = n_levels[column] <= MOST_ENUMERATED
        return 2 ** (n_levels[column] - 1) if is_enumerated else n_levels[column]

    def belongs_with(widest: int, column: int, n_left: int) -> bool:
        if n_levels[column] <= MOST_ENUMERATED < n_levels[widest]:
            return False
        return cost(widest) < 8 * cost(column) or cost(widest) * n_left <= _WASTE_WORTH_A_GROUP

    columns = sorted(np.flatnonzero(n_levels).tolist(), key=lambda column: -n_levels[column])
    groups: list[list[int]] = []
    for n_done, column in enumerate(columns):
        if not (groups and belongs_with(groups[-1][0], column, len(columns) - n_done)):
            groups.append([])
        groups[-1].append(column)
    return [sorted(group) for group in groups]


def _in_blocks(x: Float[Array, "rows columns"], data: Padded) -> Columns:
    n_levels = jnp.asarray(data.extent.n_levels)
    width = max(data.n_levels)

    def values_of(column: Int[Array, " lanes"]) -> Float[Array, "rows lanes"]:
        return jnp.where(column == NO_COLUMN, jnp.nan, x[:, column])

    def codes_of(column: Int[Array, " lanes"]) -> UInt[Array, "rows lanes"]:
        return level_codes(values_of(column), take(n_levels, column), width).astype(jnp.uint16)

    numeric, n_numeric_blocks = _blocks_of(n_levels == 0, n_levels)
    n_ordered_blocks = jnp.maximum(n_numeric_blocks, 1)
    values = _for_blocks(values_of, numeric, n_ordered_blocks, len(x), real())
    order = _for_blocks(argsort_columns, values, n_ordered_blocks, len(x), jnp.int32)
    is_missing = jnp.isnan(x) & (n_levels == 0) & (jnp.arange(len(x))[:, None] < data.extent.n_rows)
    values = values.reshape(-1, LANES_PER_BLOCK)
    in_order = SortedColumns(values, numeric, is_missing.any(), n_numeric_blocks)

    nominal, n_nominal_blocks = _blocks_of(n_levels > 0, n_levels)
    codes = _for_blocks(codes_of, nominal, n_nominal_blocks, len(x), jnp.uint16)
    group = NominalGroup(nominal, width, jnp.where(nominal == NO_COLUMN, 0, n_levels[nominal]))
    coded = CodedColumns(codes.reshape(-1, LANES_PER_BLOCK), (group,), n_nominal_blocks)
    return Columns(in_order, coded, order)


def _blocks_of(
    is_member: Bool[Array, " columns"], n_levels: Int[Array, " columns"]
) -> tuple[Int[Array, "blocks lanes"], Int[Array, ""]]:
    """Some columns, those of few levels first, and how many blocks they fill."""
    column = jnp.arange(len(n_levels), dtype=jnp.int32)
    key = n_levels * len(n_levels) + column
    place = (is_member[:, None] & (key[:, None] < key)).sum(0)
    listed = jnp.where(is_member[:, None] & (place[:, None] == column), column[:, None], NO_COLUMN)
    n_blocks = (is_member.sum(dtype=jnp.int32) + LANES_PER_BLOCK - 1) // LANES_PER_BLOCK
    return listed.max(0).reshape(-1, LANES_PER_BLOCK), n_blocks


def _for_blocks(
    function: Callable[[Array], Array],
    blocks: Shaped[Array, "blocks ..."],
    n_blocks: Int[Array, ""],
    n_rows: int,
    dtype: type,
) -> Shaped[Array, "blocks rows lanes"]:
    def step(number: Array, results: Array) -> Array:
        zero = jnp.zeros_like(number)
        return lax.dynamic_update_slice(
            results, function(blocks[number])[None], (number, zero, zero)
        )

    nothing = jnp.zeros((len(blocks), n_rows, LANES_PER_BLOCK), dtype)
    return lax.fori_loop(0, n_blocks, step, nothing)
