"""Which programs naive Bayes is fitted and applied on, and the padding that they take."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxnb import naive_bayes
from jaxnb.core.binning.discretize import Grid
from jaxnb.core.binning.layout import Layout
from jaxnb.core.dataset import Dataset
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.core.scoring.scores import Tuned
from jaxnb.models.folds import Folds
from jaxnb.models.training import Compilation, Training
from jaxnb.naive_bayes import forward, minimise
from jaxnb.naive_bayes.statistics import Statistics
from jaxnb.naive_bayes.task import bayes_task
from jaxnb.runtime.blocks import Blocks, large_blocks, prepare_blocks
from jaxnb.runtime.driver import Progress
from jaxnb.runtime.optimisation import Level, level_for
from jaxnb.runtime.padding import SizeClass, pad, places_of

# The first that holds a table serves it.
SIZE_CLASSES = {
    SizeClass(rows=2**10, columns=16, levels=64, classes=8): Level.NONE,
    SizeClass(rows=2**10, columns=64, levels=64, classes=8): Level.NONE,
    SizeClass(rows=2**15, columns=16, levels=64, classes=32): Level.ONE_THREAD,
    SizeClass(rows=2**13, columns=64, levels=64, classes=32): Level.ONE_THREAD,
}
_BINS = 256  # the most that a size class has
_PASSES = 16  # over each value and class, roughly
_USUAL_STEPS = 40  # to find the columns' weights
_OF_EACH_COLUMN = ("mutual_information", "gain", "merit", "inclusion")
_ROWS_OF_A_SHARED_BLOCK = 2**6  # few, since a single row pays for them all
_MOST_ROWS_ON_A_SHARED_PROGRAM = 2**13


def run(
    training: Training, config: naive_bayes.Config, folds: Folds | None = None, **static: Hashable
) -> Any:
    """Fit on the programs of a size class; or on its own, if the table is in none."""
    data = training.host
    # A solver would pay for the padding at every step.
    can_share = config.selection not in ("forward", "weights") and config.max_bins <= _BINS
    size = training.size_class(SIZE_CLASSES) if can_share else None
    if size is None:
        level = level_for(_PASSES * data.x.size * data.n_classes)
        of_steps = Level.ONE_THREAD if level == Level.NONE else level
        plan = Compilation(level, None, of_steps, _share_selected)
        return training.run(bayes_task, config, plan, folds, None, None, **static)

    def prepare_to_predict(result: Any) -> None:
        shapes = result if folds is None else result.model
        blank = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)
        model = _unpadded(blank, data)
        blocks = blocks_for(model, 1)
        prepare_blocks(naive_bayes.predict_proba, for_scoring(model, blocks.columns), blocks)

    plan = Compilation(SIZE_CLASSES[size], size)
    result = training.run(bayes_task, config, plan, folds, prepare_to_predict, None, **static)
    if folds is None:
        return _unpadded(result, data)
    return Tuned(_unpadded(result.model, data), result.curve)


def _share_selected(problem: object, state: forward.Selecting | minimise.Descent) -> Progress:
    if isinstance(state, forward.Selecting):
        return Progress((state.merit > 0).mean())
    return Progress(state.n_steps / (state.n_steps + _USUAL_STEPS))


def blocks_for(model: naive_bayes.Model, n_rows: int) -> Blocks:
    size = _size_to_predict(model)
    if size is None or n_rows > _MOST_ROWS_ON_A_SHARED_PROGRAM:
        return large_blocks(n_rows, len(model.layout.n_levels))
    return Blocks(_ROWS_OF_A_SHARED_BLOCK, len(size.n_levels), SIZE_CLASSES[size])


def for_scoring(model: naive_bayes.Model, n_columns: int) -> naive_bayes.Model:
    """What it takes to score blocks of this width. For those of a size class, it has one shape."""
    plain = model.layout
    size = _size_to_predict(model)
    if size is None or n_columns == len(plain.n_levels):
        return model
    places = places_of(plain.n_levels)
    n_classes = len(model.log_prior)
    grid = mean = variance = None
    if model.mean is None:
        edges = np.full((_BINS - 1, size.columns), np.inf, np.float32)
        if plain.grid is not None:
            edges[: plain.n_bins - 1, plain.numeric] = plain.grid.edges
        grid = Grid(as_jax(edges), ABSENT, ABSENT)
    else:
        mean, variance = np.ones((2, size.classes + 1, size.columns), np.float32)
        and_pooled = np.ix_(np.r_[:n_classes, -1], plain.gaussian)
        mean[and_pooled] = model.mean
        variance[and_pooled] = model.variance
    layout = Layout(grid, size.n_levels)
    log_ratio = np.zeros((layout.n_cells + 1, size.classes), np.float32)
    log_ratio[_cells_within(layout, plain), :n_classes] = model.log_ratio
    inclusion = np.zeros(n_columns, np.float32)
    inclusion[places] = model.inclusion
    return replace(
        jax.tree.map(lambda _: None, replace(model, statistics=ABSENT)),
        layout=layout,
        log_prior=pad(np.asarray(model.log_prior, np.float32), size.classes, -np.inf),
        log_ratio=log_ratio,
        mean=mean,
        variance=variance,
        inclusion=inclusion,
        exponent=np.float32(1 if model.exponent is None else model.exponent),
    )


def _size_to_predict(model: naive_bayes.Model) -> SizeClass | None:
    """The size class whose programs a model predicts on, however many rows it was fitted to."""
    n_levels = model.layout.n_levels
    needed = SizeClass(0, len(n_levels), max(n_levels), len(model.log_prior))
    sizes = SIZE_CLASSES if model.layout.n_bins <= _BINS else {}
    return next((size for size in sizes if size.holds(needed)), None)


def _unpadded(model: naive_bayes.Model, data: Dataset) -> naive_bayes.Model:
    """The model with the shapes that it would have if the table had not been padded."""
    n_classes = data.n_classes
    layout = Layout(None, data.n_levels)
    numeric = layout.numeric  # their numbers among the padded table's numeric columns, too
    if model.layout.grid is not None and len(numeric):
        layout = replace(
            layout, grid=Grid(*(array.take(numeric, 1) for array in model.layout.grid))
        )
    cells = _cells_within(model.layout, layout)
    classes, counts, moments = model.statistics
    gaussians = (moments, model.mean, model.variance) if len(numeric) else (None, None, None)
    moments, mean, variance = jax.tree.map(lambda array: array.take(numeric, 1), gaussians)
    moments = jax.tree.map(lambda array: array[:n_classes], moments)
    mean, variance = jax.tree.map(lambda array: array[np.r_[:n_classes, -1]], (mean, variance))
    return replace(
        model,
        layout=layout,
        statistics=Statistics(classes[:n_classes], counts[:n_classes].take(cells[:-1], 1), moments),
        log_prior=model.log_prior[:n_classes],
        log_ratio=model.log_ratio[cells, :n_classes],
        starts=model.starts[cells[:-1]],
        mean=mean,
        variance=variance,
        **{name: getattr(model, name)[places_of(data.n_levels)] for name in _OF_EACH_COLUMN},
    )


def _cells_within(padded: Layout, plain: Layout) -> Int[np.ndarray, " cells_and_missing"]:
    """Where the padded Layout has each cell of the plain one, and last that of missing values."""
    first_cell = padded.first_cell[places_of(plain.n_levels)]
    return np.r_[first_cell[plain.column_of_cell] + plain.within_column, padded.n_cells]
