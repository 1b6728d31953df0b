"""A search for splits: what the splitters are given, and the splits that they return."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped, UInt

from jaxnb.core.arithmetic import midpoint
from jaxnb.core.dataset import NO_COLUMN, Dataset
from jaxnb.kernels.gathers import take
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.precision import real
from jaxnb.tree.batch import Batch
from jaxnb.tree.criterion import Criterion
from jaxnb.tree.model import Splits, words_for

# A lane for each pair of a node and a column, so that all arithmetic runs along one long axis.
Histogram = Float[Array, "bins statistics lanes"]
Words = Int[Array, "slots lanes width"]  # Packed splits

BARRED = 2**30


class Levels(NamedTuple):
    """The nominal columns of a batch of nodes, in the lanes of their histogram.

    Attributes:
        seen: The levels that each node has rows of.
        n_levels: Of each lane's column.
        n_used: No lane's column has more levels. The histogram may list only those that are seen.
    """

    histogram: Histogram
    seen: Bool[Array, "bins lanes"]
    n_levels: Int[Array, " lanes"]
    n_used: ArrayLike
    tolerance: Float[Array, " lanes"]


class Subset(NamedTuple):
    """The best split of each lane's levels.

    Attributes:
        can_answer: The levels that it has a side for.
        bits: What it takes to name it among the splits of those levels.
    """

    score: Float[Array, " lanes"]
    says_yes: Bool[Array, "bins lanes"]
    can_answer: Bool[Array, "bins lanes"]
    bits: Float[Array, " lanes"]


@dataclass(frozen=True)
class SplitSearch:
    """A search of all columns for the splits of a batch of nodes that score best.

    Attributes:
        best_subset: The splitter of nominal columns that suits the criterion.
        statistics: Of all the rows of each node.
        tolerance: Scores this close are tied.
        least: A split must score more than this.
        first_rank, n_wanted: The splits found take the ranks from `first_rank` on.
        asks_if_missing: Whether a split may also ask if its column is missing.
        directions: +1 where the criterion's response must not fall as the column rises; or −1.
        places: Each column's place in a node's queue of them, or BARRED. They are considered in
            rounds of `round_size`, until one of them has a split.
        charges_choices: Whether columns compete by their score less what chance would give them.
    """

    data: Dataset
    batch: Batch
    criterion: Criterion
    best_subset: Callable[[Any, Batch, Levels], Subset]
    statistics: Float[Array, "slots statistics"]
    tolerance: Float[Array, " slots"]
    least: Float[Array, " slots"]
    first_rank: Any
    n_wanted: Any
    asks_if_missing: bool
    directions: Int[Array, " columns"] | None = None
    places: Int[Array, "slots columns"] | None = None
    round_size: int | None = None
    charges_choices: bool = False

    @property
    def n_slots(self) -> int:
        return len(self.tolerance)

    def only(self, slots: Bool[Array, " slots"]) -> Self:
        least = jnp.where(slots, self.least, jnp.inf)
        return replace(self, batch=self.batch.only(slots), least=least)

    def of_slots(self, slots: Int[Array, " some"], are_used: Bool[Array, " some"]) -> Self:
        """For a batch of only these nodes."""
        batch = self.batch
        start, size, weight = (take(one, slots) for one in (batch.start, batch.size, batch.weight))
        batch = replace(batch, start=start, size=size, weight=weight)
        return replace(
            self,
            batch=batch.only(are_used),
            criterion=self.criterion.of_slots(slots),
            statistics=take(self.statistics, slots),
            tolerance=take(self.tolerance, slots),
            least=take(self.least, slots),
            places=None if self.places is None else take(self.places, slots),
        )

    def direction_of(self, column: Int[Array, " lanes"]) -> Int[Array, " lanes"] | None:
        return None if self.directions is None else take(self.directions, jnp.maximum(column, 0))


class Found(NamedTuple):
    """The best split of each node on each column of a group. Its score is −∞ if there is none.

    Attributes:
        yes, present: The statistics of the rows that say yes, and of all that can answer.
    """

    score: Float[Array, "slots lanes"]
    bits: Float[Array, "slots lanes"]
    yes: Float[Array, "statistics slots lanes"]
    present: Float[Array, "statistics slots lanes"]
    lower: Float[Array, "slots lanes"] | None = None
    upper: Float[Array, "slots lanes"] | None = None
    yes_levels: UInt[Array, "slots lanes words"] | None = None
    seen_levels: UInt[Array, "slots lanes words"] | None = None


def scores_of(
    criterion: Criterion,
    batch: Batch,
    yes: Float[Array, "candidates statistics lanes"],
    present: Float[Array, "*candidates_or_none statistics lanes"],
    is_allowed: Shaped[Array, "candidates lanes"],
    direction: Int[Array, " lanes"] | None = None,
) -> Float[Array, "candidates lanes"]:
    """The criterion, vmapped over the candidate splits; −∞ for those that are not allowed."""
    of_each = partial(jax.vmap, in_axes=(0, 0 if present.ndim == 3 else None))

    def rise_of(yes: Array, present: Array) -> Float[Array, " lanes"]:
        return criterion.response(present - yes) - criterion.response(yes)

    def if_allowed(is_allowed: Array) -> Array:
        scores = of_each(criterion.score)(yes, present)
        if direction is not None:
            rise = of_each(rise_of)(yes, present)
            scores = jnp.where(rise * direction.astype(rise.dtype) < 0, -jnp.inf, scores)
        return jnp.where(is_allowed > 0, scores, -jnp.inf)

    return batch.own_kernel(if_allowed, is_allowed.astype(real()))


def bits_to_choose(n_choices: Array) -> Float[Array, "..."]:
    return jnp.log2(jnp.maximum(n_choices, 1).astype(real()))


def _no_levels(shape: tuple[int, ...], n_levels: tuple[int, ...]) -> UInt[Array, "..."] | None:
    return jnp.zeros((*shape, words_for(n_levels)), jnp.uint32) if any(n_levels) else None


def no_splits(
    shape: tuple[int, int], n_levels: tuple[int, ...], has_on_missing: bool
) -> Packed[Splits]:
    zero = jnp.zeros(shape, real())
    no = jnp.zeros(shape, bool)
    no_levels = _no_levels(shape, n_levels)
    blank = Splits(
        column=jnp.full(shape, NO_COLUMN, jnp.int32),
        nominal=no,
        threshold=zero,
        lower=zero,
        upper=zero,
        yes_levels=no_levels,
        seen_levels=no_levels,
        branches=jnp.zeros((*shape, 2), jnp.int16),
        score=jnp.full(shape, -jnp.inf, real()),
        bits=zero,
        on_missing=no if has_on_missing else None,
        branch_of_level=None,
    )
    return pack(blank, 2)


def as_splits(
    search: SplitSearch, found: Found, column: Int[Array, "#slots lanes"], has_on_missing: bool
) -> Packed[Splits]:
    shape = found.score.shape
    zero = jnp.zeros(shape, real())
    no_levels = _no_levels(shape, search.data.n_levels)
    lower = zero if found.lower is None else found.lower
    upper = zero if found.upper is None else found.upper
    splits = Splits(
        column=jnp.broadcast_to(column, shape),
        nominal=jnp.full(shape, found.yes_levels is not None),
        threshold=zero if found.lower is None else midpoint(lower, upper),
        lower=lower,
        upper=upper,
        yes_levels=no_levels if found.yes_levels is None else found.yes_levels,
        seen_levels=no_levels if found.seen_levels is None else found.seen_levels,
        branches=search.criterion.branches(found.yes, found.present).astype(jnp.int16),
        score=found.score,
        bits=found.bits,
        on_missing=jnp.zeros(shape, bool) if has_on_missing else None,
        branch_of_level=None,
    )
    if search.asks_if_missing:
        splits = _or_on_missing(search, splits, found.present)
    return pack(splits, 2)


def _or_on_missing(
    search: SplitSearch, splits: Splits, present: Float[Array, "statistics slots lanes"]
) -> Splits:
    """Ask whether a column is missing, wherever that beats asking about its values."""
    criterion = search.criterion
    everything = jnp.broadcast_to(search.statistics.T[..., None], present.shape)
    missing = everything - present
    missing = jnp.where(jnp.abs(missing) > 2e-6 * jnp.abs(everything), missing, 0)
    divides = (criterion.weight(missing) > 0) & (criterion.weight(present) > 0)
    score = jnp.where(divides, criterion.score(missing, everything), -jnp.inf)
    is_better = score > splits.score + search.tolerance[:, None]
    has_threshold = splits.score > -jnp.inf
    return splits._replace(
        threshold=jnp.where(has_threshold, splits.threshold, 0),
        score=jnp.where(is_better, score, splits.score),
        bits=1 + jnp.where(is_better, 0, splits.bits),
        on_missing=is_better,
    )
