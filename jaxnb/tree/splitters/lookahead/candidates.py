"""The splits that one node could make, numbered, so that a search can pick among them.

Each *source* offers some *choices*: a numeric column its thresholds, a nominal one its subsets, and
under `missing="informative"` each column also the one split on whether it is missing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxnb.core.dataset import NO_COLUMN
from jaxnb.kernels.gathers import take
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import running_sum
from jaxnb.tree.criterion import Target
from jaxnb.tree.model import Splits, pack_levels, words_for
from jaxnb.tree.predict import NO_ANSWER, Rows, answer
from jaxnb.tree.splitters.columns import MOST_ENUMERATED, BinnedGroup, CodedColumns, Group
from jaxnb.tree.splitters.histograms import count
from jaxnb.tree.splitters.search import (
    Found,
    Histogram,
    SplitSearch,
    as_splits,
    bits_to_choose,
    scores_of,
)
from jaxnb.tree.splitters.subsets import bits_to_divide, first_component

Numbers = Int[Array, " candidates"]

FEW_LEVELS = 5  # all their subsets are worth a first look


class Candidates(NamedTuple):
    """Splits of one node, as the ranks of one slot. One that is not allowed has no column.

    Attributes:
        majority: The branch of a row that cannot answer.
    """

    splits: Packed[Splits]
    majority: Numbers

    @property
    def gain(self) -> Float[Array, " candidates"]:
        return self.splits.unpack().score[0]

    def branches(
        self, x: Rows, row: Int[Array, " chunk"], which: Int[Array, " some"] | None = None
    ) -> Int[Array, "chunk some"]:
        which = jnp.arange(len(self.majority)) if which is None else which
        given = answer(self.splits.unpack(), jnp.int32(0), which[None], x, row[:, None])
        return jnp.where(given == NO_ANSWER, take(self.majority, which)[None], given)


class _Sources(NamedTuple):
    """Columns of one kind. `found(lane, choice)` describes their splits, without scores.

    Attributes:
        n_likely: The choices from this one on are tried only for the source that does best.
    """

    column: Int[Array, " lanes"]
    n_choices: Int[Array, " lanes"]
    n_likely: Int[Array, " lanes"]
    found: Callable[[Numbers, Numbers], Found]
    is_on_missing: bool = False


class Menu:
    """All the sources of splits that one node has."""

    def __init__(self, search: SplitSearch, coded: CodedColumns) -> None:
        self._search = replace(search, asks_if_missing=False)
        self._has_on_missing = search.asks_if_missing
        self._kinds = []
        histograms = count(coded, search.batch, search.criterion, search.data.weight)
        for group, histogram in zip(coded.groups, histograms, strict=True):
            if isinstance(group, BinnedGroup):
                self._kinds.append(_thresholds(search, group, histogram))
            else:
                self._kinds.append(_subsets(search, group, histogram))
            if search.asks_if_missing:
                self._kinds.append(_on_missing(search, group, histogram))
        self.n_choices = jnp.concatenate([kind.n_choices for kind in self._kinds])
        self.n_likely = jnp.concatenate([kind.n_likely for kind in self._kinds])

    def spread(self, size: int) -> tuple[Numbers, Numbers, Int[Array, " sources"]]:
        """Evenly spaced choices, shared fairly among the sources; and how many each has.

        The last candidate is always left out.
        """
        within_quota = jnp.minimum(self.n_likely[None], jnp.arange(size, dtype=jnp.int32)[:, None])
        n_taken = take(within_quota, (within_quota.sum(1) < size).sum() - 1)
        ends = jnp.cumsum(n_taken, dtype=jnp.int32)
        slot = jnp.arange(size, dtype=jnp.int32)
        source = (slot[:, None] >= ends[None, :-1]).sum(1, dtype=jnp.int32)
        turn = slot + 1 - take(ends - n_taken, source)
        choice = turn * (take(self.n_likely, source) + 1) // (take(n_taken, source) + 1) - 1
        return source, jnp.where(slot < ends[-1], choice, -1), n_taken

    def candidates(self, source: Numbers, choice: Numbers) -> Candidates:
        """A choice that its source does not have gives no split."""
        exists = (choice >= 0) & (choice < take(self.n_choices, source))
        choice = jnp.where(exists, choice, 0)
        chosen = None
        first = 0
        for kind in self._kinds:
            lane = jnp.clip(source - first, 0, len(kind.column) - 1)
            own = self._of_kind(kind, lane, choice, exists)
            chosen = own if chosen is None else _where(source >= first, own, chosen)
            first += len(kind.column)
        assert chosen is not None
        return chosen

    def _of_kind(
        self, kind: _Sources, lane: Numbers, choice: Numbers, exists: Bool[Array, " candidates"]
    ) -> Candidates:
        search = self._search
        found = kind.found(lane, choice)
        column = take(kind.column, lane)
        direction = None if kind.is_on_missing else search.direction_of(column)
        yes = found.yes[:, 0]
        present = found.present[:, 0]
        score = scores_of(
            search.criterion, search.batch, yes[None], present, exists[None], direction
        )
        column = jnp.where(score > -jnp.inf, column[None], NO_COLUMN)
        splits = as_splits(search, found._replace(score=score), column, self._has_on_missing)
        if self._has_on_missing:
            unpacked = splits.unpack()
            on_missing = jnp.full(column.shape, kind.is_on_missing)
            bits = 1 + unpacked.bits
            splits = pack(unpacked._replace(on_missing=on_missing, bits=bits), 2)
        weight = search.criterion.weight
        majority = (weight(present - yes) > weight(yes)) & (column[0] != NO_COLUMN)
        return Candidates(splits, majority.astype(jnp.int32))


def _where(
    is_first: Bool[Array, " candidates"], first: Candidates, second: Candidates
) -> Candidates:
    words = jnp.where(is_first[None, :, None], first.splits.words, second.splits.words)
    majority = jnp.where(is_first, first.majority, second.majority)
    return Candidates(first.splits.holding(words), majority)


def _found(
    bits: Float[Array, " candidates"],
    yes: Float[Array, "candidates statistics"],
    present: Float[Array, "candidates statistics"],
    **fields: Array,
) -> Found:
    more = {name: field[None] for name, field in fields.items()}
    return Found(jnp.zeros_like(bits)[None], bits[None], yes.T[:, None], present.T[:, None], **more)


def _thresholds(search: SplitSearch, group: BinnedGroup, histogram: Histogram) -> _Sources:
    n_occupied = running_sum(search.criterion.has_rows(histogram).astype(jnp.int32))
    so_far = running_sum(histogram).swapaxes(1, 2)
    n_choices = jnp.maximum(n_occupied[-1] - 1, 0)

    def found(lane: Numbers, choice: Numbers) -> Found:
        def occupied_bin(number: Numbers) -> Numbers:
            return (take(n_occupied[:-1].T, lane) <= number[:, None]).sum(1, dtype=jnp.int32)

        last = occupied_bin(choice)
        return _found(
            bits=bits_to_choose(take(n_choices, lane)),
            yes=take(so_far, last, lane),
            present=take(so_far[-1], lane),
            lower=take(group.high, last, lane),
            upper=take(group.low, occupied_bin(choice + 1), lane),
        )

    return _Sources(group.column[0], n_choices, n_choices, found)


def _subsets(search: SplitSearch, group: Group, histogram: Histogram) -> _Sources:
    """A nominal column's candidate subsets: prefixes by class share, single levels, the rest."""
    target = search.criterion
    assert isinstance(target, Target)
    is_seen = target.has_rows(histogram)
    n_seen = is_seen.sum(0, dtype=jnp.int32)
    key = jnp.zeros(is_seen.shape, real())
    if group.width > FEW_LEVELS:
        key = first_component(target, histogram, jax.vmap(target.means)(histogram))
    place = jnp.where(is_seen, key, jnp.inf).argsort(0).argsort(0).astype(jnp.int32)
    n_simple = jnp.where(n_seen > FEW_LEVELS, 2 * n_seen - 1, 0)
    n_subsets = jnp.where(n_seen <= MOST_ENUMERATED, (1 << jnp.maximum(n_seen - 1, 0)) - 1, 0)
    n_words = words_for(search.data.n_levels)

    def found(lane: Numbers, choice: Numbers) -> Found:
        seen = take(is_seen.T, lane).T
        own_place = take(place.T, lane).T
        n_prefixes = take(n_seen, lane)[None] - 1
        number = choice[None]
        subset = number + 1 - take(n_simple, lane)[None]
        is_simple = jnp.where(
            number < n_prefixes, own_place <= number, own_place == number - n_prefixes
        )
        holds = jnp.where(subset > 0, (subset >> own_place) & 1 == 1, is_simple)
        # As in the greedy search, the side with the first level is called yes.
        says_yes = seen & (holds == jnp.take_along_axis(holds, seen.argmax(0)[None], 0))
        by_level = take(histogram.transpose(2, 0, 1), lane)
        return _found(
            bits=bits_to_divide(seen),
            yes=jnp.where(says_yes.T[..., None], by_level, 0).sum(1),
            present=by_level.sum(1),
            yes_levels=pack_levels(says_yes, n_words),
            seen_levels=pack_levels(seen, n_words),
        )

    n_likely = jnp.where(n_seen > FEW_LEVELS, n_simple, n_subsets)
    return _Sources(group.column[0], n_simple + n_subsets, n_likely, found)


def _on_missing(search: SplitSearch, group: Group, histogram: Histogram) -> _Sources:
    everything = jnp.broadcast_to(search.statistics, histogram.shape[:0:-1])
    missing = everything - histogram.sum(0).T
    missing = jnp.where(missing > 2e-6 * everything, missing, 0)
    n_choices = (missing.any(1) & histogram.any((0, 1))).astype(jnp.int32)

    def found(lane: Numbers, choice: Numbers) -> Found:
        no_bits = jnp.zeros(len(lane), real())
        return _found(no_bits, take(missing, lane), take(everything, lane))

    return _Sources(group.column[0], n_choices, n_choices, found, is_on_missing=True)
