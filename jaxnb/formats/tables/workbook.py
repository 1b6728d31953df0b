"""From a spreadsheet's cells to rows of text under a header."""

import datetime as dt
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import IO, Any

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.book import Range, Workbook
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.guesses.header import header_row
from jaxnb.formats.tables.guesses.sheets import sheet_with_the_table
from jaxnb.formats.tables.guesses.units import is_unit
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import (
    SAMPLE_ROWS,
    Origin,
    Record,
    Sheet,
    sheets_below_header,
)

_DAY_ZERO = dt.datetime(1899, 12, 31)
_FALSE_LEAP_DAY = 60  # spreadsheets count a 29 February 1900
_LONGEST_TIME = dt.timedelta(1000)


def workbook_sheets(
    file: IO[bytes], source: str, reading: Reading, expected: Sequence[str], findings: Findings
) -> Iterator[Sheet]:
    book = Workbook(file, source)
    remarks = []
    if reading.sheet is None:
        name, is_proven = sheet_with_the_table(
            book.visible, lambda name: book.cells(name)[0], expected
        )
        others = [other for other in book.visible if other != name]
        if not is_proven and any(map(book.has_cells, others)):
            findings.doubt(
                "sheet",
                f"{source} has {listed(others)} besides the sheet {name!r}, which is read; "
                f"give {spelt('sheet')} to choose",
            )
        elif others:
            remarks.append(f"It also has {listed(others)}; {spelt('sheet')} chooses another.")
    else:
        name = book.named(reading.sheet)
    rows, merged = book.cells(name)

    _mend_long_times(rows)
    texts = [[_text(value, reading.decimal or ".") for value in row] for row in rows]
    origin = Origin(source, f"sheet {name!r}", unit="row")
    if merged:
        texts = _with_merged_cells_filled(texts, merged, origin, reading, expected)
    # Cells of text may have another decimal mark, and must not turn the number 1.125 into 1125.
    exact = [
        (row, column)
        for row, cells in enumerate(rows, 1)
        for column, value in enumerate(cells)
        if _has_three_decimals(value)
    ]
    return sheets_below_header(
        origin, enumerate(texts, 1), reading, expected, findings, remarks, exact
    )


def _has_three_decimals(value: object) -> bool:
    return isinstance(value, float) and round(value, 3) == value != round(value, 2)


def _with_merged_cells_filled(
    texts: list[list[str]],
    merged: list[Range],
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
    rows: list[Record], merged: list[Range], origin: Origin, expected: Sequence[str]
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


def _text(value: object, decimal: str) -> str:
    if isinstance(value, dt.timedelta):
        hours, rest = divmod(abs(value), dt.timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours}{str(rest)[1:]}"
    if not isinstance(value, float):
        return str(value)
    is_whole = value.is_integer() and abs(value) < 2**63
    text = str(int(value)) if is_whole else repr(value)
    return text.replace(".", decimal)
