"""Weighted means and variances that can be pooled."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.pytree import exportable
from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.precision import real

_CELLS_AT_ONCE = 2**16


@exportable
class Moments(NamedTuple):
    """A summary of some weighted values.

    Attributes:
        weight: Their total weight.
        mean: Their weighted mean.
        scatter: The weighted sum of their squared distances from the mean.
    """

    weight: Float[Array, "*batch"]
    mean: Float[Array, "*batch"]
    scatter: Float[Array, "*batch"]

    @property
    def variance(self) -> Float[Array, "*batch"]:
        """Exactly 0 for a constant, whatever the rounding error."""
        variance = ratio(self.scatter, self.weight)
        rounding_error = (1e-9 * self.mean) ** 2
        return jnp.where(variance > rounding_error, variance, 0)


def moments_by_group(
    x: Float[Array, "rows columns"],
    group: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    n_groups: int,
    summed: Callable[[Array], Array],
) -> Annotated[Moments, "groups columns"]:
    """The moments of each column's finite values.

    `summed` adds across devices.
    """
    n_columns = x.shape[1]
    zeros = jnp.zeros((n_groups, n_columns), real())
    chunk = max(_CELLS_AT_ONCE // n_columns, n_groups)

    def sum_by_group(
        terms: Float[Array, "chunk columns"], group: Int[Array, " chunk"]
    ) -> Float[Array, "groups columns"]:
        if n_groups == 1:
            return terms.sum(0)[None]
        return zeros.at[group].add(terms, **DROP)

    def about(centre: Float[Array, "groups columns"]) -> Annotated[Moments, "groups columns"]:
        def power_sums(
            weight: Float[Array, " chunk"],
            x: Float[Array, "chunk columns"],
            group: Int[Array, " chunk"],
        ) -> Float[Array, "3 groups columns"]:
            weight = jnp.where(jnp.isfinite(x), weight[:, None], 0)
            # An absent row keeps its distance, which is what the gradient in its weight needs.
            distance = jnp.where(jnp.isfinite(x), x, 0) - take(centre, group)
            powers = (weight, weight * distance, weight * distance * distance)
            return jnp.stack([sum_by_group(terms, group) for terms in powers])

        sums = sum_chunks(power_sums, weight, x, group, chunk=chunk)
        total, distances, squares = summed(sums)
        shift = ratio(distances, total)
        scatter = jnp.maximum(squares - shift * distances, 0)
        return Moments(total, centre + shift, scatter)

    # About a rough mean, the second pass loses nothing to cancellation.
    rough_mean = about(zeros).mean
    return about(rough_mean)


def pooled(parts: Annotated[Moments, "parts"]) -> Moments:
    """The moments of all the parts' values together."""
    weight = parts.weight.sum(0)

    # Measured from the heaviest part's mean, a constant's mean stays exact.
    heaviest = parts.weight.argmax(0, keepdims=True)
    centre = jnp.take_along_axis(parts.mean, heaviest, axis=0)[0]
    distances = (parts.weight * (parts.mean - centre)).sum(0)
    mean = centre + ratio(distances, weight)

    scatter = parts.scatter + parts.weight * (parts.mean - mean) ** 2
    return Moments(weight, mean, jnp.where(parts.weight > 0, scatter, 0).sum(0))
