"""Thresholds between the bins of numeric columns."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxnb.kernels.gathers import take
from jaxnb.kernels.scans import first_best, running_sum
from jaxnb.tree.batch import Batch
from jaxnb.tree.criterion import Criterion
from jaxnb.tree.splitters.columns import BinnedGroup
from jaxnb.tree.splitters.search import Found, Histogram, SplitSearch, bits_to_choose, scores_of


class Prefix(NamedTuple):
    """The best way to say yes to all bins up to one.

    Attributes:
        last: The last bin that says yes.
        following: The next bin that has rows.
    """

    score: Float[Array, " lanes"]
    last: Int[Array, " lanes"]
    following: Int[Array, " lanes"]
    yes: Float[Array, "statistics lanes"]
    present: Float[Array, "statistics lanes"]


def best_edges(
    search: SplitSearch,
    group: BinnedGroup,
    histogram: Histogram,
    member: Int[Array, "slots members"],
) -> Found:
    """`member` tells which of the group's columns each lane of the histogram holds."""
    shape = member.shape
    tolerance = jnp.repeat(search.tolerance, shape[1])
    direction = search.direction_of(take(group.column[0], member.ravel()))
    best = best_prefix(search.criterion, search.batch, histogram, tolerance, direction)
    n_thresholds = search.criterion.has_rows(histogram).sum(0) - 1
    return Found(
        score=best.score.reshape(shape),
        bits=bits_to_choose(n_thresholds).reshape(shape),
        yes=best.yes.reshape(-1, *shape),
        present=best.present.reshape(-1, *shape),
        lower=take(group.high, best.last.reshape(shape), member),
        upper=take(group.low, best.following.reshape(shape), member),
    )


def best_prefix(
    criterion: Criterion,
    batch: Batch,
    histogram: Histogram,
    tolerance: Float[Array, " lanes"],
    direction: Int[Array, " lanes"] | None = None,
) -> Prefix:
    n_bins, n_statistics, n_lanes = histogram.shape
    index = jnp.arange(n_bins, dtype=jnp.int32)[:, None]
    lane = jnp.arange(n_lanes)
    is_occupied = criterion.has_rows(histogram)
    divides = is_occupied & (index < jnp.where(is_occupied, index, 0).max(0))
    yes = running_sum(histogram)
    scores = scores_of(criterion, batch, yes, yes[-1], divides, direction)
    last = first_best(scores, tolerance)
    return Prefix(
        score=take(scores, last, lane),
        last=last,
        following=jnp.where(is_occupied & (index > last), index, n_bins - 1).min(0),
        yes=take(yes, last, jnp.arange(n_statistics)[:, None], lane),
        present=yes[-1],
    )
