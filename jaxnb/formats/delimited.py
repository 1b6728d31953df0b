"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

from jaxnb.formats.sheet import SAMPLE_ROWS, Origin, Reading, Record, Sheet, sheets_below_header
from jaxnb.formats.text import lines_of

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPACE_AFTER_QUOTE = re.compile(r'((?:^|[,;|\t]) *"(?:[^"]|"")*+") +(?=[,;|\t]|$)')


def delimited_sheets(
    file: IO[bytes], source: str, encoding: str, reading: Reading, expected: Sequence[str]
) -> Iterator[Sheet]:
    sample = list(islice(lines_of(file, source, encoding), SAMPLE_ROWS + (reading.header or 0)))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', sample[0]) if sample else None
    below_titles = sample[max((reading.header or 0) - 1, bool(declared)) :]
    separator = reading.separator or (declared[1] if declared else _separator_of(below_titles, expected))
    form = f"{_SEPARATORS.get(separator, repr(separator))}, {encoding}"
    records = _records(lines_of(file, source, encoding), separator, source)
    origin = Origin(source, form, decimal=None if separator == ";" else ".")
    return sheets_below_header(origin, islice(records, bool(declared), None), reading.header, expected, [])


def _separator_of(lines: list[str], expected: Sequence[str]) -> str:
    """The one that gives most rows one length; on a tie, the one that is least likely to be part of a cell."""

    def evenness(separator: str) -> tuple[bool, int]:
        try:
            rows = [cells for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True) if cells]
        except csv.Error:
            return False, 0
        lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
        even = max(lengths.values(), default=0)
        if separator == " " and (
            even < len(rows) - ('" "' in "".join(lines[:1])) or any(other in "".join(lines[:1]) for other in "\t;|,")
        ):
            even = 0
        has_names = any(cell.strip() in expected for cells in rows[:60] for cell in cells)
        return has_names, even if even > 1 or len(rows) < 3 else 0

    best = max(_SEPARATORS, key=evenness)
    return best if evenness(best)[1] else next((one for one in ",\t" if one not in "".join(lines)), ",")


def _records(lines: Iterable[str], separator: str, source: str) -> Iterator[Record]:
    """Quotes are read strictly, since one that is left open would swallow the rows after it in silence."""

    def tidied(line: str) -> str:
        return _SPACE_AFTER_QUOTE.sub(r"\1", line) if '" ' in line else line

    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    reader, line = csv.reader(map(tidied, lines), delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"{source}, line {line}: a quotation mark is left open, or text follows a closing one; "
            'put the whole cell in quotation marks, and write any inside it as ""'
        ) from None
