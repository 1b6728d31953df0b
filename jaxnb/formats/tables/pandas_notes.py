"""What pandas notes in a Parquet file: its index, and the types that only pandas has."""

import re
from typing import Any

import polars as pl

ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")  # an index without a name
_PERIOD = re.compile(r"period\[\d*(\w+)(?:-(\w+))?\]")
_INTERVAL = re.compile(r"interval\[.*?(?:, (left|right|both|neither))?\]")
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}
# Pandas numbers its periods from 1970. These are polars' names for their lengths.
_LENGTHS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m"}
_LENGTHS |= {unit: unit for unit in ("s", "ms", "us")}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# Where period 0 starts, by the month that ends a year or the day that ends a week.
_SHIFTS = {month: f"{number - 12}mo" for number, month in enumerate(_MONTHS, 1)}
_SHIFTS |= {day: f"{number - 10}d" for number, day in enumerate(_DAYS)}


def as_noted(column: pl.Series, notes: dict[str, Any], source: str) -> pl.Series:
    """A period as its start, an interval as its text, and any other extension as it is stored."""
    note = notes.get(column.name, {})
    pandas_type = note.get("numpy_type", "")
    if hasattr(column.dtype, "ext_storage"):
        column = column.ext.storage()
    if period := _PERIOD.fullmatch(pandas_type):
        if period[1] not in _LENGTHS:
            raise ValueError(
                f"{source}: column {column.name!r} is a {pandas_type}; save it as timestamps"
            )
        since = column.cast(pl.String) + _LENGTHS[period[1]]
        start = pl.datetime(1970, 1, 1).dt.offset_by(_SHIFTS.get(period[2], "0d"))
        start = start.dt.offset_by(pl.lit(since))
        return pl.select(start).to_series().alias(column.name)
    if interval := _INTERVAL.fullmatch(pandas_type):
        opening, closing = tuple(_BRACKETS[interval[1] or "right"])
        left, right = (end.cast(pl.String) for end in column.struct.unnest())
        return (opening + left + ", " + right + closing).alias(column.name)
    # Only the note tells a category of numbers. Ordered ones go by their size.
    is_category = note.get("pandas_type") == "categorical" and not note["metadata"]["ordered"]
    if is_category and not (column.dtype.is_temporal() or column.dtype.is_nested()):
        return column.cast(pl.String).cast(pl.Categorical)
    return column
