"""Parquet: one file, or a folder of parts. Its columns keep their own types."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from jaxnb.core.spelling import spelt
from jaxnb.formats.reading import Reading
from jaxnb.table.limits import check_columns

_HIDDEN = (".", "_")  # Spark leaves _SUCCESS and checksums beside the parts
_LENIENT_ZONES = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"  # polars' own way to take one like +05:30


def parquet_frames(
    file: IO[bytes] | Path,
    source: str,
    reading: Reading,
    selected: Callable[[pl.DataFrame], pl.DataFrame],
    rows: int | None,
) -> Iterator[pl.DataFrame]:
    content = file if isinstance(file, Path) or hasattr(file, "raw") else file.read()
    first_part = _first_part(content) if isinstance(content, Path) else content
    with _errors_named(source):
        scan = pl.scan_parquet(content, glob=False, hidden_file_prefix=_HIDDEN)
        check_columns(len(scan.collect_schema()), source)
        wanted = selected(scan.clear().collect()).columns
        scan = scan.select(pl.selectors.by_name(wanted))
        n_rows = scan.select(pl.len()).collect().item()
        categories = _categories(first_part, wanted, source, reading)
    end = max(n_rows, 1)  # a table without rows is still one chunk
    for start in range(0, end, rows or end):
        with _errors_named(source):
            frame = scan.slice(start, rows).collect()
            columns = [_plain(column, reading) for column in frame]
            frame = pl.DataFrame([_declared(one, categories.get(one.name)) for one in columns])
        yield frame


def _first_part(folder: Path) -> Path:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(name.startswith(_HIDDEN) for name in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden:
            with path.open("rb") as file:
                if file.read(4) == b"PAR1":
                    return path
            break
    raise ValueError(f"{folder} is a directory, and not one of Parquet parts; name a file in it")


def _categories(part: Any, wanted: list[str], source: str, reading: Reading) -> dict[str, Any]:
    """The type of each column that pandas notes as a category. Polars does not read that note."""
    notes = json.loads(pl.read_parquet_metadata(part).get("pandas", "{}"))
    schema = pl.read_parquet_schema(part)
    types: dict[str, Any] = {}
    for column in notes.get("columns", ()):
        name = column["field_name"]
        if column["pandas_type"] != "categorical" or name not in wanted or name not in schema:
            continue
        if not column["metadata"]["ordered"] or name in reading.categorical:
            types[name] = pl.Categorical
        elif schema[name] == pl.Categorical:  # numbers have an order of their own
            types[name] = pl.Enum(_order_of(part, name, source))
    return types


def _order_of(part: Any, name: str, source: str) -> list[str]:
    try:
        from pyarrow import BufferReader, parquet
    except ImportError:
        raise ValueError(
            f"{source}: the order of the category {name!r} can be read only with pyarrow; install "
            f"that, or give {spelt('categorical', [name])} to do without the order"
        ) from None
    file = parquet.ParquetFile(BufferReader(part) if isinstance(part, bytes) else part)
    return file.read([name])[name].combine_chunks().dictionary.to_pylist()


def _declared(column: pl.Series, dtype: Any) -> pl.Series:
    if dtype is None or column.dtype.is_temporal() or column.dtype.is_nested():
        return column
    return column.cast(pl.String).cast(dtype)


def _plain(column: pl.Series, reading: Reading) -> pl.Series:
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale:
        column = column.cast(pl.Float64)
    if isinstance(column.dtype, pl.Datetime) and (column.dtype.time_zone or "x")[0] in "+-":
        column = column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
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
    was_set = _LENIENT_ZONES in os.environ
    os.environ.setdefault(_LENIENT_ZONES, "1")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, LookupError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{source} cannot be read as Parquet ({cause})") from None
    finally:
        if not was_set:
            os.environ.pop(_LENIENT_ZONES, None)
