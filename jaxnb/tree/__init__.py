"""Decision trees with surrogate splits, grown and pruned in pure JAX.

`criterion` says what a row adds to a node's statistics, and how statistics score. The `splitters`
search the columns for the splits that score best, and `surrogates` uses them again with another
criterion. `forks` does both for a `batch` of nodes, and `grow` for one batch after another, within
the limits of its `job`. `pruning` cuts the tree back, `shrinkage` mends its shares, and `tuning`
chooses how much of each, from a `sweep` of each fold's tree. `lookahead`, `budget` and `monotonic`
serve the options of those names, `values` real targets, and `shapley` the contributions.
"""

from jaxnb.tree.config import Config
from jaxnb.tree.criterion import (
    chi_square_p,
    entropy,
    gain,
    gain_ratio,
    gini,
    misclassification,
    variance,
)
from jaxnb.tree.fitting import fit
from jaxnb.tree.model import Model, compact, depth, feature_importances, n_leaves
from jaxnb.tree.predict import apply, predict, predict_log_proba, predict_proba
from jaxnb.tree.prune.costs import description_length, prune
from jaxnb.tree.prune.shrinkage import shrink
from jaxnb.tree.reshape import merge_leaves, to_binary
from jaxnb.tree.shapley import contributions
from jaxnb.tree.tuning import penalty_hits
from jaxnb.tree.tuning import penalty_scores as penalty_scores
from jaxnb.tree.values import fit_values, predict_values

__all__ = [
    "Config",
    "Model",
    "apply",
    "chi_square_p",
    "compact",
    "contributions",
    "depth",
    "description_length",
    "entropy",
    "feature_importances",
    "fit",
    "fit_values",
    "gain",
    "gain_ratio",
    "gini",
    "merge_leaves",
    "misclassification",
    "n_leaves",
    "penalty_hits",
    "predict",
    "predict_log_proba",
    "predict_proba",
    "predict_values",
    "prune",
    "shrink",
    "to_binary",
    "variance",
]
