"""Learning a network's edges by description length.

The score is log-likelihood − penalty · ½ ln N · free parameters, and an edge's *score gain* is what
it adds to that. An edge is scored on the rows that have both its ends and the child's other
parents, so missing values need no imputing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.learning import rows_and_weights
from jaxnb.bayesnet.structure.edges import Observations
from jaxnb.bayesnet.structure.local_search import (
    METHODS,
    SEARCH,
    StructureSearch,
    in_own_order,
    resampled,
)
from jaxnb.bayesnet.structure.moves import Constraints
from jaxnb.bayesnet.structure.optimum import MOST_VARIABLES, best_graph
from jaxnb.bayesnet.structure.spanning import PAIR_GAINS, Variables, spanning_tree
from jaxnb.core.conventions import formula
from jaxnb.core.dataset import Dataset
from jaxnb.core.host import ABSENT
from jaxnb.core.options.checks import check_choice, check_integer, check_number
from jaxnb.core.solver import solve
from jaxnb.kernels.precision import real

LARGEST_TABLE = 2**13


@formula
def hill_climb(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 1.0,
    required: Sequence[Sequence[int]] = (),
    forbidden: Sequence[Sequence[int]] = (),
    max_parents: int | None = None,
) -> Bool[Array, "parents children"]:
    """Add, remove or reverse the edge that raises the score most, until none does.

    The score is log-likelihood − penalty · ½ ln N · free parameters. No edge is added that makes a
    table of over 8,192 cells. `x`, `weight` and `penalty` may be traced.

    It crosses plateaus of equivalent graphs, and the order of the variables does not matter. With
    up to ten of them and complete rows, it finds the best graph of all.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        weight: Of each row; by default 1.
        penalty: The factor on the cost of the parameters; 1 is BIC.
        required: Pairs (parent, child) that the search starts from, and keeps.
        forbidden: Pairs (parent, child) that it never adds.
        max_parents: It gives no variable more parents than this; None sets no limit.

    Returns:
        Whether there is an edge, for each parent and child.

    Example:
        Variable 1 copies variable 0, and variable 2 is independent of both:

        >>> x = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
        >>> edges = bayesnet.hill_climb(x, (2, 2, 2), forbidden=[(1, 0)])
        >>> np.argwhere(edges).tolist()
        [[0, 1]]
    """
    limits = (required, forbidden, max_parents)
    return best_edges(_search_for("hill-climb", x, n_states, weight, penalty, *limits)).T


@formula
def tabu_search(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 1.0,
    required: Sequence[Sequence[int]] = (),
    forbidden: Sequence[Sequence[int]] = (),
    max_parents: int | None = None,
) -> Bool[Array, "parents children"]:
    """`hill_climb`, which then goes on past the local optimum, and keeps the best graph it meets.

    A pair of variables that a move has changed is left alone for the next 20 moves. Three times
    the penalty drops and then rises for a while, so that the search passes through other graphs.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        weight: Of each row; by default 1.
        penalty: The factor on the cost of the parameters; 1 is BIC.
        required: Pairs (parent, child) that the search starts from, and keeps.
        forbidden: Pairs (parent, child) that it never adds.
        max_parents: It gives no variable more parents than this; None sets no limit.

    Returns:
        Whether there is an edge, for each parent and child.

    Example:
        >>> x = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
        >>> np.argwhere(bayesnet.tabu_search(x, (2, 2, 2), forbidden=[(1, 0)])).tolist()
        [[0, 1]]
    """
    limits = (required, forbidden, max_parents)
    return best_edges(_search_for("tabu", x, n_states, weight, penalty, *limits)).T


@formula
def bootstrap_edges(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    key: Array,
    n_resamples: int = 100,
    method: str = "hill-climb",
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 1.0,
    required: Sequence[Sequence[int]] = (),
    forbidden: Sequence[Sequence[int]] = (),
    max_parents: int | None = None,
) -> Float[Array, "parents children"]:
    """Search for edges in resamples of the rows, under `vmap`. A resample is a vector of weights.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        key: The random key to resample with.
        n_resamples: How many. It is static.
        method: "hill-climb" or "tabu".
        weight: Of each row; by default 1.
        penalty: The factor on the cost of the parameters; 1 is BIC.
        required: Pairs (parent, child) that the search starts from, and keeps.
        forbidden: Pairs (parent, child) that it never adds.
        max_parents: It gives no variable more parents than this; None sets no limit.

    Returns:
        The share of the resamples that have each edge. Add its transpose to ignore directions.

    Example:
        >>> x = [[0, 0], [1, 1]] * 20
        >>> shares = bayesnet.bootstrap_edges(x, (2, 2), key, n_resamples=5)
        >>> float(shares[0, 1] + shares[1, 0])
        1.0
    """
    check_choice("method", method, METHODS)
    check_integer("n_resamples", n_resamples, 1)
    search = _search_for(method, x, n_states, weight, penalty, required, forbidden, max_parents)

    def on_a_resample(number: Int[Array, ""]) -> Bool[Array, "children parents"]:
        return best_edges(resampled(search, key, number))

    found = jax.vmap(on_a_resample)(jnp.arange(n_resamples))
    return found.mean(0, real()).T


@formula
def chow_liu(
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None = None,
    penalty: Real[ArrayLike, ""] = 0.0,
) -> Bool[Array, "parents children"]:
    """The likeliest tree: the spanning tree with the largest Σ N · I(X_i; X_j).

    It is rooted at variable 0. An edge that does not raise the score is dropped, which leaves a
    forest. `x`, `weight` and `penalty` may be traced.

    Args:
        x: State numbers, with −1 for a missing value.
        n_states: How many states each variable has.
        weight: Of each row; by default 1.
        penalty: The factor on ½ ln N for each free parameter that an edge adds.

    Returns:
        Whether there is an edge, for each parent and child.

    Example:
        Variable 1 copies variable 0, and variable 2 is independent of both:

        >>> x = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
        >>> np.argwhere(bayesnet.chow_liu(x, (2, 2, 2))).tolist()
        [[0, 1]]
    """
    check_number("penalty", penalty)
    rows = _checked_rows(Graph.from_edges(n_states, ()), x, weight)
    levels = tuple(n_states)
    one_class = Dataset(ABSENT, jnp.zeros_like(rows.states[0]), rows.weight, 1, levels)
    variables = Variables(rows.states, rows.n_states, one_class, max(levels), is_charged=None)
    pairs = solve(PAIR_GAINS, variables)
    tree = spanning_tree(pairs, penalty)
    return tree.parent == jnp.arange(len(n_states))[:, None]


def best_edges(search: StructureSearch) -> Bool[Array, "children parents"]:
    """Of a search without padding."""
    search, place = jax.jit(prepared)(search)
    return solve(SEARCH, search)[place][:, place]


def prepared(search: StructureSearch) -> tuple[StructureSearch, Int[Array, " variables"]]:
    """`in_own_order`. If the variables are few, the search starts from the best graph of all."""
    search, place = in_own_order(lax.stop_gradient(search))
    are_few = jnp.asarray(search.n_variables) <= MOST_VARIABLES
    start = lax.cond(are_few, best_graph, lambda search: search.start, search)
    return replace(search, start=start), place


def table_size_for(n_states: Sequence[int]) -> int:
    """The most cells that hill climbing lets a table have."""
    return min(math.prod(n_states), LARGEST_TABLE)


def _search_for(
    method: str,
    x: Real[ArrayLike, "rows variables"],
    n_states: Sequence[int],
    weight: Real[ArrayLike, " rows"] | None,
    penalty: Real[ArrayLike, ""],
    required: Sequence[Sequence[int]],
    forbidden: Sequence[Sequence[int]],
    max_parents: int | None,
) -> StructureSearch:
    check_number("penalty", penalty)
    limits = Constraints.checked(len(n_states), required, forbidden, max_parents)
    rows = _checked_rows(Graph.from_edges(n_states, required), x, weight)
    sizes = (len(n_states), len(rows.weight), limits.required, table_size_for(n_states))
    return StructureSearch(rows, penalty, limits, METHODS[method], *sizes)


def _checked_rows(
    graph: Graph, x: Real[ArrayLike, "rows variables"], weight: Real[ArrayLike, " rows"] | None
) -> Observations:
    x, weight = rows_and_weights(graph, x, weight)
    return Observations(x.T, weight, jnp.array(graph.n_states, jnp.int32))
