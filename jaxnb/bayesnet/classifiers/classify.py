"""The network as a classifier: the class is one more variable, after the columns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.classifiers.augmented import Augmented, class_scores, fit_augmented
from jaxnb.bayesnet.classifiers.config import TRACEABLE, Config, penalty_for
from jaxnb.bayesnet.classifiers.one_dependence import (
    OneDependence,
    averaged_scores,
    fit_one_dependence,
)
from jaxnb.bayesnet.classifiers.states import States, most_states, states_for
from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.queries import flat_posteriors, log_evidence
from jaxnb.bayesnet.learning import fit_tables
from jaxnb.bayesnet.network import Network, Tables, log_joint
from jaxnb.bayesnet.structure.edges import Rows
from jaxnb.bayesnet.structure.learners import table_size_for
from jaxnb.bayesnet.structure.local_search import METHODS, SEARCH, Search
from jaxnb.bayesnet.structure.moves import Limits
from jaxnb.bayesnet.structure.spanning import Variables
from jaxnb.core.binning.histograms import Binned, Histograms, binned, histograms_of
from jaxnb.core.conventions import formula, kernel, row_kernel
from jaxnb.core.dataset import Dataset, as_rows
from jaxnb.core.options.spelling import spelt
from jaxnb.core.padded_layout import PaddedLayout
from jaxnb.core.pytree import pytree
from jaxnb.core.schedule import TRACED, Schedule
from jaxnb.core.statistics.dirichlet import Smoothing, log_probability, smoothed
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.kernels.loops import Count, map_chunks
from jaxnb.kernels.platform import at_once

_NUMBERS_AT_ONCE = 2**20
_LEAST_ROWS_AT_ONCE = 16
_MOST_NUMBERS = 2**28
_MOST_PARENTS = 3  # the class and two columns


@pytree
class Model:
    """A fitted network classifier.

    Attributes:
        states: How each column's values become the states of its variable.
        prior: Each class's share of the weight.
        network: For "tan", the edges and tables as arrays; for "aode", the tables of all pairs of
            columns. For any other structure, a Network whose last variable is the class.

    Example:
        >>> model = bayesnet.fit(bayesnet.Config(), data)
        >>> print(np.asarray(model.prior).round(2))
        [0.44 0.2  0.36]
    """

    states: States
    prior: Float[Array, " classes"]
    network: Augmented | OneDependence | Network


def fit(config: Config, data: Dataset, key: Array | None = None) -> Model:
    """Cut the numeric columns into intervals, then learn the network's edges and tables.

    With the structures "tan" and "aode" this is a pure JAX function, for `jit`, `vmap` and
    sharding. With "hill-climb" or given edges it is not: it reads the numbers of states and the
    edges back into Python to make a static Graph, and so raises a ValueError if the rows are
    traced.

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


def predict_proba(model: Model, x: Real[ArrayLike, "rows columns"]) -> Float[Array, "rows classes"]:
    """P(y | x) ∝ P(y, x), by exact inference. It can be traced, whatever the structure.

    Args:
        model: From `fit`.
        x: Rows, coded as in the Dataset. Missing values and unseen levels are summed out.

    Returns:
        Each class's probability. A row that MLE makes impossible in every class gets the prior.

    Example:
        A row of missing values leaves the prior:

        >>> model = bayesnet.fit(bayesnet.Config(), data)
        >>> print(np.asarray(bayesnet.predict_proba(model, np.full((1, 6), np.nan))).round(2))
        [[0.44 0.2  0.36]]
    """
    return _posterior(model, x, jax.nn.softmax)


def predict_log_proba(
    model: Model, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows classes"]:
    """ln P(y | x), which stays finite where the probability is too small for a float.

    Args:
        model: From `fit`.
        x: Rows, as for `predict_proba`.

    Returns:
        The logarithm of each class's probability.

    Example:
        >>> model = bayesnet.fit(bayesnet.Config(), data)
        >>> round(float(np.exp(bayesnet.predict_log_proba(model, data.x))[0].sum()), 4)
        1.0
    """
    return _posterior(model, x, jax.nn.log_softmax)


def _posterior(
    model: Model, x: Real[ArrayLike, "rows columns"], normalise: Callable[..., Array]
) -> Float[Array, "rows classes"]:
    has_graph = isinstance(model.network, Network)
    is_complete = has_graph and _are_all_states(states_of(model.states, x))
    return _posterior_kernel(model, x, normalise, is_complete)


def _are_all_states(states: Int[Array, "rows columns"]) -> bool:
    """Inside `jit`, even concrete rows give traced states."""
    return not isinstance(states, jax.core.Tracer) and bool(np.asarray(states).min(initial=0) >= 0)


@partial(jax.jit, static_argnums=(2, 3))
def _posterior_kernel(
    model: Model,
    x: Real[ArrayLike, "rows columns"],
    normalise: Callable[..., Array],
    is_complete: bool,
) -> Float[Array, "rows classes"]:
    @row_kernel
    def of_rows(model: Model, x: Real[ArrayLike, "some columns"]) -> Float[Array, "some classes"]:
        if not isinstance(model.network, Network):
            return _without_a_graph(model, as_rows(x, len(model.states.layout.n_levels)), normalise)
        states = states_of(model.states, x)
        if is_complete:
            return _by_class(model, states, log_joint, normalise)
        if normalise is jax.nn.log_softmax:  # one pass gives every share, but may round it to 0
            return _by_class(model, states, log_evidence, normalise)
        return _by_inference(model, states)

    return of_rows(model, x)


def posterior_of_states(
    network: Augmented | OneDependence,
    prior: Float[Array, " classes"],
    x: Int[Array, "columns rows"],
    n_columns: Count,
    normalise: Callable[..., Array] = jax.nn.softmax,
) -> Float[Array, "rows classes"]:
    if isinstance(network, Augmented):
        scores = class_scores(network, x, n_columns)
    else:
        scores = averaged_scores(network, x, n_columns)
    return normalise(or_the_prior(scores.T, log_probability(prior)).T)


def as_network(model: Model) -> Network:
    """The classifier's network with its Graph; not for `jit`."""
    if isinstance(model.network, Network):
        return model.network
    if isinstance(model.network, OneDependence):
        raise ValueError(
            f"{spelt('structure', 'aode')} averages one network for each column, so it has no "
            "single graph"
        )
    n_states = np.asarray(model.states.n_states).tolist()
    class_variable = len(n_states)
    padded_tables = np.asarray(model.network.tables)

    tables = []
    parents: list[tuple[int, ...]] = []
    for column, parent in enumerate(model.network.parent.tolist()):
        table = padded_tables[column, :, : n_states[column]]
        if parent < 0:
            tables.append(table[..., 0])
            parents.append((class_variable,))
        else:
            tables.append(table[..., : n_states[parent]].swapaxes(1, 2))
            parents.append((class_variable, parent))
    graph = Graph((*n_states, len(model.prior)), (*parents, ()))
    # NumPy arrays serve as tables, and spare a transfer for each.
    return Network(cast(Tables, (*tables, model.prior)), graph)


class Discretised(NamedTuple):
    """The columns' states, the class prior, and the rows in those states."""

    states: States
    prior: Float[Array, " classes"]
    x: Int[Array, "columns rows"]


def binned_on(schedule: Schedule, config: Config, data: Dataset) -> Binned:
    return schedule.call(binned, data, max_bins=config.max_bins)


def discretised(schedule: Schedule, table: Binned, data: Dataset) -> Discretised:
    histograms = schedule.call(histograms_of, table.layout, table.rows.cells, data, 1.0)
    return schedule.call(_in_states, table, histograms)


def _in_states(table: Binned, histograms: Histograms) -> Discretised:
    states = states_for(table.layout, histograms)
    classes = histograms.classes
    prior = smoothed(classes, classes.sum(), len(classes), 0.0)
    return Discretised(states, prior, states.of_cells(table.rows.cells))


def traced_model(
    schedule: Schedule, config: Config, rows: Discretised, data: Dataset, room: int | None = None
) -> Model:
    """Of TAN or AODE. If the states do not fit in the `room`, the model is of no use.

    By default there is room for as many as the columns could have.
    """
    if room is None:
        most = [most_states((levels,), config.max_bins) for levels in data.n_levels]
        room = room_for(config, np.array(most))
    smoothing = Smoothing.of(config.estimate, config.alpha)
    n_states = rows.states.n_states
    if config.structure == "aode":
        _check_size(data.n_classes * room**2)
        arguments = (rows.x, n_states, rows.prior, data, smoothing)
        averaged = schedule.call(fit_one_dependence, *arguments, room=room)
        return Model(rows.states, rows.prior, averaged)
    _check_size(len(data.n_levels) * data.n_classes * room**2)
    variables = Variables(rows.x, n_states, data, room)
    network = fit_augmented(schedule, variables, rows.prior, smoothing, penalty_for(config))
    return Model(rows.states, rows.prior, network)


def room_for(config: Config, n_states: Int[np.ndarray, " columns"]) -> int:
    """TAN needs room for the states of any one column, and AODE for all and a missing value."""
    return int(n_states.sum() + 1 if config.structure == "aode" else n_states.max())


def _check_size(size: int) -> None:
    if size > _MOST_NUMBERS:
        raise ValueError(
            f"the tables would hold {size:,} numbers, and the limit is {_MOST_NUMBERS:,}; "
            "use fewer columns"
        )


@jax.jit
@kernel
def _fit_traced(config: Config, data: Dataset) -> Model:
    rows = discretised(TRACED, binned_on(TRACED, config, data), data)
    return traced_model(TRACED, config, rows, data)


@formula
def _fit_with_graph(config: Config, data: Dataset) -> Model:
    states, prior, x = discretised(TRACED, binned_on(TRACED, config, data), data)
    if isinstance(x, jax.core.Tracer) or isinstance(states.n_states, jax.core.Tracer):
        refuse_tracing()
    n_states = (*np.asarray(states.n_states).tolist(), data.n_classes)
    rows = Rows(jnp.vstack([x, data.y]), data.weight, jnp.array(n_states, jnp.int32))

    def climbed(limits: Limits) -> list[list[int]]:
        sizes = (len(n_states), len(data.y), table_size_for(n_states))
        search = Search(rows, penalty_for(config), limits, METHODS["hill-climb"], *sizes)
        is_parent = TRACED.loop(SEARCH, search)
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
    climbed: Callable[[Limits], list[list[int]]],
) -> Graph:
    """The given edges, or those found by climbing from naive Bayes, whose edges stay."""
    class_variable = len(n_states) - 1
    if config.structure != "hill-climb":
        return Graph.from_edges(n_states, _given_edges(config.structure, class_variable))
    naive = _naive_edges(class_variable)
    edges = climbed(Limits.checked(len(n_states), naive, (), _MOST_PARENTS))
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


def _without_a_graph(
    model: Model, x: Float[Array, "rows columns"], normalise: Callable[..., Array]
) -> Float[Array, "rows classes"]:
    network = model.network
    layout = model.states.layout
    assert not isinstance(network, Network)

    def of_chunk(x: Float[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
        in_states = model.states.of_cells(layout.rows(x).cells)
        return posterior_of_states(network, model.prior, in_states, layout.n_columns, normalise)

    if isinstance(layout, PaddedLayout):
        return of_chunk(x)
    return map_chunks(of_chunk, x, rows_at_once(network))


def rows_at_once(network: Augmented | OneDependence) -> int:
    """For how many rows the messages, or one parent's factors, fit in the cache."""
    if isinstance(network, Augmented):
        numbers_per_row = math.prod(network.tables.shape[:-1])
    else:
        numbers_per_row = 4 * len(network.first_state) * network.log_parent.shape[1]
    return max(_LEAST_ROWS_AT_ONCE, at_once(_NUMBERS_AT_ONCE) // numbers_per_row)


@jax.jit
@row_kernel
def states_of(states: States, x: Real[ArrayLike, "rows columns"]) -> Int[Array, "rows columns"]:
    return states.encode(as_rows(x, len(states.layout.n_levels)))


def _by_class(
    model: Model,
    states: Int[Array, "rows columns"],
    log_p: Callable[..., Array],
    normalise: Callable[..., Array],
) -> Float[Array, "rows classes"]:
    """For a model with a Graph: `log_p` of each row, with one class after another."""

    def with_class(label: Int[Array, ""]) -> Float[Array, " rows"]:
        return log_p(model.network, jnp.c_[states, jnp.full(len(states), label)])

    scores = lax.map(with_class, jnp.arange(len(model.prior), dtype=jnp.int32))
    return normalise(or_the_prior(scores, log_probability(model.prior)).T)


def _by_inference(model: Model, states: Int[Array, "rows columns"]) -> Float[Array, "rows classes"]:
    """For a model with a Graph."""
    evidence = jnp.pad(states, ((0, 0), (0, 1)), constant_values=-1)  # the class is unobserved
    of_all_variables, _ = flat_posteriors(model.network, evidence)
    shares = of_all_variables[:, -len(model.prior) :]
    return jnp.where(jnp.isnan(shares), model.prior, shares / shares.sum(1, keepdims=True))
