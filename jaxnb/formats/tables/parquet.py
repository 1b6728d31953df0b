"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from json import JSONDecodeError
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError

from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.tables.parquet_size import Part, check_size
from jaxnb.formats.tables.parquet_types import as_noted, filled_in, later_casts, opened, schema_of
from jaxnb.formats.tables.rows import rechunked
from jaxnb.table.limits import check_columns

_ROWS_AT_ONCE = 2**16
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")  # an index without a name
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DAMAGE = (
    pa.ArrowException,
    PolarsError,
    PanicException,
    JSONDecodeError,
    UnicodeDecodeError,
    OSError,
    LookupError,
)


def parquet_chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    origin.form = "Parquet"
    try:
        yield from _chunks(file, origin)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{origin.source} cannot be read as Parquet ({cause})") from None


def _chunks(file: Part, origin: Origin) -> Iterator[pl.DataFrame]:
    parts, partitions = _parts_in(file) if isinstance(file, Path) else ([file], pl.DataFrame())
    schemas = [schema_of(part, origin.findings.offsets) for part in parts]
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
    check_size(parts, set(names), origin)

    wanted = set(names) - set(partitions.columns)
    stored = pa.schema(one for one in schema if one.name in wanted)
    casts = later_casts(parts[0], stored)
    frames = _frames(parts, stored, partitions, min(origin.rows or _ROWS_AT_ONCE, _ROWS_AT_ONCE))
    for number, frame in enumerate(rechunked(frames, origin.rows)):
        row = number * (origin.rows or 0) + pl.int_range(len(frame), eager=True)
        counts = ((one["start"] + one["step"] * row).alias(name) for name, one in ranges.items())
        frame = frame.with_columns(counts)
        columns = (_without(one, origin.reading.na) for one in frame.cast(casts)[names])
        yield pl.DataFrame([as_noted(one, notes, origin.source) for one in columns])


def _names(stored: list[str], noted: list[str], ranges: list[str], origin: Origin) -> list[str]:
    """The columns that folders stand for come last, unless pandas has noted where they were."""
    names = noted if sorted(noted) == sorted(stored) else stored
    kept = [name for name in names if name in origin.expected or not _ROW_NUMBERS.fullmatch(name)]
    if len(kept) < len(names):
        origin.remarks.append("Skipped the index of the frame that was saved.")
    return origin.selected([*kept, *ranges])


def _frames(
    parts: Sequence[Part], stored: pa.Schema, folders: pl.DataFrame, batch_size: int
) -> Iterator[pl.DataFrame]:
    """The first is empty. `folders` has a row for each part, or no columns."""
    yield pl.DataFrame([*pl.DataFrame(stored.empty_table()), *folders.clear()])
    for number, part in enumerate(parts):
        file = opened(part)
        own = dict(zip(filled_in(file.schema_arrow.names), file.schema_arrow.names, strict=True))
        if lacking := [name for name in stored.names if name not in own]:
            raise LookupError(f"{part} lacks the column {lacking[0]!r} of other parts")
        columns = [own[name] for name in stored.names]
        for batch in file.iter_batches(batch_size, columns=columns):
            frame = pl.DataFrame(batch.select(columns).rename_columns(stored.names).cast(stored))
            of_folders = (one.new_from_index(number, len(batch)) for one in folders)
            yield pl.DataFrame([*frame, *of_folders])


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


def _without(column: pl.Series, na: Sequence[str]) -> pl.Series:
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not na or not (is_text or column.dtype.is_numeric()):
        return column
    values = column.alias("").cast(pl.String) if is_text else column.alias("")
    markers = pl.Series(na).cast(values.dtype, strict=False).drop_nulls()
    return column.clear(len(column)).zip_with(values.is_in(markers.to_list()), column)
