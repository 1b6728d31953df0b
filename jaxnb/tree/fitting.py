"""Growing and pruning as a Config asks."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.host import as_jax
from jaxnb.core.options.spelling import spelt
from jaxnb.core.schedule import TRACED, Schedule
from jaxnb.core.scoring.folds import held_out_share, split_fold
from jaxnb.kernels.precision import real
from jaxnb.tree.config import AUTO_BINS, EXACT_CLASSES, EXACT_ROWS, WITH_PENALTY, Config
from jaxnb.tree.criterion import ClassCounts, Target
from jaxnb.tree.grow.grower import grow
from jaxnb.tree.grow.job import Job, Limits
from jaxnb.tree.model import Model
from jaxnb.tree.monotonic import directions_for
from jaxnb.tree.paths import change_of_sums, passing_counts
from jaxnb.tree.prune.budget import within_budget
from jaxnb.tree.prune.costs import Rule, with_least_error, with_penalty
from jaxnb.tree.prune.shrinkage import shares_with, shrink
from jaxnb.tree.splitters.columns import Columns, prepare
from jaxnb.tree.splitters.draw import Draw, seed_of
from jaxnb.tree.splitters.lookahead import cost as lookahead

_DEEPEST = 2**30


@jax.jit
@kernel
def fit(
    config: Config, data: Dataset, key: Array | None = None, validation: Dataset | None = None
) -> Model:
    """Grow a tree and prune it. A pure function, for `jit` and `vmap`.

    Args:
        config: How to grow and prune.
        data: The training rows.
        key: Draws the columns for `max_features`, and the rows that reduced-error holds out.
        validation: Rows for reduced-error pruning to use instead.

    Returns:
        The pruned tree. Its shares are differentiable in the row weights, with the splits held
        fixed. Under `vmap`, trees are grown one after another.

    Example:
        >>> model = tree.fit(tree.Config(penalty=0.05), data)
        >>> round(float((tree.predict(model, data.x) == data.y).mean()), 2)
        0.95
    """
    # With no least penalty, a vmap over penalties grows one tree.
    job = job_for(TRACED, config, data, 0.0, key)
    model = before_penalty(TRACED, config, job, key, validation, is_differentiable=True)
    return _finished(TRACED, config, data, model)


def fit_on(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    key: Array | None = None,
    validation: Dataset | None = None,
    least_penalty: ArrayLike = 0.0,
    counts_rows: bool = False,
) -> Model:
    """`fit`, as a procedure. `counts_rows` fills in the nodes' `rows`."""
    job = job_for(schedule, config, data, least_penalty, key)
    model = before_penalty(schedule, config, job, key, validation, counts_rows)
    return _finished(schedule, config, data, model)


def _finished(schedule: Schedule, config: Config, data: Dataset, model: Model) -> Model:
    if config.shrinkage is not None:
        model = schedule.call(shrink, model, config.shrinkage)
    if config.prune not in WITH_PENALTY:
        return model
    return schedule.call(with_penalty, Rule.for_table(config.prune, data), model, config.penalty)


def job_for(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    least_penalty: ArrayLike,
    key: Array | None = None,
) -> Job:
    """What it takes to grow a tree that will be pruned with at least this penalty.

    A split saves at most its node's errors. So under cost-complexity, a node that such a penalty
    would prune for certain is not split.
    """
    is_padded = isinstance(data, Padded)
    if config.monotonic is not None and data.n_classes != 2 and not is_padded:
        raise ValueError(f"{spelt('monotonic')} needs two classes, not {data.n_classes}")
    true_n_classes = extent_of(data).n_classes if is_padded else None
    target = ClassCounts.of(
        config.criterion, data.y, config.min_samples_leaf, data.n_classes, true_n_classes
    )
    least_errors = least_penalty if counts_errors(config) else 0.0
    return job_with(schedule, config, data, target, least_errors, key)


def job_with(
    schedule: Schedule,
    config: Config,
    data: Dataset,
    target: Target,
    least_errors: ArrayLike,
    key: Array | None,
) -> Job:
    n_bins = bins_for(config, data.n_rows, data.n_classes, is_sharded=data.sharding is not None)
    limits = limits_for(config, data, least_errors)
    if config.search == "lookahead":
        lookahead.check_lookahead(config, data, depth_for(config), n_bins)
    columns: Columns = schedule.call(prepare, data, n_bins=n_bins)
    if config.max_features is not None:
        limits = replace(limits, draw=Draw(schedule.call(seed_of, key), config.max_features))
    return Job(data, columns, target, limits)


def before_penalty(
    schedule: Schedule,
    config: Config,
    job: Job,
    key: Array | None,
    validation: Dataset | None,
    counts_rows: bool = False,
    is_differentiable: bool = False,
) -> Model:
    """The grown tree. Under reduced-error, which has no penalty, it is pruned already."""
    is_reduced_error = config.prune == "reduced-error"
    if is_reduced_error and validation is None:
        masks = schedule.call(_one_fold, key, job.data, config.validation_fraction)
        training, validation = split_fold(schedule, job.data, masks, 0)
        job = job._replace(data=training)
    model = replace(grow(schedule, job), loss_matrix=losses_for(config, job.data.n_classes))
    if is_differentiable:
        model = schedule.call(_following_weights, model, job.data)
    if model.monotonic is not None:
        model = schedule.call(_with_shares_in_order, model)
    if counts_rows:
        model = schedule.call(_with_rows, model, job.data)
    model = with_few_leaves(schedule, config, model)
    return schedule.call(with_least_error, model, validation) if is_reduced_error else model


def with_few_leaves(schedule: Schedule, config: Config, model: Model) -> Model:
    if config.max_leaves is None or config.max_leaves >= len(model.nodes.parent):
        return model
    room = 1 << (config.max_leaves - 1).bit_length()  # so that near budgets share a program
    return schedule.call(within_budget, model, config.max_leaves, room=room)


def _following_weights(model: Model, data: Dataset) -> Model:
    amounts = jnp.where(
        data.y[:, None] == jnp.arange(data.n_classes)[None], data.weight[:, None], 0
    )
    change = data.summed(change_of_sums(model, lax.stop_gradient(data.x), amounts))
    return replace(model, nodes=replace(model.nodes, counts=model.nodes.counts + change))


def _with_shares_in_order(model: Model) -> Model:
    return replace(model, nodes=replace(model.nodes, shares=shares_with(model, None)))


def _with_rows(model: Model, data: Dataset) -> Model:
    unweighted = replace(data, weight=(data.weight > 0).astype(data.weight.dtype))
    return replace(model, nodes=replace(model.nodes, rows=passing_counts(model, unweighted)))


def _one_fold(key: Array | None, data: Dataset, share: ArrayLike) -> Array:
    return held_out_share(jax.random.key(0) if key is None else key, data, share)[None]


def counts_errors(config: Config) -> bool:
    """Whether pruning weighs plain errors against leaves."""
    is_plain = config.loss_matrix is None and config.monotonic is None
    return config.prune == "cost-complexity" and is_plain


def limits_for(config: Config, data: Dataset, least_errors: ArrayLike = 0.0) -> Limits:
    """For a Padded table, the room does not depend on the options, so they share one program."""
    n_surrogates = min(config.max_surrogates, len(data.n_levels) - 1)
    max_nodes = capacity_for(config, data.n_rows, data.n_levels)
    is_padded = isinstance(data, Padded)
    return Limits(
        max_depth=_traced_depth(config),
        max_nodes=max_nodes,
        min_samples_split=config.min_samples_split,
        min_impurity=config.min_impurity,
        min_gain=config.min_gain,
        significance=config.significance,
        least_errors=least_errors,
        n_surrogates=n_surrogates,
        may_be_missing=as_jax(np.ones(len(data.n_levels), bool)),
        capacity=2 * data.n_rows if is_padded else max_nodes,
        n_splits=1 + (max(n_surrogates, Config.max_surrogates) if is_padded else n_surrogates),
        n_branches=branches_for(config, data.n_levels),
        asks_if_missing=config.missing == "informative",
        directions=directions_for(config, data),
        looks_ahead=config.search == "lookahead",
        is_greedy=config.search == "greedy" or depth_for(config) > lookahead.DEPTHS,
    )


def depth_for(config: Config) -> int:
    """A path of d splits leaves at least d + 1 leaves. A traced `max_depth` bounds nothing yet."""
    depth = min(config.max_depth, _DEEPEST) if isinstance(config.max_depth, int) else _DEEPEST
    return depth if config.max_leaves is None else min(depth, config.max_leaves - 1)


def _traced_depth(config: Config) -> ArrayLike:
    if config.max_depth is None or isinstance(config.max_depth, int):
        return depth_for(config)
    if config.search == "lookahead":
        raise ValueError("lookahead weighs its cost by max_depth, so that must be a Python number")
    return jnp.minimum(config.max_depth, depth_for(config)).astype(jnp.int32)


def branches_for(config: Config, n_levels: tuple[int, ...]) -> int:
    """The most children that a node can have."""
    return max(2, *n_levels) if config.splits == "multiway" else 2


def bins_for(config: Config, n_rows: int, n_classes: int, is_sharded: bool = False) -> int | None:
    """`max_bins` with "auto" resolved."""
    if is_sharded and config.max_bins is None:
        option = spelt("max_bins", None)
        raise ValueError(f"a sharded tree sums histograms, so it needs bins, not {option}")
    if isinstance(config.max_bins, str) and config.search == "lookahead":
        return min(lookahead.BINS, max(n_rows, 2))
    if isinstance(config.max_bins, str):
        most_rows = EXACT_ROWS * EXACT_CLASSES // max(n_classes, EXACT_CLASSES)
        return None if n_rows <= most_rows and not is_sharded else AUTO_BINS
    return config.max_bins


def capacity_for(config: Config, n_rows: int, n_levels: tuple[int, ...]) -> int:
    """The most nodes that the tree can have. Every leaf has a row, so 2 · rows is always enough."""
    capacity = 2 * n_rows
    if depth_for(config) < n_rows.bit_length():
        capacity = min(capacity, 2 * branches_for(config, n_levels) ** depth_for(config))
    return min(capacity, config.max_nodes or capacity)


def losses_for(config: Config, n_classes: int) -> Float[Any, "classes classes"] | None:
    losses: Any = config.loss_matrix
    if losses is None:
        return None
    if np.shape(losses) != (n_classes, n_classes):
        raise ValueError(
            f"with {n_classes} classes, {spelt('loss_matrix')} must be {n_classes} × {n_classes}, "
            f"not {np.shape(losses)}"
        )
    return losses.astype(real())
