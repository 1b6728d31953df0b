"""Forward selection: add the column that most raises the held-out log-likelihood, and again."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.binning.layout import Rows
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import Masks, is_held_out, is_trained_on, present_folds
from jaxnb.core.solver import Solver
from jaxnb.kernels.precision import as_real
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.held_out import HeldOut, held_out_rows
from jaxnb.naive_bayes.model import Factors, Model, estimate
from jaxnb.naive_bayes.scoring import column_term
from jaxnb.naive_bayes.statistics import Statistics, count_folds

_LEAST_RISE = 1e-4  # in nats; a smaller one is a rounding error
_LEAST_TERM = -30.0  # so that one impossible row cannot outweigh all the others

Scores = Float[Array, "folds classes rows"]


class Problem(NamedTuple):
    """What forward selection is given.

    Attributes:
        model: Of all the training rows. Only its merits are still to be found.
        models, held_out: Each inner fold's model, and its held-out rows.
        threshold: A column must raise the log-likelihood by more than this.
    """

    model: Model
    models: Annotated[Factors, "folds"]
    held_out: Annotated[HeldOut, "folds"]
    threshold: Float[Array, ""]
    data: Dataset


class Selecting(NamedTuple):
    """Forward selection in progress.

    Attributes:
        scores: Of the held-out rows, under the columns that have been added.
        merit: The least rise up to and including a column's own; 0 if it has not been added.
    """

    scores: Scores
    merit: Float[Array, " columns"]
    least_rise: Float[Array, ""]
    is_done: Bool[Array, ""]


def problem_for(
    config: Config,
    model: Model,
    rows: Rows,
    data: Dataset,
    key: Array | None,
    masks: Masks | None,
) -> Problem:
    """Without `masks`, the rows are dealt into `config.cv` folds."""
    key = jax.random.key(0) if key is None else key
    are_dealt = masks is None
    if masks is None:
        masks = present_folds(key, data.y, data.weight, config.cv, n_used=config.cv)
    else:
        masks = _or_dealt(masks, data, key)
    capacity = -(-len(data.y) // len(masks)) if are_dealt else len(data.y)
    counted = count_folds(model.layout, rows, data, masks, are_dealt)

    def of_fold(statistics: Statistics, mask: Array) -> tuple[Factors, HeldOut]:
        own = estimate(config, model.layout, statistics, data.extent)
        return Factors.of(own), held_out_rows(rows, data.masked(is_held_out(mask)), capacity)

    models, held_out = jax.vmap(of_fold)(jax.tree.map(lambda one: one[:-1], counted), masks)
    return Problem(model, models, held_out, jnp.maximum(config.penalty, _LEAST_RISE), data)


def _or_dealt(masks: Masks, data: Dataset, key: Array) -> Masks:
    """The given folds; or random ones, if none has both training and held-out rows among these."""
    sides = jnp.stack([is_trained_on(masks), is_held_out(masks)])
    weights = data.summed(jnp.where(sides, data.weight, 0).sum(2))
    dealt = present_folds(key, data.y, data.weight, max(len(masks), 2), n_used=len(masks))
    return jnp.where((weights > 0).all(0).any(), masks, dealt.astype(masks.dtype))


def init(problem: Problem) -> Selecting:
    log_prior = jnp.maximum(problem.models.log_prior, _LEAST_TERM)
    return Selecting(
        scores=jnp.tile(log_prior[..., None], problem.held_out.y.shape[1]),
        merit=jnp.zeros_like(problem.model.merit),
        least_rise=as_real(jnp.inf),
        is_done=jnp.bool(False),
    )


def step(problem: Problem, state: Selecting) -> Selecting:
    """Add the best column."""
    _, y, weight = problem.held_out
    before = _log_likelihoods(state.scores, y)

    def rise(column: Int[Array, ""]) -> Float[Array, ""]:
        after = _log_likelihoods(_with_column(problem, state.scores, column), y)
        return ((after - before) * weight).sum()

    # The columns take turns, so that only one's scores exist at a time.
    rises = lax.map(rise, jnp.arange(len(state.merit), dtype=jnp.int32))
    rises = jnp.where(state.merit > 0, 0, problem.data.summed(rises))
    best = rises.argmax()
    least_rise = jnp.minimum(state.least_rise, rises.max())
    pays = least_rise > problem.threshold
    return Selecting(
        scores=_with_column(problem, state.scores, best),
        merit=state.merit.at[best].max(jnp.where(pays, least_rise, 0)),
        least_rise=least_rise,
        is_done=~pays,
    )


def finish(problem: Problem, state: Selecting) -> Float[Array, " columns"]:
    return state.merit


FORWARD = Solver(init, step, finish)


def _with_column(problem: Problem, scores: Scores, column: Int[Array, ""]) -> Scores:
    terms = jax.vmap(column_term, (0, None, 0))(problem.models, column, problem.held_out.columns)
    return scores + jnp.maximum(terms, _LEAST_TERM)


def _log_likelihoods(scores: Scores, y: Int[Array, "folds rows"]) -> Float[Array, "folds rows"]:
    is_own = y[:, None] == jnp.arange(scores.shape[1])[:, None]
    own = jnp.where(is_own, jax.nn.log_softmax(scores, axis=1), 0).sum(1)
    return jnp.maximum(own, _LEAST_TERM)
