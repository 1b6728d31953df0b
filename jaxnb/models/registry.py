"""The one list of families, which the commands, the store and the report all read.

It holds only names, so that reading it imports neither JAX nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jaxnb.estimators.base import AnyEstimator
    from jaxnb.models.base import Predictor


class Variant(NamedTuple):
    """Options of a family that make a model worth comparing beside its default."""

    name: str
    title: str
    options: dict[str, object]


class Registration(NamedTuple):
    """Where the parts of a family are.

    Attributes:
        name: Its name on the command line and in model files.
        title: What help texts and pages call it.
        package: Its pure functions: a module with `Config`, `Model`, `fit` and `predict_proba`.
        predictor: Its class in `models/`, as "module:name".
        estimator: Its scikit-learn estimator, as "module:name".
        variants: What `compare` tries besides its defaults.
    """

    name: str
    title: str
    package: str
    predictor: str
    estimator: str
    variants: tuple[Variant, ...] = ()


FAMILIES = {
    family.name: family
    for family in (
        Registration(
            name="tree",
            title="Tree",
            package="jaxnb.tree",
            predictor="jaxnb.models.tree.fitted:FittedTree",
            estimator="jaxnb.estimators.tree:TreeClassifier",
            variants=(Variant("shrunk-tree", "Shrunk tree", {"scoring": "log-loss"}),),
        ),
        Registration(
            name="naive-bayes",
            title="Naive Bayes",
            package="jaxnb.naive_bayes",
            predictor="jaxnb.models.naive_bayes.fitted:FittedNaiveBayes",
            estimator="jaxnb.estimators.naive_bayes:NaiveBayesClassifier",
            variants=(
                Variant("naive-bayes-weights", "Weighted naive Bayes", {"selection": "weights"}),
            ),
        ),
        Registration(
            name="mlp",
            title="MLP",
            package="jaxnb.mlp",
            predictor="jaxnb.models.mlp.fitted:FittedMLP",
            estimator="jaxnb.estimators.mlp:MLPClassifier",
        ),
        Registration(
            name="bayes-net",
            title="Bayes net",
            package="jaxnb.bayesnet",
            predictor="jaxnb.models.bayesnet.fitted:FittedBayesNet",
            estimator="jaxnb.estimators.bayesnet:BayesNetClassifier",
            variants=(Variant("aode", "AODE", {"structure": "aode"}),),
        ),
    )
}


REGRESSION_TREE = Registration(
    name="regression-tree",
    title="Regression tree",
    package="jaxnb.tree",
    predictor="jaxnb.models.tree.regression:FittedRegressionTree",
    estimator="jaxnb.estimators.tree:TreeRegressor",
)


def registered() -> dict[str, Registration]:
    """The families of classifiers, and the model of a numeric target."""
    return FAMILIES | {REGRESSION_TREE.name: REGRESSION_TREE}


class Contender(NamedTuple):
    """A model in a comparison."""

    name: str
    title: str
    family: str
    options: dict[str, object]


def entries() -> dict[str, Contender]:
    """Each family at its defaults, followed by its variants."""
    return {
        one.name: Contender(one.name, one.title, family.name, one.options)
        for family in FAMILIES.values()
        for one in (Variant(family.name, family.title, {}), *family.variants)
    }


def predictor_type(name: str) -> "type[Predictor]":
    """The class in `models/` of the family with this name."""
    return _imported(registered()[name].predictor)


def estimator_type(name: str) -> "type[AnyEstimator]":
    """The scikit-learn estimator of the family with this name."""
    return _imported(registered()[name].estimator)


def _imported(address: str) -> type:
    module, name = address.split(":")
    return getattr(import_module(module), name)
