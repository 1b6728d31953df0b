"""Learning a network's tables by counting."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.network import (
    Families,
    Network,
    as_states,
    split_tables,
)
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.statistics.counts import count_cells
from jaxnb.core.statistics.dirichlet import check_estimate, pseudo_count, smoothed
from jaxnb.kernels.precision import as_real, real


class Distributions(NamedTuple):
    """The tables' conditional distributions: one for each combination of parents' states.

    Attributes:
        number: Of the one that each cell of the tables belongs to.
        size: How many cells that one has; 0 for padding.
    """

    number: Int[Array, " cells"]
    size: Int[Array, " cells"]

    @classmethod
    def of(cls, graph: Graph) -> "Distributions":
        """In NumPy arrays."""
        n_of_variable = [math.prod(shape[:-1]) for shape in graph.shapes]
        sizes: Any = np.repeat(np.array(graph.n_states, np.int32), n_of_variable)
        number: Any = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return cls(number, sizes[number])

    def estimated(
        self, counts: Float[Array, " cells"], added: Float[ArrayLike, ""]
    ) -> Float[Array, " cells"]:
        """The tables of these counts, with `added` more in every cell. Padding has no counts."""
        totals = jax.ops.segment_sum(counts, self.number, len(counts))
        return smoothed(counts, totals[self.number], self.size, added)


@formula
def fit_tables(
    graph: Graph,
    x: Real[ArrayLike, "rows variables"],
    weight: Real[ArrayLike, " rows"] | None = None,
    estimate: str = "bayes",
    alpha: Real[ArrayLike, ""] = 1.0,
) -> Network:
    """Count, and estimate each distribution as (n + a) / (N + K a) over its K states.

    Each table is counted from the rows that have its variable and all its parents.

    Args:
        graph: The variables and edges. Under `jit` it is static.
        x: State numbers, with −1 for a missing value.
        weight: Of each row; by default 1.
        estimate: "bayes" for a = α, "map" for a = α − 1, or "mle" for a = 0.
        alpha: α, the symmetric Dirichlet prior of each distribution.

    Returns:
        The Network. A distribution with nothing to go on has equal shares.

    Example:
        (2 + 1) / (3 + 2) and (1 + 1) / (3 + 2):

        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.fit_tables(graph, [[0, 0], [0, 1], [1, 1]])
        >>> print(np.asarray(network.tables[0]).round(3))
        [0.6 0.4]
    """
    check_estimate(estimate, alpha)
    x, weight = rows_and_weights(graph, x, weight)
    return _fit_tables(graph, x, weight, pseudo_count(estimate, alpha))


@partial(jax.jit, static_argnames="graph")
@kernel
def _fit_tables(
    graph: Graph,
    x: Int[Array, "rows variables"],
    weight: Float[Array, " rows"],
    added: Float[Array, ""],
) -> Network:
    flat = counted_tables(Families.of(graph), Distributions.of(graph), x, weight, added)
    return Network(split_tables(flat, graph), graph)


def counted_tables(
    families: Families,
    distributions: Distributions,
    x: Int[Array, "rows variables"],
    weight: Float[Array, " rows"],
    added: Float[ArrayLike, ""],
    n_used: Int[ArrayLike, ""] | None = None,
) -> Float[Array, " cells"]:
    """`fit_tables`, with the tables end to end. Rows beyond the first `n_used` have no weight."""
    counts = count_cells(families.cells, len(distributions.size), x, weight, n_used)
    return distributions.estimated(counts, added)


def rows_and_weights(
    graph: Graph, x: Real[ArrayLike, "rows variables"], weight: Real[ArrayLike, " rows"] | None
) -> tuple[Int[Array, "rows variables"], Float[Array, " rows"]]:
    """A caller's rows as state numbers, and their weights, checked against each other."""
    x = as_states(x, graph)
    weight = jnp.ones(len(x), real()) if weight is None else as_real(weight)
    if x.ndim != 2 or weight.shape != x.shape[:1]:
        raise ValueError(
            "x must be a matrix with a weight for each row, "
            f"not shapes {x.shape} and {weight.shape}"
        )
    return x, weight
