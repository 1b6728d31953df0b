"""Which sheet of a workbook has the table, and not the notes on it."""

import re

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.book import Workbook
from jaxnb.formats.tables.guesses.header import MOST_TITLE_ROWS
from jaxnb.formats.tables.origin import Origin

_NOTES = re.compile(
    r"(?i)\W*(read.?me|notes?|about|info(rmation)?|cover|contents|instructions?|intro\w*"
    r"|meta.?data|descriptions?|(data.)?dictionary|code.?book|legend|licen[cs]e)(?![a-z])"
)


def sheet_with_the_table(book: Workbook, origin: Origin) -> str:
    """A header that has the expected names proves it."""
    expected = set(origin.expected)
    tables: list[str] = []
    lists: list[str] = []
    for name in sorted(book.visible, key=lambda name: bool(_NOTES.match(name))):
        top = book.cells(name)[0][:MOST_TITLE_ROWS]
        widths = [sum(cell != "" for cell in row) for row in top]
        if not any(widths):
            continue
        broad = [row for row, width in zip(top, widths, strict=True) if 2 * width > max(widths)]
        if expected and expected <= {str(cell).strip() for cell in broad[0]}:
            return name
        (tables if len(broad) > 1 and max(widths) > 1 else lists).append(name)
        if tables and not expected:
            break
    name, *_ = tables + lists + book.visible
    others = [other for other in book.visible if other != name]
    if any(map(book.has_cells, others)):
        problem = f"{origin.source} has {listed(others)} besides the sheet {name!r}, which is read"
        origin.findings.doubt("sheet", f"{problem}; give {spelt('sheet')} to choose")
    return name
