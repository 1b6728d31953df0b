"""The best subtree within a budget of leaves: a knapsack over the nodes, taken depth first.

Every tree that growing by best gain first could give is among those subtrees.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.gathers import DROP, take
from jaxnb.tree.criterion import gini
from jaxnb.tree.model import Model
from jaxnb.tree.paths import along_paths, bytes_of_a_pass, upwards
from jaxnb.tree.prune.costs import losses_as_leaves


def within_budget(model: Model, max_leaves: int | None, by: str = "errors") -> Model:
    """The subtree of at most so many leaves with the fewest errors, or the least log-loss."""
    if max_leaves is None or max_leaves >= len(model.nodes.parent):
        return model

    def n_bytes(model: Model) -> int:
        return bytes_of_a_pass(model) + 8 * len(model.nodes.parent) * max_leaves

    in_use, n_children = in_groups(partial(_subtree, max_leaves, by), model, n_bytes=n_bytes)
    return replace(model, nodes=replace(model.nodes, in_use=in_use, n_children=n_children))


def _subtree(
    max_leaves: int, by: str, grown: Model
) -> tuple[Bool[Array, " nodes"], Int[Array, " nodes"]]:
    """The `in_use` and `n_children` of the best subtree."""
    nodes = grown.nodes
    size = _sizes(grown)
    place = jnp.where(nodes.in_use, _depth_first_places(grown, size), len(size))
    node_at = jnp.zeros_like(size).at[place].set(jnp.arange(len(size), dtype=jnp.int32), **DROP)
    listed = _Listed(take(_costs(grown, by), node_at), take(size, node_at))

    is_split = take(_best_splits(listed, max_leaves), jnp.minimum(place, len(size) - 1))
    is_split &= nodes.in_use
    in_use = nodes.in_use & take(is_split, nodes.parent).at[0].set(True)
    return in_use, jnp.where(is_split, nodes.n_children, 0)


class _Listed(NamedTuple):
    """The nodes, depth first, so that each is followed by the rest of its subtree."""

    cost: Float[Array, " nodes"]
    size: Int[Array, " nodes"]


def _costs(model: Model, by: str) -> Float[Array, " nodes"]:
    """A leaf's loss. Gini, at less than one typical error in all, decides between equal trees."""
    counts = model.nodes.counts
    weight = counts.sum(1)
    lightest = jnp.where(model.nodes.in_use, weight, jnp.inf).min()
    tie_breaker = ratio(weight, weight[0]) * gini(counts.T) * jnp.minimum(lightest, 1) / 2
    return losses_as_leaves(model, by) + tie_breaker


def _sizes(model: Model) -> Int[Array, " nodes"]:
    """How many nodes each subtree has."""

    def visit(node: Array, below: Array) -> tuple[Array, Array]:
        return below + 1, below[:, 0] + 1

    return upwards(model, visit, 1, jnp.zeros_like(model.nodes.parent))


def _depth_first_places(model: Model, size: Int[Array, " nodes"]) -> Int[Array, " nodes"]:
    nodes = model.nodes
    before = jnp.cumsum(size, dtype=jnp.int32) - size
    of_earlier_siblings = before - take(before, take(nodes.first_child, nodes.parent))
    after_parent = (1 + of_earlier_siblings).at[0].set(0)
    return along_paths(jnp.add, after_parent, nodes.parent)


class _Walk(NamedTuple):
    place: Int[Array, ""]
    budget: Int[Array, ""]
    is_split: Bool[Array, " nodes"]


def _best_splits(listed: _Listed, max_leaves: int) -> Bool[Array, " nodes"]:
    """`least[place, k]` is the least cost of all the nodes from that place on, in k leaves."""
    n_nodes = listed.size[0]

    def as_leaf(least: Array, place: Array) -> Float[Array, " budgets"]:
        rest = least[place + listed.size[place]]
        return listed.cost[place] + jnp.pad(rest[:-1], (1, 0), constant_values=jnp.inf)

    def as_split(least: Array, place: Array) -> Float[Array, " budgets"]:
        return jnp.where(listed.size[place] > 1, least[place + 1], jnp.inf)

    def fill(number: Array, least: Array) -> Array:
        place = n_nodes - 1 - number
        return least.at[place].set(jnp.minimum(as_leaf(least, place), as_split(least, place)))

    nothing_left = jnp.zeros((len(listed.size) + 1, max_leaves + 1), listed.cost.dtype)
    least = lax.fori_loop(0, n_nodes, fill, nothing_left)

    def follow(walk: _Walk) -> _Walk:
        place, budget, is_split = walk
        splits = as_split(least, place)[budget] < as_leaf(least, place)[budget]
        return _Walk(
            place=jnp.where(splits, place + 1, place + listed.size[place]),
            budget=jnp.where(splits, budget, budget - 1),
            is_split=is_split.at[place].set(splits),
        )

    start = _Walk(jnp.int32(0), jnp.int32(max_leaves), jnp.zeros(len(listed.size), bool))
    return lax.while_loop(lambda walk: walk.place < n_nodes, follow, start).is_split
