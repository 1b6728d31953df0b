"""Training a network: as a pure function, and as a procedure that the host can interrupt."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxnb.core.conventions import in_this_context, kernel
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.options.spelling import spelt
from jaxnb.core.schedule import Loop, Schedule
from jaxnb.core.scoring.folds import Masks, held_out_share
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Tuned, curve_of_refits, refit_scores
from jaxnb.kernels.gathers import take
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.sorting import argsort_columns
from jaxnb.mlp.config import Config, stops_early, weight_decay_for
from jaxnb.mlp.descent import Learner
from jaxnb.mlp.inputs import Encoded, Inputs, PaddedInputs
from jaxnb.mlp.model import Model, predict_proba
from jaxnb.mlp.network import Params, init, init_padded, up_to
from jaxnb.mlp.run import Run, Setup, model_of, most_epochs, new_run, stretch, whole_epoch


@jax.jit
@kernel
def fit(config: Config, data: Dataset, key: Array, validation: Dataset | None = None) -> Model:
    """Train a network from random weights. A pure function, for `jit`, `vmap` and `grad`.

    Args:
        config: The shape of the network, and how it is trained.
        data: The training rows.
        key: The random key of the first weights, the validation share and the patterns' order.
        validation: Rows to score each epoch on. Early stopping then holds out none of `data`.

    Returns:
        The trained Model. If it `diverged`, it has the last sound weights. It is differentiable in
        the traced options and in the rows and their weights, with the number of epochs held fixed.

    Example:
        >>> model = mlp.fit(mlp.Config(), data, key)
        >>> bool(model.loss_curve[-1] < model.loss_curve[0] / 10)
        True
    """
    train = jax.custom_jvp(in_this_context(_until_stopped))
    train.defjvp(in_this_context(partial(jax.jvp, _for_all_epochs)))
    job = Job(config, data, key, validation)
    return finish(job, train(job, start(job)))


def _until_stopped(job: "Job", run: Run) -> Run:
    epoch = partial(whole_epoch, job.config, job.setup, job.data)
    return lax.while_loop(lambda run: ~run.record.stopped, epoch, run)


def _for_all_epochs(job: "Job", run: Run) -> Run:
    """The same, in loops of fixed lengths. Reverse mode keeps only the start of each epoch."""
    epoch = partial(whole_epoch, job.config, job.setup, job.data, is_fixed=True)

    @jax.checkpoint
    def unless_stopped(run: Run, _: None) -> tuple[Run, None]:
        return lax.cond(run.record.stopped, lambda run: run, epoch, run), None

    return lax.scan(unless_stopped, run, length=most_epochs(job.config))[0]


@jax.jit
@kernel
def update(config: Config, model: Model, data: Dataset, key: Array) -> Model:
    """Train a model for one more epoch. A pure function.

    Args:
        config: How to train. The optimizer goes on from the model's state, if that fits it.
        model: From `fit` or `update`.
        data: The rows of this epoch, with the model's `n_levels` and `n_classes`.
        key: The random key of the patterns' order.

    Returns:
        The Model after that epoch, which is all that its curves cover.

    Example:
        >>> model = mlp.fit(mlp.Config(), data, key)
        >>> mlp.update(mlp.Config(), model, data, key).loss_curve.shape
        (1,)
    """
    n_classes = len(model.params[-1].bias)
    if data.n_levels != model.inputs.n_levels or data.n_classes != n_classes:
        raise ValueError("the new rows must have the model's n_levels and n_classes")
    weight_decay = weight_decay_for(config, more_to_come=True)
    config = replace(config, max_epochs=1, early_stopping=False, weight_decay=weight_decay)
    setup = Setup.of(config, data, has_validation=False)
    inputs = model.inputs if config.protocol == "online" else model.inputs.having_seen(data)
    learner = Learner(model.params, model.optimizer_state, inputs, loss=as_real(0))
    run = new_run(config, setup, data, key, learner)
    return model_of(config, data, whole_epoch(config, setup, data, run))


def fit_on(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    key: Array,
    validation: Dataset | None = None,
    setup: Setup | None = None,
) -> Model:
    """`fit`, as a procedure. A Padded table needs its `setup`."""
    return schedule.loop(Loop(start, step, finish), Job(config, data, key, validation, setup))


def validate(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array,
    validation: Dataset | None = None,
    setup: Setup | None = None,
    scoring: str = ACCURACY,
) -> Tuned:
    """The network of all rows, and the score of one more on each fold."""
    fit_to = partial(fit_on, schedule, config, key=key, validation=validation, setup=setup)

    def fit_and_predict(training: Dataset) -> Float[Array, "rows classes"]:
        return schedule.call(predict_proba, fit_to(training), data.x)

    model, scores = schedule.both(
        partial(fit_to, data),
        partial(refit_scores, schedule, fit_and_predict, data, masks, scoring),
    )
    return Tuned(model, schedule.call(curve_of_refits, [0.0], [scores], data, masks))


class Job(NamedTuple):
    config: Config
    data: Dataset
    key: Array
    validation: Dataset | None
    given_setup: Setup | None = None

    @property
    def setup(self) -> Setup:
        return self.given_setup or Setup.of(self.config, self.data, self.validation is not None)


def start(job: Job) -> Run:
    config, data, key, validation, _ = job
    _check_arguments(config, data, key, validation)
    setup = job.setup
    weights_key, split_key, epochs_key = jax.random.split(key, 3)
    held_out = None
    if validation is None and stops_early(config, data.n_rows, has_validation=False):
        held_out = held_out_share(split_key, data, setup.validation_fraction) & setup.stops_early
    training = data if held_out is None else data.masked(~held_out)

    inputs = setup.inputs
    if config.protocol != "online":  # which sees each row only as it comes
        inputs = inputs.fitted_to(training)
        training = _ready(training, inputs)
        validation = validation and _ready(validation, inputs)
    if held_out is not None:
        validation = _copied(config, replace(training, weight=data.weight), held_out)

    params = _first_weights(config, weights_key, inputs, data)
    learner = Learner(params, optimizer_state=(), inputs=inputs, loss=as_real(0))
    return new_run(config, setup, training, epochs_key, learner, validation)


def step(job: Job, run: Run) -> Run:
    return stretch(job.config, job.setup, job.data, run)


def finish(job: Job, run: Run) -> Model:
    return model_of(job.config, job.data, run)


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


def _first_weights(config: Config, key: Array, inputs: Inputs, data: Dataset) -> Params:
    hidden = config.hidden_layer_sizes
    room = (inputs.width, *hidden, data.n_classes)
    n_classes = extent_of(data).n_classes
    if isinstance(inputs, PaddedInputs):
        params = init_padded(key, (inputs.n_inputs, *hidden, n_classes), room)
    else:
        params = init(key, room)
    *hidden_layers, output_layer = jax.tree.map(lambda array: array.astype(real()), params)
    if config.activation == "relu" and config.loss == "squared":
        # A ReLU output that starts below zero would never learn.
        output_layer = output_layer._replace(bias=up_to(n_classes, output_layer.bias + 1, 0))
    return (*hidden_layers, output_layer)


def _ready(data: Dataset, inputs: Inputs) -> Dataset:
    """A Padded table is small enough to be held as inputs."""
    return Encoded.of(data, inputs) if isinstance(data, Padded) else data


def _copied(config: Config, data: Dataset, held_out: Bool[Array, " rows"]) -> Dataset:
    """The validation rows as a table of their own, so that an epoch scores only those."""
    # Each class may round up.
    room = math.ceil(config.validation_fraction * len(data.y)) + data.n_classes
    held_out_first = argsort_columns(as_real(~held_out)[:, None])
    row = held_out_first[:room, 0]
    weight = jnp.where(held_out, data.weight, 0)
    validation = replace(data, x=take(data.x, row), y=take(data.y, row), weight=take(weight, row))
    if isinstance(validation, Padded):
        return replace(validation, extent=validation.extent._replace(n_rows=held_out.sum()))
    return validation
