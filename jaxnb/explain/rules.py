"""A tree as if-then rules, and the path of one row."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Int

from jaxnb.explain.nodes import ByLevel, IsMissing, Node, Split, Threshold
from jaxnb.explain.printable import printable
from jaxnb.explain.wording import levels_text
from jaxnb.table.nominal import Level


@dataclass(frozen=True)
class Condition:
    """All that a rule asks of one column. What it does not ask is None.

    As text, it shows the shortest bounds that divide the training rows as the exact ones do.

    Attributes:
        column: The column's name.
        above: The value is greater than this.
        at_most: The value is no greater than this.
        levels: The value is one of these.
        missing: Whether the value is missing, if the tree splits on that.
    """

    column: str
    above: float | np.datetime64 | None = None
    at_most: float | np.datetime64 | None = None
    levels: tuple[Level, ...] | None = None
    missing: bool | None = None
    _above_text: str = field(default="", repr=False, compare=False)
    _at_most_text: str = field(default="", repr=False, compare=False)
    _is_flag: bool = field(default=False, repr=False, compare=False)

    def __str__(self) -> str:
        name = printable(self.column)
        if self.levels is not None:
            return f"{name} {levels_text(self.levels)}"
        if self._is_flag:
            return f"{name} = {int(self.above is not None)}"
        if self._above_text and self._at_most_text:
            return f"{self._above_text} < {name} ≤ {self._at_most_text}"
        if self._at_most_text:
            return f"{name} ≤ {self._at_most_text}"
        if self._above_text:
            return f"{name} > {self._above_text}"
        return f"{name} is missing" if self.missing else f"{name} is present"


@dataclass(frozen=True)
class Rule:
    """One leaf; or, once simplified, the rows that meet the conditions and no earlier rule's.

    Attributes:
        conditions: What leads to the leaf, with one condition for each column.
        label: What the leaf predicts: a label, or a value.
        weight: Of the training rows that reached the leaf, some perhaps by surrogates.
        coverage: Their share of all the training weight.
        purity: The share of them that has the label; NaN for a value.
        leaf: The leaf's number, as `apply` gives it.
        probability: That of the label, if the tree is shrunk.
        rows: How many rows reached the leaf, if they were weighted.
        row_coverage, row_purity: Then `coverage` and `purity` with each row counted once.
        is_simplified: Whether it belongs to a list in which the first rule that a row meets
            decides. The last has no conditions, and covers the rows that are left.
        deviation: For a value, the standard deviation of those rows from it.
    """

    conditions: tuple[Condition, ...]
    label: object
    weight: float
    coverage: float
    purity: float
    leaf: int
    probability: float | None = None
    rows: int | None = None
    row_coverage: float | None = None
    row_purity: float | None = None
    is_simplified: bool = False
    deviation: float | None = None
    _outcome: str = field(default="", repr=False, compare=False)
    _counts_all: bool = field(default=False, repr=False, compare=False)

    @property
    def precision(self) -> float:
        """`purity`, by the name that it has for a rule."""
        return self.purity

    def __str__(self) -> str:
        form = "{:.1%}, precision {:.1%}" if self.is_simplified else "{:.1%}, {:.1%} pure"
        figures = form.format(self.coverage, self.purity)
        if self.rows is not None:
            of_rows = form.format(self.row_coverage, self.row_purity)
            figures = of_rows if of_rows == figures else f"{of_rows}; by weight {figures}"
        if self.probability is not None:
            figures += f"; P = {self.probability:.1%}"
        if self._counts_all and self.conditions:
            figures += ", of all rows that meet it"
        outcome = self._outcome or f"{printable(self.label)} (covers {figures})"
        if not self.conditions:
            return f"otherwise {outcome}" if self.is_simplified else f"always {outcome}"
        premise = " and ".join(map(str, self.conditions))
        return f"if {premise} then {outcome}"


class Rules(list[Rule]):
    """A list of rules, which prints one to a line."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def _repr_html_(self) -> str:
        return f"<ol>{''.join(f'<li>{html.escape(str(rule))}</li>' for rule in self)}</ol>"


@dataclass(frozen=True)
class Step:
    """How a row left one node.

    Attributes:
        node: The node's number.
        condition: What the branch stands for.
        by: What chose the branch: "question" for the primary split, "surrogate" or "majority".
        surrogate: The condition that the row met, if a surrogate served it.
    """

    node: int
    condition: str
    by: str
    surrogate: str | None = None

    def __str__(self) -> str:
        if self.by == "surrogate":
            return f"{self.condition} (by the surrogate {self.surrogate})"
        if self.by == "majority":
            return f"{self.condition} (by the majority)"
        return self.condition


def rules_of(nodes: Sequence[Node]) -> Rules:
    """In the order of `to_text`."""
    root = nodes[0]
    rules = Rules()
    pending: list[tuple[Node, dict[str, Condition]]] = [(root, {})]
    while pending:
        node, conditions = pending.pop()
        if not node.children:
            rules.append(_rule(node, tuple(conditions.values()), root))
        for branch, child in reversed(list(enumerate(node.children))):
            pending.append((nodes[child], narrowed(conditions, node.primary, branch)))
    return rules


def _rule(leaf: Node, conditions: tuple[Condition, ...], root: Node) -> Rule:
    coverage = leaf.weight / root.weight
    if leaf.deviation is not None:
        outcome = f"{leaf.label_text} ± {leaf.deviation_text} (covers {coverage:.1%})"
        rule = Rule(conditions, leaf.label, leaf.weight, coverage, np.nan, leaf.number)
        return replace(rule, deviation=leaf.deviation, _outcome=outcome)
    purity = float(leaf.counts[leaf.class_number] / leaf.weight)
    probability = float(leaf.shares[leaf.class_number]) if leaf.is_shrunk else None
    rule = Rule(conditions, leaf.label, leaf.weight, coverage, purity, leaf.number, probability)
    if leaf.rows is None or root.rows is None:
        return rule
    n_rows = int(leaf.rows.sum())
    return replace(
        rule,
        rows=n_rows,
        row_coverage=float(n_rows / root.rows.sum()),
        row_purity=float(leaf.rows[leaf.class_number] / n_rows),
    )


def narrowed(conditions: dict[str, Condition], split: Split, branch: int) -> dict[str, Condition]:
    """The conditions on each column, after one more split."""
    name = split.column.name
    return conditions | {name: _narrowed(conditions.get(name, Condition(name)), split, branch)}


def _narrowed(condition: Condition, split: Split, branch: int) -> Condition:
    """A deeper split sees only values that passed those above, so its bound is the tighter."""
    if isinstance(split, IsMissing):
        if branch == 0:
            return Condition(condition.column, missing=True)
        return replace(condition, missing=False)
    if isinstance(split, ByLevel):
        return replace(condition, levels=split.levels[branch])
    condition = replace(condition, _is_flag=split.column.is_flag)
    if split.column.levels:
        passing = split.levels[split.branches[branch]]
        return replace(
            condition, levels=tuple(one for one in condition.levels or passing if one in passing)
        )
    if branch == 0:
        return replace(condition, at_most=split.value, _at_most_text=split.short)
    return replace(condition, above=split.value, _above_text=split.short)


def path_of(
    nodes: Sequence[Node],
    branches: Int[np.ndarray, "nodes slots"],
    lies_in_the_gap: Callable[[Threshold], bool],
) -> list[Step]:
    """From one row's branch under every split, which is negative where a split does not apply.

    A short threshold may be untrue of a value between the training values on its two sides. Such a
    row is told the exact one.
    """

    def condition(split: Split, branch: int) -> str:
        if isinstance(split, Threshold):
            return split.condition(branch, is_exact=lies_in_the_gap(split))
        return split.condition(branch)

    def step(node: Node) -> tuple[int, Step]:
        """The branch of the first split that applies, or else the majority's."""
        for split, branch in zip(node.splits, branches[node.number].tolist(), strict=False):
            if branch >= 0 and split is node.primary:
                return branch, Step(node.number, condition(split, branch), "question")
            if branch >= 0:
                stands_for = node.primary.condition(branch)
                return branch, Step(node.number, stands_for, "surrogate", condition(split, branch))
        return node.majority, Step(node.number, node.primary.condition(node.majority), "majority")

    steps = []
    node = nodes[0]
    while node.children:
        branch, taken = step(node)
        steps.append(taken)
        node = nodes[node.children[branch]]
    return steps
