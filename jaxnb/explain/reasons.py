"""The columns that speak most for each row's prediction."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int, Shaped

_DIGITS = 6


def top_reasons(
    names: Sequence[str],
    contributions: Float[np.ndarray, "rows columns"],
    n_reasons: int,
    values_in: Callable[[int, Int[np.ndarray, " some"]], Sequence[str]],
    is_signed: bool = False,
) -> dict[str, Shaped[np.ndarray, " rows"]]:
    """For each rank: a column's name, the row's value there, and what that adds.

    Adding nothing is no reason; and nor is taking away, unless the reasons are signed.
    `values_in(column, rows)` gives the values as text.
    """
    largest = np.abs(contributions).max(initial=0) if is_signed else 1
    rounded = contributions.round(_DIGITS - int(np.floor(np.log10(largest or 1))))
    strength = np.abs(rounded) if is_signed else rounded
    ranked = np.argsort(-strength, axis=1, kind="stable")[:, :n_reasons]
    row = np.arange(len(ranked))
    columns = {}
    for rank, column in enumerate(ranked.T, 1):
        column = np.where(strength[row, column] > 0, column, -1)
        values = np.full(len(row), None, object)
        for number in np.unique(column[column >= 0]).tolist():
            values[column == number] = values_in(number, row[column == number])
        columns[f"reason {rank}"] = np.array([*names, None], object)[column]
        columns[f"value {rank}"] = values
        columns[f"contribution {rank}"] = np.where(column >= 0, rounded[row, column], np.nan)
    return columns
