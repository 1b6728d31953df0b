"""Keeping a column of numbers in one unit: within a file, and from training to predicting.

`units` has each column's so far. Both checks add to it, and give what is wrong, if anything.
"""

import polars as pl

from jaxnb.formats.tables.guesses.units import SIGNS, are_alike, is_sign
from jaxnb.formats.tables.sheet import Sheet

_SIGN = f"[{SIGNS}]"


def clash_of_words(
    sheet: Sheet, cells: pl.Series, words: list[str], units: dict[str, str]
) -> str | None:
    """Of those after the numbers, such as kg."""
    first = units.get(cells.name, words[0])
    for word in words:
        if not are_alike(word, first):
            return _mixed(sheet.place_of(cells.str.ends_with(word)), cells.name, first, word)
    units[cells.name] = first
    return None


def clash_of_signs(sheet: Sheet, numbers: pl.Series, units: dict[str, str]) -> str | None:
    """Of signs such as $ and %, or of the row of units."""
    name = numbers.name
    cells = sheet.cells[name]
    first = units.get(name)
    is_bare = numbers.is_not_null()
    if not cells.str.contains(_SIGN).any():
        declared = sheet.origin.units.get(name)
        is_left_to_the_cells = declared == "percent" and first == "%"
        if declared and not is_left_to_the_cells:
            first = first or declared
            if not are_alike(declared, first):
                return _mixed(sheet.origin.source, name, first, declared)
    else:
        signs = cells.str.extract(_SIGN, 0).set(numbers.is_null(), None)
        is_bare &= signs.is_null()
        for sign in signs.drop_nulls().unique(maintain_order=True):
            first = first or sign
            if is_sign(first) and not are_alike(sign, first):  # "$6m" has a unit besides
                return _mixed(sheet.place_of(signs == sign), name, first, sign)

    # Beside 60%, 0.6 is the same share; but 60 may be that, or a hundred times as much.
    if first == "%" and (is_large := is_bare & (numbers.cast(pl.Float64).abs() > 1)).any():
        bare = cells.filter(is_large)[0]
        return (
            f"{sheet.place_of(is_large)}: column {name!r} holds percentages, but {bare} has no sign"
        )
    if first == "%" and name not in units:
        sheet.remarks.append(f"Read the percentages in {name!r} as shares: 5% is 0.05.")
    if first:
        units[name] = first
    return None


def _mixed(place: str, name: str, first: str, second: str) -> str:
    return f"{place}: column {name!r} has numbers in {first!r} and in {second!r}"
