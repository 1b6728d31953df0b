"""Exact thresholds: sweep each node's rows in the order of many numeric columns at once."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Num

from jaxnb.kernels.fixed_point import from_digits, to_digits
from jaxnb.kernels.gathers import IN_BOUNDS, flat_index, take
from jaxnb.kernels.loops import apart
from jaxnb.kernels.precision import real, word
from jaxnb.kernels.scans import exact_sum_before_in_segment, sum_before_in_segment
from jaxnb.tree.batch import Chunk
from jaxnb.tree.counting import histograms_of
from jaxnb.tree.criterion import Terms
from jaxnb.tree.splitters.columns import SortedColumns
from jaxnb.tree.splitters.search import Found, SplitSearch, bits_to_choose, scores_of

_TOO_FEW_TO_VECTORISE = 8  # lanes


class _Threshold(NamedTuple):
    """A threshold for each lane, between the values `lower` and `upper`."""

    score: Float[Array, " lanes"]
    yes: Float[Array, "statistics lanes"]
    lower: Float[Array, " lanes"]
    upper: Float[Array, " lanes"]


class _Sweep(NamedTuple):
    """What one chunk hands to the next."""

    best: Annotated[_Threshold, "slots"]
    n_thresholds: Int[Array, "slots lanes"]
    statistics_so_far: Num[Array, "statistics lanes ..."]
    last_value: Float[Array, " lanes"]


def best_thresholds(search: SplitSearch, columns: SortedColumns, block: ArrayLike) -> Found:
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
        def terms_of(row: Array) -> Terms:
            return criterion.terms(chunk.slot[:, None], row, take(search.data.weight, row))

        def spread_out(_: Array) -> Array:
            if criterion.width > 1:
                return terms.spread_out(criterion.n_statistics).swapaxes(1, 2)
            return jnp.where(terms.run[:, None] == every_statistic, terms.amounts.swapaxes(1, 2), 0)

        terms = batch.own_kernel(terms_of, row)
        if n_lanes <= _TOO_FEW_TO_VECTORISE and not batch.sizes.is_fixed:
            return _scattered(terms, criterion.n_statistics)
        return batch.own_kernel(spread_out, row)

    def sweep(state: _Sweep, chunk: Chunk) -> _Sweep:
        row = batch.lanes(chunk)
        value = batch.own_kernel(values_of, row)
        previous = jnp.concatenate([state.last_value[None], value[:-1]])
        statistics = statistics_of(chunk, row)
        before, so_far = _sums_before(search, statistics, chunk, state.statistics_so_far)

        def rises_at(within_node: Array) -> Array:
            """A threshold fits just before each rise. Missing values come last, and never rise."""
            return ((within_node > 0) & (previous < value)).astype(real())

        rises = batch.own_kernel(rises_at, jnp.where(chunk.valid, chunk.within_node, 0)[:, None])
        score = scores_of(criterion, batch, before, take(present, chunk.slot), rises, direction)
        found = _Threshold(score, before, previous, value)
        return _Sweep(
            best=_improved(state.best, found, chunk.slot, search.tolerance[:, None]),
            n_thresholds=state.n_thresholds.at[chunk.slot].add(
                rises.astype(jnp.int32), **IN_BOUNDS
            ),
            statistics_so_far=so_far,
            last_value=value[-1],
        )

    zero = jnp.zeros((search.n_slots, n_lanes), real())
    no_digits = jnp.zeros((*present.shape[1:], 2), word())
    start = _Sweep(
        best=_Threshold(jnp.full_like(zero, -jnp.inf), jnp.zeros_like(present), zero, zero),
        n_thresholds=jnp.zeros(zero.shape, jnp.int32),
        statistics_so_far=no_digits if batch.sizes.sums_exactly else jnp.zeros_like(present[0]),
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


def _sums_before(
    search: SplitSearch,
    statistics: Float[Array, "chunk statistics lanes"],
    chunk: Chunk,
    so_far: Num[Array, "statistics lanes ..."],
) -> tuple[Float[Array, "chunk statistics lanes"], Num[Array, "statistics lanes ..."]]:
    """The statistics of each row's predecessors in its node; and `so_far` for the next chunk."""
    batch = search.batch
    if not batch.sizes.sums_exactly:
        before = sum_before_in_segment(statistics, chunk.within_node, so_far)
        return before, before[-1] + statistics[-1]
    bound = take(batch.bounds(search.criterion), chunk.slot)[..., None]
    digits = to_digits(statistics, bound, batch.n_rows)
    before = exact_sum_before_in_segment(digits, chunk.within_node, so_far)
    return from_digits(before, bound, batch.n_rows), before[-1] + digits[-1]


def _scattered(terms: Terms, n_statistics: int) -> Float[Array, "chunk statistics lanes"]:
    size, n_lanes, width = terms.amounts.shape
    shape = (size, n_statistics, n_lanes)
    which = terms.run[..., None] * width + jnp.arange(width)
    cell = flat_index(shape, jnp.arange(size)[:, None, None], which, jnp.arange(n_lanes)[:, None])
    statistics = jnp.zeros(size * n_statistics * n_lanes, real())
    return statistics.at[cell].add(terms.amounts, **IN_BOUNDS).reshape(shape)


def _present_statistics(
    search: SplitSearch, columns: SortedColumns, first_row: ArrayLike
) -> Float[Array, "slots statistics lanes"]:
    """The statistics of each node's rows in which each column is not missing."""
    batch = search.batch.only(columns.has_missing)
    empty = jnp.zeros((*search.statistics.shape, columns.values.shape[1]), real())

    def add(statistics: Array, chunk: Chunk) -> Array:
        row = batch.rows(chunk)
        is_present = chunk.valid[:, None] & ~jnp.isnan(take(columns.values, first_row + row))
        run, amounts = search.criterion.terms(chunk.slot, row, take(search.data.weight, row))
        amounts = jnp.where(is_present[:, None], amounts[..., None], 0)
        by_run = empty.reshape(len(empty), -1, *amounts.shape[1:])
        sums = by_run.at[chunk.slot, run].add(amounts, **IN_BOUNDS).reshape(empty.shape)
        # Summing each chunk apart keeps rounding errors from building up.
        return statistics + apart(sums, batch.n_rows)

    def bins_of(_: Array, row: Array) -> list[Array]:
        return [jnp.isnan(take(columns.values, first_row + row)).astype(jnp.int32)]

    if batch.sizes.sums_exactly:
        one_bin = [(1, columns.values.shape[1])]
        (histogram,) = histograms_of(batch, search.criterion, search.data.weight, bins_of, one_bin)
        present = histogram[0].swapaxes(0, 1)
    else:
        present = batch.add_up(add, empty)
    return jnp.where(columns.has_missing, present, search.statistics[..., None])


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
