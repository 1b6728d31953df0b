"""Reading a file as a fitted model's training file was read, to predict or to score."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import polars as pl

from jaxnb.explain.wording import counted, plain
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.for_training import Labelled, rows_to_use, with_weights
from jaxnb.formats.tables.kinds import tidied
from jaxnb.formats.tables.origin import WEIGHT, Origin
from jaxnb.formats.tables.read import load_table
from jaxnb.formats.tables.reading import MISSING, Reading
from jaxnb.formats.text import source_name
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Column, Schema


def read_for(
    schema: Schema,
    path: str | PathLike[str],
    reading: Reading,
    carried: Sequence[str] = (),
    target: str | None = None,
    weights: str | None = None,
) -> tuple[pl.DataFrame, Origin]:
    """The model's columns and any `target` in its types, and the `carried` ones as they stand."""
    learnt = schema.reading or {}
    reading = replace(
        reading,
        na=(*learnt.get("na", ()), *reading.na),
        not_na=(*learnt.get("not_na", ()), *reading.not_na),
        fold_case=reading.fold_case or learnt.get("fold_case", False),
        last_year=reading.last_year or learnt.get("last_year"),
    )
    classes = tuple(map(plain, schema.classes))
    labels = [NominalColumn(target, classes)] if target is not None and classes else []
    others = dict.fromkeys(carried, "verbatim") | ({} if target is None else {target: "number"})
    others |= {one.name: _kind_of(one) for one in labels}
    others |= {} if weights is None else {weights: "number or time"}
    if not schema.named:
        origin = Origin(source_name(path), reading, Findings(others), list(others))
        return _by_position(schema, load_table(path, origin), origin), origin
    with_levels = (one if isinstance(one, NominalColumn) else one.ranks for one in schema.columns)
    nominal = [*filter(None, with_levels), *labels]
    kinds = {column.name: _kind_of(column) for column in schema.columns}
    findings = Findings(
        kinds=others | kinds,
        habits={name: learnt[name] for name in ("decimal", "day_first") if name in learnt},
        levels={column.name: set(column.levels) & set(MISSING) for column in nominal},
        units=dict(learnt.get("units", {})),
    )
    origin = Origin(source_name(path), reading, findings, [*schema.names, *others], only=True)
    frame = load_table(path, origin)
    for column in nominal:
        if not column.levels or findings.kinds[column.name] != "text":
            continue
        cells = frame[column.name].alias("")  # polars would take a name such as ^a$ for a pattern
        cells = _spelt_as(column, cells.cast(pl.String), reading.fold_case)
        frame = frame.with_columns(cells.alias(column.name))
        unseen = cells.filter(~cells.is_in(column.levels))
        if len(unseen) and column.name != target:
            origin.remarks.append(
                f"In {counted(len(unseen), 'row')}, {column.name!r} has a level that training "
                f"never saw, such as {unseen[0]!r}; it counts as a missing value."
            )
    return frame, origin


def read_test_rows(
    schema: Schema, path: str | PathLike[str], target: str, reading: Reading, weights: str | None
) -> Labelled:
    """The rows that have a label, to score a model on."""
    for name, what in ((target, "labels"), (weights, "weights")):
        if name in schema.names:
            raise ValueError(f"the model predicts from {name!r}, so that cannot hold the {what}")
    whole, origin = read_for(schema, path, reading, target=target, weights=weights)
    origin.refuse_patterns([target])
    frame, notices = rows_to_use(with_weights(whole, weights, target), origin, target)
    weight = frame.get_column(WEIGHT, default=None)
    return Labelled(frame[list(schema.names)], frame[target], notices, {}, frame[[]], (), weight)


def _spelt_as(column: NominalColumn, cells: pl.Series, fold_case: bool) -> pl.Series:
    """The levels of a dataframe may have spaces, quotes or accents that reading tidies away."""

    def key(texts: pl.Series) -> pl.Series:
        tidy = tidied(texts.str.strip_chars().str.replace("^'(.*)'$", "$1"))
        return tidy.str.to_lowercase() if fold_case else tidy

    levels = pl.Series(column.levels, dtype=pl.String)
    level_of_key = dict(zip(key(levels), levels, strict=True))
    respelt = key(cells).replace_strict(level_of_key, default=cells)
    return cells.zip_with(cells.is_in(column.levels), respelt)


def _by_position(schema: Schema, frame: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    """For a model that was fitted on an array, and so knows no names."""
    columns = [name for name in frame.columns if name not in (*origin.expected, WEIGHT)]
    if set(schema.names) <= set(columns):
        return frame
    if len(columns) != len(schema.names):
        raise ValueError(
            f"{origin.source} has {len(columns)} columns, "
            f"but the model was fitted on {len(schema.names)} without names"
        )
    return frame.rename(dict(zip(columns, schema.names, strict=True)))


def _kind_of(column: Column) -> str:
    if isinstance(column, NumericColumn) and not column.ranks:
        return "date" if column.unit else "number or time"
    has_text = not column.levels or isinstance(column.levels[0], str)
    return "text" if has_text else "label"
