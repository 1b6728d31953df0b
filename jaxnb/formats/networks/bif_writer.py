"""Writing the Bayesian Interchange Format."""

import re
from collections.abc import Iterator

import numpy as np

from jaxnb.formats.networks.portable import BIF_KEYWORDS, Written, number_text, portable
from jaxnb.table.variables import NamedNetwork

_WORD = rf"(?!(?:{BIF_KEYWORDS})$)(?:[A-Za-z_][\w.\-]*|\d+[A-DF-Za-df-z_]\w*)"
_NAME = re.compile(_WORD, re.ASCII)
_STATE = re.compile(rf"{_WORD}|-?\d+", re.ASCII)


def write_bif(named: NamedNetwork) -> str:
    variables = portable(named, _NAME, _STATE)
    lines = ["network unknown {", "}"]
    for variable in variables:
        lines += _variable_block(variable)
    for variable in variables:
        lines += _probability_block(variable, [variables[one] for one in variable.parents])
    return "\n".join([*lines, ""])


def _variable_block(variable: Written) -> Iterator[str]:
    yield f"variable {variable.name} {{"
    yield f"  type discrete [ {len(variable.states)} ] {{ {', '.join(variable.states)} }};"
    if variable.true_names:
        yield f"  property {variable.true_names};"
    yield "}"


def _probability_block(variable: Written, parents: list[Written]) -> Iterator[str]:
    given = f" | {', '.join(parent.name for parent in parents)}" if parents else ""
    yield f"probability ( {variable.name}{given} ) {{"
    for place in np.ndindex(variable.table.shape[:-1]):
        label = ", ".join(one.states[state] for one, state in zip(parents, place, strict=True))
        start = f"({label})" if parents else "table"
        yield f"  {start} {', '.join(map(number_text, variable.table[place]))};"
    yield "}"
