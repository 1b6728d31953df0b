"""Exact inference on a Network: `circuit` plans it, `steps` lays it out, `elimination` runs it.

Evidence is a state number for each variable, or −1 if it is unobserved. Each function takes one row
of it, which `vmap` can batch. All but `joint_posterior` also take a matrix of rows, in bounded
memory, and faster: the rows then lie along the last axis of every factor, where `vmap` would put
them first.

Soft evidence says how likely what was seen is in each state: for some variables as `likelihoods`,
or for all as `log_likelihoods`. A table or a likelihood that is NaN or negative gives NaN.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.derivatives import (
    Answer,
    Question,
    answered,
    ask_log_evidence,
    ask_posteriors,
)
from jaxnb.bayesnet.inference.elimination import explanations_of, samples_of
from jaxnb.bayesnet.inference.evidence import (
    Factors,
    Given,
    Likelihoods,
    LogLikelihoods,
    Logs,
    given_for,
)
from jaxnb.bayesnet.inference.steps import layout_for
from jaxnb.bayesnet.network import Network, Walk, end_to_end, flat_sample, log_joint
from jaxnb.core.conventions import formula, in_fixed_chunks, kernel
from jaxnb.core.options.checks import check_integer

T = TypeVar("T")

_MOST_COMBINATIONS = 2**20


@jax.jit
@kernel
def log_evidence(
    network: Network,
    evidence: Real[ArrayLike, "*given variables"],
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> Float[Array, "*rows"]:
    """ln P(e): the joint probability, summed over the states of the unobserved variables.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.
        log_likelihoods: Soft evidence in logs, as `[*rows, variables, most states]`. Cells past a
            variable's states are ignored.

    Returns:
        ln P(e) of each row; −∞ if its evidence is impossible.

    Example:
        0.8 · 0.25 + 0.2 · 1:

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(f"{np.exp(bayesnet.log_evidence(network, np.array([-1, 1]))):.3f}")
        0.400
    """
    given = given_for(network, evidence, likelihoods, log_likelihoods)
    return _asked(ask_log_evidence, network.graph, given)[1]


@jax.jit
def posteriors(
    network: Network,
    evidence: Real[ArrayLike, "*given variables"],
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> tuple[Float[Array, "*rows states"], ...]:
    """P(X_n | e) of every variable, in one pass up the elimination order and one back down.

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.
        log_likelihoods: Soft evidence in logs, as `[*rows, variables, most states]`. Cells past a
            variable's states are ignored.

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
    flat, _ = flat_posteriors(network, evidence, likelihoods, log_likelihoods)
    return tuple(jnp.split(flat, np.cumsum(network.graph.n_states)[:-1], axis=-1))


@jax.jit
@kernel
def flat_posteriors(
    network: Network,
    evidence: Real[ArrayLike, "*given variables"],
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> tuple[Float[Array, "*rows all_states"], Float[Array, "*rows"]]:
    """`posteriors`, end to end, and `log_evidence`."""
    given = given_for(network, evidence, likelihoods, log_likelihoods)
    return _asked(ask_posteriors, network.graph, given)


def _asked(question: Question, graph: Graph, given: Given) -> tuple[Any, Float[Array, "*rows"]]:
    """The shares and ln P(e), with the leading axes of the evidence."""
    shares, log_p = _by_rows(partial(answered, question, graph), given)
    if shares is not None:
        shares = shares.reshape(*given.batch_shape, shares.shape[1])
    return shares, (log_p + given.log_scale).reshape(given.batch_shape)


def _by_rows(function: Callable[[Factors, Int[Array, "rows variables"]], T], given: Given) -> T:
    """Under `jax.export`, the number of rows may be symbolic."""
    tables, log_tables, *soft = given.factors

    def of_rows(arrays: tuple[Any, ...]) -> T:
        return function(Factors(tables, log_tables, *arrays[1:]), arrays[0])

    if jax.export.is_symbolic_dim(given.rows.shape[0]):
        return in_fixed_chunks(of_rows, (given.rows, *soft))
    return function(given.factors, given.rows)


@jax.jit
@kernel
def most_probable(
    network: Network,
    evidence: Real[ArrayLike, "*given variables"],
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> tuple[Int[Array, "*rows variables"], Float[Array, "*rows"]]:
    """The most probable explanation: the x that agrees with the evidence and maximises P(x).

    Args:
        network: The graph and its tables.
        evidence: A state number for each variable, or −1 if it is unobserved; one row, or several.
        likelihoods: Soft evidence: `{variable: a number for each state}`, for all rows or for each.
        log_likelihoods: Soft evidence in logs, as `[*rows, variables, most states]`. Cells past a
            variable's states are ignored.

    Returns:
        The state of every variable, and ln P(x), which is −∞ if the evidence is impossible.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> x, log_p = bayesnet.most_probable(network, np.array([-1, -1]))
        >>> print(x, f"{np.exp(log_p):.3f}")
        [0 0] 0.600
    """
    given = given_for(network, evidence, likelihoods, log_likelihoods)
    layout = layout_for(network.graph, ())

    def explained(factors: Factors, rows: Int[Array, "rows variables"]) -> tuple[Array, Array]:
        logs, soft = lax.stop_gradient(factors.in_logs())
        steps = layout.steps_for(len(rows))
        x, log_p = explanations_of(steps, layout.way_back(), logs, rows, None, soft)
        return x.T, log_p

    x, log_p = _by_rows(explained, given)
    # Looked up afresh, its gradient is that of this one explanation, whatever ties with it.
    log_p = jnp.where(log_p > -jnp.inf, log_joint(network, x), log_p)
    return x.reshape(*given.batch_shape, x.shape[1]), log_p.reshape(given.batch_shape)


@partial(jax.jit, static_argnames="n_rows")
@kernel
def sample(
    network: Network,
    key: Array,
    n_rows: int,
    evidence: Real[ArrayLike, "*given variables"] | None = None,
    log_likelihoods: LogLikelihoods = None,
) -> Int[Array, "rows variables"]:
    """Exact samples of all variables together, given any evidence.

    Without evidence each variable is drawn given its parents, however dense the network is.

    Args:
        network: The graph and its tables.
        key: The random key to draw with.
        n_rows: How many rows to draw. It is static.
        evidence: A state number for each variable, or −1 if it is unobserved. One row; or `n_rows`
            of them, each of which is then filled in.
        log_likelihoods: Soft evidence in logs, as `[*rows, variables, most states]`.

    Returns:
        A state number for each row and variable; −1 if the evidence is impossible, or a table NaN.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(np.asarray(bayesnet.sample(network, key, 10_000)).mean(0).round(1))
        [0.2 0.4]
        >>> x = bayesnet.sample(network, key, 10_000, np.array([-1, 1]))
        >>> print(np.asarray(x).mean(0).round(1))
        [0.5 1. ]
    """
    check_integer("n_rows", n_rows, 1)
    graph = network.graph
    if evidence is None and log_likelihoods is None:
        tables = end_to_end(network.tables)
        x = flat_sample(Walk.ancestral(graph), tables, key, n_rows).T
        return jnp.where(jnp.isnan(tables).any(), -1, x)
    evidence = np.full(len(graph.n_states), -1) if evidence is None else evidence
    factors, rows, _, batch_shape = given_for(network, evidence, None, log_likelihoods)
    if batch_shape not in ((), (1,), (n_rows,)):
        raise ValueError(f"the evidence must be one row or {n_rows}, not {batch_shape} of them")
    logs, soft = lax.stop_gradient(factors.in_logs())
    layout = layout_for(graph, ())
    plan = (layout.steps_for(len(rows)), layout.way_back())
    return samples_of(*plan, key, logs, rows, soft, n_each=n_rows // len(rows)).T


@formula
def joint_posterior(
    network: Network,
    evidence: Real[ArrayLike, " variables"],
    variables: Sequence[int],
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> Float[Array, "*states"]:
    """P(variables | e) of a few variables together. It takes a P(e) for each combination of states.

    Args:
        network: The graph and its tables.
        evidence: One row: a state number for each variable, or −1 if it is unobserved.
        variables: The numbers of the variables that are asked for. Under `jit` they are static.
        likelihoods: Soft evidence: `{variable: a number for each state}`.
        log_likelihoods: Soft evidence in logs, as `[variables, most states]`.

    Returns:
        An array with an axis for each of `variables`; NaN if P(e) is 0.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(np.asarray(bayesnet.joint_posterior(network, [-1, -1], (0, 1))).round(3))
        [[0.6 0.2]
         [0.  0.2]]
    """
    shape = joint_shape(network.graph, variables)
    asked = tuple(map(int, variables))
    return _joint(network, evidence, likelihoods, log_likelihoods, asked).reshape(shape)


@partial(jax.jit, static_argnames="asked")
@kernel
def _joint(
    network: Network,
    evidence: Real[ArrayLike, " variables"],
    likelihoods: Likelihoods,
    log_likelihoods: LogLikelihoods,
    asked: tuple[int, ...],
) -> Float[Array, " combinations"]:
    given = given_for(network, evidence, likelihoods, log_likelihoods)
    if given.batch_shape:
        raise ValueError(f"the evidence must be one row, not {given.batch_shape}; vmap over rows")
    return _asked(partial(_ask_joint, np.array(asked)), network.graph, given)[0]


def _ask_joint(
    asked: Int[np.ndarray, " asked"], graph: Graph, logs: Logs, row: Int[Array, "1 variables"]
) -> Answer:
    shape = [graph.n_states[variable] for variable in asked]
    combinations = np.indices(shape, np.int32).reshape(len(shape), -1).T
    rows = row.repeat(len(combinations), 0).at[:, asked].set(combinations)
    soft = None if logs.soft is None else logs.soft.repeat(len(rows), 0)
    log_p = ask_log_evidence(graph, Logs(logs.tables, soft), rows).log_p
    agrees = ((row[:, asked] < 0) | (row[:, asked] == combinations)).all(1)
    log_p = jnp.where(agrees, log_p, -jnp.inf)[None]
    return Answer(jax.nn.softmax(log_p), jax.nn.logsumexp(log_p, 1))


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
