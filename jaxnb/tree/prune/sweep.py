"""Scoring one grown tree on held-out rows, for every penalty and every shrinkage."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxnb.core.scoring.metrics import ACCURACY, BY_NAME, Groups, right_counts
from jaxnb.core.scoring.scores import Scores
from jaxnb.tree.model import Model, labels_of, shares_of
from jaxnb.tree.prune.calibration import Paths
from jaxnb.tree.prune.costs import Spans, losses_of
from jaxnb.tree.prune.shrinkage import shares_with


class PruningGrid(NamedTuple):
    """The candidates: every pair of a penalty and a shrinkage, if there are any of those."""

    penalties: Float[Array, " penalties"]
    shrinkages: Float[Array, " shrinkages"] | None = None


class Sweep(NamedTuple):
    """How one grown tree scores with each candidate.

    Attributes:
        scores: [shrinkages, penalties], with one row if there is no shrinkage.
        overflowed: As in the Model.
        paths: Of some held-out rows, if the shrinkage is to be chosen after the penalty.
    """

    scores: Scores
    overflowed: Bool[Array, ""]
    paths: Paths | None = None


def sweep(
    model: Model,
    spans: Spans,
    grid: PruningGrid,
    counts: Float[Array, "nodes classes"],
    scoring: str,
) -> Sweep:
    """Score a tree with every candidate, from the held-out `counts` of its nodes.

    A node counts for the penalties that make it a leaf.
    """

    def terms(shares: Array, label: Array, counts: Array) -> Float[Array, "chunk 2"]:
        hits = right_counts(label, counts).sum(1)
        return jnp.stack([hits, losses_of(model, label, counts)], axis=1)

    def scored(shrinkage: Float[Array, ""] | None) -> Scores:
        own = shares_with(model, shrinkage)
        shares = shares_of(own)
        label = labels_of(own, model.loss_matrix)
        groups = Groups(shares, label, counts, *spans, grid.penalties, model.n_entries)
        hits, loss = groups.total(terms).T
        if scoring == ACCURACY:
            return Scores(hits, loss)
        return Scores.of_score(hits, BY_NAME[scoring](groups), counts[0].sum())

    if grid.shrinkages is None:
        scores = jax.tree.map(lambda one: one[None], scored(None))
    else:
        scores = lax.map(scored, grid.shrinkages)
    return Sweep(scores, model.overflowed)
