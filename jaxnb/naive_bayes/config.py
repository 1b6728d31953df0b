"""The options of naive Bayes."""

from jax.typing import ArrayLike

from jaxnb.core.binning.quantiles import MOST_BINS
from jaxnb.core.options.declarations import Choice, Integer, Number, Options, Switch, option
from jaxnb.core.options.spelling import spelt
from jaxnb.core.statistics.dirichlet import check_estimate

WITH_PENALTY = ("mdl", "forward", "average")
_PRICE_UNDER_WEIGHTS = 0.5  # a weight discounts a weak cut, which would else count in full
_ROWS_OF_A_VARIANCE_PRIOR = 4.0


class Config(Options):
    """How the factors are estimated, and which columns are used.

    Example:
        >>> config = naive_bayes.Config(selection=None, alpha=2)
        >>> config.estimate, config.alpha
        ('bayes', 2.0)
    """

    estimate: str = option(
        "bayes",
        Choice(("bayes", "map", "mle")),
        '"bayes" for the posterior predictive, "map" or "mle". Under "bayes", a Gaussian\'s '
        "variance is also drawn towards that within all classes, by a prior worth four rows.",
        static=True,
    )
    alpha: ArrayLike = option(1.0, Number(), "The symmetric Dirichlet prior of each distribution.")
    numeric: str = option(
        "discretize",
        Choice(("discretize", "gaussian", "multinomial")),
        '"discretize" cuts numeric columns by the MDL rule; "gaussian" fits a normal curve to '
        'each class; "multinomial" takes each row for the counts of words.',
        static=True,
    )
    selection: str | None = option(
        "mdl",
        Choice(("mdl", "forward", "average", "weights", None)),
        'How columns are selected: "mdl", "forward", "average", "weights" to give each an '
        "exponent, or None to use them all.",
        static=True,
    )
    penalty: ArrayLike = option(0.0, Number(), "λ, what a column costs in nats.")
    cv: int = option(
        10,
        Integer(2),
        "The stratified folds that measure the model, choose a penalty and score "
        "forward selection.",
        static=True,
    )
    max_bins: int = option(
        256,
        Integer(2, MOST_BINS),
        "Numeric columns are cut by the MDL rule, between this many quantile bins.",
        static=True,
    )
    exponent: ArrayLike | None = option(
        None,
        Number(1e-6, also=(None,)),
        "t in P(y | x) ∝ (P(y) Π P(x_i | y))^t. Below 1, it makes the model less sure.",
    )
    charge_choices: bool = option(
        False,
        Switch(),
        'Under "mdl": whether a nominal column of many levels must make up for what they gain by '
        "chance.",
        static=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_estimate(self.estimate, self.alpha)
        if self.numeric == "multinomial" and self.selection not in ("mdl", None):
            raise ValueError(
                f"{spelt('numeric', 'multinomial')} takes {spelt('selection', 'mdl')} or "
                f"{spelt('selection', None)}, not {spelt('selection', self.selection)}"
            )

    def _overruled(self) -> dict[str, str]:
        overruled = {}
        if self.selection not in WITH_PENALTY:
            overruled["penalty"] = spelt("selection", self.selection)
        if self.estimate == "mle" and self.selection != "average":
            overruled["alpha"] = spelt("estimate", "mle")
        return overruled


def price_of_a_cut(config: Config) -> float:
    """The factor on the description length that a cut in a numeric column must save."""
    return _PRICE_UNDER_WEIGHTS if config.selection == "weights" else 1.0


def rows_of_variance_prior(config: Config) -> float:
    return _ROWS_OF_A_VARIANCE_PRIOR if config.estimate == "bayes" else 0.0
