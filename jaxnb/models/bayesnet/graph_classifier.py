"""The network classifier with climbed or given edges, on the programs that all networks share.

Its Graph is read from values, so no one program can fit it: the host takes it from step to step.
"""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnb.bayesnet import Config, Model, Network
from jaxnb.bayesnet.classifiers.config import charges_choices, penalty_for
from jaxnb.bayesnet.classifiers.fitting import graph_for, graph_model, refuse_tracing
from jaxnb.bayesnet.classifiers.model import as_network, log_posterior
from jaxnb.bayesnet.classifiers.states import Discretised, discretised
from jaxnb.bayesnet.classifiers.task import PENALTIES
from jaxnb.bayesnet.structure.moves import Constraints
from jaxnb.core.binning.layout import binned
from jaxnb.core.host import as_jax
from jaxnb.core.scoring.folds import HELD_OUT, TRAINED_ON
from jaxnb.core.scoring.scores import Curve, Scores, curve_of, scores_of
from jaxnb.core.statistics.dirichlet import pseudo_count
from jaxnb.models.bayesnet import inference, structure, tables
from jaxnb.models.folds import Folds
from jaxnb.models.training import Training
from jaxnb.runtime.blocks import by_blocks, large_blocks
from jaxnb.runtime.optimisation import level_for
from jaxnb.runtime.padding import pad
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler, on_device

_VALUES_AT_ONCE = 2**23


def fit(
    training: Training, config: Config, folds: Folds | None, is_choosing: bool
) -> tuple[Model, Curve | None]:
    """The model of all rows; given folds, with the penalty that does best on them."""
    if training.devices.mesh is not None:
        refuse_tracing()
    host = training.host
    n_rows = len(host.y)
    data = on_device(training.padded(host))
    level = level_for(host.x.size * host.n_classes)
    call = Compiler.at(level).call
    table = call(binned, data, max_bins=config.max_bins)

    def discretised_by(weight: Float[np.ndarray, " rows"]) -> Discretised:
        rows = replace(data, weight=pad(weight, len(data.y)))
        states, prior, x = jax.device_get(
            call(discretised, table, rows, charges_choices=charges_choices(config))
        )
        return Discretised(states, prior, x[:, :n_rows])

    of_all_rows = discretised_by(host.weight)
    if folds is None:
        return _fitted(training, config, of_all_rows, host.weight), None
    penalties = np.array(PENALTIES if is_choosing else [config.penalty], np.float32)
    configs = [replace(config, penalty=float(penalty)) for penalty in penalties]
    masks = np.asarray(training.masks_of(folds, data, level))

    def sweep(roles: Shaped[np.ndarray, " more_rows"]) -> list[Scores]:
        weight = host.weight * (roles[:n_rows] == TRAINED_ON)
        rows = discretised_by(weight)
        held_out = np.flatnonzero(roles[:n_rows] == HELD_OUT)
        held_out_rows = replace(data, weight=pad(host.weight, len(roles)) * (roles == HELD_OUT))

        def scores_with(config: Config) -> Scores:
            shares = np.zeros((len(roles), host.n_classes), np.float32)
            model = _fitted(training, config, rows, weight)
            shares[held_out] = np.exp(log_shares(model, np.asarray(rows.x).T[held_out]))
            return jax.device_get(call(scores_of, shares, held_out_rows, scoring=training.scoring))

        return list(map(scores_with, configs))

    scores = Scores(*np.array(list(map(sweep, masks))).T)
    models = [_fitted(training, one, of_all_rows, host.weight) for one in configs]
    sizes = np.array([len(as_network(model).graph.edges) for model in models], np.float32)
    curve = jax.device_get(call(curve_of, penalties, scores, sizes, data, masks))
    return models[curve.best], curve


def log_shares(
    model: Model, states: Int[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "rows classes"]:
    """`bayesnet.predict_log_proba`, of rows in the model's states."""
    network = as_network(model)
    n_classes = len(model.prior)
    chunk = 1 + _VALUES_AT_ONCE // (len(network.graph.n_states) * n_classes)
    log_joints = np.empty((len(states), n_classes), np.float32)
    for start in range(0, len(states), chunk):
        some = states[start : start + chunk]
        labels = np.tile(np.arange(n_classes, dtype=np.int32), len(some))
        with_each_class = np.column_stack([some.repeat(n_classes, 0), labels])
        log_joint = inference.log_evidence(network, with_each_class)
        log_joints[start : start + chunk] = log_joint.reshape(-1, n_classes)
    with placed_for(0):
        return by_blocks(log_posterior, model.prior, log_joints, large_blocks(*log_joints.shape))


def _fitted(
    training: Training, config: Config, rows: Discretised, weight: Float[np.ndarray, " rows"]
) -> Model:
    x = np.column_stack([rows.x.T, training.host.y]).astype(np.int32)
    n_states = (*rows.states.n_states.tolist(), len(rows.prior))

    def climbed(limits: Constraints) -> list[list[int]]:
        penalty = float(penalty_for(config))
        is_parent = structure.searched(
            x, weight, n_states, penalty, limits, "hill-climb", training.progress
        )
        return np.argwhere(is_parent.T).tolist()

    graph = graph_for(config, n_states, climbed)
    counted = tables.counted(graph, x, weight, pseudo_count(config.estimate, config.alpha))
    return graph_model(rows.states, rows.prior, Network(tuple(map(as_jax, counted)), graph))
