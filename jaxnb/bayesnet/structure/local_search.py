"""Local search for a network's edges: hill climbing, and tabu search.

A search has rounds. Each makes the best move that is not tabu, until so many in a row have found no
better graph. Hill climbing is one round without patience. Tabu search goes on downhill, and in some
rounds lowers the penalty: a denser graph has more edges that can be reversed for free, after which
others become needless. A round with a high penalty then clears the weak ones away.

An edge is *covered* if its two ends have the same other parents. Reversing it changes no
independence, and so no score, but may open the way to a better graph. So before a search goes
downhill or gives up, it crosses that plateau, always turning the edge that has waited longest.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.structure.edges import ROUNDING_ERROR, Observations, ScoreGain
from jaxnb.bayesnet.structure.moves import (
    ADD,
    REVERSE,
    Constraints,
    allowed_moves,
    are_covered,
    gains_of_moves,
)
from jaxnb.bayesnet.structure.parent_gains import score_gains_of_parents
from jaxnb.core.host import as_jax
from jaxnb.core.pytree import pytree, static
from jaxnb.core.solver import Solver
from jaxnb.kernels.precision import as_real, real

_RELATIVE_ROUNDING_ERROR = 1e-5
# With missing values, moves are scored on different rows and could go round in a circle.
_MOST_MOVES_PER_VARIABLE = 100
_REMEMBERED = 8  # sets of parents, for each child
_MOST_ROUNDS = 10
_TURNS_OF_A_COVERED_EDGE = 6  # on a plateau; three variables have so many orders


class Method(NamedTuple):
    """The rounds of a search. They are data, so all methods share a program.

    Attributes:
        factors: On the penalty, in each round.
        patience: How many moves in a row may find nothing better, in each round.
        tenure: For so many moves after one, the same pair of variables is tabu.
    """

    factors: Float[Array, " rounds"]
    patience: Int[Array, " rounds"]
    n_rounds: Int[ArrayLike, ""]
    tenure: Int[ArrayLike, ""]

    @classmethod
    def of(cls, factors: list[float], patience: list[int], tenure: int) -> "Method":
        all_factors = as_jax(np.resize(factors, _MOST_ROUNDS).astype(np.float32))
        all_patience = as_jax(np.resize(patience, _MOST_ROUNDS).astype(np.int32))
        return cls(all_factors, all_patience, len(factors), tenure)


METHODS = {
    "hill-climb": Method.of(factors=[1], patience=[0], tenure=0),
    "tabu": Method.of(factors=[1, 0.25, 4] * 3 + [1], patience=[20, 5, 0] * 3 + [20], tenure=20),
}


@pytree
class StructureSearch:
    """What a search is given.

    Attributes:
        n_variables: How many are not padding. A padded variable has one state.
        n_rows: How many are not padding.
        start: The first graph.
        table_size: No edge is added that makes a table of more cells.
    """

    rows: Observations
    penalty: Real[ArrayLike, ""]
    limits: Constraints
    method: Method
    n_variables: Int[ArrayLike, ""]
    n_rows: Int[ArrayLike, ""]
    start: Bool[Array, "children parents"]
    table_size: int = static()


class _Memory(NamedTuple):
    """A cache of the score gains under each child's latest parent sets, which tabu revisits."""

    parents: Bool[Array, "children remembered parents"]
    score_gain: Float[Array, "children remembered 2 parents"]
    n_seen: Int[Array, " children"]


class _Walk(NamedTuple):
    """The current graph of a search, the best one so far, and the tabu list.

    Attributes:
        below_best: How far its score lies below that of the `best` graph.
        below_top: The same for the best of this round, at this round's penalty.
        moved_at: When each pair was last changed. On a plateau, its time stands still.
        turned_at: When each pair's edge was last reversed on a plateau.
        n_idle: How many moves in a row have found nothing better.
        n_level: How many of the moves since a better graph were on a plateau.
    """

    edges: Bool[Array, "children parents"]
    best: Bool[Array, "children parents"]
    below_best: Float[Array, ""]
    below_top: Float[Array, ""]
    moved_at: Int[Array, "children parents"]
    turned_at: Int[Array, "children parents"]
    n_moves: Int[Array, ""]
    n_idle: Int[Array, ""]
    n_level: Int[Array, ""]
    round: Int[Array, ""]


class Searching(NamedTuple):
    """A search in progress.

    Attributes:
        score_gain: Of each edge, beside the child's other parents.
        stale: Its first `n_stale` are the variables whose gains are out of date.
    """

    walk: _Walk
    score_gain: ScoreGain
    memory: _Memory
    stale: Int[Array, " queue"]
    n_stale: Int[Array, ""]
    is_done: Bool[Array, ""]


def init(search: StructureSearch) -> Searching:
    size = len(search.rows.n_states)
    zero = as_real(0)
    none = jnp.int32(0)
    edges = jnp.asarray(search.start)
    long_ago = jnp.full((size, size), -1 - search.method.tenure, jnp.int32)
    nothing = jnp.zeros((size, size), real())
    return Searching(
        walk=_Walk(edges, edges, zero, zero, long_ago, long_ago, none, none, none, none),
        score_gain=ScoreGain(gain=nothing - jnp.inf, cost=nothing),
        memory=_Memory(
            parents=jnp.ones((size, _REMEMBERED, size), bool),  # no child is its own parent
            score_gain=jnp.zeros((size, _REMEMBERED, 2, size), real()),
            n_seen=jnp.zeros(size, jnp.int32),
        ),
        stale=jnp.arange(size + 1, dtype=jnp.int32),  # at least two long, for a move's ends
        n_stale=jnp.int32(search.n_variables),
        is_done=jnp.bool(False),
    )


def step(search: StructureSearch, state: Searching) -> Searching:
    """Score the parents of one stale variable. After the last, make a move."""
    n_stale = state.n_stale - 1
    child = state.stale[n_stale]
    of_parents, memory = _recalled_or_scored(search, state, child)
    gain, cost = of_parents
    score_gain = ScoreGain(
        state.score_gain.gain.at[child].set(gain), state.score_gain.cost.at[child].set(cost)
    )

    def stay() -> tuple[_Walk, Int[Array, " 2"], Int[Array, ""]]:
        return state.walk, state.stale[:2], n_stale

    walk, ends, n_stale = lax.cond(
        n_stale > 0, stay, partial(_moved, search, state.walk, score_gain)
    )

    method = search.method
    n_variables = as_real(search.n_variables)
    most_moves = _MOST_MOVES_PER_VARIABLE * n_variables * method.n_rounds + method.patience.sum()
    is_done = (walk.round == method.n_rounds) | (walk.n_moves >= most_moves)
    return Searching(walk, score_gain, memory, state.stale.at[:2].set(ends), n_stale, is_done)


def finish(search: StructureSearch, state: Searching) -> Bool[Array, "children parents"]:
    return state.walk.best


SEARCH = Solver(init, step, finish)


def in_own_order(search: StructureSearch) -> tuple[StructureSearch, Int[Array, " variables"]]:
    """With the variables sorted by what they hold, so that their given order breaks no tie.

    Also returns where each has gone.
    """
    states, weight, n_states = search.rows
    checksums = ((states + 1) * (weight > 0) * jnp.arange(1, len(weight) + 1) ** 2).sum(1)
    mean = ((states + 1) * weight).sum(1) / weight.sum()
    is_padding = jnp.arange(len(states)) >= search.n_variables
    order = jnp.lexsort((checksums, mean.round(3), n_states, is_padding))

    def sorted_(edges: Bool[Array, "children parents"]) -> Bool[Array, "children parents"]:
        return jnp.asarray(edges)[order][:, order]

    required, forbidden, max_parents = search.limits
    limits = Constraints(sorted_(required), sorted_(forbidden), max_parents)
    rows = Observations(states[order], weight, n_states[order])
    return replace(search, rows=rows, limits=limits, start=sorted_(search.start)), order.argsort()


def resampled(search: StructureSearch, key: Array, number: Int[ArrayLike, ""]) -> StructureSearch:
    """One resample of Poisson's bootstrap, under which a row of weight 3 is three copies."""
    weight = search.rows.weight
    weight = jax.random.poisson(jax.random.fold_in(key, number), weight).astype(weight.dtype)
    return replace(search, rows=search.rows._replace(weight=weight))


def _recalled_or_scored(
    search: StructureSearch, state: Searching, child: Int[Array, ""]
) -> tuple[Float[Array, "2 parents"], _Memory]:
    """The score gain of each variable as this child's parent, from the cache if it is there."""
    memory = state.memory
    is_parent = state.walk.edges[child]
    matches = (memory.parents[child] == is_parent).all(1)
    is_new = ~matches.any()
    place = jnp.where(is_new, memory.n_seen[child] % _REMEMBERED, matches.argmax())

    def scored() -> Float[Array, "2 parents"]:
        sizes = (search.n_variables, search.n_rows, search.table_size)
        return jnp.stack(score_gains_of_parents(search.rows, child, is_parent, *sizes))

    recalled = memory.score_gain[child, place]
    score_gain = lax.cond(is_new, scored, lambda: recalled)
    memory = _Memory(
        parents=memory.parents.at[child, place].set(is_parent),
        score_gain=memory.score_gain.at[child, place].set(score_gain),
        n_seen=memory.n_seen.at[child].add(is_new),
    )
    return score_gain, memory


def _moved(
    search: StructureSearch, walk: _Walk, score_gain: ScoreGain
) -> tuple[_Walk, Int[Array, " 2"], Int[Array, ""]]:
    """Make the best move, or start the next round. Also returns whose parents changed."""
    method = search.method
    in_this_round = score_gain.net(search.penalty * method.factors[walk.round])
    gains = gains_of_moves(in_this_round)
    of_present_edges = jnp.abs(jnp.where(walk.edges, in_this_round, 0))
    rounding_error = ROUNDING_ERROR + _RELATIVE_ROUNDING_ERROR * of_present_edges
    gains = jnp.where(jnp.abs(gains) > rounding_error, gains, 0)

    # A move that beats the round's best graph is never tabu. A useless edge is never added.
    improves = gains > walk.below_top + rounding_error
    is_free = walk.n_moves - walk.moved_at > method.tenure
    is_patient = walk.n_idle < method.patience[walk.round]
    is_useless = (jnp.arange(3)[:, None, None] == ADD) & (gains <= 0)
    is_wanted = improves | (is_free & is_patient & ~is_useless)
    is_allowed = allowed_moves(search.limits, walk.edges)
    may_turn = is_allowed[REVERSE] & are_covered(walk.edges) & jnp.isfinite(gains[REVERSE])
    is_stuck = ~(is_allowed & improves).any() & (walk.n_idle == 0)
    is_level = is_stuck & (walk.n_level < _TURNS_OF_A_COVERED_EDGE * may_turn.sum())
    longest_waiting = walk.turned_at == jnp.where(may_turn, walk.turned_at, walk.n_moves).min()
    turns = (jnp.arange(3)[:, None, None] == REVERSE) & may_turn & longest_waiting
    gains = jnp.where(is_allowed & is_wanted, gains, -jnp.inf)
    gains = jnp.where(is_level, jnp.where(turns, 0, -jnp.inf), gains)

    # Of moves that only rounding error tells apart, the first is taken.
    top = gains.max()
    is_best = gains >= top - _RELATIVE_ROUNDING_ERROR * jnp.abs(top)
    chosen = move, child, parent = jnp.unravel_index(is_best.argmax(), gains.shape)
    edges = walk.edges.at[child, parent].set(move == ADD).at[parent, child].set(move == REVERSE)
    gain = gains_of_moves(score_gain.net(search.penalty))[chosen]
    below_best = walk.below_best - jnp.where(is_level, 0, gain)
    pair = (child, parent), (parent, child)
    is_record = below_best < -rounding_error[child, parent]
    moved = _Walk(
        edges=edges,
        best=jnp.where(is_record, edges, walk.best),
        below_best=jnp.maximum(below_best, 0),
        below_top=jnp.maximum(walk.below_top - gains[chosen], 0),
        moved_at=jnp.where(is_level, walk.moved_at + 1, walk.moved_at.at[pair].set(walk.n_moves)),
        turned_at=jnp.where(is_level, walk.turned_at.at[pair].set(walk.n_moves), walk.turned_at),
        n_moves=walk.n_moves + 1,
        n_idle=jnp.where(improves[chosen] | is_level, 0, walk.n_idle + 1),
        n_level=jnp.where(is_level, walk.n_level + 1, 0),
        round=walk.round,
    )
    none = jnp.int32(0)
    next_round = walk._replace(
        below_top=as_real(0), n_idle=none, n_level=none, round=walk.round + 1
    )

    can_move = jnp.isfinite(top)
    n_stale = 1 + (can_move & (move == REVERSE))  # the child's parents, and then also the parent's
    ends = jnp.stack([child, parent]).astype(jnp.int32)
    return jax.tree.map(partial(jnp.where, can_move), moved, next_round), ends, jnp.int32(n_stale)
