"""Growing a tree, breadth first: `init` makes the root, and each `step` splits a batch of nodes.

Nodes that may still be split are *open*, and wait in a queue. On an accelerator a batch is a level.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import NO_COLUMN
from jaxnb.core.solver import Solver
from jaxnb.kernels.fixed_point import reproducible_sum
from jaxnb.kernels.gathers import DROP, take
from jaxnb.kernels.loops import map_chunks, sum_chunks
from jaxnb.kernels.packing import Packed, pack
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import small_cumsum
from jaxnb.tree.batch import Batch, Order
from jaxnb.tree.criterion import at_least
from jaxnb.tree.grow.decisions import SplitDecision, decide_splits, primary_search
from jaxnb.tree.grow.job import Job, batch_sizes_for, bytes_of_growing, n_steps_for
from jaxnb.tree.grow.routing import Routes, route
from jaxnb.tree.model import Model, Nodes, Splits, with_a_branch_per_level
from jaxnb.tree.partition import child_starts, first_order, partition
from jaxnb.tree.splitters.histograms import Parents, Siblings, no_parents
from jaxnb.tree.splitters.search import no_splits

_WORDS_AT_ONCE = 2**20


class _Node(NamedTuple):
    """A node, as soon as its parent has been split.

    Attributes:
        start, size: Its range in the order of the rows; on one of several devices, it may be empty.
        has_one_sibling: Whether its parent has two children.
        turn: Its place in the queue, or −1 if it is never to be split.
        centre: What its statistics are measured from, if the target has centres.
        is_rough: Whether its statistics have lost digits, if the target's can.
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
    is_rough: Bool[Array, "*nodes"] | None


class _Outcome(NamedTuple):
    """The splits and children of nodes that have had their turn."""

    n_children: Int[Array, " nodes"]
    first_child: Int[Array, " nodes"]
    majority: Int[Array, " nodes"]
    splits: Splits


class Growth(NamedTuple):
    """The tree so far.

    Attributes:
        queue: The open nodes. Those from `head` to `tail` are waiting.
        outcomes: Of the nodes before `head`, by their turn.
        front: The nodes that are split next. It is read at the end of a step, because reading an
            array that the step then writes would make XLA copy it.
        order, turn_of_row: Which rows each node has; see Batch. A row's turn is that of its node.
        branch: The branch that each row took last.
        least_errors: As a weight.
    """

    nodes: Packed[_Node]
    n_nodes: Int[Array, ""]
    queue: Packed[_Node]
    head: Int[Array, ""]
    tail: Int[Array, ""]
    outcomes: Packed[_Outcome]
    front: Packed[_Node]
    order: Order
    turn_of_row: Int[Array, " rows"] | None
    branch: Int[Array, " rows"]
    parents: Parents | None
    least_errors: Float[Array, ""]
    overflowed: Bool[Array, ""]

    @property
    def is_done(self) -> Bool[Array, ""]:
        return self.head >= self.tail


def init(job: Job) -> Growth:
    """The root, with the rows that are present."""
    data, columns, target, limits, _ = job
    sizes = batch_sizes_for(job)
    is_present = data.weight > 0
    has_labels = sizes.is_fixed and columns.sorted is None  # see Batch
    zero = jnp.zeros(1, jnp.int32)
    sums = data.summed(_statistics_of_all(job))[None, None]
    of_root = (*target.recentred(sums), target.is_rough(sums))
    statistics, centre, is_rough = jax.tree.map(lambda one: one[:, 0], of_root)
    least_errors = target.weight(statistics[0]) * limits.least_errors
    root = _Node(
        number=zero,
        parent=zero,
        depth=zero,
        start=zero,
        size=zero + 1 if has_labels else is_present.sum(dtype=jnp.int32, keepdims=True),
        has_one_sibling=zero > 0,
        turn=zero,
        impurity=target.impurity(statistics.T),
        statistics=statistics,
        centre=centre,
        is_rough=is_rough,
    )
    is_open = _is_open(job, root, least_errors)
    packed = pack(root._replace(turn=jnp.where(is_open, zero, -1)), 1)

    def padded_to(size: int) -> Packed[_Node]:
        return packed.holding(jnp.pad(packed.words, ((0, size - 1), (0, 0))))

    # An open node has at least two rows. The last batch may reach past the tail.
    queue_size = min(limits.capacity, data.n_rows) + sizes.slots + 1
    splits = no_splits((1, limits.n_splits), data.n_levels, limits.asks_if_missing).unpack()
    outcome = pack(_Outcome(zero, zero, zero, splits), 1)
    counts_all = (
        limits.draw is not None or limits.looks_ahead or sizes.is_fixed or sizes.compiles_quickly
    )
    if has_labels:
        order = jnp.zeros((1, 1), jnp.int32)
        turn_of_row = jnp.where(is_present, zero, -1)
    else:
        order = first_order(columns.order, is_present, columns.n_blocks_of_order)
        turn_of_row = None
    return Growth(
        nodes=padded_to(limits.capacity),
        n_nodes=jnp.int32(1),
        queue=padded_to(queue_size),
        head=jnp.int32(0),
        tail=is_open.sum(dtype=jnp.int32),
        outcomes=outcome.holding(jnp.zeros((queue_size, outcome.words.size), outcome.words.dtype)),
        front=padded_to(sizes.slots),
        order=order,
        turn_of_row=turn_of_row,
        branch=jnp.zeros(len(data.y), jnp.int16),
        parents=None if counts_all else no_parents(columns, data, target),
        least_errors=least_errors,
        overflowed=jnp.bool(False),
    )


def _statistics_of_all(job: Job) -> Float[Array, " statistics"]:
    """The root's statistics, over this device's rows."""
    target = job.target
    sizes = batch_sizes_for(job)
    weight = job.data.weight
    row = jnp.arange(len(weight), dtype=jnp.int32)
    root = jnp.zeros(1, jnp.int32)
    if sizes.sums_exactly:
        return reproducible_sum(target.terms(root, row, weight).spread_out(target.n_statistics))

    def of_rows(weight: Float[Array, " chunk"], row: Int[Array, " chunk"]) -> Array:
        run, amounts = target.terms(root, row, weight)
        sums = jnp.zeros(target.n_statistics, real()).reshape(-1, target.width)
        return sums.at[run].add(jnp.where(weight[:, None] > 0, amounts, 0), **DROP).ravel()

    return sum_chunks(of_rows, weight, row, chunk=sizes.chunk, n_used=job.data.extent.n_rows)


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


def step(job: Job, state: Growth) -> Growth:
    """Split the nodes at the front of the queue, and queue their open children."""
    front = state.front.unpack()
    job = job._replace(target=job.target.about(front.centre, front.statistics))
    data, _, target, limits, _ = job
    sizes = batch_sizes_for(job)
    is_active = state.head + jnp.arange(sizes.slots) < state.tail
    slot_of_row = None if state.turn_of_row is None else state.turn_of_row - state.head
    weight = target.weight(front.statistics.T)
    batch = Batch(state.order, front.start, front.size, weight, len(data.y), sizes, slot_of_row)
    batch = batch.only(is_active)
    if front.is_rough is not None:
        front = _summed_again(job, batch, front, state.branch)
        job = job._replace(target=job.target.about(front.centre, front.statistics))
    search = primary_search(job, batch, front.number, front.statistics, front.impurity, is_active)
    siblings = state.parents and Siblings(state.parents, _siblings(front, is_active))
    found, decision, parents = decide_splits(
        job, search, state.n_nodes, state.branch, front.depth, siblings
    )

    children = _children(job, front, batch, decision, found.routes)
    exists = jnp.arange(limits.n_branches) < decision.n_children[:, None]
    is_open = exists & _is_open(job, children, state.least_errors)
    turn = jnp.where(
        is_open, state.tail + small_cumsum(is_open.ravel()).reshape(is_open.shape) - 1, -1
    )
    children = children._replace(turn=turn)

    branch = found.routes.branch
    state = _with_rows_moved(job, state, batch.only(is_open.any(1)), branch, children)
    overflowed = state.overflowed | decision.is_cut_short.any()
    state = state._replace(branch=branch, parents=parents, overflowed=overflowed)
    return _recorded(state, _outcome(decision, found.splits.unpack()), children, exists)


def _summed_again(job: Job, batch: Batch, front: _Node, branch: Int[Array, " rows"]) -> _Node:
    """The front, with the statistics of its rough nodes taken afresh about their own centres."""
    is_rough = front.is_rough
    assert is_rough is not None
    nothing = Routes(
        branch, jnp.zeros_like(front.statistics)[:, None], jnp.zeros_like(front.size)[:, None]
    )
    rough = batch.only(is_rough)
    sums = route(
        rough, lambda _, row: jnp.zeros_like(row), job.target, job.data.weight, nothing
    ).statistics
    statistics, centre = jax.tree.map(
        lambda new, old: jnp.where(is_rough[:, None], new[:, 0], old),
        job.target.recentred(job.data.summed(sums)),
        (front.statistics, front.centre),
    )
    return front._replace(
        statistics=statistics, centre=centre, impurity=job.target.impurity(statistics.T)
    )


def _with_rows_moved(
    job: Job, state: Growth, batch: Batch, branch: Int[Array, " rows"], children: _Node
) -> Growth:
    """Hand the batch's rows to their children. The rows of a leaf are never looked at again."""
    if batch.slot_of_row is None or state.turn_of_row is None:
        order = partition(batch, branch, children.start, job.columns.n_blocks_of_order)
        return state._replace(order=order)
    rows = batch.labelled(jnp.arange(len(branch), dtype=jnp.int32))
    of_child = take(children.turn, rows.slot, jnp.minimum(branch, children.turn.shape[1] - 1))
    return state._replace(turn_of_row=jnp.where(rows.valid, of_child, state.turn_of_row))


def _siblings(front: _Node, is_active: Bool[Array, " slots"]) -> Int[Array, " slots"]:
    """The slot of each node's only sibling, or its own slot if that is not in the batch."""
    slot = jnp.arange(len(is_active), dtype=jnp.int32)
    is_pair = (front.parent[:, None] == front.parent) & (slot[:, None] != slot)
    is_pair &= front.has_one_sibling & is_active & is_active[:, None]
    return jnp.where(is_pair.any(1), jnp.where(is_pair, slot, 0).max(1), slot)


def _children(
    job: Job, front: _Node, batch: Batch, decision: SplitDecision, routes: Routes
) -> _Node:
    """A child for each branch of each slot, whether or not it exists."""
    sizes = routes.sizes[:, :-1]
    sums = job.data.summed(routes.statistics[:, :-1])
    statistics, centre = job.target.recentred(sums)

    def for_each_child(of_parent: Array) -> Array:
        return jnp.broadcast_to(of_parent[:, None], sizes.shape)

    return _Node(
        number=decision.first_child[:, None] + jnp.arange(sizes.shape[1], dtype=jnp.int32),
        parent=for_each_child(front.number),
        depth=for_each_child(front.depth + 1),
        start=child_starts(batch, sizes),
        size=sizes,
        has_one_sibling=for_each_child(decision.n_children == 2),
        turn=jnp.full_like(sizes, -1),
        impurity=job.target.impurity(jnp.moveaxis(statistics, -1, 0)),
        statistics=statistics,
        centre=centre,
        is_rough=job.target.is_rough(sums),
    )


def _outcome(decision: SplitDecision, splits: Splits) -> _Outcome:
    is_split = decision.n_children > 0
    exists = is_split[:, None] & (splits.column != NO_COLUMN)
    is_primary = jnp.arange(exists.shape[1]) == 0
    agreement = ratio(splits.score, decision.branch_weight.sum(1, keepdims=True))
    score = jnp.where(is_primary, decision.gain[:, None], agreement)
    splits = splits._replace(
        column=jnp.where(exists, splits.column, NO_COLUMN), score=jnp.where(exists, score, 0)
    )
    return _Outcome(
        decision.n_children, decision.first_child * is_split, decision.majority * is_split, splits
    )


def _recorded(
    state: Growth,
    outcome: _Outcome,
    children: _Node,
    exists: Bool[Array, "slots branches"],
) -> Growth:
    """Record the batch's outcomes and children, queue the open ones, and take the next batch."""
    n_slots = len(exists)
    words = pack(children, 2).words
    nodes = state.nodes.words.at[jnp.where(exists, children.number, -1)].set(words, **DROP)
    queue = state.queue.words.at[children.turn].set(words, **DROP)
    outcomes = lax.dynamic_update_slice_in_dim(
        state.outcomes.words, pack(outcome, 1).words, state.head, 0
    )
    head = jnp.minimum(state.head + n_slots, state.tail)
    return state._replace(
        nodes=state.nodes.holding(nodes),
        n_nodes=state.n_nodes + outcome.n_children.sum(dtype=jnp.int32),
        queue=state.queue.holding(queue),
        head=head,
        tail=jnp.maximum(state.tail, children.turn.max() + 1),
        outcomes=state.outcomes.holding(outcomes),
        front=state.front.holding(lax.dynamic_slice_in_dim(queue, head, n_slots)),
    )


def _outcomes_at(turn: Int[Array, " nodes"], state: Growth) -> _Outcome:
    """The outcome of each node. The unused part of a large node table is left as zeros."""
    outcomes = state.outcomes

    def of_some(turn: Int[Array, " some"]) -> _Outcome:
        return outcomes.holding(take(outcomes.words, turn)).unpack()

    chunk = _WORDS_AT_ONCE // outcomes.words.shape[1] + 1
    return map_chunks(of_some, turn, chunk, state.n_nodes)


def finish(job: Job, state: Growth) -> Model:
    """Unpack the node table."""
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
    return Model(
        nodes=nodes,
        n_entries=state.n_nodes,
        overflowed=state.overflowed,
        loss_matrix=None,
        n_columns=job.data.x.shape[1],
        monotonic=job.limits.directions,
        depth_bound=job.limits.depth_bound,
    )


GROWER = Solver(init, step, finish, n_steps_for, bytes_of_growing)
