"""Telling the user when a column that a model relies on no longer holds what it did."""

from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Float, Float32

from jaxnb.core.options.checks import listed
from jaxnb.runtime.warning import warn
from jaxnb.table.cells import Cells

FEWEST_ROWS = 10
_ROWS_OF_A_GLANCE = 512
_TOO_UNLIKELY = 1e-6


def filled_shares(x: Float32[np.ndarray, "rows columns"]) -> Float[np.ndarray, " columns"]:
    """About how much of each column has values."""
    step = len(x) // _ROWS_OF_A_GLANCE | 1
    return 1 - np.isnan(x[::step]).mean(0)


def warn_of_drift(
    x: Float32[np.ndarray, "rows columns"],
    used: Iterable[int],
    filled_in_training: Float[np.ndarray, " columns"] | None,
    cells_of: Callable[[int], Cells],
) -> None:
    """One warning for all the `used` columns that are empty, or mostly unseen levels."""
    filled = filled_shares(x)
    empty = []
    unseen = []
    for column in (column for column in used if filled[column] < 1 / 2):
        cells = cells_of(column)
        n_present = np.count_nonzero(~cells.missing)
        usual = 1 / 2 if filled_in_training is None else filled_in_training[column]
        if not n_present and (1 - usual) ** len(x) < _TOO_UNLIKELY:
            empty.append(cells.name)
        n_known = np.count_nonzero(~np.isnan(x[:, column]))
        if usual > 0 and n_present >= FEWEST_ROWS and n_known < n_present / 2:
            unseen.append(cells.name)
    findings = [f"there are no values in {listed(empty)}"] * bool(empty)
    if unseen:
        findings.append(f"most values in {listed(unseen)} are levels that training never saw")
    if findings:
        warn(f"{', and '.join(findings)}; the model relies on these, and takes them for missing")
