"""Estimating: from counts to factors, and to what each column is worth."""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.layout import Layout
from jaxnb.core.dataset import NO_COLUMN
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics.dirichlet import Smoothing, evidence_remainder, log_probability, smoothed
from jaxnb.core.statistics.information import deviance
from jaxnb.core.statistics.moments import Moments, pooled
from jaxnb.kernels.gathers import IN_BOUNDS, at, take
from jaxnb.kernels.precision import real
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.statistics import Statistics

VARIANCE_FLOOR = 1e-6  # of the column's own variance
_PRICE_UNDER_WEIGHTS = 0.5  # a weight discounts a weak cut, which would else count in full


@pytree
class Model:
    """A fitted naive Bayes model: P(y | x) ∝ P(y) Π P(x_i | y), over the columns it includes.

    Attributes:
        layout: Which cell stands for which level or bin of which column.
        statistics: The counts that the model was estimated from, which `update` adds to.
        log_prior: ln P(y).
        log_ratio: ln P(x | y) − ln P(x) for each cell, and last for a missing value. It is 0 for
            that, and for an unseen level.
        starts: Whether a cell begins an interval. Every level is one of its own.
        mean: Of each Gaussian column in each class, and last without the class.
        variance: In the same order.
        mutual_information: Of each column with the class, in nats.
        gain: The weight of the rows that have the column, times its mutual information.
        merit: The penalty above which the column is dropped, or with averaging is less likely in
            than out.
        inclusion: The probability that the column is used: 0 or 1, unless `averaged`. If the
            model is `weighted`, the exponent of the column's factor.
        averaged: Whether predictions are averaged over all subsets of the columns.
        weighted: Whether each column has a weight.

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
    mean: Float[Array, "classes+1 gaussian_columns"]
    variance: Float[Array, "classes+1 gaussian_columns"]
    mutual_information: Float[Array, " columns"]
    gain: Float[Array, " columns"]
    merit: Float[Array, " columns"]
    inclusion: Float[Array, " columns"]
    averaged: bool = static()
    weighted: bool = static(default=False)


@pytree
class Factors:
    """The part of a Model that scores rows and selects columns: all that a fold has to keep.

    Attributes:
        gaussian: The numbers of the Gaussian columns.
    """

    log_prior: Float[Array, " classes"]
    log_ratio: Float[Array, "cells_and_missing classes"]
    mean: Float[Array, "classes+1 gaussian_columns"]
    variance: Float[Array, "classes+1 gaussian_columns"]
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


@pytree
class Rule:
    """What estimating needs of a Config, with as much as possible as data."""

    smoothing: Smoothing
    penalty: Real[ArrayLike, ""]
    price_of_a_cut: Real[ArrayLike, ""]
    selection: str | None = static()

    @classmethod
    def of(cls, config: Config) -> Self:
        price = _PRICE_UNDER_WEIGHTS if config.selection == "weights" else 1.0
        smoothing = Smoothing.of(config.estimate, config.alpha)
        return cls(smoothing, config.penalty, price, config.selection)


class _Table(NamedTuple):
    """A column's table of counts, and its margins. An interval counts as a level."""

    counts: Float[Array, "levels classes"]
    of_level: Float[Array, "levels 1"]
    of_class: Float[Array, " classes"]
    total: Float[Array, ""]
    n_seen_levels: Float[Array, ""]
    n_seen_classes: Float[Array, ""]


class _Worth(NamedTuple):
    """What a column's table says of it.

    Attributes:
        occam_factor: Its log Bayes factor, less its gain. Only averaging has it.
    """

    total: Float[Array, "*columns"]
    gain: Float[Array, "*columns"]
    occam_factor: Float[Array, "*columns"] | None


class _Gaussians(NamedTuple):
    mean: Float[Array, "classes_and_pooled columns"]
    variance: Float[Array, "classes_and_pooled columns"]
    gain: Float[Array, " columns"]


def estimate(
    rule: Rule, layout: Layout, statistics: Statistics, intervals: Int[Array, " cells"]
) -> Model:
    """The model of these counts, whose bins are merged into these intervals."""
    of_column = partial(_estimate_column, rule, layout)
    log_ratio, worth = layout.by_column(of_column, statistics.cells, intervals)
    gaussians = _fit_gaussians(statistics.moments)
    gain = layout.with_gaussian(worth.gain, gaussians.gain)
    if rule.selection is None:
        merit = jnp.full_like(gain, jnp.inf)
    elif worth.occam_factor is None:
        merit = gain
    else:
        merit = gain + worth.occam_factor

    classes = statistics.classes
    previous = lax.pad(intervals, np.int32(-1), [(1, -1, 0)])
    model = Model(
        layout=layout,
        statistics=statistics,
        log_prior=log_probability(smoothed(classes, classes.sum(), len(classes), 0.0)),
        log_ratio=log_ratio,
        starts=(intervals != previous) | (layout.traced_within_column() == 0),
        mean=gaussians.mean,
        variance=gaussians.variance,
        mutual_information=ratio(gain, worth.total),
        gain=gain,
        merit=jnp.where(layout.levels == NO_COLUMN, -jnp.inf, merit),
        inclusion=jnp.ones_like(gain),
        averaged=rule.selection == "average",
        weighted=rule.selection == "weights",
    )
    return select(model, rule.penalty)


def select(model: Selectable, penalty: Real[ArrayLike, ""]) -> Selectable:
    """The model with the columns that are worth `penalty`. Weights do not depend on it."""
    if model.weighted:
        return model
    inclusion = jax.nn.sigmoid(model.merit - penalty) if model.averaged else model.merit > penalty
    return replace(model, inclusion=inclusion.astype(model.merit.dtype))


def _estimate_column(
    rule: Rule,
    layout: Layout,
    column: Int[Array, ""],
    counts: Float[Array, "classes cells"],
    interval: Int[Array, " cells"],
) -> tuple[Float[Array, "cells classes"], _Worth]:
    """The log ratio of each of a column's cells, and what the column is worth."""
    merged = counts.T
    if layout.grid is not None:
        merged = jnp.zeros_like(merged).at[interval].add(merged, **IN_BOUNDS)
    table = _with_margins(merged)
    occam_factor = None
    if rule.selection == "average":
        occam_factor = _occam_factor(table, rule.smoothing.alpha)
        if layout.grid is None:
            is_gaussian = at(layout.levels, column) == 0
            occam_factor = jnp.where(is_gaussian, _occam_factor_by_bic(table), occam_factor)
    log_ratio = take(_log_ratio(table, rule.smoothing.added), interval)
    return log_ratio, _Worth(table.total, _gain(table), occam_factor)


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


def _gain(table: _Table) -> Float[Array, ""]:
    """N · I(X; Y); exactly 0 for a column with one level, or with values in one class."""
    if_independent = table.of_level * ratio(table.of_class, table.total)
    gain = deviance(table.counts, if_independent).sum()
    return jnp.where((table.n_seen_levels > 1) & (table.n_seen_classes > 1), gain, 0)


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


def _fit_gaussians(moments: Annotated[Moments, "classes columns"]) -> _Gaussians:
    """A class without values, or of a constant column, gets the pooled mean and variance."""
    n_classes, n_columns = moments.mean.shape
    if not n_columns:  # which spares tracing the rest
        nothing = jnp.zeros((n_classes + 1, 0), real())
        return _Gaussians(nothing, nothing, nothing[0])
    overall = pooled(moments)
    varies = overall.variance > 0
    overall_variance = jnp.where(varies, overall.variance, 1)

    has_own = (moments.weight > 0) & varies
    own_variance = jnp.maximum(moments.variance, VARIANCE_FLOOR * overall_variance)
    mean = jnp.where(has_own, moments.mean, overall.mean)
    variance = jnp.where(has_own, own_variance, overall_variance)

    log_narrowing = jnp.log(overall_variance / variance)
    twice_the_gain = moments.weight * (log_narrowing + 1) - moments.scatter / variance
    gain = jnp.where(has_own, twice_the_gain, 0).sum(0) / 2
    return _Gaussians(
        mean=jnp.vstack([mean, overall.mean]),
        variance=jnp.vstack([variance, overall_variance]),
        gain=jnp.maximum(gain, 0),
    )
