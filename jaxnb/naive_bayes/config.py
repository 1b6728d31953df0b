"""The options of naive Bayes."""

from jax.typing import ArrayLike

from jaxnb.core.binning import MOST_BINS
from jaxnb.core.checks import check_choice, check_integer, check_number
from jaxnb.core.dirichlet import check_estimate
from jaxnb.core.pytree import pytree, settle_numbers, static


@pytree
class Config:
    """How the factors are estimated, and which columns are used.

    Attributes:
        estimate: "bayes" for the posterior predictive, "map" or "mle".
        alpha: The symmetric Dirichlet prior of each column's levels.
        numeric: "discretize" cuts numeric columns by the MDL rule; "gaussian" fits a normal curve to each class.
        selection: "mdl", "forward", "average", or None to use every column.
        penalty: λ, what a column costs in nats.
        cv: The folds on which forward selection measures the held-out likelihood.
        max_bins: Cuts are sought between this many quantile bins; exactly, if a column has no more values.
    """

    estimate: str = static(default="bayes")
    alpha: ArrayLike = 1.0
    numeric: str = static(default="discretize")
    selection: str | None = static(default="mdl")
    penalty: ArrayLike = 0.0
    cv: int = static(default=10)
    max_bins: int = static(default=256)

    def __post_init__(self) -> None:
        check_estimate(self.estimate, self.alpha)
        check_choice("numeric", self.numeric, ("discretize", "gaussian"))
        check_choice("selection", self.selection, ("mdl", "forward", "average", None))
        check_number("penalty", self.penalty)
        check_integer("cv", self.cv, 2)
        check_integer("max_bins", self.max_bins, 2, MOST_BINS)
        settle_numbers(self)
