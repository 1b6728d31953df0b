"""The size classes of the two families that count in cells, and their Layouts, padded or not."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int, Shaped

from jaxnb.bayesnet.classifiers.states import States
from jaxnb.core.binning.discretize import Grid
from jaxnb.core.binning.layout import Layout
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.core.padded_layout import PaddedLayout
from jaxnb.kernels.loops import map_chunks
from jaxnb.models.base import Classifier, ConfigT, ModelT
from jaxnb.models.training import Plan, Training
from jaxnb.runtime.blocks import Results, by_blocks
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import SizeClass, extent_within, pad, pad_to
from jaxnb.runtime.programs import Compiler, Setting, on_device

_SMALL = SizeClass(1024, 64, 64, 8)
SIZE_CLASSES = [_SMALL, SizeClass(2**13, 256, 64, 8), SizeClass(2**15, 64, 64, 32)]
_WORK_WORTH_OWN_PROGRAM = 2**20  # in predicting; about as long as it takes to compile
_WIDTH = 256  # the most cells that a column has in a size class
_ROWS_IN_A_BLOCK = 512
_ROWS_AT_ONCE = 16


class SharesPrograms(Classifier[ConfigT, ModelT]):
    """A classifier with a Layout. Unless it or the batch is large, it predicts in a size class."""

    @property
    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _padded(self, size: SizeClass) -> ModelT:
        """What predicting takes of the model, in the shapes of the size class."""

    def _work_of(self, x: Float[np.ndarray, "rows columns"]) -> int:
        """What predicting costs on a shared program, in values looked up."""
        return x.size

    def _by_rows(
        self,
        function: Callable[..., Array],
        X: Any,
        then: Callable[[Results], Results] = lambda given: given,
    ) -> Results:
        x = self.schema.encode(X)
        if self._size is None or self._work_of(x) > _WORK_WORTH_OWN_PROGRAM:
            model = self._on_device(x.shape[1])
            return by_blocks(function, model, x, self._blocks_for(len(x)), then)
        call = partial(Compiler.at(_level_for(self._size)).call, _of_first_rows, of_rows=function)
        shape = (_ROWS_IN_A_BLOCK, self._size.columns)

        def of_block(start: int) -> Results:
            rows = x[start : start + _ROWS_IN_A_BLOCK]
            result = call(self._padded_on_device, pad_to(rows, shape), len(rows))
            return then(np.asarray(result)[: len(rows)])

        return np.concatenate([of_block(start) for start in range(0, len(x) or 1, shape[0])])

    @cached_property
    def _size(self) -> SizeClass | None:
        return size_to_predict(self._layout, len(self.schema.classes))

    @cached_property
    def _padded_on_device(self) -> ModelT:
        assert self._size is not None
        Setting.of_this_thread()  # refuses a process in which JAX cannot run
        return on_device(self._padded(self._size))


def blank(shapes: ModelT) -> ModelT:
    """A model of zeros, from which to tell the shapes that predicting will take."""
    return jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)


def shared_plan(training: Training, max_bins: int) -> Plan | None:
    """None if the table is in no size class."""
    size = training.size_class(SIZE_CLASSES) if max_bins <= _WIDTH else None
    return size and Plan(_level_for(size), size)


def size_to_predict(layout: Layout, n_classes: int) -> SizeClass | None:
    """The size class whose programs a model predicts on, however many rows it was fitted to."""
    if layout.n_bins > _WIDTH:
        return None
    needed = SizeClass(0, len(layout.n_levels), max(layout.n_levels), n_classes)
    return next((size for size in SIZE_CLASSES if size.holds(needed)), None)


def prepare_blocks(function: Callable[..., Array], padded: object, size: SizeClass) -> None:
    """Start compiling what `_by_rows` will need for a padded model."""
    x = jax.ShapeDtypeStruct((_ROWS_IN_A_BLOCK, size.columns), np.float32)
    Compiler.at(_level_for(size)).prepare(_of_first_rows, padded, x, 0, of_rows=function)


def _of_first_rows(
    model: object,
    x: Float[Array, "rows columns"],
    n_rows: Int[Array, ""],
    of_rows: Callable[..., Array],
) -> Shaped[Array, "rows ..."]:
    """So that one program serves a full block, and a single row at little cost."""
    return map_chunks(partial(of_rows, model), x, _ROWS_AT_ONCE, n_rows)


def unpadded_layout(padded: Layout, n_levels: tuple[int, ...], n_bins: int) -> Layout:
    """The Layout that a table would have if it had not been padded."""
    plain = Layout(None, n_levels)
    if padded.grid is None or not len(plain.numeric):
        return plain
    lengths = (n_bins - 1, n_bins, n_bins)
    parts = zip(padded.grid, lengths, strict=True)
    return replace(plain, grid=Grid(*(array[:n].take(plain.numeric, 1) for array, n in parts)))


def padded_layout(plain: Layout, size: SizeClass) -> PaddedLayout:
    """All that it takes to find cells."""
    grid = None
    if not len(plain.gaussian):
        edges = np.full((_WIDTH - 1, size.columns), np.inf, np.float32)
        if plain.grid is not None:
            edges[: plain.n_bins - 1, plain.numeric] = plain.grid.edges
        grid = Grid(as_jax(edges), ABSENT, ABSENT)
    extent = extent_within(size, _ROWS_AT_ONCE, plain.n_levels, size.classes)
    return PaddedLayout(grid, (0,) * size.columns, extent, _WIDTH)


def cells_within(padded: Layout, plain: Layout) -> Int[np.ndarray, " cells_and_missing"]:
    """Where the padded Layout has each cell of the plain one, and last that of missing values."""
    width = padded.widths[0]
    return np.append(plain.column_of_cell * width + plain.within_column, padded.n_cells)


def unpadded_states(states: States, n_levels: tuple[int, ...], n_bins: int) -> States:
    if not isinstance(states.layout, PaddedLayout):
        return states
    layout = unpadded_layout(states.layout, n_levels, n_bins)
    cells = cells_within(states.layout, layout)
    return States(layout, states.state_of_cell[cells], states.n_states[: len(n_levels)])


def padded_states(states: States, size: SizeClass) -> States:
    layout = padded_layout(states.layout, size)
    state_of_cell = np.full(layout.n_cells + 1, -1, np.int32)
    state_of_cell[cells_within(layout, states.layout)] = states.state_of_cell
    n_states = pad(np.asarray(states.n_states), size.columns)
    return States(layout, as_jax(state_of_cell), as_jax(n_states))


def _level_for(size: SizeClass) -> Level:
    return Level.NONE if size == _SMALL else Level.ONE_THREAD
