"""Judging a model's predictions of classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Real, Shaped

from jaxnb.core.scoring.metrics import LEAST_PROBABILITY
from jaxnb.explain.wording import plain
from jaxnb.models.decisions import Policy, break_even
from jaxnb.models.errors import means_by_quantile

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Ranking(NamedTuple):
    """For each distinct share of one class, from the greatest down: the rows that reach it."""

    share: Float[np.ndarray, " shares"]
    own: Real[np.ndarray, " shares"]
    others: Real[np.ndarray, " shares"]

    @property
    def recall(self) -> Float[np.ndarray, " shares"]:
        return self.own / self.own[-1]

    @property
    def false_alarms(self) -> Float[np.ndarray, " shares"]:
        return self.others / self.others[-1]

    @property
    def precision(self) -> Float[np.ndarray, " shares"]:
        return self.own / (self.own + self.others)

    @property
    def flagged(self) -> Float[np.ndarray, " shares"]:
        """As a share of all rows."""
        return (self.own + self.others) / (self.own[-1] + self.others[-1])

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarms)))


class Decision(NamedTuple):
    """What comes of predicting one class wherever its share reaches a threshold."""

    threshold: float
    flagged: float
    precision: float | None
    recall: float
    false_alarms: float
    cost: float | None


@dataclass(frozen=True)
class Assessment:
    """Labels and predictions, as class numbers.

    Attributes:
        fold: If the predictions come from several folds' models, the one of each row.
        weight: Each row's copies. All counts of rows below are sums of these.
    """

    classes: Shaped[np.ndarray, " classes"]
    y: Int[np.ndarray, " rows"]
    shares: Float[np.ndarray, "rows classes"]
    predicted: Int[np.ndarray, " rows"]
    loss_matrix: Float[np.ndarray, "classes classes"] | None = None
    fold: Int[np.ndarray, " rows"] | None = None
    weight: Float[np.ndarray, " rows"] | None = None

    @cached_property
    def copies(self) -> Real[np.ndarray, " rows"]:
        """What each row counts for, in integers if it can."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight.astype(float)
        are_whole = (weight == np.rint(weight)).all() and weight.sum() < 2**53
        return weight.astype(int) if are_whole else weight

    def _sums(
        self, index: Int[np.ndarray, " rows"], size: int, where: Any = True
    ) -> Real[np.ndarray, " size"]:
        return np.bincount(index, self.copies * where, size).astype(self.copies.dtype)

    @cached_property
    def confusion(self) -> Real[np.ndarray, "classes classes"]:
        """The rows of each true class, by the class predicted."""
        size = len(self.classes)
        return self._sums(self.y * size + self.predicted, size**2).reshape(size, size)

    @cached_property
    def rows(self) -> Real[np.ndarray, " classes"]:
        return self.confusion.sum(1)

    @cached_property
    def rankable(self) -> list[int]:
        """The classes that have some of the rows but not all, from the rarest up."""
        by_size = np.argsort(self.rows, kind="stable").tolist()
        present = [label for label in by_size if self.rows[label] > 0]
        return present if len(present) > 1 else []

    @property
    def baseline(self) -> Self:
        """The best that any model does which gives all these rows one answer."""
        shares = self.rows / self.rows.sum()
        (label,) = Policy(self.loss_matrix).decide(shares[None])
        everywhere = np.broadcast_to(shares, self.shares.shape)
        return replace(self, shares=everywhere, predicted=np.full_like(self.y, label))

    @cached_property
    def of_folds(self) -> "list[Assessment]":
        if self.fold is None:
            return [self]
        return [
            Assessment(
                self.classes,
                self.y[rows],
                self.shares[rows],
                self.predicted[rows],
                self.loss_matrix,
                weight=self.copies[rows].astype(float),
            )
            for rows in self.fold == np.unique(self.fold)[:, None]
        ]

    def auc(self, label: int) -> float | None:
        """The mean over the folds: pooled, their models would be ranked against each other."""
        areas = [fold.ranking(label).auc for fold in self.of_folds if label in fold.rankable]
        return float(np.mean(areas)) if areas else None

    @property
    def cost(self) -> float | None:
        if self.loss_matrix is None:
            return None
        return float((self.confusion * self.loss_matrix).sum() / self.rows.sum())

    @cached_property
    def scores(self) -> dict[str, float | None]:
        """None where there is none: the AUC of one class, or the cost without a loss matrix."""
        right = self.confusion.diagonal()
        has_rows = self.rows > 0
        own_share = self.shares[np.arange(len(self.y)), self.y]
        logs = np.log(np.maximum(own_share, LEAST_PROBABILITY))
        areas = [area for area in map(self.auc, self.rankable) if area is not None]
        return {
            "accuracy": float(right.sum() / self.rows.sum()),
            "balanced_accuracy": float((right[has_rows] / self.rows[has_rows]).mean()),
            "log_loss": abs(float(np.average(logs, weights=self.copies))),
            "auc": float(np.mean(areas)) if areas else None,
            "cost": self.cost,
        }

    def figures(self) -> dict[str, Any]:
        """As JSON values. `precision`, `recall` and `confusion` follow the order of `classes`."""
        right = self.confusion.diagonal()
        return {
            "rows": round(self.rows.sum()),
            **self.scores,
            "classes": list(map(plain, self.classes)),
            "precision": list(map(_share, right, self.confusion.sum(0))),
            "recall": list(map(_share, right, self.rows)),
            "confusion": self.confusion.tolist(),
        }

    def ranking(self, label: int) -> Ranking:
        negated, place = np.unique(-self.shares[:, label], return_inverse=True)
        own, others = (
            self._sums(place, len(negated), (self.y == label) == is_own) for is_own in (True, False)
        )
        return Ranking(-negated, own.cumsum(), others.cumsum())

    def decisions(self, label: int) -> list[Decision]:
        """For some round thresholds and the cheapest, of a class that is `rankable`."""
        is_own = self.y == label

        def at(threshold: float) -> Decision:
            is_flagged = self.shares[:, label] >= threshold
            wrong, right = self._sums(is_own.astype(int), 2, is_flagged).tolist()
            precision = _share(right, right + wrong)
            n_own = float(self.rows[label])
            n_others = float(self.rows.sum()) - n_own
            predicted = Policy(self.loss_matrix, {label: threshold}).decide(self.shares)
            cost = replace(self, predicted=predicted).cost
            return Decision(
                threshold, right + wrong, precision, right / n_own, wrong / n_others, cost
            )

        cheapest = filter(None, [break_even(self.loss_matrix, label)])
        return list(map(at, sorted({*THRESHOLDS, *cheapest})))

    def calibration(self, label: int) -> Float[np.ndarray, "2 bins"]:
        """The mean share and the true rate of a class, in bins of about equally many rows."""
        return means_by_quantile(self.shares[:, label], self.y == label, self.copies)


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
