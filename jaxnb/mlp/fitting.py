"""Training a perceptron from random weights, or for one more epoch."""

from dataclasses import replace
from functools import partial

import jax
from jax import Array, lax

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.solver import iterate
from jaxnb.kernels.precision import as_real, in_this_precision
from jaxnb.mlp.config import Config, for_chunks, most_epochs
from jaxnb.mlp.descent import Learner
from jaxnb.mlp.model import Model
from jaxnb.mlp.training import TRAINING, Problem, Run, finish, init, new_run, step


@jax.jit
@kernel
def fit(config: Config, data: Dataset, key: Array, validation: Dataset | None = None) -> Model:
    """Train a network from random weights. A pure function, for `jit`, `vmap` and `grad`.

    Some gradients are exactly 0. From 1,000 rows on, early stopping holds out a tenth of the rows,
    which then have none: set `early_stopping=False`, or give `validation`. The stochastic protocol
    has none in a single row's weight, and the online one none in a weight of 0: use
    `protocol="minibatch"` or `"batch"`.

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
    train = jax.custom_jvp(in_this_precision(partial(iterate, TRAINING)))
    train.defjvp(in_this_precision(partial(jax.jvp, _for_all_epochs)))
    return train(Problem(config, data, key, validation))


def _for_all_epochs(problem: Problem) -> Model:
    """The same fit, in loops of fixed lengths. Reverse mode keeps only the start of each epoch."""
    epoch = partial(step, problem, is_differentiable=True)

    @jax.checkpoint
    def unless_stopped(run: Run, _: None) -> tuple[Run, None]:
        return lax.cond(run.is_done, lambda run: run, epoch, run), None

    run, _ = lax.scan(unless_stopped, init(problem), length=most_epochs(problem.config))
    return finish(problem, run)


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
    config = replace(for_chunks(config), max_epochs=1, early_stopping=False)
    inputs = model.inputs if config.protocol == "online" else model.inputs.having_seen(data)
    learner = Learner(model.params, model.optimizer_state, inputs, loss=as_real(0))
    problem = Problem(config, data, key)
    return finish(problem, step(problem, new_run(config, data, key, learner)))
