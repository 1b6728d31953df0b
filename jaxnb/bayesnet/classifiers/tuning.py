"""Choosing the penalty on edges: the classifier is fitted afresh with each, on each fold.

TAN and AODE are fitted within a procedure. For a static Graph, a procedure prepares the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.bayesnet.classifiers.classify import (
    Discretised,
    Model,
    binned_on,
    discretised,
    posterior_of_states,
    rows_at_once,
    traced_model,
)
from jaxnb.bayesnet.classifiers.config import Config
from jaxnb.bayesnet.network import Network
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.schedule import Schedule
from jaxnb.core.scoring.folds import Masks, listed_rows, split_fold
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Curve, Scores, curve_of_refits, scores_of
from jaxnb.kernels.gathers import take
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.scans import running_sum

PENALTIES = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)

_PADDED_ROWS_AT_ONCE = 2**8


class Search(NamedTuple):
    """The outcome of `search_penalty`.

    Attributes:
        models: Of all rows, with each penalty.
        n_states: The most that each column has, on all rows or in any fold.
    """

    models: list[Model]
    curve: Curve
    n_states: Int[Array, " columns"]


def fit_on(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    key: Array,
    validation: None = None,
    room: int | None = None,
) -> Model:
    """`fit` of TAN or AODE, as a procedure. `room` is as in `traced_model`."""
    rows = discretise(schedule, config, data, key)
    return traced_model(schedule, config, rows, data, room)


def search_penalty(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array,
    validation: None = None,
    room: int | None = None,
    penalties: tuple[float, ...] = PENALTIES,
    scoring: str = ACCURACY,
) -> Search:
    """The penalties share each fold's intervals."""
    table = binned_on(schedule, config, data)
    configs = [replace(config, penalty=penalty) for penalty in penalties]

    def of_fold(fold: ArrayLike) -> tuple[list[Scores], Int[Array, " columns"]]:
        training, held_out = split_fold(schedule, data, masks, fold)
        rows = discretised(schedule, table, training)
        models = (traced_model(schedule, one, rows, training, room) for one in configs)
        scores = [
            schedule.call(_scores, model, rows.x, held_out, scoring=scoring) for model in models
        ]
        return scores, rows.states.n_states

    scores, n_states = schedule.map(of_fold, len(masks))
    curve = schedule.call(curve_of_refits, penalties, scores, data, masks)
    rows = discretised(schedule, table, data)
    models = [traced_model(schedule, one, rows, data, room) for one in configs]
    return Search(models, curve, schedule.call(_most, rows.states.n_states, n_states))


def discretise(
    schedule: Schedule, config: Config, data: Dataset, key: Array, validation: None = None
) -> Discretised:
    return discretised(schedule, binned_on(schedule, config, data), data)


def discretise_folds(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array,
    validation: None = None,
) -> tuple[list[Discretised], Masks]:
    """All the rows, in the states that each fold's training rows give; and the folds."""
    table = binned_on(schedule, config, data)
    folds = (split_fold(schedule, data, masks, fold) for fold in range(len(masks)))
    return [discretised(schedule, table, training) for training, _ in folds], masks


def _most(
    of_all_rows: Int[Array, " columns"], of_folds: Int[Array, "folds columns"]
) -> Int[Array, " columns"]:
    return jnp.maximum(of_all_rows, of_folds.max(0))


def _scores(
    model: Model, x: Int[Array, "columns rows"], held_out: Dataset, *, scoring: str
) -> Scores:
    network = model.network
    assert not isinstance(network, Network)
    extent = extent_of(held_out)

    def predicted(x: Int[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
        return posterior_of_states(network, model.prior, x.T, extent.n_columns)

    is_held_out = held_out.weight > 0
    if isinstance(held_out, Padded):
        x = jnp.where(is_held_out, x, 0)  # the other rows then need nothing summed out
        shares = map_chunks(predicted, x.T, _PADDED_ROWS_AT_ONCE, extent.n_rows)
    else:
        # One incomplete row has its whole chunk summed out, so the held-out rows go together.
        (row,), (n_held_out,) = listed_rows(is_held_out[None], len(is_held_out))
        listed = map_chunks(predicted, take(x.T, row), rows_at_once(network), n_held_out)
        place = running_sum(is_held_out.astype(jnp.int32)) - 1
        shares = take(listed, jnp.maximum(place, 0))
    return scores_of(shares, held_out, scoring=scoring)
