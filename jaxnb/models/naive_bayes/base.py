"""What naive Bayes on a table and on counts have in common."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache, cached_property
from types import ModuleType
from typing import Any, ClassVar, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnb import naive_bayes
from jaxnb.core.options.declarations import Option, options_of
from jaxnb.core.options.spelling import spelt
from jaxnb.explain import scorecard_sql
from jaxnb.explain.scorecard import IMPOSSIBLE, Scorecard, scorecard_of, to_dict
from jaxnb.models.base import Incremental
from jaxnb.models.options import SCORING, Values, folds_option, is_tuned, tunable
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler
from jaxnb.table.inputs import as_table
from jaxnb.table.targets import class_number

ModelT = TypeVar("ModelT", naive_bayes.Model, Multinomial)

_TERMS_AT_ONCE = 2**23


class AnyNaiveBayes(Incremental[naive_bayes.Config, ModelT]):
    name = "naive-bayes"
    family: ClassVar[ModuleType] = naive_bayes
    pictures = ("columns", "penalty")
    core_only = ("exponent", "charge_choices")
    host_options: ClassVar[dict[str, Option]] = {
        "penalty": tunable(naive_bayes.Config, "penalty", default="cv"),
        "cv": folds_option(options_of(naive_bayes.Config)["cv"].meaning),
        "scoring": SCORING,
    }

    @property
    def exponent(self) -> float:
        return 1.0 if self.model.exponent is None else float(self.model.exponent)

    @property
    def config(self) -> naive_bayes.Config:
        return self._as_tuned(super().config, self.defaults() | self.options)

    def _as_tuned(self, config: naive_bayes.Config, options: Values) -> naive_bayes.Config:
        """With what the folds chose, if the options leave the penalty to them."""
        if not is_tuned(options):
            return config
        exponent = None if self.model.exponent is None else self.exponent
        return replace(config, penalty=self.penalty or 0.0, exponent=exponent, charge_choices=True)

    @property
    def support(self) -> Bool[np.ndarray, " columns"]:
        return np.asarray(self.model.inclusion) > 0

    @property
    def size(self) -> tuple[int, str]:
        return int(self.support.sum()), "columns"

    @property
    def used_columns(self) -> list[int]:
        return np.flatnonzero(self.support).tolist()

    @property
    @abstractmethod
    def ranking(self) -> Int[np.ndarray, " columns"]:
        """The columns' numbers, from the best down."""

    @abstractmethod
    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns classes"]: ...

    def reasons(
        self, X: Any, class_numbers: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows columns"]:
        """What each column adds to the log-odds of a row's class, against the next likeliest."""
        table = as_table(X)
        logs = np.maximum(self.predict_log_proba(table), IMPOSSIBLE)
        logs[np.arange(len(logs)), class_numbers] = -np.inf
        pairs = np.stack([class_numbers, logs.argmax(1)], axis=1)[:, None]
        table = replace(table, column=cache(table.column))
        added = np.zeros((table.n_rows, len(self.schema.columns)))
        step = max(_TERMS_AT_ONCE // (added.shape[1] * logs.shape[1]), 1)
        for rows in np.split(np.arange(table.n_rows), range(step, table.n_rows, step)):
            terms = np.maximum(self.contributions(table.of_rows(rows)), IMPOSSIBLE)
            added[rows] = -np.diff(np.take_along_axis(terms, pairs[rows], 2))[..., 0]
        return added

    @cached_property
    def scorecard(self) -> Scorecard:
        return scorecard_of(self.schema, self.model, self.ranking)

    def to_sql(self, probability_of: object = None, surrogates: bool = True) -> str:
        if not surrogates:
            raise ValueError("only a tree has surrogates to leave out")
        classes = self.schema.classes
        number = None if probability_of is None else class_number(classes, probability_of)
        return scorecard_sql.to_sql(self.scorecard, number)

    def to_dict(self) -> dict[str, Any]:
        return to_dict(self.scorecard)

    def log_odds(self) -> tuple[float, Float[np.ndarray, " columns"]]:
        model = self.model
        n_classes = len(model.log_prior)
        if n_classes != 2:
            raise ValueError(f"log-odds need two classes, not {n_classes}; see contributions(X)")
        with placed_for(0):
            bias, weights = jax.device_get(
                Compiler.at(Level.NONE).call(naive_bayes.log_odds, model)
            )
        if not np.isfinite(weights).all():
            remedy = spelt("estimate", "bayes")
            raise ValueError(f"a count of zero makes the log-odds infinite; use {remedy}")
        return float(bias), np.asarray(weights, float)
