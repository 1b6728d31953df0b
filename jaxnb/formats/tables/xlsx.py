"""The extent and the uncalculated formulas of an xlsx sheet."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from string import digits
from typing import IO
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from jaxnb.formats.tables.survey import Place, Survey, elements

BOOK = "xl/workbook.xml"


def survey(archive: ZipFile, name: str) -> Survey:
    book = fromstring(archive.read(BOOK))
    lengths = _lengths_of_shared_strings(archive)
    found = Survey()
    zeros = []
    calculated = set()  # the columns that have a formula with any other value
    with archive.open(_member_of(archive, book, name)) as sheet:
        for place, cell in _filled_cells(sheet):
            found.reach(place[0] + 1, place[1] + 1)
            space = cell.tag.removesuffix("c")
            value = cell.findtext(f"{space}v")
            if cell.get("t") == "s" and value:
                found.n_characters += lengths[int(value)]
            if cell.find(f"{space}f") is None:
                continue
            if value == "0":
                zeros.append(place)
            elif not value and cell.get("t") != "str":  # text may be empty
                found.uncalculated.append(place)
            else:
                calculated.add(place[1])
    # A program that cannot calculate may store 0 for every formula, and ask the next one to do it.
    if any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr")):
        found.uncalculated += _placeholders(zeros, calculated)
    return found


def _filled_cells(sheet: IO[bytes]) -> Iterator[tuple[Place, Element]]:
    """A row or cell that does not state its place follows the one before it."""
    row = 0
    for _, element in elements(sheet, "row"):
        row = int(element.get("r", row + 1))
        column = 0
        for cell in element:
            address = cell.get("r", "")
            letters = address.rstrip(digits)
            column = _column_number(letters) or column + 1
            if len(cell):
                yield (int(address[len(letters) :] or row) - 1, column - 1), cell


def _placeholders(zeros: list[Place], calculated: set[int]) -> list[Place]:
    """Beside formulas that were calculated, only a whole column of zeros is suspect."""
    if not calculated:
        return zeros
    n_zeros = Counter(column for _, column in zeros)
    suspect = {column for column, count in n_zeros.items() if count > 1} - calculated
    return [place for place in zeros if place[1] in suspect]


def _lengths_of_shared_strings(archive: ZipFile) -> list[int]:
    for member in archive.namelist():
        if member.lower() == "xl/sharedstrings.xml":
            with archive.open(member) as strings:
                return [sum(map(len, one.itertext())) for _, one in elements(strings, "si")]
    return []


def _member_of(archive: ZipFile, book: Element, name: str) -> str:
    sheets = {sheet.get("name"): sheet.attrib for sheet in book.iterfind(".//{*}sheet")}
    (link,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {one.get("Id"): one.attrib["Target"] for one in links}
    wanted = str(PurePosixPath("/xl", targets[link]))[1:].lower()
    return {member.lower(): member for member in archive.namelist()}[wanted]


@lru_cache(2**14)
def _column_number(letters: str) -> int:
    """A is 1."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
