"""Forward selection: add the column that most raises the held-out log-likelihood, and again."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.binning.histograms import Binned
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.schedule import Loop, Progress, Schedule
from jaxnb.core.scoring.folds import Masks, is_held_out, is_trained_on, present_folds
from jaxnb.kernels.loops import map_columns
from jaxnb.kernels.precision import as_real, real
from jaxnb.naive_bayes.held_out import HeldOut, held_out_rows
from jaxnb.naive_bayes.model import Factors, Rule, estimate
from jaxnb.naive_bayes.scoring import column_term
from jaxnb.naive_bayes.statistics import Statistics, count_folds

_LEAST_RISE = 1e-4  # in nats; a smaller one is a rounding error
_LEAST_TERM = -30.0  # so that one impossible row cannot outweigh all the others

Scores = Float[Array, "folds classes rows"]


class _Folds(NamedTuple):
    """Each fold's model and held-out rows, and the rise that a column must exceed."""

    models: Annotated[Factors, "folds"]
    held_out: Annotated[HeldOut, "folds"]
    threshold: Float[Array, ""]


class _Forward(NamedTuple):
    """Forward selection in progress: the scores under the columns that it has added."""

    scores: Scores
    merit: Float[Array, " columns"]
    least_rise: Float[Array, ""]
    progress: Progress


def forward_merit(
    schedule: Schedule,
    rule: Rule,
    table: Binned,
    data: Dataset,
    key: Array | None,
    n_folds: int,
    masks: Masks | None = None,
) -> Float[Array, " columns"]:
    """Add columns while the best raises the log-likelihood by more than the rule's penalty.

    A column's merit is the least rise up to and including its own; 0 if it was never added.
    """
    folds = schedule.call(_folds_of, rule, table, data, key, masks, n_folds=n_folds)
    return schedule.loop(Loop(_no_columns, _add_best, _merit), folds, data)


def _folds_of(
    rule: Rule,
    table: Binned,
    data: Dataset,
    key: Array | None,
    masks: Masks | None,
    *,
    n_folds: int,
) -> _Folds:
    layout, rows = table

    def factors(statistics: Statistics) -> Factors:
        return Factors.of(estimate(rule, layout, statistics, layout.intervals(statistics.cells)))

    key = jax.random.key(0) if key is None else key
    if masks is None:
        masks = present_folds(key, data.y, data.weight, n_folds, n_used=n_folds)
        rows_per_fold = -(-len(data.y) // n_folds)
    else:
        masks = _or_dealt(masks, data, key)
        rows_per_fold = len(data.y)
    _, of_folds = count_folds(layout, rows, data, masks)
    is_padded = isinstance(data, Padded)
    models = lax.map(factors, of_folds) if is_padded else jax.vmap(factors)(of_folds)

    held_out = held_out_rows(rows, data, masks, rows_per_fold)
    return _Folds(models, held_out, jnp.maximum(rule.penalty, _LEAST_RISE))


def _or_dealt(masks: Masks, data: Dataset, key: Array) -> Masks:
    """Within one of two folds, say, no fold has rows on both sides. Random ones then serve."""
    sides = jnp.stack([is_trained_on(masks), is_held_out(masks)])
    weights = data.summed(jnp.where(sides, data.weight, 0).sum(2))
    dealt = present_folds(key, data.y, data.weight, max(len(masks), 2), n_used=len(masks))
    return jnp.where((weights > 0).all(0).any(), masks, dealt.astype(masks.dtype))


def _no_columns(folds: _Folds, data: Dataset) -> _Forward:
    is_class = jnp.arange(data.n_classes) < extent_of(data).n_classes
    log_prior = jnp.where(is_class, jnp.maximum(folds.models.log_prior, _LEAST_TERM), -jnp.inf)
    return _Forward(
        scores=jnp.tile(log_prior[..., None], folds.held_out.y.shape[1]),
        merit=jnp.zeros(len(data.n_levels), real()),
        least_rise=as_real(jnp.inf),
        progress=Progress(jnp.bool(False), as_real(0), as_real(0)),
    )


def _add_best(folds: _Folds, data: Dataset, state: _Forward) -> _Forward:
    n_columns = extent_of(data).n_columns
    before = _log_likelihoods(state.scores, folds.held_out.y)

    def rise(column: Int[Array, ""]) -> Float[Array, ""]:
        after = _log_likelihoods(_with_column(folds, state.scores, column), folds.held_out.y)
        return ((after - before) * folds.held_out.weight).sum()

    # Given the count as an array, the columns take turns, so only one's scores exist at a time.
    rises = map_columns(rise, len(state.merit), jnp.asarray(n_columns, jnp.int32))
    is_added = state.merit > 0
    rises = jnp.where(is_added, 0, data.summed(rises))
    best = rises.argmax()
    least_rise = jnp.minimum(state.least_rise, rises.max())
    pays = least_rise > folds.threshold
    progress = Progress(
        is_done=~pays,
        work=state.progress.work + as_real(state.scores.size) * n_columns,
        share=is_added.sum(dtype=real()) / n_columns,
    )
    return _Forward(
        scores=_with_column(folds, state.scores, best),
        merit=state.merit.at[best].max(jnp.where(pays, least_rise, 0)),
        least_rise=least_rise,
        progress=progress,
    )


def _merit(folds: _Folds, data: Dataset, state: _Forward) -> Float[Array, " columns"]:
    return state.merit


def _with_column(folds: _Folds, scores: Scores, column: Int[Array, ""]) -> Scores:
    terms = jax.vmap(column_term, (0, None, 0))(folds.models, column, folds.held_out.columns)
    return scores + jnp.maximum(terms, _LEAST_TERM)


def _log_likelihoods(scores: Scores, y: Int[Array, "folds rows"]) -> Float[Array, "folds rows"]:
    is_own = y[:, None] == jnp.arange(scores.shape[1])[:, None]
    own = jnp.where(is_own, jax.nn.log_softmax(scores, axis=1), 0).sum(1)
    return jnp.maximum(own, _LEAST_TERM)
