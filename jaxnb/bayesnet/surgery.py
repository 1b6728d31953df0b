"""New networks from old: after an intervention, and without the variables that cannot matter."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.network import LogNetwork, Network, log_of
from jaxnb.core.conventions import formula
from jaxnb.core.options.checks import check_integer


@formula
def do(network: Network, interventions: Mapping[int, Any]) -> Network:
    """Pearl's do(X = x): cut the edges into X, and fix its state.

    Args:
        network: The graph and its tables.
        interventions: `{variable: state}`. A state may be traced, so `vmap` can try them all.

    Returns:
        A Network of the same variables.

    Example:
        Seeing the effect tells of its cause, but forcing it does not:

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> cause, effect = bayesnet.posteriors(bayesnet.do(network, {1: 1}), np.array([-1, -1]))
        >>> print(np.asarray(cause).round(3), np.asarray(effect))
        [0.8 0.2] [0. 1.]
    """
    n_states = network.graph.n_states
    tables = {}
    for variable, state in interventions.items():
        check_integer("a variable", variable, 0, len(n_states) - 1)
        if np.ndim(state) or not isinstance(state, jax.core.Tracer):
            number = np.asarray(state).tolist() if not np.ndim(state) else state
            check_integer(f"the state of variable {variable}", number, 0, n_states[variable] - 1)
        is_forced: Any = state == np.arange(n_states[variable], dtype=np.int32)
        tables[variable] = is_forced.astype(jax.tree.leaves(network)[variable].dtype)
    return with_roots(network, tables)


def with_roots(network: Network, tables: Mapping[int, Any]) -> Network:
    """Each of these variables loses its parents, and gets this table."""
    graph = network.graph
    parents = tuple(() if child in tables else own for child, own in enumerate(graph.parents))
    if isinstance(network, LogNetwork):
        tables = {variable: log_of(table) for variable, table in tables.items()}
    leaves = tuple(tables.get(child, own) for child, own in enumerate(jax.tree.leaves(network)))
    return _of_the_same_kind(network, leaves, Graph(graph.n_states, parents))


def _of_the_same_kind(network: Network, leaves: tuple[Any, ...], graph: Graph) -> Network:
    field = "log_tables" if isinstance(network, LogNetwork) else "tables"
    return replace(network, graph=graph, **{field: leaves})


def subnetwork(network: Network, variables: Iterable[int]) -> tuple[Network, list[int]]:
    """The part of a network that a query needs: some variables, and their ancestors.

    Args:
        network: The graph and its tables.
        variables: Those that are asked for, and those that are observed. They are static.

    Returns:
        A Network with the same distribution over its variables; and the number that each had.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(1, 0)])
        >>> network = bayesnet.Network(([[0.75, 0.25], [0.0, 1.0]], [0.8, 0.2]), graph)
        >>> part, numbers = bayesnet.subnetwork(network, [1])
        >>> part.graph.n_states, numbers
        ((2,), [1])
    """
    graph = network.graph
    kept = graph.ancestors(variables)
    if len(kept) == len(graph.n_states):
        return network, kept
    place = {variable: number for number, variable in enumerate(kept)}
    n_states = tuple(graph.n_states[variable] for variable in kept)
    parents = tuple(tuple(map(place.__getitem__, graph.parents[variable])) for variable in kept)
    leaves = jax.tree.leaves(network)
    graph = Graph(n_states, parents)
    return _of_the_same_kind(network, tuple(leaves[variable] for variable in kept), graph), kept
