"""Which rows each fold holds out: dealt at random, by groups, or by the user's own splitter."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, Int8
from numpy.typing import ArrayLike

from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.folds import HELD_OUT, TRAINED_ON, UNUSED
from jaxnb.table.inputs import as_cells
from jaxnb.table.nominal import distinct

GivenMasks = Int8[np.ndarray, "folds rows"]
Splits = Callable[[], Iterable[tuple[ArrayLike, ArrayLike]]]

_MOST_CELLS = 2**28  # folds × rows


class Folds(NamedTuple):
    """The rows are dealt into `n_folds` stratified folds, and the first `n_used` are scored.

    Attributes:
        given: The masks to use instead.
    """

    n_folds: int
    n_used: int
    given: GivenMasks | None = None

    @classmethod
    def of(cls, masks: GivenMasks) -> "Folds":
        return cls(len(masks), len(masks), masks)


def splits_of(cv: Any, X: Any, y: Any, groups: Any) -> Splits | None:
    """What a splitter or a list of splits makes of the table; None for a number of folds."""
    if isinstance(X, Mapping):  # a splitter would count its columns
        X = np.empty((len(y), 0))
    if hasattr(cv, "split"):
        return lambda: cv.split(X, y) if groups is None else cv.split(X, y, groups)
    return (lambda: cv) if isinstance(cv, Iterable) else None


def masks_of(splits: Splits, n_rows: int, source: Int[np.ndarray, " rows"] | slice) -> GivenMasks:
    """Over the `source` rows. A split that leaves either side without any is dropped."""
    option = spelt("cv")
    masks = []
    for split in splits():
        times = _times_listed(split, n_rows)
        if (times[0] + times[1] > 1).any():
            row = np.argmax(times[0] + times[1] > 1)
            raise ValueError(f"a split of {option} lists row {row} more than once")
        mask = np.select([times[0] > 0, times[1] > 0], [TRAINED_ON, HELD_OUT], UNUSED)[source]
        if TRAINED_ON in mask and HELD_OUT in mask:
            masks.append(mask.astype(np.int8))
        if len(masks) * len(mask) > _MOST_CELLS:
            raise ValueError(
                f"{option} makes too many splits: the limit here is {len(masks) - 1:,}"
            )
    if not masks:
        raise ValueError(f"{option} gives no split that has both training and held-out rows")
    return np.stack(masks)


def _times_listed(
    split: tuple[ArrayLike, ArrayLike], n_rows: int
) -> list[Int[np.ndarray, " rows"]]:
    """How often each row is among the training rows, and among those held out."""
    row = np.arange(n_rows)
    try:
        training, held_out = (row[np.asarray(side)] if np.size(side) else row[:0] for side in split)
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"each split of {spelt('cv')} must be two lists of row numbers below {n_rows}"
        ) from None
    return [np.bincount(side, minlength=n_rows) for side in (training, held_out)]


def group_numbers(groups: Any, n_rows: int) -> Int[np.ndarray, " rows"] | None:
    if groups is None:
        return None
    option = spelt("groups")
    cells = as_cells(option, groups)
    if len(cells.values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {option} has {len(cells.values)}")
    if cells.missing.any():
        raise ValueError(
            f"{option} is missing in {cells.missing.sum():,} of {n_rows:,} rows; "
            "give every row a group"
        )
    return distinct(cells)[1]


def grouped_masks(
    groups: Int[np.ndarray, " rows"], y: Int[np.ndarray, " rows"], n_folds: int, seed: ArrayLike
) -> GivenMasks:
    """Folds that keep each group whole, and are about even in size and classes.

    The groups are shuffled, sorted by their rarest class, by its rows and by their size, and dealt
    to and fro.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError(f"all rows are in one of the {spelt('groups')}, so none can be held out")
    n_folds = min(n_folds, len(sizes))
    lots = np.random.default_rng(np.atleast_1d(seed)).random(len(sizes))
    commonness = np.argsort(np.argsort(np.bincount(y), kind="stable"))[y]
    rarest = np.full(len(sizes), commonness.max())
    np.minimum.at(rarest, group, commonness)
    n_rarest = np.bincount(group, commonness == rarest[group])
    turn = np.argsort(np.lexsort((lots, -sizes, -n_rarest, rarest))) % (2 * n_folds)
    fold = np.minimum(turn, 2 * n_folds - 1 - turn)[group]
    return np.where(fold == np.arange(n_folds)[:, None], HELD_OUT, TRAINED_ON).astype(np.int8)
