"""Decision trees with surrogate splits, grown and pruned in pure JAX.

The impurities and the gain are in `criterion`, and `splitters/` vmaps them over each node's
candidate splits. `grow/` splits one batch of nodes after another, and `prune/` cuts the tree back.
`task` puts those together for classes, and `values` for real targets.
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
from jaxnb.tree.fitting import fit, penalty_hits
from jaxnb.tree.fitting import penalty_scores as penalty_scores
from jaxnb.tree.model import Model, Nodes, Splits, compact, depth, feature_importances, n_leaves
from jaxnb.tree.predict import apply, predict, predict_log_proba, predict_proba
from jaxnb.tree.prune.costs import description_length, prune
from jaxnb.tree.prune.shrinkage import shrink
from jaxnb.tree.reshape import merge_leaves, to_binary
from jaxnb.tree.shapley import contributions
from jaxnb.tree.values import predict_values
from jaxnb.tree.values_task import fit_values

__all__ = [
    "Config",
    "Model",
    "Nodes",
    "Splits",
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
