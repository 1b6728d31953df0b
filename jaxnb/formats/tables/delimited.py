"""CSV, TSV and their kin."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.guesses.dialect import Dialect, Lines, dialect_of
from jaxnb.formats.tables.long_csv import csv
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import (
    CELLS_AT_ONCE,
    SAMPLE_ROWS,
    Block,
    Origin,
    Record,
    Sheet,
    sheets_below_header,
)
from jaxnb.formats.text import taken
from jaxnb.table.limits import MOST_COLUMNS, check_columns

_WIDEST_BLOCK = 2**10  # polars takes long over each column, so wider rows go through `csv`


def delimited_sheets(
    lines: Lines, source: str, form_of_text: str, reading: Reading, expected: Sequence[str]
) -> Iterator[Sheet]:
    dialect, is_declared = dialect_of(lines, reading, expected)
    form = f"{dialect}, {form_of_text}"
    origin = Origin(source, form, decimal=None if dialect.separator == ";" else ".")
    n_singly = SAMPLE_ROWS + (reading.header or 0) + (reading.below_header or 0) + 1
    records = islice(_records(lines(), dialect, source, n_singly), is_declared, None)
    return sheets_below_header(origin, records, reading, expected, [])


def _records(
    lines: Iterator[str], dialect: Dialect, source: str, n_singly: int
) -> Iterator[Record | Block]:
    """After the first `n_singly` records, plain lines come in blocks."""
    line = 1
    size = n_singly
    while ahead := taken(lines, size):
        first = line
        n_separators = max(one.count(dialect.separator) for one in ahead[-8:])
        size = CELLS_AT_ONCE // (n_separators + 2) + 1
        block = _plain_cells(ahead, dialect) if n_singly <= 0 else None
        if block is not None:
            yield Block(line, block)
            line += len(ahead)
            continue
        reader = dialect.reader(chain(ahead, lines))
        try:
            while reader.line_num < len(ahead):
                cells = next(reader)
                if len(cells) > MOST_COLUMNS:
                    check_columns(len(cells), f"{source}, line {line}")
                yield line, cells
                line = first + reader.line_num
                n_singly -= 1
        except csv.Error:
            twice = 2 * dialect.quote
            raise ValueError(
                f"{source}, line {line}: a quotation mark is left open, or text follows a closing "
                f"one; put the whole cell in quotation marks and write any inside it as {twice}, "
                f"or correct the guess ({dialect}) with {spelt('quotes')}"
            ) from None


def _plain_cells(lines: list[str], dialect: Dialect) -> pl.DataFrame | None:
    """What `csv` would read, but faster. None if lines differ in length, or a cell needs quotes."""
    separator = dialect.separator
    n_separators = lines[0].count(separator)
    if separator == " " or not 0 < n_separators < _WIDEST_BLOCK:
        return None
    if separator == "|" and any(map(dialect.has_escaped_bar, lines)):
        return None
    text = pl.Series(lines, dtype=pl.String).str.strip_suffix("\n")
    if (text.str.count_matches(separator, literal=True) != n_separators).any():
        return None
    if dialect.quotes != "none":
        quote = dialect.quote
        mark = pl.escape_regex(separator)
        letters = f"[^{quote}{mark}" + ("]*" if dialect.quotes == "double" else r'\\"]*')
        cell = f"(?:{quote}{letters}{quote}|{letters})"
        if not text.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
            return None
        text = text.str.replace_all(quote, "", literal=True)
    return text.str.split_exact(separator, n_separators).struct.unnest()
