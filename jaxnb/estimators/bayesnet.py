"""The Bayesian network estimator."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jaxnb.estimators.base import Estimator
from jaxnb.models.bayesnet.fitted import FittedBayesNet
from jaxnb.table.schema import Categorical

if TYPE_CHECKING:
    from jaxnb.estimators.network import BayesNet


class BayesNetClassifier(Estimator[FittedBayesNet]):
    """A Bayesian network over the columns and the class; by default tree-augmented naive Bayes.

    Missing values are summed out.

    Attributes:
        network_: The fitted network, as a BayesNet. AODE has no single one.
        penalty_: The penalty that the edges were learnt with; None if none were chosen.
        cv_results_: If the penalty was chosen, the score and `n_edges` of each one tried.

    Example:
        >>> model = jaxnb.BayesNetClassifier().fit(X, y)
        >>> model.network_  # six edges from the class, and a tree over the six columns
        <BayesNet with 7 variables and 11 edges>
    """

    _predictor_type = FittedBayesNet

    def __init__(
        self,
        *,
        structure: str | Sequence[Sequence[Any]] = "tan",
        estimate: str = "bayes",
        alpha: float = 1,
        penalty: float | str | None = None,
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
    def network_(self) -> "BayesNet":
        """The fitted network. Its last variable is the class: the target's name, or "class"."""
        from jaxnb.estimators.network import BayesNet  # a fit has no need of its file formats

        fitted = self._fitted()
        if fitted.dependencies is not None:
            raise AttributeError("AODE averages one network for each column, so it has no network_")
        return BayesNet(fitted.named)
