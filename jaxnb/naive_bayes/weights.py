"""A weight for each column: P(y | x) ∝ P(y) Π P(x_i | y)^w_i.

The weights are not negative, and maximise the conditional log-likelihood less Σ w². Columns that
repeat each other then share one weight between them. Each training row is scored by the counts
without it, or a column of many levels would seem to know every label.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.layout import Rows
from jaxnb.core.dataset import Dataset
from jaxnb.core.solver import Solver
from jaxnb.core.statistics.dirichlet import log_probability, pseudo_count
from jaxnb.kernels.gathers import IN_BOUNDS, at, take
from jaxnb.kernels.loops import sum_chunks
from jaxnb.naive_bayes import minimise
from jaxnb.naive_bayes.config import Config, rows_of_variance_prior
from jaxnb.naive_bayes.gaussian import VARIANCE_FLOOR
from jaxnb.naive_bayes.model import Factors, Model
from jaxnb.naive_bayes.scoring import ByColumn, column_term

_LEAST_TERM = -100.0  # so that one impossible row cannot outweigh all the others
_ROUNDING_ERROR = 1e-5  # a column that tells nothing may end with such a weight
_TERMS_AT_ONCE = 2**18


class Problem(NamedTuple):
    """What the weights are fitted to.

    `corrections` turn the term of each row's own class into that of the counts without it.
    """

    model: Model
    rows: Rows
    corrections: Float[Array, "rows columns"]
    data: Dataset


def problem_for(config: Config, model: Model, rows: Rows, data: Dataset) -> Problem:
    layout = model.layout
    added = pseudo_count(config.estimate, config.alpha)

    def margins(
        column: Int[Array, ""],
        counts: Float[Array, "classes cells"],
        starts: Bool[Array, " cells"],
    ) -> tuple[Float[Array, "cells 3 classes"], None]:
        """Of each cell: the two sides of the fraction P(x | y), and its weight in all classes."""
        interval = jnp.maximum(jnp.cumsum(starts, dtype=jnp.int32) - 1, 0)
        merged = jnp.zeros_like(counts.T).at[interval].add(counts.T, **IN_BOUNDS)
        of_level = merged.sum(1, keepdims=True)
        below = merged.sum(0, keepdims=True) + added * (of_level > 0).sum(dtype=merged.dtype)
        parts = jnp.broadcast_arrays(merged + added, below, of_level)
        return take(jnp.stack(parts, axis=1), interval), None

    of_cells, _ = layout.by_column(margins, model.statistics.cells, model.starts)
    cell = rows.cells.astype(jnp.int32)
    above, below, of_level = (take(of_cells, cell, part, data.y[:, None]) for part in range(3))
    own = jnp.minimum(data.weight, 1)[:, None]  # a heavier row stands for several copies
    corrections = log_probability(1 - ratio(own, above))
    corrections -= jnp.log(jnp.where(below > own, 1 - ratio(own, below), 1))
    if len(layout.gaussian):
        gaussian = _gaussian_corrections(
            model, rows.values, data.y, own, rows_of_variance_prior(config)
        )
        corrections = corrections.at[:, layout.gaussian].add(gaussian)

    is_known = of_level > own * (1 + 1e-5)  # without its only row, a level is unseen
    cells = jnp.where(is_known, rows.cells, layout.n_cells).astype(rows.cells.dtype)
    corrections = jnp.where(is_known, corrections, 0)
    return Problem(model, rows._replace(cells=cells), corrections, data)


def _gaussian_corrections(
    model: Model,
    values: Float[Array, "rows gaussian_columns"],
    y: Int[Array, " rows"],
    own: Float[Array, "rows 1"],
    prior_rows: float,
) -> Float[Array, "rows gaussian_columns"]:
    moments = model.statistics.moments
    assert moments is not None and model.mean is not None and model.variance is not None
    weight = take(moments.weight, y)
    variance = take(model.variance, y)
    applies = jnp.isfinite(values) & (weight >= own + 2)
    square = jnp.where(applies, values - take(model.mean, y), 0) ** 2
    stretch = ratio(weight, weight - own)
    scatter = variance * (weight + prior_rows) - stretch * own * square
    without = ratio(scatter, weight + prior_rows - own)
    without = jnp.maximum(without, VARIANCE_FLOOR * model.variance[-1:])
    twice = square / variance - stretch**2 * square / without + jnp.log(variance / without)
    return jnp.where(applies, twice / 2, 0)


def init(problem: Problem) -> minimise.Descent:
    return minimise.from_zero(problem.corrections.shape[1], problem.corrections.dtype)


def step(problem: Problem, state: minimise.Descent) -> minimise.Descent:
    return minimise.step(partial(_evaluated, problem), state)


def finish(problem: Problem, state: minimise.Descent) -> Float[Array, " columns"]:
    weights = state.point.place
    return jnp.where(weights > _ROUNDING_ERROR, weights, 0)


WEIGHTS = Solver(init, step, finish)


def _evaluated(problem: Problem, weights: Float[Array, " columns"]) -> minimise.Point:
    model, rows, corrections, data = problem
    factors = Factors.of(model)
    every_column = jnp.arange(len(weights), dtype=jnp.int32)

    def of_chunk(
        weight: Float[Array, " chunk"],
        y: Int[Array, " chunk"],
        cells: UInt[Array, "chunk columns"],
        values: Float[Array, "chunk gaussian_columns"],
        corrections: Float[Array, "chunk columns"],
    ) -> tuple[Float[Array, ""], Float[Array, "columns 2"]]:
        is_own = y[None] == jnp.arange(data.n_classes)[:, None]

        def term(column: Int[Array, ""]) -> Float[Array, "classes chunk"]:
            terms = column_term(factors, column, ByColumn(cells.T, values.T))
            terms += jnp.where(is_own, at(corrections, column, 1)[None], 0)
            return jnp.maximum(terms, _LEAST_TERM)

        all_terms = jax.vmap(term)(every_column)
        scores = (weights[:, None, None] * all_terms).sum(0)
        logs = jax.nn.log_softmax(model.log_prior[:, None] + scores, axis=0)
        shares = jnp.exp(logs)

        def derivatives(terms: Float[Array, "classes chunk"]) -> Float[Array, " 2"]:
            terms -= (shares * terms).sum(0, keepdims=True)
            slope = -jnp.where(is_own, terms, 0).sum(0)
            return (weight[None] * jnp.stack([slope, (shares * terms**2).sum(0)])).sum(1)

        loss = -(weight * jnp.where(is_own & (weight[None] > 0), logs, 0).sum(0)).sum()
        return loss, jax.vmap(derivatives)(all_terms)

    chunk = max(1, _TERMS_AT_ONCE // (len(weights) * data.n_classes))
    arrays = (data.y, rows.cells, rows.values, corrections)
    sums = sum_chunks(of_chunk, data.weight, *arrays, chunk=chunk)
    loss, derivatives = data.summed(sums)
    slope, curvature = derivatives.T
    return minimise.Point(weights, loss + (weights**2).sum(), slope + 2 * weights, curvature + 2)
