"""Fitting TAN or AODE in tables that are no larger than the columns' states need."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnb import bayesnet
from jaxnb.bayesnet.classifiers.augmented import Augmented
from jaxnb.bayesnet.classifiers.one_dependence import OneDependence
from jaxnb.bayesnet.classifiers.states import MOST_LEVELS, most_states
from jaxnb.bayesnet.classifiers.task import capacity_for, network_task
from jaxnb.bayesnet.structure.spanning import Pairing, Variables
from jaxnb.core.host import as_jax
from jaxnb.core.scoring.scores import Curve
from jaxnb.models.folds import Folds
from jaxnb.models.training import Compilation, Training
from jaxnb.runtime.driver import Progress
from jaxnb.runtime.optimisation import level_for
from jaxnb.runtime.padding import power_of_two

_COLUMNS_AT_FULL_CAPACITY = 256  # up to so many, TAN's tables hold as many states as could occur
_LEAST_CAPACITY = {"tan": 4, "aode": 128}


def fit(
    training: Training, config: bayesnet.Config, folds: Folds | None, is_choosing: bool
) -> tuple[bayesnet.Model, Curve | None]:
    data = training.host
    plan = Compilation(level_for(data.x.size * len(data.n_levels)), gauge=share_paired)
    how: dict[str, Hashable] = {"scoring": training.scoring, "is_choosing": is_choosing}

    def with_capacity(capacity: int | None) -> tuple[bayesnet.Model, Curve | None, Any]:
        found = training.run(
            network_task, config, plan, folds, None, None, capacity=capacity, **how
        )
        return (found, None, found.states.n_states) if folds is None else found

    if config.structure == "tan" and len(data.n_levels) <= _COLUMNS_AT_FULL_CAPACITY:
        return with_capacity(None)[:2]

    # Only cutting tells how many intervals a column has. If too many, it runs again with more.
    n_states = np.clip(data.n_levels, 2, MOST_LEVELS)
    capacity = 0
    while capacity < capacity_for(config, n_states):
        capacity = max(
            _LEAST_CAPACITY[config.structure], power_of_two(capacity_for(config, n_states))
        )
        model, curve, n_states = with_capacity(capacity)
    return _resized(model, most_states(data.n_levels, config.max_bins)), curve


def share_paired(variables: Variables, state: Pairing) -> Progress:
    """Each variable is paired with the later ones, so the first take longest."""
    return Progress(1 - (1 - state.n_done / variables.data.extent.n_columns) ** 2)


def _resized(model: bayesnet.Model, width: int) -> bayesnet.Model:
    """TAN with tables of this width, as the core gives it; or AODE with the least that serves."""
    n_states = np.asarray(model.states.n_states)
    network = model.network
    if isinstance(network, OneDependence):
        size = n_states.sum() + 1
        log_child = network.log_child[:size, :size].copy()
        return replace(
            model,
            network=network._replace(log_parent=network.log_parent[:size], log_child=log_child),
        )

    # A parent's state that never occurs has equal shares.
    assert isinstance(network, Augmented)
    equal_shares = (np.arange(width) < n_states[:, None]) / np.maximum(n_states[:, None], 1)
    tables = np.empty((*network.tables.shape[:2], width, width), np.float32)
    tables[:] = equal_shares[:, None, :, None]
    fitted = network.tables[..., :width, :width]
    tables[tuple(map(slice, fitted.shape))] = fitted
    return replace(model, network=network._replace(tables=as_jax(tables)))
