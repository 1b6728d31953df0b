"""`jaxnb compare`"""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxnb.cli.decisions import LossMatrix, parsed_losses
from jaxnb.cli.fit import Groups, Report, TablePath, Target, Weights
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.model_flags import comparing_flags, parsed
from jaxnb.cli.options import column_flags, reading_flags
from jaxnb.cli.terminal import notice
from jaxnb.models.registry import entries

if TYPE_CHECKING:
    from jaxnb.models.leaderboard import Result


@with_groups(columns=column_flags, reading=reading_flags, flags=comparing_flags)
def compare(
    table: TablePath,
    target: Target,
    model: Annotated[
        list[str] | None,
        Option(
            help=f"Compare only this one of {', '.join(entries())}; repeatable.", metavar="NAME"
        ),
    ] = None,
    cv: Annotated[int, Option(help="The number of folds.", min=2)] = 5,
    as_json: Annotated[bool, Option("--json", help="Print the ranking as JSON.")] = False,
    report: Report = None,
    out: Annotated[
        Path | None, Option(help="Save the best model, fitted on all rows, to this file.")
    ] = None,
    groups: Groups = None,
    weights: Weights = None,
    loss_matrix: LossMatrix = None,
    *,
    columns: Flags,
    reading: Flags,
    flags: Flags,
) -> None:
    """Cross-validate every family on the same folds, and rank them."""
    from jaxnb.cli import tables
    from jaxnb.cli.devices import divide_the_cpu
    from jaxnb.models.leaderboard import checked_names, leaderboard
    from jaxnb.models.options import COMMON, SCORING

    options = parsed(flags, COMMON | {"scoring": SCORING})
    names = checked_names(model or ())
    losses = parsed_losses(loss_matrix)
    tables.check_outputs(table, report, out)
    divide_the_cpu(options.get("devices"))
    rows = tables.training_table(table, target, reading, columns, groups, weights)
    if losses is None:
        tables.remark_on_lopsided(rows, options)
    options |= tables.declared(rows, columns)
    in_groups = tables.groups_in(rows, groups)
    board = leaderboard(
        rows.X, rows.y, rows.weight, names, cv, options, losses, in_groups, _announce
    )

    figures = [result.figures for result in board.results]
    print(json.dumps(figures, indent=1) if as_json else board.to_text(), flush=True)
    if not board.beats_the_baseline:
        better = "is more accurate" if board.key == "accuracy" else "scores better"
        answer = "the most frequent class" if losses is None else "the cheapest class"
        notice(f"No model {better} than always giving {answer}.")
    if out:
        tables.save(board.of_the_best.model, rows, out)
        if losses is not None:
            notice("To decide by these costs, give `jaxnb predict` the same --loss-matrix.")
    if report:
        from jaxnb.report.page import comparison_page

        own = {
            "model": model,
            "cv": cv,
            "groups": groups,
            "weights": weights,
            "loss_matrix": loss_matrix,
        }
        given = own | flags | columns | reading
        tables.write_report(partial(comparison_page, board), report, table, rows, given)


def _announce(result: "Result", key: str) -> None:
    from jaxnb.explain.scores_text import score_text

    if result.error:
        notice(f"{result.model} failed: {result.error}")
    else:
        notice(f"{result.model}: {score_text(key, result.figures[key])} in {result.seconds:.1f} s")
