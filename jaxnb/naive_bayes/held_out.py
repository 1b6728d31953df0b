"""Scoring each fold's held-out rows with that fold's model, all folds at once."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.binning.layout import Rows
from jaxnb.core.dataset import Dataset, Padded, extent_of
from jaxnb.core.host import ABSENT
from jaxnb.core.scoring.folds import Masks, is_held_out, listed_rows
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores, scores_of
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.kernels.gathers import at, put, take
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import real
from jaxnb.kernels.scans import sum_over
from jaxnb.naive_bayes.description import ranking
from jaxnb.naive_bayes.model import Factors, select
from jaxnb.naive_bayes.scoring import Columns, column_term, included_term

_SCORES_AT_ONCE = 2**15
_LEAST_CHUNK = 16
_COLUMNS_COMPARED = 2**9  # with every penalty, which makes a smaller program than sorting


class HeldOut(NamedTuple):
    """Some of a fold's held-out rows, padded with rows of weight 0."""

    columns: Columns
    y: Int[Array, " rows"]
    weight: Float[Array, " rows"]


class _Joining(NamedTuple):
    """The scores under the columns that have joined, and the hits of each shorter prefix."""

    scores: Float[Array, "classes rows"]
    hits: Float[Array, " prefixes"]


def gather(
    rows: Rows,
    data: Dataset,
    row: Int[Array, "folds rows"],
    is_listed: Bool[Array, "folds rows"],
) -> Annotated[HeldOut, "folds"]:
    has_gaussians = rows.values.shape[1] > 0
    values = take(rows.values, row) if has_gaussians else jnp.zeros((*row.shape, 0), real())
    cells = take(rows.cells, row)
    weight = jnp.where(is_listed, take(data.weight, row), 0)
    return HeldOut(Columns(cells.mT, values.mT), take(data.y, row), weight)


def held_out_rows(
    rows: Rows, data: Dataset, masks: Masks, room: int
) -> Annotated[HeldOut, "folds"]:
    """No fold may hold out more rows than there is room for."""
    listed, sizes = listed_rows(is_held_out(masks), room)
    return gather(rows, data, listed, jnp.arange(room) < sizes[:, None])


def scores_by_penalty(
    models: Annotated[Factors, "folds"],
    penalties: Float[Array, " grid"],
    rows: Rows,
    data: Dataset,
    masks: Masks,
    scoring: str,
    room: int,
) -> Scores:
    """[grid, folds]. `room` is as in `held_out_rows`."""
    of_fold = partial(_scores_by_prefix, data=data, scoring=scoring)

    def of_prefixes(
        models: Annotated[Factors, "folds"], n_kept: Int[Array, "some folds"]
    ) -> Scores:
        if scoring == ACCURACY:
            by_prefix = Scores.of_hits(_hits_by_prefix(models, rows, data, masks))
        else:
            of_folds = (models, n_kept.T, held_out_rows(rows, data, masks, room))
            by_prefix = lax.map(lambda one: of_fold(*one), of_folds)
        return jax.tree.map(lambda one: take(one, np.arange(len(masks))[None], n_kept), by_prefix)

    def of_all_columns(penalty: Float[Array, ""]) -> Scores:
        selected = jax.vmap(select, (0, None))(models, penalty)
        n_kept = jnp.full((1, len(masks)), extent_of(data).n_columns, jnp.int32)
        return jax.tree.map(jnp.ravel, of_prefixes(selected, n_kept))

    if models.averaged or models.weighted:
        # The penalty changes every column's term, so each takes a pass of its own.
        return lax.map(of_all_columns, penalties)
    return of_prefixes(models, jax.vmap(n_above, (0, None), 1)(models.merit, penalties))


def n_above(
    merit: Float[Array, " columns"], penalties: Float[Array, " grid"]
) -> Int[Array, " grid"]:
    """How many columns each penalty keeps."""
    if len(merit) <= _COLUMNS_COMPARED:
        return (merit > penalties[:, None]).sum(1, dtype=jnp.int32)
    return (len(merit) - jnp.searchsorted(jnp.sort(merit), penalties, side="right")).astype(
        jnp.int32
    )


def _term_of(model: Factors) -> Callable[..., Float[Array, "classes rows"]]:
    return included_term if model.averaged or model.weighted else column_term


def _scores_by_prefix(
    model: Factors, wanted: Int[Array, " some"], held_out: HeldOut, data: Dataset, scoring: str
) -> Scores:
    """Of one fold, with the best 0, 1, 2, ... columns. Only the `wanted` prefixes are scored."""
    order = ranking(model.merit)
    is_wanted = jnp.zeros(len(order) + 1, bool).at[wanted].set(True)
    rows = Dataset(ABSENT, held_out.y, held_out.weight, data.n_classes, (), data.sharding)

    def score_and_add(
        n_joined: Int[Array, ""], state: tuple[Array, Scores]
    ) -> tuple[Array, Scores]:
        scores, found = state

        def with_its_score() -> Scores:
            shares = jax.nn.softmax(or_the_prior(scores, model.log_prior), axis=0).T
            own = scores_of(shares, rows, scoring=scoring)
            return jax.tree.map(lambda all, one: put(all, n_joined, one), found, own)

        term = _term_of(model)(model, at(order, n_joined), held_out.columns)
        return scores + term, lax.cond(at(is_wanted, n_joined), with_its_score, lambda: found)

    scores = lax.broadcast_in_dim(model.log_prior, (data.n_classes, len(held_out.y)), [0])
    nothing = Scores.of_hits(jnp.zeros(len(order) + 1, real()))
    return lax.fori_loop(0, wanted.max() + 1, score_and_add, (scores, nothing))[1]


def _hits_by_prefix(
    models: Annotated[Factors, "folds"], rows: Rows, data: Dataset, masks: Masks
) -> Float[Array, "folds prefixes"]:
    """The hits with the best 0, 1, 2, ... columns by merit: one pass serves every penalty."""
    n_folds, n_rows = masks.shape
    rows_per_fold = -(-n_rows // n_folds)
    rows_at_once = at_once(_SCORES_AT_ONCE) // (n_folds * data.n_classes)
    chunk = min(max(_LEAST_CHUNK, rows_at_once), rows_per_fold)
    listed, sizes = listed_rows(is_held_out(masks), n_rows + chunk)
    orders = jax.vmap(ranking)(models.merit)

    def add_chunk(
        number: Int[Array, ""], hits: Float[Array, "folds prefixes"]
    ) -> Float[Array, "folds prefixes"]:
        start = number * chunk
        row = lax.dynamic_slice_in_dim(listed, start, chunk, axis=1)
        is_listed = start + jnp.arange(chunk) < sizes[:, None]
        held_out = gather(rows, data, row, is_listed)
        return hits + jax.vmap(partial(_hits_as_columns_join, data))(models, orders, held_out)

    n_chunks = (sizes.max() + chunk - 1) // chunk
    no_hits = jnp.zeros((n_folds, orders.shape[1] + 1), real())
    return data.summed(lax.fori_loop(0, n_chunks, add_chunk, no_hits))


def _hits_as_columns_join(
    data: Dataset, model: Factors, order: Int[Array, " columns"], held_out: HeldOut
) -> Float[Array, " columns+1"]:
    term = _term_of(model)
    is_right = _is_right if isinstance(data, Padded) else _is_right_unrolled

    def score_and_add(n_joined: Int[Array, ""], state: _Joining) -> _Joining:
        hits = jnp.where(is_right(model, state.scores, held_out.y), held_out.weight, 0).sum()
        scores = state.scores + term(model, at(order, n_joined), held_out.columns)
        return _Joining(scores, put(state.hits, n_joined, hits))

    scores = lax.broadcast_in_dim(model.log_prior, (data.n_classes, len(held_out.y)), [0])
    start = _Joining(scores, jnp.zeros(len(order) + 1, real()))
    return lax.fori_loop(0, extent_of(data).n_columns + 1, score_and_add, start).hits


def _is_right(
    model: Factors, scores: Float[Array, "classes rows"], y: Int[Array, " rows"]
) -> Bool[Array, " rows"]:
    """Whether `predict_proba` would put class y first."""
    is_possible = scores.max(0) > -jnp.inf
    return y == jnp.where(is_possible, scores.argmax(0), model.log_prior.argmax())


def _is_right_unrolled(
    model: Factors, scores: Float[Array, "classes rows"], y: Int[Array, " rows"]
) -> Bool[Array, " rows"]:
    """`_is_right` for a large table. Unlike an argmax, it fuses into one vectorised loop."""
    labels = jnp.arange(len(scores), dtype=jnp.int32)[:, None]
    own = sum_over(lambda score, label: jnp.where(label == y, score, 0), scores, labels)

    def is_ahead(
        score: Float[Array, "*classes rows"], label: Int[Array, "*classes 1"]
    ) -> Int[Array, "*classes rows"]:
        wins_tie = (score == own) & (label < y)
        return ((score > own) | wins_tie).astype(jnp.int32)

    n_ahead = sum_over(is_ahead, scores, labels)
    n_possible = sum_over(lambda score: (score > -jnp.inf).astype(jnp.int32), scores)
    return jnp.where(n_possible > 0, n_ahead == 0, y == model.log_prior.argmax())
