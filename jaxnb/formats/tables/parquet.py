"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.expansion import PARQUET, PIECE
from jaxnb.formats.tables.dates import utc_offsets
from jaxnb.formats.tables.pandas_types import as_polars_type
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.text import size_of
from jaxnb.table.limits import check_columns

_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")  # an index without a name
_PART = "__jaxnb_part__"  # the column of each row's file
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Polars refuses an offset from UTC that is not a whole number of hours.
_ODD_OFFSET = re.compile(rb"[+-]\d\d:(?!00)\d\d\0")


def parquet_frames(
    file: IO[bytes] | Path,
    source: str,
    reading: Reading,
    selected: Callable[[pl.DataFrame], pl.DataFrame],
    expected: Sequence[str],
    rows: int | None,
    offsets: dict[str, list[int]],
) -> Iterator[tuple[pl.DataFrame, list[str], dict[str, str]]]:
    """Each with remarks, and with roles as in Origin.

    Timestamps with a fixed offset come in UTC, and that offset is noted in `offsets`.
    """
    with _errors_named(source):
        parts, size = _parts_of(file)
        notes = json.loads(pl.read_parquet_metadata(parts[0]).get("pandas", "{}"))
        columns = notes.get("columns", [])
        scan = _scan_of(parts, file if isinstance(file, Path) else None, source, offsets)
        index = notes.get("index_columns", [])
        for span in (
            one for one in index if isinstance(one, dict) and one["name"] and len(parts) == 1
        ):
            numbers = span["start"] + span["step"] * pl.int_range(pl.len())  # it is not stored
            if str(span["name"]) not in scan.collect_schema():
                scan = scan.with_columns(numbers.alias(str(span["name"])))
                index = [*index, str(span["name"])]
        names = scan.collect_schema().names()
        check_columns(len(names), source)
        # The columns that folders stand for come last, unless pandas has noted where they were.
        noted = [one["field_name"] for one in columns]
        names = noted if sorted(noted) == sorted(names) else names
        row_numbers = [
            name for name in names if _ROW_NUMBERS.fullmatch(name) and name not in expected
        ]
        scan = scan.select(pl.selectors.by_name([one for one in names if one not in row_numbers]))
        scan = scan.select(pl.selectors.by_name(selected(scan.clear().collect()).columns))
        n_rows = scan.select(pl.len()).collect().item()
        schema = scan.collect_schema()
        categories = _categories(parts[0], columns, schema, source, reading)
        pandas_types = {one["field_name"]: one["numpy_type"] for one in columns}
    problem = f"{source} has {n_rows:,} rows of {len(schema):,} columns"
    PARQUET.check(
        PIECE * min(n_rows, rows or n_rows) * len(schema), size, problem, "read it in chunks"
    )
    remarks = ["Skipped the index of the frame that was saved."] * bool(row_numbers)
    roles = {name: "ignored" for name in index if isinstance(name, str)}
    end = max(n_rows, 1)  # a table without rows is still one chunk
    for start in range(0, end, rows or end):
        with _errors_named(source):
            frame = scan.slice(start, rows).collect()
            typed = [as_polars_type(one, pandas_types.get(one.name), source) for one in frame]
            typed = [_declared(_plain(one, reading), categories.get(one.name)) for one in typed]
        yield pl.DataFrame(typed), remarks, roles


def _parts_of(file: IO[bytes] | Path) -> tuple[list[Any], int]:
    """Each as a path or as its bytes; and the size of them all."""
    if not isinstance(file, Path):
        # Polars moves an open file's position unseen, so it gets the path, if there is one.
        size = size_of(file)
        is_on_disk = hasattr(file, "raw") and isinstance(file.name, str)
        return [Path(file.name).absolute() if is_on_disk else file.read()], size
    parts = sorted(
        filter(partial(_is_part, file.absolute()), file.absolute().rglob("*")),
        key=_in_natural_order,
    )
    if not parts:
        raise ValueError(f"{file} is a directory, and not one of Parquet parts; name a file in it")
    return parts, sum(part.stat().st_size for part in parts)


def _scan_of(
    parts: list[Any], folder: Path | None, source: str, offsets: dict[str, list[int]]
) -> pl.LazyFrame:
    arrow_schema = base64.b64decode(pl.read_parquet_metadata(parts[0]).get("ARROW:schema", ""))
    if _ODD_OFFSET.search(arrow_schema):
        scans = [_read_by_pyarrow(part, source, offsets) for part in parts]
        scan = pl.concat(scans, how="diagonal")
    else:
        wider = pl.ScanCastOptions(integer_cast="upcast", float_cast="upcast")
        scan = pl.scan_parquet(
            parts if folder else parts[0],
            glob=False,
            hive_partitioning=False,
            cast_options=wider,
            include_file_paths=_PART,
        )
    paths = list(map(str, parts)) if folder else []
    of_folders = _partitions(parts, folder) if folder else pl.DataFrame()
    columns = (pl.col(_PART).replace_strict(paths, one).alias(one.name) for one in of_folders)
    return scan.with_columns(columns).drop(_PART)


def _partitions(parts: list[Path], folder: Path) -> pl.DataFrame:
    """A row for each part, from folders such as `year=2024`."""
    pairs = [
        [name.partition("=") for name in part.relative_to(folder.absolute()).parts[:-1]]
        for part in parts
    ]
    rows = [{unquote(key): unquote(value) for key, sign, value in one if sign} for one in pairs]
    texts = pl.DataFrame(rows, infer_schema_length=None) if any(rows) else pl.DataFrame()
    return pl.DataFrame([_typed_if_lossless(one.replace(_NO_PARTITION, None)) for one in texts])


def _typed_if_lossless(texts: pl.Series) -> pl.Series:
    """No program writes a number as 1.10 or 007, so those are text."""
    if texts.str.contains("^(?i)(true|false)$").all():
        return texts.str.to_lowercase() == "true"
    readings = [
        texts.str.to_date("%F", strict=False),
        *(texts.str.to_datetime(form, strict=False) for form in ("%F %T%.f", "%F %T%.f%#z")),
    ]
    if not texts.str.contains(r"^0\d|\.\d+0$").any():
        readings += [texts.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    is_lossless = (
        one.count() == texts.count() and one.n_unique() == texts.n_unique() for one in readings
    )
    return next(compress(readings, is_lossless), texts)


def _is_part(folder: Path, path: Path) -> bool:
    """Spark leaves _SUCCESS and checksums beside the parts, and people their notes."""
    if any(name.startswith((".", "_")) for name in path.relative_to(folder).parts) or path.is_dir():
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def _in_natural_order(path: Path) -> str:
    """So that part 2 comes before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _read_by_pyarrow(part: Any, source: str, offsets: dict[str, list[int]]) -> pl.LazyFrame:
    """With the timestamps that have an offset in UTC, and those offsets noted."""
    if not find_spec("pyarrow"):
        raise ValueError(f"{source}: an offset such as +05:30 can be read only with pyarrow")
    from pyarrow import timestamp

    file = _for_pyarrow(part)
    schema = file.schema_arrow
    size = len(part) if isinstance(part, bytes) else part.stat().st_size
    problem = f"{source} has {file.metadata.num_rows:,} rows"
    PARQUET.check(
        PIECE * file.metadata.num_rows * len(schema), size, problem, "save its times in UTC"
    )
    for number, field in enumerate(schema):
        zone = getattr(field.type, "tz", None) or ""
        if zone.startswith(("+", "-")):
            offsets[field.name] = utc_offsets(pl.Series([zone]))
            schema = schema.set(number, field.with_type(timestamp(field.type.unit, "UTC")))
    path = pl.lit(str(part) if isinstance(part, Path) else "").alias(_PART)
    return pl.DataFrame(file.read().cast(schema)).lazy().with_columns(path)


def _for_pyarrow(part: Any) -> Any:
    from pyarrow import BufferReader, parquet

    return parquet.ParquetFile(BufferReader(part) if isinstance(part, bytes) else part)


def _categories(
    part: Any, notes: list[dict[str, Any]], schema: pl.Schema, source: str, reading: Reading
) -> dict[str, Any]:
    """Polars reads neither a category of numbers, which only pandas' note tells, nor an order."""
    noted = {
        one["field_name"]: one["metadata"]["ordered"]
        for one in notes
        if one["pandas_type"] == "categorical"
    }
    types: dict[str, Any] = {
        name: pl.Categorical for name, is_ordered in noted.items() if not is_ordered
    }
    of_text = [name for name, dtype in schema.items() if dtype == pl.Categorical]
    undecided = [name for name in of_text if name not in (*types, *reading.categorical)]
    if undecided and find_spec("pyarrow"):
        return types | _ordered_among(undecided, part)
    if ordered := [name for name in undecided if name in noted]:
        raise ValueError(
            f"{source}: the order of the category {ordered[0]!r} can be read only with pyarrow; "
            f"install that, or give {spelt('categorical', ordered)} to do without the order"
        )
    return types


def _ordered_among(names: list[str], part: Any) -> dict[str, pl.Enum]:
    file = _for_pyarrow(part)
    ordered = [name for name in names if file.schema_arrow.field(name).type.ordered]
    table = file.read(ordered)
    return {name: pl.Enum(table[name].combine_chunks().dictionary.to_pylist()) for name in ordered}


def _declared(column: pl.Series, dtype: Any) -> pl.Series:
    if dtype is None or column.dtype.is_temporal() or column.dtype.is_nested():
        return column
    return column.cast(pl.String).cast(dtype)


def _plain(column: pl.Series, reading: Reading) -> pl.Series:
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale:
        column = column.cast(pl.Float64)
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not reading.na or not (is_text or column.dtype.is_numeric()):
        return column
    if is_text:
        column = column.cast(pl.String)
    markers = pl.Series(reading.na).cast(column.dtype, strict=False).drop_nulls()
    is_missing = column.is_in(markers.to_list())
    return column.scatter(is_missing.arg_true(), None)


@contextmanager
def _errors_named(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, LookupError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{source} cannot be read as Parquet ({cause})") from None
