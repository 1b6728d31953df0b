"""The types that only pandas has, as it stores them in Parquet: periods and intervals."""

import re

import polars as pl

_PERIOD = re.compile(r"period\[(\w+)(?:-DEC)?\]")
_INTERVAL = re.compile(r"interval\[.*?(?:, (left|right|both|neither))?\]")
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}
# Pandas numbers its periods from 1970. These are polars' names for their lengths.
_LENGTHS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "D": "d", "h": "h", "min": "m", "s": "s"}


def as_polars_type(column: pl.Series, pandas_type: str | None) -> pl.Series:
    """A period as its start, an interval as its text, and any other extension as it is stored."""
    if hasattr(column.dtype, "ext_storage"):
        column = column.ext.storage()
    if (period := _PERIOD.fullmatch(pandas_type or "")) and period[1] in _LENGTHS:
        since = column.cast(pl.String) + _LENGTHS[period[1]]
        start = pl.datetime(1970, 1, 1).dt.offset_by(pl.lit(since))
        return pl.select(start).to_series().alias(column.name)
    if interval := _INTERVAL.fullmatch(pandas_type or ""):
        opening, closing = tuple(_BRACKETS[interval[1] or "right"])
        left, right = (end.cast(pl.String) for end in column.struct.unnest())
        return (opening + left + ", " + right + closing).alias(column.name)
    return column
