"""Ranking the families on the same folds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jaxnb.core.options.checks import check_choice
from jaxnb.core.scoring.metrics import ACCURACY, OF_SHARES
from jaxnb.explain.columns import aligned
from jaxnb.explain.scores_text import key_of, score_text, with_deviation
from jaxnb.explain.wording import size_text
from jaxnb.models.base import Predictor
from jaxnb.models.decisions import Policy
from jaxnb.models.evaluation import CrossValidation, Evaluated, Judged, by_fold, deviation
from jaxnb.models.options import COMMON, SCORING, Values
from jaxnb.models.registry import entries, predictor_type
from jaxnb.runtime.progress import progress_bar
from jaxnb.runtime.threads import in_threads

BASELINE = "majority"
_MOST_CELLS_SIDE_BY_SIDE = 2**14
_LOWER_IS_BETTER = ("log_loss", "cost")
_HEADINGS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "log_loss": "Log-loss",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Result:
    """How a model did on held-out rows; or, if it failed, only why.

    Attributes:
        seconds: For all folds and the last fit, compiling included.
        fitted: On all the rows; None for the baseline.
    """

    model: str
    error: str | None = None
    judged: Judged | None = None
    seconds: float | None = None
    fitted: Predictor | None = None

    @cached_property
    def figures(self) -> dict[str, Any]:
        """As JSON values."""
        if self.judged is None:
            return {"model": self.model, "accuracy": None, "error": self.error}
        figures: dict[str, Any] = {"model": self.model}
        for key, score in self.judged.scores.items():
            figures |= {key: score, f"{key}_std": deviation(self.judged, key)}
        size, unit = self.fitted.size if self.fitted else (1, "class")
        return figures | {"size": size, "size_unit": unit, "seconds": self.seconds}

    def merit(self, key: str) -> float:
        """A score, signed so that a greater one is better."""
        score = self.figures.get(key)
        return -np.inf if score is None else _sign(key) * score


class Lead(NamedTuple):
    """Of one model over another, fold by fold.

    Attributes:
        is_clear: Whether the mean lead is over twice its standard error.
    """

    n_won: int
    n_folds: int
    is_clear: bool


@dataclass(frozen=True)
class Leaderboard:
    """The results from the best down, with failures last.

    Attributes:
        key: The score that ranks them, as JSON calls it.
    """

    results: list[Result]
    key: str
    validation: CrossValidation
    policy: Policy

    @property
    def contenders(self) -> list[Result]:
        return [result for result in self.results if result.fitted]

    @property
    def best(self) -> Result:
        return self.contenders[0]

    @property
    def baseline(self) -> Result:
        return next(result for result in self.results if result.model == BASELINE)

    @property
    def beats_the_baseline(self) -> bool:
        return self.best.merit(self.key) > self.baseline.merit(self.key)

    @cached_property
    def of_the_best(self) -> Evaluated:
        assert self.best.fitted and self.best.judged
        return self.validation.evaluated(self.best.fitted, self.best.judged, self.policy)

    def lead_over(self, other: Result) -> Lead:
        """The best model's. Folds share training rows, so the error is Nadeau and Bengio's."""
        assert self.best.judged and other.judged
        leads = by_fold(self.best.judged, self.key) - by_fold(other.judged, self.key)
        leads = _sign(self.key) * leads[np.isfinite(leads)]
        n = len(leads)
        is_clear = n > 1 and leads.mean() > 2 * leads.std(ddof=1) * np.sqrt(1 / n + 1 / (n - 1))
        return Lead(int((leads > 0).sum()), n, bool(is_clear))

    def rows(self) -> list[list[str]]:
        """A heading, and a row for each result that did not fail. The score that ranks is first."""
        headings = {self.key: "Cost"} | _HEADINGS
        rows = [["Model", *headings.values(), "Size", "Seconds"]]
        for one in (result.figures for result in self.results if not result.error):
            first = with_deviation(self.key, one[self.key], one[f"{self.key}_std"])
            others = [score_text(key, one[key]) for key in headings if key != self.key]
            size = size_text(one["size"], one["size_unit"])
            rows.append([one["model"], first, *others, size, f"{one['seconds']:.1f}"])
        return rows

    def to_text(self) -> str:
        rows = self.rows()
        return aligned(rows, right=range(1, len(rows[0])))


def leaderboard(
    X: Any,
    y: Any,
    sample_weight: Any,
    names: Sequence[str] | None,
    n_folds: int,
    options: Values,
    loss_matrix: Any = None,
    groups: Any = None,
    report: Callable[[Result, str], None] = lambda result, key: None,
) -> Leaderboard:
    """Of these entries of the registry, and the baseline. `report` hears of each as it ends."""
    # Costs are met by deciding on probabilities, so under costs the models are tuned for those.
    options = {"scoring": ACCURACY if loss_matrix is None else "log-loss"} | options
    for name, value in options.items():
        (COMMON | {"scoring": SCORING})[name].check.checked(name, value)
    names = checked_names(names or _compared_by_default(options["scoring"]))
    validation = CrossValidation.of(X, y, sample_weight, n_folds, options, groups)
    policy = Policy.of(validation.schema.classes, loss_matrix)
    key = key_of(options["scoring"]) if loss_matrix is None else "cost"

    results = []
    for result in _results(validation, names, policy):
        report(result, key)
        results.append(result)
    if all(result.error for result in results):
        raise ValueError(f"no family could be fitted: {results[0].error}")
    results.append(Result(BASELINE, None, validation.of_the_majority(policy), 0.0))
    results.sort(key=lambda result: (result.error is not None, -result.merit(key)))
    return Leaderboard(results, key, validation, policy)


def checked_names(names: Sequence[str]) -> list[str]:
    for name in names:
        check_choice("model", name, entries())
    return list(dict.fromkeys(names))


def _compared_by_default(scoring: str) -> list[str]:
    """Every entry, but for a variant whose options only repeat the scoring."""
    return [
        name
        for name, entry in entries().items()
        if not (scoring in OF_SHARES and entry.options.keys() == {"scoring"})
    ]


def _results(validation: CrossValidation, names: list[str], policy: Policy) -> Iterator[Result]:
    n_done = dict.fromkeys(names, 0)
    n_fits = len(names) * len(validation.masks)
    with progress_bar("Fitting", n_fits, validation.options.get("progress")) as show:

        def report(name: str, fold: int) -> None:
            n_done[name] = fold
            show(sum(n_done.values()), name)

        def attempt(name: str) -> Result:
            try:
                return _result(validation, name, policy, partial(report, name))
            except Exception as error:  # whatever stops one model, the others still report
                lines = str(error).splitlines() or [type(error).__name__]
                return Result(name, error=lines[0])

        # On a small table most time goes into compiling, and one can compile while another traces.
        is_small = validation.host.x.size <= _MOST_CELLS_SIDE_BY_SIDE
        yield from in_threads(attempt, names) if is_small else map(attempt, names)


def _result(
    validation: CrossValidation, name: str, policy: Policy, report: Callable[[int], None]
) -> Result:
    start = time.perf_counter()
    entry = entries()[name]
    kind = predictor_type(entry.family)
    judged = validation.held_out(kind, entry.options, policy, report)
    report(len(validation.masks))
    fitted = validation.fitted(kind, entry.options)
    return Result(name, None, judged, time.perf_counter() - start, fitted)


def _sign(key: str) -> int:
    return -1 if key in _LOWER_IS_BETTER else 1
