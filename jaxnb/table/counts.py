"""Tables of counts, such as those of words, which may be sparse and very wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float32
from numpy.typing import ArrayLike

from jaxnb.core.dataset import Dataset
from jaxnb.core.host import HostDataset, as_jax, on_host
from jaxnb.core.options.spelling import spelt
from jaxnb.table.cells import Cells, Table
from jaxnb.table.inputs import as_table
from jaxnb.table.limits import check_classes, check_counts
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Categorical, Schema, check_size, target_name
from jaxnb.table.targets import encode_labels, encode_weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class CountColumns(Sequence):
    """Numeric columns that are made only when asked for, since there may be millions."""

    size: int
    names: tuple[str, ...] | None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, number: Any) -> Any:
        place = range(self.size)[number]
        if isinstance(place, range):
            return tuple(map(self.__getitem__, place))
        return NumericColumn(self.names[place] if self.names else f"x{place}")


@dataclass(frozen=True, eq=False)
class CountSchema(Schema):
    """The Schema of a table of counts. A missing value counts as 0."""

    columns: CountColumns  # type: ignore[assignment]

    @classmethod
    def learn(cls, X: Any, y: Any, classes: Any = None) -> "CountSchema":
        names = None
        if is_sparse(X):
            n_rows, n_columns = _shape_of(X)
        else:
            table = as_table(X)
            n_rows = table.n_rows
            n_columns = len(table.names)
            names = table.names if table.named else None
        check_size(n_rows, n_columns)
        if classes is not None:
            classes, _ = encode_labels(classes, len(classes))
        classes, _ = encode_labels(y, n_rows, classes)
        check_classes(len(classes))
        check_counts(n_columns, len(classes))
        return cls(CountColumns(n_columns, names), classes, names is not None, target_name(y))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.columns.names or tuple(f"x{number}" for number in range(len(self.columns)))

    @property
    def n_levels(self) -> tuple[int, ...]:
        return (0,) * len(self.columns)

    def encode(self, X: Any) -> Float32[np.ndarray, "rows columns"]:
        return self.counts(X).toarray()

    def counts(self, X: Any) -> "csr_array":
        """`encode`, as a sparse array."""
        from scipy.sparse import csr_array

        if not is_sparse(X):
            X = self._matrix_of(as_table(X))
        n_columns = _shape_of(X)[1]
        if n_columns != len(self.columns):
            raise ValueError(
                f"X has {n_columns} columns, but the model was fitted on {len(self.columns)}"
            )
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        counts = csr_array(X, dtype=np.float32, copy=True)
        counts.data[np.isnan(counts.data)] = 0
        is_bad = (counts.data < 0) | np.isinf(counts.data)
        if is_bad.any():
            entry = is_bad.argmax()
            raise ValueError(  # in the words that scikit-learn's checks look for
                f"Negative values in data, or infinite ones, are no counts: column "
                f"{self.columns[counts.indices[entry]].name!r} holds {counts.data[entry]:g}"
            )
        return counts

    def encode_labelled(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> HostDataset:
        """Its `x` is sparse, and its `n_levels` empty."""
        x = self.counts(X)
        check_size(*x.shape)
        _, labels = encode_labels(y, x.shape[0], self.classes)
        weight = encode_weights(sample_weight, x.shape[0])
        return on_host(Dataset(as_jax(x), as_jax(labels), as_jax(weight), len(self.classes), ()))

    def extended(self, table: Table, categorical: Categorical) -> Schema:
        return self

    def _matrix_of(self, table: Table) -> np.ndarray:
        sources = self._sources(table)
        if table.matrix is not None:
            return table.matrix.astype(np.float32, copy=False)
        return np.column_stack([_counts_in(table.column(source)) for source in sources])


def is_sparse(X: object) -> bool:
    return hasattr(X, "tocsr")


def _shape_of(X: Any) -> tuple[int, int]:
    if len(X.shape) != 2:
        raise ValueError(f"X must be a table of rows and columns, not of shape {X.shape}")
    return X.shape


def _counts_in(cells: Cells) -> Float32[np.ndarray, " rows"]:
    if not cells.missing.all() and (cells.categorical or cells.values.dtype.kind not in "fiub"):
        raise ValueError(
            f"{spelt('numeric', 'multinomial')} takes counts, and column {cells.name!r} does not "
            "hold numbers; leave it out, or count its words first"
        )
    counts = np.zeros(len(cells.values), np.float32)
    counts[~cells.missing] = cells.values[~cells.missing]
    return counts
