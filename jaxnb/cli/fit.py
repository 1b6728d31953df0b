"""`jaxnb fit`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.model_flags import family_flags, offered, parsed
from jaxnb.cli.options import column_flags, reading_flags
from jaxnb.core.options.spelling import spelt
from jaxnb.models.registry import FAMILIES, REGRESSION_TREE, predictor_type

if TYPE_CHECKING:
    import polars

    from jaxnb.formats.tables.for_training import Labelled
    from jaxnb.models.base import Predictor
    from jaxnb.models.evaluation import Evaluated

    FamilyName = str
else:
    FamilyName = Literal[tuple(FAMILIES)]

TablePath = Annotated[
    Path,
    typer.Argument(help="CSV, TSV, xlsx, ARFF, Parquet or a folder of its parts; - for stdin."),
]
Target = Annotated[str, Option(help="The column to predict.", metavar="COLUMN")]

Groups = Annotated[
    str | None,
    Option(
        help="Hold out together the rows that share this column's value, such as one customer's. "
        "The model does not use the column.",
        metavar="COLUMN",
    ),
]
Weights = Annotated[
    str | None,
    Option(help="The column of each row's count, or of its relative weight.", metavar="COLUMN"),
]
Report = Annotated[Path | None, Option(help="Write a report to this HTML file.")]

_FOLDS_OF_A_REPORT = 5
_FIRST_FAMILY = next(iter(FAMILIES))


@with_groups(columns=column_flags, reading=reading_flags, flags=family_flags)
def fit(
    table: TablePath,
    target: Target,
    model: Annotated[FamilyName, Option(help="The family of the model.")] = _FIRST_FAMILY,
    regression: Annotated[
        bool,
        Option(
            "--regression",
            help="Predict a number, with a regression tree. A target with fractions implies it.",
        ),
    ] = False,
    out: Annotated[Path | None, Option(help="Save the model to this file.")] = None,
    chunk_rows: Annotated[
        int | None,
        Option(
            help="Learn from this many rows at a time, for a file too large for memory. "
            "Not every family can.",
            min=1,
        ),
    ] = None,
    groups: Groups = None,
    report: Report = None,
    weights: Weights = None,
    *,
    columns: Flags,
    reading: Flags,
    flags: Flags,
) -> None:
    """Fit a model, and print it with its cross-validated score."""
    from jaxnb.cli import tables
    from jaxnb.cli.devices import divide_the_cpu

    tables.check_outputs(table, report, out)
    if chunk_rows and (groups or report):
        flag = "--groups" if groups else "--report"
        raise ValueError(f"{flag} takes all rows at once; leave out that or --chunk-rows")
    if regression and (model != "tree" or chunk_rows):
        raise ValueError("--regression is for --model tree, which takes all rows at once")
    name = REGRESSION_TREE.name if regression else model
    options, n_folds = _options(name, flags)
    divide_the_cpu(options.get("devices"))
    if chunk_rows:
        from jaxnb.cli.streaming import fit_in_chunks

        fitted, rows, summary = fit_in_chunks(
            predictor_type(name), options, table, target, chunk_rows, reading, columns, weights
        )
    else:
        may_regress = regression or (None if model == "tree" else False)
        rows = tables.training_table(table, target, reading, columns, groups, weights, may_regress)
        if rows.is_regression:
            name = REGRESSION_TREE.name
            options, n_folds = _options(name, flags)
        tables.remark_on_lopsided(rows, options)
        options |= tables.declared(rows, columns)
        in_groups = tables.groups_in(rows, groups)
        fitted = predictor_type(name).fit(
            rows.X, rows.y, rows.weight, groups=in_groups, validate=n_folds, **options
        )
        summary = _summary(fitted)
    if out:
        tables.save(fitted, rows, out)
    print(fitted.to_text(), summary, sep="\n\n", flush=True)
    if report:
        from jaxnb.report.page import model_page

        found = _held_out(fitted, rows, in_groups, options)
        own = {
            "model": model,
            "regression": regression or None,
            "groups": groups,
            "weights": weights,
        }
        given = own | flags | columns | reading
        tables.write_report(partial(model_page, found), report, table, rows, given)


def _options(model: str, flags: Flags) -> tuple[dict[str, Any], int]:
    """The family's options, checked before a table is read; and the folds that measure it."""
    declared = offered(model)
    owner = "a regression tree" if model == REGRESSION_TREE.name else spelt("model", model)
    for name in flags:
        if name not in declared:
            raise ValueError(f"{spelt(name)} is not an option of {owner}; see jaxnb fit --help")
    options = parsed(flags, declared)
    n_folds = options.get("cv", declared["cv"].default)
    family = predictor_type(model)
    if "cv" not in family.declared():
        options.pop("cv", None)
    family.settings({name: options[name] for name in options.keys() & family.declared()})
    return options, n_folds


def _summary(fitted: "Predictor") -> str:
    from jaxnb.explain.scores_text import TITLES, as_shown, in_a_sentence, key_of, score_text

    tuning = fitted.tuning
    if not tuning:
        return "Too few rows to cross-validate."
    lines = []
    if len(tuning.penalties) > 1:
        what = "Weight decay" if hasattr(fitted, "chosen_decay") else "Penalty"
        lines.append(f"{what} {tuning.penalty:.3g}, chosen from {len(tuning.penalties)}.")
    if shrinkage := getattr(fitted, "shrinkage", 0):
        lines.append(f"Shrinkage {shrinkage:.3g}.")
    if (exponent := getattr(fitted, "exponent", 1)) != 1:
        lines.append(f"Exponent {exponent:.3g}.")

    key = key_of(tuning.scoring)
    score = score_text(key, as_shown(tuning.scoring, tuning.mean_score[tuning.best]))
    weighted = "" if fitted.options.get("class_weight") is None else ", with the classes weighted"
    if len(tuning.weight) == 1:
        lines.append(f"{TITLES[key]} on one held-out fold: {score}{weighted}")
    else:
        deviation = score_text(key, tuning.deviation[tuning.best])
        lines.append(
            f"Cross-validated {in_a_sentence(tuning.scoring)}: {score} ± {deviation} "
            f"over {len(tuning.weight)} folds{weighted}"
        )
    return "\n".join(lines)


def _held_out(
    fitted: "Predictor", rows: "Labelled", groups: "polars.Series | None", options: dict[str, Any]
) -> "Evaluated":
    """The model is fitted and tuned again without each fold, so that no figure flatters it."""
    from jaxnb.models.decisions import Policy
    from jaxnb.models.evaluation import CrossValidation
    from jaxnb.runtime.progress import progress_bar

    kind = type(fitted)
    folds = CrossValidation.of(
        rows.X, rows.y, rows.weight, _FOLDS_OF_A_REPORT, options, groups, kind
    )
    with progress_bar("Holding out", len(folds.masks), options.get("progress")) as show:
        judged = folds.held_out(kind, {}, Policy(), lambda fold: show(fold, "folds"))
    return folds.evaluated(fitted, judged, Policy())
