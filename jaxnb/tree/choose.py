"""Choosing the questions of a batch of nodes: each node's own, and its surrogates."""

from functools import partial, reduce
from itertools import combinations
from typing import Annotated, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnb.core.arrays import first_best, midpoint, take, total
from jaxnb.core.dataset import Dataset
from jaxnb.tree.columns import Columns
from jaxnb.tree.config import Config
from jaxnb.tree.goals import Candidates, Goal, at_least, tolerance_for
from jaxnb.tree.questions import Questions, is_multiway, unpack_levels, words_for
from jaxnb.tree.route import relabel
from jaxnb.tree.rows import Batch
from jaxnb.tree.sorted_search import SortedColumns, search_sorted
from jaxnb.tree.subsets import score_levels, search_subsets, subset_candidates
from jaxnb.tree.tables import BinnedColumns, Table, count, lane_tolerance, occupied_bins, search_bins

T = TypeVar("T")

MOST_TARGETS = 8
_LEAST_SURROGATE_SIDE = 2


def best_question(
    config: Config,
    data: Dataset,
    columns: Columns,
    batch: Batch,
    goal: Goal,
    bin_table: Table | None,
    counts: Annotated[Array, "slots classes"],
) -> Annotated[Questions, "slots 1"]:
    """The question with the best score. `bin_table` holds the counts of the binned columns, if there are any."""
    words, multiway = words_for(data.n_levels), is_multiway(config, data.n_levels)
    search = partial(score_levels, config) if multiway else search_subsets
    found = [search(data.summed(count(group, batch, goal)), goal, words) for group in columns.nominal]
    if isinstance(columns.numeric, SortedColumns):
        found.insert(0, search_sorted(columns.numeric, batch, goal, words))
    elif isinstance(columns.numeric, BinnedColumns) and bin_table is not None:
        found.insert(0, search_bins(columns.numeric, bin_table, goal, words))
    candidates, about_holes = _in_column_order(found, columns), None
    if config.missing == "informative":
        candidates, about_holes = _or_about_holes(candidates, counts, goal)
    column = first_best(candidates.score.T, goal.tolerance)[:, None]
    questions = _as_questions(_pick(candidates, column), column, jnp.arange(2), data)
    if multiway:
        seen = unpack_levels(questions.seen_levels, max(data.n_levels))
        questions = questions._replace(branch_of_level=jnp.where(seen, seen.cumsum(-1) - 1, -1).astype(jnp.int16))
    return questions._replace(about_holes=_pick(about_holes, column))


def _or_about_holes(
    candidates: Candidates, counts: Annotated[Array, "slots classes"], goal: Goal
) -> tuple[Candidates, Annotated[Array, "bool slots columns"]]:
    """Ask whether a column is missing, wherever that beats asking about its values."""
    present = jnp.moveaxis(candidates.present_counts, -1, 0)
    everything = jnp.broadcast_to(counts.T[..., None], present.shape)
    holes = jnp.where(everything - present > 2e-6 * everything, everything - present, 0)
    score = jnp.where(holes.any(0) & present.any(0), goal.judge(holes, everything), -jnp.inf)
    better = score > candidates.score + goal.tolerance[:, None]
    bits = 1 + jnp.where(better, 0, candidates.bits)
    return candidates._replace(score=jnp.where(better, score, candidates.score), bits=bits), better


def best_surrogates(
    data: Dataset,
    columns: Columns,
    batch: Batch,
    own: Annotated[Questions, "slots 1"],
    branch: Annotated[Array, "int16 rows"],
    branch_weight: Annotated[Array, "slots branches"],
    most: int,
) -> tuple[Annotated[Questions, "slots 1+most"], Annotated[Array, "int16 rows"]]:
    """`own`, then the binary questions that most often send a row to its `branch`, if they beat the majority rule.

    A row that cannot answer the node's own question has the branch after the last. It counts for nothing, but its
    values still are neighbours to a threshold. Among more than MOST_TARGETS branches, surrogates lead only to the
    heaviest; `branch` is then overwritten, and comes back so that it need not be copied.
    """
    words, answered = words_for(data.n_levels), branch_weight.sum(1)
    slots, n_branches = branch_weight.shape
    target = jnp.broadcast_to(jnp.arange(n_branches), (slots, n_branches))
    if n_branches > MOST_TARGETS:
        branch_weight, target = lax.top_k(branch_weight, MOST_TARGETS)
        label = jnp.full((slots, n_branches + 1), MOST_TARGETS, jnp.int16)
        label = label.at[jnp.arange(slots)[:, None], target].set(jnp.arange(MOST_TARGETS, dtype=jnp.int16))
        branch = relabel(batch, branch, label)

    tolerance = tolerance_for(answered, answered)
    goal = Goal(branch, data.weight, target.shape[1] + 1, _agreement, tolerance)
    found = [
        _agreeing_subsets(data.summed(count(group, batch, goal)), goal, branch_weight, words)
        for group in columns.nominal
    ]
    if isinstance(columns.numeric, SortedColumns):
        found.insert(0, search_sorted(columns.numeric, batch, goal, words))
    elif isinstance(columns.numeric, BinnedColumns):
        found.insert(0, search_bins(columns.numeric, data.summed(count(columns.numeric, batch, goal)), goal, words))
    candidates = _in_column_order(found, columns)

    every_column = jnp.arange(len(data.n_levels))[:, None]
    useful = (branch_weight.max(1) + tolerance < candidates.score.T) & (every_column != own.column[:, 0])

    def next_best(scores: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        column = first_best(scores, tolerance)
        return jnp.where(every_column == column, -jnp.inf, scores), (column, scores.max(0) > -jnp.inf)

    column, exists = lax.scan(next_best, jnp.where(useful, candidates.score.T, -jnp.inf), length=most)[1]
    best = _pick(candidates, column.T)
    sides = jnp.stack([best.yes_counts, best.present_counts - best.yes_counts], -2)[..., :-1]
    best = best._replace(score=jnp.where(exists.T, best.score / answered[:, None], -jnp.inf))
    branches = take(target, jnp.arange(slots)[:, None, None], sides.argmax(-1))
    surrogates = _as_questions(best, column.T, branches, data)
    if own.about_holes is not None:
        surrogates = surrogates._replace(about_holes=jnp.zeros_like(surrogates.nominal))
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), own._replace(branch_of_level=None), surrogates)
    return both._replace(branch_of_level=own.branch_of_level), branch


def _agreement(yes: Annotated[Array, "branches+1"], present: Annotated[Array, "branches+1"]) -> Annotated[Array, ""]:
    """The weight that a threshold sends the right way, if each of its sides leads to the branch that suits it best."""
    yes, no = yes[:-1], (present - yes)[:-1]
    allowed = at_least(jnp.minimum(total(yes), total(no)), _LEAST_SURROGATE_SIDE)
    return jnp.where(allowed, reduce(jnp.maximum, yes) + reduce(jnp.maximum, no), -jnp.inf)


def _agreeing_subsets(
    table: Table, goal: Goal, branch_weight: Annotated[Array, "slots branches"], words: int
) -> Candidates:
    """For the best two branches, each level goes where more of its rows go; on a tie, to the heavier branch."""
    weight = jnp.repeat(branch_weight.T, table.shape[-1] // len(branch_weight), axis=1)
    both, tolerance = table[:, :2], lane_tolerance(goal, table)
    if len(weight) > 2:
        pairs = np.array(list(combinations(range(len(weight)), 2))).T
        scores = jnp.maximum(table[:, pairs[0]], table[:, pairs[1]]).sum(0)
        pair = take(pairs.T, first_best(scores, tolerance)).T
        both, weight = jnp.take_along_axis(table, pair[None], axis=1), jnp.take_along_axis(weight, pair, axis=0)
    first, second = both[:, 0], both[:, 1]
    yes = jnp.where(jnp.abs(first - second) <= 1e-6 * first, weight[0] >= weight[1] - tolerance, first > second)
    return subset_candidates(table, jnp.maximum(first, second).sum(0), yes, occupied_bins(table[:, :-1]), goal, words)


def _in_column_order(found: list[Candidates], columns: Columns) -> Candidates:
    if len(found) == 1:
        return found[0]
    position = np.argsort(np.concatenate([group.columns for group in columns.groups]))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1)[:, position], *found)


def _pick(candidates: T, column: Annotated[Array, "int32 slots picks"]) -> T:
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
        bits=best.bits,
        about_holes=None,
        branch_of_level=None,
    )
