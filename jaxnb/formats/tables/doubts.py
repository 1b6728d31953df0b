"""Warnings of what was assumed about a column's cells without proof. Each names what settles it."""

import datetime as dt

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.column import Written
from jaxnb.formats.tables.dates import has_short_year, utc_offsets, zones_of

_FIRST_USUAL_YEAR = 1969  # all programs agree on the century of a year from this one until today


def check_missing_words(column: Written, text: pl.Series) -> None:
    """In a column of text, a word such as NA may be meant: if it is quoted, or among codes."""
    origin = column.origin
    if not text.null_count():
        return
    for word in sorted(set(column.cells.filter(text.is_null()).unique()) - set(origin.reading.na)):
        is_among_codes = word == "NA" and _are_codes(origin.findings.with_earlier(text))
        if word in origin.quoted or is_among_codes:
            column.doubt(
                word,
                f"{column.cell(column.cells == word)} is taken for a missing value; "
                f"give {spelt('not_na', [word])} if it is a level, or {spelt('na', [word])} if not",
            )


def _are_codes(levels: pl.Series) -> bool:
    return bool(levels.str.contains("^[A-Z]{2,5}$").all()) and not set(levels) <= {"YES", "NO"}


def check_commas(column: Written) -> None:
    """A sheet's true numbers say nothing of the marks in the cells of text beside them."""
    origin = column.origin
    is_open = not origin.reading.decimal and origin.findings.habits.get("decimal") != "."
    if column.name in origin.exact and is_open and (has := column.cells.str.contains(",")).any():
        problem = f"{column.cell(has)} is taken to have a thousands mark"
        origin.findings.doubt("decimal", f"{problem}; give {spelt('decimal')}")


def check_years(column: Written, dates: pl.Series) -> None:
    is_odd = ~dates.dt.year().is_between(_FIRST_USUAL_YEAR, dt.date.today().year)
    is_open = column.origin.reading.last_year is None and is_odd.any()
    if is_open and (is_odd := is_odd & has_short_year(column.cells)).any():
        column.doubt(
            "century",
            f"{column.cell(is_odd)} is taken for the year {dates.filter(is_odd)[0].year}; "
            f"give {spelt('last_year')}, the latest that two digits may stand for",
        )


def with_zone(column: Written, dates: pl.Series) -> pl.Series:
    """They are in UTC, which their type says if the cells name zones."""
    origin, name, cells, _ = column
    offsets = origin.findings.offsets
    zones = zones_of(cells)
    if name not in offsets:
        if not zones.count():
            return dates
        if name in origin.findings.earlier:
            raise ValueError(
                f"{column.cell(zones.is_not_null())} has a zone, though the times of the earlier "
                "chunks had none; give all a zone, or none"
            )
        origin.remarks.append(f"Converted {name!r} to UTC.")
    offsets[name] = sorted({*utc_offsets(zones), *offsets.get(name, ())})
    if (lacks_zone := zones.is_null() & cells.str.contains(":") & dates.is_not_null()).any():
        problem = f"{column.cell(lacks_zone)} has no zone, though other cells have one"
        column.doubt("zone", f"{problem}; it is taken for UTC")
    return dates.dt.replace_time_zone("UTC")


def with_case_checked(column: Written, text: pl.Series) -> pl.Series:
    """The usual spelling is that of the earlier chunks, or else the most frequent."""
    origin = column.origin
    counts = text.drop_nulls().alias("level").value_counts()
    own = counts.sort(["count", "level"], descending=[True, False])["level"]
    levels = origin.findings.with_earlier(own.alias(column.name)).alias("level")
    level = pl.col("level")
    usual = levels.to_frame().select(level.first().over(level.str.to_lowercase())).to_series()
    differs = (usual != levels) & levels.is_in(own.implode())
    rare = levels.filter(differs)
    common = usual.filter(differs)
    if origin.reading.fold_case:
        return text.replace(rare, common)
    if len(rare) and column.name not in origin.kinds:
        column.doubt(
            rare[0].lower(),
            f"{column.column(text == rare[0])} has {rare[0]!r} beside {common[0]!r}; levels that "
            f"differ only in case are kept apart, unless you give {spelt('fold_case', True)}",
        )
    return text
