"""Warnings of what was assumed about a column's cells without proof. Each names what settles it."""

import datetime as dt
from collections.abc import Collection

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.dates import has_short_year, utc_offsets, zones_of
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import Sheet

_FIRST_USUAL_YEAR = 1969  # all programs agree on the century of a year from this one until today


def check_missing_words(
    sheet: Sheet, text: pl.Series, missing: Collection[str], reading: Reading, findings: Findings
) -> None:
    """In a column of text, a word such as NA may be meant: if it is quoted, or among codes."""
    if not text.null_count():
        return
    written = sheet.cells[text.name]
    for word in written.filter(text.is_null()).unique(maintain_order=True):
        if word in reading.na or word not in missing or not word.isalpha():
            continue
        is_among_codes = word == "NA" and _are_codes(findings.with_earlier(text))
        if word in sheet.origin.quoted or is_among_codes:
            findings.doubt(
                (text.name, word),
                f"{sheet.place_of(written == word)}: in column {text.name!r}, {word!r} is taken "
                f"for a missing value; give {spelt('not_na', [word])} if it is a level, or "
                f"{spelt('na', [word])} if not",
            )


def _are_codes(levels: pl.Series) -> bool:
    return bool(levels.str.contains("^[A-Z]{2,5}$").all()) and not set(levels) <= {"YES", "NO"}


def check_commas(sheet: Sheet, cells: pl.Series, findings: Findings) -> None:
    """A sheet's true numbers say nothing of the marks in the cells of text beside them."""
    if findings.habits.get("decimal") != "." and (has_comma := cells.str.contains(",")).any():
        findings.doubt(
            "decimal",
            f"{sheet.place_of(has_comma)}: in column {cells.name!r}, the comma in "
            f"{cells.filter(has_comma)[0]!r} is taken for a thousands mark; "
            f"give {spelt('decimal')}",
        )


def check_years(sheet: Sheet, cells: pl.Series, dates: pl.Series, findings: Findings) -> None:
    is_odd = ~dates.dt.year().is_between(_FIRST_USUAL_YEAR, dt.date.today().year)
    if is_odd.any() and (is_odd := is_odd & has_short_year(cells)).any():
        findings.doubt(
            (cells.name, "century"),
            f"{sheet.place_of(is_odd)}: in column {cells.name!r}, {cells.filter(is_odd)[0]!r} is "
            f"taken for the year {dates.filter(is_odd)[0].year}; give {spelt('last_year')}, the "
            "latest that two digits may stand for",
        )


def note_zones(sheet: Sheet, cells: pl.Series, findings: Findings) -> None:
    name = cells.name
    zones = zones_of(cells)
    if zones.null_count() == len(zones) and name not in findings.offsets:
        return
    if name not in findings.offsets and name in findings.earlier:
        raise ValueError(
            f"{sheet.place_of(zones.is_not_null())}: in column {name!r}, a time has a zone, though "
            "those of the earlier chunks had none; give all a zone, or none"
        )
    if name not in findings.offsets:
        sheet.remarks.append(f"Converted {name!r} to UTC.")
    findings.offsets[name] = sorted({*utc_offsets(zones), *findings.offsets.get(name, ())})
    lacks_zone = zones.is_null() & cells.str.contains(":")
    if lacks_zone.any():
        findings.doubt(
            (name, "zone"),
            f"{sheet.place_of(lacks_zone)}: in column {name!r}, {cells.filter(lacks_zone)[0]!r} "
            "has no zone, though other cells have one; it is taken for UTC",
        )


def with_case_checked(
    sheet: Sheet, column: pl.Series, reading: Reading, findings: Findings
) -> pl.Series:
    if column.dtype != pl.String or findings.kinds.get(column.name) == "verbatim":
        return column
    counts = column.drop_nulls().alias("level").value_counts()
    levels = counts.sort(["count", "level"], descending=[True, False])
    if column.name in findings.earlier:  # whose spellings stand
        earlier = findings.earlier[column.name].cast(pl.String).alias("level").to_frame()
        levels = pl.concat([earlier, levels.select("level")]).unique(maintain_order=True)
    level = pl.col("level")
    usual = levels.select(level.first().over(level.str.to_lowercase())).to_series()
    differs = (usual != levels["level"]) & levels["level"].is_in(counts["level"].implode())
    if not differs.any():
        return column
    rare = levels["level"].filter(differs)
    common = usual.filter(differs)
    if reading.fold_case:
        return column.replace(rare, common)
    if column.name not in sheet.origin.kinds:
        findings.doubt(
            (column.name, rare[0].lower()),
            f"{sheet.place_of(column == rare[0])}: column {column.name!r} has {rare[0]!r} beside "
            f"{common[0]!r}; levels that differ only in case are kept apart, "
            f"unless you give {spelt('fold_case', True)}",
        )
    return column
