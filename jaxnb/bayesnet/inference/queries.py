"""Exact inference on a Network: `circuit` plans it, `steps` lays it out, `elimination` runs it.

Evidence is a state number for each variable, or −1 if it is unobserved. Each function takes one row
of it, which `vmap` can batch. All but `joint_posterior` also take a matrix of rows, in bounded
memory, and faster: the rows then lie along the last axis of every factor, where `vmap` would put
them first.

Soft evidence is `likelihoods`: for some variables, how likely what was seen is in each state. A
row in which one is negative or not finite is impossible.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.inference.elimination import (
    explanations_of,
    log_evidence_of,
    posteriors_of,
    scope_posteriors_of,
)
from jaxnb.bayesnet.inference.steps import MOST_ROWS_AT_ONCE, Steps, each_variable, layout_for
from jaxnb.bayesnet.network import Network, as_states, flat_tables, log_joint
from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.options.checks import check_integer
from jaxnb.core.statistics.dirichlet import log_probability
from jaxnb.kernels.platform import by_platform, in_form, on_accelerator
from jaxnb.kernels.precision import as_real

T = TypeVar("T")
Likelihoods = Mapping[int, Real[ArrayLike, "..."]] | None  # each is [*rows, states]
_Soft = Float[Array, "rows all_states"] | None

_MOST_COMBINATIONS = 2**20


@jax.jit
@kernel
def log_evidence(
    network: Network, evidence: Real[ArrayLike, "*rows variables"], likelihoods: Likelihoods = None
) -> Float[Array, "*rows"]:
    """ln P(e): the joint probability, summed over the states of the unobserved variables.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.

    Returns:
        ln P(e) of each row; −∞ if its evidence is impossible.

    Example:
        0.8 · 0.25 + 0.2 · 1:

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(f"{np.exp(bayesnet.log_evidence(network, np.array([-1, 1]))):.3f}")
        0.400
    """
    rows, batch_shape = _as_rows(evidence, network.graph)
    soft = soft_evidence(likelihoods, network.graph, batch_shape)
    return _log_evidence(network.graph, flat_tables(network), rows, soft).reshape(batch_shape)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_evidence(
    graph: Graph, tables: Float[Array, " cells"], rows: Int[Array, "rows variables"], soft: _Soft
) -> Float[Array, " rows"]:
    return _with_steps(
        partial(log_evidence_of, tables=tables, evidence=rows, soft=soft), graph, (), len(rows)
    )


@_log_evidence.defjvp
@kernel
def _log_evidence_and_slope(
    graph: Graph,
    arguments: tuple[Float[Array, " cells"], Int[Array, "rows variables"], _Soft],
    changes: tuple[Float[Array, " cells"], object, _Soft],
) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
    """d ln P(e) = Σ P(family | e) · d ln table + Σ P(state | e) · d ln likelihood.

    JAX's own reverse mode would copy all cells at each step.
    """
    tables, rows, soft = arguments
    of_tables, _, of_soft = changes
    scopes = families_of(graph) + (() if soft is None else each_variable(graph))
    run = partial(scope_posteriors_of, tables=tables, evidence=rows, soft=soft)
    shares, log_p = _with_steps(run, graph, scopes, len(rows))
    of_families, of_states = jnp.split(shares, [len(tables)])
    slope = jnp.matmul(ratio(of_tables, tables), of_families, precision=lax.Precision.HIGHEST)
    if of_soft is not None:
        slope += (of_soft * of_states.T).sum(1)
    return log_p, slope


@jax.jit
def posteriors(
    network: Network, evidence: Real[ArrayLike, "*rows variables"], likelihoods: Likelihoods = None
) -> tuple[Float[Array, "*rows states"], ...]:
    """P(X_n | e) of every variable, in one pass up the elimination order and one back down.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.

    Returns:
        For each variable, the probability of each of its states; NaN if P(e) is 0.

    Example:
        The two states of the cause explain the effect equally well, as 0.8 · 0.25 = 0.2 · 1:

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> cause, effect = bayesnet.posteriors(network, np.array([-1, 1]))
        >>> print(np.asarray(cause).round(3))
        [0.5 0.5]
    """
    flat, _ = flat_posteriors(network, evidence, likelihoods)
    return tuple(jnp.split(flat, np.cumsum(network.graph.n_states)[:-1], axis=-1))


@jax.jit
@kernel
def flat_posteriors(
    network: Network, evidence: Real[ArrayLike, "*rows variables"], likelihoods: Likelihoods = None
) -> tuple[Float[Array, "*rows all_states"], Float[Array, "*rows"]]:
    """`posteriors`, end to end, and `log_evidence`."""
    graph = network.graph
    rows, batch_shape = _as_rows(evidence, graph)
    soft = soft_evidence(likelihoods, graph, batch_shape)
    run = partial(posteriors_of, tables=flat_tables(network), evidence=rows, soft=soft)
    shares, log_p = _with_steps(run, graph, each_variable(graph), len(rows))
    return shares.T.reshape(*batch_shape, len(shares)), log_p.reshape(batch_shape)


@jax.jit
@kernel
def most_probable(
    network: Network, evidence: Real[ArrayLike, "*rows variables"], likelihoods: Likelihoods = None
) -> tuple[Int[Array, "*rows variables"], Float[Array, "*rows"]]:
    """The most probable explanation: the x that agrees with the evidence and maximises P(x).

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.

    Returns:
        The state of every variable, and ln P(x), which is −∞ if the evidence is impossible.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> x, log_p = bayesnet.most_probable(network, np.array([-1, -1]))
        >>> print(x, f"{np.exp(log_p):.3f}")
        [0 0] 0.600
    """
    rows, batch_shape = _as_rows(evidence, network.graph)
    layout = layout_for(network.graph, ())
    tables = lax.stop_gradient(flat_tables(network))
    soft = lax.stop_gradient(soft_evidence(likelihoods, network.graph, batch_shape))
    steps = layout.steps_for(len(rows))
    x, log_p = explanations_of(steps, layout.way_back(), tables, rows, None, soft)
    # Looked up afresh, its gradient is that of this one explanation, whatever ties with it.
    log_p = jnp.where(log_p > -jnp.inf, log_joint(network, x.T), -jnp.inf)
    return x.T.reshape(*batch_shape, len(x)), log_p.reshape(batch_shape)


@formula
def joint_posterior(
    network: Network,
    evidence: Real[ArrayLike, " variables"],
    variables: Sequence[int],
    likelihoods: Likelihoods = None,
) -> Float[Array, "*states"]:
    """P(variables | e) of a few variables together. It takes a P(e) for each combination of states.

    Args:
        network: The graph and its tables.
        evidence: One row: a state number for each variable, or −1 if it is unobserved.
        variables: The numbers of the variables that are asked for. Under `jit` they are static.
        likelihoods: Soft evidence: `{variable: a number for each state}`.

    Returns:
        An array with an axis for each of `variables`; NaN if P(e) is 0.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(np.asarray(bayesnet.joint_posterior(network, [-1, -1], (0, 1))).round(3))
        [[0.6 0.2]
         [0.  0.2]]
    """
    evidence = as_states(evidence, network.graph)
    shape = joint_shape(network.graph, variables)
    asked = np.array(variables)
    combinations = np.indices(shape, np.int32).reshape(len(shape), -1).T

    rows = jnp.tile(evidence, (len(combinations), 1)).at[:, asked].set(combinations)
    log_p = log_evidence(network, rows, likelihoods)
    observed = evidence[asked]
    agrees = ((observed < 0) | (observed == combinations)).all(1)
    return jax.nn.softmax(jnp.where(agrees, log_p, -jnp.inf)).reshape(shape)


def _with_steps(
    run: Callable[[Steps], T], graph: Graph, scopes: tuple[tuple[int, ...], ...], n_rows: int
) -> T:
    """`run` of the steps that give these posteriors. For many rows, they suit the platform."""

    def in_steps(for_accelerator: bool) -> T:
        with in_form(for_accelerator):
            return run(layout_for(graph, scopes).steps_for(n_rows))

    if n_rows <= MOST_ROWS_AT_ONCE:
        return in_steps(on_accelerator())
    return by_platform(cpu=partial(in_steps, False), accelerator=partial(in_steps, True))


def joint_shape(graph: Graph, variables: Sequence[int]) -> tuple[int, ...]:
    """The shape of a joint posterior, once its variables are checked."""
    if not variables or len(set(variables)) < len(variables):
        raise ValueError("a joint posterior needs at least one variable, and none twice")
    for variable in variables:
        check_integer("a variable", variable, 0, len(graph.n_states) - 1)
    shape = tuple(graph.n_states[variable] for variable in variables)
    size = math.prod(shape)
    check_integer("the number of combinations in a joint posterior", size, 1, _MOST_COMBINATIONS)
    return shape


def soft_evidence(likelihoods: Likelihoods, graph: Graph, batch_shape: tuple[int, ...]) -> _Soft:
    """The logs of all variables' likelihoods, end to end; 0 where none is given."""
    if not likelihoods:
        return None
    starts = np.cumsum((0, *graph.n_states))
    logs = as_real(np.zeros((*batch_shape, starts[-1])))
    for variable, given in likelihoods.items():
        check_integer("a variable in likelihoods", variable, 0, len(graph.n_states) - 1)
        given = as_real(given)
        n_states = graph.n_states[variable]
        if given.shape not in ((n_states,), (*batch_shape, n_states)):
            raise ValueError(
                f"variable {variable} has {n_states} states, so with evidence for {batch_shape} "
                f"rows its likelihoods cannot have shape {given.shape}"
            )
        # The values may be traced, so a wrong one shows in the answers, as impossible evidence.
        is_sound = (jnp.isfinite(given) & (given >= 0)).all(-1, keepdims=True)
        own = jnp.where(is_sound, log_probability(given), -jnp.inf)
        logs = logs.at[..., starts[variable] : starts[variable + 1]].set(own)
    return logs.reshape(-1, starts[-1])


def _as_rows(
    evidence: Real[ArrayLike, "*rows variables"], graph: Graph
) -> tuple[Int[Array, "flat_rows variables"], tuple[int, ...]]:
    """A matrix of state numbers, and the leading axes that the evidence had."""
    states = as_states(evidence, graph)
    return states.reshape(-1, states.shape[-1]), states.shape[:-1]
