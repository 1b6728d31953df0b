"""Users' names, levels and numbers as short, safe text."""

import datetime as dt
import math
from collections.abc import Sequence
from decimal import Decimal, localcontext

import numpy as np

from jaxnb.explain.printable import printable
from jaxnb.table.nominal import Level
from jaxnb.table.numeric import NumericColumn, TimeUnit
from jaxnb.table.schema import Schema

_SINGULAR = {"leaves": "leaf", "columns": "column", "weights": "weight", "edges": "edge"}
# In a day, an hour, a minute, a second, a millisecond and a microsecond.
_MICROSECONDS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)
_NANOSECONDS = (*(1000 * step for step in _MICROSECONDS), 1)


def level_text(level: Level) -> str:
    """Quoted only where it could be misread in a list of levels."""
    text = printable(level)
    if text and text == text.strip() and set(text).isdisjoint(',{}"'):
        return text
    escaped = text.replace('"', '\\"')
    return f'"{escaped}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def size_text(size: int, unit: str) -> str:
    """Of a model. The unit is in the plural, such as "leaves"."""
    return counted(size, _SINGULAR.get(unit, unit), unit)


def levels_text(levels: Sequence[Level], most: int | None = None) -> str:
    listing = ", ".join(map(level_text, levels[:most]))
    if most and len(levels) > most:
        listing += f" and {len(levels) - most:,} more"
    return f"= {listing}" if len(levels) == 1 else f"in {{{listing}}}"


def plain(value: object) -> str | int | float | bool:
    """A label or threshold as a value that JSON has. Dates become ISO 8601 text."""
    if isinstance(value, np.generic) and value.dtype.kind != "M":
        value = value.item()
    return value if isinstance(value, str | int | float) else str(value)


def weight_text(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"


def value_text(value: float, spread: float) -> str:
    """With enough digits to tell apart values that vary by `spread`."""
    if not spread:
        return f"{value:,.7g}"
    decimals = 2 - math.floor(math.log10(spread))
    if abs(value) < 1e15 and decimals < 10:
        return f"{round(value, max(decimals, 0)) + 0:,.{max(decimals, 0)}f}"
    return f"{value:.{max(decimals + math.floor(math.log10(abs(value) or spread)), 0)}e}"


def exact_threshold(column: NumericColumn, knot: int) -> float | int | np.datetime64:
    exact = column.knots[knot].item()
    return np.datetime64(exact, column.unit) if column.unit else exact


def exact_threshold_text(column: NumericColumn, knot: int) -> str:
    """The threshold itself. Unlike `threshold_text`, it is true of new values too."""
    exact = exact_threshold(column, knot)
    if isinstance(exact, np.datetime64):
        return str(np.datetime_as_string(exact, "auto")).replace("T", " ")
    if column.source == "time":
        return (dt.datetime.min + dt.timedelta(seconds=exact)).time().isoformat()
    return repr(exact).removesuffix(".0")


def threshold_text(column: NumericColumn, knot: int) -> str:
    """The shortest number or date that divides the training rows as the threshold does."""
    assert column.gaps is not None
    lower, upper = column.gaps[knot].tolist()
    threshold = column.knots[knot].item()
    if column.levels:
        return level_text(column.levels[int(threshold)])
    if column.source == "time":
        low, high, middle = (round(1e6 * seconds) for seconds in (lower, upper, threshold))
        return _short_date(low, max(high, low + 1), middle, "us").partition(" ")[2] or "00:00"
    if column.unit:
        return _short_date(lower, upper, threshold, column.unit)
    return _short_number(lower, upper, threshold)


def _short_number(lower: float, upper: float, threshold: float) -> str:
    def divides(number: Decimal) -> bool:
        if isinstance(lower, int):
            return lower <= number < upper
        # In a float32 column, 0.2 is less than the value that its user calls 0.2.
        with np.errstate(over="ignore"):
            return lower <= float(number) < upper and float(np.float32(number)) != upper

    middle = Decimal(repr(threshold))
    with localcontext(prec=40):
        for digits in range(21):
            step = Decimal(1).scaleb(middle.adjusted() - digits)
            nearest = middle.quantize(step)
            candidates = (nearest, nearest - step, nearest + step)
            for number in sorted(candidates, key=lambda number: abs(number - middle)):
                if divides(number):
                    return _decimal_text(number)
    return _decimal_text(middle)


def _decimal_text(number: Decimal) -> str:
    number = number.normalize() + 0 if number else Decimal(0)
    return f"{number:f}" if -6 < number.adjusted() < 20 else f"{number.normalize():e}"


def _short_date(lower: int, upper: int, threshold: int, unit: TimeUnit) -> str:
    steps = _MICROSECONDS if unit == "us" else _NANOSECONDS
    candidates = (threshold // step * step + shift for step in steps for shift in (0, step))
    count = next(candidate for candidate in candidates if lower <= candidate < upper)
    text = np.datetime_as_string(np.datetime64(count, unit), "auto")
    return str(text).replace("T", " ")


def labels_in(schema: Schema) -> list[object]:
    are_dates = schema.classes.dtype.kind == "M"  # `tolist` would turn nanoseconds into integers
    return list(schema.classes) if are_dates else schema.classes.tolist()
