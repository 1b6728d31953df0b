"""Rows between the header and the data: types, roles, units or a rule of dashes."""

import re
from itertools import starmap

from jaxnb.formats.tables.guesses.header import NUMBER, Rows, cells_in
from jaxnb.formats.tables.guesses.units import SIGNS, is_unit, is_word

_TYPE = re.compile(
    r"<?(?:continuous|discrete|string|text|time|basket|nominal|categorical|category|ordinal|factor"
    r"|numeric|number|real|double|float\d*|int\d*|integer|bool|boolean|logical|character|object"
    r"|date|datetime|varchar|char|decimal|num|cat|ord|str|chr|dbl|fct|lgl|[if]\d\d)(?:\(\d+\))?>?",
    re.IGNORECASE,
)
_SHORT_TYPES = ("c", "d", "s", "t")  # Orange's
_NOMINAL = ("d", "discrete", "nominal", "categorical", "category", "factor", "fct")
_IGNORED = ("meta", "m", "ignore", "i", "weight", "w", "id")
_TELLING_ROLES = ("class", "target", "label", "output", "meta", "ignore")
_ROLES = (*_IGNORED, *_TELLING_ROLES, "c", "input", "feature", "attribute")
_RULE = re.compile(r":?-+:?|={3,}")

_MOST_ROWS_OF_WORDS = 3
_COLUMNS_LOOKED_AT = 50

Notes = dict[str, list[str]]  # the rows between the header and the data, by what they hold


def notes_below(rows: Rows) -> Notes:
    """Among the first rows under the header."""
    if len(rows) < 2:
        return {}
    if _is_rule(rows[0]) and rows[0] not in rows[1:]:
        return {"dashes": rows[0]}
    notes = _types_in(rows)
    rest = rows[len(notes) :]
    return notes | {"units": rest[0]} if rest and _are_units(rest[0], rest[1:]) else notes


def n_rows_of_words(rows: Rows) -> int:
    """The first rows that have a word of their own in each of several columns of numbers.

    Or those down to a row of JSON objects, in which surveys identify their questions.
    """
    are_objects = [{cell[:2] for cell in row} == {'{"'} for row in rows[: _MOST_ROWS_OF_WORDS + 1]]
    if sum(are_objects) == 1 < len(are_objects):
        return are_objects.index(True) + 1
    width = min(len(rows[0]), _COLUMNS_LOOKED_AT) if rows else 0
    for n_rows in range(min(_MOST_ROWS_OF_WORDS, len(rows) - 2), 0, -1):
        numeric = {one for one in range(width) if _is_numeric(cells_in(rows[n_rows:], one))}
        above = ({row[one] for one in numeric if one < len(row)} for row in rows[:n_rows])
        are_own = all(sum(map(is_word, cells)) == len(numeric) for cells in above)
        if len(numeric) > 1 and are_own:
            return n_rows
    return 0


def _is_rule(row: list[str]) -> bool:
    """Markdown's has a bar at each end. A lone dash is otherwise a missing value."""
    has_bars = len(row) > 2 and not row[0] and not row[-1]
    cells = row[1:-1] if has_bars else row
    is_long = has_bars or all(len(cell) > 2 for cell in cells)
    return len(cells) > 1 and is_long and all(map(_RULE.fullmatch, cells))


def _types_in(rows: Rows) -> Notes:
    first, second, *rest = rows
    if _are_roles(first, rows[1:]) and _tells_a_role(first):
        return {"roles": first}
    has_roles = bool(rest) and _are_roles(second, rest)
    is_sure = has_roles and _tells_a_role(second)
    if not _are_types(first, rest if has_roles else rows[1:], is_sure):
        return {}
    return {"types": first, "roles": second} if has_roles else {"types": first}


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell.strip(SIGNS))) for cell in cells) > len(cells)


def _comes_again(row: list[str], below: Rows) -> bool:
    """Whether most of its cells do."""
    repeats = [cell in cells_in(below, number) for number, cell in enumerate(row) if cell]
    return 2 * sum(repeats) > len(repeats)


def _are_roles(row: list[str], below: Rows) -> bool:
    words = (word for cell in row for word in cell.lower().split())
    return all(word in _ROLES or "=" in word for word in words) and not _comes_again(row, below)


def _tells_a_role(row: list[str]) -> bool:
    return len(row) > 1 and any(cell.lower() in _TELLING_ROLES for cell in row)


def _are_types(row: list[str], below: Rows, is_sure: bool) -> bool:
    """Single letters and lists of words could well be data, so they need more to go by."""

    def is_type(number: int, cell: str) -> bool:
        if _TYPE.fullmatch(cell) or cell.lower() in _SHORT_TYPES:
            return True
        levels = [level.replace("\\ ", " ") for level in re.split(r"(?<!\\) ", cell)]
        return len(levels) > 1 and set(cells_in(below, number)) <= {*levels, "?"}

    filled = {number: cell for number, cell in enumerate(row) if cell}
    if not all(starmap(is_type, filled.items())):
        return False
    if is_sure or len(filled) < 2:
        return is_sure
    columns = [(cell, cells_in(below, number)) for number, cell in filled.items()]
    if any(_is_numeric(cells) and not NUMBER.fullmatch(cell) for cell, cells in columns):
        return True
    is_about_types = any(_TYPE.fullmatch(one) for _, cells in columns for one in cells)
    are_words = all(map(_TYPE.fullmatch, filled.values())) and not is_about_types
    return are_words or (len(row) > 2 and set(row) == {"d"} and not _comes_again(row, below))


def role_in(kind: str, flags: str) -> str:
    if set(flags.lower().split()) & set(_IGNORED):
        return "ignored"
    return "nominal" if kind.lower().strip("<>") in _NOMINAL or " " in kind else ""


def _are_units(row: list[str], below: Rows) -> bool:
    """Most of what it has over numbers is a unit, and nothing is a value."""
    if not any(map(is_unit, row)) or any(map(NUMBER.fullmatch, row)):
        return False
    columns = [
        (cell, cells_in(below, number)) for number, cell in enumerate(row) if cell.strip("-")
    ]
    over_numbers = [is_unit(cell) for cell, cells in columns if _is_numeric(cells)]
    has_words = any(not is_unit(cell) for cell, cells in columns if not _is_numeric(cells))
    has_a_level = any(cell in cells for cell, cells in columns)
    n_units = sum(over_numbers)
    return not has_a_level and n_units > has_words and 2 * n_units >= len(over_numbers)
