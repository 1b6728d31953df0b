"""Pruning. Every rule gives each node a cost as a leaf and a cost as a split; one bottom-up pass finds the optimum."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxnb.core.arrays import DROP, take
from jaxnb.core.dataset import Dataset
from jaxnb.tree.model import Model
from jaxnb.tree.predict import apply

PerNode = Annotated[Array, "nodes"]

_NODES_AT_ONCE = 128
_ROUNDING = 1e-6


@jax.jit
def prune_cost_complexity(model: Model, penalty: Annotated[ArrayLike, ""]) -> Model:
    """The smallest subtree with the least `misclassified share of the training weight + penalty · leaves`."""
    return keep_splits(model, _worth_splitting(model, penalty))


@jax.jit
def pruned_hits(
    model: Model, penalties: Annotated[Array, "penalties"], held_out: Dataset
) -> Annotated[Array, "penalties"]:
    """The held-out weight that the tree classifies right when pruned with each penalty. Rows go down it only once."""
    label = model.nodes.counts.argmax(1)
    hits_as_leaf = take(class_counts(model, held_out), jnp.arange(len(label)), label)

    def hits(penalty: Array) -> Array:
        splits = _worth_splitting(model, penalty)
        return _gather_up(model, lambda node, below: jnp.where(take(splits, node), below, take(hits_as_leaf, node)))[0]

    return lax.map(hits, penalties, batch_size=max(1, 2**24 // len(label)))


def class_counts(model: Model, data: Dataset) -> Annotated[Array, "nodes classes"]:
    """The weight of each class of `data` that passes through each node."""
    at_leaves = jnp.zeros_like(model.nodes.counts).at[apply(model, data.x), data.y].add(data.weight)
    return at_leaves + _gather_up(model, lambda node, below: take(at_leaves, node) + below, at_leaves.shape[1:])[1]


def keep_splits(model: Model, splits: Annotated[Array, "bool nodes"]) -> Model:
    """The tree in which only `splits` keep their children."""
    nodes = model.nodes

    def climb(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Pointer doubling: log2(depth) steps see all of every node's ancestors.
        in_use, ancestor = state
        return in_use & take(in_use, ancestor), take(ancestor, ancestor)

    kept = nodes.in_use & take(splits, nodes.parent).at[0].set(True)
    in_use, _ = lax.while_loop(lambda state: state[1].any(), climb, (kept, nodes.parent))
    return replace(model, nodes=replace(nodes, in_use=in_use, n_children=nodes.n_children * (in_use & splits)))


def _worth_splitting(model: Model, penalty: ArrayLike) -> Annotated[Array, "bool nodes"]:
    counts = model.nodes.counts
    is_label = jnp.arange(counts.shape[1]) == counts.argmax(1)[:, None]
    errors = jnp.where(is_label, 0, counts).sum(1)
    return cheapest_splits(model, errors + penalty * counts[0].sum(), jnp.zeros_like(errors))


def cheapest_splits(model: Model, leaf_cost: PerNode, split_cost: PerNode) -> Annotated[Array, "bool nodes"]:
    """The nodes whose best subtree costs less than a leaf would. `split_cost` leaves out the children's costs."""
    split_cost = jnp.where(model.nodes.n_children > 0, split_cost, jnp.inf)

    def cheapest(node: Array, below: Array) -> Array:
        return jnp.minimum(take(leaf_cost, node), take(split_cost, node) + below)

    return split_cost + _gather_up(model, cheapest)[1] < leaf_cost * (1 - _ROUNDING)


def _gather_up(
    model: Model, value: Callable[[Array, Array], Array], shape: tuple[int, ...] = ()
) -> tuple[Annotated[Array, "..."], Annotated[Array, "nodes ..."]]:
    """Evaluate `value(node, sum of its children's values)` bottom-up. Returns the root's value, and the sums."""
    parent = model.nodes.parent

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        end, below = state
        # In breadth-first order, no node after the last one's parent has a child before `end`.
        start = jnp.maximum(parent[end - 1] + 1, end - _NODES_AT_ONCE)
        node = start + jnp.arange(_NODES_AT_ONCE)
        node, beyond = jnp.minimum(node, end - 1), node >= end
        target = jnp.where(beyond, len(parent), take(parent, node))
        return start, below.at[target].add(value(node, take(below, node)), **DROP)

    nothing = jnp.zeros((len(parent), *shape), jnp.float32)
    _, below = lax.while_loop(lambda state: state[0] > 1, step, (model.n_entries, nothing))
    return value(jnp.int32(0), below[0]), below
