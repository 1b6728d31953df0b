"""Growing a tree: one loop that splits a batch of open nodes at a time, breadth first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import NO_COLUMN, extent_of
from jaxnb.core.schedule import Loop, Progress, Schedule, Shortcut
from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import map_chunks, sum_chunks
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.platform import on_accelerator
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.scans import small_cumsum
from jaxnb.tree.batch import Batch, Order, Routes, child_starts, first_order, partition
from jaxnb.tree.criterion import at_least
from jaxnb.tree.grow.decisions import Fork, forks_of, primary_search
from jaxnb.tree.grow.job import Job, strides_for
from jaxnb.tree.model import Model, Nodes, Splits, with_a_branch_per_level, words_for
from jaxnb.tree.splitters.histograms import Family, Parents, no_parents
from jaxnb.tree.splitters.search import no_splits

_WORK_OF_LOOKING_AHEAD = 2.0**10  # for each value
_WORDS_AT_ONCE = 2**20
_WORDS_OF_A_WIDE_NODE = 24  # for its sets of levels
_WORDS_OF_A_LARGE_TABLE = 2**22
_SHORT_PART = 8  # of the node table


def grow(schedule: Schedule, job: Job) -> Model:
    n_words = job.limits.n_splits * words_for(job.data.n_levels)
    has_wide_nodes = n_words >= _WORDS_OF_A_WIDE_NODE
    is_large = n_words * job.limits.capacity >= _WORDS_OF_A_LARGE_TABLE
    shortcut = Shortcut(_as_short_model, _is_short) if has_wide_nodes and is_large else None
    return schedule.loop(Loop(_plant, _split_batch, _as_model, shortcut), job)


class _Node(NamedTuple):
    """A node, as soon as its parent has been split.

    Attributes:
        start, size: Its range in the order of the rows; on one of several devices, it may be empty.
        has_one_sibling: Whether its parent has two children.
        turn: Its place in the queue, or −1 if it is never to be split.
        centre: What its statistics are measured from, if the target has centres.
    """

    number: Int[Array, "*nodes"]
    parent: Int[Array, "*nodes"]
    depth: Int[Array, "*nodes"]
    start: Int[Array, "*nodes"]
    size: Int[Array, "*nodes"]
    has_one_sibling: Bool[Array, "*nodes"]
    turn: Int[Array, "*nodes"]
    impurity: Float[Array, "*nodes"]
    statistics: Float[Array, "*nodes statistics"]
    centre: Float[Array, "*nodes targets"] | None


class _Outcome(NamedTuple):
    """What the Model keeps of a Fork."""

    n_children: Int[Array, " nodes"]
    first_child: Int[Array, " nodes"]
    majority: Int[Array, " nodes"]
    splits: Splits


class _State(NamedTuple):
    """The tree so far.

    Attributes:
        queue: The open nodes. Those from `head` to `tail` are waiting.
        outcomes: Of the nodes before `head`, by their turn.
        front: The nodes that are split next. It is read at the end of a step, because reading an
            array that the step then writes would make XLA copy it.
        branch: The branch that each row took last.
        least_errors: As a weight.
        settled: The share of the rows that have reached a leaf.
    """

    nodes: Packed[_Node]
    n_nodes: Int[Array, ""]
    queue: Packed[_Node]
    head: Int[Array, ""]
    tail: Int[Array, ""]
    outcomes: Packed[_Outcome]
    front: Packed[_Node]
    order: Order
    branch: Int[Array, " rows"]
    parents: Parents | None
    least_errors: Float[Array, ""]
    overflowed: Bool[Array, ""]
    work: Float[Array, ""]
    settled: Float[Array, ""]

    @property
    def progress(self) -> Progress:
        return Progress(self.head >= self.tail, self.work, self.settled)


def _plant(job: Job) -> _State:
    """The root, with the rows that are present."""
    data, columns, target, limits = job
    strides = strides_for(job)
    is_present = data.weight > 0
    zero = jnp.zeros(1, jnp.int32)
    of_root = target.recentred(data.summed(_statistics_of_all(job))[None, None])
    statistics, centre = jax.tree.map(lambda one: one[:, 0], of_root)
    least_errors = target.weight(statistics[0]) * limits.least_errors
    root = _Node(
        number=zero,
        parent=zero,
        depth=zero,
        start=zero,
        size=is_present.sum(dtype=jnp.int32, keepdims=True),
        has_one_sibling=zero > 0,
        turn=zero,
        impurity=target.impurity(statistics.T),
        statistics=statistics,
        centre=centre,
    )
    is_open = _is_open(job, root, least_errors)
    packed = pack(root._replace(turn=jnp.where(is_open, zero, -1)), 1)

    def with_room_for(size: int) -> Packed[_Node]:
        return packed.holding(jnp.pad(packed.words, ((0, size - 1), (0, 0))))

    # An open node has at least two rows. The last batch may reach past the tail.
    queue_size = min(limits.capacity, data.n_rows) + strides.slots + 1
    splits = no_splits((1, limits.n_splits), data.n_levels, limits.asks_if_missing).unpack()
    outcome = pack(_Outcome(zero, zero, zero, splits), 1)
    counts_all = limits.draw is not None or limits.looks_ahead or strides.is_fixed
    return _State(
        nodes=with_room_for(limits.capacity),
        n_nodes=jnp.int32(1),
        queue=with_room_for(queue_size),
        head=jnp.int32(0),
        tail=is_open.sum(dtype=jnp.int32),
        outcomes=outcome.holding(jnp.zeros((queue_size, outcome.words.size), outcome.words.dtype)),
        front=with_room_for(strides.slots),
        order=first_order(columns.order, is_present, columns.n_blocks_of_order),
        branch=jnp.zeros(len(data.y), jnp.int16),
        parents=None if counts_all else no_parents(columns, data, target),
        least_errors=least_errors,
        overflowed=jnp.bool(False),
        work=as_real(0),
        settled=as_real(0),
    )


def _statistics_of_all(job: Job) -> Float[Array, " statistics"]:
    """Over this device's rows."""

    def of_rows(weight: Float[Array, " chunk"], row: Int[Array, " chunk"]) -> Array:
        sums = jnp.zeros(job.target.n_statistics, real())
        for which, amount in job.target.terms(jnp.zeros(1, jnp.int32), row, weight):
            sums = sums.at[which].add(jnp.where(weight > 0, amount, 0), **DROP)
        return sums

    row = jnp.arange(len(job.data.y), dtype=jnp.int32)
    n_rows = extent_of(job.data).n_rows
    return sum_chunks(of_rows, job.data.weight, row, chunk=strides_for(job).chunk, n_used=n_rows)


def _is_open(job: Job, node: _Node, least_errors: Float[Array, ""]) -> Bool[Array, "*nodes"]:
    """Whether the stopping rules that need no search let a node be split."""
    target = job.target
    limits = job.limits
    statistics = jnp.moveaxis(node.statistics, -1, 0)
    least_weight = jnp.maximum(limits.min_samples_split, 2 * target.min_samples_leaf)
    is_large = at_least(target.weight(statistics), least_weight)
    is_impure = node.impurity > limits.min_impurity
    can_pay = target.errors(statistics) >= least_errors * 0.99
    return is_large & is_impure & can_pay & (node.depth < limits.max_depth)


def _split_batch(job: Job, state: _State) -> _State:
    front = state.front.unpack()
    job = job._replace(target=job.target.about(front.centre))
    data, columns, _, limits = job
    strides = strides_for(job)
    is_active = state.head + jnp.arange(strides.slots) < state.tail
    batch = Batch(state.order, front.start, front.size, len(data.y), strides).only(is_active)
    search = primary_search(job, batch, front.number, front.statistics, front.impurity, is_active)
    family = state.parents and Family(state.parents, _siblings(front, is_active))
    found, fork, parents = forks_of(job, search, state.n_nodes, state.branch, front.depth, family)

    children = _children(job, front, batch, fork, found.routes)
    exists = jnp.arange(limits.n_branches) < fork.n_children[:, None]
    is_open = exists & _is_open(job, children, state.least_errors)
    moved = batch.only(is_open.any(1))
    n_settled = batch.size.sum() - jnp.where(is_open, children.size, 0).sum()
    state = state._replace(
        settled=state.settled + (n_settled / extent_of(data).n_rows).astype(real()),
        order=partition(moved, found.routes.branch, children.start, columns.n_blocks_of_order),
        branch=found.routes.branch,
        parents=parents,
        overflowed=state.overflowed | fork.is_cut_short.any(),
        work=state.work + _work(job, batch),
    )
    outcome = _outcome(fork, found.splits.unpack())
    return _recorded(state, outcome, children, exists, is_open)


def _work(job: Job, batch: Batch) -> Float[Array, ""]:
    """A sweep handles every statistic at every value. A histogram does so only at every bin."""
    n_values = batch.size.sum(dtype=real()) * extent_of(job.data).n_columns
    if job.limits.looks_ahead:
        return n_values * _WORK_OF_LOOKING_AHEAD
    n_statistics = job.target.n_statistics
    of_rows = n_values if job.columns.sorted is None else n_values * n_statistics
    n_bins = 0 if job.columns.coded is None else job.columns.coded.n_cells
    return of_rows + float(batch.strides.slots * n_bins * n_statistics)


def _siblings(front: _Node, is_active: Bool[Array, " slots"]) -> Int[Array, " slots"]:
    """The slot of each node's only sibling, or its own slot if that is not in the batch."""
    slot = jnp.arange(len(is_active), dtype=jnp.int32)
    is_pair = (front.parent[:, None] == front.parent) & (slot[:, None] != slot)
    is_pair &= front.has_one_sibling & is_active & is_active[:, None]
    return jnp.where(is_pair.any(1), jnp.where(is_pair, slot, 0).max(1), slot)


def _children(job: Job, front: _Node, batch: Batch, fork: Fork, routes: Routes) -> _Node:
    """One for each branch of each slot, whether or not it exists."""
    sizes = routes.sizes[:, :-1]
    statistics, centre = job.target.recentred(job.data.summed(routes.statistics[:, :-1]))

    def for_each_child(of_parent: Array) -> Array:
        return jnp.broadcast_to(of_parent[:, None], sizes.shape)

    return _Node(
        number=fork.first_child[:, None] + jnp.arange(sizes.shape[1], dtype=jnp.int32),
        parent=for_each_child(front.number),
        depth=for_each_child(front.depth + 1),
        start=child_starts(batch, sizes),
        size=sizes,
        has_one_sibling=for_each_child(fork.n_children == 2),
        turn=jnp.full_like(sizes, -1),
        impurity=job.target.impurity(jnp.moveaxis(statistics, -1, 0)),
        statistics=statistics,
        centre=centre,
    )


def _outcome(fork: Fork, splits: Splits) -> _Outcome:
    is_split = fork.n_children > 0
    exists = is_split[:, None] & (splits.column != NO_COLUMN)
    is_primary = jnp.arange(exists.shape[1]) == 0
    agreement = ratio(splits.score, fork.branch_weight.sum(1, keepdims=True))
    score = jnp.where(is_primary, fork.gain[:, None], agreement)
    splits = splits._replace(
        column=jnp.where(exists, splits.column, NO_COLUMN), score=jnp.where(exists, score, 0)
    )
    return _Outcome(fork.n_children, fork.first_child * is_split, fork.majority * is_split, splits)


def _recorded(
    state: _State,
    outcome: _Outcome,
    children: _Node,
    exists: Bool[Array, "slots branches"],
    is_open: Bool[Array, "slots branches"],
) -> _State:
    """File the batch's outcomes and children, queue the open ones, and take the next batch."""
    n_slots = len(exists)
    n_queued = small_cumsum(is_open.ravel())
    turn = jnp.where(is_open, state.tail + n_queued.reshape(is_open.shape) - 1, -1)
    words = pack(children._replace(turn=turn), 2).words
    nodes = state.nodes.words.at[jnp.where(exists, children.number, -1)].set(words, **DROP)
    queue = state.queue.words.at[turn].set(words, **DROP)
    outcomes = lax.dynamic_update_slice_in_dim(
        state.outcomes.words, pack(outcome, 1).words, state.head, 0
    )
    head = jnp.minimum(state.head + n_slots, state.tail)
    return state._replace(
        nodes=state.nodes.holding(nodes),
        n_nodes=state.n_nodes + outcome.n_children.sum(dtype=jnp.int32),
        queue=state.queue.holding(queue),
        head=head,
        tail=state.tail + n_queued[-1],
        outcomes=state.outcomes.holding(outcomes),
        front=state.front.holding(lax.dynamic_slice_in_dim(queue, head, n_slots)),
    )


def _outcomes_at(turn: Int[Array, " nodes"], state: _State) -> _Outcome:
    """A large node table is mostly unused, and that part is left as zeros."""
    outcomes = state.outcomes

    def of_some(turn: Int[Array, " some"]) -> _Outcome:
        return outcomes.holding(take(outcomes.words, turn)).unpack()

    chunk = len(turn) if on_accelerator() else _WORDS_AT_ONCE // outcomes.words.shape[1] + 1
    return map_chunks(of_some, turn, chunk, state.n_nodes)


def _is_short(state: _State) -> bool:
    return int(state.n_nodes) <= len(state.nodes.words) // _SHORT_PART


def _as_short_model(job: Job, state: _State) -> Model:
    """Columns of many levels make nodes wide and trees small, and even zeros take time to write."""
    words = state.nodes.words[: len(state.nodes.words) // _SHORT_PART]
    return _as_model(job, state._replace(nodes=state.nodes.holding(words)))


def _as_model(job: Job, state: _State) -> Model:
    node = state.nodes.unpack()
    in_use = jnp.arange(len(node.number)) < state.n_nodes
    was_queued = in_use & (node.turn >= 0)
    # The last entry lies beyond every batch, and so is still empty.
    turn = jnp.where(was_queued, node.turn, len(state.outcomes.words) - 1)
    outcome = _outcomes_at(turn, state)
    column = jnp.where(was_queued[:, None], outcome.splits.column, NO_COLUMN)
    splits = outcome.splits._replace(column=column)
    if job.limits.n_branches > 2:
        splits = with_a_branch_per_level(splits, job.limits.n_branches)
    nodes = Nodes(
        counts=node.statistics,
        parent=node.parent,
        depth=node.depth,
        first_child=outcome.first_child,
        n_children=outcome.n_children,
        majority=outcome.majority,
        in_use=in_use,
        splits=splits,
        values=node.centre,
    )
    n_columns = job.data.x.shape[1]
    return Model(
        nodes, state.n_nodes, state.overflowed, None, n_columns, None, job.limits.directions
    )
