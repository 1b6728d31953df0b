"""From ln P(y, x) to P(y | x)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def or_the_prior(
    scores: Float[Array, "classes rows"], log_prior: Float[Array, " classes"]
) -> Float[Array, "classes rows"]:
    """The scores to normalise. A row that MLE makes impossible in every class gets the prior."""
    is_possible = scores.max(0, keepdims=True) > -jnp.inf
    return jnp.where(is_possible, scores, log_prior[:, None])
