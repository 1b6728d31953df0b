"""Classical classifiers as pure JAX functions.

Names are imported on first use, so that `import jaxnb` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxnb import runtime as _runtime  # noqa: F401 (it notes the time, before any model is read)
from jaxnb.models.registry import FAMILIES as _FAMILIES
from jaxnb.models.registry import registered as _registered

if TYPE_CHECKING:  # for editors, which cannot follow __getattr__
    from jaxnb import bayesnet as bayesnet
    from jaxnb import mlp as mlp
    from jaxnb import naive_bayes as naive_bayes
    from jaxnb import parallel as parallel
    from jaxnb import selection as selection
    from jaxnb import tree as tree
    from jaxnb.core.dataset import Dataset as Dataset
    from jaxnb.estimators.bayesnet import BayesNetClassifier as BayesNetClassifier
    from jaxnb.estimators.files import load as load
    from jaxnb.estimators.files import save as save
    from jaxnb.estimators.mlp import MLPClassifier as MLPClassifier
    from jaxnb.estimators.naive_bayes import NaiveBayesClassifier as NaiveBayesClassifier
    from jaxnb.estimators.network import BayesNet as BayesNet
    from jaxnb.estimators.results import compare as compare
    from jaxnb.estimators.results import evaluate as evaluate
    from jaxnb.estimators.tree import TreeClassifier as TreeClassifier
    from jaxnb.estimators.tree import TreeRegressor as TreeRegressor
    from jaxnb.formats.tables.read import read_chunks as read_chunks
    from jaxnb.formats.tables.read import read_table as read_table
    from jaxnb.table.schema import Schema as Schema
    from jaxnb.table.schema import encode as encode

__version__ = "0.1.0"

_MODULES = sorted(
    ["parallel", "selection", *(one.package.removeprefix("jaxnb.") for one in _FAMILIES.values())]
)
_ADDRESSES = [
    "jaxnb.core.dataset:Dataset",
    "jaxnb.estimators.files:load",
    "jaxnb.estimators.files:save",
    "jaxnb.estimators.network:BayesNet",
    "jaxnb.formats.tables.read:read_chunks",
    "jaxnb.formats.tables.read:read_table",
    "jaxnb.table.schema:Schema",
    "jaxnb.table.schema:encode",
    "jaxnb.estimators.results:compare",
    "jaxnb.estimators.results:evaluate",
    *(one.estimator for one in _registered().values()),
]
_HOMES = {name: module for module, name in (address.split(":") for address in _ADDRESSES)}
__all__ = [*sorted(_HOMES), *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxnb.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'jaxnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
