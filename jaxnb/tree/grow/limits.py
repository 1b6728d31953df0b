"""From a Config to the Job that the grower takes."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.tree.config import AUTO_BINS, EXACT_CLASSES, EXACT_ROWS, Config
from jaxnb.tree.criterion import Target
from jaxnb.tree.grow.job import Job, Limits
from jaxnb.tree.monotonic import directions_for
from jaxnb.tree.splitters.columns import prepare
from jaxnb.tree.splitters.draw import Draw, seed_of
from jaxnb.tree.splitters.lookahead import cost as lookahead

_DEEPEST = 2**30
_DEEPEST_IN_A_FIXED_LOOP = 24  # a tree seldom reaches a larger `max_depth`


def job_for(
    config: Config,
    data: Dataset,
    target: Target,
    least_errors: ArrayLike,
    key: Array | None,
    absent_rows_are_blank: bool = False,
) -> Job:
    """`least_errors` is as in Limits. The key draws the columns for `max_features`."""
    n_bins = bins_for(config, data.n_rows, data.n_classes, is_sharded=data.sharding is not None)
    if config.search == "lookahead":
        lookahead.check_lookahead(config, data, depth_for(config), n_bins)
    depth = depth_for(config)
    limits = Limits(
        max_depth=_traced_depth(config),
        min_samples_split=config.min_samples_split,
        min_impurity=config.min_impurity,
        min_gain=config.min_gain,
        significance=config.significance,
        least_errors=least_errors,
        may_be_missing=jnp.ones(len(data.n_levels), bool),
        capacity=capacity_for(config, data.n_rows, data.n_levels),
        n_splits=1 + min(config.max_surrogates, len(data.n_levels) - 1),
        n_branches=branches_for(config, data.n_levels),
        asks_if_missing=config.missing == "informative",
        directions=directions_for(config, data),
        draw=None if config.max_features is None else Draw(seed_of(key), config.max_features),
        depth_bound=depth if depth <= _DEEPEST_IN_A_FIXED_LOOP else None,
        looks_ahead=config.search == "lookahead",
        charges_choices=config.charge_choices,
        is_greedy=config.search == "greedy" or depth > lookahead.DEPTHS,
    )
    return Job(data, prepare(data, n_bins, absent_rows_are_blank), target, limits)


def depth_for(config: Config) -> int:
    """A path of d splits leaves at least d + 1 leaves. A traced `max_depth` bounds nothing yet."""
    depth = min(config.max_depth, _DEEPEST) if isinstance(config.max_depth, int) else _DEEPEST
    return depth if config.max_leaves is None else min(depth, config.max_leaves - 1)


def _traced_depth(config: Config) -> ArrayLike:
    if config.max_depth is None or isinstance(config.max_depth, int):
        return depth_for(config)
    if config.search == "lookahead":
        raise ValueError("lookahead weighs its cost by max_depth, so that must be a Python number")
    return jnp.minimum(config.max_depth, depth_for(config)).astype(jnp.int32)


def branches_for(config: Config, n_levels: tuple[int, ...]) -> int:
    """The most children that a node can have."""
    return max(2, *n_levels) if config.splits == "multiway" else 2


def bins_for(config: Config, n_rows: int, n_classes: int, is_sharded: bool = False) -> int | None:
    """`max_bins` with "auto" resolved."""
    if is_sharded and config.max_bins is None:
        option = spelt("max_bins", None)
        raise ValueError(f"a sharded tree sums histograms, so it needs bins, not {option}")
    if isinstance(config.max_bins, str) and config.search == "lookahead":
        return min(lookahead.BINS, max(n_rows, 2))
    if isinstance(config.max_bins, str):
        most_rows = EXACT_ROWS * EXACT_CLASSES // max(n_classes, EXACT_CLASSES)
        return None if n_rows <= most_rows and not is_sharded else AUTO_BINS
    return config.max_bins


def capacity_for(config: Config, n_rows: int, n_levels: tuple[int, ...]) -> int:
    """The most nodes that the tree can have. Every leaf has a row, so 2 · rows is always enough."""
    capacity = 2 * n_rows
    if depth_for(config) < n_rows.bit_length():
        capacity = min(capacity, 2 * branches_for(config, n_levels) ** depth_for(config))
    return min(capacity, config.max_nodes or capacity)
