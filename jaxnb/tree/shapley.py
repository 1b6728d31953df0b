"""Exact Shapley values of a tree's predictions: Lundberg's path-dependent TreeSHAP.

A column that is left out sends a row down every branch, in the shares of the training weight. So a
leaf counts with a product over the columns on its path: `follows` (0 or 1) if the column is in, and
`share` if it is out. The Shapley weights turn the sum over coalitions into an integral over t in
[0, 1] of factors `(1 − t) · share + t · follows`. That is a polynomial, which Gauss-Legendre
quadrature integrates exactly; so one pass down the tree and one pass up serve all leaves.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import row_kernel
from jaxnb.core.dataset import as_rows
from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.platform import at_once
from jaxnb.tree.model import Model, in_proportion, shares_of
from jaxnb.tree.paths import along_paths, upwards
from jaxnb.tree.predict import first_answer

# Exact for 64 columns on one path, and beyond that closer than float32 can tell.
_MOST_POINTS = 32
_CELLS_AT_ONCE = 2**20


@jax.jit
@row_kernel
def contributions(
    model: Model, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows columns+1 classes"]:
    """Each column's Shapley value in each row's class shares, or in its real values.

    A split is credited to its own column, also where a surrogate served the row. The cost follows
    the size of the node table, so `compact` a large one first.

    Args:
        model: A fitted tree.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        For each column, what it adds; and last the mean prediction on the training rows. They add
        up to the row's prediction.

    Example:
        >>> x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        >>> both = tree.fit(tree.Config(), jaxnb.Dataset.from_arrays(x, [0, 0, 0, 1], n_classes=2))
        >>> np.asarray(tree.contributions(both, x)[3, :, 1], float).round(3).tolist()
        [0.375, 0.375, 0.25]
    """
    x = as_rows(x, model.n_columns)
    nodes = model.nodes
    outputs = shares_of(in_proportion(nodes)) if nodes.values is None else nodes.values
    is_leaf = nodes.in_use & (nodes.n_children == 0)
    at_leaves = jnp.where(is_leaf[:, None], outputs, 0)
    weight = nodes.counts.sum(1, keepdims=True)
    mean = (at_leaves * ratio(weight, weight[:1]).at[0].set(1)).sum(0)
    edges = _edges(model)
    n_points = min((min(model.n_columns, len(is_leaf) // 2) + 2) // 2, _MOST_POINTS)

    def of_chunk(x: Float[Array, "chunk columns"]) -> Float[Array, "chunk columns+1 classes"]:
        of_edges = _of_edges(model, edges, at_leaves, x, n_points)
        by_column = jnp.zeros((model.n_columns + 1, *of_edges.shape[1:]), of_edges.dtype)
        by_column = by_column.at[edges.column].add(of_edges, **DROP).at[-1].set(mean[:, None])
        return jnp.moveaxis(by_column, 2, 0)

    return map_chunks(of_chunk, x, max(1, at_once(_CELLS_AT_ONCE) // (outputs.size * n_points)))


class _Edges(NamedTuple):
    """The edge into each node. The root stands for no edge.

    Attributes:
        previous: The last edge above it on the same column.
        share: Of the training weight, what it and those before it on its column let through.
    """

    exists: Bool[Array, " nodes"]
    column: Int[Array, " nodes"]
    previous: Int[Array, " nodes"]
    share: Float[Array, " nodes"]


def _edges(model: Model) -> _Edges:
    nodes = model.nodes
    exists = nodes.in_use.at[0].set(False)
    column = jnp.where(exists, take(nodes.splits.column, nodes.parent, 0), -1)

    def goes_on(above: Int[Array, " nodes"]) -> Bool[Array, " nodes"]:
        return (above > 0) & (take(column, above) != column)

    def climb(above: Int[Array, " nodes"]) -> Int[Array, " nodes"]:
        return jnp.where(goes_on(above), take(nodes.parent, above), above)

    start = jnp.where(exists, nodes.parent, 0)
    previous = lax.while_loop(lambda above: goes_on(above).any(), climb, start)
    weight = nodes.counts.sum(1)
    own_share = jnp.where(exists, ratio(weight, take(weight, nodes.parent)), 1)
    return _Edges(exists, column, previous, along_paths(jnp.multiply, own_share, previous))


def _is_taken(model: Model, x: Float[Array, "rows columns"]) -> Bool[Array, "nodes rows"]:
    """Whether each row, if it were at the node's parent, would go to the node."""
    nodes = model.nodes
    shape = (len(nodes.parent), len(x))
    node, row = (lax.broadcasted_iota(jnp.int32, shape, axis).ravel() for axis in (0, 1))
    n_splits = nodes.splits.column.shape[1]
    branch = first_answer(nodes.splits, n_splits, node, x, row, take(nodes.majority, node))
    child = (take(nodes.first_child, node) + branch).reshape(shape)
    return take(child, nodes.parent) == node.reshape(shape)


def _of_edges(
    model: Model,
    edges: _Edges,
    at_leaves: Float[Array, "nodes classes"],
    x: Float[Array, "rows columns"],
    n_points: int,
) -> Float[Array, "nodes classes rows"]:
    """What each edge adds to its column. It takes back what the previous one gave its leaves."""
    roots, at_roots = np.polynomial.legendre.leggauss(n_points)
    t = jnp.asarray((roots + 1) / 2, at_leaves.dtype)[None, :, None]
    weights = jnp.asarray(at_roots / 2, at_leaves.dtype)[None, :, None]

    is_taken = _is_taken(model, x) | ~edges.exists[:, None]
    follows = along_paths(jnp.logical_and, is_taken, edges.previous)[:, None].astype(t.dtype)
    share = edges.share[:, None, None]
    factor = (1 - t) * share + t * follows
    effect = ratio(follows - share, factor)
    added_effect = weights * (effect - take(effect, edges.previous))
    added_factor = ratio(factor, take(factor, edges.previous))
    product = along_paths(jnp.multiply, added_factor, model.nodes.parent)

    def visit(node: Array, below: Array) -> tuple[Array, Array]:
        own = take(at_leaves, node)[:, :, None, None] * take(product, node)[:, None]
        of_subtree = own + below.reshape(own.shape)
        integral = (of_subtree * take(added_effect, node)[:, None]).sum(2)
        return of_subtree.reshape(below.shape), integral

    results = jnp.zeros((*at_leaves.shape, len(x)), at_leaves.dtype)
    return upwards(model, visit, results[0].size * n_points, results)
