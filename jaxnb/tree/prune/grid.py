"""The penalties and shrinkages that the folds choose among."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxnb.core.dataset import Dataset, weight_by_class
from jaxnb.core.statistics.information import entropy
from jaxnb.kernels.fixed_point import reproducible_sum
from jaxnb.kernels.precision import real

Penalties = Float[Array, " penalties"]

SHRINKAGES = np.float32(2) ** np.arange(-1, 9, dtype=np.float32)
_LEAST_NATS = 2.0  # that a leaf must save: about what the best of a few useless splits does
_LEAST_SHARE_OF_A_ROW = 1e-3  # of the variance, that a leaf must save
_N_PENALTIES = 48
_FEW_ERRORS = 4


def around_plain_mdl() -> Float[np.ndarray, " penalties"]:
    """The penalties for MDL: 0, and four to an octave on either side of 1."""
    octaves = (np.arange(_N_PENALTIES - 1) - _N_PENALTIES // 2) / 4
    return np.append(0, 2**octaves).astype(np.float32)


def up_to_the_root(
    data: Dataset,
    losses: Float[Array, "classes classes"] | None,
    n_folds: ArrayLike,
    floor: float,
) -> Penalties:
    """The penalties for cost-complexity: evenly in log, up to what leaves only the root."""
    if losses is None:
        losses = 1 - jnp.eye(data.n_classes, dtype=real())
    counts = data.summed(reproducible_sum(weight_by_class(data)))
    n_rows = _n_copies(data, counts)
    least_loss = jnp.where(losses > 0, losses, jnp.inf).min()
    one_error = jnp.where(losses.any(), least_loss, 1) / n_rows
    least = floor or one_error / 4
    at_root = (counts[:, None] * losses).sum(0).min() / counts.sum()

    steps = np.linspace(0, 1, _N_PENALTIES if floor else _N_PENALTIES - 1, dtype=np.float32)
    errors = least / one_error * jnp.maximum(at_root / least, 2) ** steps
    penalties = _alike_in_folds(errors, n_folds) * one_error
    return penalties if floor else jnp.pad(penalties, (1, 0))


def by_log_loss(data: Dataset) -> Penalties:
    """The penalties for cost-complexity by log-loss: evenly in log, up to what leaves the root."""
    counts = data.summed(reproducible_sum(weight_by_class(data)))
    least = _LEAST_NATS / _n_copies(data, counts)
    steps = np.linspace(0, 1, _N_PENALTIES, dtype=np.float32)
    return least * jnp.maximum(entropy(counts) / least, 2) ** steps


def by_squared_error(variance: Float[Array, ""], weight: Float[Array, ""]) -> Penalties:
    """The penalties for real targets: 0, and evenly in log up to what leaves only the root."""
    least = _LEAST_SHARE_OF_A_ROW / jnp.maximum(weight, 1)
    steps = np.linspace(1, 0, _N_PENALTIES - 1, dtype=np.float32)
    return jnp.pad(variance * least**steps, (1, 0))


def _n_copies(data: Dataset, counts: Float[Array, " classes"]) -> Float[Array, ""]:
    """The rows that the weights stand for. A row that weighs less than 1 is still a row."""
    return jnp.maximum(counts.sum(), data.summed((data.weight > 0).sum()).astype(real()))


def _alike_in_folds(errors: Penalties, n_folds: ArrayLike) -> Penalties:
    """Penalties, as errors per leaf, moved down from just above a small whole number.

    Very many splits save exactly one error, or two. Such a penalty prunes them all from the final
    tree, but from no fold's, which has fewer rows. So it would be chosen for an accuracy that it
    does not have.
    """
    whole = jnp.floor(errors * (1 + 1e-6))
    misleads = (whole <= _FEW_ERRORS) & (errors * (1 - 1 / n_folds) < whole)
    previous = jnp.pad(errors[:-1], (1, 0), constant_values=jnp.inf)
    return jnp.where(misleads & (0.99 * whole > previous), 0.99 * whole, errors)
