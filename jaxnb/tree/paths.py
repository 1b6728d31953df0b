"""Passing values along a tree's paths: up from the leaves, or down from the root."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Real, Shaped

from jaxnb.core.conventions import formula
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import listed_rows
from jaxnb.core.solver import bytes_of
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.fixed_point import sums_at
from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.loops import ROWS_OF_A_PART, repeat
from jaxnb.kernels.platform import by_platform, on_accelerator
from jaxnb.tree.model import Model, depth
from jaxnb.tree.predict import apply, descent

_NODES_AT_ONCE = 128
_ROWS_AT_ONCE = 256


class _Upwards(NamedTuple):
    """The nodes from `end` on have handed up their values. Flat, `sums` scatters faster."""

    end: Int[Array, ""]
    sums: Real[Array, " cells"]
    results: Real[Array, "nodes ..."]


def upwards(
    model: Model,
    visit: Callable[[Array, Array], tuple[Array, Array]],
    width: int,
    results: Real[Array, "nodes ..."],
) -> Real[Array, "nodes ..."]:
    """Visit the nodes from the leaves up, and put what each gives in its place in `results`.

    `visit(nodes, below)` gets the sum of what each node's children handed up. It returns the
    `width` values that each hands up in turn, and its result.
    """
    if on_accelerator():
        return _all_nodes_upwards(model, visit, width, results)
    parent = model.nodes.parent
    n_entries = len(parent) // 2 + 2
    size = _NODES_AT_ONCE

    def entry_of(node: Int[Array, " nodes"]) -> Int[Array, " nodes"]:
        """Half the number of its first child tells a split from all others. Leaves share 0."""
        return (take(model.nodes.first_child, node) + 1) >> 1

    def step(state: _Upwards) -> _Upwards:
        # In breadth-first order, no node after the last one's parent has a child before `end`.
        last = state.end - 1
        first = jnp.where(last > 0, jnp.maximum(parent[last] + 1, state.end - size), 0)
        position = first + jnp.arange(size, dtype=jnp.int32)
        node = jnp.minimum(position, last)
        values, result = visit(node, take(state.sums.reshape(-1, width), entry_of(node)))
        has_parent = (position <= last) & (node > 0)
        entry = jnp.where(has_parent, entry_of(take(parent, node)), n_entries)
        cell = entry[:, None] * width + jnp.arange(width, dtype=jnp.int32)[None]
        sums = state.sums.at[cell].add(values.astype(results.dtype), **DROP)
        return _Upwards(first, sums, _set(state.results, node, result))

    nothing = jnp.zeros(n_entries * width, results.dtype)
    start = _Upwards(jnp.asarray(model.n_entries, jnp.int32), nothing, results)
    return lax.while_loop(lambda state: state.end > 0, step, start).results


def _all_nodes_upwards(
    model: Model,
    visit: Callable[[Array, Array], tuple[Array, Array]],
    width: int,
    results: Real[Array, "nodes ..."],
) -> Real[Array, "nodes ..."]:
    """Visit all nodes at once, again and again: each round gets one more level right.

    A node gathers from its children, since scattering to the parents would add in no fixed order.
    """
    nodes = model.nodes
    node = jnp.arange(len(nodes.parent), dtype=jnp.int32)
    of_level = nodes.splits.branch_of_level
    branch = jnp.arange(2 if of_level is None else of_level.shape[-1], dtype=jnp.int32)[:, None]
    child = jnp.minimum(nodes.first_child + branch, len(node) - 1)

    def one_round(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        below = jnp.where((branch < nodes.n_children)[..., None], take(state[0], child), 0)
        values, result = visit(node, below.sum(0, results.dtype))
        return values.astype(results.dtype), result.astype(results.dtype)

    n_splits = depth(model) if model.depth_bound is None else model.depth_bound
    nothing = jnp.zeros((len(node), width), results.dtype)
    _, found = lax.fori_loop(0, n_splits + 1, one_round, (nothing, results))
    is_entry = (node < model.n_entries).reshape(-1, *[1] * (results.ndim - 1))
    return jnp.where(is_entry, found, results)


def _set(
    results: Real[Array, "nodes ..."], node: Int[Array, " some"], values: Real[Array, "some ..."]
) -> Real[Array, "nodes ..."]:
    width = results.size // len(results)
    cell = node[:, None] * width + jnp.arange(width, dtype=jnp.int32)[None]
    values = values.astype(results.dtype).reshape(cell.shape)
    return results.ravel().at[cell].set(values, **IN_BOUNDS).reshape(results.shape)


def along_paths(
    combine: Callable[[Array, Array], Array],
    values: Shaped[Array, "nodes ..."],
    parent: Int[Array, " nodes"],
) -> Shaped[Array, "nodes ..."]:
    """Each node's value combined with those of all its ancestors. The root's must be neutral."""

    def double(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Pointer doubling: log2(depth) steps see all of every node's ancestors.
        values, ancestor = state
        return combine(values, take(values, ancestor)), take(ancestor, ancestor)

    def unless_done(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.cond(state[1].any(), double, lambda state: state, state)

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        return by_platform(state, cpu=unless_done, accelerator=double), None

    return lax.scan(step, (values, parent), length=len(parent).bit_length())[0][0]


def passing_counts(model: Model, data: Dataset) -> Float[Array, "nodes classes"]:
    """The weight of each class among the rows that pass through each node."""
    return in_groups(_passing_counts, model, data, n_bytes=bytes_of_a_pass)


def bytes_of_a_pass(*arguments: object) -> int:
    """The memory that a pass over a tree takes, roughly."""
    return 2 * bytes_of(arguments)


def _passing_counts(model: Model, data: Dataset) -> Float[Array, "nodes classes"]:
    at_leaves = data.summed(_counts_at_leaves(model, data))

    def visit(node: Array, below: Array) -> tuple[Array, Array]:
        counts = take(at_leaves, node) + below
        return counts, counts

    return upwards(model, visit, at_leaves.shape[1], jnp.zeros_like(at_leaves))


def _counts_at_leaves(model: Model, data: Dataset) -> Float[Array, "nodes classes"]:
    """The weight of each class in each leaf, over this device's rows."""
    n_nodes, n_classes = model.nodes.counts.shape
    if on_accelerator():
        cell = apply(model, data.x) * n_classes + data.y
        return sums_at(cell, data.weight, n_nodes * n_classes).reshape(n_nodes, n_classes)

    # Most of a fold's rows are absent, so a CPU lists the others first.
    size = min(_ROWS_AT_ONCE, len(data.y))
    (listed,), (n_present,) = listed_rows(data.weight[None] > 0, len(data.y) + size)
    leaves_of = descent(model)

    def add_chunk(number: Array, counts: Array) -> Array:
        row = lax.dynamic_slice_in_dim(listed, number * size, size)
        leaf = leaves_of(take(data.x, row))
        is_listed = number * size + jnp.arange(size) < n_present
        weight = jnp.where(is_listed, take(data.weight, row), 0)
        return counts.at[leaf * n_classes + take(data.y, row)].add(weight, **IN_BOUNDS)

    nothing = jnp.zeros(n_nodes * n_classes, data.weight.dtype)
    n_chunks = (n_present + size - 1) // size
    in_a_part = max(ROWS_OF_A_PART // size, 1)

    def add_part(number: Array, counts: Array) -> Array:
        end = jnp.minimum((number + 1) * in_a_part, n_chunks)
        return counts + lax.fori_loop(number * in_a_part, end, add_chunk, nothing)

    counts = repeat(-(-len(data.y) // (in_a_part * size)), add_part, nothing)
    return counts.reshape(n_nodes, n_classes)


@jax.custom_jvp
def change_of_sums(
    model: Model, x: Float[Array, "rows columns"], amounts: Float[Array, "rows k"]
) -> Float[Array, "nodes k"]:
    """Zeros, with the derivative of the sum of `amounts` over the rows that pass through each node.

    Added to a sum that the grower has found already, it makes that differentiable at no cost.
    """
    return jnp.zeros((len(model.nodes.parent), amounts.shape[1]), amounts.dtype)


@change_of_sums.defjvp
@formula
def _change_of_sums_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    model, x, _ = primals
    zeros = change_of_sums(*primals)
    n_nodes = len(zeros)

    # Pointer doubling again, since reverse mode cannot pass through the loop of `upwards`.
    def double(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        sums, ancestor = state
        further = ancestor.at[ancestor].get(mode="fill", fill_value=n_nodes)
        return (sums.at[ancestor].add(sums, **DROP), further), None

    at_leaves = jnp.zeros_like(zeros).at[apply(model, x)].add(tangents[2])
    parent = model.nodes.parent.at[0].set(n_nodes)
    return zeros, lax.scan(double, (at_leaves, parent), length=n_nodes.bit_length())[0][0]
