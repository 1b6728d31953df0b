"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from json import JSONDecodeError
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
from pyarrow import parquet

from jaxnb.formats.expansion import PARQUET, PIECE, Allowance
from jaxnb.formats.tables.dates import utc_offsets
from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.tables.pandas_notes import ROW_NUMBERS, as_noted
from jaxnb.formats.tables.parquet_size import Part, expanded_sizes
from jaxnb.formats.tables.rows import rechunked
from jaxnb.formats.text import size_of
from jaxnb.table.limits import check_columns

_ROWS_AT_ONCE = 2**16
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ODD_OFFSET = re.compile(r"[+-]\d\d:(?!00)\d\d")  # polars has no zone for it
_DAMAGE = (pa.ArrowException, PolarsError, PanicException, JSONDecodeError, OSError, LookupError)
# In nanoseconds, Spark's timestamps would wrap around after the year 2262.
_opened = partial(parquet.ParquetFile, coerce_int96_timestamp_unit="us")


def parquet_chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    origin.form = "Parquet"
    try:
        yield from _chunks(file, origin)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{origin.source} cannot be read as Parquet ({cause})") from None


def _chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    parts, partitions = _parts_in(file) if isinstance(file, Path) else ([file], pl.DataFrame())
    schemas = [_schema_of(part, origin) for part in parts]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    check_columns(len(schema), origin.source)
    pandas = schema.pandas_metadata or {}
    notes = {one["field_name"]: one for one in pandas.get("columns", [])}
    index = pandas.get("index_columns", [])
    # An index that counts evenly is noted, and not stored.
    counted = (one for one in index if isinstance(one, dict) and one["name"] and len(parts) == 1)
    ranges = {str(one["name"]): one for one in counted if str(one["name"]) not in schema.names}
    origin.roles = {name: "ignored" for name in [*index, *ranges] if isinstance(name, str)}
    in_files = list(dict.fromkeys([*schema.names, *partitions.columns]))
    names = _names(in_files, list(notes), list(ranges), origin)
    _check_size(parts, set(names), origin)

    wanted = set(names) - set(partitions.columns)
    stored = pa.schema(one for one in schema if one.name in wanted)
    orders = _orders(parts[0], stored)
    frames = _frames(parts, stored, partitions, min(origin.rows or _ROWS_AT_ONCE, _ROWS_AT_ONCE))
    for number, frame in enumerate(rechunked(frames, origin.rows)):
        row = number * (origin.rows or 0) + pl.int_range(len(frame), eager=True)
        counts = ((one["start"] + one["step"] * row).alias(name) for name, one in ranges.items())
        frame = frame.with_columns(counts)
        columns = (_without(one, origin.reading.na) for one in frame.cast(orders)[names])
        yield pl.DataFrame([as_noted(one, notes, origin.source) for one in columns])


def _names(stored: list[str], noted: list[str], ranges: list[str], origin: Origin) -> list[str]:
    """The columns that folders stand for come last, unless pandas has noted where they were."""
    names = noted if sorted(noted) == sorted(stored) else stored
    kept = [name for name in names if name in origin.expected or not ROW_NUMBERS.fullmatch(name)]
    if len(kept) < len(names):
        origin.remarks.append("Skipped the index of the frame that was saved.")
    return origin.selected([*kept, *ranges])


def _check_size(parts: Sequence[Part], names: set[str], origin: Origin) -> None:
    """A chunk is charged its share of the whole."""
    size = sum(part.stat().st_size if isinstance(part, Path) else size_of(part) for part in parts)
    n_rows = sum(_opened(part).metadata.num_rows for part in parts)
    share = origin.rows / n_rows if origin.rows and origin.rows < n_rows else 1
    problem = f"{origin.source} has {n_rows:,} rows of {len(names):,} columns"
    for_cells = int(share * PIECE * n_rows * len(names))
    Allowance(PARQUET, size).spend([for_cells], problem, "read it in chunks")
    allowance = Allowance(PARQUET, size)
    for part in parts:
        for name, n_bytes in expanded_sizes(part, names, allowance.left):
            problem = f"{origin.source}: column {name!r} expands to too much"
            allowance.spend(
                [int(share * n_bytes)], problem, "read it in chunks, or save it without"
            )


def _frames(
    parts: Sequence[Part], stored: pa.Schema, folders: pl.DataFrame, batch_size: int
) -> Iterator[pl.DataFrame]:
    """The first is empty. `folders` has a row for each part, or no columns."""
    yield pl.DataFrame([*pl.DataFrame(stored.empty_table()), *folders.clear()])
    for number, part in enumerate(parts):
        file = _opened(part)
        own = dict(zip(_filled_in(file.schema_arrow.names), file.schema_arrow.names, strict=True))
        if lacking := [name for name in stored.names if name not in own]:
            raise LookupError(f"{part} lacks the column {lacking[0]!r} of other parts")
        columns = [own[name] for name in stored.names]
        for batch in file.iter_batches(batch_size, columns=columns):
            frame = pl.DataFrame(batch.select(columns).rename_columns(stored.names).cast(stored))
            yield pl.DataFrame(
                [*frame, *(one.new_from_index(number, len(batch)) for one in folders)]
            )


def _parts_in(folder: Path) -> tuple[Sequence[Part], pl.DataFrame]:
    """And a row for each, from folders such as `year=2024`. Part 2 comes before part 10."""
    paths = [path for path in folder.rglob("*") if _is_part(folder, path)]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    if not paths:
        raise ValueError(f"{folder} is a directory without Parquet parts; name a file in it")
    pairs = (re.findall("([^/=]*)=([^/]*)/", one.relative_to(folder).as_posix()) for one in paths)
    rows = [{unquote(key): unquote(value) for key, value in one} for one in pairs]
    texts = pl.DataFrame(rows if any(rows) else None, infer_schema_length=None)
    return paths, pl.DataFrame([_lossless(one.replace(_NO_PARTITION, None)) for one in texts])


def _is_part(folder: Path, path: Path) -> bool:
    """Spark leaves _SUCCESS and checksums beside the parts, and people their notes."""
    if any(name.startswith((".", "_")) for name in path.relative_to(folder).parts) or path.is_dir():
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def _lossless(texts: pl.Series) -> pl.Series:
    """In a type that loses nothing. No program writes a number as 1.10 or 007: those are text."""
    if texts.str.contains("^(?i)(true|false)$").all():
        return texts.str.to_lowercase() == "true"
    readings = [
        texts.str.to_date("%F", strict=False),
        *(texts.str.to_datetime(form, strict=False) for form in ("%F %T%.f", "%F %T%.f%#z")),
    ]
    if not texts.str.contains(r"^0\d|\.\d+0$").any():
        readings += [texts.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    fit = (one.count() == texts.count() and one.n_unique() == texts.n_unique() for one in readings)
    return next(compress(readings, fit), texts)


def _schema_of(part: Part, origin: Origin) -> pa.Schema:
    """With names and types that polars can hold."""
    file = _opened(part)
    schema = file.schema_arrow
    # Spark's form of timestamps has no zone, so it is taken from what the writer noted.
    noted = (file.metadata.metadata or {}).get(b"ARROW:schema")
    meant = pa.ipc.read_schema(pa.py_buffer(b64decode(noted))) if noted else schema
    fields = []
    for name, field, as_meant in zip(_filled_in(schema.names), schema, meant, strict=True):
        dtype = getattr(field.type, "storage_type", field.type)
        if pa.types.is_decimal(dtype) and dtype.scale:
            dtype = pa.float64()
        if zone := getattr(as_meant.type, "tz", None):
            if _ODD_OFFSET.fullmatch(zone):
                origin.findings.offsets[name] = utc_offsets(pl.Series([zone]))
                zone = "UTC"
            dtype = pa.timestamp(dtype.unit, zone)
        fields.append(field.with_name(name).with_type(dtype))
    return pa.schema(fields, schema.metadata)


def _filled_in(names: list[str]) -> list[str]:
    return [name or f"column_{number}" for number, name in enumerate(names)]


def _orders(part: Part, stored: pa.Schema) -> pl.Schema:
    """Polars takes from Arrow the order of only those categories that it wrote itself."""
    dtypes = pl.DataFrame(stored.empty_table()).schema
    names = [one.name for one in stored if dtypes[one.name] == pl.Categorical and one.type.ordered]
    table = _opened(part).read(names)
    levels = (table[name].combine_chunks().dictionary.to_pylist() for name in names)
    return pl.Schema(zip(names, map(pl.Enum, levels), strict=True))


def _without(column: pl.Series, na: Sequence[str]) -> pl.Series:
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not na or not (is_text or column.dtype.is_numeric()):
        return column
    values = column.alias("").cast(pl.String) if is_text else column.alias("")
    markers = pl.Series(na).cast(values.dtype, strict=False).drop_nulls()
    return column.clear(len(column)).zip_with(values.is_in(markers.to_list()), column)
