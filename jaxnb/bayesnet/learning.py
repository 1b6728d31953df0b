"""Learning a network's tables."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.inference.elimination import expected_counts
from jaxnb.bayesnet.inference.steps import Steps, layout_for
from jaxnb.bayesnet.network import (
    Families,
    Network,
    as_states,
    flat_tables,
    split_tables,
)
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.options.checks import check_integer
from jaxnb.core.solver import Solver
from jaxnb.core.statistics.counts import count_cells
from jaxnb.core.statistics.dirichlet import check_estimate, log_probability, pseudo_count, smoothed
from jaxnb.kernels.precision import as_real, real

TOLERANCE = 1e-5
_LEAST_LOG = -100  # in the prior, so that a zero in the first tables cannot swamp the objective


class Distributions(NamedTuple):
    """The tables' conditional distributions: one for each combination of parents' states.

    Attributes:
        number: Of the one that each cell of the tables belongs to.
        size: How many cells that one has; 0 for padding.
    """

    number: Int[Array, " cells"]
    size: Int[Array, " cells"]

    @classmethod
    def of(cls, graph: Graph) -> "Distributions":
        """In NumPy arrays."""
        n_of_variable = [math.prod(shape[:-1]) for shape in graph.shapes]
        sizes: Any = np.repeat(np.array(graph.n_states, np.int32), n_of_variable)
        number: Any = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return cls(number, sizes[number])

    def estimated(
        self, counts: Float[Array, " cells"], added: Float[ArrayLike, ""]
    ) -> Float[Array, " cells"]:
        """The tables of these counts, with `added` more in every cell. Padding has no counts."""
        totals = jax.ops.segment_sum(counts, self.number, len(counts))
        return smoothed(counts, totals[self.number], self.size, added)


@formula
def fit_tables(
    graph: Graph,
    x: Real[ArrayLike, "rows variables"],
    weight: Real[ArrayLike, " rows"] | None = None,
    estimate: str = "bayes",
    alpha: Real[ArrayLike, ""] = 1.0,
) -> Network:
    """Count, and estimate each distribution as (n + a) / (N + K a) over its K states.

    Each table is counted from the rows that have its variable and all its parents.

    Args:
        graph: The variables and edges. Under `jit` it is static.
        x: State numbers, with −1 for a missing value.
        weight: Of each row; by default 1.
        estimate: "bayes" for a = α, "map" for a = α − 1, or "mle" for a = 0.
        alpha: α, the symmetric Dirichlet prior of each distribution.

    Returns:
        The Network. A distribution with nothing to go on has equal shares.

    Example:
        (2 + 1) / (3 + 2) and (1 + 1) / (3 + 2):

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.fit_tables(graph, [[0, 0], [0, 1], [1, 1]])
        >>> print(np.asarray(network.tables[0]).round(3))
        [0.6 0.4]
    """
    check_estimate(estimate, alpha)
    x, weight = rows_and_weights(graph, x, weight)
    return _fit_tables(graph, x, weight, pseudo_count(estimate, alpha))


@partial(jax.jit, static_argnames="graph")
@kernel
def _fit_tables(
    graph: Graph,
    x: Int[Array, "rows variables"],
    weight: Float[Array, " rows"],
    added: Float[Array, ""],
) -> Network:
    flat = counted_tables(Families.of(graph), Distributions.of(graph), x, weight, added)
    return Network(split_tables(flat, graph), graph)


def counted_tables(
    families: Families,
    distributions: Distributions,
    x: Int[Array, "rows variables"],
    weight: Float[Array, " rows"],
    added: Float[ArrayLike, ""],
    n_used: Int[ArrayLike, ""] | None = None,
) -> Float[Array, " cells"]:
    """`fit_tables`, with the tables end to end. Rows beyond the first `n_used` have no weight."""
    counts = count_cells(families.cells, len(distributions.size), x, weight, n_used)
    return distributions.estimated(counts, added)


@formula
def expectation_maximization(
    network: Network,
    x: Real[ArrayLike, "rows variables"],
    weight: Real[ArrayLike, " rows"] | None = None,
    estimate: str = "bayes",
    alpha: Real[ArrayLike, ""] = 1.0,
    max_steps: int = 100,
    tolerance: Real[ArrayLike, ""] = TOLERANCE,
) -> tuple[Network, Float[Array, " max_steps"]]:
    """Improve the tables on rows with missing values, by estimating them from expected counts.

    Under MLE the likelihood never falls; with a prior, it is the likelihood times the prior that
    never falls. A row that the network makes impossible is left out.

    Args:
        network: The graph, and the tables to start from.
        x: State numbers, with −1 for a missing value.
        weight: Of each row; by default 1.
        estimate: "bayes", "map" or "mle", as in `fit_tables`.
        alpha: The symmetric Dirichlet prior of each distribution.
        max_steps: The most steps to take. Under `jit` it is static.
        tolerance: It stops once a step gains no more than this, in nats per unit of weight.

    Returns:
        The improved Network, and the log-likelihood before each step, followed by NaN.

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
    tables: Float[Array, " cells"]
    x: Int[Array, "rows variables"]
    weight: Float[Array, " rows"]
    n_rows: Int[ArrayLike, ""]
    added: Float[ArrayLike, ""]
    tolerance: Real[ArrayLike, ""]
    max_steps: Int[ArrayLike, ""]


class Climb(NamedTuple):
    """EM in progress. Before its last step, `objective` was ln(likelihood · prior)."""

    tables: Float[Array, " cells"]
    n_steps: Int[Array, ""]
    log_likelihood: Float[Array, ""]
    objective: Float[Array, ""]
    is_done: Bool[Array, ""]


def init(problem: Problem) -> Climb:
    return Climb(problem.tables, jnp.int32(0), as_real(0), as_real(-jnp.inf), jnp.bool(False))


def step(problem: Problem, state: Climb) -> Climb:
    steps = problem.steps
    counts, log_likelihood = expected_counts(
        steps, state.tables, problem.x, problem.weight, problem.n_rows
    )
    logs = jnp.maximum(log_probability(state.tables), _LEAST_LOG)
    log_prior = problem.added * jnp.where(problem.distributions.size > 0, logs, 0).sum()
    objective = log_likelihood + log_prior

    n_steps = state.n_steps + 1
    has_gained = objective - state.objective > problem.tolerance * problem.weight.sum()
    is_done = (n_steps >= problem.max_steps) | ~has_gained
    tables = problem.distributions.estimated(counts, problem.added)
    return Climb(tables, n_steps, log_likelihood, objective, is_done)


def finish(problem: Problem, state: Climb) -> Float[Array, " cells"]:
    return state.tables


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
    """Unlike `solve`, this keeps the curve, and lets forward derivatives through."""
    graph = network.graph
    steps = layout_for(graph, families_of(graph)).steps_for(len(x))
    tables = flat_tables(network).astype(real())
    distributions = Distributions.of(graph)
    problem = Problem(steps, distributions, tables, x, weight, len(x), added, tolerance, max_steps)

    def step_and_note(
        so_far: tuple[Climb, Float[Array, " max_steps"]],
    ) -> tuple[Climb, Float[Array, " max_steps"]]:
        before, curve = so_far
        state = step(problem, before)
        return state, curve.at[before.n_steps].set(state.log_likelihood)

    start = (init(problem), jnp.full(max_steps, jnp.nan, real()))
    end, curve = lax.while_loop(lambda so_far: ~so_far[0].is_done, step_and_note, start)
    return Network(split_tables(end.tables, graph), graph), curve


def rows_and_weights(
    graph: Graph, x: Real[ArrayLike, "rows variables"], weight: Real[ArrayLike, " rows"] | None
) -> tuple[Int[Array, "rows variables"], Float[Array, " rows"]]:
    """A caller's rows as state numbers, and their weights, checked against each other."""
    x = as_states(x, graph)
    weight = jnp.ones(len(x), real()) if weight is None else as_real(weight)
    if x.ndim != 2 or weight.shape != x.shape[:1]:
        raise ValueError(
            "x must be a matrix with a weight for each row, "
            f"not shapes {x.shape} and {weight.shape}"
        )
    return x, weight
