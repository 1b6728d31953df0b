"""Learning a network's edges by description length.

The score is log-likelihood − penalty · ½ ln N · free parameters, and an edge's worth is what it
adds to that. An edge is scored on the rows that have both its ends and the child's other parents,
so missing values need no imputing.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Integer, Real

from jaxnb.bayesnet.edges import ROUNDING_ERROR, Rows
from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.learning import rows_and_weights
from jaxnb.bayesnet.parent_worth import worth_of_parents
from jaxnb.bayesnet.spanning import spanning_tree
from jaxnb.core.checks import check_integer, check_number
from jaxnb.core.conventions import formula
from jaxnb.core.precision import as_real, real
from jaxnb.core.pytree import pytree, static
from jaxnb.core.schedule import TRACED, Loop, Progress
from jaxnb.core.spelling import spelt

LARGEST_TABLE = 2**13
_RELATIVE_ROUNDING_ERROR = 1e-5
# With missing values, moves are scored on different rows and could go round in a circle.
_MOST_MOVES_PER_VARIABLE = 20
_USUAL_STEPS_PER_VARIABLE = 3

_ADD = 0
_REMOVE = 1
_REVERSE = 2


class Limits(NamedTuple):
    """The edges that hill climbing must keep, those that it must not add, and how many it may."""

    required: Bool[Array, "children parents"]
    forbidden: Bool[Array, "children parents"]
    max_parents: Integer[ArrayLike, ""]

    @classmethod
    def checked(
        cls,
        n_variables: int,
        required: Sequence[Sequence[int]],
        forbidden: Sequence[Sequence[int]],
        max_parents: int | None,
    ) -> "Limits":
        """From pairs (parent, child), in NumPy arrays."""
        if max_parents is None:
            max_parents = n_variables
        check_integer("max_parents", max_parents, 0)
        if set(map(tuple, required)) & set(map(tuple, forbidden)):
            raise ValueError(f"an edge cannot be both {spelt('required')} and {spelt('forbidden')}")
        is_required: Any = _as_matrix(required, n_variables)
        is_forbidden: Any = _as_matrix(forbidden, n_variables)
        return cls(is_required, is_forbidden, int(max_parents))


@pytree
class Search:
    """What hill climbing is given.

    Attributes:
        n_variables: How many are not padding. A padded variable has one state.
        table_size: No edge is added that makes a table of more cells.
    """

    rows: Rows
    penalty: Real[ArrayLike, ""]
    limits: Limits
    n_variables: Int[ArrayLike, ""]
    table_size: int = static()


@formula
def hill_climb(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 1.0,
    required: Sequence[Sequence[int]] = (),
    forbidden: Sequence[Sequence[int]] = (),
    max_parents: int | None = None,
) -> Bool[Array, "parents children"]:
    """Add, remove or reverse the edge that raises the score most, until none does.

    The score is log-likelihood − penalty · ½ ln N · free parameters. No edge is added that makes a
    table of over 8,192 cells. `x`, `weight` and `penalty` may be traced.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        weight: Of each row; by default 1.
        penalty: The factor on the cost of the parameters; 1 is BIC.
        required: Pairs (parent, child) that the search starts from, and keeps.
        forbidden: Pairs (parent, child) that it never adds.
        max_parents: It gives no variable more parents than this; None sets no limit.

    Returns:
        Whether there is an edge, for each parent and child.

    Example:
        Variable 1 copies variable 0, and variable 2 is independent of both:

        >>> x = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
        >>> edges = bayesnet.hill_climb(x, (2, 2, 2), forbidden=[(1, 0)])
        >>> np.argwhere(edges).tolist()
        [[0, 1]]
    """
    check_number("penalty", penalty)
    rows = _checked_rows(Graph.from_edges(n_states, required), x, weight)
    limits = Limits.checked(len(n_states), required, forbidden, max_parents)
    return climb(rows, penalty, *limits, table_size_for(n_states)).T


@formula
def chow_liu(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 0.0,
) -> Bool[Array, "parents children"]:
    """The likeliest tree: the spanning tree with the largest Σ N · I(X_i; X_j).

    It is rooted at variable 0. An edge that does not raise the score is dropped, which leaves a
    forest. `x`, `weight` and `penalty` may be traced.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        weight: Of each row; by default 1.
        penalty: The factor on ½ ln N for each free parameter that an edge adds.

    Returns:
        Whether there is an edge, for each parent and child.

    Example:
        Variable 1 copies variable 0, and variable 2 is independent of both:

        >>> x = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
        >>> np.argwhere(bayesnet.chow_liu(x, (2, 2, 2))).tolist()
        [[0, 1]]
    """
    check_number("penalty", penalty)
    rows = _checked_rows(Graph.from_edges(n_states, ()), x, weight)
    one_class = jnp.zeros_like(rows.x[:, 0])
    tree = spanning_tree(rows, one_class, n_classes=1, width=max(n_states), penalty=penalty)
    return tree.parent == jnp.arange(len(n_states))[:, None]


def table_size_for(n_states: Sequence[int]) -> int:
    """The most cells that hill climbing lets a table have."""
    return min(math.prod(n_states), LARGEST_TABLE)


def _checked_rows(
    graph: Graph, x: Real[ArrayLike, "rows variables"], weight: Real[ArrayLike, " rows"] | None
) -> Rows:
    x, weight = rows_and_weights(graph, x, weight)
    return Rows(x, weight, jnp.array(graph.n_states, jnp.int32))


def _as_matrix(edges: Sequence[Sequence[int]], size: int) -> Bool[np.ndarray, "children parents"]:
    matrix = np.zeros((size, size), bool)
    for parent, child in edges:
        matrix[child, parent] = True
    return matrix


class _Climb(NamedTuple):
    """Hill climbing in progress.

    Attributes:
        edges: The graph so far.
        worth: Of each edge, beside the child's other parents.
        stale: Its first `n_stale` are the variables whose parents changed since `worth` was found.
        n_stale: 0 once no move helps.
        n_moves: How many were made.
    """

    edges: Bool[Array, "children parents"]
    worth: Float[Array, "children parents"]
    stale: Int[Array, " children+1"]
    n_stale: Int[Array, ""]
    n_moves: Int[Array, ""]
    progress: Progress


def _start(search: Search) -> _Climb:
    size = len(search.rows.n_states)
    zero = as_real(0)
    return _Climb(
        edges=jnp.asarray(search.limits.required),
        worth=jnp.full((size, size), -jnp.inf, real()),
        stale=jnp.arange(size + 1, dtype=jnp.int32),  # at least two long, for a move's ends
        n_stale=jnp.int32(search.n_variables),
        n_moves=jnp.int32(0),
        progress=Progress(is_done=jnp.bool(False), work=zero, share=zero),
    )


def _step(search: Search, state: _Climb) -> _Climb:
    """Score the parents of one stale variable. After the last, make the best move."""
    n_stale = state.n_stale - 1
    child = state.stale[n_stale]
    of_parents = worth_of_parents(
        search.rows,
        child,
        state.edges[child],
        search.penalty,
        search.n_variables,
        search.table_size,
    )
    state = state._replace(worth=state.worth.at[child].set(of_parents), n_stale=n_stale)
    state = lax.cond(n_stale > 0, lambda state: state, partial(_moved, search.limits), state)

    n_variables = as_real(search.n_variables)
    work_of_step = n_variables * (len(search.rows.x) + search.table_size)
    work = state.progress.work + work_of_step
    n_usual_steps = _USUAL_STEPS_PER_VARIABLE * n_variables
    progress = Progress(
        is_done=(state.n_stale == 0) | (state.n_moves >= _MOST_MOVES_PER_VARIABLE * n_variables),
        work=work,
        share=jnp.minimum(work / (work_of_step * n_usual_steps), 0.99),
    )
    return state._replace(progress=progress)


def _edges(search: Search, state: _Climb) -> Bool[Array, "children parents"]:
    return state.edges


CLIMB = Loop(_start, _step, _edges)


def climb(
    rows: Rows,
    penalty: Real[ArrayLike, ""],
    required: Bool[ArrayLike, "children parents"],
    forbidden: Bool[ArrayLike, "children parents"],
    max_parents: Integer[ArrayLike, ""],
    table_size: int,
) -> Bool[Array, "children parents"]:
    """`hill_climb`, on matrices that have a row for each child."""
    limits = Limits(jnp.asarray(required), jnp.asarray(forbidden), max_parents)
    return TRACED.loop(CLIMB, Search(rows, penalty, limits, len(rows.n_states), table_size))


def _moved(limits: Limits, state: _Climb) -> _Climb:
    edges = state.edges
    has_room = edges.sum(1, keepdims=True) < limits.max_parents
    may_add = ~edges & ~limits.forbidden & ~jnp.eye(len(edges), dtype=bool) & has_room
    may_remove = edges & ~limits.required
    gains = _gains_of_moves(edges, state.worth, may_add, may_remove)

    # Of moves that only rounding error tells apart, the first is taken.
    is_best = gains >= gains.max() * (1 - _RELATIVE_ROUNDING_ERROR)
    move, child, parent = jnp.unravel_index(is_best.argmax(), gains.shape)
    moved = edges.at[child, parent].set(move == _ADD)
    moved = moved.at[parent, child].set(move == _REVERSE)

    improves = gains.max() > 0
    n_changed = 1 + (move == _REVERSE)  # the child's parents, and then also the parent's
    return state._replace(
        edges=jnp.where(improves, moved, edges),
        stale=state.stale.at[:2].set(jnp.stack([child, parent]).astype(jnp.int32)),
        n_stale=jnp.int32(improves * n_changed),
        n_moves=state.n_moves + 1,
    )


def _gains_of_moves(
    edges: Bool[Array, "children parents"],
    worth: Float[Array, "children parents"],
    may_add: Bool[Array, "children parents"],
    may_remove: Bool[Array, "children parents"],
) -> Float[Array, "3 children parents"]:
    """What each move on each edge adds to the score; −∞ if it makes a cycle or does not help."""
    descends_from = _transitive_closure(edges)
    has_longer_path = (edges.astype(real()) @ descends_from.astype(real())) > 0
    adding = jnp.where(may_add & jnp.isfinite(worth), worth, -jnp.inf)
    removing = jnp.where(may_remove, -worth, -jnp.inf)
    by_move = {
        _ADD: jnp.where(descends_from.T, -jnp.inf, adding),
        _REMOVE: removing,
        _REVERSE: jnp.where(has_longer_path, -jnp.inf, removing + adding.T),
    }
    gains = jnp.stack(list(by_move.values()))
    present_worth = jnp.abs(jnp.where(edges, worth, 0))
    rounding_error = ROUNDING_ERROR + _RELATIVE_ROUNDING_ERROR * present_worth
    return jnp.where(gains > rounding_error, gains, -jnp.inf)


class _Paths(NamedTuple):
    found: Bool[Array, "descendants ancestors"]
    has_grown: Bool[Array, ""]


def _transitive_closure(
    edges: Bool[Array, "children parents"],
) -> Bool[Array, "descendants ancestors"]:
    def double_length(paths: _Paths) -> _Paths:
        matrix = paths.found.astype(real())
        found = paths.found | (matrix @ matrix > 0)
        return _Paths(found, has_grown=(found != paths.found).any())

    start = _Paths(edges, has_grown=jnp.bool(True))
    return lax.while_loop(lambda paths: paths.has_grown, double_length, start).found
