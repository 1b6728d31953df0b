"""ROC, precision-recall, lift and calibration curves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxnb.explain.scores_text import score_text
from jaxnb.models.assessment import Assessment
from jaxnb.models.errors import Errors
from jaxnb.report.style import ACCENT, FAINT, FONT_SIZE, SECOND, chart, class_colours, literal

_MOST_POINTS = 600
_LEAST_FLAGGED = 0.02  # of the rows; the lift of fewer is mostly noise
_SIDE = 4.1  # inches
_LEGEND_ROW = 0.2


class Line(NamedTuple):
    """One class against all the others, by one model's predictions."""

    name: str
    assessment: Assessment
    label: int


class Curves(NamedTuple):
    draw: Callable[[Axes, Line, object], str]  # gives the line's entry in the legend
    title: str
    xlabel: str
    ylabel: str
    caption: str
    has_diagonal: bool = True
    is_of_shares: bool = True


def _roc(axes: Axes, line: Line, colour: object) -> str:
    ranking = line.assessment.ranking(line.label)
    shown = _thinned(len(ranking.share))
    axes.plot([0, *ranking.false_alarms[shown]], [0, *ranking.recall[shown]], color=colour, lw=1.4)
    return f"{literal(line.name, 19)}: {score_text('auc', line.assessment.auc(line.label))}"


def _precision_and_recall(axes: Axes, line: Line, colour: object) -> str:
    ranking = line.assessment.ranking(line.label)
    shown = _thinned(len(ranking.share))
    precision = ranking.precision[shown]
    # Between two thresholds precision does not run straight, so the line goes in steps.
    axes.step([0, *ranking.recall[shown]], [precision[0], *precision], color=colour, lw=1.4)
    axes.axhline(precision[-1], color=FAINT, linestyle=":", lw=0.8, label="_guess", zorder=0)
    return literal(line.name, 24)


def _lift(axes: Axes, line: Line, colour: object) -> str:
    ranking = line.assessment.ranking(line.label)
    flagged = np.linspace(_LEAST_FLAGGED, 1, _MOST_POINTS)
    # Rows of equal probability are taken in any order, so recall runs straight between thresholds.
    lift = np.interp(flagged, [0, *ranking.flagged], [0, *ranking.recall]) / flagged
    axes.plot(flagged, lift, color=colour, lw=1.4)
    axes.axhline(1, color=FAINT, linestyle=":", lw=0.8, label="_guess", zorder=0)
    return literal(line.name, 24)


def _calibration(axes: Axes, line: Line, colour: object) -> str:
    axes.plot(*line.assessment.calibration(line.label), color=colour, lw=1.2, marker="o", ms=3)
    return literal(line.name, 24)


CURVES = (
    Curves(
        _lift,
        "Lift",
        "Rows taken, likeliest first",
        "Times the overall rate",
        "Lift: how much more frequent the class is among the rows ranked first than among all.",
        has_diagonal=False,
        is_of_shares=False,
    ),
    Curves(
        _roc,
        "ROC, with its area",
        "False alarms, of the other rows",
        "Recall",
        "ROC: what each threshold finds, and what it flags by mistake. Guessing is the diagonal.",
    ),
    Curves(
        _precision_and_recall,
        "Precision and recall",
        "Recall",
        "Precision",
        "Precision and recall at each threshold. Guessing is the dotted line.",
        has_diagonal=False,
    ),
    Curves(
        _calibration,
        "Calibration",
        "Predicted probability",
        "Rate among those rows",
        "Calibration, in up to ten groups of rows. A probability on the diagonal can be trusted.",
    ),
)


def drawn(curves: Curves, lines: Sequence[Line]) -> Figure:
    figure = Figure()
    size = (_SIDE, _SIDE + _LEGEND_ROW * ((len(lines) + 1) // 2))
    axes = chart(figure, size, xlabel=curves.xlabel, ylabel=curves.ylabel)
    if curves.has_diagonal:
        axes.plot([0, 1], [0, 1], color=FAINT, linestyle=":", lw=0.8, label="_guess")
    colours = class_colours(len(lines))
    entries = [curves.draw(axes, line, colour) for line, colour in zip(lines, colours, strict=True)]
    handles = [drawn for drawn in axes.lines if drawn.get_label() != "_guess"]
    figure.legend(
        handles, entries, loc="outside lower center", ncols=2, frameon=False, fontsize=FONT_SIZE
    )
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02 if curves.is_of_shares else None))
    axes.set_title(curves.title, loc="left", size=10)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if curves.is_of_shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def drawn_errors(errors: Errors) -> Figure:
    """A regression's true values against its predictions."""
    figure = Figure()
    axes = chart(figure, (_SIDE + 1, _SIDE), xlabel="Predicted", ylabel="True")
    shown = slice(None, None, len(errors.y) // _MOST_POINTS + 1)
    axes.plot(errors.predicted[shown], errors.y[shown], ".", color=ACCENT, alpha=0.3, ms=4)
    axes.plot(*errors.calibration(), color=SECOND, lw=1.2, marker="o", ms=3)
    ends = [errors.predicted.min(), errors.predicted.max()]
    axes.plot(ends, ends, color=FAINT, linestyle=":", lw=0.8)
    return figure


def _thinned(n_points: int) -> Int[np.ndarray, " shown"]:
    """Denser at the start, where the rows of a rare class are."""
    evenly = np.linspace(1, n_points, _MOST_POINTS // 2)
    in_log = np.geomspace(1, n_points, _MOST_POINTS // 2)
    return np.unique(np.rint([*evenly, *in_log]).astype(int)) - 1
