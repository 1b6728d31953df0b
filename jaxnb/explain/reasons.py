"""The columns that speak most for each row's prediction."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Shaped

_LEAST = 5e-7  # what rounds to 0


def top_reasons(
    names: Sequence[str], contributions: Float[np.ndarray, "rows columns"], n_reasons: int
) -> dict[str, Shaped[np.ndarray, " rows"]]:
    """For each rank a column of names, and one of what they add. Adding nothing is no reason."""
    ranked = np.argsort(-contributions.round(6), axis=1, kind="stable")[:, :n_reasons]
    added = np.take_along_axis(contributions, ranked, axis=1)
    columns = {}
    for rank in range(ranked.shape[1]):
        is_reason = added[:, rank] > _LEAST
        named = np.array([*names, None], object)[np.where(is_reason, ranked[:, rank], -1)]
        columns[f"reason {rank + 1}"] = named
        columns[f"contribution {rank + 1}"] = np.where(is_reason, added[:, rank].round(6), np.nan)
    return columns
