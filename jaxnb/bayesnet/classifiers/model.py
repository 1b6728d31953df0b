"""A fitted network classifier, and its predictions. The class is one more variable, the last."""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.classifiers.augmented import Augmented, class_scores
from jaxnb.bayesnet.classifiers.one_dependence import (
    OneDependence,
    averaged_scores,
)
from jaxnb.bayesnet.classifiers.states import States
from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.queries import flat_posteriors, log_evidence
from jaxnb.bayesnet.network import Network, Tables, log_joint
from jaxnb.core.conventions import refuse_batch, row_kernel
from jaxnb.core.dataset import as_rows
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import pytree
from jaxnb.core.statistics.dirichlet import log_probability
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.kernels.loops import map_chunks

_NUMBERS_AT_ONCE = 2**20
_LEAST_ROWS_AT_ONCE = 16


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

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty, unless this is a batch of models from `vmap`."""
        return np.shape(self.prior)[:-1]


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
    refuse_batch(model)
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
    normalise: Callable[..., Array] = jax.nn.softmax,
) -> Float[Array, "rows classes"]:
    if isinstance(network, Augmented):
        scores = class_scores(network, x)
    else:
        scores = averaged_scores(network, x)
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


def _without_a_graph(
    model: Model, x: Float[Array, "rows columns"], normalise: Callable[..., Array]
) -> Float[Array, "rows classes"]:
    network = model.network
    layout = model.states.layout
    assert not isinstance(network, Network)

    def of_chunk(x: Float[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
        in_states = model.states.of_cells(layout.rows(x).cells)
        return posterior_of_states(network, model.prior, in_states, normalise)

    return map_chunks(of_chunk, x, rows_at_once(network))


def rows_at_once(network: Augmented | OneDependence) -> int:
    """For how many rows the messages, or one parent's factors, fit in the cache."""
    if isinstance(network, Augmented):
        numbers_per_row = math.prod(network.tables.shape[:-1])
    else:
        numbers_per_row = 4 * len(network.first_state) * network.log_parent.shape[1]
    return max(_LEAST_ROWS_AT_ONCE, _NUMBERS_AT_ONCE // numbers_per_row)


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
    return normalise(log_posterior(model.prior, scores.T))


def _by_inference(model: Model, states: Int[Array, "rows columns"]) -> Float[Array, "rows classes"]:
    """For a model with a Graph."""
    evidence = jnp.pad(states, ((0, 0), (0, 1)), constant_values=-1)  # the class is unobserved
    of_all_variables, log_p = flat_posteriors(model.network, evidence)
    shares = of_all_variables[:, -len(model.prior) :]
    return jnp.where(log_p[:, None] == -jnp.inf, model.prior, shares / shares.sum(1, keepdims=True))


def log_posterior(
    prior: Float[Array, " classes"], log_joints: Float[Array, "rows classes"]
) -> Float[Array, "rows classes"]:
    """ln P(y | x), from ln P(x, y) of each class."""
    return jax.nn.log_softmax(or_the_prior(log_joints.T, log_probability(prior)).T)
