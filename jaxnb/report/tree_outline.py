"""Which nodes of a tree are shown; and the outline, on a page, whose nodes open and close."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxnb.explain.nodes import IsMissing, Node
from jaxnb.explain.tree_text import surrogate_text
from jaxnb.explain.wording import counted, weight_text

_MOST_LEAVES = 500
_DEEPEST = 40
_LEAVES_AT_FIRST = 8
_MOST_CLASSES_LISTED = 12


class Entry(NamedTuple):
    """One node of the outline.

    Attributes:
        outcome: What a leaf predicts; empty for another node.
        bar: The number and width of each of its parts.
        facts: Each after its title.
    """

    condition: str
    outcome: str
    size: str
    bar: list[tuple[int, float]]
    facts: list[tuple[str, str]]
    is_open: bool
    children: list["Entry"]


def outline_of(nodes: Sequence[Node], labels: Sequence[str]) -> Entry:
    """The root's entry."""
    shown = shown_children(nodes, _MOST_LEAVES, _DEEPEST)
    open_at_first = shown_children(nodes, _LEAVES_AT_FIRST, _DEEPEST)
    n_hidden = hidden_leaves(nodes, shown)
    bars = bars_of(nodes)

    def entry(node: Node, condition: str) -> Entry:
        facts = [_contents(node, labels), *_if_missing(node)]
        if n_hidden[node.number]:
            facts.append(("Not shown", f"{counted(n_hidden[node.number], 'leaf', 'leaves')} below"))
        children = [
            entry(nodes[child], node.primary.condition(child - node.children[0]))
            for child in shown.get(node.number, ())
        ]
        return Entry(
            condition=condition,
            outcome="" if node.children else node.label_text,
            size=node.size(" rows"),
            bar=[(part, width) for part, width in enumerate(bars[node.number].tolist()) if width],
            facts=facts,
            is_open=node.number in open_at_first,
            children=children,
        )

    return entry(nodes[0], "All rows")


def _contents(node: Node, labels: Sequence[str]) -> tuple[str, str]:
    if not labels:
        return "Mean", f"{node.label_text} ± {node.deviation_text}"
    rows = _rows_of(node)
    most = [one for one in np.argsort(-rows, kind="stable")[:_MOST_CLASSES_LISTED] if rows[one]]
    shares = (
        f"{weight_text(rows[one])} {labels[one]} ({rows[one] / rows.sum():.1%})" for one in most
    )
    return "Rows", ", ".join(shares)


def _if_missing(node: Node) -> list[tuple[str, str]]:
    if not node.children or isinstance(node.primary, IsMissing):
        return []
    facts = [("Surrogate", surrogate_text(node, split)) for split in node.surrogates]
    return [
        *facts,
        (
            "Else, if missing" if facts else "If missing",
            f"as {node.primary.condition(node.majority)}",
        ),
    ]


def bars_of(nodes: Sequence[Node]) -> Float[np.ndarray, "nodes parts"]:
    """The shares of the classes; or how far a node's value lies from the least to the greatest."""
    if nodes[0].deviation is None:
        rows = np.stack([_rows_of(node) for node in nodes])
        return rows / np.maximum(rows.sum(1, keepdims=True), np.finfo(float).tiny)
    values = np.array([[node.label] for node in nodes], float)
    return (values - values.min()) / (np.ptp(values) or 1)


def _rows_of(node: Node) -> Float[np.ndarray, " classes"]:
    return node.counts if node.rows is None else node.rows


def shown_children(nodes: Sequence[Node], max_leaves: int, max_depth: int) -> dict[int, list[int]]:
    """Open the heaviest nodes first. A root with too many branches shows its heaviest."""
    shown: dict[int, list[int]] = {}
    waiting = [(0.0, 0)]
    capacity = max_leaves - 1
    while waiting:
        _, number = heapq.heappop(waiting)
        node = nodes[number]
        can_open = bool(node.children) and node.depth < max_depth
        fits = len(node.children) - 1 <= capacity or number == 0
        if not (can_open and fits):
            continue
        heaviest_first = sorted(node.children, key=lambda child: -nodes[child].weight)
        shown[number] = sorted(heaviest_first[: capacity + 1])
        capacity -= len(shown[number]) - 1
        for child in shown[number]:
            heapq.heappush(waiting, (-nodes[child].weight, child))
    return shown


def hidden_leaves(nodes: Sequence[Node], shown: dict[int, list[int]]) -> list[int]:
    """For each node, the leaves under those of its children that are not shown."""
    n_leaves = [0] * len(nodes)
    for node in reversed(nodes):
        n_leaves[node.number] = sum(n_leaves[child] for child in node.children) or 1
    return [
        sum(n_leaves[child] for child in set(node.children) - set(shown.get(node.number, ())))
        for node in nodes
    ]
