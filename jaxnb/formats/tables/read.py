"""Reading a table from a file, in whichever format its content shows."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl

from jaxnb.core.options.checks import check_integer, suggestion
from jaxnb.core.options.spelling import spelt
from jaxnb.formats.expansion import TEXT, check_rows
from jaxnb.formats.tables.arff import arff_sheets, is_arff
from jaxnb.formats.tables.delimited import delimited_sheets
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.guesses.dialect import fence_line, inside_fence
from jaxnb.formats.tables.guesses.totals import add_up, no_sums
from jaxnb.formats.tables.kinds import typed
from jaxnb.formats.tables.parquet import parquet_frames
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import WEIGHT, Sheet, joined, without_totals
from jaxnb.formats.text import (
    CODE_PAGE,
    doubt_about_code_page,
    encoding_of,
    lines_of,
    opened,
    source_name,
    start_of,
)
from jaxnb.runtime.warning import warn

_ROWS_HELD_BACK = 16
_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls


class Loaded(NamedTuple):
    """A table, or a chunk of one; what form its file has; and what was guessed.

    Attributes:
        frame: If the rows have weights, with the column WEIGHT.
        roles: As in Origin.
    """

    frame: pl.DataFrame
    form: str
    remarks: Sequence[str] = ()
    roles: Mapping[str, str] = {}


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
    reading = Reading(
        sheet=sheet,
        separator=separator,
        encoding=encoding,
        header=header,
        decimal=decimal,
        day_first=day_first,
        na=na,
        not_na=not_na,
        categorical=categorical,
        fold_case=fold_case,
        quotes=quotes,
        below_header=below_header,
        footer=footer,
        last_year=last_year,
    )
    return _for_the_user(load_table(path, reading, Findings()), source_name(path))


def read_chunks(
    path: str | PathLike[str], rows: int = 2**16, **options: Any
) -> Iterator[pl.DataFrame]:
    """Read a table as `read_table` does, but a chunk of rows at a time.

    A column keeps the type that it has in the first chunk where it has values.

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
    source = source_name(path)
    with opened_table(path) as file:
        for loaded in chunks_of(file, source, Reading(**options), Findings(), rows=rows):
            yield _for_the_user(loaded, source)


def _for_the_user(loaded: Loaded, source: str) -> pl.DataFrame:
    logging.getLogger("jaxnb").info(" ".join([f"Read {source} ({loaded.form}).", *loaded.remarks]))
    if WEIGHT not in loaded.frame:
        return loaded.frame
    warn(f"{source} gives its rows weights, which a frame has no place for; `jaxnb fit` uses them")
    return loaded.frame.drop(WEIGHT)


def opened_table(path: str | PathLike[str]) -> AbstractContextManager[IO[bytes] | Path]:
    """A folder stays a path."""
    return nullcontext(Path(path)) if Path(path).is_dir() else opened(path, TEXT)


def load_table(
    path: str | PathLike[str],
    reading: Reading,
    findings: Findings,
    expected: Sequence[str] = (),
    only: bool = False,
) -> Loaded:
    with opened_table(path) as file:
        (loaded,) = chunks_of(file, source_name(path), reading, findings, expected, only)
    return loaded


def chunks_of(
    file: IO[bytes] | Path,
    source: str,
    reading: Reading,
    findings: Findings,
    expected: Sequence[str] = (),
    only: bool = False,
    rows: int | None = None,
) -> Iterator[Loaded]:
    """The table whole, or `rows` at a time.

    It must have the `expected` columns, and with `only` the others are skipped.
    """
    start = _PARQUET_START if isinstance(file, Path) else start_of(file, 4)
    if reading.sheet is not None and start not in _WORKBOOK_STARTS:
        raise ValueError(f"{source} is not a spreadsheet, so it has no sheet {reading.sheet!r}")
    selected = partial(_selected, source=source, reading=reading, expected=expected, only=only)
    if isinstance(file, Path) or start == _PARQUET_START:
        frames = parquet_frames(file, source, reading, selected, expected, rows, findings.offsets)
        for frame, remarks, roles in frames:
            yield Loaded(frame, "Parquet", remarks, roles)
        return
    sheets = _sheets(file, source, reading, expected, findings)
    for sheet in _in_chunks(sheets, rows, reading.footer, findings):
        cells = sheet.cells
        if WEIGHT in cells and (cells[WEIGHT].cast(pl.Float64) == 1).all():
            cells = cells.drop(WEIGHT)
        frame = typed(replace(sheet, cells=selected(cells)), reading, findings)
        zoned = pl.selectors.datetime() & pl.selectors.by_name(findings.offsets, require_all=False)
        frame = frame.with_columns(zoned.dt.replace_time_zone("UTC"))
        if rows is not None:
            findings.remember(frame)
        # A column that is empty in one chunk may have values in the next.
        if rows is None and (unwanted := _unnamed_and_empty(frame) - set(expected)):
            frame = frame.drop(unwanted)
        yield Loaded(frame, sheet.origin.form, sheet.remarks, sheet.origin.roles)


def _unnamed_and_empty(frame: pl.DataFrame) -> set[str]:
    """Such columns come from trailing separators."""
    empty = (column.name for column in frame if column.null_count() == len(column))
    return {name for name in empty if re.fullmatch(r"column \d+", name)}


def _sheets(
    file: IO[bytes], source: str, reading: Reading, expected: Sequence[str], findings: Findings
) -> Iterator[Sheet]:
    if start_of(file, 4) in _WORKBOOK_STARTS:
        from jaxnb.formats.tables.workbook import workbook_sheets

        return workbook_sheets(file, source, reading, expected, findings)
    encoding = reading.encoding or encoding_of(file)
    fence = fence_line(lines_of(file, source, encoding))

    def lines() -> Iterator[str]:
        whole = lines_of(file, source, encoding)
        return inside_fence(whole, fence, source) if fence else whole

    if encoding == CODE_PAGE and reading.encoding is None:
        way_out = f"give {spelt('encoding', CODE_PAGE)}, or another such as utf-8, cp1251 or gbk"
        findings.doubt("encoding", f"{doubt_about_code_page(lines(), source)}; {way_out}")
    if is_arff(lines()):
        sheets = arff_sheets(lines(), source, reading)
    else:
        form = encoding + (", in a Markdown fence" if fence else "")
        sheets = delimited_sheets(lines, source, form, reading, expected, findings)
    without_rows = next(sheets)
    check_rows(file, without_rows.cells.width, without_rows.origin.n_implied, source)
    return chain([without_rows], sheets)


def _in_chunks(
    sheets: Iterator[Sheet], rows: int | None, footer: int | None, findings: Findings
) -> Iterator[Sheet]:
    """Enough rows wait for the last chunk that totals can be told, and cut off."""
    waiting: list[Sheet] = []
    is_whole = True
    sums = no_sums()
    for sheet in sheets:
        waiting.append(sheet)
        while rows and sum(len(one.lines) for one in waiting) > rows + _ROWS_HELD_BACK:
            whole = joined(waiting)
            add_up(whole.cells[:rows], sums)
            yield whole.part(0, rows)
            waiting = [whole.part(rows)]
            is_whole = False
    last = joined(waiting)
    if footer is None:
        last = without_totals(last, sums, findings)
    end = max(len(last.lines), is_whole)  # a table without rows is still one chunk
    for start in range(0, end, rows or end):
        yield last.part(start, start + (rows or end))


def _selected(
    frame: pl.DataFrame, source: str, reading: Reading, expected: Sequence[str], only: bool
) -> pl.DataFrame:
    present = set(frame.columns)
    needed = dict.fromkeys([*expected, *reading.categorical])
    if absent := [name for name in needed if name not in present]:
        others = [name for name in frame.columns if name not in needed and name != WEIGHT]
        hint = f"; {suggestion(absent[0], others)}" if others else ""
        names = " or ".join(map(repr, absent[:12]))
        raise ValueError(f"{source} has no column {names}{hint}")
    kept = dict.fromkeys([*expected, *present & {WEIGHT}])
    return pl.DataFrame([frame[name] for name in kept]) if only else frame
