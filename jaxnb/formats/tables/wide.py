"""The fast way in for a wide table: its plain columns are typed all at once, end to end.

It gives what `kinds` would, and leaves to that every column that could be in doubt.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import polars as pl
from jaxtyping import Bool, Int

from jaxnb.formats.tables.column import Typed, Written

_FEWEST_COLUMNS = 64
_CELLS_AT_ONCE = 2**21
_WHOLE = r"^-?(0|[1-9][0-9]{0,14})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$"
_COULD_BE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}([eE]|$)"
_WORD = r"^[A-Za-z_][A-Za-z_ /-]*$"
_SERVES = {"number": (None, "number", "number or time"), "text": (None, "text")}


def plain_columns(
    columns: list[Written], kinds: Mapping[str, str | None], missing: Collection[str]
) -> dict[str, Typed]:
    """Those of plain numbers or words, if no other kind is asked of them."""
    if len(columns) < _FEWEST_COLUMNS or not len(columns[0].cells):
        return {}
    origin = columns[0].origin
    own_missing = (name for name, levels in origin.findings.levels.items() if levels)
    special = {*origin.findings.units, *origin.units, *own_missing}
    cells = [one.cells for one in columns if one.name not in special]
    step = _CELLS_AT_ONCE // len(columns[0].cells) + 1
    parts = (cells[start : start + step] for start in range(0, len(cells), step))
    found = (one for part in parts for one in _plain_among(part, missing, origin.reading.decimal))
    return {name: typed for name, typed in found if kinds[name] in _SERVES[typed.kind]}


def _plain_among(
    columns: list[pl.Series], missing: Collection[str], decimal: str | None
) -> Iterator[tuple[str, Typed]]:
    n_rows = len(columns[0])
    cells = pl.concat(columns, rechunk=True)
    cells = cells.set(cells.is_in(list(missing)), None)

    def counted(holds: pl.Series) -> Int[np.ndarray, " columns"]:
        return holds.fill_null(False).to_numpy().reshape(-1, n_rows).sum(1)

    n_present = counted(cells.is_not_null())

    def in_all(holds: pl.Series) -> Bool[np.ndarray, " columns"]:
        return (counted(holds) == n_present) & (n_present > 0)

    has_point = cells.str.contains(".", literal=True)
    shows_point = counted(has_point) > counted(cells.str.contains(_COULD_BE_THOUSANDS))
    are_decimals = in_all(cells.str.contains(_DECIMAL)) & shows_point & (decimal != ",")
    lower = cells.str.to_lowercase()
    are_words = in_all(cells.str.contains(_WORD) & ~lower.is_in(["true", "false"]))
    if are_words.any() and lower.n_unique() < cells.n_unique():  # they may differ only in case
        are_words[:] = False
    for holds, kind, mark, values in (
        (in_all(cells.str.contains(_WHOLE)), "number", None, cells.cast(pl.Int64, strict=False)),
        (are_decimals, "number", ".", cells.cast(pl.Float64, strict=False)),
        (are_words, "text", None, cells),
    ):
        for number in np.flatnonzero(holds).tolist():
            yield columns[number].name, Typed(kind, {mark: values.slice(number * n_rows, n_rows)})
