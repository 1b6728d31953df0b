"""Choosing the penalty and the shrinkage: one tree is grown on each fold, and scored with all."""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Shaped

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import DOMINANCE, Dataset
from jaxnb.core.host import as_jax
from jaxnb.core.schedule import TRACED, Schedule
from jaxnb.core.scoring.folds import Masks, are_given, split_fold
from jaxnb.core.scoring.metrics import ACCURACY, OF_SHARES
from jaxnb.core.scoring.scores import Scores, Tuned, curve_of, total_loss
from jaxnb.core.statistics.counts import weighted_counts
from jaxnb.kernels.precision import as_real, real
from jaxnb.tree.config import WITH_PENALTY, Config
from jaxnb.tree.fitting import before_penalty, counts_errors, job_for, losses_for
from jaxnb.tree.grow.job import Job
from jaxnb.tree.model import Model
from jaxnb.tree.paths import passing_counts
from jaxnb.tree.prune.costs import Rule, Spans, cut_back
from jaxnb.tree.prune.shrinkage import shrink
from jaxnb.tree.prune.sweep import Grid, Sweep, sweep

Penalties = Float[Array, " penalties"]

_N_PENALTIES = 48
_FEW_ERRORS = 4
_ROWS_WORTH_A_FLOOR = 2**17
_FLOOR = 2.97  # errors that a leaf must save; see `_alike_in_folds` for why it is not 3
_FALL_WORTH_REGROWING = 0.01  # of the loss, between the two least penalties
_HELD_OUT_ROWS_THAT_SUFFICE = 2**15

_SHRINKAGES = np.float32(2) ** np.arange(-1, 9, dtype=np.float32)
AS_GROWN = -1.0  # a penalty that pays for leaves, and so prunes none


class Choices(NamedTuple):
    """What the folds choose, and by what. Whatever they do not choose is as in the Config.

    Attributes:
        counts_rows: Whether the tree of all rows gets its nodes' `rows`.
    """

    penalty: bool = True
    shrinkage: bool = False
    scoring: str = ACCURACY
    one_standard_error: bool = False
    counts_rows: bool = False


_PENALTY_BY_ACCURACY = Choices()


def search(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    validation: Dataset | None = None,
    choices: Choices = _PENALTY_BY_ACCURACY,
) -> Tuned:
    """The tree of all rows, with the best of 48 penalties that follow the table, and 10 shrinkages.

    Most of a large tree is tiny nodes. So on a large table the penalties first start at a floor,
    which lets growing skip those; and again from 0 only if the loss is still falling there.
    """

    def from_floor(floor: float) -> Tuned:
        job = whole._replace(limits=replace(whole.limits, least_errors=floor)) if floor else whole
        grid = _grid(schedule, config, data, len(masks), choices, floor)
        return _tuned(schedule, config, job, grid, masks, key, validation, choices)

    whole = job_for(schedule, config, data, 0.0 if choices.penalty else config.penalty, key)
    if not has_floor(config, choices, data.n_rows):
        return from_floor(0.0)
    tuned = from_floor(_FLOOR / data.n_rows)
    is_too_high = schedule.call(_is_still_falling, tuned.curve.loss)
    return schedule.when(is_too_high, partial(from_floor, 0.0), tuned)


def has_floor(config: Config, choices: Choices, n_rows: int) -> bool:
    by_labels = choices.penalty and choices.scoring not in OF_SHARES
    return by_labels and counts_errors(config) and n_rows > _ROWS_WORTH_A_FLOOR


@partial(jax.jit, static_argnames="scoring")
@kernel
def penalty_scores(
    config: Config,
    penalties: Penalties,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    scoring: str = ACCURACY,
) -> Scores:
    """What `selection.search` asks of a family that can sweep its penalty: [penalties, folds]."""
    job = job_for(TRACED, config, data, 0.0, key)
    grid = Grid(penalties, None if config.shrinkage is None else _alone(config.shrinkage))
    folds = _sweep_folds(TRACED, config, job, grid, masks, key, None, scoring)
    return jax.tree.map(lambda scores: scores[:, 0].T, folds.scores)


def penalty_hits(
    config: Config, penalties: Penalties, data: Dataset, masks: Masks, key: Array | None = None
) -> Float[Array, "penalties folds"]:
    """Cross-validate many penalties for the price of one tree per fold.

    Args:
        config: How to grow, and the rule to prune by.
        penalties: Those to try.
        data: The rows.
        masks: The rows that each fold holds out.
        key: As for `fit`.

    Returns:
        The weight of each fold that is classified right with each penalty.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> hits = tree.penalty_hits(tree.Config(), jnp.array([0.01, 1.0]), data, masks)
        >>> float(hits[1].sum())  # the root alone is right about the Adelie penguins
        152.0
    """
    return penalty_scores(config, penalties, data, masks, key).hits


def _grid(
    schedule: Schedule, config: Config, data: Dataset, n_folds: int, choices: Choices, floor: float
) -> Grid:
    if not choices.penalty:
        penalties = schedule.call(_alone, config.penalty)
    elif config.prune == "mdl":
        penalties = as_jax(_around_plain_mdl())
    else:
        losses = losses_for(config, data.n_classes)
        penalties = schedule.call(_up_to_the_root, data, losses, n_folds, floor=floor)
        if choices.scoring in OF_SHARES:
            # Even 0 prunes the splits that change no label, though they tell risks apart.
            penalties = schedule.call(_with_none, penalties)
    if choices.shrinkage:
        return Grid(penalties, as_jax(_SHRINKAGES))
    if config.shrinkage is None:
        return Grid(penalties)
    return Grid(penalties, schedule.call(_alone, config.shrinkage))


def _tuned(
    schedule: Schedule,
    config: Config,
    job: Job,
    grid: Grid,
    masks: Masks,
    key: Array | None,
    validation: Dataset | None,
    choices: Choices,
) -> Tuned:
    data = job.data
    rule = Rule.for_table(config.prune, data)
    enough_folds = round(len(masks) * _HELD_OUT_ROWS_THAT_SUFFICE / data.n_rows)
    enough_folds = max(enough_folds, 2 if choices.one_standard_error else 1)
    if enough_folds < len(masks) and not are_given(masks):
        masks = schedule.call(_first, masks, n_folds=enough_folds)

    def of_all_rows() -> tuple[Model, Sweep, Spans]:
        model = before_penalty(schedule, config, job, key, validation, choices.counts_rows)
        # Its scores do not count, but so it shares the folds' program.
        as_a_fold = replace(model, nodes=replace(model.nodes, rows=None))
        counts = model.nodes.counts
        return model, *schedule.call(sweep, rule, as_a_fold, grid, counts, scoring=choices.scoring)

    of_folds = partial(
        _sweep_folds, schedule, config, job, grid, masks, key, validation, choices.scoring
    )
    grown, folds = schedule.both(of_all_rows, of_folds)
    model, whole, spans = grown
    return schedule.call(
        _with_best,
        model,
        spans if config.prune in WITH_PENALTY else None,
        grid,
        folds,
        whole.n_leaves,
        data,
        masks,
        choices.one_standard_error,
    )


def _sweep_folds(
    schedule: Schedule,
    config: Config,
    job: Job,
    grid: Grid,
    masks: Masks,
    key: Array | None,
    validation: Dataset | None,
    scoring: str,
) -> Annotated[Sweep, "folds"]:
    rule = Rule.for_table(config.prune, job.data)
    limits = job.limits
    if validation is None:  # a fold's tree then meets no other rows than the table's
        limits = replace(limits, may_be_missing=schedule.call(_have_missing_values, job.data))

    def of_fold(fold: ArrayLike) -> Sweep:
        training, held_out = split_fold(schedule, job.data, masks, fold)
        own_job = job._replace(data=training, limits=limits)
        model = before_penalty(schedule, config, own_job, key, validation)
        counts = schedule.call(passing_counts, model, held_out)
        return schedule.call(sweep, rule, model, grid, counts, scoring=scoring)[0]

    return schedule.map(of_fold, len(masks))


def _with_best(
    model: Model,
    spans: Spans | None,
    grid: Grid,
    folds: Annotated[Sweep, "folds"],
    sizes: Float[Array, " penalties"],
    data: Dataset,
    masks: Masks,
    one_standard_error: ArrayLike,
) -> Tuned:
    """The curve is that of the best shrinkage. Of those that tie, the least wins."""
    best = jnp.int32(0)
    if grid.shrinkages is not None:
        best = jax.vmap(total_loss)(jnp.moveaxis(folds.scores.loss, 0, -1)).min(1).argmin()
        model = shrink(model, grid.shrinkages[best])
    scores = jax.tree.map(lambda scores: scores[:, best].T, folds.scores)
    curve = curve_of(grid.penalties, scores, sizes, data, masks, one_standard_error)
    model = replace(model, overflowed=model.overflowed | folds.overflowed.any())
    if spans is not None:
        model = cut_back(model, spans, grid.penalties[curve.best])
    return Tuned(model, curve)


def _alone(value: ArrayLike) -> Float[Array, " 1"]:
    return as_real(value)[None]


def _first(masks: Masks, *, n_folds: int) -> Shaped[Array, "fewer_folds rows"]:
    return masks[:n_folds]


def _with_none(penalties: Penalties) -> Float[Array, " penalties+1"]:
    return jnp.pad(penalties, (1, 0), constant_values=AS_GROWN)


def _have_missing_values(data: Dataset) -> Bool[Array, " columns"]:
    is_missing = jnp.isnan(data.x) & (data.weight[:, None] > 0)
    return data.summed(is_missing.any(0).astype(jnp.int32)) > 0


def _is_still_falling(loss: Float[Array, "penalties folds"]) -> Bool[Array, ""]:
    total = total_loss(loss)
    fall = total[1] - total[0]
    return (total.argmin() == 0) & (fall >= _FALL_WORTH_REGROWING * jnp.abs(total[0]))


def _around_plain_mdl() -> Float[np.ndarray, " penalties"]:
    """0, and four to an octave on either side of 1."""
    octaves = (np.arange(_N_PENALTIES - 1) - _N_PENALTIES // 2) / 4
    return np.append(0, 2**octaves).astype(np.float32)


def _up_to_the_root(
    data: Dataset,
    losses: Float[Array, "classes classes"] | None,
    n_folds: ArrayLike,
    *,
    floor: float,
) -> Penalties:
    """Evenly in log, from the floor or else from 0, to what leaves only the root."""
    if losses is None:
        losses = 1 - jnp.eye(data.n_classes, dtype=real())
    counts = data.summed(weighted_counts(data.y, data.weight, data.n_classes))
    n_rows = _typical_rows(data, counts.sum())
    least_loss = jnp.where(losses > 0, losses, jnp.inf).min()
    one_error = jnp.where(losses.any(), least_loss, 1) / n_rows
    least = floor or one_error / 4
    at_root = (counts[:, None] * losses).sum(0).min() / counts.sum()

    steps = np.linspace(0, 1, _N_PENALTIES if floor else _N_PENALTIES - 1, dtype=np.float32)
    errors = least / one_error * jnp.maximum(at_root / least, 2) ** steps
    penalties = _alike_in_folds(errors, n_folds) * one_error
    return penalties if floor else jnp.pad(penalties, (1, 0))


def _typical_rows(data: Dataset, total: Float[Array, ""]) -> Float[Array, ""]:
    """How many there are; or, if some are dominant, how many of the others their weight makes."""
    n_rows = data.summed((data.weight > 0).sum()).astype(real())
    is_heavy = data.weight > total / n_rows
    n_heavy = data.summed(is_heavy.sum())
    of_others = data.summed(jnp.where(is_heavy, 0, data.weight).sum())
    n_dominant = data.summed((data.weight > DOMINANCE * of_others).sum())
    are_dominant = (n_dominant == n_heavy) & (n_heavy > 0) & (of_others > 0)
    return jnp.where(are_dominant, total * (n_rows - n_heavy) / of_others, n_rows)


def _alike_in_folds(errors: Penalties, n_folds: ArrayLike) -> Penalties:
    """Penalties, as errors per leaf, moved down from just above a small whole number.

    Very many splits save exactly one error, or two. Such a penalty prunes them all from the final
    tree, but from no fold's, which has fewer rows. So it would be chosen for an accuracy that it
    does not have.
    """
    whole = jnp.floor(errors * (1 + 1e-6))
    misleads = (whole <= _FEW_ERRORS) & (errors * (1 - 1 / n_folds) < whole)
    previous = jnp.pad(errors[:-1], (1, 0), constant_values=jnp.inf)
    return jnp.where(misleads & (0.99 * whole > previous), 0.99 * whole, errors)
