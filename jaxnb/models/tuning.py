"""How the penalties did on the folds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Real

from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Curve
from jaxnb.runtime.warning import warn


class Tuning(NamedTuple):
    """How each penalty did on held-out folds.

    Attributes:
        hits: The held-out weight classified right.
        weight: The weight of each fold.
        sizes: The leaves, columns or edges that each penalty keeps, given all the rows.
        best: Which of the penalties was chosen.
        scoring: What it was chosen by.
        other_scores: The scores, unless that is accuracy. NaN for a fold that has none.
    """

    penalties: Real[np.ndarray, " penalties"]
    hits: Float[np.ndarray, "penalties folds"]
    weight: Float[np.ndarray, " folds"]
    sizes: Real[np.ndarray, " penalties"]
    best: int
    scoring: str = ACCURACY
    other_scores: Float[np.ndarray, "penalties folds"] | None = None

    @classmethod
    def of(cls, curve: Curve, scoring: str = ACCURACY) -> "Tuning":
        has_rows = np.asarray(curve.weight) > 0
        weight = np.asarray(curve.weight, float)[has_rows]
        scores = -np.asarray(curve.loss, float)[:, has_rows] / weight
        if np.isnan(scores).all() and len(curve.penalties) > 1:
            warn(
                f"no fold holds out two classes, so {spelt('scoring', scoring)} cannot choose; "
                f"use fewer folds, or {spelt('scoring', 'log-loss')}"
            )
        return cls(
            penalties=np.asarray(curve.penalties),
            hits=np.asarray(curve.hits, float)[:, has_rows],
            weight=weight,
            sizes=np.asarray(curve.sizes, int),
            best=int(curve.best),
            scoring=scoring,
            other_scores=None if scoring == ACCURACY else scores,
        )

    @property
    def penalty(self) -> float:
        return float(self.penalties[self.best])

    @property
    def accuracy(self) -> Float[np.ndarray, " penalties"]:
        return self.hits.sum(1, dtype=float) / self.weight.sum(dtype=float)

    @property
    def scores(self) -> Float[np.ndarray, "penalties folds"]:
        return self.hits / self.weight if self.other_scores is None else self.other_scores

    @property
    def mean_score(self) -> Float[np.ndarray, " penalties"]:
        """Over the folds that have one, by their weight."""
        if self.other_scores is None:
            return self.accuracy
        scores = np.ma.masked_invalid(self.other_scores)
        return np.ma.filled(np.ma.average(scores, axis=1, weights=self.weight), np.nan)

    @property
    def deviation(self) -> Float[np.ndarray, " penalties"]:
        """The standard deviation of the folds' scores."""
        return np.ma.masked_invalid(self.scores).std(1).filled(np.nan)

    def without_repeats(self) -> "Tuning":
        """Columns of equal merit give equal penalties."""
        penalties, first = np.unique(self.penalties, return_index=True)
        return self._replace(
            penalties=penalties,
            hits=self.hits[first],
            sizes=self.sizes[first],
            best=int(np.searchsorted(penalties, self.penalties[self.best])),
            other_scores=None if self.other_scores is None else self.other_scores[first],
        )
