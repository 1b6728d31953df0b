"""Bar charts of columns, and curves of tuning and learning."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.explain.naive_bayes_text import effects_of
from jaxnb.explain.scores_text import as_shown, in_a_sentence, key_of, score_text
from jaxnb.models.base import Predictor
from jaxnb.report.style import ACCENT, FAINT, FONT_SIZE, SECOND, Surface, chart, literal

if TYPE_CHECKING:
    from jaxnb.models.bayesnet.fitted import FittedBayesNet
    from jaxnb.models.naive_bayes.fitted import FittedNaiveBayes
    from jaxnb.models.tree.base import AnyTree

_MOST_BARS = 30
_MOST_EPOCHS_MARKED = 29
_LEFT_OUT = "#c8c8c8"


def draw_importances(surface: Surface, fitted: "AnyTree") -> None:
    shares = fitted.importances
    n_used = max(1, np.count_nonzero(shares))
    order = np.argsort(-shares, kind="stable")[:n_used]
    axes = _bars(surface, fitted.schema.names, order, shares, [ACCENT] * len(shares))
    axes.set_xlabel("Share of the tree's gain")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def draw_ranked_columns(surface: Surface, fitted: "FittedNaiveBayes") -> None:
    model = fitted.model
    colours = np.where(fitted.support, ACCENT, _LEFT_OUT).tolist()
    is_weighted = getattr(model, "weighted", False)
    values = effects_of(model) if is_weighted else np.asarray(model.mutual_information)
    axes = _bars(surface, fitted.schema.names, fitted.ranking, values, colours)
    axes.set_xlabel(f"{'Effect' if is_weighted else 'Mutual information'}, nats (grey: left out)")


def has_dependencies(fitted: Predictor) -> bool:
    return getattr(fitted, "dependencies", None) is not None


def draw_dependencies(surface: Surface, fitted: "FittedBayesNet") -> None:
    information = fitted.dependencies
    if information is None:
        raise ValueError(f"only {spelt('structure', 'aode')} has this picture")
    shown = np.sort(np.argsort(-information.max(1), kind="stable")[:_MOST_BARS])
    names = [literal(fitted.schema.names[column], 24) for column in shown]
    side = 3 + 0.2 * len(shown)
    axes = chart(surface, (side + 1, side))
    cells = axes.pcolormesh(information[np.ix_(shown, shown)], cmap="Blues", vmin=0)
    middles = np.arange(len(shown)) + 0.5
    axes.set_xticks(middles, names, rotation=90, size=FONT_SIZE)
    axes.set_yticks(middles, names, size=FONT_SIZE)
    axes.invert_yaxis()
    axes.figure.colorbar(cells, ax=axes, label="Mutual information given the class, nats")
    if len(shown) < len(information):
        title = f"The {len(shown)} most dependent of {len(information):,} columns"
        axes.set_title(title, loc="left", size=10)


def has_penalty_curve(fitted: Predictor) -> bool:
    return fitted.tuning is not None and len(np.unique(fitted.tuning.penalties)) > 1


def draw_penalty_curve(surface: Surface, fitted: Predictor) -> None:
    tuning = fitted.tuning
    if tuning is None or not has_penalty_curve(fitted):
        remedy = f"fit with {spelt('penalty', 'cv')}, and the default pruning or selection"
        raise ValueError(f"there is no curve to draw, as no penalty was chosen; {remedy}")
    shown = tuning.penalties >= 0  # a tree as grown has no place on the axis
    penalties = tuning.penalties[shown]
    key = key_of(tuning.scoring)
    all_scores = as_shown(tuning.scoring, tuning.mean_score)
    scores = all_scores[shown]
    standard_error = tuning.deviation[shown] / np.sqrt(max(len(tuning.weight) - 1, 1))
    lowest = scores - standard_error
    highest = np.minimum(scores + standard_error, np.inf if key == "log_loss" else 1)

    axes = chart(surface, xlabel="Penalty", ylabel=f"Held-out {in_a_sentence(tuning.scoring)}")
    _scale_to_penalties(axes, penalties)
    axes.fill_between(penalties, lowest, highest, color=ACCENT, alpha=0.15, lw=0)
    axes.plot(penalties, scores, color=ACCENT, marker=".", markersize=4)
    if tuning.scoring not in (*OF_SHARES, "r2"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.label.set_color(ACCENT)

    axes.axvline(max(tuning.penalty, 0), color=FAINT, linestyle=":")
    chosen = f"{tuning.penalty:.3g}" if shown[tuning.best] else "no pruning"
    title = f"Chosen: {chosen}, with {score_text(key, all_scores[tuning.best])}"
    axes.set_title(title, loc="left", size=10)

    _, unit = fitted.size
    sizes = axes.twinx()
    sizes.plot(penalties, tuning.sizes[shown], color=SECOND, linewidth=1)
    sizes.set_ylabel(f"{unit.capitalize()} kept", color=SECOND)
    sizes.set_ylim(bottom=0)
    sizes.yaxis.set_major_locator(MaxNLocator(integer=True))
    sizes.spines["top"].set_visible(False)


def draw_learning_curve(surface: Surface, fitted: Predictor) -> None:
    model = fitted.model
    axes = chart(surface, xlabel="Epoch", ylabel="Mean loss")
    epochs = np.arange(1, len(model.loss_curve) + 1)
    marker = "." if len(epochs) <= _MOST_EPOCHS_MARKED else None
    axes.plot(epochs, model.loss_curve, color=ACCENT, marker=marker, label="training")
    if not np.isnan(model.validation_curve).all():
        axes.plot(epochs, model.validation_curve, color=SECOND, marker=marker, label="validation")
        axes.axvline(model.best_epoch, color=FAINT, linestyle=":", label="weights kept")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)


def _bars(
    surface: Surface,
    names: Sequence[str],
    order: Int[np.ndarray, " ranked"],
    values: Float[np.ndarray, " columns"],
    colours: Sequence[str],
) -> Axes:
    shown = order[:_MOST_BARS]
    places = range(len(shown))
    axes = chart(surface, (6.4, 0.9 + 0.24 * len(shown)))
    axes.barh(places, values[shown], color=[colours[column] for column in shown])
    axes.set_yticks(places, [literal(names[column]) for column in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(order):
        axes.set_title(f"The first {len(shown)} of {len(order):,} columns", loc="left", size=10)
    return axes


def _scale_to_penalties(axes: Axes, penalties: Float[np.ndarray, " penalties"]) -> None:
    """Logarithmic, but for a short linear stretch that has room for a penalty of 0."""
    least_positive = penalties[1]
    largest = penalties[-1]
    axes.set_xscale("symlog", linthresh=max(least_positive, largest / 1e5), linscale=0.3)
    axes.set_xlim(0, largest * 1.2)
    ticks = [tick for tick in axes.get_xticks() if 2 * least_positive < tick <= largest]
    axes.set_xticks([0, *ticks])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
