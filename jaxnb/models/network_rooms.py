"""Which programs TAN and AODE are fitted and applied on, and the padding that they take."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from jaxnb import bayesnet
from jaxnb.bayesnet.classifiers import tuning
from jaxnb.bayesnet.classifiers.augmented import Augmented
from jaxnb.bayesnet.classifiers.classify import room_for
from jaxnb.bayesnet.classifiers.one_dependence import OneDependence
from jaxnb.bayesnet.classifiers.states import MOST_LEVELS, most_states
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.models import layouts
from jaxnb.models.folds import Folds
from jaxnb.models.training import Plan, Training
from jaxnb.runtime.optimisation import level_for
from jaxnb.runtime.padding import SizeClass, pad, pad_to, power_of_two

Result = TypeVar("Result", bayesnet.Model, tuning.Search)

_WIDTHS = (16, 64)  # in a size class, TAN's tables have room for so many states
_COLUMNS_WITH_FULL_ROOM = 256
_LEAST_WIDTH = 4
_LEAST_ROOM = 128  # for all the states of AODE


def run(
    training: Training,
    procedure: Callable[..., Result],
    config: bayesnet.Config,
    folds: Folds | None = None,
    **options: object,
) -> Result:
    """Run a procedure on the programs of a size class; or on its own, if the table is in none."""
    data = training.host
    is_averaged = config.structure == "aode"
    room = 0
    plan = layouts.shared_plan(training, config.max_bins)
    if plan is None:
        plan = Plan(level_for(data.x.size * len(data.n_levels)))
        if not is_averaged and len(data.n_levels) <= _COLUMNS_WITH_FULL_ROOM:
            return training.run(procedure, config, plan, folds, None, **options)

    def unpadded(model: bayesnet.Model) -> bayesnet.Model:
        return _unpadded(model, data.n_levels, data.n_classes, config.max_bins)

    def prepare_to_predict(result: Result) -> None:
        shapes = result.models[0] if isinstance(result, tuning.Search) else result
        model = unpadded(layouts.blank(shapes))
        size = layouts.size_to_predict(model.states.layout, data.n_classes)
        if size is not None:
            layouts.prepare_blocks(bayesnet.predict_proba, for_scoring(model, size, room), size)

    # Only cutting tells how many intervals a column has. If too many, it runs again with room.
    n_states = np.clip(data.n_levels, 2, MOST_LEVELS)
    while room < room_for(config, n_states):
        room = room_for(config, n_states)
        is_wide_tan = (
            plan.size is None and not is_averaged
        )  # each pair of columns pays for the room
        room = (
            max(_LEAST_WIDTH, power_of_two(room)) if is_wide_tan else _rounded_up(room, is_averaged)
        )
        result = training.run(
            procedure, config, plan, folds, prepare_to_predict, room=room, **options
        )
        found = result if isinstance(result, tuning.Search) else result.states
        n_states = np.asarray(found.n_states)
    if isinstance(result, tuning.Search):
        return result._replace(models=list(map(unpadded, result.models)))
    return unpadded(result)


def for_scoring(model: bayesnet.Model, size: SizeClass, room: int | None = None) -> bayesnet.Model:
    """The model in the shapes of a size class."""
    prior = as_jax(pad(np.asarray(model.prior), size.classes))
    network: Augmented | OneDependence
    if isinstance(model.network, OneDependence):
        first_state, log_parent, log_child, _ = map(np.asarray, model.network)
        room = room or _rounded_up(len(log_parent), is_averaged=True)
        network = OneDependence(
            first_state=as_jax(pad(first_state, size.columns)),
            log_parent=as_jax(pad_to(log_parent, (room, size.classes), -np.inf)),
            log_child=as_jax(pad_to(log_child, (room, room, size.classes))),
            information=ABSENT,
        )
    else:
        assert isinstance(model.network, Augmented)
        parent, order, _, tables = map(np.asarray, model.network)
        room = room or _rounded_up(int(model.states.n_states.max()), is_averaged=False)
        tables = pad_to(tables[..., :room, :room], (size.columns, size.classes, room, room))
        parents = as_jax(pad(parent, size.columns))
        network = Augmented(parents, as_jax(pad(order, size.columns)), prior, as_jax(tables))
    return bayesnet.Model(layouts.padded_states(model.states, size), prior, network)


def _rounded_up(room: int, is_averaged: bool) -> int:
    if is_averaged:
        return max(_LEAST_ROOM, power_of_two(room))
    return next(width for width in _WIDTHS if width >= room)


def _unpadded(
    model: bayesnet.Model, n_levels: tuple[int, ...], n_classes: int, n_bins: int
) -> bayesnet.Model:
    """With the shapes that it would have if the table were not padded; AODE with the least."""
    n_columns = len(n_levels)
    states = layouts.unpadded_states(model.states, n_levels, n_bins)
    n_states = np.asarray(states.n_states)
    prior = model.prior[:n_classes]
    if isinstance(model.network, OneDependence):
        room = n_states.sum() + 1
        averaged = OneDependence(
            first_state=model.network.first_state[:n_columns],
            log_parent=model.network.log_parent[:room, :n_classes].copy(),
            log_child=model.network.log_child[:room, :room, :n_classes].copy(),
            information=model.network.information[:n_columns, :n_columns].copy(),
        )
        return bayesnet.Model(states, prior, averaged)

    # A parent's state that never occurs has equal shares.
    assert isinstance(model.network, Augmented)
    width = most_states(n_levels, n_bins)
    equal_shares = (np.arange(width) < n_states[:, None]) / np.maximum(n_states[:, None], 1)
    tables = np.empty((n_columns, n_classes, width, width), np.float32)
    tables[:] = equal_shares[:, None, :, None]
    fitted = model.network.tables[:n_columns, :n_classes, :width, :width]
    tables[tuple(map(slice, fitted.shape))] = fitted

    parent, order, _, _ = model.network
    network = Augmented(parent[:n_columns], order[:n_columns], prior, as_jax(tables))
    return bayesnet.Model(states, prior, network)
