"""The fast way in for a wide table: its plain columns are typed all at once, end to end.

It gives what `kinds` would, and leaves to that every column that could be in doubt.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Int

_FEWEST_COLUMNS = 64
_CELLS_AT_ONCE = 2**21
_WHOLE = r"^-?(0|[1-9][0-9]{0,14})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$"
_COULD_BE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}([eE]|$)"
_WORD = r"^[A-Za-z_][A-Za-z_ /-]*$"


class Plain(NamedTuple):
    """A column of plain numbers or words.

    Attributes:
        serves: The kinds that may be asked of it; None is for any.
        decimal: "." if it shows that this is the decimal mark.
    """

    kind: str
    serves: tuple[str | None, ...]
    decimal: str | None
    values: pl.Series


def plain_columns(cells: pl.DataFrame, missing: Collection[str]) -> dict[str, Plain]:
    if cells.width < _FEWEST_COLUMNS or not len(cells):
        return {}
    columns = cells.get_columns()
    step = _CELLS_AT_ONCE // len(cells) + 1
    parts = (columns[start : start + step] for start in range(0, len(columns), step))
    return {name: one for part in parts for name, one in _of_some(part, missing).items()}


def _of_some(columns: list[pl.Series], missing: Collection[str]) -> dict[str, Plain]:
    n_rows = len(columns[0])
    cells = pl.concat(columns, rechunk=True)
    cells = cells.set(cells.is_in(list(missing)), None)

    def counted(holds: pl.Series) -> Int[np.ndarray, " columns"]:
        return holds.fill_null(False).to_numpy().reshape(-1, n_rows).sum(1)

    n_present = counted(cells.is_not_null())

    def in_all(holds: pl.Series) -> Bool[np.ndarray, " columns"]:
        return (counted(holds) == n_present) & (n_present > 0)

    are_whole = in_all(cells.str.contains(_WHOLE))
    has_point = cells.str.contains(".", literal=True)
    shows_point = counted(has_point) > counted(cells.str.contains(_COULD_BE_THOUSANDS))
    are_decimals = in_all(cells.str.contains(_DECIMAL)) & shows_point
    lower = cells.str.to_lowercase()
    are_words = in_all(cells.str.contains(_WORD) & ~lower.is_in(["true", "false"]))
    if are_words.any() and lower.n_unique() < cells.n_unique():  # they may differ only in case
        are_words[:] = False

    numbers = (None, "number", "number or time")
    kinds = [
        (are_whole, Plain("number", numbers, None, cells.cast(pl.Int64, strict=False))),
        (are_decimals, Plain("number", numbers, ".", cells.cast(pl.Float64, strict=False))),
        (are_words, Plain("text", (None, "text"), None, cells)),
    ]
    return {
        columns[number].name: whole._replace(values=whole.values.slice(number * n_rows, n_rows))
        for is_of_kind, whole in kinds
        for number in np.flatnonzero(is_of_kind).tolist()
    }
