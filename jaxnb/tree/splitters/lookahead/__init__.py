"""Judging a split by the best subtree that can be built under it.

A node spreads a few hundred `candidates` over its columns, and `pairs` solves all trees of two
levels among them. Then it looks closer at the column that did best. To see a third level, it
completes each of a shortlist. `cost` says how much that takes, and refuses too much.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.kernels.gathers import take
from jaxnb.kernels.packing import Packed
from jaxnb.kernels.precision import as_real, real
from jaxnb.tree.criterion import Target, tolerance_for
from jaxnb.tree.model import Splits
from jaxnb.tree.splitters.columns import CodedColumns
from jaxnb.tree.splitters.lookahead.candidates import Candidates, Menu, Numbers
from jaxnb.tree.splitters.lookahead.cost import FAR_DEPTHS, NEIGHBOURS, SHORTLIST, n_candidates_for
from jaxnb.tree.splitters.lookahead.pairs import Prices, by_side_and_class, costs_of_pairs
from jaxnb.tree.splitters.search import SplitSearch

_IMPURITY_BESIDE_ERRORS = 0.5
_PRICE_OF_A_LEAF = 0.25  # in typical rows
_SOONER = 0.02  # on the cost after two levels of three, so that what pruning may cut comes last
_CLOSER_AT_ONCE = 128


def with_best_subtrees(
    search: SplitSearch,
    coded: CodedColumns,
    max_depth: ArrayLike,
    depth: Int[Array, " slots"],
    chosen: Packed[Splits],
) -> Packed[Splits]:
    """`chosen`, with a primary split for each node of the search that has rows and can make one."""
    has_rows = search.batch.size > 0
    slots = jnp.argsort(~has_rows).astype(jnp.int32)

    def one_node(number: Array, words: Array) -> Array:
        slot = slots[number]
        own = search.of_slots(slot[None], jnp.ones(1, bool))
        levels_left = max_depth - depth[slot]
        levels = jnp.minimum(levels_left, jnp.where(depth[slot] < FAR_DEPTHS, 3, 2))
        best = _best_split(own, coded, levels, _prices(own, reaches_the_end=levels == levels_left))
        return words.at[slot, 0].set(best.words)

    return chosen.holding(lax.fori_loop(0, has_rows.sum(), one_node, chosen.words))


def _prices(search: SplitSearch, reaches_the_end: Array) -> Prices:
    """What a leaf costs: its errors if the tree ends there, and else its impurity."""
    target = search.criterion
    assert isinstance(target, Target)
    weight = target.weight(search.statistics[0])
    least = as_real(target.min_samples_leaf)
    return Prices(
        error=reaches_the_end.astype(real()),
        impurity=jnp.where(reaches_the_end, _IMPURITY_BESIDE_ERRORS, 1).astype(real()),
        leaf=_PRICE_OF_A_LEAF * jnp.minimum(weight / search.batch.size[0].astype(weight.dtype), 1),
        min_samples_leaf=least,
        rounding_error=jnp.minimum(1e-5 * weight, jnp.maximum(least / 2, 1e-7 * weight)),
    )


class _Best(NamedTuple):
    cost: Float[Array, ""]
    gain: Float[Array, ""]
    source: Int[Array, ""]
    choice: Int[Array, ""]
    words: Int[Array, " width"]


class _Node(NamedTuple):
    """A node, and the candidates that it has spread over its sources.

    Attributes:
        n_taken: How many each source has.
    """

    search: SplitSearch
    prices: Prices
    menu: Menu
    spread: Candidates
    n_taken: Int[Array, " sources"]


def _best_split(search: SplitSearch, coded: CodedColumns, levels: Array, prices: Prices) -> _Best:
    data = search.data
    menu = Menu(search, coded)
    size = n_candidates_for(data.n_levels, coded.groups[0].width, search.asks_if_missing)
    source, choice, n_taken = menu.spread(size)
    spread = menu.candidates(source, choice)
    node = _Node(search, prices, menu, spread, n_taken)
    # The last candidate is no split, and so leaves a node whole.
    whole = by_side_and_class(data, search.batch, spread, jnp.int32(size - 1))

    def costs_of(first: Candidates | None) -> Float[Array, " first"]:
        costs = costs_of_pairs(data, whole, 0, first, spread, prices)
        costs = jnp.where(levels > 1, costs.min(2), costs[:, :, -1]).sum(0)
        return jnp.where((first or spread).gain > -jnp.inf, costs, jnp.inf)

    costs = costs_of(None)
    rough = _best_of(search, None, spread, source, choice, costs)
    best = _closer(node, rough, costs_of)

    def further() -> _Best:
        refined = jnp.where(
            (source == rough.source) & (choice == rough.choice), best.choice, choice
        )
        listed = _shortlist(source, costs)
        with_best = node._replace(spread=menu.candidates(source, refined))
        return _further(with_best, best, take(source, listed), take(refined, listed))

    return lax.cond(levels > 2, further, lambda: best)


def _closer(node: _Node, best: _Best, costs_of: Callable[[Candidates], Array]) -> _Best:
    """Refine the search by trying every split of the column that did best."""

    def some(number: Array, so_far: _Best) -> _Best:
        choice = number * _CLOSER_AT_ONCE + jnp.arange(_CLOSER_AT_ONCE, dtype=jnp.int32)
        source = jnp.full_like(choice, best.source)
        candidates = node.menu.candidates(source, choice)
        return _best_of(node.search, so_far, candidates, source, choice, costs_of(candidates))

    n_choices = node.menu.n_choices[best.source]
    n_untried = jnp.where(n_choices > node.n_taken[best.source], n_choices, 0)
    return lax.fori_loop(0, -(-n_untried // _CLOSER_AT_ONCE), some, best)


def _further(node: _Node, best: _Best, source: Numbers, choice: Numbers) -> _Best:
    """Score the shortlisted splits three levels deep, and then the neighbours of the best."""

    def one_round(number: Array, so_far: _Best) -> _Best:
        gap = node.menu.n_likely[so_far.source] // jnp.maximum(node.n_taken[so_far.source], 1)
        own_source = jnp.where(number == 0, source, so_far.source)
        own_choice = jnp.where(number == 0, choice, _neighbours(so_far.choice, gap))
        candidates = node.menu.candidates(own_source, own_choice)
        costs = lax.map(partial(_completed, node, candidates), jnp.arange(SHORTLIST))
        return _best_of(node.search, so_far, candidates, own_source, own_choice, costs)

    return lax.fori_loop(0, 2, one_round, best._replace(cost=as_real(jnp.inf)))


def _completed(node: _Node, candidates: Candidates, which: Int[Array, ""]) -> Float[Array, ""]:
    """The cost of a split with the best two levels under each side."""
    data = node.search.data

    def of_both_sides() -> Float[Array, ""]:
        sides = by_side_and_class(data, node.search.batch, candidates, which)

        def of_side(side: Array) -> Float[Array, ""]:
            costs = costs_of_pairs(data, sides, side, None, node.spread, node.prices)
            return costs.min(2).sum(0).min() + _SOONER * costs[:, :, -1].sum(0).min()

        return lax.map(of_side, jnp.arange(2, dtype=jnp.int32)).sum()

    exists = candidates.gain[which] > -jnp.inf
    return lax.cond(exists, of_both_sides, lambda: as_real(jnp.inf))


def _shortlist(source: Numbers, costs: Float[Array, " candidates"]) -> Int[Array, " shortlist"]:
    """The candidates to score three levels deep: each column's best, then its second best..."""
    place = costs.argsort().argsort()
    is_rival = (source[:, None] == source[None]) & (place[:, None] < place[None])
    turn = jnp.where(costs < jnp.inf, is_rival.sum(0), len(costs))
    return (turn * len(costs) + place).argsort()[:SHORTLIST].astype(jnp.int32)


def _neighbours(choice: Int[Array, ""], gap: Int[Array, ""]) -> Int[Array, " shortlist"]:
    """Splits near the given one, evenly spaced and less than `gap` away; −1 for no split."""
    slot = jnp.arange(SHORTLIST, dtype=jnp.int32)
    stride = -(-gap // (NEIGHBOURS // 2 + 1))
    distance = (slot // 2 + 1) * stride
    neighbour = choice + jnp.where(slot % 2 == 0, -distance, distance)
    return jnp.where((slot < NEIGHBOURS) & (distance > 0) & (distance < gap), neighbour, -1)


def _best_of(
    search: SplitSearch,
    so_far: _Best | None,
    candidates: Candidates,
    source: Numbers,
    choice: Numbers,
    costs: Float[Array, " candidates"],
) -> _Best:
    """Of splits whose subtrees cost the same, the one with the largest gain of its own."""
    weight = search.statistics.sum()
    tolerance = tolerance_for(weight, weight)
    each = _Best(costs, candidates.gain, source, choice, candidates.splits.words[0])
    if so_far is not None:
        each = jax.tree.map(lambda one, more: jnp.concatenate([one[None], more]), so_far, each)
    winner = jnp.where(each.cost <= each.cost.min() + tolerance, each.gain, -jnp.inf).argmax()
    return jax.tree.map(lambda field: field[winner], each)
