"""Multinomial naive Bayes: a row holds counts n_i, and ln P(x | y) = Σ n_i ln θ_yi.

Each column is a level of one variable, the word. A column that is left out has the same probability
in every class, and so says nothing.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree
from jaxnb.core.schedule import Schedule
from jaxnb.core.scoring.folds import Masks, split_fold
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of, scores_of
from jaxnb.core.sparse import Sparse, as_sparse, fold_entries
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.core.statistics.dirichlet import log_probability, smoothed
from jaxnb.core.statistics.information import deviance
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.kernels.gathers import IN_BOUNDS, take
from jaxnb.kernels.loops import Count
from jaxnb.naive_bayes.model import Rule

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


def fit_multinomial(rule: Rule, data: Dataset, earlier: Multinomial | None = None) -> Multinomial:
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
    return _estimate(rule, classes, counts, x.n_columns)


def _estimate(
    rule: Rule,
    classes: Float[Array, " classes"],
    counts: Float[Array, "columns classes"],
    n_columns: Count,
) -> Multinomial:
    of_column = counts.sum(1, keepdims=True)
    of_class = counts.sum(0, keepdims=True)
    total = of_class.sum()
    n_levels = jnp.asarray(n_columns, counts.dtype)
    with_class = smoothed(counts, of_class, n_levels, rule.smoothing.added)
    without_class = smoothed(of_column, total, n_levels, rule.smoothing.added)
    gain = deviance(counts, of_column * ratio(of_class, total)).sum(1)
    is_kept = jnp.ones_like(gain) if rule.selection is None else gain > rule.penalty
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


def tuned_multinomial(
    schedule: Schedule,
    rule: Rule,
    data: Dataset,
    masks: Masks,
    is_choosing: bool,
    scoring: str,
) -> Tuned:
    """The model of all rows, with the best of some penalties that follow the gains, or its own."""
    whole = schedule.call(fit_multinomial, rule, data)
    penalties = schedule.call(_grid, whole.gain, None if is_choosing else rule.penalty)
    scores = multinomial_scores(schedule, rule, penalties, data, masks, scoring)
    return schedule.call(_with_best, rule, whole, penalties, scores, data, masks)


def multinomial_scores(
    schedule: Schedule,
    rule: Rule,
    penalties: Float[Array, " penalties"],
    data: Dataset,
    masks: Masks,
    scoring: str,
) -> Scores:
    """[folds, penalties]"""

    def of_fold(fold: ArrayLike) -> Scores:
        training, held_out = split_fold(schedule, data, masks, fold)
        model = schedule.call(fit_multinomial, rule, training)
        return schedule.call(_swept, rule, model, penalties, held_out, scoring=scoring)

    return schedule.map(of_fold, len(masks))


def _swept(
    rule: Rule,
    model: Multinomial,
    penalties: Float[Array, " penalties"],
    held_out: Dataset,
    *,
    scoring: str,
) -> Scores:
    """Columns are grouped by the greatest penalty that keeps them, so one pass serves many."""
    x = as_sparse(held_out.x)
    merit = _merit(rule, model)

    def score(sums: Float[Array, "rows classes"]) -> Scores:
        scores = or_the_prior(model.log_prior[:, None] + sums.T, model.log_prior)
        return scores_of(jax.nn.softmax(scores, axis=0).T, held_out, scoring=scoring)

    def of_some(penalties: Float[Array, " some"]) -> Scores:
        descending = -jnp.sort(-penalties)
        group = (merit[:, None] <= descending[None]).sum(1, dtype=jnp.int32)
        scores = lax.map(score, lax.cumsum(_sums(model, x, group, len(penalties))))
        place = (descending[None] > penalties[:, None]).sum(1)
        return jax.tree.map(lambda of_sorted: of_sorted[place], scores)

    together = min(len(penalties), max(1, _SCORES_AT_ONCE // (x.shape[0] * held_out.n_classes)))
    groups = jnp.pad(penalties, (0, -len(penalties) % together)).reshape(-1, together)
    return jax.tree.map(lambda one: one.ravel()[: len(penalties)], lax.map(of_some, groups))


def _merit(rule: Rule, model: Multinomial) -> Float[Array, " columns"]:
    return jnp.full_like(model.gain, jnp.inf) if rule.selection is None else model.gain


def _grid(
    gain: Float[Array, " columns"], given: Real[ArrayLike, ""] | None
) -> Float[Array, " penalties"]:
    """0, and then evenly in log from below the least gain to above the greatest."""
    if given is not None:
        return jnp.asarray(given, gain.dtype)[None]
    top = 1.1 * gain.max()
    bottom = jnp.maximum(jnp.where(gain > 0, gain, top).min() / 2, _LEAST_PENALTY * top)
    steps = np.linspace(0, 1, _N_PENALTIES - 1, dtype=gain.dtype)
    return jnp.pad(bottom * ratio(top, bottom) ** steps, (1, 0))


def _with_best(
    rule: Rule,
    model: Multinomial,
    penalties: Float[Array, " penalties"],
    scores: Scores,
    data: Dataset,
    masks: Masks,
) -> Tuned:
    is_kept = partial(jnp.greater, _merit(rule, model))
    sizes = lax.map(lambda penalty: is_kept(penalty).sum(dtype=penalties.dtype), penalties)
    curve = curve_of(penalties, jax.tree.map(jnp.transpose, scores), sizes, data, masks)
    inclusion = is_kept(penalties[curve.best]).astype(model.gain.dtype)
    return Tuned(replace(model, inclusion=inclusion), curve)
