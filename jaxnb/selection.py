"""Cross-validation and grid search for any family: a module with `fit` and `predict_proba`.

A fold is a mask on the weights, never a slice, so all folds have one shape and run in one program.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxnb.core.conventions import formula, kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.checks import check_integer, suggestion
from jaxnb.core.options.declarations import Integer, Options, options_of
from jaxnb.core.pytree import traced_fields
from jaxnb.core.scoring.folds import Masks, check_masks, fold_masks
from jaxnb.core.scoring.metrics import ACCURACY, Scoring, check_scoring
from jaxnb.core.scoring.scores import Scores, best_candidate, fold_weights, scores_of
from jaxnb.kernels.precision import real

__all__ = ["Family", "SearchResult", "cross_validate", "fold_masks", "search"]

T = TypeVar("T")
Candidates = dict[str, Real[Array, " grid"]]

_NO_LIMIT = 2**30  # stands for None among whole numbers


class Family(Protocol):
    """What selection needs of a family: any module, class or object with these two functions.

    A family may offer more. `predict(model, x)` is used if its class is not always the likeliest
    one. `penalty_hits(config, penalties, data, masks, key)`, the held-out weight that is classified
    right as [penalties, folds], is used if it can sweep its penalty faster than by refitting.

    Example:
        >>> all(hasattr(mlp, name) for name in ("fit", "predict_proba"))
        True
    """

    def fit(self, config: Any, data: Dataset, key: Array | None = None) -> Any:
        """Learn a model.

        Args:
            config: The family's options, as a pytree.
            data: The training rows.
            key: For whatever is random.

        Returns:
            A pytree of arrays.

        Example:
            >>> tree.fit(tree.Config(), data, key).n_columns
            6
        """

    def predict_proba(
        self, model: Any, x: Real[ArrayLike, "rows columns"]
    ) -> Float[Array, "rows classes"]:
        """Apply a model.

        Args:
            model: What `fit` returned.
            x: Encoded rows.

        Returns:
            The probability of each class, for each row.

        Example:
            >>> tree.predict_proba(tree.fit(tree.Config(), data), data.x).shape
            (344, 3)
        """


class SearchResult(NamedTuple):
    """The outcome of `search`.

    Attributes:
        scores: Held-out accuracy, or whatever `scoring` asked for.
        best: The Config that won.
        candidates: The value of each searched field in each row of `scores`.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> result = selection.search(tree, tree.Config(), {"penalty": [0.01, 1]}, data, masks)
        >>> result.scores.shape
        (2, 5)
    """

    scores: Float[Array, "grid folds"]
    best: Any
    candidates: Candidates


def cross_validate(
    family: Family,
    config: Any,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    *,
    batch_size: int | None = None,
    scoring: Scoring = ACCURACY,
) -> Float[Array, " folds"]:
    """Score each fold with a model that was fitted on the other rows.

    Args:
        family: A module such as `jaxnb.tree`.
        config: Its Config.
        data: The rows.
        masks: The rows that each fold holds out.
        key: Given to every fit.
        batch_size: At most this many models exist at once, to bound memory. By default all do.
        scoring: "accuracy", "log-loss", "auc" or "balanced-accuracy"; or a function of the class
            shares, labels and weights of all rows, where those not held out weigh 0. A greater
            score is better, so the log-loss is negated.

    Returns:
        The score of each fold; NaN for one without weight, or for the AUC of a single class.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> bool(selection.cross_validate(tree, tree.Config(), data, masks).mean() > 0.9)
        True
    """
    result = search(family, config, {}, data, masks, key, batch_size=batch_size, scoring=scoring)
    return result.scores[0]


def search(
    family: Family,
    config: Any,
    grid: Mapping[str, ArrayLike],
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    *,
    batch_size: int | None = None,
    scoring: Scoring = ACCURACY,
) -> SearchResult:
    """Cross-validate every combination of some options, vmapped over folds and combinations.

    The winner has the best score, with the folds counted by their weight; or, by accuracy with a
    `loss_matrix`, costs least. A tie goes to the larger penalty, and then to the earlier
    combination.

    Args:
        family: A module such as `jaxnb.tree`.
        config: Its Config, for the options that are not searched.
        grid: The values to try for some traced fields of the Config. The last varies fastest. A
            field that has no effect under `config` is refused.
        data: The rows.
        masks: The rows that each fold holds out.
        key: Given to every fit.
        batch_size: At most this many models exist at once, to bound memory. By default all do.
        scoring: "accuracy", "log-loss", "auc" or "balanced-accuracy"; or a function of the class
            shares, labels and weights of all rows, where those not held out weigh 0. A greater
            score is better, so the log-loss is negated.

    Returns:
        The score of every combination on every fold, and the best Config.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> result = selection.search(tree, tree.Config(), {"penalty": [0.01, 1]}, data, masks)
        >>> round(float(result.best.penalty), 2)
        0.01
    """
    if batch_size is not None:
        check_integer("batch_size", batch_size, 1)
    score = partial(scores_on_folds, family, batch_size)
    return searched(score, scoring, config, grid, data, masks, key)


@formula
def searched(
    score: Callable[..., Scores],
    scoring: Scoring,
    config: Any,
    grid: Mapping[str, ArrayLike],
    data: Dataset,
    masks: Masks,
    key: Array | None,
) -> SearchResult:
    """`search`, with another function in the place of `scores_on_folds`."""
    check_scoring(scoring)
    masks = check_masks(masks, data)
    candidates = _combinations(config, grid)
    scores = score(scoring, config, candidates, data, masks, key)
    weight = fold_weights(data, masks)
    penalties = candidates.get("penalty", jnp.zeros(len(scores.hits)))
    winner = best_candidate(scores.loss, weight, penalties)
    best = replace(config, **{name: _plain(values[winner]) for name, values in candidates.items()})
    return SearchResult(scores.per_weight(scoring, weight), best, candidates)


def _plain(value: Real[Array, ""]) -> Any:
    """A whole number as a Config usually has it, so that it may shape the Model."""
    if isinstance(value, jax.core.Tracer) or not jnp.issubdtype(value.dtype, jnp.integer):
        return value
    return None if value == _NO_LIMIT else int(value)


def _combinations(config: Any, grid: Mapping[str, ArrayLike]) -> Candidates:
    axes = [_axis(config, name, values) for name, values in grid.items()]
    combined = jnp.meshgrid(*axes, indexing="ij")
    return {name: values.ravel() for name, values in zip(grid, combined, strict=True)}


def _axis(config: Any, name: str, values: Any) -> Real[Array, " values"]:
    searchable = traced_fields(config)
    if name not in searchable and hasattr(config, name):
        raise ValueError(
            f"{name} shapes the compiled program, so it cannot be vmapped: loop over its values"
        )
    if name not in searchable:
        raise ValueError(f"the Config has no field {name!r}; {suggestion(name, searchable)}")
    check = None
    if isinstance(config, Options):
        check = options_of(config)[name].check
        if cause := config._overruled().get(name):
            raise ValueError(f"{name} has no effect with {cause}, so there is nothing to search")
    if isinstance(check, Integer) and isinstance(values, list | tuple | range):
        checked = (check.checked(name, value) for value in values)
        values = [_NO_LIMIT if value is None else value for value in checked]
    try:
        axis = jnp.asarray(values, None if isinstance(check, Integer) else real())
    except (TypeError, ValueError):
        raise ValueError(f"only numbers can be vmapped: loop over the values of {name}") from None
    if axis.ndim != 1 or not axis.size:
        raise ValueError(
            f"the grid needs a list of at least one value for {name}, not shape {axis.shape}"
        )
    return axis


def is_sweep(family: Family, scoring: Scoring, candidates: Candidates) -> bool:
    """Whether one fit on each fold scores all the candidates."""
    if list(candidates) != ["penalty"] or callable(scoring):
        return False
    has_hits = scoring == ACCURACY and hasattr(family, "penalty_hits")
    return has_hits or hasattr(family, "penalty_scores")


@partial(jax.jit, static_argnums=(0, 1, 2))
@kernel
def scores_on_folds(
    family: Family,
    batch_size: int | None,
    scoring: Scoring,
    config: Any,
    candidates: Candidates,
    data: Dataset,
    masks: Masks,
    key: Array | None,
) -> Scores:
    """The Scores of every candidate on every fold, as [grid, folds]."""

    def swept(masks: Masks) -> Scores:
        return _swept(family, scoring, config, candidates["penalty"], data, masks, key)

    def one_fit(held_out: Array, values: Candidates) -> Scores:
        own = replace(config, **values)
        model = family.fit(own, data.masked(~held_out), key)
        return scores_of(
            family.predict_proba(model, data.x),
            data.masked(held_out),
            scoring=scoring,
            predicted=family.predict(model, data.x) if hasattr(family, "predict") else None,
            loss_matrix=getattr(own, "loss_matrix", None),
        )

    def one_fold(held_out: Array) -> Scores:
        if is_sweep(family, scoring, candidates):
            return jax.tree.map(jnp.ravel, swept(held_out[None]))
        if not candidates:
            return jax.tree.map(jnp.atleast_1d, one_fit(held_out, {}))
        return _map(partial(one_fit, held_out), candidates, batch_size)

    if is_sweep(family, scoring, candidates) and (batch_size or len(masks)) >= len(masks):
        return swept(masks)
    folds_at_once = batch_size and max(1, batch_size // fits_per_fold(family, scoring, candidates))
    return jax.tree.map(jnp.transpose, _map(one_fold, masks, folds_at_once))


def fits_per_fold(family: Family, scoring: Scoring, candidates: Candidates) -> int:
    return (
        1
        if is_sweep(family, scoring, candidates)
        else max(map(len, candidates.values()), default=1)
    )


def _swept(family: Any, scoring: Scoring, *arguments: Any) -> Scores:
    """A family that sweeps by other scores too has `penalty_scores` beside `penalty_hits`."""
    *required, key = arguments
    if hasattr(family, "penalty_scores"):
        return family.penalty_scores(*required, key=key, scoring=scoring)
    return Scores.of_hits(family.penalty_hits(*required, key=key))


def _map(function: Callable[[Any], T], items: Any, at_once: int | None) -> T:
    if at_once is None:
        return jax.vmap(function)(items)
    return lax.map(function, items, batch_size=at_once if at_once > 1 else None)
