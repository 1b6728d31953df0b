"""From the records of any reader to rows of text under a header."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Int

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.guesses import header as headers
from jaxnb.formats.tables.guesses.notes import n_rows_of_words, notes_below
from jaxnb.formats.tables.guesses.totals import FOOTNOTE, TOTAL, Sums, summary_rows
from jaxnb.formats.tables.reading import Reading
from jaxnb.table.limits import check_columns

SAMPLE_ROWS = 300
CELLS_AT_ONCE = 2**19
NOT_CALCULATED = "#NOT-CALCULATED"  # stands for a formula without a stored value
WEIGHT = "\0weight"  # the column of a file's row weights; no text can have this name
# With the byte-order mark that joining two files leaves, and the end of a file in DOS.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\x1a"
_LEAST_ROWS_AT_ONCE = 2**8

Record = tuple[int, list[str]]  # the line on which it starts, and its cells


class Origin(NamedTuple):
    """Where cells come from.

    Attributes:
        form: Such as "CSV, semicolons, utf-8".
        unit: What the source calls its lines.
        separator: Of delimited text; it hints at the decimal mark.
        kinds: The kinds of column that the file declares; their cells are taken at their word.
        roles: Of the columns that the file says are no plain features: "nominal" or "ignored".
        units: Of the columns that have one in a row under the header.
        quoted: The words for a missing value that the file puts in quotes somewhere.
        exact: The columns that have numbers which the file stores as such, and not as text.
        n_implied: The characters that a row has without writing them, as in sparse ARFF.
    """

    source: str
    form: str
    unit: str = "line"
    separator: str | None = None
    kinds: Mapping[str, str] = {}
    roles: Mapping[str, str] = {}
    units: Mapping[str, str] = {}
    quoted: Collection[str] = ()
    exact: Collection[str] = ()
    n_implied: int = 0


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file, with every cell as text, and what the user should be told of them."""

    origin: Origin
    cells: pl.DataFrame
    lines: Int[np.ndarray, " rows"]
    remarks: list[str] = field(default_factory=list)

    def place_of(self, holds: pl.Series) -> str:
        """Of the first row in which it does."""
        return f"{self.origin.source}, {self.origin.unit} {self.lines[holds.arg_true()[0]]}"

    def part(self, start: int, end: int | None = None) -> "Sheet":
        return replace(self, cells=self.cells[start:end], lines=self.lines[start:end])


def joined(sheets: Sequence[Sheet]) -> Sheet:
    cells = pl.concat([one.cells for one in sheets if len(one.lines)] or [sheets[-1].cells])
    lines = np.concatenate([one.lines for one in sheets])
    return replace(sheets[-1], cells=cells, lines=lines)


def sheets_below_header(
    origin: Origin,
    records: Iterator[Record],
    reading: Reading,
    expected: Sequence[str],
    findings: Findings,
    remarks: list[str],
    exact: Collection[tuple[int, int]] = (),
) -> Iterator[Sheet]:
    """The rows below the header, a chunk at a time. The `expected` names help to find it.

    `exact` has the line and the column's number of the cells that make a column `exact` in Origin.
    """
    n_sampled = SAMPLE_ROWS + (reading.header or 0) + (reading.below_header or 0)
    sample = list(islice(records, n_sampled))
    sample = [(line, [cell.strip(_BLANKS) for cell in cells]) for line, cells in sample]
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
        if reading.below_header is None and (
            n_wordy := n_rows_of_words([cells for _, cells in below])
        ):
            is_sure = reading.header is not None or bool(set(expected) & set(names))
            _check_second_header(origin, line, below[:n_wordy], notes.n_rows, is_sure, findings)
            below = below[n_wordy:]
    columns = _column_names(names, origin.source)
    origin = origin._replace(exact={columns[number] for row, number in exact if row > line})
    if origin.unit == "row":  # a sheet may have spacing under its header
        below = list(dropwhile(lambda record: not any(record[1]), below))
    rows = without_last(chain(below, records), reading.footer)
    if reading.footer is None:
        rows = _without_footnotes(rows, len(names), remarks)
    return sheets_of(origin, names, rows, remarks)


def _check_second_header(
    origin: Origin,
    header: int,
    wordy: list[Record],
    n_notes: int,
    is_sure: bool,
    findings: Findings,
) -> None:
    """Rows of words under the header may be the true names, unless the header `is_sure`."""
    unit = origin.unit
    line = wordy[0][0]
    problem = f"{origin.source}, {unit} {line} is unlike the rows below it"
    skipping = spelt("below_header", n_notes + len(wordy))
    if not is_sure:
        raise ValueError(
            f"{problem}; give {spelt('header', line)} if it has the names, "
            f"or {skipping} if {unit} {header} has"
        )
    findings.doubt(
        "header",
        f"{problem}, so it is skipped as {skipping} would; {spelt('below_header', 0)} reads it",
    )


def _stripped(cell: str) -> str:
    return cell.strip(_BLANKS)


def _by_name(names: list[str], notes: Sequence[str]) -> dict[str, str]:
    return {name: note for name, note in zip(names, notes, strict=False) if note}


def _without_footnotes(
    records: Iterator[Record], width: int, remarks: list[str]
) -> Iterator[Record]:
    """Such as `Source: …`, if they are the last lines, and too short to be rows."""
    waiting: list[Record] = []
    for record in records:
        _, cells = record
        is_note = len(cells) < width and FOOTNOTE.fullmatch(" ".join(cells).strip())
        if is_note or (waiting and not any(map(_stripped, cells))):
            waiting.append(record)
            continue
        if waiting:
            yield from waiting
            waiting.clear()
        yield record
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
    origin: Origin, header: list[str], records: Iterator[Record], remarks: list[str]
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
        cells = cells.select(pl.all().str.strip_chars(_BLANKS))
        is_blank = _all_equal(cells, [""] * len(names)) & can_skip
        # After a byte-order mark, the parser leaves the first name in its quotes.
        bare = cells.with_columns(pl.first().str.strip_chars('"'))
        is_header = _all_equal(bare, header) & can_skip & ~is_blank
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


def without_totals(sheet: Sheet, earlier: Sums, findings: Findings) -> Sheet:
    """Of the last sheet of a file. `earlier` has the sums of all before it."""
    if sheet.origin.kinds:
        return sheet
    n_totals, unproven = summary_rows(sheet.cells, earlier)
    end = len(sheet.lines) - n_totals
    for row in unproven:
        fate, footer = ("kept", len(sheet.lines) - row) if row < end else ("skipped", 0)
        findings.doubt(
            "totals",
            f"{sheet.origin.source}, {sheet.origin.unit} {sheet.lines[row]} is labelled as a total "
            f"but does not quite add up, and is {fate}; "
            f"give {spelt('footer', footer)} if that is wrong",
        )
    if not n_totals:
        return sheet
    where = f"from {sheet.origin.unit} {sheet.lines[end]} on"
    what = "notes" if FOOTNOTE.fullmatch(sheet.cells[end, 0]) else "totals"
    sheet.remarks.append(f"Skipped the {what} {where} ({spelt('footer', 0)} keeps them).")
    while end and not any(sheet.cells.row(end - 1)):
        end -= 1
    return sheet.part(0, end)


def without_last(records: Iterator[Record], n_rows: int | None) -> Iterator[Record]:
    """Whatever their length. Blank ones do not count."""
    if not n_rows:
        yield from records
        return
    waiting: deque[Record] = deque()
    n_filled = 0
    for record in records:
        waiting.append(record)
        n_filled += any(map(_stripped, record[1]))
        while n_filled > n_rows:
            n_filled -= any(map(_stripped, waiting[0][1]))
            yield waiting.popleft()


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
    origin: Origin, names: list[str], fewest_cells: int, records: Iterator[Record]
) -> Iterator[tuple[Int[np.ndarray, " rows"], pl.DataFrame]]:
    """Chunks of rows, each after its line numbers. The first is empty."""
    width = len(names)
    lines: list[int] = []
    texts: list[str] = []

    def table() -> tuple[Int[np.ndarray, " rows"], pl.DataFrame]:
        n_rows = len(lines)
        by_column = np.arange(len(texts)).reshape(n_rows, width).T.ravel()
        cells = pl.Series(texts, dtype=pl.String).gather(by_column)
        columns = {name: cells.slice(place * n_rows, n_rows) for place, name in enumerate(names)}
        return np.array(lines, int), pl.DataFrame(columns)

    yield table()
    rows_at_once = max(CELLS_AT_ONCE // width, _LEAST_ROWS_AT_ONCE)
    for line, cells in records:
        if len(cells) != width:
            if len(cells) < 2 and not any(map(_stripped, cells)):
                continue
            cells = _resized(origin, line, cells, fewest_cells, width)
        lines.append(line)
        texts += cells
        if len(lines) == rows_at_once:
            yield table()
            lines.clear()
            texts.clear()
    yield table()


def _all_equal(cells: pl.DataFrame, texts: list[str]) -> Bool[np.ndarray, " rows"]:
    equal = np.ones(len(cells), bool)
    for column, text in zip(cells, texts, strict=True):
        equal = equal & (column == text).to_numpy()
        if not equal.any():
            break
    return equal


def _resized(origin: Origin, line: int, cells: list[str], fewest: int, width: int) -> list[str]:
    """A row with the header's length, from which it may differ only by trailing separators."""
    is_blank = not any(map(_stripped, cells))
    is_short = len(cells) < fewest and not TOTAL.fullmatch(cells[0].strip())
    if not is_blank and (is_short or any(map(_stripped, cells[width:]))):
        raise ValueError(
            f"{origin.source}, {origin.unit} {line} has {counted(len(cells), 'cell')}, "
            f"but the header has {fewest}; mend or remove that {origin.unit}, or correct the "
            f"guess ({origin.form}) with {spelt('separator')}, {spelt('header')} or "
            f"{spelt('footer')}"
        )
    padding = [""] * (width - len(cells))
    return cells[:width] + padding
