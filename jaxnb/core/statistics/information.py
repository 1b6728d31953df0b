"""Entropy and mutual information, in nats, from weighted counts."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxnb.core.arithmetic import as_floats, ratio
from jaxnb.core.conventions import formula
from jaxnb.kernels.scans import total


def entropy(counts: Real[ArrayLike, " levels *batch"]) -> Float[Array, "*batch"]:
    """H = −Σ p ln p over the first axis, of shares or counts; 0 if they are all 0."""
    counts = as_floats(counts)
    weight = total(counts)
    # n ln(N / n). log1p keeps the precision of a level that has nearly all the weight.
    terms = counts * jnp.log1p(ratio(weight[None] - counts, counts))
    return ratio(terms.sum(0), weight)


@formula
def mutual_information(table: Real[ArrayLike, "levels classes"]) -> Float[Array, ""]:
    """I(X; Y) = Σ p(x, y) ln(p(x, y) / p(x) p(y)), of one table. `vmap` it for several.

    Args:
        table: Shares or counts, with a row for each level of X and a column for each of Y.

    Returns:
        The mutual information in nats; 0 for a table of zeros.

    Example:
        A column that gives away which of two equally likely classes a row has is worth ln 2:

        >>> print(f"{naive_bayes.mutual_information([[2, 0], [0, 2]]):.3f}")
        0.693
    """
    table = as_floats(table)
    if table.ndim != 2:
        raise ValueError(
            f"mutual information needs a table of two variables, not shape {table.shape}"
        )
    weight = table.sum()
    if_independent = table.sum(1, keepdims=True) * ratio(table.sum(0), weight)
    return ratio(deviance(table, if_independent).sum(), weight)


def deviance(
    observed: Float[Array, "*cells"], expected: Float[Array, "*cells"]
) -> Float[Array, "*cells"]:
    """n ln(n / e) − n + e. Over a table, with e from independence, it sums to N · I.

    The last two terms cancel in the sum. They make every cell small and positive, so that float32
    is enough.
    """
    lift = ratio(observed, expected)
    log_lift = jnp.log(jnp.where(lift > 0, lift, 1))
    return expected * jnp.maximum(lift * log_lift - (lift - 1), 0)
