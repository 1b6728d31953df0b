"""Scoring a fold's held-out rows with every penalty.

A penalty keeps a prefix of the columns, ranked by merit. So the columns join one after another, and
one pass gives the score of every prefix.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.binning.layout import Rows
from jaxnb.core.dataset import Dataset
from jaxnb.core.host import ABSENT
from jaxnb.core.scoring.folds import listed_rows
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores
from jaxnb.core.statistics.posterior import or_the_prior
from jaxnb.core.statistics.sample import sampled
from jaxnb.kernels.gathers import at, put, take
from jaxnb.kernels.loops import repeat
from jaxnb.kernels.platform import on_accelerator
from jaxnb.kernels.precision import real
from jaxnb.naive_bayes.calibration import scores_by_exponent
from jaxnb.naive_bayes.description import ranking
from jaxnb.naive_bayes.model import Factors, inclusion_for, select
from jaxnb.naive_bayes.scoring import ByColumn, column_term, included, included_term

_SCORES_AT_ONCE = 2**13
_LEAST_CHUNK = 16
_TERMS_OF_AN_ACCELERATOR = 2**25
_COLUMNS_COMPARED = 2**9  # with every penalty, which makes a smaller program than sorting


class HeldOut(NamedTuple):
    """Some of a fold's held-out rows, padded with rows of weight 0."""

    columns: ByColumn
    y: Int[Array, " rows"]
    weight: Float[Array, " rows"]


def held_out_rows(rows: Rows, held_out: Dataset, capacity: int) -> HeldOut:
    """The rows that have weight, of which there may be at most `capacity`."""
    (listed,), (size,) = listed_rows(held_out.weight[None] > 0, capacity)
    return _gathered(rows, held_out, listed, jnp.arange(capacity) < size)


class Sample(NamedTuple):
    """Some of a fold's held-out rows, in a form that can be scored with any penalty.

    Attributes:
        terms: Of each column, as if it were included.
        weight: What the rows stand for.
    """

    log_prior: Float[Array, " classes"]
    merit: Float[Array, " columns"]
    terms: Float[Array, "columns classes rows"]
    y: Int[Array, " rows"]
    weight: Float[Array, " rows"]

    def log_joint(self, penalty: Float[Array, ""], averaged: bool) -> Float[Array, "classes rows"]:
        inclusion = inclusion_for(self.merit, penalty, averaged)
        terms = jax.vmap(partial(included, averaged=averaged))(self.terms, inclusion)
        return or_the_prior(self.log_prior[:, None] + terms.sum(0), self.log_prior)


def sample_of(model: Factors, rows: Rows, held_out: Dataset, size: int) -> Sample:
    row, weight = sampled(held_out.weight, size)
    some = _gathered(rows, held_out, row, jnp.ones(size, bool))
    every_column = jnp.arange(len(model.merit), dtype=jnp.int32)
    terms = jax.vmap(partial(column_term, model, columns=some.columns))(every_column)
    return Sample(model.log_prior, model.merit, terms, some.y, weight)


def _gathered(
    rows: Rows, data: Dataset, row: Int[Array, " some"], is_listed: Bool[Array, " some"]
) -> HeldOut:
    has_gaussians = rows.values.shape[1] > 0
    values = take(rows.values, row) if has_gaussians else jnp.zeros((len(row), 0), real())
    weight = jnp.where(is_listed, take(data.weight, row), 0)
    return HeldOut(ByColumn(take(rows.cells, row).T, values.T), take(data.y, row), weight)


def scores_by_penalty(
    model: Factors,
    penalties: Float[Array, " grid"],
    exponents: Float[Array, " tried"],
    rows: Rows,
    held_out: Dataset,
    scoring: str,
    capacity: int,
) -> Scores:
    """The Scores as [penalties, exponents]. `capacity` is as in `held_out_rows`."""

    def of_prefixes(model: Factors, n_kept: Int[Array, " some"]) -> Scores:
        if scoring == ACCURACY:
            hits = _hits_by_prefix(model, n_kept.max(), rows, held_out, capacity)
            by_prefix = Scores.of_hits(hits[:, None])
        else:
            listed = held_out_rows(rows, held_out, capacity)
            by_prefix = _scores_by_prefix(model, n_kept, exponents, listed, held_out, scoring)
        return jax.tree.map(lambda scores: take(scores, n_kept), by_prefix)

    def of_all_columns(penalty: Float[Array, ""]) -> Scores:
        n_kept = jnp.full(1, held_out.extent.n_columns, jnp.int32)
        return jax.tree.map(itemgetter(0), of_prefixes(select(model, penalty), n_kept))

    if model.averaged or model.weighted:
        # The penalty changes every column's term, so each takes a pass of its own.
        return lax.map(of_all_columns, penalties)
    return of_prefixes(model, n_above(model.merit, penalties))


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
    model: Factors,
    wanted: Int[Array, " some"],
    exponents: Float[Array, " tried"],
    held_out: HeldOut,
    data: Dataset,
    scoring: str,
) -> Scores:
    """With the best 0, 1, 2, ... columns. Only the `wanted` prefixes are scored."""
    order = ranking(model.merit)
    is_wanted = jnp.zeros(len(order) + 1, bool).at[wanted].set(True)
    rows = Dataset(ABSENT, held_out.y, held_out.weight, data.n_classes, (), data.sharding)

    def score_and_add(
        n_joined: Int[Array, ""], state: tuple[Array, Scores]
    ) -> tuple[Array, Scores]:
        scores, found = state

        def with_its_score() -> Scores:
            log_joint = or_the_prior(scores, model.log_prior)
            own = scores_by_exponent(log_joint, exponents, rows, scoring)
            return jax.tree.map(lambda all, one: put(all, n_joined, one), found, own)

        term = _term_of(model)(model, at(order, n_joined), held_out.columns)
        return scores + term, lax.cond(at(is_wanted, n_joined), with_its_score, lambda: found)

    scores = lax.broadcast_in_dim(model.log_prior, (data.n_classes, len(held_out.y)), [0])
    nothing = Scores.of_hits(jnp.zeros((len(order) + 1, len(exponents)), real()))
    return lax.fori_loop(0, wanted.max() + 1, score_and_add, (scores, nothing))[1]


def _hits_by_prefix(
    model: Factors, longest: Int[Array, ""], rows: Rows, held_out: Dataset, capacity: int
) -> Float[Array, " prefixes"]:
    """The weight that is classified right with the best 0, 1, 2, ... columns, up to `longest`."""
    order = ranking(model.merit)
    chunk = _SCORES_AT_ONCE // held_out.n_classes
    if on_accelerator():
        chunk = _TERMS_OF_AN_ACCELERATOR // (held_out.n_classes * len(order))
    chunk = min(max(_LEAST_CHUNK, chunk), capacity)
    (listed,), (size,) = listed_rows(held_out.weight[None] > 0, capacity + chunk)

    def add_chunk(number: Int[Array, ""], hits: Float[Array, " prefixes"]) -> Array:
        start = number * chunk
        row = lax.dynamic_slice_in_dim(listed, start, chunk)
        some = _gathered(rows, held_out, row, start + jnp.arange(chunk) < size)
        return hits + _hits_as_columns_join(model, order, longest, some)

    n_chunks = 1 if chunk == capacity else (size + chunk - 1) // chunk
    return held_out.summed(repeat(n_chunks, add_chunk, jnp.zeros(len(order) + 1, real())))


def _hits_as_columns_join(
    model: Factors, order: Int[Array, " columns"], longest: Int[Array, ""], held_out: HeldOut
) -> Float[Array, " columns+1"]:
    term = partial(_term_of(model), model, columns=held_out.columns)
    prior = lax.broadcast_in_dim(model.log_prior, (len(model.log_prior), len(held_out.y)), [0])

    def hits_of(scores: Float[Array, "classes rows"]) -> Float[Array, ""]:
        return jnp.where(_is_right(model, scores, held_out.y), held_out.weight, 0).sum()

    if on_accelerator():
        return jax.vmap(hits_of)(lax.cumsum(jnp.concatenate([prior[None], jax.vmap(term)(order)])))

    # The same, with only one prefix's scores in a CPU's cache at a time.
    def score_and_add(n_joined: Int[Array, ""], state: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, hits = state
        return scores + term(at(order, n_joined)), put(hits, n_joined, hits_of(scores))

    no_hits = jnp.zeros(len(order) + 1, real())
    return lax.fori_loop(0, longest + 1, score_and_add, (prior, no_hits))[1]


def _is_right(
    model: Factors, scores: Float[Array, "classes rows"], y: Int[Array, " rows"]
) -> Bool[Array, " rows"]:
    """Whether `predict_proba` would put class y first."""
    is_possible = scores.max(0) > -jnp.inf
    return y == jnp.where(is_possible, scores.argmax(0), model.log_prior.argmax())
