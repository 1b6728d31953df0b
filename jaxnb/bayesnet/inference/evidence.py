"""A caller's network and evidence, checked, and laid end to end for inference."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.network import LogNetwork, Network, as_states, end_to_end, log_of
from jaxnb.core.options.checks import check_integer
from jaxnb.kernels.precision import as_real, real

Likelihoods = Mapping[int, Real[ArrayLike, "..."]] | None  # each is [*rows, states]
LogLikelihoods = Real[ArrayLike, "*some_rows variables most_states"] | None
_ByState = Float[Array, "rows all_states"]


class Logs(NamedTuple):
    """Of all the tables, and of any soft evidence."""

    tables: Float[Array, " cells"]
    soft: _ByState | None


class Factors(NamedTuple):
    """The numbers that P(e) is made of, as they were given: as probabilities, or in logs."""

    tables: Float[Array, " cells"] | None
    log_tables: Float[Array, " cells"] | None
    likelihoods: _ByState | None
    log_likelihoods: _ByState | None

    def in_logs(self) -> Logs:
        tables = log_of(self.tables) if self.log_tables is None else self.log_tables
        soft = self.log_likelihoods
        if self.likelihoods is not None:
            soft = log_of(self.likelihoods) + (0 if soft is None else soft)
        return Logs(tables, soft)


class Given(NamedTuple):
    """What a query is given.

    Attributes:
        log_scale: Each variable's likelihoods are scaled to a top of 1, so that the logs stay small
            and precise. This is what that took from ln P(e).
        batch_shape: The leading axes that the rows had.
    """

    factors: Factors
    rows: Int[Array, "rows variables"]
    log_scale: Float[Array, " rows"]
    batch_shape: tuple[int, ...]


def given_for(
    network: Network,
    evidence: Real[ArrayLike, "*rows variables"],
    likelihoods: Likelihoods,
    log_likelihoods: LogLikelihoods,
) -> Given:
    graph = network.graph
    states = as_states(evidence, graph)
    batch_shape = states.shape[:-1]
    if log_likelihoods is not None:  # one row of evidence may serve them all
        batch_shape = batch_shape or np.shape(log_likelihoods)[:-2]
    n_rows = math.prod(batch_shape)

    def as_rows(array: Array) -> Array:
        return jnp.broadcast_to(array, (*batch_shape, array.shape[-1])).reshape(n_rows, -1)

    if isinstance(network, LogNetwork):
        factors = Factors(None, as_real(end_to_end(network.log_tables)), None, None)
    else:
        factors = Factors(as_real(end_to_end(network.tables)), None, None, None)
    variable = np.repeat(np.arange(len(graph.n_states)), graph.n_states)
    log_scale = jnp.zeros(n_rows, real())
    if likelihoods:
        flat = as_rows(_from_dict(likelihoods, graph, batch_shape))
        top = _tops(flat, variable)
        top = jnp.where(top > 0, top, 1)
        factors = factors._replace(likelihoods=flat / top[:, variable])
        log_scale += jnp.log(top).sum(1)
    if log_likelihoods is not None:
        flat = as_rows(_from_array(as_real(log_likelihoods), graph, batch_shape))
        top = _tops(flat, variable)
        top = jnp.where(top > -jnp.inf, top, 0)
        factors = factors._replace(log_likelihoods=flat - top[:, variable])
        log_scale += top.sum(1)
    return Given(factors, as_rows(states), log_scale, batch_shape)


def _tops(
    flat: _ByState, variable: Int[np.ndarray, " all_states"]
) -> Float[Array, "rows variables"]:
    return jax.ops.segment_max(lax.stop_gradient(flat).T, variable, int(variable[-1]) + 1).T


def _from_dict(
    likelihoods: Mapping[int, Real[ArrayLike, "..."]], graph: Graph, batch_shape: tuple[int, ...]
) -> Float[Array, "*rows all_states"]:
    """Ones where none is given. One gather puts them in place, however many there are."""
    starts = np.cumsum((0, *graph.n_states))
    source = np.zeros(starts[-1], np.int32)
    parts = [jnp.ones((*batch_shape, 1), real())]
    n_placed = 1
    for variable, given in likelihoods.items():
        check_integer("a variable in likelihoods", variable, 0, len(graph.n_states) - 1)
        given = as_real(given)
        n_states = graph.n_states[variable]
        if given.shape not in ((n_states,), (*batch_shape, n_states)):
            raise ValueError(
                f"variable {variable} has {n_states} states, so with evidence for {batch_shape} "
                f"rows its likelihoods cannot have shape {given.shape}"
            )
        parts.append(jnp.broadcast_to(given, (*batch_shape, n_states)))
        source[starts[variable] : starts[variable + 1]] = n_placed + np.arange(n_states)
        n_placed += n_states
    return lax.concatenate(parts, len(batch_shape))[..., source]


def _from_array(
    logs: Float[Array, "..."], graph: Graph, batch_shape: tuple[int, ...]
) -> Float[Array, "*rows all_states"]:
    shape = (len(graph.n_states), max(graph.n_states))
    if logs.shape not in (shape, (*batch_shape, *shape)):
        raise ValueError(
            f"log_likelihoods needs a row for each variable and a column for each state: with "
            f"evidence for {batch_shape} rows, shape {(*batch_shape, *shape)} and not {logs.shape}"
        )
    exists = np.arange(shape[1]) < np.array(graph.n_states)[:, None]
    return lax.collapse(logs, logs.ndim - 2, logs.ndim)[..., np.flatnonzero(exists)]
