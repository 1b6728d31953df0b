"""Which programs a tree is fitted and applied on, and the padding that they take."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Shaped, UInt

from jaxnb import tree
from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.quantiles import ALL_ROWS_SORTED
from jaxnb.core.dataset import Dataset
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Tuned
from jaxnb.models.folds import Folds
from jaxnb.models.training import Compilation, Training
from jaxnb.runtime.blocks import Blocks, large_blocks, prepare_blocks
from jaxnb.runtime.driver import Progress
from jaxnb.runtime.optimisation import Level, level_for
from jaxnb.runtime.padding import SizeClass, pad_to, places_of, power_of_two
from jaxnb.tree.grow.grower import Growth
from jaxnb.tree.grow.job import Job
from jaxnb.tree.grow.limits import bins_for, branches_for, capacity_for, depth_for
from jaxnb.tree.model import words_for
from jaxnb.tree.task import Choices, can_have_a_floor, losses_for, tree_task
from jaxnb.tree.values_task import values_task

# The first that holds a table serves it. Sums over more than 32 classes are not unrolled, so a
# program for 40 compiles as quickly as one for 4.
SIZE_CLASSES = {
    SizeClass(rows=2**10, columns=64, levels=12, classes=4): Level.NONE,
    SizeClass(rows=2**10, columns=64, levels=12, classes=40): Level.NONE,
    SizeClass(rows=2**13, columns=256, levels=64, classes=4): Level.ONE_THREAD,
    SizeClass(rows=2**14, columns=64, levels=16, classes=12): Level.ONE_THREAD,
    SizeClass(rows=2**15, columns=64, levels=64, classes=4): Level.ONE_THREAD,
}
_PASSES = 20  # over each value and class: about twice the depth of a row's leaf
_STEPS_OVER_THE_REST = 8  # the work of growing, over that of all the other stages
_CELLS_FULLY_OPTIMISED = 2**20
_FALL_THAT_PAYS_FOR_REGROWING = 0.01  # of the loss, between the two least penalties
_FIRST_TABLE_BYTES = 2**28
_ROWS_PER_NODE_ABOVE_A_FLOOR = 3
_LEAST_ENTRIES = 2**11
_ROWS_WORTH_BINS = 2**12
_ROWS_OF_A_SHARED_BLOCK = 2**6  # few, since a single row pays for them all
_SHARED_WIDTHS = (64, 256)
_MOST_ROWS_UNOPTIMISED = 2**11
_MOST_ROWS_ON_A_SHARED_PROGRAM = 2**16


def search(training: Training, config: tree.Config, folds: Folds, choices: Choices) -> Tuned:
    """On a large table the penalties start at a floor; and again from 0 if that proves too high."""
    if can_have_a_floor(config, choices, training.rows):
        tuned = run(training, config, folds, choices._replace(has_floor=True))
        loss = np.nansum(tuned.curve.loss, axis=1)
        if loss.argmin() > 0 or loss[1] - loss[0] < _FALL_THAT_PAYS_FOR_REGROWING * abs(loss[0]):
            return tuned
    return run(training, config, folds, choices)


def run(training: Training, config: tree.Config, folds: Folds | None, choices: Choices) -> Any:
    """Fit on the programs of a size class; or on its own, if the table is in none."""
    data = training.host
    if branches_for(config, data.n_levels) == 2:
        config = replace(config, splits="binary")
    is_sharded = training.devices.mesh is not None
    n_bins = bins_for(config, training.rows, data.n_classes, is_sharded)
    # A user's function must not see classes that are only padding.
    can_share = n_bins is None and config.search == "greedy" and isinstance(config.criterion, str)
    size = training.size_class(SIZE_CLASSES) if can_share else None
    if size is None:
        config = replace(config, max_bins=_bins_for_values(training, n_bins))
        return _run_unpadded(training, config, folds, choices)

    def prepare_to_predict(result: Any) -> None:
        blocks = blocks_for(1, len(data.n_levels))
        model = result.model if isinstance(result, Tuned) else result
        nothing = jax.tree.map(lambda one: np.zeros((0, *one.shape[1:]), one.dtype), model.nodes)
        empty = for_descending(replace(model, nodes=nothing), blocks.columns)
        prepare_blocks(tree.apply, empty, blocks)

    # Beside growing, the other stages are little work, unless they score every shrinkage.
    level = Level.NONE if choices.scoring == ACCURACY else SIZE_CLASSES[size]
    plan = Compilation(level, size, SIZE_CLASSES[size], _share_settled)
    padded = _for_size_class(config, size, data)
    return _run(training, padded, plan, folds, choices, prepare_to_predict)


def _for_size_class(config: tree.Config, size: SizeClass, data: Dataset) -> tree.Config:
    """With the padded table's columns and classes, and with the depth as data."""
    losses = losses_for(config, data.n_classes)
    if losses is not None:
        # A class that is only padding costs what the last real one does, and loses the tie.
        losses = np.pad(losses, (0, size.classes - len(losses)), mode="edge")
    places = places_of(data.n_levels).tolist()
    return replace(
        config,
        max_bins=None,
        max_depth=np.array(depth_for(config), np.int32),
        loss_matrix=losses,
        monotonic={places[column]: sign for column, sign in dict(config.monotonic or ()).items()},
    )


def _run_unpadded(
    training: Training, config: tree.Config, folds: Folds | None, choices: Choices
) -> Any:
    """A table for the largest possible tree can take gigabytes, so start with less, and retry."""
    data = training.host
    split_bytes = 40 + 8 * words_for(data.n_levels)
    node_bytes = 4 * data.n_classes + 2 * branches_for(config, data.n_levels)
    node_bytes += (1 + config.max_surrogates) * split_bytes
    capacity = power_of_two(_FIRST_TABLE_BYTES // node_bytes)
    if choices.has_floor:
        capacity = min(capacity, training.rows // _ROWS_PER_NODE_ABOVE_A_FLOOR)
    needed = capacity_for(config, training.rows, data.n_levels)
    n_trees = 1 if folds is None else 1 + folds.n_used
    work = _PASSES * data.x.size * data.n_classes * n_trees
    plan = Compilation(Level.FULL, gauge=_share_settled)
    if config.search == "lookahead":
        plan = Compilation(level_for(work / _STEPS_OVER_THE_REST), None, Level.SOME, _share_settled)
    elif data.x.size < _CELLS_FULLY_OPTIMISED:
        plan = Compilation(
            level_for(work / _STEPS_OVER_THE_REST), None, level_for(work), _share_settled
        )
    while capacity < needed:
        result = _run(training, replace(config, max_nodes=capacity), plan, folds, choices)
        if not (result.model if isinstance(result, Tuned) else result).overflowed:
            return result
        capacity *= 4
    return _run(training, config, plan, folds, choices)


def _run(
    training: Training,
    config: tree.Config,
    plan: Compilation,
    folds: Folds | None,
    choices: Choices,
    meanwhile: Callable[[Any], object] | None = None,
) -> Any:
    if training.targets is not None:
        return training.run(values_task, config, plan, folds, meanwhile, choices=choices)
    traced: dict[str, object] = {"least_penalty": 0.0 if choices.penalty else config.penalty}
    return training.run(tree_task, config, plan, folds, meanwhile, traced, choices=choices)


def _share_settled(job: Job, growth: Growth) -> Progress:
    """The share of the rows' weight that has reached a leaf."""
    weight = job.target.weight(growth.queue.unpack().statistics.T)
    turn = jnp.arange(len(weight))
    waiting = jnp.where((growth.head <= turn) & (turn < growth.tail), weight, 0).sum()
    return Progress(1 - ratio(waiting, weight[0]))


def _bins_for_values(training: Training, n_bins: int | None) -> int | None:
    """If no column has many values, a bin for each is exact too, and much faster."""
    if training.devices.span_hosts or not _ROWS_WORTH_BINS <= training.rows <= ALL_ROWS_SORTED:
        return n_bins
    most = 1
    for column in np.flatnonzero(np.equal(training.schema.n_levels, 0)):
        values = np.unique(training.host.x[:, column])
        most = max(most, int(np.sum(~np.isnan(values))))
        if most > min(n_bins or 256, 256):
            return n_bins
    return max(16, power_of_two(most))


def unpadded(model: tree.Model, config: tree.Config, data: Dataset) -> tree.Model:
    """A compact tree, with the shapes that it would have if the table had not been padded."""
    n_columns = len(data.n_levels)
    if model.n_columns == n_columns:
        return model
    n_splits = 1 + min(config.max_surrogates, n_columns - 1)
    splits = jax.tree.map(lambda array: array[:, :n_splits], model.nodes.splits)
    yes_levels, seen_levels = (
        words[..., : words_for(data.n_levels)] if any(data.n_levels) else None
        for words in (splits.yes_levels, splits.seen_levels)
    )
    # Half of a column's place is its number, and half of −1 stays −1.
    splits = splits._replace(
        column=splits.column // 2, yes_levels=yes_levels, seen_levels=seen_levels
    )
    if splits.branch_of_level is not None:
        splits = splits._replace(branch_of_level=splits.branch_of_level[..., : max(data.n_levels)])
    of_classes = {name: getattr(model.nodes, name) for name in ("counts", "shares", "rows")}
    of_classes = jax.tree.map(lambda array: array[:, : data.n_classes], of_classes)
    nodes = jax.tree.map(np.ascontiguousarray, replace(model.nodes, **of_classes, splits=splits))
    losses = losses_for(config, data.n_classes)
    monotonic = None if model.monotonic is None else model.monotonic[places_of(data.n_levels)]
    return replace(model, nodes=nodes, loss_matrix=losses, n_columns=n_columns, monotonic=monotonic)


def level_words(
    splits: tree.Splits, words: UInt[Array, "nodes splits words"] | None
) -> UInt[np.ndarray, "nodes splits _"]:
    """Sets of levels, as an array even in a tree without nominal columns."""
    return np.zeros((*splits.column.shape, 0), np.uint32) if words is None else np.asarray(words)


def with_spare_nodes(model: tree.Model) -> tree.Model:
    """So that trees of about one size share a program."""
    size = power_of_two(len(model.nodes.parent))
    nodes = jax.tree.map(lambda array: pad_to(array, (size, *array.shape[1:])), model.nodes)
    return replace(model, nodes=nodes)


def blocks_for(n_rows: int, n_columns: int) -> Blocks:
    width = next((width for width in _SHARED_WIDTHS if width > n_columns), None)
    if width is None or n_rows > _MOST_ROWS_ON_A_SHARED_PROGRAM:
        return large_blocks(n_rows, n_columns)
    if n_rows > _MOST_ROWS_UNOPTIMISED:
        return Blocks(_MOST_ROWS_UNOPTIMISED, width, Level.ONE_THREAD)
    return Blocks(_ROWS_OF_A_SHARED_BLOCK, width, Level.NONE)


def for_descending(model: tree.Model, n_columns: int) -> tree.Model:
    """What it takes to find leaves. For blocks of a shared width, all trees have one shape."""
    n_nodes = _LEAST_ENTRIES
    while n_nodes < len(model.nodes.parent):
        n_nodes *= 16 if n_nodes == _LEAST_ENTRIES else 2
    splits = model.nodes.splits
    yes_levels, seen_levels = (
        level_words(splits, one) for one in (splits.yes_levels, splits.seen_levels)
    )
    n_splits, n_words = yes_levels.shape[1:]
    if n_columns in _SHARED_WIDTHS:
        n_splits = max(n_splits, 1 + tree.Config.max_surrogates)
        n_words = max(n_words, 2)

    def resized(array: Shaped[Array | np.ndarray, "..."], *shape: int, value: int = 0) -> Array:
        padded = pad_to(np.asarray(array), (n_nodes, *shape, *array.shape[1 + len(shape) :]), value)
        return as_jax(padded)

    padded_splits = jax.tree.map(
        lambda array: resized(array, n_splits), splits._replace(branch_of_level=None)
    )
    padded_splits = padded_splits._replace(
        column=resized(splits.column, n_splits, value=-1),
        yes_levels=resized(yes_levels, n_splits, n_words) if n_words else None,
        seen_levels=resized(seen_levels, n_splits, n_words) if n_words else None,
        branch_of_level=jax.tree.map(resized, splits.branch_of_level),
    )
    nodes = replace(
        model.nodes,
        counts=model.nodes.counts[:, :1],
        splits=ABSENT,
        shares=None,
        rows=None,
        values=None,
        squared_errors=None,
    )
    nodes = replace(jax.tree.map(resized, nodes), splits=padded_splits)
    return tree.Model(nodes, model.n_entries, model.overflowed, None, n_columns)
