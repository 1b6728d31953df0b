"""The extent and the merged cells of ods sheets."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from jaxnb.formats.tables.survey import Range, Survey, elements

CONTENT = "content.xml"
_SPACE = "{{urn:oasis:names:tc:opendocument:xmlns:{}:1.0}}"
_TABLE, _TEXT, _OFFICE = map(_SPACE.format, ("table", "text", "office"))


def surveys(archive: ZipFile) -> Iterator[Survey]:
    """In the order of the sheets."""
    survey = Survey()
    top = 0
    for name, element in elements(archive.open(CONTENT), "table", "table-row"):
        if name == "table-row":
            top = _note_row(survey, element, top)
        else:
            yield survey
            survey = Survey()
            top = 0


def _note_row(survey: Survey, row: Element, top: int) -> int:
    """Gives the number of the next row."""
    n_rows = _number(row, "rows-repeated")
    left = 0
    for cell in row:
        n_columns = _number(cell, "columns-repeated")
        span = (_number(cell, "rows-spanned"), _number(cell, "columns-spanned"))
        if max(span) > 1:
            survey.spans.append(((top, left), *span))
        left += n_columns
        has_value = any(key.startswith(_OFFICE) or key.endswith("formula") for key in cell.attrib)
        if has_value or len(cell):
            survey.reach(top + n_rows, left)
            survey.n_characters += _length(cell) * n_rows * n_columns
    return top + n_rows


def _length(cell: Element) -> int:
    n_spaces = sum(abs(int(run.get(f"{_TEXT}c", 1))) for run in cell.iter(f"{_TEXT}s"))
    stored = (cell.get(f"{_OFFICE}string-value", ""), cell.get(f"{_TABLE}formula", ""))
    return n_spaces + sum(map(len, [*cell.itertext(), *stored]))


def merged_ranges(survey: Survey, values: list[list[Any]]) -> list[Range]:
    """The first and the last cell of each. Pandas writes spans too long, so a value ends one."""
    ranges = []
    for (top, left), height, width in survey.spans:
        if top < len(values) and left < len(values[top]) and values[top][left] != "":
            below = (values[row][left] for row in range(top + 1, min(top + height, len(values))))
            beside = values[top][left + 1 : left + width]
            ranges.append(((top, left), (top + _n_empty(below), left + _n_empty(beside))))
    return ranges


def _n_empty(values: Iterable[Any]) -> int:
    """Of the first ones."""
    return len(list(takewhile(lambda value: value == "", values)))


def _number(element: Element, of_what: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{of_what}", 1)), 1)
