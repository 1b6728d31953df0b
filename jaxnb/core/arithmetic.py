"""Arithmetic that stays finite at 0 and at the ends of the floats."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Inexact, Num


def as_floats(values: Any) -> Inexact[Array, "..."]:
    """An array of floats; floats keep their precision."""
    values = jnp.asarray(values)
    return values if jnp.issubdtype(values.dtype, jnp.floating) else values.astype(float)


def ratio(above: Num[Array, "..."], below: Num[Array, "..."]) -> Float[Array, "..."]:
    """`above / below`, taking 0 / 0 as 0, with finite gradients."""
    return above / jnp.where(below > 0, below, 1)


def midpoint(lower: Float[Array, "*#shape"], upper: Float[Array, "*#shape"]) -> Float[Array, "..."]:
    """A threshold that separates the two even if they are adjacent floats, huge or infinite."""
    middle = lower / 2 + upper / 2
    return jnp.where((lower <= middle) & (middle < upper), middle, lower)
