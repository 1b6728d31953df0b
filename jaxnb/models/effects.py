"""What drives any model: how far its predictions follow each column, and which way."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxnb.models.base import Predictor
from jaxnb.table.cells import Cells, Table
from jaxnb.table.nominal import as_levels

_ROWS = 400
_MOST_COLUMNS_TRIED = 200
_LEADING = 6
_MOST_LEVELS = 10
_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)


class Effect(NamedTuple):
    """Of one column.

    Attributes:
        strength: How far a prediction moves, on average, if the column's values are shuffled.
        values: Some of its values, as text.
        outputs: The mean prediction if all rows had that value: the partial dependence.
    """

    name: str
    strength: float
    values: list[str]
    outputs: Float[np.ndarray, "values outputs"]


def leading_effects(
    model: Predictor, table: Table, weight: Float[np.ndarray, " rows"]
) -> list[Effect]:
    """The strongest first, on a sample of the rows. A model of very many columns has none."""
    used = model.used_columns
    if len(used) > _MOST_COLUMNS_TRIED:
        return []
    draws = np.random.default_rng(0)
    rows = draws.choice(table.n_rows, _ROWS, p=weight / weight.sum())
    sample = model.schema.own_columns(table).of_rows(rows)
    column_of = cache(sample.column)
    every_row = np.arange(_ROWS)

    def outputs_with(column: int, sources: Int[np.ndarray, " some"]) -> Float[np.ndarray, "..."]:
        """Of the rows, over and over, with this column's values from those rows instead."""

        def cells(number: int) -> Cells:
            own = sources if number == column else np.resize(every_row, len(sources))
            return column_of(number).of_rows(own)

        return model.outputs(Table(sample.names, len(sources), cells))

    usual = outputs_with(-1, every_row)
    shuffled = draws.permutation(_ROWS)
    moves = {column: np.abs(outputs_with(column, shuffled) - usual) for column in used}
    strength = {column: float(move.max(1).mean()) for column, move in moves.items()}
    x = model.schema.encode(sample)
    effects = []
    for column in sorted(used, key=lambda column: -strength[column])[:_LEADING]:
        if not strength[column]:
            break
        cells = column_of(column)
        shown = _telling_rows(x[:, column], cells, is_nominal=model.schema.n_levels[column] > 0)
        outputs = outputs_with(column, shown.repeat(_ROWS)).reshape(len(shown), _ROWS, -1).mean(1)
        values = [_text(cells, row) for row in shown]
        effects.append(Effect(sample.names[column], strength[column], values, outputs))
    return effects


def _telling_rows(
    codes: Float[np.ndarray, " rows"], cells: Cells, is_nominal: bool
) -> Int[np.ndarray, " some"]:
    """A row for each frequent level, or for some quantiles; and one with a missing value."""
    known = np.flatnonzero(~np.isnan(codes))
    _, first, counts = np.unique(codes[known], return_index=True, return_counts=True)
    if is_nominal or len(first) <= _MOST_LEVELS:
        chosen = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    else:
        chosen = np.unique(counts.cumsum().searchsorted(np.multiply(_QUANTILES, len(known))))
    return np.append(known[first[chosen]], np.flatnonzero(cells.missing)[:1])


def _text(cells: Cells, row: int) -> str:
    if cells.missing[row]:
        return "(missing)"
    (value,) = as_levels(cells.values[row : row + 1])
    return f"{value:.6g}" if isinstance(value, float) else str(value)
