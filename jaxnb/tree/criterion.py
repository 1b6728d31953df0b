"""What a row adds to a node's statistics, and how statistics score.

The splitters and the grower know nothing else about classes. So a new kind of target is a subclass
of Target, and a new impurity is an entry in IMPURITIES.

Statistics lie along the first axis of an array, and any further axes are a batch. The impurities
take class shares or counts alike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaincc
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import as_floats, ratio
from jaxnb.core.conventions import formula
from jaxnb.core.pytree import is_name_or_function, pytree, static
from jaxnb.core.statistics import information
from jaxnb.kernels.gathers import take
from jaxnb.kernels.scans import sum_over, total

Statistics = Float[Array, " statistics *batch"]
Score = Float[Array, "*batch"]
Centre = Float[Array, "*nodes targets"]
Impurity = Callable[[Statistics], Score]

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
def gain(
    branches: Real[ArrayLike, "branches classes *batch"],
    impurity: Impurity = gini,
    node: Real[ArrayLike, "classes ..."] | None = None,
) -> Score:
    """The gain of a split, W · i(node) − Σ_b W_b · i(branch b).

    Args:
        branches: The class counts of each branch.
        impurity: The function i, of the class counts of one node.
        node: The sum of the branches, if it is at hand. A `vmap` over the thresholds of one node
            then computes its impurity only once.

    Returns:
        The fall in impurity, times the node's weight.

    Example:
        >>> float(tree.gain([[4, 0], [0, 4]]))
        4.0
    """
    branches = as_floats(branches)
    node = branches.sum(0) if node is None else as_floats(node)

    @jax.jit  # traced once, though called for each branch
    def weighted(counts: Statistics) -> Score:
        return total(counts) * _of_each_node(impurity, counts)

    if len(branches) == 2:  # XLA then fuses the whole formula into one loop
        return weighted(node) - (weighted(branches[0]) + weighted(branches[1]))
    return weighted(node) - jax.vmap(weighted)(branches).sum(0)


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


def _of_each_node(impurity: Impurity, counts: Statistics) -> Score:
    """Apply a function of one node's counts. It never sees an empty node, whose impurity is 0."""
    if impurity in IMPURITIES.values():  # these take a batch as it is
        return impurity(counts)
    one_node = jax.eval_shape(impurity, jax.ShapeDtypeStruct(counts.shape[:1], counts.dtype))
    if getattr(one_node, "shape", None) != ():
        raise ValueError(f"an impurity must map class counts to one number, not to {one_node}")
    for _ in counts.shape[1:]:
        impurity = jax.vmap(impurity, in_axes=1)
    has_rows = total(counts) > 0
    return jnp.where(has_rows, impurity(jnp.where(has_rows, counts, 1)), 0).astype(counts.dtype)


IMPURITIES: dict[str, Impurity] = {
    "gini": gini,
    "entropy": entropy,
    "variance": variance,
    "misclassification": misclassification,
    "gain-ratio": entropy,
}


class Terms(NamedTuple):
    """What some rows add: each adds its `amounts` to one run of that many statistics.

    A row of a class adds one amount, and `run` is its class. A real target adds to all statistics.
    """

    run: Int[Array, "..."]
    amounts: Float[Array, "... width"]

    def spread_out(self, n_statistics: int) -> Float[Array, "... statistics"]:
        """With zeros for the statistics that a row does not add to."""
        width = self.amounts.shape[-1]
        is_own = self.run[..., None, None] == jnp.arange(n_statistics // width)[:, None]
        return lax.collapse(jnp.where(is_own, self.amounts[..., None, :], 0), self.run.ndim)


class Criterion(ABC):
    """All that a splitter needs to know."""

    @property
    @abstractmethod
    def n_statistics(self) -> int: ...

    @abstractmethod
    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Terms:
        """What rows of this weight add to the statistics of the node in `slot` of the batch."""

    @abstractmethod
    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        """Of a binary split of the rows that are `present`; −∞ if it is not allowed."""

    @property
    @abstractmethod
    def magnitudes(self) -> Float[Array, "#slots statistics"] | float:
        """A bound on the size of a node's terms for each statistic, per unit of their weight.

        It need hold only on average. It is 1 where a term is a row's weight.
        """

    @property
    def width(self) -> int:
        """How many statistics each row adds to."""
        return 1

    @abstractmethod
    def by_chance(
        self, bits: Float[Array, "slots lanes"], node: Float[Array, "statistics slots 1"]
    ) -> Score:
        """The score that so many bits of choice can earn in a node, from nothing but noise."""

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

    def by_chance(
        self, bits: Float[Array, "slots lanes"], node: Float[Array, "statistics slots 1"]
    ) -> Score:
        """A fall in squared error is the variance times χ², and χ² twice the nats saved."""
        return bits * 2 * math.log(2) * self.impurity(node)

    def for_scoring(self) -> Self:
        """The target with only those of its statistics, the first ones, that scores depend on."""
        return self

    def about(self, centre: Centre | None, statistics: Float[Array, "slots statistics"]) -> Self:
        """The target for a batch of nodes. For precision, it may be measured from their centres."""
        return self

    def recentred(
        self, statistics: Float[Array, "slots branches statistics"]
    ) -> tuple[Float[Array, "slots branches statistics"], Centre | None]:
        """The statistics of each node's children, as measured from their own centres; and those."""
        return statistics, None

    def is_rough(
        self, statistics: Float[Array, "slots branches statistics"]
    ) -> Bool[Array, "slots branches"] | None:
        """Whether `recentred` loses too many digits of a child, which is then summed again."""
        return None

    def is_impure(self, statistics: Statistics) -> ArrayLike:
        """Whether an open node's impurity is more than a rounding error."""
        return True

    def adds_exactly(self, weight: Float[Array, " rows"]) -> ArrayLike:
        """Whether sums of terms have no rounding errors, so that they may be subtracted."""
        return False

    @abstractmethod
    def score_of(
        self, branches: Float[Array, "branches statistics *batch"], node: Float[Array, "..."]
    ) -> Score:
        """The gain of dividing `node` into these branches, or what is maximised in its place."""

    def rest(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Statistics:
        """The statistics of the rows that answer no."""
        return present - yes

    def score(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Score:
        no = self.rest(yes, present)
        smaller = jnp.minimum(self.weight(yes), self.weight(no))
        score = self.score_of(jnp.stack([yes, no]), present)
        return jnp.where(at_least(smaller, self.min_samples_leaf), score, -jnp.inf)

    def multiway_score(self, branches: Float[Array, "branches statistics *batch"]) -> Score:
        """`score`, for any number of branches. Empty ones do not count."""
        sizes = jax.vmap(self.weight)(branches)
        are_large_enough = ((sizes == 0) | at_least(sizes, self.min_samples_leaf)).all(0)
        is_allowed = ((sizes > 0).sum(0) > 1) & are_large_enough
        return jnp.where(is_allowed, self.score_of(branches, branches.sum(0)), -jnp.inf)

    def gain(self, score: Score, sizes: Float[Array, " branches *batch"]) -> Score:
        """The gain of a split, from its score and the weight of its branches."""
        return score

    def p_value(self, branches: Float[Array, "branches statistics"]) -> Float[Array, ""]:
        """Of the hypothesis that a split tells nothing about the target."""
        raise ValueError("this kind of target has no test of significance")


@pytree
class ClassCounts(Target):
    """A row adds its weight to the count of its class.

    Attributes:
        n_classes: The true number, if `n_counts` is padded.
        criterion: A name in IMPURITIES, or a user's function of one node's counts.
        count_of_class: Where each node counts each class, if it counts only those that it has.
    """

    y: Int[Array, " rows"]
    min_samples_leaf: ArrayLike
    n_classes: ArrayLike | None
    criterion: str | Impurity = field(metadata={"static": is_name_or_function})
    n_counts: int = static()
    count_of_class: Int[Array, "slots classes"] | None = None

    @property
    def n_statistics(self) -> int:
        return self.n_counts

    @property
    def magnitudes(self) -> float:
        return 1.0

    @property
    def is_scalar(self) -> ArrayLike:
        n_classes: Any = self.n_counts if self.n_classes is None else self.n_classes
        return n_classes <= 2

    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Terms:
        y = take(self.y, row)
        if self.count_of_class is None:
            return Terms(y, weight[..., None])
        return Terms(take(self.count_of_class, slot, y), weight[..., None])

    @property
    def can_narrow(self) -> bool:
        return isinstance(self.criterion, str)

    def narrowed(self, place: Int[Array, "slots statistics"], n_places: int) -> Self:
        return replace(self, count_of_class=place, n_counts=n_places)

    def impurity(self, statistics: Statistics) -> Score:
        return _of_each_node(self._impurity, statistics)

    def score_of(
        self, branches: Float[Array, "branches statistics *batch"], node: Float[Array, "..."]
    ) -> Score:
        if self.criterion == "gain-ratio":
            return gain_ratio(branches)
        return gain(branches, self._impurity, node)

    def by_chance(
        self, bits: Float[Array, "slots lanes"], node: Float[Array, "statistics slots 1"]
    ) -> Score:
        if self._impurity is entropy:  # whose gain is in bits already
            return bits
        n_classes = total((node > 0).astype(node.dtype))
        return super().by_chance(bits, node) / jnp.maximum(n_classes - 1, 1)

    def gain(self, score: Score, sizes: Float[Array, " branches *batch"]) -> Score:
        return score * entropy(sizes) if self.criterion == "gain-ratio" else score

    def rest(self, yes: Statistics, present: Float[Array, "statistics ..."]) -> Statistics:
        no = jnp.maximum(present - yes, 0)  # rounding errors could leave a count below zero
        if self._impurity is not entropy:
            return no
        # Entropy is steep at zero, and would magnify a rounding error that is left above it.
        return jnp.where(no > _LAST_PLACES * present, no, 0)

    def response(self, statistics: Statistics) -> Score:
        return ratio(statistics[1], statistics[0] + statistics[1])

    def means(self, statistics: Statistics) -> Float[Array, " targets *batch"]:
        return ratio(statistics, statistics.sum(0))

    def errors(self, statistics: Statistics) -> Score:
        return statistics.sum(0) - statistics.max(0)

    def is_impure(self, statistics: Statistics) -> ArrayLike:
        return total((statistics > 0).astype(jnp.int32)) > 1

    def adds_exactly(self, weight: Float[Array, " rows"]) -> ArrayLike:
        return (weight == jnp.round(weight)).all() & (weight.sum() < 2**24)

    def p_value(self, branches: Float[Array, "branches statistics"]) -> Float[Array, ""]:
        return chi_square_p(branches)

    @property
    def _impurity(self) -> Impurity:
        return IMPURITIES[self.criterion] if isinstance(self.criterion, str) else self.criterion


def at_least(weight: Float[Array, "..."], bound: Any) -> Bool[Array, "..."]:
    """`weight ≥ bound`, allowing for the rounding error in a sum of fractional weights."""
    return weight >= bound * (1 - 1e-5)


def tolerance_for(largest: Score, weight: Score) -> Score:
    """Scores up to `largest` are tied if they are this close: float32 cannot tell which is larger.

    That is 30 units in the last place, down to 3 in heavy nodes, where near ties are common.
    """
    return largest * jnp.clip(2e-4 / weight, 3e-7, 4e-6)
