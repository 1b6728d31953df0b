"""What a row adds to a node's statistics, and how statistics score.

The splitters and the grower know nothing else about classes. So a new kind of target is a subclass
of Target, and a new impurity is an entry in IMPURITIES.

Statistics lie along the first axis of an array, and any further axes are a batch. The impurities
take class shares or counts alike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaincc
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import as_floats, ratio
from jaxnb.core.conventions import formula
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics import information
from jaxnb.kernels.gathers import take
from jaxnb.kernels.scans import sum_over, total

Statistics = Float[Array, " statistics *batch"]
Score = Float[Array, "*batch"]
Centre = Float[Array, "*nodes targets"]
Impurity = Callable[[Statistics], Score]
Scorer = Callable[[Statistics, Statistics], Score]

_LAST_PLACES = 3e-7  # of a float32, as a share of it


@formula
def entropy(counts: Real[ArrayLike, " classes *batch"]) -> Score:
    """The impurity −Σ p log2 p.

    Args:
        counts: The weight or share of each class.

    Returns:
        The entropy in bits.

    Example:
        >>> round(float(tree.entropy([2, 1, 1])), 4)
        1.5
    """
    return information.entropy(counts) / math.log(2)


@formula
def gini(counts: Real[ArrayLike, " classes *batch"]) -> Score:
    """The impurity 1 − Σ p².

    Args:
        counts: The weight or share of each class.

    Returns:
        The chance that two rows drawn at random differ in class.

    Example:
        >>> float(tree.gini([2, 1, 1]))
        0.625
    """
    counts = as_floats(counts)
    weight = total(counts)
    # As Σ p (1 − p), it stays precise in a nearly pure node.
    return ratio(sum_over(lambda n: n * (weight - n), counts), weight * weight)


@formula
def variance(counts: Real[ArrayLike, " classes *batch"]) -> Score:
    """The impurity Σ p_i p_j over pairs i < j.

    Args:
        counts: The weight or share of each class.

    Returns:
        p (1 − p) for two classes, and half of Gini for any number.

    Example:
        >>> float(tree.variance([3, 1]))
        0.1875
    """
    return gini(counts) / 2


@formula
def misclassification(counts: Real[ArrayLike, " classes *batch"]) -> Score:
    """The impurity 1 − max p.

    Args:
        counts: The weight or share of each class.

    Returns:
        The share that the largest class leaves over.

    Example:
        >>> float(tree.misclassification([3, 1]))
        0.25
    """
    counts = as_floats(counts)
    weight = total(counts)
    return ratio(weight - counts.max(0), weight)


@formula
def gain(branches: Real[ArrayLike, "branches classes *batch"], impurity: Impurity = gini) -> Score:
    """The gain of a split, W · i(node) − Σ_b W_b · i(branch b).

    Args:
        branches: The class counts of each branch.
        impurity: The function i, of the class counts of one node.

    Returns:
        The fall in impurity, times the node's weight.

    Example:
        >>> float(tree.gain([[4, 0], [0, 4]]))
        4.0
    """
    branches = as_floats(branches)
    weighted = partial(_weighted, partial(_of_each_node, impurity))
    return weighted(branches.sum(0)) - jax.vmap(weighted)(branches).sum(0)


@formula
def gain_ratio(branches: Real[ArrayLike, "branches classes *batch"]) -> Score:
    """Quinlan's gain ratio, which does not favour splits with many branches.

    Args:
        branches: The class counts of each branch.

    Returns:
        The gain in entropy, over the entropy of the branches' sizes.

    Example:
        >>> round(float(tree.gain_ratio([[2, 0], [2, 0], [0, 2], [0, 2]])), 3)
        4.0
    """
    return ratio(gain(branches, entropy), entropy(as_floats(branches).sum(1)))


@formula
def chi_square_p(branches: Real[ArrayLike, "branches classes"]) -> Float[Array, ""]:
    """Pearson's χ² test that branch and class are independent.

    Args:
        branches: The class counts of each branch. Empty rows and columns do not count.

    Returns:
        The p-value.

    Example:
        >>> round(float(tree.chi_square_p([[3, 1], [1, 3]])), 3)
        0.157
    """
    branches = as_floats(branches)
    of_branch = branches.sum(1)
    of_class = branches.sum(0)
    expected = jnp.outer(of_branch, ratio(of_class, of_class.sum()))
    statistic = ratio((branches - expected) ** 2, expected).sum()
    freedom = ((of_branch > 0).sum() - 1) * ((of_class > 0).sum() - 1)
    shape = jnp.maximum(freedom, 1).astype(statistic.dtype) / 2
    return jnp.where(freedom > 0, gammaincc(shape, statistic / 2), 1)


def _weighted(impurity: Impurity, counts: Statistics) -> Score:
    return total(counts) * impurity(counts)


def _of_each_node(impurity: Impurity, counts: Statistics) -> Score:
    """Apply a function of one node's counts. It never sees an empty node, whose impurity is 0."""
    one_node = jax.eval_shape(impurity, jax.ShapeDtypeStruct(counts.shape[:1], counts.dtype))
    if getattr(one_node, "shape", None) != ():
        raise ValueError(f"an impurity must map class counts to one number, not to {one_node}")
    for _ in counts.shape[1:]:
        impurity = jax.vmap(impurity, in_axes=1)
    has_rows = total(counts) > 0
    return jnp.where(has_rows, impurity(jnp.where(has_rows, counts, 1)), 0).astype(counts.dtype)


class Formula(NamedTuple):
    """A value of the option `criterion`. Formulas that share an impurity share its compiled code.

    Attributes:
        factor: On the impurity.
        is_ratio: Whether the gain is divided by the entropy of the branches' sizes.
    """

    impurity: Impurity
    factor: float = 1.0
    is_ratio: bool = False


IMPURITIES = {
    "gini": Formula(gini),
    "entropy": Formula(entropy),
    "variance": Formula(gini, factor=0.5),
    "misclassification": Formula(misclassification),
    "gain-ratio": Formula(entropy, is_ratio=True),
}


class Term(NamedTuple):
    """Each of some rows adds `amount` to the statistic of the number `which`."""

    which: Int[Array, "..."]
    amount: Float[Array, "..."]


class Criterion(ABC):
    """All that a splitter needs to know."""

    @property
    @abstractmethod
    def n_statistics(self) -> int: ...

    @abstractmethod
    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Sequence[Term]:
        """What rows of this weight add to the statistics of the node in `slot` of the batch."""

    @abstractmethod
    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        """Of a binary split of the rows that are `present`; −∞ if it is not allowed."""

    def with_score(self, function: Callable[[Scorer], Score]) -> Score:
        """`function(self.score)`. A choice of formula is made outside it, and so not vmapped."""
        return function(self.score)

    def weight(self, statistics: Statistics) -> Score:
        """The default suits statistics that divide the rows' weight among them."""
        return total(statistics)

    def has_rows(
        self, histogram: Float[Array, "bins statistics lanes"]
    ) -> Bool[Array, "bins lanes"]:
        """Whether `weight` is above 0, in a form that is several times faster on a histogram."""
        return histogram.sum(1) > 0

    def branches(self, yes: Statistics, present: Statistics) -> Int[Array, "*batch 2"]:
        """The branch that each side of a binary split leads to."""
        return lax.broadcasted_iota(jnp.int32, (*yes.shape[1:], 2), yes.ndim - 1)

    def response(self, statistics: Statistics) -> Score:
        """What a monotonic constraint holds in order."""
        raise NotImplementedError

    def of_slots(self, slots: Int[Array, " some"]) -> Self:
        """For a batch of only these nodes."""
        return self

    @property
    def can_narrow(self) -> bool:
        """Whether a node scores the same with its empty statistics left out."""
        return False

    def narrowed(self, place: Int[Array, "slots statistics"], n_places: int) -> Self:
        """With each node's statistics moved to these places."""
        raise NotImplementedError


class Target(Criterion):
    """What a tree predicts, and so the criterion of its primary splits."""

    min_samples_leaf: ArrayLike

    @abstractmethod
    def impurity(self, statistics: Statistics) -> Score:
        """0 where there is nothing left to split."""

    @abstractmethod
    def means(self, statistics: Statistics) -> Float[Array, " targets *batch"]:
        """The mean of the rows' targets, by which a nominal column's levels are ordered."""

    @property
    @abstractmethod
    def is_scalar(self) -> ArrayLike:
        """Whether the first mean tells all, so that the best subset of levels is a prefix in it."""

    @abstractmethod
    def errors(self, statistics: Statistics) -> Score:
        """What a node costs as a leaf in pruning, which is the most that its splits can save."""

    def about(self, centre: Centre | None) -> Self:
        """For a batch of nodes. A target may be measured from each node's centre, for precision."""
        return self

    def recentred(
        self, statistics: Float[Array, "slots branches statistics"]
    ) -> tuple[Float[Array, "slots branches statistics"], Centre | None]:
        """The statistics of each node's children, as measured from their own centres; and those."""
        return statistics, None

    def is_impure(self, statistics: Statistics) -> ArrayLike:
        """A second look at open nodes, by sums that were taken about their own centres."""
        return True

    def adds_exactly(self, weight: Float[Array, " rows"]) -> ArrayLike:
        """Whether sums of terms have no rounding errors, so that they may be subtracted."""
        return False

    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        no = present - yes
        return self._if_large_enough(self._gain(self.impurity, yes, no, present), yes, no)

    def multiway_score(self, branches: Float[Array, "branches statistics *batch"]) -> Score:
        """`score`, for any number of branches. Empty ones do not count."""
        sizes = jax.vmap(self.weight)(branches)
        node = branches.sum(0)
        after = (sizes * jax.vmap(self.impurity)(branches)).sum(0)
        are_large_enough = ((sizes == 0) | at_least(sizes, self.min_samples_leaf)).all(0)
        is_allowed = ((sizes > 0).sum(0) > 1) & are_large_enough
        return jnp.where(is_allowed, self.weight(node) * self.impurity(node) - after, -jnp.inf)

    def gain(self, score: Score, sizes: Float[Array, " branches *batch"]) -> Score:
        """The gain of a split, from its score and the weight of its branches."""
        return score

    def p_value(self, branches: Float[Array, "branches statistics"]) -> Float[Array, ""]:
        """Of the hypothesis that a split tells nothing about the target."""
        raise ValueError("this kind of target has no test of significance")

    def _gain(self, impurity: Impurity, yes: Statistics, no: Statistics, present: Array) -> Score:
        @jax.jit  # traced once, though called three times
        def weighted(statistics: Statistics) -> Score:
            return self.weight(statistics) * impurity(statistics)

        return weighted(present) - (weighted(yes) + weighted(no))

    def _if_large_enough(self, score: Score, yes: Statistics, no: Statistics) -> Score:
        smaller = jnp.minimum(self.weight(yes), self.weight(no))
        return jnp.where(at_least(smaller, self.min_samples_leaf), score, -jnp.inf)


@pytree
class ClassCounts(Target):
    """A row adds its weight to the count of its class.

    Attributes:
        n_classes: The true number, where `n_counts` may be padded.
        chosen: Which of `impurities` is in force. One program serves them all.
        factor, is_ratio: As in a Formula.
        own: A user's function of one node's counts, in place of `impurities`.
        count_of_class: Where each node counts each class, if it counts only those that it has.
    """

    y: Int[Array, " rows"]
    min_samples_leaf: ArrayLike
    n_classes: ArrayLike | None
    chosen: ArrayLike
    factor: Float[Array, ""] | float
    is_ratio: ArrayLike | None
    impurities: tuple[Impurity, ...] = static()
    n_counts: int = static()
    own: Partial | None = None
    count_of_class: Int[Array, "slots classes"] | None = None

    @classmethod
    def of(
        cls,
        criterion: str | Impurity,
        y: Int[Array, " rows"],
        min_samples_leaf: ArrayLike,
        n_counts: int,
        n_classes: ArrayLike | None = None,
    ) -> "ClassCounts":
        """Given `n_classes` as data, the formula is data too."""
        if not isinstance(criterion, str):
            own = criterion if isinstance(criterion, Partial) else Partial(criterion)
            return cls(y, min_samples_leaf, n_classes, 0, 1.0, None, (), n_counts, own)
        formula = IMPURITIES[criterion]
        is_data = n_classes is not None
        formulas = IMPURITIES.values() if is_data else [formula]
        impurities = tuple(dict.fromkeys(one.impurity for one in formulas))
        return cls(
            y=y,
            min_samples_leaf=min_samples_leaf,
            n_classes=n_classes,
            chosen=impurities.index(formula.impurity),
            factor=formula.factor,
            is_ratio=formula.is_ratio if is_data or formula.is_ratio else None,
            impurities=impurities,
            n_counts=n_counts,
        )

    @property
    def n_statistics(self) -> int:
        return self.n_counts

    @property
    def is_scalar(self) -> ArrayLike:
        n_classes: Any = self.n_counts if self.n_classes is None else self.n_classes
        return n_classes <= 2

    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Sequence[Term]:
        y = take(self.y, row)
        if self.count_of_class is None:
            return [Term(y, weight)]
        return [Term(take(self.count_of_class, slot, y), weight)]

    @property
    def can_narrow(self) -> bool:
        return self.own is None

    def narrowed(self, place: Int[Array, "slots statistics"], n_places: int) -> Self:
        return replace(self, count_of_class=place, n_counts=n_places)

    def impurity(self, statistics: Statistics) -> Score:
        return self.factor * self._with_impurity(lambda impurity: impurity(statistics))

    def response(self, statistics: Statistics) -> Score:
        return ratio(statistics[1], statistics[0] + statistics[1])

    def means(self, statistics: Statistics) -> Float[Array, " targets *batch"]:
        return ratio(statistics, statistics.sum(0))

    def errors(self, statistics: Statistics) -> Score:
        return statistics.sum(0) - statistics.max(0)

    def adds_exactly(self, weight: Float[Array, " rows"]) -> ArrayLike:
        return (weight == jnp.round(weight)).all() & (weight.sum() < 2**24)

    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        return self.with_score(lambda score: score(yes, present))

    def with_score(self, function: Callable[[Scorer], Score]) -> Score:
        def by(impurity: Impurity, yes: Statistics, present: Statistics) -> Score:
            no = jnp.maximum(present - yes, 0)  # rounding errors could leave a count below zero
            if impurity is entropy:  # whose slope at zero would magnify one that is left above it
                no = jnp.where(no > _LAST_PLACES * present, no, 0)
            score = self.factor * self._gain(impurity, yes, no, present)
            if impurity is entropy:
                score = ratio(score, self._divisor(jnp.stack([total(yes), total(no)])))
            return self._if_large_enough(score, yes, no)

        return self._with_impurity(lambda impurity: function(partial(by, impurity)))

    def multiway_score(self, branches: Float[Array, "branches statistics *batch"]) -> Score:
        return ratio(super().multiway_score(branches), self._divisor(branches.sum(1)))

    def gain(self, score: Score, sizes: Float[Array, " branches *batch"]) -> Score:
        return score * self._divisor(sizes)

    def p_value(self, branches: Float[Array, "branches statistics"]) -> Float[Array, ""]:
        return chi_square_p(branches)

    def _with_impurity(self, function: Callable[[Impurity], Score]) -> Score:
        if self.own is not None:
            return function(partial(_of_each_node, self.own))
        return lax.switch(self.chosen, [partial(function, one) for one in self.impurities])

    def _divisor(self, sizes: Float[Array, " branches *batch"]) -> Float[Array, "..."]:
        if self.is_ratio is None:
            return jnp.ones((), sizes.dtype)
        return jnp.where(self.is_ratio, entropy(sizes), 1)


def at_least(weight: Float[Array, "..."], bound: Any) -> Bool[Array, "..."]:
    """`weight ≥ bound`, allowing for the rounding error in a sum of fractional weights."""
    return weight >= bound * (1 - 1e-5)


def tolerance_for(largest: Score, weight: Score) -> Score:
    """Scores up to `largest` are tied if they are this close: float32 cannot tell which is larger.

    That is 30 units in the last place, down to 3 in heavy nodes, where near ties are common.
    """
    return largest * jnp.clip(2e-4 / weight, 3e-7, 4e-6)
