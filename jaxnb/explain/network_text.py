"""A Bayesian network as text, as a Graphviz graph and as JSON values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnb.explain.columns import aligned
from jaxnb.explain.printable import dot_string, printable
from jaxnb.explain.wording import level_text
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

_MOST_STATES_SHOWN = 4


def to_text(named: NamedNetwork) -> str:
    rows = [["Variable", "Parents", "States"]]
    for name, states, parents in zip(named.names, named.states, named.parents, strict=True):
        parent_names = ", ".join(printable(named.names[parent]) for parent in parents)
        rows.append([printable(name), parent_names, states_text(states)])
    return aligned(rows)


def edges_text(named: NamedNetwork, strengths: Mapping[tuple[int, int], float]) -> str:
    """From the strongest down."""
    rows = [["Edge", "Share of resamples"]]
    for ends in sorted(strengths, key=lambda ends: -strengths[ends]):
        edge = " → ".join(printable(named.names[end]) for end in ends)
        rows.append([edge, f"{strengths[ends]:.0%}"])
    return aligned(rows, right=[1])


def table_text(named: NamedNetwork, variable: int) -> str:
    """A line for each combination of the parents' states, with a column for each own state."""
    table = np.asarray(named.network.tables[variable])
    parents = named.parents[variable]
    name = printable(named.names[variable])
    parent_names = [printable(named.names[parent]) for parent in parents]
    rows = [[*parent_names, *(f"{name} = {level_text(one)}" for one in named.states[variable])]]
    for place in np.ndindex(table.shape[:-1]):
        given = [level_text(named.states[one][at]) for one, at in zip(parents, place, strict=True)]
        rows.append([*given, *map(_probability_text, table[place].tolist())])
    title = f"P({name} | {', '.join(parent_names)})" if parents else f"P({name})"
    return f"{title}\n{aligned(rows, right=range(len(parents), len(rows[0])))}"


def states_text(states: tuple[Level, ...]) -> str:
    if len(states) > _MOST_STATES_SHOWN:
        return f"{len(states)} states"
    return ", ".join(map(level_text, states))


def to_dot(named: NamedNetwork, strengths: Mapping[tuple[int, int], float] | None = None) -> str:
    lines = ["digraph network {", '  node [fontname="Helvetica"];']
    for number, name in enumerate(named.names):
        lines.append(f"  {number} [label={dot_string(printable(name))}];")
    for parent, child in named.graph.edges:
        style = ""
        if strengths is not None:
            strength = strengths[parent, child]
            style = f' [label="{strength:.0%}", penwidth={0.5 + 2.5 * strength:.1f}]'
        lines.append(f"  {parent} -> {child}{style};")
    return "\n".join([*lines, "}"])


def to_dict(named: NamedNetwork) -> dict[str, Any]:
    """A table has an axis for each parent, and last one for the variable."""
    return {
        name: {
            "states": list(named.states[number]),
            "parents": [named.names[parent] for parent in named.parents[number]],
            "table": None if named.tables is None else named.tables[number].tolist(),
        }
        for number, name in enumerate(named.names)
    }


def posteriors_text(posteriors: Mapping[str, Mapping[Level, float]]) -> str:
    rows = []
    for name, shares in posteriors.items():
        for number, (state, probability) in enumerate(shares.items()):
            heading = printable(name) if number == 0 else ""
            rows.append([heading, printable(state), _probability_text(probability)])
    return aligned(rows)


def _probability_text(probability: float) -> str:
    if probability == 0 or probability >= 1e-4:
        return f"{probability:.4f}"
    return f"{probability:.1e}"
