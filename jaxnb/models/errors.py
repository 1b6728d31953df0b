"""Judging a model's predictions of a numeric target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

_GROUPS = 10


@dataclass(frozen=True)
class Errors:
    """Targets and predictions; what an Assessment is for classes."""

    y: Float[np.ndarray, " rows"]
    predicted: Float[np.ndarray, " rows"]
    copies: Float[np.ndarray, " rows"]
    fold: Int[np.ndarray, " rows"] | None = None

    @property
    def baseline(self) -> Self:
        """The rows' mean, for every row."""
        return replace(self, predicted=np.full_like(self.y, self._mean(self.y)))

    @cached_property
    def of_folds(self) -> "list[Errors]":
        if self.fold is None:
            return [self]
        masks = self.fold == np.unique(self.fold)[:, None]
        return [Errors(self.y[rows], self.predicted[rows], self.copies[rows]) for rows in masks]

    @cached_property
    def scores(self) -> dict[str, float | None]:
        """R² is None if the target does not vary."""
        errors = self.predicted - self.y
        squares = self._mean(errors**2)
        variance = self._mean((self.y - self._mean(self.y)) ** 2)
        return {
            "r2": 1 - squares / variance if np.ptp(self.y) else None,
            "rmse": squares**0.5,
            "mae": self._mean(np.abs(errors)),
        }

    def figures(self) -> dict[str, Any]:
        """As JSON values."""
        return {"rows": round(self.copies.sum()), **self.scores}

    def calibration(self) -> Float[np.ndarray, "2 groups"]:
        """The mean prediction and the mean target, in groups of about equally many rows."""
        return means_by_quantile(self.predicted, self.y, self.copies)

    def _mean(self, values: Float[np.ndarray, " rows"]) -> float:
        return float(np.average(values, weights=self.copies))


def means_by_quantile(predicted: Any, truth: Any, copies: Any) -> Float[np.ndarray, "2 groups"]:
    steps = np.linspace(0, 1, _GROUPS + 1)[1:-1]
    edges = np.quantile(predicted, steps, weights=copies, method="inverted_cdf")
    _, place = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    sums = [np.bincount(place, copies * one) for one in (predicted, truth)]
    return np.stack(sums) / np.bincount(place, copies)
