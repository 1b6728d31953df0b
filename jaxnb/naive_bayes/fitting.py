"""Fitting naive Bayes to a table, and adding more rows to a model."""

from dataclasses import replace

import jax
from jax import Array

from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring import search
from jaxnb.naive_bayes.calibration import tempered
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.model import estimate, select
from jaxnb.naive_bayes.multinomial import Multinomial, fit_multinomial
from jaxnb.naive_bayes.scoring import AnyModel
from jaxnb.naive_bayes.statistics import add, count
from jaxnb.naive_bayes.task import bayes_task


@jax.jit
@kernel
def fit(config: Config, data: Dataset, key: Array | None = None) -> AnyModel:
    """Count, estimate, and select the columns. A pure function.

    It is differentiable in `alpha` and the rows' weights. Bins are steps, so the gradient in `x` is
    exactly 0; for one in `x`, use `numeric="gaussian"`. The gradient in `penalty` is 0 too, unless
    `selection="average"`.

    Args:
        config: The estimate, and the rule and penalty of the selection.
        data: The training rows.
        key: Draws the folds of forward selection; nothing else is random.

    Returns:
        The fitted Model; for counts, a multinomial one with fewer fields.

    Example:
        >>> model = naive_bayes.fit(naive_bayes.Config(penalty=1), data)
        >>> model.inclusion.tolist()  # a penguin's sex says nothing about its species
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0]
    """
    return tempered(search.fit(bayes_task(config, data, key)), config.exponent)


@jax.jit
@kernel
def update(config: Config, model: AnyModel, data: Dataset, key: Array | None = None) -> AnyModel:
    """Add the counts of more rows. The bins, a forward selection and weights stay as they are.

    Args:
        config: The estimate, and the rule and penalty of the selection.
        model: From `fit` or `update`.
        data: More rows, with the same columns and classes.
        key: Unused, since nothing is drawn at random.

    Returns:
        The Model of the old rows and the new.

    Example:
        >>> model = naive_bayes.fit(naive_bayes.Config(), data)
        >>> naive_bayes.update(naive_bayes.Config(), model, data).statistics.classes.tolist()
        [304.0, 136.0, 248.0]
    """
    if isinstance(model, Multinomial):
        return tempered(fit_multinomial(config, data, model), config.exponent)
    if data.n_levels != model.layout.n_levels or data.n_classes != len(model.log_prior):
        raise ValueError("the new rows must have the model's n_levels and n_classes")
    statistics = add(model.statistics, count(model.layout, model.layout.rows(data.x), data))
    updated = estimate(config, model.layout, statistics, data.extent)
    if config.selection == "forward":
        updated = replace(updated, merit=model.merit)
    if updated.weighted:
        updated = replace(updated, inclusion=model.inclusion)
    return tempered(select(updated, config.penalty), config.exponent)
