"""What naive Bayes on a table and on counts have in common."""

from dataclasses import replace
from types import ModuleType
from typing import ClassVar, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxnb import naive_bayes
from jaxnb.core.options.declarations import Option, options_of
from jaxnb.core.options.spelling import spelt
from jaxnb.models.base import Incremental
from jaxnb.models.options import SCORING, Values, folds_option, is_tuned, tunable
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler

ModelT = TypeVar("ModelT", naive_bayes.Model, Multinomial)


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
