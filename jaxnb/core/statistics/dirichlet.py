"""Estimates of a distribution over levels, from counts and a symmetric Dirichlet(α) prior."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxnb.core.options.checks import check_choice, check_number
from jaxnb.core.options.spelling import spelt

_ESTIMATES = ("bayes", "map", "mle")
_STIRLING_FROM = 16


def check_estimate(estimate: str, alpha: ArrayLike) -> None:
    """Refuse an unknown estimate, or a prior that it cannot use. A traced `alpha` passes."""
    check_choice("estimate", estimate, _ESTIMATES)
    check_number("alpha", alpha)
    if estimate != "map" or isinstance(alpha, jax.core.Tracer):
        return
    if np.any(np.asarray(alpha) < 1):
        raise ValueError(
            f"{spelt('estimate', 'map')} needs {spelt('alpha')} of at least 1, not {alpha}: "
            "below that, the posterior density is unbounded where a count is zero, "
            f"and has no mode; use {spelt('estimate', 'bayes')}"
        )


def pseudo_count(estimate: str, alpha: Any) -> Any:
    """What the prior adds to each count: 0 for MLE, α − 1 for MAP, and α for "bayes"."""
    added = {"mle": 0.0, "map": alpha - 1.0, "bayes": alpha + 0.0}[estimate]
    return added * (added >= 0)


def smoothed(
    counts: Float[Array, "*cells"],
    weight: Float[Array, "#*cells"],
    n_levels: Real[ArrayLike, "#*cells"],
    added: Float[ArrayLike, ""],
) -> Float[Array, "*cells"]:
    """(n + added) / (N + K · added); equal shares where there is nothing to go on."""
    denominator = weight + n_levels * added
    shares = (counts + added) / jnp.where(denominator > 0, denominator, 1)
    equal_shares = 1 / jnp.maximum(n_levels, 1)
    return jnp.where(denominator > 0, shares, equal_shares)


def log_probability(p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """ln p, with a finite gradient at p = 0."""
    positive = jnp.where(p > 0, p, 1)
    return jnp.where(p > 0, jnp.log(positive), -jnp.inf)


def evidence_remainder(
    count: Float[Array, "*cells"], prior: Real[ArrayLike, "#*cells"]
) -> Float[Array, "*cells"]:
    """ln Γ(n + α) − ln Γ(α) − (n ln n − n).

    A marginal likelihood is a sum of such log-gammas. The part left out sums to the maximum
    likelihood, and is too large for float32 to take differences of.
    """
    prior = jnp.maximum(prior, 1e-10)

    few = jnp.minimum(count, _STIRLING_FROM)
    exact = gammaln(few + prior) - few * jnp.log(jnp.where(few > 0, few, 1)) + few

    many = jnp.maximum(count, _STIRLING_FROM)
    stirling = many * jnp.log1p(prior / many) + (prior - 0.5) * jnp.log(many + prior) - prior
    stirling += math.log(2 * math.pi) / 2 + 1 / (12 * (many + prior))

    remainder = jnp.where(count < _STIRLING_FROM, exact, stirling) - gammaln(prior)
    return jnp.where(count > 0, remainder, 0)
