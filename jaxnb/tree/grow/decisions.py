"""The best split of each open node in a batch, and the branch that each row takes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.dataset import NO_COLUMN
from jaxnb.kernels.gathers import take
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import first_best, small_cumsum
from jaxnb.tree.batch import Batch
from jaxnb.tree.criterion import Target, tolerance_for
from jaxnb.tree.grow.job import Job
from jaxnb.tree.grow.routing import Routes, route, with_the_majority
from jaxnb.tree.model import Splits, with_a_branch_per_level
from jaxnb.tree.predict import first_answer
from jaxnb.tree.splitters import add_best_splits
from jaxnb.tree.splitters.histograms import Parents, Siblings
from jaxnb.tree.splitters.lookahead import with_best_subtrees
from jaxnb.tree.splitters.lookahead.cost import DEPTHS
from jaxnb.tree.splitters.search import SplitSearch, no_splits
from jaxnb.tree.splitters.subsets import best_of_two_sides, branch_per_level
from jaxnb.tree.splitters.surrogates import surrogate_search, with_true_branches


class SplitDecision(NamedTuple):
    """Whether each node of a batch is split, and into which children. A leaf has none.

    Attributes:
        branch_weight: Of the rows that can answer the primary split.
        is_cut_short: Whether it would have been split if the node table were not full.
    """

    n_children: Int[Array, " slots"]
    first_child: Int[Array, " slots"]
    majority: Int[Array, " slots"]
    gain: Float[Array, " slots"]
    branch_weight: Float[Array, "slots branches"]
    is_cut_short: Bool[Array, " slots"]


class Routed(NamedTuple):
    """The splits of a batch so far, and where they send its rows."""

    splits: Packed[Splits]
    routes: Routes


def decide_splits(
    job: Job,
    search: SplitSearch,
    n_nodes: Int[Array, ""],
    branch: Int[Array, " rows"],
    depth: Int[Array, " slots"],
    siblings: Siblings | None,
) -> tuple[Routed, SplitDecision, Parents | None]:
    """Find the primary splits and route the rows that can answer; then surrogates, for the rest.

    Children are numbered from `n_nodes` on.
    """
    limits = job.limits
    n_slots = search.n_slots
    splits = no_splits((n_slots, limits.n_splits), job.data.n_levels, limits.asks_if_missing)
    splits, parents = _primary_splits(job, search, splits, depth, siblings)

    batch = search.batch.only(splits.unpack().column[:, 0] != NO_COLUMN)
    waiting = jnp.full(n_slots, limits.n_branches, jnp.int32)
    routes = _no_routes(branch, n_slots, limits.n_branches + 1, job.target)
    routes = _routed(job, batch, splits.unpack(), 1, waiting, routes)
    decision = _decide(job, search, n_nodes, Routed(splits, routes))

    if limits.n_splits == 1 and batch.slot_of_row is not None:
        return (
            Routed(splits, with_the_majority(batch, routes, decision.majority)),
            decision,
            parents,
        )
    if limits.n_splits > 1:
        for_surrogates = _for_surrogates(job, search, Routed(splits, routes), decision)
        splits, _ = add_best_splits(for_surrogates, job.columns, splits)
        splits = pack(with_true_branches(search, splits.unpack(), decision.branch_weight), 2)
    batch = search.batch.only((decision.n_children > 0) & (routes.sizes[:, -1] > 0))
    routes = _routed(job, batch, splits.unpack(), limits.n_splits, decision.majority, routes)
    return Routed(splits, routes), decision, parents


def primary_search(
    job: Job,
    batch: Batch,
    number: Int[Array, " slots"],
    statistics: Float[Array, "slots statistics"],
    impurity: Float[Array, " slots"],
    is_active: Bool[Array, " slots"],
) -> SplitSearch:
    target = job.target
    for_scoring = target.for_scoring()
    draw = job.limits.draw
    weight = target.weight(statistics.T)
    is_wanted = is_active & target.is_impure(statistics.T)
    return SplitSearch(
        data=job.data,
        batch=batch.only(is_wanted),
        criterion=for_scoring,
        best_subset=branch_per_level if job.limits.n_branches > 2 else best_of_two_sides,
        statistics=statistics[:, : for_scoring.n_statistics],
        tolerance=tolerance_for(weight * impurity, weight),
        least=jnp.where(is_wanted, -jnp.inf, jnp.inf).astype(real()),
        first_rank=0,
        n_wanted=1,
        asks_if_missing=job.limits.asks_if_missing,
        directions=job.limits.directions,
        places=None if draw is None else draw.places(job.data, number),
        round_size=None if draw is None else draw.n_columns,
        charges_choices=job.limits.charges_choices,
    )


def _primary_splits(
    job: Job,
    search: SplitSearch,
    splits: Packed[Splits],
    depth: Int[Array, " slots"],
    siblings: Siblings | None,
) -> tuple[Packed[Splits], Parents | None]:
    limits = job.limits
    if not limits.looks_ahead:
        return add_best_splits(search, job.columns, splits, siblings)
    if limits.is_greedy:
        splits, _ = add_best_splits(search.only(depth >= DEPTHS), job.columns, splits)
    assert job.columns.coded is not None
    near_root = search.only(depth < DEPTHS)
    return with_best_subtrees(near_root, job.columns.coded, limits.max_depth, depth, splits), None


def _for_surrogates(
    job: Job, primary: SplitSearch, found: Routed, decision: SplitDecision
) -> SplitSearch:
    """Surrogates are sought only for the splits that some row may be unable to answer."""
    splits = found.splits.unpack()
    column = jnp.maximum(splits.column[:, 0], 0)
    may_not_answer = take(job.limits.may_be_missing, column)
    if splits.seen_levels is not None:
        n_seen = lax.population_count(splits.seen_levels[:, 0]).sum(1, dtype=jnp.int32)
        may_not_answer |= n_seen < take(job.data.extent.n_levels, column)
    is_wanted = (decision.n_children > 0) & may_not_answer
    n_wanted: ArrayLike = job.limits.n_splits - 1
    if not primary.batch.sizes.is_fixed:  # so that a batch which needs none skips the search
        n_wanted = jnp.where(is_wanted.any(), n_wanted, 0).astype(jnp.int32)
    is_nominal = splits.nominal[:, 0]
    branch = found.routes.branch
    return surrogate_search(
        primary, is_nominal, branch, decision.branch_weight, is_wanted, n_wanted
    )


def _no_routes(
    branch: Int[Array, " rows"], n_slots: int, n_branches: int, target: Target
) -> Routes:
    statistics = jnp.zeros((n_slots, n_branches, target.n_statistics), real())
    return Routes(branch, statistics, jnp.zeros((n_slots, n_branches), jnp.int32))


def _routed(
    job: Job,
    batch: Batch,
    splits: Splits,
    n_splits: Any,
    otherwise: Int[Array, " slots"],
    before: Routes,
) -> Routes:
    if job.limits.n_branches > 2:
        splits = with_a_branch_per_level(splits, job.limits.n_branches)

    def branch_of(slot: Array, row: Array) -> Array:
        return first_answer(splits, n_splits, slot, job.data.x, row, take(otherwise, slot))

    return route(batch, branch_of, job.target, job.data.weight, before)


def _decide(job: Job, search: SplitSearch, n_nodes: Int[Array, ""], found: Routed) -> SplitDecision:
    """Test each primary split on the rows that answered it, and number the children."""
    target = job.target
    limits = job.limits
    answers = job.data.summed(found.routes.statistics[:, :-1])
    branch_weight = target.weight(jnp.moveaxis(answers, -1, 0))
    answered = branch_weight.sum(1)
    score = jnp.maximum(found.splits.unpack().score[:, 0], 0)
    gain = target.gain(score, branch_weight.T)

    n_wanted = (branch_weight > 0).sum(1, dtype=jnp.int32)
    passes = (n_wanted > 1) & (gain >= limits.min_gain - search.tolerance)
    passes &= target.is_impure(job.data.summed(found.routes.statistics.sum(1)).T)
    if limits.significance is not None:
        passes &= jax.vmap(target.p_value)(answers) < limits.significance
    n_wanted = jnp.where(passes, n_wanted, 0)
    first_child = n_nodes + small_cumsum(n_wanted) - n_wanted
    fits = first_child + n_wanted <= limits.capacity
    return SplitDecision(
        n_children=jnp.where(fits, n_wanted, 0),
        first_child=first_child,
        majority=first_best(branch_weight.T, tolerance_for(answered, answered)),
        gain=gain,
        branch_weight=branch_weight,
        is_cut_short=passes & ~fits,
    )
