"""A tree to grow: its table, its target, its limits, and the batch sizes that suit it."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.batching import ACCELERATOR_BYTES
from jaxnb.kernels.platform import at_once, on_accelerator, power_within
from jaxnb.tree.batch import BatchSizes
from jaxnb.tree.criterion import Target
from jaxnb.tree.model import words_for
from jaxnb.tree.splitters.columns import MOST_ENUMERATED, BinnedGroup, Columns, Group
from jaxnb.tree.splitters.draw import Draw
from jaxnb.tree.splitters.subsets import SUBSETS_AT_ONCE

_MOST_ROWS_OF_A_SMALL_TREE = 2**10
_VALUES_OF_A_SMALL_TABLE = 2**16
_SLOTS = 64
_LEAST_SLOTS = 4
_MOST_NODES_OF_A_STEP = 2**13
_NUMBERS_OF_A_STEP = 2**26  # in each of the few largest arrays
_BYTES_OF_A_NUMBER = 16  # its two digits, and two floats that are made of it
_ROWS_OF_A_NODE = 16  # a level of a deep tree seldom has more open nodes than one to so many rows
_COPIES_OF_THE_NODES = 3


@pytree
class Limits:
    """When growing stops, and the size of the node table. Fields not listed are as in the Config.

    Attributes:
        least_errors: A node is split only if its errors reach this share of the training weight.
        may_be_missing: Whether any row that the tree will meet may lack a value of each column.
        capacity: The size of the node table.
        n_splits: How many a node keeps: its primary split and its surrogates.
        n_branches: The most children that a node can have.
        asks_if_missing: Whether a split may ask if its column is missing.
        directions: `monotonic`, for each column.
        draw: The columns that each node considers, under `max_features`.
        depth_bound: `max_depth`, if it is small and known while tracing.
        looks_ahead, is_greedy: Which searches some node may need.
    """

    max_depth: ArrayLike
    min_samples_split: ArrayLike
    min_impurity: ArrayLike
    min_gain: ArrayLike
    significance: ArrayLike | None
    least_errors: ArrayLike
    may_be_missing: Bool[Array, " columns"]
    capacity: int = static()
    n_splits: int = static()
    n_branches: int = static()
    asks_if_missing: bool = static()
    directions: Int[Array, " columns"] | None = None
    draw: Draw | None = None
    depth_bound: int | None = static(default=None)
    looks_ahead: bool = static(default=False)
    is_greedy: bool = static(default=True)
    charges_choices: bool = static(default=False)


class Job(NamedTuple):
    """A tree to grow. The nodes' `counts` will be the target's statistics.

    Attributes:
        held_out: The weights of the rows that were set aside for reduced-error pruning.
    """

    data: Dataset
    columns: Columns
    target: Target
    limits: Limits
    held_out: Float[Array, " rows"] | None = None


def batch_sizes_for(job: Job) -> BatchSizes:
    """How many nodes and rows a step takes on.

    That is enough to hide the overhead of a step, and on a CPU little enough for its cache.
    """
    n_rows, n_columns = job.data.x.shape
    if job.limits.looks_ahead:
        chunk = power_within(n_rows // 8, 64, at_once(256))
        return BatchSizes(at_once(8), chunk, sums_exactly=on_accelerator())
    if on_accelerator():
        return _level_by_level(job)
    if not job.data.extent.is_static:
        # Empty slots cost as much as full ones, and a small tree leaves most of them empty.
        is_small = n_rows <= _MOST_ROWS_OF_A_SMALL_TREE
        return (
            BatchSizes(8, 64, compiles_quickly=True)
            if is_small
            else BatchSizes(16, 256, compiles_quickly=True)
        )
    slots = min(_SLOTS, max(_widest_level(job), _LEAST_SLOTS))
    if job.data.x.size <= _VALUES_OF_A_SMALL_TABLE:
        return BatchSizes(min(slots, 16), power_within(n_rows // 8, 64, 256), compiles_quickly=True)
    if job.columns.sorted is not None:
        chunk = min(n_rows // 32, 2**17 // (n_columns * job.target.n_statistics))
        return BatchSizes(min(slots, _SLOTS // 2), power_within(chunk, 128, 2048))
    chunk = power_within(min(n_rows // 16, 2**18 // n_columns), 128, 4096)
    return BatchSizes(slots, chunk) if chunk < 4096 else BatchSizes(slots, 1024, long_chunk=chunk)


def _level_by_level(job: Job) -> BatchSizes:
    """A batch holds a whole level, and its rows are one chunk, as far as memory allows."""
    n_rows = len(job.data.y)
    per_node, per_row = _numbers_of(job)
    slots = _widest_level(job)
    if job.limits.depth_bound is None:
        slots = min(slots, max(n_rows // _ROWS_OF_A_NODE, _SLOTS))
    slots = max(2, min(slots, _MOST_NODES_OF_A_STEP, _NUMBERS_OF_A_STEP // per_node))
    chunk = max(1, min(n_rows, _NUMBERS_OF_A_STEP // per_row))
    return BatchSizes(slots, chunk, is_fixed=True, sums_exactly=True)


def n_steps_for(job: Job) -> int | None:
    """The number of steps, if the depth is bounded and every level fits in a batch."""
    sizes = batch_sizes_for(job)
    return job.limits.depth_bound if sizes.is_fixed and _widest_level(job) <= sizes.slots else None


def bytes_of_growing(job: Job) -> int:
    """The memory that growing one tree takes, roughly."""
    if job.limits.looks_ahead:  # whose loops follow each node, so that trees gain nothing together
        return ACCELERATOR_BYTES
    sizes = batch_sizes_for(job)
    per_node, per_row = _numbers_of(job)
    of_a_step = _BYTES_OF_A_NUMBER * (sizes.slots * per_node + sizes.chunk * per_row)
    return of_a_step + _COPIES_OF_THE_NODES * bytes_of_nodes(job) + 2 * job.columns.order.nbytes


def bytes_of_nodes(job: Job) -> int:
    """The size of the node table."""
    limits = job.limits
    of_a_split = 40 + 8 * words_for(job.data.n_levels)
    of_a_node = limits.n_splits * of_a_split + 4 * job.target.n_statistics + 2 * limits.n_branches
    return limits.capacity * of_a_node


def _widest_level(job: Job) -> int:
    """The most open nodes at one depth. Each has at least two rows."""
    limits = job.limits
    widest = job.data.n_rows // 2
    if limits.depth_bound is not None:
        widest = min(widest, limits.n_branches ** max(limits.depth_bound - 1, 0))
    return min(widest, limits.capacity)


def _numbers_of(job: Job) -> tuple[int, int]:
    """How many numbers a step handles for each node, and for each row."""
    columns = job.columns
    n_statistics = max(job.target.n_statistics, 3)  # surrogates have three
    per_row = 1
    per_node = job.limits.n_branches * n_statistics
    if columns.sorted is not None:
        per_row += columns.sorted.values.shape[1] * n_statistics
        per_node += columns.sorted.values.shape[1] * n_statistics
    if columns.coded is not None:
        per_row += columns.coded.codes.shape[1]
        per_node += sum(map(_cells_of, columns.coded.groups)) * n_statistics
    return per_node, per_row


def _cells_of(group: Group) -> int:
    """The size of a group's search: its bins, or the subsets of levels that are tried at once."""
    is_binned = isinstance(group, BinnedGroup)
    n_tried = 0 if is_binned else 2 ** (min(group.width, MOST_ENUMERATED) - 1)
    return group.column.shape[1] * max(group.width, min(n_tried, at_once(SUBSETS_AT_ONCE)))
