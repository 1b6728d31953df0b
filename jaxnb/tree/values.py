"""The criterion of real targets, squared error; and predicting them."""

import math
from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import row_kernel
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import side_by_side, take
from jaxnb.kernels.scans import total
from jaxnb.tree.criterion import Centre, Score, Statistics, Target, Terms
from jaxnb.tree.model import Model
from jaxnb.tree.predict import apply

_MARGIN = 64  # on a mean square, which `recentred` may underrate where it is a rounding error
_ROUGH = 1e-4  # a child's squares about its own mean, over those about its parent's
_ROUNDING_ERROR = 1e-5  # of a sum of squares, as a share of it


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

    def is_rough(
        self, statistics: Float[Array, "slots branches statistics"]
    ) -> Bool[Array, "slots branches"]:
        """Its mean lies many deviations from its parent's, as once an outlier is split off."""
        of_children = jnp.moveaxis(statistics, -1, 0)
        return self.errors(of_children) < _ROUGH * of_children[-1]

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
