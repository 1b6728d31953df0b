"""Values and comparisons in SQL that mean the same in SQLite and in a database with types.

SQLite keeps dates and times as text, and compares them letter by letter. So each is written in the
form that the rows have there, which other databases read as the value itself.
"""

import datetime as dt
import math
from collections.abc import Sequence

import numpy as np

from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.numeric import NumericColumn

_LONGEST_EXACT_DECIMAL = 8  # characters
_SECONDS_IN_A_DAY = 86_400
_NOT_A_TIME = str(-(2**63))  # what pandas writes to SQLite for a missing duration


def comparison(column: NumericColumn, sign: str, threshold: float | np.datetime64) -> str:
    """`column <= threshold` or `column > threshold`."""
    name = quoted(column.name, '"')
    if isinstance(threshold, np.datetime64):
        return _of_dates(column, name, sign, threshold)
    if column.source == "time":
        since_midnight = dt.timedelta(microseconds=_ticks(min(threshold, _SECONDS_IN_A_DAY), 1e6))
        return f"{name} {sign} '{dt.datetime.min + since_midnight:%H:%M:%S.%f}'"
    if column.source is not None:
        return _of_durations(column.source, name, sign, threshold)
    return f"{name} {sign} {_number(threshold)}"


def among(name: str, levels: Sequence[Level]) -> str:
    listing = ", ".join(map(literal, levels))
    return f"{name} = {listing}" if len(levels) == 1 else f"{name} IN ({listing})"


def nullable(column: NumericColumn | NominalColumn) -> str:
    """An expression that is NULL where the column's value is missing."""
    name = quoted(column.name, '"')
    is_duration = isinstance(column, NumericColumn) and str(column.source).startswith("timedelta")
    return f"NULLIF({_as_text(name)}, '{_NOT_A_TIME}')" if is_duration else name


def _of_dates(column: NumericColumn, name: str, sign: str, threshold: np.datetime64) -> str:
    # A column of whole seconds would round a finer literal to the nearest, and not down.
    if column.source in ("datetime64[s]", "datetime64[ms]"):
        threshold = threshold.astype(column.source).astype(threshold.dtype)
    if not column.offsets:
        return f"{name} {sign} {literal(threshold)}"
    tests = {}
    for minutes in column.offsets:
        offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
        local = str(threshold + np.timedelta64(minutes, "m")).replace("T", " ")
        tests[f"%{offset}"] = f"{name} {sign} '{local}{offset}'"
    return _by_form(name, tests)


def _of_durations(dtype: str, name: str, sign: str, seconds: float) -> str:
    """An INTERVAL; or, since SQLite has none, seconds as REAL or the dataframe's own integers."""
    per_second = np.timedelta64(1, "s") / np.array(1).astype(dtype)
    as_interval = f"{name} {sign} '{_ticks(seconds, 1e6)} microseconds'"
    tests = {
        _NOT_A_TIME: "NULL",
        "%:%": as_interval,
        "% %": as_interval,
        "%.%": f"CAST({_as_text(name)} AS DOUBLE PRECISION) {sign} {double(seconds)}",
        "%": f"CAST({_as_text(name)} AS BIGINT) {sign} {_ticks(seconds, float(per_second))}",
    }
    return _by_form(name, tests)


def _by_form(name: str, tests: dict[str, str]) -> str:
    """The test of the first pattern that the value's text matches; or else the last test."""
    *others, (_, last) = tests.items()
    clauses = " ".join(f"WHEN {_as_text(name)} LIKE '{form}' THEN {test}" for form, test in others)
    return f"(CASE {clauses} ELSE {last} END)" if others else last


def _as_text(name: str) -> str:
    return f"CAST({name} AS VARCHAR(64))"


def _ticks(seconds: float, per_second: float) -> int:
    """The most that do not exceed so many seconds, as `predict` compares them."""
    nearest = round(seconds * per_second)
    return nearest - (nearest / per_second > seconds)


def _number(number: float) -> str:
    """Beside a REAL column a decimal is rounded to a REAL, which does harm if that is up."""
    if isinstance(number, int) or not math.isfinite(number):
        return literal(number)
    is_short = len(repr(number)) <= _LONGEST_EXACT_DECIMAL and "e" not in repr(number)
    return repr(number) if is_short and float(np.float32(number)) <= number else double(number)


def literal(value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        if np.isfinite(float(value)):
            return repr(value)
        return "-9e999" if value < 0 else "9e999"  # SQL has no word for infinity
    text = str(value).replace("T", " ") if isinstance(value, np.datetime64) else str(value)
    return quoted(text, "'")


def double(number: float) -> str:
    """Without an exponent, many databases would take it for a decimal of limited precision."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL has no way to write the NUL character in {text!r}")
    return quote + text.replace(quote, 2 * quote) + quote
