"""Naive Bayes is too sure of itself, since it takes columns that agree for independent witnesses.

One exponent t mends that, and changes no label: P(y | x) ∝ (P(y) Π P(x_i | y))^t. The folds that
choose the penalty choose t too, by log-loss.
"""

from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.metrics import LEAST_PROBABILITY
from jaxnb.core.scoring.scores import Scores, scores_of, total_loss
from jaxnb.kernels.precision import as_real
from jaxnb.naive_bayes.config import Config

AnyModel = TypeVar("AnyModel", bound=Any)

_EXPONENTS = 2 ** -(np.arange(41, dtype=np.float32) / 4)
_ROUGH_EXPONENTS = _EXPONENTS[:24:2]  # each takes a pass over all held-out rows
_ROWS_OF_A_SAMPLE = 2**12  # over all folds
_TERMS_OF_A_FOLD = 2**19
_LEAST_ROWS = 8


def tempered(model: AnyModel, exponent: Any) -> AnyModel:
    """With this exponent, if any. The prior is raised to it here, and the terms when used."""
    if exponent is None:
        return model
    exponent = as_real(exponent)
    has_rows = model.log_prior > -jnp.inf
    raised = jnp.where(has_rows, exponent * jnp.where(has_rows, model.log_prior, 0), -jnp.inf)
    return replace(model, log_prior=jax.nn.log_softmax(raised), exponent=exponent)


def exponents_to_score(config: Config, scoring: str, is_choosing: bool) -> Float[Array, " tried"]:
    """By log-loss, a penalty is judged at its best exponent. Else few columns would win."""
    if is_choosing and scoring == "log-loss":
        return as_real(_ROUGH_EXPONENTS)
    return as_real(1 if config.exponent is None else config.exponent)[None]


def scores_by_exponent(
    log_joint: Float[Array, "classes rows"],
    exponents: Float[Array, " tried"],
    held_out: Dataset,
    scoring: str,
) -> Scores:
    def of_exponent(exponent: Float[Array, ""]) -> Scores:
        shares = jax.nn.softmax(exponent * log_joint, axis=0).T
        return scores_of(shares, held_out, scoring=scoring)

    return jax.lax.map(of_exponent, exponents)


def at_best_exponents(scores: Scores) -> Scores:
    """From [folds, penalties, exponents] to [penalties, folds]."""

    def of_penalty(scores: Scores) -> Scores:
        best = total_loss(scores.loss.T).argmin()
        return jax.tree.map(lambda of_folds: of_folds[:, best], scores)

    return jax.vmap(of_penalty, in_axes=1)(scores)


def sample_size(masks: Masks, terms_of_a_row: int) -> int:
    """How many of its held-out rows a fold keeps, to choose the exponent on."""
    n_folds, n_rows = masks.shape
    wanted = min(_ROWS_OF_A_SAMPLE, 2 * n_rows) // n_folds
    return max(min(wanted, _TERMS_OF_A_FOLD // terms_of_a_row), _LEAST_ROWS)


def best_exponent(
    log_joint: Float[Array, "folds classes rows"],
    y: Int[Array, "folds rows"],
    weight: Float[Array, "folds rows"],
    data: Dataset,
) -> Float[Array, ""]:
    """Given a sample of each fold's held-out rows, and the weight that each stands for."""

    def log_loss(exponent: Float[Array, ""]) -> Float[Array, ""]:
        logs = jax.nn.log_softmax(exponent * log_joint, axis=1)
        own = jnp.take_along_axis(logs, y[:, None], axis=1)[:, 0]
        return -(weight * jnp.maximum(own, np.log(LEAST_PROBABILITY))).sum()

    exponents = as_real(_EXPONENTS)
    return exponents[data.summed(jax.lax.map(log_loss, exponents)).argmin()]
