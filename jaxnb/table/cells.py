"""A table as named NumPy columns, and the typing of one column's values."""

import datetime as dt
import numbers
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Integer, Real, Shaped

from jaxnb.core.options.checks import listed

# A column's distinct values, and each row's place among them; −1 for a missing value.
Coded = tuple[Shaped[np.ndarray, " distinct"], Integer[np.ndarray, " rows"]]


EXACT_INTEGERS = 2**53  # in float64


class Cells(NamedTuple):
    """One column as it came.

    Attributes:
        values: Floats, integers, booleans or dates; or objects, if it holds text.
        missing: Where the value is missing. `values` is arbitrary there.
        categorical: Whether its dataframe declares it a category.
        coded: The distinct values and their places, if its dataframe could tell.
        categories: All that a category declares, whether they occur or not.
        is_ordered: Whether their order has a meaning.
        source: For seconds, what they were: "time", or NumPy's name for the type of a duration.
        offsets: For timestamps with a zone, its distinct offsets from UTC, in minutes.
    """

    name: str
    values: Shaped[np.ndarray, " rows"]
    missing: Bool[np.ndarray, " rows"]
    categorical: bool = False
    coded: Coded | None = None
    categories: Shaped[np.ndarray, " declared"] | None = None
    is_ordered: bool = False
    source: str | None = None
    offsets: tuple[int, ...] = ()

    def of_rows(self, rows: Integer[np.ndarray, " some"]) -> "Cells":
        coded = self.coded and (self.coded[0], self.coded[1][rows])
        return self._replace(values=self.values[rows], missing=self.missing[rows], coded=coded)

    def value_at(self, row: int) -> object:
        """As a Python value, for a message."""
        return self.values[row : row + 1].tolist()[0]


@dataclass(frozen=True)
class Table:
    """Columns are converted only when asked for.

    Attributes:
        named: Whether the names are the user's own. If not they are x0, x1, ...
        matrix: The whole table, if it is one array of numbers.
        as_list: A column as Python values, or None if they would not tell all about it. For a few
            rows that is far quicker than `column`.
        is_watched: Whether to warn of columns that have changed since training.
    """

    names: tuple[str, ...]
    n_rows: int
    column: Callable[[int], Cells]
    named: bool = True
    matrix: Real[np.ndarray, "rows columns"] | None = None
    as_list: Callable[[int], list[Any] | None] = lambda number: None
    is_watched: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """For pickle, with every column converted."""
        columns = list(map(self.column, range(len(self.names))))
        return Table, (self.names, self.n_rows, columns.__getitem__, self.named)

    def of_rows(self, rows: Integer[np.ndarray, " some"]) -> "Table":
        return Table(self.names, len(rows), lambda i: self.column(i).of_rows(rows), self.named)


def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(n_columns))


def check_distinct(names: list[str], source: str = "the table") -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        problem = f"{source} has more than one column called {listed(repeated)}"
        raise ValueError(f"{problem}; rename or remove one")


def of_vector(name: str, values: Shaped[np.ndarray, " rows"]) -> Cells:
    match values.dtype.kind:
        case "f":
            return Cells(name, values, np.isnan(values))
        case "i" | "u" | "b":
            return Cells(name, values, np.zeros(len(values), bool))
        case "M":
            return Cells(name, values, np.isnat(values))
        case "m":
            seconds = of_vector(name, values / np.timedelta64(1, "s"))
            return seconds._replace(source=values.dtype.name)
        case "c":
            raise ValueError(f"Complex data not supported, as in {name!r}")
        case "S":
            return of_vector(name, np.char.decode(values))
        case "V":  # such as JAX's bfloat16
            return of_vector(name, values.astype(np.float32))
    return _of_objects(name, values.astype(object))


def _of_objects(name: str, values: Shaped[np.ndarray, " rows"]) -> Cells:
    """Objects of one family become a typed array. Others stay as they are, and are read as text."""
    types = set(map(type, values))
    if types <= {str}:
        return Cells(name, values, np.zeros(len(values), bool))
    if any(issubclass(kind, list | dict | set | np.ndarray) for kind in types):
        raise TypeError(
            f"column {name!r} holds containers; "
            "each cell of the argument must be one string, number or date"
        )
    missing = _missing_among(values)
    typed = _typed(name, values[~missing])
    if typed is None:
        return Cells(name, values, missing)
    filled = np.zeros(len(values), typed.dtype)
    filled[~missing] = typed
    cells = Cells(name, filled, missing)
    if any(issubclass(kind, dt.datetime) for kind in types) and typed.dtype.kind == "M":
        ahead = {one.utcoffset() for one in values[~missing] if getattr(one, "tzinfo", None)}
        return cells._replace(
            offsets=tuple(sorted(one // dt.timedelta(minutes=1) for one in ahead))
        )
    if any(issubclass(kind, dt.timedelta) for kind in types):
        return cells._replace(source="timedelta64[us]")
    return cells._replace(source="time") if dt.time in types else cells


def _missing_among(objects: Shaped[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
    null_types: set[type] = {type(None)}
    if pandas := sys.modules.get("pandas"):
        null_types |= {type(pandas.NA), type(pandas.NaT)}
    # Only NaN and NaT differ from themselves.
    marks = (type(value) in null_types or value != value for value in objects)
    return np.fromiter(marks, bool, len(objects))


def _typed(name: str, present: Shaped[np.ndarray, " n"]) -> Shaped[np.ndarray, " n"] | None:
    types = set(map(type, present))

    def all_are(*family: type) -> bool:
        return all(issubclass(kind, family) for kind in types)

    if not types or (all_are(numbers.Real, Decimal) and not all_are(bool)):
        return _numbers(name, present, are_integers=all_are(numbers.Integral))
    if all_are(bool, np.bool_):
        return present.astype(bool)
    if all_are(dt.date, np.datetime64):
        return np.array([_moment(value) for value in present])
    if all_are(dt.time, dt.timedelta):
        return np.array([_seconds(value) for value in present])
    return None


def _numbers(
    name: str, present: Shaped[np.ndarray, " n"], are_integers: bool
) -> Real[np.ndarray, " n"]:
    floats = present.astype(np.float64)
    are_whole = np.isfinite(floats).all() and (floats == np.rint(floats)).all()
    are_large = are_whole and np.abs(floats).max(initial=0) >= EXACT_INTEGERS
    may_be_rounded = are_large and not all(isinstance(value, float) for value in present)
    if not (are_integers or may_be_rounded):
        return floats
    exact = [int(value) for value in present]
    dtype = np.int64 if max(exact, default=0) < 2**63 else np.uint64
    try:
        return np.array(exact, dtype)
    except OverflowError:
        if len(np.unique(floats)) == len(set(exact)):
            return floats
        raise ValueError(
            f"column {name!r} holds integers that 64 bits cannot tell apart; pass them as text"
        ) from None


def _moment(value: dt.date | np.datetime64) -> np.datetime64:
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if hasattr(value, "to_datetime64"):  # a pandas Timestamp, which has nanoseconds
        return value.to_datetime64()
    return np.datetime64(value)


def _seconds(value: dt.time | dt.timedelta) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    return value.total_seconds()
