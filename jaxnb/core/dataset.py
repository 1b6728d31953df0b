"""A table as arrays: what every family is fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real, Shaped

from jaxnb.core.options.checks import check_integer
from jaxnb.core.pytree import exportable, pytree, static
from jaxnb.kernels.precision import as_real, precision_of

T = TypeVar("T")

NO_COLUMN = -1


@exportable
class Sharding(NamedTuple):
    """The mesh axis that rows are sharded over, and how many there are in all, before padding."""

    axis: str
    n_rows: int


@exportable
class Extent(NamedTuple):
    """The true size of a table, whose arrays may be padded so that tables can share a program.

    Padding is absent data: rows of weight 0, columns of missing values, and levels and classes that
    no row has. It follows the real rows, levels and classes, but may lie between the real columns.

    Attributes:
        n_levels: 0 for a numeric column, and NO_COLUMN for padding.
    """

    n_rows: Int[Array, ""] | int
    n_columns: Int[Array, ""] | int
    n_classes: Int[Array, ""] | int
    n_levels: Int[Array | np.ndarray, " columns"]

    @property
    def is_static(self) -> bool:
        """Whether it is known while tracing, as it is when nothing but rows is padded."""
        return isinstance(self.n_columns, int)


@pytree
class Dataset:
    """Rows, their classes and their weights.

    Attributes:
        x: A numeric column holds its values, and a nominal one the codes 0, 1, ... of its levels.
            NaN is a missing value.
        y: Class numbers, from 0.
        weight: 0 is an absent row and 3 is three copies.
        n_classes: How many classes there are, whether or not each has a row. A table without labels
            has 0, and zeros for `y`.
        n_levels: For each column, its number of levels, or 0 if it is numeric.
        spread: Inside `shard_map`, how the rows are sharded. A fit then sums its counts over the
            devices.
        true_extent: Set by the estimators, which pad small tables to a few sizes.

    Example:
        >>> data.x.shape, data.n_classes, data.n_levels
        ((344, 6), 3, (3, 0, 0, 0, 0, 2))
    """

    x: Float[Array, "rows columns"]
    y: Int[Array, " rows"]
    weight: Float[Array, " rows"]
    n_classes: int = static()
    n_levels: tuple[int, ...] = static()
    spread: Sharding | None = static(default=None)
    true_extent: Extent | None = None

    @classmethod
    def from_arrays(
        cls,
        x: Real[ArrayLike, "rows columns"],
        y: Shaped[ArrayLike, " rows"] | None = None,
        weight: Shaped[ArrayLike, " rows"] | None = None,
        *,
        n_classes: int | None = None,
        n_levels: Sequence[int] | None = None,
    ) -> "Dataset":
        """Wrap arrays, which may be traced.

        Values are checked where they are concrete. Under a trace, a row with an impossible class or
        weight is absent.

        Args:
            x: It is cast to float32, unless it is float64 and JAX allows that. `jaxnb.encode`
                keeps finer differences in either case.
            y: Class numbers, from 0. `tree.fit_values` needs none.
            weight: By default 1 for each row.
            n_classes: How many classes there are. It goes with `y`.
            n_levels: For each column, its number of levels, or 0. By default all are numeric.

        Returns:
            The Dataset.

        Example:
            >>> jaxnb.Dataset.from_arrays([[0.5], [1.5]], [0, 1], n_classes=2).weight.tolist()
            [1.0, 1.0]
        """
        if y is not None or n_classes is not None:
            check_integer("n_classes", n_classes, 1)
        dtype = precision_of(x)
        x = jnp.asarray(x, dtype)
        if x.ndim != 2 or 0 in x.shape:
            raise ValueError(
                f"x must be a matrix with at least one row and one column, not of shape {x.shape}"
            )
        n_classes = 0 if y is None or n_classes is None else int(n_classes)
        y = jnp.asarray(np.zeros(len(x), np.int32) if y is None else y)
        weight = jnp.asarray(np.ones(len(x)) if weight is None else weight, dtype)
        _check_one_per_row("y", y, len(x))
        _check_one_per_row("weight", weight, len(x))
        if jnp.issubdtype(y.dtype, jnp.inexact):
            raise ValueError(
                f"y must hold class numbers as integers, not continuous values of type {y.dtype}"
            )
        levels = _checked_levels(n_levels, x.shape[1])

        y = y.astype(jnp.int32)
        is_known = (y >= 0) & (y < max(n_classes, 1))
        is_usable = jnp.isfinite(weight) & (weight >= 0)
        _require(is_known, f"y must lie from 0 to {n_classes - 1}")
        _require(is_usable, "weights must be finite and not negative")
        weight = jnp.where(is_known & is_usable, weight, 0)
        return cls(x, jnp.where(is_known, y, 0), weight, n_classes, levels)

    def masked(self, keep: Bool[Array, " rows"]) -> Self:
        """The same table with some rows absent. Shapes stay as they are.

        Args:
            keep: The rows that stay present.

        Returns:
            A Dataset in which the other rows have weight 0.

        Example:
            >>> float(data.masked(data.y == 0).weight.sum())
            152.0
        """
        return replace(self, weight=jnp.where(keep, self.weight, 0))

    def summed(self, sums: T) -> T:
        """Sums over this device's rows, as sums over all rows."""
        return sums if self.sharding is None else jax.lax.psum(sums, self.sharding.axis)

    def from_each_device(self, value: Shaped[Array, "*shape"]) -> Shaped[Array, " devices *shape"]:
        return (
            value[None] if self.sharding is None else jax.lax.all_gather(value, self.sharding.axis)
        )

    def own_key(self, key: Array) -> Array:
        """A key that differs between the devices."""
        if self.sharding is None:
            return key
        return jax.random.fold_in(key, jax.lax.axis_index(self.sharding.axis))

    @property
    def extent(self) -> Extent:
        """The size of this device's table without its padding."""
        n_levels = np.array(self.n_levels, np.int32)
        return self.true_extent or Extent(len(self.weight), len(n_levels), self.n_classes, n_levels)

    @property
    def sharding(self) -> Sharding | None:
        """The field `spread`, whose name is released."""
        return self.spread

    @property
    def n_devices(self) -> int:
        return 1 if self.sharding is None else jax.lax.axis_size(self.sharding.axis)

    @property
    def n_rows(self) -> int:
        """On all devices, absent ones included."""
        return len(self.y) if self.sharding is None else self.sharding.n_rows


def weight_by_class(data: Dataset) -> Float[Array, "rows classes"]:
    """Each row's weight in the column of its class, and 0 in the others."""
    return jnp.where(data.y[:, None] == jnp.arange(data.n_classes), data.weight[:, None], 0)


def as_rows(x: Any, n_columns: int) -> Float[Array, "rows columns"]:
    """The input of a `predict_proba`, checked against the model's width."""
    if isinstance(x, Dataset):
        raise ValueError("predicting takes the rows alone: pass data.x")
    x = as_real(x)
    if x.ndim != 2 or x.shape[1] != n_columns:
        raise ValueError(f"the model needs x of shape (rows, {n_columns}), not {x.shape}")
    return x


def level_codes(
    x: Real[Array, "*shape"], n_levels: ArrayLike, missing: int
) -> Int[Array, "*shape"]:
    """Nominal values as integers, with `missing` for NaN and whatever is not a level's code."""
    return jnp.where((x >= 0) & (x < n_levels), x, missing).astype(jnp.int32)


def _check_one_per_row(name: str, array: Shaped[Array, "..."], n_rows: int) -> None:
    if array.shape != (n_rows,):
        raise ValueError(
            f"x has {n_rows} rows, so {name} must have shape ({n_rows},), not {array.shape}"
        )


def _checked_levels(n_levels: Sequence[int] | None, n_columns: int) -> tuple[int, ...]:
    levels = (0,) * n_columns if n_levels is None else tuple(n_levels)
    if len(levels) != n_columns:
        raise ValueError(f"x has {n_columns} columns, but n_levels describes {len(levels)}")
    for count in levels:
        check_integer("each of n_levels", count, 0)
    return tuple(map(int, levels))


def _require(holds: Bool[Array, " rows"], rule: str) -> None:
    if not isinstance(holds, jax.core.Tracer) and not np.all(np.asarray(holds)):
        raise ValueError(f"{rule}; see row {np.argmin(np.asarray(holds))}")
