"""What every network file declares, whatever its format; and the network that those parts make."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import unquote

import numpy as np
from jaxtyping import Float64

from jaxnb.bayesnet.network import MOST_CELLS
from jaxnb.core.options.checks import listed, suggestion
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

# The property in which the writers keep names that other readers would refuse.
TRUE_NAMES = "jaxnb_names"

_TRUE_NAMES_PROPERTY = re.compile(TRUE_NAMES + r'\s*=\s*"(.*)"')
_SUM_TOLERANCE = 0.02
_MOST_AXES = 32


class Token(NamedTuple):
    text: str
    line: int
    kind: str = "word"
    start: int = 0  # in the file's text


class Mistake(Exception):
    def __init__(self, token: Token, message: str) -> None:
        super().__init__(f"line {token.line}: {message}")


@dataclass
class Variable:
    """A variable's declaration. `true_names` holds its own name, and then its states."""

    name: Token
    states: list[str] = field(default_factory=list)
    true_names: list[Level] | None = None

    def note(self, property: str) -> None:
        if found := _TRUE_NAMES_PROPERTY.search(property):
            self.true_names = _true_names(found[1], self.name)

    def check(self) -> None:
        name = self.name
        if not self.states:
            raise Mistake(name, f"{name.text} has no states")
        if len(set(self.states)) < len(self.states):
            raise Mistake(
                name, f"the states of {name.text} must differ, not be {listed(self.states)}"
            )
        # The writers give a variable with one state a second, which the true names leave out.
        if self.true_names and max(len(self.true_names) - 1, 2) != len(self.states):
            raise Mistake(name, f"the property {TRUE_NAMES} does not fit the states; remove it")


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


def _true_names(encoded: str, where: Token) -> list[Level]:
    try:
        names = json.loads(unquote(encoded))
    except (ValueError, RecursionError):
        names = None
    has_states = isinstance(names, list) and len(names) > 1
    if not has_states or not all(isinstance(name, str | int | float) for name in names):
        raise Mistake(where, f"the property {TRUE_NAMES} is damaged; remove it")
    return names


def probability_in(token: Token, most: float = 1 + _SUM_TOLERANCE) -> float:
    try:
        number = float(token.text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= most:
        raise Mistake(token, f"{token.text!r} is not a probability")
    return number


def assembled(variables: list[Variable], probabilities: list[Probability]) -> NamedNetwork:
    if not variables:
        raise Mistake(Token("", 1), "the file declares no variable")
    numbers = _numbered(variables)
    _check_size(variables, probabilities, numbers)
    parents = {}
    tables = {}
    starts = {}
    for block in probabilities:
        start = block.family[0]
        family = [_variable_number(token, numbers) for token in block.family]
        child, *others = family
        if child in tables or len(set(family)) < len(family):
            raise Mistake(start, f"{start.text} has a second table, or a parent twice")
        parents[child] = tuple(others)
        tables[child] = _table(block, variables[child], [variables[other] for other in others])
        starts[child] = start

    names = []
    states = []
    for number, variable in enumerate(variables):
        if number not in tables:
            raise Mistake(variable.name, f"{variable.name.text} has no probability table")
        name, *own_states = variable.true_names or [variable.name.text, *variable.states]
        if str(name) in names or len(set(own_states)) < len(own_states):
            raise Mistake(variable.name, f"the property {TRUE_NAMES} repeats a name; remove it")
        names.append(str(name))
        states.append(tuple(own_states))

    # Cut away the second state that the writer gives a variable with only one.
    for child, table in tables.items():
        true_states = tuple(slice(len(states[member])) for member in (*parents[child], child))
        tables[child] = table[true_states]
    order = range(len(variables))
    try:
        return NamedNetwork(
            names=tuple(names),
            states=tuple(states),
            parents=tuple(parents[number] for number in order),
            tables=tuple(tables[number] for number in order),
        )
    except ValueError as cycle:
        last_in_cycle = str(cycle).rsplit(" → ", 1)[1]
        raise Mistake(starts[names.index(last_in_cycle)], str(cycle)) from None


def _numbered(variables: list[Variable]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for number, variable in enumerate(variables):
        variable.check()
        if variable.name.text in numbers:
            raise Mistake(variable.name, f"{variable.name.text} is declared twice")
        numbers[variable.name.text] = number
    return numbers


def _check_size(
    variables: list[Variable], probabilities: list[Probability], numbers: dict[str, int]
) -> None:
    """Before anything is allocated: one default row can stand for a huge table."""
    n_cells = 0
    for block in probabilities:
        start = block.family[0]
        if len(block.family) > _MOST_AXES:
            raise Mistake(start, f"{start.text} has over {_MOST_AXES - 1} parents")
        family = [variables[_variable_number(token, numbers)] for token in block.family]
        n_cells += math.prod(len(member.states) for member in family)
        if n_cells > MOST_CELLS:
            problem = f"with that of {start.text}, the tables would hold {n_cells:,} numbers"
            raise Mistake(start, f"{problem}, and the limit is {MOST_CELLS:,}")


def _variable_number(token: Token, numbers: dict[str, int]) -> int:
    if token.text not in numbers:
        hint = suggestion(token.text, numbers)
        raise Mistake(token, f"there is no variable {token.text!r}; {hint}")
    return numbers[token.text]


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
    order: Literal["C", "F"] = "F" if entry.first.text == "data" else "C"
    values = np.array(entry.numbers).reshape(shape[-1], -1, order=order)
    sums = values.sum(0)
    worst = max(sums.tolist(), key=lambda total: abs(total - 1))
    if entry.are_weights and not sums.all():
        raise Mistake(entry.first, f"some probabilities of {name} add up to 0")
    if not entry.are_weights and abs(worst - 1) > _SUM_TOLERANCE:
        raise Mistake(entry.first, f"the probabilities of {name} add up to {worst:g}, not 1")
    return (values / sums).T.reshape(shape)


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
