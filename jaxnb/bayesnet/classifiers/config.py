"""The options of the network classifier."""

from collections.abc import Iterable
from typing import Any

from jax.typing import ArrayLike

from jaxnb.core.binning.quantiles import MOST_BINS
from jaxnb.core.options.checks import check_pairs
from jaxnb.core.options.declarations import Choice, Integer, Number, Options, Switch, option
from jaxnb.core.options.spelling import spelt
from jaxnb.core.statistics.dirichlet import check_estimate

TRACEABLE = ("tan", "aode")  # the structures that need no static Graph


class _Structure(Choice):
    """One of the ways to learn the edges, or the edges themselves."""

    syntax = "Edges are written a>b,a>c."

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return check_pairs(name, value)
        return super().checked(name, value)

    def parsed(self, text: str) -> object:
        if ">" not in text:
            return super().parsed(text)
        return [[end.strip() for end in edge.split(">")] for edge in text.split(",")]


class Config(Options):
    """Which edges the network has, and how its tables are estimated.

    Example:
        >>> bayesnet.Config(structure=[[0, 1], [0, 2]]).structure
        ((0, 1), (0, 2))
    """

    structure: Any = option(
        "tan",
        _Structure(("tan", "hill-climb", "aode")),
        '"tan" gives each column the class and at most one other column as parents, and '
        '"hill-climb" up to two others. "aode" averages over each column as the parent of all. Or '
        "edges (parent, child) between columns; unless one has the class, which is −1, it is a "
        "parent of every column.",
        static=True,
    )
    estimate: str = option(
        "bayes",
        Choice(("bayes", "map", "mle")),
        '"bayes" for the posterior predictive, "map" or "mle".',
        static=True,
    )
    alpha: ArrayLike = option(1.0, Number(), "The symmetric Dirichlet prior of each distribution.")
    penalty: ArrayLike | None = option(
        None,
        Number(also=(None,)),
        'The factor on ½ ln N for each free parameter that an edge adds. None is 0 for "tan", '
        "and otherwise 1, which is BIC.",
    )
    max_bins: int = option(
        256,
        Integer(2, MOST_BINS),
        "Numeric columns are cut by the MDL rule, between this many quantile bins.",
        static=True,
    )
    charge_choices: bool = option(
        False,
        Switch(),
        "Unless the edges are given: whether a column of many levels, and each of its edges "
        "in a tree, must make up for what those gain by chance.",
        static=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_estimate(self.estimate, self.alpha)

    def _overruled(self) -> dict[str, str]:
        overruled = {}
        if penalty_for(self) is None:
            overruled["penalty"] = spelt("structure", self.structure)
        if self.estimate == "mle":
            overruled["alpha"] = spelt("estimate", "mle")
        return overruled


def penalty_for(config: Config) -> Any:
    """The penalty in force: a number or an array, or None if no edges are chosen."""
    if config.structure not in ("tan", "hill-climb"):
        return None
    if config.penalty is not None:
        return config.penalty
    return 0.0 if config.structure == "tan" else 1.0


def charges_choices(config: Config) -> bool:
    """Whether columns of many levels must make up for what they gain by chance."""
    return config.charge_choices and isinstance(config.structure, str)
