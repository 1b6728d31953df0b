"""The merged cells of an ods sheet, which calamine does not tell."""

import zipfile
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from jaxnb.formats.tables.xlsx import Place

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_ranges(file: IO[bytes], name: str, values: list[list[Any]]) -> list[tuple[Place, Place]]:
    """The first and the last cell of each. Pandas writes spans too long, so a value ends one."""
    ranges = []
    for (top, left), height, width in _spans(file, name):
        if top < len(values) and left < len(values[top]):
            below = (values[row][left] for row in range(top + 1, min(top + height, len(values))))
            beside = values[top][left + 1 : left + width]
            ranges.append(((top, left), (top + _n_empty(below), left + _n_empty(beside))))
    return ranges


def _n_empty(values: Iterable[Any]) -> int:
    """Of the first ones."""
    return len(list(takewhile(lambda value: value == "", values)))


def _spans(file: IO[bytes], name: str) -> Iterator[tuple[Place, int, int]]:
    """Where each starts, its height and its width."""
    top = 0
    for row in _rows_of(file, name):
        left = 0
        for cell in row:
            height = _number(cell, "rows-spanned")
            width = _number(cell, "columns-spanned")
            if max(height, width) > 1:
                yield (top, left), height, width
            left += _number(cell, "columns-repeated")
        top += _number(row, "rows-repeated")


def _rows_of(file: IO[bytes], name: str) -> Iterator[Element]:
    is_in_the_sheet = False
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if element.tag == f"{_TABLE}table":
                is_in_the_sheet = element.get(f"{_TABLE}name") == name
            elif element.tag == f"{_TABLE}table-row" and event == "end":
                if is_in_the_sheet:
                    yield element
                element.clear()


def _number(element: Element, of_what: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{of_what}", 1)), 1)
