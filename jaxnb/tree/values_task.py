"""Fitting a tree of real targets, as a Task: each fold's tree is scored with every penalty."""

from dataclasses import replace
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring import search
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of
from jaxnb.core.scoring.search import Fitted, Fold
from jaxnb.kernels.fixed_point import reproducible_sum, sums_at
from jaxnb.kernels.gathers import take
from jaxnb.kernels.precision import as_real
from jaxnb.tree.config import Config
from jaxnb.tree.grow.job import Job
from jaxnb.tree.grow.limits import job_for
from jaxnb.tree.model import Model
from jaxnb.tree.monotonic import in_order
from jaxnb.tree.paths import change_of_sums, passing_counts, upwards
from jaxnb.tree.predict import apply
from jaxnb.tree.prune.budget import within_budget
from jaxnb.tree.prune.costs import cut_back, prune, spans_of
from jaxnb.tree.prune.grid import Penalties, by_squared_error
from jaxnb.tree.prune.sweep import Sweep
from jaxnb.tree.task import Choices, GrowingTask, folds_that_suffice, for_a_fold
from jaxnb.tree.values import SquaredError

ONLY_FOR_CLASSES = ("criterion", "significance", "loss_matrix", "shrinkage", "search", "prune_by")


@jax.jit
def fit_values(
    config: Config,
    data: Dataset,
    targets: Real[ArrayLike, "rows targets"],
    key: Array | None = None,
) -> Model:
    """Grow a regression tree. A pure function, for `jit`, `vmap` and `grad`.

    A node's impurity is the variance of its targets, summed over them. Cost-complexity pruning
    weighs the mean squared error against the leaves.

    Args:
        config: How to grow and prune. It must leave alone the options that are about classes.
        data: The training rows, which need no labels.
        targets: What to predict. A row with a target that is not finite is absent.
        key: Draws the columns for `max_features`.

    Returns:
        A tree whose `nodes.values` are Σ w t / (Σ w + `leaf_l2`). They are differentiable in the
        weights, the targets and `leaf_l2`, with the splits held fixed.

    Example:
        >>> four = jaxnb.Dataset.from_arrays([[0], [1], [2], [3]])
        >>> model = tree.fit_values(tree.Config(max_depth=1), four, np.c_[[1.0, 3, 10, 12]])
        >>> model.nodes.values[:3, 0].tolist()
        [6.5, 2.0, 11.0]
    """
    return _fit_values(config, replace(data, n_classes=1), targets, key)


@kernel
def _fit_values(config: Config, data: Dataset, targets: ArrayLike, key: Array | None) -> Model:
    return search.fit(values_task(config, data, targets, key))


@pytree
class ValuesTask(GrowingTask):
    """For a tree of real targets. A fold's loss is its squared error."""

    config: Config
    job: Job
    targets: Float[Array, "rows targets"]
    masks: Masks | None
    choices: Choices = static()

    def problem(self, training: Dataset, fold: Fold) -> Job:
        if self.masks is None:
            return self.job
        job = for_a_fold(self.job, training, fold)
        return job._replace(target=_target_for(self.config, training, self.targets))

    def model(self, fitted: Fitted) -> Model:
        return prune(self.config, self._grown(fitted, self.choices.counts_rows))

    def grid(self, whole: Fitted) -> Penalties:
        if not self.choices.penalty:
            return as_real(self.config.penalty)[None]
        weight, *_, squares = whole.solution.nodes.counts[0]
        return by_squared_error(ratio(squares, weight), weight)

    def sweep(self, fitted: Fitted, grid: Penalties, held_out: Dataset) -> Sweep:
        model = self._grown(fitted)
        low, high = spans_of(self._rule, model, grid)
        errors = _sums_of_errors(model, held_out, self.targets)[:, 2]
        is_leaf = (low <= grid[:, None]) & (grid[:, None] < high)
        loss = jnp.where(is_leaf, errors, 0).sum(1)[None]
        return Sweep(Scores(jnp.zeros_like(loss), loss), model.overflowed)

    def choose(self, whole: Fitted, grid: Penalties, swept: Annotated[Sweep, "folds"]) -> Tuned:
        assert self.masks is not None
        model = self._grown(whole, self.choices.counts_rows)
        spans = spans_of(self._rule, model, grid)
        scores = jax.tree.map(lambda scores: scores[:, 0].T, swept.scores)
        sizes = as_real(spans.n_leaves(grid))
        one_standard_error = self.choices.one_standard_error
        curve = curve_of(grid, scores, sizes, self.data, self.masks, one_standard_error)
        model = replace(model, overflowed=model.overflowed | swept.overflowed.any())
        return Tuned(cut_back(model, spans, grid[curve.best]), curve)

    def _grown(self, fitted: Fitted, counts_rows: bool = False) -> Model:
        data = fitted.problem.data
        model = _with_values(fitted.solution)
        if self.choices.measures_again:
            model = _measured_again(model, data, self.targets)
        model = _differentiable(model, data, self.targets)
        if model.monotonic is not None or self.config.leaf_l2 is not None:
            model = _with_adjusted_values(model, self.config.leaf_l2)
        if counts_rows:
            unweighted = replace(data, weight=(data.weight > 0).astype(data.weight.dtype))
            rows = passing_counts(model, unweighted)
            model = replace(model, nodes=replace(model.nodes, rows=rows))
        return within_budget(model, self.config.max_leaves)


def values_task(
    config: Config,
    data: Dataset,
    targets: ArrayLike,
    key: Array | None = None,
    masks: Masks | None = None,
    choices: Choices = Choices(),  # noqa: B008
    validation: None = None,
) -> ValuesTask:
    """Sort or bin the columns, once for all folds. Sharded rows may be given all rows' targets."""
    data = replace(data, n_classes=1)
    targets = as_real(targets)
    if data.sharding is not None and len(targets) > len(data.y):
        first = lax.axis_index(data.sharding.axis) * len(data.y)
        targets = lax.dynamic_slice_in_dim(targets, first, len(data.y))
    _check(config, data, targets)
    is_known = jnp.isfinite(targets).all(1)
    data = data.masked(is_known)
    targets = jnp.where(is_known[:, None], targets, 0)
    target = _target_for(config, data, targets)
    least_errors = 0.0  # so that a vmap over penalties grows one tree
    job = job_for(config, data, target, least_errors, key, choices.absent_rows_are_blank)
    return ValuesTask(config, job, targets, folds_that_suffice(masks, data, choices), choices)


def _target_for(
    config: Config, data: Dataset, targets: Float[Array, "rows targets"]
) -> SquaredError:
    sums = data.summed(reproducible_sum(lax.stop_gradient(_weighted(targets, data.weight))))
    mean = ratio(sums[1:], sums[:1])
    # An accelerator visits absent rows too, and the square of a huge target times 0 would be NaN.
    present = jnp.where(data.weight[:, None] > 0, targets, 0)
    return SquaredError(present, config.min_samples_leaf, mean[None], jnp.zeros_like(mean[:1]))


def _sums_of_errors(
    model: Model, data: Dataset, targets: Float[Array, "rows 1"]
) -> Float[Array, "nodes 3"]:
    """Of each node's value, on the rows that pass through it.

    The sums are of 1, d and d², where d is the target less the node's own value. About any other
    point, float32 would lose the small errors of a deep node.
    """
    assert model.nodes.values is not None
    value = model.nodes.values[:, 0]
    leaf = apply(model, data.x)
    error = targets[:, 0] - take(value, leaf)
    terms = data.weight * error ** np.arange(3)[:, None]
    at_leaves = data.summed(lax.map(lambda one: sums_at(leaf, one, len(value)), terms).T)

    def visit(node: Array, below: Array) -> tuple[Array, Array]:
        sums = take(at_leaves, node) + below
        weight, errors, squares = sums.T
        shift = take(value, node) - take(value, take(model.nodes.parent, node))
        for_parent = (
            weight,
            errors + weight * shift,
            squares + shift * (2 * errors + weight * shift),
        )
        return jnp.stack(for_parent, axis=1), sums

    return upwards(model, visit, 3, jnp.zeros_like(at_leaves))


def _measured_again(model: Model, data: Dataset, targets: Float[Array, "rows 1"]) -> Model:
    assert model.nodes.values is not None
    weight, errors, squares = lax.stop_gradient(_sums_of_errors(model, data, targets)).T
    bias = ratio(errors, weight)
    values = model.nodes.values + bias[:, None]
    squared_errors = jnp.maximum(squares - bias * errors, 0)
    return replace(model, nodes=replace(model.nodes, values=values, squared_errors=squared_errors))


def _check(config: Config, data: Dataset, targets: Float[Array, "..."]) -> None:
    if targets.ndim != 2 or len(targets) != len(data.y) or not targets.size:
        raise ValueError(f"targets must have the shape ({len(data.y)}, k), not {targets.shape}")
    for name in ONLY_FOR_CLASSES:
        value = getattr(config, name)
        is_default = isinstance(value, str | None) and value == getattr(Config, name)
        if not is_default:
            raise ValueError(f"{spelt(name)} is for classes, and has no meaning for real targets")
    if config.monotonic is not None and targets.shape[1] > 1:
        raise ValueError(f"{spelt('monotonic')} needs a single target, not {targets.shape[1]}")


def _weighted(
    targets: Float[Array, "rows targets"], weight: Float[Array, " rows"]
) -> Float[Array, "rows targets+1"]:
    return weight[:, None] * jnp.pad(targets, ((0, 0), (1, 0)), constant_values=1)


def _with_values(model: Model) -> Model:
    """Move the statistics that the grower left in `counts` to their own fields."""
    statistics = model.nodes.counts
    nodes = replace(model.nodes, counts=statistics[:, :1], squared_errors=statistics[:, -1])
    return replace(model, nodes=nodes)


def _differentiable(model: Model, data: Dataset, targets: Float[Array, "rows targets"]) -> Model:
    nodes = model.nodes
    assert nodes.values is not None
    amounts = _weighted(targets, data.weight)
    change = data.summed(change_of_sums(model, lax.stop_gradient(data.x), amounts))
    weight = nodes.counts + change[:, :1]
    values = nodes.values + ratio(change[:, 1:] - nodes.values * change[:, :1], weight)
    return replace(model, nodes=replace(nodes, counts=weight, values=values))


def _with_adjusted_values(model: Model, leaf_l2: ArrayLike | None) -> Model:
    """The means, drawn towards 0 and then held in order. Pruning weighs the errors of these."""
    nodes = model.nodes
    assert nodes.values is not None and nodes.squared_errors is not None
    values = nodes.values
    if leaf_l2 is not None:
        values *= ratio(nodes.counts, nodes.counts + as_real(leaf_l2))
    if model.monotonic is not None:
        values = in_order(model, values[:, 0])[:, None]
    errors = nodes.squared_errors + (nodes.counts * (values - nodes.values) ** 2).sum(1)
    return replace(model, nodes=replace(nodes, values=values, squared_errors=errors))
