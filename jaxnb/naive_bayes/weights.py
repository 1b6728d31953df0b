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
from jaxtyping import Float, Int, UInt

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.histograms import Binned
from jaxnb.core.binning.layout import Rows
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.schedule import Loop, Progress, Schedule
from jaxnb.core.statistics.dirichlet import log_probability
from jaxnb.kernels.gathers import IN_BOUNDS, at, take
from jaxnb.kernels.loops import map_columns, sum_chunks, sum_columns
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import as_real, real
from jaxnb.naive_bayes import minimise
from jaxnb.naive_bayes.model import VARIANCE_FLOOR, Factors, Model, Rule
from jaxnb.naive_bayes.scoring import Columns, column_term

_LEAST_TERM = -100.0  # so that one impossible row cannot outweigh all the others
_TERMS_AT_ONCE = 2**18
_PADDED_ROWS_AT_ONCE = 2**8
_USUAL_STEPS = 40


class _Problem(NamedTuple):
    """`corrections` turn the term of each row's own class into that of the counts without it."""

    model: Factors
    rows: Rows
    corrections: Float[Array, "rows columns"]
    data: Dataset


class _State(NamedTuple):
    descent: minimise.Descent
    work: Float[Array, ""]

    @property
    def progress(self) -> Progress:
        n_steps = self.descent.n_steps.astype(real())
        return Progress(self.descent.is_done, self.work, n_steps / (n_steps + _USUAL_STEPS))


def column_weights(
    schedule: Schedule,
    rule: Rule,
    model: Model,
    table: Binned,
    intervals: Int[Array, " cells"],
    data: Dataset,
) -> Float[Array, " columns"]:
    problem = schedule.call(_problem, rule, model, table, intervals, data)
    return schedule.loop(Loop(_no_weights, _improved, _weights), problem)


def _problem(
    rule: Rule, model: Model, table: Binned, intervals: Int[Array, " cells"], data: Dataset
) -> _Problem:
    layout, rows = table
    added = rule.smoothing.added

    def margins(
        column: Int[Array, ""],
        counts: Float[Array, "classes cells"],
        interval: Int[Array, " cells"],
    ) -> tuple[Float[Array, "cells 3 classes"], None]:
        """Of each cell: the two sides of the fraction P(x | y), and its weight in all classes."""
        merged = jnp.zeros_like(counts.T).at[interval].add(counts.T, **IN_BOUNDS)
        of_level = merged.sum(1, keepdims=True)
        below = merged.sum(0, keepdims=True) + added * (of_level > 0).sum(dtype=merged.dtype)
        parts = jnp.broadcast_arrays(merged + added, below, of_level)
        return take(jnp.stack(parts, axis=1), interval), None

    of_cells, _ = layout.by_column(margins, model.statistics.cells, intervals)
    cell = rows.cells.astype(jnp.int32)
    above, below, of_level = (take(of_cells, cell, part, data.y[:, None]) for part in range(3))
    own = jnp.minimum(data.weight, 1)[:, None]  # a heavier row stands for several copies
    corrections = log_probability(1 - ratio(own, above))
    corrections -= jnp.log(jnp.where(below > own, 1 - ratio(own, below), 1))
    if len(layout.gaussian):
        gaussian = _gaussian_corrections(model, rows.values, data.y, own)
        corrections = corrections.at[:, layout.gaussian].add(gaussian)

    is_known = of_level > own * (1 + 1e-5)  # without its only row, a level is unseen
    cells = jnp.where(is_known, rows.cells, layout.n_cells).astype(rows.cells.dtype)
    corrections = jnp.where(is_known, corrections, 0)
    return _Problem(Factors.of(model), rows._replace(cells=cells), corrections, data)


def _gaussian_corrections(
    model: Model,
    values: Float[Array, "rows gaussian_columns"],
    y: Int[Array, " rows"],
    own: Float[Array, "rows 1"],
) -> Float[Array, "rows gaussian_columns"]:
    weight = take(model.statistics.moments.weight, y)
    variance = take(model.variance, y)
    applies = jnp.isfinite(values) & (weight >= own + 2)
    square = jnp.where(applies, values - take(model.mean, y), 0) ** 2
    stretch = ratio(weight, weight - own)
    without = stretch * (variance - ratio(own * square, weight - own))
    without = jnp.maximum(without, VARIANCE_FLOOR * model.variance[-1:])
    twice = square / variance - stretch**2 * square / without + jnp.log(variance / without)
    return jnp.where(applies, twice / 2, 0)


def _no_weights(problem: _Problem) -> _State:
    corrections = problem.corrections
    return _State(minimise.from_zero(corrections.shape[1], corrections.dtype), as_real(0))


def _improved(problem: _Problem, state: _State) -> _State:
    extent = extent_of(problem.data)
    work = as_real(2 * problem.data.n_classes) * extent.n_rows * extent.n_columns
    return _State(minimise.step(partial(_evaluated, problem), state.descent), state.work + work)


def _weights(problem: _Problem, state: _State) -> Float[Array, " columns"]:
    return state.descent.point.place


def _evaluated(problem: _Problem, weights: Float[Array, " columns"]) -> minimise.Point:
    model, rows, corrections, data = problem
    extent = extent_of(data)

    def of_chunk(
        weight: Float[Array, " chunk"],
        y: Int[Array, " chunk"],
        cells: UInt[Array, "chunk columns"],
        values: Float[Array, "chunk gaussian_columns"],
        corrections: Float[Array, "chunk columns"],
    ) -> tuple[Float[Array, ""], Float[Array, "columns 2"]]:
        is_own = y[None] == jnp.arange(data.n_classes)[:, None]

        def term(column: Int[Array, ""]) -> Float[Array, "classes chunk"]:
            terms = column_term(model, column, Columns(cells.T, values.T))
            terms += jnp.where(is_own, at(corrections, column, 1)[None], 0)
            return jnp.maximum(terms, _LEAST_TERM)

        scores = sum_columns(lambda i: at(weights, i) * term(i), extent.n_columns, is_own.shape)
        logs = jax.nn.log_softmax(model.log_prior[:, None] + scores, axis=0)
        shares = jnp.exp(logs)

        def derivatives(column: Int[Array, ""]) -> Float[Array, " 2"]:
            terms = term(column)
            terms -= (shares * terms).sum(0, keepdims=True)
            slope = -jnp.where(is_own, terms, 0).sum(0)
            return (weight[None] * jnp.stack([slope, (shares * terms**2).sum(0)])).sum(1)

        loss = -(weight * jnp.where(is_own & (weight[None] > 0), logs, 0).sum(0)).sum()
        return loss, map_columns(derivatives, len(weights), extent.n_columns)

    chunk = max(1, at_once(_TERMS_AT_ONCE) // (len(weights) * data.n_classes))
    if isinstance(data, Padded):
        chunk = at_once(_PADDED_ROWS_AT_ONCE)
    arrays = (data.y, rows.cells, rows.values, corrections)
    sums = sum_chunks(of_chunk, data.weight, *arrays, chunk=chunk, n_used=extent.n_rows)
    loss, derivatives = data.summed(sums)
    slope, curvature = derivatives.T
    return minimise.Point(weights, loss + (weights**2).sum(), slope + 2 * weights, curvature + 2)
