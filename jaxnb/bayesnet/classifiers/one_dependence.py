"""Averaged one-dependence estimators (AODE; Webb and others, 2005).

Each observed column p in turn is a parent of all the others, beside the class:
P(y, x) ∝ Σ_p P(y, x_p) Π_i P(x_i | y, x_p). No edges are chosen, so none are chosen wrongly.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import exportable
from jaxnb.core.statistics.dirichlet import log_probability, smoothed
from jaxnb.core.statistics.information import deviance
from jaxnb.kernels.gathers import DROP, at, take
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.scans import small_cumsum

BACKING_OFF = 5  # each P(x_i | y, x_p) gets so many rows that follow P(x_i | y)
_VALUES_AT_ONCE = 2**15


@exportable
class OneDependence(NamedTuple):
    """The tables of every pair of columns, with the states of all columns end to end.

    States beyond the columns' own, of which there is at least one, stand for a missing value.

    Attributes:
        first_state: Where each column's states start.
        log_parent: ln P(y, x_p); −∞ for a missing value, and for a column with a single state.
        log_child: ln P(x_i | y, x_p); 0 for a missing value, and where i is p.
        information: I(X_p; X_i | Y) in nats: how much two columns tell of each other.
    """

    first_state: Int[Array, " columns"]
    log_parent: Float[Array, "states classes"]
    log_child: Float[Array, "states states classes"]
    information: Float[Array, "columns columns"]


def fit_one_dependence(
    x: Int[Array, "columns rows"],
    n_states: Int[Array, " columns"],
    prior: Float[Array, " classes"],
    data: Dataset,
    added: Float[Array, ""],
    capacity: int,
) -> OneDependence:
    """The result is of no use unless `capacity` exceeds the number of all the columns' states."""
    ends = small_cumsum(n_states)
    first_state = ends - n_states
    state = jnp.arange(capacity, dtype=jnp.int32)
    is_member = (first_state[None] <= state[:, None]) & (state[:, None] < ends[None])
    member = is_member.astype(prior.dtype)
    is_state = is_member.any(1)
    column = is_member.argmax(1)
    own_states = take(n_states, column)[:, None]

    def by_column(counts: Float[Array, "others states classes"]) -> Array:
        return jnp.einsum("osc,sj->ojc", counts, member, precision=lax.Precision.HIGHEST)

    pairs = data.summed(_pair_counts(_numbered(x, first_state, capacity), data, capacity))
    singles = jnp.diagonal(pairs).T
    of_class = by_column(singles[None])[0, column]
    naive = smoothed(singles, of_class, own_states.astype(prior.dtype), added)
    of_parent = by_column(pairs)
    present = of_parent[:, column]
    child = (pairs + BACKING_OFF * naive[None]) / (present + BACKING_OFF)
    is_factor = is_state[:, None] & is_state[None] & (column[:, None] != column[None])

    of_pair = by_column(of_parent.swapaxes(0, 1))
    if_independent = present * ratio(present.swapaxes(0, 1), of_pair[column][:, column])
    gain = jnp.where(is_factor, deviance(pairs, if_independent).sum(2), 0)
    gain = by_column(by_column(gain[..., None]).swapaxes(0, 1))[..., 0]
    can_be_parent = is_state[:, None] & (own_states > 1)
    return OneDependence(
        first_state=first_state,
        log_parent=log_probability(jnp.where(can_be_parent, prior[None] * naive, 0)),
        log_child=jnp.where(is_factor[..., None], log_probability(child), 0),
        information=ratio(gain, of_pair.sum(2)),
    )


def averaged_scores(
    model: OneDependence, x: Int[Array, "columns rows"]
) -> Float[Array, "rows classes"]:
    """ln P(y, x), up to a constant for each row; −∞ for a row with no value at all."""
    capacity, n_classes = model.log_parent.shape
    states = _numbered(x, model.first_state, capacity)

    def add_parent(column: Int[Array, ""], scores: Float[Array, "rows classes"]) -> Array:
        parent = at(states, column)
        factors = take(model.log_child, parent[None], states).sum(0)
        return jnp.logaddexp(scores, take(model.log_parent, parent) + factors)

    nothing = jnp.full((x.shape[1], n_classes), -jnp.inf, model.log_parent.dtype)
    return lax.fori_loop(0, len(x), add_parent, nothing)


def _numbered(
    x: Int[Array, "columns rows"], first_state: Int[Array, " columns"], capacity: int
) -> Int[Array, "columns rows"]:
    return jnp.where(x < 0, capacity - 1, jnp.minimum(x + first_state[:, None], capacity - 1))


def _pair_counts(
    states: Int[Array, "columns rows"], data: Dataset, capacity: int
) -> Float[Array, "capacity capacity classes"]:
    """Of this device's rows."""
    n_rows = len(data.y)
    size = min(n_rows, max(1, at_once(_VALUES_AT_ONCE) // len(states)))
    n_cells = capacity * capacity * data.n_classes

    def add_chunk(number: Int[Array, ""], counts: Float[Array, " cells"]) -> Array:
        start = jnp.minimum(number * size, n_rows - size)
        is_new = start + jnp.arange(size) >= number * size
        weight = jnp.where(is_new, lax.dynamic_slice_in_dim(data.weight, start, size), 0)
        some = lax.dynamic_slice_in_dim(states, start, size, axis=1)
        within = some * data.n_classes + lax.dynamic_slice_in_dim(data.y, start, size)[None]

        def add_parent(column: Int[Array, ""], counts: Float[Array, " cells"]) -> Array:
            cell = at(some, column)[None] * (capacity * data.n_classes) + within
            return counts.at[cell].add(weight[None], **DROP)

        return lax.fori_loop(0, len(states), add_parent, counts)

    nothing = jnp.zeros(n_cells, data.weight.dtype)
    counts = lax.fori_loop(0, (n_rows + size - 1) // size, add_chunk, nothing)
    return counts.reshape(capacity, capacity, data.n_classes)
