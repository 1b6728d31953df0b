"""The types that only pandas has, as it stores them in Parquet: periods and intervals."""

import re

import polars as pl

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


def as_polars_type(column: pl.Series, pandas_type: str | None, source: str) -> pl.Series:
    """A period as its start, an interval as its text, and any other extension as it is stored."""
    if hasattr(column.dtype, "ext_storage"):
        column = column.ext.storage()
    if period := _PERIOD.fullmatch(pandas_type or ""):
        if period[1] not in _LENGTHS:
            raise ValueError(
                f"{source}: column {column.name!r} is a {pandas_type}; save it as timestamps"
            )
        since = column.cast(pl.String) + _LENGTHS[period[1]]
        start = pl.datetime(1970, 1, 1).dt.offset_by(_SHIFTS.get(period[2], "0d"))
        start = start.dt.offset_by(pl.lit(since))
        return pl.select(start).to_series().alias(column.name)
    if interval := _INTERVAL.fullmatch(pandas_type or ""):
        opening, closing = tuple(_BRACKETS[interval[1] or "right"])
        left, right = (end.cast(pl.String) for end in column.struct.unnest())
        return (opening + left + ", " + right + closing).alias(column.name)
    return column
