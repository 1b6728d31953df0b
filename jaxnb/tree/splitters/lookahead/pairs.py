"""The cost of every tree of two levels, from the counts of each class over pairs of candidates.

Those counts are a matrix product. Taken one class after another, they need no axis of classes.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.precision import real
from jaxnb.tree.batch import Batch, Chunk
from jaxnb.tree.criterion import at_least
from jaxnb.tree.partition import child_starts, partition
from jaxnb.tree.splitters.lookahead.candidates import Candidates


class Prices(NamedTuple):
    """What a leaf costs.

    Attributes:
        error: For each unit of weight that it misclassifies.
        impurity: For its weight times its Gini impurity.
        leaf: For being there, so that of equal trees the smallest wins.
        rounding_error: A leaf of no more weight is not there.
    """

    error: Float[Array, ""]
    impurity: Float[Array, ""]
    leaf: Float[Array, ""]
    min_samples_leaf: ArrayLike
    rounding_error: Float[Array, ""]


def by_side_and_class(
    data: Dataset, node: Batch, splits: Candidates, which: Int[Array, ""]
) -> Batch:
    """The rows of one node, with a slot for each class on each side of one of its candidates."""
    n_slots = 2 * data.n_classes

    def mark(state: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
        slots, sizes = state
        row = node.rows(chunk)
        slot = splits.branches(data.x, row, which[None])[:, 0] * data.n_classes + take(data.y, row)
        sizes = sizes.at[jnp.where(chunk.valid, slot, n_slots)].add(1, **DROP)
        return slots.at[row].set(slot, **IN_BOUNDS), sizes

    nothing = (jnp.zeros(node.n_rows, jnp.int32), jnp.zeros(n_slots, jnp.int32))
    slots, sizes = node.stream(mark, nothing)
    starts = child_starts(node, sizes[None])
    order = partition(node, slots, starts, 1)
    weight = jnp.broadcast_to(node.weight, n_slots)
    return replace(node, order=order, start=starts[0], size=sizes, weight=weight)


class _Leaves(NamedTuple):
    """Sums over the classes, in the four leaves under each pair of candidates."""

    weight: Float[Array, "2 2 first second"]
    largest: Float[Array, "2 2 first second"]
    squares: Float[Array, "2 2 first second"]


def costs_of_pairs(
    data: Dataset,
    grouped: Batch,
    side: ArrayLike,
    first: Candidates | None,
    second: Candidates,
    prices: Prices,
) -> Float[Array, "2 first second"]:
    """The cost of each branch of each `first` split, if it makes each `second` split.

    The rows are one side of `by_side_and_class`. Without `first`, `second` serves for both.
    """
    shape = (len((first or second).majority), len(second.majority))
    chunk = grouped.sizes.chunk

    def add_class(number: Array, leaves: _Leaves) -> _Leaves:
        start = take(grouped.start, slots[number])
        size = take(grouped.size, slots[number])

        def add_chunk(number: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
            within = number * chunk + jnp.arange(chunk, dtype=jnp.int32)
            row = take(grouped.order, start + jnp.minimum(within, size - 1), 0)
            weight = jnp.where(within < size, take(data.weight, row), 0).astype(real())
            of_second = second.branches(data.x, row).astype(real())
            of_first = first.branches(data.x, row).astype(real()) if first else of_second
            weighted = weight[:, None] * of_first
            both = jnp.einsum("ra,rb->ab", weighted, of_second, precision=lax.Precision.HIGHEST)
            more = (both, weighted.sum(0), (weight[:, None] * of_second).sum(0), weight.sum())
            return tuple(map(jnp.add, sums, more))

        nothing = tuple(jnp.zeros(one, real()) for one in (shape, shape[:1], shape[1:], ()))
        counts = _quadrants(*lax.fori_loop(0, (size + chunk - 1) // chunk, add_chunk, nothing))
        return _Leaves(
            weight=leaves.weight + counts,
            largest=jnp.maximum(leaves.largest, counts),
            squares=leaves.squares + counts * counts,
        )

    of_side = side * data.n_classes + jnp.arange(data.n_classes, dtype=jnp.int32)
    has_rows = take(grouped.size, of_side) > 0
    slots = take(of_side, jnp.argsort(~has_rows))
    zero = jnp.zeros((2, 2, *shape), real())
    leaves = lax.fori_loop(0, has_rows.sum(), add_class, _Leaves(zero, zero, zero))
    costs = _costs(leaves, prices)
    return costs[:, 0] + costs[:, 1]


def _quadrants(
    both: Float[Array, "first second"],
    first: Float[Array, " first"],
    second: Float[Array, " second"],
    weight: Float[Array, ""],
) -> Float[Array, "2 2 first second"]:
    """The weight in the four leaves under two splits, from their joint and marginal counts."""
    only_first = first[:, None] - both
    only_second = second[None] - both
    neither = (weight - first)[:, None] - only_second
    return jnp.stack([neither, only_second, only_first, both]).reshape(2, 2, *both.shape)


def _costs(leaves: _Leaves, prices: Prices) -> Float[Array, "2 2 first second"]:
    errors = leaves.weight - leaves.largest
    impurity = leaves.weight - ratio(leaves.squares, leaves.weight)
    cost = prices.error * errors + prices.impurity * impurity + prices.leaf
    cost = jnp.where(at_least(leaves.weight, prices.min_samples_leaf), cost, jnp.inf)
    return jnp.where(leaves.weight > prices.rounding_error, cost, 0)
