"""The Schema: what the host remembers of a training table, so that any later table is encoded in the same way."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any

import jax
import numpy as np

from jaxnb.core.checks import listed, suggestion
from jaxnb.core.dataset import Dataset
from jaxnb.table.inputs import Cells, Table, as_table
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import NumericColumn, held_by_float32
from jaxnb.table.targets import encode_labels, encode_weights
from jaxnb.table.workers import in_threads

Column = NumericColumn | NominalColumn
Categorical = Iterable[str | int] | str | int | None

_ALIGNMENT = 64  # bytes; JAX uses an array so aligned without copying it
_CELLS_PER_BLOCK = 2**16
_CELLS_WORTH_THREADS = 2**20


@dataclass(frozen=True, eq=False)
class Schema:
    """A table's columns and classes.

    Attributes:
        classes: The labels; class number k is `classes[k]`.
        named: Whether the columns had names. If so, a table with names is matched by them, else by position.
    """

    columns: tuple[Column, ...]
    classes: Annotated[np.ndarray, "classes"]
    named: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def n_levels(self) -> tuple[int, ...]:
        """Each column's number of levels, or 0 if it is numeric; as in `Dataset`."""
        return tuple(max(1, len(c.levels)) if isinstance(c, NominalColumn) else 0 for c in self.columns)

    def encode(self, X: Any) -> Annotated[np.ndarray, "float32 rows columns"]:
        """New rows as the `x` of a `predict_proba`. A float32 array that needs no change is returned as it is."""
        table = as_table(X)
        sources = self._sources(table)
        matrix, pending = table.matrix, list(range(len(self.columns)))
        if matrix is not None:
            plain = [isinstance(column, NumericColumn) and column.is_plain_for(matrix.dtype) for column in self.columns]
            if all(plain) and matrix.dtype == np.float32:
                return matrix
            pending = np.flatnonzero(np.logical_not(plain)).tolist()
        x = _aligned_matrix(table.n_rows, len(self.columns))
        if matrix is not None and len(pending) < len(self.columns):
            _copy_as_float32(matrix, x)

        def fill(i: int) -> None:
            x[:, i] = self.columns[i].encode(table.column(sources[i]))

        in_threads(fill, pending, worthwhile=x.size > _CELLS_WORTH_THREADS)
        return x

    def _sources(self, table: Table) -> list[int]:
        """Where each of our columns is in `table`."""
        if not (self.named and table.named):
            if len(table.names) != len(self.columns):
                raise ValueError(f"X has {len(table.names)} columns, but the model was fitted on {len(self.columns)}")
            return list(range(len(self.columns)))
        position = {name: i for i, name in enumerate(table.names)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(f"the table lacks {listed(absent)}, which the model was fitted on")
        return [position[name] for name in self.names]


def encode(X: Any, y: Any, sample_weight: Any = None, categorical: Categorical = None) -> tuple[Schema, Dataset]:
    """Encode a training table: a pandas, polars or Arrow frame, an array, a dict of columns or a list of rows.

    Text, boolean and categorical columns are nominal, and so are those that `categorical` names or numbers.
    """
    schema, data = encode_on_host(X, y, sample_weight, categorical)
    return schema, jax.device_put(data)


def encode_on_host(X: Any, y: Any, sample_weight: Any, categorical: Categorical) -> tuple[Schema, Any]:
    """`encode`, with the Dataset still in NumPy arrays."""
    table = as_table(X)
    shape = table.n_rows, len(table.names)
    if not shape[0]:
        raise ValueError("the table is empty: it has no rows")
    if not shape[1]:
        raise ValueError(f"the table is empty: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    classes, labels = encode_labels(y, table.n_rows)
    weight = encode_weights(sample_weight, table.n_rows)
    declared = _positions(categorical, table)
    x, plain = _aligned_matrix(*shape), np.zeros(shape[1], bool)
    if table.matrix is not None and len(declared) < shape[1]:
        plain = _copy_if_held(table.matrix, x)

    def learn(i: int) -> Column:
        if plain[i] and i not in declared:
            return NumericColumn(table.names[i])
        cells = table.column(i)
        column, x[:, i] = (NominalColumn if i in declared or _is_nominal(cells) else NumericColumn).learn(cells)
        return column

    columns = in_threads(learn, range(shape[1]), worthwhile=x.size > _CELLS_WORTH_THREADS)
    schema = Schema(tuple(columns), classes, table.named)
    arrays: Any = x, labels, weight
    return schema, Dataset(arrays[0], arrays[1], arrays[2], len(classes), schema.n_levels)


def _is_nominal(cells: Cells) -> bool:
    return cells.categorical or cells.values.dtype.kind in "Ob" or bool(cells.missing.all())


def _positions(categorical: Categorical, table: Table) -> set[int]:
    if categorical is None:
        return set()
    wanted = (
        list(categorical) if isinstance(categorical, Iterable) and not isinstance(categorical, str) else [categorical]
    )
    width = len(table.names)
    if wanted and all(isinstance(item, bool | np.bool_) for item in wanted):
        if len(wanted) != width:
            raise ValueError(f"categorical is a mask of {len(wanted)} columns, but the table has {width}")
        return {i for i, flag in enumerate(wanted) if flag}

    def position(item: Any) -> int:
        if isinstance(item, Integral):
            if not -width <= int(item) < width:
                raise ValueError(f"categorical asks for column {item}, but the table has {width}")
            return int(item) % width
        if item not in table.names:
            raise ValueError(f"categorical names {item!r}, which is no column; {suggestion(item, table.names)}")
        return table.names.index(item)

    return set(map(position, wanted))


def _aligned_matrix(rows: int, columns: int) -> Annotated[np.ndarray, "float32 rows columns"]:
    memory = np.empty(rows * columns + _ALIGNMENT, np.float32)
    skip = -memory.ctypes.data % _ALIGNMENT // memory.itemsize
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def _copy_as_float32(matrix: np.ndarray, x: np.ndarray) -> None:
    with np.errstate(over="ignore", under="ignore"):
        x[:] = matrix


def _copy_if_held(matrix: np.ndarray, x: np.ndarray) -> Annotated[np.ndarray, "bool columns"]:
    """Copy `matrix` to `x`, and tell which columns lost nothing. In blocks, so that it is read from memory once."""
    step = max(1, _CELLS_PER_BLOCK // matrix.shape[1])

    def copy(starts: np.ndarray) -> np.ndarray:
        held = np.ones(matrix.shape[1], bool)
        for start in starts:
            block = matrix[start : start + step]
            _copy_as_float32(block, x[start : start + step])
            if not (cells := held_by_float32(block)).all():
                held &= cells.all(0)
            if not held.any():
                break
        return held

    parts = np.array_split(np.arange(0, len(matrix), step), 8)
    return np.all(in_threads(copy, parts, worthwhile=x.size > _CELLS_WORTH_THREADS), axis=0)
