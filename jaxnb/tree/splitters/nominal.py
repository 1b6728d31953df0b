"""Searching nominal columns. Of many levels, a node has few, and only those are searched."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Int, UInt

from jaxnb.kernels.gathers import DROP, IN_BOUNDS, take
from jaxnb.kernels.scans import running_sum
from jaxnb.tree.model import WORD_BITS, pack_levels, words_for
from jaxnb.tree.splitters.columns import NominalGroup
from jaxnb.tree.splitters.search import Found, Histogram, Levels, SplitSearch

FEW_LEVELS = (32, 128)
_FEWEST_LISTED = 65  # levels; for fewer, listing saves too little to be worth compiling


def best_subsets(
    search: SplitSearch, group: NominalGroup, histogram: Histogram, block: ArrayLike
) -> Found:
    n_levels = take(group.n_levels, block)
    is_padded = len(group.column) > 1
    levels = Levels(
        histogram=histogram,
        seen=search.criterion.has_rows(histogram),
        n_levels=jnp.tile(n_levels, search.n_slots),
        n_used=n_levels.max() if is_padded else group.width,
        tolerance=jnp.repeat(search.tolerance, len(n_levels)),
    )
    if group.width < _FEWEST_LISTED or search.batch.sizes.is_fixed:
        return _best_among(search, levels, pack_levels)
    return _best_among_seen(search, levels)


def _best_among(
    search: SplitSearch, levels: Levels, as_words: Callable[[Array, int], Array]
) -> Found:
    best = search.best_subset(search.criterion, search.batch, levels)
    says_yes = best.says_yes & best.can_answer
    shape = (search.n_slots, len(best.score) // search.n_slots)
    n_words = words_for(search.data.n_levels)
    return Found(
        score=best.score.reshape(shape),
        bits=best.bits.reshape(shape),
        yes=jnp.where(says_yes[:, None], levels.histogram, 0).sum(0).reshape(-1, *shape),
        present=levels.histogram.sum(0).reshape(-1, *shape),
        yes_levels=as_words(says_yes, n_words).reshape(*shape, n_words),
        seen_levels=as_words(best.can_answer, n_words).reshape(*shape, n_words),
    )


def _best_among_seen(search: SplitSearch, levels: Levels) -> Found:
    """`_best_among`, on a short list of only the levels that each node has."""
    n_levels, n_statistics, n_lanes = levels.histogram.shape
    lengths = [length for length in FEW_LEVELS if 2 * length <= n_levels]
    lane = jnp.arange(n_lanes, dtype=jnp.int32)
    every_level = lax.broadcasted_iota(jnp.int32, levels.seen.shape, 0)
    n_so_far = running_sum(levels.seen.astype(jnp.int32))

    def in_a_list(length: int) -> Found:
        cell = jnp.where(levels.seen, (n_so_far - 1) * n_lanes + lane[None], -1)
        level = jnp.zeros(length * n_lanes, jnp.int32).at[cell].set(every_level, **DROP)
        level = level.reshape(length, n_lanes)
        seen = jnp.arange(length, dtype=jnp.int32)[:, None] < n_so_far[-1:]
        histogram = take(levels.histogram, level[:, None], jnp.arange(n_statistics)[:, None], lane)
        few = levels._replace(histogram=jnp.where(seen[:, None], histogram, 0), seen=seen)
        return _best_among(search, few, partial(_pack_listed, level))

    ways = [partial(in_a_list, length) for length in lengths]
    ways.append(partial(_best_among, search, levels, partial(_pack_listed, every_level)))
    return lax.switch((n_so_far[-1].max() > np.array(lengths, np.int32)).sum(), ways)


def _pack_listed(
    level: Int[Array, "places lanes"], is_member: Bool[Array, "places lanes"], n_words: int
) -> UInt[Array, " words_of_lanes"]:
    """`pack_levels`, given the level in each place."""
    n_lanes = level.shape[1]
    level = level.astype(jnp.uint32)
    word = jnp.arange(n_lanes, dtype=jnp.uint32)[None] * n_words + level // WORD_BITS
    bit = is_member.astype(jnp.uint32) << (level % WORD_BITS)
    return jnp.zeros(n_lanes * n_words, jnp.uint32).at[word].add(bit, **IN_BOUNDS)
