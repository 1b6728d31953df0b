"""Dividing a nominal column's levels: into two sides, or into a branch for each."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.kernels.gathers import take, zeros_like
from jaxnb.kernels.loops import repeat, when
from jaxnb.kernels.platform import at_once, on_accelerator
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import first_best, sum_over
from jaxnb.kernels.sorting import argsort_columns
from jaxnb.tree.batch import Batch
from jaxnb.tree.criterion import Target
from jaxnb.tree.splitters.binned import best_prefix
from jaxnb.tree.splitters.columns import MOST_ENUMERATED
from jaxnb.tree.splitters.search import Histogram, Levels, Subset, scores_of

_MOST_RANKED_IN_PAIRS = 64  # levels; for more, sorting is faster than comparing all with all
SUBSETS_AT_ONCE = 8
_POWER_STEPS = 20
_MOST_IN_A_COVARIANCE = 8  # targets


def branch_per_level(target: Target, batch: Batch, levels: Levels) -> Subset:
    """The one multiway split on each column."""
    score = target.multiway_score(levels.histogram)
    return Subset(score, levels.seen, levels.seen, jnp.zeros_like(score))


def best_of_two_sides(target: Target, batch: Batch, levels: Levels) -> Subset:
    """Exact for two classes, and for any number of classes up to MOST_ENUMERATED levels.

    Otherwise the levels are ordered along their first principal component.
    """
    has_many = isinstance(levels.n_used, int) and levels.n_used > _MOST_RANKED_IN_PAIRS
    divide = _scan_in_order if has_many else _try_in_turn
    score, says_yes = divide(target, batch, levels)
    # The side with the first level is called yes, whichever search found it.
    level = jnp.arange(len(says_yes))[:, None]
    is_first = level == jnp.where(levels.seen, level, len(level)).min(0)
    first_says_yes = (is_first & says_yes).any(0)
    return Subset(score, says_yes == first_says_yes, levels.seen, bits_to_divide(levels.seen))


def bits_to_divide(seen: Bool[Array, "levels lanes"]) -> Float[Array, " lanes"]:
    """k levels divide in 2^(k − 1) − 1 ways."""
    bits = jnp.maximum(seen.sum(0) - 1, 1).astype(real())
    return bits + jnp.log2(1 - jnp.exp2(-bits))


class _Division(NamedTuple):
    score: Float[Array, " lanes"]
    says_yes: Bool[Array, "levels lanes"]


class _Best(NamedTuple):
    """The best candidate so far. `of_few` is what the last step's few levels added to each."""

    score: Float[Array, " lanes"]
    candidate: Int[Array, " lanes"]
    of_few: Float[Array, "together statistics lanes"]


def _try_in_turn(target: Target, batch: Batch, levels: Levels) -> _Division:
    """Number the levels that a node has, and try candidates 1, 2, ..., none with the last level.

    Where all subsets are tried, candidate s holds the levels whose bit is set in s. Elsewhere it
    holds the first s levels.
    """
    histogram = levels.histogram
    is_enumerated = (levels.n_levels <= MOST_ENUMERATED) & jnp.logical_not(target.is_scalar)
    key = jnp.where(is_enumerated, 0, _order_of_levels(target, batch, levels, ~is_enumerated))
    rank = _ranks(key, levels)
    n_gaps = jnp.maximum(levels.seen.sum(0, dtype=jnp.int32) - 1, 0)
    n_candidates = jnp.where(is_enumerated, (1 << n_gaps) - 1, n_gaps)
    n_enumerated = 0 if target.is_scalar is True else min(len(histogram), MOST_ENUMERATED) - 1
    most_candidates = max(2**n_enumerated, 1 << (len(histogram) - 1).bit_length(), 2)
    together = min(at_once(SUBSETS_AT_ONCE), most_candidates)
    offset = jnp.arange(together, dtype=jnp.int32)[:, None]
    present = histogram.sum(0)

    def holds(candidate: Array, rank: Array) -> Bool[Array, "..."]:
        return jnp.where(is_enumerated, (candidate >> rank) & 1 == 1, rank < candidate)

    def sum_of(are_held: Bool[Array, "levels *together lanes"]) -> Float[Array, "... lanes"]:
        """The levels are chosen before the loop over them, and so not again for each statistic."""

        def term(statistics: Array, factor: Array) -> Array:
            return statistics * factor[..., None, :]

        return _sum_over_levels(term, levels.n_used, histogram, are_held.astype(real()))

    def try_some(number: Array, best: _Best) -> _Best:
        # These candidates hold all the levels of the first, and differ only in a few more. Where
        # all subsets are tried, those are the same at every step.
        first = number * together
        candidate = first + offset
        in_first = holds(first, rank)

        def of_few() -> Float[Array, "together statistics lanes"]:
            return sum_of(holds(candidate, rank[:, None]) & ~in_first[:, None])

        have_changed = (number == 0) | (~is_enumerated & (first <= n_candidates)).any()
        added = when(batch.sizes.is_fixed or have_changed, of_few, lambda: best.of_few)
        is_allowed = (candidate > 0) & (candidate <= n_candidates)
        scores = scores_of(target, batch, sum_of(in_first) + added, present, is_allowed)
        is_better = scores.max(0) > best.score + levels.tolerance
        winner = first + first_best(scores, levels.tolerance)
        return _Best(
            score=jnp.where(is_better, scores.max(0), best.score),
            candidate=jnp.where(is_better, winner, best.candidate),
            of_few=added,
        )

    nothing = _Best(
        score=jnp.full_like(levels.tolerance, -jnp.inf),
        candidate=jnp.zeros_like(n_candidates),
        of_few=jnp.zeros((together, *present.shape), present.dtype),
    )
    n_steps = lax.div(n_candidates.max(), jnp.int32(together)) + 1
    best = repeat(
        most_candidates // together if batch.sizes.is_fixed else n_steps, try_some, nothing
    )
    return _Division(best.score, holds(best.candidate, rank))


def _ranks(key: Float[Array, "levels lanes"], levels: Levels) -> Int[Array, "levels lanes"]:
    """Each level's place by `key`, and then by number, among those that its node has."""
    level = jnp.arange(len(key), dtype=jnp.int32)[:, None]

    def precedes(own_key: Array, own_level: Array, is_seen: Array) -> Array:
        is_before = (own_key < key) | ((own_key == key) & (own_level < level))
        return (is_seen & is_before).astype(jnp.int32)

    return _sum_over_levels(precedes, levels.n_used, key, level, levels.seen)


def _sum_over_levels(term: Callable[..., Array], n_used: ArrayLike, *arrays: Array) -> Array:
    """Σ term(a[level], b[level], ...) over the first `n_used` levels."""
    if on_accelerator():
        return jax.vmap(term)(*arrays).sum(0)
    if isinstance(n_used, int) and n_used <= MOST_ENUMERATED:
        return sum_over(term, *arrays)

    def of_level(level: ArrayLike) -> Array:
        return term(*(lax.dynamic_index_in_dim(one, level, keepdims=False) for one in arrays))

    nothing = zeros_like(jax.eval_shape(of_level, 0))
    return lax.fori_loop(0, n_used, lambda level, so_far: so_far + of_level(level), nothing)


def _scan_in_order(target: Target, batch: Batch, levels: Levels) -> _Division:
    """The best division of the levels into those below and those above some key."""
    n_levels, n_statistics, n_lanes = levels.histogram.shape
    level = jnp.arange(n_levels)[:, None]
    lane = jnp.arange(n_lanes)
    key = _order_of_levels(target, batch, levels, jnp.ones(n_lanes, bool))
    order = argsort_columns(key, is_in_a_loop=True)
    ordered = take(levels.histogram, order[:, None], jnp.arange(n_statistics)[:, None], lane)
    best = best_prefix(target, batch, ordered, levels.tolerance)
    last_level = take(order, best.last, lane)
    last_key = take(key, last_level, lane)
    return _Division(best.score, (key < last_key) | ((key == last_key) & (level <= last_level)))


def _order_of_levels(
    target: Target, batch: Batch, levels: Levels, is_needed: Bool[Array, " lanes"]
) -> Float[Array, "levels lanes"]:
    means = jax.vmap(target.means)(levels.histogram)
    is_scalar = target.is_scalar
    if len(means) <= MOST_ENUMERATED or is_scalar is True:
        return means[:, 0]
    if batch.sizes.is_fixed:
        return jnp.where(is_scalar, means[:, 0], first_component(target, levels.histogram, means))
    return when(
        is_scalar | ~is_needed.any(),
        lambda: means[:, 0],
        lambda: first_component(target, levels.histogram, means),
    )


def first_component(
    target: Target, histogram: Histogram, means: Float[Array, "bins targets lanes"]
) -> Float[Array, "bins lanes"]:
    """The levels' means on their first principal component (Coppersmith, Hong and Hosking)."""
    weight = jax.vmap(target.weight)(histogram)
    centred = means - target.means(histogram.sum(0))
    n_targets, n_lanes = centred.shape[1:]

    def project(direction: Array) -> Array:
        return sum_over(jnp.multiply, centred.swapaxes(0, 1), direction)

    covariance = None
    if n_targets <= _MOST_IN_A_COVARIANCE:
        weighted = weight[:, None] * centred
        covariance = jnp.einsum("bil,bjl->ijl", weighted, centred, precision=lax.Precision.HIGHEST)

    def power_step(_: int, direction: Array) -> Array:
        if covariance is None:
            direction = (centred * (weight * project(direction))[:, None]).sum(0)
        else:
            direction = sum_over(jnp.multiply, covariance, direction[:, None])
        return ratio(direction, jnp.abs(direction).max(0))

    # A symmetry of the counts can make a start taken from the data orthogonal to the component.
    start = jnp.sin(jnp.arange(1.0, n_targets + 1, dtype=real()) ** 2)
    start = jnp.broadcast_to(start[:, None], (n_targets, n_lanes))
    return project(lax.fori_loop(0, _POWER_STEPS, power_step, start))
