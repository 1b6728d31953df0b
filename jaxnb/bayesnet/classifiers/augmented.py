"""Tree-augmented naive Bayes (TAN).

Its edges are arrays, not a static Graph, so that it can be learnt under `jit`.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.structure.spanning import PRIM, Tree, Variables, pair_counts
from jaxnb.core.dataset import extent_of
from jaxnb.core.schedule import Schedule
from jaxnb.core.statistics.dirichlet import Smoothing, log_probability, smoothed
from jaxnb.kernels.gathers import IN_BOUNDS, at, put, take
from jaxnb.kernels.loops import Count, map_columns, sum_columns


class Augmented(NamedTuple):
    """A network in which each column's parents are the class and at most one other column.

    Attributes:
        parent: That other column, or −1 for none; the table then has its parent in state 0.
        order: The columns, parents before children.
        prior: P(class).
        tables: P(state | class, parent's state), padded with zeros.
    """

    parent: Int[Array, " columns"]
    order: Int[Array, " columns"]
    prior: Float[Array, " classes"]
    tables: Float[Array, "columns classes states parent_states"]


def fit_augmented(
    schedule: Schedule,
    variables: Variables,
    prior: Float[Array, " classes"],
    smoothing: Smoothing,
    penalty: Real[ArrayLike, ""],
) -> Augmented:
    """Learn the tree, then its tables."""
    tree = schedule.loop(PRIM, variables, penalty)
    tables = schedule.call(_tables, variables, tree, smoothing)
    return Augmented(tree.parent, tree.order, prior, tables)


def _tables(
    variables: Variables, tree: Tree, smoothing: Smoothing
) -> Float[Array, "columns classes states parent_states"]:
    data = variables.data
    added = smoothing.added

    def table_of(column: Int[Array, ""]) -> Float[Array, "classes states parent_states"]:
        counts = data.summed(pair_counts(variables, column, at(tree.parent, column)))
        n_states = at(variables.n_states, column)
        table = smoothed(counts, counts.sum(1, keepdims=True), n_states, added)
        return jnp.where(np.arange(variables.width)[:, None] < n_states, table, 0)

    return map_columns(table_of, len(tree.parent), extent_of(data).n_columns)


def class_scores(
    model: Augmented, x: Int[Array, "columns rows"], n_columns: Count
) -> Float[Array, "rows classes"]:
    """ln P(y, x), with the missing values summed out. Columns past `n_columns` hold zeros."""
    is_incomplete = x.min(0) < 0
    if isinstance(n_columns, int):
        branches = (partial(score, model, x, n_columns) for score in (_summing_out, _looking_up))
        scores = lax.cond(is_incomplete.any(), *branches)
    else:
        scores = _row_by_row(model, x, n_columns, is_incomplete)
    return log_probability(model.prior) + scores


def _row_by_row(
    model: Augmented,
    x: Int[Array, "columns rows"],
    n_columns: Count,
    is_incomplete: Bool[Array, " rows"],
) -> Float[Array, "rows classes"]:
    """For a block that may be mostly padding: only the rows that need it are summed out."""

    def redo(row: Int[Array, ""], scores: Float[Array, "rows classes"]) -> Array:
        def summed_out() -> Float[Array, " classes"]:
            return _summing_out(model, at(x, row, 1)[:, None], n_columns)[0]

        return put(
            scores, row, lax.cond(at(is_incomplete, row), summed_out, lambda: at(scores, row))
        )

    return lax.fori_loop(0, len(is_incomplete), redo, _looking_up(model, x, n_columns))


def _looking_up(
    model: Augmented, x: Int[Array, "columns rows"], n_columns: Count
) -> Float[Array, "rows classes"]:
    """ln P(x | y) of complete rows. Others get nonsense."""

    def log_factor(column: Int[Array, ""]) -> Float[Array, "rows classes"]:
        parent = at(model.parent, column)
        state = jnp.maximum(at(x, column), 0)
        parent_state = jnp.where(parent < 0, 0, jnp.maximum(at(x, parent), 0))
        label = np.arange(len(model.prior), dtype=np.int32)
        factors = take(model.tables, column, label, state[:, None], parent_state[:, None])
        return log_probability(factors)

    return sum_columns(log_factor, n_columns, (x.shape[1], len(model.prior)))


def _summing_out(
    model: Augmented, x: Int[Array, "columns rows"], n_columns: Count
) -> Float[Array, "rows classes"]:
    """ln P(x | y) of any rows, by messages from the leaves up.

    Each column tells its parent how likely its subtree's values are in each of the parent's
    states. The roots, whose parent is −1, tell one more inbox at the start.
    """
    room, n_classes, width, _ = model.tables.shape

    def send(
        n_sent: Int[Array, ""], received: Float[Array, "inboxes classes rows states"]
    ) -> Float[Array, "inboxes classes rows states"]:
        column = at(model.order, n_columns - 1 - n_sent)
        table = at(model.tables, column)
        value = at(x, column)[:, None]
        agrees = (value < 0) | (value == np.arange(width, dtype=np.int32))
        is_possible = table.any(2)[:, None]
        logs = jnp.where(agrees & is_possible, at(received, column + 1), -jnp.inf)

        top = lax.stop_gradient(logs.max(2, keepdims=True))
        top = jnp.where(top > -jnp.inf, top, 0)
        scaled = jnp.matmul(jnp.exp(logs - top), table, precision=lax.Precision.HIGHEST)
        inbox = at(model.parent, column) + 1
        return received.at[inbox].add(log_probability(scaled) + top, **IN_BOUNDS)

    empty = jnp.zeros((room + 1, n_classes, x.shape[1], width), model.tables.dtype)
    return lax.fori_loop(0, n_columns, send, empty)[0, :, :, 0].T
