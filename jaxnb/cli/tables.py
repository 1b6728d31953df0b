"""The files that the commands read and write."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from jaxnb import store
from jaxnb.cli.groups import Flags
from jaxnb.cli.terminal import notice
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.formats.tables.for_a_model import read_for, read_test_rows
from jaxnb.formats.tables.for_training import Labelled, Uses, read_labelled, read_unlabelled
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.text import source_name
from jaxnb.models.base import Predictor
from jaxnb.runtime.files import check_writable
from jaxnb.table.schema import Schema

if TYPE_CHECKING:
    from jaxnb.report.summary import Provenance

_LOPSIDED = 3  # the largest class over the smallest


def reading_of(reading: Flags, columns: Flags) -> Reading:
    return Reading(**reading, categorical=columns.get("categorical", ()))


def training_table(
    path: Path,
    target: str,
    reading: Flags,
    columns: Flags,
    groups: str | None = None,
    weights: str | None = None,
    regression: bool | None = False,
) -> Labelled:
    """The column of `groups` is among those dropped."""
    for flag, column in (("--target", target), ("--weights", weights)):
        if groups is not None and groups == column:
            raise ValueError(f"--groups and {flag} need different columns")
    drop = [*columns.get("drop", ()), *filter(None, [groups])]
    uses = Uses(drop, columns.get("keep", ()), weights)
    return announced(read_labelled(path, target, reading_of(reading, columns), uses, regression))


def variables_table(
    path: Path, reading: Flags, columns: Flags, weights: str | None
) -> tuple[pl.DataFrame, pl.Series | None]:
    """The variables of a network, and the rows' weights."""
    uses = Uses(columns.get("drop", ()), columns.get("keep", ()), weights)
    X, weight, notices = read_unlabelled(path, reading_of(reading, columns), uses)
    for line in notices:
        notice(line)
    return X, weight


def groups_in(table: Labelled, groups: str | None) -> pl.Series | None:
    if groups is None:
        return None
    column = table.dropped[groups]
    return column.str.strip_chars().replace("", None) if column.dtype == pl.String else column


def test_table(
    schema: Schema, path: Path, target: str, reading: Flags, weights: str | None
) -> Labelled:
    return announced(read_test_rows(schema, path, target, Reading(**reading), weights))


def remark_on_lopsided(table: Labelled, options: Flags) -> None:
    if (
        options.get("scoring", ACCURACY) != ACCURACY
        or options.get("class_weight")
        or table.is_regression
    ):
        return
    rows = pl.DataFrame({"label": table.y, "rows": 1 if table.weight is None else table.weight})
    sizes = rows.group_by("label", maintain_order=True).sum().sort("rows", descending=True)
    most = sizes["rows"][0]
    total = sizes["rows"].sum()
    if most > total / 2 and most >= _LOPSIDED * sizes["rows"][-1]:
        notice(
            f"{most / total:.0%} of the rows are {sizes['label'][0]!r}, so accuracy hardly sees "
            "the others; --scoring log-loss would judge, and do any tuning, by probabilities, auc "
            "by ranking, and balanced-accuracy by every class alike."
        )


def check_outputs(table: Path, report: Path | None, out: Path | None) -> None:
    for path in filter(None, (report, out)):
        check_writable(path, inputs=[table])
    if report and out and report.resolve() == out.resolve():
        raise ValueError("--report and --out need different files")


def write_report(
    make_page: "Callable[[Provenance], str]", path: Path, table: Path, rows: Labelled, flags: Flags
) -> None:
    """A report is sent to others, so it names the table without its folder."""
    from jaxnb.report import page
    from jaxnb.report.summary import Provenance

    notices = [line.replace(str(table), table.name) for line in rows.notices]
    page.write(make_page(Provenance(rows.y.name, source_name(table.name), flags, notices)), path)
    notice(f"Wrote the report to {path}")


def announced(table: Labelled) -> Labelled:
    for line in table.notices:
        notice(line)
    return table


def declared(table: Labelled, columns: Flags) -> dict[str, Any]:
    """The option `categorical`: the flag's and the file's, and text that --keep says is no id."""
    kept = [
        name
        for name in columns.get("keep", ())
        if name in table.X.columns and table.X[name].dtype == pl.String
    ]
    named = [name for name in columns.get("categorical", ()) if name in table.X.columns]
    in_file = [name for name in table.nominal if table.X[name].dtype.is_numeric()]
    return {"categorical": named + kept + in_file or None}


def rows_for(
    schema: Schema, path: Path, reading: Flags, carried: Sequence[str] = ()
) -> pl.DataFrame:
    frame, origin = read_for(schema, path, Reading(**reading), carried)
    for line in origin.remarks:
        notice(line)
    return frame


def save(fitted: Predictor, table: Labelled, path: Path) -> None:
    store.save(replace(fitted, schema=fitted.schema.with_reading(table.reading)), path)
    notice(f"Saved the {fitted.name} model to {path}")
