"""Spreadsheet files: xlsx, and also xls and ods."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from typing import IO, Any

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from jaxnb.core.options.checks import listed, suggestion
from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables import ods, xlsx
from jaxnb.formats.tables.guesses.header import header_row
from jaxnb.formats.tables.guesses.units import is_unit
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import (
    NOT_CALCULATED,
    SAMPLE_ROWS,
    Origin,
    Record,
    Sheet,
    sheets_below_header,
)
from jaxnb.formats.text import start_of

_Range = tuple[xlsx.Place, xlsx.Place]  # its first cell and its last

_DAY_ZERO = dt.datetime(1899, 12, 31)
_FALSE_LEAP_DAY = 60  # spreadsheets count a 29 February 1900
_LONGEST_TIME = dt.timedelta(1000)


def workbook_sheets(
    file: IO[bytes], source: str, reading: Reading, expected: Sequence[str]
) -> Iterator[Sheet]:
    remarks = []
    with _damage_named(source):
        book = CalamineWorkbook.from_filelike(file)
        visible = [
            one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible
        ]
        names = visible or [book.sheet_names[0]]
    if reading.sheet is not None:
        names = [_sheet_name(book.sheet_names, reading.sheet, source)]
    with _damage_named(source):
        for name in names:
            rows, merged = _cells_of(book, file, name, source)
            if rows:
                break
    if others := [other for other in names if other != name]:
        remarks.append(f"It also has {listed(others)}; {spelt('sheet')} chooses another.")

    decimal = reading.decimal or "."
    _mend_long_times(rows)
    texts = [[_text(value, decimal) for value in row] for row in rows]
    origin = Origin(source, f"sheet {name!r}", unit="row")
    if merged:
        texts = _with_merged_cells_filled(texts, merged, origin, reading, expected)
    return sheets_below_header(origin, enumerate(texts, 1), reading, expected, remarks)


@contextmanager
def _damage_named(source: str) -> Iterator[None]:
    try:
        yield
    except (xlsx.TooLarge, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in calamine is no Exception, and has no public class
        cause = "a part is missing" if isinstance(error, LookupError) else error
        raise ValueError(
            f"{source} cannot be read as a spreadsheet: it is damaged, cut short, or of another "
            f"format ({cause})"
        ) from None


def _cells_of(
    book: CalamineWorkbook, file: IO[bytes], name: str, source: str
) -> tuple[list[list[Any]], list[_Range]]:
    is_zip = start_of(file, 2) == b"PK"
    uncalculated = xlsx.uncalculated_cells(file, name, source) if is_zip else []
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        is_ods = False
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        is_ods = True
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    merged = ods.merged_ranges(file, name, rows) if is_ods else sheet.merged_cell_ranges
    # Such cells may lie beyond the last that has a value.
    height = max([len(rows), *(row + 1 for row, _ in uncalculated)])
    width = max([0, *map(len, rows[:1]), *(column + 1 for _, column in uncalculated)])
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [""] * (width - len(cells))
    for row, column in uncalculated:
        rows[row][column] = NOT_CALCULATED
    return rows, merged


def _with_merged_cells_filled(
    texts: list[list[str]],
    merged: list[_Range],
    origin: Origin,
    reading: Reading,
    expected: Sequence[str],
) -> list[list[str]]:
    """A merged cell's value goes to all that it covers, but a title's stays in its first column."""
    for (top, left), (bottom, _) in merged:
        for cells in texts[top + 1 : bottom + 1]:
            cells[left : left + 1] = texts[top][left : left + 1]
    filled = [(row, cells) for row, cells in enumerate(texts[:SAMPLE_ROWS], 1) if any(cells)]
    header = reading.header
    if header is None:
        header = _header_among(filled, merged, origin, expected)
    tall = [(top, bottom) for (top, _), (bottom, _) in merged if top < header <= bottom + 1]
    first = min([header - 1, *(top for top, _ in tall)])
    last = max([header - 1, *(bottom for _, bottom in tall)])
    for (top, left), (bottom, right) in merged:
        for cells in texts[max(top, first if first < last else header) : bottom + 1]:
            if sum(map(bool, cells)) > 1 or left > 1:  # or else it is a title, or a remark
                cells[left : right + 1] = cells[left : left + 1] * len(cells[left : right + 1])
    if first < last and reading.header is None:
        columns = zip(*texts[first : last + 1], strict=True)
        names = list(map(_joined_name, columns))
        texts[first : last + 1] = [[""] * len(names)] * (last - first) + [names]
    return texts


def _header_among(
    rows: list[Record], merged: list[_Range], origin: Origin, expected: Sequence[str]
) -> int:
    """A name that is merged downwards must not look like a value that comes again."""
    lower = {
        row + 1
        for (top, _), (bottom, _) in merged
        for row in range(top + 1, min(bottom + 1, SAMPLE_ROWS))
    }
    tops = [record for record in rows if record[0] not in lower]
    return header_row(tops, expected, origin.source, origin.unit) if tops else 0


def _joined_name(parts: Sequence[str]) -> str:
    """Of a header of several rows, without any unit."""
    first, *others = dict.fromkeys(filter(None, parts)) or [""]
    return " ".join([first, *filterfalse(is_unit, others)])


def _mend_long_times(rows: list[list[Any]]) -> None:
    """In the format h:mm, 30 hours come as a morning in January 1900."""
    types = [set(map(type, column)) for column in zip(*rows, strict=True)]
    for column, found in enumerate(types):
        if not found & {dt.date, dt.datetime}:
            continue
        dated = [cells for cells in rows if isinstance(cells[column], dt.date)]
        spans = [dt.datetime.fromisoformat(str(cells[column])) - _DAY_ZERO for cells in dated]
        has_times = found & {dt.time, dt.timedelta} or dt.datetime in found
        if has_times and max(spans) < _LONGEST_TIME:
            for cells, span in zip(dated, spans, strict=True):
                cells[column] = span + dt.timedelta(span.days >= _FALSE_LEAP_DAY)


def _sheet_name(names: list[str], wanted: str | int, source: str) -> str:
    if isinstance(wanted, str) and wanted in names:
        return wanted
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"{source} has no sheet {wanted!r}; {suggestion(wanted, names)}")


def _text(value: object, decimal: str) -> str:
    if isinstance(value, dt.timedelta):
        hours, rest = divmod(abs(value), dt.timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours}{str(rest)[1:]}"
    if not isinstance(value, float):
        return str(value)
    is_whole = value.is_integer() and abs(value) < 2**63
    text = str(int(value)) if is_whole else repr(value)
    # With a fourth decimal, 1.234 cannot be taken for 1234, whatever the cells of text suggest.
    has_three_decimals = text[-4:-3] == "." and "e" not in text
    if has_three_decimals:
        text += "0"
    return text.replace(".", decimal)
