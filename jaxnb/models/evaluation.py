"""Cross-validating the families on the same folds, each with its own tuning inside them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Bool, Int

from jaxnb.core.host import HostDataset, as_jax
from jaxnb.core.scoring.folds import HELD_OUT, present_folds
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.explain.scores_text import key_of, score_text
from jaxnb.explain.wording import counted
from jaxnb.models.assessment import Assessment
from jaxnb.models.base import Classifier
from jaxnb.models.folds import group_numbers, grouped_masks
from jaxnb.models.options import COMMON, Values
from jaxnb.models.registry import classifier_type, entries
from jaxnb.models.training import key_for
from jaxnb.models.weights import AUTO, weighed
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad, padded_size
from jaxnb.runtime.programs import Compiler
from jaxnb.runtime.threads import in_threads
from jaxnb.table.schema import Schema

if TYPE_CHECKING:
    import polars

_MOST_CELLS_SIDE_BY_SIDE = 2**14
BASELINE = "majority"
_SINGULAR = {"leaves": "leaf", "columns": "column", "weights": "weight", "edges": "edge"}


@dataclass(frozen=True)
class Result:
    """How a model did on held-out rows; or, if it failed, only why.

    Attributes:
        seconds: For all folds and the last fit, compiling included.
        fitted: On all the rows; None for the baseline.
    """

    model: str
    error: str | None = None
    assessment: Assessment | None = None
    seconds: float | None = None
    fitted: Classifier | None = None

    def figures(self) -> dict[str, Any]:
        """As JSON values."""
        if self.assessment is None:
            return {"model": self.model, "accuracy": None, "error": self.error}
        size, unit = self.fitted.size if self.fitted else (1, "class")
        scores = self.assessment.scores
        of_folds = [
            np.average(fold.predicted == fold.y, weights=fold.copies)
            for fold in self.assessment.of_folds
        ]
        return {
            "model": self.model,
            "accuracy": scores["accuracy"],
            "accuracy_std": float(np.std(of_folds)),
            "balanced_accuracy": scores["balanced_accuracy"],
            "log_loss": scores["log_loss"],
            "auc": scores["auc"],
            "size": size,
            "size_unit": unit,
            "seconds": self.seconds,
        }

    def score(self, scoring: str) -> float:
        """A greater one is better."""
        value = self.figures().get(key_of(scoring))
        if value is None:
            return -np.inf
        return -value if scoring == "log-loss" else value


@dataclass(frozen=True)
class Comparison:
    """A table with its folds. Each row is held out once.

    Attributes:
        options: Those that every model is given.
    """

    X: "polars.DataFrame"
    schema: Schema
    host: HostDataset
    groups: Int[np.ndarray, " rows"] | None
    masks: Bool[np.ndarray, "folds rows"]
    options: Values

    @classmethod
    def of(
        cls,
        X: "polars.DataFrame",
        y: "polars.Series",
        n_folds: int,
        options: Values,
        groups: "polars.Series | None" = None,
        kind: type[Classifier] = Classifier,
        weight: "polars.Series | None" = None,
    ) -> Self:
        """The table is encoded as this kind of classifier does."""
        defaults = {name: option.default for name, option in COMMON.items()}
        schema, host = kind.encoded(X, y, defaults | options)
        numbers = group_numbers(groups, len(host.y))
        host, source, weighing, _ = weighed(
            host, schema.classes, weight, kind=options.get("weight_kind", AUTO)
        )
        X, numbers = X[source], None if numbers is None else numbers[source]
        options = options | {"weight_kind": weighing.kind}
        n_rows = len(host.y)
        if n_rows < 2:
            raise ValueError("holding rows out takes at least two of them")
        key = key_for(options.get("random_state", 0))
        n_folds = min(n_folds, n_rows)
        if numbers is None:
            labels, copies = (pad(array, padded_size(n_rows)) for array in (host.y, host.weight))
            call = Compiler.at(Level.NONE).call
            masks = np.asarray(call(present_folds, key, labels, copies, n_folds, n_used=n_folds))
        else:
            masks = grouped_masks(numbers, host.y, n_folds, key) == HELD_OUT
        return cls(X, schema, host, numbers, masks[:, :n_rows], options)

    def results(self, names: Sequence[str], report: Callable[[str, int], None]) -> Iterator[Result]:
        """Of these entries of the registry, and the baseline's.

        `report` hears of each fit before it starts, by model and number.
        """
        attempt = partial(self._attempt, report=report)
        names = (*names, BASELINE)
        if self.host.x.size > _MOST_CELLS_SIDE_BY_SIDE:
            return map(attempt, names)
        # Most of the time goes into compiling, and one family can compile while another is traced.
        return iter(in_threads(attempt, names))

    def assessment(
        self, kind: type[Classifier] | None, options: Values, report: Callable[[int], None]
    ) -> Assessment:
        """Each row's prediction by a model that was fitted without it; for None, the baseline's."""
        y = self.host.y
        shares = np.zeros((len(y), self.host.n_classes))
        predicted = np.zeros(len(y), int)
        losses = None
        for fold, held_out in enumerate(self.masks):
            report(fold)
            if kind is None:
                counts = np.bincount(y, self.host.weight * ~held_out, self.host.n_classes)
                shares[held_out] = counts / counts.sum()
                predicted[held_out] = counts.argmax()
                continue
            fitted = self._fitted(kind, options, ~held_out)
            rows = self.X.filter(held_out)
            shares[held_out] = fitted.predict_proba(rows)
            predicted[held_out] = fitted.class_numbers(rows)
            losses = fitted.loss_matrix
        folds = self.masks.argmax(0)
        return Assessment(
            self.schema.classes, y, shares, predicted, losses, folds, self.host.weight
        )

    def _attempt(self, name: str, report: Callable[[str, int], None]) -> Result:
        try:
            return self._result(name, partial(report, name))
        except Exception as error:  # whatever stops one model, the others still report
            lines = str(error).splitlines() or [type(error).__name__]
            return Result(name, error=lines[0])

    def _result(self, name: str, report: Callable[[int], None]) -> Result:
        start = time.perf_counter()
        kind = None if name == BASELINE else classifier_type(entries()[name].family)
        options = {} if kind is None else entries()[name].options
        assessment = self.assessment(kind, options, report)
        report(len(self.masks))
        all_rows = np.ones(len(self.host.y), bool)
        fitted = None if kind is None else self._fitted(kind, options, all_rows)
        return Result(name, None, assessment, time.perf_counter() - start, fitted)

    def _fitted(
        self, kind: type[Classifier], options: Values, rows: Bool[np.ndarray, " rows"]
    ) -> Classifier:
        # The folds share one Schema, and so their programs. It holds nothing that the labels tell.
        host = replace(self.host, weight=as_jax(np.ones_like(self.host.weight)))
        options = self.options | options | {"progress": False}
        has_several = self.groups is not None and np.ptp(self.groups[rows]) > 0
        groups = self.groups if has_several else None
        return kind.fit_encoded(self.schema, host, self.host.weight * rows, groups, **options)


def compared_by_default(scoring: str) -> list[str]:
    """Every entry, but for a variant whose options only repeat the scoring."""
    return [
        name
        for name, entry in entries().items()
        if not (scoring in OF_SHARES and entry.options.keys() == {"scoring"})
    ]


def ranked(results: Sequence[Result], scoring: str) -> list[Result]:
    """The best first, and failures last."""
    return sorted(results, key=lambda result: (result.error is not None, -result.score(scoring)))


def ranking_rows(results: Sequence[Result]) -> list[list[str]]:
    """A heading, and a row for each result that did not fail."""
    rows = [["Model", "Accuracy", "Balanced", "Log-loss", "AUC", "Size", "Seconds"]]
    for one in (result.figures() for result in results if not result.error):
        accuracy = f"{one['accuracy']:.1%} ± {one['accuracy_std']:.1%}"
        scores = [score_text(key, one[key]) for key in ("balanced_accuracy", "log_loss", "auc")]
        unit = one["size_unit"]
        size = counted(one["size"], _SINGULAR.get(unit, unit), unit)
        rows.append([one["model"], accuracy, *scores, size, f"{one['seconds']:.1f}"])
    return rows
