"""A tree to grow: its table, its target, its limits, and the strides that suit it."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int

from jaxnb.core.dataset import Dataset, Padded
from jaxnb.core.platform import at_once, on_accelerator, power_within
from jaxnb.core.pytree import pytree, static
from jaxnb.tree.batch import Strides
from jaxnb.tree.criterion import Target
from jaxnb.tree.splitters.columns import Columns
from jaxnb.tree.splitters.draw import Draw

_MOST_ROWS_OF_A_SMALL_TREE = 2**10
_SLOTS = 64


@pytree
class Limits:
    """When growing stops, and the room that it has. Those not listed are as in the Config.

    Attributes:
        least_errors: A node is split only if its errors reach this share of the training weight.
        n_surrogates: How many are sought.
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
    n_statistics = job.target.n_statistics
    if job.limits.looks_ahead:
        return Strides(at_once(8), power_within(n_rows // 8, 64, at_once(256)))
    if isinstance(job.data, Padded) and not on_accelerator():
        # Empty slots cost as much as full ones, and a small tree leaves most of them empty.
        is_small = n_rows <= _MOST_ROWS_OF_A_SMALL_TREE
        return Strides(8, 64, is_shared=True) if is_small else Strides(16, 256, is_shared=True)

    slots = at_once(_SLOTS)
    if on_accelerator():
        n_rows *= 4
        slots = 256
    if isinstance(job.data, Padded):
        return Strides(slots, n_rows // 4, is_shared=True)
    if job.columns.sorted is not None:
        chunk = min(n_rows // 32, at_once(2**17) // (n_columns * n_statistics))
        return Strides(min(slots, at_once(32)), power_within(chunk, 128, at_once(2048)))
    chunk = power_within(min(n_rows // 16, at_once(2**18) // n_columns), 128, at_once(4096))
    if chunk < 4096 or on_accelerator():
        return Strides(slots, chunk)
    return Strides(slots, 1024, long_chunk=chunk)
