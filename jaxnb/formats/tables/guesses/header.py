"""Finding the row of column names, below any titles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.origin import Origin, Record

MOST_TITLE_ROWS = 60
_COLUMNS_LOOKED_AT = 200
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,:/ -]*")
_DECIMAL = re.compile(r"([+-]?\d*)[.,]\d+")

Rows = Sequence[list[str]]


def header_row(origin: Origin, records: Sequence[Record]) -> int:
    """The line of the header, among the first records that are not blank."""
    lines = [line for line, _ in records]
    rows = [cells for _, cells in records]
    wanted = set(origin.expected)
    top = range(min(len(rows), MOST_TITLE_ROWS))
    # One name over rows with names of their own looks like a title, but no header follows it.
    if len(rows[0]) == 1 and lacks_row_names(rows[0], rows[1:]):
        is_named = rows[0][0] in wanted
        if is_named or (_data_share(rows, 1) and wanted.isdisjoint(rows[1])):
            return lines[0]
    width = max(map(_n_filled, rows))
    complete = [index for index in top if _is_complete(rows[index], width)]
    broad = [index for index in top if _is_broad(rows[index], width)]
    candidates = sorted({*broad, *complete[:1]}) or [0]

    lowest = min(complete, default=0) + 3
    n_wanted = {index: len(wanted & set(rows[index])) for index in candidates if index <= lowest}
    if any(n_wanted.values()):
        return lines[max(n_wanted, key=n_wanted.__getitem__)]

    starts_with_names = bool(complete) and not _data_share(rows, complete[0])
    index = complete[0] if starts_with_names else candidates[0]
    if any(map(NUMBER.fullmatch, rows[index])) or _data_share(rows, index) > 0.5:
        index = _below_wide_title(rows, index, complete)
    if _data_share(rows, index) and _follows_sparse_header(rows, index):
        index -= 1
    line = lines[index]
    problem = f"{origin.place(line)} looks like data, not column names"
    way_out = f"give {spelt('header', line)} if it has the names, or {spelt('header', 0)} if not"
    if _data_share(rows, index) > 0.5:
        if not _counts_up(rows[index]):
            raise ValueError(f"{problem}; {way_out}")
        if any(cell in cells_in(rows[index + 1 :], at) for at, cell in enumerate(rows[index])):
            origin.findings.doubt("numbers", f"{problem}, but is taken for them; {way_out}")
    return line


def n_banner_rows(rows: Rows) -> int:
    """In a file without a header: the first rows, that are narrow and unlike those below."""
    ((width, _),) = Counter(map(len, reversed(rows))).most_common(1)
    for index, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        title = cells[0]
        is_value = NUMBER.fullmatch(title) or any(row[0] == title for row in rows[index + 1 :])
        is_padded_title = _n_filled(cells) == 1 and width > 2 and not title.isalnum() and title
        is_short = len(cells) < width
        if not ((is_short and len(cells) == 1) or ((is_short or is_padded_title) and not is_value)):
            return index
    return 0


def lacks_row_names(names: list[str], rows: Rows) -> bool:
    """Whether every row starts with a name of its own, for which the header has none, as in R."""
    is_one_short = rows and all(len(cells) == len(names) + 1 for cells in rows)
    if not is_one_short or any(map(NUMBER.fullmatch, names)):
        return False
    row_names = {cells[0] for cells in rows} - {""}
    decimals = filter(None, map(_DECIMAL.fullmatch, row_names))
    n_measured = sum(one[1] not in row_names for one in decimals)  # R calls a copy of row 7 "7.1"
    are_measured = 2 * n_measured > len(rows)
    return len(row_names) == len(rows) and not are_measured and any(cells[-1] for cells in rows)


def cells_in(rows: Rows, column: int) -> list[str]:
    return [cells[column] for cells in rows if column < len(cells) and cells[column]]


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_broad(cells: list[str], width: int) -> bool:
    is_comment = cells[0].startswith("# ")
    return _n_filled(cells) > width / 2 and not is_comment


def _is_complete(cells: list[str], width: int) -> bool:
    """Whether every cell is filled, but perhaps the first: a dataframe's index has no name."""
    has_unnamed_index = not cells[0] and len(cells) >= width
    return _n_filled(cells) >= (width - 1 if has_unnamed_index else width)


def _data_share(rows: Rows, index: int) -> float:
    """The share of a row's cells that are numbers, or come again below."""
    below = [cells for cells in rows[index + 1 :] if cells != rows[index]]
    filled = ((number, cell) for number, cell in enumerate(rows[index]) if cell)
    marks = [
        bool(NUMBER.fullmatch(cell)) or cell in cells_in(below, number)
        for number, cell in islice(filled, _COLUMNS_LOOKED_AT)
    ]
    return sum(marks) / len(marks)


def _below_wide_title(rows: Rows, title: int, complete: list[int]) -> int:
    """A row is a title, though as wide as the table, if names and then numbers follow it."""
    for index in complete:
        is_near = title < index <= title + 5 and index + 1 < len(rows)
        if is_near and not _data_share(rows, index) and any(map(NUMBER.fullmatch, rows[index + 1])):
            return index
    return title


def _follows_sparse_header(rows: Rows, index: int) -> bool:
    """Whether the row above is a header in which many names are blank."""
    above = rows[index - 1]
    could_be_header = index > 0 and _n_filled(above) > 1 and len(above) == len(rows[index])
    return could_be_header and not _data_share(rows, index - 1)


def _counts_up(cells: list[str]) -> bool:
    """As years do, or the numbers that name the columns of an array."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    return len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
