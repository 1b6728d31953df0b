"""Counts that stay exact over many chunks, past what float32 can add to."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxnb.core.host import as_jax

Model = TypeVar("Model")

_LARGEST_IN_FLOAT32 = 2**20  # beyond this, a small chunk's fractional weights would be rounded


def updated_exactly(
    update: Callable[[Model], Model],
    model: Model,
    counts_of: Callable[[Model], Sequence[Any]],
    with_counts: Callable[..., Model],
) -> Model:
    """`update(model)`. Once its counts are large, they are kept in float64 on the host.

    The chunk's own counts are then found by updating a model that has none.
    """
    earlier = [np.asarray(counts) for counts in counts_of(model)]
    rounded = [as_jax(counts.astype(np.float32)) for counts in earlier]
    updated = update(with_counts(model, *rounded))
    if max(np.max(counts, initial=0) for counts in counts_of(updated)) < _LARGEST_IN_FLOAT32:
        return updated
    of_chunk = counts_of(update(with_counts(model, *map(np.zeros_like, rounded))))
    totals = (np.add(old, new, dtype=float) for old, new in zip(earlier, of_chunk, strict=True))
    return with_counts(updated, *totals)
