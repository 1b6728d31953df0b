"""Reading a table from a CSV file."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

import polars as pl

from jaxnb.core.checks import listed
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.schema import Schema


def read_table(path: str | PathLike[str]) -> pl.DataFrame:
    """Read a UTF-8 CSV file with a header. An empty cell is a hole.

    A column holds integers, numbers or ISO dates if every cell in it does, and text otherwise.
    """
    return _read(path, text=())


def read_for(schema: Schema, path: str | PathLike[str]) -> pl.DataFrame:
    """Read a table to predict on: a column that held text in training stays text, whatever it looks like now."""
    nominal = [column for column in schema.columns if isinstance(column, NominalColumn)]
    return _read(path, text=[column.name for column in nominal if any(isinstance(v, str) for v in column.levels)])


def _read(path: str | PathLike[str], text: Collection[str]) -> pl.DataFrame:
    content = Path(path).read_bytes()
    try:
        cells = pl.read_csv(content, has_header=False, infer_schema=False, null_values="")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path} cannot be read as CSV: {str(error).splitlines()[0]}") from None
    names = [name or f"column {number}" for number, name in enumerate(cells.row(0), 1)]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{path} has more than one column called {listed(repeated)}")
    columns = [column.alias(name) for name, column in zip(names, cells.slice(1), strict=True)]
    return pl.DataFrame([column if column.name in text else _typed(column) for column in columns])


def _typed(column: pl.Series) -> pl.Series:
    if column.str.contains(r"^0\d+$").any():  # codes, such as postcodes
        return column
    for dtype in (pl.Int64, pl.UInt64, pl.Float64):
        if (numbers := column.cast(dtype, strict=False)).null_count() == column.null_count():
            return numbers
    if column.str.contains(r"^\d{4}-\d\d-\d\d").all():
        try:
            return column.str.to_datetime(time_unit="ns" if column.str.contains(r"\.\d{7}").any() else "us")
        except pl.exceptions.PolarsError:
            pass
    return column
