"""Sending rows down a tree, by its primary splits or else by their surrogates."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.core.conventions import row_kernel
from jaxnb.core.dataset import as_rows, level_codes
from jaxnb.core.statistics.dirichlet import log_probability
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.gathers import on_one_thread, take
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.platform import on_accelerator
from jaxnb.tree.model import WORD_BITS, Model, Splits, in_proportion, node_labels, shares_of

NO_ANSWER = -1
_ROWS_AT_ONCE = 512
_BYTES_OF_AN_ANSWER = 16
_LEVELS_PER_STEP = 2

Rows = Float[Array, "rows columns"]


@jax.jit
@row_kernel
def predict_proba(model: Model, x: Real[ArrayLike, "rows columns"]) -> Float[Array, "rows classes"]:
    """The probability of each class.

    Args:
        model: A fitted tree.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        The class shares of each row's leaf; equal shares if the tree had no rows at all.

    Example:
        >>> tree.predict_proba(tree.fit(tree.Config(), data), data.x)[0].tolist()
        [1.0, 0.0, 0.0]
    """
    return shares_of(take(in_proportion(model.nodes), apply(model, x)))


@jax.jit
@row_kernel
def predict_log_proba(
    model: Model, x: Real[ArrayLike, "rows columns"]
) -> Float[Array, "rows classes"]:
    """The logarithm of `predict_proba`.

    Args:
        model: A fitted tree.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        ln P of each class; −∞ for one that the leaf has no share of.

    Example:
        >>> tree.predict_log_proba(tree.fit(tree.Config(), data), data.x)[0].tolist()
        [0.0, -inf, -inf]
    """
    return log_probability(predict_proba(model, x))


@jax.jit
@row_kernel
def predict(model: Model, x: Real[ArrayLike, "rows columns"]) -> Int[Array, " rows"]:
    """The class of each row.

    Args:
        model: A fitted tree.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        The likeliest class; or, given a loss matrix, the one with the least expected loss.

    Example:
        >>> print(schema.classes[tree.predict(tree.fit(tree.Config(), data), data.x)[0]])
        Adelie
    """
    return take(node_labels(model), apply(model, x))


@jax.jit
@row_kernel
def apply(model: Model, x: Real[ArrayLike, "rows columns"]) -> Int[Array, " rows"]:
    """The leaf that each row reaches.

    Args:
        model: A fitted tree.
        x: Encoded rows, in which NaN is a missing value.

    Returns:
        Numbers of nodes in `model.nodes`.

    Example:
        >>> leaves = tree.apply(tree.fit(tree.Config(penalty=0.05), data), data.x)
        >>> np.unique(leaves).tolist()
        [2, 3, 4]
    """
    x = lax.stop_gradient(as_rows(x, model.n_columns))
    return in_groups(_leaves_of, model, x, n_bytes=_bytes_of_descending)


def _leaves_of(model: Model, x: Rows) -> Int[Array, " rows"]:
    if on_accelerator():
        return _by_any_split(model, x)
    return map_chunks(descent(model), x, _ROWS_AT_ONCE)


def _bytes_of_descending(model: Model, x: Rows) -> int:
    return _BYTES_OF_AN_ANSWER * max(len(x), 1) * model.nodes.splits.column.shape[1]


def descent(model: Model) -> Callable[[Rows], Int[Array, " rows"]]:
    """`apply` for one chunk of rows, on a CPU."""
    general = partial(_by_any_split, model)
    quick = _by_thresholds(model)

    def descend(x: Rows) -> Int[Array, " rows"]:
        return general(x) if quick is None else lax.cond(jnp.isnan(x.sum()), general, quick, x)

    return descend


@jax.jit
def every_answer(model: Model, row: Float[Array, " columns"]) -> Int[Array, "nodes splits"]:
    """One row's answer to every split in the tree."""
    n_nodes, n_splits = model.nodes.splits.column.shape
    node = jnp.arange(n_nodes)[:, None]
    return answer(model.nodes.splits, node, jnp.arange(n_splits), row[None], jnp.int32(0))


def answer(
    splits: Splits,
    node: Int[Array, "..."],
    rank: Int[ArrayLike, "..."],
    x: Rows,
    row: Int[Array, "..."],
) -> Int[Array, "..."]:
    """The branch that each row takes at `splits[node, rank]`.

    It is NO_ANSWER for a missing value, for a level that the node never saw, and for no split.
    """

    def of_split(field: Array, *index: Array) -> Array:
        return take(field, node, rank, *index)

    column = of_split(splits.column)
    value = take(x, row, jnp.maximum(column, 0))
    value = on_one_thread(value, row)
    says_yes = value <= of_split(splits.threshold)
    can_answer = ~jnp.isnan(value)
    if splits.yes_levels is not None and splits.seen_levels is not None:
        level = level_codes(value, splits.yes_levels.shape[-1] * WORD_BITS, missing=-1)
        position = jnp.maximum(level, 0).astype(jnp.uint32)

        def is_among(levels: Array) -> Bool[Array, "..."]:
            word = of_split(levels, position // WORD_BITS)
            return (level >= 0) & ((word >> position % WORD_BITS) & 1 == 1)

        is_nominal = of_split(splits.nominal)
        says_yes = jnp.where(is_nominal, is_among(splits.yes_levels), says_yes)
        can_answer = jnp.where(is_nominal, is_among(splits.seen_levels), can_answer)
    branch = of_split(splits.branches, (~says_yes).astype(jnp.int32))

    if splits.branch_of_level is not None:
        last_level = splits.branch_of_level.shape[-1] - 1
        own_branch = take(splits.branch_of_level, node, 0, jnp.clip(level, 0, last_level))
        branch = jnp.where(is_nominal & (rank == 0), own_branch, branch)
    if splits.on_missing is not None:
        on_missing = of_split(splits.on_missing)
        branch = jnp.where(on_missing, ~jnp.isnan(value), branch)
        can_answer |= on_missing
    return jnp.where(can_answer & (column >= 0), branch, NO_ANSWER).astype(jnp.int32)


class _Asking(NamedTuple):
    rank: Int[Array, ""]
    branch: Int[Array, " rows"]


def first_answer(
    splits: Splits,
    n_splits: ArrayLike,
    node: Int[Array, " #rows"],
    x: Float[Array, "all_rows columns"],
    row: Int[Array, " rows"],
    otherwise: Int[Array, " #rows"],
) -> Int[Array, " rows"]:
    """Each row's branch by the first of its node's `n_splits` splits that it can answer."""
    if isinstance(n_splits, int) and n_splits == 1:
        branch = answer(splits, node, 0, x, row)
    elif on_accelerator():
        rank = jnp.arange(splits.column.shape[1])[:, None]
        answers = jnp.where(rank < n_splits, answer(splits, node, rank, x, row), NO_ANSWER)
        branch = take(answers, (answers != NO_ANSWER).argmax(0), jnp.arange(len(row)))
    else:
        has_split = take(splits.column, node, 0) >= 0

        def some_row_waits(state: _Asking) -> Bool[Array, ""]:
            return (state.rank < n_splits) & (has_split & (state.branch == NO_ANSWER)).any()

        def ask_next(state: _Asking) -> _Asking:
            given = answer(splits, node, state.rank, x, row)
            branch = jnp.where(state.branch == NO_ANSWER, given, state.branch)
            return _Asking(state.rank + 1, branch)

        start = _Asking(jnp.int32(0), jnp.full(len(row), NO_ANSWER, jnp.int32))
        branch = lax.while_loop(some_row_waits, ask_next, start).branch
    return jnp.where(branch == NO_ANSWER, otherwise, branch)


def _by_any_split(model: Model, x: Rows) -> Int[Array, " rows"]:
    nodes = model.nodes
    n_splits = nodes.splits.column.shape[1]
    row = jnp.arange(len(x))

    def is_split(node: Array) -> Array:
        return take(nodes.n_children, node) > 0

    def step(node: Array) -> Array:
        branch = first_answer(nodes.splits, n_splits, node, x, row, take(nodes.majority, node))
        return jnp.where(is_split(node), take(nodes.first_child, node) + branch, node)

    root = jnp.zeros(len(x), jnp.int32)
    if on_accelerator() and model.depth_bound is not None:
        return lax.fori_loop(0, model.depth_bound, lambda _, node: step(node), root, unroll=True)
    return lax.while_loop(lambda node: is_split(node).any(), step, root)


def _by_thresholds(model: Model) -> Callable[[Rows], Int[Array, " rows"]] | None:
    """For numeric columns, a descent that is twice as fast on rows without missing values."""
    nodes = model.nodes
    splits = nodes.splits
    if splits.yes_levels is not None or splits.on_missing is not None:
        return None
    # Leaves lead to themselves.
    is_split = nodes.n_children > 0
    column = jnp.where(is_split, splits.column[:, 0], 0).astype(jnp.uint32)
    threshold = jnp.where(is_split, splits.threshold[:, 0], jnp.inf)
    first = jnp.where(is_split, nodes.first_child, jnp.arange(len(is_split))).astype(jnp.uint32)

    def descend(x: Rows) -> Int[Array, " rows"]:
        values = x.ravel()
        start = jnp.arange(len(x), dtype=jnp.uint32) * x.shape[1]

        def steps(node: Array) -> Array:
            for _ in range(_LEVELS_PER_STEP):
                goes_right = take(values, start + take(column, node)) > take(threshold, node)
                node = take(first, node) + goes_right
            return node

        def some_row_moves(node: Array) -> Array:
            return (take(first, node) != node).any()

        return lax.while_loop(some_row_moves, steps, jnp.zeros_like(start)).astype(jnp.int32)

    return descend
