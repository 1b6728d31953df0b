"""The tree estimator."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from jaxnb import tree
from jaxnb.classifier.tree import FittedTree
from jaxnb.estimators.base import Estimator
from jaxnb.table.schema import Categorical


class TreeClassifier(Estimator):
    """A decision tree with surrogate splits, pruned by default with a penalty chosen by cross-validation.

    The options for growing are those of `jaxnb.tree.Config`. Besides them:

    Args:
        penalty: A number, or "cv" for the one that is most accurate on `cv` stratified folds.
        categorical: Names or numbers of columns to treat as nominal, besides text, boolean and categorical ones.
        class_weight: None, "balanced", or a dict from label to the factor on its rows' weights.
        random_state: Seeds the folds.

    Attributes:
        penalty_: The penalty that the tree was pruned with.
        cv_results_: If the penalty was chosen, the accuracy of each one tried.
    """

    _classifier_type = FittedTree

    def __init__(
        self,
        *,
        criterion: str = "gini",
        prune: str | None = "cost-complexity",
        penalty: float | str = "cv",
        cv: int = 10,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity: float = 0,
        min_gain: float = 0,
        max_surrogates: int = 5,
        max_bins: int | str | None = "auto",
        max_nodes: int | None = None,
        categorical: Categorical = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.criterion = criterion
        self.prune = prune
        self.penalty = penalty
        self.cv = cv
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity = min_impurity
        self.min_gain = min_gain
        self.max_surrogates = max_surrogates
        self.max_bins = max_bins
        self.max_nodes = max_nodes
        self.categorical = categorical
        self.class_weight = class_weight
        self.random_state = random_state

    def apply(self, X: Any) -> Annotated[np.ndarray, "int32 rows"]:
        """The node number of each row's leaf."""
        return self._fitted().apply(self._table(X))

    def get_n_leaves(self) -> int:
        return int(tree.n_leaves(self._fitted().model))

    def get_depth(self) -> int:
        """The number of questions on the longest path."""
        return int(tree.depth(self._fitted().model))

    @property
    def feature_importances_(self) -> Annotated[np.ndarray, "columns"]:
        """Each column's share of the gain of the tree's questions; surrogates are not counted."""
        return np.asarray(tree.feature_importances(self._fitted().model), float)
