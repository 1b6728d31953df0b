"""Keeping a column of numbers in one unit: within a file, and from training to predicting."""

import polars as pl

from jaxnb.formats.tables.guesses.units import SIGNS, are_alike, is_sign
from jaxnb.formats.tables.sheet import Sheet

_SIGN = f"[{SIGNS}]"
_SIGNS_LOOKED_AT = 2  # if the first is the column's unit, the second is not


def doubt_about_units(
    sheet: Sheet, numbers: pl.Series, units: dict[str, str], is_plain: bool
) -> str | None:
    """A warning if signs such as $ or % disagree; an error if the row of units does.

    `units` has each column's so far, and gets this one's. A plain column has no signs.
    """
    name = numbers.name
    if not is_plain and sheet.cells[name].str.contains(_SIGN).any():
        return _doubt_about_signs(sheet, numbers, sheet.cells[name].str.extract(_SIGN, 0), units)
    _check_declared(sheet, name, units)
    return _doubt_about_percent(sheet, numbers, True, units)


def _check_declared(sheet: Sheet, name: str, units: dict[str, str]) -> None:
    """The unit in the row under the header."""
    declared = sheet.origin.units.get(name)
    is_left_to_the_cells = declared == "percent" and units.get(name) == "%"
    if not declared or is_left_to_the_cells:
        return
    if not are_alike(declared, units.setdefault(name, declared)):
        raise ValueError(
            f"{sheet.origin.source}: the row of units has {declared!r} for column {name!r}, "
            f"whose numbers should be in {_in_words(units[name])}; convert them to one unit"
        )


def _doubt_about_signs(
    sheet: Sheet, numbers: pl.Series, signs: pl.Series, units: dict[str, str]
) -> str | None:
    signs = signs.set(numbers.is_null(), None)
    for sign in signs.drop_nulls().unique(maintain_order=True).head(_SIGNS_LOOKED_AT):
        if sign == "%" and numbers.name not in units:
            sheet.remarks.append(f"Read the percentages in {numbers.name!r} as shares: 5% is 0.05.")
        first = units.setdefault(numbers.name, sign)
        if is_sign(first) and not are_alike(sign, first):  # "$6m" has a unit besides
            return (
                f"{sheet.place((signs == sign).arg_true()[0])}: column {numbers.name!r} has "
                f"numbers in {_in_words(first)} and in {_in_words(sign)}, which are not converted"
            )
    return _doubt_about_percent(sheet, numbers, signs.is_null(), units)


def _doubt_about_percent(
    sheet: Sheet, numbers: pl.Series, is_bare: pl.Series | bool, units: dict[str, str]
) -> str | None:
    """Beside 60%, 0.6 is likely the same share, and 60 is likely meant to be."""
    if units.get(numbers.name) != "%":
        return None
    rows = ((numbers.cast(pl.Float64).abs() > 1) & is_bare).arg_true()
    if not len(rows):
        return None
    written = sheet.cells[numbers.name][rows[0]]
    return (
        f"{sheet.place(rows[0])}: column {numbers.name!r} holds percentages, but {written} has "
        f"no sign, and so counts as {numbers[rows[0]]:.0%}; write {written}% if that is meant"
    )


def _in_words(unit: str) -> str:
    return "'%' with the sign in each cell" if unit == "%" else repr(unit)
