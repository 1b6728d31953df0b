"""Searching the binned and nominal columns, with histograms that are no larger than they must be.

Most nodes are small, so their cost lies in the size of their histograms, and not in their rows. The
nodes of a batch take turns, in parts that stay in the cache. Those with few classes count only
these; and under `max_features`, only the columns that they drew.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Int

from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.packing import Packed
from jaxnb.kernels.platform import power_within
from jaxnb.kernels.scans import small_cumsum
from jaxnb.tree.model import Splits
from jaxnb.tree.splitters.binned import best_edges
from jaxnb.tree.splitters.columns import BinnedGroup, CodedColumns, NominalGroup
from jaxnb.tree.splitters.histograms import Parents, Siblings, count, count_or_subtract
from jaxnb.tree.splitters.nominal import FEW_LEVELS, best_subsets
from jaxnb.tree.splitters.search import Histogram, SplitSearch, Words, as_splits

_CELLS_AT_ONCE = 2**16
_CELLS_OF_LARGE_NODES = 2**18  # each turn ends in a chunk that is partly empty
_CELLS_OF_A_LONE_NODE = 2**19
_FEW_CLASSES = (4, 32, 256)  # a node counts in the least of these that holds its classes


def best_of_block(
    search: SplitSearch, coded: CodedColumns, block: ArrayLike, blank: Packed[Splits]
) -> Words:
    """The best split of each node on each column."""
    histograms = count(coded, search.batch, search.criterion, search.data.weight, block)
    return _best_in(search, coded, histograms, blank, block)


def can_draw(coded: CodedColumns, n_columns: int, round_size: int | None) -> bool:
    """Whether all the table's columns are alike, so that each node can count others."""
    group = coded.groups[0]
    are_all_binned = isinstance(group, BinnedGroup) and group.column.size == n_columns
    return are_all_binned and round_size is not None and round_size < n_columns


class _Turns(NamedTuple):
    """The splits found so far, and the nodes that wait for their turn.

    `first_place` is where each node's next round starts in its queue of columns.
    """

    words: Words
    is_waiting: Bool[Array, " slots"]
    first_place: Int[Array, " slots"]
    parents: Parents | None


def best_in_turns(
    search: SplitSearch, coded: CodedColumns, blank: Packed[Splits], siblings: Siblings | None
) -> tuple[Words, Parents | None]:
    """`best_of_block` for a table that is all one block."""
    n_columns = len(search.data.n_levels)
    draws = can_draw(coded, n_columns, search.round_size)
    n_lanes = search.round_size if search.round_size and draws else coded.codes.shape[1]
    n_statistics = search.criterion.n_statistics
    precedence = _precedence(search, coded)
    n_at_once = _CELLS_OF_LARGE_NODES if search.batch.sizes.long_chunk else _CELLS_AT_ONCE

    def take_turn(width: int, turns: _Turns) -> _Turns:
        is_narrow = width < n_statistics
        n_cells = coded.n_cells * n_lanes // coded.codes.shape[1]
        n_cells *= width
        least = 1 if n_cells > _CELLS_OF_A_LONE_NODE else 4
        n_slots = power_within(n_at_once // n_cells, least, min(32, search.n_slots))
        slots, are_used = _first(turns.is_waiting, precedence, n_slots)
        part = search.of_slots(slots, are_used)
        part = _narrowed(part, width) if is_narrow else part
        weight = search.data.weight
        parents = turns.parents
        drawn = _drawn(part, take(turns.first_place, slots)) if draws else None
        if siblings is None or parents is None or is_narrow:
            histograms = count(coded, part.batch, part.criterion, weight, drawn=drawn)
        else:
            own = Siblings(parents, siblings.sibling).of_slots(slots, are_used)
            histograms, parents = count_or_subtract(coded, part.batch, part.criterion, weight, own)
        words = _best_in(part, coded, histograms, blank, drawn=drawn)

        slots = jnp.where(are_used, slots, search.n_slots)
        first_place = turns.first_place
        waits = jnp.zeros_like(are_used)
        if draws:
            first_place = first_place.at[slots].add(n_lanes, **DROP)
            has_split = (blank.holding(words).unpack().score > -jnp.inf).any(1)
            waits = ~has_split & (take(turns.first_place, slots * are_used) + n_lanes < n_columns)
        return _Turns(
            words=turns.words.at[slots].set(words, **DROP),
            is_waiting=turns.is_waiting.at[slots].set(waits, **DROP),
            first_place=first_place,
            parents=parents,
        )

    def serve(turns: _Turns, nodes: Bool[Array, " slots"], width: int) -> _Turns:
        turn = partial(take_turn, width)
        return lax.while_loop(
            lambda turns: turns.is_waiting.any(), turn, turns._replace(is_waiting=nodes)
        )

    # On one of several devices, a node may have no rows and still be searched.
    is_wanted = (search.least < jnp.inf) & (search.n_wanted > 0)
    turns = _Turns(
        words=jnp.broadcast_to(blank.words, (search.n_slots, n_lanes, blank.words.shape[-1])),
        is_waiting=is_wanted,
        first_place=jnp.zeros(search.n_slots, jnp.int32),
        parents=siblings and siblings.parents,
    )
    for width in _FEW_CLASSES:
        if not search.criterion.can_narrow or n_statistics <= 2 * width:
            break
        has_few = (search.statistics > 0).sum(1) <= width
        if siblings is not None:
            has_few &= search.data.summed(siblings.is_large(coded, search.batch).astype(int)) == 0
        turns = serve(turns, is_wanted & has_few, width)
        is_wanted &= ~has_few
    turns = serve(turns, is_wanted, n_statistics)
    return turns.words, turns.parents


def _precedence(search: SplitSearch, coded: CodedColumns) -> Int[Array, " slots"]:
    """The order in which nodes take turns.

    A turn costs as much as its node with the most levels, so small nodes go together.
    """
    slot = jnp.arange(search.n_slots, dtype=jnp.int32)
    widths = [group.width for group in coded.groups if isinstance(group, NominalGroup)]
    if max(widths, default=0) < 2 * FEW_LEVELS[0]:
        return slot
    weight = search.criterion.weight(search.statistics.T)
    tier = (weight[None] > np.array(FEW_LEVELS, np.float32)[:, None]).sum(0, dtype=jnp.int32)
    return tier * search.n_slots + slot


def _first(
    is_waiting: Bool[Array, " slots"], precedence: Int[Array, " slots"], n_slots: int
) -> tuple[Int[Array, " some"], Bool[Array, " some"]]:
    """The first few slots that wait, and which of them there are."""
    slot = jnp.arange(len(is_waiting), dtype=jnp.int32)
    n_before = (is_waiting[:, None] & (precedence[:, None] < precedence[None])).sum(0, jnp.int32)
    first = (
        jnp.full(n_slots, -1, jnp.int32).at[jnp.where(is_waiting, n_before, -1)].set(slot, **DROP)
    )
    return jnp.maximum(first, 0), first >= 0


def _narrowed(search: SplitSearch, width: int) -> SplitSearch:
    """The search with only the classes that each node has, which makes its histograms smaller."""
    has = search.statistics > 0
    place = jnp.minimum(jax.vmap(small_cumsum)(has) - has, width - 1)
    goes_to = place[..., None] == jnp.arange(width)[None, None]
    return replace(
        search,
        criterion=search.criterion.narrowed(place, width),
        statistics=jnp.where(goes_to, search.statistics[..., None], 0).sum(1),
    )


def _drawn(search: SplitSearch, first_place: Int[Array, " slots"]) -> Int[Array, "slots round"]:
    """The columns of each node's next round. A short last round repeats its last one."""
    assert search.places is not None and search.round_size is not None
    n_columns = search.places.shape[1]
    place = jnp.minimum(first_place[:, None] + jnp.arange(search.round_size)[None], n_columns - 1)
    column = jnp.arange(n_columns, dtype=jnp.int32)[None, :, None]
    return jnp.where(search.places[:, :, None] == place[:, None], column, 0).max(1)


def _best_in(
    search: SplitSearch,
    coded: CodedColumns,
    histograms: list[Histogram],
    blank: Packed[Splits],
    block: ArrayLike = 0,
    drawn: Int[Array, "slots round"] | None = None,
) -> Words:
    has_on_missing = blank.unpack().on_missing is not None
    parts = []
    for group, histogram in zip(coded.groups, search.data.summed(histograms), strict=True):
        column = take(group.column, block)
        every = jnp.broadcast_to(jnp.arange(len(column)), (search.n_slots, len(column)))
        member = every if drawn is None else drawn
        if isinstance(group, BinnedGroup):
            found = best_edges(search, group, histogram, member)
        else:
            assert isinstance(group, NominalGroup)
            found = best_subsets(search, group, histogram, block)
        column = column[None] if drawn is None else take(column, drawn)
        parts.append(as_splits(search, found, column, has_on_missing).words)
    return jnp.concatenate(parts, axis=1)
