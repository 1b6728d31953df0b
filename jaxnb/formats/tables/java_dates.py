"""Dates by a pattern of Java's SimpleDateFormat, as ARFF declares them.

A field is read as Java reads it, or else refused. Python's `strptime` differs in several.
"""

import datetime as dt
import re
from collections.abc import Callable
from functools import partial

from jaxnb.formats.tables.dates import MONTH_NUMBERS, YEARS_AHEAD

_NUMBERS = "yMdHhmsS"
_PART = re.compile(rf"'((?:[^']|'')*)'|([A-Za-z])\2*(?=(?P<next>[{_NUMBERS}])?)|.", re.DOTALL)
_UNSTATED = {"y": "1970", "M": "1", "d": "1", "H": "0", "m": "0", "s": "0", "S": "0"}
_ZONE = r"z|gmt|utc|(?:gmt)?[+-]\d\d?(?::?\d\d)?"  # a name such as CST has several meanings
_WORDS = {"E": "[a-z]+", "a": "[ap]m", "z": _ZONE, "Z": _ZONE, "X": _ZONE}


def date_reader(pattern: str, place: str, last_year: int | None) -> Callable[[str], str]:
    """It gives a cell's date in ISO 8601, or raises ValueError."""
    parts = list(_PART.finditer(pattern))
    letters = [part[2] for part in parts if part[2]]
    for letter in letters:
        if letter not in (*_NUMBERS, *_WORDS) or letters.count(letter) > 1:
            raise ValueError(f"{place}: {letter!r} cannot be read in the date pattern {pattern!r}")
    expression = re.compile("".join(map(_expression, parts)), re.I | re.A)
    ahead = dt.date.today() + dt.timedelta(365.25 * YEARS_AHEAD)
    last = dt.date(last_year, 12, 31) if last_year else ahead
    is_short = any(part[0] in ("y", "yy") for part in parts)
    return partial(_in_iso, expression, last if is_short else None)


def _in_iso(expression: re.Pattern[str], last: dt.date | None, cell: str) -> str:
    """`last` is the latest date that a year of two digits stands for, if the pattern has one."""
    found = expression.fullmatch(cell.lower())
    if not found:
        has_zone = "z" in expression.groupindex
        raise ValueError("of zones, only UTC and offsets are read" if has_zone else "it differs")
    fields = _UNSTATED | found.groupdict()
    fields["M"] = MONTH_NUMBERS.get(fields["M"], fields["M"])
    year, month, day, hour, minute, second, milli = (int(fields[letter]) for letter in "yMdHmsS")
    if "h" in fields:
        if not 1 <= int(fields["h"]) <= 12:
            raise ValueError("h is an hour from 1 to 12")
        hour = int(fields["h"]) % 12 + 12 * (fields.get("a") == "pm")
    if last and len(fields["y"]) == 2:
        year = last.year - (last.year - year) % 100
        year -= 100 * ((year, month, day) > (last.year, last.month, last.day))
    local = dt.datetime(year, month, day, hour, minute, second, 1000 * milli)
    zone = next((fields[letter] for letter in "zZX" if letter in fields), "")
    return local.isoformat() + re.sub(r"([+-])(\d)(?!\d)", r"\g<1>0\2", zone)


def _expression(part: re.Match[str]) -> str:
    letter = part[2]
    if not letter:
        text = part[0] if part[1] is None else part[1].replace("''", "'") or "'"
        return re.escape(text)
    if letter in _WORDS or part[0].startswith("MMM"):
        return f"(?P<{letter}>{_WORDS.get(letter, '[a-z]+')})"
    # A number's width counts only where another field follows it at once.
    digits = len(part[0]) if part["next"] else "1,4"
    return rf"(?P<{letter}>\d{{{digits}}})"
