"""`jaxnb show`"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags
from jaxnb.cli.terminal import for_stdout, notice

Format = Literal["text", "rules", "short-rules", "surrogates", "scorecard", "sql", "json", "dot"]

# What a model must have to offer a format, where that is not `to_<format>`.
_METHODS = {
    "rules": "rules",
    "short-rules": "rules",
    "surrogates": "rules",
    "json": "to_dict",
    "scorecard": "scorecard",
}


@with_groups(reading=reading_flags)
def show(
    model: Annotated[Path, typer.Argument(help="A model file; or a BIF, Hugin or XMLBIF file.")],
    format: Annotated[Format | None, Option(help="What to print. [default: text]")] = None,
    plot: Annotated[Path | None, Option(help="Draw the model to a PNG, SVG or PDF file.")] = None,
    kind: Annotated[
        str | None,
        Option(help="Another picture: pruning or importances, or naive Bayes's penalty."),
    ] = None,
    path: Annotated[
        Path | None, Option(help="Tree: follow a row of this table to its leaf.", metavar="TABLE")
    ] = None,
    row: Annotated[int, Option(help="Which row, counted from 1.", min=1)] = 1,
    probability_of: Annotated[
        str | None, Option(help="SQL: give this class's probability.", metavar="CLASS")
    ] = None,
    surrogates: Annotated[
        bool, Option(help="SQL: without surrogates it is short, and NULL goes with the majority.")
    ] = True,
    variable: Annotated[
        str | None, Option(help="Network: print this variable's table.", metavar="NAME")
    ] = None,
    *,
    reading: Flags,
) -> None:
    """Print or draw a saved model."""
    from jaxnb import store
    from jaxnb.formats.networks.files import format_of
    from jaxnb.models.base import Predictor
    from jaxnb.runtime.files import check_writable

    if kind and not plot:
        raise ValueError("--kind chooses the picture for --plot FILE; give that too")
    of_sql = {"probability_of": probability_of, "surrogates": surrogates}
    if format != "sql" and (probability_of is not None or not surrogates):
        raise ValueError("--probability-of and --no-surrogates are for --format sql; give that too")
    if plot:
        check_writable(plot, inputs=[model])
    fitted: Any = None if format_of(model) else store.load(model)
    if variable or not isinstance(fitted, Predictor):
        from jaxnb.estimators.network import BayesNet

        fitted = BayesNet.read(model)
    if variable:
        print(fitted.to_text(variable))
    if format or not (plot or path or variable):
        text = _exported(fitted, format or "text", of_sql if format == "sql" else {})
        print(for_stdout(text))
    if path:
        print(_path(fitted, path, row, reading))
    if plot:
        from jaxnb.report import plots

        if isinstance(fitted, Predictor):
            figure = plots.plot(fitted, kind)
        else:
            figure = fitted.plot(None, plots.Figure())
        plots.save_figure(figure, plot)
        notice(f"Drawn to {plot}")


def _exported(fitted: Any, format: Format, options: Flags) -> str:
    method = _METHODS.get(format, f"to_{format}")
    if not hasattr(type(fitted), method):
        raise ValueError(
            f"this kind of model has no {format} form; try --format text or --plot FILE"
        )
    if format == "surrogates":
        return fitted.to_text(surrogates=True)
    if format == "short-rules":
        return "\n".join(map(str, fitted.rules(simplify=True)))
    if format == "scorecard":
        from jaxnb.explain.scorecard import to_text

        return to_text(fitted.scorecard)
    result = getattr(fitted, method)(**options)
    if format == "rules":
        return "\n".join(map(str, result))
    return json.dumps(result, indent=1) if format == "json" else result


def _path(fitted: Any, table: Path, row: int, reading: Flags) -> str:
    from jaxnb.cli.tables import rows_for

    if not hasattr(fitted, "path"):
        raise ValueError("only a tree has paths")
    rows = rows_for(fitted.schema, table, reading)
    if row > len(rows):
        raise ValueError(f"{table} has only {len(rows):,} rows")
    chosen = rows[row - 1 : row]
    steps = map(str, fitted.path(chosen, 0))
    label = fitted.nodes[fitted.apply(chosen)[0]].label_text
    return "\n".join([*steps, f"→ {label}"])
