"""The best graph over a few variables, by dynamic programming (Silander and Myllymäki, 2006).

A set of variables is a number, with a bit for each. Every graph has a variable without children.
So the best graph over a set is, for one of its members, the best graph over the others, and that
member with its best parents among them.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import xlogy
from jaxtyping import Bool, Float, Int

from jaxnb.bayesnet.structure.edges import ROUNDING_ERROR
from jaxnb.bayesnet.structure.local_search import StructureSearch
from jaxnb.core.arithmetic import ratio
from jaxnb.kernels.gathers import DROP
from jaxnb.kernels.loops import map_first, sum_chunks
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import as_real, real

MOST_VARIABLES = 10  # each of their 1,024 sets takes a pass over the rows
_ROWS_AT_ONCE = 2**11


def best_graph(search: StructureSearch) -> Bool[Array, "children parents"]:
    """On the rows that are complete. Any variables beyond the first few must be padding."""
    size = min(len(search.rows.n_states), MOST_VARIABLES)
    bit = 1 << jnp.arange(size, dtype=jnp.int32)
    every_set = jnp.arange(2**size, dtype=jnp.int32)
    has = (every_set & bit[:, None]) > 0
    score, parents = _best_parents(_family_scores(search, has), has)
    without = every_set & ~bit[:, None]
    as_last = jnp.where(has, jnp.take_along_axis(score, without, 1), -jnp.inf)

    def with_one_more(_: Array, best: Float[Array, " sets"]) -> Float[Array, " sets"]:
        return (best[without] + as_last).max(0).at[0].set(0)

    best = lax.fori_loop(0, size, with_one_more, jnp.zeros(2**size, real()))
    last = (best[without] + as_last).argmax(0)

    def take_off_last(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        left, edges = state
        child = last[left]
        left = without[child, left]
        return left, edges.at[child, :size].set(has[:, parents[child, left]])

    start = (jnp.int32(2**search.n_variables - 1), jnp.asarray(search.limits.required))
    return lax.fori_loop(0, search.n_variables, take_off_last, start)[1]


def _family_scores(
    search: StructureSearch, has: Bool[Array, "variables sets"]
) -> Float[Array, "variables sets"]:
    """Of each variable, with each set as its parents; −∞ if that is not allowed."""
    size, n_sets = has.shape
    n_states = search.rows.n_states[:size]
    states = search.rows.states[:size]
    is_padding = jnp.arange(size) >= search.n_variables
    weight = search.rows.weight * ((states >= 0) | is_padding[:, None]).all(0)
    n_cells = jnp.where(has, as_real(n_states)[:, None], 1).prod(0)

    def log_likelihood(members: Int[Array, ""]) -> Float[Array, ""]:
        radix = jnp.where(has[:, members], n_states, 1)
        stride = jnp.cumprod(radix.at[-1].set(1)[np.arange(size) - 1]) * has[:, members]

        def count(weight: Float[Array, " chunk"], x: Int[Array, "chunk variables"]) -> Array:
            cell = (x * stride).sum(1, dtype=jnp.int32)
            return jnp.zeros(search.table_size, real()).at[cell].add(weight, **DROP)

        chunk = at_once(_ROWS_AT_ONCE)
        counts = sum_chunks(count, weight, states.T, chunk=chunk, n_used=search.n_rows)
        return xlogy(counts, ratio(counts, counts.sum())).sum()

    of_sets = map_first(log_likelihood, n_sets, 2**search.n_variables)
    family = jnp.arange(n_sets) | (1 << jnp.arange(size))[:, None]
    cost = jnp.log(jnp.maximum(weight.sum(), 2)) / 2 * n_cells * (n_states[:, None] - 1)
    score = of_sets[family] - of_sets - search.penalty * cost - ROUNDING_ERROR * has.sum(0)

    limits = search.limits
    required = jnp.asarray(limits.required)[:size, :size, None]
    forbidden = jnp.asarray(limits.forbidden)[:size, :size, None]
    keeps_limits = ~jnp.where(has, forbidden, required).any(1) & ~has
    fits = (n_cells[family] <= search.table_size) & (has.sum(0) <= limits.max_parents)
    score = jnp.where(keeps_limits & fits, score, -jnp.inf)
    has_no_choice = (has == required).all(1) & ~fits
    return jnp.where(has_no_choice, 0, score).astype(real())


def _best_parents(
    score: Float[Array, "variables sets"], has: Bool[Array, "variables sets"]
) -> tuple[Float[Array, "variables sets"], Int[Array, "variables sets"]]:
    """Each variable's best score with parents from within each set; and those parents."""
    every_set = jnp.arange(has.shape[1], dtype=jnp.int32)

    def or_without(member: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        fewer = jax.tree.map(lambda one: one[:, every_set & ~(1 << member)], best)
        return jax.tree.map(lambda old, new: jnp.where(fewer[0] >= best[0], new, old), best, fewer)

    return lax.fori_loop(0, len(has), or_without, (score, jnp.broadcast_to(every_set, has.shape)))
