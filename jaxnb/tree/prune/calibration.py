"""Choosing the shrinkage by log-loss, once the folds have chosen the penalty by another score.

A fold's tree is gone by then. So each fold keeps the paths of a sample of its held-out rows, from
which follows the share of each row's class under any penalty and shrinkage.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.metrics import LEAST_PROBABILITY
from jaxnb.core.statistics.sample import sampled
from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.precision import real
from jaxnb.tree.model import Model
from jaxnb.tree.predict import apply
from jaxnb.tree.prune.costs import Spans
from jaxnb.tree.prune.grid import SHRINKAGES

_DEEPEST = 32  # a longer path counts as pruned there


class Paths(NamedTuple):
    """The node at each depth of some rows' paths.

    Attributes:
        share: Of the row's own class.
        weight: Of the node's training rows.
        high: The node is in the tree for penalties below this.
        held_out: The weight that each row stands for.
    """

    share: Float[Array, "depths rows"]
    weight: Float[Array, "depths rows"]
    high: Float[Array, "depths rows"]
    held_out: Float[Array, " rows"]


def paths_of(model: Model, spans: Spans, held_out: Dataset, n_rows: int) -> Paths:
    nodes = model.nodes
    row, stands_for = sampled(held_out.weight, n_rows)

    def step_up(state: tuple[Array, Array]) -> tuple[Array, Array]:
        node, path = state
        path = path.at[take(nodes.depth, node), jnp.arange(n_rows)].set(node, **DROP)
        return take(nodes.parent, node), path

    only_the_root = jnp.full((_DEEPEST, n_rows), -1, jnp.int32).at[0].set(0)
    start = (apply(model, take(held_out.x, row)), only_the_root)
    path: Int[Array, "depths rows"] = lax.while_loop(lambda at: at[0].any(), step_up, start)[1]
    node = jnp.maximum(path, 0)
    weight = take(nodes.counts.sum(1), node)
    share = ratio(take(nodes.counts, node, take(held_out.y, row)), weight)
    high = jnp.where(path >= 0, take(spans.high, node), -jnp.inf)
    return Paths(share, weight, high, stands_for)


def best_shrinkage(
    paths: Annotated[Paths, "folds"], penalty: Float[Array, ""], data: Dataset
) -> Float[Array, ""]:
    """The one with the least log-loss, in the trees that this penalty leaves. It may be 0."""
    steps = jnp.where(penalty < paths.high[:, 1:], jnp.diff(paths.share, axis=1), 0)
    above = paths.weight[:, :-1]

    def log_loss(shrinkage: Float[Array, ""]) -> Float[Array, ""]:
        share = paths.share[:, 0] + (steps * ratio(above, above + shrinkage)).sum(1)
        return -(paths.held_out * jnp.log(jnp.maximum(share, LEAST_PROBABILITY))).sum()

    shrinkages = jnp.asarray(np.r_[0, SHRINKAGES], real())
    return shrinkages[data.summed(jax.vmap(log_loss)(shrinkages)).argmin()]
