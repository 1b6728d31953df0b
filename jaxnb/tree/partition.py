"""Keeping the rows of each node side by side in `order`, sorted in each of its lanes."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Int

from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import repeat
from jaxnb.kernels.scans import running_sum, small_cumsum
from jaxnb.kernels.sorting import take_places
from jaxnb.tree.batch import Batch, Chunk, Order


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
        if is_binary and (has_many_lanes or batch.sizes.is_fixed)
        else _partition_in_many
    )

    def one_block(block: ArrayLike, order: Order) -> Order:
        moved = replace(batch, order=order).in_block(block)
        return move(moved, branch, starts + block * 2 * batch.n_rows)

    return repeat(n_blocks, one_block, batch.order)


class _Moving(NamedTuple):
    """A partition in progress. `order` is flat, since a scatter with one index is faster."""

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
    assert not batch.sizes.long_chunk, "node must follow node"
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
