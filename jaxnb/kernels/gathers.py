"""Reading and writing parts of arrays, at indices that are known to be in bounds."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Int, Num, Shaped

from jaxnb.kernels.platform import by_platform

T = TypeVar("T")

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
_MOST_ON_ONE_THREAD = 2**11  # rows of a gather; more repay waking the other threads


def take(array: Shaped[ArrayLike, "..."], *index: Any) -> Shaped[Array, "..."]:
    """`array[index]`, for an index known to be in bounds. It traces faster than indexing does."""
    array = jnp.asarray(array)
    if not 0 < array.size < 2**31 or (len(index) == 1 and isinstance(index[0], int)):
        return array.at[index].get(**IN_BOUNDS)
    rest = array.shape[len(index) :]
    place = flat_index(array.shape, *index) if len(index) > 1 else jnp.asarray(index[0])
    axes = lax.GatherDimensionNumbers(tuple(range(place.ndim, place.ndim + len(rest))), (0,), (0,))
    flat = lax.collapse(array, 0, len(index))
    places = lax.expand_dims(place, [place.ndim])
    return lax.gather(flat, places, axes, (1, *rest), mode="promise_in_bounds")


def flat_index(shape: tuple[int, ...], *index: Any) -> Int[Array, "..."]:
    """One index in place of several, which XLA would first interleave, slowly."""
    flat = jnp.asarray(index[0], jnp.int32)
    for size, position in zip(shape[1:], index[1:], strict=False):
        flat = flat * size + jnp.asarray(position, jnp.int32)
    return flat


def at(array: Shaped[ArrayLike, "..."], index: Any, axis: int = 0) -> Shaped[Array, "..."]:
    """One slice along an axis, in fewer operations than indexing takes."""
    operand: Any = array
    return lax.dynamic_index_in_dim(operand, index, axis, False, allow_negative_indices=False)


def put(
    array: Shaped[Array, "..."], index: Any, value: Shaped[Array, "..."], axis: int = 0
) -> Shaped[Array, "..."]:
    """With another slice `at` the index."""
    return lax.dynamic_update_index_in_dim(array, value, index, axis, allow_negative_indices=False)


def side_by_side(arrays: Sequence[Shaped[Array, "*shape"]]) -> Shaped[Array, "*shape arrays"]:
    """`jnp.stack` along a new last axis. On a GPU that is a kernel of its own, and this fuses."""
    shape = (*arrays[0].shape, len(arrays))
    which = lax.broadcasted_iota(jnp.int32, shape, len(shape) - 1)
    return lax.select_n(which, *(jnp.broadcast_to(array[..., None], shape) for array in arrays))


def select_columns(
    x: Shaped[Array, "rows columns"], columns: Sequence[int] | np.ndarray
) -> Shaped[Array, "rows selected"]:
    """`x[:, columns]` for ascending columns, without a copy if that is all of them."""
    if len(columns) in (0, x.shape[1]):
        return x[:, : len(columns)]
    return x[:, np.asarray(columns)]


def own_kernel(function: Callable[[Array], T], nonnegative: Num[Array, "..."]) -> T:
    """`function(nonnegative)`, kept from fusing with what uses it.

    On a CPU, a fused gather stalls the arithmetic at each cache miss, and a fused reshape or
    reduction keeps it from being vectorised. Nothing fuses across a `cond` whose outcome XLA cannot
    know.
    """

    def never(array: Array) -> T:
        return zeros_like(jax.eval_shape(function, array))

    def unfused(array: Array) -> T:
        return lax.cond(array.ravel()[0] >= 0, function, never, array)

    return by_platform(nonnegative, cpu=unfused, accelerator=function)


def on_one_thread(
    gathered: Shaped[Array, " rows *rest"], index: Int[Array, "..."]
) -> Shaped[Array, " rows *rest"]:
    """`gathered`, which was taken from a large array at an index that is nowhere negative.

    On a CPU, XLA shares a gather among threads by the size of the array, however little it takes,
    and waking them costs more than the gather. It leaves alone one that writes in place.
    """
    if len(gathered) > _MOST_ON_ONE_THREAD:
        return gathered

    def in_place(gathered: Array, index: Array) -> Array:
        zero = (index.ravel()[0] < 0).astype(jnp.uint32)  # which XLA cannot know
        longer = jnp.zeros((len(gathered) + 1, *gathered.shape[1:]), gathered.dtype)
        return lax.dynamic_update_slice_in_dim(longer, gathered, zero, 0)[:-1]

    return by_platform(gathered, index, cpu=in_place, accelerator=lambda gathered, _: gathered)


def zeros_like(shapes: T) -> T:
    """Zeros for each array, or each description of one, in a pytree."""
    return jax.tree.map(lambda one: jnp.zeros(one.shape, one.dtype), shapes)
