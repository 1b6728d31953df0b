"""What every network file declares, whatever its format; and the network that those parts make."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
from jaxtyping import Float64

from jaxnb.bayesnet.network import MOST_CELLS
from jaxnb.core.options.checks import listed, suggestion
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

# The property in which the writers keep names that other readers would refuse.
TRUE_NAMES = "jaxnb_names"

_TRUE_NAMES_PROPERTY = re.compile(TRUE_NAMES + r'\s*=\s*"(.+)"')
_SUM_TOLERANCE = 0.02
_MOST_AXES = 32


class Token(NamedTuple):
    text: str
    line: int
    kind: str = "word"
    start: int = 0  # in the file's text
    end: int = 0

    def as_probability(self, most: float = 1 + _SUM_TOLERANCE) -> float:
        with suppress(ValueError):
            if 0 <= (number := float(self.text)) <= most:
                return number
        raise Mistake(self, f"{self.text!r} is not a probability")


class Mistake(Exception):
    def __init__(self, token: Token, message: str) -> None:
        super().__init__(f"line {token.line}: {message}")


@dataclass
class Variable:
    """A declaration. The property TRUE_NAMES lists, in JSON, its own name and then its states."""

    name: Token
    states: list[str] = field(default_factory=list)
    properties: list[str] = field(default_factory=list)

    def final_names(self) -> tuple[str, tuple[Level, ...]]:
        """Its own, and those of its states."""
        name = self.name
        if not self.states:
            raise Mistake(name, f"{name.text} has no states")
        if len(set(self.states)) < len(self.states):
            raise Mistake(name, f"{name.text} repeats a state among {listed(self.states)}")
        if not (noted := _TRUE_NAMES_PROPERTY.findall("\n".join(self.properties))):
            return name.text, tuple(self.states)
        try:
            own, *states = json.loads(unquote(noted[-1]))
            are_plain = all(isinstance(one, str | int | float) for one in (own, *states))
            are_sound = are_plain and 0 < len(states) == len(set(states))
        except (ValueError, TypeError, RecursionError):
            are_sound = False
        # The writers give a variable with one state a second, which the true names leave out.
        if not are_sound or len(self.states) != max(len(states), 2):
            raise Mistake(name, f"the property {TRUE_NAMES} does not fit {name.text}; remove it")
        return str(own), tuple(states)


class Entry(NamedTuple):
    """Some probabilities, whose `first` token tells of what.

    "(" is the row for some states of the parents, and "default" all other rows. In a "table" the
    variable's own state changes slowest, and in "data" fastest. Weights need not add up to 1.
    """

    first: Token
    states: list[Token]
    numbers: list[float]
    are_weights: bool = False


@dataclass
class Probability:
    """A probability block. Its `family` is the child, and then the parents."""

    family: list[Token]
    entries: list[Entry] = field(default_factory=list)


def joined(words: list[Token]) -> str:
    return " ".join(word.text for word in words)


def assembled(variables: list[Variable], probabilities: list[Probability]) -> NamedNetwork:
    if not variables:
        raise Mistake(Token("", 1), "the file declares no variable")
    numbers: dict[str, int] = {}
    states: dict[str, tuple[Level, ...]] = {}
    for number, variable in enumerate(variables):
        name, own_states = variable.final_names()
        if variable.name.text in numbers or name in states:
            raise Mistake(variable.name, f"{name} is declared twice")
        numbers[variable.name.text] = number
        states[name] = own_states
    blocks = _blocks_by_child(variables, probabilities, numbers)

    # Cut away the second state that the writers give a variable with only one.
    true_states = [slice(len(own)) for own in states.values()]
    parents = []
    tables = []
    for child, variable in enumerate(variables):
        if child not in blocks:
            raise Mistake(variable.name, f"{variable.name.text} has no probability table")
        others = tuple(numbers[token.text] for token in blocks[child].family[1:])
        table = _table(blocks[child], variable, [variables[other] for other in others])
        parents.append(others)
        tables.append(table[tuple(true_states[member] for member in (*others, child))])
    try:
        return NamedNetwork(tuple(states), tuple(states.values()), tuple(parents), tuple(tables))
    except ValueError as cycle:
        last_in_cycle = list(states).index(str(cycle).rsplit(" → ", 1)[1])
        raise Mistake(blocks[last_in_cycle].family[0], str(cycle)) from None


def _blocks_by_child(
    variables: list[Variable], probabilities: list[Probability], numbers: dict[str, int]
) -> dict[int, Probability]:
    """Checked before anything is allocated: one default row can stand for a huge table."""
    blocks = {}
    n_cells = 0
    for block in probabilities:
        start = block.family[0]
        if unknown := next((one for one in block.family if one.text not in numbers), None):
            hint = suggestion(unknown.text, numbers)
            raise Mistake(unknown, f"there is no variable {unknown.text!r}; {hint}")
        family = [numbers[token.text] for token in block.family]
        if len(family) > _MOST_AXES:
            raise Mistake(start, f"{start.text} has over {_MOST_AXES - 1} parents")
        if family[0] in blocks or len(set(family)) < len(family):
            raise Mistake(start, f"{start.text} has a second table, or a parent twice")
        n_cells += math.prod(len(variables[member].states) for member in family)
        if n_cells > MOST_CELLS:
            problem = f"with that of {start.text}, the tables would hold {n_cells:,} numbers"
            raise Mistake(start, f"{problem}, and the limit is {MOST_CELLS:,}")
        blocks[family[0]] = block
    return blocks


def _table(
    block: Probability, child: Variable, parents: list[Variable]
) -> Float64[np.ndarray, "*parent_states states"]:
    start = block.family[0]
    name = child.name.text
    shape = tuple(len(member.states) for member in (*parents, child))
    table = np.full(shape, np.nan)
    default = None
    for entry in block.entries:
        keyword = entry.first.text.lower()
        is_whole = keyword in ("table", "data")
        values = _distributions(entry, name, shape if is_whole else shape[-1:])
        if keyword == "default":
            default = values
            continue
        place = () if is_whole else _place(entry, parents)
        if not np.isnan(table[place]).all():
            raise Mistake(entry.first, f"these probabilities of {name} were given before")
        table[place] = values
    is_lacking = np.isnan(table)
    if default is not None:
        np.copyto(table, default, where=is_lacking)
    elif is_lacking.any():
        first_lacking = zip(parents, np.unravel_index(is_lacking.argmax(), shape), strict=False)
        states = ", ".join(parent.states[state] for parent, state in first_lacking)
        raise Mistake(start, f"{name} has no probabilities for ({states})")
    return table


def _distributions(
    entry: Entry, name: str, shape: tuple[int, ...]
) -> Float64[np.ndarray, "*parent_states states"]:
    """An entry's numbers in this shape, scaled to add up to exactly 1."""
    needed = math.prod(shape)
    if len(entry.numbers) != needed:
        raise Mistake(entry.first, f"{name} needs {needed} numbers here, not {len(entry.numbers)}")
    is_own_slowest = entry.first.text.lower() == "table"
    values = np.reshape(entry.numbers, (-1, shape[-1]), order="F" if is_own_slowest else "C")
    sums = values.sum(1, keepdims=True)
    worst = sums.flat[abs(sums - 1).argmax()]
    if entry.are_weights and not sums.all():
        raise Mistake(entry.first, f"some probabilities of {name} add up to 0")
    if not entry.are_weights and abs(worst - 1) > _SUM_TOLERANCE:
        raise Mistake(entry.first, f"the probabilities of {name} add up to {worst:g}, not 1")
    return (values / sums).reshape(shape)


def _place(row: Entry, parents: list[Variable]) -> tuple[int, ...]:
    texts = [joined(row.states)] if len(parents) == 1 else [state.text for state in row.states]
    if len(texts) != len(parents):
        problem = f"a row needs a state for each of {len(parents)} parents, not {len(texts)}"
        raise Mistake(row.first, problem)
    place = []
    for text, parent in zip(texts, parents, strict=True):
        if text not in parent.states:
            hint = suggestion(text, parent.states)
            raise Mistake(row.first, f"{parent.name.text} has no state {text!r}; {hint}")
        place.append(parent.states.index(text))
    return tuple(place)
