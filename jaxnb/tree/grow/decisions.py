"""What becomes of a batch of nodes: their splits, where the rows go, and whether they stand."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.dataset import NO_COLUMN, extent_of
from jaxnb.kernels.gathers import take
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import first_best, small_cumsum
from jaxnb.tree.batch import Batch, Routes, route
from jaxnb.tree.criterion import Target, tolerance_for
from jaxnb.tree.grow.job import Job
from jaxnb.tree.model import Splits, with_a_branch_per_level
from jaxnb.tree.predict import first_answer
from jaxnb.tree.splitters import add_best_splits
from jaxnb.tree.splitters.histograms import Family, Parents
from jaxnb.tree.splitters.lookahead import with_best_subtrees
from jaxnb.tree.splitters.lookahead.cost import DEPTHS
from jaxnb.tree.splitters.search import Search, no_splits
from jaxnb.tree.splitters.subsets import best_of_two_sides, branch_per_level
from jaxnb.tree.splitters.surrogates import either, surrogate_search, with_true_branches


class Fork(NamedTuple):
    """What becomes of a node from the queue. One that stays a leaf has no children.

    Attributes:
        branch_weight: Of the rows that can answer the primary split.
        is_cut_short: Whether it would have been split if there had been room.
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


def forks_of(
    job: Job,
    search: Search,
    n_nodes: Int[Array, ""],
    branch: Int[Array, " rows"],
    depth: Int[Array, " slots"],
    family: Family | None,
) -> tuple[Routed, Fork, Parents | None]:
    """Run the primary search and that for surrogates. Children are numbered from `n_nodes` on."""
    limits = job.limits
    n_slots = search.n_slots
    nothing = Routed(
        splits=no_splits((n_slots, limits.n_splits), job.data.n_levels, limits.asks_if_missing),
        routes=_no_routes(branch, n_slots, limits.n_branches + 1, job.target),
    )
    decide = partial(_decide, job, search, n_nodes)
    is_plain = limits.n_branches == 2 and not (limits.asks_if_missing or limits.looks_ahead)
    if search.batch.strides.is_shared and is_plain:
        return *_search_in_a_loop(job, search, decide, nothing), None
    return _search_twice(job, search, decide, nothing, depth, family)


def primary_search(
    job: Job,
    batch: Batch,
    number: Int[Array, " slots"],
    statistics: Float[Array, "slots statistics"],
    impurity: Float[Array, " slots"],
    is_active: Bool[Array, " slots"],
) -> Search:
    target = job.target
    draw = job.limits.draw
    weight = target.weight(statistics.T)
    is_wanted = is_active & target.is_impure(statistics.T)
    return Search(
        data=job.data,
        batch=batch.only(is_wanted),
        criterion=target,
        best_subset=branch_per_level if job.limits.n_branches > 2 else best_of_two_sides,
        statistics=statistics,
        tolerance=tolerance_for(weight * impurity, weight),
        least=jnp.where(is_wanted, -jnp.inf, jnp.inf).astype(real()),
        first_rank=0,
        n_wanted=1,
        asks_if_missing=job.limits.asks_if_missing,
        directions=job.limits.directions,
        places=None if draw is None else draw.places(job.data, number),
        round_size=None if draw is None else draw.n_columns,
    )


def _search_twice(
    job: Job,
    primary: Search,
    decide: Callable[[Routed], Fork],
    nothing: Routed,
    depth: Int[Array, " slots"],
    family: Family | None,
) -> tuple[Routed, Fork, Parents | None]:
    """Find the primary splits and route the rows that can answer; then surrogates, for the rest."""
    limits = job.limits
    splits, parents = _primary_splits(job, primary, nothing.splits, depth, family)
    has_split = splits.unpack().column[:, 0] != NO_COLUMN
    waiting = jnp.full(primary.n_slots, limits.n_branches, jnp.int32)
    routes = _routed(
        job, primary.batch.only(has_split), splits.unpack(), 1, waiting, nothing.routes
    )
    fork = decide(Routed(splits, routes))

    is_split = fork.n_children > 0
    if limits.n_splits > 1:
        search = _for_surrogates(job, primary, Routed(splits, routes), fork)
        splits, _ = add_best_splits(search, job.columns, splits)
        splits = pack(with_true_branches(primary, splits.unpack(), fork.branch_weight), 2)
    batch = primary.batch.only(is_split & (routes.sizes[:, -1] > 0))
    routes = _routed(job, batch, splits.unpack(), limits.n_splits, fork.majority, routes)
    return Routed(splits, routes), fork, parents


def _primary_splits(
    job: Job,
    search: Search,
    splits: Packed[Splits],
    depth: Int[Array, " slots"],
    family: Family | None,
) -> tuple[Packed[Splits], Parents | None]:
    limits = job.limits
    if not limits.looks_ahead:
        return add_best_splits(search, job.columns, splits, family)
    if limits.is_greedy:
        splits, _ = add_best_splits(search.only(depth >= DEPTHS), job.columns, splits)
    assert job.columns.coded is not None
    near_root = search.only(depth < DEPTHS)
    return with_best_subtrees(near_root, job.columns.coded, limits.max_depth, depth, splits), None


def _search_in_a_loop(
    job: Job, primary: Search, decide: Callable[[Routed], Fork], nothing: Routed
) -> tuple[Routed, Fork]:
    """`_search_twice` with one copy of the code, which compiles in half the time."""
    limits = job.limits
    n_statistics = job.target.n_statistics

    def one_turn(turn: Array, state: tuple[Routed, Fork]) -> tuple[Routed, Fork]:
        (splits, routes), fork = state
        is_first = turn == 0
        for_surrogates = _for_surrogates(job, primary, Routed(splits, routes), fork, n_statistics)
        search = either(is_first, primary, for_surrogates)
        splits, _ = add_best_splits(search, job.columns, splits)

        batch = search.batch.only(is_first | (routes.sizes[:, -1] > 0))
        n_splits = search.first_rank + search.n_wanted
        otherwise = jnp.where(is_first, limits.n_branches, fork.majority)
        found = Routed(splits, _routed(job, batch, splits.unpack(), n_splits, otherwise, routes))
        return found, jax.tree.map(partial(jnp.where, is_first), decide(found), fork)

    whole = jnp.zeros(primary.n_slots, jnp.int32)
    zero = jnp.zeros(primary.n_slots, real())
    no_fork = Fork(whole, whole, whole, zero, jnp.stack([zero, zero], 1), whole > 0)
    return lax.fori_loop(0, 2, one_turn, (nothing, no_fork))


def _for_surrogates(
    job: Job, primary: Search, found: Routed, fork: Fork, least_counts: int = 0
) -> Search:
    """They are sought only for the splits that some row may be unable to answer."""
    splits = found.splits.unpack()
    column = jnp.maximum(splits.column[:, 0], 0)
    n_seen = lax.population_count(splits.seen_levels[:, 0]).sum(1, dtype=jnp.int32)
    lacks_levels = n_seen < take(extent_of(job.data).n_levels, column)
    is_wanted = (fork.n_children > 0) & (take(job.limits.may_be_missing, column) | lacks_levels)
    n_wanted = jnp.where(is_wanted.any(), job.limits.n_surrogates, 0).astype(jnp.int32)
    is_nominal = splits.nominal[:, 0]
    branch = found.routes.branch
    return surrogate_search(
        primary, is_nominal, branch, fork.branch_weight, is_wanted, n_wanted, least_counts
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


def _decide(job: Job, search: Search, n_nodes: Int[Array, ""], found: Routed) -> Fork:
    """Test each primary split on the rows that answered it, and make room for the children."""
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
    has_room = first_child + n_wanted <= limits.max_nodes
    return Fork(
        n_children=jnp.where(has_room, n_wanted, 0),
        first_child=first_child,
        majority=first_best(branch_weight.T, tolerance_for(answered, answered)),
        gain=gain,
        branch_weight=branch_weight,
        is_cut_short=passes & ~has_room,
    )
