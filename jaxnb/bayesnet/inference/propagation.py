"""Loopy belief propagation, which guesses what the evidence says of each variable.

It is exact on a tree, and elsewhere only a guess, which `sampling` draws from and then corrects. A
table and each of its variables exchange a message, with a slot for each state. All are in logs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.bayesnet.graph import Graph, ancestral_order, families_of
from jaxnb.bayesnet.inference.circuit import NEVER
from jaxnb.bayesnet.network import strides_of, table_starts
from jaxnb.core.host import as_jax
from jaxnb.kernels.gathers import IN_BOUNDS, take
from jaxnb.kernels.loops import fold_chunks
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.scans import running_sum

_ROUNDS = 16
_FLOOR = -40.0  # of a message, so that taking it out of a sum again loses no precision
_CELLS_AT_ONCE = 2**9


class Links(NamedTuple):
    """What links tables and variables. A table ranks its members from the last to be sampled.

    Attributes:
        slots: Each cell's slot in the message of each member. Slot 0 is for padding.
        summed: The cell that it becomes once the members of lower rank are summed out.
        message: Which one each slot belongs to.
        state: Each slot's place among all variables' states.
        child: Of each edge, in the order of their parents.
        rank: Of its parent, in that child's table.
        first_edge: Of each parent; and last, the number of edges.
        n_cells: How many are not padding.
    """

    slots: Int[Array, "largest_family cells"]
    summed: Int[Array, "largest_family cells"]
    message: Int[Array, " slots"]
    state: Int[Array, " slots"]
    child: Int[Array, " edges"]
    rank: Int[Array, " edges"]
    first_edge: Int[Array, " bounds"]
    n_cells: Int[ArrayLike, ""]

    @classmethod
    def of(cls, graph: Graph) -> "Links":
        """In NumPy arrays, for sampling in ancestral order."""
        turn = np.argsort(ancestral_order(graph.parents, graph.parents))
        families = families_of(graph)
        starts = table_starts(graph)
        first_state = np.cumsum((0, *graph.n_states))
        slots = np.zeros((max(map(len, families)), starts[-1]), np.int32)
        summed = np.zeros_like(slots)
        message = [0]
        state = [0]
        edges = []
        for child, family in enumerate(families):
            cells = np.arange(starts[child], starts[child + 1])
            strides = strides_of(graph.shapes[child])
            left = cells
            for rank, axis in enumerate(np.argsort(-turn[list(family)])):
                member = family[axis]
                digit = (cells - starts[child]) // strides[axis] % graph.n_states[member]
                slots[rank, cells] = len(state) + digit
                summed[rank, cells] = left
                left = left - digit * strides[axis]
                message += [message[-1] + 1] * graph.n_states[member]
                state += range(first_state[member], first_state[member + 1])
                edges += [(member, child, rank)] if rank else []
        last = (len(families), 0, 0)  # so that no array is empty
        parent, *of_edges = np.array([*sorted(edges), last]).T
        first_edge = parent.searchsorted(np.arange(len(families) + 1))
        arrays = (slots, summed, message, state, *of_edges, first_edge, starts[-1])
        return cls(*(as_jax(np.asarray(array, np.int32)) for array in arrays))


def messages(links: Links, logs: Float[Array, " cells"]) -> Float[Array, "largest_family cells"]:
    """What each table expects of the evidence, once its members from each rank on have states.

    The others are in state 0 in that cell, and are summed out under their messages. `logs` are
    those of the tables, times their own variables' evidence vectors.
    """
    incoming = take(_messages_to_tables(links, logs), links.slots)
    terms = logs + running_sum(incoming) - incoming
    place = links.summed + len(logs) * jnp.arange(len(terms))[:, None]
    top = jnp.full(terms.size, NEVER, logs.dtype).at[place].max(terms, **IN_BOUNDS)
    sums = jnp.zeros_like(top).at[place].add(jnp.exp(terms - take(top, place)), **IN_BOUNDS)
    return jnp.maximum(top + jnp.log(sums), NEVER).reshape(terms.shape)


def _messages_to_tables(links: Links, logs: Float[Array, " cells"]) -> Float[Array, " slots"]:
    n_slots = len(links.state)
    is_slot = links.message > 0

    def to_tables(to_variables: Float[Array, " slots"]) -> Float[Array, " slots"]:
        beliefs = jax.ops.segment_sum(to_variables, links.state, n_slots)
        return scaled(take(beliefs, links.state) - to_variables)

    def scaled(messages: Float[Array, " slots"]) -> Float[Array, " slots"]:
        top = take(jax.ops.segment_max(messages, links.message, n_slots), links.message)
        return jnp.where(is_slot, jnp.maximum(messages - top, _FLOOR), 0)

    def one_round(
        _: Int[Array, ""], to_variables: Float[Array, " slots"]
    ) -> Float[Array, " slots"]:
        incoming = to_tables(to_variables)

        def add(sums: Float[Array, " slots"], start: Int[Array, ""], size: int) -> Array:
            slots = lax.dynamic_slice_in_dim(links.slots, start, size, 1)
            of_members = take(incoming, slots)
            of_cell = lax.dynamic_slice_in_dim(logs, start, size) + of_members.sum(0)
            return sums.at[slots].add(jnp.exp(of_cell - of_members), **IN_BOUNDS)

        nothing = jnp.zeros_like(to_variables)
        sums = fold_chunks(add, nothing, len(logs), _chunk_for(len(logs)), links.n_cells)
        return scaled(jnp.maximum(jnp.log(sums), NEVER))

    to_variables = lax.fori_loop(0, _ROUNDS, one_round, jnp.zeros(n_slots, logs.dtype))
    return to_tables(to_variables)


def _chunk_for(n_cells: int) -> int:
    """A chunk size that divides the cells, since none may be added twice."""
    chunk = at_once(_CELLS_AT_ONCE)
    return n_cells if n_cells % chunk else chunk
