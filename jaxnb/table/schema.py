"""The Schema: what the host remembers of a training table, to encode any later one alike."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Float32, Int32, Shaped
from numpy.typing import ArrayLike

from jaxnb.core.dataset import Dataset
from jaxnb.core.host import HostDataset, as_jax, on_host
from jaxnb.core.options.checks import listed, suggestion
from jaxnb.core.options.spelling import spelt
from jaxnb.runtime.threads import CELLS_WORTH_THREADS, in_threads
from jaxnb.runtime.warning import warn
from jaxnb.table.cells import Cells, Table
from jaxnb.table.drift import filled_shares
from jaxnb.table.few_rows import FEW_ROWS, fill_plain_columns
from jaxnb.table.inputs import as_table
from jaxnb.table.limits import check_classes, check_columns
from jaxnb.table.matrix import aligned_matrix, copy_as_float32, copy_ready_columns
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.targets import encode_labels, encode_weights

Column = NumericColumn | NominalColumn
Categorical = Iterable[str | int] | str | int | None

_ROWS_THAT_CANNOT_ALL_BE_NEW = 10
_ROWS_OF_A_GLANCE = 256
_ROWS_WORTH_A_JOB = 2**12


@dataclass(frozen=True, eq=False)
class Schema:
    """A training table's columns and classes: the names, levels and scales that arrays lack.

    `jaxnb.encode` makes one. Keep it beside a model that was fitted in the core, to encode new
    rows and to turn class numbers back into labels.

    Attributes:
        columns: How each column is encoded. Each has a `name`, and a nominal one has `levels`.
        classes: The labels; class number k is `classes[k]`. A regression has none.
        named: Whether the columns had names. If so, a table with names is matched by them.
        target: The name of the labels' column, if it had one.
        reading: If the table came from a file, how it wrote missing values, numbers and dates.
        filled: About how much of each column had values, if that is known.

    Example:
        >>> schema.classes.tolist()
        ['Adelie', 'Chinstrap', 'Gentoo']
        >>> schema.names[0], schema.n_levels[0]
        ('island', 3)
    """

    columns: tuple[Column, ...]
    classes: Shaped[np.ndarray, " classes"]
    named: bool
    target: str | None = None
    reading: dict[str, Any] | None = None
    filled: Float[np.ndarray, " columns"] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, or x0, x1, ... if the table had none."""
        return tuple(column.name for column in self.columns)

    @property
    def n_levels(self) -> tuple[int, ...]:
        """Each column's number of levels, or 0 if it is numeric; as in `Dataset`."""
        return tuple(map(_n_levels, self.columns))

    def encode(self, X: Any) -> Float32[np.ndarray, "rows columns"]:
        """Encode new rows as the training rows were.

        Args:
            X: A table of any kind that `jaxnb.encode` takes. If both tables have names, columns
                are matched by name and further ones are ignored; otherwise by position.

        Returns:
            The `x` that a family's `predict_proba` takes, with NaN for a missing value and for a
            level unseen in training. A float32 array that needs no change is returned as it is.

        Example:
            >>> schema, _ = jaxnb.encode({"size": [1.5, 3], "colour": ["red", "blue"]}, [0, 1])
            >>> schema.encode({"colour": ["red", "green"], "size": [None, 2]}).tolist()
            [[nan, 1.0], [2.0, nan]]
        """
        table = as_table(X)
        sources = self._sources(table)
        matrix = table.matrix
        pending = self._needing_more_than_a_cast(table)
        if matrix is not None and matrix.dtype == np.float32 and not pending:
            return matrix
        x = aligned_matrix(table.n_rows, len(self.columns))
        if matrix is not None and len(pending) < len(self.columns):
            copy_as_float32(matrix, x)
        if table.n_rows <= FEW_ROWS:
            lists = {i: table.as_list(sources[i]) for i in pending}
            pending = fill_plain_columns(self.columns, lists, x)

        def fill(i: int) -> bool:
            cells = table.column(sources[i])
            codes = self.columns[i].encode(cells)
            x[:, i] = codes
            return _has_only_unseen_levels(self.columns[i], cells, codes)

        are_unseen = in_threads(fill, pending, worthwhile=_is_worth_threads(x))
        unseen = [self.columns[i].name for i in compress(pending, are_unseen)]
        if unseen and not table.is_watched:
            warn(f"training saw none of the values in {listed(unseen)}, so all count as missing")
        return x

    def encode_labelled(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> HostDataset:
        """More labelled rows, as a Dataset in NumPy arrays."""
        x = self.encode(X)
        if not len(x):
            raise ValueError("the table is empty: it has no rows")
        _, labels = encode_labels(y, len(x), self.classes)
        weight = encode_weights(sample_weight, len(x))
        return _host_dataset(self, x, labels, weight)

    def extended(self, table: Table, categorical: Categorical) -> "Schema":
        """With the levels that are new in `table`. A column empty so far may turn out numeric."""
        declared = positions(categorical, self.names)
        sources = self._sources(table)
        columns = list(self.columns)
        for i, column in enumerate(self.columns):
            if not isinstance(column, NominalColumn):
                continue
            cells = table.column(sources[i])._replace(name=column.name)
            is_undecided = not (column.levels or column.ignored or i in declared)
            if is_undecided and not _is_nominal(cells):
                columns[i], _ = NumericColumn.learn(cells)
            else:
                columns[i] = column.extended(cells)
        return replace(self, columns=tuple(columns))

    def ignoring(self, numbers: Collection[int]) -> "Schema":
        """With these columns encoded as missing values, whatever they hold."""
        columns = list(self.columns)
        for i in numbers:
            columns[i] = NominalColumn(columns[i].name, (), ignored=True)
        return replace(self, columns=tuple(columns))

    def without_knots(self) -> "Schema":
        """For a model that has no thresholds, and so need not remember the training values."""
        columns = list(self.columns)
        for i, column in enumerate(self.columns):
            if isinstance(column, NumericColumn):
                columns[i] = replace(column, knots=column.knots[:0].copy())
        return replace(self, columns=tuple(columns))

    def with_flags(
        self, x: Float32[np.ndarray, "rows columns"], numbers: Iterable[int]
    ) -> "Schema":
        """With those of these columns marked that hold only 0 and 1 in the training rows."""
        columns = list(self.columns)
        for i in numbers:
            column = columns[i]
            if not isinstance(column, NumericColumn) or len(column.knots) or column.levels:
                continue
            if _are_flags(x[:_ROWS_OF_A_GLANCE, i]) and _are_flags(x[:, i]):
                columns[i] = replace(column, is_flag=True)
        return replace(self, columns=tuple(columns))

    def with_reading(self, reading: Mapping[str, Any]) -> "Schema":
        """With what its file showed. The zones of timestamps, which are read as UTC, go to them."""
        offsets = reading.get("offsets", {})
        rest = {key: value for key, value in reading.items() if key != "offsets"}
        if not offsets:
            return replace(self, reading=rest)
        columns = list(self.columns)
        for i, column in enumerate(self.columns):
            if isinstance(column, NumericColumn) and column.name in offsets:
                columns[i] = replace(column, offsets=tuple(offsets[column.name]))
        return replace(self, columns=tuple(columns), reading=rest)

    def own_columns(self, table: Table) -> Table:
        """Just ours, in our order and by our names."""
        sources = self._sources(table)
        names = self.names
        return Table(
            names, table.n_rows, lambda i: table.column(sources[i])._replace(name=names[i])
        )

    def _sources(self, table: Table) -> list[int]:
        """Where each of our columns is in `table`."""
        if not (self.named and table.named):
            if len(table.names) != len(self.columns):
                raise ValueError(
                    f"X has {len(table.names)} columns, "
                    f"but the model was fitted on {len(self.columns)}"
                )
            return list(range(len(self.columns)))
        position = {name: i for i, name in enumerate(table.names)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(f"the table lacks {listed(absent)}, which the model was fitted on")
        return [position[name] for name in self.names]

    def _needing_more_than_a_cast(self, table: Table) -> list[int]:
        if table.matrix is None:
            return list(range(len(self.columns)))
        dtype = table.matrix.dtype
        return [
            i
            for i, column in enumerate(self.columns)
            if isinstance(column, NominalColumn) or not column.is_plain_for(dtype)
        ]


def encode(
    X: Any, y: Any, sample_weight: ArrayLike | None = None, categorical: Categorical = None
) -> tuple[Schema, Dataset]:
    """Encode a training table as the arrays that the core fits on.

    Text, boolean and categorical columns are nominal, and become the codes 0, 1, ... of their
    sorted levels. Numbers and dates become float32 without losing their order, and an ordered
    category becomes its ranks. A missing value becomes NaN.

    Args:
        X: A pandas, polars or Arrow frame, an array, a dict of columns or a list of rows.
        y: Each row's label, of any type. None may be missing.
        sample_weight: Each row's weight; by default 1.
        categorical: More columns to take as nominal: names, positions, or a boolean mask.

    Returns:
        The Schema, which stays on the host, and the Dataset, which is on the default device.

    Example:
        >>> table = {"size": [1.5, None, 3], "colour": ["red", "blue", "red"]}
        >>> schema, data = jaxnb.encode(table, ["yes", "no", "yes"])
        >>> data.x.tolist()
        [[1.5, 1.0], [nan, 0.0], [3.0, 1.0]]
        >>> data.y.tolist(), schema.classes.tolist()
        ([1, 0, 1], ['no', 'yes'])
        >>> data.n_levels
        (0, 2)
    """
    schema, data = encode_on_host(X, y, sample_weight, categorical)
    return schema.with_flags(data.x, range(len(schema.columns))), jax.device_put(data)


def encode_on_host(
    X: Any, y: Any, sample_weight: ArrayLike | None, categorical: Categorical, classes: Any = None
) -> tuple[Schema, HostDataset]:
    """`encode`, with the Dataset still in NumPy arrays. `classes` may list labels that y lacks."""
    table = as_table(X)
    check_size(table.n_rows, len(table.names))
    check_columns(len(table.names), "the table")
    if classes is not None:
        classes, _ = encode_labels(classes, len(classes))
    classes, labels = encode_labels(y, table.n_rows, classes)
    check_classes(len(classes))
    weight = encode_weights(sample_weight, table.n_rows)
    columns, x = _learn_columns(table, positions(categorical, table.names))
    schema = Schema(columns, classes, table.named, target_name(y), filled=filled_shares(x))
    return schema, _host_dataset(schema, x, labels, weight)


def check_size(n_rows: int, n_columns: int) -> None:
    if not n_rows:
        raise ValueError("the table is empty: it has no rows")
    if not n_columns:
        raise ValueError(  # in the words that scikit-learn's checks look for
            f"the table is empty: 0 feature(s) (shape=({n_rows}, 0)) "
            "while a minimum of 1 is required."
        )


def target_name(y: object) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _learn_columns(
    table: Table, declared: Collection[int]
) -> tuple[tuple[Column, ...], Float32[np.ndarray, "rows columns"]]:
    x = aligned_matrix(table.n_rows, len(table.names))
    ready = {} if table.matrix is None else copy_ready_columns(table, declared, x)

    def learn(i: int) -> Column:
        if i in ready:
            return ready[i]
        cells = table.column(i)
        kind = NominalColumn if i in declared or _is_nominal(cells) else NumericColumn
        column, codes = kind.learn(cells)
        x[:, i] = codes
        return column

    columns = in_threads(learn, range(len(table.names)), worthwhile=_is_worth_threads(x))
    return tuple(columns), x


def _is_worth_threads(x: Float32[np.ndarray, "rows columns"]) -> bool:
    """Each column is a job, and a short one takes less time than handing it over does."""
    return x.size > CELLS_WORTH_THREADS and len(x) >= _ROWS_WORTH_A_JOB


def _host_dataset(
    schema: Schema,
    x: Float32[np.ndarray, "rows columns"],
    labels: Int32[np.ndarray, " rows"],
    weight: Float32[np.ndarray, " rows"],
) -> HostDataset:
    """NumPy arrays stand for JAX's until the rows have been padded and placed."""
    n_classes = len(schema.classes)
    return on_host(Dataset(as_jax(x), as_jax(labels), as_jax(weight), n_classes, schema.n_levels))


def _n_levels(column: Column) -> int:
    return max(1, len(column.levels)) if isinstance(column, NominalColumn) else 0


def _are_flags(values: Float32[np.ndarray, " rows"]) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _is_nominal(cells: Cells) -> bool:
    if cells.is_ordered and cells.categories is not None and len(cells.categories) > 2:
        return False
    return cells.categorical or cells.values.dtype.kind in "Ob" or bool(cells.missing.all())


def _has_only_unseen_levels(
    column: Column, cells: Cells, codes: Float32[np.ndarray, " rows"]
) -> bool:
    if not column.levels or not np.isnan(codes).all():
        return False
    return int(np.sum(~cells.missing)) >= _ROWS_THAT_CANNOT_ALL_BE_NEW


def positions(categorical: Categorical, names: tuple[str, ...]) -> set[int]:
    """The numbers of the columns that the option `categorical` stands for."""
    if categorical is None:
        return set()
    if isinstance(categorical, str) or not isinstance(categorical, Iterable):
        categorical = [categorical]
    wanted = list(categorical)
    is_mask = bool(wanted) and all(isinstance(item, bool | np.bool_) for item in wanted)
    if not is_mask:
        return {position(item, names, "categorical") for item in wanted}
    if len(wanted) != len(names):
        raise ValueError(
            f"{spelt('categorical')} is a mask of {len(wanted)} columns, "
            f"but the table has {len(names)}"
        )
    return set(compress(range(len(names)), wanted))


def position(item: str | int, names: tuple[str, ...], option_name: str) -> int:
    """Of a column that an option gives by its name or number."""
    option = spelt(option_name)
    if not isinstance(item, Integral):
        if item not in names:
            hint = suggestion(item, names)
            raise ValueError(f"{option} names {item!r}, which is no column; {hint}")
        return names.index(item)
    number = int(item)
    name = str(item)
    width = len(names)
    if name in names:  # pandas lets numbers be names
        if 0 <= number < width and names[number] != name:
            raise ValueError(
                f"{spelt(option_name, number)} could be a position or a name; "
                f"give the name as {name!r}"
            )
        return names.index(name)
    if not -width <= number < width:
        raise ValueError(f"{option} asks for column {number}, but the table has {width}")
    return number % width
