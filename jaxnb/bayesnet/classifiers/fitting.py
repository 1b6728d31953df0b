"""Fitting a network classifier."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxnb.bayesnet.classifiers.config import TRACEABLE, Config, charges_choices, penalty_for
from jaxnb.bayesnet.classifiers.model import Model
from jaxnb.bayesnet.classifiers.states import States, discretised
from jaxnb.bayesnet.classifiers.task import network_task
from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.learning import fit_tables
from jaxnb.bayesnet.network import Network
from jaxnb.bayesnet.structure.edges import Observations
from jaxnb.bayesnet.structure.learners import best_edges, table_size_for
from jaxnb.bayesnet.structure.local_search import METHODS, StructureSearch
from jaxnb.bayesnet.structure.moves import Constraints
from jaxnb.core.binning.layout import binned
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring import search

_MOST_PARENTS = 3  # the class and two columns


def fit(config: Config, data: Dataset, key: Array | None = None) -> Model:
    """Cut the numeric columns into intervals, then learn the network's edges and tables.

    With the structures "tan" and "aode" this is a pure JAX function, for `jit`, `vmap` and
    sharding. With "hill-climb" or given edges it is not: it reads the numbers of states and the
    edges back into Python to make a static Graph, and so raises a ValueError if the rows are
    traced. Numeric columns are cut into intervals, so the gradient in `x` is exactly 0.

    Args:
        config: The structure, and how the tables are estimated.
        data: The training rows.
        key: Unused, since nothing is drawn at random.

    Returns:
        The fitted Model.

    Example:
        Every column but the root of the tree has another column as a parent:

        >>> model = bayesnet.fit(bayesnet.Config(), data)
        >>> int((model.network.parent >= 0).sum())
        5
    """
    if config.structure in TRACEABLE:
        return _fit_traced(config, data)
    return _fit_with_graph(config, data)


@jax.jit
@kernel
def _fit_traced(config: Config, data: Dataset) -> Model:
    return search.fit(network_task(config, data))


@formula
def _fit_with_graph(config: Config, data: Dataset) -> Model:
    states, prior, x = discretised(binned(data, config.max_bins), data, charges_choices(config))
    if isinstance(x, jax.core.Tracer) or isinstance(states.n_states, jax.core.Tracer):
        refuse_tracing()
    n_states = (*np.asarray(states.n_states).tolist(), data.n_classes)
    rows = Observations(jnp.vstack([x, data.y]), data.weight, jnp.array(n_states, jnp.int32))

    def climbed(limits: Constraints) -> list[list[int]]:
        sizes = (len(n_states), len(data.y), limits.required, table_size_for(n_states))
        climb = StructureSearch(rows, penalty_for(config), limits, METHODS["hill-climb"], *sizes)
        is_parent = best_edges(climb)
        return np.argwhere(np.asarray(is_parent).T).tolist()

    graph = graph_for(config, n_states, climbed)
    network = fit_tables(graph, rows.states.T, rows.weight, config.estimate, config.alpha)
    return graph_model(states, prior, network)


def refuse_tracing() -> NoReturn:
    raise ValueError(
        f"only {spelt('structure', 'tan')} and {spelt('structure', 'aode')} can be fitted under "
        "jit or vmap, or sharded: any other structure shapes the compiled program"
    )


def graph_for(
    config: Config,
    n_states: tuple[int, ...],
    climbed: Callable[[Constraints], list[list[int]]],
) -> Graph:
    """The given edges, or those found by climbing from naive Bayes, whose edges stay."""
    class_variable = len(n_states) - 1
    if config.structure != "hill-climb":
        return Graph.from_edges(n_states, _given_edges(config.structure, class_variable))
    naive = _naive_edges(class_variable)
    edges = climbed(Constraints.checked(len(n_states), naive, (), _MOST_PARENTS))
    # Listing the naive edges first makes the class each table's first axis.
    return Graph.from_edges(n_states, [*naive, *edges])


def graph_model(states: States, prior: Float[Array, " classes"], network: Network) -> Model:
    """If the class has no parents, its table is the unsmoothed prior, as in naive Bayes."""
    if not network.graph.parents[-1]:
        network = replace(network, tables=(*network.tables[:-1], prior))
    return Model(states, prior, network)


def _naive_edges(class_variable: int) -> list[Sequence[int]]:
    return [(class_variable, column) for column in range(class_variable)]


def _given_edges(pairs: Sequence[Sequence[int]], class_variable: int) -> list[Sequence[int]]:
    """In `pairs` the class is −1. If none has it, it becomes a parent of every column."""
    edges: list[Sequence[int]] = [
        [class_variable if end == -1 else end for end in pair] for pair in pairs
    ]
    if any(class_variable in edge for edge in edges):
        return edges
    return _naive_edges(class_variable) + edges
