"""`jaxnb predict`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Option

from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags
from jaxnb.cli.terminal import write_out

if TYPE_CHECKING:
    import numpy as np


@with_groups(reading=reading_flags)
def predict(
    model: Annotated[Path, typer.Argument(help="A model file from `jaxnb fit --out`.")],
    table: Annotated[
        Path,
        typer.Argument(
            help="A table with the model's columns, in any order; - for standard input."
        ),
    ],
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    ids: Annotated[
        list[str] | None,
        Option("--id", help="Copy this column to the output; repeatable.", metavar="COLUMN"),
    ] = None,
    out: Annotated[Path | None, Option(help="Write to this file, not to stdout.")] = None,
    threshold: Annotated[
        list[str] | None,
        Option(
            help="Predict this class wherever its probability is at least P, and nowhere else; "
            "repeatable.",
            metavar="CLASS=P",
        ),
    ] = None,
    reasons: Annotated[
        bool,
        Option(
            "--reasons",
            help="Tree: add the columns that most raise the probability of each prediction, with "
            "their Shapley values.",
        ),
    ] = False,
    n_reasons: Annotated[int, Option(help="How many, for --reasons.", min=1)] = 3,
    *,
    reading: Flags,
) -> None:
    """Write each row's prediction as CSV."""
    from jaxnb import store
    from jaxnb.cli.tables import rows_for
    from jaxnb.explain.reasons import top_reasons
    from jaxnb.formats.tables.write import to_csv
    from jaxnb.models.assessment import by_thresholds
    from jaxnb.runtime.files import check_writable, replacing

    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".arff", ".gz"):
        raise ValueError(
            f"predictions are written as CSV, so {out} needs another ending, such as .csv"
        )
    if out:
        check_writable(out, inputs=[model, table])
    classifier = store.load_classifier(model)
    if reasons and not hasattr(classifier, "contributions_to"):
        raise ValueError("only a tree gives --reasons")
    classes = classifier.schema.classes
    thresholds = _thresholds(threshold or [], classes)
    rows = rows_for(classifier.schema, table, reading, ids or ())
    features = rows[list(classifier.schema.names)]
    if thresholds:
        predicted = by_thresholds(classifier.predict_proba(features), thresholds)
    else:
        predicted = classifier.class_numbers(features)
    columns: dict[str, Any] = {"prediction": classes[predicted]}
    if proba:
        shares = zip(classes, classifier.predict_proba(features).T, strict=True)
        columns |= {f"P({label})": column.round(6) for label, column in shares}
    if reasons:
        added = cast(Any, classifier).contributions_to(features, predicted)
        columns |= top_reasons(classifier.schema.names, added, n_reasons)
    for name in ids or ():
        if name in columns:
            raise ValueError(
                f"the output has a column {name!r} of its own, so --id cannot copy one of that name"
            )
    content = to_csv({name: rows[name] for name in ids or ()} | columns)
    if out:
        with replacing(out) as file:
            file.write(content)
    else:
        write_out(content)


def _thresholds(pairs: list[str], classes: "np.ndarray") -> dict[int, float]:
    from jaxnb.table.targets import class_number

    thresholds: dict[int, float] = {}
    for pair in pairs:
        label, sign, text = pair.rpartition("=")  # a label may itself hold an equals sign
        try:
            share = float(text)
        except ValueError:
            share = -1
        if not (sign and 0 <= share <= 1):
            raise ValueError(f"--threshold is written CLASS=P, with P from 0 to 1, not {pair!r}")
        if thresholds.setdefault(class_number(classes, label), share) != share:
            raise ValueError(f"--threshold gives {label!r} two thresholds")
    if len(thresholds) == len(classes):
        raise ValueError("--threshold must leave one class for the rows that reach no threshold")
    return thresholds
