"""Surrogate splits, as in CART: those that most often send a row the way the primary split does.

They are found by the same splitters, with the branch in place of the class, and agreement in place
of gain.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.kernels.gathers import take
from jaxnb.kernels.scans import first_best, total
from jaxnb.tree.batch import Batch
from jaxnb.tree.criterion import Criterion, Score, Statistics, Terms, at_least, tolerance_for
from jaxnb.tree.model import Splits
from jaxnb.tree.splitters.search import BARRED, Levels, SplitSearch, Subset
from jaxnb.tree.splitters.subsets import bits_to_divide

_MOST_BRANCHES = 8  # of a multiway split, that its surrogates lead to
_LEAST_SIDE = 2


@dataclass(frozen=True)
class Agreement(Criterion):
    """A row adds its weight to the count of the branch that the primary split sends it down.

    A row that cannot answer the primary split adds to one more count, which earns nothing. Its
    values still are neighbours to a threshold.

    Attributes:
        branch_weight: Of the branches that are counted: all, or at most the heaviest few.
        count_of_branch: If some are left out, the count that each branch adds to.
    """

    branch: Int[Array, " rows"]
    branch_weight: Float[Array, "slots counted"]
    count_of_branch: Int[Array, "slots branches"] | None

    @property
    def n_statistics(self) -> int:
        return self.n_counted + 1

    @property
    def magnitudes(self) -> float:
        return 1.0

    @property
    def n_counted(self) -> int:
        return self.branch_weight.shape[1]

    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Terms:
        branch = take(self.branch, row).astype(jnp.int32)
        if self.count_of_branch is None:
            return Terms(branch, weight[..., None])
        return Terms(take(self.count_of_branch, slot, branch), weight[..., None])

    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        """The weight that is sent the right way, if each side leads to the branch that suits it."""
        no = (present - yes)[: self.n_counted]
        yes = yes[: self.n_counted]
        is_allowed = at_least(jnp.minimum(total(yes), total(no)), _LEAST_SIDE)
        return jnp.where(is_allowed, reduce(jnp.maximum, yes) + reduce(jnp.maximum, no), -jnp.inf)

    def by_chance(
        self, bits: Float[Array, "slots lanes"], node: Float[Array, "statistics slots 1"]
    ) -> Score:
        """Hoeffding's bound on how far the agreement of one among 2^bits random splits can rise."""
        return jnp.sqrt(bits * math.log(2) * total(node) / 2)

    def branches(self, yes: Statistics, present: Statistics) -> Int[Array, "*batch 2"]:
        sides = jnp.stack([yes, present - yes], axis=-1)[: self.n_counted]
        if self.n_counted == 2:
            return (sides[1] > sides[0]).astype(jnp.int32)
        return sides.argmax(0).astype(jnp.int32)

    def of_slots(self, slots: Int[Array, " some"]) -> Self:
        of_slot = (self.branch_weight, self.count_of_branch)
        weight, count_of_branch = jax.tree.map(lambda array: take(array, slots), of_slot)
        return replace(self, branch_weight=weight, count_of_branch=count_of_branch)

    def best_subset(self, batch: Batch, levels: Levels) -> Subset:
        """For the best two branches, each level goes where more of its rows go.

        On a tie it goes to the heavier branch. A level says nothing unless some of its rows could
        answer the primary split.
        """
        counts = levels.histogram[:, : self.n_counted]
        has_answered = counts.sum(1) > 0
        n_columns = counts.shape[-1] // len(self.branch_weight)
        weight = jnp.repeat(self.branch_weight.T, n_columns, axis=1)
        if self.n_counted > 2:
            pairs = np.array(list(combinations(range(self.n_counted), 2)))
            scores = jnp.maximum(counts[:, pairs[:, 0]], counts[:, pairs[:, 1]]).sum(0)
            pair = take(pairs, first_best(scores, levels.tolerance)).T
            counts = jnp.take_along_axis(counts, pair[None], axis=1)
            weight = jnp.take_along_axis(weight, pair, axis=0)
        first = counts[:, 0]
        second = counts[:, 1]
        is_tied = jnp.abs(first - second) <= 1e-6 * first
        says_yes = jnp.where(is_tied, weight[0] >= weight[1] - levels.tolerance, first > second)
        score = jnp.maximum(first, second).sum(0)
        return Subset(score, says_yes, has_answered, bits_to_divide(has_answered))


def surrogate_search(
    primary: SplitSearch,
    is_nominal: Bool[Array, " slots"],
    branch: Int[Array, " rows"],
    branch_weight: Float[Array, "slots branches"],
    is_wanted: Bool[Array, " slots"],
    n_surrogates: ArrayLike,
) -> SplitSearch:
    """The search for the surrogates of the splits that sent each row down its `branch`."""
    n_slots, n_branches = branch_weight.shape
    answered = branch_weight.sum(1)
    tolerance = tolerance_for(answered, answered)
    by_majority = branch_weight.max(1) + tolerance
    places = None if primary.places is None else jnp.zeros_like(primary.places)
    if primary.directions is not None:
        # A complete row meets these surrogates if the node never saw its level.
        places = jnp.where(is_nominal[:, None] & (primary.directions != 0)[None], BARRED, 0)

    count_of_branch = None
    if n_branches > _MOST_BRANCHES:
        slot = jnp.arange(n_slots)[:, None]
        counted = _counted_branches(primary, branch_weight)
        branch_weight = take(branch_weight, slot, counted)
        count_of_branch = jnp.full((n_slots, n_branches + 1), _MOST_BRANCHES, jnp.int32)
        count_of_branch = count_of_branch.at[slot, counted].set(np.arange(_MOST_BRANCHES))
    agreement = Agreement(branch, branch_weight, count_of_branch)
    return SplitSearch(
        data=primary.data,
        batch=primary.batch.only(is_wanted),
        criterion=agreement,
        best_subset=Agreement.best_subset,
        statistics=jnp.pad(branch_weight, ((0, 0), (0, 1))),
        tolerance=tolerance,
        least=jnp.where(is_wanted, by_majority, jnp.inf),
        first_rank=1,
        n_wanted=n_surrogates,
        asks_if_missing=False,
        places=places,
        charges_choices=primary.charges_choices,
    )


def with_true_branches(
    primary: SplitSearch, splits: Splits, branch_weight: Float[Array, "slots branches"]
) -> Splits:
    """Surrogates that lead to branches, where the search numbered only those that it counted."""
    if branch_weight.shape[1] <= _MOST_BRANCHES:
        return splits
    slot = jnp.arange(len(branch_weight))[:, None, None]
    branches = take(_counted_branches(primary, branch_weight), slot, splits.branches[:, 1:])
    return splits._replace(branches=splits.branches.at[:, 1:].set(branches.astype(jnp.int16)))


def _counted_branches(
    primary: SplitSearch, branch_weight: Float[Array, "slots branches"]
) -> Int[Array, "slots counted"]:
    """The heaviest; or, if only padding makes them many, the first."""
    has_few = primary.data.extent.n_levels.max() <= _MOST_BRANCHES
    heaviest = lax.top_k(branch_weight, _MOST_BRANCHES)[1]
    return jnp.where(has_few, np.arange(_MOST_BRANCHES, dtype=np.int32), heaviest)
