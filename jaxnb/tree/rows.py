"""Keeping each node's rows together, and streaming them.

A node owns a range of `order`, the table of row numbers. Loops take a batch of nodes and stream their rows in chunks
of one size, for as many chunks as there are: so work follows the rows still active, and one program serves any depth.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxnb.core.arrays import DROP, running_sum, take
from jaxnb.core.pytree import pytree, static
from jaxnb.core.sorting import take_places

T = TypeVar("T")
_FEW = 256


class Chunk(NamedTuple):
    """Positions in `order`, each with its node's slot in the batch. The last chunk ends in padding."""

    position: Annotated[Array, "int32 chunk"]
    slot: Annotated[Array, "int32 chunk"]
    valid: Annotated[Array, "bool chunk"]
    within_node: Annotated[Array, "int32 chunk"]


@pytree
class Batch:
    """The rows of a few nodes.

    Attributes:
        order: Row numbers. Each lane lists a node's rows in the order of one sorted column; there is at least one
            lane. It has two halves, and a node's children take its range in the other half.
        start, size: Each node's range. A slot without a node has size 0.
        chunk_sizes: Descending; each takes over what is too little to fill a chunk of the one before.
    """

    order: Annotated[Array, "int32 2·rows lanes"]
    start: Annotated[Array, "int32 slots"]
    size: Annotated[Array, "int32 slots"]
    chunk_sizes: tuple[int, ...] = static()

    def only(self, slots: Annotated[Array, "bool slots"]) -> "Batch":
        return Batch(self.order, self.start, jnp.where(slots, self.size, 0), self.chunk_sizes)

    def rows(self, chunk: Chunk) -> Annotated[Array, "int32 chunk"]:
        return take(self.order, chunk.position, 0)

    def stream(self, step: Callable[[T, Chunk], T], state: T) -> T:
        """Fold `step` over the batch's rows, node after node."""
        ends = small_cumsum(self.size)
        begins = ends - self.size

        def run(state: T, done: Array, n_chunks: Array, size: int) -> T:
            def one_chunk(number: Array, state: T) -> T:
                index = done + number * size + jnp.arange(size, dtype=jnp.int32)
                valid = index < ends[-1]
                index = jnp.minimum(index, ends[-1] - 1)
                slot = (index >= ends[:, None]).sum(0, dtype=jnp.int32)
                within = index - take(begins, slot)
                return step(state, Chunk(take(self.start, slot) + within, slot, valid, within))

            return lax.fori_loop(0, n_chunks, one_chunk, state)

        done = jnp.int32(0)
        for size in self.chunk_sizes:
            n_chunks = lax.div(ends[-1] - done + (size - 1 if size == self.chunk_sizes[-1] else 0), jnp.int32(size))
            state = run(state, done, n_chunks, size)
            done += n_chunks * size
        return state


def small_cumsum(values: Annotated[Array, "few"]) -> Annotated[Array, "int32 few"]:
    """One small kernel, where `jnp.cumsum` compiles to several."""
    if len(values) > _FEW:
        return jnp.cumsum(values, dtype=jnp.int32)
    index = jnp.arange(len(values))
    return jnp.where(index[:, None] <= index, values[:, None], 0).sum(0, dtype=jnp.int32)


def root_order(
    order: Annotated[Array, "int32 rows lanes"], present: Annotated[Array, "bool rows"]
) -> Annotated[Array, "int32 2·rows lanes"]:
    """The `order` to start from: absent rows are dropped here, and cost nothing afterwards."""
    rows, lanes = order.shape
    kept = take(present, order)
    place = jnp.where(kept, running_sum(kept.astype(jnp.int32)) - 1, 2 * rows)
    return jnp.zeros((2 * rows, lanes), jnp.int32).at[place, jnp.arange(lanes)].set(order, **DROP)


def child_starts(batch: Batch, sizes: Annotated[Array, "int32 slots branches"]) -> Annotated[Array, "slots branches"]:
    half = len(batch.order) // 2
    other_half = jnp.where(batch.start < half, batch.start + half, batch.start - half)
    return other_half[:, None] + jnp.cumsum(sizes, axis=1) - sizes


def partition(
    batch: Batch, branch: Annotated[Array, "int16 rows"], starts: Annotated[Array, "int32 slots branches"]
) -> Annotated[Array, "int32 2·rows lanes"]:
    """Move each node's rows to its children's ranges. The move is stable, so every lane stays sorted."""
    n_branches, lanes = starts.shape[1], batch.order.shape[1]
    lane = jnp.arange(lanes, dtype=jnp.int32)
    # The padding goes to one more child, which lies beyond the end.
    first_places = jnp.append(starts.ravel(), len(batch.order))

    def move(state: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
        order, next_place = state
        row = take(order.reshape(-1, lanes), chunk.position)
        child = jnp.where(chunk.valid[:, None], chunk.slot[:, None] * n_branches + take(branch, row), starts.size)
        place, next_place = take_places((child * lanes + lane).ravel(), next_place)
        place = (place.reshape(row.shape) * lanes + lane).ravel()
        return order.at[place].set(row.ravel(), **DROP), next_place

    return batch.stream(move, (batch.order.ravel(), jnp.repeat(first_places, lanes)))[0].reshape(-1, lanes)
