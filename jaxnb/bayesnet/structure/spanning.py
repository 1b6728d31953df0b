"""The best tree over the variables, given the class: that of Chow and Liu, and of TAN."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.structure.edges import ROUNDING_ERROR, Rows, Worth
from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.pytree import pytree, static
from jaxnb.core.schedule import TRACED, Loop, Progress
from jaxnb.core.statistics.information import deviance
from jaxnb.kernels.gathers import DROP, at, put
from jaxnb.kernels.loops import map_columns, sum_chunks
from jaxnb.kernels.platform import at_once, on_accelerator
from jaxnb.kernels.precision import as_real, real

_ROWS_AT_ONCE = 2**15
_PADDED_ROWS_AT_ONCE = 2**10


@pytree
class Variables:
    """The rows that a tree is learnt from, with each variable's states side by side.

    Attributes:
        states: −1 for a missing value.
        data: For the rows' classes and weights, and the table's true size.
        width: No variable has more states than this.
    """

    states: Int[Array, "variables rows"]
    n_states: Int[Array, " variables"]
    data: Dataset
    width: int = static()


class Tree(NamedTuple):
    """Each variable's parent, or −1 for a root; and the variables, parents before children."""

    parent: Int[Array, " variables"]
    order: Int[Array, " variables"]


class _Prim(NamedTuple):
    """Which variables have joined the tree, and each other one's best edge from it so far."""

    tree: Tree
    worth: Float[Array, " variables"]
    is_waiting: Bool[Array, " variables"]
    n_joined: Int[Array, ""]
    progress: Progress


def spanning_tree(
    rows: Rows, y: Int[Array, " rows"], n_classes: int, width: int, penalty: Real[ArrayLike, ""]
) -> Tree:
    """Prim's algorithm on N · I(X_i; X_j | Y), less the penalty."""
    no_values: Any = None
    data = Dataset(no_values, y, rows.weight, n_classes, (width,) * len(rows.n_states))
    return TRACED.loop(PRIM, Variables(rows.states, rows.n_states, data, width), penalty)


def pair_counts(
    variables: Variables, child: Int[Array, ""], parent: Int[Array, ""]
) -> Float[Array, "classes states parent_states"]:
    """Of this device's rows. A root's parent, which is −1, is in state 0."""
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
    least = _PADDED_ROWS_AT_ONCE if isinstance(data, Padded) else at_once(_ROWS_AT_ONCE)
    pair = (at(variables.states, child), at(variables.states, parent))
    chunk = max(least, n_cells // 2)
    n_used = extent_of(data).n_rows
    counts = sum_chunks(count_chunk, data.weight, data.y, *pair, chunk=chunk, n_used=n_used)
    return counts.reshape(data.n_classes, width, width)


def _no_edges(variables: Variables, penalty: Real[ArrayLike, ""]) -> _Prim:
    size = len(variables.n_states)
    return _Prim(
        tree=Tree(jnp.full(size, -1, jnp.int32), jnp.zeros(size, jnp.int32)),
        worth=jnp.full(size, ROUNDING_ERROR, real()),
        is_waiting=jnp.arange(size) < extent_of(variables.data).n_columns,
        n_joined=jnp.int32(0),
        progress=Progress(jnp.bool(False), as_real(0), as_real(0)),
    )


def _join_best(variables: Variables, penalty: Real[ArrayLike, ""], state: _Prim) -> _Prim:
    newest = lax.argmax(jnp.where(state.is_waiting, state.worth, -jnp.inf), 0, np.int32)
    is_waiting = state.is_waiting & (np.arange(len(state.worth), dtype=np.int32) != newest)
    varies = (
        variables.n_states > 1
    )  # most columns of noise have one interval, and are worth nothing
    is_wanted = is_waiting & varies & at(varies, newest)
    worth = _worth_of_edges(variables, newest, is_wanted, penalty)
    is_better = is_wanted & (worth > state.worth)
    tree = Tree(
        parent=jnp.where(is_better, newest, state.tree.parent),
        order=put(state.tree.order, state.n_joined, newest),
    )

    data = variables.data
    n_variables = as_real(extent_of(data).n_columns)
    n_joined = state.n_joined + 1
    n_waiting = n_variables - n_joined.astype(real())
    work_of_a_pair = float(len(data.y) + data.n_classes * variables.width**2)
    progress = Progress(
        is_done=n_waiting == 0,
        work=state.progress.work + as_real(is_wanted.sum()) * work_of_a_pair + n_variables,
        share=1 - (n_waiting / n_variables) ** 2,
    )
    return _Prim(tree, jnp.where(is_better, worth, state.worth), is_waiting, n_joined, progress)


def _tree(variables: Variables, penalty: Real[ArrayLike, ""], state: _Prim) -> Tree:
    return state.tree


PRIM = Loop(_no_edges, _join_best, _tree)


def _worth_of_edges(
    variables: Variables,
    parent: Int[Array, ""],
    is_wanted: Bool[Array, " variables"],
    penalty: Real[ArrayLike, ""],
) -> Float[Array, " variables"]:
    """Of the edge from `parent` to each variable that is wanted."""
    data = variables.data
    extent = extent_of(data)

    def gain_and_weight(child: Int[Array, ""]) -> Float[Array, " 2"]:
        table = data.summed(pair_counts(variables, child, parent))
        of_parent = table.sum(1, keepdims=True)
        of_child = table.sum(2, keepdims=True)
        of_class = of_parent.sum(2, keepdims=True)
        if_independent = of_child * ratio(of_parent, of_class)
        return jnp.stack([deviance(table, if_independent).sum(), of_class.sum()])

    def if_wanted(child: Int[Array, ""]) -> Float[Array, " 2"]:
        return lax.cond(at(is_wanted, child), gain_and_weight, lambda _: np.zeros(2, real()), child)

    # One by one, half of the pairs are skipped. All at once, the devices exchange counts once.
    if isinstance(data, Padded) or not (on_accelerator() or data.sharding):
        found = map_columns(if_wanted, len(is_wanted), jnp.int32(extent.n_columns))
    else:
        found = jax.vmap(gain_and_weight)(jnp.arange(len(is_wanted)))
    gain, weight = found.T
    n_free = variables.n_states.astype(real()) - 1
    n_parameters = extent.n_classes * n_free * at(n_free, parent)
    return Worth.of(gain, weight, n_parameters).net(penalty)
