"""A tree as plain JSON values; docs/explaining-trees.md describes them."""

from collections.abc import Sequence
from typing import Any

from jaxnb.explain.nodes import ByLevel, Node, Split, Threshold
from jaxnb.explain.wording import plain
from jaxnb.table.schema import Schema


def to_dict(schema: Schema, nodes: Sequence[Node]) -> dict[str, Any]:
    """The nodes are a flat list, since JSON readers limit nesting."""
    classes = {"classes": list(map(plain, schema.classes))} if len(schema.classes) else {}
    return classes | {"nodes": [_node(node) for node in nodes]}


def _node(node: Node) -> dict[str, object]:
    entry: dict[str, object] = {"label": plain(node.label), "counts": node.counts.tolist()}
    if node.deviation is not None:
        entry = {"value": node.label, "weight": node.weight, "deviation": node.deviation}
    if node.rows is not None:
        entry["rows"] = node.rows.astype(int).tolist()
    if node.is_shrunk:
        entry["shares"] = node.shares.tolist()
    if node.children:
        entry["children"] = list(node.children)
        entry["question"] = _split(node.primary) | {"gain": node.primary.score}
        entry["surrogates"] = [_split(one) | {"agreement": one.score} for one in node.surrogates]
        entry["majority"] = node.majority
    return entry


def _split(split: Split) -> dict[str, object]:
    entry: dict[str, object] = {"column": split.column.name}
    if isinstance(split, Threshold):
        entry["kind"] = "threshold"
        entry["threshold"] = plain(split.value)
        if split.column.levels:
            entry["order"] = list(split.column.levels)
    elif isinstance(split, ByLevel):
        entry["kind"] = "levels"
        entry["levels"] = [list(group) for group in split.levels.values()]
    else:
        entry["kind"] = "missing"
        if split.column.levels:
            entry["known"] = list(split.column.levels)
    entry["branches"] = list(split.branches)
    return entry
