"""Multinomial naive Bayes: a row holds counts n_i, and ln P(x | y) = Σ n_i ln θ_yi.

Each column is a level of one variable, the word. A column that is left out has the same probability
in every class, and so says nothing.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of
from jaxnb.core.scoring.search import Fitted, Fold, Task
from jaxnb.core.solver import bytes_of
from jaxnb.core.sparse import Count, Sparse, as_sparse, fold_entries
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.core.statistics.dirichlet import log_probability, pseudo_count, smoothed
from jaxnb.core.statistics.information import deviance
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.core.statistics.sample import sampled
from jaxnb.kernels.gathers import IN_BOUNDS, take
from jaxnb.naive_bayes.calibration import (
    at_best_exponents,
    best_exponent,
    exponents_to_score,
    sample_size,
    scores_by_exponent,
    tempered,
)
from jaxnb.naive_bayes.config import Config

_N_PENALTIES = 32
_LEAST_PENALTY = 1e-5  # of the greatest gain
_SCORES_AT_ONCE = 2**25


@pytree
class Multinomial:
    """A fitted multinomial model. Its fields are as in a Model, with a column for each cell.

    Attributes:
        classes: The weight of each class's rows.
        counts: The weighted sum of each column in each class.
        log_ratio: ln θ_yi, less the logarithm of the column's share in all classes together.
        gain: The column's term of N · I(word; Y), where N is the sum of all the counts.
        mutual_information: Its term of I(word; Y).
    """

    classes: Float[Array, " classes"]
    counts: Float[Array, "columns classes"]
    log_prior: Float[Array, " classes"]
    log_ratio: Float[Array, "columns classes"]
    mutual_information: Float[Array, " columns"]
    gain: Float[Array, " columns"]
    inclusion: Float[Array, " columns"]
    exponent: Float[Array, ""] | None = None

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty, unless this is a batch of models from `vmap`."""
        return np.shape(self.log_prior)[:-1]


def fit_multinomial(
    config: Config, data: Dataset, earlier: Multinomial | None = None
) -> Multinomial:
    """The model of these rows, and of those that an earlier model has counted."""
    if any(data.n_levels):
        raise ValueError("multinomial naive Bayes takes counts, so no column may be nominal")
    x = as_sparse(data.x)

    def add(counts: Array, row: Array, column: Array, value: Array) -> Array:
        cell = column * data.n_classes + take(data.y, row)
        return counts.at[cell].add(value * take(data.weight, row), **IN_BOUNDS)

    nothing = jnp.zeros(x.shape[1] * data.n_classes, data.weight.dtype)
    counts = data.summed(fold_entries(add, nothing, x)).reshape(-1, data.n_classes)
    classes = data.summed(weighted_counts(data.y, data.weight, data.n_classes))
    if earlier is not None:
        if earlier.counts.shape != counts.shape:
            raise ValueError("the new rows must have the model's columns and classes")
        counts += earlier.counts
        classes += earlier.classes
    return _estimate(config, classes, counts, x.n_columns)


def _estimate(
    config: Config,
    classes: Float[Array, " classes"],
    counts: Float[Array, "columns classes"],
    n_columns: Count,
) -> Multinomial:
    of_column = counts.sum(1, keepdims=True)
    of_class = counts.sum(0, keepdims=True)
    total = of_class.sum()
    n_levels = jnp.asarray(n_columns, counts.dtype)
    added = pseudo_count(config.estimate, config.alpha)
    with_class = smoothed(counts, of_class, n_levels, added)
    without_class = smoothed(of_column, total, n_levels, added)
    gain = deviance(counts, of_column * ratio(of_class, total)).sum(1)
    is_kept = jnp.ones_like(gain) if config.selection is None else gain > config.penalty
    return Multinomial(
        classes=classes,
        counts=counts,
        log_prior=log_probability(smoothed(classes, classes.sum(), len(classes), 0.0)),
        log_ratio=jnp.where(
            without_class > 0, log_probability(ratio(with_class, without_class)), 0
        ),
        mutual_information=ratio(gain, total),
        gain=gain,
        inclusion=is_kept.astype(gain.dtype),
    )


def class_scores(model: Multinomial, x: Sparse) -> Float[Array, "rows classes"]:
    """ln P(y, x), up to a constant for each row."""
    return model.log_prior[None] + _sums(model, x, (model.inclusion <= 0).astype(jnp.int32), 1)[0]


def terms_of(
    model: Multinomial, column: Int[Array, "*entries"], value: Float[Array, "*entries"]
) -> Float[Array, "*entries classes"]:
    value = value if model.exponent is None else model.exponent * value
    return jnp.where(value[..., None] > 0, take(model.log_ratio, column), 0) * value[..., None]


def _sums(
    model: Multinomial, x: Sparse, group: Int[Array, " columns"], n_groups: int
) -> Float[Array, "groups rows classes"]:
    """The terms of each group of columns. Those of group `n_groups` are left out."""
    n_classes = len(model.log_prior)
    shape = (n_groups + 1, x.shape[0], n_classes)

    def add(sums: Array, row: Array, column: Array, value: Array) -> Array:
        first = (take(group, column) * x.shape[0] + row) * n_classes
        cell = first[:, None] + jnp.arange(n_classes, dtype=jnp.int32)[None]
        return sums.at[cell].add(terms_of(model, column, value), **IN_BOUNDS)

    nothing = jnp.zeros(np.prod(shape), model.log_ratio.dtype)
    return fold_entries(add, nothing, x).reshape(shape)[:-1]


class _Swept(NamedTuple):
    """A fold's scores; and a sample of its held-out rows, with the weight that they stand for."""

    scores: Scores
    log_joint: Float[Array, "penalties classes rows"]
    y: Int[Array, " rows"]
    weight: Float[Array, " rows"]


@pytree
class MultinomialTask(Task):
    """A fit in closed form. Unless it `is_choosing`, its grid is the Config's one penalty."""

    config: Config
    data: Dataset
    masks: Masks | None
    scoring: str = static()
    is_choosing: bool = static()

    def problem(self, training: Dataset, fold: Fold) -> Multinomial:
        return fit_multinomial(self.config, training)

    def model(self, fitted: Fitted) -> Multinomial:
        return fitted.problem

    def grid(self, whole: Fitted) -> Float[Array, " penalties"]:
        """0, and then evenly in log from below the least gain to above the greatest."""
        gain = whole.problem.gain
        if not self.is_choosing:
            return jnp.asarray(self.config.penalty, gain.dtype)[None]
        top = 1.1 * gain.max()
        bottom = jnp.maximum(jnp.where(gain > 0, gain, top).min() / 2, _LEAST_PENALTY * top)
        steps = np.linspace(0, 1, _N_PENALTIES - 1, dtype=gain.dtype)
        return jnp.pad(bottom * ratio(top, bottom) ** steps, (1, 0))

    def sweep(self, fitted: Fitted, grid: Float[Array, " penalties"], held_out: Dataset) -> _Swept:
        """Columns are grouped by the greatest penalty that keeps them, so one pass serves many."""
        model = fitted.problem
        x = as_sparse(held_out.x)
        merit = self._merit(model)
        assert self.masks is not None
        exponents = exponents_to_score(self.config, self.scoring, self.is_choosing)
        size = sample_size(self.masks, len(grid) * held_out.n_classes)
        row, weight = sampled(held_out.weight, size)

        def score(sums: Float[Array, "rows classes"]) -> tuple[Scores, Array]:
            log_joint = or_the_prior(model.log_prior[:, None] + sums.T, model.log_prior)
            scores = scores_by_exponent(log_joint, exponents, held_out, self.scoring)
            return scores, log_joint[:, row]

        def of_some(penalties: Float[Array, " some"]) -> tuple[Scores, Array]:
            descending = -jnp.sort(-penalties)
            group = (merit[:, None] <= descending[None]).sum(1, dtype=jnp.int32)
            scores = lax.map(score, lax.cumsum(_sums(model, x, group, len(penalties))))
            place = (descending[None] > penalties[:, None]).sum(1)
            return jax.tree.map(lambda of_sorted: of_sorted[place], scores)

        together = min(len(grid), max(1, _SCORES_AT_ONCE // (x.shape[0] * held_out.n_classes)))
        groups = jnp.pad(grid, (0, -len(grid) % together)).reshape(-1, together)
        of_groups = lax.map(of_some, groups)
        scores, log_joint = jax.tree.map(
            lambda one: lax.collapse(one, 0, 2)[: len(grid)], of_groups
        )
        return _Swept(scores, log_joint, held_out.y[row], weight)

    def choose(
        self, whole: Fitted, grid: Float[Array, " penalties"], swept: Annotated[_Swept, "folds"]
    ) -> Tuned:
        assert self.masks is not None
        model = whole.problem
        is_kept = partial(jnp.greater, self._merit(model))
        sizes = lax.map(lambda penalty: is_kept(penalty).sum(dtype=grid.dtype), grid)
        curve = curve_of(grid, at_best_exponents(swept.scores), sizes, self.data, self.masks)
        inclusion = is_kept(grid[curve.best]).astype(model.gain.dtype)
        exponent = self.config.exponent
        if self.is_choosing:
            log_joint = swept.log_joint[:, curve.best]
            exponent = best_exponent(log_joint, swept.y, swept.weight, self.data)
        return Tuned(tempered(replace(model, inclusion=inclusion), exponent), curve)

    def bytes_of_a_fold(self) -> int:
        n_scores = len(self.data.y) * self.data.n_classes * _N_PENALTIES
        return bytes_of(self.data) + 8 * min(n_scores, _SCORES_AT_ONCE)

    def _merit(self, model: Multinomial) -> Float[Array, " columns"]:
        return jnp.full_like(model.gain, jnp.inf) if self.config.selection is None else model.gain
