"""Choosing the penalty: one pass over the held-out rows scores all penalties and folds."""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.core.binning.histograms import Binned
from jaxnb.core.binning.layout import Rows
from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.options.checks import check_choice
from jaxnb.core.schedule import TRACED, Schedule
from jaxnb.core.scoring.folds import Masks, are_given, check_masks, split_fold
from jaxnb.core.scoring.metrics import ACCURACY, NAMES
from jaxnb.core.scoring.scores import Curve, Scores, Tuned, curve_of
from jaxnb.kernels.gathers import at
from jaxnb.kernels.loops import Count
from jaxnb.kernels.precision import as_real
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.fitting import binned_on, fit_binned
from jaxnb.naive_bayes.held_out import n_above, scores_by_penalty
from jaxnb.naive_bayes.model import Factors, Model, Rule, estimate, select
from jaxnb.naive_bayes.multinomial import multinomial_scores, tuned_multinomial
from jaxnb.naive_bayes.scoring import AnyModel
from jaxnb.naive_bayes.statistics import Statistics, count_folds

_COUNTS_TOGETHER = 2**23
_AVERAGED_PENALTIES = 16  # each takes a pass over the rows
_NATS_TO_EXCLUDE = 20  # with averaging, a column this far short of the penalty is as good as out


class PenaltySearch(NamedTuple):
    """The outcome of `search_penalty`.

    Attributes:
        penalties: Ascending, from 0 to one that keeps no column.
        hits: The held-out weight classified right.
        n_kept: How many columns each penalty keeps, given all the rows; with averaging, the
            expected number.
        best: λ*, the penalty that scores best, and the larger on a tie.
        model: Fitted on all rows with λ*.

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
    model, curve = search_on(TRACED, config, data, check_masks(masks, data), key, scoring=scoring)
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
    if config.numeric == "multinomial":
        scores = multinomial_scores(TRACED, Rule.of(config), penalties, data, masks, scoring)
        return jax.tree.map(jnp.transpose, scores)
    fitted = fold_models(TRACED, replace(config, penalty=penalties.min()), data, masks, key)
    room = len(data.y)
    return scores_by_penalty(fitted.folds, penalties, fitted.rows, data, masks, scoring, room)


def search_on(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array | None,
    validation: None = None,
    scoring: str = ACCURACY,
    is_choosing: bool = True,
    are_even: bool = False,
) -> Tuned:
    """`search_penalty`, as a procedure.

    Unless it `is_choosing`, the curve is that of the Config's one penalty. Folds that `are_even`
    hold out no more than their share of the rows, and so are quicker to score.
    """
    if config.numeric == "multinomial":
        return tuned_multinomial(schedule, Rule.of(config), data, masks, is_choosing, scoring)
    penalty = None if is_choosing else config.penalty
    least = replace(config, penalty=0.0) if is_choosing else config
    room = -(-len(data.y) // len(masks)) if are_even else len(data.y)
    n_bins = config.max_bins if config.numeric == "discretize" else 1
    n_cells = sum(levels or n_bins for levels in data.n_levels)
    if not isinstance(data, Padded) and len(masks) * data.n_classes * n_cells > _COUNTS_TOGETHER:
        return _fold_by_fold(schedule, least, penalty, data, masks, key, scoring, room)
    whole, folds, rows = fold_models(schedule, least, data, masks, key)
    arguments = (Factors.of(whole), folds, penalty, rows, data, masks)
    inclusion, curve = schedule.call(_best, *arguments, scoring=scoring, room=room)
    return Tuned(replace(whole, inclusion=inclusion), curve)


class FoldModels(NamedTuple):
    """The model of all rows, and that of each fold."""

    whole: Model
    folds: Annotated[Factors, "folds"]
    rows: Rows


def fold_models(
    schedule: Schedule, config: Config, data: Dataset, masks: Masks, key: Array | None
) -> FoldModels:
    """Where counting is little of the work, each fold runs the stages of a plain fit."""
    table = binned_on(schedule, config, data)
    if not isinstance(data, Padded) and config.selection not in ("forward", "weights"):
        whole, folds = schedule.call(_counted_once, Rule.of(config), table, data, masks)
        return FoldModels(whole, folds, table.rows)

    # Random folds within a user's own would mix its groups, or train on later rows.
    inner = masks if are_given(masks) else None

    def of_fold(fold: ArrayLike) -> Factors:
        training, _ = split_fold(schedule, data, masks, fold)
        return Factors.of(fit_binned(schedule, config, table, training, key, inner))

    whole = fit_binned(schedule, config, table, data, key, inner)
    return FoldModels(whole, schedule.map(of_fold, len(masks)), table.rows)


def _counted_once(
    rule: Rule, table: Binned, data: Dataset, masks: Masks
) -> tuple[Model, Annotated[Factors, "folds"]]:
    layout, rows = table

    def one_model(statistics: Statistics) -> Model:
        return estimate(rule, layout, statistics, layout.intervals(statistics.cells))

    # As one more fold, which holds nothing out, the whole shares the folds' compiled code.
    whole, folds = count_folds(layout, rows, data, masks)
    statistics = jax.tree.map(lambda one, many: jnp.concatenate([one[None], many]), whole, folds)
    models = jax.vmap(one_model)(statistics)
    of_whole = jax.tree.map(lambda array: array[0], models)
    of_folds = jax.tree.map(lambda array: array[1:], models)
    return of_whole, jax.vmap(Factors.of)(of_folds)


def _fold_by_fold(
    schedule: Schedule,
    config: Config,
    penalty: Real[ArrayLike, ""] | None,
    data: Dataset,
    masks: Masks,
    key: Array | None,
    scoring: str,
    room: int,
) -> Tuned:
    """`search_on` where a model is large: each fold's is scored at once, and then let go."""
    table = binned_on(schedule, config, data)
    inner = masks if are_given(masks) else None
    whole = fit_binned(schedule, config, table, data, key, inner)
    of_whole = Factors.of(whole)

    def of_fold(fold: ArrayLike) -> tuple[Float[Array, ""], Scores]:
        training, _ = split_fold(schedule, data, masks, fold)
        own = Factors.of(fit_binned(schedule, config, table, training, key, inner))
        arguments = (of_whole, own, penalty, table.rows, data, masks, fold)
        return schedule.call(_of_one_fold, *arguments, scoring=scoring, room=room)

    merits, scores = schedule.map(of_fold, len(masks))
    inclusion, curve = schedule.call(_best_of_folds, of_whole, merits, scores, penalty, data, masks)
    return Tuned(replace(whole, inclusion=inclusion), curve)


def _of_one_fold(
    whole: Factors,
    own: Factors,
    penalty: Real[ArrayLike, ""] | None,
    rows: Rows,
    data: Dataset,
    masks: Masks,
    fold: Int[ArrayLike, ""],
    *,
    scoring: str,
    room: int,
) -> tuple[Float[Array, ""], Scores]:
    """Its greatest merit, and its scores. The last penalty keeps no column, whatever it is."""
    penalties = _penalties(whole, own.merit.max(), penalty, data)
    alone = jax.tree.map(lambda array: array[None], own)
    scores = scores_by_penalty(alone, penalties, rows, data, at(masks, fold)[None], scoring, room)
    return own.merit.max(), jax.tree.map(jnp.ravel, scores)


def _best_of_folds(
    whole: Factors,
    merits: Float[Array, " folds"],
    scores: Scores,
    penalty: Real[ArrayLike, ""] | None,
    data: Dataset,
    masks: Masks,
) -> tuple[Float[Array, " columns"], Curve]:
    penalties = _penalties(whole, merits.max(), penalty, data)
    return _chosen(whole, penalties, jax.tree.map(jnp.transpose, scores), data, masks)


def _best(
    whole: Factors,
    folds: Annotated[Factors, "folds"],
    penalty: Real[ArrayLike, ""] | None,
    rows: Rows,
    data: Dataset,
    masks: Masks,
    *,
    scoring: str,
    room: int,
) -> tuple[Float[Array, " columns"], Curve]:
    penalties = _penalties(whole, folds.merit.max(), penalty, data)
    scores = scores_by_penalty(folds, penalties, rows, data, masks, scoring, room)
    return _chosen(whole, penalties, scores, data, masks)


def _penalties(
    whole: Factors, most_merit: Float[Array, ""], given: Real[ArrayLike, ""] | None, data: Dataset
) -> Float[Array, " grid"]:
    if given is not None:
        return as_real(given)[None]
    return _grid(whole, most_merit, extent_of(data).n_columns)


def _chosen(
    whole: Factors, penalties: Float[Array, " grid"], scores: Scores, data: Dataset, masks: Masks
) -> tuple[Float[Array, " columns"], Curve]:
    if whole.averaged or whole.weighted:
        inclusion = jax.vmap(lambda penalty: select(whole, penalty).inclusion)(penalties)
        sizes = (jnp.sign(inclusion) if whole.weighted else inclusion).sum(1)
    else:
        sizes = as_real(n_above(whole.merit, penalties))
    curve = curve_of(penalties, scores, sizes, data, masks)
    return select(whole, at(penalties, curve.best)).inclusion, curve


def _grid(model: Factors, most_merit: Float[Array, ""], n_columns: Count) -> Float[Array, " grid"]:
    """0, a penalty between each two neighbouring merits, and one above all the folds' merits.

    Columns that are padding only repeat a penalty.
    """
    merit = jnp.sort(_finite_and_positive(model.merit))
    between = jnp.where(merit[:-1] > 0, jnp.sqrt(merit[:-1]) * jnp.sqrt(merit[1:]), merit[1:] / 2)
    between = jnp.where(np.arange(len(between)) < len(merit) - n_columns, 0, between)
    above = jnp.maximum(merit[-1], _finite_and_positive(most_merit)) * 1.1
    if model.averaged:
        above += _NATS_TO_EXCLUDE
    if model.averaged and len(between) > _AVERAGED_PENALTIES:
        between = between[-_places_to_try(len(between), n_columns - 1)]
    return jnp.concatenate([jnp.zeros(1, merit.dtype), between, above[None]])


def _finite_and_positive(merit: Float[Array, "*columns"]) -> Float[Array, "*columns"]:
    return jnp.where((merit > 0) & (merit < jnp.inf), merit, 0)


def _places_to_try(room: int, n_between: Count) -> Int[Array | np.ndarray, " places"]:
    """Counted from the top, and descending: all of a few, or else evenly in log."""

    def places(n: int) -> Int[np.ndarray, " places"]:
        if n <= _AVERAGED_PENALTIES:
            return np.arange(max(n, 1), 0, -1)
        return np.unique(np.geomspace(1, n, _AVERAGED_PENALTIES).astype(int))[::-1]

    if isinstance(n_between, int):
        return places(n_between)
    of_each = (places(n) for n in range(room + 1))
    table = [np.pad(one, (0, _AVERAGED_PENALTIES - len(one)), "edge") for one in of_each]
    return at(np.array(table, np.int32), n_between)
