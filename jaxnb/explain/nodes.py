"""A tree in its user's terms: names, levels and exact thresholds. Every export starts here."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxnb.explain.printable import printable, shortened
from jaxnb.explain.wording import (
    exact_threshold,
    exact_threshold_text,
    labels_in,
    levels_text,
    threshold_text,
    value_text,
    weight_text,
)
from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Column, Schema
from jaxnb.tree.model import Model, Splits, in_proportion, node_labels, unpack_levels

_MOST_LEVELS_SHOWN = 20
_LONGEST_LABEL = 28


@dataclass(frozen=True)
class Threshold:
    """`x ≤ value` leads to `branches[0]`, and a greater x to `branches[1]`."""

    column: NumericColumn
    knot: int
    branches: tuple[int, int]
    score: float

    @property
    def value(self) -> float | int | np.datetime64:
        return exact_threshold(self.column, self.knot)

    @cached_property
    def short(self) -> str:
        return threshold_text(self.column, self.knot)

    @property
    def levels(self) -> dict[int, tuple[Level, ...]]:
        """Of an ordered category, those that lead to each branch."""
        rank = float(self.column.knots[self.knot])
        at_most, above = self.branches
        between = self.column.levels_between
        return {at_most: between(None, rank), above: between(rank, None)}

    def condition(self, branch: int, is_exact: bool = False) -> str:
        if self.column.is_flag and not is_exact:
            return f"{printable(self.column.name)} = {int(branch != self.branches[0])}"
        sign = "≤" if branch == self.branches[0] else ">"
        bound = exact_threshold_text(self.column, self.knot) if is_exact else self.short
        return f"{printable(self.column.name)} {sign} {bound}"


@dataclass(frozen=True)
class ByLevel:
    """The levels that lead to each branch. Any other level counts as a missing value."""

    column: NominalColumn
    levels: dict[int, tuple[Level, ...]]
    score: float

    @property
    def branches(self) -> tuple[int, ...]:
        return tuple(self.levels)

    def condition(self, branch: int) -> str:
        levels = levels_text(self.levels[branch], _MOST_LEVELS_SHOWN)
        return f"{printable(self.column.name)} {levels}"


@dataclass(frozen=True)
class IsMissing:
    """A missing value, or a level unseen in training, leads to branch 0."""

    column: Column
    score: float
    branches = (0, 1)

    def condition(self, branch: int) -> str:
        return f"{printable(self.column.name)} is {'present' if branch else 'missing'}"


Split = Threshold | ByLevel | IsMissing


@dataclass(frozen=True)
class Node:
    """One node.

    Attributes:
        counts: The training weight of each class.
        shares: The probabilities that it predicts.
        is_shrunk: Whether those differ from the shares of its counts.
        rows: The training rows of each class, if they were weighted.
        splits: The primary split, then its surrogates from the best down. A leaf has none.
        majority: The branch of a row to which none of the splits applies.
        rarer: Of two classes, the number and label of the one with fewer training rows.
        deviation: In a regression tree, that of its rows from its value, which is its `label`.
        spread: And that of a typical node, which sets the digits shown.
    """

    number: int
    depth: int
    counts: Float[np.ndarray, " classes"]
    class_number: int
    label: object
    children: range
    splits: tuple[Split, ...]
    majority: int
    shares: Float[np.ndarray, " classes"]
    is_shrunk: bool
    rows: Float[np.ndarray, " classes"] | None
    rarer: tuple[int, object] | None
    deviation: float | None = None
    spread: float = 0.0

    @property
    def primary(self) -> Split:
        return self.splits[0]

    @property
    def surrogates(self) -> tuple[Split, ...]:
        return self.splits[1:]

    @property
    def weight(self) -> float:
        return float(self.counts.sum())

    @property
    def label_text(self) -> str:
        if self.deviation is None:
            return printable(self.label)
        assert isinstance(self.label, float)
        return value_text(self.label, self.spread)

    @property
    def deviation_text(self) -> str:
        return value_text(self.deviation or 0.0, self.spread)

    def size(self, unit: str = "") -> str:
        """Its rows, their weight where that differs, and its rate."""
        weight = weight_text(self.weight)
        rows = weight if self.rows is None else weight_text(self.rows.sum())
        size = f"{rows}{unit}" if rows == weight else f"{rows}{unit}; weight {weight}"
        return "; ".join([size, *self._rate])

    @property
    def _rate(self) -> list[str]:
        """Of two classes, the share of its rows that has the rarer; or else its probability."""
        if self.deviation is not None:
            return [f"mean {self.label_text}" if self.children else f"± {self.deviation_text}"]
        if self.rarer is None:
            return []
        number, label = self.rarer
        name = shortened(printable(label), _LONGEST_LABEL)
        if self.is_shrunk:
            return [f"P({name}) = {self.shares[number]:.1%}"]
        rows = self.counts if self.rows is None else self.rows
        return [f"{rows[number] / (rows.sum() or 1):.1%} {name}"]

    @property
    def tally(self) -> str:
        """The rows that have its label; their weight, and its probability, where those differ."""
        if self.deviation is not None:
            return self.size()

        def of_all(counts: Float[np.ndarray, " classes"]) -> str:
            return f"{weight_text(counts[self.class_number])} of {weight_text(counts.sum())}"

        parts = [of_all(self.counts if self.rows is None else self.rows)]
        if parts[0] != of_all(self.counts):
            parts.append(f"weight {of_all(self.counts)}")
        if self.is_shrunk and self.rarer is None:
            parts.append(f"P = {self.shares[self.class_number]:.1%}")
        return "; ".join(parts + self._rate)


def shares_at_nodes(model: Model) -> Float[np.ndarray, "nodes classes"]:
    shares = np.asarray(in_proportion(model.nodes), float)
    return shares / shares.sum(1, keepdims=True)


def nodes_of(schema: Schema, model: Model) -> list[Node]:
    """Of a compact model whose thresholds are the Schema's knots. Parents come before children."""
    model = jax.device_get(model)
    nodes = model.nodes
    class_numbers = node_labels(model).tolist()
    shares = shares_at_nodes(model)
    labels = labels_in(schema) or [None]
    rarer = None
    if len(labels) == 2:
        first, second = (nodes.counts if nodes.rows is None else nodes.rows)[0]
        rarer = (0, labels[0]) if first < second else (1, labels[1])

    def described(node: int) -> Node:
        first_child = int(nodes.first_child[node])
        slots = np.flatnonzero(nodes.splits.column[node] >= 0).tolist()
        return Node(
            number=node,
            depth=int(nodes.depth[node]),
            counts=np.array(nodes.counts[node], float),
            class_number=class_numbers[node],
            label=labels[class_numbers[node]],
            children=range(first_child, first_child + int(nodes.n_children[node])),
            splits=tuple(_split(schema, nodes.splits, node, slot) for slot in slots),
            majority=int(nodes.majority[node]),
            shares=shares[node],
            is_shrunk=nodes.shares is not None,
            rows=None if nodes.rows is None else np.array(nodes.rows[node], float),
            rarer=rarer,
        )

    found = [described(node) for node in range(len(class_numbers))]
    if nodes.values is None or nodes.squared_errors is None:
        return found
    deviations = np.sqrt(np.maximum(nodes.squared_errors, 0) / nodes.counts[:, 0]).tolist()
    usual = float(np.median([one for one in deviations if one > 0] or [0]))
    return [
        replace(node, label=value, deviation=deviation, spread=usual)
        for node, value, deviation in zip(
            found, nodes.values[:, 0].tolist(), deviations, strict=True
        )
    ]


def _split(schema: Schema, splits: Splits, node: int, slot: int) -> Split:
    column = schema.columns[int(splits.column[node, slot])]
    score = float(splits.score[node, slot])
    if splits.on_missing is not None and splits.on_missing[node, slot]:
        return IsMissing(column, score)
    if isinstance(column, NumericColumn):
        yes, no = splits.branches[node, slot].tolist()
        (knot,) = column.knot_number(np.array([splits.threshold[node, slot]])).tolist()
        return Threshold(column, knot, (yes, no), score)
    branch_of_level = _branch_of_level(splits, node, slot, len(column.levels))
    levels: dict[int, list[Level]] = {}
    for code in np.flatnonzero(branch_of_level >= 0):
        levels.setdefault(int(branch_of_level[code]), []).append(column.levels[code])
    return ByLevel(column, {branch: tuple(levels[branch]) for branch in sorted(levels)}, score)


def _branch_of_level(
    splits: Splits, node: int, slot: int, n_levels: int
) -> Int[np.ndarray, " levels"]:
    """−1 for a level that the node never saw."""
    if splits.branch_of_level is not None and slot == 0:
        return np.asarray(splits.branch_of_level[node, 0])
    yes, no = splits.branches[node, slot].tolist()
    assert splits.seen_levels is not None and splits.yes_levels is not None
    is_seen = unpack_levels(splits.seen_levels[node, slot], n_levels)
    says_yes = unpack_levels(splits.yes_levels[node, slot], n_levels)
    return np.where(is_seen, np.where(says_yes, yes, no), -1)
