"""Saving and loading estimators."""

import inspect
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from jaxnb import store
from jaxnb.core.options.checks import listed
from jaxnb.models.base import Predictor
from jaxnb.models.options import CV
from jaxnb.models.registry import estimator_type

# A model of one kind is saved and loaded without importing the others.
if TYPE_CHECKING:
    from jaxnb.estimators.base import AnyEstimator
    from jaxnb.estimators.network import BayesNet


def save(model: "AnyEstimator | BayesNet", path: str | PathLike[str]) -> None:
    """Write a fitted estimator or a BayesNet to a model file, whole or not at all.

    The file holds no code. So an optax `optimizer` is left out, a `random_state` that is not an
    integer becomes None, and a splitter as `cv` becomes its number of folds.

    Args:
        model: A fitted estimator, or a BayesNet with or without tables.
        path: Where to write. A file that is there is replaced.

    Raises:
        ValueError: If a label or an option is not text, a number, a boolean or a date: a
            criterion, an activation or a schedule that is a function, say.

    Example:
        >>> network = jaxnb.BayesNet.from_edges([("rain", "wet")])
        >>> jaxnb.save(network, "lawn.jaxnb")
        >>> jaxnb.load("lawn.jaxnb").edges
        [('rain', 'wet')]
    """
    if hasattr(model, "_named"):  # a BayesNet
        store.save(model._named, path)
        return
    from jaxnb.estimators.base import AnyEstimator

    if not isinstance(model, AnyEstimator):
        raise TypeError(
            f"save takes a fitted jaxnb estimator and then a path, not a {type(model).__name__}"
        )
    classifier = model._fitted()
    store.save(replace(classifier, options=_storable(classifier)), path)


def load(path: str | PathLike[str]) -> Any:
    """Read a model file, whether `save` or the command line wrote it.

    Args:
        path: A model file of this release or an earlier one.

    Returns:
        The fitted estimator, of the class that was saved; or the BayesNet.

    Raises:
        ValueError: If the file is damaged, is no model file, or needs a later release.

    Example:
        >>> model = jaxnb.TreeClassifier().fit(X, y)
        >>> jaxnb.save(model, "penguins.jaxnb")
        >>> jaxnb.load("penguins.jaxnb").predict(X[:2]).tolist()
        ['Adelie', 'Adelie']
    """
    stored = store.load(path)
    if not isinstance(stored, Predictor):
        from jaxnb.estimators.network import BayesNet

        return BayesNet(stored)
    return estimator_of(stored, path)


def estimator_of(stored: Predictor, source: object = "the model") -> Any:
    estimator = estimator_type(stored.name)
    known = inspect.signature(estimator).parameters
    unknown = [name for name in stored.options if name not in known]
    if unknown:
        raise ValueError(
            f"{source} has {listed(unknown)} among its options, which this jaxnb does not know; "
            "upgrade jaxnb"
        )
    return estimator(**stored.options)._adopt(stored)


def _storable(classifier: Predictor) -> dict[str, Any]:
    options = dict(classifier.options)
    if not isinstance(options.get("cv", 0), Integral):
        options["cv"] = max(2, len(classifier.tuning.weight)) if classifier.tuning else CV.default
    if not isinstance(options["random_state"], Integral):
        options["random_state"] = None  # a generator's state has moved on
    if not isinstance(options.get("optimizer", ""), str):
        from jaxnb.mlp.config import UNSAVED

        options["optimizer"] = UNSAVED  # code cannot go in a model file
    return options
