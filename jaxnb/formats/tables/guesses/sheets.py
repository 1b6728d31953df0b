"""Which sheet of a workbook has the table, and not the notes on it."""

import re
from collections.abc import Sequence

from jaxnb.formats.tables.book import Workbook
from jaxnb.formats.tables.guesses.header import MOST_TITLE_ROWS

_NOTES = re.compile(
    r"(?i)\W*(read.?me|notes?|about|info(rmation)?|cover|contents|instructions?|intro\w*"
    r"|meta.?data|descriptions?|(data.)?dictionary|code.?book|legend|licen[cs]e)(?![a-z])"
)


def sheet_with_the_table(book: Workbook, expected: Sequence[str]) -> tuple[str, bool]:
    """And whether that is proven, by the `expected` names in its header."""
    tables: list[str] = []
    lists: list[str] = []
    for name in sorted(book.visible, key=lambda name: bool(_NOTES.match(name))):
        top = book.cells(name)[0][:MOST_TITLE_ROWS]
        widths = [sum(cell != "" for cell in row) for row in top]
        if not any(widths):
            continue
        broad = [row for row, width in zip(top, widths, strict=True) if 2 * width > max(widths)]
        if expected and set(expected) <= {str(cell).strip() for cell in broad[0]}:
            return name, True
        (tables if len(broad) > 1 and max(widths) > 1 else lists).append(name)
        if tables and not expected:
            break
    return [*tables, *lists, *book.visible][0], False
