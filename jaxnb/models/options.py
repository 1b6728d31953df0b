"""The options that only the host has, and that several families share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from jaxnb.core.options.checks import alternatives
from jaxnb.core.options.declarations import (
    Check,
    Choice,
    Integer,
    Number,
    Option,
    Options,
    Switch,
    options_of,
)
from jaxnb.core.scoring.metrics import ACCURACY, NAMES
from jaxnb.models.weights import AUTO, COUNTS, RELATIVE

Values = dict[str, Any]  # options by their names in the estimator


class _ClassWeight(Check):
    """Checked once the classes are known. A flag cannot give a dict."""

    def flag_type(self) -> object:
        return Literal["balanced"]


class _Seed(Integer):
    def checked(self, name: str, value: Any) -> Any:
        is_generator = isinstance(value, np.random.RandomState | np.random.Generator)
        return value if is_generator else super().checked(name, value)


SEED = _Seed(0, 2**32 - 1, also=(None,))

COMMON = {
    "categorical": Option(
        None,
        Check(),  # against the table
        "Names or numbers of columns to treat as nominal, besides text, boolean and categorical "
        "ones.",
        flag=False,  # the commands have their own, which also governs how a file is read
    ),
    "class_weight": Option(
        None,
        _ClassWeight(),
        '"balanced" gives every class the same weight. In Python also a dict from label to the '
        "factor on its rows' weights.",
    ),
    "random_state": Option(0, SEED, "The seed of the folds, and of all else that is drawn."),
    "devices": Option(
        None, Integer(1, also=("all", None)), 'Shard the rows over this many devices, or "all".'
    ),
    "progress": Option(
        None,
        Switch(also=(None,)),
        "Whether to show a progress bar on stderr. None shows one on long fits, in a terminal or a "
        "notebook.",
    ),
    "weight_kind": Option(
        AUTO,
        Choice((AUTO, COUNTS, RELATIVE)),
        '"counts" takes the rows\' weights for copies, and "relative" only by their ratios. "auto" '
        "takes whole numbers for counts if some row weighs 1, or the table is a frequency table.",
    ),
}


class _Folding(Integer):
    """A number of folds, a splitter, or the splits themselves."""

    def checked(self, name: str, value: Any) -> Any:
        is_given = hasattr(value, "split") or isinstance(value, Iterable)
        return value if is_given and not isinstance(value, str) else super().checked(name, value)


def folds_option(meaning: str) -> Option:
    more = "In Python also a scikit-learn splitter, or pairs of training and held-out rows."
    return Option(10, _Folding(2), f"{meaning} {more}")


CV = folds_option("The stratified folds that measure the model and choose a penalty.")
SCORING = Option(
    ACCURACY, Choice(NAMES), f"What the folds measure and choose by: {alternatives(NAMES)}."
)


def tunable(config: type[Options], name: str, default: str | None, more: str = "") -> Option:
    """A number of the Config, which on the host may also be "cv"."""
    declared = options_of(config)[name]
    assert isinstance(declared.check, Number)
    check = replace(declared.check, also=("cv", *declared.check.also))
    return Option(default, check, f'{declared.meaning} "cv" chooses it on held-out folds{more}.')


def is_tuned(options: Values, name: str = "penalty") -> bool:
    """Whether the option is to be chosen by cross-validation."""
    value = options.get(name)
    return isinstance(value, str) and value == "cv"
