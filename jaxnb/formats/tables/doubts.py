"""Checks of what was assumed about a column's cells. Each message names what settles it."""

import datetime as dt

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.column import Written
from jaxnb.formats.tables.dates import has_short_year, utc_offsets, zones_of
from jaxnb.formats.tables.guesses.units import SIGNS, canonical, is_sign

MOST_NUMBERS_AS_LEVELS = 12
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


def is_in_one_unit(
    column: Written, numbers: pl.Series, words: list[str], asked: str | None
) -> bool:
    """Within the file, and from training to predicting. If not, only a few numbers pass as text."""
    origin, name, _, _ = column
    as_text = spelt("categorical", [name])
    unit, clash = _unit_of(column, numbers, words)
    if clash and (asked or numbers.n_unique() > MOST_NUMBERS_AS_LEVELS):
        way_out = "" if asked else f", or give {as_text} to read it as text"
        wanted = f"{unit!r}, as before" if name in origin.findings.units else "one unit"
        raise ValueError(f"{clash}; write them all in {wanted}{way_out}")
    if clash:
        column.doubt("unit", f"{clash}, so it is read as text, as {as_text} would")
    elif unit and name not in origin.findings.units:
        origin.findings.units[name] = unit
        if words:
            way_out = "" if asked else f" ({as_text} keeps it as text)"
            origin.remarks.append(f"Read {name!r} as numbers in {unit!r}{way_out}.")
        elif unit == "%" and (name in origin.findings.earlier or asked == "number or time"):
            problem = f"{origin.source}: column {name!r} has percentages, but had bare numbers"
            column.doubt("unit", f"{problem} before; 5% is read as 0.05")
        elif unit == "%":
            origin.remarks.append(f"Read the percentages in {name!r} as shares: 5% is 0.05.")
    return not clash


def _unit_of(column: Written, numbers: pl.Series, words: list[str]) -> tuple[str, str]:
    """And what clashes with it, if anything. It is a word, a sign, or in a row under the header."""
    origin, name, cells, _ = column
    known = origin.findings.units.get(name)
    signs = cells.str.extract(f"[{SIGNS}]", 0).set(numbers.is_null(), None)
    # Each unit with the rows that have it.
    of_signs = {sign: signs == sign for sign in signs.drop_nulls().unique(maintain_order=True)}
    found = {word: cells.str.ends_with(word) for word in words}
    if not words or is_sign(known or words[0]):  # "$6m" has a unit besides its sign
        found |= of_signs
    declared = origin.units.get(name)
    is_left_to_the_cells = declared == "percent" and known == "%"
    if declared and not (of_signs or is_left_to_the_cells):
        found.setdefault(declared, numbers.is_not_null())
    unit = known or next(iter(found), "")
    for first, others in ((unit, found), (next(iter(of_signs), ""), of_signs)):
        for other, holds in others.items():
            if canonical(other) != canonical(first):
                return unit, f"{column.column(holds)} has numbers in {first!r} and in {other!r}"
    # Beside 60%, 0.6 is the same share; but 60 may be that, or a hundred times as much.
    if unit == "%" and (is_large := signs.is_null() & (numbers.cast(pl.Float64).abs() > 1)).any():
        bare = column.first(is_large)
        return unit, f"{column.column(is_large)} holds percentages, but {bare} has no sign"
    return unit, ""
