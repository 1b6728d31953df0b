"""Growing and pruning a tree of classes, and cross-validating its penalty."""

from dataclasses import replace
from functools import partial

import jax
from jax import Array
from jaxtyping import Float

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring import search
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Scores
from jaxnb.tree.config import Config
from jaxnb.tree.model import Model
from jaxnb.tree.prune.grid import Penalties
from jaxnb.tree.task import Choices, tree_task


@jax.jit
@kernel
def fit(
    config: Config, data: Dataset, key: Array | None = None, validation: Dataset | None = None
) -> Model:
    """Grow a tree and prune it. A pure function, for `jit` and `vmap`.

    Args:
        config: How to grow and prune.
        data: The training rows.
        key: Draws the columns for `max_features`, and the rows that reduced-error holds out.
        validation: Rows for reduced-error pruning to use instead.

    Returns:
        The pruned tree. Its shares are differentiable in the row weights, with the splits held
        fixed; rows that reduced-error holds out, and `x`, have a gradient of 0. Under `vmap`, an
        accelerator grows the trees together, and a CPU one after another.

    Example:
        >>> model = tree.fit(tree.Config(penalty=0.05), data)
        >>> round(float((tree.predict(model, data.x) == data.y).mean()), 2)
        0.95
    """
    # With no least penalty, a vmap over penalties grows one tree.
    return search.fit(tree_task(config, data, key, validation))


def penalty_hits(
    config: Config, penalties: Penalties, data: Dataset, masks: Masks, key: Array | None = None
) -> Float[Array, "penalties folds"]:
    """Cross-validate many penalties for the price of one tree per fold.

    Args:
        config: How to grow, and the rule to prune by.
        penalties: Those to try.
        data: The rows.
        masks: The rows that each fold holds out.
        key: As for `fit`.

    Returns:
        The weight of each fold that is classified right with each penalty.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> hits = tree.penalty_hits(tree.Config(), jnp.array([0.01, 1.0]), data, masks)
        >>> float(hits[1].sum())  # the root alone is right about the Adelie penguins
        152.0
    """
    return penalty_scores(config, penalties, data, masks, key).hits


@partial(jax.jit, static_argnames="scoring")
@kernel
def penalty_scores(
    config: Config,
    penalties: Penalties,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    scoring: str = ACCURACY,
) -> Scores:
    """What `selection.search` asks of a family that can sweep its penalty: [penalties, folds]."""
    task = replace(tree_task(config, data, key, choices=Choices(scoring=scoring)), masks=masks)
    swept = search.sweep_folds(task, task.grid_of(penalties))
    return jax.tree.map(lambda scores: scores[:, 0].T, swept.scores)
