"""The naive Bayes estimator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnb.estimators.base import IncrementalEstimator
from jaxnb.explain.scorecard import card_rows
from jaxnb.models.naive_bayes.fitted import FittedNaiveBayes
from jaxnb.table.schema import Categorical

if TYPE_CHECKING:
    import polars
    from sklearn.utils import Tags


class NaiveBayesClassifier(IncrementalEstimator[FittedNaiveBayes]):
    """Naive Bayes on nominal and numeric columns, which may have missing values.

    By default it keeps the columns that pay for themselves. With `numeric="multinomial"` it takes
    the counts of words, also as a SciPy sparse matrix.

    Attributes:
        penalty_: The penalty that the columns were selected with.
        cv_results_: If the penalty was chosen, the score and `n_columns` of each one tried.
        exponent_: The power t in P(y | x) ∝ (P(y) Π P(x_i | y))^t; 1 unless the penalty was chosen.
        mutual_information_: Of each column with the class, in nats.
        inclusion_probability_: The probability that each column is used.
        column_weights_: The exponent of each column's factor.
        ranked_columns_: The columns' numbers, from the best down.
        class_log_prior_: ln P(y) of each class, raised to `exponent_`.

    Example:
        >>> model = jaxnb.NaiveBayesClassifier().fit(X, y)
        >>> np.exp(model.class_log_prior_).round(2).tolist()  # 152, 68 and 124 of 344 rows
        [0.44, 0.2, 0.36]
    """

    _predictor_type = FittedNaiveBayes

    def __init__(
        self,
        *,
        estimate: str = "bayes",
        alpha: float = 1,
        numeric: str = "discretize",
        selection: str | None = "mdl",
        penalty: float | str = "cv",
        cv: Any = 10,
        scoring: str = "accuracy",
        max_bins: int = 256,
        categorical: Categorical = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: int | None = 0,
        devices: int | str | None = None,
        progress: bool | None = None,
        weight_kind: str = "auto",
    ) -> None:
        self._keep(locals())

    @property
    def exponent_(self) -> float:
        """The power that makes the probabilities less sure; 1 unless the penalty was chosen."""
        return self._fitted().exponent

    @property
    def mutual_information_(self) -> Float[np.ndarray, " columns"]:
        """Of each column with the class, in nats."""
        return np.array(self._fitted().model.mutual_information, float)

    @property
    def inclusion_probability_(self) -> Float[np.ndarray, " columns"]:
        """The probability that each column is used: 0 or 1, unless `selection="average"`."""
        model = self._fitted().model
        return np.array(
            model.inclusion if getattr(model, "averaged", False) else self.get_support(), float
        )

    @property
    def column_weights_(self) -> Float[np.ndarray, " columns"]:
        """The exponent of each column's factor: 0 or 1, unless `selection="weights"`."""
        model = self._fitted().model
        return np.array(
            model.inclusion if getattr(model, "weighted", False) else self.get_support(), float
        )

    @property
    def ranked_columns_(self) -> Int[np.ndarray, " columns"]:
        """The columns' numbers, from the best down."""
        return self._fitted().ranking

    @property
    def class_log_prior_(self) -> Float[np.ndarray, " classes"]:
        """The logarithm of each class's share of the training weight, raised to `exponent_`."""
        return np.array(self._fitted().model.log_prior, float)

    def get_support(self, indices: bool = False) -> Shaped[np.ndarray, " columns"]:
        """Tell which columns are kept; with averaging, which are more likely in than out.

        Args:
            indices: Whether to give the columns' numbers in place of a mask.

        Returns:
            A mask over the columns, or the numbers of those kept.

        Example:
            >>> model = jaxnb.NaiveBayesClassifier().fit(X, y)
            >>> bool(model.get_support()[X.columns.index("sex")])
            False
        """
        support = self._fitted().support
        return np.flatnonzero(support) if indices else support

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns classes"]:
        """Give each column's term in each row's score.

        The softmax of `class_log_prior_ + contributions(X).sum(axis=1)` is `predict_proba(X)`.

        Args:
            X: A table, as for `predict`.

        Returns:
            ln P(x_i | y) − ln P(x_i); 0 for a missing value, and for a column that is left out.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).contributions(X[:2]).shape
            (2, 6, 3)
        """
        return self._fitted().contributions(self._table(X))

    def log_odds(self) -> tuple[float, Float[np.ndarray, " columns"]]:
        """Give the linear model that this is, if there are two classes and all columns are binary.

        Returns:
            b and θ such that the log-odds of the second class are b + Σ θ_i x_i. x_i is 1 for a
            column's second level in sorted order, or for the greater of its two values.

        Example:
            >>> model = jaxnb.NaiveBayesClassifier(selection=None)
            >>> bias, weights = model.fit({"x": list("aabb")}, [0, 0, 1, 1]).log_odds()
            >>> round(bias, 2), weights.round(2).tolist()  # ln ⅓ and ln 9
            (-1.1, [2.2])
        """
        return self._fitted().log_odds()

    def scorecard(self) -> "polars.DataFrame":
        """Write the model as points to add up. The class with the most points is predicted.

        Points are natural logarithms, so their softmax is `predict_proba`. A missing value or an
        unseen level gets none.

        Returns:
            A polars frame of `column`, `value`, and the points for each class. The first row has
            the base, and the others a level, an interval, or a term of a formula.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).scorecard().columns
            ['column', 'value', 'Adelie', 'Chinstrap', 'Gentoo']
        """
        import polars

        heading, *rows = card_rows(self._fitted().scorecard)
        return polars.DataFrame(rows, schema=heading, orient="row")

    def to_sql(self, probability_of: object = None) -> str:
        """Write the model in SQL.

        Args:
            probability_of: One of `classes_`, to give its probability in place of the label.

        Returns:
            One expression that predicts what the model does.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).to_sql().split()[:2]
            ['(SELECT', 'CASE']
        """
        return self._fitted().to_sql(probability_of)

    def to_dict(self) -> dict[str, Any]:
        """Write the scorecard as JSON values.

        Returns:
            Enough to predict without jaxnb.

        Example:
            >>> list(jaxnb.NaiveBayesClassifier().fit(X, y).to_dict())
            ['classes', 'base', 'columns']
        """
        return self._fitted().to_dict()

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        if self._options()["numeric"] == "multinomial":
            tags.input_tags.sparse = True
            tags.input_tags.positive_only = True
            tags.classifier_tags.poor_score = True  # on the blobs of scikit-learn's checks
        return tags
