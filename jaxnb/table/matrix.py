"""The fast way in for an array of numbers: one pass over its memory, not one for each column."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Bool, Float, Float32, Integer, Real

from jaxnb.runtime.padding import ALIGNMENT
from jaxnb.runtime.threads import CELLS_WORTH_THREADS, in_threads
from jaxnb.table.cells import Table
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import SMALLEST_USUAL, NumericColumn, held_by_float32

_CELLS_PER_BLOCK = 2**17  # with fewer, the threads wait for the GIL
_ROWS_SEARCHED_FOR_LEVELS = 2**12
_EXACT_INTEGERS = 2**24  # in float32
_N_SHARES = 8


def aligned_matrix(rows: int, columns: int) -> Float32[np.ndarray, "rows columns"]:
    memory = np.empty(rows * columns + ALIGNMENT, np.float32)
    skip = -memory.ctypes.data % ALIGNMENT // memory.itemsize
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def copy_as_float32(
    matrix: Real[np.ndarray, "rows columns"], x: Float32[np.ndarray, "rows columns"]
) -> None:
    with np.errstate(over="ignore", under="ignore"):
        x[:] = matrix


def copy_ready_columns(
    table: Table, nominal: Collection[int], x: Float32[np.ndarray, "rows columns"]
) -> dict[int, NumericColumn | NominalColumn]:
    """Copy the table's matrix to `x`. Returns the columns that this, or a shift, has encoded."""
    matrix = table.matrix
    assert matrix is not None
    if matrix.dtype.kind == "f":
        if len(nominal) == x.shape[1]:
            return {}
        held = np.flatnonzero(_copy_floats(matrix, x)).tolist()
        return {i: NumericColumn(table.names[i]) for i in held if i not in nominal}

    low, high = _copy_integers(matrix, x)
    is_held = np.maximum(-low, high) < _EXACT_INTEGERS
    ready: dict[int, NumericColumn | NominalColumn] = {}
    shift = np.zeros_like(low)
    for i in np.flatnonzero(is_held).tolist():
        if i not in nominal:
            ready[i] = NumericColumn(table.names[i])
            continue
        # If every integer in the range occurs, a level's code is its distance from the least.
        levels = range(int(low[i]), int(high[i]) + 1)
        if len(np.unique(x[:_ROWS_SEARCHED_FOR_LEVELS, i])) == len(levels):
            ready[i] = NominalColumn(table.names[i], tuple(levels))
            shift[i] = low[i]
    if shift.any():
        x -= shift
    return ready


def _shares(n_rows: int, n_columns: int) -> list[list[slice]]:
    """Blocks of rows that fit in the cache, in a few shares for the threads."""
    step = max(1, _CELLS_PER_BLOCK // n_columns)
    shares = np.array_split(np.arange(0, n_rows, step), _N_SHARES)
    return [[slice(start, start + step) for start in share] for share in shares if len(share)]


def _copy_floats(
    matrix: Float[np.ndarray, "rows columns"], x: Float32[np.ndarray, "rows columns"]
) -> Bool[np.ndarray, " columns"]:
    """Which columns lost nothing, and are not so tiny that they need a scale."""

    def copy(blocks: list[slice]) -> Bool[np.ndarray, "2 columns"]:
        held = np.ones(matrix.shape[1], bool)
        has_size = np.zeros_like(held)
        for rows in blocks:
            copy_as_float32(matrix[rows], x[rows])
            cells_held = held_by_float32(matrix[rows])
            if not cells_held.all():
                held &= cells_held.all(0)
            if not held.any():
                break
            has_size[~has_size] = (np.abs(x[rows][:, ~has_size]) >= SMALLEST_USUAL).any(0)
        return np.stack([held, has_size])

    by_share = in_threads(copy, _shares(*x.shape), worthwhile=x.size > CELLS_WORTH_THREADS)
    held, has_size = np.stack(by_share, axis=1)
    return held.all(0) & has_size.any(0)


def _copy_integers(
    matrix: Integer[np.ndarray, "rows columns"], x: Float32[np.ndarray, "rows columns"]
) -> tuple[Float32[np.ndarray, " columns"], Float32[np.ndarray, " columns"]]:
    """Each column's least and greatest value."""

    def copy(blocks: list[slice]) -> Float32[np.ndarray, "2 columns"]:
        block_height = len(x[blocks[0]])
        low = np.tile(matrix[0].astype(np.float32), (block_height, 1))
        high = low.copy()
        for rows in blocks:
            x[rows] = matrix[rows]
            block = x[rows]
            height = len(block)
            # Cell by cell, which NumPy vectorises however narrow the table is.
            np.minimum(low[:height], block, out=low[:height])
            np.maximum(high[:height], block, out=high[:height])
        return np.stack([low.min(0), high.max(0)])

    by_share = in_threads(copy, _shares(*x.shape), worthwhile=x.size > CELLS_WORTH_THREADS)
    bounds = np.concatenate(by_share)
    return bounds.min(0), bounds.max(0)
