"""From cells of text to typed columns.

A kind is inferred from all of a column's cells, and doubt is never silent. The kinds are "number",
"date", "time", "boolean" and "text"; "label", which is whole numbers or else text; "verbatim",
which is text without missing values; and TARGET, a "number" if it has fractions, or else a "label".
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.dates import parse_dates, parse_times
from jaxnb.formats.tables.findings import Choice, Findings, note_zones
from jaxnb.formats.tables.guesses import units
from jaxnb.formats.tables.numbers import are_codes, first_fraction, parse_numbers
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.same_units import doubt_about_units
from jaxnb.formats.tables.sheet import NOT_CALCULATED, Sheet
from jaxnb.formats.tables.wide import plain_columns
from jaxnb.runtime.warning import warn

MISSING = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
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
_PARSERS: dict[str, dict[Choice, Callable[[pl.Series], pl.Series]]] = {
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
    nominal = [name for name, role in origin.roles.items() if role == "nominal"]
    labels = dict.fromkeys([*nominal, *reading.categorical], "label")
    kinds = {**origin.kinds, **labels, **findings.kinds}
    for name in (name for name, kind in kinds.items() if kind == TARGET):
        is_declared = name in labels or origin.kinds.get(name, "number") != "number"
        kinds[name] = (
            "number" if not is_declared and _has_fractions(sheet.cells[name], reading) else "label"
        )
    usual = () if origin.kinds else MISSING
    missing = {"", *usual, *reading.na} - set(reading.not_na)

    columns = {}
    is_usual = reading.decimal != "," and not findings.others and not any(findings.levels.values())
    plain = plain_columns(sheet.cells, missing) if is_usual else {}
    for cells in sheet.cells:
        name = cells.name
        kind = kinds.get(name, findings.others)
        if name in plain and kind in plain[name].serves:
            found = plain[name]
            columns[name] = _Column(found.kind, {found.decimal: found.values})
        else:
            plain.pop(name, None)
            columns[name] = _column(sheet, cells, kind, reading, findings, missing)
        if columns[name].kind != "empty":
            findings.kinds[name] = columns[name].kind
    findings.habits.update(_habits_of(columns.values()))
    settled = [_settled(sheet, one, findings.habits).alias(name) for name, one in columns.items()]
    numbers = (one for one in settled if columns[one.name].kind == "number")
    doubts = (doubt_about_units(sheet, one, findings.units, one.name in plain) for one in numbers)
    findings.warnings += filter(None, doubts)
    return pl.DataFrame(
        [
            one if one.name in plain else _with_case_checked(sheet, one, reading, findings)
            for one in settled
        ]
    )


def _has_fractions(cells: pl.Series, reading: Reading) -> bool:
    """Whether all are numbers or missing, and some are not whole."""
    present = _without(
        cells.unique(), {"", *MISSING, *_MISSING_AMONG_NUMBERS, *reading.na}
    ).drop_nulls()
    return first_fraction(present) is not None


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
                f"{sheet.place(_first_row(cells == NOT_CALCULATED))}: column {name!r} has a "
                "formula without a stored value; save the file again from a spreadsheet program, "
                f"or give {spelt('na', [NOT_CALCULATED])} to take such cells for missing values"
            )
    if cells.null_count() == len(cells):
        return _Column("empty", {None: cells})
    if kind in (None, "number", "number or time"):
        cells = _without_units(sheet, cells, kind, reading, findings)
    column = _read(sheet, cells, kind, reading)
    if column.kind == "date":
        note_zones(sheet, cells, findings)
    return column


def _without_units(
    sheet: Sheet, cells: pl.Series, kind: str | None, reading: Reading, findings: Findings
) -> pl.Series:
    """The cells as they are, unless they are numbers with one and the same unit."""
    name = cells.name
    glance = cells.gather_every(len(cells) // _CELLS_TO_GLANCE_AT + 1)
    if not glance.str.contains(r"^[^\p{L}]*\d\s*[\p{L}°℃&&[^eET]]|\d [eET]").any():
        return cells
    present = _without(cells, _MISSING_AMONG_NUMBERS)
    numbers, found = units.split_off(present)
    if not found or not _fitting(numbers, _parsed(numbers, "number", reading)):
        return cells
    first = findings.units.get(name, found[0])
    if other := next((unit for unit in found if not units.are_alike(unit, first)), None):
        place = sheet.place(_first_row(cells.str.ends_with(other)))
        problem = f"{place}: column {name!r} has numbers in {first!r} and in {other!r}"
        if kind or numbers.n_unique() > _MOST_LEVELS_THAT_ARE_NUMBERS:
            as_text = "" if kind else f", or give {spelt('categorical', [name])} to read it as text"
            raise ValueError(f"{problem}; convert them to one unit{as_text}")
        findings.warnings.append(f"{problem}, so it is read as text")
        return cells
    if name not in findings.units:
        way_out = "" if kind else f" ({spelt('categorical', [name])} keeps it as text)"
        sheet.remarks.append(f"Read {name!r} as numbers in {first!r}{way_out}.")
    findings.units[name] = first
    return numbers


def tidied(cells: pl.Series) -> pl.Series:
    """Text that looks the same, made the same: no-break spaces, and letters with accents."""
    if (cells.str.len_bytes() == cells.str.len_chars()).all():
        return cells
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def _without(cells: pl.Series, missing: Collection[str]) -> pl.Series:
    is_missing = cells.is_in(list(missing))
    return cells.set(is_missing, None) if is_missing.any() else cells


def _read(sheet: Sheet, cells: pl.Series, kind: str | None, reading: Reading) -> _Column:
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
    column = _of_kind(sheet, values, kind, reading) if kind else _inferred(sheet, values, reading)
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


def _inferred(sheet: Sheet, values: pl.Series, reading: Reading) -> _Column | None:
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
        _check_is_text(_misfits(sheet, values, readings, kind))
    return None


def _none_fit(values: pl.Series, kind: str, reading: Reading) -> bool:
    return all(one.null_count() == len(values) for one in _parsed(values, kind, reading).values())


def _parsed(values: pl.Series, kind: str, reading: Reading) -> Readings:
    parsers = _PARSERS[kind]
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
    """

    kind: str
    place: str
    cells: pl.Series
    best: pl.Series
    is_mixed: bool
    is_at_the_top: bool

    def error(self, could_be_text: bool) -> str:
        name = self.cells.name
        example = self.cells[0]
        problem = f"{self.place}: column {name!r} holds {self.kind}s, but has {example!r}"
        if self.is_mixed:
            return f"{problem}, written in another way than the rest; write them all alike"
        way_out = f"correct it, or give {spelt('na', [example])} if it is a missing value"
        if self.is_at_the_top:
            way_out += f", or {spelt('below_header')} if its row is not data"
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
    place = sheet.place(_first_row(is_misfit))
    return _Misfits(kind, place, values.filter(is_misfit), best, is_mixed, is_misfit[0])


def _check_is_text(misfits: _Misfits) -> None:
    """Raise if the column is of another kind but for a few cells, and warn if it mostly is."""
    n_misfits = len(misfits.cells)
    n_fitting = misfits.best.count()
    are_few = n_fitting >= 3 and n_misfits <= max(1, n_fitting / 50)
    mostly_fits = n_fitting > n_misfits and misfits.best.n_unique() > _MOST_LEVELS_THAT_ARE_NUMBERS
    are_markers = mostly_fits and (misfits.cells.n_unique() <= 3 or n_misfits <= n_fitting / 10)
    if misfits.is_mixed or are_few or are_markers:
        raise ValueError(misfits.error(could_be_text=True))
    if mostly_fits:
        warn(
            f"{misfits.place}: column {misfits.cells.name!r} is mostly {misfits.kind}s, "
            f"but is read as text for cells such as {misfits.cells[0]!r}; "
            f"correct them, or give {spelt('na')} for each that is a missing value"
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


def _settled(sheet: Sheet, column: _Column, habits: Mapping[str, Choice]) -> pl.Series:
    """The one reading that is meant."""
    first, *others = column.readings.values()
    if not others:
        return first
    row = _first_row(first != others[0])
    example = sheet.cells[first.name][row]
    habit = habits.get(_OPTIONS[column.kind])
    if column.kind == "date":
        has_dots = re.match(r"\D*\d+\.", example)
        choice = True if has_dots else habit
        doubt = "the day or the month first"
    else:
        suggests_point = sheet.origin.decimal == "." and "," not in example
        choice = "." if habit is None and suggests_point else habit
        doubt = "a decimal or a thousands mark"
    if choice is None:
        ways_out = " or ".join(spelt(_OPTIONS[column.kind], one) for one in column.readings)
        raise ValueError(
            f"{sheet.place(row)}: in column {first.name!r}, {example!r} could have {doubt}; "
            f"give {ways_out}"
        )
    return column.readings[choice]


def _with_case_checked(
    sheet: Sheet, column: pl.Series, reading: Reading, findings: Findings
) -> pl.Series:
    if column.dtype != pl.String or findings.kinds.get(column.name) == "verbatim":
        return column
    counts = column.drop_nulls().alias("level").value_counts()
    levels = counts.sort(["count", "level"], descending=[True, False])
    level = pl.col("level")
    usual = levels.select(level.first().over(level.str.to_lowercase())).to_series()
    differs = usual != levels["level"]
    if not differs.any():
        return column
    rare = levels["level"].filter(differs)
    common = usual.filter(differs)
    if reading.fold_case:
        return column.replace(rare, common)
    if column.name not in sheet.origin.kinds:
        place = sheet.place(_first_row(column == rare[0]))
        findings.warnings.append(
            f"{place}: column {column.name!r} has {rare[0]!r} beside {common[0]!r}; levels that "
            f"differ only in case are kept apart, unless you give {spelt('fold_case', True)}"
        )
    return column


def _first_row(holds: pl.Series) -> int:
    return int(holds.arg_true()[0])
