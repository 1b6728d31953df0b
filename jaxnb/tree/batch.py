"""A batch of nodes, and going through its rows.

On a CPU, each node owns a range of `order`, a table of row numbers. Loops go through a batch's rows
in chunks of one size, for as many chunks as there are, so work follows the rows still active.

An accelerator goes through all rows at once. Unless columns must stay sorted, the rows then stay
where they are, and each is labelled with its node.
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
from jaxnb.kernels.gathers import own_kernel, take
from jaxnb.kernels.loops import ROWS_OF_A_PART, repeat
from jaxnb.kernels.scans import count_reached, small_cumsum
from jaxnb.tree.criterion import Criterion

T = TypeVar("T")

Order = Int[Array, "positions lanes"]


class BatchSizes(NamedTuple):
    """How much the grower takes on at once. This is all that it knows of the platform.

    Attributes:
        slots: The nodes in a batch.
        chunk: The rows in a chunk.
        long_chunk: Large nodes are first taken in chunks of this size, which need fewer lookups.
        compiles_quickly: Whether the table is so small that compiling takes longer than growing.
            The program then goes without the refinements that only make it run faster.
        is_fixed: Whether every loop within a step has a fixed length, the longest that it could
            need. An accelerator waits for the host at each turn of any other loop.
        sums_exactly: Whether sums are made of integers, and so do not depend on their order.
    """

    slots: int
    chunk: int
    long_chunk: int | None = None
    compiles_quickly: bool = False
    is_fixed: bool = False
    sums_exactly: bool = False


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
        weight: Of each node's rows.
        slot_of_row: In the place of `order`: the slot of each row's node, which is out of range
            for the rows of other nodes. `size` then only tells whether a slot is in use.
    """

    order: Order
    start: Int[Array, " slots"]
    size: Int[Array, " slots"]
    weight: Float[Array, " slots"]
    n_rows: int = static()
    sizes: BatchSizes = static()
    slot_of_row: Int[Array, " rows"] | None = None

    def only(self, slots: Bool[Array, "..."]) -> Self:
        return replace(self, size=jnp.where(slots, self.size, 0))

    def in_block(self, block: ArrayLike) -> Self:
        """The same rows, in the order of another block of sorted columns."""
        return replace(self, start=self.start + block * 2 * self.n_rows)

    def rows(self, chunk: Chunk) -> Int[Array, " chunk"]:
        if self.slot_of_row is not None:
            return chunk.position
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
        """`gathers.own_kernel`, unless compiling it would cost more than it saves."""
        return (
            function(nonnegative)
            if self.sizes.compiles_quickly
            else own_kernel(function, nonnegative)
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
        size = self.sizes.chunk
        if self.slot_of_row is not None:
            return self._stream_in_place(step, state)
        rest = self.size
        if self.sizes.long_chunk:
            state = self._stream_long_chunks(step, state, self.sizes.long_chunk)
            rest = lax.rem(self.size, jnp.int32(self.sizes.long_chunk))
        ends = small_cumsum(rest)

        def one_chunk(number: Array, state: T) -> T:
            index = number * size + jnp.arange(size, dtype=jnp.int32)
            valid = index < ends[-1]
            index = jnp.minimum(index, ends[-1] - 1)
            slot = count_reached(ends, index)
            position = index + take(self.start + self.size - ends, slot)
            return step(state, Chunk(position, slot, valid, position - take(self.start, slot)))

        if self.sizes.is_fixed:
            return repeat(-(-self.n_rows // size), one_chunk, state)
        return lax.fori_loop(0, lax.div(ends[-1] + size - 1, jnp.int32(size)), one_chunk, state)

    def labelled(self, row: Int[Array, " some"]) -> Chunk:
        """These rows as a chunk, by `slot_of_row`. Those of other nodes are its padding."""
        assert self.slot_of_row is not None
        label = take(self.slot_of_row, row)
        slot = jnp.clip(label, 0, len(self.size) - 1)
        return Chunk(row, slot, (label == slot) & (take(self.size, slot) > 0), jnp.zeros_like(row))

    def _stream_in_place(self, step: Callable[[T, Chunk], T], state: T) -> T:
        size = self.sizes.chunk

        def one_chunk(number: Array, state: T) -> T:
            index = number * size + jnp.arange(size, dtype=jnp.int32)
            chunk = self.labelled(jnp.minimum(index, self.n_rows - 1))
            return step(state, chunk._replace(valid=chunk.valid & (index < self.n_rows)))

        return repeat(-(-self.n_rows // size), one_chunk, state)

    def bounds(self, criterion: Criterion) -> Float[Array, "slots statistics"]:
        """What each node's terms add up to at most, which sets the grid of its exact sums."""
        shape = (len(self.weight), criterion.n_statistics)
        return jnp.broadcast_to(self.weight[:, None] * criterion.magnitudes, shape)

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
