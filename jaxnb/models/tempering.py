"""Dominant rows, for the families that pool all rows and so cannot set them apart as a tree does.

At its full weight such a row drowns out the rest. A lower one is tried, as a tuned option would be,
and is kept only if the model is then more accurate by the weights that the user gave.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxnb.core.host import as_jax
from jaxnb.models.training import Training
from jaxnb.runtime.warning import warn

if TYPE_CHECKING:
    from jaxnb.models.base import Classifier

_N_LOWER_WEIGHTS = 4


class Given(NamedTuple):
    """The rows as the user gave them."""

    X: Any
    y: Int[np.ndarray, " rows"]
    weight: Float[np.ndarray, " rows"]


def best_tempered(
    fit: Callable[[Training], "Classifier"], training: Training, given: Given
) -> "Classifier":
    """Of equally good models, the one that lowers the weight least."""
    most = float(training.host.weight.max())
    ordinary = np.delete(training.host.weight, training.dominant)
    lower = np.geomspace(2 * ordinary.sum(), ordinary.max(), _N_LOWER_WEIGHTS)
    fits = ((cap, fit(_capped(training, cap))) for cap in [most, *lower.tolist()])
    cap, fitted = max(fits, key=lambda pair: _weight_right(pair[1], given))
    if cap == most:
        warn_of_dominance(training)
    else:
        warn(
            f"a row of weight {most:,.0f} would drown out the other {len(ordinary):,} rows; it was "
            f"fitted with the weight {cap:,.4g}, which is more accurate even by the weights given"
        )
    return fitted


def warn_of_dominance(training: Training) -> None:
    warn(
        f"a row of weight {training.host.weight.max():,.0f} counts as so many copies, and may "
        f"drown out the other {len(training.host.y) - len(training.dominant):,} rows; "
        "lower its weight, or use a tree"
    )


def _capped(training: Training, cap: float) -> Training:
    weight = np.minimum(training.host.weight, np.float32(cap))
    return replace(training, host=replace(training.host, weight=as_jax(weight)))


def _weight_right(fitted: "Classifier", given: Given) -> float:
    return float(given.weight[fitted.class_numbers(given.X) == given.y].sum(dtype=float))
