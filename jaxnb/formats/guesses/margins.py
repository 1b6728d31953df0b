"""Rows that are not data: types, roles or units under the header, and totals at the end."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from jaxnb.formats.guesses.header import NUMBER
from jaxnb.formats.guesses.units import is_unit
from jaxnb.formats.numbers import parse_numbers

_TYPE = re.compile(
    r"<?(?:continuous|discrete|string|text|time|basket|nominal|categorical|category|ordinal|factor"
    r"|numeric|number|real|double|float\d*|int\d*|integer|bool|boolean|logical|character|object"
    r"|date|datetime|str|chr|dbl|fct|lgl|[if]\d\d)>?",
    re.IGNORECASE,
)
_SHORT_TYPES = ("c", "d", "s", "t")  # Orange's
_NOMINAL = ("d", "discrete", "nominal", "categorical", "category", "factor", "fct")
_IGNORED = ("meta", "m", "ignore", "i", "weight", "w", "id")
_ROLE = re.compile(rf"class|c|target|label|input|feature|{'|'.join(_IGNORED)}|\S+=\S*")
_RULE = re.compile(r":?-{2,}:?|:-+:?|={3,}")
_SUMMARY = re.compile(
    r"(?:grand |sub-?|overall )?(?:totals?|totale?s?|totaal|sum|summe|somme|suma|gesamt(?:summe)?"
    r"|average|avg|mean|mittelwert|moyenne)\b.{0,24}",
    re.IGNORECASE,
)
_MOST_SUMMARY_ROWS = 3
_COLUMNS_SUMMED = 16
_FEWEST_ROWS_OF_A_SUM = 4  # with fewer, an unlabelled row may be their sum by chance

Rows = Sequence[list[str]]


class Notes(NamedTuple):
    """The rows between the header and the data.

    Attributes:
        roles: For each column "nominal", "ignored" or "", as far as the rows say.
    """

    n_rows: int = 0
    what: str = "notes"
    roles: Sequence[str] = ()


def notes_below(rows: Rows, n_given: int | None) -> Notes:
    """Among the first rows under the header."""
    if n_given is not None or len(rows) < 2 or not any(rows[0]):
        return Notes(n_given or 0)
    first, second, *rest = rows
    filled = list(filter(None, first))
    if len(filled) > 1 and all(map(_RULE.fullmatch, filled)) and first not in rest:
        return Notes(1, "dashes")
    has_roles = all(_ROLE.fullmatch(word) for cell in second for word in cell.split())
    has_roles = has_roles and bool(rest) and not _is_like_those_below(second, rest)
    if _are_types(first, rest if has_roles else rows[1:], has_roles):
        pairs = zip_longest(first, second if has_roles else (), fillvalue="")
        return Notes(1 + has_roles, "types", [_role(*pair) for pair in pairs])
    return Notes(1, "units") if _are_units(first, rows[1:]) else Notes()


def _column(rows: Rows, number: int) -> list[str]:
    return [cells[number] for cells in rows if number < len(cells) and cells[number]]


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_like_those_below(row: list[str], below: Rows) -> bool:
    """Whether most of its cells come again."""
    repeats = [cell in _column(below, number) for number, cell in enumerate(row) if cell]
    return 2 * sum(repeats) > len(repeats)


def _are_types(row: list[str], below: Rows, has_roles: bool) -> bool:
    def is_type(number: int, cell: str) -> bool:
        if _TYPE.fullmatch(cell) or cell in _SHORT_TYPES:
            return True
        levels = [level.replace("\\ ", " ") for level in re.split(r"(?<!\\) ", cell)]
        return len(levels) > 1 and set(_column(below, number)) <= {*levels, "?"}

    filled = {number: cell for number, cell in enumerate(row) if cell}
    if len(filled) < 2 or not all(is_type(number, cell) for number, cell in filled.items()):
        return False
    # Single letters and lists of words could well be data, so they need more to go by.
    stands_over_numbers = any(
        _is_numeric(_column(below, number)) and not NUMBER.fullmatch(cell)
        for number, cell in filled.items()
    )
    are_words = all(map(_TYPE.fullmatch, filled.values())) and not _is_like_those_below(row, below)
    return has_roles or stands_over_numbers or are_words


def _role(kind: str, flags: str) -> str:
    if set(flags.split()) & set(_IGNORED):
        return "ignored"
    return "nominal" if kind.lower().strip("<>") in _NOMINAL or " " in kind else ""


def _are_units(row: list[str], below: Rows) -> bool:
    """Most of what it has over numbers is a unit, and nothing is a value."""
    if not any(map(is_unit, row)) or any(map(NUMBER.fullmatch, row)):
        return False
    columns = [(cell, _column(below, number)) for number, cell in enumerate(row) if cell.strip("-")]
    over_numbers = [is_unit(cell) for cell, cells in columns if _is_numeric(cells)]
    has_a_level = any(cell in cells for cell, cells in columns)
    return not has_a_level and any(over_numbers) and 2 * sum(over_numbers) >= len(over_numbers)


def n_summary_rows(cells: pl.DataFrame, is_whole: bool) -> int:
    """How many of the last rows are totals or means. Only a whole table can be added up."""
    for n_rows in range(min(_MOST_SUMMARY_ROWS, len(cells) - 2), 0, -1):
        above = cells[:-n_rows]
        first, *others = (cells.row(number - n_rows) for number in range(n_rows))
        if all(map(_has_a_label, others)) and _is_summary(first, above, is_whole):
            return n_rows
    return 0


def _has_a_label(row: Sequence[str]) -> bool:
    return any(map(_SUMMARY.fullmatch, row))


def _is_summary(row: Sequence[str], above: pl.DataFrame, is_whole: bool) -> bool:
    """A firm may be called Total, so the word alone is not enough."""
    numbers = [
        n for n, cell in enumerate(row) if re.search(r"\d", cell) and not _SUMMARY.match(cell)
    ]
    words = [
        n for n, cell in enumerate(row) if cell.strip("-") and cell[0] != "#" and n not in numbers
    ]
    sums = (_is_sum(row[number], above.to_series(number)) for number in numbers[:_COLUMNS_SUMMED])
    if not words:
        is_enough = len(above) >= _FEWEST_ROWS_OF_A_SUM and len(numbers) > all(row)
        return is_whole and is_enough and all(sums)
    labels = [number for number in words if _SUMMARY.fullmatch(row[number])]
    if not labels or (above.to_series(labels[0]) == row[labels[0]]).any():
        return False
    is_bare = words == labels and (not all(row) or len(labels) > 1 or not numbers)
    return is_bare or (is_whole and any(sums))


def _is_sum(cell: str, column: pl.Series) -> bool:
    """But for rounding."""
    for mark in ".,":
        (total,) = parse_numbers(pl.Series([cell]), mark)
        if not total:
            continue
        values = parse_numbers(column.filter(column != ""), mark).cast(pl.Float64)
        _, has_decimals, decimals = cell.partition(mark)
        rounding_error = 10.0 ** -len(decimals) / 2 if has_decimals else 0.5
        is_close = abs(values.sum() - total) <= rounding_error + 1e-9 * abs(total)
        if is_close and (values != 0).sum() > 1:
            return True
    return False
