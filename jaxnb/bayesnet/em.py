"""Learning the tables from rows with missing values: expectation maximisation.

Where most of the information is missing, EM creeps. So after every two steps it leaps ahead along
their curve (SQUAREM: Varadhan and Roland, 2008), and keeps the leap if the likelihood has not
fallen. It is the tables that tell when to stop: a float32 likelihood stands still long before them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import gmres
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.graph import families_of
from jaxnb.bayesnet.inference.derivatives import expectations
from jaxnb.bayesnet.inference.elimination import Point, expectations_of
from jaxnb.bayesnet.inference.steps import Steps, layout_for
from jaxnb.bayesnet.learning import Distributions, rows_and_weights
from jaxnb.bayesnet.network import Network, end_to_end, log_of, split_tables
from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.options.checks import check_integer
from jaxnb.core.solver import Solver
from jaxnb.core.statistics.dirichlet import check_estimate, pseudo_count
from jaxnb.kernels.precision import as_real, real

_Tables = Float[Array, " cells"]

TOLERANCE = 1e-5
MAX_STEPS = 3000
_MOST_PLAIN_STEPS = 10  # so few are taken without leaps, and differentiated one by one
_LEAPS_TO_SETTLE = 4  # short and long ones alternate, so one alone says little
_GROWTH = 4  # of the longest leap, each time that it is taken
_DEEPEST_FALL = 16  # of an entry in one leap, since EM can hardly leave 0 again
_LEAST_LOG = -100  # in the prior, so that a zero in the first tables cannot swamp the objective


@formula
def expectation_maximization(
    network: Network,
    x: Real[ArrayLike, "rows variables"],
    weight: Real[ArrayLike, " rows"] | None = None,
    estimate: str = "bayes",
    alpha: Real[ArrayLike, ""] = 1.0,
    max_steps: int = MAX_STEPS,
    tolerance: Real[ArrayLike, ""] = TOLERANCE,
) -> tuple[Network, Float[Array, " max_steps"]]:
    """Improve the tables on rows with missing values, by estimating them from expected counts.

    Under MLE the likelihood never falls; with a prior, it is the likelihood times the prior that
    never falls. A row that the network makes impossible is left out. For a hidden variable, `vmap`
    over several starts.

    The gradient of the tables, in `weight` and `alpha`, is that of the maximum itself, so it is 0
    in the start. With `max_steps` of at most 10, all those steps are plain EM, and the gradient is
    theirs.

    Args:
        network: The graph, and the tables to start from.
        x: State numbers, with −1 for a missing value.
        weight: Of each row; by default 1.
        estimate: "bayes", "map" or "mle", as in `fit_tables`.
        alpha: The symmetric Dirichlet prior of each distribution.
        max_steps: The most passes over the rows. Under `jit` it is static.
        tolerance: It stops once twelve steps have moved no entry's square root by more than this.

    Returns:
        The improved Network, and the log-likelihood before each step, followed by NaN. If no NaN
        follows, the steps ran out.

    Example:
        The row that lacks its cause has an effect that only cause 1 is seen to have:

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> x = [[0, 0], [1, 1], [-1, 1]]
        >>> start = bayesnet.fit_tables(graph, x, estimate="mle")
        >>> network, curve = bayesnet.expectation_maximization(start, x, estimate="mle")
        >>> print(np.asarray(network.tables[0]).round(3))
        [0.333 0.667]
    """
    check_estimate(estimate, alpha)
    check_integer("max_steps", max_steps, 1)
    x, weight = rows_and_weights(network.graph, x, weight)
    return _run_em(network, x, weight, pseudo_count(estimate, alpha), tolerance, max_steps)


class Problem(NamedTuple):
    """What EM is given.

    Attributes:
        steps: For the posterior of each family.
        tables: To start from, end to end.
        n_rows: How many rows are not padding.
        added: The prior's pseudo-count.
    """

    steps: Steps
    distributions: Distributions
    tables: _Tables
    x: Int[Array, "rows variables"]
    weight: Float[Array, " rows"]
    n_rows: Int[ArrayLike, ""]
    added: Float[ArrayLike, ""]
    tolerance: Real[ArrayLike, ""]
    max_steps: Int[ArrayLike, ""]


class Improved(NamedTuple):
    """The tables after a step; and before it, ln(likelihood) and ln(likelihood · prior)."""

    tables: _Tables
    log_likelihood: Float[Array, ""]
    objective: Float[Array, ""]


def improved(problem: Problem, tables: _Tables, expect: Callable[[Point], Point]) -> Improved:
    """One step of plain EM."""
    logs = log_of(tables)
    counts, _, log_p = expect(Point(logs, None, problem.weight))
    log_likelihood = (problem.weight * jnp.where(log_p == -jnp.inf, 0, log_p)).sum()
    is_cell = problem.distributions.size > 0
    log_prior = problem.added * jnp.where(is_cell, jnp.maximum(logs, _LEAST_LOG), 0).sum()
    tables = problem.distributions.estimated(counts, problem.added)
    return Improved(tables, log_likelihood, log_likelihood + log_prior)


class Climb(NamedTuple):
    """EM in progress. Of every three steps, the last starts from a leap.

    Attributes:
        best: The latest step that was kept.
        earlier: The tables that the two steps before a leap started from.
        longest: The limit on a leap's length.
        landmark: The tables when it was last asked whether they had settled.
    """

    best: Improved
    earlier: Float[Array, "2 cells"]
    longest: Float[Array, ""]
    landmark: _Tables
    n_steps: Int[Array, ""]
    has_settled: Bool[Array, ""]
    is_done: Bool[Array, ""]


def init(problem: Problem) -> Climb:
    tables = problem.tables
    start = Improved(tables, as_real(0), as_real(-jnp.inf))
    no = jnp.bool(False)
    return Climb(start, jnp.stack([tables, tables]), as_real(1), tables, jnp.int32(0), no, no)


def step(problem: Problem, state: Climb) -> Climb:
    def expect(point: Point) -> Point:
        return expectations_of(problem.steps, point, problem.x, problem.n_rows)

    is_leaping = state.n_steps % 3 == 2
    first, second = state.earlier
    leap, length = _leap(problem.distributions, first, second, state.best.tables, state.longest)
    tried = improved(problem, jnp.where(is_leaping, leap, state.best.tables), expect)

    rounding_error = 4 * np.finfo(real()).eps * jnp.abs(state.best.objective)
    has_fallen = is_leaping & ~(tried.objective >= state.best.objective - rounding_error)
    best = jax.tree.map(partial(jnp.where, has_fallen), state.best, tried)
    longest = jnp.where(is_leaping & (length == state.longest), _GROWTH, 1) * state.longest

    n_steps = state.n_steps + 1
    is_asked = n_steps % (3 * _LEAPS_TO_SETTLE) == 0
    moved = jnp.abs(jnp.sqrt(best.tables) - jnp.sqrt(state.landmark)).max()
    has_settled = is_asked & ~(moved > problem.tolerance)
    return Climb(
        best=best,
        earlier=jnp.stack([state.earlier[1], state.best.tables]),
        longest=jnp.where(has_fallen, jnp.maximum(length / _GROWTH, 1), longest),
        landmark=jnp.where(is_asked, best.tables, state.landmark),
        n_steps=n_steps,
        has_settled=has_settled,
        is_done=has_settled | (n_steps >= problem.max_steps),
    )


def _leap(
    distributions: Distributions,
    first: _Tables,
    second: _Tables,
    third: _Tables,
    longest: Float[Array, ""],
) -> tuple[_Tables, Float[Array, ""]]:
    """Where two steps are heading; and how far that is, if they themselves reach 1."""
    velocity = second - first
    bend = third - second - velocity
    length = jnp.sqrt(ratio(ratio(velocity**2, second).sum(), ratio(bend**2, second).sum()))
    length = jnp.clip(length, 1, longest)
    ahead = first + 2 * length * velocity + length**2 * bend
    return distributions.estimated(jnp.maximum(ahead, third / _DEEPEST_FALL), 0.0), length


def finish(problem: Problem, state: Climb) -> tuple[Improved, Bool[Array, ""]]:
    """The last step, and whether the tables had settled."""
    return state.best, state.has_settled


EM = Solver(init, step, finish)


@partial(jax.jit, static_argnames="max_steps")
@kernel
def _run_em(
    network: Network,
    x: Int[Array, "rows variables"],
    weight: Float[Array, " rows"],
    added: Float[Array, ""],
    tolerance: Real[Array, ""],
    max_steps: int,
) -> tuple[Network, Float[Array, " max_steps"]]:
    graph = network.graph
    steps = layout_for(graph, families_of(graph)).steps_for(len(x))
    start = as_real(end_to_end(network.tables))
    distributions = Distributions.of(graph)
    problem = Problem(steps, distributions, start, x, weight, len(x), added, tolerance, max_steps)

    @formula
    def plain_step(tables: _Tables, _: None = None) -> tuple[_Tables, Float[Array, ""]]:
        return improved(problem, tables, lambda point: expectations(graph, point, x))[:2]

    if max_steps <= _MOST_PLAIN_STEPS:
        tables, curve = lax.scan(plain_step, start, length=max_steps)
    else:
        top, curve = _climbed(problem, max_steps)
        # The maximum is a fixed point of the plain step, which gives its gradient.
        tables = lax.custom_root(
            lambda tables: tables - plain_step(tables)[0], top, lambda _, top: top, _linear_solve
        )
    return Network(split_tables(tables, graph), graph), curve


def _climbed(problem: Problem, max_steps: int) -> tuple[_Tables, Float[Array, " max_steps"]]:
    """Unlike `solve`, this keeps the curve. No gradient passes through."""
    varied = ("tables", "weight", "added", "tolerance")
    problem = problem._replace(**{one: lax.stop_gradient(getattr(problem, one)) for one in varied})

    def step_and_note(so_far: tuple[Climb, Array]) -> tuple[Climb, Array]:
        before, curve = so_far
        state = step(problem, before)
        return state, curve.at[before.n_steps].set(state.best.log_likelihood)

    start = (init(problem), jnp.full(max_steps, jnp.nan, real()))
    end, curve = lax.while_loop(lambda so_far: ~so_far[0].is_done, step_and_note, start)
    return end.best.tables, curve


@formula
def _linear_solve(times: Callable[[_Tables], _Tables], target: _Tables) -> _Tables:
    """The ridge is for directions that the rows leave open, as a hidden variable may."""
    eps = np.finfo(real()).eps

    def solve(times: Callable[[_Tables], _Tables], target: _Tables) -> _Tables:
        settings = {"tol": 100 * eps, "restart": 40, "maxiter": 10, "solve_method": "incremental"}
        with jax.default_matmul_precision("highest"):
            return gmres(times, target, **settings)[0]

    return lax.custom_linear_solve(lambda one: times(one) + 8 * eps * one, target, solve, solve)
