"""The options of a tree."""

from jax.typing import ArrayLike

from jaxnb.core.binning import MOST_BINS
from jaxnb.core.checks import check_choice, check_integer, check_number
from jaxnb.core.pytree import pytree, settle_numbers, static, traced_fields
from jaxnb.tree.impurity import IMPURITIES

_EXACT_ROWS = 50_000
_AUTO_BINS = 256


@pytree
class Config:
    """How a tree is grown and pruned. Every size is a sum of row weights.

    Attributes:
        criterion: "gini", "entropy", "variance" or "misclassification".
        prune: "cost-complexity", or None to keep the tree as grown.
        penalty: What a leaf costs, as a share of the training weight.
        max_depth: The most questions on a path; None sets no limit.
        min_samples_split: The least weight of a node that is split.
        min_samples_leaf: The least weight on each side of a question, among the rows that can answer it.
        min_impurity: A node is split only if its impurity exceeds this.
        min_gain: The least gain of a question, W · i(node) − Σ W_b · i(branch b).
        max_surrogates: How many stand-in questions a node keeps, for rows that cannot answer its own.
        max_bins: Quantile bins per numeric column. None tries every threshold; "auto" does so up to 50,000 rows
            and takes 256 bins above.
        max_nodes: The size of the node table. None makes room for any tree that the rows and depth allow.
    """

    criterion: str = static(default="gini")
    prune: str | None = static(default="cost-complexity")
    penalty: ArrayLike = 0.0
    max_depth: int | None = static(default=None)
    min_samples_split: ArrayLike = 2.0
    min_samples_leaf: ArrayLike = 1.0
    min_impurity: ArrayLike = 0.0
    min_gain: ArrayLike = 0.0
    max_surrogates: int = static(default=5)
    max_bins: int | str | None = static(default="auto")
    max_nodes: int | None = static(default=None)

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, IMPURITIES)
        check_choice("prune", self.prune, ("cost-complexity", None))
        for name in traced_fields(self):
            check_number(name, getattr(self, name))
        check_integer("max_surrogates", self.max_surrogates, 0)
        if self.max_depth is not None:
            check_integer("max_depth", self.max_depth, 0)
        if self.max_nodes is not None:
            check_integer("max_nodes", self.max_nodes, 1)
        if self.max_bins not in ("auto", None):
            check_integer('max_bins, unless "auto" or None,', self.max_bins, 2, MOST_BINS)
        settle_numbers(self)


def bins_for(config: Config, rows: int) -> int | None:
    """`max_bins` with "auto" resolved."""
    if isinstance(config.max_bins, str):
        return None if rows <= _EXACT_ROWS else _AUTO_BINS
    return config.max_bins


def capacity_for(config: Config, rows: int) -> int:
    """The size of the node table. Every leaf has a row, so 2 · rows is always enough."""
    capacity = 2 * rows
    if config.max_depth is not None and config.max_depth < rows.bit_length():
        capacity = min(capacity, 2 ** (config.max_depth + 1))
    return min(capacity, config.max_nodes or capacity)
