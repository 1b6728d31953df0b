"""`jaxnb predict`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from jaxnb.cli.decisions import LossMatrix, Thresholds, policy_for
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags
from jaxnb.cli.terminal import write_out

if TYPE_CHECKING:
    import numpy as np
    import polars as pl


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
    threshold: Thresholds = None,
    loss_matrix: LossMatrix = None,
    reasons: Annotated[
        bool,
        Option(
            "--reasons",
            help="Tree, naive Bayes: add the columns that speak most for each prediction, with the "
            "row's values and what they add.",
        ),
    ] = False,
    n_reasons: Annotated[int, Option(help="How many, for --reasons.", min=1)] = 3,
    *,
    reading: Flags,
) -> None:
    """Write each row's prediction as CSV."""
    import numpy as np

    from jaxnb import store
    from jaxnb.cli.tables import rows_for
    from jaxnb.formats.tables.write import to_csv
    from jaxnb.models.base import Classifier
    from jaxnb.runtime.files import check_writable, replacing

    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".arff", ".gz"):
        raise ValueError(
            f"predictions are written as CSV, so {out} needs another ending, such as .csv"
        )
    if out:
        check_writable(out, inputs=[model, table])
    fitted = store.load_predictor(model)
    if reasons and not hasattr(fitted, "reasons"):
        raise ValueError("only a tree or naive Bayes gives --reasons")
    policy = policy_for(fitted, loss_matrix, threshold)
    if proba and not isinstance(fitted, Classifier):
        raise ValueError("a regression has no classes for --proba")
    rows = rows_for(fitted.schema, table, reading, ids or ())
    features = rows[list(fitted.schema.names)]
    classes = fitted.schema.classes
    if isinstance(fitted, Classifier):
        shares = fitted.predict_proba(features) if proba or policy.is_given else np.zeros((0, 0))
        predicted = policy.decide(shares) if policy.is_given else fitted.class_numbers(features)
        columns: dict[str, Any] = {"prediction": classes[predicted]}
        if proba:
            columns |= {f"P({label})": shares[:, i].round(6) for i, label in enumerate(classes)}
    else:
        predicted = fitted.predict(features)
        columns = {"prediction": predicted}
    if reasons:
        columns |= _reasons(fitted, features, predicted, n_reasons)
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


def _reasons(
    fitted: Any, features: "pl.DataFrame", predicted: "np.ndarray", n_reasons: int
) -> "dict[str, np.ndarray]":
    import numpy as np

    from jaxnb.explain.reasons import top_reasons

    is_unknown = np.isnan(fitted.schema.encode(features))

    def values_in(column: int, rows: "np.ndarray") -> list[str]:
        values = zip(features[:, column].gather(rows), is_unknown[rows, column], strict=True)
        return [_value_text(value, unknown) for value, unknown in values]

    added = fitted.reasons(features, predicted)
    is_signed = not len(fitted.schema.classes)
    return top_reasons(fitted.schema.names, added, n_reasons, values_in, is_signed)


def _value_text(value: object, is_unknown: bool) -> str:
    if value is None or value != value:
        return "(missing)"
    return f"{value} (unseen, so missing)" if is_unknown else str(value)
