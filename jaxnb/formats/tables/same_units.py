"""Keeping a column of numbers in one unit: within a file, and from training to predicting."""

import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.column import Written
from jaxnb.formats.tables.guesses.units import SIGNS, are_alike, is_sign


def clash_of_units(
    column: Written, numbers: pl.Series, words: list[str], asked: str | None
) -> str | None:
    """What is wrong, if anything; or else the unit is noted. `words` are those after the numbers.

    A unit may also be a sign such as $ or %, or stand in a row under the header.
    """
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
    unit = known or next(iter(found), None)
    if not unit:
        return None
    for first, others in ((unit, found), (next(iter(of_signs), ""), of_signs)):
        for other, holds in others.items():
            if not are_alike(other, first):
                return f"{column.column(holds)} has numbers in {first!r} and in {other!r}"

    # Beside 60%, 0.6 is the same share; but 60 may be that, or a hundred times as much.
    if unit == "%" and (is_large := signs.is_null() & (numbers.cast(pl.Float64).abs() > 1)).any():
        bare = column.first(is_large)
        return f"{column.column(is_large)} holds percentages, but {bare} has no sign"
    if unit == "%" and not known:
        origin.remarks.append(f"Read the percentages in {name!r} as shares: 5% is 0.05.")
        if name in origin.findings.earlier or asked == "number or time":
            problem = f"{origin.source}: column {name!r} has percentages, but had bare numbers"
            column.doubt("unit", f"{problem} before; 5% is read as 0.05")
    if words and not known:
        way_out = "" if asked else f" ({spelt('categorical', [name])} keeps it as text)"
        origin.remarks.append(f"Read {name!r} as numbers in {unit!r}{way_out}.")
    origin.findings.units[name] = unit
    return None
