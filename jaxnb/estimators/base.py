"""What the estimators have in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from jaxtyping import Float, Shaped
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxnb.core.options.checks import listed
from jaxnb.core.options.declarations import with_arguments, with_section
from jaxnb.models.base import Classifier, Incremental, Predictor
from jaxnb.models.options import Values
from jaxnb.models.training import NO_VALIDATION, Validation
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.warning import warn
from jaxnb.table.cells import Table
from jaxnb.table.schema import Schema
from jaxnb.table.targets import checked_weights, encode_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PredictorT = TypeVar("PredictorT", bound=Predictor)
ClassifierT = TypeVar("ClassifierT", bound=Classifier)
IncrementalT = TypeVar("IncrementalT", bound=Incremental)

_CLASSES = {"classes_": "The labels, sorted. `predict_proba` has a column for each."}
_FITTED_ATTRIBUTES = {
    "n_features_in_": "The number of columns.",
    "feature_names_in_": "The columns' names, if they had any.",
    "weight_kind_": 'What the weights were taken for: "counts" or "relative".',
    "model_": "The family's Model, for its pure functions.",
    "config_": "The family's Config that is in force.",
    "schema_": "The Schema, which encodes rows for `model_`.",
}


class AnyEstimator(BaseEstimator, Generic[PredictorT]):
    """Takes pandas, polars, Arrow or NumPy as they are: text, missing values and unseen levels.

    A subclass names its `_predictor_type`, whose options are then added to its docstring. It
    lists them in `__init__` too, as scikit-learn requires, and calls `self._keep(locals())` there.
    """

    _predictor_type: ClassVar[type[Predictor]]
    _predictor: PredictorT

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if "_predictor_type" in vars(cls):
            described = with_arguments(cls.__doc__, cls._predictor_type.declared())
            of_classes = _CLASSES if issubclass(cls, ClassifierMixin) else {}
            cls.__doc__ = with_section(described, "Attributes", of_classes | _FITTED_ATTRIBUTES)

    @classmethod
    def from_model(cls, model: Any, schema: Schema) -> Self:
        """Make a fitted estimator of a pure model, to explain, draw or save it.

        Its options are those that the model shows, such as a network's sizes or a tree's loss
        matrix. The others have their defaults, and `penalty_` is None.

        Args:
            model: The family's Model: from its `fit`, or another estimator's `model_`.
            schema: The Schema of the model's table: from `jaxnb.encode`, or a `schema_`.

        Returns:
            An estimator that predicts as the model does.

        Raises:
            ValueError: If the model has other columns or classes than the schema, or is a batch.

        Example:
            >>> model = naive_bayes.fit(naive_bayes.Config(), data)
            >>> jaxnb.NaiveBayesClassifier.from_model(model, schema).predict(X[:2]).tolist()
            ['Adelie', 'Adelie']
        """
        fitted = cls._predictor_type.kind_for({}, model).from_model(model, schema)
        return cls(**fitted.options)._adopt(fitted)

    @property
    def model_(self) -> Any:
        """The family's Model, in NumPy arrays. It takes rows as `schema_.encode` gives them."""
        return self._fitted().model

    @property
    def config_(self) -> Any:
        """The family's Config that is in force, with the penalty that was chosen."""
        return self._fitted().config

    @property
    def schema_(self) -> Schema:
        """The columns, levels, exact thresholds and classes of `model_`."""
        return self._fitted().schema

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from a table.

        Args:
            X: A pandas, polars or Arrow frame, an array, a dict of columns or a list of rows.
            y: A label for each row; for a regressor, a number.
            sample_weight: Each row's count, or its relative weight; see `weight_kind`.
            groups: Rows of one group, such as one customer's, are held out together by the folds.

        Returns:
            The estimator itself.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).classes_.tolist()
            ['Adelie', 'Chinstrap', 'Gentoo']
        """
        return self._fit(X, y, sample_weight, groups)

    def predict(self, X: Any) -> Shaped[np.ndarray, " rows"]:
        """Predict the label of each row, or its value.

        Args:
            X: A table with the training table's columns; matched by name, if both have names.
                Or a list of dicts, one for each row.

        Returns:
            One of `classes_` for each row; from a regressor, a number.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).predict(X[:2]).tolist()
            ['Adelie', 'Adelie']
        """
        return self._fitted().predict(self._table(X))

    def to_text(self) -> str:
        """Describe the model as `jaxnb fit` does.

        Returns:
            Several lines of text.

        Example:
            >>> print(jaxnb.NaiveBayesClassifier().fit(X, y).to_text())
            Column  Information, nats  Gain, nats  Kept  Read as
            ...
        """
        return self._fitted().to_text()

    def plot(
        self,
        kind: str | None = None,
        figure: "Figure | None" = None,
        *,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Figure":
        """Draw the model.

        Args:
            kind: For a tree "tree", "pruning" or "importances"; for naive Bayes "columns" or
                "penalty"; for a perceptron "learning"; for a Bayesian network "network", or
                with AODE "dependencies". By default the first.
            figure: What to draw on; by default a new figure of pyplot.
            ax: Axes to draw in, in place of a whole figure.
            **options: For the kind "tree", `max_leaves` and `max_depth`: how much of it to draw.

        Returns:
            The figure.

        Example:
            >>> from matplotlib.figure import Figure
            >>> figure = jaxnb.NaiveBayesClassifier().fit(X, y).plot("penalty", Figure())
            >>> figure.axes[0].get_xlabel()
            'Penalty'
        """
        from jaxnb.report import plots

        with plots.surface_for(figure, ax) as surface:
            return plots.plot(self._fitted(), kind, surface, **options)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A notebook shows a fitted model itself, in place of scikit-learn's box of options."""
        usual = super()._repr_html_
        if not hasattr(self, "_predictor"):
            return usual
        from jaxnb.report.page import model_fragment

        return partial(model_fragment, self._predictor)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        shown = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | shown

    def _keep(self, arguments: dict[str, object]) -> None:
        """Keep each option unchanged under its name, as scikit-learn requires."""
        for name in self._predictor_type.declared():
            setattr(self, name, arguments[name])

    def _options(self) -> Values:
        return {name: getattr(self, name) for name in self._predictor_type.declared()}

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        validation: Validation = NO_VALIDATION,
    ) -> Self:
        _warn_of_a_column_vector(y)
        options = self._options()
        fitted = self._predictor_type.fit(
            X, y, sample_weight, groups=groups, validation=validation, **options
        )
        return self._adopt(fitted)

    def _adopt(self, fitted: Any) -> Self:
        """Become this fitted model's estimator, and forget any earlier fit."""
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        self._predictor = fitted
        schema: Schema = fitted.schema
        if isinstance(fitted, Classifier):
            self.classes_ = schema.classes
        self.weight_kind_ = fitted.weighing.kind
        self.n_features_in_ = len(schema.columns)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, object)
        if "penalty" in fitted.declared():
            self.penalty_ = fitted.penalty
            if fitted.tuning:
                self.cv_results_ = _cv_results(fitted.tuning, unit=fitted.size[1])
        return self

    def _fitted(self) -> PredictorT:
        if not hasattr(self, "_predictor"):
            check_is_fitted(self)  # raises
        return self._predictor

    def _table(self, X: Any) -> Any:
        table = self._predictor.table_of(X)
        is_sparse = not isinstance(table, Table)
        n_columns = table.shape[-1] if is_sparse else len(table.names)
        by_name = not is_sparse and table.named and self._predictor.schema.named
        if not by_name and n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table if is_sparse else replace(table, is_watched=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class Estimator(ClassifierMixin, AnyEstimator[ClassifierT]):
    """A classifier."""

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """Predict the probability of each class.

        Args:
            X: A table, as for `predict`.

        Returns:
            A row that adds up to 1 for each row of `X`, in the order of `classes_`.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).predict_proba(X[:1]).round(1).tolist()
            [[1.0, 0.0, 0.0]]
        """
        return self._fitted().predict_proba(self._table(X))

    def predict_log_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """Predict the logarithm of each class's probability, which is computed in logs.

        Args:
            X: A table, as for `predict`.

        Returns:
            Natural logarithms, in the order of `classes_`; −∞ only for an impossible class.

        Example:
            >>> logs = jaxnb.NaiveBayesClassifier().fit(X, y).predict_log_proba(X[:1])
            >>> np.exp(logs).round(1).tolist()
            [[1.0, 0.0, 0.0]]
        """
        return self._fitted().predict_log_proba(self._table(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy on a table.

        Args:
            X: A table, as for `predict`.
            y: The true label of each row.
            sample_weight: A weight for each row.

        Returns:
            The weighted share of rows whose label is predicted.

        Example:
            >>> jaxnb.NaiveBayesClassifier().fit(X, y).score(X[:2], ["Adelie", "Gentoo"])
            0.5
        """
        predicted = self.predict(X)
        labels, index = encode_labels(y, len(predicted))
        kinds = {labels.dtype.kind, self.classes_.dtype.kind}
        if "U" in kinds and kinds & set("fiu"):
            raise ValueError(
                f"y holds {listed(labels.tolist())}, "
                f"but the classes are {listed(self.classes_.tolist())}"
            )
        weight = checked_weights(sample_weight, len(index))
        return float(np.average(predicted == labels[index], weights=weight))


class ValidatedEstimator(Estimator[ClassifierT]):
    """An estimator that can take validation rows in place of a share that it would hold out."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from a table.

        Args:
            X: A pandas, polars or Arrow frame, an array, a dict of columns or a list of rows.
            y: A label for each row.
            sample_weight: Each row's count, or its relative weight; see `weight_kind`.
            X_val: Validation rows, for reduced-error pruning or for early stopping.
            y_val: Their labels.
            sample_weight_val: Their weights.
            groups: Rows of one group, such as one customer's, are held out together by the folds.

        Returns:
            The estimator itself.

        Example:
            >>> jaxnb.MLPClassifier().fit(X, y).classes_.tolist()
            ['Adelie', 'Chinstrap', 'Gentoo']
        """
        return self._fit(X, y, sample_weight, groups, Validation(X_val, y_val, sample_weight_val))


class IncrementalEstimator(Estimator[IncrementalT]):
    """An estimator that can also learn from one chunk of rows after another."""

    _predictor_type: ClassVar[type[Incremental]]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows.

        Args:
            X: A table, as for `fit`.
            y: A label for each row.
            classes: At the first call, every label to come, unless that chunk has them all.
            sample_weight: A weight for each row. The first chunk settles their kind and scale.

        Returns:
            The estimator itself.

        Example:
            >>> model = jaxnb.NaiveBayesClassifier().partial_fit(X, y).partial_fit(X, y)
            >>> float(model.model_.statistics.classes.sum())  # twice 344 rows
            688.0
        """
        _warn_of_a_column_vector(y)
        options = self._options()
        if not hasattr(self, "_predictor"):
            return self._adopt(self._predictor_type.start(X, y, sample_weight, classes, **options))
        known = self.classes_.tolist()
        if classes is not None and encode_labels(classes, len(classes))[0].tolist() != known:
            raise ValueError(f"classes must stay as at the first call, {listed(known)}")
        return self._adopt(self._predictor.resume(self._table(X), y, sample_weight, **options))


def _cv_results(tuning: Tuning, unit: str) -> dict[str, Shaped[np.ndarray, " penalties"]]:
    """In the form of scikit-learn's searches, where a greater score is better."""
    results = {
        "penalty": tuning.penalties,
        "mean_test_score": tuning.mean_score,
        f"n_{unit}": tuning.sizes,
        "std_test_score": tuning.deviation,
    }
    for fold, scores in enumerate(tuning.scores.T):
        results[f"split{fold}_test_score"] = scores
    return results


def _warn_of_a_column_vector(y: Any) -> None:
    if tuple(getattr(y, "shape", ()))[1:] == (1,):
        warn("A column-vector y was passed when a 1d array was expected", DataConversionWarning)
