"""A table's columns as discrete variables with few states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.core.binning.layout import Binned, Layout
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree
from jaxnb.core.statistics.chance import charge_for_levels
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.core.statistics.dirichlet import smoothed
from jaxnb.core.statistics.information import mutual_information
from jaxnb.kernels.gathers import at, take
from jaxnb.kernels.scans import small_cumsum

# A table grows with the square of these.
MOST_INTERVALS = 32
MOST_LEVELS = 64


@pytree
class States:
    """The intervals of each numeric column, and the levels of each nominal one that training saw.

    Past the limits above, neighbouring intervals are joined, and the rarest levels share the last
    state.

    Attributes:
        layout: Which cell stands for which level or bin of which column.
        state_of_cell: Of each cell, and last of a missing value. It is −1 for that, and for an
            unseen level.
        n_states: How many states each column has.
    """

    layout: Layout
    state_of_cell: Int[Array, " cells_and_missing"]
    n_states: Int[Array, " columns"]

    def encode(self, x: Float[Array, "rows columns"]) -> Int[Array, "rows columns"]:
        """Each value's state, or −1 if it is missing. A column with one state is always in it."""
        return self.of_cells(self.layout.rows(x).cells).T

    def of_cells(self, cells: UInt[Array, "rows columns"]) -> Int[Array, "columns rows"]:
        """`encode`, of values whose cells are known, and transposed."""

        def of_column(column: Int[Array, ""]) -> Int[Array, " rows"]:
            state = take(self.state_of_cell, at(cells, column, 1).astype(jnp.int32))
            return jnp.where(at(self.n_states, column) == 1, 0, state)

        return jax.vmap(of_column)(jnp.arange(len(self.n_states), dtype=jnp.int32))


def most_states(n_levels: tuple[int, ...], n_bins: int) -> int:
    """What no column's states can exceed, known without looking at the rows."""
    most_intervals = min(n_bins, MOST_INTERVALS)
    return max(min(levels, MOST_LEVELS) or most_intervals for levels in n_levels)


class Discretised(NamedTuple):
    """The columns' states, the class prior, and the rows in those states."""

    states: States
    prior: Float[Array, " classes"]
    x: Int[Array, "columns rows"]


def discretised(table: Binned, data: Dataset, charges_choices: bool) -> Discretised:
    """All the table's rows, in the states that the rows with weight give.

    If it `charges_choices`, a nominal column that tells no more than chance would has one state,
    as such a numeric column has one interval.
    """
    layout, rows = table
    classes = data.summed(weighted_counts(data.y, data.weight, data.n_classes))
    counts = data.summed(layout.count(rows.cells, data.y, data.weight, data.n_classes))
    states = _states_for(layout, counts, charges_choices)
    prior = smoothed(classes, classes.sum(), len(classes), 0.0)
    return Discretised(states, prior, states.of_cells(rows.cells))


def _states_for(
    layout: Layout, counts: Float[Array, "classes cells"], charges_choices: bool
) -> States:
    """The states of a table's columns."""

    def of_column(
        column: Int[Array, ""],
        counts: Float[Array, "classes cells"],
        interval: Int[Array, " cells"],
    ) -> tuple[Int[Array, " cells"], Int[Array, ""]]:
        n_levels = at(layout.levels, column)
        weight = counts.sum(0)
        is_pooled = jnp.zeros(len(weight), bool)
        if len(weight) > MOST_LEVELS and max(layout.n_levels) > MOST_LEVELS:
            is_pooled = _is_rare(weight) & (n_levels > MOST_LEVELS)
        of_levels = _states_of_levels(weight > 0, is_pooled)
        if charges_choices:
            gain = counts.sum() * mutual_information(counts.T)
            is_noise = gain < charge_for_levels(counts.T)
            of_levels = jnp.where(is_noise, jnp.minimum(of_levels, 0), of_levels)
        state = lax.select(n_levels > 0, of_levels, _states_of_bins(interval))
        return state + 1, jnp.maximum(state.max() + 1, 1)  # so that −1 is 0, as if missing

    states_from_1, n_states = layout.by_column(of_column, counts, layout.intervals(counts))
    return States(layout, states_from_1 - 1, n_states)


def _is_rare(weight: Float[Array, " levels"]) -> Bool[Array, " levels"]:
    rank = jnp.argsort(jnp.argsort(-weight, stable=True))
    return rank >= MOST_LEVELS - 1


def _states_of_levels(
    is_seen: Bool[Array, " levels"], is_pooled: Bool[Array, " levels"]
) -> Int[Array, " levels"]:
    """Number the seen levels. Those that are pooled share the last state."""
    own_state = small_cumsum(is_seen & ~is_pooled) - 1
    return jnp.where(is_seen, jnp.where(is_pooled, MOST_LEVELS - 1, own_state), -1)


def _states_of_bins(interval: Int[Array, " bins"]) -> Int[Array, " bins"]:
    joined = lax.div(interval * MOST_INTERVALS, interval.max() + 1)
    return jnp.minimum(interval, joined)
