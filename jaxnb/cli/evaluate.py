"""`jaxnb evaluate`"""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from jaxnb.cli.decisions import LossMatrix, Thresholds, policy_for
from jaxnb.cli.fit import Report, Weights
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags


@with_groups(reading=reading_flags)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file from `jaxnb fit --out`.")],
    table: Annotated[
        Path,
        typer.Argument(help="Labelled rows that the model has not seen; - for standard input."),
    ],
    target: Annotated[
        str | None,
        Option(help="The column to predict, if not the model's own target.", metavar="COLUMN"),
    ] = None,
    loss_matrix: LossMatrix = None,
    threshold: Thresholds = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    report: Report = None,
    weights: Weights = None,
    *,
    reading: Flags,
) -> None:
    """Score a saved model on a table, beside a baseline that gives every row one answer."""
    from jaxnb import store
    from jaxnb.cli import tables
    from jaxnb.explain import scores_text
    from jaxnb.models.evaluation import evaluated
    from jaxnb.runtime.files import check_writable

    if report:
        check_writable(report, inputs=[model, table])
    fitted = store.load_predictor(model)
    column = target or fitted.schema.target
    if column is None:
        raise ValueError(f"{model} does not know the name of its labels; give --target COLUMN")
    policy = policy_for(fitted, loss_matrix, threshold)
    rows = tables.test_table(fitted.schema, table, column, reading, weights)
    found = evaluated(fitted, fitted.table_of(rows.X), rows.y, rows.weight, policy)

    figures = found.figures()
    print(json.dumps(figures, indent=1) if as_json else scores_text.to_text(figures), flush=True)
    if report:
        from jaxnb.report.page import model_page

        given = {"loss_matrix": loss_matrix, "threshold": threshold, "weights": weights} | reading
        make_page = partial(model_page, found, name=model.name)
        tables.write_report(make_page, report, table, rows, given)
