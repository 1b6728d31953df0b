"""Reading a table from a file, in whichever format its content shows."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

import polars as pl

from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.spelling import spelt
from jaxnb.formats import text
from jaxnb.formats.expansion import TEXT, check_rows
from jaxnb.formats.tables.arff import arff_records, is_arff
from jaxnb.formats.tables.guesses.dialect import dialect_of, fence_line, inside_fence
from jaxnb.formats.tables.kinds import typed
from jaxnb.formats.tables.origin import WEIGHT, Origin, Record
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.rows import LINE, texts_of
from jaxnb.formats.tables.top import below_top
from jaxnb.runtime.warning import warn

_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    na: Sequence[str] | str = (),
    not_na: Sequence[str] | str = (),
    categorical: Sequence[str] | str = (),
    fold_case: bool = False,
    quotes: str | None = None,
    below_header: int | None = None,
    footer: int | None = None,
    last_year: int | None = None,
) -> pl.DataFrame:
    """Read a table from delimited text, a spreadsheet, Parquet or ARFF.

    The content tells the format. An option that is None is guessed. A guess that the file proves
    goes to the logger "jaxnb", at the level INFO; one that it does not is a warning; and where no
    reading is likely, it is an error.

    Args:
        path: The file, which may be gzipped, or a folder of Parquet parts. "-" is standard input.
        sheet: A spreadsheet's sheet, by name or counted from 1.
        separator: The character between cells, or "tab" or "space".
        encoding: The name of a text encoding, such as "utf-8" or "cp1252".
        header: The line of the column names, counted from 1; 0 if there are none.
        decimal: "." or ",". The other is then a thousands mark.
        day_first: Whether 01/02/2024 is in February.
        na: More words for a missing value, besides an empty cell, "?", "NA" and the like.
        not_na: Those of the usual words that are not missing values in this file.
        categorical: Columns to read as labels, whatever they look like.
        fold_case: Merge levels that differ only in case, into their most frequent spelling.
        quotes: What encloses a cell: "double", "single", "backslash" for double quotes with `\\"`
            inside them, or "none".
        below_header: How many rows under the header are not data, such as types or units.
        footer: How many of the last rows are not data, such as totals.
        last_year: The latest year that two digits may stand for; by default 20 years from now.

    Returns:
        A polars frame, with null for each missing value.

    Raises:
        ValueError: If the file is damaged, or can be read in more than one way. The message
            names the line, and the option that settles it.

    Example:
        >>> jaxnb.read_table("penguins.csv").shape
        (344, 7)

        Here the separator and the decimal comma are guessed:

        >>> from pathlib import Path
        >>> _ = Path("prices.csv").write_text("item;price\\ntea;2,50\\njam;unknown\\n")
        >>> jaxnb.read_table("prices.csv", na=["unknown"]).rows()
        [('tea', 2.5), ('jam', None)]
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    origin = Origin(text.source_name(path), Reading(**options))
    return _for_the_user(load_table(path, origin), origin)


def read_chunks(
    path: str | PathLike[str], rows: int = 2**16, **options: Any
) -> Iterator[pl.DataFrame]:
    """Read a table as `read_table` does, but a chunk of rows at a time.

    A column keeps the kind that it has in the first chunk where it has values, though a later
    one may widen it, as integers to floats.

    Args:
        path: The file, which may be gzipped. "-" is standard input.
        rows: The number of rows in each chunk but the last.
        **options: Any of the options of `read_table`.

    Returns:
        An iterator of polars frames. The file is opened when the first is asked for.

    Example:
        >>> [len(chunk) for chunk in jaxnb.read_chunks("penguins.csv", rows=150)]
        [150, 150, 44]
    """
    check_integer("rows", rows, 1)
    origin = Origin(text.source_name(path), Reading(**options), rows=rows)
    with opened_table(path) as file:
        for frame in chunks_of(file, origin):
            yield _for_the_user(frame, origin)


def _for_the_user(frame: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    source = origin.source
    logging.getLogger("jaxnb").info(" ".join([f"Read {source} ({origin.form}).", *origin.remarks]))
    if WEIGHT not in frame:
        return frame
    warn(f"{source} gives its rows weights, which a frame has no place for; `jaxnb fit` uses them")
    return frame.drop(WEIGHT)


def opened_table(path: str | PathLike[str]) -> AbstractContextManager[IO[bytes] | Path]:
    """A folder stays a path."""
    return nullcontext(Path(path)) if Path(path).is_dir() else text.opened(path, TEXT)


def load_table(path: str | PathLike[str], origin: Origin) -> pl.DataFrame:
    with opened_table(path) as file:
        (frame,) = chunks_of(file, origin)
    return frame


def chunks_of(file: IO[bytes] | Path, origin: Origin) -> Iterator[pl.DataFrame]:
    """The table whole, or `origin.rows` at a time; with the column WEIGHT if rows have weights."""
    start = _PARQUET_START if isinstance(file, Path) else text.start_of(file, 4)
    if (sheet := origin.reading.sheet) is not None and start not in _WORKBOOK_STARTS:
        raise ValueError(f"{origin.source} is not a spreadsheet, so it has no sheet {sheet!r}")
    # Their libraries are imported only for the files that need them.
    if isinstance(file, Path) or start == _PARQUET_START:
        from jaxnb.formats.tables.parquet import parquet_chunks

        return parquet_chunks(file, origin)
    if start in _WORKBOOK_STARTS:
        from jaxnb.formats.tables.workbook import workbook_records

        return _typed_chunks(origin, workbook_records(file, origin))
    records = _text_records(file, origin)
    check_rows(file, len(origin.names), origin.n_implied, origin.source)
    return _typed_chunks(origin, records)


def _text_records(file: IO[bytes], origin: Origin) -> Iterator[Record]:
    source = origin.source
    encoding = origin.reading.encoding or text.encoding_of(file)
    fence = fence_line(text.lines_of(file, source, encoding))

    def lines() -> Iterator[str]:
        whole = text.lines_of(file, source, encoding)
        return inside_fence(whole, fence, source) if fence else whole

    if encoding == text.CODE_PAGE and origin.reading.encoding is None:
        doubt = text.doubt_about_code_page(lines(), source)
        way_out = f"give {spelt('encoding', encoding)}, or another such as utf-8, cp1251 or gbk"
        origin.findings.doubt("encoding", f"{doubt}; {way_out}")
    if is_arff(lines()):
        return arff_records(lines(), origin)
    dialect, is_declared = dialect_of(origin, lines)
    origin.form = f"{dialect}, {encoding}" + (", in a Markdown fence" if fence else "")
    origin.separator = dialect.separator
    return below_top(origin, islice(dialect.records(lines(), source), is_declared, None))


def _typed_chunks(origin: Origin, records: Iterator[Record]) -> Iterator[pl.DataFrame]:
    for texts in texts_of(origin, records):
        names = origin.selected(list(origin.names))
        if WEIGHT in names and (texts[WEIGHT].cast(pl.Float64) == 1).all():
            names.remove(WEIGHT)
        frame = typed(origin, pl.DataFrame([texts[name] for name in names]), texts[LINE])
        if origin.rows:  # a column that is empty in one chunk may have values in the next
            origin.findings.remember(frame)
        else:  # trailing separators leave columns without a name or a value
            empty = {column.name for column in frame if not column.count()} - set(origin.expected)
            frame = frame.drop(name for name in empty if re.fullmatch(r"column \d+", name))
        yield frame
