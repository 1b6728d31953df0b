"""The network classifier with climbed or given edges, on the programs that all networks share.

Its Graph is read from values, so it is no one procedure: the host takes it from stage to stage.
"""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxnb.bayesnet import Config, Model, Network
from jaxnb.bayesnet.classifiers import tuning
from jaxnb.bayesnet.classifiers.classify import Discretised, graph_for, graph_model, refuse_tracing
from jaxnb.bayesnet.classifiers.config import penalty_for
from jaxnb.bayesnet.structure.moves import Limits
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.core.scoring.folds import HELD_OUT, TRAINED_ON
from jaxnb.core.scoring.scores import Curve, Scores, curve_of_refits, scores_of
from jaxnb.core.statistics.dirichlet import Smoothing
from jaxnb.models import layouts, network_fitting, network_inference, network_search
from jaxnb.models.base import in_logs
from jaxnb.models.folds import Folds
from jaxnb.models.training import Plan, Training
from jaxnb.runtime.optimisation import Level, level_for
from jaxnb.runtime.padding import pad, pad_to
from jaxnb.runtime.programs import Compiler

_VALUES_AT_ONCE = 2**23


def fit(training: Training, config: Config) -> Model:
    return _fitted(training, config, _discretised(training, config), training.host.weight)


def search(
    training: Training, config: Config, folds: Folds, penalties: Sequence[float]
) -> tuple[list[Model], Curve]:
    """The model of all rows with each penalty, and their curve."""
    data = training.host
    configs = [replace(config, penalty=penalty) for penalty in penalties]
    of_folds, masks = training.run(tuning.discretise_folds, config, _plan(training, config), folds)
    roles = np.asarray(masks)[:, : len(data.y)]
    call = Compiler.at(Level.NONE).call
    labels = replace(training.padded(data), x=ABSENT, n_levels=())

    def scores_on(fold: int, config: Config) -> Scores:
        rows = _unpadded(of_folds[fold], training, config)
        model = _fitted(training, config, rows, data.weight * (roles[fold] == TRAINED_ON))
        held_out = np.flatnonzero(roles[fold] == HELD_OUT)
        shares = np.zeros((len(labels.y), data.n_classes), np.float32)
        shares[held_out] = class_shares(model, np.asarray(rows.x).T[held_out])
        weight = pad(data.weight * (roles[fold] == HELD_OUT), len(labels.y))
        held_out_rows = replace(labels, weight=as_jax(weight))
        return call(scores_of, shares, held_out_rows, scoring=training.scoring)

    def scores_with(config: Config) -> Scores:
        of_each = (scores_on(fold, config) for fold in range(len(roles)))
        return jax.tree.map(lambda *folds: np.stack(folds), *of_each)

    scores = list(map(scores_with, configs))
    padded_masks = pad_to(roles, (len(roles), len(labels.y)))
    curve = jax.device_get(call(curve_of_refits, penalties, scores, labels, padded_masks))
    rows = _discretised(training, config)
    return [_fitted(training, one, rows, data.weight) for one in configs], curve


def class_shares(
    model: Model, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    """`bayesnet.predict_proba`, of rows in the model's states."""
    network = model.network
    assert isinstance(network, Network)
    shares = np.empty((len(states), len(model.prior)))
    is_complete = (states >= 0).all(1)
    chunk = 1 + _VALUES_AT_ONCE // (sum(network.graph.n_states) * len(model.prior))
    for method, applies in ((_by_lookup, is_complete), (_by_inference, ~is_complete)):
        numbers = np.flatnonzero(applies)
        for start in range(0, len(numbers), chunk):
            rows = numbers[start : start + chunk]
            shares[rows] = method(network, states[rows])
    shares[np.isnan(shares).any(1)] = model.prior  # MLE made the row impossible in every class
    return shares / shares.sum(1, keepdims=True)


def log_shares(
    model: Model, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    """`bayesnet.predict_log_proba`, of rows in the model's states."""
    network = model.network
    assert isinstance(network, Network)
    chunk = 1 + _VALUES_AT_ONCE // (len(network.graph.n_states) * len(model.prior))
    logs = np.empty((len(states), len(model.prior)))
    for start in range(0, len(states), chunk):
        logs[start : start + chunk] = _with_each_class(network, states[start : start + chunk])
    logs[np.isneginf(logs).all(1)] = in_logs(np.asarray(model.prior))
    return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)


def _with_each_class(
    network: Network, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    """ln P(x, y)"""
    n_classes = network.graph.n_states[-1]
    labels = np.tile(np.arange(n_classes, dtype=np.int32), len(states))
    labelled = np.column_stack([states.repeat(n_classes, 0), labels])
    return network_inference.log_evidence(network, labelled).reshape(-1, n_classes)


def _by_lookup(
    network: Network, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    scores = _with_each_class(network, states)
    top = scores.max(1, keepdims=True)
    return np.exp(scores - np.where(top > -np.inf, top, np.nan))


def _by_inference(
    network: Network, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    evidence = np.pad(states, ((0, 0), (0, 1)), constant_values=-1)  # the class is unobserved
    of_all_variables, _ = network_inference.posteriors(network, evidence)
    return of_all_variables[:, -network.graph.n_states[-1] :]


def _plan(training: Training, config: Config) -> Plan:
    if training.devices.mesh is not None:
        refuse_tracing()
    data = training.host
    own = Plan(level_for(data.x.size * data.n_classes))
    return layouts.shared_plan(training, config.max_bins) or own


def _discretised(training: Training, config: Config) -> Discretised:
    rows = training.run(tuning.discretise, config, _plan(training, config))
    return _unpadded(rows, training, config)


def _unpadded(rows: Discretised, training: Training, config: Config) -> Discretised:
    data = training.host
    states = layouts.unpadded_states(rows.states, data.n_levels, config.max_bins)
    x = rows.x[: len(data.n_levels), : len(data.y)]
    return Discretised(states, rows.prior[: data.n_classes], x)


def _fitted(
    training: Training, config: Config, rows: Discretised, weight: Float[np.ndarray, " rows"]
) -> Model:
    x = np.column_stack([rows.x.T, training.host.y]).astype(np.int32)
    n_states = (*rows.states.n_states.tolist(), len(rows.prior))

    def climbed(limits: Limits) -> list[list[int]]:
        penalty = float(penalty_for(config))
        return network_search.searched_edges(
            x, weight, n_states, penalty, limits, "hill-climb", training.progress
        )

    graph = graph_for(config, n_states, climbed)
    added = Compiler.at(Level.NONE).call(_added, Smoothing.of(config.estimate, config.alpha))
    tables = network_fitting.counted(graph, x, weight, float(added))
    return graph_model(rows.states, rows.prior, Network(tuple(map(as_jax, tables)), graph))


def _added(smoothing: Smoothing) -> Float[Array, ""]:
    return smoothing.added
