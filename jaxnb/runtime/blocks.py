"""Applying a model to any number of rows, in blocks of a few sizes."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

from jaxnb.kernels.platform import at_once
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import ALIGNMENT, pad_to, power_of_two
from jaxnb.runtime.programs import Compiler
from jaxnb.runtime.threads import in_threads

Results = Shaped[np.ndarray, "..."]  # one for each row

FEW_ROWS = 2**8
_MOST_ROWS = 2**16
_CELLS_PER_CALL = 2**21


class Blocks(NamedTuple):
    """The shape of the blocks, which are padded with zeros, and how their program is optimised."""

    rows: int
    columns: int
    level: Level


def large_blocks(n_rows: int, n_columns: int, level: Level = Level.SOME) -> Blocks:
    """For many rows: one of a few sizes, up to what one call should take."""
    most = min(power_of_two(at_once(_CELLS_PER_CALL) // n_columns), at_once(_MOST_ROWS))
    rows = FEW_ROWS
    while rows < n_rows:
        rows *= 16
    return Blocks(min(rows, most), n_columns, level)


def by_blocks(
    function: Callable[..., jax.Array],
    model: object,
    x: Shaped[np.ndarray, "rows columns"],
    blocks: Blocks,
    then: Callable[[Results], Results] = lambda result: result,
) -> Results:
    """`then(function(model, x))` in NumPy arrays, for functions that treat each row alone."""
    compiler = Compiler.at(blocks.level)

    def of_block(bounds: tuple[int, int]) -> Results:
        start, end = bounds
        result = compiler.call(function, model, pad_to(x[start:end], blocks[:2]))
        return then(np.asarray(result)[: end - start])

    ends = range(_first_end(x, blocks.rows), len(x), blocks.rows)
    is_long = len(x) > blocks.rows > FEW_ROWS
    results = in_threads(of_block, pairwise([0, *ends, len(x)]), worthwhile=is_long)
    return np.concatenate(results)


def prepare_blocks(function: Callable[..., jax.Array], model: object, blocks: Blocks) -> None:
    """Start compiling what `by_blocks` will need for float32 rows, given the model's shapes."""
    Compiler.at(blocks.level).prepare(function, model, jax.ShapeDtypeStruct(blocks[:2], np.float32))


def _first_end(x: Shaped[np.ndarray, "rows columns"], size: int) -> int:
    """JAX copies a block unless it starts at an aligned address, so the first block ends at one."""
    if len(x) > 4 * size and x.ctypes.data % ALIGNMENT:
        for row in range(1, min(size, 17)):
            if (x.ctypes.data + row * x.strides[0]) % ALIGNMENT == 0:
                return row
    return size
