"""`jaxnb evaluate`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from jaxnb.cli.fit import Weights
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags
from jaxnb.cli.terminal import notice

if TYPE_CHECKING:
    import numpy as np

    from jaxnb.formats.tables.prepare import Labelled
    from jaxnb.models.assessment import Assessment
    from jaxnb.models.base import Classifier


@with_groups(reading=reading_flags)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file from `jaxnb fit --out`.")],
    table: Annotated[
        Path,
        typer.Argument(help="Labelled rows that the model has not seen; - for standard input."),
    ],
    target: Annotated[
        str | None,
        Option(help="The column of labels, if not the model's own target.", metavar="COLUMN"),
    ] = None,
    loss_matrix: Annotated[
        str | None,
        Option(
            help="What each mistake costs, if not the model's own: a row for each true class, in "
            "sorted order, such as 0,1;5,0. It changes no prediction.",
            metavar="ROWS",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[Path | None, Option(help="Write a report to this HTML file.")] = None,
    weights: Weights = None,
    *,
    reading: Flags,
) -> None:
    """Score a saved model on a table, beside a baseline that gives every row one answer."""
    from jaxnb import store
    from jaxnb.cli import tables
    from jaxnb.explain import scores_text
    from jaxnb.runtime.files import check_writable

    if report:
        check_writable(report, inputs=[model, table])
    classifier = store.load_classifier(model)
    target = target or classifier.schema.target
    if target is None:
        raise ValueError(f"{model} does not know the name of its labels; give --target COLUMN")
    losses = classifier.loss_matrix if loss_matrix is None else _losses(loss_matrix, classifier)
    rows = tables.test_table(classifier.schema, table, target, reading, weights)
    assessment = _assessed(classifier, rows, losses)

    figures = assessment.figures() | {"baseline": assessment.baseline.figures()}
    print(json.dumps(figures, indent=1) if as_json else scores_text.to_text(figures), flush=True)
    if report:
        from jaxnb.report.page import model_page

        notices = [line.replace(str(table), table.name) for line in rows.notices]
        method = f"The model {model.name} was scored on the rows of {table.name}."
        tables.write_report(model_page(target, notices, method, classifier, assessment), report)


def _losses(text: str, classifier: "Classifier") -> "np.ndarray | None":
    from jaxnb.cli.model_flags import offered, parsed
    from jaxnb.tree import Config
    from jaxnb.tree.task import losses_for

    config = Config(**parsed({"loss_matrix": text}, offered("tree")))
    return losses_for(config, len(classifier.schema.classes))


def _assessed(
    classifier: "Classifier", rows: "Labelled", losses: "np.ndarray | None"
) -> "Assessment":
    """A label that training never saw is one more class, which the model never predicts."""
    import numpy as np

    from jaxnb.core.options.checks import listed
    from jaxnb.explain.wording import plain
    from jaxnb.models.assessment import Assessment
    from jaxnb.table.targets import checked_weights, with_new_labels

    weight = checked_weights(rows.weight, len(rows.y))
    X, y, weight = rows.X.filter(weight > 0), rows.y.filter(weight > 0), weight[weight > 0]
    if (weight != np.rint(weight)).any():  # so that the counts of rows add up to the rows
        weight = weight / weight.mean()
    known = classifier.schema.classes
    classes, numbers = with_new_labels(known, y.to_list())
    if new := classes[len(known) :].tolist():
        if numbers.min() >= len(known):
            expected = listed(list(map(plain, known)))
            raise ValueError(f"{y.name!r} holds {listed(new)}, but the classes are {expected}")
        notice(f"Training never saw {listed(new)} in {y.name!r}; those rows count as mistakes.")
        if losses is not None:
            notice("The loss matrix does not say what those cost, so there is no cost.")
            losses = None
    shares = np.pad(classifier.predict_proba(X), ((0, 0), (0, len(new))))
    return Assessment(classes, numbers, shares, classifier.class_numbers(X), losses, None, weight)
