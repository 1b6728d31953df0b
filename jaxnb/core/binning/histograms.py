"""The first two stages of naive Bayes and of the network classifier, which share their programs."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, UInt

from jaxnb.core.binning.layout import Layout, Rows, layout_for
from jaxnb.core.dataset import Dataset, Padded
from jaxnb.core.padded_layout import padded_layout_for
from jaxnb.core.statistics.counts import weighted_counts


class Binned(NamedTuple):
    """A table's cells, and its rows in them. They use no labels or weights, so folds share them."""

    layout: Layout
    rows: Rows


class Histograms(NamedTuple):
    """The counts of some rows, and where they cut the numeric columns.

    Attributes:
        classes: The weight of each class.
        cells: The weight of each class in each cell.
        intervals: The number of each cell's interval in its column. A level is one of its own.
    """

    classes: Float[Array, " classes"]
    cells: Float[Array, "classes cells"]
    intervals: Int[Array, " cells"]


def binned(data: Dataset, *, max_bins: int | None) -> Binned:
    """With no `max_bins`, the numeric columns are Gaussian."""
    layout: Layout
    if isinstance(data, Padded):
        layout = padded_layout_for(data, max_bins)
    else:
        layout = layout_for(data, max_bins)
    return Binned(layout, layout.rows(data.x))


def histograms_of(
    layout: Layout, cells: UInt[Array, "rows columns"], data: Dataset, price: ArrayLike
) -> Histograms:
    """`price` is that of a cut, as in `intervals_of`."""
    classes = data.summed(weighted_counts(data.y, data.weight, data.n_classes))
    counts = data.summed(layout.count(cells, data.y, data.weight, data.n_classes))
    return Histograms(classes, counts, layout.intervals(counts, price))
