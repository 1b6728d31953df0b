"""Scoring rows: the log prior, plus one term for each column."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real, UInt

from jaxnb.core.conventions import kernel, row_kernel
from jaxnb.core.dataset import as_rows
from jaxnb.core.sparse import Sparse, as_sparse
from jaxnb.core.statistics.dirichlet import log_probability
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.kernels.gathers import at, take
from jaxnb.kernels.loops import map_chunks
from jaxnb.naive_bayes.model import Factors, Model
from jaxnb.naive_bayes.multinomial import Multinomial, class_scores, terms_of

_TERMS_AT_ONCE = 2**19
FURTHEST = 1e12  # in standard deviations; sums of their squares stay finite

AnyModel = Model | Multinomial
AnyRows = Real[ArrayLike, "rows columns"] | Sparse


class ByColumn(NamedTuple):
    """A Layout's `Rows` transposed, so that a column's values lie side by side."""

    cells: UInt[Array, "columns rows"]
    values: Float[Array, "gaussian_columns rows"]


@jax.jit
@row_kernel
def predict_proba(model: AnyModel, x: AnyRows) -> Float[Array, "rows classes"]:
    """P(y | x) ∝ P(y) Π P(x_i | y).

    Bins are steps, so the gradient in `x` is exactly 0; for one in `x`, fit `numeric="gaussian"`.

    Args:
        model: From `fit`.
        x: Rows, coded as in the Dataset. A missing value or an unseen level drops its factor.

    Returns:
        Each class's probability. A row that MLE makes impossible in every class gets the prior.

    Example:
        Level 0 has probability (2 + 1) / (2 + 2) in class 0, and (0 + 1) / (2 + 2) in class 1:

        >>> x = [[0], [0], [1], [1]]
        >>> tiny = jaxnb.Dataset.from_arrays(x, [0, 0, 1, 1], n_classes=2, n_levels=[2])
        >>> model = naive_bayes.fit(naive_bayes.Config(), tiny)
        >>> shares = naive_bayes.predict_proba(model, np.array([[0], [np.nan]]))
        >>> print(np.asarray(shares).round(3))
        [[0.75 0.25]
         [0.5  0.5 ]]
    """
    return _posterior(model, x, jax.nn.softmax)


@jax.jit
@row_kernel
def predict_log_proba(model: AnyModel, x: AnyRows) -> Float[Array, "rows classes"]:
    """ln P(y | x), which stays finite where the probability is too small for a float.

    Args:
        model: From `fit`.
        x: Rows, as for `predict_proba`.

    Returns:
        The logarithm of each class's probability.

    Example:
        >>> model = naive_bayes.fit(naive_bayes.Config(), data)
        >>> round(float(np.exp(naive_bayes.predict_log_proba(model, data.x))[0].sum()), 4)
        1.0
    """
    return _posterior(model, x, jax.nn.log_softmax)


def _posterior(
    model: AnyModel, x: AnyRows, normalise: Callable[..., Array]
) -> Float[Array, "rows classes"]:
    if isinstance(model, Multinomial):
        counts = x if isinstance(x, Sparse) else as_sparse(as_rows(x, len(model.inclusion)))
        return normalise(or_the_prior(class_scores(model, counts).T, model.log_prior), axis=0).T
    rows = as_rows(x, len(model.layout.n_levels))

    def of_chunk(x: Float[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
        scores = model.log_prior[:, None] + _terms(model, x).sum(0)
        return normalise(or_the_prior(scores, model.log_prior), axis=0).T

    terms_per_row = rows.shape[1] * len(model.log_prior)
    return map_chunks(of_chunk, rows, max(1, _TERMS_AT_ONCE // terms_per_row))


@jax.jit
@row_kernel
def contributions(
    model: AnyModel, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows columns classes"]:
    """Each column's term in each row's score: ln P(x_i | y) − ln P(x_i).

    Args:
        model: From `fit`.
        x: Rows, coded as in the Dataset.

    Returns:
        The terms; 0 for a missing value or a column that is left out. The posterior is
        `softmax(model.log_prior + contributions.sum(1))`.

    Example:
        Level 0 has probability 3/4 in class 0, 1/4 in class 1, and 1/2 in all:

        >>> x = [[0], [0], [1], [1]]
        >>> tiny = jaxnb.Dataset.from_arrays(x, [0, 0, 1, 1], n_classes=2, n_levels=[2])
        >>> model = naive_bayes.fit(naive_bayes.Config(), tiny)
        >>> terms = naive_bayes.contributions(model, np.array([[0]]))
        >>> print(np.exp(terms).round(3))
        [[[1.5 0.5]]]
    """
    x = as_rows(x, len(model.inclusion))
    if isinstance(model, Multinomial):
        column = lax.broadcasted_iota(jnp.int32, x.shape, 1)
        return terms_of(model, column, jnp.where((x > 0) & (model.inclusion[None] > 0), x, 0))
    return _terms(model, x).transpose(2, 0, 1)


@jax.jit
@kernel
def log_odds(model: AnyModel) -> tuple[Float[Array, ""], Float[Array, " columns"]]:
    """The model as a linear one: ln P(class 1 | x) − ln P(class 0 | x) = b + Σ θ_i x_i.

    x_i is 1 for a column's second level, or for the greater of its two values, and else 0. In a
    multinomial model it is the count.

    Args:
        model: One of two classes, with counts or with binary columns that are not Gaussian.

    Returns:
        b and θ.

    Example:
        The odds are 1 to 3 at level 0, and nine times that at level 1:

        >>> x = [[0], [0], [1], [1]]
        >>> tiny = jaxnb.Dataset.from_arrays(x, [0, 0, 1, 1], n_classes=2, n_levels=[2])
        >>> bias, theta = naive_bayes.log_odds(naive_bayes.fit(naive_bayes.Config(), tiny))
        >>> print(f"{np.exp(bias):.3f} {np.exp(theta[0]):.3f}")
        0.333 9.000
    """
    if isinstance(model, Multinomial):
        if len(model.log_prior) != 2:
            raise ValueError("the log-odds are linear only for two classes")
        once = terms_of(model, jnp.arange(len(model.inclusion)), model.inclusion)
        slopes = jnp.diff(once)[:, 0]
        return model.log_prior[1] - model.log_prior[0], slopes
    layout = model.layout
    if len(model.log_prior) != 2 or max(layout.n_levels) > 2 or len(layout.gaussian):
        raise ValueError(
            "the log-odds are linear only for two classes and binary columns, none of them Gaussian"
        )
    # Two rows: one in which every x_i is 0, and one in which every x_i is 1.
    x = jnp.tile(jnp.arange(2.0)[:, None], len(layout.n_levels))
    if layout.grid is not None:
        extremes = jnp.stack([layout.grid.low[0], layout.grid.high[-1]])
        x = x.at[:, layout.numeric].set(extremes)
    at_zero, at_one = jnp.diff(contributions(model, x))[..., 0]
    bias = model.log_prior[1] - model.log_prior[0] + at_zero.sum()
    return bias, at_one - at_zero


def column_term(
    model: Factors, column: Int[Array, ""], columns: ByColumn
) -> Float[Array, "classes rows"]:
    """ln P(x | y) − ln P(x) of one column, as if it were included for certain."""
    cell = at(columns.cells, column).astype(jnp.int32)
    term = take(model.log_ratio, cell).T
    if model.gaussian:
        term += _gaussian_term(model, column, columns)
    return term


def included_term(
    model: Factors, column: Int[Array, ""], columns: ByColumn
) -> Float[Array, "classes rows"]:
    """`column_term`, as far as the column is included."""
    return included(
        column_term(model, column, columns), at(model.inclusion, column), model.averaged
    )


def included(
    term: Float[Array, "classes rows"], inclusion: Float[Array, ""], averaged: bool
) -> Float[Array, "classes rows"]:
    """With w the inclusion: w times the term, or if averaged ln(w P(x | y) / P(x) + 1 − w)."""
    if not averaged:
        return inclusion * jnp.where(inclusion > 0, term, 0)
    mixed = jnp.logaddexp(log_probability(inclusion) + term, log_probability(1 - inclusion))
    return jnp.where(term == 0, 0, mixed)


def _gaussian_term(
    model: Factors, column: Int[Array, ""], columns: ByColumn
) -> Float[Array, "classes rows"]:
    """0 for a missing value, and for a column that is not Gaussian."""
    assert model.mean is not None and model.variance is not None
    gaussian = list(model.gaussian)
    slot_of_column = np.full(len(columns.cells), -1, np.int32)
    slot_of_column[gaussian] = np.arange(len(gaussian))
    slot = take(slot_of_column, column)
    is_gaussian = slot >= 0
    slot = jnp.maximum(slot, 0)

    value = take(columns.values, slot)
    mean = take(model.mean.T, slot)
    variance = take(model.variance.T, slot)
    applies = is_gaussian & jnp.isfinite(value)

    distance = (jnp.where(applies, value, 0) - mean[:, None]) * lax.rsqrt(variance)[:, None]
    distance = jnp.clip(distance, -FURTHEST, FURTHEST)
    log_density = -(distance**2 + jnp.log(variance)[:, None]) / 2
    with_class = log_density[:-1]
    without_class = log_density[-1]
    return jnp.where(applies, with_class - without_class, 0)


def _terms(model: Model, x: Float[Array, "rows columns"]) -> Float[Array, "columns classes rows"]:
    """The `included_term` of each column, raised to the exponent."""
    rows = model.layout.rows(x)
    columns = ByColumn(rows.cells.mT, rows.values.mT)
    of_column = partial(included_term, Factors.of(model), columns=columns)
    terms = jax.vmap(of_column)(jnp.arange(x.shape[1], dtype=jnp.int32))
    return terms if model.exponent is None else model.exponent * terms
