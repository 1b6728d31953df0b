"""Scores, and what they were measured on, as tables of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxnb.explain.columns import aligned
from jaxnb.explain.printable import printable
from jaxnb.explain.wording import value_text

Figures = Mapping[str, Any]  # as `jaxnb evaluate --json` gives them

TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "log_loss": "Log-loss",
    "auc": "AUC",
    "cost": "Cost per row",
    "r2": "R²",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}
MOST_CLASSES_IN_A_MATRIX = 30
_MOST_MISTAKES = 15


def key_of(scoring: str) -> str:
    """What JSON calls a value of the option `scoring`."""
    return scoring.replace("-", "_")


def in_a_sentence(scoring: str) -> str:
    title = TITLES[key_of(scoring)]
    return title if scoring in ("auc", "r2") else title.lower()


def as_shown(scoring: str, score: Any) -> Any:
    """A score, of which more is better, in its usual sign."""
    return abs(score) if scoring == "log-loss" else score


def score_text(key: str, value: float | None) -> str:
    if value is None or value != value:
        return "–"
    if key in ("rmse", "mae"):
        return value_text(value, value / 10)
    return f"{value:.3f}" if key in ("log_loss", "auc", "cost", "r2") else f"{value:.1%}"


def with_deviation(key: str, value: float | None, deviation: float | None) -> str:
    text = score_text(key, value)
    return text if deviation is None else f"{text} ± {score_text(key, deviation)}"


def score_rows(figures: Figures) -> list[list[str]]:
    """A heading, and each score beside the baseline's."""
    rows = [["Score", "Model", "Baseline"]]
    for key, title in TITLES.items():
        if figures.get(key) is not None:
            rows.append([title, *(score_text(key, one[key]) for one in _both(figures))])
    return rows


def class_rows(figures: Figures) -> list[list[str]]:
    rows = [["Class", "Rows", "Precision", "Recall", "Baseline's precision", "Baseline's recall"]]
    for number, label in enumerate(figures["classes"]):
        shares = [
            score_text(key, one[key][number])
            for one in _both(figures)
            for key in ("precision", "recall")
        ]
        rows.append([printable(label), f"{sum(figures['confusion'][number]):,.0f}", *shares])
    return rows


def mistake_rows(classes: Sequence[object], confusion: Sequence[Sequence[int]]) -> list[list[str]]:
    """For too many classes to show a matrix: a heading, and the most frequent mistakes."""
    mistakes = [
        (count, truth, guess)
        for truth, counts in enumerate(confusion)
        for guess, count in enumerate(counts)
        if count and truth != guess
    ]
    mistakes.sort(key=lambda mistake: -mistake[0])
    rows = [
        [printable(classes[truth]), printable(classes[guess]), f"{count:,.0f}"]
        for count, truth, guess in mistakes[:_MOST_MISTAKES]
    ]
    return [["True class", "Mistaken for", "Rows"], *rows]


def to_text(figures: Figures) -> str:
    scores = aligned(score_rows(figures), right=(1, 2))
    if "classes" not in figures:
        return scores
    labels = list(map(printable, figures["classes"]))
    confusion = aligned(mistake_rows(labels, figures["confusion"]), right=(2,))
    if len(labels) <= MOST_CLASSES_IN_A_MATRIX:
        rows = [
            [label, *(f"{count:,.0f}" for count in counts)]
            for label, counts in zip(labels, figures["confusion"], strict=True)
        ]
        confusion = aligned([["True ↓, predicted →", *labels], *rows], range(1, len(labels) + 1))
    return "\n\n".join([scores, aligned(class_rows(figures), right=range(1, 6)), confusion])


def _both(figures: Figures) -> tuple[Figures, Figures]:
    return figures, figures["baseline"]
