"""Sending rows down a fitted tree."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxnb.core.arrays import map_chunks, take
from jaxnb.core.dataset import as_rows
from jaxnb.core.platform import at_once
from jaxnb.tree.model import Model, node_labels
from jaxnb.tree.questions import NO_ANSWER, answer, first_answer

_ROWS_AT_ONCE = 512


@jax.jit
def apply(model: Model, x: Annotated[ArrayLike, "rows columns"]) -> Annotated[Array, "int32 rows"]:
    """The leaf that each row reaches."""
    nodes = model.nodes

    def descend(x: Annotated[Array, "chunk columns"]) -> Annotated[Array, "int32 chunk"]:
        row = jnp.arange(len(x))

        def is_split(node: Array) -> Array:
            return take(nodes.n_children, node) > 0

        def step(node: Array) -> Array:
            branch = answer(nodes.questions, (node, 0), x, row)
            stuck = (is_split(node) & (branch == NO_ANSWER)).any()
            branch = lax.cond(
                stuck, lambda: first_answer(nodes.questions, nodes.majority, node, x, row), lambda: branch
            )
            return jnp.where(is_split(node), take(nodes.first_child, node) + branch, node)

        return lax.while_loop(lambda node: is_split(node).any(), step, jnp.zeros(len(x), jnp.int32))

    return map_chunks(descend, lax.stop_gradient(as_rows(x, model.n_columns)), at_once(_ROWS_AT_ONCE))


@jax.jit
def predict(model: Model, x: Annotated[ArrayLike, "rows columns"]) -> Annotated[Array, "int rows"]:
    """Each row's class: the likeliest, or given a loss matrix the one with the least expected loss."""
    return take(node_labels(model), apply(model, x))


@jax.jit
def predict_proba(model: Model, x: Annotated[ArrayLike, "rows columns"]) -> Annotated[Array, "rows classes"]:
    """The class shares of each row's leaf; equal shares if the tree had no rows at all."""
    counts = take(model.nodes.counts, apply(model, x))
    counts = jnp.where(counts.any(1, keepdims=True), counts, 1)
    return counts / counts.sum(1, keepdims=True)


@jax.jit
def every_answer(model: Model, row: Annotated[Array, "columns"]) -> Annotated[Array, "int32 nodes slots"]:
    """One row's answer to every question in the tree."""
    nodes, slots = model.nodes.questions.column.shape
    return answer(model.nodes.questions, (jnp.arange(nodes)[:, None], jnp.arange(slots)), row[None], jnp.int32(0))
