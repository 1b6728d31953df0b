"""Counting: all that naive Bayes needs to know of its rows."""

from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.binning.layout import Layout, Rows
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import exportable
from jaxnb.core.scoring.folds import Masks, is_held_out, is_trained_on
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.core.statistics.moments import Moments, moments_by_group, pooled


@exportable
class Statistics(NamedTuple):
    """The sufficient statistics of some rows.

    Attributes:
        classes: The weight of each class.
        cells: The weight of each class in each cell of the Layout.
        moments: Of each Gaussian column in each class; None if there is no such column.
    """

    classes: Float[Array, " classes"]
    cells: Float[Array, "classes cells"]
    moments: Annotated[Moments, "classes gaussian_columns"] | None


def count(layout: Layout, rows: Rows, data: Dataset) -> Statistics:
    """The statistics of all rows."""
    as_one_part = _count_parts(layout, rows, data, part=jnp.zeros_like(data.y), n_parts=1)
    return jax.tree.map(lambda array: array[0], as_one_part)


def count_folds(
    layout: Layout, rows: Rows, data: Dataset, masks: Masks, are_dealt: bool
) -> Annotated[Statistics, "folds_and_all"]:
    """The statistics of each fold's training rows, and last of all rows.

    Unless folds overlap or leave rows unused, each row is counted once: in the part of the fold
    that holds it out, or in a last part if none does. Folds that `are_dealt` are known not to.
    """
    n_folds = len(masks)

    def add_other_parts() -> Annotated[Statistics, "folds_and_all"]:
        number = jnp.arange(n_folds + 1, dtype=jnp.int32)
        part = jnp.where(is_held_out(masks), number[:-1, None], n_folds).min(0)
        parts = _count_parts(layout, rows, data, part, n_folds + 1)
        # Subtracting a fold's own part would leave its held-out labels in the rounding error.
        included = (number[:, None] != number) | (number == n_folds)
        return jax.vmap(partial(_sum_of, parts))(included)

    def count_each_fold() -> Annotated[Statistics, "folds_and_all"]:
        is_used = jnp.pad(is_trained_on(masks), ((0, 1), (0, 0)), constant_values=True)
        return jax.vmap(lambda keep: count(layout, rows, data.masked(keep)))(is_used)

    if are_dealt:
        return add_other_parts()
    is_irregular = (~is_trained_on(masks)).sum(0) > is_held_out(masks).any(0)
    return lax.cond(data.summed(is_irregular.sum()) > 0, count_each_fold, add_other_parts)


def add(first: Statistics, second: Statistics) -> Statistics:
    """The statistics of two sets of rows together."""
    parts = jax.tree.map(lambda *both: jnp.stack(both), first, second)
    return _sum_of(parts, jnp.ones(2, bool))


def _sum_of(parts: Annotated[Statistics, "parts"], included: Bool[Array, " parts"]) -> Statistics:
    def of_included(counts: Float[Array, " parts *shape"]) -> Float[Array, "*shape"]:
        factors = included.astype(counts.dtype)
        return jnp.tensordot(factors, counts, 1, precision=lax.Precision.HIGHEST)

    moments = parts.moments
    if moments is not None:
        moments = pooled(moments._replace(weight=moments.weight * included[:, None, None]))
    return Statistics(of_included(parts.classes), of_included(parts.cells), moments)


def _count_parts(
    layout: Layout, rows: Rows, data: Dataset, part: Int[Array, " rows"], n_parts: int
) -> Annotated[Statistics, "parts"]:
    """The statistics of each part. A group is the rows of one class in one part."""
    group = part * data.n_classes + data.y
    n_groups = n_parts * data.n_classes

    def by_part(array: Float[Array, " groups *shape"]) -> Float[Array, "parts classes *shape"]:
        return array.reshape(n_parts, data.n_classes, *array.shape[1:])

    classes = data.summed(weighted_counts(group, data.weight, n_groups))
    cells = data.summed(layout.count(rows.cells, group, data.weight, n_groups))
    moments = None
    if len(layout.gaussian):
        moments = moments_by_group(rows.values, group, data.weight, n_groups, data.summed)
    return jax.tree.map(by_part, Statistics(classes, cells, moments))
