"""Which values lie so far from a column's others that they should not set its scale."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.statistics.moments import Moments
from jaxnb.core.statistics.sample import sample_rows
from jaxnb.kernels.gathers import select_columns, take
from jaxnb.kernels.sorting import sort_columns

_ROWS_SAMPLED = 2**9
_USUAL_DISTANCES = 20  # in a normal column, 13 standard deviations
_DEVIATIONS = 30  # for a chunk of too few rows to have a usual distance
_LEAST_ROWS = 10


class Fences(NamedTuple):
    """A value is an outlier if it is further than `reach` from the `centre`. NaN is no fence."""

    centre: Float[Array, " columns"]
    reach: Float[Array, " columns"]

    def within(self, values: Float[Array, "*rows columns"]) -> Float[Array, "*rows columns"]:
        """With the outliers missing."""
        return jnp.where(jnp.abs(values - self.centre) > self.reach, jnp.nan, values)


def fences_of(
    data: Dataset, columns: Int[np.ndarray, " columns"], earlier: Annotated[Moments, "columns"]
) -> Fences:
    """Around the median, by the median distance from it of the values that differ from it.

    Unlike the quartiles, that has a size in a column that is mostly 0.
    """
    x, weight = lax.stop_gradient((select_columns(data.x, columns), data.weight))
    sample = sample_rows(x, weight, _ROWS_SAMPLED, data.sharding)
    median = _median(sample)
    distance = jnp.abs(sample - median)
    reach = _USUAL_DISTANCES * _median(jnp.where(distance > 0, distance, jnp.nan))

    earlier = lax.stop_gradient(earlier)
    is_known = (earlier.weight >= _LEAST_ROWS) & (earlier.variance > 0)
    of_earlier = jnp.where(is_known, _DEVIATIONS * jnp.sqrt(earlier.variance), jnp.nan)
    has_enough = data.summed((weight > 0).sum()) >= _LEAST_ROWS
    return Fences(
        jnp.where(has_enough, median, earlier.mean), jnp.where(has_enough, reach, of_earlier)
    )


def _median(values: Float[Array, "rows columns"]) -> Float[Array, " columns"]:
    """The lower one, of the values that are not missing."""
    middle = jnp.maximum((~jnp.isnan(values)).sum(0) - 1, 0) // 2
    return take(sort_columns(values), middle, jnp.arange(values.shape[1]))
