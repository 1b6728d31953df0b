"""Choosing the weight decay: on each fold, networks with all the candidates train side by side."""

from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxnb.core.dataset import Dataset, extent_of
from jaxnb.core.schedule import Loop, Schedule
from jaxnb.core.scoring.folds import Masks, split_fold
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of, scores_of
from jaxnb.mlp import fitting
from jaxnb.mlp.config import Config, default_weight_decay
from jaxnb.mlp.fitting import Job
from jaxnb.mlp.model import Model, predict_proba
from jaxnb.mlp.run import Run, Setup

Decays = Float[Array, " decays"]
Runs = Any  # a Run, with a leading axis on the fields that _AXES names

_FACTORS = np.array([1 / 3, 1, 2, 3], np.float32)  # on the default; more would cost accuracy
# The networks see the same rows in the same order, so only these differ between them.
_AXES: Any = Run(*[None] * len(Run._fields))._replace(learner=0, record=0, weight_decay=0)  # type: ignore[arg-type]


def search(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array,
    validation: Dataset | None = None,
    setup: Setup | None = None,
    scoring: str = ACCURACY,
) -> Tuned:
    """The network of all rows, with the best of four decays around the default."""
    decays = schedule.call(_around_the_default, data)

    def trained_on(rows: Dataset) -> Annotated[Model, "decays"]:
        job = Job(config, rows, key, validation, setup)
        return schedule.loop(Loop(_start, _step, _finish), job, decays)

    def of_fold(fold: ArrayLike) -> Scores:
        training, held_out = split_fold(schedule, data, masks, fold)
        return schedule.call(_scores, trained_on(training), held_out, scoring=scoring)

    # Training all candidates on all rows needs no other program, and need not wait for the folds.
    models, scores = schedule.both(
        partial(trained_on, data), partial(schedule.map, of_fold, len(masks))
    )
    return schedule.call(_best, models, decays, scores, data, masks)


def _around_the_default(data: Dataset) -> Decays:
    n_present = data.summed((data.weight > 0).sum(dtype=jnp.int32))
    return default_weight_decay(n_present, extent_of(data).n_classes) * _FACTORS


def _start(job: Job, decays: Decays) -> Runs:
    run = fitting.start(job)
    return jax.vmap(lambda decay: run._replace(weight_decay=decay), out_axes=_AXES)(decays)


def _step(job: Job, decays: Decays, runs: Runs) -> Runs:
    def step(run: Run) -> Run:
        stepped = fitting.step(job, run)
        # One that has stopped trains on beside the others, but keeps its record.
        record = jax.tree.map(partial(jnp.where, run.record.stopped), run.record, stepped.record)
        return stepped._replace(record=record)

    stepped = jax.vmap(step, (_AXES,), _AXES)(runs)
    return stepped._replace(work=runs.work + len(decays) * (stepped.work - runs.work))


def _finish(job: Job, decays: Decays, runs: Runs) -> Annotated[Model, "decays"]:
    return jax.vmap(partial(fitting.finish, job), (_AXES,))(runs)


def _scores(models: Annotated[Model, "decays"], held_out: Dataset, *, scoring: str) -> Scores:
    def of_one(model: Model) -> Scores:
        return scores_of(predict_proba(model, held_out.x), held_out, scoring=scoring)

    return jax.lax.map(of_one, models)


def _best(
    models: Annotated[Model, "decays"],
    decays: Decays,
    of_folds: Scores,
    data: Dataset,
    masks: Masks,
) -> Tuned:
    scores = jax.tree.map(jnp.transpose, of_folds)
    curve = curve_of(decays, scores, jnp.zeros_like(decays), data, masks)
    return Tuned(jax.tree.map(lambda array: array[curve.best], models), curve)
