"""From the records below a header to frames of text, without what follows the last row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.guesses import totals
from jaxnb.formats.tables.guesses.header import NUMBER
from jaxnb.formats.tables.origin import BLANKS, Origin, Record

LINE = "\0line"  # the last column, of each row's line; no text can have this name
CELLS_AT_ONCE = 2**19
_LEAST_ROWS_AT_ONCE = 2**8
_ROWS_HELD_BACK = 16  # for the last chunk, so that totals can be told, and cut off


def texts_of(origin: Origin, records: Iterator[Record]) -> Iterator[pl.DataFrame]:
    """At least one chunk, even without rows."""
    sums: totals.Sums = {}
    may_have_totals = origin.reading.footer is None and not origin.kinds
    frames = _frames(origin, _without_footer(origin, _without_clutter(origin, records)))
    end = partial(_without_totals, origin, sums) if may_have_totals else pl.DataFrame
    for chunk in rechunked(frames, origin.rows, end):
        yield chunk
        if origin.rows and may_have_totals:
            totals.add_up(chunk.drop(LINE), sums)


def rechunked(
    frames: Iterable[pl.DataFrame],
    rows: int | None,
    end: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame,
) -> Iterator[pl.DataFrame]:
    """So many rows at a time, or all at once. The last rows first go through `end`."""
    waiting = []
    is_whole = True
    for frame in frames:
        waiting.append(frame)
        while rows and sum(map(len, waiting)) > rows + _ROWS_HELD_BACK:
            joined = pl.concat(waiting)
            yield joined[:rows]
            waiting = [joined[rows:]]
            is_whole = False
    last = end(pl.concat(waiting))
    yield from last.iter_slices(rows) if rows and (len(last) or not is_whole) else [last]


def _is_blank(cells: list[str]) -> bool:
    return not (cells and cells[0].strip(BLANKS)) and not "".join(cells).strip(BLANKS)


def _without_clutter(origin: Origin, records: Iterator[Record]) -> Iterator[Record]:
    """Without empty lines and repeated headers, unless those could be values."""
    first_name, *others = origin.header
    has_words = any(name and not NUMBER.fullmatch(name) for name in origin.header)
    can_repeat = others and has_words and not origin.kinds
    n_headers = 0
    for line, cells in records:
        if not cells or (others and len(cells) == 1 and _is_blank(cells)):
            continue
        # After a byte-order mark, the parser leaves the first name in its quotes.
        if can_repeat and cells[0].strip(BLANKS + '"') == first_name:
            rest = [cell.strip(BLANKS) for cell in cells[1:]]
            if "\0".join(rest).rstrip("\0") == "\0".join(others).rstrip("\0"):
                n_headers += 1
                continue
        yield line, cells
    if n_headers:
        origin.remarks.append(f"Skipped {counted(n_headers, 'repeated header')}.")


def _without_footer(origin: Origin, records: Iterator[Record]) -> Iterator[Record]:
    """Without the last `footer` rows, or else notes such as `Source: …`; nor blank records there.

    A blank record that a row follows is a row of missing values.
    """
    footer = origin.reading.footer
    width = len(origin.names)
    waiting: deque[tuple[int, list[str], bool]] = deque()
    n_rows = 0
    for line, cells in records:
        may_be_note = footer is None and len(cells) < width
        is_note = may_be_note and totals.FOOTNOTE.fullmatch(" ".join(cells).strip())
        is_blank = bool(width > 1 or footer) and _is_blank(cells)
        is_row = not (is_note or is_blank)
        waiting.append((line, [] if is_blank else cells, is_row))
        n_rows += is_row
        while n_rows > (footer or 0):
            line, cells, is_row = waiting.popleft()
            n_rows -= is_row
            yield line, cells
    if notes := [line for line, cells, _ in waiting if cells and not footer]:
        origin.remarks.append(f"Skipped the notes from {origin.unit} {notes[0]} on.")
    elif waiting and not footer:
        origin.remarks.append(f"Skipped {counted(len(waiting), 'blank row')}.")


def _without_totals(origin: Origin, earlier: totals.Sums, last: pl.DataFrame) -> pl.DataFrame:
    """`earlier` has the sums of the rows before the `last` ones."""
    cells = last.drop(LINE)
    n_totals, unproven = totals.summary_rows(cells, earlier)
    end = len(last) - n_totals
    for row in unproven:
        fate, footer = ("kept", len(last) - row) if row < end else ("skipped", 0)
        origin.findings.doubt(
            "totals",
            f"{origin.place(last[row, LINE])} is labelled as a total but does not quite add up, "
            f"and is {fate}; give {spelt('footer', footer)} if that is wrong",
        )
    if n_totals:
        what = "notes" if totals.FOOTNOTE.fullmatch(cells[end, 0]) else "totals"
        where = f"from {origin.unit} {last[end, LINE]} on"
        origin.remarks.append(f"Skipped the {what} {where} ({spelt('footer', 0)} keeps them).")
    while n_totals and end and not any(cells.row(end - 1)):
        end -= 1
    return last[:end]


def _frames(origin: Origin, records: Iterator[Record]) -> Iterator[pl.DataFrame]:
    width = len(origin.names)
    fewest = max((number for number, name in enumerate(origin.header, 1) if name), default=width)
    n_rows = rows_at_once = max(CELLS_AT_ONCE // width, _LEAST_ROWS_AT_ONCE)
    while n_rows == rows_at_once:
        lines = []
        texts = []
        for line, cells in islice(records, rows_at_once):
            lines.append(line)
            texts += cells if len(cells) == width else _resized(origin, line, cells, fewest)
        n_rows = len(lines)
        joined = pl.Series(texts, dtype=pl.String).str.strip_chars(BLANKS)
        frame = joined.reshape((n_rows, width)).arr.to_struct(origin.names).struct.unnest()
        yield frame.hstack([pl.Series(LINE, lines, pl.Int64)])


def _resized(origin: Origin, line: int, cells: list[str], fewest: int) -> list[str]:
    """A row with the header's length, from which it may differ only by trailing separators."""
    width = len(origin.names)
    is_short = 0 < len(cells) < fewest and not totals.TOTAL.fullmatch(cells[0].strip())
    if is_short or not _is_blank(cells[width:]):
        raise ValueError(
            f"{origin.place(line)} has {counted(len(cells), 'cell')}, but the header has {fewest}; "
            f"mend or remove that {origin.unit}, or correct the guess ({origin.form}) with "
            f"{spelt('separator')}, {spelt('header')} or {spelt('footer')}"
        )
    return cells[:width] + [""] * (width - len(cells))
