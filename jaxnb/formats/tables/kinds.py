"""From cells of text to typed columns.

A kind is inferred from all of a column's cells, and doubt is never silent. The kinds are "number",
"date", "time", "boolean" and "text"; "label", which is whole numbers or else text; "verbatim",
which is text without missing values; and TARGET, a "number" if it has fractions, or else a "label".
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.dates import parse_dates, parse_times
from jaxnb.formats.tables.doubts import (
    check_commas,
    check_missing_words,
    check_years,
    note_zones,
    with_case_checked,
)
from jaxnb.formats.tables.findings import Choice, Findings
from jaxnb.formats.tables.guesses import units
from jaxnb.formats.tables.numbers import are_codes, first_fraction, parse_numbers
from jaxnb.formats.tables.reading import MISSING, Reading
from jaxnb.formats.tables.same_units import clash_of_signs, clash_of_words
from jaxnb.formats.tables.sheet import NOT_CALCULATED, Sheet
from jaxnb.formats.tables.wide import plain_columns

_MISSING_AMONG_NUMBERS = (
    "-",
    "--",
    "–",
    "—",
    ".",
    "..",
    "na",
    "Na",
    "n.a.",
    "N.A.",
    "NAN",
    "Null",
    "#DIV/0!",
    "#NUM!",
    "#VALUE!",
)
TARGET = "label or number"
_MOST_LEVELS_THAT_ARE_NUMBERS = 12
_CELLS_TO_GLANCE_AT = 1000

Readings = dict[Choice, pl.Series]

_OPTIONS = {"number": "decimal", "date": "day_first"}  # what chooses between a kind's parsers
_PARSERS: dict[str, dict[Choice, Callable[..., pl.Series]]] = {
    "number": {mark: partial(parse_numbers, decimal=mark) for mark in ".,"},
    "date": {order: partial(parse_dates, day_first=order) for order in (True, False)},
    "time": {None: parse_times},
}
# Without a cell like this, both parsers give the same.
_DEPENDS_ON_CHOICE = {"number": "[.,]", "date": r"(^| )\d\d?[-/.] ?\d"}


class _Column(NamedTuple):
    """A column's kind, and its values under each choice that fits its cells."""

    kind: str
    readings: Readings


def typed(sheet: Sheet, reading: Reading, findings: Findings) -> pl.DataFrame:
    origin = sheet.origin
    usual = () if origin.kinds else MISSING
    missing = {"", *usual, *reading.na} - set(reading.not_na)
    kinds = _kinds_asked_for(sheet, reading, findings)

    columns = {}
    is_usual = reading.decimal != "," and not findings.others and not any(findings.levels.values())
    plain = plain_columns(sheet.cells, missing) if is_usual else {}
    for cells in sheet.cells:
        name = cells.name
        kind = kinds.get(name, findings.others)
        has_unit = name in findings.units or name in origin.units
        if name in plain and kind in plain[name].serves and not has_unit:
            found = plain[name]
            columns[name] = _Column(found.kind, {found.decimal: found.values})
        else:
            plain.pop(name, None)
            how = (
                replace(reading, decimal=reading.decimal or ".")
                if name in origin.exact or origin.kinds
                else reading
            )
            columns[name] = _column(sheet, cells, kind, how, findings, missing)
        if columns[name].kind != "empty":
            findings.kinds[name] = columns[name].kind

    findings.habits.update(_habits_of(columns.values()))
    settled = []
    for name, column in columns.items():
        values = _settled(sheet, column, findings).alias(name)
        if column.kind == "empty" and name in findings.earlier:
            values = values.cast(findings.earlier[name].dtype)
        if values.dtype == pl.String and findings.kinds.get(name) == "text":
            check_missing_words(sheet, values, usual, reading, findings)
        if column.kind == "number" and name in origin.exact and reading.decimal is None:
            check_commas(sheet, sheet.cells[name], findings)
        if column.kind == "date" and reading.last_year is None:
            check_years(sheet, sheet.cells[name], values, findings)
        settled.append(
            values if name in plain else with_case_checked(sheet, values, reading, findings)
        )
    return pl.DataFrame(settled)


def _kinds_asked_for(sheet: Sheet, reading: Reading, findings: Findings) -> dict[str, str]:
    """By the file, by the user, and above all by a model or by the earlier chunks."""
    nominal = [name for name, role in sheet.origin.roles.items() if role == "nominal"]
    declared = {**sheet.origin.kinds, **dict.fromkeys([*nominal, *reading.categorical], "label")}
    kinds = declared | findings.kinds
    for name in (name for name, kind in findings.kinds.items() if kind == TARGET):
        markers = {"", *MISSING, *_MISSING_AMONG_NUMBERS, *reading.na}
        labels = _without(sheet.cells[name].unique(), markers).drop_nulls()
        is_amount = declared.get(name, "number") == "number" and first_fraction(labels)
        kinds[name] = "number" if is_amount else "label"
    return kinds


def _column(
    sheet: Sheet,
    cells: pl.Series,
    kind: str | None,
    reading: Reading,
    findings: Findings,
    missing: set[str],
) -> _Column:
    name = cells.name
    if kind != "verbatim":
        cells = _without(tidied(cells), missing - findings.levels.get(name, set()))
        if sheet.origin.unit == "row" and (cells == NOT_CALCULATED).any():
            raise ValueError(
                f"{sheet.place_of(cells == NOT_CALCULATED)}: column {name!r} has a "
                "formula without a stored value; save the file again from a spreadsheet program, "
                f"or give {spelt('na', [NOT_CALCULATED])} to take such cells for missing values"
            )
    if cells.null_count() == len(cells):
        return _Column("empty", {None: cells})
    bare = cells
    clash = None
    if kind in (None, "number", "number or time"):
        bare, words = _without_units(cells, reading)
        if words and name not in findings.units and len(words) == 1:
            way_out = "" if kind else f" ({spelt('categorical', [name])} keeps it as text)"
            sheet.remarks.append(f"Read {name!r} as numbers in {words[0]!r}{way_out}.")
        clash = clash_of_words(sheet, cells, words, findings.units) if words else None
    column = _read(sheet, bare, kind, reading, findings)
    values = next(iter(column.readings.values()))
    if column.kind == "date":
        note_zones(sheet, cells, findings)
    if column.kind == "number":
        was_bare = name not in findings.units and (
            name in findings.earlier or kind == "number or time"
        )
        clash = clash or clash_of_signs(sheet, values, findings.units)
        if was_bare and findings.units.get(name) == "%":
            problem = (
                f"{sheet.origin.source}: column {name!r} has percentages, but had bare numbers"
            )
            findings.doubt((name, "unit"), f"{problem} before; 5% is read as 0.05")
    if not clash:
        return column
    if kind or values.n_unique() > _MOST_LEVELS_THAT_ARE_NUMBERS:
        as_text = "" if kind else f", or give {spelt('categorical', [name])} to read it as text"
        raise ValueError(f"{clash}; write them all in one unit{as_text}")
    findings.doubt(
        (name, "unit"), f"{clash}, so it is read as text, as {spelt('categorical', [name])} would"
    )
    return _Column("text", {None: cells})


def _without_units(cells: pl.Series, reading: Reading) -> tuple[pl.Series, list[str]]:
    """And those units; or the cells as they are, unless all are numbers."""
    glance = cells.gather_every(len(cells) // _CELLS_TO_GLANCE_AT + 1)
    if not glance.str.contains(r"^[^\p{L}]*\d\s*[\p{L}°℃&&[^eET]]|\d [eET]").any():
        return cells, []
    numbers, words = units.split_off(_without(cells, _MISSING_AMONG_NUMBERS))
    are_numbers = words and _fitting(numbers, _parsed(numbers, "number", reading))
    return (numbers, words) if are_numbers else (cells, [])


def tidied(cells: pl.Series) -> pl.Series:
    """Text that looks the same, made the same: no-break spaces, and letters with accents."""
    if (cells.str.len_bytes() == cells.str.len_chars()).all():
        return cells
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def _without(cells: pl.Series, missing: Collection[str]) -> pl.Series:
    is_missing = cells.is_in(list(missing))
    return cells.set(is_missing, None) if is_missing.any() else cells


def _read(
    sheet: Sheet, cells: pl.Series, kind: str | None, reading: Reading, findings: Findings
) -> _Column:
    """The column as its `kind`, which is inferred if it is None."""
    if kind in ("text", "verbatim"):
        return _Column(kind, {None: cells})
    if kind in (None, "label", "boolean") and cells.str.contains("^(?i)(true|false)$").all():
        return _Column(kind or "boolean", {None: cells.str.to_lowercase() == "true"})
    if kind == "boolean":
        return _Column(kind, {None: cells})
    if kind == "label":
        return _Column(kind, {None: _as_labels(cells)})
    values = _without(cells, set(_MISSING_AMONG_NUMBERS) - set(reading.not_na))
    column = (
        _of_kind(sheet, values, kind, reading)
        if kind
        else _inferred(sheet, values, reading, findings)
    )
    return column or _Column("text", {None: cells})


def _as_labels(cells: pl.Series) -> pl.Series:
    whole = cells.str.replace(r"[.,]0{1,2}$", "")
    are_whole = whole.str.contains(r"^-?(0|[1-9]\d{0,17})$").all()
    return whole.cast(pl.Int64) if are_whole else cells


def _of_kind(sheet: Sheet, values: pl.Series, kind: str, reading: Reading) -> _Column:
    if kind == "number or time":  # a model keeps times as seconds
        kind = "time" if values.drop_nulls().str.contains(":").all() else "number"
    readings = _parsed(values, kind, reading)
    if fitting := _fitting(values, readings):
        return _Column(kind, fitting)
    misfits = _misfits(sheet, values, readings, kind)
    raise ValueError(misfits.error(could_be_text=False))


def _inferred(
    sheet: Sheet, values: pl.Series, reading: Reading, findings: Findings
) -> _Column | None:
    """The column as numbers, dates or times; or None, if it is text."""
    present = values.drop_nulls()
    glance = present.gather_every(len(present) // _CELLS_TO_GLANCE_AT + 1)
    if not glance.str.contains(r"\d").any():
        return None
    for kind in _PARSERS:
        if len(glance) < len(present) and _none_fit(glance, kind, reading):
            continue
        readings = _parsed(values, kind, reading)
        if fitting := _fitting(values, readings):
            first = next(iter(fitting.values()))
            if kind == "number" and are_codes(present, first.drop_nulls()):
                return None
            return _Column(kind, fitting)
        _check_is_text(_misfits(sheet, values, readings, kind), findings)
    return None


def _none_fit(values: pl.Series, kind: str, reading: Reading) -> bool:
    return all(one.null_count() == len(values) for one in _parsed(values, kind, reading).values())


def _parsed(values: pl.Series, kind: str, reading: Reading) -> Readings:
    parsers = _PARSERS[kind]
    if kind == "date":
        parsers = {
            one: partial(parse, last_year=reading.last_year) for one, parse in parsers.items()
        }
    given = getattr(reading, _OPTIONS[kind]) if kind in _OPTIONS else None
    if given is not None or len(parsers) == 1:
        return {given: parsers[given](values)}
    choice, other = parsers
    first = parsers[choice](values)
    # Parsing is slow, so the other reading is skipped if it would be the same, or soon fail.
    if first.null_count() == values.null_count():
        if not values.str.contains(_DEPENDS_ON_CHOICE[kind]).any():
            return {None: first}
        glance = values.drop_nulls().head(_CELLS_TO_GLANCE_AT)
        if parsers[other](glance).null_count():
            return {choice: first}
    return {choice: first, other: parsers[other](values)}


def _fitting(values: pl.Series, readings: Readings) -> Readings:
    """The readings that lose no cell. Two that agree become one."""
    n_missing = values.null_count()
    fitting = {choice: one for choice, one in readings.items() if one.null_count() == n_missing}
    if len(fitting) == 2:
        first, second = fitting.values()
        if second.equals(first):
            return {None: first}
    return fitting


class _Misfits(NamedTuple):
    """The cells that keep a column from being of some kind.

    Attributes:
        place: Where the first of the `cells` is.
        best: The reading that loses fewest cells.
        is_mixed: Whether each cell fits one reading or the other.
        top_line: That of the first row, if it has one of the `cells`.
    """

    kind: str
    place: str
    cells: pl.Series
    best: pl.Series
    is_mixed: bool
    top_line: int | None

    def error(self, could_be_text: bool) -> str:
        name = self.cells.name
        example = self.cells[0]
        problem = f"{self.place}: column {name!r} holds {self.kind}s, but has {example!r}"
        if self.is_mixed:
            return f"{problem}, written in another way than the rest; write them all alike"
        way_out = f"correct it, or give {spelt('na', [example])} if it is a missing value"
        if self.top_line:
            way_out += f", or {spelt('header', self.top_line)} if its row has the names"
            way_out += f", or {spelt('below_header', 1)} if that is no data"
        if could_be_text:
            way_out += f", or {spelt('categorical', [name])} to read the column as text"
        return f"{problem}; {way_out}"


def _misfits(sheet: Sheet, values: pl.Series, readings: Readings, kind: str) -> _Misfits:
    first, *others = readings.values()
    best = min(readings.values(), key=pl.Series.null_count)
    is_misfit = best.is_null() & values.is_not_null()
    is_mixed = False
    if others:
        fits_neither = first.is_null() & others[0].is_null()
        is_mixed = fits_neither.sum() == values.null_count()
    place = sheet.place_of(is_misfit)
    top_line = int(sheet.lines[0]) if is_misfit[0] else None
    return _Misfits(kind, place, values.filter(is_misfit), best, is_mixed, top_line)


def _check_is_text(misfits: _Misfits, findings: Findings) -> None:
    """Raise if the column is of another kind but for a few cells, and warn if it mostly is."""
    n_misfits = len(misfits.cells)
    n_fitting = misfits.best.count()
    are_few = n_fitting >= 3 and n_misfits <= max(1, n_fitting / 50)
    mostly_fits = n_fitting > n_misfits and misfits.best.n_unique() > _MOST_LEVELS_THAT_ARE_NUMBERS
    are_markers = mostly_fits and (misfits.cells.n_unique() <= 3 or n_misfits <= n_fitting / 10)
    if misfits.is_mixed or are_few or are_markers:
        raise ValueError(misfits.error(could_be_text=True))
    if mostly_fits:
        findings.doubt(
            (misfits.cells.name, "kind"),
            f"{misfits.place}: column {misfits.cells.name!r} is mostly {misfits.kind}s, "
            f"but is read as text for cells such as {misfits.cells[0]!r}; "
            f"correct them, or give {spelt('na')} for each that is a missing value",
        )


def _habits_of(columns: Collection[_Column]) -> dict[str, Choice]:
    """Columns that can be read in only one way show the file's habits, unless they disagree."""
    habits = {}
    for kind, option in _OPTIONS.items():
        certain = (one for one in columns if one.kind == kind and len(one.readings) == 1)
        shown = {choice for one in certain for choice in one.readings if choice is not None}
        if shown:
            habits[option] = next(iter(shown)) if len(shown) == 1 else None
    return habits


def _settled(sheet: Sheet, column: _Column, findings: Findings) -> pl.Series:
    """The one reading that is meant: as the file's other columns show, or else the likely one."""
    first, *others = column.readings.values()
    if not others:
        return first
    option = _OPTIONS[column.kind]
    differs = first != others[0]
    written = sheet.cells[first.name]
    example = written.filter(differs)[0]
    habit = findings.habits.get(option)
    if column.kind == "date" and re.match(r"\D*\d+\.", example):  # nobody writes month.day.year
        return column.readings[True]
    if habit is not None:
        return column.readings[habit]

    ways = (
        "the day or the month first" if column.kind == "date" else "a decimal or a thousands mark"
    )
    problem = f"{sheet.place_of(differs)}: in column {first.name!r}, {example!r} could have {ways}"
    way_out = " or ".join(spelt(option, one) for one in column.readings)
    has_whole_numbers = (first == others[0]).any() or _were_whole(findings, first.name)
    # A program that writes 987 would write 12.5, and not 12.500.
    suggests_thousands = (
        has_whole_numbers and written.filter(differs).str.contains(r"\.\d\d0").any()
    )
    if (
        column.kind == "date"
        or "," in example
        or sheet.origin.separator == ";"
        or suggests_thousands
    ):
        raise ValueError(f"{problem}; give {way_out}")
    if has_whole_numbers or sheet.origin.separator != ",":
        findings.doubt(option, f"{problem}, and is taken for a decimal; give {way_out}")
    return column.readings["."]


def _were_whole(findings: Findings, name: str) -> bool:
    return name in findings.earlier and findings.earlier[name].dtype.is_integer()
