"""From probabilities to labels: by costs, by thresholds, or as the model itself would."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnb.core.options.spelling import spelt
from jaxnb.table.targets import class_number
from jaxnb.tree import Config
from jaxnb.tree.task import losses_for

Losses = Float[np.ndarray, "classes classes"]


class Policy(NamedTuple):
    """How to decide, whatever the family. Thresholds, by class number, go before costs."""

    losses: Losses | None = None
    thresholds: Mapping[int, float] = {}

    @classmethod
    def of(
        cls,
        classes: Shaped[np.ndarray, " classes"],
        loss_matrix: Any = None,
        threshold: Mapping[Any, float] | None = None,
    ) -> Self:
        """From the user's options, which it checks."""
        if not len(classes) and (loss_matrix is not None or threshold):
            option = spelt("threshold" if threshold else "loss_matrix")
            raise ValueError(f"a regression has no classes for {option}")
        return cls(_checked_losses(loss_matrix, len(classes)), _by_number(threshold, classes))

    @property
    def is_given(self) -> bool:
        """If not, the model's own labels stand."""
        return self.losses is not None or bool(self.thresholds)

    def decide(self, shares: Float[np.ndarray, "rows classes"]) -> Int[np.ndarray, " rows"]:
        """The likeliest class that reaches its threshold; or else the best of those without one."""
        merit = shares if self.losses is None else -shares @ self.losses
        if not self.thresholds:
            return merit.argmax(1)
        bars = np.full(shares.shape[1], np.inf)
        bars[list(self.thresholds)] = list(self.thresholds.values())
        is_reached = shares >= bars
        otherwise = np.where(np.isinf(bars), merit, -np.inf).argmax(1)
        return np.where(is_reached.any(1), np.where(is_reached, shares, -1).argmax(1), otherwise)


def break_even(losses: Losses | None, label: int) -> float | None:
    """Of two classes: the probability of this one from which predicting it costs least."""
    if losses is None or len(losses) != 2:
        return None
    other = 1 - label
    false_alarm = losses[other, label] - losses[other, other]
    miss = losses[label, other] - losses[label, label]
    return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) > 0 else None


def _checked_losses(loss_matrix: Any, n_classes: int) -> Losses | None:
    if loss_matrix is None:
        return None
    losses_for(Config(loss_matrix=loss_matrix), n_classes)
    return np.asarray(loss_matrix, float)


def _by_number(
    threshold: Mapping[Any, float] | None, classes: Shaped[np.ndarray, " classes"]
) -> dict[int, float]:
    if threshold is None:
        return {}
    option = spelt("threshold")
    if not isinstance(threshold, Mapping):
        raise ValueError(f"{option} must be a dict from class to probability, not {threshold!r}")
    thresholds: dict[int, float] = {}
    for label, share in threshold.items():
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise ValueError(f"{option} needs a probability from 0 to 1, not {share!r}")
        if thresholds.setdefault(class_number(classes, label), float(share)) != share:
            raise ValueError(f"{option} gives {label!r} two thresholds")
    if thresholds and len(thresholds) == len(classes):
        raise ValueError(f"{option} must leave one class for the rows that reach no threshold")
    return thresholds
