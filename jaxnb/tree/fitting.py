"""Growing and pruning, put together."""

from dataclasses import replace
from typing import Annotated

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxnb.core.dataset import Dataset
from jaxnb.tree.columns import Columns, prepare
from jaxnb.tree.config import Config, bins_for
from jaxnb.tree.grow import grow
from jaxnb.tree.model import Model
from jaxnb.tree.pruning import prune_cost_complexity, pruned_hits


def fit(config: Config, data: Dataset, key: Array | None = None) -> Model:
    """Grow a tree and prune it. A pure function, for `jit` and `vmap`; it draws nothing at random."""
    return prune(config, unpruned(config, data, columns_of(config, data)))


def columns_of(config: Config, data: Dataset) -> Columns:
    return prepare(jax.lax.stop_gradient(data.x), data.n_levels, bins_for(config, len(data.x)))


def unpruned(config: Config, data: Dataset, columns: Columns) -> Model:
    # Without the options that growing ignores, a vmap over penalties grows one tree, and rules share one program.
    return grow(replace(config, prune=None, penalty=0.0, max_bins=None), data, columns)


def prune(config: Config, model: Model) -> Model:
    """Prune by the rule and penalty of `config`."""
    return model if config.prune is None else prune_cost_complexity(model, config.penalty)


def penalty_hits(
    config: Config,
    penalties: Annotated[Array, "penalties"],
    data: Dataset,
    masks: Annotated[Array, "bool folds rows"],
    key: Array | None = None,
) -> Annotated[Array, "penalties folds"]:
    """The weight of each fold that is classified right with each penalty, from one tree per fold."""
    columns = columns_of(config, data)

    def one_fold(held_out: Array) -> Array:
        return held_out_hits(
            config, unpruned(config, data.masked(~held_out), columns), penalties, data.masked(held_out)
        )

    return jax.vmap(one_fold, out_axes=1)(masks)


def held_out_hits(
    config: Config, model: Model, penalties: Annotated[ArrayLike, "penalties"], held_out: Dataset
) -> Annotated[Array, "penalties"]:
    # A penalty of 0 prunes only splits that change no label.
    return pruned_hits(model, 0 * penalties if config.prune is None else penalties, held_out)
