"""Decision trees with surrogate splits, grown and pruned in pure JAX."""

from jaxnb.tree.config import Config
from jaxnb.tree.fitting import fit, penalty_hits, prune
from jaxnb.tree.impurity import entropy, gain, gini, misclassification, variance
from jaxnb.tree.model import Model, compact, depth, feature_importances, n_leaves
from jaxnb.tree.predict import apply, predict_proba

__all__ = [
    "Config",
    "Model",
    "apply",
    "compact",
    "depth",
    "entropy",
    "feature_importances",
    "fit",
    "gain",
    "gini",
    "misclassification",
    "n_leaves",
    "penalty_hits",
    "predict_proba",
    "prune",
    "variance",
]
