"""Count, estimate and select, put together."""

from dataclasses import replace

import jax
from jax import Array

from jaxnb.core.binning.histograms import Binned, Histograms, binned, histograms_of
from jaxnb.core.conventions import kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.schedule import TRACED, Schedule
from jaxnb.core.scoring.folds import Masks
from jaxnb.naive_bayes.config import Config
from jaxnb.naive_bayes.forward import forward_merit
from jaxnb.naive_bayes.model import Model, Rule, estimate, select
from jaxnb.naive_bayes.multinomial import Multinomial, fit_multinomial
from jaxnb.naive_bayes.scoring import AnyModel
from jaxnb.naive_bayes.statistics import Statistics, add, count, moments_of
from jaxnb.naive_bayes.weights import column_weights


@jax.jit
@kernel
def fit(config: Config, data: Dataset, key: Array | None = None) -> AnyModel:
    """Count, estimate, and select the columns. A pure function, differentiable in `alpha`.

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
    return fit_on(TRACED, config, data, key)


def fit_on(
    schedule: Schedule, config: Config, data: Dataset, key: Array | None, validation: None = None
) -> AnyModel:
    """`fit`, as a procedure."""
    if config.numeric == "multinomial":
        return schedule.call(fit_multinomial, Rule.of(config), data)
    return fit_binned(schedule, config, binned_on(schedule, config, data), data, key)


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
        return fit_multinomial(Rule.of(config), data, model)
    if data.n_levels != model.layout.n_levels or data.n_classes != len(model.log_prior):
        raise ValueError("the new rows must have the model's n_levels and n_classes")
    statistics = add(model.statistics, count(model.layout, model.layout.rows(data.x), data))
    rule = Rule.of(config)
    intervals = model.layout.intervals(statistics.cells, rule.price_of_a_cut)
    updated = estimate(rule, model.layout, statistics, intervals)
    if config.selection == "forward":
        updated = replace(updated, merit=model.merit)
    if updated.weighted:
        updated = replace(updated, inclusion=model.inclusion)
    return select(updated, config.penalty)


def binned_on(schedule: Schedule, config: Config, data: Dataset) -> Binned:
    max_bins = config.max_bins if config.numeric == "discretize" else None
    return schedule.call(binned, data, max_bins=max_bins)


def fit_binned(
    schedule: Schedule,
    config: Config,
    table: Binned,
    data: Dataset,
    key: Array | None,
    masks: Masks | None = None,
) -> Model:
    """The part of a fit that the weights matter to. Forward selection uses `masks`, if given."""
    rule = Rule.of(config)
    cells = table.rows.cells
    histograms = schedule.call(histograms_of, table.layout, cells, data, rule.price_of_a_cut)
    model = schedule.call(_estimated, rule, table, histograms, data)
    if config.selection == "weights":
        weights = column_weights(schedule, rule, model, table, histograms.intervals, data)
        return replace(model, inclusion=weights)
    if config.selection != "forward":
        return model
    merit = forward_merit(schedule, rule, table, data, key, config.cv, masks)
    return schedule.call(select, replace(model, merit=merit), config.penalty)


def _estimated(rule: Rule, table: Binned, histograms: Histograms, data: Dataset) -> Model:
    moments = moments_of(table.rows, data, data.y, data.n_classes)
    statistics = Statistics(histograms.classes, histograms.cells, moments)
    return estimate(rule, table.layout, statistics, histograms.intervals)
