"""What a nominal column of many levels gains by chance alone, and so should be charged.

A numeric column offers fewer thresholds than there are rows, so naming one takes at most log2 N
bits. A nominal column offers a choice for each level. It is charged for those beyond log2 N, so
that the charge grows smoothly from 0, and columns of a few levels pay nothing.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxnb.core.arithmetic import ratio


def spare_choices(
    n_levels: Float[Array, "..."], weight: Float[Array, "..."]
) -> Float[Array, "..."]:
    """The choices that are charged for, each of a bit."""
    return jnp.maximum(n_levels - 1 - jnp.log2(jnp.maximum(weight, 1)), 0)


def charge_in_nats(
    expected: Float[Array, "*cells"], charged_share: Float[Array, ""]
) -> Float[Array, ""]:
    """Twice the log-likelihood that a table's parameters gain by chance, as in Akaike's criterion.

    A well-filled cell gains half a nat, and one that expects few rows less.

    Args:
        expected: The counts, if the table's variables were independent.
        charged_share: The number of parameters that are charged for, over the number of cells.
    """
    of_cells = expected * jnp.log1p(ratio(jnp.full_like(expected, 0.5), expected))
    return 2 * charged_share * of_cells.sum()


def charge_for_levels(table: Float[Array, "levels classes"]) -> Float[Array, ""]:
    """What is taken off a nominal column's gain, N · I(X; Y)."""
    of_level = table.sum(1, keepdims=True)
    of_class = table.sum(0)
    n_levels, n_classes = ((one > 0).sum(dtype=table.dtype) for one in (of_level, of_class))
    n_charged = spare_choices(n_levels, of_class.sum()) * (n_classes - 1)
    expected = of_level * ratio(of_class, of_class.sum())
    return charge_in_nats(expected, ratio(n_charged, n_levels * n_classes))
