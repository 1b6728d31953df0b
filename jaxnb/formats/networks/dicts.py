"""A network that is written by hand, as `BayesNet.to_dict` gives it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float, Float64

from jaxnb.core.options.checks import listed, suggestion
from jaxnb.explain.wording import plain
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

_KEYS = ("states", "parents", "table")
_SUM_TOLERANCE = 1e-3
_ROUNDING_ERROR = 1e-6


def from_dict(variables: Mapping[str, Mapping[str, Any]]) -> NamedNetwork:
    if not isinstance(variables, Mapping) or not variables:
        raise ValueError("a network needs a dict of at least one variable")
    entries = {str(name): _checked_entry(name, entry) for name, entry in variables.items()}
    if len(entries) < len(variables):
        raise ValueError(f"the names of the variables must differ as text: {listed(variables)}")
    numbers = {name: number for number, name in enumerate(entries)}
    states = (_states(name, entry.get("states", ())) for name, entry in entries.items())
    parents = (_parents(name, entry.get("parents"), numbers) for name, entry in entries.items())
    named = NamedNetwork(tuple(entries), tuple(states), tuple(parents))
    given = [entry.get("table") for entry in entries.values()]
    if all(table is None for table in given):
        return named
    tables = [_as_table(name, table) for name, table in zip(entries, given, strict=True)]
    check_tables(named, tables)
    return replace(named, tables=tuple(map(_rescaled, tables)))


def _states(name: str, states: Any) -> tuple[Level, ...]:
    is_list = isinstance(states, Iterable) and not isinstance(states, str | set | Mapping)
    values = [plain(one) for one in states] if is_list else []
    if not is_list or not all(isinstance(one, str | int | float) and one == one for one in values):
        raise ValueError(f"the states of {name} must be a list of words or numbers, not {states!r}")
    if len(set(values)) < len(values):
        raise ValueError(f"the states of {name} must differ, not be {values}")
    return tuple(values)


def check_tables(named: NamedNetwork, tables: Iterable[Float[np.ndarray, "..."]]) -> None:
    """Raise unless each holds its variable's distributions, given the parents."""
    for name, states in zip(named.names, named.states, strict=True):
        if not states:
            raise ValueError(f"the states of {name} are not known; give them, or fit")
    for variable, table in enumerate(tables):
        name = named.names[variable]
        parents = named.parents[variable]
        shape = named.graph.shapes[variable]
        if table.shape != shape:
            axes = ", ".join(named.names[member] for member in (*parents, variable))
            raise ValueError(
                f"the table of {name} has the shape {table.shape}, not {shape}; "
                f"it needs an axis for the states of each of {axes}"
            )
        is_bad = ~((table >= 0).all(-1) & (abs(table.sum(-1) - 1) <= _SUM_TOLERANCE))
        if is_bad.any():
            place = np.unravel_index(is_bad.argmax(), is_bad.shape)
            pairs = zip(parents, place, strict=True)
            given = ", ".join(f"{named.names[one]} = {named.states[one][at]}" for one, at in pairs)
            raise ValueError(
                f"the table of {name} must hold probabilities that add up to 1 along its last "
                f"axis, but has {listed(table[place].tolist())}{given and f' for {given}'}"
            )


def _checked_entry(name: str, entry: object) -> Mapping[str, Any]:
    if not isinstance(entry, Mapping):
        raise ValueError(f"{name} needs a dict of {listed(_KEYS)}, not a {type(entry).__name__}")
    for key in entry:
        if key not in _KEYS:
            raise ValueError(f"{name} has the key {key!r}; {suggestion(key, _KEYS)}")
    return entry


def _parents(name: str, given: Any, numbers: Mapping[str, int]) -> tuple[int, ...]:
    if isinstance(given, set):
        raise ValueError(f"the parents of {name} need an order, which is that of its table's axes")
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    parents = [] if given is None else list(map(str, [given] if is_one else given))
    for parent in parents:
        if parent not in numbers:
            hint = suggestion(parent, numbers)
            raise ValueError(f"{name} has the parent {parent!r}, which is no variable; {hint}")
        if parents.count(parent) > 1:
            raise ValueError(f"{name} has the parent {parent!r} twice")
    return tuple(numbers[parent] for parent in parents)


def _as_table(name: str, given: Any) -> Float64[np.ndarray, "..."]:
    if given is None:
        raise ValueError(f"{name} has no table; give one to every variable, or to none")
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        raise ValueError(f"the table of {name} must hold numbers, in rows of one length") from None


def _rescaled(table: Float64[np.ndarray, "*axes"]) -> Float64[np.ndarray, "*axes"]:
    """A query leaves tables out on the grounds that they add up to 1."""
    sums = table.sum(-1, keepdims=True)
    return np.where(abs(sums - 1) > _ROUNDING_ERROR, table / sums, table)
