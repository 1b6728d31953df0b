"""Exact inference on a Network: `circuit` plans it, `steps` lays it out, `elimination` runs it.

Evidence is a state number for each variable, or −1 if it is unobserved. Each function takes one row
of it, which `vmap` can batch. All but `joint_posterior` also take a matrix of rows, in bounded
memory, and faster: the rows then lie along the last axis of every factor, where `vmap` would put
them first.
"""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.elimination import (
    explanations_of,
    family_posteriors_of,
    log_evidence_of,
    posteriors_of,
)
from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.network import Network, as_states, flat_tables, log_joint
from jaxnb.bayesnet.steps import each_variable, layout_for
from jaxnb.core.arrays import ratio
from jaxnb.core.checks import check_integer
from jaxnb.core.conventions import formula, kernel

_MOST_COMBINATIONS = 2**20


@jax.jit
@kernel
def log_evidence(
    network: Network, evidence: Real[ArrayLike, "*rows variables"]
) -> Float[Array, "*rows"]:
    """ln P(e): the joint probability, summed over the states of the unobserved variables.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.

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
    return _log_evidence(network.graph, flat_tables(network), rows).reshape(batch_shape)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_evidence(
    graph: Graph, tables: Float[Array, " cells"], rows: Int[Array, "rows variables"]
) -> Float[Array, " rows"]:
    return log_evidence_of(layout_for(graph, ()).steps_for(len(rows)), tables, rows)


@_log_evidence.defjvp
@kernel
def _log_evidence_and_slope(
    graph: Graph,
    arguments: tuple[Float[Array, " cells"], Int[Array, "rows variables"]],
    changes: tuple[Float[Array, " cells"], object],
) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
    """d ln P(e) = Σ P(family | e) · d ln table. JAX's own reverse copies all cells at each step."""
    tables, rows = arguments
    steps = layout_for(graph, families_of(graph)).steps_for(len(rows))
    shares, log_p = family_posteriors_of(steps, tables, rows)
    return log_p, jnp.matmul(ratio(changes[0], tables), shares, precision=lax.Precision.HIGHEST)


@jax.jit
def posteriors(
    network: Network, evidence: Real[ArrayLike, "*rows variables"]
) -> tuple[Float[Array, "*rows states"], ...]:
    """P(X_n | e) of every variable, in one pass up the elimination order and one back down.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.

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
    flat, _ = flat_posteriors(network, evidence)
    return tuple(jnp.split(flat, np.cumsum(network.graph.n_states)[:-1], axis=-1))


@jax.jit
@kernel
def flat_posteriors(
    network: Network, evidence: Real[ArrayLike, "*rows variables"]
) -> tuple[Float[Array, "*rows all_states"], Float[Array, "*rows"]]:
    """`posteriors`, end to end, and `log_evidence`."""
    graph = network.graph
    rows, batch_shape = _as_rows(evidence, graph)
    steps = layout_for(graph, each_variable(graph)).steps_for(len(rows))
    shares, log_p = posteriors_of(steps, flat_tables(network), rows)
    return shares.T.reshape(*batch_shape, len(shares)), log_p.reshape(batch_shape)


@jax.jit
@kernel
def most_probable(
    network: Network, evidence: Real[ArrayLike, "*rows variables"]
) -> tuple[Int[Array, "*rows variables"], Float[Array, "*rows"]]:
    """The most probable explanation: the x that agrees with the evidence and maximises P(x).

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.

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
    x, log_p = explanations_of(layout.steps_for(len(rows)), layout.way_back(), tables, rows)
    # Looked up afresh, its gradient is that of this one explanation, whatever ties with it.
    log_p = jnp.where(log_p > -jnp.inf, log_joint(network, x.T), -jnp.inf)
    return x.T.reshape(*batch_shape, len(x)), log_p.reshape(batch_shape)


@formula
def joint_posterior(
    network: Network, evidence: Real[ArrayLike, " variables"], variables: Sequence[int]
) -> Float[Array, "*states"]:
    """P(variables | e) of a few variables together. It takes a P(e) for each combination of states.

    Args:
        network: The graph and its tables.
        evidence: One row: a state number for each variable, or −1 if it is unobserved.
        variables: The numbers of the variables that are asked for. Under `jit` they are static.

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
    log_p = log_evidence(network, rows)
    observed = evidence[asked]
    agrees = ((observed < 0) | (observed == combinations)).all(1)
    return jax.nn.softmax(jnp.where(agrees, log_p, -jnp.inf)).reshape(shape)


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


def _as_rows(
    evidence: Real[ArrayLike, "*rows variables"], graph: Graph
) -> tuple[Int[Array, "flat_rows variables"], tuple[int, ...]]:
    """A matrix of state numbers, and the leading axes that the evidence had."""
    states = as_states(evidence, graph)
    return states.reshape(-1, states.shape[-1]), states.shape[:-1]
