"""A tree as indented text."""

from typing import Any

import numpy as np

from jaxnb.explain.printable import printable
from jaxnb.explain.wording import level_text, threshold_text, weight_text
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.schema import Schema


def to_text(schema: Schema, model: Any) -> str:
    """One line per node: the condition that leads to it, and at a leaf its label, weight and purity."""
    nodes, lines = model.nodes, []
    pending = [(0, "all rows", "")]  # a stack, since trees can be deeper than Python's recursion
    while pending:
        node, start, indent = pending.pop()
        n_children = nodes.n_children[node]
        lines.append(
            start + (f" ({weight_text(nodes.counts[node].sum())})" if n_children else _leaf(schema, nodes, node))
        )
        for branch in reversed(range(n_children)):
            fork, stem = ("└─ ", "   ") if branch == n_children - 1 else ("├─ ", "│  ")
            condition = _condition(schema, nodes.questions, node, branch)
            pending.append((nodes.first_child[node] + branch, indent + fork + condition, indent + stem))
    return "\n".join(lines)


def _leaf(schema: Schema, nodes: Any, node: int) -> str:
    counts = nodes.counts[node]
    label = printable(schema.classes[counts.argmax()])
    return f" → {label} ({weight_text(counts.max())} of {weight_text(counts.sum())})"


def _condition(schema: Schema, questions: Any, node: int, branch: int) -> str:
    column, yes = schema.columns[questions.column[node, 0]], branch == 0
    if isinstance(column, NominalColumn):
        words = questions.yes_levels[node, 0] ^ (0 if yes else questions.seen_levels[node, 0])
        codes = np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
        levels = ", ".join(level_text(column.levels[code]) for code in codes)
        return (
            f"{printable(column.name)} = {levels}" if len(codes) == 1 else f"{printable(column.name)} in {{{levels}}}"
        )
    knot = column.knot_number(questions.threshold[node, :1])[0]
    return f"{printable(column.name)} {'≤' if yes else '>'} {threshold_text(column, knot)}"
