"""From the records of any reader to rows of text under a header."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile, groupby, islice
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from jaxtyping import Bool, Int

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.guesses import header as headers
from jaxnb.formats.tables.guesses.notes import notes_below
from jaxnb.formats.tables.guesses.totals import FOOTNOTE, TOTAL, n_summary_rows
from jaxnb.formats.tables.reading import Reading
from jaxnb.table.limits import check_columns

SAMPLE_ROWS = 300
CELLS_AT_ONCE = 2**19
NOT_CALCULATED = "#NOT-CALCULATED"  # stands for a formula without a stored value
WEIGHT = "\0weight"  # the column of a file's row weights; no text can have this name
_LEAST_ROWS_AT_ONCE = 2**8

Record = tuple[int, list[str]]  # the line on which it starts, and its cells


class Block(NamedTuple):
    """Many records of one length and one line each, below those sampled for the header."""

    first_line: int
    cells: pl.DataFrame


class Origin(NamedTuple):
    """Where cells come from.

    Attributes:
        form: Such as "CSV, semicolons, utf-8".
        unit: What the source calls its lines.
        decimal: The decimal mark where the cells leave it open, if the format suggests one.
        kinds: The kinds of column that the file declares; their cells are taken at their word.
        roles: Of the columns that the file says are no plain features: "nominal" or "ignored".
        units: Of the columns that have one in a row under the header.
    """

    source: str
    form: str
    unit: str = "line"
    decimal: str | None = "."
    kinds: Mapping[str, str] = {}
    roles: Mapping[str, str] = {}
    units: Mapping[str, str] = {}


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file, with every cell as text, and what the user should be told of them."""

    origin: Origin
    cells: pl.DataFrame
    lines: Int[np.ndarray, " rows"]
    remarks: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.origin.source}, {self.origin.unit} {self.lines[row]}"

    def part(self, start: int, end: int | None = None) -> "Sheet":
        return replace(self, cells=self.cells[start:end], lines=self.lines[start:end])


def joined(sheets: Sequence[Sheet]) -> Sheet:
    cells = pl.concat([one.cells for one in sheets if len(one.lines)] or [sheets[-1].cells])
    lines = np.concatenate([one.lines for one in sheets])
    return replace(sheets[-1], cells=cells, lines=lines)


def sheets_below_header(
    origin: Origin,
    records: Iterator[Record | Block],
    reading: Reading,
    expected: Sequence[str],
    remarks: list[str],
) -> Iterator[Sheet]:
    """The rows below the header, a chunk at a time. The `expected` names help to find it."""
    n_sampled = SAMPLE_ROWS + (reading.header or 0) + (reading.below_header or 0)
    sample = cast(list[Record], list(islice(records, n_sampled)))
    sample = [(line, list(map(str.strip, cells))) for line, cells in sample]
    filled = [(line, cells) for line, cells in sample if any(cells)]
    if not filled:
        raise ValueError(f"{origin.source} is empty")

    line, names = _header_in(origin, filled, reading.header, expected, remarks)
    below = [record for record in sample if record[0] > line]
    if reading.header != 0:
        if headers.lacks_row_names(names, [cells for _, cells in below if any(cells)]):
            remarks.append("The header is one short, so the first column holds the rows' names.")
            names = ["", *names]
        notes = notes_below([cells for _, cells in below], reading.below_header)
        if notes.n_rows:
            skipped = f"{counted(notes.n_rows, origin.unit)} of {notes.what} below the header"
            remarks.append(f"Skipped {skipped} ({spelt('below_header', 0)} reads all as data).")
        columns = _column_names(names, origin.source)
        origin = origin._replace(
            roles=_by_name(columns, notes.roles), units=_by_name(columns, notes.units)
        )
        below = below[notes.n_rows :]
    if origin.unit == "row":  # a sheet may have spacing under its header
        below = list(dropwhile(lambda record: not any(record[1]), below))
    rows = without_last(chain(below, records), reading.footer)
    if reading.footer is None:
        rows = _without_footnotes(rows, len(names), remarks)
    return sheets_of(origin, names, rows, remarks)


def _by_name(names: list[str], notes: Sequence[str]) -> dict[str, str]:
    return {name: note for name, note in zip(names, notes, strict=False) if note}


def _without_footnotes(
    records: Iterator[Record | Block], width: int, remarks: list[str]
) -> Iterator[Record | Block]:
    """Such as `Source: …`, if they are the last lines, and too short to be rows."""
    waiting: list[Record] = []
    for record in records:
        if not isinstance(record, Block):
            _, cells = record
            is_note = len(cells) < width and FOOTNOTE.fullmatch(" ".join(cells).strip())
            if is_note or (waiting and not any(map(str.strip, cells))):
                waiting.append(record)
                continue
        yield from waiting
        yield record
        waiting.clear()
    if waiting:
        remarks.append(f"Skipped the notes from line {waiting[0][0]} on.")


def _header_in(
    origin: Origin,
    records: list[Record],
    header: int | None,
    expected: Sequence[str],
    remarks: list[str],
) -> Record:
    """Without one, blank names, on the line before the first row."""
    unit = origin.unit
    if header == 0:
        n_titles = headers.n_banner_rows([cells for _, cells in records])
        line, first_cells = records[n_titles]
        if n_titles:
            remarks.append(f"The rows start at {unit} {line}; skipped {counted(n_titles, unit)}.")
        return line - 1 if n_titles else 0, [""] * len(first_cells)
    if header is None:
        header = headers.header_row(records, expected, origin.source, unit)
        if n_titles := sum(line < header for line, _ in records):
            titles = counted(n_titles, unit)
            remarks.append(f"The header is {unit} {header}; skipped {titles} above it.")
    for record in records:
        if record[0] == header and NOT_CALCULATED in record[1]:
            raise ValueError(
                f"{origin.source}, {unit} {header}: a name is a formula without a stored value"
            )
        if record[0] == header:
            return record
    raise ValueError(
        f"{origin.source} has no {unit} {header} with names in it; correct {spelt('header')}"
    )


def sheets_of(
    origin: Origin, header: list[str], records: Iterator[Record | Block], remarks: list[str]
) -> Iterator[Sheet]:
    """At least one, even without rows. They share `remarks`, which is complete after the last.

    A record of empty cells is a row of missing values, unless only such records follow it.
    """
    names = _column_names(header, origin.source)
    named = (number for number, name in enumerate(header, 1) if name)
    fewest_cells = max(named, default=len(header))
    # With one column, or with declared ones, an empty row is meant, and a name could be a level.
    can_skip = len(names) > 1 and not origin.kinds
    n_headers = 0
    waiting = np.zeros(0, int)  # the lines of the empty records since the last that has a value
    for lines, cells in _tables(origin, names, fewest_cells, records):
        cells = cells.select(pl.all().str.strip_chars())
        is_blank = _all_equal(cells, [""] * len(names)) & can_skip
        is_header = _all_equal(cells, header) & can_skip & ~is_blank
        n_headers += int(is_header.sum())
        end = 1 + np.flatnonzero(~is_blank & ~is_header).max(initial=-1)
        if end and len(waiting):
            yield Sheet(origin, cells.clear(len(waiting)).fill_null(""), waiting, remarks)
            waiting = waiting[:0]
        waiting = np.append(waiting, lines[end:][is_blank[end:]])
        kept = ~is_header & (np.arange(len(lines)) < end)
        yield Sheet(origin, cells if kept.all() else cells.filter(kept), lines[kept], remarks)
    skipped = {"blank row": len(waiting), "repeated header": n_headers}
    remarks += [f"Skipped {counted(number, what)}." for what, number in skipped.items() if number]


def without_totals(sheet: Sheet, is_whole: bool) -> Sheet:
    """Of the last sheet of a file. `is_whole` says whether it has all the rows."""
    n_totals = 0 if sheet.origin.kinds else n_summary_rows(sheet.cells, is_whole)
    if not n_totals:
        return sheet
    end = len(sheet.lines) - n_totals
    where = f"from {sheet.origin.unit} {sheet.lines[end]} on"
    what = "notes" if FOOTNOTE.fullmatch(sheet.cells[end, 0]) else "totals"
    sheet.remarks.append(f"Skipped the {what} {where} ({spelt('footer', 0)} keeps them).")
    while end and not any(sheet.cells.row(end - 1)):
        end -= 1
    return sheet.part(0, end)


def without_last(records: Iterator[Record | Block], n_rows: int | None) -> Iterator[Record | Block]:
    """Whatever their length. Blank ones do not count."""
    if not n_rows:
        yield from records
        return
    waiting: deque[Record] = deque()
    n_filled = 0
    for item in records:
        for record in _records_of(item) if isinstance(item, Block) else [item]:
            waiting.append(record)
            n_filled += any(map(str.strip, record[1]))
            while n_filled > n_rows:
                n_filled -= any(map(str.strip, waiting[0][1]))
                yield waiting.popleft()


def _records_of(block: Block) -> Iterator[Record]:
    return enumerate(map(list, block.cells.iter_rows()), block.first_line)


def _column_names(header: list[str], source: str) -> list[str]:
    check_columns(len(header), source)
    on_one_line = (name.replace("\n", " ") for name in header)
    names = [name or f"column {number}" for number, name in enumerate(on_one_line, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(
            f"{source} has more than one column called {listed(repeated)}; rename or remove one"
        )
    return names


def _tables(
    origin: Origin, names: list[str], fewest_cells: int, records: Iterator[Record | Block]
) -> Iterator[tuple[Int[np.ndarray, " rows"], pl.DataFrame]]:
    """Chunks of rows, each after its line numbers. The first is empty."""
    width = len(names)

    def table(chunk: Iterable[Record]) -> tuple[Int[np.ndarray, " rows"], pl.DataFrame]:
        lines = []
        rows = []
        for line, cells in chunk:
            if len(cells) == width:
                rows.append(cells)
                lines.append(line)
            elif len(cells) > 1 or any(map(str.strip, cells)):
                rows.append(_resized(origin, line, cells, fewest_cells, width))
                lines.append(line)
        columns = zip(*rows, strict=True) if rows else [()] * width
        named = zip(names, columns, strict=True)
        series = [pl.Series(name, column, pl.String) for name, column in named]
        return np.array(lines, int), pl.DataFrame(series)

    def table_of_block(block: Block) -> tuple[Int[np.ndarray, " rows"], pl.DataFrame]:
        if block.cells.width != width:
            return table(_records_of(block))
        lines = block.first_line + np.arange(len(block.cells))
        renaming = dict(zip(block.cells.columns, names, strict=True))
        return lines, block.cells.rename(renaming)

    yield table([])
    rows_at_once = max(CELLS_AT_ONCE // width, _LEAST_ROWS_AT_ONCE)
    for are_blocks, run in groupby(records, lambda record: isinstance(record, Block)):
        if are_blocks:
            yield from map(table_of_block, cast(Iterator[Block], run))
            continue
        single_records = cast(Iterator[Record], run)
        while chunk := list(islice(single_records, rows_at_once)):
            yield table(chunk)


def _all_equal(cells: pl.DataFrame, texts: list[str]) -> Bool[np.ndarray, " rows"]:
    equal = np.ones(len(cells), bool)
    for column, text in zip(cells, texts, strict=True):
        equal = equal & (column == text).to_numpy()
        if not equal.any():
            break
    return equal


def _resized(origin: Origin, line: int, cells: list[str], fewest: int, width: int) -> list[str]:
    """A row with the header's length, from which it may differ only by trailing separators."""
    is_blank = not any(map(str.strip, cells))
    is_short = len(cells) < fewest and not TOTAL.fullmatch(cells[0].strip())
    if not is_blank and (is_short or any(map(str.strip, cells[width:]))):
        raise ValueError(
            f"{origin.source}, {origin.unit} {line} has {counted(len(cells), 'cell')}, "
            f"but the header has {fewest}; mend or remove that {origin.unit}, or correct the "
            f"guess ({origin.form}) with {spelt('separator')}, {spelt('header')} or "
            f"{spelt('footer')}"
        )
    padding = [""] * (width - len(cells))
    return cells[:width] + padding
