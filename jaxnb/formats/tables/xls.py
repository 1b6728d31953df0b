"""The extent and the text of xls sheets, from the heads of their records."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, dropwhile, takewhile
from struct import unpack_from
from typing import IO

from olefile import OleFileIO

from jaxnb.formats.tables.survey import Survey

# The kinds of record.
_ENDS = (0x0A, 0x2F)  # of a sheet; and of what can be read without a password
_CONTINUED = 0x3C
_SHEET = 0x85
_NUMBERS = 0xBD
_STRINGS = 0xFC
_SHARED_STRING = 0xFD
_CELLS = (0x06, 0xD6, 0x203, 0x204, 0x205, 0x27E, _SHARED_STRING, _NUMBERS)


def surveys(file: IO[bytes]) -> Iterator[Survey]:
    """In the order of the sheets."""
    container = OleFileIO(file)
    stream = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
    strings = dropwhile(lambda record: record[0] != _STRINGS, _records(stream, 0))
    parts = takewhile(lambda record: record[0] in (_STRINGS, _CONTINUED), strings)
    lengths = dict(enumerate(_lengths_of_strings([data for _, data in parts])))
    for start in (data for kind, data in _records(stream, 0) if kind == _SHEET):
        survey = Survey()
        for kind, data in _records(stream, *unpack_from("<I", start)):
            if kind in _CELLS:
                row, column = unpack_from("<HH", data)
                survey.reach(row + 1, column + (len(data) // 6 - 1 if kind == _NUMBERS else 1))
            if kind == _SHARED_STRING:
                survey.n_characters += lengths.get(unpack_from("<I", data, 6)[0], 0)
        yield survey


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while at < len(stream) and (head := unpack_from("<HH", stream, at))[0] not in _ENDS:
        kind, size = head
        at += 4 + size
        yield kind, stream[at - size : at]


def _lengths_of_strings(parts: list[bytes]) -> Iterator[int]:
    """A string may go on in the next part, which first says again how wide its characters are."""
    data = b"".join(parts)
    ends = list(accumulate(map(len, parts)))
    at = 8
    while at + 3 <= len(data):
        n_left, flags, n_runs = unpack_from("<HBH", data[at : at + 5].ljust(5))
        yield n_left
        at += 5 if flags & 8 else 3
        n_after = 4 * n_runs if flags & 8 else 0  # its formatting, and then any phonetic guide
        if flags & 4:
            n_after += unpack_from("<I", data, at)[0]
            at += 4
        while at + (n_left << (flags & 1)) > (end := ends[bisect_left(ends, at)]):
            n_left -= (end - at) >> (flags & 1)
            flags = data[end]
            at = end + 1
        at += (n_left << (flags & 1)) + n_after
