"""Counting only the smaller of two siblings: the larger one's table is their parent's minus that."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxnb.core.arrays import take
from jaxnb.core.dataset import Dataset
from jaxnb.tree.columns import Columns
from jaxnb.tree.goals import Goal
from jaxnb.tree.rows import Batch
from jaxnb.tree.tables import BinnedColumns, Table, count

_LEAST_ENTRIES = 16  # with fewer, the table is too small for the saving to repay the compile time


class ParentTables(NamedTuple):
    """The tables of nodes with many rows, filed by where their rows start: no two such nodes start close together.

    Attributes:
        exact: Whether the weights are whole numbers that float32 adds exactly. Otherwise subtraction would leave
            crumbs in empty bins, and every node is counted.
    """

    tables: Annotated[Array, "entries bins classes columns"]
    exact: Annotated[Array, "bool"]


def _rows_per_entry(group: BinnedColumns, n_classes: int) -> int:
    """Enough rows that counting them costs more than moving a table. All the tables then take a byte per cell of x."""
    return max(2048, 4 * group.width * n_classes)


def no_parent_tables(columns: Columns, data: Dataset) -> ParentTables | None:
    if not isinstance(group := columns.numeric, BinnedColumns):
        return None
    entries = len(data.y) // _rows_per_entry(group, data.n_classes) + 1
    if entries < _LEAST_ENTRIES:
        return None
    exact = (data.weight == jnp.round(data.weight)).all() & (data.weight.sum() < 2**24)
    return ParentTables(jnp.zeros((entries, group.width, data.n_classes, len(group.columns)), jnp.float32), exact)


def count_bins(
    columns: Columns, batch: Batch, goal: Goal, twin: Annotated[Array, "int32 slots"], parents: ParentTables | None
) -> tuple[Table | None, ParentTables | None]:
    """The table of the binned columns, if there are any. `twin` is as in `Front`."""
    if not isinstance(group := columns.numeric, BinnedColumns):
        return None, None
    if parents is None:
        return count(group, batch, goal), None
    slot, least = jnp.arange(len(twin)), _rows_per_entry(group, goal.n_labels)
    start, twin_size = batch.start % (len(batch.order) // 2), take(batch.size, twin)
    larger = (batch.size > twin_size) | ((batch.size == twin_size) & (slot > twin))
    derived = parents.exact & larger & (batch.size + twin_size >= least)
    worth_keeping = parents.exact & (batch.size >= least)

    def derive(table: Array) -> Array:
        of_parent = take(parents.tables, jnp.minimum(start, take(start, twin)) // least)
        return jnp.where(derived[:, None], jnp.moveaxis(of_parent, 0, 2) - table[:, :, twin], table)

    table = count(group, batch.only(~derived), goal).reshape(group.width, goal.n_labels, len(slot), -1)
    table = lax.cond(derived.any(), derive, lambda table: table, table)
    kept = jnp.argsort(~worth_keeping)

    def keep(number: Array, tables: Array) -> Array:
        one = lax.dynamic_index_in_dim(table, kept[number], 2, keepdims=False)
        return lax.dynamic_update_index_in_dim(tables, one, start[kept[number]] // least, 0)

    tables = lax.fori_loop(0, worth_keeping.sum(), keep, parents.tables)
    return table.reshape(group.width, goal.n_labels, -1), ParentTables(tables, parents.exact)
