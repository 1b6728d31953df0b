"""Exact thresholds: sweep each node's rows in the order of many numeric columns at once."""

from functools import reduce
from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.kernels.gathers import IN_BOUNDS, flat_index, take
from jaxnb.kernels.loops import apart
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import sum_before_in_segment
from jaxnb.tree.batch import Chunk
from jaxnb.tree.criterion import Term
from jaxnb.tree.splitters.columns import SortedColumns
from jaxnb.tree.splitters.search import Found, Search, bits_to_choose, scores_of

_TOO_FEW_TO_VECTORISE = 8  # lanes


class _Threshold(NamedTuple):
    """One for each lane, between the values `lower` and `upper`."""

    score: Float[Array, " lanes"]
    yes: Float[Array, "statistics lanes"]
    lower: Float[Array, " lanes"]
    upper: Float[Array, " lanes"]


class _Sweep(NamedTuple):
    """What one chunk hands to the next."""

    best: Annotated[_Threshold, "slots"]
    n_thresholds: Float[Array, "slots lanes"]
    statistics_so_far: Float[Array, "statistics lanes"]
    last_value: Float[Array, " lanes"]


def best_thresholds(search: Search, columns: SortedColumns, block: ArrayLike) -> Found:
    criterion = search.criterion
    batch = search.batch.in_block(block)
    first_row = block * batch.n_rows
    n_lanes = columns.values.shape[1]
    every_statistic = jnp.arange(criterion.n_statistics)[:, None]
    present = _present_statistics(search, columns, first_row)
    direction = search.direction_of(take(columns.column, block))

    def values_of(row: Int[Array, "chunk lanes"]) -> Float[Array, "chunk lanes"]:
        return take(columns.values, first_row + row, jnp.arange(n_lanes))

    def statistics_of(chunk: Chunk, row: Array) -> Float[Array, "chunk statistics lanes"]:
        def terms_of(row: Array) -> list:
            return list(criterion.terms(chunk.slot[:, None], row, take(search.data.weight, row)))

        def spread_out(_: Array) -> Array:
            parts = (
                jnp.where(which[:, None] == every_statistic, amount[:, None], 0)
                for which, amount in terms
            )
            return reduce(jnp.add, parts)

        terms = batch.own_kernel(terms_of, row)
        if n_lanes <= _TOO_FEW_TO_VECTORISE and not batch.strides.is_fixed:
            return _scattered(terms, criterion.n_statistics)
        return batch.own_kernel(spread_out, row)

    def sweep(state: _Sweep, chunk: Chunk) -> _Sweep:
        row = batch.lanes(chunk)
        value = batch.own_kernel(values_of, row)
        previous = jnp.concatenate([state.last_value[None], value[:-1]])
        statistics = statistics_of(chunk, row)
        before = sum_before_in_segment(statistics, chunk.within_node, state.statistics_so_far)

        def rises_at(within_node: Array) -> Array:
            """A threshold fits just before each rise. Missing values come last, and never rise."""
            return ((within_node > 0) & (previous < value)).astype(real())

        rises = batch.own_kernel(rises_at, jnp.where(chunk.valid, chunk.within_node, 0)[:, None])
        score = scores_of(criterion, batch, before, take(present, chunk.slot), rises, direction)
        found = _Threshold(score, before, previous, value)
        return _Sweep(
            best=_improved(state.best, found, chunk.slot, search.tolerance[:, None]),
            n_thresholds=state.n_thresholds.at[chunk.slot].add(rises, **IN_BOUNDS),
            statistics_so_far=before[-1] + statistics[-1],
            last_value=value[-1],
        )

    zero = jnp.zeros((search.n_slots, n_lanes), real())
    start = _Sweep(
        best=_Threshold(jnp.full_like(zero, -jnp.inf), jnp.zeros_like(present), zero, zero),
        n_thresholds=zero,
        statistics_so_far=jnp.zeros(present.shape[1:], real()),
        last_value=jnp.zeros(n_lanes, real()),
    )
    swept = batch.stream(sweep, start)
    return Found(
        score=swept.best.score,
        bits=bits_to_choose(swept.n_thresholds),
        yes=swept.best.yes.swapaxes(0, 1),
        present=present.swapaxes(0, 1),
        lower=swept.best.lower,
        upper=swept.best.upper,
    )


def _scattered(terms: list[Term], n_statistics: int) -> Float[Array, "chunk statistics lanes"]:
    size, n_lanes = terms[0].which.shape
    shape = (size, n_statistics, n_lanes)
    statistics = jnp.zeros(size * n_statistics * n_lanes, real())
    for which, amount in terms:
        cell = flat_index(shape, jnp.arange(size)[:, None], which, jnp.arange(n_lanes))
        statistics = statistics.at[cell].add(amount, **IN_BOUNDS)
    return statistics.reshape(shape)


def _present_statistics(
    search: Search, columns: SortedColumns, first_row: ArrayLike
) -> Float[Array, "slots statistics lanes"]:
    """Of the rows that have each column."""
    batch = search.batch.only(columns.has_missing)
    empty = jnp.zeros((*search.statistics.shape, columns.values.shape[1]), real())

    def add(statistics: Array, chunk: Chunk) -> Array:
        row = batch.rows(chunk)
        is_present = chunk.valid[:, None] & ~jnp.isnan(take(columns.values, first_row + row))
        # Summing each chunk apart keeps rounding errors from building up.
        sums = empty
        for which, amount in search.criterion.terms(chunk.slot, row, take(search.data.weight, row)):
            amounts = jnp.where(is_present, amount[:, None], 0)
            sums = sums.at[chunk.slot, which].add(amounts, **IN_BOUNDS)
        return statistics + apart(sums, batch.n_rows)

    return jnp.where(columns.has_missing, batch.add_up(add, empty), search.statistics[..., None])


def _improved(
    best: Annotated[_Threshold, "slots"],
    found: Annotated[_Threshold, "chunk"],
    slot: Int[Array, " chunk"],
    tolerance: Float[Array, "slots 1"],
) -> Annotated[_Threshold, "slots"]:
    """For each node and lane, the first of the chunk's best thresholds if it beats the best yet."""
    size, n_lanes = found.score.shape
    lane = jnp.arange(n_lanes)
    position = jnp.arange(size, dtype=jnp.int32)[:, None]
    every_statistic = jnp.arange(best.yes.shape[1])[:, None]

    top = jnp.full_like(best.score, -jnp.inf).at[slot].max(found.score, **IN_BOUNDS)
    tied = jnp.where(found.score >= take(top - tolerance, slot), position, size - 1)
    first = jnp.full(top.shape, size - 1, jnp.int32).at[slot].min(tied, **IN_BOUNDS)
    is_better = top > best.score + tolerance
    yes = take(found.yes, first[:, None], every_statistic, lane)
    return _Threshold(
        score=jnp.where(is_better, top, best.score),
        yes=jnp.where(is_better[:, None], yes, best.yes),
        lower=jnp.where(is_better, take(found.lower, first, lane), best.lower),
        upper=jnp.where(is_better, take(found.upper, first, lane), best.upper),
    )
