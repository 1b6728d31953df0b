"""The flags that turn probabilities into labels."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from jaxnb.models.base import Predictor
    from jaxnb.models.decisions import Policy

LossMatrix = Annotated[
    str | None,
    Option(
        help="What each mistake costs: a row for each true class, in sorted order, such as "
        "0,1;5,0. Each row then gets the class of least expected cost.",
        metavar="ROWS",
    ),
]
Thresholds = Annotated[
    list[str] | None,
    Option(
        help="Predict this class wherever its probability is at least P, and nowhere else; "
        "repeatable.",
        metavar="CLASS=P",
    ),
]


def policy_for(model: "Predictor", loss_matrix: str | None, pairs: list[str] | None) -> "Policy":
    from jaxnb.models.decisions import Policy

    return Policy.of(model.schema.classes, parsed_losses(loss_matrix), _thresholds(pairs or []))


def parsed_losses(text: str | None) -> Any:
    from jaxnb.cli.model_flags import offered, parsed

    return None if text is None else parsed({"loss_matrix": text}, offered("tree"))["loss_matrix"]


def _thresholds(pairs: list[str]) -> dict[str, float]:
    thresholds: dict[str, float] = {}
    for pair in pairs:
        label, sign, text = pair.rpartition("=")  # a label may itself hold an equals sign
        try:
            share = float(text)
        except ValueError:
            share = -1
        if not (sign and 0 <= share <= 1):
            raise ValueError(f"--threshold is written CLASS=P, with P from 0 to 1, not {pair!r}")
        if thresholds.setdefault(label, share) != share:
            raise ValueError(f"--threshold gives {label!r} two thresholds")
    return thresholds
