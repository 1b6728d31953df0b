"""Dataframes and their series, of any library that narwhals knows, as NumPy columns."""

import sys
from dataclasses import replace
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np

from jaxnb.table.cells import Cells, Coded, Table, check_distinct, default_names, of_vector


def table_of(X: Any) -> Table | None:
    """None if it is no dataframe."""
    if nw.dependencies.is_pandas_dataframe(X):
        return _of_pandas(X)
    if nw.dependencies.is_polars_dataframe(X):
        return _of_polars(X)
    if nw.dependencies.is_pandas_like_dataframe(X):
        check_distinct(list(map(str, X.columns)))
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("a lazy frame holds no rows yet; call .collect() on it")
    if isinstance(frame, nw.DataFrame):
        return _of_frame(X, frame.columns, len(frame))
    return None


def cells_of(name: str, values: Any) -> Cells | None:
    """None if it is no series."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _of_series(name, series) if isinstance(series, nw.Series) else None


def _of_frame(native: Any, keys: list[Any], n_rows: int) -> Table:
    named = list(keys) != list(range(len(keys)))
    names = tuple(map(str, keys)) if named else default_names(len(keys))
    frame = cache(lambda: nw.from_native(native, eager_only=True))

    def column(number: int) -> Cells:
        return _of_series(names[number], frame().get_column(keys[number]))

    return Table(names, n_rows, column, named)


def _of_pandas(frame: Any) -> Table:
    keys = np.asarray(frame.columns, object).tolist()  # quicker than the index's own tolist
    check_distinct(list(map(str, keys)))
    # All columns at once take less time than picking out one does.
    columns = cache(lambda: frame.to_numpy(object).T.tolist())
    table = _of_frame(frame, keys, len(frame))
    return replace(table, as_list=lambda number: columns()[number])


def _of_polars(frame: Any) -> Table:
    def as_list(number: int) -> list[Any] | None:
        series = frame.to_series(number)
        dtype = series.dtype
        return None if dtype.is_temporal() or dtype.is_nested() else series.to_list()

    return replace(_of_frame(frame, frame.columns, len(frame)), as_list=as_list)


def _of_series(name: str, series: nw.Series) -> Cells:
    if series.implementation.is_polars():
        series = series.alias("")  # it would take a name such as ^a$ for a pattern
    cells = _values_of(name, series)
    declared = _declared_by(series) if cells.categorical else None
    if declared is None:
        return cells
    categories = of_vector(name, np.asarray(declared)).values
    return cells._replace(categories=categories, is_ordered=nw.is_ordered_categorical(series))


def _declared_by(category: nw.Series) -> Any:
    """Narwhals gives only those that occur. Polars shares a Categorical's among all columns."""
    native = category.to_native()
    if category.implementation.is_pyarrow():
        return native.combine_chunks().dictionary.drop_null()
    is_shared = category.implementation.is_polars() and category.dtype == nw.Categorical
    return None if is_shared else getattr(native.dtype, "categories", None)


def _values_of(name: str, series: nw.Series) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(
            f"column {name!r} holds {dtype} values; each cell must be one string, number or date"
        )
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        ahead = series.dt.replace_time_zone(None).to_numpy() - utc
        minutes = np.unique(ahead[~np.isnat(ahead)]) // np.timedelta64(1, "m")
        return of_vector(name, utc)._replace(offsets=tuple(minutes.tolist()))
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    coded = _coded_text(series) if is_categorical or dtype == nw.String else None
    if coded:
        found, index = coded
        values = np.append(found, np.array(None))[index]
        return Cells(name, values, index < 0, is_categorical, coded)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # Converting with the missing values in would round the others to floats.
        filled = series.fill_null(0 if dtype.is_integer() else False)
        missing = np.asarray(series.is_null().to_numpy(), bool)
        return of_vector(name, filled.to_numpy())._replace(missing=missing)
    return of_vector(name, series.to_numpy())._replace(categorical=is_categorical)


def _coded_text(series: nw.Series) -> Coded | None:
    """Dataframes find the distinct strings in a column many times faster than Python can."""
    if series.implementation.is_pandas():
        index, found = series.to_native().factorize()
    elif series.implementation.is_polars():
        native = series.to_native().cast(str)
        found = native.unique().drop_nulls()
        places = native.cast(sys.modules["polars"].Enum(found)).to_physical()
        index = places.cast(int).fill_null(-1).to_numpy()
    else:
        found = series.drop_nulls().unique().cast(nw.String)
        if not len(found):
            return None
        text = series.cast(nw.String)
        places = text.replace_strict(found.to_list(), range(len(found)), return_dtype=nw.Int32)
        index = places.fill_null(-1).to_numpy()
    found = np.asarray(found.to_numpy(), object)
    is_all_text = set(map(type, found)) == {str}
    return (found, index) if is_all_text else None
