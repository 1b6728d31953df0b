"""A tree to grow: its table, its target, its limits, and the strides that suit it."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Int

from jaxnb.core.dataset import Dataset, Padded
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.platform import at_once, on_accelerator, power_within
from jaxnb.tree.batch import Strides
from jaxnb.tree.criterion import Target
from jaxnb.tree.splitters.columns import MOST_ENUMERATED, BinnedGroup, Columns, Group
from jaxnb.tree.splitters.draw import Draw
from jaxnb.tree.splitters.subsets import SUBSETS_AT_ONCE

_MOST_ROWS_OF_A_SMALL_TREE = 2**10
_SLOTS = 64
_MOST_NODES_OF_A_STEP = 2**13
_NUMBERS_OF_A_STEP = 2**26  # in each of the few largest arrays


@pytree
class Limits:
    """When growing stops, and the room that it has. Those not listed are as in the Config.

    Attributes:
        least_errors: A node is split only if its errors reach this share of the training weight.
        n_surrogates: How many are sought.
        may_be_missing: Whether any row that the tree will meet may lack a value of each column.
        capacity: The size of the node table, which is at least `max_nodes`.
        n_splits: The room in a node for its primary split and its surrogates.
        n_branches: The most children that a node can have.
        asks_if_missing: Whether a split may ask if its column is missing.
        directions: `monotonic`, for each column.
        draw: The columns that each node considers, under `max_features`.
        looks_ahead, is_greedy: Which searches some node may need.
    """

    max_depth: ArrayLike
    max_nodes: ArrayLike
    min_samples_split: ArrayLike
    min_impurity: ArrayLike
    min_gain: ArrayLike
    significance: ArrayLike | None
    least_errors: ArrayLike
    n_surrogates: ArrayLike
    may_be_missing: Bool[Array, " columns"]
    capacity: int = static()
    n_splits: int = static()
    n_branches: int = static()
    asks_if_missing: bool = static()
    directions: Int[Array, " columns"] | None = None
    draw: Draw | None = None
    looks_ahead: bool = static(default=False)
    is_greedy: bool = static(default=True)


class Job(NamedTuple):
    """A tree to grow. The nodes' `counts` will be the target's statistics."""

    data: Dataset
    columns: Columns
    target: Target
    limits: Limits


def strides_for(job: Job) -> Strides:
    """Large enough to hide the overhead of a step, and on a CPU small enough for its cache."""
    n_rows, n_columns = job.data.x.shape
    if job.limits.looks_ahead:
        return Strides(at_once(8), power_within(n_rows // 8, 64, at_once(256)))
    if on_accelerator():
        return _level_by_level(job)
    if isinstance(job.data, Padded):
        # Empty slots cost as much as full ones, and a small tree leaves most of them empty.
        is_small = n_rows <= _MOST_ROWS_OF_A_SMALL_TREE
        return Strides(8, 64, is_shared=True) if is_small else Strides(16, 256, is_shared=True)
    if job.columns.sorted is not None:
        chunk = min(n_rows // 32, 2**17 // (n_columns * job.target.n_statistics))
        return Strides(_SLOTS // 2, power_within(chunk, 128, 2048))
    chunk = power_within(min(n_rows // 16, 2**18 // n_columns), 128, 4096)
    return Strides(_SLOTS, chunk) if chunk < 4096 else Strides(_SLOTS, 1024, long_chunk=chunk)


def _level_by_level(job: Job) -> Strides:
    """A batch has room for a whole level, and its rows are one chunk, as far as memory allows."""
    data, columns, target, limits = job
    n_rows = len(data.y)
    n_statistics = max(target.n_statistics, 3)  # surrogates have three
    per_row = 1
    per_node = limits.n_branches * n_statistics
    if columns.sorted is not None:
        per_row += columns.sorted.values.shape[1] * n_statistics
        per_node += columns.sorted.values.shape[1] * n_statistics
    if columns.coded is not None:
        per_row += columns.coded.codes.shape[1]
        per_node += sum(map(_cells_of, columns.coded.groups)) * n_statistics
    widest_level = min(n_rows // 2, (limits.capacity + 1) // 2, _MOST_NODES_OF_A_STEP)
    slots = max(2, min(widest_level, _NUMBERS_OF_A_STEP // per_node))
    chunk = max(1, min(n_rows, _NUMBERS_OF_A_STEP // per_row))
    return Strides(slots, chunk, is_shared=isinstance(data, Padded), is_fixed=True)


def _cells_of(group: Group) -> int:
    """Its bins; or its levels, for each subset of them that is tried at once."""
    is_binned = isinstance(group, BinnedGroup)
    n_tried = 0 if is_binned else 2 ** (min(group.width, MOST_ENUMERATED) - 1)
    return group.column.shape[1] * max(group.width, min(n_tried, at_once(SUBSETS_AT_ONCE)))
