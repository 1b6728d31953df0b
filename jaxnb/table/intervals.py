"""A column of measurements as the states of a network's variable.

The states' names hold the cuts, so every kind of network file keeps them.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float, Float64, Shaped

from jaxnb.table.cells import Cells
from jaxnb.table.nominal import Level, as_numbers

ANY_VALUE = "(any value)"
MOST_VALUES_UNCUT = 20
_FEWEST_INTERVALS = 2
_MOST_INTERVALS = 6
_LEEWAY = 0.1  # of an interval's weight, which a cut may shift to become a rounder number
_UNITS_OF_TIME = ("D", "m", "s", "ms", "us", "ns")


def interval_states(cuts: Sequence[str]) -> tuple[str, ...]:
    """The states of a column that is cut at these values."""
    if not cuts:
        return (ANY_VALUE,)
    between = [f"{low} to {high}" for low, high in pairwise(cuts)]
    return (f"≤ {cuts[0]}", *between, f"> {cuts[-1]}")


def cuts_for(cells: Cells, weight: Float[np.ndarray, " rows"]) -> list[str] | None:
    """Into a few intervals of about equal weight; None unless it has many numbers or dates."""
    if cells.categorical or cells.values.dtype.kind not in "fiuM":
        return None
    is_present = ~cells.missing & (weight > 0)
    values, place = np.unique(cells.values[is_present], return_inverse=True)
    if len(values) <= MOST_VALUES_UNCUT:
        return None
    values = values if values.dtype.kind == "M" else values.astype(float)
    up_to = np.bincount(place, weight[is_present]).cumsum()
    # More rows can pay for more states.
    n_intervals = int(np.clip(math.log2(len(place)) / 2, _FEWEST_INTERVALS, _MOST_INTERVALS))

    cuts: list[Any] = []
    last = -1
    for n_left in range(n_intervals, 1, -1):
        if last == len(values) - 2:
            break
        below = up_to[last] if cuts else 0
        share = (up_to[-1] - below) / n_left
        best = last + 1 + np.abs(up_to[last + 1 : -1] - below - share).argmin()
        for text, cut in _roundings(values[best]):
            end = values.searchsorted(cut, "right") - 1
            if last < end < len(values) - 1 and abs(up_to[end] - up_to[best]) <= _LEEWAY * share:
                cuts.append(text)
                last = end
                break
    return cuts


def _roundings(value: Any) -> Iterator[tuple[str, Any]]:
    """From the roundest to the value itself, each with its text."""
    if isinstance(value, np.datetime64):
        for unit in _UNITS_OF_TIME:
            date = value.astype(f"datetime64[{unit}]")
            yield str(date), date
        return
    for digits in range(17):
        number = float(f"{value:.{digits}e}")
        yield repr(number).removesuffix(".0"), number


def intervals_in(states: Sequence[Level], cells: Cells) -> Float64[np.ndarray, " rows"] | None:
    """The state that holds each value, or NaN; None unless `states` are `interval_states`."""
    texts = [str(state).removeprefix("≤ ").rpartition(" to ")[2] for state in states[:-1]]
    if not texts or tuple(states) != interval_states(texts):
        return None
    try:
        cuts: Any = np.array(texts, float)
        values: Any = as_numbers(cells) if cells.values.dtype.kind != "f" else cells.values
    except ValueError:
        cuts = _as_dates(np.array(texts, object))
        values = _as_dates(cells.values)
        if np.isnat(cuts).any():
            return None
    return np.where(np.isnan(values), np.nan, cuts.searchsorted(values))


def _as_dates(values: Shaped[np.ndarray, " rows"]) -> Shaped[np.ndarray, " rows"]:
    """NaT for what is no date, nor text that spells one as ISO 8601 does."""

    def as_date(text: object) -> np.datetime64:
        try:
            return np.datetime64(text if isinstance(text, str) else "NaT", "us")
        except ValueError:
            return np.datetime64("NaT", "us")

    return values if values.dtype.kind == "M" else np.array(list(map(as_date, values)), "M8[us]")
