"""Estimating: from counts to each column's factors, and to its gain."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.layout import Layout
from jaxnb.core.dataset import NO_COLUMN, Extent
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics.chance import charge_for_levels
from jaxnb.core.statistics.dirichlet import (
    evidence_remainder,
    log_probability,
    pseudo_count,
    smoothed,
)
from jaxnb.kernels.gathers import IN_BOUNDS, at, take
from jaxnb.naive_bayes.config import Config, price_of_a_cut, rows_of_variance_prior
from jaxnb.naive_bayes.description import column_gain
from jaxnb.naive_bayes.gaussian import gaussian_gain, means_and_variances
from jaxnb.naive_bayes.statistics import Statistics


@pytree
class Model:
    """A fitted naive Bayes model: P(y | x) ∝ P(y) Π P(x_i | y), over the columns it includes.

    Attributes:
        layout: Which cell stands for which level or bin of which column.
        statistics: The counts that the model was estimated from, which `update` adds to.
        log_prior: ln P(y), raised to the `exponent` already.
        log_ratio: ln P(x | y) − ln P(x) for each cell, and last for a missing value. It is 0 for
            that, and for an unseen level.
        starts: Whether a cell begins an interval. Every level is one of its own.
        mean: Of each Gaussian column in each class, and last without the class. None if no
            column is Gaussian.
        variance: In the same order.
        mutual_information: Of each column with the class, in nats.
        gain: The weight of the rows that have the column, times its mutual information.
        merit: The penalty above which the column is dropped, or with averaging is less likely in
            than out.
        inclusion: The probability that the column is used: 0 or 1, unless `averaged`. If the
            model is `weighted`, the exponent of the column's factor.
        averaged: Whether predictions are averaged over all subsets of the columns.
        weighted: Whether each column has a weight.
        exponent: The power to which P(y) and all factors are raised; None for 1.

    Example:
        >>> model = naive_bayes.fit(naive_bayes.Config(), data)
        >>> X.columns[int(model.gain.argmax())]
        'flipper_length_mm'
    """

    layout: Layout
    statistics: Statistics
    log_prior: Float[Array, " classes"]
    log_ratio: Float[Array, "cells_and_missing classes"]
    starts: Bool[Array, " cells_and_missing-1"]
    mean: Float[Array, "classes+1 gaussian_columns"] | None
    variance: Float[Array, "classes+1 gaussian_columns"] | None
    mutual_information: Float[Array, " columns"]
    gain: Float[Array, " columns"]
    merit: Float[Array, " columns"]
    inclusion: Float[Array, " columns"]
    averaged: bool = static()
    weighted: bool = static(default=False)
    exponent: Float[Array, ""] | None = None

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty, unless this is a batch of models from `vmap`."""
        return np.shape(self.log_prior)[:-1]


@pytree
class Factors:
    """The part of a Model that scores rows and selects columns: all that a fold has to keep.

    Attributes:
        gaussian: The numbers of the Gaussian columns.
    """

    log_prior: Float[Array, " classes"]
    log_ratio: Float[Array, "cells_and_missing classes"]
    mean: Float[Array, "classes+1 gaussian_columns"] | None
    variance: Float[Array, "classes+1 gaussian_columns"] | None
    merit: Float[Array, " columns"]
    inclusion: Float[Array, " columns"]
    averaged: bool = static()
    weighted: bool = static()
    gaussian: tuple[int, ...] = static()

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(
            log_prior=model.log_prior,
            log_ratio=model.log_ratio,
            mean=model.mean,
            variance=model.variance,
            merit=model.merit,
            inclusion=model.inclusion,
            averaged=model.averaged,
            weighted=model.weighted,
            gaussian=tuple(model.layout.gaussian.tolist()),
        )


Selectable = TypeVar("Selectable", Model, Factors)


class _Table(NamedTuple):
    """A column's table of counts, and its margins. An interval counts as a level."""

    counts: Float[Array, "levels classes"]
    of_level: Float[Array, "levels 1"]
    of_class: Float[Array, " classes"]
    total: Float[Array, ""]
    n_seen_levels: Float[Array, ""]
    n_seen_classes: Float[Array, ""]


class _ColumnScores(NamedTuple):
    """How much a column tells of the class, and the weight of the rows that have it.

    Attributes:
        occam_factor: Its merit less its gain, if they differ: for averaging by the log Bayes
            factor, and else by the charge for its levels.
    """

    total: Float[Array, "*columns"]
    gain: Float[Array, "*columns"]
    occam_factor: Float[Array, "*columns"] | None


def estimate(config: Config, layout: Layout, statistics: Statistics, extent: Extent) -> Model:
    """The model of these counts. Bins are first merged into intervals, by the MDL rule."""
    intervals = layout.intervals(statistics.cells, price_of_a_cut(config))
    of_column = partial(_estimate_column, config, layout)
    log_ratio, (total, gain, occam_factor) = layout.by_column(
        of_column, statistics.cells, intervals
    )
    mean = variance = None
    if statistics.moments is not None:
        mean, variance = means_and_variances(statistics.moments, rows_of_variance_prior(config))
        gain = gain.at[layout.gaussian].set(gaussian_gain(statistics.moments))
    merit = gain if occam_factor is None else gain + occam_factor
    if config.selection is None:
        merit = jnp.full_like(gain, jnp.inf)

    classes = statistics.classes
    previous = lax.pad(intervals, np.int32(-1), [(1, -1, 0)])
    model = Model(
        layout=layout,
        statistics=statistics,
        log_prior=log_probability(smoothed(classes, classes.sum(), len(classes), 0.0)),
        log_ratio=log_ratio,
        starts=(intervals != previous) | (layout.traced_within_column() == 0),
        mean=mean,
        variance=variance,
        mutual_information=ratio(gain, total),
        gain=gain,
        merit=jnp.where(extent.n_levels == NO_COLUMN, -jnp.inf, merit),
        inclusion=jnp.ones_like(gain),
        averaged=config.selection == "average",
        weighted=config.selection == "weights",
    )
    return select(model, config.penalty)


def select(model: Selectable, penalty: Real[ArrayLike, ""]) -> Selectable:
    """The model with the columns whose merit exceeds `penalty`. Weights do not depend on it."""
    if model.weighted:
        return model
    return replace(model, inclusion=inclusion_for(model.merit, penalty, model.averaged))


def inclusion_for(
    merit: Float[Array, " columns"], penalty: Real[ArrayLike, ""], averaged: bool
) -> Float[Array, " columns"]:
    return (jax.nn.sigmoid(merit - penalty) if averaged else merit > penalty).astype(merit.dtype)


def _estimate_column(
    config: Config,
    layout: Layout,
    column: Int[Array, ""],
    counts: Float[Array, "classes cells"],
    interval: Int[Array, " cells"],
) -> tuple[Float[Array, "cells classes"], _ColumnScores]:
    """The log ratio of each of a column's cells, and the column's gain."""
    merged = counts.T
    if layout.grid is not None:
        merged = jnp.zeros_like(merged).at[interval].add(merged, **IN_BOUNDS)
    table = _with_margins(merged)
    occam_factor = None
    if config.selection == "average":
        occam_factor = _occam_factor(table, config.alpha)
        if layout.grid is None:
            is_gaussian = at(layout.levels, column) == 0
            occam_factor = jnp.where(is_gaussian, _occam_factor_by_bic(table), occam_factor)
    elif config.selection == "mdl" and config.charge_choices:
        occam_factor = jnp.where(at(layout.levels, column) > 0, -charge_for_levels(merged), 0)
    log_ratio = take(_log_ratio(table, pseudo_count(config.estimate, config.alpha)), interval)
    # Else a column of one level, or with values in one class, would gain a rounding error.
    can_gain = (table.n_seen_levels > 1) & (table.n_seen_classes > 1)
    gain = jnp.where(can_gain, column_gain(table.counts), 0)
    return log_ratio, _ColumnScores(table.total, gain, occam_factor)


def _with_margins(counts: Float[Array, "levels classes"]) -> _Table:
    of_level = counts.sum(1, keepdims=True)
    of_class = counts.sum(0)
    return _Table(
        counts=counts,
        of_level=of_level,
        of_class=of_class,
        total=of_class.sum(),
        n_seen_levels=(of_level > 0).sum(dtype=counts.dtype),
        n_seen_classes=(of_class > 0).sum(dtype=counts.dtype),
    )


def _log_ratio(table: _Table, added: Float[Array, ""]) -> Float[Array, "levels classes"]:
    """ln P(x | y) − ln P(x); 0 for an unseen level."""
    with_class = smoothed(table.counts, table.of_class, table.n_seen_levels, added)
    without_class = smoothed(table.of_level, table.total, table.n_seen_levels, added)
    return jnp.where(table.of_level > 0, log_probability(ratio(with_class, without_class)), 0)


def _occam_factor(table: _Table, alpha: Real[ArrayLike, ""]) -> Float[Array, ""]:
    """ln of the marginal likelihood with the class over that without, less the gain."""

    def change_with_class(
        counts: Float[Array, "*levels classes"], prior: Real[ArrayLike, ""]
    ) -> Float[Array, ""]:
        and_total = jnp.concatenate([counts, counts.sum(-1, keepdims=True)], -1)
        remainder = evidence_remainder(and_total, prior)
        return (remainder[..., :-1].sum(-1) - remainder[..., -1]).sum()

    of_totals = change_with_class(table.of_class, alpha * table.n_seen_levels)
    return change_with_class(table.counts, alpha) - of_totals


def _occam_factor_by_bic(table: _Table) -> Float[Array, ""]:
    """Of a Gaussian column."""
    more_parameters = 2 * jnp.maximum(table.n_seen_classes - 1, 0)
    return -more_parameters * jnp.log(jnp.maximum(table.total, 1)) / 2
