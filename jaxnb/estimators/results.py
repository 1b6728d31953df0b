"""Comparing and evaluating models from Python, as the commands do."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from jaxnb.core.options.checks import suggestion
from jaxnb.estimators.base import AnyEstimator
from jaxnb.estimators.files import estimator_of
from jaxnb.explain import scores_text
from jaxnb.models.decisions import Policy
from jaxnb.models.evaluation import Evaluated, evaluated
from jaxnb.models.leaderboard import Leaderboard, leaderboard
from jaxnb.models.options import COMMON
from jaxnb.report import page
from jaxnb.report.summary import Provenance
from jaxnb.runtime.warning import warn
from jaxnb.table.schema import target_name

_SOURCE = "a table in Python"


class Comparison:
    """What `compare` found. It prints as a table, and a notebook shows it with a summary.

    Attributes:
        best: The best model, as an estimator that is fitted on all the rows.
        models: Every model that could be fitted, by name, from the best down.
        results: The figures of each model, as `jaxnb compare --json` gives them. Those of the
            best, such as `accuracy` and `auc_std`, are also attributes.
    """

    def __init__(self, board: Leaderboard, provenance: Provenance) -> None:
        self._board = board
        self._provenance = provenance
        self.models = {one.model: estimator_of(one.fitted) for one in board.results if one.fitted}
        self.best = self.models[board.best.model]
        self.results = [result.figures for result in board.results]
        vars(self).update(board.best.figures)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report, as one page that needs no other file.

        Args:
            path: Where to write. A file that is there is replaced.

        Example:
            >>> jaxnb.compare(X, y, models=["naive-bayes"]).to_html("report.html")
        """
        page.write(page.comparison_page(self._board, self._provenance), path)

    def _repr_html_(self) -> str:
        return page.comparison_page(self._board, self._provenance, is_brief=True)

    def __repr__(self) -> str:
        return self._board.to_text()


class Evaluation:
    """What `evaluate` found. It prints as tables, and a notebook shows it with a summary.

    Attributes:
        figures: All that `jaxnb evaluate --json` gives. Each is also an attribute: `accuracy`,
            `balanced_accuracy`, `log_loss`, `auc`, `cost`, `confusion`, `baseline` and so on; of a
            regression `r2`, `rmse` and `mae`.
    """

    def __init__(self, found: Evaluated, provenance: Provenance) -> None:
        self._found = found
        self._provenance = provenance
        self.figures = found.figures()
        vars(self).update(self.figures)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report, as one page that needs no other file.

        Args:
            path: Where to write. A file that is there is replaced.

        Example:
            >>> jaxnb.evaluate(jaxnb.TreeClassifier().fit(X, y), X, y).to_html("report.html")
        """
        page.write(page.model_page(self._found, self._provenance), path)

    def _repr_html_(self) -> str:
        return page.model_page(self._found, self._provenance, is_brief=True)

    def __repr__(self) -> str:
        return scores_text.to_text(self.figures)


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    models: Sequence[str] | str | None = None,
    cv: int = 5,
    scoring: str | None = None,
    loss_matrix: Any = None,
    groups: Any = None,
    **options: Any,
) -> Comparison:
    """Cross-validate every family on the same folds, and rank them, as `jaxnb compare` does.

    Each model is tuned inside each fold, so no score flatters it.

    Args:
        X: A table, as for an estimator's `fit`.
        y: A label for each row.
        sample_weight: Each row's count, or its relative weight.
        models: Only these of "tree", "shrunk-tree", "naive-bayes", "naive-bayes-weights", "mlp",
            "bayes-net" and "aode".
        cv: The number of folds.
        scoring: What tunes and ranks the models. By default accuracy, or log-loss under costs.
        loss_matrix: The cost of predicting class j for a row of class i, at [i, j]. Every model
            then decides by the least expected cost, and that cost ranks them.
        groups: Rows of one group, such as one customer's, are held out together.
        **options: Those that all estimators have, such as `categorical` and `random_state`.

    Returns:
        The ranking, with the best model.

    Example:
        >>> comparison = jaxnb.compare(X, y, models=["tree", "naive-bayes"])
        >>> comparison.accuracy > 0.95, comparison.best.predict(X[:1]).tolist()
        (True, ['Adelie'])
    """
    for name in options.keys() - COMMON.keys():
        raise TypeError(f"compare has no option {name!r}; {suggestion(name, COMMON)}")
    names = [models] if isinstance(models, str) else [*(() if models is None else models)]
    scored = options | ({} if scoring is None else {"scoring": scoring})
    board = leaderboard(X, y, sample_weight, names, cv, scored, loss_matrix, groups)
    for result in board.results:
        if result.error:
            warn(f"{result.model} failed: {result.error}")
    given = {"models": models, "cv": cv, "loss_matrix": loss_matrix} | scored
    given |= _whether_given(sample_weight=sample_weight, groups=groups)
    return Comparison(board, Provenance(target_name(y), _SOURCE, given))


def evaluate(
    model: AnyEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    loss_matrix: Any = None,
    threshold: Mapping[Any, float] | None = None,
) -> Evaluation:
    """Score a fitted model beside a baseline, as `jaxnb evaluate` does.

    Args:
        model: A fitted estimator.
        X: Rows that it was not fitted on.
        y: Their labels or values.
        sample_weight: A weight for each row.
        loss_matrix: The cost of predicting class j for a row of class i, at [i, j]. The model
            then decides by the least expected cost.
        threshold: From a class to the probability from which it is predicted, and below which it
            is not. It overrides the decisions of a `loss_matrix`, which still gives their cost.

    Returns:
        The scores.

    Example:
        >>> model = jaxnb.NaiveBayesClassifier().fit(X[::3], y[::3])
        >>> evaluation = jaxnb.evaluate(model, X[1::3], y[1::3])
        >>> evaluation.accuracy > 0.9, round(evaluation.baseline["accuracy"], 2)
        (True, 0.44)
    """
    if not isinstance(model, AnyEstimator):
        raise TypeError(f"evaluate takes a fitted jaxnb estimator, not a {type(model).__name__}")
    fitted = model._fitted()
    policy = Policy.of(fitted.schema.classes, loss_matrix, threshold)
    found = evaluated(fitted, model._table(X), y, sample_weight, policy)
    given = {"loss_matrix": loss_matrix, "threshold": threshold}
    given |= _whether_given(sample_weight=sample_weight)
    return Evaluation(found, Provenance(target_name(y) or fitted.schema.target, _SOURCE, given))


def _whether_given(**columns: object) -> dict[str, object]:
    """A report names them, and keeps their values to itself."""
    return {name: "given" for name, column in columns.items() if column is not None}
