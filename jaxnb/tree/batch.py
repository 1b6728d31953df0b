"""A batch of nodes: streaming its rows, sending them down their branches, and regrouping them.

A node owns a range of `order`, the table of row numbers. Loops stream a batch's rows in chunks of
one size, for as many chunks as there are. So work follows the rows that are still active, and one
program serves any depth.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import DROP, own_kernel, take
from jaxnb.kernels.loops import ROWS_OF_A_PART, apart, repeat
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import count_reached, running_sum, small_cumsum
from jaxnb.kernels.sorting import take_places
from jaxnb.tree.criterion import Criterion

T = TypeVar("T")

Order = Int[Array, "positions lanes"]


class Strides(NamedTuple):
    """How much the grower takes on at once.

    Attributes:
        slots: The nodes in a batch.
        chunk: The rows in a chunk.
        long_chunk: Large nodes are first taken in chunks of this size, which need fewer lookups.
        is_shared: Whether the program serves a size class, and so is written to compile quickly.
        is_fixed: Whether every stream has as many chunks as the whole table would, and every other
            loop its longest run. An accelerator asks the host about each step of any other loop.
    """

    slots: int
    chunk: int
    long_chunk: int | None = None
    is_shared: bool = False
    is_fixed: bool = False


class Chunk(NamedTuple):
    """Positions in `order`, each with its node's slot in the batch. The last chunk ends in padding.

    A long chunk lies within one node and has no padding, so its `slot` and `valid` have length 1.
    """

    position: Int[Array, " chunk"]
    slot: Int[Array, " #chunk"]
    valid: Bool[Array, " #chunk"]
    within_node: Int[Array, " chunk"]


@pytree
class Batch:
    """The rows of a few nodes.

    Attributes:
        order: Row numbers. Each lane lists a node's rows in the order of one sorted column; there
            is at least one lane. Each block of lanes has two halves of `n_rows` positions, and a
            node's children take its range in the other half.
        start, size: Each node's range. A slot without a node has size 0.
    """

    order: Order
    start: Int[Array, " slots"]
    size: Int[Array, " slots"]
    n_rows: int = static()
    strides: Strides = static()

    def only(self, slots: Bool[Array, "..."]) -> Self:
        return replace(self, size=jnp.where(slots, self.size, 0))

    def in_block(self, block: ArrayLike) -> Self:
        """The same rows, in the order of another block of sorted columns."""
        return replace(self, start=self.start + block * 2 * self.n_rows)

    def rows(self, chunk: Chunk) -> Int[Array, " chunk"]:
        if len(chunk.slot) < len(chunk.position):
            return lax.dynamic_slice_in_dim(self.order, chunk.position[0], len(chunk.position))[
                :, 0
            ]
        return take(self.order, chunk.position, 0)

    def lanes(self, chunk: Chunk) -> Int[Array, "chunk lanes"]:
        if self.order.shape[1] == 1:
            return self.rows(chunk)[:, None]
        return take(self.order, chunk.position)

    def own_kernel(self, function: Callable[[Array], T], nonnegative: Array) -> T:
        """`arrays.own_kernel`, unless compiling it would cost more than it saves."""
        return (
            function(nonnegative) if self.strides.is_shared else own_kernel(function, nonnegative)
        )

    def add_up(self, add: Callable[[T, Chunk], T], zeros: T) -> T:
        """`stream`, for sums. Those of very many rows are made in parts."""
        if self.n_rows <= ROWS_OF_A_PART:
            return self.stream(add, zeros)

        def with_part(number: Array, sums: T) -> T:
            before = number * ROWS_OF_A_PART
            size = jnp.clip(self.size - before, 0, ROWS_OF_A_PART)
            part = replace(self, start=self.start + jnp.minimum(before, self.size), size=size)
            return jax.tree.map(jnp.add, sums, part.stream(add, zeros))

        n_parts = (self.size.max() + ROWS_OF_A_PART - 1) // ROWS_OF_A_PART
        return lax.fori_loop(0, n_parts, with_part, zeros)

    def stream(self, step: Callable[[T, Chunk], T], state: T) -> T:
        """Fold `step` over the batch's rows, each node's in their order.

        Without long chunks, node follows node.
        """
        size = self.strides.chunk
        rest = self.size
        if self.strides.long_chunk:
            state = self._stream_long_chunks(step, state, self.strides.long_chunk)
            rest = lax.rem(self.size, jnp.int32(self.strides.long_chunk))
        ends = small_cumsum(rest)

        def one_chunk(number: Array, state: T) -> T:
            index = number * size + jnp.arange(size, dtype=jnp.int32)
            valid = index < ends[-1]
            index = jnp.minimum(index, ends[-1] - 1)
            slot = count_reached(ends, index)
            position = index + take(self.start + self.size - ends, slot)
            return step(state, Chunk(position, slot, valid, position - take(self.start, slot)))

        if self.strides.is_fixed:
            return repeat(-(-self.n_rows // size), one_chunk, state)
        return lax.fori_loop(0, lax.div(ends[-1] + size - 1, jnp.int32(size)), one_chunk, state)

    def _stream_long_chunks(self, step: Callable[[T, Chunk], T], state: T, size: int) -> T:
        n_chunks = lax.div(self.size, jnp.int32(size))
        ends = small_cumsum(n_chunks)

        def one_chunk(number: Array, state: T) -> T:
            slot = (number >= ends).sum(dtype=jnp.int32, keepdims=True)
            in_node = number - take(ends - n_chunks, slot)
            within = in_node * size + jnp.arange(size, dtype=jnp.int32)
            position = take(self.start, slot) + within
            return step(state, Chunk(position, slot, jnp.ones(1, bool), within))

        return lax.fori_loop(0, ends[-1], one_chunk, state)


class Routes(NamedTuple):
    """Each row's branch, and what each branch gets. The last holds the rows with none yet."""

    branch: Int[Array, " rows"]
    statistics: Float[Array, "slots branches statistics"]
    sizes: Int[Array, "slots branches"]


class _FlatRoutes(NamedTuple):
    """XLA does not vectorise a sum that is fused with a reshape."""

    branch: Int[Array, " rows"]
    statistics: Float[Array, " cells"]
    sizes: Int[Array, " children"]


def route(
    batch: Batch,
    branch_of: Callable[[Array, Array], Array],
    criterion: Criterion,
    weight: Float[Array, " rows"],
    before: Routes,
) -> Routes:
    """Send each row down `branch_of(slot, row)`. Nodes without rows keep the routes of `before`."""
    n_slots, n_branches, n_statistics = before.statistics.shape
    no_sums = jnp.zeros(before.statistics.size, real())

    def step(routes: _FlatRoutes, chunk: Chunk) -> _FlatRoutes:
        row = batch.rows(chunk)
        branch = branch_of(chunk.slot, row)
        child = jnp.where(chunk.valid, chunk.slot * n_branches + branch, n_slots * n_branches)
        # Summing each chunk apart keeps rounding errors from building up.
        sums = no_sums
        for which, amount in criterion.terms(chunk.slot, row, take(weight, row)):
            sums = sums.at[child * n_statistics + which].add(amount, **DROP)
        if batch.strides.is_fixed:  # elsewhere the padding repeats a row of the batch
            row = jnp.where(chunk.valid, row, -1)
        return _FlatRoutes(
            branch=routes.branch.at[row].set(branch.astype(routes.branch.dtype), **DROP),
            statistics=routes.statistics + apart(sums, batch.n_rows),
            sizes=routes.sizes.at[child].add(1, **DROP),
        )

    has_rows = batch.size[:, None] > 0
    start = _FlatRoutes(
        branch=before.branch,
        statistics=jnp.where(has_rows[..., None], 0, before.statistics).ravel(),
        sizes=jnp.where(has_rows, 0, before.sizes).ravel(),
    )
    return Routes(*map(jnp.reshape, batch.stream(step, start), map(jnp.shape, before)))


def first_order(
    listed: Int[Array, "blocks rows lanes"], is_present: Bool[Array, " rows"], n_blocks: ArrayLike
) -> Order:
    """The root's rows. The absent ones are left out, so that they cost nothing afterwards."""
    _, n_rows, n_lanes = listed.shape
    lane = jnp.arange(n_lanes, dtype=jnp.int32)

    def one_block(block: ArrayLike, order: Int[Array, " cells"]) -> Int[Array, " cells"]:
        row = lax.dynamic_index_in_dim(listed, block, keepdims=False)
        is_kept = take(is_present, row)
        position = block * 2 * n_rows + running_sum(is_kept.astype(jnp.int32)) - 1
        return order.at[jnp.where(is_kept, position * n_lanes + lane, -1)].set(row, **DROP)

    return repeat(n_blocks, one_block, jnp.zeros(2 * listed.size, jnp.int32)).reshape(-1, n_lanes)


def child_starts(batch: Batch, sizes: Int[Array, "slots branches"]) -> Int[Array, "slots branches"]:
    half = batch.n_rows
    other_half = jnp.where(batch.start < half, batch.start + half, batch.start - half)
    if sizes.shape[1] == 2:
        return other_half[:, None] + jnp.arange(2, dtype=jnp.int32) * sizes[:, :1]
    return other_half[:, None] + jnp.cumsum(sizes, axis=1) - sizes


def partition(
    batch: Batch,
    branch: Int[Array, " rows"],
    starts: Int[Array, "slots branches"],
    n_blocks: ArrayLike,
) -> Order:
    """Move each node's rows to the ranges of their branches. Every lane stays sorted."""
    is_binary = starts.shape[1] == 2
    has_many_lanes = batch.order.shape[1] > 1
    move = (
        _partition_in_two
        if is_binary and (has_many_lanes or batch.strides.is_fixed)
        else _partition_in_many
    )

    def one_block(block: ArrayLike, order: Order) -> Order:
        moved = replace(batch, order=order).in_block(block)
        return move(moved, branch, starts + block * 2 * batch.n_rows)

    return repeat(n_blocks, one_block, batch.order)


class _Moving(NamedTuple):
    """`order` is flat while it is written, since a scatter with one index is faster."""

    order: Int[Array, " cells"]
    counters: Int[Array, " counters"]


def _partition_in_many(
    batch: Batch, branch: Int[Array, " rows"], starts: Int[Array, "slots branches"]
) -> Order:
    """Each child counts, in each lane, where its next row goes."""
    n_lanes = batch.order.shape[1]
    lane = jnp.arange(n_lanes, dtype=jnp.int32)

    def move(state: _Moving, chunk: Chunk) -> _Moving:
        row = replace(batch, order=state.order.reshape(-1, n_lanes)).lanes(chunk)
        child = chunk.slot[:, None] * starts.shape[1] + take(branch, row)
        counter = jnp.where(chunk.valid[:, None], child, starts.size) * n_lanes + lane
        place, counters = take_places(counter.ravel(), state.counters, n_lanes)
        return _Moving(state.order.at[place].set(row.ravel(), **DROP), counters)

    # The padding goes to one more child, which lies beyond the end.
    first_places = jnp.append(starts.ravel(), len(batch.order))[:, None] * n_lanes + lane
    moved = batch.stream(move, _Moving(batch.order.ravel(), first_places.ravel()))
    return moved.order.reshape(-1, n_lanes)


def _partition_in_two(
    batch: Batch, branch: Int[Array, " rows"], starts: Int[Array, "slots 2"]
) -> Order:
    """Counting the rows sent right so far places every row, and serves all lanes at once."""
    assert not batch.strides.long_chunk, "node must follow node"
    n_lanes = batch.order.shape[1]
    n_left = starts[:, 1] - starts[:, 0]
    n_right = jnp.where(batch.size > 0, batch.size - n_left, 0)
    right_in_earlier_nodes = small_cumsum(n_right) - n_right

    def move(state: _Moving, chunk: Chunk) -> _Moving:
        row = take(state.order.reshape(-1, n_lanes), chunk.position)
        goes_right = batch.own_kernel(lambda row: take(branch, row).astype(jnp.int32), row)
        sent_right = state.counters + running_sum(goes_right)
        # The padding goes beyond the end.
        start = jnp.where(chunk.valid[:, None], take(starts, chunk.slot), 2 * len(batch.order))
        earlier = take(right_in_earlier_nodes, chunk.slot)
        left = (start[:, 0] + chunk.within_node + earlier)[:, None]
        right = (start[:, 1] - earlier - 1)[:, None]

        def places(goes_right: Array) -> Array:
            position = jnp.where(goes_right > 0, right + sent_right, left - sent_right)
            return position * n_lanes + jnp.arange(n_lanes, dtype=jnp.int32)

        place = batch.own_kernel(places, goes_right)
        return _Moving(state.order.at[place.ravel()].set(row.ravel(), **DROP), sent_right[-1])

    moved = batch.stream(move, _Moving(batch.order.ravel(), jnp.zeros(n_lanes, jnp.int32)))
    return moved.order.reshape(-1, n_lanes)
