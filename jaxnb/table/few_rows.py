"""The fast way in for a few rows, where the time goes into calls and not into arithmetic.

It takes the columns that hold plain Python values, and gives the codes that `encode` would.
"""

from collections.abc import Mapping
from types import NoneType
from typing import Any

import numpy as np
from jaxtyping import Float32, Float64

from jaxnb.table import ticks
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import NumericColumn

FEW_ROWS = 32
_EXACT_INTEGERS = 2**53  # in float64
_SMALL_INTEGERS = 2**24
_NUMBERS = {float, int, NoneType}
_PLAIN = _NUMBERS | {str, bool}


def fill_plain_columns(
    columns: tuple[NumericColumn | NominalColumn, ...],
    lists: Mapping[int, list[Any] | None],
    x: Float32[np.ndarray, "rows columns"],
) -> list[int]:
    """Encode `lists[i]` into column i of `x`. Returns the columns that this could not encode."""
    numeric: dict[int, NumericColumn] = {}
    others = []
    for i, values in lists.items():
        column = columns[i]
        if values is None:
            others.append(i)
        elif isinstance(column, NumericColumn) and _are_plain_numbers(column, values):
            numeric[i] = column
        elif isinstance(column, NominalColumn) and _are_known_levels(column, values):
            x[:, i] = [column.code_of.get(value, np.nan) for value in values]
        else:
            others.append(i)
    if numeric:
        numbers = np.array([lists[i] for i in numeric], np.float64)
        x[:, list(numeric)] = _codes(list(numeric.values()), numbers).T
    return others


def _are_plain_numbers(column: NumericColumn, values: list[Any]) -> bool:
    if column.unit or column.levels or column.knots.dtype.kind != "f":
        return False
    return all(
        abs(value) < _EXACT_INTEGERS if type(value) is int else type(value) in _NUMBERS
        for value in values
    )


def _are_known_levels(column: NominalColumn, values: list[Any]) -> bool:
    """Or missing. Any other value may be a level in another spelling, or deserve a warning."""
    if not set(map(type, values)) <= _PLAIN:
        return False
    present = [value for value in values if value is not None and value == value]
    types = set(map(type, present))
    if len(types) > 1 or (float in types and not all(map(_is_small_integer, present))):
        return False
    if str in types and column.levels and not isinstance(column.levels[0], str):
        return False
    return all(value in column.code_of for value in present)


def _is_small_integer(value: float) -> bool:
    """Any other may have been a float32, which stands for the level that it is written as."""
    return value.is_integer() and abs(value) < _SMALL_INTEGERS


def _codes(
    columns: list[NumericColumn], values: Float64[np.ndarray, "columns rows"]
) -> Float32[np.ndarray, "columns rows"]:
    origins = np.array([[column.origin] for column in columns], np.float64)
    scales = np.array([[column.scale] for column in columns])
    with np.errstate(over="ignore"):
        tick = ticks.tick_below((values - origins) / scales)
    for i, column in enumerate(columns):
        if len(column.knots):
            tick[i] = column.between_knots(values[i], tick[i])
    codes = ticks.float_of(tick)
    codes[np.isnan(values)] = np.nan
    return codes
