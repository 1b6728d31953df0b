"""What the users' weights mean. The core takes every weight for a number of copies.

*Counts* are copies already. *Relative* weights, such as a survey's, matter only by their ratios,
and are scaled to a mean of 1.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped, UInt64

from jaxnb.core.host import HostDataset, as_jax
from jaxnb.runtime.devices import Devices
from jaxnb.table.targets import checked_weights, class_factors, encode_weights

COUNTS = "counts"
RELATIVE = "relative"
AUTO = "auto"

_ONE_HOST = Devices(None)
_SHARE_ON_OPPOSITES = 0.2  # of a frequency table's weight, at least
_MOST_PIECES = 30_000  # of a frequency table; more would take longer, and hardly change the folds
_PIECES_OF_A_CELL = 8  # on average, in a frequency table of very many cells
_USUAL_FOLDS = 10

Weights = Float[np.ndarray, " rows"]


class Weighing(NamedTuple):
    """The kind of the weights, and the factor that made copies of them. Later chunks keep both."""

    kind: str = COUNTS
    scale: float = 1.0


class Weighed(NamedTuple):
    """Rows whose weights are copies. None is absent, and a large count is cut into several rows.

    Attributes:
        source: The user's row that each one comes from.
        is_aggregated: Whether each copy stands for a row of its own, as in a frequency table.
    """

    host: HostDataset
    source: Int[np.ndarray, " pieces"] | slice
    weighing: Weighing
    is_aggregated: bool


def weighed(
    host: HostDataset,
    classes: Shaped[np.ndarray, " classes"],
    sample_weight: Any,
    class_weight: Any = None,
    kind: str = AUTO,
    devices: Devices = _ONE_HOST,
    earlier: Weighing | None = None,
    targets: Float[np.ndarray, " rows"] | None = None,
) -> Weighed:
    """`host` is unweighted. Class weights shift weight between the classes, and keep its total."""
    has_weights = sample_weight is not None or class_weight is not None
    if not any(devices.from_each_host(has_weights)) and (earlier or Weighing()).scale == 1:
        unweighted = Weighing(COUNTS if kind == AUTO else kind)
        return Weighed(host, slice(None), earlier or unweighted, is_aggregated=True)
    given = checked_weights(sample_weight, len(host.y))
    kind = earlier.kind if earlier else kind
    can_count = kind == COUNTS or (kind == AUTO and all(devices.from_each_host(_are_whole(given))))
    labelled = host if targets is None else replace(host, y=as_jax(np.unique_inverse(targets)[1]))
    is_aggregated = can_count and all(devices.from_each_host(_is_aggregated(labelled, given)))
    if kind == AUTO:
        has_a_one = any(devices.from_each_host(bool((given == 1).any())))
        kind = COUNTS if can_count and (is_aggregated or has_a_one) else RELATIVE

    totals = devices.total(np.bincount(host.y, given, host.n_classes))
    factors = class_factors(class_weight, classes, totals) if len(classes) else np.ones(1)
    given = np.where(factors[host.y] > 0, given, 0)
    total, n_rows = devices.total([given.sum(), np.count_nonzero(given)])
    if not total:
        raise ValueError("every weight is zero, which leaves no row to learn from")
    n_copies = total if kind == COUNTS else n_rows
    weighing = earlier or Weighing(kind, float(n_copies / (totals * factors).sum()))

    # A fold holds out whole rows. Without one cell of a frequency table, a model would learn only
    # its opposite; so the cells are cut up, and the folds deal out their copies.
    n_pieces = max(_MOST_PIECES, _PIECES_OF_A_CELL * n_rows) if is_aggregated else _USUAL_FOLDS
    source, weight = _in_pieces(given, max(1, total / n_pieces) if kind == COUNTS else np.inf)
    x = host.x if isinstance(source, slice) else host.x[source]
    y = host.y[source]
    weight = _as_float32(weight * factors[y] * weighing.scale)
    host = replace(host, x=as_jax(x), y=as_jax(y), weight=as_jax(weight))
    return Weighed(host, source, weighing, is_aggregated)


def weighed_states(
    x: Int[np.ndarray, "rows variables"], sample_weight: Any, kind: str
) -> tuple[Weights, str]:
    """The copies of each row of a network's table, and the kind of its weights.

    Without a label, a table of distinct rows is a frequency table.
    """
    given = checked_weights(sample_weight, len(x))
    if kind == AUTO:
        rows = x[given > 0]
        has_counts = _are_whole(given) and ((given == 1).any() or _are_distinct(_hashes(rows)))
        kind = COUNTS if has_counts else RELATIVE
    scale = 1 if kind == COUNTS else np.count_nonzero(given) / given.sum()
    return _as_float32(given * scale), kind


def _are_whole(weight: Weights) -> bool:
    return bool((weight == np.rint(weight)).all())


def _is_aggregated(host: HostDataset, weight: Weights) -> bool:
    """Whether the rows are the cells of a frequency table.

    No two are equal. And much of the weight lies on rows that differ only in their label, or else
    the rows cover most combinations of the columns' values.
    """
    is_present = weight > 0
    if not isinstance(host.x, np.ndarray) or weight.max() <= 1:
        return False
    x = host.x[is_present]
    cells = _hashes(x)
    if not _are_distinct(cells + host.y[is_present].astype(np.uint64)):
        return False
    _, cell, n_labels = np.unique(cells, return_inverse=True, return_counts=True)
    if np.average(n_labels[cell] > 1, weights=weight[is_present]) >= _SHARE_ON_OPPOSITES:
        return True
    n_combinations = 1
    for column, n_levels in zip(x.T, host.n_levels, strict=True):
        n_values = len(np.unique(column))
        n_combinations *= n_values
        is_a_measurement = not n_levels and 2 * n_values > len(x)
        if is_a_measurement or n_combinations > 2 * len(n_labels):
            return False
    return True


def _hashes(x: Shaped[np.ndarray, "rows columns"]) -> UInt64[np.ndarray, " rows"]:
    """A number for each row of 32-bit values. Rows that differ all but surely differ in it."""
    factors: Any = np.random.default_rng(0).integers(2**64, size=x.shape[1:], dtype=np.uint64) | 1
    hashes = np.zeros(len(x), np.uint64)
    for column, factor in enumerate(factors):
        hashes += x[:, column].view(np.uint32) * factor
    return hashes


def _are_distinct(hashes: UInt64[np.ndarray, " rows"]) -> bool:
    return len(np.unique(hashes)) == len(hashes)


def _in_pieces(
    weight: Weights, least: float
) -> tuple[Int[np.ndarray, " pieces"] | slice, Float[np.ndarray, " pieces"]]:
    """Each piece's row, and its weight: about `least`, or a whole row's. Counts stay whole."""
    n_pieces = np.maximum(weight // least, weight > 0).astype(int)
    if (n_pieces == 1).all():
        return slice(None), weight
    source = np.repeat(np.arange(len(weight)), n_pieces)
    number = np.arange(len(source)) - (np.cumsum(n_pieces) - n_pieces)[source]
    whole = weight[source]
    size = n_pieces[source]
    end = np.where(number + 1 == size, whole, (number + 1) * whole // size)
    return source, end - number * whole // size


def _as_float32(weight: Weights) -> Weights:
    """A weight that is too light for float32 stays present."""
    least = np.where(weight > 0, np.finfo(np.float32).tiny, 0)
    return encode_weights(np.maximum(weight, least), len(weight))
