"""CSV, TSV and their kin."""

from collections.abc import Iterator, Sequence
from itertools import islice

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.csv_dialect import Dialect, csv
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.guesses.dialect import Lines, dialect_of
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import Origin, Record, Sheet, sheets_below_header
from jaxnb.table.limits import MOST_COLUMNS, check_columns


def delimited_sheets(
    lines: Lines,
    source: str,
    form_of_text: str,
    reading: Reading,
    expected: Sequence[str],
    findings: Findings,
) -> Iterator[Sheet]:
    dialect, is_declared, quoted = dialect_of(lines, reading, expected)
    form = f"{dialect}, {form_of_text}"
    origin = Origin(source, form, separator=dialect.separator, quoted=quoted)
    records = islice(_records(lines(), dialect, source), is_declared, None)
    return sheets_below_header(origin, records, reading, expected, findings, [])


def _records(lines: Iterator[str], dialect: Dialect, source: str) -> Iterator[Record]:
    reader = dialect.reader(lines)
    line = 1
    try:
        for cells in reader:
            if len(cells) > MOST_COLUMNS:
                check_columns(len(cells), f"{source}, line {line}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        twice = 2 * dialect.quote
        raise ValueError(
            f"{source}, line {line}: a quotation mark is left open, or text follows a closing "
            f"one; put the whole cell in quotation marks and write any inside it as {twice}, "
            f"or correct the guess ({dialect}) with {spelt('quotes')}"
        ) from None
