"""A tree as indented text, and as a Graphviz graph."""

from collections.abc import Sequence

from jaxnb.explain.nodes import Node, Split
from jaxnb.explain.printable import dot_string


def to_text(nodes: Sequence[Node], surrogates: bool = False) -> str:
    """One line per node: the condition that leads to it, and at a leaf its label and purity."""
    lines = []
    pending = [(nodes[0], "all rows", "")]  # a stack, since a tree can outgrow Python's recursion
    while pending:
        node, start, indent = pending.pop()
        if not node.children:
            lines.append(f"{start} → {node.label_text} ({node.tally})")
            continue
        lines.append(f"{start} ({node.size()})")
        if surrogates:
            for surrogate in node.surrogates:
                lines.append(f"{indent}│ ~ {surrogate_text(node, surrogate)}")
            lines.append(f"{indent}│ ~ otherwise as {node.primary.condition(node.majority)}")
        for branch, child in reversed(list(enumerate(node.children))):
            is_last = child == node.children[-1]
            fork = "└─ " if is_last else "├─ "
            stem = "   " if is_last else "│  "
            child_start = indent + fork + node.primary.condition(branch)
            pending.append((nodes[child], child_start, indent + stem))
    return "\n".join(lines)


def surrogate_text(node: Node, surrogate: Split) -> str:
    branches = sorted(set(surrogate.branches))
    shown = branches if len(node.children) > 2 else branches[:1]
    ways = "; ".join(
        f"{surrogate.condition(branch)} as {node.primary.condition(branch)}" for branch in shown
    )
    return f"{ways} ({surrogate.score:.1%} agreement)"


def to_dot(nodes: Sequence[Node]) -> str:
    lines = [
        "digraph tree {",
        '  node [shape=box, style=rounded, fontname="Helvetica"];',
        '  edge [fontname="Helvetica"];',
    ]
    for node in nodes:
        if node.children:
            label = dot_string(node.size())
        else:
            label = dot_string(node.label_text, node.tally)
        lines.append(f"  {node.number} [label={label}];")
        for branch, child in enumerate(node.children):
            condition = dot_string(node.primary.condition(branch))
            lines.append(f"  {node.number} -> {child} [label={condition}];")
    return "\n".join([*lines, "}"])
