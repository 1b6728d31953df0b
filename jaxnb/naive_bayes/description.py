"""The description length of a subset of columns, in nats, from each column's table of counts."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.arithmetic import as_floats
from jaxnb.core.conventions import formula
from jaxnb.core.statistics.information import entropy, mutual_information


@formula
def column_gain(table: Real[ArrayLike, "levels classes"]) -> Float[Array, ""]:
    """N · I(X; Y): how much likelier a column becomes when it is modelled with the class.

    Args:
        table: The weight of the rows with each level and class. N is its sum.

    Returns:
        The rise in log-likelihood, in nats.

    Example:
        Four rows, each of which saves ln 2:

        >>> print(f"{naive_bayes.column_gain([[2, 0], [0, 2]]):.3f}")
        2.773
    """
    return as_floats(table).sum() * mutual_information(table)


@formula
def ranking(gains: Real[ArrayLike, " columns"]) -> Int[Array, " columns"]:
    """The columns from the largest gain down. For any penalty, the best subset is a prefix of this.

    Args:
        gains: Each column's `column_gain`.

    Returns:
        Column numbers. Columns that tie keep their order.

    Example:
        >>> naive_bayes.ranking([0.5, 2.0, 0.5]).tolist()
        [1, 0, 2]
    """
    return jnp.argsort(-as_floats(gains), stable=True).astype(jnp.int32)


@formula
def description_length(
    tables: Real[ArrayLike, "columns levels classes"],
    kept: Bool[ArrayLike, " columns"],
    penalty: Real[ArrayLike, ""],
) -> Float[Array, ""]:
    """−ln P(columns | classes, θ_S) + λ|S| under MLE, for a subset S of the columns.

    Args:
        tables: The weight of the rows with each level and class, for each column. Pad with zeros
            where a column has fewer levels.
        kept: Whether each column is in S. The others are modelled without the class.
        penalty: λ, what a column in S costs in nats.

    Returns:
        The length in nats.

    Example:
        Without the class, these four values cost 4 ln 2. With it, only the penalty is left:

        >>> tables = [[[2, 0], [0, 2]]]
        >>> print(f"{naive_bayes.description_length(tables, [False], 1.0):.3f}")
        2.773
        >>> print(f"{naive_bayes.description_length(tables, [True], 1.0):.3f}")
        1.000
    """

    def of_column(
        table: Float[Array, "levels classes"], is_kept: Bool[Array, ""]
    ) -> Float[Array, ""]:
        without_class = table.sum() * entropy(table.sum(1))
        return without_class + jnp.where(is_kept, penalty - column_gain(table), 0)

    return jax.vmap(of_column)(as_floats(tables), jnp.asarray(kept)).sum()
