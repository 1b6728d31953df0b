"""Any dataframe, array, or list of rows or records, seen as named NumPy columns."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Shaped

from jaxnb.table.cells import EXACT_INTEGERS, Cells, Table, check_distinct, default_names, of_vector

_PLAIN = (list, tuple, np.ndarray)  # narwhals is slow to find that these are none of its types
_LISTED_KINDS = "fiubUO"  # of the NumPy types that `tolist` keeps the meaning of


def as_table(X: Any, wanted: Sequence[str] = ()) -> Table:
    """Records that have any of the `wanted` keys give just those columns, even if all lack one."""
    if isinstance(X, Table):
        return X
    if hasattr(X, "toarray"):
        raise TypeError(
            'sparse input is only for naive Bayes with numeric="multinomial"; '
            "convert it with .toarray()"
        )
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    if isinstance(X, list | tuple) and (X or wanted) and all(isinstance(row, Mapping) for row in X):
        records = [{str(key): value for key, value in row.items()} for row in X]
        names = dict.fromkeys(chain(*records))
        if not records or names.keys() & wanted:
            names = dict.fromkeys(wanted)
        X = {name: [row.get(name) for row in records] for name in names}
    if isinstance(X, Mapping):
        return _of_columns([as_cells(str(name), values) for name, values in X.items()])
    if isinstance(X, _PLAIN):
        return _of_array(_as_array(X))
    from jaxnb.table import frames  # narwhals is slow to import

    return frames.table_of(X) or _of_array(_as_array(X))


def as_cells(name: str, values: Any) -> Cells:
    """One column, from a series, array or list."""
    if not isinstance(values, _PLAIN):
        from jaxnb.table import frames

        if cells := frames.cells_of(name, values):
            return cells
    array = _as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, with one value per row, not of shape {array.shape}"
        )
    return of_vector(name, array)


def _as_array(values: object) -> Shaped[np.ndarray, "..."]:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("the rows differ in length") from None
    # NumPy turns numbers into text beside text, and rounds large integers beside floats.
    is_text = array.dtype.kind == "U"
    may_be_rounded = array.dtype.kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any()
    return np.asarray(values, dtype=object) if is_text or may_be_rounded else array


def _of_columns(columns: list[Cells]) -> Table:
    names = [cells.name for cells in columns]
    check_distinct(names)
    n_rows = len(columns[0].values) if columns else 0
    for cells in columns:
        if len(cells.values) != n_rows:
            raise ValueError(
                f"column {cells.name!r} has {len(cells.values)} rows, but {names[0]!r} has {n_rows}"
            )

    def as_list(number: int) -> list[Any] | None:
        cells = columns[number]
        if cells.values.dtype.kind not in _LISTED_KINDS:
            return None
        values = cells.values.astype(object)
        values[cells.missing] = None
        return values.tolist()

    return Table(tuple(names), n_rows, columns.__getitem__, as_list=as_list)


def _of_array(array: Shaped[np.ndarray, "..."]) -> Table:
    if array.ndim != 2:
        message = f"X must be a table of rows and columns, not of shape {array.shape}"
        if array.ndim == 1:
            message += (
                ". Reshape your data with .reshape(-1, 1) for one column, "
                "or .reshape(1, -1) for one row"
            )
        raise ValueError(message)
    names = default_names(array.shape[1])

    def column(number: int) -> Cells:
        return of_vector(names[number], np.ascontiguousarray(array[:, number]))

    def as_list(number: int) -> list[Any] | None:
        return array[:, number].tolist() if array.dtype.kind in _LISTED_KINDS else None

    matrix = array if array.dtype.kind in "fiu" else None
    return Table(names, len(array), column, named=False, matrix=matrix, as_list=as_list)
