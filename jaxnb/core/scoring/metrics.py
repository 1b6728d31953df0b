"""The scores that held-out predictions are judged by. A greater score is always better."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.options.checks import check_choice
from jaxnb.kernels.gathers import take
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import running_sum
from jaxnb.kernels.sorting import argsort_columns

# A function takes the class shares [rows, classes], the labels and the weights.
Scoring = str | Callable[[Array, Array, Array], Array]

ACCURACY = "accuracy"
OF_SHARES = ("log-loss", "auc")  # those that judge more than the predicted class
LEAST_PROBABILITY = 1e-6  # so that one sure mistake does not make the log-loss infinite
_GROUPS_AT_ONCE = 512


class Groups(NamedTuple):
    """Held-out rows, in groups that get one prediction each: single rows, or the nodes of a tree.

    Several candidates are scored at once. A group counts for those from its `low` up to, but not
    including, its `high`.

    Attributes:
        label: The class that is predicted.
        counts: The held-out weight of each class.
        n_used: The groups from this one on have no weight.
    """

    shares: Float[Array, "groups classes"]
    label: Int[Array, " groups"]
    counts: Float[Array, "groups classes"]
    low: Float[Array, " groups"]
    high: Float[Array, " groups"]
    candidates: Float[Array, " candidates"]
    n_used: ArrayLike

    def counts_for(self, group: Int[Array, " some"]) -> Float[Array, "some candidates"]:
        """1 where a group counts for a candidate, and else 0."""
        is_reached = take(self.low, group)[:, None] <= self.candidates
        is_passed = take(self.high, group)[:, None] <= self.candidates
        return (is_reached & ~is_passed).astype(self.counts.dtype)

    def total(self, terms: Callable[..., Array]) -> Float[Array, "candidates terms"]:
        """Σ `terms(shares, label, counts)` over each candidate's groups."""

        def of_chunk(is_new: Float[Array, " chunk"], group: Int[Array, " chunk"]) -> Array:
            own = terms(*(take(one, group) for one in (self.shares, self.label, self.counts)))
            is_counted = self.counts_for(group) * is_new[:, None]
            return jnp.matmul(is_counted.T, own, precision=lax.Precision.HIGHEST)

        group = jnp.arange(len(self.label), dtype=jnp.int32)
        is_used = (group < self.n_used).astype(self.counts.dtype)
        return sum_chunks(of_chunk, is_used, group, chunk=_GROUPS_AT_ONCE, n_used=self.n_used)


def single_rows(
    shares: Float[Array, "rows classes"],
    predicted: Int[Array, " rows"],
    y: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    n_used: ArrayLike | None = None,
) -> Groups:
    """The predictions of one candidate."""
    counts = jax.nn.one_hot(y, shares.shape[1], dtype=weight.dtype) * weight[:, None]
    zero = jnp.zeros_like(weight)
    n_used = len(y) if n_used is None else n_used
    return Groups(shares, predicted, counts, zero, zero + 1, zero[:1], n_used)


def right_counts(
    label: Int[Array, " groups"], counts: Float[Array, "groups classes"]
) -> Float[Array, "groups classes"]:
    return jnp.where(label[:, None] == jnp.arange(counts.shape[1])[None], counts, 0)


def log_likelihood(groups: Groups) -> Float[Array, " candidates"]:
    """The mean of ln P(true class), which is minus the log-loss."""

    def terms(shares: Array, label: Array, counts: Array) -> Float[Array, "chunk 2"]:
        logs = jnp.log(jnp.maximum(shares, LEAST_PROBABILITY))
        return jnp.stack([jnp.where(counts > 0, counts * logs, 0).sum(1), counts.sum(1)], axis=1)

    logs, weight = groups.total(terms).T
    return logs / weight


def balanced_accuracy(groups: Groups) -> Float[Array, " candidates"]:
    """The mean recall of the classes that have rows."""

    def terms(shares: Array, label: Array, counts: Array) -> Float[Array, "chunk twice_classes"]:
        return jnp.concatenate([right_counts(label, counts), counts], axis=1)

    right, weight = jnp.split(groups.total(terms), 2, axis=1)
    return ratio(right, weight).sum(1) / (weight > 0).sum(1, dtype=weight.dtype)


def auc(groups: Groups) -> Float[Array, " candidates"]:
    """The mean area under the ROC curve of each class that has rows, against all the others.

    It is NaN if only one class has rows.
    """
    of_class = groups.total(lambda shares, label, counts: counts)
    others = of_class.sum(1, keepdims=True) - of_class
    is_present = (of_class > 0) & ((of_class > 0).sum(1, keepdims=True) > 1)

    def lead_of(label: Int[Array, ""]) -> Float[Array, " candidates"]:
        is_needed = is_present[:, label].any()
        nothing = jnp.zeros_like(of_class[:, 0])
        return lax.cond(is_needed, lambda: _lead(groups, label), lambda: nothing)

    leads = lax.map(lead_of, jnp.arange(of_class.shape[1], dtype=jnp.int32)).T
    areas = jnp.where(is_present, (1 + ratio(ratio(leads, of_class), others)) / 2, 0)
    return areas.sum(1) / is_present.sum(1, dtype=areas.dtype)


def _lead(groups: Groups, label: Int[Array, ""]) -> Float[Array, " candidates"]:
    """The weight of the pairs in which the class's row has the greater share, less the smaller.

    A stable sort keeps tied groups in one order, whether it ascends or descends. So they cancel.
    """
    is_own = jnp.arange(groups.counts.shape[1]) == label
    own = groups.counts[:, label]
    others = jnp.where(is_own[None], 0, groups.counts).sum(1)
    has_rows = (own + others > 0) & (jnp.arange(len(own)) < groups.n_used)
    share = jnp.where(has_rows, groups.shares[:, label], jnp.nan)
    orders = argsort_columns(jnp.stack([share, -share], axis=1).astype(real()))
    size = min(at_once(_GROUPS_AT_ONCE), len(own))
    n_listed = has_rows.sum(dtype=jnp.int32)

    def pairs_in(order: Int[Array, " groups"]) -> Float[Array, " candidates"]:
        def add_chunk(number: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            pairs, others_before = sums
            place = number * size + jnp.arange(size, dtype=jnp.int32)
            group = take(order, jnp.minimum(place, len(order) - 1))
            is_counted = jnp.where((place < n_listed)[:, None], groups.counts_for(group), 0)
            so_far = others_before[None] + running_sum(is_counted * take(others, group)[:, None])
            return pairs + (is_counted * take(own, group)[:, None] * so_far).sum(0), so_far[-1]

        zero = jnp.zeros(len(groups.candidates), own.dtype)
        return lax.fori_loop(0, (n_listed + size - 1) // size, add_chunk, (zero, zero))[0]

    ascending, descending = lax.map(pairs_in, orders.T)
    return ascending - descending


BY_NAME = {"log-loss": log_likelihood, "auc": auc, "balanced-accuracy": balanced_accuracy}
NAMES = (ACCURACY, *BY_NAME)


def check_scoring(scoring: Scoring) -> None:
    if not callable(scoring):
        check_choice("scoring", scoring, NAMES)
