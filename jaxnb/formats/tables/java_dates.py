"""Dates by a pattern of Java's SimpleDateFormat, as ARFF declares them.

A field is read as Java reads it, or else refused. Python's `strptime` differs in several.
"""

import datetime as dt
import re
from typing import NamedTuple, Self

from jaxnb.formats.tables.dates import MONTH_NUMBERS, YEARS_AHEAD

_PART = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", re.DOTALL)
_NUMBERS = "yMdHhmsS"
_ZONE = r"z|gmt|utc|(?:gmt)?[+-]\d\d?(?::?\d\d)?"  # a name such as CST has several meanings
_WORDS = {"E": "[a-z]+", "a": "[ap]m", "z": _ZONE, "Z": _ZONE, "X": _ZONE}


class DatePattern(NamedTuple):
    """Its expression has a group for each letter of the pattern.

    Attributes:
        last: The latest date that a year of two digits stands for; None if the pattern has none.
    """

    expression: re.Pattern[str]
    last: dt.datetime | None

    @classmethod
    def of(cls, pattern: str, place: str, last_year: int | None) -> Self:
        parts = list(_PART.finditer(pattern))
        letters = [part[2] for part in parts if part[2]]
        for letter in letters:
            if letter not in (*_NUMBERS, *_WORDS) or letters.count(letter) > 1:
                raise ValueError(
                    f"{place}: {letter!r} cannot be read in the date pattern {pattern!r}"
                )
        expression = "".join(map(_expression, parts, [*parts[1:], None]))
        today = dt.datetime.combine(dt.date.today(), dt.time())
        ahead = today + dt.timedelta(365.25 * YEARS_AHEAD)
        last = dt.datetime.max.replace(last_year) if last_year else ahead
        is_short = any(part[0] in ("y", "yy") for part in parts)
        return cls(re.compile(expression, re.IGNORECASE | re.ASCII), last if is_short else None)

    def parsed(self, cell: str) -> str:
        """In ISO 8601. Raises ValueError."""
        found = self.expression.fullmatch(cell.lower())
        if not found:
            raise ValueError(
                "of zones, only UTC and offsets are read"
                if "z" in self.expression.groupindex
                else "it does not match"
            )
        fields = found.groupdict()
        if not 1 <= int(fields.get("h", 1)) <= 12:
            raise ValueError("h is an hour from 1 to 12")
        month = fields.get("M", "1")
        hour = (
            int(fields["h"]) % 12 + 12 * (fields.get("a") == "pm")
            if "h" in fields
            else int(fields.get("H", 0))
        )
        year, day, minute, second, milliseconds = (
            int(fields.get(letter, usual))
            for letter, usual in zip("ydmsS", (1970, 1, 0, 0, 0), strict=True)
        )
        rest = (
            int(MONTH_NUMBERS.get(month, month)),
            day,
            hour,
            minute,
            second,
            1000 * milliseconds,
        )
        if self.last and len(fields["y"]) == 2:
            year = self.last.year - (self.last.year - year) % 100
            year -= 100 * ((year, *rest[:2]) > (self.last.year, self.last.month, self.last.day))
        zone = next((fields[letter] for letter in "zZX" if letter in fields), "")
        return dt.datetime(year, *rest).isoformat() + re.sub(r"([+-])(\d)(?!\d)", r"\g<1>0\2", zone)


def _expression(part: re.Match[str], following: re.Match[str] | None) -> str:
    letter = part[2]
    if not letter:
        text = part[0] if part[1] is None else part[1].replace("''", "'") or "'"
        return re.escape(text)
    if letter in _WORDS or part[0].startswith("MMM"):
        return f"(?P<{letter}>{_WORDS.get(letter, '[a-z]+')})"
    # A number's width counts only where another field follows it at once.
    digits = len(part[0]) if following and following[2] and following[2] in _NUMBERS else "1,4"
    return rf"(?P<{letter}>\d{{{digits}}})"
