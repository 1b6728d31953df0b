"""Scoring every variable as one more parent of a child, or one fewer.

Each candidate has a table, in which a row's cell is a number in mixed radix: a digit for the child,
one for each parent, and one for the candidate if it is not yet a parent. Most tables are small, so
a few at a time lie end to end, where they stay in the cache.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.bayesnet.structure.edges import Observations, ScoreGain
from jaxnb.core.arithmetic import ratio
from jaxnb.core.statistics.information import deviance
from jaxnb.kernels.gathers import DROP, IN_BOUNDS, own_kernel, take
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.platform import at_once, by_platform
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import small_cumsum, total

_CANDIDATES_AT_ONCE = 8
_CELLS_AT_ONCE = 2**8
_ROWS_AT_ONCE = 2**11
_FULL_TABLES_AT_ONCE = 2
_NOWHERE = 2**29  # a cell beyond all tables, even if two are added


class _Candidates(NamedTuple):
    """The variables that could be a child's parents.

    Attributes:
        stride: Of the candidate's digit.
        added_stride: The same, but 0 for a parent, whose digit is among the family's.
        n_cells: Of its table; 0 if that would be too large.
    """

    n_states: Int[Array, " candidates"]
    stride: Int[Array, " candidates"]
    added_stride: Int[Array, " candidates"]
    n_cells: Int[Array, " candidates"]


class _Scored(NamedTuple):
    """For the first `n_done` candidates: the gain, and the weight of the rows it is counted on."""

    scores: Float[Array, "2 variables"]
    n_done: Int[Array, ""]


def score_gains_of_parents(
    rows: Observations,
    child: Int[Array, ""],
    is_parent: Bool[Array, " variables"],
    n_variables: Int[ArrayLike, ""],
    n_rows: Int[ArrayLike, ""],
    table_size: int,
) -> ScoreGain:
    """The score gain of each variable as a parent of `child`, beside its other parents.

    The gain is −∞ if the table would be too large.
    """
    n_states = rows.n_states
    child_states = n_states[child]
    variable = jnp.arange(len(n_states))

    # The products are in floats, which cannot wrap round.
    radix = jnp.where(is_parent, n_states, 1).astype(real())
    family_cells = child_states * radix.prod()
    stride = jnp.where(is_parent, child_states * jnp.cumprod(radix) / radix, family_cells)
    stride = jnp.minimum(stride, table_size).round().astype(jnp.int32)
    n_cells = family_cells * jnp.where(is_parent, 1, n_states)
    fits = (n_cells <= table_size) & (variable < n_variables)
    n_used = jnp.where(fits, n_cells, 0).astype(jnp.int32)
    candidates = _Candidates(n_states, stride, jnp.where(is_parent, 0, stride), n_used)

    family_stride = jnp.where(variable == child, 1, jnp.where(is_parent, stride, 0))
    of_family = _family_cells(rows.states, family_stride, table_size)
    gain, counted = _scores(
        rows, of_family, candidates, child_states, n_variables, n_rows, table_size
    )

    states_of_others = n_cells / (child_states * n_states)
    n_parameters = states_of_others * (child_states - 1) * (n_states - 1)
    return ScoreGain.of(jnp.where(fits, gain, -jnp.inf), counted, jnp.where(fits, n_parameters, 0))


def _family_cells(
    states: Int[Array, "variables rows"], stride: Int[Array, " variables"], table_size: int
) -> Int[Array, " rows"]:
    """Each row's cell in the table of the child and its parents, whose strides are not 0."""

    def digits(variable: Int[Array, "*some"]) -> Int[Array, "*some rows"]:
        state = take(states, variable)
        return jnp.where(
            state < 0,
            table_size,
            jnp.minimum(state * take(stride, variable)[..., None], table_size),
        )

    def one_by_one() -> Int[Array, " rows"]:
        member = jnp.argsort(stride == 0)
        nothing = jnp.zeros_like(states[0])
        return lax.fori_loop(
            0, (stride > 0).sum(), lambda i, cell: cell + digits(member[i]), nothing
        )

    def all_at_once() -> Int[Array, " rows"]:
        return jnp.where(stride[:, None] > 0, digits(jnp.arange(len(stride))), 0).sum(0, jnp.int32)

    cell = by_platform(cpu=one_by_one, accelerator=all_at_once)
    return jnp.where(cell < table_size, cell, _NOWHERE)


def _scores(
    rows: Observations,
    of_family: Int[Array, " rows"],
    candidates: _Candidates,
    child_states: Int[Array, ""],
    n_variables: Int[ArrayLike, ""],
    n_rows: Int[ArrayLike, ""],
    table_size: int,
) -> Float[Array, "2 variables"]:
    size = min(at_once(_CANDIDATES_AT_ONCE), len(rows.n_states))
    part = at_once(_CELLS_AT_ONCE)
    capacity = math.ceil(min(at_once(_FULL_TABLES_AT_ONCE), size) * table_size / part) * part

    row = jnp.arange(len(of_family), dtype=jnp.int32)

    def score_some(so_far: _Scored) -> _Scored:
        first = jnp.minimum(so_far.n_done, len(rows.n_states) - size)
        some = jax.tree.map(lambda array: lax.dynamic_slice_in_dim(array, first, size), candidates)
        is_new = first + jnp.arange(size) >= so_far.n_done
        is_taken = is_new & (small_cumsum(some.n_cells * is_new) <= capacity)
        some = some._replace(n_cells=some.n_cells * is_taken)
        start = jnp.where(some.n_cells > 0, small_cumsum(some.n_cells) - some.n_cells, _NOWHERE)

        def count_chunk(
            weight: Float[Array, " chunk"], row: Int[Array, " chunk"]
        ) -> Float[Array, " capacity"]:
            def cells(row: Int[Array, " chunk"]) -> tuple[Array, Array]:
                state = lax.dynamic_slice(rows.states, (first, row[0]), (size, len(row)))
                cell = lax.dynamic_slice_in_dim(of_family, row[0], len(row)) + start[:, None]
                cell = jnp.where(state < 0, capacity, cell + state * some.added_stride[:, None])
                return cell, jnp.broadcast_to(weight, cell.shape)

            cell, amount = own_kernel(cells, row)
            return jnp.zeros(capacity, real()).at[cell].add(amount, **DROP)

        counts = sum_chunks(
            count_chunk, rows.weight, row, chunk=at_once(_ROWS_AT_ONCE), n_used=n_rows
        )
        found = _conditional_gains(counts, some, child_states)
        scores = lax.dynamic_slice_in_dim(so_far.scores, first, size, 1) + found
        return _Scored(
            scores=lax.dynamic_update_slice_in_dim(so_far.scores, scores, first, 1),
            n_done=so_far.n_done + is_taken.sum(dtype=jnp.int32),
        )

    nothing = _Scored(jnp.zeros((2, len(rows.n_states)), real()), jnp.int32(0))
    return lax.while_loop(lambda so_far: so_far.n_done < n_variables, score_some, nothing).scores


def _conditional_gains(
    counts: Float[Array, " capacity"], candidates: _Candidates, child_states: Int[Array, ""]
) -> Float[Array, "2 candidates"]:
    """N · I(child; candidate | the other parents), and N. Only the cells in use are read."""
    size = at_once(_CELLS_AT_ONCE)
    ends = small_cumsum(candidates.n_cells)
    starts = ends - candidates.n_cells

    def owners(number: Int[Array, ""]) -> Bool[Array, "candidates part"]:
        place = number * size + jnp.arange(size, dtype=jnp.int32)
        return (starts[:, None] <= place) & (place < ends[:, None])

    def places(number: Int[Array, ""]) -> Int[Array, "3 part"]:
        """Where each cell of a part goes with the candidate, the child or both summed out."""

        def own(values: Int[Array, " candidates"]) -> Int[Array, " part"]:
            return total(jnp.where(owners(number), values[:, None], 0))

        place = number * size + jnp.arange(size, dtype=jnp.int32)
        cell = place - own(starts)
        stride = jnp.maximum(own(candidates.stride), 1)
        candidate_digit = stride * _digit(cell, stride, jnp.maximum(own(candidates.n_states), 1))
        child_digit = _digit(cell, jnp.int32(1), child_states)
        margin = jnp.arange(3, dtype=jnp.int32)[:, None]
        digits = (margin != 1) * candidate_digit + (margin != 0) * child_digit
        return margin * len(counts) + place - digits

    def add(number: Int[Array, ""], margins: Float[Array, " all"]) -> Float[Array, " all"]:
        some = lax.dynamic_slice_in_dim(counts, number * size, size)
        return margins.at[own_kernel(places, number)].add(some, **IN_BOUNDS)

    def score(number: Int[Array, ""], sums: Float[Array, "2 each"]) -> Float[Array, "2 each"]:
        some = lax.dynamic_slice_in_dim(counts, number * size, size)
        of_child, of_candidate, of_others = own_kernel(
            partial(take, margins), own_kernel(places, number)
        )
        gain = deviance(some, of_child * ratio(of_candidate, of_others))
        return sums + jnp.where(owners(number), jnp.stack([gain, some])[:, None], 0).sum(2)

    n_parts = (ends[-1] + size - 1) // size
    margins = lax.fori_loop(0, n_parts, add, jnp.zeros(3 * len(counts), counts.dtype))
    return lax.fori_loop(0, n_parts, score, jnp.zeros((2, len(ends)), counts.dtype))


def _digit(
    number: Int[Array, " part"], stride: Int[Array, "..."], radix: Int[Array, "..."]
) -> Int[Array, " part"]:
    """number // stride % radix, by floats, which unlike integers are divided many at a time."""

    def quotient(divisor: Int[Array, "..."]) -> Int[Array, " part"]:
        return ((number.astype(jnp.float32) + 0.5) / divisor.astype(jnp.float32)).astype(jnp.int32)

    return quotient(stride) - radix * quotient(stride * radix)
