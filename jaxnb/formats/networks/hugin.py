"""Hugin's NET language, for discrete chance nodes."""

import re
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from jaxnb.formats.networks.parts import Entry, Mistake, Probability, Token, Variable, joined
from jaxnb.formats.networks.portable import IDENTIFIER, number_text, portable
from jaxnb.formats.networks.tokens import Tokens
from jaxnb.table.variables import NamedNetwork

_TOKEN = re.compile(
    r"""(?:\s+|%[^\n]*)*+"""  # spaces and comments are skipped
    r"""(?:"(?P<quoted>(?:[^"\\]|\\.)*+)"|(?P<mark>[{}();=|,])"""
    r"""|(?P<word>[\[\]][^\s\[\]()]{1,60}[\[\]]|[^\s{}();=|,"%]+)"""  # pyAgrum's [0;4[ is a word
    r"""|(?P<stray>.)|(?P<end>\Z))""",
    re.DOTALL,
)
_LARGEST_WEIGHT = 1e100
_NOT_READ = ("continuous", "decision", "utility", "function", "class", "instance", "temporal")
_KEYWORDS = "|".join([*_NOT_READ, "net", "node", "potential", "discrete", "states", "data"])
_NAME = re.compile(rf"(?!(?:{_KEYWORDS})$){IDENTIFIER}", re.ASCII)
_STATE = re.compile(r"[^\s\"\\%](?:[^\"\\%\x00-\x1f\x7f]*[^\s\"\\%])?", re.ASCII)


def read(text: str) -> tuple[list[Variable], list[Probability]]:
    tokens = Tokens(text, _TOKEN)
    variables = []
    probabilities = []
    while tokens.next.kind != "end":
        tokens.takes("discrete")
        if tokens.takes("net"):
            _attributes(tokens)
        elif tokens.takes("node"):
            variables.append(_node(tokens))
        elif tokens.takes("potential"):
            probabilities.append(_potential(tokens))
        elif tokens.is_at(*_NOT_READ):
            raise Mistake(tokens.next, f"only discrete nodes can be read, not {tokens.next.text!r}")
        else:
            raise tokens.unexpected("'net', 'node' or 'potential'")
    return variables, probabilities


def write(named: NamedNetwork) -> str:
    variables = portable(named, _NAME, _STATE)
    lines = ["net {", "}"]
    for variable in variables:
        states = " ".join(f'"{state}"' for state in variable.states)
        lines += [f"node {variable.name} {{", f"  states = ({states});"]
        if variable.true_names:
            lines.append(f"  {variable.true_names};")
        lines.append("}")
    for variable in variables:
        given = f" | {' '.join(variable.parents)}" if variable.parents else ""
        data = _nested(variable.table)
        lines += [f"potential ( {variable.name}{given} ) {{", f"  data = {data};", "}"]
    return "\n".join([*lines, ""])


def _nested(table: Float[np.ndarray, "..."]) -> str:
    if table.ndim == 1:
        return f"({' '.join(map(number_text, table))})"
    return "({})".format("\n    ".join(map(_nested, table)))


def _name(tokens: Tokens) -> Token:
    if tokens.next.kind != "word":
        raise tokens.unexpected("a name")
    return tokens.take()


def _attributes(tokens: Tokens) -> dict[str, list[Token]]:
    """A block of `name = value;`. Brackets only group a value's parts, so they are dropped."""
    attributes = {}
    tokens.expect("{")
    while not tokens.takes("}"):
        name = _name(tokens)
        tokens.expect("=")
        value = []
        while not tokens.takes(";"):
            if tokens.next.kind in ("end", "stray") or tokens.is_at("{", "}"):
                raise tokens.unexpected("';'")
            if (part := tokens.take()).kind != "mark":
                value.append(part._replace(text=re.sub(r"\\(.)", r"\1", part.text)))
        attributes[name.text] = value
    return attributes


def _node(tokens: Tokens) -> Variable:
    name = _name(tokens)
    attributes = _attributes(tokens)
    properties = [f'{key} = "{joined(value)}"' for key, value in attributes.items()]
    return Variable(name, _states(attributes), properties)


def _states(attributes: dict[str, list[Token]]) -> list[str]:
    """A node of intervals, numbers or truth values may leave its labels blank."""
    labels, values, subtype = (
        [part.text for part in attributes.get(name, ())]
        for name in ("states", "state_values", "subtype")
    )
    if labels and all(labels):
        return labels
    if subtype == ["interval"]:
        return [low if low == high else f"[{low}, {high})" for low, high in pairwise(values)]
    return ["false", "true"] if subtype == ["boolean"] else values or labels


def _potential(tokens: Tokens) -> Probability:
    tokens.expect("(")
    child = _name(tokens)
    family = [child]
    if tokens.takes("|"):
        while not tokens.is_at(")"):
            family.append(_name(tokens))
    tokens.expect(")")
    attributes = _attributes(tokens)
    if "data" not in attributes:
        raise Mistake(child, f"the potential of {child.text} has no data; save it with its tables")
    numbers = [part.as_probability(_LARGEST_WEIGHT) for part in attributes["data"]]
    return Probability(family, [Entry(child._replace(text="data"), [], numbers, are_weights=True)])
