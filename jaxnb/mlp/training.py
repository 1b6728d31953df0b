"""Training a perceptron, as a solver: `init` draws the weights, and each `step` is an epoch."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import held_out_share, listed_rows
from jaxnb.core.solver import Solver
from jaxnb.kernels.gathers import IN_BOUNDS, take, zeros_like
from jaxnb.kernels.precision import as_real, real
from jaxnb.mlp import layers
from jaxnb.mlp.config import Config, default_weight_decay, for_chunks, most_epochs, stops_early
from jaxnb.mlp.descent import Learner, mean_loss, optimizer_for
from jaxnb.mlp.inputs import Inputs
from jaxnb.mlp.layers import Params
from jaxnb.mlp.model import Model
from jaxnb.mlp.protocols import PROTOCOLS, Order, Totals

_BLOWN_UP = 1e3  # a mean loss this large, where guessing costs about 1
_HEAVIEST = 1e6  # a weight; with larger ones, the outputs could overflow


@pytree
class Problem:
    """What training is given.

    Attributes:
        validation: The user's own rows to score each epoch on.
        decays: Weight decays, with each of which a network is trained; None for the Config's alone.
        most_patterns: A step takes about so many patterns, if an epoch has more.
    """

    config: Config
    data: Dataset
    key: Array
    validation: Dataset | None = None
    decays: Float[Array, " decays"] | None = None
    most_patterns: int | None = static(default=None)

    @property
    def stops_early(self) -> bool:
        """Whether only an epoch that lowers the validation loss counts as the best."""
        return stops_early(self.config, self.data.n_rows, self.validation is not None)


class History(NamedTuple):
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
        order: Of the rows in that epoch.
        n_steps: How many of its steps are done.
        weight: What the rows weigh in training: 0 for those held out for validation.
        validation: The rows that each epoch is scored on, if any.
        key: From which each epoch's own is made.
    """

    learner: Learner
    record: History
    epoch: Int[Array, ""]
    order: Order
    n_steps: Int[Array, ""]
    weight: Float[Array, " rows"]
    totals: Totals
    weight_decay: Float[Array, ""]
    validation: Dataset | None
    key: Array

    @property
    def is_done(self) -> Bool[Array, ""]:
        return self.record.stopped.all()


def init(problem: Problem) -> Run:
    """Hold out rows for early stopping, standardise the others, and draw the weights."""
    config = problem.config
    data = training = problem.data
    validation = problem.validation
    _check_arguments(config, data, problem.key, validation)
    weights_key, split_key, epochs_key = jax.random.split(problem.key, 3)
    if validation is None and problem.stops_early:
        held_out = held_out_share(split_key, data, config.validation_fraction)
        training = data.masked(~held_out)
        validation = _copied(config, data, held_out)

    inputs = Inputs.blank(data.n_levels, config.flag_holes)
    if config.protocol != "online":  # which sees each row only as it comes
        inputs = inputs.fitted_to(training)
    params = _first_weights(config, weights_key, inputs.width, data.n_classes)
    learner = Learner(params, optimizer_state=(), inputs=inputs, loss=as_real(0))
    return new_run(config, training, epochs_key, learner, validation)


def step(problem: Problem, run: Run, is_differentiable: bool = False) -> Run:
    """An epoch; or of a long one, the next `most_patterns`. `is_differentiable` is as in Epoch."""
    epoch = PROTOCOLS[problem.config.protocol](
        config=replace(problem.config, weight_decay=run.weight_decay),
        data=replace(problem.data, weight=run.weight),
        totals=run.totals,
        inputs=run.learner.inputs,
        key=problem.data.own_key(jax.random.fold_in(run.key, run.epoch)),
        is_differentiable=is_differentiable,
    )
    most = -(-(problem.most_patterns or len(run.weight)) // epoch.patterns_of_a_step)
    if most >= epoch.most_steps:
        learner = epoch.steps(epoch.order(), 0, epoch.most_steps, run.learner)
        return _after_epoch(problem, run._replace(learner=learner))

    order = lax.cond(run.n_steps == 0, epoch.order, lambda: run.order)
    learner = epoch.steps(order, run.n_steps, most, run.learner)
    run = run._replace(learner=learner, order=order, n_steps=run.n_steps + most)
    return lax.cond(
        run.n_steps >= epoch.n_steps, partial(_after_epoch, problem), lambda run: run, run
    )


def finish(problem: Problem, run: Run) -> Model:
    record = run.record
    return Model(
        params=record.params,
        inputs=run.learner.inputs,
        optimizer_state=run.learner.optimizer_state,
        loss_curve=record.loss_curve,
        validation_curve=record.validation_curve,
        n_epochs=record.n_epochs,
        best_epoch=record.best_epoch,
        diverged=record.diverged,
        activation=problem.config.activation,
        loss=problem.config.loss,
    )


TRAINING = Solver(init, step, finish)


def new_run(
    config: Config, data: Dataset, key: Array, learner: Learner, validation: Dataset | None = None
) -> Run:
    """Before the first epoch. An optimizer's state that this optimizer cannot use is replaced."""
    fresh_state = tuple(jax.tree.leaves(optimizer_for(config).init(learner.params)))
    if list(map(jnp.shape, learner.optimizer_state)) != list(map(jnp.shape, fresh_state)):
        learner = learner._replace(optimizer_state=fresh_state)

    blank_curve = jnp.full(most_epochs(config), jnp.nan, real())
    record = History(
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
    decay = (for_chunks(config) if config.protocol == "online" else config).weight_decay
    if decay is None:
        decay = default_weight_decay(data.summed(totals.n_present), data.n_classes)
    epoch = PROTOCOLS[config.protocol](
        config, data, totals, learner.inputs, key, is_differentiable=False
    )
    return Run(
        learner=learner,
        record=record,
        epoch=jnp.int32(0),
        order=zeros_like(jax.eval_shape(epoch.order)),
        n_steps=jnp.int32(0),
        weight=data.weight,
        totals=totals,
        weight_decay=as_real(decay),
        validation=validation,
        key=key,
    )


def _after_epoch(problem: Problem, run: Run) -> Run:
    """Record the epoch's losses, keep its weights if they are the best, and see whether to stop."""
    config = problem.config
    learner = run.learner
    before = run.record
    loss = ratio(learner.loss, run.totals.weight)
    if run.validation is None:
        validation_loss = as_real(jnp.nan)
    else:
        validation_loss = mean_loss(config, learner, run.validation)

    weights = jnp.concatenate([array.ravel() for array in jax.tree.leaves(learner.params)])
    is_sound = (loss < _BLOWN_UP) & (jnp.abs(weights) < _HEAVIEST).all()
    is_no_better = problem.stops_early & (validation_loss >= before.least_loss)
    is_best = is_sound & ~is_no_better

    n_epochs = run.epoch + 1
    params, best_epoch, least_loss = jax.tree.map(
        partial(jnp.where, is_best),
        (learner.params, n_epochs, validation_loss),
        (before.params, before.best_epoch, before.least_loss),
    )
    is_out_of_patience = n_epochs - best_epoch >= min(config.patience, config.max_epochs)
    record = History(
        params=params,
        loss_curve=before.loss_curve.at[run.epoch].set(loss, **IN_BOUNDS),
        validation_curve=before.validation_curve.at[run.epoch].set(validation_loss, **IN_BOUNDS),
        n_epochs=n_epochs,
        best_epoch=best_epoch,
        diverged=~is_sound,
        least_loss=least_loss,
        stopped=~is_sound | is_out_of_patience | (n_epochs == most_epochs(config)),
    )
    return run._replace(
        learner=learner._replace(loss=as_real(0)),
        record=record,
        epoch=n_epochs,
        n_steps=jnp.int32(0),
    )


def _check_arguments(
    config: Config, data: Dataset, key: Array | None, validation: Dataset | None
) -> None:
    if key is None:
        raise ValueError("a network starts from random weights, so it needs a key")
    if data.sharding is not None and config.protocol in ("stochastic", "online"):
        raise ValueError(
            f"{spelt('protocol', config.protocol)} takes one pattern at a time; "
            f"to shard, use {spelt('protocol', 'minibatch')}"
        )
    if validation is None:
        return
    if validation.n_levels != data.n_levels or validation.n_classes != data.n_classes:
        raise ValueError("the validation rows must have the training rows' n_levels and n_classes")


def _first_weights(config: Config, key: Array, n_inputs: int, n_classes: int) -> Params:
    params = layers.init(key, (n_inputs, *config.hidden_layer_sizes, n_classes))
    *hidden_layers, output_layer = jax.tree.map(lambda array: array.astype(real()), params)
    if config.activation == "relu" and config.loss == "squared":
        # A ReLU output that starts below zero would never learn.
        output_layer = output_layer._replace(bias=output_layer.bias + 1)
    return (*hidden_layers, output_layer)


def _copied(config: Config, data: Dataset, held_out: Bool[Array, " rows"]) -> Dataset:
    """The validation rows as a table of their own, so that an epoch scores only those."""
    # Each class may round up.
    capacity = math.ceil(config.validation_fraction * len(data.y)) + data.n_classes
    capacity = min(capacity, len(data.y))
    (row,), (n_held_out,) = listed_rows(held_out[None], capacity)
    weight = jnp.where(jnp.arange(capacity) < n_held_out, take(data.weight, row), 0)
    return replace(data, x=take(data.x, row), y=take(data.y, row), weight=weight)
