"""What calamine does not tell of an xlsx sheet, or tells only after it has filled the memory."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from xml.etree import ElementTree

_MOST_BYTES = 2**32
_BYTES_AT_ONCE = 2**22
_CELLS_ALWAYS_ALLOWED = 2**22
_MOST_CELLS_TO_A_VALUE = 16
_START_OF_CELL = rb'<(?:\w+:)?c\b(?=[^>]*?\br="([A-Z]{1,3})(\d{1,7})")([^>]*+)(?<!/)>'
_CELL = re.compile(_START_OF_CELL)
_FORMULA = re.compile(
    _START_OF_CELL
    + rb"\s*<(?:\w+:)?f\b[^>]*+(?:(?<=/)>|>[^<]*+</[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)

Place = tuple[int, int]  # the row and the column, from 0


class _Survey(NamedTuple):
    n_cells: int
    n_rows: int
    n_columns: int
    without_value: list[Place]
    zeros: list[Place]
    calculated: set[int]  # the columns that have a formula with any other value


def uncalculated_cells(file: IO[bytes], name: str, source: str) -> list[Place]:
    """The formulas that have no stored value. It also refuses a sheet that is too large."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise TooLarge(f"{source} unpacks to over 4 GiB, the limit for a spreadsheet")
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        with archive.open(_member_of(archive, book, name)) as sheet:
            found = _survey(sheet)
    area = found.n_rows * found.n_columns
    if area > max(_CELLS_ALWAYS_ALLOWED, _MOST_CELLS_TO_A_VALUE * found.n_cells):
        raise TooLarge(
            f"{source}, sheet {name!r} reaches to row {found.n_rows:,} and column "
            f"{found.n_columns:,}, but has only {found.n_cells:,} values; delete the stray cells"
        )
    # A program that cannot calculate may store 0 for every formula, and ask the next one to do it.
    asks = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
    return found.without_value + (_placeholders(found) if asks else [])


def _placeholders(found: _Survey) -> list[Place]:
    """Beside formulas that were calculated, only a whole column of zeros is suspect."""
    if not found.calculated:
        return found.zeros
    n_zeros = Counter(column for _, column in found.zeros)
    suspect = {column for column, count in n_zeros.items() if count > 1} - found.calculated
    return [place for place in found.zeros if place[1] in suspect]


class TooLarge(ValueError):
    """Of a sheet that is whole, but too large."""


def _member_of(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> str:
    sheets = {sheet.get("name"): sheet.attrib for sheet in book.iterfind(".//{*}sheet")}
    (link,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {one.get("Id"): one.attrib["Target"] for one in links}
    wanted = str(PurePosixPath("/xl", targets[link]))[1:].lower()
    return {member.lower(): member for member in archive.namelist()}[wanted]


def _survey(sheet: IO[bytes]) -> _Survey:
    n_cells = n_rows = n_columns = 0
    without_value = []
    zeros = []
    calculated = set()
    for part in _whole_rows(sheet):
        if cells := _CELL.findall(part):
            letters, rows, _ = zip(*cells, strict=True)
            n_cells += len(cells)
            n_rows = max(n_rows, *map(int, set(rows)))
            n_columns = max(n_columns, *map(_column_number, set(letters)))
        has_formulas = b"<f" in part or b":f" in part
        for column, row, attributes, value in _FORMULA.findall(part) if has_formulas else ():
            place = (int(row) - 1, _column_number(column) - 1)
            if value == b"0":
                zeros.append(place)
            elif not value and b'"str"' not in attributes:  # text may be empty
                without_value.append(place)
            else:
                calculated.add(place[1])
    return _Survey(n_cells, n_rows, n_columns, without_value, zeros, calculated)


def _whole_rows(sheet: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := sheet.read(_BYTES_AT_ONCE):
        whole, _, rest = (rest[-_BYTES_AT_ONCE:] + block).rpartition(b"row>")
        yield whole
    yield rest


def _column_number(letters: bytes) -> int:
    """A is 1."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
