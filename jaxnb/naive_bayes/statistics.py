"""Counting: all that naive Bayes needs to know of its rows."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.binning.layout import Layout, Rows
from jaxnb.core.dataset import Dataset, extent_of
from jaxnb.core.scoring.folds import Masks, is_held_out, is_trained_on
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.core.statistics.moments import Moments, moments_by_group, pooled


class Statistics(NamedTuple):
    """The sufficient statistics of some rows.

    Attributes:
        classes: The weight of each class.
        cells: The weight of each class in each cell of the Layout.
        moments: Of each Gaussian column in each class.
    """

    classes: Float[Array, " classes"]
    cells: Float[Array, "classes cells"]
    moments: Annotated[Moments, "classes gaussian_columns"]


def count(layout: Layout, rows: Rows, data: Dataset) -> Statistics:
    """The statistics of all rows."""
    as_one_part = _count_parts(layout, rows, data, part=jnp.zeros_like(data.y), n_parts=1)
    return jax.tree.map(lambda array: array[0], as_one_part)


def count_folds(
    layout: Layout, rows: Rows, data: Dataset, masks: Masks
) -> tuple[Statistics, Annotated[Statistics, "folds"]]:
    """The statistics of all rows, and of each fold's training rows.

    Unless folds overlap or leave rows unused, each row is counted once: in the part of the fold
    that holds it out, or in a last part if none does.
    """
    n_folds = len(masks)
    n_parts = n_folds + 1
    fold = jnp.arange(n_folds, dtype=jnp.int32)
    part = jnp.where(is_held_out(masks), fold[:, None], n_folds).min(0)
    parts = _count_parts(layout, rows, data, part, n_parts)

    def add_other_parts() -> Annotated[Statistics, "folds"]:
        # Subtracting a fold's own part would leave its held-out labels in the rounding error.
        return jax.vmap(lambda own: _sum_of(parts, jnp.arange(n_parts) != own))(jnp.arange(n_folds))

    def count_each_fold() -> Annotated[Statistics, "folds"]:
        return lax.map(lambda mask: count(layout, rows, data.masked(is_trained_on(mask))), masks)

    is_irregular = (~is_trained_on(masks)).sum(0) > is_held_out(masks).any(0)
    whole = _sum_of(parts, jnp.ones(n_parts, bool))
    folds = lax.cond(data.summed(is_irregular.sum()) > 0, count_each_fold, add_other_parts)
    return whole, folds


def moments_of(
    rows: Rows, data: Dataset, group: Int[Array, " rows"], n_groups: int
) -> Annotated[Moments, "groups gaussian_columns"]:
    n_used = extent_of(data).n_rows
    return moments_by_group(rows.values, group, data.weight, n_groups, data.summed, n_used)


def add(first: Statistics, second: Statistics) -> Statistics:
    """The statistics of two sets of rows together."""
    parts = jax.tree.map(lambda *both: jnp.stack(both), first, second)
    return _sum_of(parts, jnp.ones(2, bool))


def _sum_of(parts: Annotated[Statistics, "parts"], included: Bool[Array, " parts"]) -> Statistics:
    def of_included(counts: Float[Array, " parts *shape"]) -> Float[Array, "*shape"]:
        factors = included.astype(counts.dtype)
        return jnp.tensordot(factors, counts, 1, precision=lax.Precision.HIGHEST)

    moments = parts.moments._replace(weight=parts.moments.weight * included[:, None, None])
    return Statistics(of_included(parts.classes), of_included(parts.cells), pooled(moments))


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
    moments = moments_of(rows, data, group, n_groups)
    return jax.tree.map(by_part, Statistics(classes, cells, moments))
