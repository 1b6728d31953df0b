"""Hierarchical shrinkage (Agarwal and others, 2022), which mends the shares of small leaves."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import kernel
from jaxnb.kernels.gathers import take
from jaxnb.tree.model import Model, Nodes, shares_of
from jaxnb.tree.monotonic import shares_in_order
from jaxnb.tree.paths import along_paths


@jax.jit
@kernel
def shrink(model: Model, shrinkage: Real[ArrayLike, ""]) -> Model:
    """Draw each node's class shares towards its ancestors'. It can be vmapped, and differentiated.

    With p the raw shares and W the weight, q(root) = p(root), and
    q(child) = q(parent) + (p(child) − p(parent)) / (1 + shrinkage / W(parent)).

    Args:
        model: A fitted tree. Any earlier shrinkage is replaced.
        shrinkage: A weight. A split of so many rows has half its effect; 0 gives the raw shares.

    Returns:
        The same splits, which predict by the shares q.

    Example:
        A split of four rows, into two of each class:

        >>> four = jaxnb.Dataset.from_arrays([[0], [0], [1], [1]], [0, 0, 1, 1], n_classes=2)
        >>> model = tree.shrink(tree.fit(tree.Config(), four), 4.0)
        >>> tree.predict_proba(model, four.x[:1]).tolist()
        [[0.75, 0.25]]
    """
    if model.nodes.values is not None:
        raise ValueError("shrinkage is for class shares, and this tree has real targets")
    shrinkage = jnp.asarray(shrinkage, model.nodes.counts.dtype)
    nodes = replace(model.nodes, shares=shares_with(model, shrinkage))
    return replace(model, nodes=nodes, shrinkage=shrinkage)


def shares_with(model: Model, shrinkage: Float[Array, ""] | None) -> Float[Array, "nodes classes"]:
    """What each node predicts with this shrinkage, up to a factor."""
    if shrinkage is not None:
        return shares_in_order(model, _shrunk_shares(model.nodes, shrinkage))
    if model.monotonic is not None:
        return shares_in_order(model, shares_of(model.nodes.counts))
    return model.nodes.counts


def _shrunk_shares(nodes: Nodes, shrinkage: Float[Array, ""]) -> Float[Array, "nodes classes"]:
    """Each node's shares as a mixture of those along its path, which is never negative."""
    raw = shares_of(nodes.counts)
    above = take(nodes.counts.sum(1), nodes.parent)
    is_root = jnp.arange(len(above)) == 0
    given_up = jnp.where(is_root, 0, ratio(shrinkage, above + shrinkage))
    to_parent = jnp.maximum(given_up - take(given_up, nodes.parent), 0)
    inherited = along_paths(jnp.add, to_parent[:, None] * take(raw, nodes.parent), nodes.parent)
    return inherited + (1 - given_up)[:, None] * raw
