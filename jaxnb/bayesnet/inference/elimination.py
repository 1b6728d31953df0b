"""Running a table of steps on rows of evidence, with the logs of all the tables end to end.

The rows lie along the last axis of the cells, so that an operand is gathered for all of them at
once. Rows beyond the first `n_used` are skipped.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Shaped

from jaxnb.bayesnet.inference.circuit import CONSTANTS, NEVER, Kind
from jaxnb.bayesnet.inference.steps import Steps
from jaxnb.bayesnet.network import Walk, drawn, walked
from jaxnb.core.arithmetic import ratio
from jaxnb.kernels.gathers import IN_BOUNDS, take
from jaxnb.kernels.loops import fold_chunks, map_chunks
from jaxnb.kernels.platform import at_once, by_platform

T = TypeVar("T")

_Cells = Float[Array, "cells chunk"]
_Results = Float[Array, "width chunk"]
_Operands = list[_Results]
_Answers = tuple[Shaped[Array, "results rows"], Float[Array, " rows"]]  # the second is ln P
_Count = Int[ArrayLike, ""] | None
_Soft = Float[Array, "rows all_states"] | None  # the logs of the likelihoods of soft evidence

_COUNTS_AT_ONCE = 2**7
_CLIP: dict[str, Any] = IN_BOUNDS | {"mode": "clip"}


def log_evidence_of(
    steps: Steps,
    logs: Float[Array, " table_cells"],
    evidence: Int[Array, "rows variables"],
    n_used: _Count = None,
    soft: _Soft = None,
) -> Float[Array, " rows"]:
    """ln P(e) of each row; −∞ if it is impossible."""

    def note(
        log_p: Float[Array, " rows"], cells: _Cells, start: Int[Array, ""]
    ) -> Float[Array, " rows"]:
        return _written(log_p, _log_evidence(steps, cells), start)

    nothing = jnp.zeros(len(evidence), logs.dtype)
    return _fold_rows(note, nothing, steps, logs, evidence, n_used, soft)


def posteriors_of(
    steps: Steps,
    logs: Float[Array, " table_cells"],
    evidence: Int[Array, "rows variables"],
    n_used: _Count = None,
    soft: _Soft = None,
) -> tuple[Float[Array, "all_states rows"], Float[Array, " rows"]]:
    """Every variable's posterior, which is NaN if P(e) is 0; and ln P(e)."""
    variable = steps.variable

    def note(so_far: _Answers, cells: _Cells, start: Int[Array, ""]) -> _Answers:
        log_p = _log_evidence(steps, cells)
        masses = jnp.where(steps.state[:, None] < 0, 0, take(cells, steps.results[1:]))
        # They add up to 1 but for the rounding errors of all the buckets on the way down.
        totals = jnp.zeros((evidence.shape[1], len(log_p)), cells.dtype)
        totals = totals.at[variable].add(masses, **IN_BOUNDS)
        shares = jnp.where(log_p > -jnp.inf, ratio(masses, take(totals, variable)), jnp.nan)
        return _written(so_far[0], shares, start), _written(so_far[1], log_p, start)

    no_shares = jnp.zeros((len(variable), len(evidence)), logs.dtype)
    return _fold_rows(note, (no_shares, no_shares[0]), steps, logs, evidence, n_used, soft)


def explanations_of(
    steps: Steps,
    back: Walk,
    logs: Float[Array, " table_cells"],
    evidence: Int[Array, "rows variables"],
    n_used: _Count = None,
    soft: _Soft = None,
) -> tuple[Int[Array, "variables rows"], Float[Array, " rows"]]:
    """The likeliest states of all variables, and their ln P.

    A maximum takes the place of each sum. Then `back` goes through the buckets from the last, and
    gives each variable its best state beside those already chosen, so ties are broken consistently.
    """

    def best(_: Int[Array, ""], values: Float[Array, "states chunk"]) -> Int[Array, " chunk"]:
        return values.argmax(0).astype(jnp.int32)

    def note(so_far: _Answers, cells: _Cells, start: Int[Array, ""]) -> _Answers:
        row = jnp.arange(cells.shape[1])
        x = walked(back, lambda cell: take(cells, cell, row), best, len(row), beyond=-jnp.inf)
        log_p = _log_evidence(steps, cells)
        return _written(so_far[0], x, start), _written(so_far[1], log_p, start)

    nothing = (jnp.zeros(evidence.T.shape, jnp.int32), jnp.zeros(len(evidence), logs.dtype))
    return _fold_rows(note, nothing, steps, logs, evidence, n_used, soft, _largest)


def samples_of(
    steps: Steps,
    back: Walk,
    key: Array,
    logs: Float[Array, " table_cells"],
    evidence: Int[Array, "rows variables"],
    soft: _Soft = None,
    *,
    n_each: int,
) -> Int[Array, "variables samples"]:
    """`n_each` exact samples given each row; −1 if it is impossible.

    It is the walk of `explanations_of`, which here draws each state in place of taking the best.
    """

    def note(
        so_far: Int[Array, "variables samples"], cells: _Cells, start: Int[Array, ""]
    ) -> Int[Array, "variables samples"]:
        def draw(variable: Int[Array, ""], values: Float[Array, "states some"]) -> Array:
            return drawn(jax.random.fold_in(key, start), variable, jnp.exp(values - values.max(0)))

        row = jnp.arange(cells.shape[1] * n_each) // n_each
        x = walked(back, lambda cell: take(cells, cell, row), draw, len(row), beyond=-jnp.inf)
        is_possible = take(_log_evidence(steps, cells), row) > -jnp.inf
        return _written(so_far, jnp.where(is_possible, x, -1), start * n_each)

    nothing = jnp.zeros((evidence.shape[1], len(evidence) * n_each), jnp.int32)
    return _fold_rows(note, nothing, steps, logs, evidence, None, soft)


class _Sum(NamedTuple):
    """Kahan's sum, since a plain float32 sum of many small chunks would drift."""

    total: Float[Array, "*shape"]
    rounding_error: Float[Array, "*shape"]

    def plus(self, term: Float[Array, "*shape"]) -> "_Sum":
        corrected = term - self.rounding_error
        total = self.total + corrected
        return _Sum(total, (total - self.total) - corrected)


class Point(NamedTuple):
    """What Σ weight · ln P(e) depends on; or its gradient in each of these."""

    logs: Float[Array, " table_cells"]
    soft: _Soft
    weight: Float[Array, " rows"]


class _Expectations(NamedTuple):
    """Of the first `n_seen` rows."""

    counts: _Sum
    posteriors: Float[Array, "all_states rows"] | None
    log_p: Float[Array, " rows"]
    n_seen: Int[Array, ""]


def expectations_of(
    steps: Steps, point: Point, x: Int[Array, "rows variables"], n_used: _Count = None
) -> Point:
    """Σ weight · P(family | row) for each table; weight · P(state | row); and ln P(row).

    The steps' scopes are the families, and then, given soft evidence, each variable. An impossible
    row counts for nothing.
    """
    logs, soft, weight = point
    of_families, of_states = jnp.split(steps.results[1:], [len(logs)])

    def add(so_far: _Expectations, cells: _Cells, start: Int[Array, ""]) -> _Expectations:
        chunk = cells.shape[1]
        log_p = _log_evidence(steps, cells)
        weights = jnp.where(log_p == -jnp.inf, 0, lax.dynamic_slice_in_dim(weight, start, chunk))
        weights *= jnp.where(jnp.isnan(log_p), jnp.nan, 1)
        of_new_rows = jnp.where(start + jnp.arange(chunk) >= so_far.n_seen, weights, 0)
        posteriors = so_far.posteriors
        if posteriors is not None:
            posteriors = _written(posteriors, take(cells, of_states) * weights, start)
        return _Expectations(
            counts=so_far.counts.plus(_weighted_sums(steps, of_families, cells, of_new_rows)),
            posteriors=posteriors,
            log_p=_written(so_far.log_p, log_p, start),
            n_seen=jnp.int32(start + chunk),
        )

    zeros = jnp.zeros_like(logs)
    posteriors = None if soft is None else jnp.zeros_like(soft.T)
    nothing = _Expectations(_Sum(zeros, zeros), posteriors, jnp.zeros_like(weight), jnp.int32(0))
    counts, posteriors, log_p, _ = _fold_rows(add, nothing, steps, logs, x, n_used, soft)
    return Point(counts.total, None if posteriors is None else posteriors.T, log_p)


def _weighted_sums(
    steps: Steps, results: Int[Array, " results"], cells: _Cells, weights: Float[Array, " chunk"]
) -> Float[Array, " results"]:
    """Σ weight · cell over the rows, for the first of the steps' results; 0 for padding."""
    n_used = steps.n_results - 1

    def of_some(some: Int[Array, " some"]) -> Float[Array, " some"]:
        return (take(cells, some) * weights).sum(1)

    sums = map_chunks(of_some, results, at_once(_COUNTS_AT_ONCE), n_used)
    return jnp.where(jnp.arange(len(sums)) < n_used, sums, 0)


def _log_sum(logs: _Operands) -> _Results:
    top = _largest(lax.stop_gradient(logs))
    return top + lax.log(reduce(lax.add, [lax.exp(one - top) for one in logs]))


def _largest(logs: _Operands) -> _Results:
    return reduce(lax.max, logs)


def _added(operands: _Operands) -> _Results:
    return reduce(lax.add, operands)


def _weighed(operands: _Operands) -> _Results:
    """P(variable | the others, e) · P(the others | e)."""
    product, message, of_others, _ = operands
    # Only in the spare cells of a step can the product exceed the message.
    is_possible = (product > NEVER / 2) & (product <= message)
    return lax.exp(jnp.where(is_possible, product - message, NEVER)) * of_others


def _fold_rows(
    read: Callable[[T, _Cells, Int[Array, ""]], T],
    results: T,
    steps: Steps,
    logs: Float[Array, " table_cells"],
    evidence: Int[Array, "rows variables"],
    n_used: _Count,
    soft: _Soft = None,
    sum_out: Callable[[_Operands], _Results] = _log_sum,
) -> T:
    """Fill the cells for each chunk of rows, and call `read(results, cells, its first row)`."""
    if not len(evidence):
        return results

    def of_chunk(state: tuple[_Cells, T], start: Int[Array, ""], size: int) -> tuple[_Cells, T]:
        cells, results = state
        indicators = _log_indicators(steps, lax.dynamic_slice_in_dim(evidence, start, size))
        if soft is not None:
            indicators += jnp.maximum(lax.dynamic_slice_in_dim(soft, start, size).T, NEVER)
        cells = _set_cells(cells, indicators.astype(cells.dtype), steps.first_indicator)
        cells = lax.fori_loop(0, steps.n_steps, partial(_step, steps, sum_out), cells)
        return cells, read(results, cells, start)

    logs = jnp.maximum(logs, NEVER)
    inputs = jnp.concatenate([jnp.array(CONSTANTS, logs.dtype), logs])
    cells = jnp.zeros((steps.n_cells, min(steps.n_rows, len(evidence))), logs.dtype)
    cells = lax.optimization_barrier(cells)  # XLA would pad the inputs instead, a cell at a time
    cells = _set_cells(cells, jnp.broadcast_to(inputs[:, None], (len(inputs), cells.shape[1])), 0)
    return fold_chunks(of_chunk, (cells, results), len(evidence), steps.n_rows, n_used)[1]


def _step(
    steps: Steps, sum_out: Callable[[_Operands], _Results], number: Int[Array, ""], cells: _Cells
) -> _Cells:
    step = lax.dynamic_index_in_dim(steps.table, number, keepdims=False)
    kind, first_offset, first_cell = jnp.unstack(step[:3])
    offsets = lax.dynamic_slice_in_dim(steps.offsets, first_offset, steps.width, axis=1)
    places = step[3:, None] + offsets
    by_kind = {Kind.ADD: _added, Kind.SUM_OUT: sum_out, Kind.WEIGH: _weighed}

    def operands() -> _Operands:
        # The spare cells of a step may point anywhere.
        return [cells.at[one].get(**_CLIP) for one in jnp.unstack(places)]

    def only_its_kind() -> _Results:
        # Inside a branch, the gathers fuse with the arithmetic.
        branches = [lambda combine=combine: combine(operands()) for combine in by_kind.values()]
        return lax.switch(kind, branches)

    def every_kind() -> _Results:  # a branch would cost a GPU a round trip
        gathered = operands()
        return lax.select_n(kind, *(combine(gathered) for combine in by_kind.values()))

    results = by_platform(cpu=only_its_kind, accelerator=every_kind)
    return _set_cells(cells, results, first_cell)


def _log_indicators(
    steps: Steps, evidence: Int[Array, "chunk variables"]
) -> Float[Array, "all_states chunk"]:
    """The logs of the evidence vectors, end to end: ones if unobserved, and else one-hot."""
    observed = take(evidence.T, steps.variable)
    return jnp.where((observed < 0) | (observed == steps.state[:, None]), 0, NEVER)


def _log_evidence(steps: Steps, cells: _Cells) -> Float[Array, " chunk"]:
    log_p = lax.dynamic_index_in_dim(cells, steps.results[0], keepdims=False)
    return jnp.where(log_p < NEVER / 2, -jnp.inf, log_p)  # NaN stays


def _set_cells(
    cells: _Cells, values: Float[Array, "some chunk"], first: Int[ArrayLike, ""]
) -> _Cells:
    return lax.dynamic_update_slice_in_dim(cells, values, first, 0)


def _written(
    whole: Shaped[Array, "*results length"],
    part: Shaped[Array, "*results part"],
    start: Int[Array, ""],
) -> Shaped[Array, "*results length"]:
    return lax.dynamic_update_slice_in_dim(whole, part, start, whole.ndim - 1)
