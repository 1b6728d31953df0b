"""Training in progress: how it is set up, and how it goes from one epoch to the next."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.schedule import Progress
from jaxnb.kernels.gathers import IN_BOUNDS
from jaxnb.kernels.platform import on_accelerator
from jaxnb.kernels.precision import as_real, real
from jaxnb.mlp.config import (
    Config,
    batch_size_for,
    default_weight_decay,
    stops_early,
    weight_decay_for,
)
from jaxnb.mlp.descent import Learner, mean_loss, optimizer_for
from jaxnb.mlp.inputs import Encoded, Inputs
from jaxnb.mlp.model import Model, PaddedModel
from jaxnb.mlp.network import Params
from jaxnb.mlp.protocols import PROTOCOLS, Epoch, Order, Totals

_PRODUCTS_AT_ONCE = 16  # a matrix product is so much faster than other work
_LEAST_WORK_OF_AN_UPDATE = 2**10
_WORK_OF_A_STRETCH = 2**27  # some tenths of a second
_BLOWN_UP = 1e3  # a mean loss this large, where guessing costs about 1
_HEAVIEST = 1e6  # a weight; with larger ones, the outputs could overflow


class Setup(NamedTuple):
    """What the options and the table's columns settle.

    For a Padded table these are data, and the Config's static options are only upper bounds.

    Attributes:
        inputs: Before any row is seen.
        stops_early: Whether only an epoch that lowers the validation loss counts as the best.
        weight_decay: NaN for the default.
    """

    inputs: Inputs
    batch_size: Int[Array, ""] | int
    max_epochs: Int[ArrayLike, ""]
    stops_early: Bool[ArrayLike, ""]
    validation_fraction: Float[ArrayLike, ""]
    patience: Int[ArrayLike, ""]
    weight_decay: Shaped[ArrayLike, ""]

    @classmethod
    def of(cls, config: Config, data: Dataset, has_validation: bool) -> "Setup":
        return cls(
            inputs=Inputs.blank(data.n_levels, config.flag_holes),
            batch_size=min(batch_size_for(config, data.n_rows), data.n_rows),
            max_epochs=most_epochs(config),
            stops_early=stops_early(config, data.n_rows, has_validation),
            validation_fraction=config.validation_fraction,
            patience=min(config.patience, config.max_epochs),
            weight_decay=weight_decay_for(config),
        )


class Record(NamedTuple):
    """How the epochs so far went. The names are those of the Model.

    Attributes:
        least_loss: The validation loss of `params`.
        stopped: Whether training is over.
    """

    params: Params
    loss_curve: Float[Array, " epochs"]
    validation_curve: Float[Array, " epochs"]
    n_epochs: Int[Array, ""]
    best_epoch: Int[Array, ""]
    diverged: Bool[Array, ""]
    least_loss: Float[Array, ""]
    stopped: Bool[Array, ""]


class Run(NamedTuple):
    """Training in progress.

    Attributes:
        epoch: The number of the one under way. Networks that train side by side share it.
        order: That of the epoch under way.
        n_steps: How many of its steps are done.
        work: As in Progress.
        share: Of the most epochs that there can be.
        weight: What the rows weigh in training: 0 for those held out for validation.
        encoded: The training rows, if they were encoded once for all epochs.
        validation: The rows that each epoch is scored on, if any.
        keys: The random key of each epoch.
    """

    learner: Learner
    record: Record
    epoch: Int[Array, ""]
    order: Order
    n_steps: Int[Array, ""]
    work: Float[Array, ""]
    share: Float[Array, ""]
    weight: Float[Array, " rows"]
    totals: Totals
    weight_decay: Float[Array, ""]
    encoded: Encoded | None
    validation: Dataset | None
    keys: Shaped[Array, " epochs ..."]

    @property
    def progress(self) -> Progress:
        record = self.record
        loss = jnp.nanmin(record.loss_curve[..., self.epoch - 1])
        return Progress(record.stopped.all(), self.work, self.share, loss)


def new_run(
    config: Config,
    setup: Setup,
    data: Dataset,
    key: Array,
    learner: Learner,
    validation: Dataset | None = None,
) -> Run:
    """Before the first epoch. An optimizer's state that this optimizer cannot use is replaced."""
    fresh_state = tuple(jax.tree.leaves(optimizer_for(config).init(learner.params)))
    if list(map(jnp.shape, learner.optimizer_state)) != list(map(jnp.shape, fresh_state)):
        learner = learner._replace(optimizer_state=fresh_state)

    blank_curve = jnp.full(most_epochs(config), jnp.nan, real())
    record = Record(
        params=learner.params,
        loss_curve=blank_curve,
        validation_curve=blank_curve,
        n_epochs=jnp.int32(0),
        best_epoch=jnp.int32(0),
        diverged=jnp.bool(False),
        least_loss=as_real(jnp.inf),
        stopped=jnp.bool(False),
    )
    totals = Totals.of(data)
    default = default_weight_decay(data.summed(totals.n_present), extent_of(data).n_classes)
    given = as_real(setup.weight_decay)
    return Run(
        learner=learner,
        record=record,
        epoch=jnp.int32(0),
        order=jnp.zeros_like(
            data.y, real() if PROTOCOLS[config.protocol].orders_weights else jnp.int32
        ),
        n_steps=jnp.int32(0),
        work=as_real(0),
        share=as_real(0),
        weight=data.weight,
        totals=totals,
        weight_decay=jnp.where(jnp.isnan(given), default, given),
        encoded=data if isinstance(data, Encoded) else None,
        validation=validation,
        keys=jax.vmap(partial(jax.random.fold_in, key))(jnp.arange(len(blank_curve))),
    )


def whole_epoch(
    config: Config, setup: Setup, data: Dataset, run: Run, is_fixed: bool = False
) -> Run:
    """`is_fixed` is as in an Epoch."""
    epoch = _epoch_of(config, setup, data, run, is_fixed)
    run = _after_steps(epoch, run._replace(order=epoch.order()), 0, epoch.n_steps, epoch.most_steps)
    return _after_epoch(config, setup, run)


def stretch(config: Config, setup: Setup, data: Dataset, run: Run) -> Run:
    """An epoch; or if that could be long, only some of its steps, so that it can be interrupted."""
    epoch = _epoch_of(config, setup, data, run, is_fixed=False)
    most_steps = max(1, int(_WORK_OF_A_STRETCH / _work_of_a_step(epoch, run)))
    if most_steps >= len(data.y):
        return whole_epoch(config, setup, data, run)

    order = lax.cond(run.n_steps == 0, epoch.order, lambda: run.order)
    end = jnp.minimum(run.n_steps + most_steps, epoch.n_steps)
    most = epoch.most_steps and min(epoch.most_steps, most_steps)
    run = _after_steps(epoch, run._replace(order=order), run.n_steps, end, most)
    n_epochs = run.epoch + ratio(end, epoch.n_steps)
    run = run._replace(share=as_real(n_epochs / setup.max_epochs))
    after_epoch = partial(_after_epoch, config, setup)
    return lax.cond(end == epoch.n_steps, after_epoch, lambda run: run, run)


def work_of(n_patterns: float, n_updates: float, n_weights: int) -> float:
    """Roughly how many numbers training handles."""
    products = n_patterns * n_weights / _PRODUCTS_AT_ONCE
    return products + n_updates * max(n_weights, _LEAST_WORK_OF_AN_UPDATE)


def model_of(config: Config, data: Dataset, run: Run) -> Model:
    record = run.record
    model = Model(
        params=record.params,
        inputs=run.learner.inputs,
        optimizer_state=run.learner.optimizer_state,
        loss_curve=record.loss_curve,
        validation_curve=record.validation_curve,
        n_epochs=record.n_epochs,
        best_epoch=record.best_epoch,
        diverged=record.diverged,
        activation=config.activation,
        loss=config.loss,
    )
    if isinstance(data, Padded):
        return PaddedModel(**vars(model), n_classes=data.extent.n_classes)
    return model


def most_epochs(config: Config) -> int:
    return 1 if config.protocol == "online" else config.max_epochs


def _epoch_of(config: Config, setup: Setup, data: Dataset, run: Run, is_fixed: bool) -> Epoch:
    return PROTOCOLS[config.protocol](
        config=replace(config, weight_decay=run.weight_decay),
        data=run.encoded or replace(data, weight=run.weight),
        totals=run.totals,
        batch_size=setup.batch_size,
        key=data.own_key(run.keys[run.epoch]),
        is_fixed=is_fixed or on_accelerator(),
    )


def _after_steps(
    epoch: Epoch, run: Run, start: Int[Array, ""] | int, end: Int[Array, ""], most: int | None
) -> Run:
    return run._replace(
        learner=epoch.steps(run.order, start, end, most, run.learner),
        n_steps=jnp.int32(end),
        work=run.work + as_real(end - start) * _work_of_a_step(epoch, run),
    )


def _work_of_a_step(epoch: Epoch, run: Run) -> float:
    n_weights = sum(array.size for array in jax.tree.leaves(run.learner.params))
    return work_of(*epoch.size_of_a_step, n_weights)


def _after_epoch(config: Config, setup: Setup, run: Run) -> Run:
    """Record the epoch's losses, keep its weights if they are the best, and see whether to stop."""
    learner = run.learner
    before = run.record
    loss = ratio(learner.loss, run.totals.weight)
    if run.validation is None:
        validation_loss = as_real(jnp.nan)
    else:
        validation_loss = mean_loss(config, learner, run.validation)

    weights = jnp.concatenate([array.ravel() for array in jax.tree.leaves(learner.params)])
    is_sound = (loss < _BLOWN_UP) & (jnp.abs(weights) < _HEAVIEST).all()
    is_no_better = setup.stops_early & (validation_loss >= before.least_loss)
    is_best = is_sound & ~is_no_better

    n_epochs = run.epoch + 1
    params, best_epoch, least_loss = lax.cond(
        is_best,
        lambda: (learner.params, n_epochs, validation_loss),
        lambda: (before.params, before.best_epoch, before.least_loss),
    )
    is_out_of_patience = n_epochs - best_epoch >= setup.patience
    record = Record(
        params=params,
        loss_curve=before.loss_curve.at[run.epoch].set(loss, **IN_BOUNDS),
        validation_curve=before.validation_curve.at[run.epoch].set(validation_loss, **IN_BOUNDS),
        n_epochs=n_epochs,
        best_epoch=best_epoch,
        diverged=~is_sound,
        least_loss=least_loss,
        stopped=~is_sound | is_out_of_patience | (n_epochs == setup.max_epochs),
    )
    return run._replace(
        learner=learner._replace(loss=as_real(0)),
        record=record,
        epoch=n_epochs,
        n_steps=jnp.int32(0),
        share=as_real(n_epochs / setup.max_epochs),
    )
