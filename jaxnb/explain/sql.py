"""A tree as one CASE expression of standard SQL."""

from collections.abc import Sequence

from jaxnb.explain.nodes import IsMissing, Node, Split, Threshold
from jaxnb.explain.sql_values import among, comparison, double, literal, nullable, quoted

_WITHOUT_SURROGATES = (
    "/* No surrogates: a NULL or an unseen level takes the branch that most training rows took. */"
)


def to_sql(nodes: Sequence[Node], class_number: int | None = None, surrogates: bool = True) -> str:
    """Databases limit nesting, so each node's largest child carries on in the same CASE.

    The expression is then at most log2(leaves) deep. It gives the prediction, or one class's share.
    """
    size = [1] * len(nodes)
    for node in reversed(nodes):
        size[node.number] += sum(size[child] for child in node.children)

    takes = _takes if surrogates else _takes_without_surrogates

    def value(leaf: Node) -> str:
        if isinstance(leaf.label, float) and leaf.deviation is not None:
            return double(leaf.label)
        return literal(leaf.label) if class_number is None else double(leaf.shares[class_number])

    def outcome(node: Node, indent: str) -> str:
        return case(node, indent) if node.children else value(node)

    def case(node: Node, indent: str) -> str:
        inner = indent + "  "
        clauses = []
        while node.children:
            largest = max(node.children, key=lambda child: (size[child], child))
            for branch, child in enumerate(node.children):
                if child != largest:
                    then = outcome(nodes[child], inner)
                    clauses.append(f"WHEN {takes(node, branch)} THEN {then}")
            node = nodes[largest]
        label = value(node)
        if not clauses:  # a CASE needs one, even for a single leaf
            clauses.append(f"WHEN 1 = 1 THEN {label}")
        clauses.append(f"ELSE {label}")
        body = "".join(f"\n{inner}{clause}" for clause in clauses)
        return f"CASE{body}\n{indent}END"

    expression = case(nodes[0], "")
    return expression if surrogates else f"{_WITHOUT_SURROGATES}\n{expression}"


def _takes(node: Node, branch: int) -> str:
    """True if a row takes the branch. A test on NULL is not true, so the next surrogate decides."""
    always_applies = isinstance(node.primary, IsMissing)
    by_surrogate = any(branch in surrogate.branches for surrogate in node.surrogates)
    if always_applies or not (by_surrogate or branch == node.majority):
        return dict(_tests(node.primary))[branch]
    clauses = " ".join(
        f"WHEN {test} THEN {leads_to}" for split in node.splits for leads_to, test in _tests(split)
    )
    return f"CASE {clauses} ELSE {node.majority} END = {branch}"


def _takes_without_surrogates(node: Node, branch: int) -> str:
    split = node.primary
    test = dict(_tests(split))[branch]
    if isinstance(split, IsMissing) or branch != node.majority:
        return test
    name = quoted(split.column.name, '"')
    if split.column.levels:
        others = [
            level for one, levels in split.levels.items() if one != branch for level in levels
        ]
        test = f"NOT {among(name, others)}"
    return f"({nullable(split.column)} IS NULL OR {test})"


def _tests(split: Split) -> list[tuple[int, str]]:
    """Each branch, with the test that leads to it."""
    name = quoted(split.column.name, '"')
    if isinstance(split, Threshold) and not split.column.levels:
        signs = zip(split.branches, ("<=", ">"), strict=True)
        return [(branch, comparison(split.column, sign, split.value)) for branch, sign in signs]
    if not isinstance(split, IsMissing):
        return [(branch, among(name, levels)) for branch, levels in split.levels.items()]
    if split.column.levels:
        is_known = among(name, split.column.levels)
        return [(0, f"({name} IS NULL OR NOT {is_known})"), (1, is_known)]
    value = nullable(split.column)
    return [(0, f"{value} IS NULL"), (1, f"{value} IS NOT NULL")]
