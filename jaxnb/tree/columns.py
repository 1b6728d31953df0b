"""Making a table ready for growing: its columns in groups, each searched in its own way."""

from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnb.core.arrays import select_columns
from jaxnb.core.binning import quantile_bins
from jaxnb.core.dataset import Dataset, Spread, level_codes
from jaxnb.core.platform import at_once, is_wide
from jaxnb.core.sorting import argsort_columns
from jaxnb.tree.sorted_search import SortedColumns
from jaxnb.tree.subsets import MOST_ENUMERATED
from jaxnb.tree.tables import BinnedColumns, CodedColumns

_WASTE_WORTH_A_GROUP = 256


class Columns(NamedTuple):
    """A table made ready for growing. It depends on `x` alone, so that all folds share it."""

    numeric: SortedColumns | BinnedColumns | None
    nominal: tuple[CodedColumns, ...]
    order: Annotated[Array, "int32 rows lanes"]

    @property
    def groups(self) -> list[SortedColumns | CodedColumns]:
        return [*([self.numeric] if self.numeric else []), *self.nominal]


class Strides(NamedTuple):
    """How much the grower takes on at once: nodes in a batch, and rows in a chunk."""

    slots: int
    chunk_sizes: tuple[int, ...]


def strides_for(data: Dataset, columns: Columns) -> Strides:
    """Large enough to hide the overhead of a step, and on a CPU small enough to stay in its cache."""

    def power_of_two(value: int, least: int, most: int) -> int:
        return min(max(1 << max(value.bit_length() - 1, 0), least), most)

    rows, width = data.x.shape
    coded = [group for group in columns.groups if isinstance(group, CodedColumns)]
    table_size = sum(group.width * len(group.columns) for group in coded) * data.n_classes
    slots = power_of_two(at_once(2**18) // max(table_size, 1), 2, 256 if is_wide() else 16)
    share = 4 if is_wide() else 1  # of the rows, a wide chunk takes more
    if isinstance(columns.numeric, SortedColumns):
        cells = at_once(2**17) // (width * data.n_classes)
        return Strides(slots, (power_of_two(min(rows * share // 32, cells), 128, at_once(2048)),))
    longest = power_of_two(min(rows * share // 16, at_once(2**18) // width), 128, at_once(8192))
    return Strides(slots, (longest,) if longest <= 1024 else (longest, longest // 16))


@partial(jax.jit, static_argnums=(1, 2, 3))
def prepare(
    x: Annotated[Array, "rows columns"], n_levels: tuple[int, ...], n_bins: int | None, spread: Spread | None
) -> Columns:
    select = partial(select_columns, x)
    nominal = []
    for columns in _nominal_groups(n_levels):
        levels = np.take(n_levels, columns)
        width = int(levels.max())
        codes = level_codes(select(columns), levels, hole=width).astype(jnp.uint16 if width < 2**16 else jnp.uint32)
        nominal.append(CodedColumns(codes, width, columns))

    columns = tuple(column for column, levels in enumerate(n_levels) if not levels)
    unsorted = jnp.arange(len(x), dtype=jnp.int32)[:, None]
    if not columns:
        return Columns(None, tuple(nominal), unsorted)
    if n_bins is None:
        return Columns(SortedColumns(select(columns), columns), tuple(nominal), argsort_columns(select(columns)))
    index, low, high = quantile_bins(select(columns), n_bins, spread)
    return Columns(BinnedColumns(index, n_bins, columns, low, high), tuple(nominal), unsorted)


def _nominal_groups(n_levels: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Each group costs compile time, but in a group every column costs as much run time as the widest."""

    def cost(column: int) -> int:
        return n_levels[column] if n_levels[column] > MOST_ENUMERATED else 2 ** (n_levels[column] - 1)

    columns = sorted(np.flatnonzero(n_levels).tolist(), key=lambda column: -n_levels[column])
    groups: list[list[int]] = []
    for done, column in enumerate(columns):
        widest = groups[-1][0] if groups else column
        other_search = n_levels[column] <= MOST_ENUMERATED < n_levels[widest]
        wasteful = cost(widest) >= 8 * cost(column) and cost(widest) * (len(columns) - done) > _WASTE_WORTH_A_GROUP
        if not groups or other_search or wasteful:
            groups.append([])
        groups[-1].append(column)
    return [tuple(sorted(group)) for group in groups]
