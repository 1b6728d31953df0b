"""Fitting naive Bayes, as a Task: count, estimate, and select the columns."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxnb.core.binning.layout import Binned, binned
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import Masks, are_given
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of
from jaxnb.core.scoring.search import Fitted, Fold, Task
from jaxnb.core.solver import Solver, bytes_of
from jaxnb.kernels.gathers import at
from jaxnb.kernels.precision import as_real
from jaxnb.naive_bayes import forward, weights
from jaxnb.naive_bayes.calibration import (
    at_best_exponents,
    best_exponent,
    exponents_to_score,
    sample_size,
    tempered,
)
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.held_out import Sample, n_above, sample_of, scores_by_penalty
from jaxnb.naive_bayes.model import Factors, Model, estimate, select
from jaxnb.naive_bayes.multinomial import MultinomialTask
from jaxnb.naive_bayes.statistics import Statistics, count, count_folds

_COUNTS_TOGETHER = 2**23  # of all folds; with more, each fold counts its own rows
_BYTES_OF_A_CELL = 32
_AVERAGED_PENALTIES = 16  # each takes a pass over the rows
_NATS_TO_EXCLUDE = 20  # with averaging, a column this far short of the penalty is as good as out


class _Swept(NamedTuple):
    """A fold's scores; and if the penalty is being chosen, rows to choose the exponent on."""

    scores: Scores
    sample: Sample | None


@pytree
class BayesTask(Task):
    """A fit in closed form, unless the columns are selected forward or are weighted.

    Attributes:
        counted: The statistics of each fold's training rows, and last of all rows.
        is_choosing: Whether the grid follows the columns' merits, or is the Config's one penalty.
        most_held_out: No fold holds out more rows.
    """

    config: Config
    data: Dataset
    masks: Masks | None
    key: Array | None
    table: Binned
    counted: Annotated[Statistics, "folds_and_all"] | None
    scoring: str = static()
    is_choosing: bool = static()
    most_held_out: int = static()

    @property
    def solver(self) -> Solver | None:
        return {"forward": forward.FORWARD, "weights": weights.WEIGHTS}.get(
            str(self.config.selection)
        )

    def problem(self, training: Dataset, fold: Fold) -> Model | forward.Problem | weights.Problem:
        layout, rows = self.table
        if self.counted is None:
            statistics = count(layout, rows, training)
        else:
            statistics = jax.tree.map(lambda of_folds: of_folds[fold], self.counted)
        model = estimate(self.config, layout, statistics, training.extent)
        if self.config.selection == "weights":
            return weights.problem_for(self.config, model, rows, training)
        if self.config.selection == "forward":
            # Random folds within a user's own would mix its groups, or train on later rows.
            inner = self.masks if self.masks is not None and are_given(self.masks) else None
            return forward.problem_for(self.config, model, rows, training, self.key, inner)
        return model

    def model(self, fitted: Fitted) -> Model:
        problem, solution = fitted
        if self.config.selection == "weights":
            return replace(problem.model, inclusion=solution)
        if self.config.selection == "forward":
            return select(replace(problem.model, merit=solution), self.config.penalty)
        return problem

    def grid(self, whole: Fitted) -> Float[Array, " penalties"]:
        """0, a penalty between each two neighbouring merits, and a huge one, which keeps none."""
        if not self.is_choosing:
            return as_real(self.config.penalty)[None]
        model = self.model(whole)
        n_columns = self.data.extent.n_columns
        merit = jnp.sort(_finite_and_positive(model.merit))
        between = jnp.where(
            merit[:-1] > 0, jnp.sqrt(merit[:-1]) * jnp.sqrt(merit[1:]), merit[1:] / 2
        )
        is_padding = np.arange(len(between)) < len(merit) - n_columns
        between = jnp.where(is_padding, 0, between)
        if model.averaged and len(between) > _AVERAGED_PENALTIES:
            between = between[-_places_to_try(len(between), n_columns - 1)]
        return jnp.pad(between, 1, constant_values=(0, jnp.finfo(between.dtype).max))

    def sweep(self, fitted: Fitted, grid: Float[Array, " penalties"], held_out: Dataset) -> _Swept:
        model = Factors.of(self.model(fitted))
        rows = self.table.rows
        exponents = exponents_to_score(self.config, self.scoring, self.is_choosing)
        scores = scores_by_penalty(
            model, grid, exponents, rows, held_out, self.scoring, self.most_held_out
        )
        if not self.is_choosing:
            return _Swept(scores, None)
        assert self.masks is not None
        size = sample_size(self.masks, len(model.merit) * held_out.n_classes)
        return _Swept(scores, sample_of(model, rows, held_out, size))

    def choose(
        self, whole: Fitted, grid: Float[Array, " penalties"], swept: Annotated[_Swept, "folds"]
    ) -> Tuned:
        assert self.masks is not None
        model = self.model(whole)
        sample = swept.sample
        if sample is not None:  # in the place of the huge one, a penalty just above every merit
            merits = jnp.append(model.merit, sample.merit.max())
            above = 1.1 * _finite_and_positive(merits).max() + _NATS_TO_EXCLUDE * model.averaged
            grid = grid.at[-1].set(above)
        if model.averaged or model.weighted:
            inclusion = jax.vmap(lambda penalty: select(model, penalty).inclusion)(grid)
            sizes = (jnp.sign(inclusion) if model.weighted else inclusion).sum(1)
        else:
            sizes = as_real(n_above(model.merit, grid))
        curve = curve_of(grid, at_best_exponents(swept.scores), sizes, self.data, self.masks)
        penalty = at(grid, curve.best)
        exponent = self.config.exponent
        if sample is not None and not model.weighted:
            log_joint = jax.vmap(lambda own: own.log_joint(penalty, model.averaged))(sample)
            exponent = best_exponent(log_joint, sample.y, sample.weight, self.data)
        return Tuned(tempered(select(model, penalty), exponent), curve)

    def bytes_of_a_fold(self) -> int:
        n_cells = self.data.n_classes * self.table.layout.n_cells
        return _BYTES_OF_A_CELL * n_cells + bytes_of(self.table.rows) + 4 * self.data.weight.nbytes


def bayes_task(
    config: Config,
    data: Dataset,
    key: Array | None = None,
    validation: None = None,
    masks: Masks | None = None,
    scoring: str = ACCURACY,
    is_choosing: bool = False,
    are_dealt: bool = False,
) -> BayesTask | MultinomialTask:
    """Bin the columns, and count the rows once for all folds.

    Folds that `are_dealt` neither overlap nor differ in size, and so are quicker to score.
    """
    if is_choosing:
        config = replace(config, penalty=0.0, exponent=None)
    if config.numeric == "multinomial":
        return MultinomialTask(config, data, masks, scoring, is_choosing)
    table = binned(data, config.max_bins if config.numeric == "discretize" else None)
    counted = None
    most_held_out = len(data.y)
    if masks is not None and len(masks) * data.n_classes * table.layout.n_cells <= _COUNTS_TOGETHER:
        counted = count_folds(*table, data, masks, are_dealt)
    if masks is not None and are_dealt:
        most_held_out = -(-len(data.y) // len(masks))
    return BayesTask(config, data, masks, key, table, counted, scoring, is_choosing, most_held_out)


def _finite_and_positive(merit: Float[Array, "*columns"]) -> Float[Array, "*columns"]:
    return jnp.where((merit > 0) & (merit < jnp.inf), merit, 0)


def _places_to_try(
    most: int, n_between: Int[Array, ""] | int
) -> Int[Array | np.ndarray, " places"]:
    """Counted from the top, and descending: all of a few, or else evenly in log."""

    def places(n: int) -> Int[np.ndarray, " places"]:
        if n <= _AVERAGED_PENALTIES:
            return np.arange(max(n, 1), 0, -1)
        return np.unique(np.geomspace(1, n, _AVERAGED_PENALTIES).astype(int))[::-1]

    if isinstance(n_between, int):
        return places(n_between)
    of_each = (places(n) for n in range(most + 1))
    table = [np.pad(one, (0, _AVERAGED_PENALTIES - len(one)), "edge") for one in of_each]
    return at(np.array(table, np.int32), n_between)
