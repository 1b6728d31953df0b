"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from jaxnb.formats.expansion import PARQUET, PIECE, Allowance
from jaxnb.formats.tables.dates import utc_offsets
from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.tables.pandas_notes import ROW_NUMBERS, as_noted
from jaxnb.formats.tables.parquet_size import Part, expanded_sizes
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.rows import rechunked
from jaxnb.formats.text import size_of
from jaxnb.table.limits import check_columns

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ODD_OFFSET = re.compile(r"[+-]\d\d:(?!00)\d\d")  # polars has no zone for it
# In nanoseconds, Spark's timestamps would wrap around after the year 2262.
_opened = partial(parquet.ParquetFile, coerce_int96_timestamp_unit="us")


def parquet_chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    origin.form = "Parquet"
    try:
        yield from _chunks(file, origin)
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, LookupError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{origin.source} cannot be read as Parquet ({cause})") from None


def _chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    parts, partitions = _parts_in(file) if isinstance(file, Path) else ([file], pl.DataFrame())
    schemas = [_opened(part).schema_arrow for part in parts]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    check_columns(len(schema), origin.source)
    pandas = schema.pandas_metadata or {}
    notes = {one["field_name"]: one for one in pandas.get("columns", [])}
    index = pandas.get("index_columns", [])
    # An index that counts evenly is noted, and not stored.
    counted = (one for one in index if isinstance(one, dict) and one["name"] and len(parts) == 1)
    ranges = {str(one["name"]): one for one in counted if str(one["name"]) not in schema.names}
    origin.roles = {name: "ignored" for name in [*index, *ranges] if isinstance(name, str)}
    partitions = partitions.drop(pl.selectors.by_name(schema.names, require_all=False))
    names = _names([*schema.names, *partitions.columns], list(notes), list(ranges), origin)
    _check_size(parts, len(names), origin)

    wanted = set(names)
    stored = pa.schema(_in_a_known_zone(one, origin) for one in schema if one.name in wanted)
    orders = _orders(parts[0], stored)
    for number, frame in enumerate(rechunked(_frames(parts, stored, partitions), origin.rows)):
        row = number * (origin.rows or 0) + pl.int_range(len(frame), eager=True)
        counts = ((one["start"] + one["step"] * row).alias(name) for name, one in ranges.items())
        frame = frame.with_columns(counts)
        columns = (_plain(one, origin.reading) for one in frame.cast(orders)[names])
        yield pl.DataFrame([as_noted(one, notes, origin.source) for one in columns])


def _names(stored: list[str], noted: list[str], ranges: list[str], origin: Origin) -> list[str]:
    """The columns that folders stand for come last, unless pandas has noted where they were."""
    names = noted if sorted(noted) == sorted(stored) else stored
    kept = [name for name in names if name in origin.expected or not ROW_NUMBERS.fullmatch(name)]
    if len(kept) < len(names):
        origin.remarks.append("Skipped the index of the frame that was saved.")
    return origin.selected([*kept, *ranges])


def _check_size(parts: Sequence[Part], n_columns: int, origin: Origin) -> None:
    size = sum(part.stat().st_size if isinstance(part, Path) else size_of(part) for part in parts)
    n_rows = sum(_opened(part).metadata.num_rows for part in parts)
    problem = f"{origin.source} has {n_rows:,} rows of {n_columns:,} columns"
    n_cells = min(n_rows, origin.rows or n_rows) * n_columns
    Allowance(PARQUET, size).spend([PIECE * n_cells], problem, "read it in chunks")
    allowance = Allowance(PARQUET, size)
    problem = f"the texts and lists in {origin.source} expand to too much"
    for part in parts:
        allowance.spend(expanded_sizes(part, allowance.left), problem, "leave out the longest")


def _frames(
    parts: Sequence[Part], stored: pa.Schema, folders: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """The first is empty. `folders` has a row for each part, or no columns."""
    yield pl.DataFrame(stored.empty_table()).hstack(folders.clear())
    for number, part in enumerate(parts):
        with _opened(part) as file:
            for batch in file.iter_batches(columns=stored.names):
                frame = pl.DataFrame(batch.select(stored.names).cast(stored))
                yield frame.hstack([one.new_from_index(number, len(batch)) for one in folders])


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


def _in_a_known_zone(field: pa.Field, origin: Origin) -> pa.Field:
    """Timestamps with an offset such as +05:30 come in UTC, and the offset is noted."""
    if not (pa.types.is_timestamp(field.type) and _ODD_OFFSET.fullmatch(field.type.tz or "")):
        return field
    origin.findings.offsets[field.name] = utc_offsets(pl.Series([field.type.tz]))
    return field.with_type(pa.timestamp(field.type.unit, "UTC"))


def _orders(part: Part, stored: pa.Schema) -> pl.Schema:
    """Polars takes from Arrow the order of only those categories that it wrote itself."""
    dtypes = pl.DataFrame(stored.empty_table()).schema
    names = [one.name for one in stored if dtypes[one.name] == pl.Categorical and one.type.ordered]
    table = _opened(part).read(names)
    levels = (table[name].combine_chunks().dictionary.to_pylist() for name in names)
    return pl.Schema(zip(names, map(pl.Enum, levels), strict=True))


def _plain(column: pl.Series, reading: Reading) -> pl.Series:
    """With floats for decimal fractions, and null for the words of `na`."""
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale:
        column = column.cast(pl.Float64)
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not reading.na or not (is_text or column.dtype.is_numeric()):
        return column
    values = column.cast(pl.String) if is_text else column
    markers = pl.Series(reading.na).cast(values.dtype, strict=False).drop_nulls()
    return pl.select(pl.when(~values.is_in(markers.to_list())).then(column)).to_series()
