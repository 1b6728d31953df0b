"""From the types that Parquet stores, and that pandas notes there, to those of polars."""

import re
from base64 import b64decode
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from jaxnb.formats.tables.dates import utc_offsets
from jaxnb.formats.tables.parquet_size import Part

# In nanoseconds, Spark's timestamps would wrap around after the year 2262.
opened = partial(parquet.ParquetFile, coerce_int96_timestamp_unit="us")

_DECIMAL = {b"stored as": b"decimal"}
_ODD_OFFSET = re.compile(r"[+-]\d\d:(?!00)\d\d")  # polars has no zone for it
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


def schema_of(part: Part, offsets: dict[str, list[int]]) -> pa.Schema:
    """With names and types that polars can hold. An offset that it lacks goes to `offsets`."""
    file = opened(part)
    schema = file.schema_arrow
    # Spark's form of timestamps has no zone, so it is taken from what the writer noted.
    noted = (file.metadata.metadata or {}).get(b"ARROW:schema")
    meant = pa.ipc.read_schema(pa.py_buffer(b64decode(noted))) if noted else schema
    fields = []
    for name, field, as_meant in zip(filled_in(schema.names), schema, meant, strict=True):
        dtype = getattr(field.type, "storage_type", field.type)
        if zone := getattr(as_meant.type, "tz", None):
            if _ODD_OFFSET.fullmatch(zone):
                offsets[name] = utc_offsets(pl.Series([zone]))
            dtype = pa.timestamp(dtype.unit, "UTC" if name in offsets else zone)
        if getattr(dtype, "scale", 0):  # by way of text, since Arrow's own cast misrounds
            fields.append(pa.field(name, pa.string(), metadata=_DECIMAL))
        else:
            fields.append(field.with_name(name).with_type(dtype))
    return pa.schema(fields, schema.metadata)


def filled_in(names: list[str]) -> list[str]:
    return [name or f"column_{number}" for number, name in enumerate(names)]


def later_casts(part: Part, stored: pa.Schema) -> pl.Schema:
    """Of decimals; and of ordered categories, whose order polars takes only from its own files."""
    dtypes = pl.DataFrame(stored.empty_table()).schema
    names = [one.name for one in stored if dtypes[one.name] == pl.Categorical and one.type.ordered]
    table = opened(part).read(names)
    orders = {name: pl.Enum(table[name].combine_chunks().dictionary.to_pylist()) for name in names}
    decimals = {one.name: pl.Float64() for one in stored if one.metadata == _DECIMAL}
    return pl.Schema(orders | decimals)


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
