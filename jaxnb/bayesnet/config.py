"""The options of the network classifier."""

from collections.abc import Iterable
from typing import Any

from jax.typing import ArrayLike

from jaxnb.core.binning import MOST_BINS
from jaxnb.core.checks import check_choice, check_integer, check_number, check_pairs
from jaxnb.core.dirichlet import check_estimate
from jaxnb.core.pytree import pytree, settle_numbers, static


@pytree
class Config:
    """Which edges the network has, and how its tables are estimated.

    Attributes:
        structure: "tan" gives each column the class and at most one other column as parents. "hill-climb" lets it
            have two other columns. Or pairs (parent, child) of column numbers, where the class is −1; if no pair
            has the class, it is made a parent of every column.
        estimate: "bayes" for the posterior predictive, "map" or "mle".
        alpha: The symmetric Dirichlet prior of each distribution.
        penalty: The factor on ½ ln N for each free parameter that an edge adds. None is 0 for "tan", else 1: BIC.
        max_bins: Numeric columns are cut by the MDL rule, between this many quantile bins.
    """

    structure: Any = static(default="tan")
    estimate: str = static(default="bayes")
    alpha: ArrayLike = 1.0
    penalty: ArrayLike | None = None
    max_bins: int = static(default=256)

    def __post_init__(self) -> None:
        if isinstance(self.structure, Iterable) and not isinstance(self.structure, str):
            object.__setattr__(self, "structure", check_pairs("structure", self.structure))
        else:
            check_choice("structure", self.structure, ("tan", "hill-climb"))
        check_estimate(self.estimate, self.alpha)
        if self.penalty is not None:
            check_number("penalty", self.penalty)
        check_integer("max_bins", self.max_bins, 2, MOST_BINS)
        settle_numbers(self)


def penalty_for(config: Config) -> Any:
    """None if the edges are given."""
    if not isinstance(config.structure, str):
        return None
    return float(config.structure != "tan") if config.penalty is None else config.penalty
