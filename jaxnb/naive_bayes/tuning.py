"""Choosing the penalty λ: a `vmap` over the folds, in which one pass scores every λ."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
from jax import Array
from jaxtyping import Float

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.checks import check_choice
from jaxnb.core.scoring.folds import Masks, check_masks
from jaxnb.core.scoring.metrics import ACCURACY, NAMES
from jaxnb.core.scoring.scores import Scores
from jaxnb.core.scoring.search import search, sweep_folds
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.scoring import AnyModel
from jaxnb.naive_bayes.task import bayes_task


class PenaltySearch(NamedTuple):
    """The outcome of `search_penalty`.

    Attributes:
        penalties: Ascending, from 0 to one that keeps no column.
        hits: The held-out weight classified right.
        n_kept: How many columns each penalty keeps, given all the rows; with averaging, the
            expected number.
        best: λ*, the penalty that scores best, and the larger on a tie.
        model: Fitted on all rows with λ*, and with the exponent that has the least log-loss there.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> naive_bayes.search_penalty(naive_bayes.Config(), data, masks).n_kept.tolist()
        [6.0, 5.0, 4.0, 3.0, 2.0, 1.0, 0.0]
    """

    penalties: Float[Array, " grid"]
    hits: Float[Array, "grid folds"]
    n_kept: Float[Array, " grid"]
    best: Float[Array, ""]
    model: AnyModel


@partial(jax.jit, static_argnames="scoring")
@kernel
def search_penalty(
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    *,
    scoring: str = ACCURACY,
) -> PenaltySearch:
    """Choose λ by its held-out score, from a grid that follows the columns' merits.

    Args:
        config: Its own penalty is not used.
        data: The rows.
        masks: The rows that each fold holds out.
        key: For forward selection.
        scoring: "accuracy", "log-loss", "auc" or "balanced-accuracy".

    Returns:
        The grid, how each penalty did, and the model at the best. It is all one program.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> found = naive_bayes.search_penalty(naive_bayes.Config(), data, masks)
        >>> bool(found.hits.sum(1).max() > 0.95 * len(data.y))
        True
    """
    check_choice("scoring", scoring, NAMES)
    masks = check_masks(masks, data)
    model, curve = search(bayes_task(config, data, key, None, masks, scoring, is_choosing=True))
    best = curve.penalties[curve.best]
    return PenaltySearch(curve.penalties, curve.hits, curve.sizes, best, model)


@jax.jit
@kernel
def penalty_hits(
    config: Config,
    penalties: Float[Array, " penalties"],
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
) -> Float[Array, "penalties folds"]:
    """Cross-validate many penalties in one pass over the rows.

    Args:
        config: The estimate, and the rule of the selection.
        penalties: Those to try.
        data: The rows.
        masks: The rows that each fold holds out.
        key: For forward selection.

    Returns:
        The weight of each fold that is classified right with each penalty.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> hits = naive_bayes.penalty_hits(naive_bayes.Config(), jnp.array([1e6]), data, masks)
        >>> float(hits.sum())  # with no column, it is right about the Adelie penguins
        152.0
    """
    return penalty_scores(config, penalties, data, masks, key).hits


@partial(jax.jit, static_argnames="scoring")
@kernel
def penalty_scores(
    config: Config,
    penalties: Float[Array, " penalties"],
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    scoring: str = ACCURACY,
) -> Scores:
    """What `selection.search` asks of a family that can sweep its penalty: [penalties, folds]."""
    task = bayes_task(replace(config, penalty=penalties.min()), data, key, None, masks, scoring)
    return jax.tree.map(lambda scores: scores[..., 0].T, sweep_folds(task, penalties).scores)
