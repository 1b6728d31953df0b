"""From cells of text to typed columns.

A kind is inferred from all of a column's cells, and doubt is never silent. The kinds are "number",
"date", "time", "boolean" and "text"; "label", which is whole numbers or else text; "verbatim",
which is text without missing values; and TARGET, a "number" if it has fractions, or else a "label".
"""

import re
from collections.abc import Callable, Collection
from functools import partial

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables import doubts
from jaxnb.formats.tables.column import Readings, Typed, Written
from jaxnb.formats.tables.dates import parse_dates, parse_times
from jaxnb.formats.tables.findings import Choice
from jaxnb.formats.tables.guesses import units
from jaxnb.formats.tables.numbers import are_codes, first_fraction, parse_numbers
from jaxnb.formats.tables.origin import NOT_CALCULATED, Origin
from jaxnb.formats.tables.reading import MISSING
from jaxnb.formats.tables.wide import plain_columns

TARGET = "label or number"
_SPREADSHEET_ERRORS = {"#DIV/0!", "#NUM!", "#VALUE!"}
_MISSING_AMONG_NUMBERS = {"-", "--", "–", "—", ".", "..", "na", "Na", "n.a.", "N.A.", "NAN", "Null"}
_MISSING_AMONG_NUMBERS |= _SPREADSHEET_ERRORS
_CELLS_TO_GLANCE_AT = 1000
_OPTIONS = {"number": "decimal", "date": "day_first"}  # what chooses between a kind's parsers
# Without a cell like this, both parsers give the same.
_DEPENDS_ON_CHOICE = {"number": "[.,]", "date": r"(^| )\d\d?[-/.] ?\d"}


def typed(origin: Origin, texts: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    reading = origin.reading
    findings = origin.findings
    missing = {"", *(() if origin.kinds else MISSING), *reading.na} - set(reading.not_na)
    columns = [Written(origin, cells.name, cells, lines) for cells in texts]
    kinds = {column.name: _kind_asked_for(column) for column in columns}
    plain = plain_columns(columns, kinds, missing)
    found = [plain.get(one.name) or _typed(one, kinds[one.name], missing) for one in columns]
    findings.habits.update(_habits_of(found))

    settled = []
    for column, (kind, readings) in zip(columns, found, strict=True):
        values = _settled(column, kind, readings).alias(column.name)
        if kind != "empty":
            findings.kinds[column.name] = kind
        elif column.name in findings.earlier:
            values = findings.earlier[column.name].clear(len(values))
        if findings.kinds.get(column.name) == "text":
            doubts.check_missing_words(column, values)
        if kind == "number":
            doubts.check_commas(column)
        if kind == "date":
            doubts.check_years(column, values)
            values = doubts.with_zone(column, values)
        if values.dtype == pl.String and kind != "verbatim" and column.name not in plain:
            values = doubts.with_case_checked(column, values)
        settled.append(values)
    return pl.DataFrame(settled)


def _kind_asked_for(column: Written) -> str | None:
    """By the file, by the user, and above all by a model or by the earlier chunks."""
    origin, name, cells, _ = column
    declared = "label" if origin.is_nominal(name) else origin.kinds.get(name)
    kind = origin.findings.kinds.get(name) or declared or origin.findings.others
    if kind != TARGET:
        return kind
    labels = _without(cells.unique(), {"", *MISSING, *_MISSING_AMONG_NUMBERS, *origin.reading.na})
    is_amount = declared in (None, "number") and first_fraction(labels.drop_nulls())
    return "number" if is_amount else "label"


def _typed(column: Written, kind: str | None, missing: set[str]) -> Typed:
    """The column as its `kind`, which is inferred if it is None."""
    origin, name, cells, _ = column
    if kind != "verbatim":
        cells = _without(tidied(cells), missing - origin.findings.levels.get(name, set()))
        if origin.unit == "row" and (cells == NOT_CALCULATED).any():
            raise ValueError(
                f"{column.column(cells == NOT_CALCULATED)} has a formula without a stored value; "
                "save the file again from a spreadsheet program, "
                f"or give {spelt('na', [NOT_CALCULATED])} to take such cells for missing values"
            )
    if not cells.count():
        return Typed("empty", {None: cells})
    if kind in (None, "label", "boolean") and cells.str.contains("^(?i)(true|false)$").all():
        return Typed(kind or "boolean", {None: cells.str.to_lowercase() == "true"})
    if kind in ("text", "verbatim", "boolean", "label"):
        return Typed(kind, {None: _as_labels(cells) if kind == "label" else cells})
    values = _without(cells, _MISSING_AMONG_NUMBERS - set(origin.reading.not_na))
    return _as_quantities(column, values, kind) or Typed("text", {None: cells})


def tidied(cells: pl.Series) -> pl.Series:
    """Text that looks the same, made the same: no-break spaces, and letters with accents."""
    if (cells.str.len_bytes() == cells.str.len_chars()).all():
        return cells
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def _without(cells: pl.Series, missing: Collection[str]) -> pl.Series:
    is_missing = cells.is_in(list(missing))
    return cells.set(is_missing, None) if is_missing.any() else cells


def _glance(values: pl.Series) -> pl.Series:
    """Parsing is slow, so it is first tried on these."""
    return values.drop_nulls().gather_every(values.count() // _CELLS_TO_GLANCE_AT + 1)


def _as_labels(cells: pl.Series) -> pl.Series:
    whole = cells.str.replace(r"[.,]0{1,2}$", "")
    are_whole = whole.str.contains(r"^-?(0|[1-9]\d{0,17})$").all()
    return whole.cast(pl.Int64) if are_whole else cells


def _as_quantities(column: Written, cells: pl.Series, asked: str | None) -> Typed | None:
    """As numbers, dates or times; or None, if it is text."""
    values, words = (cells, []) if asked in ("date", "time") else _without_units(column, cells)
    glance = _glance(values)
    kinds = [asked] if asked else ["number", "date", "time"] * glance.str.contains(r"\d").any()
    if asked == "number or time":  # a model keeps times as seconds
        kinds = ["time" if values.str.contains(":").all() else "number"]
    for kind in kinds:
        is_long = not asked and len(glance) < values.count()
        if is_long and not any(map(pl.Series.count, _parsed(column, glance, kind).values())):
            continue
        readings = _parsed(column, values, kind)
        if fitting := _fitting(values, readings):
            first, *_ = fitting.values()
            if kind == "number" and not asked and are_codes(values, first):
                return None
            is_sound = kind != "number" or doubts.is_in_one_unit(column, first, words, asked)
            return Typed(kind, fitting) if is_sound else None
        _check_misfits(column, values, readings, kind, could_be_text=not asked)
    return None


def _without_units(column: Written, cells: pl.Series) -> tuple[pl.Series, list[str]]:
    """And the words for those units; or the cells as they are, unless all are numbers."""
    if _glance(cells).str.contains(r"^[^\p{L}]*\d\s*[\p{L}°℃&&[^eET]]|\d [eET]").any():
        digits, words = units.split_off(cells)
        if words and _fitting(digits, _parsed(column, digits, "number")):
            return digits, words
    return cells, []


def _parsers(column: Written, kind: str) -> dict[Choice, Callable[[pl.Series], pl.Series]]:
    """For each choice that is open."""
    origin = column.origin
    reading = origin.reading
    if kind == "number":
        is_stored = origin.kinds or column.name in origin.exact
        marks = reading.decimal or ("." if is_stored else ".,")
        return {mark: partial(parse_numbers, decimal=mark) for mark in marks}
    if kind == "date":
        orders = (True, False) if reading.day_first is None else (reading.day_first,)
        parse = partial(parse_dates, last_year=reading.last_year)
        return {order: partial(parse, day_first=order) for order in orders}
    return {None: parse_times}


def _parsed(column: Written, values: pl.Series, kind: str) -> Readings:
    """A second reading is skipped if it would be the same as a first that fits, or soon fail."""
    (choice, parse), *others = _parsers(column, kind).items()
    first = parse(values)
    if others and first.count() == values.count():
        if not values.str.contains(_DEPENDS_ON_CHOICE[kind]).any():
            return {None: first}
        others = [(one, parse) for one, parse in others if not parse(_glance(values)).null_count()]
    return {choice: first} | {one: parse(values) for one, parse in others}


def _fitting(values: pl.Series, readings: Readings) -> Readings:
    """The readings that lose no cell. Two that agree become one."""
    fitting = {choice: one for choice, one in readings.items() if one.count() == values.count()}
    both = list(fitting.values())
    return {None: both[0]} if len(both) == 2 and both[0].equals(both[1]) else fitting


def _check_misfits(
    column: Written, values: pl.Series, readings: Readings, kind: str, could_be_text: bool
) -> None:
    """Raise if the column is of this kind but for a few cells, and warn if it mostly is."""
    best = max(readings.values(), key=pl.Series.count)
    is_misfit = best.is_null() & values.is_not_null()
    misfits = values.filter(is_misfit)
    example = misfits[0]
    where = column.column(is_misfit)
    problem = f"{where} holds {kind}s, but has {example!r}"
    if any(one.filter(is_misfit).count() == len(misfits) for one in readings.values()):
        raise ValueError(f"{problem}, written in another way than the rest; write them all alike")

    n_fitting = best.count()
    are_few = n_fitting >= 3 and len(misfits) <= max(1, n_fitting / 50)
    mostly_fits = n_fitting > len(misfits) and best.n_unique() > doubts.MOST_NUMBERS_AS_LEVELS
    are_markers = mostly_fits and (misfits.n_unique() <= 3 or len(misfits) <= n_fitting / 10)
    if are_few or are_markers or not could_be_text:
        way_out = f"correct it, or give {spelt('na', [example])} if it is a missing value"
        if is_misfit[0]:
            way_out += f", or {spelt('header', column.lines[0])} if its row has the names"
            way_out += f", or {spelt('below_header', 1)} if that is no data"
        if could_be_text:
            way_out += f", or {spelt('categorical', [column.name])} to read the column as text"
        raise ValueError(f"{problem}; {way_out}")
    if mostly_fits:
        column.doubt(
            "kind",
            f"{where} is mostly {kind}s, but is read as text for cells such as {example!r}; "
            f"correct them, or give {spelt('na')} for each that is a missing value",
        )


def _habits_of(columns: Collection[Typed]) -> dict[str, Choice]:
    """Columns that can be read in only one way show the file's habits, unless they disagree."""
    habits = {}
    for kind, option in _OPTIONS.items():
        certain = (one for one in columns if one.kind == kind and len(one.readings) == 1)
        if shown := {choice for one in certain for choice in one.readings} - {None}:
            habits[option] = shown.pop() if len(shown) == 1 else None
    return habits


def _settled(column: Written, kind: str, readings: Readings) -> pl.Series:
    """The one reading that is meant: as the file's other columns show, or else the likely one."""
    first, *others = readings.values()
    if not others:
        return first
    origin = column.origin
    option = _OPTIONS[kind]
    differs = first != others[0]
    example = column.first(differs)
    if kind == "date" and re.match(r"\D*\d+\.", example):  # nobody writes month.day.year
        return readings[True]
    if (habit := origin.findings.habits.get(option)) is not None:
        return readings[habit]

    way_out = "give " + " or ".join(spelt(option, choice) for choice in readings)
    problem = f"{column.cell(differs)} could have"
    if kind == "date":
        raise ValueError(f"{problem} the day or the month first; {way_out}")
    problem += " a decimal or a thousands mark"
    earlier = origin.findings.earlier.get(column.name)
    has_whole = not differs.all() or (earlier is not None and earlier.dtype.is_integer())
    # A program that writes 987 would write 12.5, and not 12.500.
    suggests_thousands = has_whole and (differs & column.cells.str.contains(r"\.\d\d0")).any()
    if "," in example or origin.separator == ";" or suggests_thousands:
        raise ValueError(f"{problem}; {way_out}")
    if has_whole or origin.separator != ",":
        origin.findings.doubt(option, f"{problem}, and is taken for a decimal; {way_out}")
    return readings["."]
