"""The tree estimators."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
from jaxtyping import Float, Int32
from sklearn.base import RegressorMixin

from jaxnb import tree
from jaxnb.estimators.base import AnyEstimator, ValidatedEstimator
from jaxnb.explain.rules import Rules, Step
from jaxnb.models.tree.base import AnyTree
from jaxnb.models.tree.fitted import FittedTree
from jaxnb.models.tree.regression import FittedRegressionTree
from jaxnb.table.schema import Categorical

TreeT = TypeVar("TreeT", bound=AnyTree)


class TreeEstimator(AnyEstimator[TreeT]):
    """What a tree offers, whatever it predicts."""

    def apply(self, X: Any) -> Int32[np.ndarray, " rows"]:
        """Find the leaf of each row.

        Args:
            X: A table, as for `predict`.

        Returns:
            Node numbers, which count breadth first from the root, 0.

        Example:
            >>> model = jaxnb.TreeClassifier().fit(X, y)
            >>> len(set(model.apply(X))) == model.get_n_leaves()
            True
        """
        return self._fitted().apply(self._table(X))

    def get_n_leaves(self) -> int:
        """The size of the tree.

        Returns:
            Its number of leaves.

        Example:
            >>> jaxnb.TreeClassifier(penalty=0.05).fit(X, y).get_n_leaves()
            3
        """
        return int(tree.n_leaves(self._fitted().model))

    def get_depth(self) -> int:
        """The depth of the tree.

        Returns:
            The number of splits on its longest path.

        Example:
            >>> jaxnb.TreeClassifier(penalty=0.05).fit(X, y).get_depth()
            2
        """
        return int(tree.depth(self._fitted().model))

    @property
    def feature_importances_(self) -> Float[np.ndarray, " columns"]:
        """Each column's share of the gain of the tree's splits; surrogates are not counted."""
        return self._fitted().importances

    def to_binary(self) -> Self:
        """Rewrite multiway splits as binary ones.

        Returns:
            A new estimator with a binary tree that predicts exactly the same.

        Example:
            >>> model = jaxnb.TreeClassifier().fit(X, y)
            >>> bool((model.to_binary().predict(X) == model.predict(X)).all())
            True
        """
        return copy(self)._adopt(self._fitted().to_binary())

    def path(self, X: Any, row: int = 0) -> list[Step]:
        """Follow one row to its leaf.

        Args:
            X: A table, as for `predict`.
            row: Which of its rows, counted from 0.

        Returns:
            A step for each split, which says whether a surrogate or the majority served the row.

        Example:
            >>> print(jaxnb.TreeClassifier().fit(X, y).path(X, 3)[0])  # it has no measurements
            flipper_length_mm ≤ 206 (by the surrogate island in {Dream, Torgersen})
        """
        return self._fitted().path(self._table(X), row)

    def to_text(self, surrogates: bool = False) -> str:
        """Describe the tree as `jaxnb fit` does.

        Args:
            surrogates: Whether to list each node's surrogates, with their agreement.

        Returns:
            A line for each node.

        Example:
            >>> "flipper_length_mm" in jaxnb.TreeClassifier().fit(X, y).to_text()
            True
        """
        return self._fitted().to_text(surrogates)

    def to_dict(self) -> dict[str, Any]:
        """Write the tree as JSON values.

        Returns:
            Enough to predict without jaxnb.

        Example:
            >>> jaxnb.TreeClassifier().fit(X, y).to_dict()["classes"]
            ['Adelie', 'Chinstrap', 'Gentoo']
        """
        return self._fitted().to_dict()

    def to_dot(self) -> str:
        """Write the tree for Graphviz.

        Returns:
            A graph in the DOT language.

        Example:
            >>> jaxnb.TreeClassifier().fit(X, y).to_dot().split()[0]
            'digraph'
        """
        return self._fitted().to_dot()


class TreeClassifier(ValidatedEstimator[FittedTree], TreeEstimator[FittedTree]):
    """A decision tree with surrogate splits.

    By default it is pruned, with a penalty that is chosen by cross-validation.

    Attributes:
        penalty_: The penalty that the tree was pruned with; None if it has none.
        shrinkage_: The shrinkage that it predicts with.
        cv_results_: If the penalty was chosen, the score and `n_leaves` of each one tried. The
            log-loss is negated, and is that of the best shrinkage.
        feature_importances_: Each column's share of the gain of the splits.

    Example:
        >>> model = jaxnb.TreeClassifier().fit(X, y)
        >>> model.predict(X[:2]).tolist()
        ['Adelie', 'Adelie']
    """

    _predictor_type = FittedTree

    def __init__(
        self,
        *,
        criterion: str | Callable[..., Any] = "gini",
        splits: str = "binary",
        prune: str | None = "cost-complexity",
        penalty: float | str = "cv",
        cv: Any = 10,
        scoring: str = "accuracy",
        one_standard_error: bool = False,
        validation_fraction: float = 1 / 3,
        merge_leaves: bool = False,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity: float = 0,
        min_gain: float = 0,
        significance: float | None = None,
        missing: str = "auto",
        loss_matrix: Any = None,
        max_surrogates: int = 5,
        max_bins: int | str | None = "auto",
        max_nodes: int | None = None,
        shrinkage: float | str | None = None,
        max_features: int | None = None,
        max_leaves: int | None = None,
        monotonic: Mapping[Any, int] | None = None,
        search: str = "greedy",
        categorical: Categorical = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: int | None = 0,
        devices: int | str | None = None,
        progress: bool | None = None,
        weight_kind: str = "auto",
    ) -> None:
        self._keep(locals())

    @property
    def shrinkage_(self) -> float:
        """The shrinkage in force, given or chosen; 0 if there is none."""
        return self._fitted().shrinkage

    def description_length(self) -> float:
        """Measure the tree as MDL pruning does.

        Returns:
            The bits that it takes to state the tree, and with its help the training labels.

        Example:
            >>> bits = jaxnb.TreeClassifier().fit(X, y).description_length()
            >>> bool(bits < len(y) * np.log2(3))  # shorter than the labels alone
            True
        """
        return self._fitted().description_length

    def rules(self, simplify: bool = False, X: Any = None, y: Any = None) -> Rules:
        """Write the tree as if-then rules.

        Args:
            simplify: Let each rule drop the conditions that do not lower its pessimistic error.
                The first rule that a row meets then decides, and the last takes all that are left.
                A missing value meets no condition on its column.
            X: Rows to simplify on, in place of the training rows.
            y: Their labels.

        Returns:
            One rule for each leaf, or fewer; `str(rule)` reads as a sentence.

        Example:
            >>> model = jaxnb.TreeClassifier(penalty=0.05).fit(X, y)
            >>> len(model.rules()) == model.get_n_leaves()
            True
            >>> print(model.rules(simplify=True)[0])
            if flipper_length_mm > 206 then Gentoo (covers 37.5%, precision 94.6%)
        """
        return self._fitted().rules(simplify, None if X is None else self._table(X), y)

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns_and_mean classes"]:
        """Divide each prediction among the columns, by their exact Shapley values.

        Args:
            X: A table, as for `predict`.

        Returns:
            What each column adds to each class's probability, in the order of the training table;
            and last the mean probabilities on the training rows. They add up to `predict_proba`.

        Example:
            >>> model = jaxnb.TreeClassifier().fit(X, y)
            >>> bool(np.allclose(model.contributions(X).sum(1), model.predict_proba(X), atol=1e-5))
            True
        """
        return self._fitted().contributions(self._table(X))

    def to_sql(self, probability_of: object = None, surrogates: bool = True) -> str:
        """Write the tree in SQL.

        Args:
            probability_of: One of `classes_`, to give its probability in place of the label.
            surrogates: Without them the expression is much shorter. A NULL or an unseen level then
                takes the branch that most training rows took, and so may differ from `predict`.

        Returns:
            One CASE expression that predicts what the tree does.

        Example:
            >>> jaxnb.TreeClassifier().fit(X, y).to_sql().split()[0]
            'CASE'
        """
        return self._fitted().to_sql(probability_of, surrogates)


class TreeRegressor(RegressorMixin, TreeEstimator[FittedRegressionTree]):
    """A regression tree with surrogate splits. Each leaf predicts the mean of its rows.

    By default it is pruned, with a penalty that is chosen by cross-validation. The target may have
    any scale and offset; `penalty`, `min_gain` and `min_impurity` are in its units, squared.

    Attributes:
        penalty_: The penalty that the tree was pruned with; None if it has none.
        cv_results_: If the penalty was chosen, the R² and `n_leaves` of each one tried.
        feature_importances_: Each column's share of the gain of the splits.

    Example:
        >>> model = jaxnb.TreeRegressor(max_depth=1).fit({"x": [1, 2, 3, 4]}, [1, 3, 11, 13])
        >>> model.predict({"x": [0, 5]}).tolist()
        [2.0, 12.0]
    """

    _predictor_type = FittedRegressionTree

    def __init__(
        self,
        *,
        splits: str = "binary",
        prune: str | None = "cost-complexity",
        penalty: float | str = "cv",
        cv: Any = 10,
        one_standard_error: bool = False,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity: float = 0,
        min_gain: float = 0,
        missing: str = "surrogate",
        max_surrogates: int = 5,
        max_bins: int | str | None = "auto",
        max_nodes: int | None = None,
        max_features: int | None = None,
        max_leaves: int | None = None,
        monotonic: Mapping[Any, int] | None = None,
        categorical: Categorical = None,
        random_state: int | None = 0,
        devices: int | str | None = None,
        progress: bool | None = None,
        weight_kind: str = "auto",
    ) -> None:
        self._keep(locals())

    def rules(self) -> Rules:
        """Write the tree as if-then rules.

        Returns:
            One rule for each leaf; `str(rule)` reads as a sentence.

        Example:
            >>> model = jaxnb.TreeRegressor(max_depth=1).fit({"x": [1, 2, 3, 4]}, [1, 3, 11, 13])
            >>> print(model.rules()[0])
            if x ≤ 2 then 2.00 ± 1.00 (covers 50.0%)
        """
        return self._fitted().rules()

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns_and_mean"]:
        """Divide each prediction among the columns, by their exact Shapley values.

        Args:
            X: A table, as for `predict`.

        Returns:
            What each column adds, in the order of the training table; and last the mean of the
            training rows. They add up to `predict`.

        Example:
            >>> model = jaxnb.TreeRegressor(max_depth=1).fit({"x": [1, 2, 3, 4]}, [1, 3, 11, 13])
            >>> model.contributions({"x": [1]}).round(3).tolist()
            [[-5.0, 7.0]]
        """
        return self._fitted().contributions(self._table(X))

    def to_sql(self, surrogates: bool = True) -> str:
        """Write the tree in SQL.

        Args:
            surrogates: Without them the expression is much shorter. A NULL or an unseen level then
                takes the branch that most training rows took, and so may differ from `predict`.

        Returns:
            One CASE expression that predicts what the tree does.

        Example:
            >>> jaxnb.TreeRegressor().fit({"x": [1, 2, 3, 4]}, [1, 3, 11, 13]).to_sql().split()[0]
            'CASE'
        """
        return self._fitted().to_sql(None, surrogates)
