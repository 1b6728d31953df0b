"""Count tables of binned and nominal columns, and the best threshold in each.

A table is laid out [bins, labels, lanes], with a lane for each pair of a node and a column, so that all the
arithmetic runs along one long, contiguous axis.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from jaxnb.core.arrays import DROP, first_best, running_sum, take, take_rows
from jaxnb.core.pytree import pytree, static
from jaxnb.tree.goals import Candidates, Goal, bits_to_choose
from jaxnb.tree.rows import Batch, Chunk

Table = Annotated[Array, "bins labels lanes"]


@pytree
class CodedColumns:
    """Columns whose values are codes below `width`; the code `width` is a hole."""

    codes: Annotated[Array, "uint rows columns"]
    width: int = static()
    columns: tuple[int, ...] = static()


@pytree
class BinnedColumns(CodedColumns):
    """Numeric columns in bins, with the least and greatest value in each."""

    low: Annotated[Array, "bins columns"]
    high: Annotated[Array, "bins columns"]


def count(group: CodedColumns, batch: Batch, goal: Goal) -> Table:
    columns = len(group.columns)
    lanes = len(batch.size) * columns
    cells_per_bin = goal.n_labels * lanes

    def add(table: Array, chunk: Chunk) -> Array:
        row = batch.rows(chunk)
        offset = take(goal.label, row).astype(jnp.int32) * lanes + chunk.slot * columns
        cell = take_rows(group.codes, row).astype(jnp.int32) * cells_per_bin + offset[:, None] + jnp.arange(columns)
        # Holes fall beyond the table's end.
        return table.at[cell].add(jnp.where(chunk.valid, take(goal.weight, row), 0)[:, None], **DROP)

    table = batch.stream(add, jnp.zeros(group.width * cells_per_bin, jnp.float32))
    return table.reshape(group.width, goal.n_labels, lanes)


def occupied_bins(table: Table) -> Annotated[Array, "bool bins lanes"]:
    return table.sum(1) > 0


def lane_tolerance(goal: Goal, table: Table) -> Annotated[Array, "lanes"]:
    return jnp.repeat(goal.tolerance, table.shape[-1] // len(goal.tolerance))


def best_prefix(table: Table, goal: Goal) -> tuple[Annotated[Array, "lanes"], ...]:
    """The best way to say yes to all bins up to one.

    Returns its score, its last bin, the next occupied bin, and the counts [labels, lanes] of yes and of all bins.
    """
    width, _, lanes = table.shape
    index, lane = jnp.arange(width, dtype=jnp.int32)[:, None], jnp.arange(lanes)
    occupied, yes = occupied_bins(table), running_sum(table)
    divides = occupied & (index < jnp.where(occupied, index, 0).max(0))
    scores = goal.scores(yes, yes[-1], divides)
    last = first_best(scores, lane_tolerance(goal, table))
    following = jnp.where(occupied & (index > last), index, width - 1).min(0)
    yes_counts = take(yes, last, jnp.arange(goal.n_labels)[:, None], lane)
    return take(scores, last, lane), last, following, yes_counts, yes[-1]


def search_bins(group: BinnedColumns, table: Table, goal: Goal, words: int) -> Candidates:
    score, last, following, yes_counts, present_counts = best_prefix(table, goal)
    column = jnp.arange(len(score)) % len(group.columns)
    no_levels = jnp.zeros((len(score), words), jnp.uint32)
    bits = bits_to_choose(occupied_bins(table).sum(0) - 1)
    lower, upper = take(group.high, last, column), take(group.low, following, column)
    return by_node(Candidates(score, bits, yes_counts.T, present_counts.T, lower, upper, no_levels, no_levels), goal)


def by_node(found: Annotated[Candidates, "lanes"], goal: Goal) -> Annotated[Candidates, "slots columns"]:
    slots = len(goal.tolerance)
    return jax.tree.map(lambda array: array.reshape(slots, len(array) // slots, *array.shape[1:]), found)
