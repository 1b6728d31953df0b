"""Holding rows out."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.checks import check_integer
from jaxnb.kernels.gathers import DROP
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import running_sum
from jaxnb.kernels.sorting import argsort_columns

# The rows that each fold holds out, as booleans. A user's own folds are small integers instead,
# since they may also leave rows unused.
Masks = Shaped[Array, "folds rows"]

TRAINED_ON = 0
HELD_OUT = 1
UNUSED = 2


def are_given(masks: Masks) -> bool:
    """Whether these are a user's own folds, which may differ in size and kind."""
    return masks.dtype != bool


def is_held_out(masks: Shaped[Array, "*folds_and_rows"]) -> Bool[Array, "*folds_and_rows"]:
    return masks == jnp.asarray(HELD_OUT, masks.dtype)


def is_trained_on(masks: Shaped[Array, "*folds_and_rows"]) -> Bool[Array, "*folds_and_rows"]:
    return masks == jnp.asarray(TRAINED_ON, masks.dtype)


@partial(jax.jit, static_argnames="n_folds")
@kernel
def fold_masks(key: Array, y: Int[ArrayLike, " rows"], n_folds: int) -> Masks:
    """Stratified folds, as masks.

    Each class is shuffled and dealt round the folds, so a class with fewer rows than folds is
    simply absent from some.

    Args:
        key: Shuffles the rows.
        y: Each row's class number.
        n_folds: From 2 to the number of rows.

    Returns:
        `masks[k]` marks the rows that fold k holds out.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> masks.sum(1).tolist()
        [69, 69, 69, 69, 68]
    """
    y = jnp.asarray(y)
    if y.ndim != 1:
        raise ValueError(f"y must have one class number per row, not shape {y.shape}")
    check_integer(f"n_folds, for {len(y)} rows,", n_folds, 2, len(y))
    return _turns(key, y) % n_folds == jnp.arange(n_folds)[:, None]


def present_folds(
    key: Array,
    y: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    n_folds: ArrayLike,
    *,
    n_used: int,
) -> Masks:
    """The first `n_used` of the stratified folds of the rows that are present."""
    is_present = weight > 0
    fold = _turns(key, jnp.where(is_present, y, y.max() + 1)) % n_folds
    return (fold == jnp.arange(n_used)[:, None]) & is_present


@jax.jit
def held_out_share(key: Array, data: Dataset, share: ArrayLike) -> Bool[Array, " rows"]:
    """A stratified share of the rows that are present.

    A class's only row is never held out.
    """
    is_present = data.weight > 0
    classes = jnp.where(is_present, data.y, data.n_classes)
    sizes = jnp.zeros(data.n_classes + 1, jnp.int32).at[classes].add(1)
    within_class = _turns(key, classes) - (jnp.cumsum(sizes) - sizes)[classes]
    n_held_out = jnp.minimum(jnp.round(share * sizes), sizes - 1)
    return (within_class < n_held_out[classes]) & is_present


def check_masks(masks: Shaped[ArrayLike, "..."], data: Dataset) -> Masks:
    masks = jnp.asarray(masks)
    if masks.dtype != bool or masks.ndim != 2 or masks.shape[1] != len(data.y):
        given = f"{masks.dtype}{list(masks.shape)}"
        raise ValueError(f"masks must be bool[folds, {len(data.y)}], not {given}")
    return masks


def listed_rows(
    masks: Bool[Array, "folds rows"], length: int
) -> tuple[Int[Array, "folds length"], Int[Array, " folds"]]:
    """The rows of each mask, followed by zeros, and how many there are."""
    n_folds, n_rows = masks.shape
    so_far = running_sum(masks.T.astype(jnp.int32))
    first_place = jnp.arange(n_folds, dtype=jnp.int32) * length
    place = jnp.where(masks.T, first_place + so_far - 1, n_folds * length)
    row = jnp.broadcast_to(jnp.arange(n_rows, dtype=jnp.int32)[:, None], place.shape)
    listed = jnp.zeros(n_folds * length, jnp.int32).at[place].set(row, **DROP)
    return listed.reshape(n_folds, length), so_far[-1]


def _turns(key: Array, y: Int[Array, " rows"]) -> Int[Array, " rows"]:
    """Each row's place when the classes are shuffled and laid end to end."""
    lots = jax.random.uniform(key, y.shape, real())
    shuffled = argsort_columns(lots[:, None])[:, 0]
    dealt = shuffled[argsort_columns(y[shuffled, None].astype(real()))[:, 0]]
    return jnp.zeros(len(y), jnp.int32).at[dealt].set(jnp.arange(len(y), dtype=jnp.int32))
