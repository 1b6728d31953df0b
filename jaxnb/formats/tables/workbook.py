"""From a spreadsheet's cells to rows of text under a header."""

import datetime as dt
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import IO, Any

from jaxnb.core.options.checks import listed
from jaxnb.formats.tables.book import Workbook
from jaxnb.formats.tables.guesses.header import header_row
from jaxnb.formats.tables.guesses.sheets import sheet_with_the_table
from jaxnb.formats.tables.guesses.units import is_unit
from jaxnb.formats.tables.origin import Origin, Record
from jaxnb.formats.tables.survey import Range
from jaxnb.formats.tables.top import SAMPLE_ROWS, below_top

_DAY_ZERO = dt.datetime(1899, 12, 31)
_FALSE_LEAP_DAY = 60  # spreadsheets count a 29 February 1900
_LONGEST_TIME = dt.timedelta(1000)


def workbook_records(file: IO[bytes], origin: Origin) -> Iterator[Record]:
    book = Workbook(file, origin.source)
    wanted = origin.reading.sheet
    name = sheet_with_the_table(book, origin) if wanted is None else book.named(wanted)
    origin.form = f"sheet {name!r}" + (f" of {listed(book.visible)}" if book.visible[1:] else "")
    origin.unit = "row"
    rows, merged = book.cells(name)
    _mend_long_times(rows)
    texts = [[_text(value, origin.reading.decimal or ".") for value in row] for row in rows]
    if merged:
        _fill_merged_cells(texts, merged, origin)
    records = list(below_top(origin, enumerate(texts, 1)))
    # Cells of text may have another decimal mark, and must not turn the number 1.125 into 1125.
    columns = zip(origin.names, *(rows[row - 1] for row, _ in records), strict=False)
    origin.exact = {name for name, *values in columns if any(map(_has_three_decimals, values))}
    return iter(records)


def _has_three_decimals(value: object) -> bool:
    return isinstance(value, float) and round(value, 3) == value != round(value, 2)


def _fill_merged_cells(texts: list[list[str]], merged: list[Range], origin: Origin) -> None:
    """A merged cell's value goes to all that it covers, but a title's stays in its first column."""
    for (top, left), (bottom, _) in merged:
        for cells in texts[top + 1 : bottom + 1]:
            cells[left : left + 1] = texts[top][left : left + 1]
    given = origin.reading.header
    header = _header_among(texts, merged, origin) if given is None else given
    tall = [(top, bottom) for (top, _), (bottom, _) in merged if top < header <= bottom + 1]
    first = min([header - 1, *(top for top, _ in tall)])
    last = max([header - 1, *(bottom for _, bottom in tall)])
    for (top, left), (bottom, right) in merged:
        for cells in texts[max(top, first if first < last else header) : bottom + 1]:
            if sum(map(bool, cells)) > 1 or left > 1:  # or else it is a title, or a remark
                cells[left : right + 1] = cells[left : left + 1] * len(cells[left : right + 1])
    if first < last and given is None:
        columns = zip(*texts[first : last + 1], strict=True)
        names = list(map(_joined_name, columns))
        texts[first : last + 1] = [[""] * len(names)] * (last - first) + [names]


def _header_among(texts: list[list[str]], merged: list[Range], origin: Origin) -> int:
    """A name that is merged downwards must not look like a value that comes again."""
    spans = (range(top + 1, min(bottom + 1, SAMPLE_ROWS)) for (top, _), (bottom, _) in merged)
    lower = {row + 1 for span in spans for row in span}
    rows = enumerate(texts[:SAMPLE_ROWS], 1)
    tops = [(row, cells) for row, cells in rows if any(cells) and row not in lower]
    return header_row(origin, tops) if tops else 0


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
