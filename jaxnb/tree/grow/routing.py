"""Sending the rows of a batch of nodes down the branches of their splits."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import apart
from jaxnb.kernels.precision import real
from jaxnb.tree.batch import Batch, Chunk
from jaxnb.tree.counting import histograms_of
from jaxnb.tree.criterion import Criterion


class Routes(NamedTuple):
    """The branch that each row takes, and the statistics and number of the rows in each branch.

    An extra, last branch holds the rows that have not been able to answer a split yet.
    """

    branch: Int[Array, " rows"]
    statistics: Float[Array, "slots branches statistics"]
    sizes: Int[Array, "slots branches"]


class _FlatRoutes(NamedTuple):
    """Routes in flat arrays, since XLA does not vectorise a sum that is fused with a reshape."""

    branch: Int[Array, " rows"]
    statistics: Float[Array, "runs width"]
    sizes: Int[Array, " children"]


def route(
    batch: Batch,
    branch_of: Callable[[Array, Array], Array],
    criterion: Criterion,
    weight: Float[Array, " rows"],
    before: Routes,
) -> Routes:
    """Send each row down `branch_of(slot, row)`. Nodes without rows keep the routes of `before`."""
    if batch.sizes.sums_exactly:
        return _route_exactly(batch, branch_of, criterion, weight, before)
    n_slots, n_branches, n_statistics = before.statistics.shape
    n_runs = n_statistics // criterion.width
    zeros = jnp.zeros((n_slots * n_branches * n_runs, criterion.width), real())

    def step(routes: _FlatRoutes, chunk: Chunk) -> _FlatRoutes:
        row = batch.rows(chunk)
        branch = branch_of(chunk.slot, row)
        child = jnp.where(chunk.valid, chunk.slot * n_branches + branch, n_slots * n_branches)
        # Summing each chunk apart keeps rounding errors from building up.
        run, amounts = criterion.terms(chunk.slot, row, take(weight, row))
        sums = zeros.at[child * n_runs + run].add(amounts, **DROP)
        return _FlatRoutes(
            branch=routes.branch.at[row].set(branch.astype(routes.branch.dtype), **DROP),
            statistics=routes.statistics + apart(sums, batch.n_rows),
            sizes=routes.sizes.at[child].add(1, **DROP),
        )

    has_rows = batch.size[:, None] > 0
    start = _FlatRoutes(
        branch=before.branch,
        statistics=jnp.where(has_rows[..., None], 0, before.statistics).reshape(zeros.shape),
        sizes=jnp.where(has_rows, 0, before.sizes).ravel(),
    )
    return Routes(*map(jnp.reshape, batch.stream(step, start), map(jnp.shape, before)))


def with_the_majority(batch: Batch, routes: Routes, majority: Int[Array, " slots"]) -> Routes:
    """Send the rows that wait down their node's `majority` branch. It takes no new sums."""
    waiting = routes.sizes.shape[1] - 1
    rows = batch.labelled(jnp.arange(batch.n_rows, dtype=jnp.int32))
    branch = jnp.where(
        rows.valid & (routes.branch == waiting), take(majority, rows.slot), routes.branch
    )
    is_majority = jnp.arange(waiting + 1) == majority[:, None]
    statistics = routes.statistics + jnp.where(is_majority[..., None], routes.statistics[:, -1:], 0)
    return Routes(branch.astype(routes.branch.dtype), statistics.at[:, -1].set(0), routes.sizes)


def _route_exactly(
    batch: Batch,
    branch_of: Callable[[Array, Array], Array],
    criterion: Criterion,
    weight: Float[Array, " rows"],
    before: Routes,
) -> Routes:
    n_slots, n_branches = before.sizes.shape

    def step(state: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
        branch, sizes = state
        row = batch.rows(chunk)
        taken = branch_of(chunk.slot, row).astype(branch.dtype)
        child = jnp.where(chunk.valid, chunk.slot * n_branches + taken, -1)
        row = jnp.where(chunk.valid, row, -1)
        return branch.at[row].set(taken, **DROP), sizes.at[child].add(1, **DROP)

    def bins_of(_: Array, row: Array) -> list[Array]:
        return [take(branch, row)[:, None]]

    if batch.slot_of_row is None:
        branch, sizes = batch.stream(step, (before.branch, jnp.zeros(before.sizes.size, jnp.int32)))
    else:  # the rows need not be counted, since they are not moved
        rows = batch.labelled(jnp.arange(batch.n_rows, dtype=jnp.int32))
        taken = branch_of(rows.slot, rows.position).astype(before.branch.dtype)
        branch = jnp.where(rows.valid, taken, before.branch)
        sizes = jnp.ones(before.sizes.size, jnp.int32)
    (histogram,) = histograms_of(batch, criterion, weight, bins_of, [(n_branches, 1)])
    statistics = histogram[..., 0].transpose(2, 0, 1)
    has_rows = batch.size[:, None] > 0
    return Routes(
        branch=branch,
        statistics=jnp.where(has_rows[..., None], statistics, before.statistics),
        sizes=jnp.where(has_rows, sizes.reshape(n_slots, n_branches), before.sizes),
    )
