"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.dates import utc_offsets
from jaxnb.formats.tables.pandas_types import as_polars_type
from jaxnb.formats.tables.reading import Reading
from jaxnb.table.limits import check_columns

# Polars refuses an offset from UTC that is not a whole number of hours.
_ODD_OFFSET = re.compile(rb"[+-]\d\d:(?!00)\d\d\0")


def parquet_frames(
    file: IO[bytes] | Path,
    source: str,
    reading: Reading,
    selected: Callable[[pl.DataFrame], pl.DataFrame],
    rows: int | None,
    offsets: dict[str, list[int]],
) -> Iterator[pl.DataFrame]:
    """Timestamps with a fixed offset come in UTC, and that offset is noted in `offsets`."""
    with _errors_named(source):
        scan, first_part = _scan_of(file, source, offsets)
        check_columns(len(scan.collect_schema()), source)
        wanted = selected(scan.clear().collect()).columns
        scan = scan.select(pl.selectors.by_name(wanted))
        n_rows = scan.select(pl.len()).collect().item()
        schema = scan.collect_schema()
        notes = _pandas_notes(first_part)
        categories = _categories(first_part, notes, schema, source, reading)
        pandas_types = {one["field_name"]: one["numpy_type"] for one in notes}
    end = max(n_rows, 1)  # a table without rows is still one chunk
    for start in range(0, end, rows or end):
        with _errors_named(source):
            frame = scan.slice(start, rows).collect()
            columns = [as_polars_type(one, pandas_types.get(one.name)) for one in frame]
            columns = [_plain(one, reading) for one in columns]
            frame = pl.DataFrame([_declared(one, categories.get(one.name)) for one in columns])
        yield frame


def _scan_of(
    file: IO[bytes] | Path, source: str, offsets: dict[str, list[int]]
) -> tuple[pl.LazyFrame, Any]:
    """The rows, and the first part."""
    if not isinstance(file, Path):
        # Polars moves an open file's position unseen, so it gets the path, if there is one.
        is_on_disk = hasattr(file, "raw") and isinstance(file.name, str)
        content = Path(file.name).absolute() if is_on_disk else file.read()
        odd = _scan_with_odd_offsets([content], None, source, offsets)
        return pl.scan_parquet(content, glob=False) if odd is None else odd, content
    parts = sorted(filter(partial(_is_part, file), file.rglob("*")), key=_in_natural_order)
    if not parts:
        raise ValueError(f"{file} is a directory, and not one of Parquet parts; name a file in it")
    scan = _scan_with_odd_offsets(parts, file, source, offsets)
    if scan is None:
        wider = pl.ScanCastOptions(integer_cast="upcast", float_cast="upcast")
        scan = pl.scan_parquet(parts, glob=False, hive_partitioning=True, cast_options=wider)
        of_the_path = {name.partition("=")[0] for name in file.parts if "=" in name}
        stored = pl.scan_parquet(parts[0], glob=False).collect_schema()
        scan = scan.drop(of_the_path - set(stored))
    # The columns that folders stand for come last, unless pandas has noted where they were.
    names = scan.collect_schema().names()
    noted = [one["field_name"] for one in _pandas_notes(parts[0])]
    in_order = noted if sorted(noted) == sorted(names) else names
    return scan.select(pl.selectors.by_name(in_order)), parts[0]


def _pandas_notes(part: Any) -> list[dict[str, Any]]:
    """One for each column, if pandas wrote the file."""
    return json.loads(pl.read_parquet_metadata(part).get("pandas", "{}")).get("columns", [])


def _is_part(folder: Path, path: Path) -> bool:
    """Spark leaves _SUCCESS and checksums beside the parts, and people their notes."""
    if any(name.startswith((".", "_")) for name in path.relative_to(folder).parts) or path.is_dir():
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def _in_natural_order(path: Path) -> str:
    """So that part 2 comes before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _scan_with_odd_offsets(
    parts: list[Any], folder: Path | None, source: str, offsets: dict[str, list[int]]
) -> pl.LazyFrame | None:
    """With those timestamps in UTC, and their offsets noted. None if there are none."""
    arrow_schema = base64.b64decode(pl.read_parquet_metadata(parts[0]).get("ARROW:schema", ""))
    if not _ODD_OFFSET.search(arrow_schema):
        return None
    if not find_spec("pyarrow"):
        raise ValueError(f"{source}: an offset such as +05:30 can be read only with pyarrow")
    from pyarrow import BufferReader, dataset, parquet, timestamp

    if isinstance(parts[0], bytes):
        stored = dataset.dataset(parquet.read_table(BufferReader(parts[0])))
    else:
        stored = dataset.dataset(
            parts, partitioning=folder and "hive", partition_base_dir=str(folder)
        )
    schema = stored.schema
    for number, field in enumerate(schema):
        zone = getattr(field.type, "tz", None) or ""
        if zone.startswith(("+", "-")):
            offsets[field.name] = utc_offsets(pl.Series([zone]))
            schema = schema.set(number, field.with_type(timestamp(field.type.unit, "UTC")))
    return pl.from_arrow(stored.to_table().cast(schema)).lazy()  # type: ignore[union-attr]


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
    from pyarrow import BufferReader, parquet

    file = parquet.ParquetFile(BufferReader(part) if isinstance(part, bytes) else part)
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
