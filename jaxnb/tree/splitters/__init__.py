"""Searching the columns for the splits that a criterion scores best.

`sorted` tries every threshold of numeric columns, `binned` those between their bins, and `nominal`
divides the levels of nominal ones. Primary splits and surrogates come from the same three.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.statistics.chance import spare_choices
from jaxnb.kernels.gathers import take
from jaxnb.kernels.loops import repeat, when
from jaxnb.kernels.packing import Packed
from jaxnb.tree.model import Splits
from jaxnb.tree.splitters.coded import best_in_turns, best_of_block
from jaxnb.tree.splitters.columns import CodedColumns, Columns, SortedColumns
from jaxnb.tree.splitters.histograms import Parents, Siblings
from jaxnb.tree.splitters.search import BARRED, SplitSearch, Words, as_splits, no_splits
from jaxnb.tree.splitters.sorted import best_thresholds


def add_best_splits(
    search: SplitSearch, columns: Columns, chosen: Packed[Splits], siblings: Siblings | None = None
) -> tuple[Packed[Splits], Parents | None]:
    """`chosen`, with the best splits that the search finds on columns other than the primary's.

    Given the nodes' `siblings`, histograms are subtracted, and those of the next parents returned.
    """
    has_on_missing = chosen.unpack().on_missing is not None
    blank = no_splits((1, 1), search.data.n_levels, has_on_missing)

    def of_sorted(group: SortedColumns, block: ArrayLike) -> Words:
        found = best_thresholds(search, group, block)
        return as_splits(search, found, take(group.column, block)[None], has_on_missing).words

    parts = []
    parents = None
    coded = columns.coded
    if (in_order := columns.sorted) is not None:
        parts.append(_over_blocks(search, of_sorted, in_order, in_order.column.size, blank.words))
    sizes = search.batch.sizes
    if coded is not None and not (sizes.compiles_quickly or sizes.is_fixed):
        words, parents = best_in_turns(search, coded, blank, siblings)
        parts.append(words)
    elif coded is not None:
        of_coded = partial(best_of_block, search, blank=blank)
        n_lanes = sum(group.column.size for group in coded.groups)
        parts.append(_over_blocks(search, of_coded, coded, n_lanes, blank.words))
    candidates = chosen.holding(jnp.concatenate(parts, axis=1))
    return _with_best(search, chosen, candidates, blank.words), parents


def _over_blocks(
    search: SplitSearch,
    search_block: Callable[..., Words],
    columns: SortedColumns | CodedColumns,
    n_lanes: int,
    blank: Int[Array, "1 1 width"],
) -> Words:
    """Search as many blocks as the table fills; or none, if no split is wanted."""

    def step(block: ArrayLike, words: Array) -> Array:
        found = search_block(columns, block)
        return lax.dynamic_update_slice_in_dim(words, found, block * found.shape[1], axis=1)

    is_wanted = search.n_wanted > 0
    nothing = jnp.broadcast_to(blank, (search.n_slots, n_lanes, blank.shape[-1]))
    if columns.n_blocks is None:  # out of a loop that runs once or never, XLA would hoist the work
        return when(is_wanted, lambda: search_block(columns, 0), lambda: nothing)
    return lax.fori_loop(0, columns.n_blocks * is_wanted, step, nothing)


class _Picking(NamedTuple):
    chosen: Int[Array, "slots splits width"]
    scores: Float[Array, "slots lanes"]


def _with_best(
    search: SplitSearch,
    chosen: Packed[Splits],
    candidates: Packed[Splits],
    blank: Int[Array, "1 1 width"],
) -> Packed[Splits]:
    """Pick candidates from the best down. A tie goes to the first column."""
    splits = candidates.unpack()
    n_slots, n_lanes = splits.score.shape
    lane = jnp.arange(n_lanes, dtype=jnp.uint32)
    turn = splits.column.astype(jnp.uint32) * n_lanes + lane
    tolerance = search.tolerance[:, None]

    def pick(number: ArrayLike, state: _Picking) -> _Picking:
        top = state.scores.max(1, keepdims=True)
        tied = jnp.where(state.scores >= top - tolerance, turn, ~jnp.uint32(0))
        best = tied.min(1, keepdims=True) % n_lanes
        words = take(candidates.words, jnp.arange(n_slots)[:, None], best)
        is_found = (top > -jnp.inf) & (number < search.n_wanted)
        words = jnp.where(is_found[..., None], words, blank)
        rank = search.first_rank + number
        return _Picking(
            chosen=lax.dynamic_update_slice_in_dim(state.chosen, words, rank, axis=1),
            scores=jnp.where(lane == best, -jnp.inf, state.scores),
        )

    is_new = splits.column != chosen.unpack().column[:, :1]
    scores = splits.score - _charges(search, splits)
    is_eligible = is_new & (scores > search.least[:, None])
    if search.places is not None:
        place = take(search.places, jnp.arange(n_slots)[:, None], jnp.maximum(splits.column, 0))
        is_eligible &= place < BARRED
        round_ = jnp.where(is_eligible, place // (search.round_size or 1), BARRED)
        is_eligible &= round_ == round_.min(1, keepdims=True)
    start = _Picking(chosen.words, jnp.where(is_eligible, scores, -jnp.inf))
    return chosen.holding(repeat(search.n_wanted, pick, start).chosen)


def _charges(search: SplitSearch, splits: Splits) -> Float[Array, "slots lanes"] | float:
    if not search.charges_choices or splits.seen_levels is None:
        return 0.0
    n_levels = lax.population_count(splits.seen_levels).sum(-1).astype(splits.score.dtype)
    if splits.on_missing is not None:
        n_levels = jnp.where(splits.on_missing, 0, n_levels)
    node = search.statistics.T[..., None]
    return search.criterion.by_chance(spare_choices(n_levels, search.criterion.weight(node)), node)
