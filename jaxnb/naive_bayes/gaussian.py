"""Numeric columns that are normal within each class."""

from typing import Annotated

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxnb.core.arithmetic import ratio
from jaxnb.core.statistics.moments import Moments, pooled
from jaxnb.kernels.precision import as_real

VARIANCE_FLOOR = 1e-6  # of the column's own variance


def means_and_variances(
    moments: Annotated[Moments, "classes columns"], prior_rows: float
) -> tuple[Float[Array, "classes_and_all columns"], Float[Array, "classes_and_all columns"]]:
    """Of each class, and last of all rows.

    A class's variance is estimated as if it had `prior_rows` more rows, which vary as rows do
    within all classes together. A class without values, or of a constant column, is like all rows.
    """
    overall = pooled(moments)
    varies = overall.variance > 0
    overall_variance = jnp.where(varies, overall.variance, 1)

    own_variance = moments.variance
    within_classes = ratio((moments.weight * own_variance).sum(0), overall.weight)
    own_variance += ratio(as_real(prior_rows), moments.weight + prior_rows) * (
        within_classes - own_variance
    )
    own_variance = jnp.maximum(own_variance, VARIANCE_FLOOR * overall_variance)

    has_own = (moments.weight > 0) & varies
    mean = jnp.where(has_own, moments.mean, overall.mean)
    variance = jnp.where(has_own, own_variance, overall_variance)
    return jnp.vstack([mean, overall.mean]), jnp.vstack([variance, overall_variance])


def gaussian_gain(moments: Annotated[Moments, "classes columns"]) -> Float[Array, " columns"]:
    """The rise in log-likelihood from a normal curve for each class, without any prior."""
    _, variances = means_and_variances(moments, prior_rows=0.0)
    variance = variances[:-1]
    log_narrowing = jnp.log(variances[-1] / variance)
    twice_the_gain = moments.weight * (log_narrowing + 1) - moments.scatter / variance
    has_own = (moments.weight > 0) & (pooled(moments).variance > 0)
    return jnp.maximum(jnp.where(has_own, twice_the_gain, 0).sum(0) / 2, 0)
