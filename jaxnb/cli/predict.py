"""`jaxnb predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer


def predict(
    model: Annotated[Path, typer.Argument(help="A model file from `jaxnb fit --out`.")],
    table: Annotated[Path, typer.Argument(help="A table with the model's columns, in any order.")],
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write to this file, not to stdout.")] = None,
) -> None:
    """Write each row's prediction as CSV."""
    from jaxnb import store
    from jaxnb.cli.cache import use_compilation_cache
    from jaxnb.files import check_writable, replacing
    from jaxnb.table.read import read_for
    from jaxnb.table.write import to_csv

    if out:
        check_writable(out, inputs=[model, table])
    classifier = store.load_classifier(model)
    use_compilation_cache()
    rows = read_for(classifier.schema, table)
    columns = {"prediction": classifier.predict(rows)}
    if proba:
        classes, probabilities = classifier.schema.classes, classifier.predict_proba(rows)
        columns |= {f"P({label})": column.round(6) for label, column in zip(classes, probabilities.T, strict=True)}
    if out:
        with replacing(out) as file:
            file.write(to_csv(columns))
    else:
        sys.stdout.buffer.write(to_csv(columns))
