"""Learning a network's tables."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference import eliminate, log_indicators, log_tables, or_impossible
from jaxnb.bayesnet.network import Families, Network, as_states
from jaxnb.bayesnet.plan import plan_for
from jaxnb.core.arrays import DROP, sum_chunks
from jaxnb.core.checks import check_integer
from jaxnb.core.dirichlet import check_estimate, pseudo_count, smoothed
from jaxnb.core.platform import at_once

_CELLS_AT_ONCE = 2**17


def fit_tables(
    graph: Graph,
    x: Annotated[ArrayLike, "rows variables"],
    weight: Annotated[ArrayLike, "rows"] | None = None,
    estimate: str = "bayes",
    alpha: ArrayLike = 1.0,
) -> Network:
    """Count and estimate. Each table is counted from the rows that have its variable and all its parents."""
    check_estimate(estimate, alpha)
    return _fit_tables(graph, *rows_and_weights(graph, x, weight), pseudo_count(estimate, alpha))


@partial(jax.jit, static_argnums=0)
def _fit_tables(graph: Graph, x: Array, weight: Array, added: Array) -> Network:
    return estimated(graph, family_counts(graph, x, weight), added)


def expectation_maximization(
    network: Network,
    x: Annotated[ArrayLike, "rows variables"],
    weight: Annotated[ArrayLike, "rows"] | None = None,
    estimate: str = "bayes",
    alpha: ArrayLike = 1.0,
    max_steps: int = 100,
    tolerance: ArrayLike = 1e-5,
) -> tuple[Network, Annotated[Array, "max_steps"]]:
    """Improve the tables on rows with holes, until a step gains less than `tolerance` nats per row.

    Also returns the log-likelihood before each step, then NaN. Under MLE it never falls; with a prior, it is the
    likelihood times the prior that never falls. A row that the network makes impossible is left out.
    """
    check_estimate(estimate, alpha)
    check_integer("max_steps", max_steps, 1)
    return _climb(
        network, *rows_and_weights(network.graph, x, weight), pseudo_count(estimate, alpha), tolerance, max_steps
    )


@partial(jax.jit, static_argnums=5)
def _climb(
    network: Network, x: Array, weight: Array, added: Array, tolerance: Array, max_steps: int
) -> tuple[Network, Array]:
    graph = network.graph

    def log_likelihood(tables: Array, weight: Array, x: Array) -> Array:
        log_p = or_impossible(eliminate(graph, tables, log_indicators(graph, x)))
        return (jnp.where(log_p > -jnp.inf, log_p, 0) * weight).sum()

    def step(state: tuple[Network, Array, Array, Array, Array]) -> tuple[Network, Array, Array, Array, Array]:
        network, curve, done, before, _ = state
        tables = log_tables(network)
        # The gradient of the log-likelihood in the logs of the tables is the expected counts.
        expect = partial(jax.value_and_grad(log_likelihood), tables)
        value, counts = sum_chunks(expect, weight, x, chunk=plan_for(graph).rows_at_once)
        objective = (value + added * jnp.maximum(tables, -100).sum()).astype(jnp.float32)
        return estimated(graph, counts, added), curve.at[done].set(value), done + 1, objective, objective - before

    network = replace(network, tables=tuple(jnp.asarray(table, jnp.float32) for table in network.tables))
    start = (
        network,
        jnp.full(max_steps, jnp.nan, jnp.float32),
        jnp.int32(0),
        jnp.float32(-jnp.inf),
        jnp.float32(jnp.inf),
    )
    return lax.while_loop(lambda state: (state[2] < max_steps) & (state[4] > tolerance * weight.sum()), step, start)[:2]


def rows_and_weights(
    graph: Graph, x: ArrayLike, weight: ArrayLike | None
) -> tuple[Annotated[Array, "int32 rows variables"], Annotated[Array, "rows"]]:
    x = as_states(x, graph)
    weight = jnp.ones(len(x), jnp.float32) if weight is None else jnp.asarray(weight, jnp.float32)
    if x.ndim != 2 or weight.shape != x.shape[:1]:
        raise ValueError(f"x must be a matrix with a weight for each row, not shapes {x.shape} and {weight.shape}")
    return x, weight


def family_counts(
    graph: Graph, x: Annotated[Array, "int32 rows variables"], weight: Annotated[Array, "rows"]
) -> Annotated[Array, "cells"]:
    families = Families.of(graph)
    return count_cells(families.cells, int(families.starts[-1]), x, weight)


def count_cells(
    cells: Callable[[Array], Annotated[Array, "int32 rows many"]], size: int, x: Array, weight: Annotated[Array, "rows"]
) -> Annotated[Array, "size"]:
    """Add each row's weight to each of its `cells`; one beyond `size` counts nowhere."""

    def of_chunk(weight: Array, x: Array) -> Array:
        return jnp.zeros(size, jnp.float32).at[cells(x)].add(weight[:, None], **DROP)

    return sum_chunks(of_chunk, weight, x, chunk=max(at_once(_CELLS_AT_ONCE), 4 * size) // x.shape[1] + 1)


def estimated(graph: Graph, counts: Annotated[Array, "cells"], added: ArrayLike) -> Network:
    """The network of these counts, with `added` more in every cell."""
    families = Families.of(graph)
    sizes = np.repeat(np.array(graph.n_states, np.int32), [math.prod(shape[:-1]) for shape in graph.shapes])
    distribution = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    totals = jax.ops.segment_sum(counts, distribution, len(sizes))
    return Network(families.split(smoothed(counts, totals[distribution], sizes[distribution], added), graph), graph)
