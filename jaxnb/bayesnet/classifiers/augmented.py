"""Tree-augmented naive Bayes (TAN).

Its edges are arrays, not a static Graph, so that it can be learnt under `jit`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.bayesnet.structure.spanning import Tree, Variables, pair_counts
from jaxnb.core.pytree import exportable
from jaxnb.core.statistics.dirichlet import log_probability, smoothed
from jaxnb.kernels.gathers import IN_BOUNDS, at, take


@exportable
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
    variables: Variables, tree: Tree, prior: Float[Array, " classes"], added: Float[Array, ""]
) -> Augmented:
    """The tables of this tree, with `added` more in every cell."""

    def table_of(column: Int[Array, ""]) -> Float[Array, "classes states parent_states"]:
        counts = variables.data.summed(pair_counts(variables, column, at(tree.parent, column)))
        n_states = at(variables.n_states, column)
        table = smoothed(counts, counts.sum(1, keepdims=True), n_states, added)
        return jnp.where(np.arange(variables.width)[:, None] < n_states, table, 0)

    tables = jax.vmap(table_of)(jnp.arange(len(tree.parent), dtype=jnp.int32))
    return Augmented(tree.parent, tree.order, prior, tables)


def class_scores(model: Augmented, x: Int[Array, "columns rows"]) -> Float[Array, "rows classes"]:
    """ln P(y, x), with the missing values summed out."""
    return log_probability(model.prior) + lax.cond(
        (x < 0).any(), _summing_out, _looking_up, model, x
    )


def _looking_up(model: Augmented, x: Int[Array, "columns rows"]) -> Float[Array, "rows classes"]:
    """ln P(x | y) of complete rows. Others get nonsense."""

    def log_factor(column: Int[Array, ""]) -> Float[Array, "rows classes"]:
        parent = at(model.parent, column)
        state = jnp.maximum(at(x, column), 0)
        parent_state = jnp.where(parent < 0, 0, jnp.maximum(at(x, parent), 0))
        label = np.arange(len(model.prior), dtype=np.int32)
        factors = take(model.tables, column, label, state[:, None], parent_state[:, None])
        return log_probability(factors)

    return jax.vmap(log_factor)(jnp.arange(len(x), dtype=jnp.int32)).sum(0)


def _summing_out(model: Augmented, x: Int[Array, "columns rows"]) -> Float[Array, "rows classes"]:
    """ln P(x | y) of any rows, by messages from the leaves up.

    Each column tells its parent how likely its subtree's values are in each of the parent's
    states. The roots, whose parent is −1, tell one more inbox at the start.
    """
    n_columns, n_classes, width, _ = model.tables.shape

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

    empty = jnp.zeros((n_columns + 1, n_classes, x.shape[1], width), model.tables.dtype)
    return lax.fori_loop(0, n_columns, send, empty)[0, :, :, 0].T
