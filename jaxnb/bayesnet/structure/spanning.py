"""The best tree over the variables, given the class: that of Chow and Liu, and of TAN.

A solver finds the score gain of an edge between every two variables. Prim's algorithm then takes
the spanning tree whose gains, less the penalty, add up to most.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.structure.edges import ROUNDING_ERROR, ScoreGain
from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.solver import Solver
from jaxnb.core.statistics.chance import charge_in_nats, spare_choices
from jaxnb.core.statistics.information import deviance
from jaxnb.kernels.gathers import DROP, at, put
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.platform import on_accelerator, power_within
from jaxnb.kernels.precision import real

_ROWS_AT_ONCE = (2**10, 2**15)  # the least and the most


@pytree
class Variables:
    """The rows that a tree is learnt from, with each variable's states side by side.

    Attributes:
        states: −1 for a missing value.
        data: For the rows' classes and weights, and the table's true size.
        width: No variable has more states than this.
        is_charged: Which variables pay for what their many states gain by chance, if any.
    """

    states: Int[Array, "variables rows"]
    n_states: Int[Array, " variables"]
    data: Dataset
    width: int = static()
    is_charged: Bool[Array, " variables"] | None


class Tree(NamedTuple):
    """Each variable's parent, or −1 for a root; and the variables, parents before children."""

    parent: Int[Array, " variables"]
    order: Int[Array, " variables"]


def pair_counts(
    variables: Variables, child: Int[Array, ""], parent: Int[Array, ""]
) -> Float[Array, "classes states parent_states"]:
    """The counts of class, child and parent over this device's rows.

    A root's parent, which is −1, is in state 0.
    """
    data = variables.data
    width = variables.width
    n_cells = data.n_classes * width**2

    def count_chunk(
        weight: Float[Array, " chunk"],
        y: Int[Array, " chunk"],
        state: Int[Array, " chunk"],
        parent_state: Int[Array, " chunk"],
    ) -> Float[Array, " cells"]:
        parent_state = jnp.where(parent < 0, 0, parent_state)
        cell = (y * width + state) * width + parent_state
        cell = jnp.where((state < 0) | (parent_state < 0), n_cells, cell)
        return jnp.zeros(n_cells, real()).at[cell].add(weight, **DROP)

    # Each chunk makes a table of its own, so it should not have far fewer rows than that has cells.
    least = power_within(len(data.y) // 16, *_ROWS_AT_ONCE)
    pair = (at(variables.states, child), at(variables.states, parent))
    chunk = max(least, n_cells // 2)
    n_used = data.extent.n_rows
    counts = sum_chunks(count_chunk, data.weight, data.y, *pair, chunk=chunk, n_used=n_used)
    return counts.reshape(data.n_classes, width, width)


class Pairing(NamedTuple):
    """The first `n_done` variables have been paired with all later ones."""

    pairs: ScoreGain
    n_done: Int[Array, ""]
    is_done: Bool[Array, ""]


def init(variables: Variables) -> Pairing:
    zeros = jnp.zeros((len(variables.n_states),) * 2, real())
    return Pairing(ScoreGain(zeros, zeros), jnp.int32(0), jnp.bool(False))


def step(variables: Variables, state: Pairing) -> Pairing:
    of_row = _gains_with_later_variables(variables, state.n_done)
    pairs = jax.tree.map(lambda all, one: put(all, state.n_done, one), state.pairs, of_row)
    n_done = state.n_done + 1
    return Pairing(pairs, n_done, n_done >= variables.data.extent.n_columns - 1)


def finish(variables: Variables, state: Pairing) -> ScoreGain:
    """The score gain of an edge between each pair of variables, above the diagonal."""
    return state.pairs


PAIR_GAINS = Solver(init, step, finish)


def _gains_with_later_variables(variables: Variables, first: Int[Array, ""]) -> ScoreGain:
    """N · I(X_i; X_j | Y) for i = `first` and each greater j; 0 for the others."""
    data = variables.data
    variable = jnp.arange(len(variables.n_states), dtype=jnp.int32)
    varies = variables.n_states > 1  # most columns of noise have one interval
    is_wanted = (variable > first) & varies & at(varies, first)

    def gain_and_weight(second: Int[Array, ""]) -> Float[Array, " 2"]:
        table = data.summed(pair_counts(variables, second, first))
        of_first = table.sum(1, keepdims=True)
        of_second = table.sum(2, keepdims=True)
        of_class = of_first.sum(2, keepdims=True)
        if_independent = of_second * ratio(of_first, of_class)
        gain = deviance(table, if_independent).sum()
        if variables.is_charged is not None:
            pair = jnp.stack([first, second])
            n_states = variables.n_states[pair].astype(real())
            spare = jnp.where(
                variables.is_charged[pair], spare_choices(n_states, of_class.sum()), 0
            )
            n_charged = (n_states - 1).prod() - (n_states - 1 - spare).prod()
            gain -= charge_in_nats(if_independent, n_charged / n_states.prod())
        return jnp.stack([gain, of_class.sum()])

    def if_wanted(second: Int[Array, ""]) -> Float[Array, " 2"]:
        return lax.cond(
            at(is_wanted, second), gain_and_weight, lambda _: np.zeros(2, real()), second
        )

    # One by one, half of the pairs are skipped. All at once, the devices exchange counts once.
    if on_accelerator() or data.sharding:
        found = jax.vmap(gain_and_weight)(variable)
    else:
        found = lax.map(if_wanted, variable)
    gain, weight = jnp.where(is_wanted, found.T, 0)
    n_free = variables.n_states.astype(real()) - 1
    n_parameters = jnp.where(is_wanted, data.n_classes * n_free * at(n_free, first), 0)
    return ScoreGain.of(gain, weight, n_parameters)


class _Prim(NamedTuple):
    """Which variables wait to join the tree, and the gain of each one's best edge from it."""

    parent: Int[Array, " variables"]
    gain: Float[Array, " variables"]
    is_waiting: Bool[Array, " variables"]


def spanning_tree(pairs: ScoreGain, penalty: Real[ArrayLike, ""]) -> Tree:
    """Prim's algorithm. A variable that no edge helps starts a tree of its own."""
    size = len(pairs.gain)

    def join_best(state: _Prim, _: None) -> tuple[_Prim, Int[Array, ""]]:
        newest = lax.argmax(jnp.where(state.is_waiting, state.gain, -jnp.inf), 0, np.int32)
        is_waiting = state.is_waiting & (np.arange(size, dtype=np.int32) != newest)
        edges = ScoreGain(*(at(one, newest) + at(one, newest, 1) for one in pairs))
        gain = edges.net(lax.stop_gradient(penalty))
        is_better = is_waiting & (gain > state.gain)
        parent = jnp.where(is_better, newest, state.parent)
        return _Prim(parent, jnp.where(is_better, gain, state.gain), is_waiting), newest

    no_edges = _Prim(
        parent=jnp.full(size, -1, jnp.int32),
        gain=jnp.full(size, ROUNDING_ERROR, real()),
        is_waiting=jnp.ones(size, bool),
    )
    joined, order = lax.scan(join_best, no_edges, length=size)
    return Tree(joined.parent, order)
