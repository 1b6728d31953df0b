"""Simplified rules, after C4.5: each leaf's rule drops the conditions that it can do without.

They then overlap, and so form a list, in which the first rule that a row meets decides.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnb.explain.nodes import ByLevel, IsMissing, Node, Split
from jaxnb.explain.rules import Condition, Rule, Rules, narrowed
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Schema

MISSING = -1
_LEAST_WEIGHT = 1e-9
_CONFIDENCE = 0.75


@dataclass(frozen=True)
class Sample:
    """Rows to judge rules on.

    Attributes:
        schema: It has the tree's thresholds.
        encoded_by: The Schema that encoded the rows, perhaps before it had those.
        used: The numbers of the columns that the tree splits on, which are all that `x` has.
    """

    schema: Schema
    encoded_by: Schema
    used: Sequence[int]
    x: Float[np.ndarray, "rows used"]
    y: Int[np.ndarray, " rows"]
    weight: Float[np.ndarray, " rows"]

    @cached_property
    def places(self) -> dict[str, Int[np.ndarray, " rows"]]:
        """Each row's level; or how many of the column's thresholds lie below it; or MISSING."""
        places = {}
        for number, values in zip(self.used, self.x.T, strict=True):
            column = self.schema.columns[number]
            before = self.encoded_by.columns[number]
            is_present = ~np.isnan(values)
            place = values[is_present]
            if isinstance(column, NumericColumn) and before is column:
                place = column.knot_number(place)
            elif isinstance(column, NumericColumn) and isinstance(before, NumericColumn):
                place = column.knots.searchsorted(before.decode(place))
            places[column.name] = np.full(len(values), MISSING, np.int32)
            places[column.name][is_present] = place
        return places


@dataclass(frozen=True)
class ShortRule:
    """A rule in the tree's own terms. Its counts are over the rows that it decides.

    Attributes:
        edges: The nodes on the leaf's path whose conditions it keeps.
        weight, rows: In the sample, in the rule, and in the rule with its class.
        counts_decided: False in a file before version 3, which counted all rows that meet it.
    """

    leaf: int
    edges: tuple[int, ...]
    class_number: int
    weight: tuple[float, float, float]
    rows: tuple[int, int, int]
    counts_decided: bool = True

    def fits(self, n_nodes: int, n_classes: int) -> bool:
        are_nodes = all(edge in range(1, n_nodes) for edge in self.edges)
        has_counts = all(len(one) == 3 and one[0] > 0 for one in (self.weight, self.rows))
        return are_nodes and has_counts and self.class_number in range(n_classes)


def simplified(
    nodes: Sequence[Node], sample: Sample, label_for: Callable[[np.ndarray], int]
) -> tuple[ShortRule, ...]:
    """The surest first. The last has no conditions, and gets `label_for(class weights)`."""
    parent = _parents(nodes)

    def meets(edge: int) -> Bool[np.ndarray, " rows"]:
        above = nodes[parent[edge]]
        return _meets(above.primary, edge - above.children[0], sample)

    def covered(edges: Sequence[int]) -> Bool[np.ndarray, " rows"]:
        return np.all([np.ones(len(sample.y), bool), *map(meets, edges)], axis=0)

    def label_of(rows: Bool[np.ndarray, " rows"]) -> int:
        return label_for(np.bincount(sample.y[rows], sample.weight[rows], len(nodes[0].counts)))

    candidates = []
    for leaf in (node for node in nodes[1:] if not node.children):
        path = [leaf.number]
        while parent[path[0]]:
            path.insert(0, parent[path[0]])
        is_wrong = sample.y != leaf.class_number
        error, kept = _dropping(~np.array(list(map(meets, path))), is_wrong, sample.weight)
        candidates.append((error, leaf.number, tuple(path[place] for place in kept)))

    rules: list[ShortRule] = []
    is_left = np.ones(len(sample.y), bool)
    for _, number, edges in sorted(candidates):
        rows = covered(edges) & is_left
        # The rows that earlier rules leave to it may mostly be of another class.
        if edges and rows.any() and label_of(rows) == nodes[number].class_number:
            is_left &= ~rows
            rules.append(_counted(number, edges, nodes[number].class_number, rows, sample))

    usual = nodes[0].class_number
    default = label_of(is_left) if is_left.any() else usual
    if default == usual:
        rules = _without_the_usual(rules, usual, covered, len(sample.y))
    is_left[:] = True
    for place, rule in enumerate(rules):
        rows = covered(rule.edges) & is_left
        is_left &= ~rows
        rules[place] = _counted(rule.leaf, rule.edges, rule.class_number, rows, sample)
    return *rules, _counted(0, (), default, is_left, sample)


def _without_the_usual(
    rules: list[ShortRule],
    usual: int,
    covered: Callable[[Sequence[int]], Bool[np.ndarray, " rows"]],
    n_rows: int,
) -> list[ShortRule]:
    """A rule for the default class is needed only where it overrules a later one."""
    needed = []
    has_another_class = np.zeros(n_rows, bool)
    for rule in reversed(rules):
        rows = covered(rule.edges)
        if rule.class_number != usual or has_another_class[rows].any():
            has_another_class[rows] = rule.class_number != usual
            needed.append(rule)
    return needed[::-1]


def _parents(nodes: Sequence[Node]) -> dict[int, int]:
    return {child: node.number for node in nodes for child in node.children}


def _meets(split: Split, branch: int, sample: Sample) -> Bool[np.ndarray, " rows"]:
    """A rule has no surrogates: a missing value meets only the condition that it is missing."""
    place = sample.places[split.column.name]
    if isinstance(split, IsMissing):
        return (place != MISSING) == bool(branch)
    if isinstance(split, ByLevel):
        own = set(split.levels[branch])
        return np.array([*(level in own for level in split.column.levels), False])[place]
    return place > split.knot if branch else (place != MISSING) & (place <= split.knot)


def _dropping(
    fails: Bool[np.ndarray, "conditions rows"],
    is_wrong: Bool[np.ndarray, " rows"],
    weight: Float[np.ndarray, " rows"],
) -> tuple[float, list[int]]:
    """The pessimistic error of what is left of a rule, and the conditions that are."""
    amounts = np.stack([weight * is_wrong, weight], axis=1, dtype=float)
    n_failed = fails.sum(0)
    kept = list(range(len(fails)))
    while True:
        own = amounts[n_failed == 0].sum(0)
        error = float(pessimistic_error(*own))
        near = np.flatnonzero(n_failed == 1)
        without = pessimistic_error(*(own + fails[:, near][kept] @ amounts[near]).T)
        if not kept or without.min() > error:
            return error, kept
        n_failed -= fails[kept.pop(without.argmin())]


def pessimistic_error(
    errors: Float[np.ndarray, "*rules"] | float, weight: Float[np.ndarray, "*rules"] | float
) -> Float[np.ndarray, "*rules"]:
    """The error rate under which so few errors would come up only one time in four.

    As in C4.5, it is exact for no errors, and from one error on it is Wilson's bound.
    """
    n = np.maximum(weight, _LEAST_WEIGHT)
    rate = np.minimum((np.maximum(errors, 1) + 0.5) / n, 1)
    z2 = NormalDist().inv_cdf(_CONFIDENCE) ** 2
    wilson = (rate + z2 / (2 * n) + np.sqrt(z2 * (rate * (1 - rate) + z2 / (4 * n)) / n)) / (
        1 + z2 / n
    )
    flawless = 1 - (1 - _CONFIDENCE) ** (1 / n)
    return flawless + np.minimum(errors, 1) * np.maximum(wilson - flawless, 0)


def _counted(
    leaf: int,
    edges: tuple[int, ...],
    class_number: int,
    covered: Bool[np.ndarray, " rows"],
    sample: Sample,
) -> ShortRule:
    parts = (np.ones_like(covered), covered, covered & (sample.y == class_number))
    whole, own, right = (float(sample.weight[part].sum(dtype=float)) for part in parts)
    n_all, n_own, n_right = (int(part.sum()) for part in parts)
    return ShortRule(leaf, edges, class_number, (whole, own, right), (n_all, n_own, n_right))


def as_rules(
    nodes: Sequence[Node], labels: Sequence[object], short_rules: Sequence[ShortRule]
) -> Rules:
    parent = _parents(nodes)

    def spelt_out(short: ShortRule) -> Rule:
        conditions: dict[str, Condition] = {}
        for edge in short.edges:
            above = nodes[parent[edge]]
            conditions = narrowed(conditions, above.primary, edge - above.children[0])
        whole, own, right = short.weight
        rule = Rule(
            conditions=tuple(conditions.values()),
            label=labels[short.class_number],
            weight=own,
            coverage=own / whole,
            purity=right / (own or 1),
            leaf=short.leaf,
            is_simplified=len(short_rules) > 1,
            _counts_all=not short.counts_decided,
        )
        if short.weight == short.rows:
            return rule
        n_all, n_own, n_right = short.rows
        row_purity = n_right / (n_own or 1)
        return replace(rule, rows=n_own, row_coverage=n_own / n_all, row_purity=row_purity)

    return Rules(map(spelt_out, short_rules))
