"""Trees of real targets, by squared error. They share all the rest with trees of classes."""

import math
from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import kernel, row_kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import pytree, static
from jaxnb.core.solver import solve
from jaxnb.kernels.fixed_point import reproducible_sum
from jaxnb.kernels.gathers import side_by_side, take
from jaxnb.kernels.precision import as_real
from jaxnb.kernels.scans import total
from jaxnb.tree.config import Config
from jaxnb.tree.criterion import Centre, Score, Statistics, Target, Terms
from jaxnb.tree.grow.grower import GROWER
from jaxnb.tree.grow.limits import job_for
from jaxnb.tree.model import Model
from jaxnb.tree.monotonic import in_order
from jaxnb.tree.paths import change_of_sums
from jaxnb.tree.predict import apply
from jaxnb.tree.prune.budget import within_budget
from jaxnb.tree.prune.costs import prune

_ONLY_FOR_CLASSES = ("criterion", "significance", "loss_matrix", "shrinkage", "search", "prune_by")
_MARGIN = 64  # on a mean square, which `recentred` may underrate where it is a rounding error
_ROUNDING_ERROR = 1e-5  # of a sum of squares, as a share of it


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
    targets = _checked(config, data, targets)
    is_known = jnp.isfinite(targets).all(1)
    data = data.masked(is_known)
    targets = jnp.where(is_known[:, None], targets, 0)

    sums = data.summed(reproducible_sum(lax.stop_gradient(_weighted(targets, data.weight))))
    mean = ratio(sums[1:], sums[:1])
    # An accelerator visits absent rows too, and the square of a huge target times 0 would be NaN.
    present = jnp.where(data.weight[:, None] > 0, targets, 0)
    target = SquaredError(present, config.min_samples_leaf, mean[None], jnp.zeros_like(mean[:1]))
    least_errors = 0.0  # so that a vmap over penalties grows one tree
    model = _with_values(solve(GROWER, job_for(config, data, target, least_errors, key)))
    model = _differentiable(model, data, targets)
    if model.monotonic is not None or config.leaf_l2 is not None:
        model = _with_adjusted_values(model, config.leaf_l2)
    return prune(config, within_budget(model, config.max_leaves))


@jax.jit
@row_kernel
def predict_values(
    model: Model, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows targets"]:
    """Apply a regression tree.

    Args:
        model: A tree from `fit_values`.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        The values of each row's leaf.

    Example:
        >>> four = jaxnb.Dataset.from_arrays([[0], [1], [2], [3]])
        >>> model = tree.fit_values(tree.Config(max_depth=1), four, np.c_[[1.0, 3, 10, 12]])
        >>> tree.predict_values(model, np.array([[0.5], [9.0]])).tolist()
        [[2.0], [11.0]]
    """
    if model.nodes.values is None:
        raise ValueError("this tree predicts classes: use predict_proba, or grow it by fit_values")
    return take(model.nodes.values, apply(model, x))


@pytree
class SquaredError(Target):
    """The statistics are W, Σ w d for each target, and Σ w |d|².

    d is the target less its node's centre. About any other point, float32 would lose the small
    differences within a deep node.

    Attributes:
        centre: Of each node in the batch, close to its mean.
        mean_square: Σ w |d|² / W of each.
        has_squares: False while splits are scored, which takes no Σ w |d|².
    """

    targets: Float[Array, "rows targets"]
    min_samples_leaf: ArrayLike
    centre: Float[Array, "slots targets"]
    mean_square: Float[Array, " slots"]
    has_squares: bool = static(default=True)

    @property
    def n_statistics(self) -> int:
        return 1 + self.targets.shape[1] + self.has_squares

    @property
    def width(self) -> int:
        return self.n_statistics

    @property
    def is_scalar(self) -> bool:
        return self.targets.shape[1] == 1

    @property
    def magnitudes(self) -> Float[Array, "slots statistics"]:
        squares = _MARGIN * self.mean_square[:, None]
        deviations = jnp.broadcast_to(jnp.sqrt(squares), self.centre.shape)
        of_all = jnp.concatenate([jnp.ones_like(squares), deviations, squares], axis=1)
        return of_all[:, : self.n_statistics]

    def for_scoring(self) -> Self:
        return replace(self, has_squares=False)

    def terms(
        self, slot: Int[Array, "..."], row: Int[Array, "..."], weight: Float[Array, "..."]
    ) -> Terms:
        deviations = jnp.moveaxis(take(self.targets, row) - take(self.centre, slot), -1, 0)
        amounts = [weight, *(weight * one for one in deviations), weight * total(deviations**2)]
        return Terms(jnp.zeros_like(row), side_by_side(amounts[: self.n_statistics]))

    def weight(self, statistics: Statistics) -> Score:
        return statistics[0]

    def has_rows(
        self, histogram: Float[Array, "bins statistics lanes"]
    ) -> Bool[Array, "bins lanes"]:
        return histogram[:, 0] > 0

    def means(self, statistics: Statistics) -> Float[Array, " targets *batch"]:
        return ratio(statistics[1 : 1 + self.targets.shape[1]], statistics[:1])

    def response(self, statistics: Statistics) -> Score:
        return self.means(statistics)[0]

    def impurity(self, statistics: Statistics) -> Score:
        return ratio(statistics[-1], statistics[0]) - total(self.means(statistics) ** 2)

    def score_of(
        self, branches: Float[Array, "branches statistics *batch"], node: Float[Array, "..."]
    ) -> Score:
        """The fall in squared error. That is Σ w |d|² − W |mean|², whose first terms cancel."""

        def explained(statistics: Statistics) -> Score:
            return statistics[0] * total(self.means(statistics) ** 2)

        if len(branches) == 2:  # as in `gain`
            return explained(branches[0]) + explained(branches[1]) - explained(node)
        return jax.vmap(explained)(branches).sum(0) - explained(node)

    def by_chance(
        self, bits: Float[Array, "slots lanes"], node: Float[Array, "statistics slots 1"]
    ) -> Score:
        return bits * 2 * math.log(2) * self.mean_square[:, None]

    def errors(self, statistics: Statistics) -> Score:
        return statistics[0] * self.impurity(statistics)

    def is_impure(self, statistics: Statistics) -> ArrayLike:
        return self.errors(statistics) > _ROUNDING_ERROR * statistics[-1]

    def of_slots(self, slots: Int[Array, " some"]) -> Self:
        return replace(
            self, centre=take(self.centre, slots), mean_square=take(self.mean_square, slots)
        )

    def about(self, centre: Centre | None, statistics: Float[Array, "slots statistics"]) -> Self:
        assert centre is not None
        return replace(self, centre=centre, mean_square=ratio(statistics[:, -1], statistics[:, 0]))

    def recentred(
        self, statistics: Float[Array, "slots branches statistics"]
    ) -> tuple[Float[Array, "slots branches statistics"], Centre | None]:
        weight, sums, squares = jnp.split(statistics, [1, self.n_statistics - 1], axis=-1)
        mean = ratio(sums, weight)
        centre = self.centre[:, None] + mean
        left_by_rounding = mean - (centre - self.centre[:, None])
        spread = squares - (sums * mean).sum(-1, keepdims=True)
        # A spread that is lost in rounding errors keeps the node open for `is_impure`.
        spread = jnp.maximum(spread, _ROUNDING_ERROR / 100 * squares)
        squares = spread + weight * (left_by_rounding**2).sum(-1, keepdims=True)
        return jnp.concatenate([weight, weight * left_by_rounding, squares], axis=-1), centre


def _checked(config: Config, data: Dataset, targets: ArrayLike) -> Float[Array, "rows targets"]:
    targets = as_real(targets)
    if targets.ndim != 2 or len(targets) != len(data.y) or not targets.size:
        raise ValueError(f"targets must have the shape ({len(data.y)}, k), not {targets.shape}")
    for name in _ONLY_FOR_CLASSES:
        value = getattr(config, name)
        is_default = isinstance(value, str | None) and value == getattr(Config, name)
        if not is_default:
            raise ValueError(f"{spelt(name)} is for classes, and has no meaning for real targets")
    if config.monotonic is not None and targets.shape[1] > 1:
        raise ValueError(f"{spelt('monotonic')} needs a single target, not {targets.shape[1]}")
    return targets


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
