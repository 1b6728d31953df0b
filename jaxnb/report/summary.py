"""The few sentences that open a report, and the record of how it was made."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import jaxnb
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.scores_text import in_a_sentence, key_of, score_text, with_deviation
from jaxnb.explain.wording import size_text
from jaxnb.models.assessment import Assessment
from jaxnb.models.decisions import break_even
from jaxnb.models.errors import Errors
from jaxnb.models.evaluation import Evaluated, deviation
from jaxnb.models.leaderboard import Leaderboard, Result
from jaxnb.models.registry import entries, registered

_MOST_DRIVERS_NAMED = 3

_MEANINGS = {
    "auc": ", where 1 is a perfect ranking",
    "r2": ", where 1 is perfect",
    "log_loss": ", where lower is better",
}

Lines = dict[str, str]  # each under its heading


class Provenance(NamedTuple):
    """What a report was made from.

    Attributes:
        options: As the user gave them; None for one that was not given.
        notices: Of how the table was read.
    """

    target: str | None
    source: str
    options: Mapping[str, object]
    notices: Sequence[str] = ()

    def record(self) -> str:
        now = dt.datetime.now().astimezone()
        given = [spelt(name, value) for name, value in self.options.items() if value is not None]
        options = f"the options {' '.join(given)}" if given else "the default options"
        made = f"Made on {now:%Y-%m-%d at %H:%M %Z} by jaxnb {jaxnb.__version__}"
        return f"{made}, from {self.source}, with {options}."


def of_comparison(board: Leaderboard) -> Lines:
    def title(result: Result) -> str:
        return entries()[result.model].title

    def score(result: Result) -> str:
        return score_text(board.key, result.figures[board.key])

    best = board.of_the_best
    lines = {"Best model": f"{title(board.best)}, with {size_text(*best.model.size)}."}
    lines["How good"] = _how_good(best, board.key, score(board.baseline))
    sure = []
    if not board.lead_over(board.baseline).is_clear:
        sure.append("No model is clearly better than giving every row the same answer.")
    for second in board.contenders[1:2]:
        lead = board.lead_over(second)
        verdict = (
            "That is a clear lead"
            if lead.is_clear
            else "The gap is within the noise, so either would serve"
        )
        sure.append(
            f"The next best is {title(second)}, at {score(second)}. The best does better on "
            f"{lead.n_won} of {lead.n_folds} folds. {verdict}."
        )
    return lines | ({"How sure": " ".join(sure)} if sure else {}) | _drivers(best) | _decision(best)


def of_model(found: Evaluated) -> Lines:
    model = found.model
    scores = found.judged.scores
    key = "r2" if isinstance(found.judged, Errors) else model.options.get("scoring", "accuracy")
    key = "cost" if scores.get("cost") is not None else key_of(key)
    lines = {"Model": f"{registered()[model.name].title}, with {size_text(*model.size)}."}
    lines["How good"] = _how_good(found, key, score_text(key, found.judged.baseline.scores[key]))
    if isinstance(found.judged, Errors):
        lines["How good"] += (
            f" A prediction is off by {score_text('mae', scores['mae'])} on average."
        )
    return lines | _drivers(found) | _decision(found)


def _how_good(found: Evaluated, key: str, of_baseline: str) -> str:
    judged = found.judged
    score = with_deviation(key, judged.scores[key], deviation(judged, key))
    rows = "these rows" if judged.fold is None else "rows that it had not seen"
    return (
        f"Its {in_a_sentence(key)} is {score} on {rows}{_MEANINGS.get(key, '')}. "
        f"Giving every row the same answer gets {of_baseline}."
    )


def _drivers(found: Evaluated) -> Lines:
    names = [effect.name for effect in found.effects[:_MOST_DRIVERS_NAMED]]
    return {"What drives it": f"{', then '.join(names)}."} if names else {}


def _decision(found: Evaluated) -> Lines:
    judged = found.judged
    if not isinstance(judged, Assessment):
        return {}
    rules = [
        f"{judged.classes[label]} from a probability of {share:.3g}"
        for label, share in found.policy.thresholds.items()
    ]
    lines = {"Thresholds given": f"It predicts {', and '.join(rules)}."} if rules else {}
    if judged.loss_matrix is None:
        return lines
    label = int(np.argmin(judged.rows))
    threshold = break_even(judged.loss_matrix, label)
    if threshold is None:
        return lines | {"How to decide": "Give each row the class of least expected cost."}
    flagged = np.average(judged.shares[:, label] >= threshold, weights=judged.copies)
    return lines | {
        "Threshold to use": f"Under these costs, predict {judged.classes[label]} wherever its "
        f"probability is at least {threshold:.3g}. That is {flagged:.0%} of these rows."
    }
