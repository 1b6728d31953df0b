"""`jaxnb compare`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxnb.cli.fit import Groups, Report, TablePath, Target, Weights
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.model_flags import comparing_flags, parsed
from jaxnb.cli.options import column_flags, reading_flags
from jaxnb.cli.terminal import notice
from jaxnb.core.options.checks import check_choice
from jaxnb.models.registry import entries

if TYPE_CHECKING:
    from jaxnb.models.evaluation import Comparison, Result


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
    *,
    columns: Flags,
    reading: Flags,
    flags: Flags,
) -> None:
    """Cross-validate every family on the same folds, and rank them."""
    from jaxnb.cli import tables
    from jaxnb.cli.devices import divide_the_cpu
    from jaxnb.models.evaluation import Comparison, compared_by_default, ranked
    from jaxnb.models.options import COMMON, SCORING

    options = parsed(flags, COMMON | {"scoring": SCORING})
    scoring = options.get("scoring", SCORING.default)
    names = list(dict.fromkeys(model or compared_by_default(scoring)))
    for name in names:
        check_choice("model", name, entries())
    tables.check_outputs(table, report, out)
    divide_the_cpu(options.get("devices"))
    rows = tables.training_table(table, target, reading, columns, groups, weights)
    tables.remark_on_lopsided(rows, options)
    options |= tables.declared(rows, columns)
    in_groups = tables.groups_in(rows, groups)
    comparison = Comparison.of(rows.X, rows.y, cv, options, in_groups, weight=rows.weight)

    results = ranked(_results(comparison, names, scoring), scoring)
    fitted = [result.fitted for result in results if result.fitted]
    if not fitted:
        raise ValueError("no family could be fitted")
    _print_ranking(results, scoring, as_json)
    if out:
        tables.save(fitted[0], rows, out)
    if report:
        from jaxnb.report.page import comparison_page

        notices = [line.replace(str(table), table.name) for line in rows.notices]
        page = comparison_page(target, notices, len(comparison.masks), scoring, results)
        tables.write_report(page, report)


def _results(comparison: "Comparison", names: list[str], scoring: str) -> "list[Result]":
    """With a progress bar, and a line on stderr as each model ends."""
    from jaxnb.explain.scores_text import key_of, score_text
    from jaxnb.models.evaluation import BASELINE
    from jaxnb.runtime.progress import progress_bar

    results: list[Result] = []
    n_done = dict.fromkeys([*names, BASELINE], 0)
    n_fits = len(names) * len(comparison.masks)
    with progress_bar("Fitting", n_fits, None) as show:

        def report(name: str, fit: int) -> None:
            n_done[name] = fit
            show(min(sum(n_done.values()), n_fits), name)

        for result in comparison.results(names, report):
            results.append(result)
            if result.error:
                notice(f"{result.model} failed: {result.error}")
            elif result.model != BASELINE:
                score = score_text(key_of(scoring), result.figures()[key_of(scoring)])
                notice(f"{result.model}: {score} in {result.seconds:.1f} s")
    return results


def _print_ranking(results: "list[Result]", scoring: str, as_json: bool) -> None:
    from jaxnb.explain.columns import aligned
    from jaxnb.models.evaluation import BASELINE, ranking_rows

    figures = [result.figures() for result in results]
    if as_json:
        print(json.dumps(figures, indent=1), flush=True)
    else:
        print(aligned(ranking_rows(results), right=(1, 2, 3, 4, 6)), flush=True)
    baseline = next(result for result in results if result.model == BASELINE)
    if results[0].score(scoring) == baseline.score(scoring):
        better = "is more accurate" if scoring == "accuracy" else "scores better"
        notice(f"No model {better} than always giving the most frequent class.")
