"""The extent and the uncalculated formulas of an xlsx sheet."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from posixpath import dirname, join, normpath, split
from string import digits
from typing import IO
from xml.etree.ElementTree import Element, parse
from zipfile import ZipFile

from jaxnb.formats.tables.survey import Place, Survey, elements


def book_in(archive: ZipFile) -> str | None:
    """The path of its main part, if it has one."""
    path = _links(archive, "/").get("officeDocument", "/xl/workbook.xml")
    if path.endswith(".bin"):
        raise ValueError("save xlsb as xlsx")
    return path if _member(archive, path) else None


def survey(archive: ZipFile, path: str, name: str) -> Survey:
    book = parse(archive.open(_member(archive, path)))
    sheets = {sheet.get("name"): sheet.attrib for sheet in book.iterfind(".//{*}sheet")}
    (link,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    strings = _member(archive, join(dirname(path), "sharedStrings.xml"))
    texts = elements(archive.open(strings), "si") if strings else ()
    lengths = [sum(map(len, one.itertext())) for _, one in texts]
    found = Survey()
    zeros = []
    calculated = set()  # the columns that have a formula with any other value
    with archive.open(_member(archive, _links(archive, path)[link])) as sheet:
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


def _member(archive: ZipFile, path: str) -> str:
    """Or "", if there is none. Programs differ in their capitals and their slashes."""
    members = {"/" + name.lower().replace("\\", "/"): name for name in archive.namelist()}
    return members.get(normpath(path).lower(), "")


def _links(archive: ZipFile, path: str) -> dict[str, str]:
    """The paths that a part links to, by the links' ids and by their types."""
    folder, name = split(path)
    member = _member(archive, join(folder, "_rels", f"{name}.rels"))
    links = [one.attrib for one in parse(archive.open(member)).getroot()] if member else []
    keys = ((key, one) for one in links for key in (one["Id"], split(one["Type"])[1]))
    return {key: join(folder, one["Target"]) for key, one in keys}


@lru_cache(2**14)
def _column_number(letters: str) -> int:
    """A is 1."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
