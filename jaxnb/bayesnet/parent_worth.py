"""Scoring every variable as one more parent of a child, or one fewer."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped

from jaxnb.bayesnet.edges import Rows, Worth
from jaxnb.core.arrays import IN_BOUNDS, fold_chunks, ratio, take
from jaxnb.core.counts import count_cells
from jaxnb.core.information import deviance
from jaxnb.core.platform import at_once
from jaxnb.core.precision import real

_CANDIDATES_AT_ONCE = 8
_CELLS_AT_ONCE = 128

_Scores = Float[Array, "2 variables"]  # each candidate's gain, and the weight of its rows


def worth_of_parents(
    rows: Rows,
    child: Int[Array, ""],
    is_parent: Bool[Array, " variables"],
    n_variables: Int[ArrayLike, ""],
    n_rows: Int[ArrayLike, ""],
    table_size: int,
) -> Worth:
    """What each variable is worth as a parent of `child`, beside the others that it has.

    The gain is −∞ if the table would be too large. Each candidate has a table, in which a row's
    cell is a number in mixed radix: a digit for the child, one for each parent, and one for the
    candidate if it is not yet a parent.
    """
    x, weight, n_states = rows
    child_states = n_states[child]

    # The products are in floats, which cannot wrap round.
    radix = jnp.where(is_parent, n_states, 1)
    parent_stride = child_states * jnp.cumprod(radix.astype(real())) / radix
    parent_stride = jnp.minimum(parent_stride, table_size).round().astype(jnp.int32)
    present_cells = child_states * radix.astype(real()).prod()
    candidate_stride = jnp.minimum(present_cells, table_size).astype(jnp.int32)
    stride = jnp.where(is_parent, parent_stride, candidate_stride)
    n_cells = present_cells * jnp.where(is_parent, 1, n_states)
    fits = (n_cells <= table_size) & (jnp.arange(len(n_states)) < n_variables)

    room = math.ceil(table_size / _part_size()) * _part_size()
    child_state = x[:, child]
    of_family = child_state + jnp.where(is_parent, x * stride, 0).sum(1, dtype=jnp.int32)
    has_family = (child_state >= 0) & ((x >= 0) | ~is_parent).all(1)

    def score_some(scores: _Scores, first: Int[Array, ""], size: int) -> _Scores:
        def some(array: Shaped[Array, "*rows variables"]) -> Shaped[Array, "*rows some"]:
            return lax.dynamic_slice_in_dim(array, first, size, array.ndim - 1)

        of_candidate = jnp.where(some(is_parent), 0, some(x) * some(stride))
        cell = of_family[:, None] + of_candidate + jnp.arange(size) * room
        is_counted = has_family[:, None] & (some(x) >= 0) & some(fits)
        cell = jnp.where(is_counted, cell, size * room)
        tables = count_cells(lambda cell: cell, size * room, cell, weight, n_rows).reshape(
            size, room
        )
        n_used = jnp.where(some(fits), some(n_cells), 0).max().astype(jnp.int32)
        gain = _conditional_gains(tables, some(stride), some(n_states), child_states, n_used)
        return lax.dynamic_update_slice_in_dim(scores, jnp.stack([gain, tables.sum(1)]), first, 1)

    nothing = jnp.zeros((2, len(n_states)), real())
    at_a_time = at_once(_CANDIDATES_AT_ONCE)
    gain, counted = fold_chunks(score_some, nothing, len(n_states), at_a_time, n_variables)

    states_of_others = n_cells / (child_states * n_states)
    n_parameters = states_of_others * (child_states - 1) * (n_states - 1)
    return Worth.of(jnp.where(fits, gain, -jnp.inf), counted, jnp.where(fits, n_parameters, 0))


def _conditional_gains(
    tables: Float[Array, "candidates cells"],
    candidate_stride: Int[Array, " candidates"],
    candidate_states: Int[Array, " candidates"],
    child_states: Int[Array, ""],
    n_used: Int[Array, ""],
) -> Float[Array, " candidates"]:
    """N · I(child; candidate | the other parents), from each candidate's table.

    Most tables are far smaller than their room, so they are read in parts, up to `n_used` cells.
    """
    n_candidates, room = tables.shape
    size = _part_size()
    stride = candidate_stride[:, None]
    first_of_margin = room * jnp.arange(3 * n_candidates).reshape(3, n_candidates, 1)

    def part(
        number: Int[Array, ""],
    ) -> tuple[Float[Array, "candidates part"], Int[Array, "3 candidates part"]]:
        """Its counts, and where each goes with the candidate, the child or both summed out."""
        cell = number * size + jnp.arange(size, dtype=jnp.int32)
        candidate_digit = cell // stride % candidate_states[:, None] * stride
        child_digit = jnp.broadcast_to(cell % child_states, candidate_digit.shape)
        digits = jnp.stack([candidate_digit, child_digit, candidate_digit + child_digit])
        counts = lax.dynamic_slice_in_dim(tables, number * size, size, 1)
        return counts, first_of_margin + cell - digits

    def add(number: Int[Array, ""], margins: Float[Array, " all"]) -> Float[Array, " all"]:
        counts, places = part(number)
        return margins.at[places].add(counts, **IN_BOUNDS)

    def score(number: Int[Array, ""], gain: Float[Array, " each"]) -> Float[Array, " each"]:
        counts, places = part(number)
        of_child, of_candidate, of_others = take(margins, places)
        return gain + deviance(counts, of_child * ratio(of_candidate, of_others)).sum(1)

    n_parts = (n_used + size - 1) // size
    margins = lax.fori_loop(0, n_parts, add, jnp.zeros(3 * tables.size, tables.dtype))
    return lax.fori_loop(0, n_parts, score, jnp.zeros(n_candidates, tables.dtype))


def _part_size() -> int:
    return at_once(_CELLS_AT_ONCE)
