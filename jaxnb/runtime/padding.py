"""Each new shape compiles again, so arrays are padded to a few sizes."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnb.core.dataset import NO_COLUMN, Dataset, Extent
from jaxnb.core.host import HostDataset, as_jax
from jaxnb.core.sparse import Sparse

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ALIGNMENT = 64  # bytes; JAX uses an array so aligned without copying it
_LEAST_ROWS = 2**8
_LEAST_ENTRIES = 2**16
_LEAST_COUNTS = 2**12
_MOST_PADDED_ROWS = 2**16


class SizeClass(NamedTuple):
    """Tables up to this size share their compiled programs. `levels` is the most of any column."""

    rows: int
    columns: int
    levels: int
    classes: int

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """The least that holds the table."""
        return cls(len(data.y), len(data.n_levels), max(data.n_levels), data.n_classes)

    @property
    def n_levels(self) -> tuple[int, ...]:
        """Of a table that is padded to this size."""
        return (0, self.levels) * self.columns

    def holds(self, other: "SizeClass") -> bool:
        return all(most >= size for most, size in zip(self, other, strict=True))


def padded_to(size: SizeClass, data: HostDataset) -> Dataset:
    """A Dataset in NumPy arrays, with the shapes of the size class, and its true extent as data."""
    places = places_of(data.n_levels)
    n_levels = np.full(2 * size.columns, NO_COLUMN, np.int32)
    n_levels[places] = data.n_levels
    # Python's integers would take 64 bits under jax_enable_x64, unlike the indices beside them.
    counts = (len(data.y), len(data.n_levels), data.n_classes)
    n_rows, n_columns, n_classes = (as_jax(np.int32(count)) for count in counts)
    return Dataset(
        x=as_jax(spread_out(data.x, places, (size.rows, 2 * size.columns))),
        y=as_jax(pad(data.y, size.rows)),
        weight=as_jax(pad(data.weight, size.rows)),
        n_classes=size.classes,
        n_levels=size.n_levels,
        true_extent=Extent(n_rows, n_columns, n_classes, n_levels),
    )


def places_of(n_levels: tuple[int, ...]) -> Int[np.ndarray, " columns"]:
    """Where a size class has each column. It has a numeric and a nominal place for every one."""
    return 2 * np.arange(len(n_levels)) + np.not_equal(n_levels, 0)


def spread_out(
    x: Float[np.ndarray, "rows columns"],
    places: Int[np.ndarray, " columns"],
    shape: tuple[int, int],
) -> Float[np.ndarray, "more_rows more_columns"]:
    """The columns in these places, among missing values."""
    padded = np.full(shape, np.nan, x.dtype)
    padded[: len(x), places] = x
    return padded


def with_rows(n_rows: int, data: HostDataset) -> Dataset:
    """A Dataset in NumPy arrays, with absent rows added. Its columns stay static."""
    is_dense = isinstance(data.x, np.ndarray)
    return Dataset(
        x=as_jax(pad(data.x, n_rows, np.nan) if is_dense else padded_sparse(data.x, n_rows)),
        y=as_jax(pad(data.y, n_rows)),
        weight=as_jax(pad(data.weight, n_rows)),
        n_classes=data.n_classes,
        n_levels=data.n_levels,
    )


def padded_sparse(counts: "csr_array", n_rows: int) -> Sparse:
    """Its rows, columns and entries each have one of a few sizes."""
    entries = counts.tocoo()
    capacity = max(_LEAST_ENTRIES, power_of_two(entries.nnz))
    return Sparse(
        row=as_jax(pad(entries.row.astype(np.int32), capacity)),
        column=as_jax(pad(entries.col.astype(np.int32), capacity)),
        value=as_jax(pad(entries.data, capacity)),
        n_entries=entries.nnz,
        n_columns=counts.shape[1],
        shape=(n_rows, capacity_for_counts(counts.shape[1])),
    )


def capacity_for_counts(n_columns: int) -> int:
    return max(_LEAST_COUNTS, power_of_two(n_columns))


def power_of_two(at_least: int) -> int:
    return 1 << max(int(at_least) - 1, 0).bit_length()


def padded_size(n_rows: int) -> int:
    """Beyond 65,536 rows, compiling is a small part of the work, and padding would cost more."""
    return max(_LEAST_ROWS, power_of_two(n_rows)) if n_rows <= _MOST_PADDED_ROWS else n_rows


def pad(
    array: Shaped[np.ndarray, " rows *rest"], size: int, value: float = 0
) -> Shaped[np.ndarray, " size *rest"]:
    """Along the first axis."""
    return pad_to(array, (size, *array.shape[1:]), value)


def pad_to(
    array: Shaped[np.ndarray, "..."], shape: tuple[int, ...], value: float = 0
) -> Shaped[np.ndarray, "..."]:
    """Along every axis."""
    if array.shape == shape:
        return array
    padded = np.full(shape, value, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
