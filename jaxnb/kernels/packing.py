"""A record of arrays as one array.

XLA compiles a kernel for each array that is gathered, scattered or selected. Packed, a record of a
dozen fields takes one.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from jaxnb.kernels.precision import word

Record = TypeVar("Record")

_MOST_FUSED = 7  # XLA gives each operand of a longer concatenation a kernel of its own


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed(Generic[Record]):
    """Records along any leading axes, with the words of each along the last.

    Attributes:
        structure: The record's own.
        fields: The shape and type of each field of one record.
    """

    words: Int[Array, "*records width"]
    structure: Any = field(metadata={"static": True})
    fields: tuple[tuple[tuple[int, ...], np.dtype], ...] = field(metadata={"static": True})

    def unpack(self) -> Record:
        leading = self.words.shape[:-1]
        sizes = [math.prod(shape) for shape, _ in self.fields]
        parts = lax.split(self.words, sizes, axis=len(leading))
        arrays = [
            _from_words(part.reshape(*leading, *shape), dtype)
            for part, (shape, dtype) in zip(parts, self.fields, strict=True)
        ]
        return self.structure.unflatten(arrays)

    def holding(self, words: Int[Array, "*records width"]) -> Self:
        """Other records of the same kind."""
        return replace(self, words=words)


def pack(record: Record, n_axes: int) -> Packed[Record]:
    """Pack arrays that share their first `n_axes` axes."""
    arrays, structure = jax.tree.flatten(record)
    leading = arrays[0].shape[:n_axes]
    fields = tuple((array.shape[n_axes:], np.dtype(array.dtype)) for array in arrays)
    parts = [
        _to_words(array).reshape(*leading, math.prod(shape))
        for array, (shape, _) in zip(arrays, fields, strict=True)
    ]
    while len(parts) > 1:
        groups = range(0, len(parts), _MOST_FUSED)
        parts = [lax.concatenate(parts[first : first + _MOST_FUSED], n_axes) for first in groups]
    return Packed(parts[0], structure, fields)


def _keeps_its_bits(dtype: Any) -> bool:
    return np.dtype(dtype).itemsize == np.dtype(word()).itemsize


def _to_words(array: Array) -> Int[Array, "..."]:
    if _keeps_its_bits(array.dtype):
        return lax.bitcast_convert_type(array, word())
    assert not jnp.issubdtype(array.dtype, jnp.floating), "a float must fill one word"
    return lax.convert_element_type(array, word())


def _from_words(words: Int[Array, "..."], dtype: np.dtype) -> Array:
    if _keeps_its_bits(dtype):
        return lax.bitcast_convert_type(words, dtype)
    return lax.convert_element_type(words, dtype)
