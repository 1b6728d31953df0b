"""Fitting a tree of classes, as a Task: one tree is grown on each fold, and scored with every pair
of a penalty and a shrinkage.
"""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Shaped

from jaxnb.core.dataset import Dataset, weight_by_class
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import Masks, are_given, held_out_share
from jaxnb.core.scoring.metrics import ACCURACY, OF_SHARES
from jaxnb.core.scoring.scores import Tuned, curve_of, total_loss
from jaxnb.core.scoring.search import ALL_ROWS, Fitted, Fold, Task
from jaxnb.core.solver import Solver
from jaxnb.kernels.precision import as_real, real
from jaxnb.tree.config import WITH_PENALTY, Config
from jaxnb.tree.criterion import ClassCounts
from jaxnb.tree.grow.grower import GROWER
from jaxnb.tree.grow.job import Job, bytes_of_nodes
from jaxnb.tree.grow.limits import job_for
from jaxnb.tree.model import Model
from jaxnb.tree.paths import change_of_sums, passing_counts
from jaxnb.tree.prune.budget import within_budget
from jaxnb.tree.prune.calibration import best_shrinkage, paths_of
from jaxnb.tree.prune.costs import PruningRule, cut_back, spans_of, with_least_error, with_penalty
from jaxnb.tree.prune.grid import SHRINKAGES, around_plain_mdl, by_log_loss, up_to_the_root
from jaxnb.tree.prune.shrinkage import shares_with, shrink
from jaxnb.tree.prune.sweep import PruningGrid, Sweep, sweep

_ROWS_OF_A_LARGE_TABLE = 2**17
_FLOOR = 2.97  # errors that a leaf must save; see `grid._alike_in_folds` for why it is not 3
_HELD_OUT_ROWS_THAT_SUFFICE = 2**15
_ROWS_TO_CALIBRATE_ON = 2**12  # over all folds


class Choices(NamedTuple):
    """What the folds choose, and by what. Whatever they do not choose is as in the Config.

    Attributes:
        counts_rows: Whether the tree of all rows gets its nodes' `rows`.
        measures_again: Whether a regression tree's values and errors are summed once more, about
            each node's own value. The grower's are only as exact as those of the node's parent.
        has_floor: Whether the penalties start at three errors to a leaf, and not at 0. Most of a
            large tree is tiny nodes, which growing can then skip.
        absent_rows_are_blank: Whether they are known to have no values, as padding has not.
    """

    penalty: bool = False
    shrinkage: bool = False
    scoring: str = ACCURACY
    one_standard_error: bool = False
    counts_rows: bool = False
    measures_again: bool = False
    has_floor: bool = False
    absent_rows_are_blank: bool = False


class GrowingTask(Task):
    """A Task whose problem is a Job, and whose solution is the grown tree."""

    config: Config
    job: Job

    @property
    def data(self) -> Dataset:  # type: ignore[override]
        return self.job.data

    @property
    def solver(self) -> Solver:
        return GROWER

    def bytes_of_a_fold(self) -> int:
        return 2 * bytes_of_nodes(self.job) + 4 * self.data.weight.nbytes

    @property
    def _rule(self) -> PruningRule:
        return PruningRule.for_table(self.config, self.data)


@pytree
class TreeTask(GrowingTask):
    """For a tree of classes.

    Attributes:
        job: For all the rows.
        validation: The user's own rows for reduced-error pruning.
        n_folds: How many the rows were dealt into. A large table scores only the first few.
    """

    config: Config
    job: Job
    masks: Masks | None
    key: Array | None
    validation: Dataset | None
    n_folds: int = static()
    choices: Choices = static()

    def problem(self, training: Dataset, fold: Fold) -> Job:
        job = self.job._replace(data=training)
        if self.masks is not None and self.validation is None:
            job = for_a_fold(self.job, training, fold)
        if self.config.prune == "reduced-error" and self.validation is None:
            key = jax.random.key(0) if self.key is None else self.key
            is_held_out = held_out_share(key, training, self.config.validation_fraction)
            held_out = training.masked(is_held_out).weight
            job = job._replace(data=training.masked(~is_held_out), held_out=held_out)
        return job

    def model(self, fitted: Fitted) -> Model:
        model = self._before_penalty(fitted, self.choices.counts_rows)
        if self.config.shrinkage is not None:
            model = shrink(model, self.config.shrinkage)
        return with_penalty(self._rule, model, self.config.penalty)

    def grid(self, whole: Fitted) -> PruningGrid:
        config = self.config
        if not self.choices.penalty:
            penalties = as_real(config.penalty)[None]
        elif config.prune == "mdl":
            penalties = jnp.asarray(around_plain_mdl())
        elif config.prune_by == "log-loss":
            penalties = by_log_loss(self.data)
        else:
            losses = losses_for(config, self.data.n_classes)
            penalties = up_to_the_root(
                self.data, losses, self.n_folds, _floor(self.choices, self.data)
            )
        if self.choices.shrinkage and not self._shrinks_afterwards:
            return PruningGrid(penalties, jnp.asarray(SHRINKAGES))
        return self.grid_of(penalties)

    def grid_of(self, penalties: Float[Array, " penalties"]) -> PruningGrid:
        """These penalties, with the Config's shrinkage."""
        shrinkage = self.config.shrinkage
        return PruningGrid(penalties, None if shrinkage is None else as_real(shrinkage)[None])

    def sweep(self, fitted: Fitted, grid: PruningGrid, held_out: Dataset) -> Sweep:
        model = self._before_penalty(fitted)
        spans = spans_of(self._rule, model, grid.penalties)
        swept = sweep(model, spans, grid, passing_counts(model, held_out), self.choices.scoring)
        if not self._shrinks_afterwards:
            return swept
        assert self.masks is not None
        n_rows = max(min(_ROWS_TO_CALIBRATE_ON, 2 * len(held_out.y)) // len(self.masks), 1)
        return swept._replace(paths=paths_of(model, spans, held_out, n_rows))

    def choose(self, whole: Fitted, grid: PruningGrid, swept: Annotated[Sweep, "folds"]) -> Tuned:
        """The curve is that of the best shrinkage. Of those that tie, the least wins."""
        assert self.masks is not None
        model = self._before_penalty(whole, self.choices.counts_rows)
        spans = spans_of(self._rule, model, grid.penalties)
        best = jnp.int32(0)
        if grid.shrinkages is not None:
            best = jax.vmap(total_loss)(jnp.moveaxis(swept.scores.loss, 0, -1)).min(1).argmin()
            model = shrink(model, grid.shrinkages[best])
        scores = jax.tree.map(lambda scores: scores[:, best].T, swept.scores)
        sizes = as_real(spans.n_leaves(grid.penalties))
        one_standard_error = self.choices.one_standard_error
        curve = curve_of(grid.penalties, scores, sizes, self.data, self.masks, one_standard_error)
        model = replace(model, overflowed=model.overflowed | swept.overflowed.any())
        if swept.paths is not None:
            model = shrink(
                model, best_shrinkage(swept.paths, grid.penalties[curve.best], self.data)
            )
        if self.config.prune in WITH_PENALTY:
            model = cut_back(model, spans, grid.penalties[curve.best])
        return Tuned(model, curve)

    @property
    def _shrinks_afterwards(self) -> bool:
        """Only the log-loss can tell how sure a tree should be."""
        return self.choices.shrinkage and self.choices.scoring != "log-loss"

    def _before_penalty(self, fitted: Fitted, counts_rows: bool = False) -> Model:
        """The grown tree. Under reduced-error, which has no penalty, it is pruned already."""
        job, model = fitted
        data = job.data
        change = data.summed(
            change_of_sums(model, lax.stop_gradient(data.x), weight_by_class(data))
        )
        model = replace(model, loss_matrix=losses_for(self.config, data.n_classes))
        model = _with(model, counts=model.nodes.counts + change)
        if model.monotonic is not None:
            model = _with(model, shares=shares_with(model, None))
        if counts_rows:
            unweighted = replace(data, weight=(data.weight > 0).astype(data.weight.dtype))
            model = _with(model, rows=passing_counts(model, unweighted))
        model = within_budget(model, self.config.max_leaves, self.config.prune_by)
        if self.config.prune != "reduced-error":
            return model
        return with_least_error(model, self.validation or replace(data, weight=job.held_out))


def tree_task(
    config: Config,
    data: Dataset,
    key: Array | None = None,
    validation: Dataset | None = None,
    masks: Masks | None = None,
    choices: Choices = Choices(),  # noqa: B008
    least_penalty: ArrayLike = 0.0,
) -> TreeTask:
    """Sort or bin the columns, once for all folds.

    A split saves at most its node's errors. So under cost-complexity, a node that `least_penalty`
    would prune for certain is not split.
    """
    if config.leaf_l2 is not None:
        raise ValueError(f"{spelt('leaf_l2')} is for real targets; see `fit_values`")
    extent = data.extent
    if config.monotonic is not None and extent.is_static and data.n_classes != 2:
        raise ValueError(f"{spelt('monotonic')} needs two classes, not {data.n_classes}")
    n_classes = None if extent.is_static else extent.n_classes
    target = ClassCounts(
        data.y, config.min_samples_leaf, n_classes, config.criterion, data.n_classes
    )
    least_errors = _floor(choices, data) or least_penalty
    job = job_for(
        config,
        data,
        target,
        least_errors if counts_errors(config) else 0.0,
        key,
        choices.absent_rows_are_blank,
    )

    n_folds = 0 if masks is None else len(masks)
    masks = folds_that_suffice(masks, data, choices)
    return TreeTask(config, job, masks, key, validation, n_folds, choices)


def folds_that_suffice(
    masks: Masks | None, data: Dataset, choices: Choices
) -> Shaped[Array, "fewer rows"] | None:
    """Of a large table, only the first few."""
    if masks is None or are_given(masks):
        return masks
    enough = round(len(masks) * _HELD_OUT_ROWS_THAT_SUFFICE / data.n_rows)
    return masks[: max(enough, 2 if choices.one_standard_error else 1)]


def for_a_fold(job: Job, training: Dataset, fold: Fold) -> Job:
    """A fold's tree meets no other rows than the table's, so it needs fewer surrogates."""
    may_be_missing = _have_missing_values(job.data) | (fold == ALL_ROWS)
    return job._replace(data=training, limits=replace(job.limits, may_be_missing=may_be_missing))


def can_have_a_floor(config: Config, choices: Choices, n_rows: int) -> bool:
    by_labels = choices.penalty and choices.scoring not in OF_SHARES
    return by_labels and counts_errors(config) and n_rows > _ROWS_OF_A_LARGE_TABLE


def _floor(choices: Choices, data: Dataset) -> float:
    return _FLOOR / data.n_rows if choices.has_floor else 0.0


def _with(model: Model, **fields: Any) -> Model:
    return replace(model, nodes=replace(model.nodes, **fields))


def _have_missing_values(data: Dataset) -> Bool[Array, " columns"]:
    is_missing = jnp.isnan(data.x) & (data.weight[:, None] > 0)
    return data.summed(is_missing.any(0).astype(jnp.int32)) > 0


def losses_for(config: Config, n_classes: int) -> Float[Any, "classes classes"] | None:
    losses: Any = config.loss_matrix
    if losses is None:
        return None
    if np.shape(losses) != (n_classes, n_classes):
        raise ValueError(
            f"with {n_classes} classes, {spelt('loss_matrix')} must be {n_classes} × {n_classes}, "
            f"not {np.shape(losses)}"
        )
    return losses.astype(real())


def counts_errors(config: Config) -> bool:
    """Whether pruning weighs plain errors against leaves."""
    is_plain = config.loss_matrix is None and config.monotonic is None
    return config.prune == "cost-complexity" and config.prune_by == "errors" and is_plain
