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
from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.loops import ROWS_OF_A_PART, repeat, when
from jaxnb.kernels.platform import at_once, on_accelerator
from jaxnb.tree.model import Model
from jaxnb.tree.predict import apply, descent, rows_at_once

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
    parent = model.nodes.parent
    n_entries = len(parent) // 2 + 2
    size = at_once(_NODES_AT_ONCE)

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

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        return when(on_accelerator() or state[1].any(), lambda: double(state), lambda: state), None

    return lax.scan(step, (values, parent), length=len(parent).bit_length())[0][0]


def passing_counts(model: Model, data: Dataset) -> Float[Array, "nodes classes"]:
    """The weight of each class among the rows that pass through each node."""
    at_leaves = data.summed(_counts_at_leaves(model, data))

    def visit(node: Array, below: Array) -> tuple[Array, Array]:
        counts = take(at_leaves, node) + below
        return counts, counts

    return upwards(model, visit, at_leaves.shape[1], jnp.zeros_like(at_leaves))


def _counts_at_leaves(model: Model, data: Dataset) -> Float[Array, "nodes classes"]:
    """Of this device's rows. Most of a fold's are absent, so the others are listed first."""
    n_nodes, n_classes = model.nodes.counts.shape
    size = min(rows_at_once(_ROWS_AT_ONCE), len(data.y))
    (listed,), (n_present,) = listed_rows(data.weight[None] > 0, len(data.y) + size)
    leaves_of = descent(model)

    def add_chunk(number: Array, counts: Array) -> Array:
        row = lax.dynamic_slice_in_dim(listed, number * size, size)
        leaf = leaves_of(take(lax.stop_gradient(data.x), row))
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
