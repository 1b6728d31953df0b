"""A network as pgmpy and pyAgrum can both read it, whatever the format.

A name that they would refuse is respelt, and a property keeps the true one for jaxnb.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from jaxtyping import Float

from jaxnb.formats.networks.parts import TRUE_NAMES
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

IDENTIFIER = r"[A-Za-z_]\w*"
BIF_KEYWORDS = "network|variable|probability|property|type|discrete|default|table"

_SPELT_OUT = {"<=": "le", "≤": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus"}


class Written(NamedTuple):
    """A variable. `true_names` is the text of the property, or empty if none is needed."""

    name: str
    states: list[str]
    parents: list[str]
    table: Float[np.ndarray, "*parent_states states"]
    true_names: str


def portable(
    named: NamedNetwork, of_names: re.Pattern[str], of_states: re.Pattern[str]
) -> list[Written]:
    """The variables, with names and states that match these patterns."""
    tables = named.tables or named.network.tables  # which says so, if there are none yet
    variables = []
    names = _spellings(named.names, of_names, key=str.lower)
    for number, name in enumerate(names):
        states = _spellings(_at_least_two(named.states[number]), of_states)
        true_names = [named.names[number], *named.states[number]]
        is_respelt = true_names != [name, *states]
        property = f'{TRUE_NAMES} = "{_encoded(true_names)}"' if is_respelt else ""
        parents = [names[parent] for parent in named.parents[number]]
        table = _with_second_states(np.asarray(tables[number]))
        variables.append(Written(name, states, parents, table, property))
    return variables


def number_text(number: np.floating) -> str:
    """Through text, float32's 0.1 is 0.1."""
    return f"{float(str(number)):.12}"


def _at_least_two(states: tuple[Level, ...]) -> tuple[Level, ...]:
    """pyAgrum needs two states, so a variable with one gets another that never occurs."""
    return states if len(states) > 1 else (*states, f"not {states[0]}")


def _with_second_states(table: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """The table for the states of `_at_least_two`."""
    added = [(0, int(size == 1)) for size in table.shape[:-1]]
    table = np.pad(table, [*added, (0, 0)], "edge")
    return np.concatenate([table, np.zeros_like(table)], -1) if table.shape[-1] == 1 else table


def _encoded(true_names: list[Level]) -> str:
    """Even the first letter of a keyword is escaped, since pgmpy finds blocks by searching."""
    escaped = quote(json.dumps(true_names), safe="")
    return re.sub(BIF_KEYWORDS, lambda word: f"%{ord(word[0][0]):X}{word[0][1:]}", escaped)


def _spellings(
    names: Sequence[Level], allowed: re.Pattern[str], key: Callable[[str], str] = str
) -> list[str]:
    """Spellings that differ even under `key`."""
    is_fine = allowed.fullmatch
    taken: set[str] = set()
    spellings = dict(enumerate(map(str, names)))
    fine_ones_first = sorted(spellings, key=lambda number: not is_fine(spellings[number]))
    for number in fine_ones_first:
        name = spellings[number]
        if not is_fine(name):
            name = re.sub("<=|>=|[≤<>+]", lambda sign: _SPELT_OUT[sign[0]], name)
            name = re.sub(r"[^\w.\-]+", "_", name, flags=re.ASCII)
        if not is_fine(f"_{name}"):
            name = re.sub(r"\W", "_", name, flags=re.ASCII)
        while not is_fine(name) or key(name) in taken:
            name = f"_{name}"
        taken.add(key(name))
        spellings[number] = name
    return list(spellings.values())
