"""Training a perceptron, as a Task. To choose the weight decay, a network with each of four
candidates is trained on every fold, side by side.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of, scores_of
from jaxnb.core.scoring.search import Fitted, Fold, Task
from jaxnb.core.solver import Solver
from jaxnb.kernels.precision import real
from jaxnb.mlp import training
from jaxnb.mlp.config import Config, default_weight_decay
from jaxnb.mlp.model import Model, predict_proba
from jaxnb.mlp.training import TRAINING, Problem, Run

Runs = Any  # a Run, with a leading axis on the fields that _AXES names

_FACTORS = np.array([1 / 3, 1, 2, 3], np.float32)  # on the default; more would cost accuracy
# The networks see the same rows in the same order, so only these differ between them.
_AXES: Any = Run(*[None] * len(Run._fields))._replace(learner=0, record=0, weight_decay=0)  # type: ignore[arg-type]


@pytree
class PerceptronTask(Task):
    """Its solution is the trained Model, or one for each of the problem's `decays`."""

    of_all_rows: Problem
    masks: Masks | None
    scoring: str = static()

    @property
    def data(self) -> Dataset:  # type: ignore[override]
        return self.of_all_rows.data

    @property
    def solver(self) -> Solver:
        return TRAINING if self.of_all_rows.decays is None else _SIDE_BY_SIDE

    def problem(self, training: Dataset, fold: Fold) -> Problem:
        return replace(self.of_all_rows, data=training)

    def model(self, fitted: Fitted) -> Model:
        return fitted.solution

    def grid(self, whole: Fitted) -> Float[Array, " decays"]:
        decays = self.of_all_rows.decays
        return jnp.zeros(1, real()) if decays is None else decays

    def sweep(self, fitted: Fitted, grid: Float[Array, " decays"], held_out: Dataset) -> Scores:
        def of_one(model: Model) -> Scores:
            return scores_of(predict_proba(model, held_out.x), held_out, scoring=self.scoring)

        return lax.map(of_one, _as_a_batch(fitted))

    def choose(self, whole: Fitted, grid: Float[Array, " decays"], swept: Scores) -> Tuned:
        assert self.masks is not None
        scores = jax.tree.map(jnp.transpose, swept)
        curve = curve_of(grid, scores, jnp.zeros_like(grid), self.data, self.masks)
        return Tuned(jax.tree.map(lambda array: array[curve.best], _as_a_batch(whole)), curve)


def perceptron_task(
    config: Config,
    data: Dataset,
    key: Array,
    validation: Dataset | None = None,
    masks: Masks | None = None,
    scoring: str = ACCURACY,
    is_choosing: bool = False,
    most_patterns: int | None = None,
) -> PerceptronTask:
    """`most_patterns` is as in a Problem."""
    decays = None
    if is_choosing:
        n_present = data.summed((data.weight > 0).sum(dtype=jnp.int32))
        decays = default_weight_decay(n_present, data.n_classes) * _FACTORS
    problem = Problem(config, data, key, validation, decays, most_patterns)
    return PerceptronTask(problem, masks, scoring)


def _as_a_batch(fitted: Fitted) -> Annotated[Model, "decays"]:
    if fitted.problem.decays is None:
        return jax.tree.map(lambda array: array[None], fitted.solution)
    return fitted.solution


def _init(problem: Problem) -> Runs:
    run = training.init(problem)
    return jax.vmap(lambda decay: run._replace(weight_decay=decay), out_axes=_AXES)(problem.decays)


def _step(problem: Problem, runs: Runs) -> Runs:
    def step(run: Run) -> Run:
        stepped = training.step(problem, run)
        # One that has stopped trains on beside the others, but keeps its record.
        record = jax.tree.map(partial(jnp.where, run.record.stopped), run.record, stepped.record)
        return stepped._replace(record=record)

    return jax.vmap(step, (_AXES,), _AXES)(runs)


def _finish(problem: Problem, runs: Runs) -> Annotated[Model, "decays"]:
    return jax.vmap(partial(training.finish, problem), (_AXES,))(runs)


_SIDE_BY_SIDE = Solver(_init, _step, _finish)
