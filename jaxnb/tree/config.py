"""The options of a tree."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxnb.core.binning.quantiles import MOST_BINS
from jaxnb.core.options.checks import alternatives
from jaxnb.core.options.declarations import (
    Check,
    Choice,
    Integer,
    Number,
    Options,
    OrFunction,
    Switch,
    TraceableInteger,
    option,
)
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import is_name_or_function
from jaxnb.tree.criterion import IMPURITIES, Impurity

EXACT_ROWS = 50_000
EXACT_CLASSES = 40  # with more, fewer rows: an exact sweep pays for every class at every row
AUTO_BINS = 256
WITH_PENALTY = ("cost-complexity", "mdl")


class _LossMatrix(Check):
    syntax = "A row for each true class, in sorted order, such as 0,1;5,0."

    def checked(self, name: str, value: Any) -> Any:
        if value is None or isinstance(value, jax.core.Tracer):
            return value
        try:
            losses = np.array(value, np.float32)
        except (TypeError, ValueError):
            losses = np.zeros(0, np.float32)
        if losses.ndim < 2 or not (np.isfinite(losses) & (losses >= 0)).all():
            raise ValueError(
                f"{spelt(name)} must be a square matrix of finite numbers that are not negative, "
                f"not {value!r}"
            )
        return losses

    def parsed(self, text: str) -> object:
        number = super().parsed
        return [[number(cell) for cell in row.split(",")] for row in text.split(";")]


class _Directions(Check):
    """Kept as pairs, since a static field must be hashable."""

    syntax = "Such as income=+1,debt=-1."

    def checked(self, name: str, value: Any) -> Any:
        if value is None:
            return None
        try:
            pairs = tuple(dict(value).items())
            are_signs = all(sign in (-1, 0, 1) for _, sign in pairs)
        except (TypeError, ValueError):
            are_signs = False
        if not are_signs:
            raise ValueError(f"{spelt(name)} must give each of its columns +1 or -1, not {value!r}")
        return tuple((column, int(sign)) for column, sign in pairs if sign) or None

    def parsed(self, text: str) -> object:
        number = super().parsed
        parts = (pair.rpartition("=") for pair in text.split(","))
        return {column.strip(): number(sign) for column, _, sign in parts}


class Config(Options):
    """How a tree is grown and pruned. Every size is a sum of row weights.

    Example:
        >>> config = tree.Config(criterion="entropy", penalty=0.01)
        >>> config.criterion, config.penalty, config.max_depth
        ('entropy', 0.01, None)
    """

    criterion: str | Impurity = option(
        "gini",
        OrFunction(Choice(IMPURITIES)),
        f"How a split is scored: {alternatives(IMPURITIES)}. In Python also a function from one "
        "node's class counts to its impurity; a `jax.tree_util.Partial`'s arguments are traced.",
        static=is_name_or_function,
    )
    splits: str = option(
        "binary",
        Choice(("binary", "multiway")),
        '"binary" divides the levels of a nominal column in two; "multiway" gives each a branch.',
        static=True,
    )
    prune: str | None = option(
        "cost-complexity",
        Choice(("cost-complexity", "mdl", "reduced-error", None)),
        '"cost-complexity", "mdl", "reduced-error", or None to keep the tree as grown.',
        static=True,
    )
    penalty: ArrayLike = option(
        0.0,
        Number(),
        'What a leaf costs, as a share of the training weight; under "mdl", what a bit costs.',
    )
    validation_fraction: ArrayLike = option(
        1 / 3,
        Number(0.001, 0.9),
        "The share of the rows that reduced-error pruning holds out, if it is given none.",
    )
    max_depth: int | ArrayLike | None = option(
        None,
        TraceableInteger(0, also=(None,)),
        "The most splits on a path.",
        static=TraceableInteger.is_static,
    )
    min_samples_split: ArrayLike = option(
        2.0, Number(), "The least weight of a node that is split."
    )
    min_samples_leaf: ArrayLike = option(
        1.0, Number(), "The least weight on each side of a split, among rows that have its column."
    )
    min_impurity: ArrayLike = option(
        0.0, Number(), "A node is split only if its impurity exceeds this."
    )
    min_gain: ArrayLike = option(
        0.0, Number(), "The least gain of a split, W · i(node) − Σ W_b · i(branch b)."
    )
    significance: ArrayLike | None = option(
        None,
        Number(0, 1, also=(None,)),
        "A node is split only if the p-value of the split's χ² test is below this.",
    )
    missing: str = option(
        "surrogate",
        Choice(("surrogate", "informative")),
        '"surrogate", or "informative" to let a node also split on whether a value is missing.',
        static=True,
    )
    loss_matrix: ArrayLike | None = option(
        None,
        _LossMatrix(),
        "The cost of predicting class j for a row of class i, at [i, j]. It labels and prunes.",
    )
    max_surrogates: int = option(
        5,
        Integer(0),
        "How many surrogate splits a node keeps, for rows in which its column is missing.",
        static=True,
    )
    max_bins: int | str | None = option(
        "auto",
        Integer(2, MOST_BINS, also=("auto", None)),
        'Quantile bins for each numeric column. None tries every threshold; "auto" does so up to '
        f"{EXACT_ROWS:,} rows, or fewer with over {EXACT_CLASSES} classes, and takes {AUTO_BINS} "
        "bins above.",
        static=True,
    )
    max_nodes: int | None = option(
        None,
        Integer(1, also=(None,)),
        "The size of the node table. None makes it large enough for any tree that "
        " the rows and depth allow.",
        static=True,
    )
    shrinkage: ArrayLike | None = option(
        None,
        Number(also=(None,)),
        "Draws each node's class shares towards its ancestors': a split of this much weight has "
        "half its effect.",
    )
    max_features: int | None = option(
        None,
        Integer(1, also=(None,)),
        "Each node considers so many columns, drawn at random; and more only if none can split it.",
        static=True,
    )
    max_leaves: int | None = option(
        None,
        Integer(1, also=(None,)),
        "Of the grown tree, keep the part of at most so many leaves that fits its rows best.",
        static=True,
    )
    monotonic: Mapping[Any, int] | tuple[tuple[Any, int], ...] | None = option(
        None,
        _Directions(),
        "For two classes: +1 for each numeric column with which the share of the second class must "
        "never fall, and -1 where it must never rise.",
        static=True,
    )
    search: str = option(
        "greedy",
        Choice(("greedy", "lookahead")),
        '"greedy" judges a split by its gain; "lookahead" by the best subtree that it allows, '
        "which gives better small trees.",
        static=True,
    )
    leaf_l2: ArrayLike | None = option(
        None,
        Number(also=(None,)),
        "For real targets: this is added to a node's weight when its targets are averaged, which "
        "draws the value towards 0, as boosting wants. It changes no split.",
    )
    prune_by: str = option(
        "errors",
        Choice(("errors", "log-loss")),
        'What cost-complexity pruning and `max_leaves` weigh leaves against: the "errors", or the '
        '"log-loss" of the training labels, in nats.',
        static=True,
    )
    charge_choices: bool = option(
        False,
        Switch(),
        "Whether a split on a nominal column of many levels must make up for what its many choices "
        "gain by chance.",
        static=True,
    )

    def _overruled(self) -> dict[str, str]:
        is_used = {
            "penalty": self.prune in WITH_PENALTY,
            "validation_fraction": self.prune == "reduced-error",
        }
        overruled = {name: spelt("prune", self.prune) for name in is_used if not is_used[name]}
        return overruled | {"leaf_l2": "a tree of classes"}
