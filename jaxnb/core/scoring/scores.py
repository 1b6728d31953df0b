"""Scoring candidates on held-out rows, and the one rule that chooses among them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.conventions import formula
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import Masks, is_held_out
from jaxnb.core.scoring.metrics import ACCURACY, BY_NAME, Scoring, single_rows
from jaxnb.kernels.precision import as_real

_TIE = 5e-7  # losses this close, as a share of the least, differ only by rounding errors


class Scores(NamedTuple):
    """How candidates did on held-out rows.

    Attributes:
        hits: The weight that was classified right.
        loss: What the choice minimises. For accuracy, that is the cost of the mistakes, up to a
            constant for each fold. For any other score, it is minus the score times the fold's
            weight; NaN where the fold has no such score.
    """

    hits: Float[Array, "*candidates_and_folds"]
    loss: Float[Array, "*candidates_and_folds"]

    @classmethod
    def of_hits(cls, hits: Float[Array, "*shape"]) -> "Scores":
        """The Scores of these hits, where every mistake costs the same."""
        return cls(hits, -hits)

    @classmethod
    def of_score(
        cls, hits: Float[Array, "*shape"], score: Float[Array, "*shape"], weight: Float[Array, ""]
    ) -> "Scores":
        return cls(hits, -score * weight)

    def per_weight(self, scoring: Scoring, weight: Float[Array, " folds"]) -> Float[Array, "..."]:
        """The score as users see it: per unit of held-out weight, and greater if better."""
        return (self.hits if scoring == ACCURACY else -self.loss) / weight


class Curve(NamedTuple):
    """How each penalty did on each fold, and which one won.

    Attributes:
        hits, loss: As in Scores.
        weight: Of each fold's held-out rows.
        sizes: The leaves, columns or edges that each penalty keeps, given all the rows.
    """

    penalties: Float[Array, " penalties"]
    hits: Float[Array, "penalties folds"]
    loss: Float[Array, "penalties folds"]
    weight: Float[Array, " folds"]
    sizes: Float[Array, " penalties"]
    best: Int[Array, ""]


class Tuned(NamedTuple):
    """A family's Model, fitted on all rows with the best penalty of the curve."""

    model: Any
    curve: Curve


def scores_of(
    shares: Float[Array, "rows classes"],
    held_out: Dataset,
    *,
    scoring: Scoring = ACCURACY,
    predicted: Int[Array, " rows"] | None = None,
    loss_matrix: Float[ArrayLike, "classes classes"] | None = None,
) -> Scores:
    """The Scores of one model's predictions. By default it predicts the likeliest class."""
    if predicted is None:
        predicted = shares.argmax(1)
    hits = held_out.summed(jnp.where(predicted == held_out.y, held_out.weight, 0).sum())
    if scoring != ACCURACY:
        score = _score_of_rows(scoring, shares, predicted, held_out)
        return Scores.of_score(hits, score, held_out.summed(held_out.weight.sum()))
    if loss_matrix is None:
        return Scores.of_hits(hits)
    costs = as_real(loss_matrix)[held_out.y, predicted]
    return Scores(hits, held_out.summed((costs * held_out.weight).sum()))


def _score_of_rows(
    scoring: Scoring,
    shares: Float[Array, "rows classes"],
    predicted: Int[Array, " rows"],
    held_out: Dataset,
) -> Float[Array, ""]:
    """A score that need not be a sum over rows, so that each device must get them all."""
    own = (shares, predicted, held_out.y, held_out.weight)
    shares, predicted, y, weight = (lax.collapse(held_out.from_each_device(a), 0, 2) for a in own)
    if isinstance(scoring, str):
        n_used = held_out.extent.n_rows * held_out.n_devices
        return BY_NAME[scoring](single_rows(shares, predicted, y, weight, n_used))[0]
    score = jnp.asarray(scoring(shares, y, weight), weight.dtype)
    if score.ndim:
        raise ValueError(f"scoring must give one number, not an array of shape {score.shape}")
    return score


def fold_weights(data: Dataset, masks: Masks) -> Float[Array, " folds"]:
    return data.summed(jnp.where(is_held_out(masks), data.weight, 0).sum(1))


def total_loss(loss: Float[Array, "candidates folds"]) -> Float[Array, " candidates"]:
    """Each candidate's loss over the folds. One that lacks a score where others have it loses."""
    is_scored = ~jnp.isnan(loss).all(0, keepdims=True)
    return jnp.where(is_scored, jnp.where(jnp.isnan(loss), jnp.inf, loss), 0).sum(1)


@jax.jit
@formula
def best_candidate(
    loss: Float[Array, "candidates folds"],
    weight: Float[Array, " folds"],
    penalties: Float[Array, " candidates"],
    one_standard_error: Bool[ArrayLike, ""] = False,
) -> Int[Array, ""]:
    """The candidate with the least loss over all folds.

    A tie goes to the larger penalty, and then to the earlier candidate. With `one_standard_error`,
    all candidates within one standard error of the least loss are tied.
    """
    total = total_loss(loss)
    slack = _TIE * jnp.abs(total.min())
    rates = loss[total.argmin()] / weight
    n_scored = jnp.isfinite(rates).sum(dtype=rates.dtype)
    deviation = jnp.nan_to_num(jnp.nanstd(rates))
    standard_error = deviation / jnp.maximum(n_scored - 1, 1) ** 0.5 * weight.sum()
    slack += jnp.where(one_standard_error, standard_error, 0)
    return jnp.argmax(jnp.where(total <= total.min() + slack, penalties, -jnp.inf))


def curve_of(
    penalties: Float[Array, " penalties"],
    scores: Scores,
    sizes: Float[Array, " penalties"],
    data: Dataset,
    masks: Masks,
    one_standard_error: Bool[ArrayLike, ""] = False,
) -> Curve:
    """Choose among penalties whose scores are [penalties, folds]."""
    weight = fold_weights(data, masks)
    best = best_candidate(scores.loss, weight, penalties, one_standard_error)
    return Curve(penalties, scores.hits, scores.loss, weight, sizes, best)
