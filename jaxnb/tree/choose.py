"""Choosing the questions of a batch of nodes: each node's own, and its surrogates."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnb.core.arrays import first_best, midpoint, take
from jaxnb.core.dataset import Dataset
from jaxnb.tree.columns import Columns
from jaxnb.tree.goals import Candidates, Goal, at_least, tolerance_for
from jaxnb.tree.questions import Questions, words_for
from jaxnb.tree.rows import Batch
from jaxnb.tree.sorted_search import SortedColumns, search_sorted
from jaxnb.tree.subsets import search_subsets, subset_candidates
from jaxnb.tree.tables import BinnedColumns, Table, count, search_bins

_LEAST_SURROGATE_SIDE = 2


def best_question(
    data: Dataset, columns: Columns, batch: Batch, goal: Goal, bin_table: Table | None
) -> Annotated[Questions, "slots 1"]:
    """The question with the largest gain. `bin_table` holds the counts of the binned columns, if there are any."""
    words = words_for(data.n_levels)
    found = [search_subsets(count(group, batch, goal), goal, words) for group in columns.nominal]
    if isinstance(columns.numeric, SortedColumns):
        found.insert(0, search_sorted(columns.numeric, batch, goal, words))
    elif isinstance(columns.numeric, BinnedColumns) and bin_table is not None:
        found.insert(0, search_bins(columns.numeric, bin_table, goal, words))
    candidates = _in_column_order(found, columns)
    column = first_best(candidates.score.T, goal.tolerance)[:, None]
    return _as_questions(_pick(candidates, column), column, jnp.arange(2), data)


def best_surrogates(
    data: Dataset,
    columns: Columns,
    batch: Batch,
    own_column: Annotated[Array, "int32 slots"],
    branch: Annotated[Array, "int16 rows"],
    branch_weight: Annotated[Array, "slots branches"],
    most: int,
) -> Annotated[Questions, "slots most"]:
    """The questions on other columns that most often send a row to its `branch`, if they beat the majority rule.

    A row that cannot answer the node's own question has the branch after the last. It counts for nothing, but its
    values still are neighbours to a threshold.
    """
    words, answered = words_for(data.n_levels), branch_weight.sum(1)
    tolerance = tolerance_for(answered, answered)
    goal = Goal(branch, data.weight, branch_weight.shape[1] + 1, _agreement, tolerance)
    majority = first_best(branch_weight.T, tolerance)
    found = [_agreeing_subsets(count(group, batch, goal), goal, majority, words) for group in columns.nominal]
    if isinstance(columns.numeric, SortedColumns):
        found.insert(0, search_sorted(columns.numeric, batch, goal, words))
    elif isinstance(columns.numeric, BinnedColumns):
        found.insert(0, search_bins(columns.numeric, count(columns.numeric, batch, goal), goal, words))
    candidates = _in_column_order(found, columns)

    every_column = jnp.arange(len(data.n_levels))[:, None]
    useful = (branch_weight.max(1) + tolerance < candidates.score.T) & (every_column != own_column)

    def next_best(scores: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        column = first_best(scores, tolerance)
        return jnp.where(every_column == column, -jnp.inf, scores), (column, scores.max(0) > -jnp.inf)

    column, exists = lax.scan(next_best, jnp.where(useful, candidates.score.T, -jnp.inf), length=most)[1]
    best = _pick(candidates, column.T)
    yes, no = best.yes_counts, best.present_counts - best.yes_counts
    flipped = yes[..., 1] + no[..., 0] > yes[..., 0] + no[..., 1]
    best = best._replace(score=jnp.where(exists.T, best.score / answered[:, None], -jnp.inf))
    return _as_questions(best, column.T, jnp.stack([flipped, ~flipped], -1), data)


def _agreement(yes: Annotated[Array, "3"], present: Annotated[Array, "3"]) -> Annotated[Array, ""]:
    """The weight that a threshold sends the right way, in the better of its two directions."""
    no = present - yes
    allowed = at_least(jnp.minimum(yes[0] + yes[1], no[0] + no[1]), _LEAST_SURROGATE_SIDE)
    return jnp.where(allowed, jnp.maximum(yes[0] + no[1], yes[1] + no[0]), -jnp.inf)


def _agreeing_subsets(table: Table, goal: Goal, majority: Annotated[Array, "slots"], words: int) -> Candidates:
    """Each level goes where most of its rows go, or on a tie where most of the node's rows go."""
    first, second = table[:, 0], table[:, 1]
    tied = jnp.abs(first - second) <= 1e-6 * first
    yes = jnp.where(tied, jnp.repeat(majority == 0, table.shape[-1] // len(majority)), first > second)
    return subset_candidates(table, jnp.maximum(first, second).sum(0), yes, first + second > 0, goal, words)


def _in_column_order(found: list[Candidates], columns: Columns) -> Candidates:
    if len(found) == 1:
        return found[0]
    position = np.argsort(np.concatenate([group.columns for group in columns.groups]))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1)[:, position], *found)


def _pick(candidates: Candidates, column: Annotated[Array, "int32 slots picks"]) -> Candidates:
    return jax.tree.map(lambda array: take(array, jnp.arange(len(column))[:, None], column), candidates)


def _as_questions(best: Candidates, column: Array, branches: Annotated[Array, "... 2"], data: Dataset) -> Questions:
    exists = best.score > -jnp.inf
    lower, upper = jnp.where(exists, best.lower, 0), jnp.where(exists, best.upper, 0)
    return Questions(
        column=jnp.where(exists, column, -1),
        nominal=take(np.array(data.n_levels) > 0, column),
        threshold=midpoint(lower, upper),
        lower=lower,
        upper=upper,
        yes_levels=best.yes_levels,
        seen_levels=best.seen_levels,
        branches=jnp.broadcast_to(branches.astype(jnp.int16), (*column.shape, 2)),
        score=jnp.where(exists, jnp.maximum(best.score, 0), 0),
    )
